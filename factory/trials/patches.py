"""Cuts the oddity task's patches as files, for a program of the user's own. The runners cut their own alike."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.inputs.pictures.files import encode_png
from factory.inputs.pictures.pixels import WHITE, quantize
from factory.sets.display.curves import Display
from factory.store.folders import write_file
from factory.store.storage.base import in_threads
from factory.trials.pictures import Picture, read_pixels

EDGE_PX = 6  # over which a patch's contrast falls to zero


class Crop(NamedTuple):
    """A square part of a picture, in pixels."""

    picture: Picture
    top: int
    left: int
    side: int


class Patch(NamedTuple):
    file: Path  # to be written
    crop: Crop
    bits: int


@lru_cache(4)
def _window(side: int) -> NDArray[np.float64]:
    """A disc of ones that fills the square, and falls to zero along a raised cosine at its edge."""
    offsets = np.arange(side) - (side - 1) / 2
    distance_from_edge = side / 2 - np.hypot(offsets[:, None], offsets)
    return 0.5 - 0.5 * np.cos(np.pi * (distance_from_edge / EDGE_PX).clip(0, 1))


def write_patches(patches: list[Patch], display: Display, background: int) -> None:
    """Fades each crop into the gray level `background`. The fade is done in light, with the set's correction undone."""
    background_light = display.light_of(background / 255)
    patches_by_source_file = defaultdict(list)
    for patch in patches:
        patches_by_source_file[patch.crop.picture.file].append(patch)

    def write_patches_of(source_file: Path) -> None:
        contrast = display.light_of(read_pixels(source_file) / WHITE) - background_light
        for patch in patches_by_source_file[source_file]:
            _, top, left, side = patch.crop
            light = background_light + _window(side) * contrast[:, top : top + side, left : left + side]
            write_file(patch.file, encode_png(quantize(display.levels_for(light)), patch.bits))

    list(in_threads(write_patches_of, patches_by_source_file))
