"""Cuts an object from a background of one color, which is usually white.

The background is what lies outside the object, in its soft shadow and in its holes. Distances from the background's
color are in gray levels of 255. Lengths in pixels suit an object that is a few hundred pixels across.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.inputs.pictures.cutout.holes import find_background
from factory.inputs.pictures.cutout.masks import (
    BACKGROUND_NOISE,
    EDGE_WIDTH,
    FAINT,
    Cutout,
    Distances,
    Floats,
    Mask,
    Regions,
    dilated,
    opened,
    outline_of,
    without_specks,
)
from factory.inputs.pictures.cutout.shadows import find_shadow, shaded_background
from factory.inputs.pictures.pixels import Picture, as_floats

# JPEG leaves ripples, or ringing, beside a strong edge. These limit how far they are taken to be from the background.
_CLEAN_RINGING = 20  # in a picture that shows hardly any
_WORST_RINGING = 48
_RINGING_SHARE = 0.33  # of the strongest contrast within a JPEG block

# These are shares of the object's area, from which a person should look at the result.
_DOUBTFUL_PATCHES = 0.01
_DOUBTFUL_SHADOW = 0.02


def cut_from_plain_background(picture: Picture, gray: Floats, background_color: NDArray[np.float64]) -> Cutout | None:
    """`gray` is the picture's luminance, and the color is in 0..1. Returns None if there is only background."""
    background_gray = Picture.from_array(background_color[None, None]).luminance()
    tint = _tint_distance(picture, gray - background_gray, background_color)
    shadow = find_shadow(255 * (background_gray - gray), tint)
    if shadow.any():
        background_gray = shaded_background(background_gray, gray, shadow)
    distances = Distances.of(255 * np.abs(gray - background_gray), tint)

    solid = without_specks(_differs_from_background(distances) & ~shadow)
    if not solid.any():
        return None
    background = find_background(distances, solid)
    solid = without_specks(~background.mask)

    object_gray, opacity = _unmix_edge(gray, background_gray, distances, solid)
    opacity = _trim_frayed_outline(opacity, 255 * np.abs(object_gray - background_gray))
    return Cutout(object_gray, opacity, _doubt(distances, solid, background.ambiguous, shadow))


def _tint_distance(picture: Picture, gray_difference: Floats, background_color: NDArray[np.float64]) -> Floats:
    """Returns the largest difference from the background in any channel that `gray_difference` does not explain."""
    largest = np.zeros_like(gray_difference)
    for channel, background_value in enumerate(background_color):
        difference = as_floats(picture.color[..., channel]) - np.float32(background_value)
        np.maximum(largest, np.abs(difference - gray_difference), out=largest)
    return 255 * largest


def _differs_from_background(distances: Distances) -> Mask:
    """Marks what is neither background nor ringing. Ripples are narrow and near strong edges; pale parts are broad."""
    # JPEG bleeds a vivid color into the white beside it, which also darkens that white.
    bleeding = np.minimum(distances.tint, 0.08 * ndimage.maximum_filter(distances.tint, 17))
    distance = distances.total - bleeding
    strongest_nearby = ndimage.maximum_filter(distance, 21)
    ringing = (_RINGING_SHARE * strongest_nearby).clip(BACKGROUND_NOISE, _ringing_limit(distance, strongest_nearby))

    # The broader a part is, the less it needs to stand out from the ringing.
    differs = distance > ringing
    differs |= opened(distance > np.maximum(BACKGROUND_NOISE, 0.55 * ringing), 1)
    differs |= opened(distance > np.maximum(BACKGROUND_NOISE, 0.15 * ringing), 2)
    differs |= opened(distance > BACKGROUND_NOISE, 4)

    is_near_strong_edge = strongest_nearby > 1.5 * _WORST_RINGING
    return differs & ~(_pale_crumbs(distance, differs) & is_near_strong_edge)


def _ringing_limit(distance: Floats, strongest_nearby: Floats) -> float:
    """Estimates how far this picture's ripples go, from those in the background beside the object's strong edges."""
    outside = Regions(distance <= _WORST_RINGING).touching_border() & ~dilated(distance > _WORST_RINGING, 2)
    narrow_peaks = distance - opened(distance, 2)
    ripples = narrow_peaks[outside & (strongest_nearby > _WORST_RINGING)]
    if not ripples.size:
        return _CLEAN_RINGING
    return np.clip(7 * np.percentile(ripples, 95), _CLEAN_RINGING, _WORST_RINGING)


