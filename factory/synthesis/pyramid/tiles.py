"""`Pooling.measure` in plain PyTorch. Every window of every sheet is cut into squares of one size, so that the same
few operations measure them all, however many there are and however they differ in size.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, fft

from factory.synthesis.pyramid.atlas import Atlas
from factory.synthesis.pyramid.windowed_grid import WindowedGrid
from factory.synthesis.pyramid.windows import Doubles, Window

_SIDES = 4, 8, 12, 16, 24, 32, 48, 64, 96


class Tiles:
    """A tile has a margin of `reach`, where it overlaps its neighbors."""

    def __init__(self, sheets: Sequence[WindowedGrid], reach: int, like: Tensor) -> None:
        self.atlas = Atlas([sheet.grid for sheet in sheets])
        self._reach, self._cells = reach, (len(sheets), len(sheets[0].windows))
        shapes = np.array([window.weights.shape for sheet in sheets for window in sheet.windows])
        self._side = min(
            (side for side in _SIDES if side > 2 * reach),
            key=lambda side: side**2 * np.ceil(shapes / (side - 2 * reach)).prod(1).sum(),
        )
        cuts = [
            self._cut(index, *pair)
            for index, sheet in enumerate(sheets)
            for pair in zip(sheet.windows, sheet.periods, strict=True)
        ]
        pixels, inner, around = (torch.from_numpy(np.concatenate(part)) for part in zip(*cuts, strict=True))
        owners = torch.arange(len(cuts)).repeat_interleave(torch.tensor([len(cut[0]) for cut in cuts]))
        lags = torch.arange(-reach, reach + 1) % self._side
        self._pixels, self._owners, self._lags = (
            indices.flatten().to(like.device) for indices in (pixels, owners, lags[:, None] * self._side + lags)
        )
        self._roots, self._weights = inner[:, None].to(like), inner[:, None].square().to(like)
        self._around = around[:, None].to(like) if reach else self._roots

    def _cut(self, sheet: int, window: Window, periods: tuple[int, int]) -> tuple[NDArray[np.intp], Doubles, Doubles]:
        """For each tile that holds any weight: its pixels, and the weights' roots without and with the margin."""
        grid, side, reach = self.atlas.grids[sheet], self._side, self._reach
        axes, within = [], np.arange(side) - reach
        for length, period in zip(window.weights.shape, periods, strict=True):
            places = np.arange(0, length, side - 2 * reach)[:, None] + within
            own = (within >= 0) & (within < side - 2 * reach) & (places < length)
            axes.append((np.minimum(places % period, length - 1), own, places % period < length))
        rows, own_rows, real_rows = (part[:, None, :, None] for part in axes[0])
        columns, own_columns, real_columns = (part[None, :, None, :] for part in axes[1])
        pixels = self.atlas.starts[sheet] + (window.top + rows) * grid.width + window.left + columns
        around = window.roots()[rows, columns] * (real_rows & real_columns)
        inner = around * (own_rows & own_columns)
        kept = inner.any((2, 3))
        return pixels[kept].reshape(-1, side**2), inner[kept].reshape(-1, side**2), around[kept].reshape(-1, side**2)

    def _gathered(self, maps: Tensor) -> Tensor:
        """(batch, map, length) to (batch, tile, map, sample)."""
        return maps.index_select(2, self._pixels).unflatten(2, (len(self._owners), -1)).transpose(1, 2).contiguous()

    def _summed(self, values: Tensor) -> Tensor:
        """(batch, tile, ...) to (batch, sheet, window, ...)."""
        sums = values.new_zeros(len(values), self._cells[0] * self._cells[1], *values.shape[2:])
        return sums.index_add(1, self._owners, values).unflatten(1, self._cells)

    def _for_tiles(self, values: Tensor) -> Tensor:
        return values.flatten(1, 2).index_select(1, self._owners)[..., None]

    def means(self, maps: Tensor) -> Tensor:
        return self._summed((self._gathered(maps) * self._weights).sum(3))

    def spread(self, values: Tensor) -> Tensor:
        """The transpose of `means`: each value of (batch, sheet, window, map) times its window's weights."""
        samples = (self._for_tiles(values) * self._weights).transpose(1, 2).flatten(2)
        return samples.new_zeros(*samples.shape[:2], self.atlas.length).index_add_(2, self._pixels, samples)

    def measure(self, maps: Tensor, lead: int, with_shapes: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        samples = self._gathered(maps)
        mean = self._summed((samples * self._weights).sum(3))
        centered = samples - self._for_tiles(mean)
        deviations = centered * self._roots
        leading = deviations[:, :, :lead]
        lags = shape = mean[..., :0]
        covariance = self._summed(leading @ deviations.mT)
        if with_shapes:
            cubes = deviations * deviations * centered
            shape = self._summed(torch.stack([cubes.sum(3), (cubes * centered).sum(3)], 3))
        if self._reach:
            square = self._side, self._side
            own, near = (fft.rfft2(e.unflatten(3, square)) for e in (leading, centered[:, :, :lead] * self._around))
            products = fft.irfft2(own.conj() * near, square).flatten(3).index_select(3, self._lags)
            lags = self._summed(products).unflatten(4, (2 * self._reach + 1, -1))
        return mean, covariance, lags, shape
