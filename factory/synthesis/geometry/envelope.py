"""Where a texform's contrast belongs, judging by its setting alone. It knows nothing of the source.

A window's statistics do not say where in it the contrast lies, and the outer windows reach from the object into the
corners. Left to itself, a synthesis puts blobs anywhere in them.
"""

import torch
from torch import Tensor

from factory.synthesis.settings.base import Preparation
from factory.synthesis.settings.parameters import Size

_LEAST_HEIGHT = 0.03  # It is never 0, so that the statistics can still be met outside the box.


def envelope(preparation: Preparation, grid: Size, width: float) -> Tensor | None:
    """A soft, rounded box of shape (1, 1, height, width). It falls to 1/e at `width` times the object's size.

    There is none unless the frame has one object in its middle.
    """
    if preparation.method != "object" or preparation.eccentricity is not None:
        return None
    box_size = width * preparation.object_size
    y = _distance_from_middle(grid.height) / box_size
    x = _distance_from_middle(grid.width) / box_size
    box = torch.exp(-((y[:, None] ** 3 + x**3) ** (5 / 3)))
    return _LEAST_HEIGHT + (1 - _LEAST_HEIGHT) * box[None, None]


def _distance_from_middle(side: int) -> Tensor:
    """It is 1 at either edge."""
    return ((2 * torch.arange(side) + 1) / side - 1).abs()
