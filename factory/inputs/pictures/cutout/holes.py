"""Tells the holes in an object from its white parts and highlights.

A `solid` mask holds the pixels that differ from the background. Distances are in gray levels of 255.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from factory.inputs.pictures.cutout.masks import (
    BACKGROUND_NOISE,
    EDGE_WIDTH,
    Distances,
    Floats,
    Mask,
    Regions,
    dilated,
    opened,
    outline_of,
)

# A patch is a hole if enough of it has the background's own color, and enough of its rim is a step.
_PLAIN_DISTANCE = BACKGROUND_NOISE - 0.5  # A pixel that is closer than this has the background's color.
_LEAST_PLAIN_AREA = 12  # pixels; a smaller patch is as likely a reflection as a hole
_LEAST_PLAIN_SHARE = 0.3
_LEAST_STEP_SHARE = 0.5

_GLINT_AREA = 12  # pixels; the rules for the ends of holes, and for gaps and slits, count in such reflections
_OFF_WHITE = 21  # how far the background of a photograph may be from the white that was painted around it
_SLIT_DISTANCE = 65  # how far the middle of a narrow gap may be from the background's color
_INK_CONTRAST = 225

# These three are shares of the object's area.
_LARGE_PATCH = 0.005  # a highlight with a sharp edge is seldom larger
_LARGE_HOLE = 0.02  # three such holes show that the object is a frame, such as a wheel or a chair
_THIN_PARTS_OF_FRAME = 0.08  # so does this much in thin parts


class Background(NamedTuple):
    mask: Mask  # the outside, and the holes
    ambiguous: Mask  # patches that could as well be holes as parts of the object


class _Edges:
    """How the picture changes on leaving each pixel. Around a hole it steps, as at the outline; a highlight fades."""

    def __init__(self, distance: Floats, outside: Mask) -> None:
        self.contrast = dilated(distance, EDGE_WIDTH - 1)
        sharpness = self.contrast / (dilated(self.contrast, EDGE_WIDTH) + 1e-3)
        outline = outline_of(~outside)
        # The object's palest side sets the standard, as a hole may lie there.
        palest_contrast = float(np.percentile(self.contrast[outline], 25))
        self.is_strong = self.contrast > min(25.0, 0.6 * palest_contrast)
        self.is_sharp = self.is_strong & (sharpness > 0.75 * np.median(sharpness[outline]))


def find_background(distances: Distances, solid: Mask) -> Background:
    """Finds the background around an object, and the background that is seen through it."""
    outside = Regions(~solid).touching_border()
    if not outside.any():
        return Background(mask=outside, ambiguous=outside)
    edges = _Edges(distances.total, outside)
    holes, ambiguous = _plain_holes(distances, solid, outside, edges)
    background = outside | holes
    gaps, broad_gaps = _off_white_gaps(distances, background, edges)

    # What is a gap in a frame of bars would be a label or a glint on a solid body.
    n_large_holes = int((Regions(holes).areas() > _LARGE_HOLE * solid.sum()).sum())
    is_frame = n_large_holes >= 3
    if not is_frame and broad_gaps.any():
        is_frame = _share_of_thin_parts(~background & ~broad_gaps) > _THIN_PARTS_OF_FRAME
    if not is_frame:
        return Background(background, ambiguous | broad_gaps)
    slits = _slits(distances, background, edges)
    return Background(background | gaps | slits, ambiguous | broad_gaps | slits)


def _plain_holes(distances: Distances, solid: Mask, outside: Mask, edges: _Edges) -> tuple[Mask, Mask]:
    """Finds the patches that have the background's own color and a step around them.

    Returns those holes, and the patches that only just pass or fail as holes.
    """
    patches = Regions(~solid & ~outside)
    area = patches.areas()
    plain_area = patches.count(distances.gray < _PLAIN_DISTANCE)
    is_plain = (plain_area > _LEAST_PLAIN_SHARE * area) & (plain_area >= _LEAST_PLAIN_AREA)

    is_large = area > _LARGE_PATCH * solid.sum()
    step_share = np.where(is_large, _share_of_rim(patches, edges.is_strong), _share_of_rim(patches, edges.is_sharp))
    has_step = step_share > _LEAST_STEP_SHARE
    holes = patches.mask_of(is_plain & has_step)

    # The narrow end of a hole often comes apart from the rest, and is too small to pass by itself.
    is_near_background = patches.count(dilated(outside | holes, 5)) > 0
    is_end_of_hole = (area < 5 * _GLINT_AREA) & (plain_area > 0.1 * area) & is_near_background
    holes |= patches.mask_of(is_end_of_hole & has_step)

    is_in_line_drawing = _share_of_rim(patches, edges.contrast > _INK_CONTRAST) > 0.7
    is_weak_case = (step_share < 0.7) | (plain_area < 0.5 * area) | is_in_line_drawing
    is_ambiguous = is_plain & (step_share > 0.2) & is_weak_case
    return holes, patches.mask_of(is_ambiguous)


def _off_white_gaps(distances: Distances, background: Mask, edges: _Edges) -> tuple[Mask, Mask]:
    """Finds gaps that kept the photograph's own, slightly darker background when only the outside was whitened.

    A white label looks the same. Returns all such patches, and those that are too broad for a glint.
    """
    patches = Regions((distances.gray < _OFF_WHITE + 5) & (distances.tint < 20) & ~dilated(background, 1))
    area = patches.areas()
    off_white = distances.gray < _OFF_WHITE
    has_step = _share_of_rim(patches, edges.is_sharp & (edges.contrast > 60)) > 0.5
    is_gap = (patches.count(off_white) > 0.4 * area) & has_step & (area >= _GLINT_AREA / 2)
    is_broad = patches.count(opened(off_white, 1)) > _GLINT_AREA
    return patches.mask_of(is_gap), patches.mask_of(is_gap & is_broad)


def _slits(distances: Distances, background: Mask, edges: _Edges) -> Mask:
    """Finds gaps between dark bars that are too narrow for their middle to reach the background's color."""
    pale = (distances.total < _SLIT_DISTANCE) & ~background
    patches = Regions(pale, diagonal=True)
    area = patches.areas()
    is_narrow = patches.count(opened(pale, 2)) < 0.4 * area
    is_long = area > 1.5 * _GLINT_AREA
    is_enclosed = patches.count(dilated(background, 1)) < 0.2 * area
    nearly_white = (distances.total < 0.7 * _SLIT_DISTANCE) & (distances.tint < _SLIT_DISTANCE / 2)
    is_white = patches.count(nearly_white) > 0.3 * area
    has_dark_bars = _share_of_rim(patches, edges.contrast > 2 * _SLIT_DISTANCE) > 0.6
    return patches.mask_of(is_narrow & is_long & is_enclosed & is_white & has_dark_bars)


def _share_of_rim(patches: Regions, mask: Mask) -> NDArray[np.float64]:
    """Returns, for each patch, the share of its outermost pixels that lie in `mask`."""
    rim = patches.rim()
    return patches.count(rim & mask) / patches.count(rim).clip(1)


def _share_of_thin_parts(solid: Mask) -> float:
    """A part is thin if it is narrower than a twentieth of the side of a square with the object's area."""
    width = 2 * round(np.sqrt(solid.sum()) / 40) + 1
    thick_parts = ndimage.maximum_filter(ndimage.minimum_filter(solid, width), width)
    return 1 - thick_parts.sum() / max(1, solid.sum())
