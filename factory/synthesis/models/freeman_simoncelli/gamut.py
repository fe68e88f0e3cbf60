"""Keeps a color synthesis among its source's colors, as a gray one is kept within its source's gray levels."""

from functools import cache

import torch
from torch import Tensor

from factory.synthesis.targets import Targets, bounds, per_image

_DIRECTIONS = 6  # They span half of the circle of hues, and each is limited at both ends.
_LEAST_HEADROOM = 0.05  # This is for a channel whose mean lies at a bound.


@cache
def _directions(device: torch.device) -> Tensor:
    """Unit vectors in RGB, at right angles to gray."""
    turns = torch.arange(_DIRECTIONS)[:, None] / (2 * _DIRECTIONS) - torch.arange(3) / 3
    return ((2 / 3) ** 0.5 * torch.cos(2 * torch.pi * turns)).to(device)


def of_sources(sources: Tensor, stray_share: float) -> Targets:
    """The limits of the sources' hues are (batch, direction, 2). That share of the pixels lies beyond each limit."""
    projections = _directions(sources.device) @ sources.flatten(2)
    rank = 1 + int(stray_share * projections.shape[2])
    least = projections.topk(rank, largest=False).values[..., -1]
    most = projections.topk(rank, largest=True).values[..., -1]
    return {"hues": torch.stack([least, most], 2), "mean_color": sources.mean((2, 3), keepdim=True)}


def _within_hues(images: Tensor, limits: Tensor) -> Tensor:
    """A loose match overshoots the background, which would ring a red object with green."""
    points = images.flatten(2)
    for direction, own_limits in zip(_directions(images.device), limits.split(1, 1), strict=True):
        least, most = own_limits.split(1, 2)
        projection = direction.expand(len(points), 1, 3) @ points
        correction = projection.clamp(least, most) - projection
        points = torch.addcmul(points, direction[:, None], correction)
    return points.view(images.shape)


def within(images: Tensor, targets: Targets) -> Tensor:
    """Limits the hues, and then draws each pixel that is too dark or too light straight towards the mean color.

    Clipping only one channel would change its hue. The loss magnifies that, so the descent would stall in grain.
    """
    low, high = map(per_image, bounds(targets))
    mean = targets["mean_color"]
    deviation = _within_hues(images, targets["hues"]) - mean
    headroom_above = (high - mean).clamp_min(_LEAST_HEADROOM)
    headroom_below = (low - mean).clamp_max(-_LEAST_HEADROOM)
    headroom = torch.where(deviation > 0, headroom_above, headroom_below)
    overshoot = (deviation / headroom).amax(1, keepdim=True).clamp_min(1)
    return torch.addcdiv(mean, deviation, overshoot)
