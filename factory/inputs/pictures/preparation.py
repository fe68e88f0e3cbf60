"""Prepares a picture as the original that a model analyzes: a texture, an object on gray, or the picture as it is."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from factory.errors import BadInput
from factory.inputs.pictures import srgb
from factory.inputs.pictures.files import decode
from factory.inputs.pictures.levels import with_levels
from factory.inputs.pictures.pixels import WHITE, Floats, Picture, Samples, as_floats, quantize
from factory.inputs.pictures.samples import sample_path
from factory.synthesis.settings.base import BACKGROUND, FLAT_SD, LUMINANCE, MIN_SIDE, Preparation
from factory.synthesis.settings.parameters import Size


class _Object(NamedTuple):
    """A cut-out object within its bounding box. All values are in 0..1."""

    planes: Floats  # (channels, height, width)
    luminance: Floats  # (height, width)
    opacity: Floats  # (height, width)


def prepare(picture: Picture, preparation: Preparation) -> Samples:
    """Returns the original, as (channels, height, width)."""
    size = preparation.size
    if size and preparation.method == "object":
        planes = _object_on_gray(picture, preparation, size)
    else:
        if preparation.linear:
            picture = _in_light(picture)
        planes = picture.planes(preparation.color)
        if size and preparation.method == "texture":
            planes = _resize_planes(_central_crop(planes, size), size)
    return quantize(with_levels(planes, preparation))


def prepare_sample(name: str, preparation: Preparation) -> Floats:
    """Prepares one of scikit-image's pictures, as (channels, height, width) in 0..1."""
    picture = decode(sample_path(name).read_bytes())
    return as_floats(prepare(picture, preparation))


def check(picture: Picture, preparations: Iterable[Preparation]) -> None:
    """Refuses a picture that is too small, of the wrong size or flat. This is much quicker than preparing it."""
    if min(picture.size) < MIN_SIDE:
        raise BadInput(f"is only {picture.size} px; a source must be at least {MIN_SIDE} px a side")
    planes_of = cache(picture.planes)
    for preparation in preparations:
        if preparation.method == "none" and preparation.size not in (None, picture.size):
            raise BadInput(
                f"is {picture.size}, not {preparation.size}, and `prepare: none` does not resize; remove `size`"
            )
        if _is_flat(planes_of(preparation.color), preparation):
            raise BadInput(
                f"is flat in the part that is used (its SD is under {FLAT_SD} of 255), so it has no statistics; "
                "remove it"
            )


def _is_flat(planes: Floats, preparation: Preparation) -> bool:
    if preparation.method == "object":
        # A small object gives the whole picture a tiny SD, so here any difference counts.
        return all(plane.min() == plane.max() for plane in planes)
    if preparation.method == "texture" and preparation.size:
        planes = _central_crop(planes, preparation.size)
    return all(plane.std() < FLAT_SD / 255 for plane in planes)


def doubt(picture: Picture) -> str | None:
    """Cuts the object out, and says why the result may be wrong. Returns None if there is no reason to think so."""
    from factory.inputs.pictures.cutout.separating import cut_out  # SciPy is slow to load

    return cut_out(picture).doubt


def resize(image: Floats, size: Size) -> Floats:
    """Resizes a (height, width) image by cubic splines, with a filter against aliasing."""
    from skimage import transform

    if image.shape == size:
        return image
    return transform.resize(image, size, order=3, anti_aliasing=True)


def _resize_planes(planes: Floats, size: Size) -> Floats:
    return np.stack([resize(plane, size) for plane in planes])


def _in_light(picture: Picture) -> Picture:
    """Decodes sRGB to light, by a table of all 16-bit values."""
    light_of_sample = quantize(srgb.to_light(np.arange(WHITE + 1) / WHITE))
    return Picture(light_of_sample[picture.color], picture.alpha)


def _central_crop(planes: Floats, size: Size) -> Floats:
    """Returns the largest central part that has the proportions of `size`."""
    _, height, width = planes.shape
    crop = _scaled(size, min(height / size.height, width / size.width))
    top = (height - crop.height) // 2
    left = (width - crop.width) // 2
    return planes[:, top : top + crop.height, left : left + crop.width]


