"""The records and mask operations that the ways of cutting out share. Each takes time in proportion to the pixels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]

EDGE_WIDTH = 4  # pixels over which an edge may be blurred
BACKGROUND_NOISE = 3  # gray levels of 255, by which a plain background may differ from its color
FAINT = 25  # gray levels of 255; a smaller difference from the background may be a shadow or an artifact of JPEG
_SPECK_SHARE = 0.002  # of the area of the object's largest part


class Cutout(NamedTuple):
    """An object without its background. `gray` and `opacity` are (height, width) in 0..1."""

    gray: Floats
    opacity: Floats
    doubt: str | None = None  # why a person should look at the result
    tint: Floats | None = None  # (3, height, width): what red, green and blue add to the gray, if color was asked for


class Distances(NamedTuple):
    """How far each pixel is from the background's color. Each is (height, width), in gray levels of 255."""

    gray: Floats
    tint: Floats  # the difference in color that remains once the difference in gray is taken out
    total: Floats

    @classmethod
    def of(cls, gray: Floats, tint: Floats) -> Distances:
        # JPEG smears color further than gray, so color counts less.
        return cls(gray, tint, total=np.maximum(gray, tint / 2))


def dilated[Plane: (Floats, Mask)](plane: Plane, radius: int) -> Plane:
    """Replaces each pixel by the maximum of the square that reaches `radius` pixels around it."""
    return _square_filter(plane, radius, np.maximum)


def opened[Plane: (Floats, Mask)](plane: Plane, radius: int) -> Plane:
    """Removes the peaks and lines that are narrower than 2 x `radius` + 1 pixels."""
    eroded = _square_filter(plane, radius, np.minimum)
    return dilated(eroded, radius)


def _square_filter[Plane: (Floats, Mask)](plane: Plane, radius: int, extreme: np.ufunc) -> Plane:
    """Equals SciPy's `maximum_filter` or `minimum_filter`, and is several times faster for a radius of a few pixels."""
    for _ in range(radius):
        for axis in 0, 1:
            before = plane.swapaxes(0, axis)
            plane = plane.copy()
            after = plane.swapaxes(0, axis)
            extreme(after[1:], before[:-1], out=after[1:])
            extreme(after[:-1], before[1:], out=after[:-1])
    return plane


class Regions:
    """The connected parts of a mask.

    A measure of the regions is an array with an entry for each. Entry 0 stands for the pixels outside the mask.
    """

    def __init__(self, mask: Mask, *, diagonal: bool = False) -> None:
        """With `diagonal`, pixels that meet at a corner are connected too."""
        neighborhood = np.ones((3, 3)) if diagonal else None
        self._labels, n_regions = ndimage.label(mask, neighborhood)
        self._n_entries = n_regions + 1

    def areas(self) -> NDArray[np.intp]:
        return self.count(self._labels > 0)

    def count(self, mask: Mask) -> NDArray[np.intp]:
        """Counts each region's pixels that lie in `mask`."""
        return np.bincount(self._labels[mask], minlength=self._n_entries)

    def mask_of(self, is_chosen: NDArray[np.bool_]) -> Mask:
        """Returns the pixels of the chosen regions. Entry 0 is never chosen."""
        return np.concatenate([[False], is_chosen[1:]])[self._labels]

    def rim(self) -> Mask:
        """Returns the outermost pixels of all regions."""
        return (self._labels > 0) & dilated(self._labels == 0, 1)

    def touching_border(self) -> Mask:
        """Returns the pixels of the regions that reach the picture's border."""
        pixels_on_border = np.bincount(border_of(self._labels), minlength=self._n_entries)
        return self.mask_of(pixels_on_border > 0)


def border_of[Value: np.generic](image: NDArray[Value]) -> NDArray[Value]:
    """Joins the top, bottom, left and right pixels of a (height, width, ...) image into one row."""
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def outline_of(solid: Mask) -> Mask:
    """Returns the pixels just outside a mask."""
    return ~solid & dilated(solid, 1)


def without_specks(solid: Mask) -> Mask:
    """Removes dust, which would stretch the object's bounding box."""
    parts = Regions(solid, diagonal=True)
    areas = parts.areas()
    return parts.mask_of(areas > _SPECK_SHARE * areas.max())


def fringe_width(gray: Floats) -> int:
    """Returns how many pixels deep a colored background shines through the outline in a picture of this size."""
    return 2 + max(gray.shape) // 1500


def nearest_pixels(mask: Mask) -> tuple[NDArray[np.int32], ...]:
    """Returns, for every pixel, the row and the column of the nearest pixel of the mask."""
    return tuple(ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True))
