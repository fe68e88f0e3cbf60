"""The last step: giving a stimulus its original's histogram or contrast. Each channel is matched by itself."""

import torch
from torch import Tensor

LEVELS = 65535


def match(method: str, images: Tensor, originals: Tensor, noise: Tensor) -> Tensor:
    """The result lies on the 16-bit levels that will be stored."""
    if method == "histogram":
        images = with_levels(images, originals.flatten(2).sort(dim=2).values, noise)
    elif method == "contrast":
        sd, mean = torch.std_mean(images, (2, 3), keepdim=True)
        wanted_sd, wanted_mean = torch.std_mean(originals, (2, 3), keepdim=True)
        images = wanted_mean + (images - mean) * wanted_sd / sd
    return (images.clamp(0, 1) * LEVELS).round() / LEVELS


def with_levels(images: Tensor, levels: Tensor, noise: Tensor) -> Tensor:
    """Hands out the sorted (batch, channels, pixels) `levels` in the order of the pixels' values.

    Ties, as among clipped pixels, are broken by the noise. Their order in the image would draw a gradient.
    """
    shuffled = noise.flatten(2).argsort(dim=2, stable=True)
    ranks = shuffled.gather(2, images.flatten(2).gather(2, shuffled).argsort(dim=2, stable=True))
    return torch.empty_like(levels).scatter_(2, ranks, levels).view(images.shape)