def _scaled(size: Size, zoom: float) -> Size:
    return Size(max(1, round(size.height * zoom)), max(1, round(size.width * zoom)))


def _object_on_gray(picture: Picture, preparation: Preparation, frame: Size) -> Floats:
    """Puts the object in the middle of a gray frame, or with an eccentricity, on both sides of a fixation cross."""
    cut_object = _cut_object(picture, preparation, frame)
    contrast = _difference_from_background(cut_object, preparation)

    box = Size(*cut_object.opacity.shape)
    zoom = preparation.object_size * min(frame.height / box.height, frame.width / box.width)
    size = _scaled(box, zoom)
    contrast = _resize_planes(contrast, size)

    canvas = np.full((len(contrast), *frame), BACKGROUND / 255, np.float32)
    if preparation.eccentricity is None:
        _add_at_center(canvas, contrast, shift_px=0)
    else:
        shift_px = round(preparation.eccentricity * frame.width)
        _add_at_center(canvas, contrast, -shift_px)
        _add_at_center(canvas, contrast, shift_px)
        _draw_fixation_cross(canvas)
    return canvas


def _cut_object(picture: Picture, preparation: Preparation, frame: Size) -> _Object:
    from factory.inputs.pictures.cutout.separating import cut_out  # SciPy is slow to load

    # The outline is found before the values are decoded to light, while equal steps are about equally visible.
    # Decoding goes channel by channel, so it needs the color even for a gray result.
    needs_color = preparation.color or preparation.linear
    cutout = cut_out(picture, preparation.object_size * max(frame), with_color=needs_color)
    rows, columns = _bounding_box(cutout.opacity)
    luminance = cutout.gray[rows, columns]
    planes = luminance[None]
    if cutout.tint is not None:
        planes = luminance + cutout.tint[:, rows, columns]
    if preparation.linear:
        planes = srgb.to_light(planes)
        luminance = np.tensordot(np.array(LUMINANCE, np.float32), planes, 1)
        if not preparation.color:
            planes = luminance[None]
    return _Object(planes, luminance, cutout.opacity[rows, columns])


def _bounding_box(opacity: Floats) -> tuple[slice, slice]:
    # The threshold is lower for an object that is nearly transparent throughout.
    is_object = opacity > min(0.1, float(opacity.max()) / 2)
    rows = np.flatnonzero(is_object.any(axis=1))
    columns = np.flatnonzero(is_object.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def _difference_from_background(cut_object: _Object, preparation: Preparation) -> Floats:
    """Gives the object its `object_mean` and `object_sd`, and returns what it adds to the gray background."""
    mean = np.average(cut_object.luminance, weights=cut_object.opacity)
    sd = np.sqrt(np.average((cut_object.luminance - mean) ** 2, weights=cut_object.opacity))
    if preparation.object_sd is not None and sd < 0.5 / 255:
        raise BadInput("the object is one flat gray, so its contrast cannot be set; use object_sd: keep")
    gain = 1 if preparation.object_sd is None else preparation.object_sd / 255 / sd
    new_mean = mean if preparation.object_mean is None else preparation.object_mean / 255
    planes = (new_mean + gain * (cut_object.planes - mean)).clip(0, 1)
    return (cut_object.opacity * (planes - BACKGROUND / 255)).astype(np.float32)


def _add_at_center(canvas: Floats, patch: Floats, shift_px: int) -> None:
    """Adds the patch to the canvas in place, `shift_px` to the right of the center."""
    _, canvas_height, canvas_width = canvas.shape
    _, height, width = patch.shape
    top = (canvas_height - height) // 2
    left = (canvas_width - width) // 2 + shift_px
    canvas[:, top : top + height, left : left + width] += patch


def _draw_fixation_cross(canvas: Floats) -> None:
    """Draws a black cross, with lines 2 px thick, in place."""
    _, height, width = canvas.shape
    y = height // 2
    x = width // 2
    arm = max(2, width // 128)
    canvas[:, y - 1 : y + 1, x - arm : x + arm] = 0
    canvas[:, y - arm : y + arm, x - 1 : x + 1] = 0
