"""Gives images one histogram, as SHINE does (Willenbockel et al. 2010). Gray levels run from 0 to 1."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.sets.luminance import Gray

Values = NDArray[np.float64]

_LEVELS = 2**16
_FLAT_SIDE = 7  # pixels, over which a flat area has one value
_MOST_FLAT = 0.05  # of an image that is still matched exactly
_BEND = 2  # the factor by which the curve for any other may be steeper or shallower than a plain change of contrast


def histogram(gray: Gray) -> Values:
    """Each 16-bit level's share of the pixels."""
    levels = np.rint((_LEVELS - 1) * gray).astype(np.intp)
    return np.bincount(levels.ravel(), minlength=_LEVELS) / gray.size


def sorted_pixels(shares: Values, count: int) -> Values:
    """Those of an image with so many pixels and that histogram."""
    middles = (np.arange(count) + 0.5) / count
    return np.searchsorted(np.cumsum(shares), middles) / (_LEVELS - 1)


def with_histogram(gray: Gray, wanted: Values, has_background: bool) -> Gray:
    """`wanted` are the sorted pixels that it is to have.

    An exact match would scatter a background, or any flat area, over many gray levels, which shows as specks. Such an
    image is only brought nearer, by a gentle curve under which equal pixels stay equal.
    """
    if has_background or _flat_share(gray) > _MOST_FLAT:
        return _gently_matched(gray, wanted)
    return _exactly_matched(gray, wanted)


def _flat_share(gray: Gray) -> float:
    spread = ndimage.maximum_filter(gray, _FLAT_SIDE) - ndimage.minimum_filter(gray, _FLAT_SIDE)
    return float(np.mean(spread < 0.1 / 255))


def _exactly_matched(gray: Gray, wanted: Values) -> Gray:
    # Equal pixels are ordered by their surroundings, and then by chance. Their place would draw a gradient.
    chance = np.random.RandomState(0).random(gray.shape)
    keys = gray + 1e-6 * ndimage.gaussian_filter(gray, 1) + 1e-10 * chance
    result = np.empty(gray.size)
    result[np.argsort(keys, axis=None)] = wanted
    return result.reshape(gray.shape)


def _gently_matched(gray: Gray, wanted: Values) -> Gray:
    """Follows the exact curve one gray level at a time, and holds each rise within the limits."""
    ascending = np.sort(gray, axis=None)
    levels, step = np.linspace(ascending[0], ascending[-1], 2 + int(255 * np.ptp(gray)), retstep=True)
    ranks = np.searchsorted(ascending, levels).clip(max=gray.size - 1)
    plain_rise = step * wanted.std() / gray.std()
    rises = np.diff(wanted[ranks]).clip(plain_rise / _BEND, plain_rise * _BEND)
    result = np.interp(gray, levels, np.concatenate([[0], np.cumsum(rises)]))
    return result + wanted.mean() - result.mean()
