"""Gives images one mean and one SD of light. Each is measured and changed as a whole, by one gain and one offset.

A window takes part in this, so that the mean and SD are those of the finished picture. Light runs from 0 to 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.errors import BadInput
from factory.sets.display.curves import Display
from factory.sets.treatment import Treatment
from factory.synthesis.settings.base import LUMINANCE

Gray = NDArray[np.float64]  # (height, width)
Planes = NDArray[np.float64]  # (channels, height, width)

# This share of an image's pixels may clip at black, and as many again at white.
_MAX_CLIPPED = 0.002
# An SD that the user has named is never lowered, so it may clip more before it is refused.
_MAX_CLIPPED_WITH_NAMED_SD = 0.02
_TOLERANCE = 1e-6
_MAX_CORRECTIONS = 100


class LightStatistics(NamedTuple):
    """What must be known of each image before a target can be chosen for the set."""

    path: str
    mean: float
    sd: float
    # How many SDs from the mean the darkest and the lightest pixel lie, apart from the few that may clip.
    sds_below: float
    sds_above: float

    def largest_sd(self, mean: float) -> float:
        """The largest SD that this image can have around that mean, without clipping too many pixels."""
        return min(mean / self.sds_below, (1 - mean) / self.sds_above)


class Target(NamedTuple):
    mean: float
    sd: float
    kept_contrast: float = 1  # the SD as a share of the set's average SD, where clipping has lowered it
    limiting_image: str | None = None  # the path of the image that would clip first


def luminance(image: Planes) -> Gray:
    if len(image) == 1:
        return image[0]
    return np.tensordot(LUMINANCE, image, 1)


def light_statistics(path: str, gray: Gray, window: Gray, treatment: Treatment) -> LightStatistics:
    """Measures an image as it would be if the window faded it into its own mean."""
    mean = float(np.average(gray, weights=window))
    deviations = window * (gray - mean)
    sd = float(deviations.std())
    if sd < _TOLERANCE:
        raise BadInput(f"{path} is flat, so its contrast cannot be equated; leave it out with --where")

    may_clip = _MAX_CLIPPED if treatment.sd is None else _MAX_CLIPPED_WITH_NAMED_SD
    darkest = np.quantile(deviations, may_clip, method="lower")
    lightest = np.quantile(deviations, 1 - may_clip, method="higher")
    return LightStatistics(
        path, mean, sd, sds_below=max(-darkest / sd, _TOLERANCE), sds_above=max(lightest / sd, _TOLERANCE)
    )


def choose_target(images: Sequence[LightStatistics], treatment: Treatment) -> Target:
    """The set's average mean and SD, unless the user has named others. The average SD is lowered if it would clip."""
    if treatment.mean is None:
        mean = float(np.mean([image.mean for image in images]))
    else:
        mean = float(treatment.display.light_of(treatment.mean / 255))

    limiting = min(images, key=lambda image: image.largest_sd(mean))
    largest_sd = limiting.largest_sd(mean)

    if treatment.sd is None:
        average_sd = float(np.mean([image.sd for image in images]))
        if largest_sd > average_sd - _TOLERANCE:
            return Target(mean, average_sd)
        return Target(mean, largest_sd, kept_contrast=largest_sd / average_sd, limiting_image=limiting.path)

    sd = _sd_in_light(treatment.sd, mean, treatment.display)
    if sd > largest_sd:
        n_clipping = sum(1 for image in images if image.largest_sd(mean) < sd)
        allowed = [levels for levels in range(128) if _sd_in_light(levels, mean, treatment.display) <= largest_sd]
        raise BadInput(
            f"--sd {treatment.sd:g} would clip over {_MAX_CLIPPED_WITH_NAMED_SD:.0%} of the pixels in {n_clipping:,} "
            f"of the {len(images):,} images, most of all in {limiting.path}; use --sd {max(allowed)} or less, or "
            "leave such images out with --where"
        )
    return Target(mean, sd)


def _sd_in_light(sd_in_gray_levels: float, mean_light: float, display: Display) -> float:
    """Converts an SD from gray levels of 255 into light, by the slope of the display's curve at the mean."""
    level = float(display.levels_for(mean_light))
    step = 0.5 / 255
    slope = (display.light_of(level + step) - display.light_of(level - step)) / (2 * step)
    return float(slope) * sd_in_gray_levels / 255


def with_mean_and_sd(gray: Gray, window: Gray, target: Target) -> Gray:
    """Fades an image into the target's mean by the window, such that the result has the target's mean and SD."""
    deviations = window * (gray - np.average(gray, weights=window))
    deviations *= target.sd / deviations.std()
    # The few pixels that clip shift the mean and the SD. Each pass corrects for what is left of that.
    for _ in range(_MAX_CORRECTIONS):
        equated = (target.mean + deviations).clip(0, 1)
        mean_error = equated.mean() - target.mean
        sd_error = equated.std() - target.sd
        if abs(mean_error) + abs(sd_error) < _TOLERANCE:
            break
        deviations = deviations - mean_error * window / window.mean()
        deviations = deviations * target.sd / equated.std()
    return equated


def with_colors_of(image: Planes, gray: Gray, window: Gray) -> Planes:
    """Returns an image with the luminance `gray` and the hues of `image`. The colors fade with the window."""
    if len(image) == 1:
        return gray[None]
    old_gray = luminance(image)

    # A pixel that darkens keeps its saturation. One that lightens more than the picture does gets no more color than
    # the picture does, or the faint color noise in shadows would turn into specks.
    pixel_gain = gray / old_gray.clip(min=1e-9)
    picture_gain = gray.mean() / old_gray.mean()
    tint = window * np.minimum(pixel_gain, picture_gain) * (image - old_gray)

    # A color that would leave the range gives up saturation, and keeps its luminance.
    headroom = np.where(tint > 0, 1 - gray, gray)
    share_that_fits = headroom / np.abs(tint).clip(min=1e-12)
    return gray + tint * share_that_fits.min(axis=0).clip(max=1)
