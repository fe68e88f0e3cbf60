"""Cuts the oddity task's patches, for those who show them with a program of their own. Our runners cut them alike."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from factory.inputs.pictures.files import WHITE, encode_png, quantize
from factory.sets.display import Display
from factory.store.base import in_threads
from factory.store.folders import write_file
from factory.trials.pictures import read_pixels

EDGE_PX = 6  # over which contrast falls to zero


class Patch(NamedTuple):
    file: Path
    picture: str  # its path in the set
    top: int
    left: int
    side: int
    bits: int


@lru_cache(4)
def _aperture(side: int) -> NDArray[np.float64]:
    offsets = np.arange(side) - (side - 1) / 2
    depth = side / 2 - np.hypot(offsets[:, None], offsets)
    return 0.5 - 0.5 * np.cos(np.pi * (depth / EDGE_PX).clip(0, 1))


def write_patches(sources: Path, patches: Sequence[Patch], display: Display, background: int) -> None:
    """The fade is one of light, and not of the levels that a correction has made of it."""
    surround = display.light_of(background / 255)
    by_picture = defaultdict(list)
    for patch in patches:
        by_picture[patch.picture].append(patch)

    def write(picture: str) -> None:
        contrast = display.light_of(read_pixels(sources, picture) / WHITE) - surround
        for file, _, top, left, side, bits in by_picture[picture]:
            faded = surround + _aperture(side) * contrast[:, top : top + side, left : left + side]
            write_file(file, encode_png(quantize(display.levels_for(faded)), bits))

    list(in_threads(write, by_picture))
