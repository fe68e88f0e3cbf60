"""The pooled statistics of one window that covers the image, matched tightly."""

import numpy as np
import torch
from torch import Tensor

from factory.synthesis import recipes
from factory.synthesis.api import Context, Model
from factory.synthesis.backend import OnProgress
from factory.synthesis.lbfgs import Descent, Problem
from factory.synthesis.models.portilla_simoncelli.floors import periodic_floors
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli
from factory.synthesis.parameters import Size
from factory.synthesis.pyramid import steerable
from factory.synthesis.pyramid.groups import named_groups
from factory.synthesis.pyramid.pooled_loss import PooledLoss, Weighting
from factory.synthesis.pyramid.pooled_statistics import PooledStatistics
from factory.synthesis.pyramid.whitening import SamplingWhitening
from factory.synthesis.pyramid.windows import Window
from factory.synthesis.targets import Targets, bounds, per_image, pixel_range

_WEIGHTING = Weighting(
    floor=0.1,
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
_SHAPING_STEPS = 100
_JUDGED_FROM = 200  # iterations; a shorter run is unfinished on purpose
_FAILED_LOSS, _FAILED_SHARE = 10, 0.1  # the second is a share of the starting loss
_FAILED_CORRELATION = 0.5


def _near_correlations(image: Tensor) -> Tensor:
    """Between pixels up to two apart."""
    lags = torch.fft.irfft2(torch.fft.rfft2(image - image.mean()).abs() ** 2, image.shape[1:])
    return lags.roll((2, 2), (1, 2))[:, :5, :5] / lags[:, :1, :1]


class TextureModel(Model[PortillaSimoncelli]):
    def __init__(self, setting: PortillaSimoncelli, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        grids = [(frame.height >> level, frame.width >> level) for level in range(setting.scales + 1)]
        whole = torch.ones(1, device=context.device)
        self._pooled = PooledStatistics(setting, frame, [[Window(0, 0, np.ones(grid))] for grid in grids], whole)
        self._distance = PooledLoss(_WEIGHTING, whole, setting.orientations)

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        groups = named_groups(self._pooled(images, highpass_lags=False), self.setting.scales, self.setting.orientations)
        ends = torch.stack(list(pixel_range(images).values()), 1)
        return {name: group[:, 0] for name, group in groups.items()} | {"pixel_range": ends}

    def analyze(self, sources: Tensor) -> Targets:
        statistics = self._pooled(sources, highpass_lags=False)
        targets = self._distance.targets(statistics, periodic_floors(statistics))
        targets["preconditioner"] = self._by_band(targets, "scale", 1)
        # A band has a quarter of the coefficients of the next finer one, and so four times the power in each.
        targets["power"] = self._by_band(targets, "variance", 4)
        return targets | recipes.gray_levels(self.setting, sources)

    def _by_band(self, targets: Targets, measure: str, growth: float) -> Tensor:
        """A filter that weights each band by that `measure` of its target, times `growth` per level."""
        levels = self._pooled.levels
        gain = targets[f"lowpass{len(levels) - 1}.{measure}"] * levels[-1].low ** 2
        for index in reversed(range(len(levels) - 1)):
            power = (targets[f"phases{index}.{measure}"][:, 0, :, None, None] * levels[index].band_power).sum(1)
            gain = growth * steerable.double(gain) + power + power.flip(1, 2).roll((1, 1), (1, 2))
        gain = gain + targets[f"highpass0.{measure}"] * levels[0].high ** 2
        return gain[:, None, :, : self.frame.width // 2 + 1]

    def _filtered(self, images: Tensor, gain: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(images) * gain, self.frame)

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        flat = images.flatten(1)
        ends = (flat.min(1).values - targets["darkest"]) ** 2 + (flat.max(1).values - targets["lightest"]) ** 2
        distance = self._distance(self._pooled(images, highpass_lags=False), targets)
        return distance + _RANGE_WEIGHT * ends / targets["pixels0.scale"].flatten()

    def _lag_loss(self, images: Tensor, targets: Targets) -> Tensor:
        terms = [
            self._distance.lag_term("lowpass", level, self._pooled.lowpass(level, spectrum), targets)
            for level, spectrum in enumerate(steerable.spectra(images[:, 0], len(self._pooled.levels)))
        ]
        return torch.cat(terms, 1).sum(1)

    def _start(self, noise: Tensor, targets: Targets) -> Tensor:
        """Noise with the targets' autocorrelations. Edges that form before their period is set lock faults in."""
        shaped = self._filtered(noise, targets["power"].sqrt())
        sd, mean = torch.std_mean(shaped, (2, 3), keepdim=True)
        low, high = bounds(targets)
        shaping = Problem(
            lambda images: self._lag_loss(images, targets),
            per_image(targets["pixels0.mean"]) + per_image(targets["pixels0.variance"]).sqrt() * (shaped - mean) / sd,
            (low - 5 * (high - low), high + 5 * (high - low)),  # out of reach
            lambda gradient: self._filtered(gradient, targets["preconditioner"]),
        )
        return self.context.backend.minimize(shaping, min(_SHAPING_STEPS, self.setting.iterations)).images

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        problem = Problem(
            lambda images: self.loss(images, targets),
            self._start(noise, targets),
            bounds(targets),
            lambda gradient: self._filtered(gradient, targets["preconditioner"]),
            _HISTORY,
        )
        return recipes.descend(self.context.backend, problem, self.setting.iterations, noise, targets, progress)

    def fault(self, stimulus: Tensor, original: Tensor, losses: Tensor) -> str | None:
        if self.setting.iterations < _JUDGED_FROM:
            return None
        if losses[-1] > max(_FAILED_LOSS, _FAILED_SHARE * float(losses[0])):
            return (
                f"the statistics were not reached (the loss went from {losses[0]:.3g} to {losses[-1]:.3g}); "
                "try another seed or more iterations"
            )
        error = (_near_correlations(stimulus) - _near_correlations(original)).abs().max()
        if error > _FAILED_CORRELATION:
            return (
                f"the pattern was lost (the correlation of nearby pixels is off by {error:.2f}); "
                "ps cannot keep a period under about 3 px, so enlarge a pattern that fine"
            )
        return None
