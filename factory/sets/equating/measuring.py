"""Measures a finished image, on the rounded values that its file holds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.sets.aperture import aperture
from factory.sets.equating import spectra
from factory.sets.equating.luminance import Planes, luminance
from factory.sets.treatment import Treatment

_PERCENTILES = np.arange(1, 100)


class Measurement(NamedTuple):
    """Gray levels are of 255, and light runs from 0 to 1. A color has the gray level of a gray with its luminance."""

    mean: float  # of the gray levels
    sd: float
    light_mean: float
    light_sd: float
    clipped_percent: float  # of the pixels, those with a channel at an end of the range
    background: float  # the median gray level along the border
    inner_sd: float | None  # of the gray levels in the flat part of the window, if there is a window
    percentiles: NDArray[np.float64] | None  # of the gray levels, if histograms or spectra were equated
    rings: spectra.Rings | None  # from 1 cycle to the Nyquist frequency, if spectra were equated


def measure(levels: Planes, treatment: Treatment) -> Measurement:
    """`levels` are the file's values, from 0 to 1."""
    light = luminance(treatment.display.light_of(levels))
    gray = 255 * levels[0] if len(levels) == 1 else 255 * treatment.display.levels_for(light)
    border = np.concatenate([gray[0], gray[-1], gray[:, 0], gray[:, -1]])
    is_clipped = ((levels == 0) | (levels == 1)).any(axis=0)

    inner_sd = None
    if treatment.aperture:
        is_in_flat_part = aperture(*gray.shape) == 1
        inner_sd = float(gray[is_in_flat_part].std())
    percentiles = None
    if treatment.equates_histograms:
        percentiles = np.percentile(gray, _PERCENTILES)
    rings = None
    if treatment.equates_spectra:
        nyquist = max(light.shape) // 2
        rings = spectra.rings_of(light)[1 : nyquist + 1]

    return Measurement(
        mean=float(gray.mean()),
        sd=float(gray.std()),
        light_mean=float(light.mean()),
        light_sd=float(light.std()),
        clipped_percent=100 * float(is_clipped.mean()),
        background=float(np.median(border)),
        inner_sd=inner_sd,
        percentiles=percentiles,
        rings=rings,
    )
