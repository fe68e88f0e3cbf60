"""Textures whose targets are not just their source's: continua, morphs, other sizes and omitted statistics."""

import numpy as np
import pytest
import torch
from skimage import data

import factory
from factory.inputs.pictures.files import decode_png
from factory.synthesis.registry import MODELS
from harness.measures import ring_powers
from harness.studies import rows, save, texture, write_manifest
from tests.support import problems
from tests.synthesis.small import small, small_model

BRICK = data.brick()[100:228:2, 100:228:2]
GRAVEL = data.gravel()[:128:2, :128:2]
TEXTURES = ["conv2", "ps"]


def synthesize(source, name, iterations=80, **parameters):
    return factory.synthesize(source, name, **small(name, iterations=iterations, **parameters))


def as_batch(*images):
    return torch.from_numpy(np.stack(images)).float()[:, None]


def loss_against(original, image, name, weights):
    model = small_model(name, weights)
    return model.loss(as_batch(image), model.analyze(as_batch(original / 255))).item()


@pytest.mark.slow
@pytest.mark.parametrize("name", TEXTURES)
def test_distance_from_the_texture_falls_steadily_with_naturalness(vgg16, name):
    images = [synthesize(BRICK, name, naturalness=level).image for level in (0, 0.25, 0.5, 0.75, 1)]
    assert (np.diff([loss_against(BRICK, image, name, vgg16) for image in images]) < 0).all()
    assert (images[-1] == synthesize(BRICK, name).image).all()
    skews = [np.mean((image - image.mean()) ** 3) / image.std() ** 3 for image in images]
    assert abs(skews[0]) < 0.3
    assert skews[-1] > 1
    assert np.abs(np.log(ring_powers(images[0]) / ring_powers(images[-1])))[1:6].max() < np.log(1.5)


@pytest.mark.slow
@pytest.mark.parametrize("name", TEXTURES)
def test_a_morphs_ends_are_the_plain_syntheses_and_its_middle_has_the_mean_statistics(tmp_path, vgg16, name):
    second = save(tmp_path / "gravel.png", GRAVEL)
    made = {mix: synthesize(BRICK, name, mix_with=second, mix=mix).image for mix in (0, 0.25, 1)}
    assert (made[0] == synthesize(BRICK, name).image).all()
    plain = synthesize(GRAVEL, name)
    assert loss_against(GRAVEL, made[1], name, vgg16) < 2 * plain.scores["loss_after_matching"]
    blend = 0.75 * np.sort(BRICK, None) + 0.25 * np.sort(GRAVEL, None)
    assert np.allclose(255 * np.sort(made[0.25], None), blend, atol=0.01)

    free = synthesize(BRICK, name, mix_with=second, mix=0.25, match="none", iterations=250).image
    groups = small_model(name, vgg16).statistics(as_batch(free, BRICK / 255, GRAVEL / 255))
    of_morph, of_brick, of_gravel = groups["magnitude_autocovariance" if name == "ps" else "relu2_1"]
    assert (of_morph - 0.75 * of_brick - 0.25 * of_gravel).norm() < 0.05 * (of_brick - of_gravel).norm()


@pytest.mark.slow
def test_the_second_pictures_content_enters_the_id(tmp_path):
    entry = {"model": "conv1", "network": "vgg16", "size": 32, "iterations": 3, "mix": [0.25, 0.5]}
    save(tmp_path / "other.png", texture(8))
    manifest = write_manifest(tmp_path, 1, seeds=1, models=[entry | {"mix_with": ["other.png", "sample:grass"]}])
    assert factory.run(manifest).made == 4
    assert factory.plan(manifest).left == 0
    save(tmp_path / "other.png", texture(9))
    assert factory.run(manifest).made == 2
    factory.pick(manifest, tmp_path / "set")
    text = (tmp_path / "set/methods.md").read_text()
    assert "a second picture, `other.png`" in text
    assert "a share of 0.25 or 0.5" in text
    assert "Briand & Vacher" in text
    save(tmp_path / "other.png", 0 * texture(9))
    assert "other.png: is flat" in problems(factory.plan, manifest)


@pytest.mark.slow
@pytest.mark.parametrize("name", TEXTURES)
def test_a_larger_texture_keeps_the_scale_and_has_no_seam(name):
    image, scores = synthesize(GRAVEL, name, output_size="96x160", tile=True)
    assert image.shape == (96, 160)
    assert scores["xcorr_32"] > 0
    assert np.abs(np.log(ring_powers(image) / ring_powers(GRAVEL / 255)))[1:7].max() < np.log(1.5)
    assert np.abs(np.quantile(255 * image, [0.1, 0.5, 0.9]) - np.quantile(GRAVEL, [0.1, 0.5, 0.9])).max() <= 1
    for axis in 0, 1:
        steps = np.square(image - np.roll(image, 1, axis)).mean(1 - axis)
        assert steps[0] < steps[1:].max()  # the first step is that across the seam


@pytest.mark.slow
def test_a_larger_texture_goes_through_a_whole_study(tmp_path):
    entry = {"model": "conv1", "network": "vgg16", "size": 32, "iterations": 3, "output_size": 64}
    manifest = write_manifest(tmp_path, 3, models=[entry], seeds=1)
    factory.run(manifest)
    row = rows(manifest)[0]
    assert decode_png((tmp_path / "out" / row["image"]).read_bytes()).shape == (1, 64, 64)
    assert decode_png((tmp_path / "out" / row["original"]).read_bytes()).shape == (1, 32, 32)
    picked = factory.pick(manifest, tmp_path / "set")
    assert len(factory.oddity_trials(picked.folder, tmp_path / "trials", observers=1)) == 15
    assert factory.statistics(manifest, tmp_path / "s.parquet") == 6
    assert factory.report(manifest, tmp_path / "report")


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


# For each group that can be omitted, one of its statistics.
OWN_GROUPS = {
    "marginals": "lowpass_skew_kurtosis",
    "autocorrelations": "lowpass_autocovariance",
    "magnitudes": "magnitude_across_orientations",
    "phase": "phase_across_scales",
}


@pytest.mark.slow
@pytest.mark.parametrize("omitted", OWN_GROUPS)
def test_an_omitted_group_is_the_one_that_is_not_matched(omitted):
    def relative_errors(omit):
        image, _ = synthesize(BRICK, "ps", omit=omit, match="none")
        statistics = small_model("ps").statistics(as_batch(image, BRICK / 255))
        errors = {}
        for group, statistic in OWN_GROUPS.items():
            of_image, of_source = statistics[statistic]
            errors[group] = float((of_image - of_source).norm() / of_source.norm())
        return errors

    with_all = relative_errors(omit=None)
    without = relative_errors(omit=omitted)
    assert without.pop(omitted) > 5 * with_all[omitted]
    assert max(without.values()) < 0.05


def test_neither_the_start_nor_the_preconditioner_brings_back_an_omitted_spectrum():
    parameters = small("ps", omit="phase + autocorrelations+magnitudes", match="none", iterations=5)
    powers = ring_powers(factory.synthesize(data.camera()[::8, ::8], "ps", **parameters).image)
    assert powers.max() < 5 * powers.min()  # over 1,000 in the source
    assert MODELS["ps"].read(parameters).omit == "autocorrelations+magnitudes+phase"
    assert MODELS["ps"].read({"omit": "marginals"}).match == "none"
