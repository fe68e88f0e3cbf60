"""A stimulus is what its row and its model's name say it is, or else it is a failure with a reason."""

import json

import numpy as np
import pytest
import torch
from scipy import stats
from skimage import data
from skimage.color import rgb2xyz

import factory
from factory.errors import SynthesisFailed
from harness.studies import TINY, rows, save, texture, write_manifest
from tests.support import problems

SMALL_PS = {"size": 64, "scales": 2, "neighborhood": 5}
GRAVEL = data.gravel()[:64, :64]
HIGH_CONTRAST = {
    "two tones": (255 * (texture(0, (128, 128)) > 128)).astype(np.uint8),
    "print": (255 * (data.page()[40:168, 200:328] > 130)).astype(np.uint8),
    "dark": (255 * (data.gravel()[:128, :128] / 255) ** 4).astype(np.uint8),
}


def clipped_share(image):
    return np.mean((image == 0) | (image == 1))


@pytest.mark.slow
@pytest.mark.parametrize(("model", "more"), [("ps", SMALL_PS), ("conv1", {"size": 64, "network": "vgg16"})])
def test_the_loss_before_matching_is_that_of_a_descent_that_never_matches(model, more):
    """The refined recipe descends freely for two thirds of its iterations."""
    refined = factory.synthesize(GRAVEL, model, iterations=150, **more).scores
    once = factory.synthesize(GRAVEL, model, iterations=100, recipe="paper", match="histogram", **more).scores
    unmatched = factory.synthesize(GRAVEL, model, iterations=100, match="none", **more).scores
    assert once["loss_before_matching"] == pytest.approx(unmatched["loss_after_matching"], rel=0.02)
    assert refined["loss_before_matching"] == pytest.approx(unmatched["loss_after_matching"], rel=0.1)
    assert once["loss_after_matching"] > 1.2 * once["loss_before_matching"]
    assert refined["loss_after_matching"] != pytest.approx(refined["loss_before_matching"], rel=0.05)


def test_a_control_that_matches_on_its_way_shows_what_that_costs():
    matched = factory.synthesize(GRAVEL // 2 + 60, "phase-scrambled", size=64, match="histogram").scores
    assert matched["loss_before_matching"] < 0.1 * matched["loss_after_matching"]


@pytest.mark.parametrize("name", HIGH_CONTRAST)
@pytest.mark.parametrize("seed", range(3))
def test_scrambled_noise_is_gaussian_and_has_its_originals_contrast(name, seed):
    made = factory.synthesize(HIGH_CONTRAST[name], "phase-scrambled", seed, size=128)
    assert clipped_share(made.image) < 0.01
    assert stats.kurtosis(made.image, None, fisher=False) == pytest.approx(3, abs=0.4)
    assert (made.image.mean(), made.image.std()) == pytest.approx((made.original.mean(), made.original.std()), rel=0.01)
    assert np.corrcoef(made.original.ravel(), HIGH_CONTRAST[name].ravel())[0, 1] > 0.9999


def test_an_original_whose_noise_fits_is_kept():
    brick = data.brick()[:64, :64]
    assert (np.rint(255 * factory.synthesize(brick, "phase-scrambled", size=64).original) == brick).all()


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"source_mean": 120, "source_sd": 30}], ids=str)
def test_all_levels_of_a_continuum_have_one_original_and_one_contrast(more):
    source = HIGH_CONTRAST["print"][:64, :64]
    levels = [factory.synthesize(source, "ps", naturalness=t, iterations=30, **SMALL_PS, **more) for t in (0, 0.5, 1)]
    original = levels[0].original
    for made in levels:
        assert (made.original == original).all() and clipped_share(made.image) < 0.01
        assert (made.image.mean(), made.image.std()) == pytest.approx((original.mean(), original.std()), abs=0.1 / 255)
    assert stats.kurtosis(levels[0].image, None, fisher=False) == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("seed", range(6))
def test_the_original_gets_the_mean_and_sd_that_were_asked_for(seed):
    random = np.random.default_rng(seed)
    mean, sd, color = random.uniform(100, 150), random.uniform(5, 30), bool(seed % 2)
    made = factory.synthesize("sample:coffee", "phase-scrambled", size=64, source_mean=mean, source_sd=sd, color=color)
    gray = 255 * (made.original @ [0.2126, 0.7152, 0.0722] if color else made.original)
    assert (gray.mean(), gray.std()) == pytest.approx((mean, sd), abs=0.05)


@pytest.mark.parametrize(
    ("model", "given", "cause"),
    [
        ("phase-scrambled", {"source_mean": 128, "source_sd": 70}, "lower source_sd"),
        ("ps", {"naturalness": 0.5, "source_sd": 70}, "lower source_sd"),
        ("ps", {"source_mean": 30, "source_sd": 60}, "without clipping over 1%"),
        ("ps", {"source_sd": 20, "prepare": "object"}, "background"),
    ],
)
def test_levels_that_would_clip_are_refused(model, given, cause):
    assert cause in problems(factory.synthesize, "sample:gravel", model, **given)


