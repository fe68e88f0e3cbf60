"""Keeps a color synthesis among its source's colors, as a gray one is kept within its source's gray levels."""

from functools import cache

import torch
from torch import Tensor

from factory.synthesis.targets import Targets, bounds, per_image

_DIRECTIONS = 6  # over half of the circle of hues
_LEAST_ROOM = 0.05  # for a channel whose mean lies at a bound


@cache
def _directions(device: torch.device) -> Tensor:
    """Unit vectors in RGB, at right angles to gray."""
    turns = torch.arange(_DIRECTIONS)[:, None] / (2 * _DIRECTIONS) - torch.arange(3) / 3
    return ((2 / 3) ** 0.5 * torch.cos(2 * torch.pi * turns)).to(device)


def of_sources(sources: Tensor, stray_share: float) -> Targets:
    """Hues are (batch, direction, least or most), without that share of the pixels at either end."""
    along = _directions(sources.device) @ sources.flatten(2)
    count = 1 + int(stray_share * along.shape[2])
    hues = torch.stack([along.topk(count, largest=is_most).values[..., -1] for is_most in (False, True)], 2)
    return {"hues": hues, "mean_color": sources.mean((2, 3), keepdim=True)}


def _within_hues(images: Tensor, limits: Tensor) -> Tensor:
    """A loose match overshoots the background, which would ring a red object with green."""
    points = images.flatten(2)
    for direction, ends in zip(_directions(images.device), limits.split(1, 1), strict=True):
        along = direction.expand(len(points), 1, 3) @ points
        points = torch.addcmul(points, direction[:, None], along.clamp(*ends.split(1, 2)) - along)
    return points.view(images.shape)


def within(images: Tensor, targets: Targets) -> Tensor:
    """A pixel that is too dark or too light is drawn straight towards the mean color.

    Clipping only one channel would change its hue. The loss magnifies that, so the descent would stall in grain.
    """
    (low, high), mean = map(per_image, bounds(targets)), targets["mean_color"]
    away = _within_hues(images, targets["hues"]) - mean
    room = torch.where(away > 0, (high - mean).clamp_min(_LEAST_ROOM), (low - mean).clamp_max(-_LEAST_ROOM))
    return torch.addcdiv(mean, away, (away / room).amax(1, keepdim=True).clamp_min(1))
