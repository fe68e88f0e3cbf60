"""Maps of several sizes, laid end to end along one axis, so that one operation covers every level of a pyramid.

Such a layout is an atlas, and the part that one grid takes in it is a sheet.
"""

from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor

from factory.synthesis.settings.parameters import Size

# The kernels' vectors may reach so many samples past the last sheet. Those have to be finite.
_SLACK = 64


class Atlas:
    def __init__(self, grids: Sequence[Size]) -> None:
        self.grids = list(grids)
        self.areas = [grid.height * grid.width for grid in grids]
        self.starts = list(accumulate(self.areas[:-1], initial=0))
        self.end = sum(self.areas)
        self.length = self.end + _SLACK
        self.last_sheet = slice(self.starts[-1], self.end)

    def split(self, maps: Tensor) -> list[Tensor]:
        """Takes (..., length) to a view of (..., height, width) for each sheet."""
        *sheets, _ = maps.split([*self.areas, _SLACK], -1)
        return [sheet.unflatten(-1, grid) for sheet, grid in zip(sheets, self.grids, strict=True)]


def join_sheets(sheets: Sequence[Tensor]) -> Tensor:
    """The inverse of `Atlas.split`."""
    flattened = [sheet.flatten(-2) for sheet in sheets]
    slack = sheets[0].new_zeros(*sheets[0].shape[:-2], _SLACK)
    return torch.cat([*flattened, slack], -1)
