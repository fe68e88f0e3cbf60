"""Weighted moments of maps within windows. A texture is the case of one uniform window."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from torch import Tensor

from factory.synthesis import kernels
from factory.synthesis.geometry.windowed_grid import WindowedGrid
from factory.synthesis.pyramid.tiles import Tiles


class Moments(NamedTuple):
    """Each starts with (batch, sheet, window), or for one sheet with (batch, window). The comments give the rest.

    Only the first few maps, the leading ones, have all moments. The others, such as parents, only covary with those.
    """

    mean: Tensor  # (maps,)
    covariance: Tensor  # (leading, maps)
    autocovariance: Tensor  # (leading, dy, dx), with lag 0 in the middle; empty if the reach is 0
    shape: Tensor  # (leading, 2): the third and the fourth central moment; empty unless asked for

    @property
    def variance(self) -> Tensor:
        return self.covariance.diagonal(0, -2, -1)

    def sheet(self, index: int) -> "Moments":
        return Moments(*(part[:, index] for part in self))


class Pooling:
    """Measures atlases of (batch, map, length) that have these `sheets`, and the type and device of `like`.

    `reach` is the largest lag. The sheets whose indices are in `unlagged` need no lags, and theirs have no meaning.
    """

    def __init__(self, sheets: Sequence[WindowedGrid], reach: int, like: Tensor, unlagged: Sequence[int] = ()) -> None:
        self._sheets = sheets
        self._reach = reach
        self._like = like
        self._unlagged = unlagged

    def all_moments(self, maps: Tensor) -> Moments:
        return self._measure(maps, leading=maps.shape[1], with_shape=True)

    def second_moments(self, maps: Tensor, leading: int) -> Moments:
        """Leaves out the shape."""
        return self._measure(maps, leading, with_shape=False)

    def _measure(self, maps: Tensor, leading: int, with_shape: bool) -> Moments:
        if kernels.can_take(maps):
            return Moments(*self._kernel.measure(maps, leading, with_shape))
        return Moments(*self._tiles.measure(maps, leading, with_shape))

    @cached_property
    def _kernel(self) -> "kernels.PoolingKernel":
        return kernels.PoolingKernel(self._sheets, self._reach, self._unlagged)

    @cached_property
    def _tiles(self) -> Tiles:
        return Tiles(self._sheets, self._reach, self._like)