@pytest.mark.parametrize("prepare", ["texture", "object"])
def test_a_linear_original_is_the_pictures_luminance(prepare):
    photograph = data.coffee()[100:164, 200:264]
    opaque = np.dstack([photograph, np.full((64, 64), 255, np.uint8)])
    cut_out = np.pad(opaque, ((8, 8), (8, 8), (0, 0)))
    source, more = (photograph, {}) if prepare == "texture" else (cut_out, {"object_size": 1})
    made = factory.synthesize(source, "diffeomorphic", size=64, linear=True, prepare=prepare, **more)
    assert np.abs(made.original - rgb2xyz(photograph)[..., 1]).max() < 0.001


@pytest.mark.parametrize(("name", "color"), [*((name, False) for name in HIGH_CONTRAST), ("dark", True)])
def test_matched_contrast_holds_after_clipping(name, color):
    source = HIGH_CONTRAST[name][:64, :64]
    source = np.dstack([source, source * 0.9, np.roll(source, 1, 0)]).astype(np.uint8) if color else source
    made = factory.synthesize(source, "ps", match="contrast", iterations=8, color=color, **SMALL_PS)
    for measure in np.mean, np.std:
        assert measure(made.image, (0, 1)) == pytest.approx(measure(made.original, (0, 1)), abs=1 / 255)
    assert made.scores["clipped_fraction"] >= clipped_share(made.image) - 1e-6


def test_a_contrast_that_cannot_be_matched_is_a_failure():
    two_tones = HIGH_CONTRAST["two tones"][:64, :64]
    source = np.dstack([two_tones, 0.9 * two_tones, np.roll(two_tones, 1, 0)]).astype(np.uint8)
    with pytest.raises(SynthesisFailed, match="mean and SD cannot be matched"):
        factory.synthesize(source, "ps", match="contrast", iterations=8, color=True, **SMALL_PS)


@pytest.mark.parametrize("model", ["ps", "fs-metamer", "phase-scrambled"])
def test_a_picture_with_one_odd_pixel_is_flat(model):
    source = np.full((512, 512), 128, np.uint8)
    source[200, 300] = 129
    assert "is flat" in problems(factory.synthesize, source, model)


def test_a_picture_that_shrinks_to_a_flat_one_is_a_failure():
    source = (128 + 4 * np.random.default_rng(0).normal(size=(1024, 1024))).astype(np.uint8)
    with pytest.raises(SynthesisFailed, match="flat"):
        factory.synthesize(source, "ps", iterations=2, **SMALL_PS)


def test_ps_is_not_matched_under_the_papers_recipe_unless_that_is_asked_for():
    def has_histogram(**more):
        made = factory.synthesize(GRAVEL, "ps", recipe="paper", iterations=5, **SMALL_PS, **more)
        return (np.sort(made.image, None) == np.sort(made.original, None)).all()

    assert not has_histogram() and has_histogram(match="histogram")


class Rough(torch.nn.Module):
    """Its responses follow the pixels, but also wrinkle so finely that no descent gets far."""

    def __init__(self, roughness):
        super().__init__()
        self.roughness = roughness

    def forward(self, images):
        pooled = torch.nn.functional.avg_pool2d(images, 2)
        return pooled + self.roughness * torch.sin(3000 * pooled)


def test_a_labs_model_gets_the_correlation_of_its_responses():
    made = factory.synthesize(GRAVEL, Rough(0), size=64, iterations=1, match="histogram")
    responses = (Rough(0)(torch.from_numpy(image)[None, None]).numpy().ravel() for image in (made.image, made.original))
    assert made.scores["response_correlation"] == pytest.approx(stats.pearsonr(*responses).statistic, abs=1e-4)


def test_a_labs_model_that_was_not_matched_is_a_failure():
    with pytest.raises(SynthesisFailed, match=r"no metamer.* correlate at only -?0\.\d\d"):
        factory.synthesize(GRAVEL, Rough(0.02), size=64, iterations=20)


@pytest.mark.slow
def test_a_texture_that_the_network_cannot_reach_is_a_failure():
    ramp = np.tile(np.linspace(0, 1, 64), (64, 1))
    with pytest.raises(SynthesisFailed, match="statistics were not reached"):
        factory.synthesize(ramp, "gram", layers="relu4_1", size=64, network="vgg16", iterations=100, recipe="paper")


@pytest.mark.slow
def test_the_report_lists_weak_matches_and_metamers_that_are_copies(tmp_path, cli):
    save(tmp_path / "photos/scene.png", data.moon())
    copy = {"model": "fs-metamer", "name": "copy", "size": 192, "scale": 0.25, "scales": 3, "iterations": 40}
    manifest = write_manifest(tmp_path, 0, models=[copy, TINY | {"iterations": 1}], seeds=1)
    assert "needs size" in cli("plan", manifest)
    factory.run(manifest, workers=1)
    ids = {row["variant"]: row["id"] for row in rows(manifest)}
    page = factory.report(manifest, tmp_path / "report").read_text("utf-8")
    concerns, _ = json.JSONDecoder().raw_decode(page.partition('"concerns":')[2].lstrip())
    listed = {concern["title"]: [one["id"] for one in concern["examples"]] for concern in concerns}
    assert listed["Likely copies"] == [ids["copy"]] and listed["Weak matches"] == [ids["tiny"]]
