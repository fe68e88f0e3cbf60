"""The energy model: the luminance model, and the mean squared magnitude of each pyramid band in each window."""

import math

from torch import Tensor

from factory.synthesis.api import Context
from factory.synthesis.geometry.filter_masks import FilterMasks
from factory.synthesis.geometry.gaussian_windows import GaussianPooling
from factory.synthesis.models.broderick.luminance import LuminanceModel, mean_square
from factory.synthesis.models.broderick.setting import Energy
from factory.synthesis.pyramid import steerable
from factory.synthesis.pyramid.filter_bank import FilterBank
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets

_LEAST_ENERGY = 1e-8  # It keeps the gradient of a square root finite. Its root is 1/40 of a gray level.


class EnergyModel(LuminanceModel[Energy]):
    def __init__(self, setting: Energy, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        levels = [_level(frame, scale, setting.orientations) for scale in range(setting.scales)]
        stacks = [level.bands()[: setting.orientations] for level in levels]
        self._bands = FilterBank(FilterMasks(frame, stacks, factor=1 + 0j), like=self.pooling.area_shares)
        self._poolings = [self.pooling]
        self._poolings += [GaussianPooling(self.layout, level.grid, context.device) for level in levels[1:]]

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        """The energies of each scale are (batch, orientation, wedge, ring). Scale 0 is the finest."""
        groups = super().statistics(images)
        for scale, energies in enumerate(self._pooled_energies(images)):
            groups[f"energy_{scale}"] = self._poolings[scale].with_gaps(energies)
        return groups

    def analyze(self, sources: Tensor) -> Targets:
        targets = super().analyze(sources)
        for scale, energies in enumerate(self._pooled_energies(sources)):
            targets[f"amplitude_{scale}"] = _amplitudes(energies)
        return targets

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        """Amplitudes, unlike energies, have errors in the image's units, so faint regions settle as fast as strong."""
        loss = super().loss(images, targets)
        for scale, energies in enumerate(self._pooled_energies(images)):
            errors = _amplitudes(energies) - targets[f"amplitude_{scale}"]
            loss = loss + mean_square(errors, self._poolings[scale])
        return loss

    def _pooled_energies(self, images: Tensor) -> list[Tensor]:
        real_and_imaginary = self._bands(images[:, 0])
        energies = real_and_imaginary.square().sum(1)
        sheets = self._bands.atlas.split(energies)
        return [pooling.means(sheet) for pooling, sheet in zip(self._poolings, sheets, strict=True)]


def _amplitudes(energies: Tensor) -> Tensor:
    return (energies + _LEAST_ENERGY).sqrt()


def _level(frame: Size, scale: int, orientations: int) -> steerable.Level:
    """A screen's sides seldom halve evenly. Any grid that is at least as fine as the exact one samples its bands."""
    nominal_sides = (frame.height / 2**scale, frame.width / 2**scale)
    grid = Size(*(2 * math.ceil(side / 2) for side in nominal_sides))
    return steerable.Level(grid, orientations, has_parents=False, nominal_sides=nominal_sides)
