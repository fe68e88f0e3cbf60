"""Tells the holes in an object from its white parts and highlights."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.inputs.pictures.cutout.masks import EDGE, PLAIN, Distances, Floats, Mask, Regions, grown, opened

_GLINT = 12  # pixels; a smaller patch is as likely a reflection as a hole
_LARGE = 0.005  # share of the object's area that a highlight with a sharp edge seldom has
_OFF_WHITE = 21  # gray levels
_SLIT = 65  # gray levels
_OPENWORK = 0.08  # share of an object's area in thin parts, from which it is taken to have gaps
_WINDOW = 0.02  # share of its area in one hole; three such holes show the same


class _Rims:
    """How the picture changes on leaving a patch. Around a hole it steps, as at the outline; a highlight fades."""

    def __init__(self, distance: Floats, outside: Mask) -> None:
        self.contrast = grown(distance, EDGE - 1)
        sharpness = self.contrast / (grown(self.contrast, EDGE) + 1e-3)
        outline = outside & grown(~outside, 1)
        # An object's palest side sets the standard, as a hole may lie there.
        self.strong = self.contrast > min(25.0, 0.6 * float(np.percentile(self.contrast[outline], 25)))
        self.sharp = self.strong & (sharpness > 0.75 * np.median(sharpness[outline]))


def _share_of_rim(patches: Regions, where: Mask) -> NDArray[np.float64]:
    rim = patches.rim()
    return patches.count(rim & where) / patches.count(rim).clip(1)


def find_holes(distances: Distances, solid: Mask) -> tuple[Mask, Mask]:
    """The outside with the holes, and the patches that could as well be holes as parts of the object."""
    outside = Regions(~solid).touching_border()
    if not outside.any():
        return outside, outside
    rims = _Rims(distances.total, outside)
    holes, unsure = _plain_holes(distances, solid, outside, rims)
    background = outside | holes
    gaps, broad = _off_white_gaps(distances, background, rims)
    # A frame of bars has gaps where a solid body has labels and glints.
    windows = (Regions(holes).count() > _WINDOW * solid.sum()).sum()
    if windows >= 3 or (broad.any() and _thin_share(~background & ~broad) > _OPENWORK):
        slits = _slits(distances, background, rims)
        background, unsure = background | gaps | slits, unsure | slits
    return background, unsure | broad


def _plain_holes(distances: Distances, solid: Mask, outside: Mask, rims: _Rims) -> tuple[Mask, Mask]:
    """Patches of the background's own color with a step around them, and those that are close to either limit."""
    patches = Regions(~solid & ~outside)
    area, pure = patches.count(), patches.count(distances.gray < PLAIN - 0.5)
    large = area > _LARGE * solid.sum()
    step = np.where(large, _share_of_rim(patches, rims.strong), _share_of_rim(patches, rims.sharp))
    alike = (pure > 0.3 * area) & (pure >= _GLINT)
    holes = patches.where(alike & (step > 0.5))
    pinched_off = (area < 5 * _GLINT) & (pure > 0.1 * area) & (patches.count(grown(outside | holes, 5)) > 0)
    inked = _share_of_rim(patches, rims.contrast > 225) > 0.7  # as is the white of a line drawing
    unsure = alike & (step > 0.2) & ((step < 0.7) | (pure < 0.5 * area) | inked)
    return holes | patches.where(pinched_off & (step > 0.5)), patches.where(unsure)


def _off_white_gaps(distances: Distances, background: Mask, rims: _Rims) -> tuple[Mask, Mask]:
    """Where only the outside was whitened, gaps keep the photograph's own background, which is a little darker.

    A white label looks the same. Returns all such patches, and those too broad for a glint.
    """
    patches = Regions((distances.gray < _OFF_WHITE + 5) & (distances.tint < 20) & ~grown(background, 1))
    area, flat = patches.count(), distances.gray < _OFF_WHITE
    step = _share_of_rim(patches, rims.sharp & (rims.contrast > 60))
    gaps = (patches.count(flat) > 0.4 * area) & (step > 0.5) & (area >= _GLINT / 2)
    return patches.where(gaps), patches.where(gaps & (patches.count(opened(flat, 1)) > _GLINT))


def _slits(distances: Distances, background: Mask, rims: _Rims) -> Mask:
    """Between dark bars, a gap too narrow for its middle to reach the background's color."""
    light = (distances.total < _SLIT) & ~background
    patches = Regions(light, diagonal=True)
    area = patches.count()
    long = (
        (patches.count(opened(light, 2)) < 0.4 * area)
        & (area > 1.5 * _GLINT)
        & (patches.count(grown(background, 1)) < 0.2 * area)
    )
    white = patches.count((distances.total < 0.7 * _SLIT) & (distances.tint < _SLIT / 2)) > 0.3 * area
    return patches.where(long & white & (_share_of_rim(patches, rims.contrast > 2 * _SLIT) > 0.6))


def _thin_share(solid: Mask) -> float:
    width = 2 * round(np.sqrt(solid.sum()) / 40) + 1
    return 1 - ndimage.maximum_filter(ndimage.minimum_filter(solid, width), width).sum() / max(1, solid.sum())
