"""Targets computed from statistics, and textures in another frame."""

import numpy as np
import pytest
import torch
from skimage import data

import factory
from factory.inputs.pictures.files import decode_png
from factory.synthesis.registry import MODELS
from harness.measures import ring_powers
from harness.studies import rows, save, texture, write_manifest
from tests.support import built, problems

BRICK, GRAVEL = data.brick()[100:228:2, 100:228:2], data.gravel()[:128:2, :128:2]
TEXTURES = ["conv2", "ps"]


def small(name, **more):
    own = {"scales": 2, "neighborhood": 5} if name == "ps" else {"network": "vgg16"}
    return {"size": 64, "iterations": 80} | own | more


def loss_against(original, image, name, weights):
    model = built(MODELS[name].read(small(name)), weights=weights)
    source, image = (torch.from_numpy(one).float()[None, None] for one in (original / 255, image))
    return model.loss(image, model.analyze(source)).item()


@pytest.mark.slow
@pytest.mark.parametrize("name", TEXTURES)
def test_distance_from_the_texture_falls_steadily_with_naturalness(vgg16, name):
    images = [factory.synthesize(BRICK, name, **small(name, naturalness=one)).image for one in (0, 0.25, 0.5, 0.75, 1)]
    assert (np.diff([loss_against(BRICK, image, name, vgg16) for image in images]) < 0).all()
    assert (images[-1] == factory.synthesize(BRICK, name, **small(name)).image).all()
    skews = [np.mean((one - one.mean()) ** 3) / one.std() ** 3 for one in images]
    assert abs(skews[0]) < 0.3 and skews[-1] > 1
    assert np.abs(np.log(ring_powers(images[0]) / ring_powers(images[-1])))[1:6].max() < np.log(1.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", TEXTURES)
def test_a_morphs_ends_are_the_plain_syntheses_and_its_middle_has_the_mean_statistics(tmp_path, vgg16, name):
    second = save(tmp_path / "gravel.png", GRAVEL)
    made = {mix: factory.synthesize(BRICK, name, **small(name, mix_with=second, mix=mix)).image for mix in (0, 0.25, 1)}
    assert (made[0] == factory.synthesize(BRICK, name, **small(name)).image).all()
    plain = factory.synthesize(GRAVEL, name, **small(name))
    assert loss_against(GRAVEL, made[1], name, vgg16) < 2 * plain.scores["loss_after_matching"]
    blend = 0.75 * np.sort(BRICK, None) + 0.25 * np.sort(GRAVEL, None)
    assert np.allclose(255 * np.sort(made[0.25], None), blend, atol=0.01)

    free = factory.synthesize(BRICK, name, **small(name, mix_with=second, mix=0.25, match="none", iterations=250)).image
    images = torch.from_numpy(np.stack([free, BRICK / 255, GRAVEL / 255])).float()[:, None]
    groups = built(MODELS[name].read(small(name)), weights=vgg16).statistics(images)
    found, first, other = groups["magnitude_autocovariance" if name == "ps" else "relu2_1"]
    assert (found - 0.75 * first - 0.25 * other).norm() < 0.05 * (first - other).norm()


@pytest.mark.slow
def test_the_second_pictures_content_enters_the_id(tmp_path):
    entry = {"model": "conv1", "network": "vgg16", "size": 32, "iterations": 3, "mix": [0.25, 0.5]}
    save(tmp_path / "other.png", texture(8))
    manifest = write_manifest(tmp_path, 1, seeds=1, models=[entry | {"mix_with": ["other.png", "sample:grass"]}])
    assert factory.run(manifest).made == 4 and factory.plan(manifest).left == 0
    save(tmp_path / "other.png", texture(9))
    assert factory.run(manifest).made == 2
    factory.pick(manifest, tmp_path / "set")
    text = (tmp_path / "set/methods.md").read_text()
    assert "a second picture, `other.png`" in text and "a share of 0.25 or 0.5" in text and "Briand & Vacher" in text
    save(tmp_path / "other.png", 0 * texture(9))
    assert "other.png: is flat" in problems(factory.plan, manifest)


@pytest.mark.slow
@pytest.mark.parametrize("name", TEXTURES)
def test_a_larger_texture_keeps_the_scale_and_has_no_seam(name):
    image, scores = factory.synthesize(GRAVEL, name, **small(name, output_size="96x160", tile=True))
    assert image.shape == (96, 160) and scores["xcorr_32"] > 0
    assert np.abs(np.log(ring_powers(image) / ring_powers(GRAVEL / 255)))[1:7].max() < np.log(1.5)
    assert np.abs(np.quantile(255 * image, [0.1, 0.5, 0.9]) - np.quantile(GRAVEL, [0.1, 0.5, 0.9])).max() <= 1
    for axis in 0, 1:
        steps = np.square(image - np.roll(image, 1, axis)).mean(1 - axis)
        assert steps[0] < steps[1:].max()


@pytest.mark.slow
def test_a_larger_texture_goes_through_a_whole_study(tmp_path):
    entry = {"model": "conv1", "network": "vgg16", "size": 32, "iterations": 3, "output_size": 64}
    factory.run(manifest := write_manifest(tmp_path, 3, models=[entry], seeds=1))
    image, original = (
        decode_png((tmp_path / "out" / rows(manifest)[0][key]).read_bytes()) for key in ("image", "original")
    )
    assert (image.shape, original.shape) == ((1, 64, 64), (1, 32, 32))
    assert (
        len(factory.oddity_trials(factory.pick(manifest, tmp_path / "set").folder, tmp_path / "trials", observers=1))
        == 15
    )
    assert factory.statistics(manifest, tmp_path / "s.parquet") == 6 and factory.report(manifest, tmp_path / "report")


@pytest.mark.parametrize(
    ("entry", "way_out"),
    [
        ({"model": "conv1", "mix": 0.3}, "add mix_with"),
        ({"model": "ps", "mix_with": "sample:grass", "prepare": "none"}, "give a `size`"),
        ({"model": "ps", "mix_with": "s3://bucket/a.png"}, "copy the picture"),
        ({"model": "ps", "mix_with": "gone.png"}, "No such file"),
        ({"model": "ps", "output_size": 500}, "use 480x480 or 512x512"),
        ({"model": "powerspec", "output_size": 512}, "use gram"),
        ({"model": "gram", "grid": 2, "tile": True}, "set grid: 1"),
        ({"model": "conv5", "size": 250, "tile": True}, "use 240x240 or 256x256"),
        ({"model": "ps", "omit": "marginals", "match": "histogram"}, "set match: none or contrast"),
        ({"model": "ps", "omit": "marginals+autocorrelations+magnitudes+phase"}, "keep at least one"),
        ({"model": "ps", "omit": "magnitude"}, "magnitudes"),
        ({"model": "fs-metamer", "match": "histogram"}, "set match: none"),
        ({"model": "fs-metamer", "fovea_degrees": 15}, "lower fovea_degrees"),
        ({"model": "fs-metamer", "fovea_degrees": 0.05}, "raise fovea_degrees"),
        ({"model": "fs-texform", "naturalness": 0.5}, "unknown fs-texform parameter"),
    ],
)
def test_options_that_do_not_go_together_are_refused_with_the_way_out(tmp_path, entry, way_out):
    assert way_out in problems(factory.plan, write_manifest(tmp_path, models=[entry], defaults={"network": "vgg16"}))


OWN_GROUPS = {
    "marginals": "lowpass_skew_kurtosis",
    "autocorrelations": "lowpass_autocovariance",
    "magnitudes": "magnitude_across_orientations",
    "phase": "phase_across_scales",
}


@pytest.mark.slow
@pytest.mark.parametrize("omitted", OWN_GROUPS)
def test_an_omitted_group_is_the_one_that_is_not_matched(omitted):
    def errors(omit):
        image = factory.synthesize(BRICK, "ps", **small("ps", omit=omit, match="none")).image
        groups = built(MODELS["ps"].read(small("ps"))).statistics(
            torch.tensor(np.stack([image, BRICK / 255]))[:, None].float()
        )
        return {name: float(groups[own].diff(dim=0).norm() / groups[own][1].norm()) for name, own in OWN_GROUPS.items()}

    whole, without = errors(None), errors(omitted)
    assert without.pop(omitted) > 5 * whole[omitted] and max(without.values()) < 0.05


def test_neither_the_start_nor_the_preconditioner_brings_back_an_omitted_spectrum():
    given = small("ps", omit="phase + autocorrelations+magnitudes", match="none", iterations=5)
    powers = ring_powers(factory.synthesize(data.camera()[::8, ::8], "ps", **given).image)
    assert powers.max() < 5 * powers.min()  # over 1,000 in the source
    assert MODELS["ps"].read(given).omit == "autocorrelations+magnitudes+phase"
    assert MODELS["ps"].read({"omit": "marginals"}).match == "none"
