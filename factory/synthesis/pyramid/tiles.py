"""Pooling in plain PyTorch.

Every window of every sheet is cut into square tiles of one size. So the same few operations measure all windows,
however many there are and however they differ in size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, fft

from factory.synthesis.geometry.atlas import Atlas
from factory.synthesis.geometry.windowed_grid import WindowedGrid
from factory.synthesis.geometry.windows import Doubles, Window
from factory.synthesis.settings.parameters import Size

_TILE_SIDES = 4, 8, 12, 16, 24, 32, 48, 64, 96  # Their FFTs are fast.


class _WindowTiles(NamedTuple):
    """Each is (tile, sample). Roots are the square roots of the window's weights."""

    pixels: NDArray[np.intp]  # in the atlas
    roots: Doubles  # These are zero in the margin.
    roots_with_margin: Doubles


class _AxisTiles(NamedTuple):
    """A window's tiles along one axis. Each broadcasts to (tile down, tile across, sample down, sample across)."""

    indices: NDArray[np.intp]  # in the window
    is_in_window: NDArray[np.bool_]
    is_own: NDArray[np.bool_]  # as opposed to in the margin, or past the window's end


class Tiles:
    """A tile has a margin of `reach`, the largest lag, where it overlaps its neighbors."""

    def __init__(self, sheets: Sequence[WindowedGrid], reach: int, like: Tensor) -> None:
        self.atlas = Atlas([sheet.grid for sheet in sheets])
        self._reach = reach
        self._sheet_count = len(sheets)
        self._window_count = len(sheets[0].windows)
        self._side = _cheapest_side(sheets, reach)

        by_window = []
        for index, sheet in enumerate(sheets):
            for window, period in zip(sheet.windows, sheet.periods, strict=True):
                by_window.append(self._cut_window(index, window, period))
        pixels, roots, roots_with_margin = (
            torch.from_numpy(np.concatenate(parts)) for parts in zip(*by_window, strict=True)
        )
        self._pixels = pixels.flatten().to(like.device)
        self._roots = roots[:, None].to(like)
        self._weights = roots[:, None].square().to(like)
        self._roots_with_margin = roots_with_margin[:, None].to(like) if reach else self._roots

        tile_counts = torch.tensor([len(tiles.pixels) for tiles in by_window])
        self._window_of_tile = torch.arange(len(by_window)).repeat_interleave(tile_counts).to(like.device)
        lags = torch.arange(-reach, reach + 1) % self._side
        self._lag_indices = (lags[:, None] * self._side + lags).flatten().to(like.device)

    def measure(self, maps: Tensor, leading: int, with_shape: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The fields of `pooling.Moments`, for an atlas of (batch, map, length)."""
        samples = self._samples(maps)
        mean = self._sum_by_window((samples * self._weights).sum(3))
        centered = samples - self._for_each_tile(mean)
        deviations = centered * self._roots
        leading_deviations = deviations[:, :, :leading]
        covariance = self._sum_by_window(leading_deviations @ deviations.mT)

        shape = autocovariance = mean[..., :0]
        if with_shape:
            cubes = deviations * deviations * centered
            shape = self._sum_by_window(torch.stack([cubes.sum(3), (cubes * centered).sum(3)], 3))
        if self._reach:
            with_margin = centered[:, :, :leading] * self._roots_with_margin
            autocovariance = self._autocovariance(leading_deviations, with_margin)
        return mean, covariance, autocovariance, shape

    def means(self, maps: Tensor) -> Tensor:
        """Takes (batch, map, length) to (batch, sheet, window, map)."""
        return self._sum_by_window((self._samples(maps) * self._weights).sum(3))

    def spread(self, values: Tensor) -> Tensor:
        """The transpose of `means`: the sum of each window's weights times its value."""
        samples = (self._for_each_tile(values) * self._weights).transpose(1, 2).flatten(2)
        maps = samples.new_zeros(*samples.shape[:2], self.atlas.length)
        return maps.index_add_(2, self._pixels, samples)

    def _autocovariance(self, deviations: Tensor, with_margin: Tensor) -> Tensor:
        """Correlates each tile's own samples with those around them, by way of their spectra."""
        square = (self._side, self._side)
        own_spectrum = fft.rfft2(deviations.unflatten(3, square))
        neighbor_spectrum = fft.rfft2(with_margin.unflatten(3, square))
        products = fft.irfft2(own_spectrum.conj() * neighbor_spectrum, square)
        lags = self._sum_by_window(products.flatten(3).index_select(3, self._lag_indices))
        return lags.unflatten(4, (2 * self._reach + 1, -1))

    def _samples(self, maps: Tensor) -> Tensor:
        """Takes (batch, map, length) to (batch, tile, map, sample)."""
        samples = maps.index_select(2, self._pixels).unflatten(2, (len(self._window_of_tile), -1))
        return samples.transpose(1, 2).contiguous()

    def _sum_by_window(self, values: Tensor) -> Tensor:
        """Takes (batch, tile, ...) to (batch, sheet, window, ...)."""
        sums = values.new_zeros(len(values), self._sheet_count * self._window_count, *values.shape[2:])
        sums = sums.index_add(1, self._window_of_tile, values)
        return sums.unflatten(1, (self._sheet_count, self._window_count))

    def _for_each_tile(self, values: Tensor) -> Tensor:
        """Takes (batch, sheet, window, map) to (batch, tile, map, 1)."""
        return values.flatten(1, 2).index_select(1, self._window_of_tile)[..., None]

    def _cut_window(self, sheet: int, window: Window, period: Size) -> _WindowTiles:
        """Tiles that hold no weight are left out."""
        height, width = window.weights.shape
        down = self._cut_axis(height, period.height, shape=(-1, 1, self._side, 1))
        across = self._cut_axis(width, period.width, shape=(1, -1, 1, self._side))
        rows = window.top + down.indices
        columns = window.left + across.indices
        pixels = self.atlas.starts[sheet] + rows * self.atlas.grids[sheet].width + columns
        roots = window.roots()[down.indices, across.indices]
        roots_with_margin = np.where(down.is_in_window & across.is_in_window, roots, 0)
        own_roots = np.where(down.is_own & across.is_own, roots_with_margin, 0)
        has_weight = own_roots.any((2, 3))
        shape = (-1, self._side**2)
        return _WindowTiles(
            pixels=pixels[has_weight].reshape(shape),
            roots=own_roots[has_weight].reshape(shape),
            roots_with_margin=roots_with_margin[has_weight].reshape(shape),
        )

    def _cut_axis(self, length: int, period: int, shape: tuple[int, ...]) -> _AxisTiles:
        own_side = self._side - 2 * self._reach
        within_tile = np.arange(self._side) - self._reach
        positions = np.arange(0, length, own_side)[:, None] + within_tile
        wrapped = positions % period
        is_own = (within_tile >= 0) & (within_tile < own_side) & (positions < length)
        return _AxisTiles(
            indices=np.minimum(wrapped, length - 1).reshape(shape),
            is_in_window=(wrapped < length).reshape(shape),
            is_own=is_own.reshape(shape),
        )


def _cheapest_side(sheets: Sequence[WindowedGrid], reach: int) -> int:
    """The side with the fewest samples in all. Small tiles waste them on margins, and large ones on small windows."""
    shapes = np.array([window.weights.shape for sheet in sheets for window in sheet.windows])

    def sample_count(side: int) -> float:
        tiles_along_axes = np.ceil(shapes / (side - 2 * reach))
        return side**2 * tiles_along_axes.prod(1).sum()

    return min((side for side in _TILE_SIDES if side > 2 * reach), key=sample_count)
