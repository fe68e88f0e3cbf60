"""The pooled statistics of one window that covers the image, matched tightly."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.matching.colors import covariance
from factory.synthesis.models.portilla_simoncelli.averaging import averaged
from factory.synthesis.models.portilla_simoncelli.floors import periodic_floors
from factory.synthesis.models.portilla_simoncelli.setting import PortillaSimoncelli
from factory.synthesis.optimize import recipes
from factory.synthesis.optimize.blended_targets import Blend
from factory.synthesis.optimize.lbfgs import Descent, Problem
from factory.synthesis.pyramid import steerable
from factory.synthesis.pyramid.components import Components, color_basis
from factory.synthesis.pyramid.groups import named_groups
from factory.synthesis.pyramid.pooled_loss import PooledLoss, Weighting
from factory.synthesis.pyramid.pooled_statistics import ByComponent, PooledStatistics, by_map, component_variances
from factory.synthesis.pyramid.whitening import SamplingWhitening
from factory.synthesis.pyramid.windows import Window
from factory.synthesis.quality.faults import Attempt, missed_statistics
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets, bounds, out_of_reach, whole_range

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
    colors=20,
)
# There are nine times as many covariances in color, and only three times as many marginals.
_COLOR_WEIGHTING = replace(_WEIGHTING, magnitude_mean=2, variance=30, skew=15, kurtosis=6)
_RANGE_WEIGHT = 0.02
_COLOR_PULL = 300
_HISTORY = 30
_SHAPING_STEPS = 100
_JUDGED_FROM = PortillaSimoncelli.iterations
_FAILED_LOSS, _FAILED_SHARE = 10, 0.1  # the second is a share of the starting loss
_FAILED_CORRELATION = 0.5


def _near_correlations(image: Tensor) -> Tensor:
    """Between pixels up to two apart, over all channels."""
    power = torch.fft.rfft2(image - image.mean((1, 2), keepdim=True)).abs().square().sum(0)
    lags = torch.fft.irfft2(power, image.shape[1:])
    return lags.roll((2, 2), (0, 1))[:5, :5] / lags[0, 0]


def _extremes(images: Tensor) -> Tensor:
    """Each channel's least and greatest value. The gradient goes to one pixel, however many share it."""
    flat = images.flatten(2)
    with torch.no_grad():
        places = torch.stack([flat.argmin(2), flat.argmax(2)], 2)
    return flat.gather(2, places)


