"""Separates an object from its transparency or its uniform background."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.inputs.images import WHITE, Picture, as_floats

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

_BORDER_SHARE = 0.6  # of the border that must have one color; a tight crop touches the rest
_PLAIN = 3 / 255  # how far a neutral background strays from its color
_JPEG_RINGING = 16 / 255
_SCREEN = 0.25  # how much more green than red or blue a screen has


def cut_out(picture: Picture) -> tuple[Floats, Floats]:
    """Gray levels and opacity. A picture with no such background is opaque throughout."""
    gray = picture.luminance()
    if picture.alpha is not None and picture.alpha.min() < WHITE // 2:
        return gray, as_floats(picture.alpha)
    border = np.concatenate([picture.color[0], picture.color[-1], picture.color[:, 0], picture.color[:, -1]]) / WHITE
    if border.shape[1] == 3 and (_greenness(border) > _SCREEN).mean() > _BORDER_SHARE:
        found = _from_screen(as_floats(picture.color), gray, np.median(border, 0))
    else:
        found = _from_plain(picture, gray, border)
    return found if found and found[1].any() else (gray, np.ones_like(gray))


def _greenness(color: NDArray[np.floating]) -> NDArray[np.floating]:
    return color[..., 1] - np.maximum(color[..., 0], color[..., 2])


def _from_screen(color: Floats, gray: Floats, screen: NDArray[np.float64]) -> tuple[Floats, Floats] | None:
    """Screen seen through a hole is background too. Green parts of the object are a different green, and stay."""
    strength = _greenness(color) / _greenness(screen)
    # Compared by hue and saturation, as a real screen is unevenly lit.
    tint = np.abs(color / np.maximum(color[..., 1:2], 1e-3) - (screen / screen[1]).astype(np.float32)).max(2)
    background = (tint < 0.15) & (strength > 0.6)
    if background.mean() > 0.995 or (~background & (strength < 0.3)).sum() < 0.02 * (~background).sum():
        return None  # all green: a lawn, not a screen
    solid = _without_specks(~background)
    core = ndimage.binary_erosion(solid, iterations=_fringe(gray), border_value=1)
    # In the fringe the screen shines through. Its share gives the opacity, and the object's gray comes from within.
    inner = _nearest(core if core.any() else solid)
    own = strength[inner].clip(0, 0.8)
    opacity = np.where(core, 1, solid * (1 - (strength - own) / (1 - own)).clip(0, 1))
    unmixed = (gray - (1 - opacity) * np.median(gray[background])) / np.maximum(opacity, 1e-3)
    return np.where(opacity > 0.8, unmixed.clip(0, 1), gray[inner]).astype(np.float32), opacity.astype(np.float32)


def _from_plain(picture: Picture, gray: Floats, border: NDArray[np.float64]) -> tuple[Floats, Floats] | None:
    """Only what connects with the border is background, so white parts inside an object stay."""
    level = np.median(border, 0)
    if (np.abs(border - level).max(1) <= _PLAIN).mean() < _BORDER_SHARE:
        return None
    distance = np.zeros_like(gray)
    for channel, value in enumerate(level):
        np.maximum(distance, np.abs(as_floats(picture.color[..., channel]) - np.float32(value)), out=distance)
    # JPEG rings for up to a block around a strong edge. A pale object has no such edge, and keeps its faint outline.
    faint, strong = (ndimage.binary_fill_holes(distance > least) for least in (_PLAIN, _JPEG_RINGING))
    ringing = ndimage.maximum_filter(distance, 17) > 3 * _JPEG_RINGING
    solid = ndimage.binary_fill_holes(strong | _opened(faint & ~ringing, 3))
    solid = ndimage.binary_fill_holes(solid | _opened(faint & ~solid, 7))  # broader than any ringing
    return _unmix_edge(gray, _without_specks(solid), float(np.median(gray[distance <= _PLAIN])))


def _opened(mask: Mask, width: int) -> Mask:
    return ndimage.maximum_filter(ndimage.minimum_filter(mask, width), width)


def _unmix_edge(gray: Floats, solid: Mask, background: float) -> tuple[Floats, Floats]:
    """An edge pixel is part object and part background, and would leave a bright outline on gray."""
    core = ndimage.binary_erosion(solid, iterations=_fringe(gray), border_value=1)
    if not core.any():
        return gray, solid.astype(np.float32)
    # A thin part has no inside to go by, so the strongest contrast nearby stands in.
    own = gray - background
    contrast = np.maximum(np.abs(own[_nearest(core)]), ndimage.maximum_filter(np.abs(own), 3))
    edge = solid & ~core & (contrast > 0.1)
    opacity = np.where(edge, np.abs(own) / np.maximum(contrast, 0.1), solid).astype(np.float32)
    return np.where(edge, background + np.sign(own) * contrast, gray), opacity


def _fringe(gray: Floats) -> int:
    return 2 + max(gray.shape) // 1500


def _nearest(mask: Mask) -> tuple[NDArray[np.int32], ...]:
    return tuple(ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True))


def _without_specks(solid: Mask) -> Mask:
    """Dust would stretch the object's bounding box."""
    labels, _ = ndimage.label(solid, np.ones((3, 3)))
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return (sizes > 0.002 * sizes.max())[labels]
