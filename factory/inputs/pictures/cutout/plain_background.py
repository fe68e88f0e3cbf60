"""Cuts an object from a background of one color, which is usually white.

Distances from that color are in gray levels of 255. The background is what lies outside, in soft shadows and in holes.
Lengths in pixels suit an object that is a few hundred pixels across.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.inputs.pictures.cutout.holes import find_holes
from factory.inputs.pictures.cutout.masks import (
    EDGE,
    PLAIN,
    Cutout,
    Distances,
    Floats,
    Mask,
    Regions,
    grown,
    opened,
    without_specks,
)
from factory.inputs.pictures.files import Picture, as_floats

_RINGING = (20, 48)  # how far ripples are taken to stray, in a clean picture and at most
_RINGING_SHARE = 0.33  # of the strongest contrast within a JPEG block
_PALE = (1, 0.55), (2, 0.15)  # half a pale part's width, and the share of the ringing that it must exceed
_FAINT = 25
_NOTABLE = 0.01  # share of the object's area from which a doubt is worth a look


def from_plain(picture: Picture, gray: Floats, color: NDArray[np.float64]) -> Cutout | None:
    """`color` is the background's, in 0..1. None if the picture holds nothing else."""
    level = Picture.from_array(color[None, None]).luminance()
    tint = _tint(picture, gray - level, color)
    shadow = _shadow(255 * (level - gray), tint)
    if shadow.any():
        level = _shaded(level, gray, shadow)
    distances = Distances.of(255 * np.abs(gray - level), tint)
    solid = without_specks(_marked(distances) & ~shadow)
    if not solid.any():
        return None
    background, unsure = find_holes(distances, solid)
    solid = without_specks(~background)
    area = solid.sum()
    reasons = {
        "patches of about the background's color could be holes or parts of the object": unsure.sum() > _NOTABLE * area,
        "a soft shadow was removed, which may have taken part of the object or left a rim": shadow.sum()
        > 2 * _NOTABLE * area,
        "part of the outline is too faint to be sure of, as at a shadow or a white edge": _faint(distances, solid),
    }
    doubt = "; ".join(reason for reason, holds in reasons.items() if holds)
    return Cutout(*_unmixed(gray, level, distances, solid), doubt or None)


def _tint(picture: Picture, lighter: Floats, color: NDArray[np.float64]) -> Floats:
    tint = np.zeros_like(lighter)
    for channel, value in enumerate(color):
        np.maximum(tint, np.abs(as_floats(picture.color[..., channel]) - np.float32(value) - lighter), out=tint)
    return 255 * tint


def _shadow(darkness: Floats, tint: Floats) -> Mask:
    """Smooth gray that fades into the background along much of its outline. Even a pale object has an edge there."""
    fine, coarse = (ndimage.gaussian_filter(darkness, sigma, truncate=3) for sigma in (1, 3))
    slope, broad_slope = (np.hypot(*np.gradient(smooth)) for smooth in (fine, coarse))
    gentle = slope < np.minimum(1.4 * broad_slope + 1 + 0.02 * fine, np.minimum(2 + 0.35 * fine, 14))
    gentle = opened(gentle & (tint < 12 + 0.08 * fine) & (fine < 150), 1)
    outside = Regions(np.abs(fine) <= PLAIN).touching_border()
    patches = Regions(opened(gentle & (fine > PLAIN), 2))
    rim = patches.rim()
    fading = patches.count(rim & grown(gentle & outside, 1))
    shadow = patches.where((fading > 0.27 * patches.count(rim)) & (fading > 10 * EDGE))
    # It tapers off along the object, into tails too narrow to be judged by their slope.
    faint = (darkness > PLAIN) & (darkness < _FAINT) & ~shadow
    tails = Regions(faint & ~opened(faint, EDGE))
    return shadow | tails.where(tails.count(grown(shadow, 1)) > 0)


