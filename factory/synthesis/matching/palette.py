"""The last step: giving a stimulus the histogram or the contrast of a palette, which is usually its original."""

import torch
from torch import Tensor

from factory.synthesis.matching.colors import ColorDistribution, covariance, principal_axes
from factory.synthesis.matching.sorting import ordered, with_levels
from factory.synthesis.targets import per_image

LEVELS = 65535
_CLOSE = 0.02 / 255
_MOST_ROUNDS = 300  # only a picture of pure black and white needs them all


def match(method: str, images: Tensor, palette: Tensor, noise: Tensor) -> Tensor:
    """The result lies on the 16-bit levels that will be stored."""
    if method == "histogram":
        images = with_histogram(images, palette, noise)
    elif method == "contrast":
        images = with_contrast(images, palette)
    return (images.clamp(0, 1) * LEVELS).round() / LEVELS


def with_histogram(images: Tensor, palette: Tensor, noise: Tensor) -> Tensor:
    if images.shape[1] > 1:
        return ColorDistribution(palette).impose(images, noise)
    return with_levels(images, ordered(palette.flatten(2))[0], noise)


def contrast_error(images: Tensor, palette: Tensor) -> Tensor:
    """For each image, the most by which a channel's mean or SD differs from the palette's."""
    sd, mean = torch.std_mean(images, (2, 3))
    wanted_sd, wanted_mean = torch.std_mean(palette, (2, 3))
    return torch.maximum((sd - wanted_sd).abs(), (mean - wanted_mean).abs()).amax(1)


def with_contrast(images: Tensor, palette: Tensor) -> Tensor:
    """A linear map, and then clipping. Clipping takes contrast away, so the map is corrected until none is missing."""
    unclipped = _mapped(images, images, palette)
    for _ in range(_MOST_ROUNDS):
        clipped = unclipped.clamp(0, 1)
        is_off = contrast_error(clipped, palette) > _CLOSE
        if not is_off.any():
            break
        unclipped = torch.where(per_image(is_off), _mapped(unclipped, clipped, palette), unclipped)
    return unclipped.clamp(0, 1)


def _mapped(images: Tensor, measured: Tensor, palette: Tensor) -> Tensor:
    """The images under the linear map that would give `measured` the palette's mean and covariance."""
    sd, mean = torch.std_mean(measured, (2, 3), keepdim=True)
    wanted_sd, wanted_mean = torch.std_mean(palette, (2, 3), keepdim=True)
    if images.shape[1] == 1:
        return wanted_mean + (images - mean) * wanted_sd / sd
    # Of the linear maps from one covariance of colors to another, this one moves the pixels least.
    variances, axes = principal_axes(covariance(measured))
    wanted_variances, wanted_axes = principal_axes(covariance(palette))
    root = axes * variances.sqrt()[:, None]
    inverse_root = axes * (variances + 1e-12).rsqrt()[:, None]
    wanted_root = wanted_axes * wanted_variances.sqrt()[:, None]
    left, _, right = torch.linalg.svd(wanted_root.mT @ root)
    mixing = (wanted_root @ left @ right @ inverse_root.mT).to(images.dtype)
    return wanted_mean + (mixing @ (images - mean).flatten(2)).view(images.shape)
