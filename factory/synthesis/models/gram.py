"""CNN textures: Gatys, Ecker & Bethge (2015) and Liu, Gousseau & Xia (2016), as used by Wallis et al. (2017)."""

from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from factory.synthesis import recipes
from factory.synthesis.lbfgs import Descent, Progress
from factory.synthesis.models.base import Model, Targets, bounds
from factory.synthesis.settings.textures import Gram, Powerspec

GramT = TypeVar("GramT", bound=Gram)
_LAYER_WEIGHT = 1e9
_START_CONTRAST = 0.1  # the noise's SD over the range of gray levels


def starting_images(noise: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return ((low + high) / 2)[:, None, None] + _START_CONTRAST * (high - low)[:, None, None] * noise


def _by_position(features: Tensor) -> Tensor:
    return features.flatten(2).mT


def _gram(features: Tensor) -> Tensor:
    rows = _by_position(features)
    return torch.bmm(rows.mT, rows) / rows.shape[1]


class _GramDistance(torch.autograd.Function):
    """‖G - target‖² / (4 N²). G is symmetric, so the gradient takes one product where autograd would take two."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, target: Tensor) -> Tensor:
        error = _gram(features) - target
        ctx.save_for_backward(features, error)
        return error.square().mean((1, 2)) / 4

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        features, error = ctx.saved_tensors
        batch, channels, height, width = features.shape
        weights = error * (gradients[0] / (channels**2 * height * width))[:, None, None]
        return torch.bmm(_by_position(features), weights).view(batch, height, width, -1).permute(0, 3, 1, 2), None


class GramModel(Model[GramT], Generic[GramT]):
    def _features(self, images: Tensor) -> dict[str, Tensor]:
        layers = self.setting.layers
        return dict(zip(layers, self.context.network.features(images, layers, self.setting.pooling), strict=True))

    def analyze(self, sources: Tensor) -> Targets:
        grams = {layer: _gram(output) for layer, output in self._features(sources).items()}
        return grams | recipes.gray_levels(self.setting, sources)

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        terms = [_GramDistance.apply(output, targets[layer]) for layer, output in self._features(images).items()]
        return _LAYER_WEIGHT * torch.stack(terms).sum(0)

    def synthesize(self, noise: Tensor, targets: Targets, progress: Progress) -> Descent:
        start = starting_images(noise, *bounds(targets))
        return recipes.descend(
            lambda images: self.loss(images, targets), start, noise, targets, self.setting.iterations, progress
        )


class SpectrumModel(GramModel[Powerspec]):
    def analyze(self, sources: Tensor) -> Targets:
        return super().analyze(sources) | {"amplitudes": torch.fft.rfft2(sources).abs()}

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        # The nearest image with the source's amplitudes: moving it does not change the distance to first order.
        phases = torch.fft.rfft2(images.detach()).angle()
        nearest = torch.fft.irfft2(torch.polar(targets["amplitudes"], phases), images.shape[1:])
        spectrum = (255 * (images - nearest)).square().mean((1, 2))
        return super().loss(images, targets) / len(self.setting.layers) + self.setting.beta / 2 * spectrum
