"""Weighted moments of maps within windows. A texture is the case of one uniform window."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from factory.synthesis import kernels
from factory.synthesis.pyramid.atlas import Atlas
from factory.synthesis.pyramid.tiles import Tiles
from factory.synthesis.pyramid.windowed_grid import WindowedGrid
from factory.synthesis.pyramid.windows import Window
from factory.synthesis.settings.parameters import Size


class Moments(NamedTuple):
    """Each starts with (batch, sheet, window), or for one sheet with (batch, window). `lead` maps are the first few."""

    mean: Tensor  # (maps,)
    covariance: Tensor  # (lead, maps)
    autocovariance: Tensor  # (lead, dy, dx), with lag 0 in the middle; empty without a reach
    shape: Tensor  # (lead, 2): the third and fourth central moments; empty unless asked for

    @property
    def variance(self) -> Tensor:
        return self.covariance.diagonal(0, -2, -1)

    def sheet(self, index: int) -> "Moments":
        return Moments(*(part[:, index] for part in self))


def box_side(window: Window, grid: Size) -> tuple[int, int]:
    """The original software takes autocorrelations circularly, within a square whose side is a power of 2."""
    side = 1 << (max(2, *window.weights.shape) - 1).bit_length()
    return min(side, grid.height), min(side, grid.width)


class Pooling:
    """Measures an atlas of these `sheets`. The lags of the sheets in `unlagged` have no meaning."""

    def __init__(self, sheets: Sequence[WindowedGrid], reach: int, like: Tensor, unlagged: Sequence[int] = ()) -> None:
        self.atlas, self._sheets, self._like = Atlas([sheet.grid for sheet in sheets]), sheets, like
        self._reach, self._unlagged = reach, unlagged

    def measure(self, maps: Tensor, lead: int | None = None) -> Moments:
        """Of (batch, map, length). Without a `lead`, all maps lead, and their shapes are measured too."""
        lead, with_shapes = lead or maps.shape[1], lead is None
        if kernels.can_take(maps):
            from factory.synthesis.pyramid.pooling_kernel import Measure

            strips = [one.strips(0 if at in self._unlagged else self._reach) for at, one in enumerate(self._sheets)]
            return Moments(*Measure.apply(maps, self.atlas, strips, lead, self._reach, with_shapes))
        return Moments(*self._tiles.measure(maps, lead, with_shapes))

    @cached_property
    def _tiles(self) -> Tiles:
        return Tiles(self._sheets, self._reach, self._like)
