"""The statistics of a master and of a set's own files."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import factory
from harness.studies import rows

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sets")]


def test_the_catalog_has_luminance_and_contrast(five_textures):
    row = rows(five_textures)[0]
    stored = np.asarray(Image.open(five_textures.parent / "out" / row["image"])) / 65535
    assert (row["mean_luminance"], row["rms_contrast"]) == pytest.approx((stored.mean(), stored.std()), abs=1e-6)


@pytest.mark.parametrize("options", [{"gamma": 1}, {"gamma": 2.2}, {"gamma": 1, "size": 128}])
def test_the_statistics_of_a_set_are_those_of_its_files(five_textures, tmp_path, options):
    picked = factory.pick(five_textures, tmp_path / "set", equate="luminance", mean=150, bits=16, **options)
    assert factory.statistics(picked.folder, tmp_path / "set.parquet", where="seed = 0") == 10
    for row in pd.read_parquet(tmp_path / "set.parquet").itertuples():
        light = (np.asarray(Image.open(picked.folder / row.image)) / 65535) ** options["gamma"]
        if "size" in options:  # the model sees it at its own scale
            light = light.reshape(64, 2, 64, 2).mean((1, 3))
        assert row.stat_pixel_moments[0] == pytest.approx(light.mean(), rel=0.001)
        assert row.stat_pixel_moments[:2] == pytest.approx(
            [light.mean(), light.var()], rel=0.1 if "size" in options else 0.001
        )
