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
from factory.synthesis.pyramid.pooled_statistics import Key, PooledStatistics, by_map
from factory.synthesis.pyramid.whitening import SamplingWhitening
from factory.synthesis.pyramid.windows import Window
from factory.synthesis.targets import Targets, bounds, per_image, pixel_range

_WEIGHTING = Weighting(
    floor=0.1,
    lag_whitening=SamplingWhitening(ridge=0.06),
    band_ridge=0.1,
    mean=0.05,  # one coefficient carries the mean, so more weight would make it the stiffest direction
    magnitude_mean=0.5,
    variance=10,
    highpass_variance=0.5,  # with more, fine noise supplies it before the edges are sharp
    skew=3,
    kurtosis=2,
    low_residual=0.1,
    lags=7,
    magnitude_lags=2,
    parents=5,
)
_RANGE_WEIGHT = 0.02
_HISTORY = 30
_SHAPING_STEPS = 100
_JUDGED_FROM = PortillaSimoncelli.iterations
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
        windows = [[Window(0, 0, np.ones(grid))] for grid in grids]
        self._pooled = PooledStatistics(setting, frame, windows, whole, highpass_lags=False)
        self._distance = PooledLoss(_WEIGHTING, self._pooled, whole)
        *levels, last = self._pooled.levels
        self._band_powers = [(level.bands()[: setting.orientations] ** 2).to(whole) for level in levels]
        self._high_power, self._low_power = ((mask**2).to(whole) for mask in (levels[0].high, last.low))

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        ends = torch.stack(list(pixel_range(images).values()), 1)
        return {name: group[:, 0] for name, group in named_groups(self._pooled, images).items()} | {"pixel_range": ends}

    def analyze(self, sources: Tensor) -> Targets:
        stacked = self._pooled(sources)
        statistics = by_map(stacked)
        floors = self._distance.floors(statistics, periodic_floors(statistics))
        variances = {key: moments.variance[..., : self.setting.orientations] for key, moments in statistics.items()}
        scales = {key: variance + floors[key] for key, variance in variances.items()}
        own = {
            "mean": statistics["pixels", 0].mean,
            "sd": variances["pixels", 0].sqrt(),
            "range_weight": _RANGE_WEIGHT / scales["pixels", 0].flatten(),
            "preconditioner": self._by_band(scales, 1),
            # A band has a quarter of the coefficients of the next finer one, and so four times the power in each.
            "power": self._by_band(variances, 4),
        }
        return own | self._distance.targets(stacked, floors) | recipes.gray_levels(self.setting, sources)

    def _by_band(self, measures: dict[Key, Tensor], growth: float) -> Tensor:
        """A filter that weights each band by its measure, times `growth` per level."""
        gain = measures["lowpass", self.setting.scales] * self._low_power
        for level, masks in reversed(list(enumerate(self._band_powers))):
            power = (measures["phases", level][:, 0, :, None, None] * masks).sum(1)
            gain = growth * steerable.double(gain) + power + power.flip(1, 2).roll((1, 1), (1, 2))
        gain = gain + measures["highpass", 0] * self._high_power
        return gain[:, None, :, : self.frame.width // 2 + 1].contiguous()

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        flat = images.flatten(1)
        with torch.no_grad():
            extremes = torch.stack([flat.argmin(1), flat.argmax(1)], 1)
        errors = flat.gather(1, extremes) - torch.stack(bounds(targets), 1)
        return self._distance(self._pooled(images), targets) + targets["range_weight"] * (errors * errors).sum(1)

    def _start(self, noise: Tensor, targets: Targets) -> Tensor:
        """Noise with the targets' autocorrelations. Edges that form before their period is set lock faults in."""
        shaped = recipes.Filter(targets["power"].sqrt())(noise)
        sd, mean = torch.std_mean(shaped, (2, 3), keepdim=True)
        (low, high), lags = bounds(targets), self._distance.lowpass_lags(targets)
        shaping = Problem(
            lambda images: self._distance.distance({"lags": self._pooled.lowpass(images).autocovariance}, lags),
            per_image(targets["mean"]) + per_image(targets["sd"]) * (shaped - mean) / sd,
            (low - 5 * (high - low), high + 5 * (high - low)),  # out of reach
            recipes.Filter(targets["preconditioner"]),
        )
        return self.context.backend.minimize(shaping, min(_SHAPING_STEPS, self.setting.iterations)).images

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        problem = Problem(
            lambda images: self.loss(images, targets),
            self._start(noise, targets),
            bounds(targets),
            recipes.Filter(targets["preconditioner"]),
            _HISTORY,
        )
        return recipes.descend(self.context.backend, problem, self.setting.iterations, noise, targets, progress)

    def fault(self, stimulus: Tensor, original: Tensor, losses: Tensor) -> str | None:
        if self.setting.iterations < _JUDGED_FROM:  # a shorter run is unfinished on purpose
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
