"""The last step: giving a stimulus the histogram or the contrast of a palette, which is usually its original."""

import torch
from torch import Tensor

from factory.synthesis.colors import ColorDistribution, covariance, principal_axes
from factory.synthesis.sorting import ordered, with_levels

LEVELS = 65535


def match(method: str, images: Tensor, palette: Tensor, noise: Tensor) -> Tensor:
    """The result lies on the 16-bit levels that will be stored."""
    if method == "histogram":
        images = with_histogram(images, palette, noise)
    elif method == "contrast":
        images = _with_contrast(images, palette)
    return (images.clamp(0, 1) * LEVELS).round() / LEVELS


def with_histogram(images: Tensor, palette: Tensor, noise: Tensor) -> Tensor:
    if images.shape[1] > 1:
        return ColorDistribution(palette).impose(images, noise)
    return with_levels(images, ordered(palette.flatten(2))[0], noise)


def _with_contrast(images: Tensor, palette: Tensor) -> Tensor:
    sd, mean = torch.std_mean(images, (2, 3), keepdim=True)
    wanted_sd, wanted_mean = torch.std_mean(palette, (2, 3), keepdim=True)
    if images.shape[1] == 1:
        return wanted_mean + (images - mean) * wanted_sd / sd
    # Of the linear maps from one covariance of colors to another, this one moves the pixels least.
    (own, own_axes), (wanted, axes) = principal_axes(covariance(images)), principal_axes(covariance(palette))
    root, inverse_root = axes * wanted.sqrt()[:, None], own_axes * (own + 1e-12).rsqrt()[:, None]
    left, _, right = torch.linalg.svd(root.mT @ (own_axes * own.sqrt()[:, None]))
    mixing = (root @ left @ right @ inverse_root.mT).to(images.dtype)
    return wanted_mean + (mixing @ (images - mean).flatten(2)).view(images.shape)
