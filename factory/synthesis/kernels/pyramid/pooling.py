"""The moments of maps within windows, one strip at a time while that strip is in the cache.

This file is their side towards PyTorch. `moments.py` and `moment_gradients.py` have the compiled loops.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.geometry.atlas import Atlas
from factory.synthesis.geometry.windowed_grid import WindowedGrid
from factory.synthesis.kernels.pyramid.deviations import MomentArrays, Sheet
from factory.synthesis.kernels.pyramid.moment_gradients import add_gradient
from factory.synthesis.kernels.pyramid.moments import measure_sheet
from factory.synthesis.kernels.pyramid.strips import Strips, cut_into_strips
from factory.synthesis.kernels.toolkit.arrays import as_array, new_floats

# Many sheets have the windows of the same level. They share its strips for each reach, as long as the level exists.
_STRIPS: WeakKeyDictionary[WindowedGrid, dict[int, Strips]] = WeakKeyDictionary()


def _strips_of(sheet: WindowedGrid, reach: int) -> Strips:
    by_reach = _STRIPS.setdefault(sheet, {})
    if reach not in by_reach:
        by_reach[reach] = cut_into_strips(sheet, reach)
    return by_reach[reach]


class PoolingKernel:
    """Equals `pyramid.tiles.Tiles` in `measure`, except that it leaves the lags of the `unlagged` sheets at 0."""

    def __init__(self, sheets: Sequence[WindowedGrid], reach: int, unlagged: Sequence[int] = ()) -> None:
        self.atlas = Atlas([sheet.grid for sheet in sheets])
        self.reach = reach
        self.window_count = len(sheets[0].windows)
        self.strips = [_strips_of(sheet, 0 if index in unlagged else reach) for index, sheet in enumerate(sheets)]

    def measure(self, maps: Tensor, leading: int, with_shape: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        if maps.shape[2] != self.atlas.length:  # The kernels would read beyond the maps.
            raise ValueError(f"maps of length {maps.shape[2]} do not fit an atlas of length {self.atlas.length}")
        return _Measure.apply(maps, self, leading, with_shape)


def _of_one_sheet(moments: MomentArrays, member: int, sheet: int) -> MomentArrays:
    mean, covariance, autocovariance, shape = moments
    index = (member, sheet)
    return MomentArrays(mean[index], covariance[index], autocovariance[index], shape[index])


class _Measure(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, pooling: PoolingKernel, leading: int, with_shape: bool) -> tuple[Tensor, ...]:
        batch, map_count, _ = maps.shape
        windows = (batch, len(pooling.strips), pooling.window_count)
        lags = 2 * pooling.reach + 1 if pooling.reach else 0
        moments = MomentArrays(
            mean=np.zeros((*windows, map_count), np.float32),
            covariance=np.zeros((*windows, leading, map_count), np.float32),
            autocovariance=np.zeros((*windows, leading, lags, lags), np.float32),
            shape=np.zeros((*windows, leading, 2 if with_shape else 0), np.float32),
        )
        ctx.pooling = pooling
        ctx.maps = as_array(maps)
        ctx.means = moments.mean
        for member in range(batch):
            for index, strips in enumerate(pooling.strips):
                sheet = Sheet(ctx.maps[member], pooling.atlas.starts[index])
                measure_sheet(sheet, strips, _of_one_sheet(moments, member, index))
        return tuple(torch.from_numpy(part) for part in moments)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        d_moments = MomentArrays(*(gradient.contiguous().numpy() for gradient in gradients))
        d_maps = new_floats(*ctx.maps.shape, zeroed=True)
        for member in range(len(d_maps)):
            for index, strips in enumerate(ctx.pooling.strips):
                start = ctx.pooling.atlas.starts[index]
                add_gradient(
                    Sheet(ctx.maps[member], start),
                    strips,
                    ctx.means[member, index],
                    _of_one_sheet(d_moments, member, index),
                    Sheet(d_maps[member], start),
                )
        return torch.from_numpy(d_maps), None, None, None
