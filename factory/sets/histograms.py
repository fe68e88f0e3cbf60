"""Gives images one histogram, as SHINE does (Willenbockel et al. 2010). Gray levels run from 0 to 1."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.sets.luminance import Gray

Values = NDArray[np.float64]

_LEVELS = 2**16
_ROUNDING = 0.5 / 255  # how far an 8-bit value may lie from the true one
_STEEPEST = 4  # times the change of the whole image's contrast
_UNSEEN = 3 / 255
_STRAY_SHARE = 0.02  # of the pixels; the sparse ends of any histogram need a steep curve


def histogram(gray: Gray) -> Values:
    """Each 16-bit level's share of the pixels."""
    levels = np.rint((_LEVELS - 1) * gray).astype(np.intp)
    return np.bincount(levels.ravel(), minlength=_LEVELS) / gray.size


def sorted_pixels(shares: Values, count: int) -> Values:
    """Those of an image with so many pixels and that histogram."""
    middles = (np.arange(count) + 0.5) / count
    return np.searchsorted(np.cumsum(shares), middles) / (_LEVELS - 1)


def with_histogram(gray: Gray, wanted: Values) -> Gray:
    """The n-th darkest pixel gets the n-th of the `wanted` values.

    That would scatter a flat area, such as a background, over many gray levels, and show as specks. An image with such
    an area gets the nearest curve instead that keeps like pixels alike.
    """
    # Pixels that were rounded to one value are ordered by their surroundings, and then by chance.
    surroundings = ndimage.gaussian_filter(gray, 1) - gray
    keys = (gray + _ROUNDING * np.tanh(surroundings / _ROUNDING / 8)).ravel()
    chance = np.random.RandomState(0).random(gray.size)
    order = np.argsort(keys + 1e-10 * chance)

    gentle = _no_steeper_than(_STEEPEST * wanted.std() / gray.std(), keys[order], wanted)
    is_harmless = np.mean(np.abs(gentle - wanted) > _UNSEEN) < _STRAY_SHARE
    result = np.empty(gray.size)
    result[order] = wanted if is_harmless else gentle
    return result.reshape(gray.shape)


def _no_steeper_than(slope: float, x: Values, y: Values) -> Values:
    """For a rising curve, the mean of the nearest ones below and above it that rise no faster than `slope`."""
    line = slope * x
    below = line + np.minimum.accumulate(y - line)
    above = line + np.maximum.accumulate((y - line)[::-1])[::-1]
    return (below + above) / 2
