"""From a picture to the frame that a model analyzes."""

from collections.abc import Iterable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from factory.errors import BadInput
from factory.inputs.pictures import srgb
from factory.inputs.pictures.files import WHITE, Picture, Samples, as_floats, decode, quantize
from factory.inputs.pictures.levels import with_levels
from factory.inputs.pictures.samples import sample_path
from factory.synthesis.settings.base import BACKGROUND, FLAT_SD, LUMINANCE, MIN_SIDE, Preparation
from factory.synthesis.settings.parameters import Size

Floats = NDArray[np.float32]


def check(picture: Picture, preparations: Iterable[Preparation]) -> None:
    """What can be refused without the cost of preparing."""
    if min(picture.size) < MIN_SIDE:
        raise BadInput(f"is only {picture.size} px; a source must be at least {MIN_SIDE} px a side")
    planes = cache(picture.planes)
    for how in preparations:
        if how.method == "none" and how.size not in (None, picture.size):
            raise BadInput(f"is {picture.size}, not {how.size}, and `prepare: none` does not resize; remove `size`")
        used = planes(how.color)
        if how.method == "texture" and how.size:
            used = _central_crop(used, how.size)
        if how.method == "object":  # a small object leaves the whole picture almost flat
            is_flat = all(plane.min() == plane.max() for plane in used)
        else:
            is_flat = all(plane.std() < FLAT_SD / 255 for plane in used)
        if is_flat:
            raise BadInput(
                f"is flat in the part that is used (its SD is under {FLAT_SD} of 255), so it has no statistics; "
                "remove it"
            )


def doubt(picture: Picture) -> str | None:
    """Why `prepare: object` may cut this picture out wrongly, if there is reason to think so. It costs a cut-out."""
    from factory.inputs.pictures.cutout.separating import cut_out

    return cut_out(picture).doubt


def prepare(picture: Picture, how: Preparation) -> Samples:
    """(channels, height, width)."""
    if how.size and how.method == "object":
        frame = _object_on_gray(picture, how, how.size)
    else:
        frame = (_in_light(picture) if how.linear else picture).planes(how.color)
    if how.size and how.method == "texture":
        frame = np.stack([resize(plane, how.size) for plane in _central_crop(frame, how.size)])
    return quantize(with_levels(frame, how))


def _in_light(picture: Picture) -> Picture:
    light_of_sample = quantize(srgb.to_light(np.arange(WHITE + 1) / WHITE))
    return Picture(light_of_sample[picture.color], picture.alpha)


def prepare_sample(name: str, how: Preparation) -> Floats:
    return as_floats(prepare(decode(sample_path(name).read_bytes()), how))


def _central_crop(planes: Floats, size: Size) -> Floats:
    """The largest with the proportions of `size`."""
    zoom = min(planes.shape[1] / size.height, planes.shape[2] / size.width)
    height, width = max(1, round(size.height * zoom)), max(1, round(size.width * zoom))
    top, left = (planes.shape[1] - height) // 2, (planes.shape[2] - width) // 2
    return planes[:, top : top + height, left : left + width]


def resize(image: Floats, size: Size) -> Floats:
    from skimage import transform

    return image if image.shape == size else transform.resize(image, size, order=3, anti_aliasing=True)


def _object_on_gray(picture: Picture, how: Preparation, frame: Size) -> Floats:
    from factory.inputs.pictures.cutout.separating import cut_out

    # The outline is found before any decoding, where equal steps of the values are about equally visible.
    gray, opacity, _, tint = cut_out(picture, how.object_size * max(frame), how.color or how.linear)
    is_object = opacity > min(0.1, float(opacity.max()) / 2)
    rows = np.flatnonzero(is_object.any(axis=1))
    columns = np.flatnonzero(is_object.any(axis=0))
    box = slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)
    gray, opacity = gray[box], opacity[box]
    planes = gray[None] if tint is None else gray + tint[:, *box]
    if how.linear:
        planes = srgb.to_light(planes)
        gray = np.tensordot(np.array(LUMINANCE, np.float32), planes, 1)
        if not how.color:
            planes = gray[None]

    mean = np.average(gray, weights=opacity)
    sd = np.sqrt(np.average((gray - mean) ** 2, weights=opacity))
    if how.object_sd is not None and sd < 0.5 / 255:
        raise BadInput("the object is one flat gray, so its contrast cannot be set; use object_sd: keep")
    gain = 1 if how.object_sd is None else how.object_sd / 255 / sd
    level = mean if how.object_mean is None else how.object_mean / 255
    contrast = (opacity * ((level + gain * (planes - mean)).clip(0, 1) - BACKGROUND / 255)).astype(np.float32)

    zoom = how.object_size * min(frame.height / gray.shape[0], frame.width / gray.shape[1])
    size = Size(*(max(1, round(side * zoom)) for side in gray.shape))
    contrast = np.stack([resize(plane, size) for plane in contrast])
    canvas = np.full((len(planes), *frame), BACKGROUND / 255, np.float32)
    top = (frame.height - size.height) // 2
    for offset in (0.0,) if how.eccentricity is None else (-how.eccentricity, how.eccentricity):
        left = (frame.width - size.width) // 2 + round(offset * frame.width)
        canvas[:, top : top + size.height, left : left + size.width] += contrast
    if how.eccentricity is not None:
        for plane in canvas:
            _draw_cross(plane)
    return canvas


def _draw_cross(canvas: Floats) -> None:
    y, x, arm = canvas.shape[0] // 2, canvas.shape[1] // 2, max(2, canvas.shape[1] // 128)
    canvas[y - 1 : y + 1, x - arm : x + arm] = canvas[y - arm : y + arm, x - 1 : x + 1] = 0
