"""The texture model of Portilla & Simoncelli (2000)."""

import numpy as np
import torch
from torch import Tensor

from factory.synthesis import pyramid
from factory.synthesis.lbfgs import Descent, Lbfgs, Progress
from factory.synthesis.models.base import Context, Model, Targets, bounds, pixel_range
from factory.synthesis.parameters import Size
from factory.synthesis.pooled_loss import PooledLoss, Weighting
from factory.synthesis.pooled_statistics import PooledStatistics
from factory.synthesis.settings.textures import PortillaSimoncelli
from factory.synthesis.whitening import SamplingWhitening
from factory.synthesis.windows import Window

_WEIGHTING = Weighting(
    floor=1e-3,
    lag_whitening=SamplingWhitening(ridge=0.1),
    band_ridge=0.1,
    mean=0.05,  # one coefficient carries the mean, so more weight would make it the stiffest direction
    magnitude_mean=0.5,
    variance=1,
    skew=3,
    kurtosis=2,
    low_residual=0.1,
    lags=3,
    magnitude_lags=2,
    parents=5,
)
_RANGE_WEIGHT = 0.02
_HISTORY = 30


class TextureModel(Model[PortillaSimoncelli]):
    def __init__(self, setting: PortillaSimoncelli, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        grids = [(frame.height >> level, frame.width >> level) for level in range(setting.scales + 1)]
        whole = torch.ones(1, device=context.device)
        self.statistics = PooledStatistics(setting, frame, [[Window(0, 0, np.ones(grid))] for grid in grids], whole)
        self._distance = PooledLoss(_WEIGHTING, whole, setting.orientations)

    def analyze(self, sources: Tensor) -> Targets:
        targets = self._distance.targets(self.statistics(sources, highpass_lags=False))
        # A band has a quarter of the coefficients of the next finer one, and so four times the power in each.
        filters = {"preconditioner": self._band_variances(targets, 1), "power": self._band_variances(targets, 4)}
        return targets | pixel_range(sources) | filters

    def _band_variances(self, targets: Targets, growth: float) -> Tensor:
        """A filter that weights each band by the variance that the statistics ask of it, times `growth` per level."""
        levels = self.statistics.levels
        gain = targets[f"lowpass{len(levels) - 1}.scale"] * levels[-1].low ** 2
        for index in reversed(range(len(levels) - 1)):
            power = (targets[f"phases{index}.scale"][:, 0, :, None, None] * levels[index].band_power).sum(1)
            gain = growth * pyramid.double(gain) + power + power.flip(1, 2).roll((1, 1), (1, 2))
        gain = gain + targets["highpass0.scale"] * levels[0].high ** 2
        return gain[..., : self.frame.width // 2 + 1]

    def _filtered(self, images: Tensor, gain: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(images) * gain, self.frame)

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        flat = images.flatten(1)
        ends = (flat.min(1).values - targets["darkest"]) ** 2 + (flat.max(1).values - targets["lightest"]) ** 2
        distance = self._distance(self.statistics(images, highpass_lags=False), targets)
        return distance + _RANGE_WEIGHT * ends / targets["pixels0.scale"].flatten()

    def synthesize(self, noise: Tensor, targets: Targets, progress: Progress) -> Descent:
        shaped = self._filtered(noise, targets["power"].sqrt())
        sd, mean = torch.std_mean(shaped, (1, 2), keepdim=True)
        return Lbfgs(
            lambda images: self.loss(images, targets),
            targets["pixels0.mean"] + targets["pixels0.variance"].sqrt() * (shaped - mean) / sd,
            bounds(targets),
            self.setting.iterations,
            lambda gradient: self._filtered(gradient, targets["preconditioner"]),
            _HISTORY,
        ).run(progress)
