"""Gives images one mean and one SD of light. Each is measured and changed as a whole, by one gain and one offset.

A window takes part in this, so that the mean and SD are those of the finished picture. Light runs from 0 to 1.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.errors import BadInput
from factory.sets.display import Display
from factory.sets.treatment import Treatment
from factory.synthesis.settings.base import LUMINANCE

Gray = NDArray[np.float64]  # (height, width)
Planes = NDArray[np.float64]  # (channels, height, width)

# Shares of an image's pixels that may clip, at black and again at white.
MOST_CLIPPED = 0.002
_MOST_CLIPPED_ON_REQUEST = 0.02
_CLOSE = 1e-6
_MOST_ROUNDS = 100


class Profile(NamedTuple):
    path: str
    mean: float
    sd: float
    reach_down: float  # how many SDs from the mean the pixels lie, but for those that may clip
    reach_up: float


class Target(NamedTuple):
    mean: float
    sd: float
    kept_contrast: float = 1  # the SD over the set's average SD, where clipping has lowered it
    limiting_image: str | None = None  # the one that would clip first


def luminance(image: Planes) -> Gray:
    return image[0] if len(image) == 1 else np.tensordot(LUMINANCE, image, 1)


def clipping_limit(how: Treatment) -> float:
    """An SD that the user has named is never lowered, so it is given more room before it is refused."""
    return MOST_CLIPPED if how.sd is None else _MOST_CLIPPED_ON_REQUEST


def profile(path: str, gray: Gray, window: Gray, clipping: float) -> Profile:
    mean = float(np.average(gray, weights=window))
    deviations = window * (gray - mean)
    sd = float(deviations.std())
    if sd < _CLOSE:
        raise BadInput(f"{path} is flat, so its contrast cannot be equated; leave it out with --where")
    low = np.quantile(deviations, clipping, method="lower")
    high = np.quantile(deviations, 1 - clipping, method="higher")
    return Profile(path, mean, sd, max(-low / sd, _CLOSE), max(high / sd, _CLOSE))


def choose_target(profiles: Iterable[Profile], how: Treatment) -> Target:
    """The set's average, unless the user has named a mean or an SD."""
    profiles = list(profiles)
    mean = float(np.mean([one.mean for one in profiles]))
    if how.mean is not None:
        mean = float(how.display.light_of(how.mean / 255))

    def most_sd(one: Profile) -> float:
        return min(mean / one.reach_down, (1 - mean) / one.reach_up)

    limiting = min(profiles, key=most_sd)
    if how.sd is None:
        average_sd = float(np.mean([one.sd for one in profiles]))
        if most_sd(limiting) > average_sd - _CLOSE:
            return Target(mean, average_sd)
        return Target(mean, most_sd(limiting), most_sd(limiting) / average_sd, limiting.path)

    sd = _sd_of_light(how.sd, mean, how.display)
    if sd > most_sd(limiting):
        clipping = sum(most_sd(one) < sd for one in profiles)
        fitting = [whole for whole in range(128) if _sd_of_light(whole, mean, how.display) <= most_sd(limiting)]
        raise BadInput(
            f"--sd {how.sd:g} would clip over {_MOST_CLIPPED_ON_REQUEST:.0%} of the pixels in {clipping:,} of the "
            f"{len(profiles):,} images, most of all in {limiting.path}; use --sd {max(fitting)} or less, or leave "
            "such images out with --where"
        )
    return Target(mean, sd)


def _sd_of_light(gray_levels: float, mean: float, display: Display) -> float:
    """What so many gray levels amount to in light, at the display's slope around that mean."""
    level, step = float(display.levels_for(mean)), 0.5 / 255
    slope = (display.light_of(level + step) - display.light_of(level - step)) / (2 * step)
    return float(slope) * gray_levels / 255


def with_mean_and_sd(gray: Gray, window: Gray, target: Target) -> Gray:
    """Outside the window it is the target's mean. Further rounds make up for the few pixels that clip."""
    deviations = window * (gray - np.average(gray, weights=window))
    deviations *= target.sd / deviations.std()
    for _ in range(_MOST_ROUNDS):
        result = (target.mean + deviations).clip(0, 1)
        mean_error = result.mean() - target.mean
        if abs(mean_error) + abs(result.std() - target.sd) < _CLOSE:
            break
        deviations = (deviations - mean_error * window / window.mean()) * target.sd / result.std()
    return result


def with_colors_of(image: Planes, gray: Gray, window: Gray) -> Planes:
    """An image with the luminance `gray` and the hues of `image`, which fade with the window."""
    if len(image) == 1:
        return gray[None]
    before = luminance(image)
    # A pixel that darkens keeps its saturation. One that lightens more than the picture does gets no more color than
    # the picture does, or the faint color noise in shadows would turn into specks.
    strength = np.minimum(gray / before.clip(1e-9), gray.mean() / before.mean())
    tint = window * strength * (image - before)
    # A color that would leave the range gives up saturation, and keeps its luminance.
    room = np.where(tint > 0, 1 - gray, gray) / np.abs(tint).clip(1e-12)
    return gray + tint * room.min(0).clip(max=1)
