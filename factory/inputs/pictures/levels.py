"""Gives a prepared original another mean and SD. Images are (channels, height, width) in 0..1."""

import numpy as np
from numpy.typing import NDArray

from factory.errors import BadInput
from factory.synthesis.settings.base import BACKGROUND, LUMINANCE, Preparation
from factory.synthesis.settings.source_levels import MOST_CLIPPED, check_room_for_noise

Floats = NDArray[np.float32]

_NOISE_REACH = 3  # SDs from the mean, beyond which lie 0.3 % of Gaussian noise
_CLOSE = 0.005 / 255
_MOST_ROUNDS = 100


def with_levels(image: Floats, how: Preparation) -> Floats:
    if how.source_mean or how.source_sd:
        image = _with_mean_and_sd(image, how)
    if not how.room_for_noise:
        return image
    if how.source_sd:
        check_room_for_noise(255 * float(_gray(image).mean()), how.source_sd)
        return image
    # A mean that was asked for stays. So does the gray around an object.
    return _with_room_for_noise(image, (how.source_mean or BACKGROUND) / 255)


def _gray(image: Floats) -> NDArray[np.float64]:
    weights = LUMINANCE if len(image) == 3 else (1.0,)
    return np.tensordot(weights, image, 1)


def _with_mean_and_sd(image: Floats, how: Preparation) -> Floats:
    """One gain and one offset serve all channels. They make up for the few pixels that clip."""
    gray = _gray(image)
    if gray.std() < _CLOSE:
        raise BadInput("is flat (zero contrast) in its luminance, so its mean and SD cannot be set")
    mean = how.source_mean / 255 if how.source_mean else gray.mean()
    sd = how.source_sd / 255 if how.source_sd else gray.std()

    unclipped = image.astype(np.float64)
    for _ in range(_MOST_ROUNDS):
        unclipped = mean + (unclipped - gray.mean()) * sd / gray.std()
        clipped_share = np.mean((unclipped < -_CLOSE) | (unclipped > 1 + _CLOSE))
        if clipped_share > MOST_CLIPPED:
            break
        result = unclipped.clip(0, 1).astype(np.float32)
        gray = _gray(result)
        if abs(gray.mean() - mean) + abs(gray.std() - sd) < _CLOSE:
            return result
    raise BadInput(
        f"cannot have a mean of {255 * mean:.0f} and an SD of {255 * sd:.0f} without clipping over "
        f"{MOST_CLIPPED:.0%} of its pixels; lower source_sd, or choose another source_mean"
    )


def is_at_limit_for_noise(image: NDArray[np.floating]) -> bool:
    """Whether its noise only just fits, as it does once its contrast has been lowered for that."""
    darkest, lightest = _range_of_noise(image)
    return min(abs(darkest), abs(1 - lightest)) < _CLOSE


def _range_of_noise(image: NDArray[np.floating]) -> tuple[float, float]:
    means = image.mean((1, 2), dtype=np.float64)
    reaches = _NOISE_REACH * image.std((1, 2), dtype=np.float64)
    return float((means - reaches).min()), float((means + reaches).max())


def _with_room_for_noise(image: Floats, center: float) -> Floats:
    """Draws the image towards the gray level `center`, only as far as Gaussian noise with its mean and SD needs."""
    darkest, lightest = _range_of_noise(image)
    excess = max((center - darkest) / center, (lightest - center) / (1 - center))
    if excess <= 1:
        return image
    return (center + (image - center) / excess).astype(np.float32)
