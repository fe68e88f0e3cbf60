"""Where the Gaussian windows of Broderick et al. (2023) lie. Planning needs that too, so this loads no PyTorch."""

import math
from typing import NamedTuple

from factory.synthesis.settings.parameters import Size

REACH = 5  # A window is cut off this many SDs from its center.


def ring_spacing(scale: float) -> float:
    """The distance between two rings, in the natural logarithm of the eccentricity."""
    half_width = math.log((scale + math.sqrt(scale**2 + 4)) / 2)
    return half_width / math.sqrt(2 * math.log(2))


class GaussianLayout(NamedTuple):
    """Windows lie in rings and wedges around fixation. Their SD along either axis is one spacing.

    Ring n = 1, 2, ... is centered n spacings of log eccentricity beyond the fovea's edge. Wedge 0 points to the right,
    and the wedges go round clockwise.
    """

    frame: Size
    scale: float  # a window's radial width at half height, over its eccentricity
    fixation: tuple[float, float]  # (y, x), as shares of the frame
    fovea: float  # its radius in pixels
    farthest_corner: float  # its distance from fixation in pixels

    @property
    def ring_spacing(self) -> float:
        return ring_spacing(self.scale)

    @property
    def wedge_count(self) -> int:
        """There are so many that a window is twice as long as it is wide."""
        return round(2 * math.pi / (self.ring_spacing / 2))

    @property
    def ring_count(self) -> int:
        """There are so many that they cover the farthest corner evenly."""
        spacings = math.log(self.farthest_corner / self.fovea) / self.ring_spacing
        return math.ceil(spacings) + REACH

    @property
    def window_count(self) -> int:
        return self.ring_count * self.wedge_count
