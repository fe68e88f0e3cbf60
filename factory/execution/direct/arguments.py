"""Reads the image and the seed that a caller gives to `synthesize` or `try_out`."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from factory.errors import BadInput, Problems
from factory.inputs.manifest.image_list import read_file
from factory.inputs.manifest.reading import MAX_SEED
from factory.inputs.pictures import preparation
from factory.inputs.pictures.files import decode
from factory.inputs.pictures.pixels import Picture
from factory.synthesis.settings.base import Setting

ImageArgument = ArrayLike | Image.Image | str | os.PathLike[str]

_MOST_CHANNELS = 4


def checked_seed(seed: object) -> int:
    if not isinstance(seed, int | np.integer) or not 0 <= seed <= MAX_SEED:
        raise BadInput(f"seed must be a whole number from 0 to {MAX_SEED}, not {seed!r}")
    return int(seed)


def read_picture(image: ImageArgument, settings: Sequence[Setting]) -> Picture:
    """Reads the image, and checks that all these settings can use it. They must have the same `white`."""
    problems = Problems()
    with problems.collect("image"):
        picture = _as_picture(image, settings[0].white)
        preparation.check(picture, {setting.preparation() for setting in settings})
        for setting in settings:
            setting.check_size(setting.size or picture.size)
    problems.raise_any()
    return picture


def _as_picture(image: ImageArgument, white: float | None) -> Picture:
    if isinstance(image, str | os.PathLike):
        return decode(read_file(os.fspath(image), Path.cwd()), white)
    if isinstance(image, Image.Image):
        return _from_pillow(image, white)
    return _from_array(image, white)


def _from_pillow(image: Image.Image, white: float | None) -> Picture:
    """The image's plain array would hold a palette's indices, and would lack its orientation and color profile."""
    upright = ImageOps.exif_transpose(image)
    has_over_8_bits = upright.mode.startswith(("I", "F"))
    if not has_over_8_bits:
        upright = upright.convert("RGBA")
    return Picture.from_array(np.asarray(upright), white, image.info.get("icc_profile"))


def _from_array(image: ArrayLike, white: float | None) -> Picture:
    """Takes an array or a tensor with its channels first, last or absent, and a batch of one."""
    if isinstance(image, torch.Tensor):
        tensor = image.detach().cpu()
        image = tensor.double() if tensor.is_floating_point() else tensor  # NumPy has no bfloat16.
    array = np.asarray(image)
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    # No side of a usable picture is as short as four pixels, so the channels can be told wherever they stand.
    if array.ndim == 3 and array.shape[0] <= _MOST_CHANNELS < array.shape[2]:
        array = np.moveaxis(array, 0, -1)
    return Picture.from_array(array, white)
