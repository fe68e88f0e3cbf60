"""Finds the soft shadow that an object casts on a plain background."""

import numpy as np
from scipy import ndimage

from factory.inputs.pictures.cutout.masks import (
    BACKGROUND_NOISE,
    EDGE_WIDTH,
    FAINT,
    Floats,
    Mask,
    Regions,
    dilated,
    opened,
)


def find_shadow(darkness: Floats, tint: Floats) -> Mask:
    """Finds smooth gray that fades into the background along much of its outline. Even a pale object has an edge there.

    `darkness` is how much darker each pixel is than the background, and `tint` how far its color is from the
    background's. Both are in gray levels of 255.
    """
    smoothed = ndimage.gaussian_filter(darkness, 1, truncate=3)
    is_smooth_gray = _has_gentle_slope(darkness, smoothed) & (tint < 12 + 0.08 * smoothed) & (smoothed < 150)
    is_smooth_gray = opened(is_smooth_gray, 1)
    outside = Regions(np.abs(smoothed) <= BACKGROUND_NOISE).touching_border()

    patches = Regions(opened(is_smooth_gray & (smoothed > BACKGROUND_NOISE), 2))
    rim = patches.rim()
    fading_length = patches.count(rim & dilated(is_smooth_gray & outside, 1))
    is_shadow = (fading_length > 0.27 * patches.count(rim)) & (fading_length > 10 * EDGE_WIDTH)
    shadow = patches.mask_of(is_shadow)
    return shadow | _tails(darkness, shadow)


def _has_gentle_slope(darkness: Floats, smoothed: Floats) -> Mask:
    """More blur hardly changes the slope of a shadow, but it flattens an edge. A darker shadow may be steeper."""
    slope = _slope(smoothed)
    blurred_slope = _slope(ndimage.gaussian_filter(darkness, 3, truncate=3))
    survives_blur = slope < 1.4 * blurred_slope + 1 + 0.02 * smoothed
    return survives_blur & (slope < np.minimum(2 + 0.35 * smoothed, 14))


def _slope(plane: Floats) -> Floats:
    return np.hypot(*np.gradient(plane))


def _tails(darkness: Floats, shadow: Mask) -> Mask:
    """A shadow tapers off along the object, into tails that are too narrow to be judged by their slope."""
    faint = (darkness > BACKGROUND_NOISE) & (darkness < FAINT) & ~shadow
    narrow_parts = Regions(faint & ~opened(faint, EDGE_WIDTH))
    touches_shadow = narrow_parts.count(dilated(shadow, 1)) > 0
    return narrow_parts.mask_of(touches_shadow)


def shaded_background(background_gray: Floats, gray: Floats, shadow: Mask) -> Floats:
    """Returns the background's gray at each pixel, in 0..1, with the shadow carried on to the object's edge."""
    shadow_share = ndimage.uniform_filter(shadow.astype(np.float32), 9)
    shadow_sum = ndimage.uniform_filter(shadow * gray, 9)
    nearby_gray = np.where(shadow_share > 0.01, shadow_sum / shadow_share.clip(0.01), background_gray)
    beside_shadow = np.maximum(nearby_gray, np.minimum(gray, background_gray))
    return np.where(shadow, gray, beside_shadow)