class TextureModel(Model[PortillaSimoncelli]):
    def __init__(self, setting: PortillaSimoncelli, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        whole = torch.ones(1, device=context.device)

        def pooled(size: Size) -> PooledStatistics:
            grids = [(size.height >> level, size.width >> level) for level in range(setting.scales + 1)]
            windows = [[Window(0, 0, np.ones(grid))] for grid in grids]
            return PooledStatistics(setting, size, windows, whole, highpass_lags=False)

        self._of_sources = pooled(frame)
        self._pooled = self._of_sources if self.output == frame else pooled(self.output)
        self._distance = PooledLoss(_COLOR_WEIGHTING if setting.color else _WEIGHTING, self._pooled, whole)
        *levels, last = self._pooled.levels
        self._band_powers = [(level.bands()[: setting.orientations] ** 2).to(whole) for level in levels]
        self._high_power, self._low_power = ((mask**2).to(whole) for mask in (levels[0].high, last.low))

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        return self.statistics_beside(images, images)

    def statistics_beside(self, images: Tensor, originals: Tensor) -> dict[str, Tensor]:
        groups = named_groups(self._of_sources, images, originals)
        return {name: group[:, 0] for name, group in groups.items()} | {"pixel_range": _extremes(images).squeeze(1)}

    def analyze(self, sources: Tensor) -> Targets:
        blend = Blend(self.setting, sources, self.context.weights)
        components = Components(basis := color_basis(blend.mean_of(covariance)))
        stacked = averaged(blend, lambda images: self._of_sources(images, components))
        statistics = by_map(stacked)
        floors = self._distance.floors(statistics, components, periodic_floors(component_variances(statistics)))
        variances = {key: moments.variance[..., : self._pooled.bands] for key, moments in statistics.items()}
        scales = {
            key: variance + floors[key].repeat_interleave(variance.shape[2] // self.setting.channels, 2)
            for key, variance in variances.items()
        }
        own = {
            "mean": statistics["pixels", 0].mean.mT[..., None],
            "sd": variances["pixels", 0].sqrt().mT[..., None],
            "extremes": blend.mean_of(_extremes),
            "range_weight": _RANGE_WEIGHT / scales.get(("channels", 0), scales["pixels", 0]).mT,
            "preconditioner": self._preconditioner(scales),
            # A band has a quarter of the coefficients of the next finer one, and so four times the power in each.
            "power": self._by_band(variances, 4),
        }
        targets = own | basis | self._distance.targets(stacked, floors) | blend.levels(self.output)
        if not self.setting.matches("marginals"):
            targets |= whole_range(sources) | {"range_weight": 0 * own["range_weight"]}
        return targets

    def _preconditioner(self, scales: ByComponent) -> Tensor:
        """It would draw any spectrum that it knew into the image, so it knows only what is matched anyway."""
        if self.setting.matches("autocorrelations"):
            return self._by_band(scales, 1)
        if not self.setting.matches("magnitudes"):
            return scales["pixels", 0].mT[..., None]
        last = self.setting.scales
        coarsest = scales["phases", last - 1].unflatten(2, (self.setting.channels, -1)).mean(3)
        return self._by_band(scales | {("lowpass", last): coarsest}, 1)

    def _by_band(self, measures: ByComponent, growth: float) -> Tensor:
        """A filter that weights each band by its measure, times `growth` per level."""
        gain = measures["lowpass", self.setting.scales].mT[..., None] * self._low_power
        for level, masks in reversed(list(enumerate(self._band_powers))):
            power = (measures["phases", level].reshape(*gain.shape[:2], -1, 1, 1) * masks).sum(2)
            gain = growth * steerable.double(gain) + power + power.flip(2, 3).roll((1, 1), (2, 3))
        gain = gain + measures["highpass", 0].mT[..., None] * self._high_power
        return gain[..., : self.output.width // 2 + 1].contiguous()

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        errors = _extremes(images) - targets["extremes"]
        of_range = (targets["range_weight"] * errors * errors).sum((1, 2))
        return self._distance(self._pooled(images, Components(targets)), targets) + of_range

    def _start(self, noise: Tensor, targets: Targets) -> Tensor:
        """Noise with the targets' autocorrelations. Edges that form before their period is set lock faults in."""
        components, is_shaped = Components(targets), self.setting.matches("autocorrelations")
        shaped = recipes.Filter(targets["power"].sqrt())(noise) if is_shaped else noise
        sd, mean = torch.std_mean(shaped, (2, 3), keepdim=True)
        start = components.as_colors(targets["mean"] + targets["sd"] * (shaped - mean) / (sd + 1e-20))
        if not is_shaped:
            return start
        lags = self._distance.lowpass_lags(targets)

        def loss(images: Tensor) -> Tensor:
            return self._distance.distance({"lags": self._pooled.lowpass(components.of(images)).autocovariance}, lags)

        shaping = Problem(
            loss, start, out_of_reach(targets), components.preconditioner(recipes.Filter(targets["preconditioner"]))
        )
        return self.context.backend.minimize(shaping, min(_SHAPING_STEPS, self.setting.iterations)).images

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        problem = Problem(
            lambda images: self.loss(images, targets),
            self._start(noise, targets),
            bounds(targets),
            Components(targets).preconditioner(recipes.Filter(targets["preconditioner"])),
            _HISTORY,
        )
        iterations = self.setting.iterations
        return recipes.descend(self.context.backend, problem, iterations, noise, targets, progress, _COLOR_PULL)

    def fault(self, attempt: Attempt) -> str | None:
        if self.setting.iterations < _JUDGED_FROM:  # a shorter run is unfinished on purpose
            return None
        loss = float(attempt.losses[-1])
        if loss > _FAILED_LOSS and (reason := missed_statistics(attempt, loss, _FAILED_SHARE)):
            return reason
        error = (_near_correlations(attempt.stimulus) - _near_correlations(attempt.original)).abs().max()
        if error > _FAILED_CORRELATION and self.setting.matches("autocorrelations") and not self.setting.mix_with:
            return (
                f"the pattern was lost (the correlation of nearby pixels is off by {error:.2f}); "
                "ps cannot keep a period under about 3 px, so enlarge a pattern that fine"
            )
        return None
