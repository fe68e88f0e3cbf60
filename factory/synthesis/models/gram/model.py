"""Textures that match Gram matrices, with or without the Fourier amplitudes."""

from dataclasses import replace

import torch
from torch import Tensor

from factory.synthesis.api import Context, StatisticsModel
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.matching import scrambling
from factory.synthesis.models.gram.cells import InCells, cells
from factory.synthesis.models.gram.matrices import GramDistance, gram_matrix
from factory.synthesis.models.gram.setting import GramTexture, Powerspec
from factory.synthesis.networks.convolution import Padding
from factory.synthesis.networks.vgg import Vgg
from factory.synthesis.optimize import recipes
from factory.synthesis.optimize.blended_targets import Blend
from factory.synthesis.optimize.lbfgs import Descent
from factory.synthesis.quality.faults import Attempt, missed_statistics
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets

_LAYER_WEIGHT = 1e9 / 4
_JUDGED_FROM = 100  # iterations
_FAILED_SHARE = 0.25  # of the loss of the starting noise
# With the amplitudes pinned the descent is slow, so a long history pays, and reordering the pixels soon stalls.
_SPECTRUM_HISTORY, _SPECTRUM_RANKED_SHARE = 100, 1 / 6


class GramModel[GramT: GramTexture](StatisticsModel[GramT]):
    has_convolutions = True
    takes_half_precision = True

    def __init__(self, setting: GramT, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        self._network, self._layers, count = context.shared(Vgg), setting.matched_layers(), setting.cells_across()
        gridded = self._layers if count > 1 else ()
        self._grids = {layer: cells(frame, count, setting.network, layer, context.device) for layer in gridded}

    def _features(self, images: Tensor, is_source: bool = False) -> dict[str, tuple[Tensor, ...]]:
        """For each layer, those of each cell."""
        padding: Padding = "zeros" if not self.setting.is_borderless else "reflect" if is_source else "circular"
        features = self._network.features(images, self._layers, self.setting.pooling, padding)
        outputs = zip(self._layers, features, strict=True)
        return {name: InCells.apply(one, self._grids[name]) if self._grids else (one,) for name, one in outputs}

    def _matrices(self, images: Tensor) -> dict[str, Tensor]:
        """For each layer, (batch, cells, filters, filters)."""
        features = self._features(images, is_source=True)
        return {name: torch.stack(list(map(gram_matrix, parts)), 1) for name, parts in features.items()}

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        """The matrices are symmetric, so only their upper triangles count."""
        matrices = self._matrices(images)
        return {name: one[:, :, *torch.triu_indices(*one.shape[2:])] for name, one in matrices.items()}

    def analyze(self, sources: Tensor) -> Targets:
        blend = Blend(self.setting, sources, self.context.weights)
        return blend.mean_of(self._targets) | blend.levels(self.output)

    def _targets(self, sources: Tensor) -> Targets:
        return self._matrices(sources)

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        terms = [
            GramDistance.apply(part, targets[name][:, cell])
            for name, parts in self._features(images).items()
            for cell, part in enumerate(parts)
        ]
        return _LAYER_WEIGHT / self.setting.cells_across() ** 2 * torch.stack(terms).sum(0)

    def fault(self, attempt: Attempt) -> str | None:
        if self.setting.iterations < _JUDGED_FROM:  # a shorter run is unfinished on purpose
            return None
        return missed_statistics(attempt, attempt.stored_loss, _FAILED_SHARE)


class SpectrumModel(GramModel[Powerspec]):
    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        return super().statistics(images) | {"amplitudes": torch.fft.rfft2(images).abs()}

    def _targets(self, sources: Tensor) -> Targets:
        return super()._targets(sources) | {"amplitudes": scrambling.amplitudes(sources)}

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        # The nearest image with the source's amplitudes: moving it does not change the distance to first order.
        nearest = scrambling.nearest_with(targets["amplitudes"], images.detach())
        spectrum = (255 * (images - nearest)).square().mean((1, 2, 3))
        return super().loss(images, targets) / len(self._layers) + self.setting.beta / 2 * spectrum

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        problem = recipes.from_gray_noise(self.descent_loss(targets), noise, targets)
        if self.setting.holds_histogram():
            problem = replace(problem, history=_SPECTRUM_HISTORY)
        backend, iterations = self.context.backend, self.setting.iterations
        return recipes.descend(
            backend, problem, iterations, noise, targets, progress, ranked_share=_SPECTRUM_RANKED_SHARE
        )
