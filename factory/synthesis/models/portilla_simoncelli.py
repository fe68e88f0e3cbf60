"""The texture model of Portilla & Simoncelli (2000)."""

import numpy as np
import torch
from torch import Tensor

from factory.synthesis import pyramid
from factory.synthesis.declarations import PortillaSimoncelli
from factory.synthesis.lbfgs import Descent, Lbfgs, Progress
from factory.synthesis.models.base import Context, Model, Targets, bounds, pixel_range
from factory.synthesis.parameters import Size
from factory.synthesis.pooled_loss import PooledLoss, Weighting
from factory.synthesis.pooled_statistics import PooledStatistics
from factory.synthesis.windows import Window

WEIGHTING = Weighting(
    floor=1e-3,
    lag_ridge=0.03,
    band_ridge=0.1,
    mean=10,
    magnitude_mean=3,
    variance=3,
    skew=1,
    kurtosis=0.3,
    low_residual=1,
    lags=1,
    magnitude_lags=0.17,
    parents=1,
)
_HISTORY = 30
X = dict(grow=1, high=1, start=1, low=1)


class TextureModel(Model[PortillaSimoncelli]):
    def __init__(self, setting: PortillaSimoncelli, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        grids = [(frame.height >> level, frame.width >> level) for level in range(setting.scales + 1)]
        whole = torch.ones(1, device=context.device)
        self.statistics = PooledStatistics(setting, frame, [[Window(0, 0, np.ones(grid))] for grid in grids], whole)
        self._distance = PooledLoss(WEIGHTING, whole, setting.orientations)

    def analyze(self, sources: Tensor) -> Targets:
        targets = self._distance.targets(self.statistics(sources, highpass_lags=False))
        filters = {
            "preconditioner": self._band_variances(targets, X["grow"]),
            "power": self._band_variances(targets, 4),
        }
        return targets | pixel_range(sources) | filters

    def _band_variances(self, targets: Targets, growth: float) -> Tensor:
        """A filter that gives each band the variance that the statistics ask of it."""
        levels = self.statistics.levels
        gain = X["low"] * targets[f"lowpass{len(levels) - 1}.scale"] * levels[-1].low ** 2
        for index in reversed(range(len(levels) - 1)):
            power = (targets[f"phases{index}.scale"][:, 0, :, None, None] * levels[index].band_power).sum(1)
            gain = growth * pyramid.double(gain) + (power + power.flip(1, 2).roll((1, 1), (1, 2)))
        gain = gain + X["high"] * targets["highpass0.scale"] * levels[0].high ** 2
        return gain[..., : self.frame.width // 2 + 1]

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        return self._distance(self.statistics(images, highpass_lags=False), targets)

    def synthesize(self, noise: Tensor, targets: Targets, progress: Progress) -> Descent:
        def precondition(gradient: Tensor) -> Tensor:
            return torch.fft.irfft2(torch.fft.rfft2(gradient) * targets["preconditioner"], self.frame)

        shaped = torch.fft.irfft2(torch.fft.rfft2(noise) * targets["power"].sqrt(), self.frame)
        sd, mean = torch.std_mean(shaped, (1, 2), keepdim=True)
        start = targets["pixels0.mean"] + targets["pixels0.variance"].sqrt() * (shaped - mean) / sd * X["start"]
        iterations = self.setting.iterations
        optimizer = Lbfgs(lambda x: self.loss(x, targets), start, bounds(targets), iterations, precondition, _HISTORY)
        return optimizer.run(progress)
