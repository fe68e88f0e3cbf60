"""Histogram matching that a descent can pass through.

An image is given by one key for each pixel: the pixel with the n-th smallest key gets the n-th darkest gray level.
Keys have the shape of images, and sorted levels are (batch, channels, pixels).
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.matching.sorting import ordered, with_levels

_REACH = 1 / 128  # share of the pixels, on either side in rank, over which slopes and means are taken
# The rest are shares of the gray levels' SD.
_WIDEST_GAP = 1 / 8  # levels further apart are tones of the picture, and no effect of rounding
_LEAST_RISE = 0.004
_RAMP = 0.2


def spread_levels(source: Tensor) -> Tensor:
    """The sorted levels of one channel, with its rounding undone: each is spread evenly around its value.

    Steps of 1/255 would make the loss too rough to descend. The darkest and the lightest level stay as they are.
    """
    values, which, counts = ordered(source.flatten())[0].unique_consecutive(return_inverse=True, return_counts=True)
    gaps = functional.pad(values.diff(), (1, 1))
    widths = torch.minimum(gaps[:-1], gaps[1:])
    widths = widths * (widths < _WIDEST_GAP * source.std())
    places = torch.arange(len(which), device=source.device) - (counts.cumsum(0) - counts)[which]
    return values[which] + widths[which] * ((places + 0.5) / counts[which] - 0.5)


def _rise(values: Tensor) -> Tensor:
    """For each rank, how much `values` grow over the ranks around it."""
    reach = max(2, int(_REACH * values.shape[-1]))
    first, last = (end.expand(*values.shape[:-1], reach) for end in (values[..., :1], values[..., -1:]))
    padded = torch.cat([first, values, last], -1)
    return padded[..., 2 * reach :] - padded[..., : -2 * reach]


def movable_share(levels: Tensor) -> Tensor:
    """The share of pixels whose gray level follows a small change of rank."""
    return (_rise(levels) > _LEAST_RISE * levels.std(2, keepdim=True)).float().mean((1, 2))


def keys_of(images: Tensor, noise: Tensor) -> Tensor:
    """Keys in the order of the pixels. A ramp over the ranks parts those that are equal, as at a bound."""
    ramp = torch.linspace(-0.5, 0.5, images[0, 0].numel(), device=images.device)
    return images + with_levels(images, _RAMP * images.std((2, 3))[..., None] * ramp, noise)


class ByRank:
    """Turns keys into images with these levels."""

    def __init__(self, levels: Tensor) -> None:
        self.levels, self.rise = levels, _rise(levels)
        self.neighbors = _rise(torch.ones_like(levels[:1, :1]).cumsum(2))  # fewer at both ends

    def __call__(self, keys: Tensor) -> Tensor:
        return _HandOut.apply(keys.flatten(2), self).view(keys.shape)


class _HandOut(torch.autograd.Function):
    """The true gradient is zero between swaps. This is that of a smooth curve from the keys to the levels."""

    @staticmethod
    def forward(ctx: Any, keys: Tensor, ranking: ByRank) -> Tensor:
        ctx.ranking, (ctx.ascending, ctx.order) = ranking, ordered(keys)
        return torch.empty_like(ranking.levels).scatter_(2, ctx.order, ranking.levels)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        pull = gradients[0].gather(2, ctx.order)
        # Neighbors in rank that move together keep their ranks, so what they share has no effect.
        own = torch.addcdiv(pull, _rise(pull.cumsum(2)), ctx.ranking.neighbors, value=-1)
        slope = ctx.ranking.rise / _rise(ctx.ascending).clamp_min_(1e-9)
        return pull.scatter_(2, ctx.order, own.mul_(slope)), None
