"""Gives a prepared original another mean and SD. Images are (channels, height, width) in 0..1."""

import numpy as np
from numpy.typing import NDArray

from factory.errors import BadInput
from factory.inputs.pictures.pixels import Floats
from factory.synthesis.settings.base import BACKGROUND, LUMINANCE, Preparation
from factory.synthesis.settings.source_levels import MOST_CLIPPED, check_room_for_noise

_NOISE_SDS = 3  # only 0.3 % of Gaussian noise lies further from its mean
_TOLERANCE = 0.005 / 255
_MAX_ITERATIONS = 100


def with_levels(image: Floats, preparation: Preparation) -> Floats:
    """Applies `source_mean` and `source_sd`, and lowers the contrast if a model's Gaussian noise would clip."""
    if preparation.source_mean or preparation.source_sd:
        image = _with_mean_and_sd(image, preparation)
    if not preparation.room_for_noise:
        return image
    if preparation.source_sd:
        # An SD that was asked for is never lowered, so it is refused if its noise does not fit.
        check_room_for_noise(255 * float(_luminance(image).mean()), preparation.source_sd)
        return image
    # A mean that was asked for stays as it is. Without one, the gray around an object does.
    fixed_gray = preparation.source_mean if preparation.source_mean else BACKGROUND
    return _with_contrast_that_fits_noise(image, fixed_gray / 255)


def _luminance(image: Floats) -> NDArray[np.float64]:
    weights = LUMINANCE if len(image) == 3 else (1.0,)
    return np.tensordot(weights, image, 1)


def _with_mean_and_sd(image: Floats, preparation: Preparation) -> Floats:
    """Applies one gain and one offset to all channels, and adjusts them until they hold after clipping."""
    gray = _luminance(image)
    if gray.std() < _TOLERANCE:
        raise BadInput("is flat (zero contrast) in its luminance, so its mean and SD cannot be set; remove it")
    mean = preparation.source_mean / 255 if preparation.source_mean else gray.mean()
    sd = preparation.source_sd / 255 if preparation.source_sd else gray.std()

    unclipped = image.astype(np.float64)
    for _ in range(_MAX_ITERATIONS):
        unclipped = mean + (unclipped - gray.mean()) * sd / gray.std()
        clipped_share = np.mean((unclipped < -_TOLERANCE) | (unclipped > 1 + _TOLERANCE))
        if clipped_share > MOST_CLIPPED:
            break
        clipped = unclipped.clip(0, 1).astype(np.float32)
        gray = _luminance(clipped)
        if abs(gray.mean() - mean) + abs(gray.std() - sd) < _TOLERANCE:
            return clipped
    raise BadInput(
        f"cannot have a mean of {255 * mean:.0f} and an SD of {255 * sd:.0f} without clipping over "
        f"{MOST_CLIPPED:.0%} of its pixels; lower source_sd, or choose another source_mean"
    )


def _with_contrast_that_fits_noise(image: Floats, fixed_gray: float) -> Floats:
    """Scales the image towards `fixed_gray`, just until Gaussian noise with its mean and SD fits into 0..1."""
    darkest, lightest = _range_of_noise(image)
    overshoot = max((fixed_gray - darkest) / fixed_gray, (lightest - fixed_gray) / (1 - fixed_gray))
    if overshoot <= 1:
        return image
    return (fixed_gray + (image - fixed_gray) / overshoot).astype(np.float32)


def is_at_limit_for_noise(image: NDArray[np.floating]) -> bool:
    """Tells whether noise with the image's mean and SD only just fits, as it does once the contrast was lowered."""
    darkest, lightest = _range_of_noise(image)
    return min(abs(darkest), abs(1 - lightest)) < _TOLERANCE


def _range_of_noise(image: NDArray[np.floating]) -> tuple[float, float]:
    """Returns the darkest and lightest value, over the channels, of Gaussian noise with each channel's mean and SD."""
    means = image.mean((1, 2), dtype=np.float64)
    spreads = _NOISE_SDS * image.std((1, 2), dtype=np.float64)
    return float((means - spreads).min()), float((means + spreads).max())