def _pale_crumbs(distance: Floats, solid: Mask) -> Mask:
    """Finds small pale patches on the outline: ripples that touch it and so seem broad, and remains of retouching."""
    clean_background = ~solid & dilated(opened(distance <= 2 * BACKGROUND_NOISE, 1), 4)
    pale = solid & (distance < FAINT)
    patches = Regions(pale & ~_is_rising(distance, least_step=8), diagonal=True)
    area = patches.areas()
    is_beside_background = patches.count(dilated(clean_background, 2)) > 0.4 * area
    is_small = area < 4 * EDGE_WIDTH**2
    return pale & dilated(patches.mask_of(is_beside_background & is_small), 1)


def _is_rising(distance: Floats, least_step: float) -> Mask:
    """Marks the pixels with a neighbor that is clearly further from the background, as on the slope of an edge."""
    return dilated(distance, 1) > 1.08 * distance + least_step


def _unmix_edge(gray: Floats, background_gray: Floats, distances: Distances, solid: Mask) -> tuple[Floats, Floats]:
    """Splits each pixel of the edge into object and background, and returns the object's gray and its opacity.

    Left mixed, these pixels would give the object a bright outline on gray.
    """
    is_rising = _is_rising(distances.total, least_step=BACKGROUND_NOISE)
    edge = ndimage.binary_dilation(~solid, iterations=EDGE_WIDTH, mask=is_rising) & dilated(solid, 1)
    inner_gray = _distance_inside_edge(distances.gray, edge)
    inner_total = _distance_inside_edge(distances.total, edge)

    # Gray is sharper than color, so it gives the coverage wherever the object differs enough in gray.
    differs_in_gray = inner_gray > 0.7 * inner_total
    coverage = np.where(differs_in_gray, distances.gray[edge] / inner_gray, distances.total[edge] / inner_total)
    is_outside_pale_edge = ~solid[edge] & (inner_total <= _WORST_RINGING)
    coverage[is_outside_pale_edge] = 0

    opacity = solid.astype(np.float32)
    opacity[edge] = coverage
    behind = np.broadcast_to(background_gray, gray.shape)[edge]
    object_gray = gray.copy()
    object_gray[edge] = (behind + (gray[edge] - behind) / coverage.clip(1e-3)).clip(0, 1)
    return object_gray, opacity


def _distance_inside_edge(distance: Floats, edge: Mask) -> Floats:
    """Returns, for each pixel of the edge, the distance at which the slope that it lies on levels off.

    That is taken as the object's own color, so a pale rim or a thin part stays. The result is never zero.
    """
    for _ in range(EDGE_WIDTH):
        distance = np.where(edge, dilated(distance, 1), distance)
    return distance[edge] + 1e-3


def _trim_frayed_outline(opacity: Floats, distance: Floats) -> Floats:
    """Noise frays a pale outline, and the pixels that stick out of it would show as white dots."""
    blurred = ndimage.gaussian_filter(opacity, 1.2, truncate=2.5)
    smooth_opacity = ((blurred - 0.35) / 0.3).clip(0, 1)
    return np.where(distance < _WORST_RINGING, np.minimum(opacity, smooth_opacity), opacity)


def _doubt(distances: Distances, solid: Mask, ambiguous: Mask, shadow: Mask) -> str | None:
    """Says why a person should look at the cut-out. The catalog stores these words as `cutout_doubt`."""
    area = solid.sum()
    reasons = []
    if ambiguous.sum() > _DOUBTFUL_PATCHES * area:
        reasons.append("patches of about the background's color could be holes or parts of the object")
    if shadow.sum() > _DOUBTFUL_SHADOW * area:
        reasons.append("a soft shadow was removed, which may have taken part of the object or left a rim")
    if _has_faint_outline(distances, solid):
        reasons.append("part of the outline is too faint to be sure of, as at a shadow or a white edge")
    return "; ".join(reasons) if reasons else None


def _has_faint_outline(distances: Distances, solid: Mask) -> bool:
    outline = outline_of(solid)
    faint_outline = outline & (dilated(distances.total, EDGE_WIDTH - 1) < FAINT)
    return bool(faint_outline.sum() > 0.06 * outline.sum())
