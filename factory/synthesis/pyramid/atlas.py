"""Maps of several sizes, laid end to end along one axis, so that one operation covers every level of a pyramid."""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from factory.synthesis.settings.parameters import Size

_SLACK = 64  # samples after the last sheet, into which the kernels' vectors may reach; they have to be finite


class Atlas:
    """The layout. A sheet is the part that one grid takes."""

    def __init__(self, grids: Sequence[Size]) -> None:
        self.grids = list(grids)
        self.areas = [grid.height * grid.width for grid in grids]
        *self.starts, self.end = accumulate(self.areas, initial=0)
        self.length = self.end + _SLACK

    def split(self, maps: Tensor) -> list[Tensor]:
        """(..., length) to views of (..., height, width)."""
        sheets = maps.split([*self.areas, _SLACK], -1)
        return [sheet.unflatten(-1, grid) for sheet, grid in zip(sheets, self.grids, strict=False)]


def joined(sheets: Sequence[Tensor]) -> Tensor:
    """The inverse of `Atlas.split`."""
    slack = sheets[0].new_zeros(*sheets[0].shape[:-2], _SLACK)
    return torch.cat([*(sheet.flatten(-2) for sheet in sheets), slack], -1)
