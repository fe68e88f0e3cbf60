"""Textures that match Gram matrices, with or without the Fourier amplitudes."""

from dataclasses import replace

import torch
from torch import Tensor

from factory.synthesis.api import Context, StatisticsModel
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.matching import scrambling
from factory.synthesis.models.gram.cells import Cell, InCells, cells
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

_LAYER_WEIGHT = 1e9 / 4  # Gatys et al. weight each layer by 1e9, and divide its squared error by 4 N².

# A descent has failed if it ends above this share of the starting noise's loss. A short one is unfinished on purpose.
_FAILED_SHARE = 0.25
_LEAST_JUDGED_ITERATIONS = 100

# With the amplitudes pinned the descent is slow, so a long history pays, and reordering the pixels soon stalls.
_SPECTRUM_HISTORY = 100
_SPECTRUM_RANKED_SHARE = 1 / 6


class GramModel[GramT: GramTexture](StatisticsModel[GramT]):
    has_convolutions = True
    takes_half_precision = True

    def __init__(self, setting: GramT, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        self._network = context.shared(Vgg)
        self._layers = setting.matched_layers()
        self._grids: dict[str, list[Cell]] = {}
        if setting.cells_across() > 1:
            for layer in self._layers:
                self._grids[layer] = cells(frame, setting.cells_across(), setting.network, layer, context.device)

    def _padding(self, is_source: bool) -> Padding:
        """A borderless stimulus wraps around. Its source does not, so that is mirrored instead."""
        if not self.setting.is_borderless:
            return "zeros"
        return "reflect" if is_source else "circular"

    def _features(self, images: Tensor, is_source: bool) -> dict[str, tuple[Tensor, ...]]:
        """For each layer, the features within each cell. Without a grid, the whole layer is the only cell."""
        outputs = self._network.features(images, self._layers, self.setting.pooling, self._padding(is_source))
        features = {}
        for layer, output in zip(self._layers, outputs, strict=True):
            features[layer] = InCells.apply(output, self._grids[layer]) if self._grids else (output,)
        return features

    def _matrices(self, images: Tensor) -> dict[str, Tensor]:
        """For each layer, Gram matrices of shape (batch, cells, filters, filters)."""
        matrices = {}
        for layer, cell_features in self._features(images, is_source=True).items():
            matrices[layer] = torch.stack([gram_matrix(features) for features in cell_features], 1)
        return matrices

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        """The matrices are symmetric, so only their upper triangles count."""
        triangles = {}
        for layer, matrices in self._matrices(images).items():
            rows, columns = torch.triu_indices(*matrices.shape[2:])
            triangles[layer] = matrices[:, :, rows, columns]
        return triangles

    def analyze(self, sources: Tensor) -> Targets:
        blend = Blend(self.setting, sources, self.context.weights)
        return blend.mean_of(self._targets) | blend.levels(self.output)

    def _targets(self, sources: Tensor) -> Targets:
        return self._matrices(sources)

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        distances = []
        for layer, cell_features in self._features(images, is_source=False).items():
            for cell, features in enumerate(cell_features):
                distances.append(GramDistance.apply(features, targets[layer][:, cell]))
        cell_count = self.setting.cells_across() ** 2
        return _LAYER_WEIGHT / cell_count * torch.stack(distances).sum(0)

    def fault(self, attempt: Attempt) -> str | None:
        if self.setting.iterations < _LEAST_JUDGED_ITERATIONS:
            return None
        return missed_statistics(attempt, attempt.stored_loss, _FAILED_SHARE)


class SpectrumModel(GramModel[Powerspec]):
    """Adds the spectrum constraint of Liu, Gousseau & Xia (2016)."""

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        return super().statistics(images) | {"amplitudes": torch.fft.rfft2(images).abs()}

    def _targets(self, sources: Tensor) -> Targets:
        return super()._targets(sources) | {"amplitudes": scrambling.amplitudes(sources)}

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        # The nearest image with the source's amplitudes: moving it does not change the distance to first order.
        nearest = scrambling.nearest_with(targets["amplitudes"], images.detach())
        spectrum_loss = (255 * (images - nearest)).square().mean((1, 2, 3))
        gram_loss = super().loss(images, targets) / len(self._layers)
        return gram_loss + self.setting.beta / 2 * spectrum_loss

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        problem = recipes.from_gray_noise(self.descent_loss(targets), noise, targets)
        if self.setting.holds_histogram():
            problem = replace(problem, history=_SPECTRUM_HISTORY)
        backend = self.context.backend
        iterations = self.setting.iterations
        return recipes.descend(
            backend, problem, iterations, noise, targets, progress, ranked_share=_SPECTRUM_RANKED_SHARE
        )
