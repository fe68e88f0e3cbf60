"""The last step: giving a stimulus its original's histogram or contrast. Each channel is matched by itself."""

import numpy as np
import torch
from torch import Tensor

from factory.synthesis import kernels

LEVELS = 65535


def match(method: str, images: Tensor, originals: Tensor, noise: Tensor) -> Tensor:
    """The result lies on the 16-bit levels that will be stored."""
    if method == "histogram":
        images = with_levels(images, ordered(originals.flatten(2))[0], noise)
    elif method == "contrast":
        sd, mean = torch.std_mean(images, (2, 3), keepdim=True)
        wanted_sd, wanted_mean = torch.std_mean(originals, (2, 3), keepdim=True)
        images = wanted_mean + (images - mean) * wanted_sd / sd
    return (images.clamp(0, 1) * LEVELS).round() / LEVELS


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
