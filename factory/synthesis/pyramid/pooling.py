"""Weighted moments of maps within windows. A texture is the case of one uniform window."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from torch import Tensor

from factory.synthesis import kernels
from factory.synthesis.parameters import Size
from factory.synthesis.pyramid.atlas import Atlas
from factory.synthesis.pyramid.tiles import Tiles
from factory.synthesis.pyramid.windows import Window, box_side

if TYPE_CHECKING:
    from factory.synthesis.pyramid.strips import Strips

__all__ = ["Moments", "Pooling", "WindowedGrid", "box_side"]


class Moments(NamedTuple):
    """Each starts with (batch, sheet, window), or for one sheet with (batch, window). `lead` maps are the first few."""

    mean: Tensor  # (maps,)
    covariance: Tensor  # (lead, maps)
    autocovariance: Tensor  # (lead, dy, dx), with lag 0 in the middle; empty without a reach
    shape: Tensor  # (1, 2): the third and fourth central moments of a single map; empty for several

    @property
    def variance(self) -> Tensor:
        return self.covariance.diagonal(0, -2, -1)

    def sheet(self, index: int) -> "Moments":
        return Moments(*(part[:, index] for part in self))


class WindowedGrid:
    """One level's windows. All the sheets on that level share what the kernels make of them."""

    def __init__(self, grid: Size, windows: list[Window]) -> None:
        self.grid, self.windows = grid, windows
        self._strips: dict[int, Strips] = {}

    def strips(self, reach: int) -> "Strips":
        from factory.synthesis.pyramid.strips import cut

        if reach not in self._strips:
            self._strips[reach] = cut(self.windows, self.grid, reach)
        return self._strips[reach]


class Pooling:
    """Measures an atlas of these `sheets`. The lags of the sheets in `unlagged` have no meaning."""

    def __init__(self, sheets: Sequence[WindowedGrid], reach: int, like: Tensor, unlagged: Sequence[int] = ()) -> None:
        self.atlas, self._sheets, self._like = Atlas([sheet.grid for sheet in sheets]), sheets, like
        self._reach, self._unlagged = reach, unlagged

    def measure(self, maps: Tensor, lead: int = 1) -> Moments:
        """Of (batch, map, length)."""
        if kernels.can_take(maps):
            from factory.synthesis.pyramid.pooling_kernel import Measure

            strips = [one.strips(0 if at in self._unlagged else self._reach) for at, one in enumerate(self._sheets)]
            return Moments(*Measure.apply(maps, self.atlas, strips, lead, self._reach))
        return Moments(*self.tiles.measure(maps, lead))

    @cached_property
    def tiles(self) -> Tiles:
        return Tiles(self.atlas, [sheet.windows for sheet in self._sheets], self._reach, self._like)
