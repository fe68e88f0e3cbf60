"""`factory try` draws a sweep without a manifest."""

import numpy as np
import pytest
from PIL import Image

import factory
from factory.errors import SynthesisFailed
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import LAB_CODE, problems

SMALL = {name: value for name, value in TINY.items() if name not in ("model", "name")}


@pytest.mark.slow
def test_try_lays_out_a_sweep_with_the_pixels_of_a_run(tmp_path, cli):
    manifest = write_manifest(tmp_path, 1)
    factory.run(manifest)
    parameters = [f"{name}={value}" for name, value in SMALL.items()] + ["seed=0,1", "match=histogram,none"]
    printed = cli("try", "photos/p0.png", "ps,phase-scrambled", *parameters, "--to", "a.png")
    assert printed.count("seed 1") == 4

    sheet = np.asarray(Image.open(tmp_path / "a.png"))[..., 0]
    stored = np.rint(np.asarray(Image.open(tmp_path / "out" / rows(manifest)[1]["image"])) / 257)
    windows = np.lib.stride_tricks.sliding_window_view(sheet[:200], stored.shape)
    assert (windows == stored).all(axis=(2, 3)).any(), "the stored stimulus is somewhere in the sheet's first row"


@pytest.mark.slow
def test_try_names_its_problems_and_shows_a_failure_as_a_tile(tmp_path):
    photo = save(tmp_path / "photo.png", texture(0))
    for options, cause in [
        ({"scael": 2}, "did you mean 'scales'"),
        ({"seed": range(65)}, "1 to 64"),
        ({"to": photo, **SMALL}, "did not write it"),
        ({"to": "sheet.jpg"}, "must end in .png"),
        ({"size": [256, 250]}, "use 224x224 or 256x256"),
    ]:
        assert cause in problems(factory.try_out, photo, "ps", **options)
    stripes = np.mgrid[:64, :64][1] % 2 > 0
    for _ in range(2):  # the second replaces the first
        sheet = factory.try_out(stripes, "ps", tmp_path / "a.png", size=64, scales=2, iterations=[3, 200])
    assert [isinstance(result, SynthesisFailed) for result in sheet.results.values()] == [False, True]
    assert len(factory.try_out(photo, "custom", code=LAB_CODE, size=32, iterations=[2, 3]).results) == 2
