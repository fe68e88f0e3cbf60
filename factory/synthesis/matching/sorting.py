"""Sorting, and handing out sorted values."""

import numpy as np
import torch
from torch import Tensor

from factory.synthesis import kernels


def ordered(values: Tensor) -> tuple[Tensor, Tensor]:
    """A stable sort along the last axis: the sorted values, and where each came from."""
    if not kernels.can_take(values):
        ascending, order = values.sort(dim=-1, stable=True)
        return ascending, order
    # NumPy sorts integers with vector instructions, ten times as fast. So each value becomes the upper half of an
    # integer that sorts as it does, and its place the lower half. Adding zero makes -0 equal to 0.
    bits = (values.detach() + 0).numpy().view(np.int32)
    packed = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).astype(np.int64)
    packed <<= 32
    packed |= np.arange(values.shape[-1])
    packed.sort()
    packed &= 0xFFFFFFFF
    order = torch.from_numpy(packed)
    return values.gather(-1, order), order


def with_levels(images: Tensor, levels: Tensor, noise: Tensor) -> Tensor:
    """Hands out the sorted (batch, channels, pixels) `levels` in the order of the pixels' values.

    Ties, as among clipped pixels, are broken by the noise. Their order in the image would draw a gradient.
    """
    _, shuffled = ordered(noise.flatten(2))
    ranks = shuffled.gather(2, ordered(images.flatten(2).gather(2, shuffled))[1])
    return torch.empty_like(levels).scatter_(2, ranks, levels).view(images.shape)
