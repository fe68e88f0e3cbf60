"""The grid of Jagadeesh & Gardner (2022): how much each unit of a layer counts towards each cell."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from factory.synthesis.settings.network import layer_names
from factory.synthesis.settings.parameters import Size

_RAMP = 20 / 256  # across each inner border, as a share of the side


class Cell(NamedTuple):
    rows: slice
    columns: slice
    weights: Tensor  # within them, scaled so that their squares average 1


def receptive_field(network: str, layer: str) -> tuple[int, int]:
    """Unit i sees the pixels from i * stride - margin up to (i + 1) * stride + margin. Returns those two."""
    stride, margin, names = 1, 0, layer_names(network)
    for name in names[: names.index(layer) + 1]:
        stride, margin = (2 * stride, margin) if name.startswith("pool") else (stride, margin + stride)
    return stride, margin


def _profiles(side: int, count: int, stride: int, margin: int) -> list[tuple[slice, NDArray[np.float64]]]:
    """Along one axis, for each cell: the units that see it, and its mean over the pixels that each of them sees."""
    places = (np.arange(side) + 0.5) / side
    past_borders = [((places - border / count) / _RAMP + 0.5).clip(0, 1) for border in range(1, count)]
    masks = -np.diff([np.ones(side), *past_borders, np.zeros(side)], axis=0)
    fields = [slice(max(0, at * stride - margin), (at + 1) * stride + margin) for at in range(side // stride)]
    means = np.stack([masks[:, field].mean(1) for field in fields], 1)
    seeing = [np.flatnonzero(profile) for profile in means]
    return [(slice(units[0], units[-1] + 1), profile[units]) for units, profile in zip(seeing, means, strict=True)]


def cells(frame: Size, count: int, network: str, layer: str, device: torch.device) -> list[Cell]:
    """Row by row, from the top left."""
    down, across = (_profiles(side, count, *receptive_field(network, layer)) for side in frame)
    found = []
    for rows, vertical in down:
        for columns, horizontal in across:
            weights = np.outer(vertical, horizontal)
            scaled = torch.from_numpy(weights / np.sqrt(np.mean(weights**2)))
            found.append(Cell(rows, columns, scaled.float().to(device)))
    return found


class InCells(torch.autograd.Function):
    """The weighted features of each cell. Autograd's own slices would each fill a whole layer with zeros."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, grid: list[Cell]) -> tuple[Tensor, ...]:
        ctx.grid = grid
        ctx.save_for_backward(features)
        return tuple(features[..., cell.rows, cell.columns] * cell.weights for cell in grid)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        total = torch.zeros_like(ctx.saved_tensors[0])
        for cell, gradient in zip(ctx.grid, gradients, strict=True):
            total[..., cell.rows, cell.columns].addcmul_(gradient, cell.weights)
        return total, None
