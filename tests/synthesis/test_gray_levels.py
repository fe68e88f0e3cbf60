"""The mean and SD of originals and of stimuli, and the room that Gaussian noise needs."""

import numpy as np
import pytest
from scipy import stats
from skimage import data
from skimage.color import rgb2xyz

import factory
from tests.support import problems
from tests.synthesis.small import small
from tests.synthesis.sources import HIGH_CONTRAST


def clipped_share(image):
    return np.mean((image == 0) | (image == 1))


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
@pytest.mark.parametrize("source_levels", [{}, {"source_mean": 120, "source_sd": 30}], ids=str)
def test_all_levels_of_a_continuum_have_one_original_and_one_contrast(source_levels):
    source = HIGH_CONTRAST["print"][:64, :64]
    parameters = small("ps", iterations=30, **source_levels)
    levels = [factory.synthesize(source, "ps", naturalness=naturalness, **parameters) for naturalness in (0, 0.5, 1)]
    original = levels[0].original
    for made in levels:
        assert (made.original == original).all()
        assert clipped_share(made.image) < 0.01
        assert (made.image.mean(), made.image.std()) == pytest.approx((original.mean(), original.std()), abs=0.1 / 255)
    assert stats.kurtosis(levels[0].image, None, fisher=False) == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize("seed", range(6))
def test_the_original_gets_the_mean_and_sd_that_were_asked_for(seed):
    random = np.random.default_rng(seed)
    mean = random.uniform(100, 150)
    sd = random.uniform(5, 30)
    color = seed % 2 == 1
    made = factory.synthesize("sample:coffee", "phase-scrambled", size=64, source_mean=mean, source_sd=sd, color=color)
    gray = 255 * (made.original @ [0.2126, 0.7152, 0.0722] if color else made.original)
    assert (gray.mean(), gray.std()) == pytest.approx((mean, sd), abs=0.05)


@pytest.mark.parametrize(
    ("model", "parameters", "cause"),
    [
        ("phase-scrambled", {"source_mean": 128, "source_sd": 70}, "lower source_sd"),
        ("ps", {"naturalness": 0.5, "source_sd": 70}, "lower source_sd"),
        ("ps", {"source_mean": 30, "source_sd": 60}, "without clipping over 1%"),
        ("ps", {"source_sd": 20, "prepare": "object"}, "background"),
    ],
)
def test_levels_that_would_clip_are_refused(model, parameters, cause):
    assert cause in problems(factory.synthesize, "sample:gravel", model, **parameters)


@pytest.mark.parametrize("prepare", ["texture", "object"])
def test_a_linear_original_is_the_pictures_luminance(prepare):
    photograph = data.coffee()[100:164, 200:264]
    opaque = np.dstack([photograph, np.full((64, 64), 255, np.uint8)])
    cut_out = np.pad(opaque, ((8, 8), (8, 8), (0, 0)))
    if prepare == "texture":
        made = factory.synthesize(photograph, "diffeomorphic", size=64, linear=True, prepare="texture")
    else:
        made = factory.synthesize(cut_out, "diffeomorphic", size=64, linear=True, prepare="object", object_size=1)
    assert np.abs(made.original - rgb2xyz(photograph)[..., 1]).max() < 0.001


@pytest.mark.parametrize(("name", "color"), [*((name, False) for name in HIGH_CONTRAST), ("dark", True)])
def test_matched_contrast_holds_after_clipping(name, color):
    source = HIGH_CONTRAST[name][:64, :64]
    if color:
        source = np.dstack([source, source * 0.9, np.roll(source, 1, 0)]).astype(np.uint8)
    made = factory.synthesize(source, "ps", match="contrast", iterations=8, color=color, **small("ps"))
    for measure in np.mean, np.std:
        assert measure(made.image, (0, 1)) == pytest.approx(measure(made.original, (0, 1)), abs=1 / 255)
    assert made.scores["clipped_fraction"] >= clipped_share(made.image) - 1e-6
