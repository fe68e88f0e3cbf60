"""Separates an object from its background, which may be transparent, a green screen or of one plain color."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from factory.inputs.pictures.cutout.green_screen import cut_from_green_screen, is_screen_green
from factory.inputs.pictures.cutout.masks import (
    BACKGROUND_NOISE,
    Cutout,
    Floats,
    Mask,
    border_of,
    dilated,
    fringe_width,
    nearest_pixels,
)
from factory.inputs.pictures.cutout.plain_background import cut_from_plain_background
from factory.inputs.pictures.pixels import WHITE, Picture, as_floats, quantize

_BORDER_SHARE = 0.6  # of the border that must be background; in a tight crop, the object touches the rest
_WORKING_EXTENT = 512  # pixels, which is an object's size in the default frame
_JPEG_COLOR_BLOCK = 16  # pixels

# A shrunk picture keeps more pixels than the frame needs, so that the final cubic resize decides what detail stays.
_OVERSAMPLING = 2
_LEAST_OVERSAMPLING = 1.4


def cut_out(picture: Picture, extent: float = _WORKING_EXTENT, with_color: bool = False) -> Cutout:
    """Cuts out an object that will be shown `extent` pixels across. The result may be smaller than the picture."""
    picture, cutout = _shrink_and_separate(picture, max(extent, _WORKING_EXTENT))
    if with_color:
        return cutout._replace(tint=_object_tint(picture, cutout))
    return cutout


def _shrink_and_separate(picture: Picture, extent: float) -> tuple[Picture, Cutout]:
    """Shrinks a large picture as far as leaves its object well over `extent` pixels. Returns it with its cut-out."""
    least_extent = _LEAST_OVERSAMPLING * extent
    factor = int(max(picture.size) / (_OVERSAMPLING * extent))
    while factor > 1:
        shrunk = picture.shrunk(min(factor, min(picture.size) // 2))
        cutout = _separate(shrunk)
        object_extent = _extent_of(cutout.opacity > cutout.opacity.max() / 2)
        if object_extent >= least_extent:
            return shrunk, cutout
        # The object fills only part of the picture, so the picture must be shrunk less.
        factor = int(factor * object_extent / least_extent)
    return picture, _separate(picture)


def _separate(picture: Picture) -> Cutout:
    """Chooses a way of cutting out by the picture's border. A picture without a background stays opaque throughout."""
    gray = picture.luminance()
    if picture.alpha is not None and picture.alpha.min() < WHITE // 2:
        return Cutout(gray, as_floats(picture.alpha))

    border = border_of(picture.color) / WHITE
    background_color = np.median(border, 0)
    is_plain = 255 * np.abs(border - background_color).max(1) <= BACKGROUND_NOISE + 1e-6
    cutout = None
    if picture.has_color and is_screen_green(border).mean() > _BORDER_SHARE:
        cutout = cut_from_green_screen(as_floats(picture.color), gray, background_color)
    elif is_plain.mean() >= _BORDER_SHARE:
        cutout = _cut_at_working_size(picture, gray, background_color)

    if cutout and cutout.opacity.any():
        return cutout
    return Cutout(gray, np.ones_like(gray), "no object on a plain background was found, so the picture is taken whole")


def _cut_at_working_size(picture: Picture, gray: Floats, background_color: NDArray[np.float64]) -> Cutout | None:
    """Finds the outline on a reduced copy, as blur and noise span more pixels in a larger picture."""
    rough_object = np.abs(gray - np.median(border_of(gray))) > 3 * BACKGROUND_NOISE / 255
    zoom = _WORKING_EXTENT / _extent_of(rough_object)
    if zoom >= 1:
        return cut_from_plain_background(picture, gray, background_color)

    reduced = _zoomed(picture, zoom)
    cutout = cut_from_plain_background(reduced, reduced.luminance(), background_color)
    if cutout is None:
        return None
    return _at_full_size(cutout, gray)


def _zoomed(picture: Picture, zoom: float) -> Picture:
    shape = tuple(max(2, round(side * zoom)) for side in picture.size)
    channels = picture.color.transpose(2, 0, 1)
    resampled = [_resampled(as_floats(channel), shape, Image.Resampling.HAMMING) for channel in channels]
    return Picture(quantize(np.dstack(resampled)), alpha=None)


def _at_full_size(cutout: Cutout, full_gray: Floats) -> Cutout:
    """Takes the edge from the cut-out of a reduced copy. The object's inside keeps all the detail of `full_gray`."""

    def enlarged(plane: Floats) -> Floats:
        return _resampled(plane, full_gray.shape, Image.Resampling.BILINEAR)

    opacity = enlarged(cutout.opacity)
    edge_gray = enlarged(cutout.opacity * cutout.gray) / opacity.clip(1e-6)
    edge_weight = enlarged(dilated(cutout.opacity < 1, 1).astype(np.float32))
    gray = full_gray + edge_weight * (edge_gray - full_gray)
    return Cutout(gray, opacity.clip(0, 1), cutout.doubt)


def _resampled(plane: Floats, shape: tuple[int, ...], method: Image.Resampling) -> Floats:
    height, width = shape
    return np.asarray(Image.fromarray(plane).resize((width, height), method))


def _extent_of(mask: Mask) -> int:
    """Returns the longer side of the box that holds nearly all of the mask, so that dust does not count."""
    sides = []
    for axis in 0, 1:
        cumulative_area = mask.sum(axis).cumsum()
        first, last = np.searchsorted(cumulative_area, np.array([0.002, 0.998]) * cumulative_area[-1])
        sides.append(int(last - first) + 1)
    return max(sides)


def _object_tint(picture: Picture, cutout: Cutout) -> Floats:
    """Returns what red, green and blue add to the object's gray, without the background's share along the outline."""
    tint = picture.rgb() - picture.luminance()
    if picture.alpha is not None or cutout.opacity.min() == 1:
        return tint
    background_tint = np.median(border_of(tint.transpose(1, 2, 0)), 0)[:, None, None]
    if np.abs(background_tint).max() < BACKGROUND_NOISE / 255:
        # A neutral background only dilutes the object's tint.
        return tint / cutout.opacity.clip(0.3)

    # A colored background shines through the fringe, so the tint there is taken from within. JPEG bleeds that color
    # further in. There, only what leans towards the background's tint is removed, so that thin parts keep their hue.
    behind_fringe = _tint_from_within(tint, cutout.opacity, fringe_width(cutout.gray))
    behind_bleeding = _tint_from_within(tint, cutout.opacity, _JPEG_COLOR_BLOCK)
    towards_background = background_tint / np.linalg.norm(background_tint)
    spill = (towards_background * (behind_fringe - behind_bleeding)).sum(0).clip(0)
    return (behind_fringe - spill * towards_background).astype(np.float32)


def _tint_from_within(tint: Floats, opacity: Floats, depth: int) -> Floats:
    """Gives each pixel the tint of the nearest one that lies at least `depth` pixels inside the object."""
    core = ndimage.binary_erosion(opacity > 0.9, iterations=depth, border_value=1)
    rows, columns = nearest_pixels(core if core.any() else opacity > 0)
    return tint[:, rows, columns]
