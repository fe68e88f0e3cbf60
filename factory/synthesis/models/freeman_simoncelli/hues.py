"""Keeps a synthesis within its source's range of hues, as its pixels are kept within its range of gray levels.

A loose match overshoots the background, which would ring a red object with green.
"""

from functools import cache

import torch
from torch import Tensor

_DIRECTIONS = 6  # over half of the circle of hues


@cache
def _directions(device: torch.device) -> Tensor:
    """Unit vectors in RGB, at right angles to gray."""
    turns = torch.arange(_DIRECTIONS)[:, None] / (2 * _DIRECTIONS) - torch.arange(3) / 3
    return ((2 / 3) ** 0.5 * torch.cos(2 * torch.pi * turns)).to(device)


def extent(images: Tensor, stray_share: float) -> Tensor:
    """(batch, direction, least or most), without that share of the pixels at either end."""
    along = _directions(images.device) @ images.flatten(2)
    count = 1 + int(stray_share * along.shape[2])
    return torch.stack([along.topk(count, largest=is_most).values[..., -1] for is_most in (False, True)], 2)


def within(images: Tensor, limits: Tensor) -> Tensor:
    points = images.flatten(2)
    for direction, ends in zip(_directions(images.device), limits.split(1, 1), strict=True):
        along = direction.expand(len(points), 1, 3) @ points
        points = torch.addcmul(points, direction[:, None], along.clamp(*ends.split(1, 2)) - along)
    return points.view(images.shape)
