"""The last step: giving a stimulus the histogram or the contrast of a palette, which is usually its original.

Images and palettes are (batch, channels, height, width) in 0..1.
"""

import torch
from torch import Tensor

from factory.synthesis.matching.colors import ColorDistribution, covariance, principal_axes
from factory.synthesis.matching.sorting import stable_sort, with_levels
from factory.synthesis.targets import per_image

WHITE = 65535  # in the 16-bit files that are stored
_CONTRAST_TOLERANCE = 0.02 / 255
_MOST_ROUNDS = 300  # only a picture of pure black and white needs them all


def match(method: str, images: Tensor, palette: Tensor, noise: Tensor) -> Tensor:
    """Matches the "histogram", the "contrast" or "none", and rounds to the 16-bit levels that will be stored."""
    if method == "histogram":
        images = with_histogram(images, palette, noise)
    elif method == "contrast":
        images = with_contrast(images, palette)
    return (images.clamp(0, 1) * WHITE).round() / WHITE


def with_histogram(images: Tensor, palette: Tensor, noise: Tensor) -> Tensor:
    """Gives images the histogram of a palette with as many pixels. The noise decides the order of equal pixels."""
    if images.shape[1] > 1:
        return ColorDistribution(palette).impose(images, noise)
    sorted_levels, _ = stable_sort(palette.flatten(2))
    return with_levels(images, sorted_levels, noise)


def with_contrast(images: Tensor, palette: Tensor) -> Tensor:
    """Gives images the palette's mean and SD, or in color its covariance, by a linear map followed by clipping.

    Clipping takes contrast away, so the map is corrected until none is missing.
    """
    unclipped = _map_linearly(images, measured=images, palette=palette)
    for _ in range(_MOST_ROUNDS):
        clipped = unclipped.clamp(0, 1)
        is_off = contrast_error(clipped, palette) > _CONTRAST_TOLERANCE
        if not is_off.any():
            break
        corrected = _map_linearly(unclipped, measured=clipped, palette=palette)
        unclipped = torch.where(per_image(is_off), corrected, unclipped)
    return unclipped.clamp(0, 1)


def contrast_error(images: Tensor, palette: Tensor) -> Tensor:
    """For each image, the most by which a channel's mean or SD differs from the palette's."""
    sd, mean = torch.std_mean(images, (2, 3))
    target_sd, target_mean = torch.std_mean(palette, (2, 3))
    return torch.maximum((sd - target_sd).abs(), (mean - target_mean).abs()).amax(1)


def is_black_or_white(images: Tensor) -> Tensor:
    """For each value, whether it is at an end of the range, where clipping leaves it."""
    return (images <= 0) | (images >= 1)


def evenly_spaced_ranks(count: int, pixel_count: int, device: torch.device) -> Tensor:
    """The ranks at the middles of `count` equal parts of that many sorted pixels."""
    return (2 * torch.arange(count, device=device) + 1) * pixel_count // (2 * count)


def _map_linearly(images: Tensor, measured: Tensor, palette: Tensor) -> Tensor:
    """Applies to `images` the linear map that would give `measured` the palette's mean and covariance."""
    sd, mean = torch.std_mean(measured, (2, 3), keepdim=True)
    target_sd, target_mean = torch.std_mean(palette, (2, 3), keepdim=True)
    if images.shape[1] == 1:
        return target_mean + (images - mean) * target_sd / sd
    mixing = _color_mixing(covariance(measured), covariance(palette)).to(images.dtype)
    return target_mean + (mixing @ (images - mean).flatten(2)).view(images.shape)


def _color_mixing(present: Tensor, target: Tensor) -> Tensor:
    """Of all (batch, 3, 3) maps from the present covariance to the target, the one that moves the pixels least."""
    variances, axes = principal_axes(present)
    root = axes * variances.sqrt()[:, None]
    inverse_root = axes * (variances + 1e-12).rsqrt()[:, None]
    target_variances, target_axes = principal_axes(target)
    target_root = target_axes * target_variances.sqrt()[:, None]
    # The map whitens, rotates and colors again. Any rotation would do, and `left @ right` is the Procrustes one.
    left, _, right = torch.linalg.svd(target_root.mT @ root)
    return target_root @ left @ right @ inverse_root.mT
