"""The losses on which the decoder is trained. Each is one number for a whole batch."""

import torch
from torch import Tensor

from factory.synthesis.models.neurofovea.decoder import GRAY

STYLE_LAYERS = ("relu1_1", "relu2_1", "relu3_1", "relu4_1")


def pixel_loss(decoded: Tensor, images: Tensor) -> Tensor:
    """The mean luminance counts little, as the model restores it. Fine detail and a clean background count extra."""
    error = decoded - images
    edges = _rms(error.diff(dim=2)) + _rms(error.diff(dim=3))
    on_background = torch.where(images == GRAY, error, 0).abs().mean((1, 2, 3))
    without_mean = _rms(error - error.mean((2, 3), keepdim=True))
    return (without_mean + 0.3 * _rms(error) + edges + on_background).mean()


def relative_error(values: Tensor, target: Tensor) -> Tensor:
    return (_rms(values - target) / (_rms(target) + 0.5)).mean()


def style_of(layers: list[Tensor]) -> Tensor:
    """The mean and SD of every channel of these layers, as (batch, values), scaled so that each layer counts alike."""
    parts = []
    for layer in layers:
        mean = layer.mean((2, 3))
        variance = layer.square().mean((2, 3)) - mean**2
        sd = variance.clamp_min(1e-4).sqrt()
        scale = (512 / layer.shape[1]) ** 0.5
        parts += [mean * scale, sd * scale]
    return torch.cat(parts, 1)


def _rms(values: Tensor) -> Tensor:
    """For each member of the batch. The floor keeps the gradient finite at zero."""
    return (values.square().flatten(1).mean(1) + 1e-6).sqrt()
