"""Gives images one histogram, as SHINE does (Willenbockel et al. 2010). Gray levels run from 0 to 1.

scikit-image's `match_histograms` maps equal pixels to equal pixels, so its histograms agree only roughly.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.sets.equating.luminance import Gray

Values = NDArray[np.float64]

N_LEVELS = 2**16
_FLAT_SIDE_PX = 7  # a pixel is in a flat area if a square of this side around it has one value
_MAX_FLAT_SHARE = 0.05  # an image with more flat pixels is not matched exactly
_MAX_SLOPE_RATIO = 2  # by this factor the gentle curve may be steeper or shallower than a plain change of contrast


def histogram(gray: Gray) -> Values:
    """Each 16-bit level's share of the pixels."""
    levels = np.rint((N_LEVELS - 1) * gray).astype(np.intp)
    return np.bincount(levels.ravel(), minlength=N_LEVELS) / gray.size


def sorted_pixels(shares: Values, n_pixels: int) -> Values:
    """The pixels of an image that has the histogram `shares`, from the darkest to the lightest."""
    quantiles = (np.arange(n_pixels) + 0.5) / n_pixels
    return np.searchsorted(np.cumsum(shares), quantiles) / (N_LEVELS - 1)


def with_histogram(gray: Gray, target_pixels: Values, *, has_background: bool) -> Gray:
    """Gives an image the histogram of `target_pixels`, which are sorted, and as many as the image has.

    An exact match would scatter a background, or any flat area, over many gray levels, which shows as specks. Such an
    image is only brought nearer, by a gentle curve under which equal pixels stay equal.
    """
    if has_background or _flat_share(gray) > _MAX_FLAT_SHARE:
        return _gently_matched(gray, target_pixels)
    return _exactly_matched(gray, target_pixels)


def _flat_share(gray: Gray) -> float:
    local_range = ndimage.maximum_filter(gray, _FLAT_SIDE_PX) - ndimage.minimum_filter(gray, _FLAT_SIDE_PX)
    return float(np.mean(local_range < 0.1 / 255))


def _exactly_matched(gray: Gray, target_pixels: Values) -> Gray:
    # Ties are broken by a pixel's surroundings, and then at random. Breaking them by position would draw a gradient.
    surroundings = ndimage.gaussian_filter(gray, 1)
    noise = np.random.RandomState(0).random(gray.shape)
    darkest_first = np.argsort(gray + 1e-6 * surroundings + 1e-10 * noise, axis=None)
    matched = np.empty(gray.size)
    matched[darkest_first] = target_pixels
    return matched.reshape(gray.shape)


def _gently_matched(gray: Gray, target_pixels: Values) -> Gray:
    """Follows the curve of an exact match in steps of about one 8-bit level, and limits the rise of each step."""
    own_pixels = np.sort(gray, axis=None)
    n_knots = 2 + int(255 * np.ptp(gray))
    knots, step = np.linspace(own_pixels[0], own_pixels[-1], n_knots, retstep=True)
    ranks = np.searchsorted(own_pixels, knots).clip(max=gray.size - 1)
    exact_rises = np.diff(target_pixels[ranks])

    linear_rise = step * target_pixels.std() / gray.std()
    rises = exact_rises.clip(linear_rise / _MAX_SLOPE_RATIO, linear_rise * _MAX_SLOPE_RATIO)
    curve = np.concatenate([[0], np.cumsum(rises)])
    matched = np.interp(gray, knots, curve)
    return matched + target_pixels.mean() - matched.mean()
