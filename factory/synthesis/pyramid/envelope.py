"""Where a texform's contrast belongs, judging by its setting alone. It knows nothing of the source.

A window's statistics do not say where in it the contrast lies, and the outer windows reach from the object into the
corners. Left to itself, a synthesis puts blobs anywhere in them.
"""

import torch
from torch import Tensor

from factory.synthesis.settings.base import Preparation
from factory.synthesis.settings.parameters import Size

_LEAST = 0.03  # so that the statistics can still be met outside


def envelope(how: Preparation, grid: Size, width: float) -> Tensor | None:
    """A soft, rounded box that falls to 1/e at `width` times the object's size; None without one centered object."""
    if how.method != "object" or how.eccentricity is not None:
        return None
    y, x = (((2 * torch.arange(side) + 1) / side - 1).abs() / (width * how.object_size) for side in grid)
    return _LEAST + (1 - _LEAST) * torch.exp(-((y[:, None] ** 3 + x**3) ** (5 / 3)))[None, None]
