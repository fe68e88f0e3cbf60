"""What the ways of cutting out share. Each operation takes time in proportion to the pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

EDGE = 4  # pixels over which an edge may be blurred
PLAIN = 3  # gray levels by which a plain background strays from its color


class Cutout(NamedTuple):
    gray: Floats
    opacity: Floats
    doubt: str | None = None  # why a person should look at it
    tint: Floats | None = None  # if color is wanted: what red, green and blue add to the gray


class Distances(NamedTuple):
    """From the background's color, in gray levels of 255."""

    gray: Floats
    tint: Floats  # what is left of the difference in color, once that in gray is taken out
    total: Floats

    @classmethod
    def of(cls, gray: Floats, tint: Floats) -> Distances:
        return cls(gray, tint, np.maximum(gray, tint / 2))  # JPEG smears color further than gray, so it counts less


def grown[Map: (Floats, Mask)](values: Map, reach: int, pick: np.ufunc = np.maximum) -> Map:
    """The maximum over a square. For so short a reach, shifting is several times faster than SciPy's filter."""
    for _ in range(reach):
        for axis in 0, 1:
            before, values = values.swapaxes(0, axis), values.copy()
            after = values.swapaxes(0, axis)
            pick(after[1:], before[:-1], out=after[1:])
            pick(after[:-1], before[1:], out=after[:-1])
    return values


def opened[Map: (Floats, Mask)](values: Map, reach: int) -> Map:
    """Without what is narrower than 2 x `reach` + 1 pixels."""
    return grown(grown(values, reach, np.minimum), reach)


class Regions:
    """The connected parts of a mask. Their measures are arrays in which entry 0 stands for the rest of the picture."""

    def __init__(self, mask: Mask, diagonal: bool = False) -> None:
        self.labels, last = ndimage.label(mask, np.ones((3, 3)) if diagonal else None)
        self._length = last + 1

    def count(self, within: Mask | None = None) -> NDArray[np.intp]:
        return np.bincount(self.labels[self.labels > 0 if within is None else within], minlength=self._length)

    def where(self, chosen: NDArray[Any]) -> Mask:
        return np.concatenate([[False], chosen[1:]])[self.labels]

    def rim(self) -> Mask:
        return (self.labels > 0) & grown(self.labels == 0, 1)

    def touching_border(self) -> Mask:
        return self.where(np.bincount(border_of(self.labels), minlength=self._length) > 0)


def border_of(values: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])


def without_specks(solid: Mask) -> Mask:
    """Dust would stretch the object's bounding box."""
    parts = Regions(solid, diagonal=True)
    sizes = parts.count()
    return parts.where(sizes > 0.002 * sizes.max())
