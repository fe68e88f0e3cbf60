"""Sorting, and giving values new ones in the same order."""

import torch
from torch import Tensor

from factory.synthesis import kernels


def plain_sort(values: Tensor) -> tuple[Tensor, Tensor]:
    ascending, order = values.sort(dim=-1, stable=True)
    return ascending, order


def stable_sort(values: Tensor) -> tuple[Tensor, Tensor]:
    """A stable sort along the last axis. Returns the sorted values, and the index that each had."""
    if kernels.can_take(values):
        return kernels.stable_sort(values)
    return plain_sort(values)


def assign_by_rank(values: Tensor, ascending: Tensor) -> Tensor:
    """Replaces the k-th smallest of the `values` by the k-th of `ascending`, along the last axis."""
    _, order = stable_sort(values.detach())
    return torch.empty_like(ascending).scatter_(-1, order, ascending)


def with_levels(images: Tensor, levels: Tensor, noise: Tensor) -> Tensor:
    """Gives the pixels the sorted (batch, channels, pixels) `levels`, in the order of their own values.

    Ties, as among clipped pixels, are broken by the noise. Their order in the image would draw a gradient.
    """
    _, shuffle = stable_sort(noise.flatten(2))
    _, order_of_shuffled = stable_sort(images.flatten(2).gather(2, shuffle))
    order = shuffle.gather(2, order_of_shuffled)
    return torch.empty_like(levels).scatter_(2, order, levels).view(images.shape)
