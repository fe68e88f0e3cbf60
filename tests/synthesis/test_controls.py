"""Phase scrambling and diffeomorphic scrambling."""

import numpy as np
import pytest
import torch
from skimage import data

import factory
from factory.synthesis.matching import scrambling
from tests.support import problems

PICTURES = {
    "gravel": data.gravel()[::4, ::4],
    "odd sides": data.camera()[:375:3, :507:3],
    "saturated": (3 * (data.grass()[:128, :128] - 118.0) + 150).clip(0, 255).astype(np.uint8),
    "color": data.astronaut()[::4, ::4],
}


def spectrum(image):
    return np.fft.fft2(np.atleast_3d(image), axes=(0, 1))


def best_correlation(image, original):
    """Of their edges, at any shift, upright or upside down."""
    edges = [np.diff(np.atleast_3d(one).sum(2, dtype=float)) for one in (image, original)]
    first, second = (np.fft.fft2(one / np.linalg.norm(one)) for one in edges)
    return max(np.fft.ifft2(first * other).real.max() for other in (second, second.conj()))


@pytest.mark.parametrize(
    ("name", "match"), [*((name, "none") for name in PICTURES), ("gravel", "histogram"), ("color", "contrast")]
)
def test_the_stored_amplitudes_are_the_originals_and_the_phases_are_not(name, match):
    made = factory.synthesize(PICTURES[name], "phase-scrambled", prepare="none", color=name == "color", match=match)
    (image, scores), original = made, made.original
    error = np.linalg.norm(np.abs(spectrum(image)) - np.abs(spectrum(original)))
    relative = error / np.linalg.norm(spectrum(original - original.mean((0, 1))))
    assert relative < 0.03 and relative <= scores["loss_after_matching"] + 1e-4 < 0.03
    assert best_correlation(image, original) < 0.2
    if match == "histogram":
        assert np.allclose(np.sort(image, None), np.sort(original, None))


def test_a_gray_picture_stays_gray_in_color():
    image, _ = factory.synthesize(PICTURES["saturated"], "phase-scrambled", size=128, color=True)
    assert np.ptp(image, axis=2).max() < 1e-4


def test_the_original_is_never_recovered(monkeypatch):
    """Amplitudes and a histogram are enough to find the phases of a sparse picture."""
    stars = 1.0 * (np.random.default_rng(0).random((48, 48)) < 0.01)
    source, noise = (
        torch.from_numpy(stars).float()[None, None],
        torch.randn(4, 1, 48, 48, generator=torch.Generator().manual_seed(0)),
    )

    def likeness():
        images = scrambling.scrambled(source.expand(4, -1, -1, -1), noise, "histogram")
        return max(best_correlation(image[0].numpy(), stars) for image in images)

    assert likeness() < 0.3
    monkeypatch.setattr(scrambling, "_MORE_ALIKE", 9)
    assert likeness() > 0.6
    monkeypatch.undo()
    with pytest.raises(factory.SynthesisFailed, match="cannot have this picture's amplitudes"):
        factory.synthesize(stars, "phase-scrambled", prepare="none", match="histogram")
    assert "bring the picture back" in problems(
        factory.synthesize, stars, "phase-scrambled", color=True, match="histogram"
    )


def warped_places(seed=0, side=200, **parameters):
    """Red and green hold each pixel's own place, so the result shows where it came from."""
    y, x = (np.mgrid[:side, :side] + 0.5) / side
    image, _ = factory.synthesize(np.dstack([x, y, x]), "diffeomorphic", seed, prepare="none", color=True, **parameters)
    return image[..., :2], np.dstack([x, y])


@pytest.mark.slow
def test_one_step_is_a_field_of_1_to_6_cycles_with_the_stated_size():
    places, own = warped_places(side=1000, steps=1, distortion=4)
    moved = places - own
    assert np.sqrt(np.mean(moved**2, (0, 1))) == pytest.approx([0.004, 0.004], rel=0.02)
    power, cycles = np.abs(np.fft.fft2(moved, axes=(0, 1))) ** 2, np.r_[1:7, -6:0]
    assert power[np.ix_(cycles, cycles)].sum() > 0.99 * power.sum()


@pytest.mark.parametrize("seed", range(3))
def test_the_warp_never_folds_and_is_the_same_at_any_size(seed):
    """If the largest step that is allowed does not fold, no number of them does."""
    places, _ = warped_places(seed, 400, distortion=6, steps=1)
    (x_down, x_across), (y_down, y_across) = (np.gradient(places[20:-20, 20:-20, axis]) for axis in (0, 1))
    assert (x_across * y_down - x_down * y_across).min() > 0
    assert "at least 14 steps" in problems(factory.synthesize, data.coffee(), "diffeomorphic", steps=10)
    large, small = (factory.synthesize(data.coffee(), "diffeomorphic", seed, size=size).image for size in (256, 128))
    assert np.corrcoef(large.reshape(128, 2, 128, 2).mean((1, 3)).ravel(), small.ravel())[0, 1] > 0.97


def test_an_object_is_the_less_like_itself_the_more_it_is_warped():
    made = [factory.synthesize(data.chelsea(), "diffeomorphic", size=256, distortion=one) for one in (0, 10, 30, 80)]
    similarities = [one.scores["ms_ssim"] for one in made]
    assert similarities[0] > 0.999 and (np.diff(similarities) < 0).all()
    assert np.abs(255 * made[-1].image[[0, -1]] - 130).max() < 0.01
