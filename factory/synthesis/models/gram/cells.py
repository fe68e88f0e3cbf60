"""The grid of Jagadeesh & Gardner (2022): how much each unit of a layer counts towards each cell."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from factory.synthesis.settings.network import layer_names
from factory.synthesis.settings.parameters import Size

_RAMP_WIDTH = 20 / 256  # A cell fades into the next over this share of the image's side.


class Cell(NamedTuple):
    """The units of a layer that see one cell of the grid."""

    rows: slice
    columns: slice
    weights: Tensor  # They are scaled so that their squares average 1.


class ReceptiveField(NamedTuple):
    """Unit i of a layer sees the pixels from i * stride - margin up to (i + 1) * stride + margin."""

    stride: int
    margin: int

    def pixels(self, unit: int) -> slice:
        return slice(max(0, unit * self.stride - self.margin), (unit + 1) * self.stride + self.margin)


def receptive_field(network: str, layer: str) -> ReceptiveField:
    names = layer_names(network)
    stride = 1
    margin = 0
    for name in names[: names.index(layer) + 1]:
        if name.startswith("pool"):
            stride *= 2
        else:
            margin += stride
    return ReceptiveField(stride, margin)


def _profiles(side: int, count: int, field: ReceptiveField) -> list[tuple[slice, NDArray[np.float64]]]:
    """For each of `count` cells along one axis: the units that see it, and how much of each one's field it fills."""
    positions = (np.arange(side) + 0.5) / side
    # A ramp rises from 0 to 1 across each inner border. A cell's mask is the difference of the ramps on its two sides.
    ramps = [((positions - border / count) / _RAMP_WIDTH + 0.5).clip(0, 1) for border in range(1, count)]
    masks = -np.diff([np.ones(side), *ramps, np.zeros(side)], axis=0)
    shares = np.stack([masks[:, field.pixels(unit)].mean(1) for unit in range(side // field.stride)], 1)
    profiles = []
    for cell_shares in shares:
        units = np.flatnonzero(cell_shares)
        profiles.append((slice(units[0], units[-1] + 1), cell_shares[units]))
    return profiles


def cells(frame: Size, count: int, network: str, layer: str, device: torch.device) -> list[Cell]:
    """The cells of a grid of `count` x `count`, row by row from the top left."""
    field = receptive_field(network, layer)
    horizontal_profiles = _profiles(frame.width, count, field)
    grid = []
    for rows, vertical in _profiles(frame.height, count, field):
        for columns, horizontal in horizontal_profiles:
            weights = np.outer(vertical, horizontal)
            weights /= np.sqrt(np.mean(weights**2))
            grid.append(Cell(rows, columns, torch.from_numpy(weights).float().to(device)))
    return grid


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
