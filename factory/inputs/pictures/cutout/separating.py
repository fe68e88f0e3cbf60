"""Separates an object from its transparency or its uniform background."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from factory.inputs.pictures.cutout.masks import PLAIN, Cutout, Floats, Mask, border_of, grown, without_specks
from factory.inputs.pictures.cutout.plain_background import from_plain
from factory.inputs.pictures.files import WHITE, Picture, as_floats, quantize

_BORDER_SHARE = 0.6  # of the border that must have one color; a tight crop touches the rest
_WORKING_EXTENT = 512  # pixels, which is an object's size in the default frame
_SURPLUS, _LEAST_SURPLUS = 2, 1.4  # so that it is the cubic resize that decides what detail stays
_JPEG_BLOCK = 16  # pixels, for color
_SCREEN = 0.25  # how much more green than red or blue a screen has


def cut_out(picture: Picture, extent: float = _WORKING_EXTENT, color: bool = False) -> Cutout:
    """A large picture is shrunk first, as far as leaves its object well over `extent` pixels across."""
    extent = max(extent, _WORKING_EXTENT)
    factor = int(max(picture.size) / (_SURPLUS * extent))
    while factor > 1:
        found = _cut_out(small := picture.shrunk(min(factor, min(picture.size) // 2)))
        across = _extent(found.opacity > found.opacity.max() / 2)
        if across >= _LEAST_SURPLUS * extent:
            return _tinted(found, small) if color else found
        factor = int(factor * across / (_LEAST_SURPLUS * extent))  # the object fills only part of the picture
    return _tinted(_cut_out(picture), picture) if color else _cut_out(picture)


def _tinted(found: Cutout, picture: Picture) -> Cutout:
    """Along the outline, the background's color shines through. So the tint there is taken from within."""
    tint = np.broadcast_to(as_floats(picture.color).transpose(2, 0, 1), (3, *picture.size)) - picture.luminance()
    if picture.alpha is not None or found.opacity.min() == 1:
        return found._replace(tint=tint)
    behind = np.median(border_of(tint.transpose(1, 2, 0)), 0)[:, None, None]
    if np.abs(behind).max() < PLAIN / 255:  # a neutral background only dilutes it
        return found._replace(tint=tint / found.opacity.clip(0.3))

    def from_within(depth: int) -> Floats:
        core = ndimage.binary_erosion(found.opacity > 0.9, iterations=depth, border_value=1)
        rows, columns = _nearest(core if core.any() else found.opacity > 0)
        return tint[:, rows, columns]

    # JPEG bleeds color further in. There, only what leans to the background is removed, so thin parts keep their hue.
    near, direction = from_within(_fringe(found.gray)), behind / np.linalg.norm(behind)
    spill = (direction * (near - from_within(_JPEG_BLOCK))).sum(0).clip(0)
    return found._replace(tint=(near - spill * direction).astype(np.float32))


def _cut_out(picture: Picture) -> Cutout:
    """A picture with no such background is opaque throughout."""
    gray = picture.luminance()
    if picture.alpha is not None and picture.alpha.min() < WHITE // 2:
        return Cutout(gray, as_floats(picture.alpha))
    border, found = border_of(picture.color) / WHITE, None
    color = np.median(border, 0)
    if border.shape[1] == 3 and (_greenness(border) > _SCREEN).mean() > _BORDER_SHARE:
        found = _from_screen(as_floats(picture.color), gray, color)
    elif (255 * np.abs(border - color).max(1) <= PLAIN + 1e-6).mean() >= _BORDER_SHARE:
        found = _at_working_size(picture, gray, color)
    if found and found.opacity.any():
        return found
    return Cutout(gray, np.ones_like(gray), "no object on a plain background was found, so the picture is taken whole")


def _at_working_size(picture: Picture, gray: Floats, color: NDArray[np.float64]) -> Cutout | None:
    """Blur and noise span more pixels in a larger picture, so its outline is found on a reduced copy."""
    zoom = _WORKING_EXTENT / _extent(np.abs(gray - np.median(border_of(gray))) > 3 * PLAIN / 255)
    if zoom >= 1:
        return from_plain(picture, gray, color)
    shape = tuple(max(2, round(side * zoom)) for side in gray.shape)
    planes = [
        _resampled(as_floats(plane), shape, Image.Resampling.HAMMING) for plane in picture.color.transpose(2, 0, 1)
    ]
    small = Picture(quantize(np.dstack(planes)), None)
    found = from_plain(small, small.luminance(), color)
    if not found:
        return None
    touched = grown(found.opacity < 1, 1).astype(np.float32)
    opacity, weighted, touched = (
        _resampled(part, gray.shape, Image.Resampling.BILINEAR)
        for part in (found.opacity, found.opacity * found.gray, touched)
    )
    return Cutout(gray + touched * (weighted / opacity.clip(1e-6) - gray), opacity.clip(0, 1), found.doubt)


def _extent(mask: Mask) -> int:
    """The longer side of the box that holds nearly all of it, so that dust does not count."""
    totals = (mask.sum(axis).cumsum() for axis in (0, 1))
    return 1 + max(int(np.ptp(np.searchsorted(total, np.array([0.002, 0.998]) * total[-1]))) for total in totals)


def _resampled(plane: Floats, shape: tuple[int, ...], method: Image.Resampling) -> Floats:
    return np.asarray(Image.fromarray(plane).resize((shape[1], shape[0]), method))


def _greenness(color: NDArray[np.floating]) -> NDArray[np.floating]:
    return color[..., 1] - np.maximum(color[..., 0], color[..., 2])


def _from_screen(color: Floats, gray: Floats, screen: NDArray[np.float64]) -> Cutout | None:
    """Screen seen through a hole is background too. Green parts of the object are a different green, and stay."""
    strength = _greenness(color) / _greenness(screen)
    # Compared by hue and saturation, as a real screen is unevenly lit.
    tint = np.abs(color / np.maximum(color[..., 1:2], 1e-3) - (screen / screen[1]).astype(np.float32)).max(2)
    background = (tint < 0.15) & (strength > 0.6)
    if background.mean() > 0.995 or (~background & (strength < 0.3)).sum() < 0.02 * (~background).sum():
        return None  # all green: a lawn, not a screen
    solid = without_specks(~background)
    core = ndimage.binary_erosion(solid, iterations=_fringe(gray), border_value=1)
    # In the fringe the screen shines through. Its share gives the opacity, and the object's gray comes from within.
    inner = _nearest(core if core.any() else solid)
    own = strength[inner].clip(0, 0.8)
    opacity = np.where(core, 1, solid * (1 - (strength - own) / (1 - own)).clip(0, 1))
    unmixed = (gray - (1 - opacity) * np.median(gray[background])) / np.maximum(opacity, 1e-3)
    gray = np.where(opacity > 0.8, unmixed.clip(0, 1), gray[inner])
    return Cutout(gray.astype(np.float32), opacity.astype(np.float32))


def _fringe(gray: Floats) -> int:
    return 2 + max(gray.shape) // 1500


def _nearest(mask: Mask) -> tuple[NDArray[np.int32], ...]:
    return tuple(ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True))
