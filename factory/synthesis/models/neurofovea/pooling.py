"""Means within the log-polar windows, on the grid of relu4_1. A cell is one position of that grid."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from factory.synthesis.geometry.windows import Window
from factory.synthesis.settings.parameters import Size

_VARIANCE_FLOOR = 1e-5  # as in AdaIN
_SMALLEST_WEIGHT = 1e-9  # a cell with less lies outside the window


class WindowPooling:
    """Moves values between cells and windows. They are (batch, cells, channels) or (batch, windows, channels)."""

    def __init__(self, windows: list[Window], grid: Size, device: torch.device) -> None:
        cell_numbers = np.arange(grid.height * grid.width).reshape(grid)
        # There is one entry for each pair of a window and a cell inside it.
        window_entries = []
        cell_entries = []
        weight_entries = []
        for number, window in enumerate(windows):
            is_inside = window.weights > _SMALLEST_WEIGHT
            window_entries.append(np.full(is_inside.sum(), number))
            cell_entries.append(cell_numbers[window.area][is_inside])
            weight_entries.append(window.weights[is_inside])
        window_index = np.concatenate(window_entries)
        cell_index = np.concatenate(cell_entries)
        weights = np.concatenate(weight_entries)

        cell_count = cell_numbers.size
        self._pool = _averaging_matrix(window_index, cell_index, weights, (len(windows), cell_count)).to(device)
        self._spread = _averaging_matrix(cell_index, window_index, weights, (cell_count, len(windows))).to(device)

    def pool(self, by_cell: Tensor) -> Tensor:
        """For each window, the weighted mean of its cells."""
        return torch.stack([self._pool @ member for member in by_cell])

    def spread(self, by_window: Tensor) -> Tensor:
        """For each cell, the weighted mean of the windows that cover it."""
        return torch.stack([self._spread @ member for member in by_window])

    def mean_and_sd(self, by_cell: Tensor) -> tuple[Tensor, Tensor]:
        mean = self.pool(by_cell)
        variance = self.pool(by_cell.square()) - mean.square()
        return mean, (variance.clamp_min(0) + _VARIANCE_FLOOR).sqrt()


def _averaging_matrix(
    rows: NDArray[np.int64], columns: NDArray[np.int64], weights: NDArray[np.float64], shape: tuple[int, int]
) -> Tensor:
    """A sparse matrix of these entries, with each row scaled to a sum of 1."""
    row_sums = np.bincount(rows, weights)
    values = torch.from_numpy(weights / row_sums[rows]).float()
    indices = torch.from_numpy(np.stack([rows, columns]))
    return torch.sparse_coo_tensor(indices, values, shape, check_invariants=True).coalesce()
