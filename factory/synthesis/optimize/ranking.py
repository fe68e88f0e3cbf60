"""Histogram matching that a descent can pass through.

An image is given by one key for each pixel: the pixel with the n-th smallest key gets the n-th darkest gray level. So
it has the right histogram whatever the keys are, and the descent moves the keys. Keys have the shape of images, and
sorted levels are (batch, channels, pixels).
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.matching.sorting import stable_sort, with_levels

# Slopes and means are taken over a window of ranks, which reaches this share of the pixels to either side.
_WINDOW_RADIUS = 1 / 128

# These three are shares of the SD of the gray levels.
_WIDEST_ROUNDING_GAP = 1 / 8  # levels that lie further apart are tones of the picture, and no effect of rounding
_SMALLEST_RISE = 0.004  # where the levels rise by less over a window, they count as one tone
_RAMP_HEIGHT = 0.2


def spread_levels(channel: Tensor) -> Tensor:
    """The sorted levels of one channel with their rounding undone: the pixels of a level are spread evenly around it.

    Steps of 1/255 would make the loss too rough to descend. The darkest and the lightest level stay as they are.
    """
    ascending, _ = stable_sort(channel.flatten())
    levels, level_of_pixel, counts = ascending.unique_consecutive(return_inverse=True, return_counts=True)

    gaps = functional.pad(levels.diff(), (1, 1))
    nearest_gaps = torch.minimum(gaps[:-1], gaps[1:])
    widths = torch.where(nearest_gaps < _WIDEST_ROUNDING_GAP * channel.std(), nearest_gaps, 0)

    first_ranks = counts.cumsum(0) - counts
    rank_in_level = torch.arange(len(ascending), device=channel.device) - first_ranks[level_of_pixel]
    offsets = (rank_in_level + 0.5) / counts[level_of_pixel] - 0.5  # from -0.5 to 0.5
    return levels[level_of_pixel] + widths[level_of_pixel] * offsets


def movable_share(levels: Tensor) -> Tensor:
    """For each image, the share of its pixels whose gray level follows a small change of rank."""
    is_movable = _rise(levels) > _SMALLEST_RISE * levels.std(2, keepdim=True)
    return is_movable.float().mean((1, 2))


def keys_of(images: Tensor, noise: Tensor) -> Tensor:
    """Keys in the order of the pixels' values. A ramp over the ranks parts equal pixels, such as those at a bound."""
    height, width = images.shape[2:]
    unit_ramp = torch.linspace(-0.5, 0.5, height * width, device=images.device)
    ramp = _RAMP_HEIGHT * images.std((2, 3))[..., None] * unit_ramp
    return images + with_levels(images, ramp, noise)


class ByRank:
    """Turns keys into images with these sorted levels."""

    def __init__(self, levels: Tensor) -> None:
        self.levels = levels
        self.level_rise = _rise(levels)
        self.window_sizes = _window_sums(torch.ones_like(levels[:1, :1]))  # smaller towards both ends

    def __call__(self, keys: Tensor) -> Tensor:
        return _AssignByRank.apply(keys.flatten(2), self).view(keys.shape)


class _AssignByRank(torch.autograd.Function):
    """The true gradient is zero until two keys swap. This gives that of a smooth curve from the keys to the levels."""

    @staticmethod
    def forward(ctx: Any, keys: Tensor, by_rank: ByRank) -> Tensor:
        ctx.by_rank = by_rank
        ctx.sorted_keys, ctx.order = stable_sort(keys)
        return torch.empty_like(by_rank.levels).scatter_(2, ctx.order, by_rank.levels)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        sorted_gradient = gradients[0].gather(2, ctx.order)
        # Neighbors in rank that move together keep their ranks, so their mean gradient is subtracted.
        centered = torch.addcdiv(sorted_gradient, _window_sums(sorted_gradient), ctx.by_rank.window_sizes, value=-1)
        slope = ctx.by_rank.level_rise / _rise(ctx.sorted_keys).clamp_min_(1e-9)
        key_gradient = sorted_gradient.scatter_(2, ctx.order, centered.mul_(slope))  # it reuses the memory
        return key_gradient, None


def _rise(values: Tensor) -> Tensor:
    """For each rank, how much `values` grow from one end of its window to the other."""
    radius = max(2, int(_WINDOW_RADIUS * values.shape[-1]))
    before = values[..., :1].expand(*values.shape[:-1], radius)
    after = values[..., -1:].expand(*values.shape[:-1], radius)
    padded = torch.cat([before, values, after], -1)
    return padded[..., 2 * radius :] - padded[..., : -2 * radius]


def _window_sums(values: Tensor) -> Tensor:
    return _rise(values.cumsum(2))