def _shaded(level: Floats, gray: Floats, shadow: Mask) -> Floats:
    """The background's gray at each place, with the shadow carried on to the object's edge."""
    weight, total = (ndimage.uniform_filter(part, 9) for part in (shadow.astype(np.float32), shadow * gray))
    near = np.where(weight > 0.01, total / weight.clip(0.01), level)
    return np.where(shadow, gray, np.maximum(near, np.minimum(gray, level)))


def _marked(distances: Distances) -> Mask:
    """What is neither background nor ringing. Ripples are narrow and lie near strong edges; pale parts are broad."""
    # JPEG bleeds a vivid color into the white beside it, which also darkens that.
    distance = distances.total - np.minimum(distances.tint, 0.08 * ndimage.maximum_filter(distances.tint, 17))
    strongest = ndimage.maximum_filter(distance, 21)
    beside = Regions(distance <= _RINGING[1]).touching_border() & ~grown(distance > _RINGING[1], 2)
    ripples = (distance - opened(distance, 2))[beside & (strongest > _RINGING[1])]
    most = np.clip(7 * np.percentile(ripples, 95), *_RINGING) if ripples.size else _RINGING[0]
    ringing = (_RINGING_SHARE * strongest).clip(PLAIN, most)
    marked = (distance > ringing) | opened(distance > PLAIN, 4)
    for reach, share in _PALE:
        marked |= opened(distance > np.maximum(PLAIN, share * ringing), reach)
    return marked & ~(_specks(distance, marked) & (strongest > 1.5 * _RINGING[1]))


def _specks(distance: Floats, marked: Mask) -> Mask:
    """Pale crumbs on the outline: ripples that lean on it and so seem broad, and what a hasty retouching left."""
    clear = ~marked & grown(opened(distance <= 2 * PLAIN, 1), 4)
    pale = marked & (distance < _FAINT)
    crumbs = Regions(pale & ~_climbing(distance, 8), diagonal=True)
    area = crumbs.count()
    loose = (crumbs.count(grown(clear, 2)) > 0.4 * area) & (area < 4 * EDGE**2)
    return pale & grown(crumbs.where(loose), 1)


def _faint(distances: Distances, solid: Mask) -> bool:
    outline = ~solid & grown(solid, 1)
    return bool((outline & (grown(distances.total, EDGE - 1) < _FAINT)).sum() > 0.06 * outline.sum())


def _climbing(distance: Floats, least: float = PLAIN) -> Mask:
    return grown(distance, 1) > 1.08 * distance + least


def _unmixed(gray: Floats, level: Floats, distances: Distances, solid: Mask) -> tuple[Floats, Floats]:
    """An edge pixel is part object and part background, and would leave a bright outline on gray.

    The object's own color is where the climb from the background levels off, so a pale rim or a thin part stays.
    """
    edge = ndimage.binary_dilation(~solid, iterations=EDGE, mask=_climbing(distances.total)) & grown(solid, 1)
    own = []
    for distance in distances.gray, distances.total:
        for _ in range(EDGE):
            distance = np.where(edge, grown(distance, 1), distance)
        own.append(distance[edge] + 1e-3)
    shares = np.where(own[0] > 0.7 * own[1], distances.gray[edge] / own[0], distances.total[edge] / own[1])
    shares *= solid[edge] | (own[1] > _RINGING[1])
    opacity, gray, behind = solid.astype(np.float32), gray.copy(), np.broadcast_to(level, gray.shape)[edge]
    opacity[edge], gray[edge] = shares, (behind + (gray[edge] - behind) / shares.clip(1e-3)).clip(0, 1)
    # Noise frays a pale outline, and what sticks out of it would show as white dots.
    support = ((ndimage.gaussian_filter(opacity, 1.2, truncate=2.5) - 0.35) / 0.3).clip(0, 1)
    return gray, np.where(255 * np.abs(gray - level) < _RINGING[1], np.minimum(opacity, support), opacity)
