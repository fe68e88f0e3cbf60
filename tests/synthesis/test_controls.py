"""Phase scrambling and diffeomorphic scrambling."""

import numpy as np
import pytest
import torch
from skimage import data

import factory
from factory.synthesis.matching import scrambling
from tests.support import problems
from tests.synthesis.sources import GRAVEL

PICTURES = {
    "gravel": data.gravel()[::4, ::4],
    "odd sides": data.camera()[:375:3, :507:3],
    "saturated": (3 * (data.grass()[:128, :128] - 118.0) + 150).clip(0, 255).astype(np.uint8),
    "color": data.astronaut()[::4, ::4],
}


def spectrum(image):
    return np.fft.fft2(np.atleast_3d(image), axes=(0, 1))


def best_correlation(image, original):
    """The highest correlation of their edges, at any shift, upright or upside down."""

    def spectrum_of_edges(pixels):
        edges = np.diff(np.atleast_3d(pixels).sum(2, dtype=float))
        return np.fft.fft2(edges / np.linalg.norm(edges))

    first = spectrum_of_edges(image)
    second = spectrum_of_edges(original)
    return max(np.fft.ifft2(first * second.conj()).real.max(), np.fft.ifft2(first * second).real.max())


@pytest.mark.parametrize(
    ("name", "match"), [*((name, "none") for name in PICTURES), ("gravel", "histogram"), ("color", "contrast")]
)
def test_the_stored_amplitudes_are_the_originals_and_the_phases_are_not(name, match):
    made = factory.synthesize(PICTURES[name], "phase-scrambled", prepare="none", color=name == "color", match=match)
    image, scores = made
    original = made.original
    error = np.linalg.norm(np.abs(spectrum(image)) - np.abs(spectrum(original)))
    relative = error / np.linalg.norm(spectrum(original - original.mean((0, 1))))
    assert relative < 0.03
    assert relative <= scores["loss_after_matching"] + 1e-4 < 0.03
    assert best_correlation(image, original) < 0.2
    if match == "histogram":
        assert np.allclose(np.sort(image, None), np.sort(original, None))


def test_a_gray_picture_stays_gray_in_color():
    image, _ = factory.synthesize(PICTURES["saturated"], "phase-scrambled", size=128, color=True)
    assert np.ptp(image, axis=2).max() < 1e-4


def test_the_original_is_never_recovered(monkeypatch):
    """Amplitudes and a histogram are enough to find the phases of a sparse picture."""
    stars = np.where(np.random.default_rng(0).random((48, 48)) < 0.01, 1.0, 0.0)
    source = torch.from_numpy(stars).float()[None, None]
    noise = torch.randn(4, 1, 48, 48, generator=torch.Generator().manual_seed(0))

    def likeness():
        images = scrambling.scrambled(source.expand(4, -1, -1, -1), noise, "histogram")
        return max(best_correlation(image[0].numpy(), stars) for image in images)

    assert likeness() < 0.3
    monkeypatch.setattr(scrambling, "_EXTRA_RESEMBLANCE", 9)
    assert likeness() > 0.6
    monkeypatch.undo()
    with pytest.raises(factory.SynthesisFailed, match="cannot have this picture's amplitudes"):
        factory.synthesize(stars, "phase-scrambled", prepare="none", match="histogram")
    assert "bring the picture back" in problems(
        factory.synthesize, stars, "phase-scrambled", color=True, match="histogram"
    )


def warped_positions(seed=0, side=200, **parameters):
    """Returns for each pixel the (x, y) that it came from, and its own. They travel as its red and its green."""
    y, x = (np.mgrid[:side, :side] + 0.5) / side
    image, _ = factory.synthesize(np.dstack([x, y, x]), "diffeomorphic", seed, prepare="none", color=True, **parameters)
    return image[..., :2], np.dstack([x, y])


@pytest.mark.slow
def test_one_step_is_a_field_of_1_to_6_cycles_with_the_stated_size():
    positions, own = warped_positions(side=1000, steps=1, distortion=4)
    moved = positions - own
    assert np.sqrt(np.mean(moved**2, (0, 1))) == pytest.approx([0.004, 0.004], rel=0.02)
    power = np.abs(np.fft.fft2(moved, axes=(0, 1))) ** 2
    cycles = np.r_[1:7, -6:0]
    assert power[np.ix_(cycles, cycles)].sum() > 0.99 * power.sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_warp_never_folds_and_is_the_same_at_any_size(seed):
    """If the largest step that is allowed does not fold, no number of them does."""
    positions, _ = warped_positions(seed, 400, distortion=6, steps=1)
    x_down, x_across = np.gradient(positions[20:-20, 20:-20, 0])
    y_down, y_across = np.gradient(positions[20:-20, 20:-20, 1])
    jacobian = x_across * y_down - x_down * y_across
    assert jacobian.min() > 0
    assert "at least 14 steps" in problems(factory.synthesize, data.coffee(), "diffeomorphic", steps=10)
    large, small = (factory.synthesize(data.coffee(), "diffeomorphic", seed, size=size).image for size in (256, 128))
    halved = large.reshape(128, 2, 128, 2).mean((1, 3))
    assert np.corrcoef(halved.ravel(), small.ravel())[0, 1] > 0.97


def test_an_object_is_the_less_like_itself_the_more_it_is_warped():
    made = [
        factory.synthesize(data.chelsea(), "diffeomorphic", size=256, distortion=distortion)
        for distortion in (0, 10, 30, 80)
    ]
    similarities = [stimulus.scores["ms_ssim"] for stimulus in made]
    assert similarities[0] > 0.999
    assert (np.diff(similarities) < 0).all()
    top_and_bottom_rows = made[-1].image[[0, -1]]
    assert np.abs(255 * top_and_bottom_rows - 130).max() < 0.01


def test_a_control_that_matches_on_its_way_shows_what_that_costs():
    matched = factory.synthesize(GRAVEL // 2 + 60, "phase-scrambled", size=64, match="histogram").scores
    assert matched["loss_before_matching"] < 0.1 * matched["loss_after_matching"]
