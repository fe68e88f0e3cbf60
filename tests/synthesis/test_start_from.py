"""`start_from`: a descent that starts from another picture."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

import factory
from harness.studies import rows, write_manifest
from tests.synthesis.small import small

MODELS_WITH_A_START = ["luminance-metamer", "energy-metamer", "fs-metamer", "custom"]


def fine_detail(image):
    """The periphery's differences between neighbors, which these models leave largely as they found them."""
    return np.diff(image[:16], axis=1).ravel()


@pytest.mark.parametrize("name", MODELS_WITH_A_START)
def test_the_stimulus_keeps_traces_of_its_start_and_still_descends(name):
    parameters = small(name, iterations=9, scale=1)
    start = factory.synthesize("sample:grass", name, **parameters).original
    first, second = (
        factory.synthesize("sample:gravel", name, seed, start_from="sample:grass", **parameters) for seed in (0, 1)
    )
    from_noise = factory.synthesize("sample:gravel", name, **parameters)
    assert np.corrcoef(fine_detail(first.image), fine_detail(start))[0, 1] > 0.4
    assert abs(np.corrcoef(fine_detail(from_noise.image), fine_detail(start))[0, 1]) < 0.15
    assert first.scores["loss_after_matching"] < first.scores["loss_initial"] / 2
    assert (first.image != second.image).any()


@pytest.mark.parametrize("name", MODELS_WITH_A_START)
def test_a_source_cannot_start_from_itself_even_when_it_was_saved_again(tmp_path, name):
    Image.fromarray(data.gravel()).save(tmp_path / "again.jpg", quality=60)
    with pytest.raises(factory.SynthesisFailed, match="start_from is the source itself"):
        factory.synthesize("sample:gravel", name, start_from=tmp_path / "again.jpg", **small(name, iterations=3))


@pytest.mark.parametrize("name", ["luminance-metamer", "custom"])
def test_the_pictures_content_enters_the_id_and_a_picked_set_can_be_made_again(tmp_path, name):
    def run_with(picture):
        Image.fromarray(picture).save(tmp_path / "start.png")
        return factory.run(manifest).made

    entry = {"model": name, "start_from": "start.png", **small(name, iterations=3)}
    manifest = write_manifest(tmp_path, 1, seeds=1, models=[entry])
    assert run_with(data.grass()) == 1
    assert run_with(data.grass()) == 0
    assert run_with(data.brick()) == 1

    factory.pick(manifest, tmp_path / "set", with_sources=True)
    methods = (tmp_path / "set/methods.md").read_text()
    assert "started from another picture, `start.png`" in methods
    assert "from noise" not in methods
    assert "starting noise" not in methods
    images = "SELECT image_sha256 FROM stimuli"
    picked = rows(manifest, images)
    (tmp_path / "start.png").unlink()
    (shared_manifest,) = (tmp_path / "set").rglob("*.yaml")
    assert factory.run(shared_manifest, tmp_path / "again").made == 1
    assert rows(tmp_path / "again", images) == picked
