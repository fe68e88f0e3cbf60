"""The pooled statistics of one window that covers the image, matched tightly."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.api import Context, Model
from factory.synthesis.devices.backend import OnProgress
from factory.synthesis.geometry.windows import Window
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
from factory.synthesis.pyramid.pooled_loss import PooledLoss
from factory.synthesis.pyramid.pooled_statistics import ByComponent, PooledStatistics, by_map, component_variances
from factory.synthesis.pyramid.pooled_targets import PooledTargets, Weighting
from factory.synthesis.pyramid.whitening import SamplingWhitening
from factory.synthesis.quality.faults import Attempt, missed_statistics
from factory.synthesis.settings.parameters import Size
from factory.synthesis.targets import Targets, bounds, whole_range, wide_bounds

_WEIGHTING = Weighting(
    floor=0.1,
    lag_whitening=SamplingWhitening(ridge=0.06),
    band_ridge=0.1,
    mean=0.05,  # One coefficient carries the mean, so more weight would make it the stiffest direction.
    magnitude_mean=0.5,
    variance=10,
    highpass_variance=0.5,  # With more, fine noise supplies it before the edges are sharp.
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
_RANGE_WEIGHT = 0.02  # for the darkest and the lightest pixel
_COLOR_DISTRIBUTION_WEIGHT = 300
_HISTORY = 30
_SHAPING_ITERATIONS = 100  # These give the starting noise its autocorrelations.

# A descent has failed if it ends both above this loss and above this share of its starting loss.
_FAILED_LOSS = 10
_FAILED_SHARE = 0.1
_FAILED_CORRELATION_ERROR = 0.5
_LEAST_JUDGED_ITERATIONS = PortillaSimoncelli.iterations  # A shorter run is unfinished on purpose.


class TextureModel(Model[PortillaSimoncelli]):
    def __init__(self, setting: PortillaSimoncelli, frame: Size, context: Context) -> None:
        super().__init__(setting, frame, context)
        areas = torch.ones(1, device=context.device)  # The one window has all of the area.
        self._pooled_in_source = _over_whole_frame(setting, frame, areas)
        self._pooled = self._pooled_in_source
        if self.output != frame:
            self._pooled = _over_whole_frame(setting, self.output, areas)
        weighting = _COLOR_WEIGHTING if setting.color else _WEIGHTING
        self._targets = PooledTargets(self._pooled, weighting, areas)
        self._distance = PooledLoss(self._pooled, weighting.lag_whitening)

        # These are the squared masks, from which filters with the source's power in each band are built.
        *band_levels, residual_level = self._pooled.levels
        self._band_powers = [(level.bands()[: setting.orientations] ** 2).to(areas) for level in band_levels]
        self._highpass_power = (band_levels[0].high ** 2).to(areas)
        self._residual_power = (residual_level.low**2).to(areas)

    def statistics(self, images: Tensor) -> dict[str, Tensor]:
        return self.statistics_beside(images, images)

    def statistics_beside(self, images: Tensor, originals: Tensor) -> dict[str, Tensor]:
        by_window = named_groups(self._pooled_in_source, images, originals)
        groups = {name: group[:, 0] for name, group in by_window.items()}
        groups["pixel_range"] = _extremes(images).squeeze(1)
        return groups

    def analyze(self, sources: Tensor) -> Targets:
        blend = Blend(self.setting, sources, self.context.weights)
        basis = color_basis(blend.mean_of(covariance))
        components = Components(basis)
        stacked = averaged(blend, lambda images: self._pooled_in_source(images, components))
        statistics = by_map(stacked)
        floors = self._targets.floors(statistics, components, periodic_floors(component_variances(statistics)))

        # Unlike `component_variances`, these keep each orientation apart.
        variances = {}
        floored_variances = {}
        for key, moments in statistics.items():
            variances[key] = moments.variance[..., : self._pooled.band_count]
            maps_per_component = variances[key].shape[2] // self.setting.channels
            floored_variances[key] = variances[key] + floors[key].repeat_interleave(maps_per_component, 2)

        channels = ("channels", 0) if self.setting.color else ("pixels", 0)
        targets = {
            "mean": _per_plane(statistics["pixels", 0].mean),
            "sd": _per_plane(variances["pixels", 0].sqrt()),
            "extremes": blend.mean_of(_extremes),
            "range_weight": _RANGE_WEIGHT / floored_variances[channels].mT,
            "preconditioner": self._preconditioner_gain(floored_variances),
            # A band has a quarter of the coefficients of the next finer one, and so four times the power in each.
            "power": self._gain_by_band(variances, growth=4),
            **basis,
            **self._targets(stacked, floors),
            **blend.levels(self.output),
        }
        if not self.setting.keeps_group("marginals"):
            targets |= whole_range(sources)
            targets["range_weight"] = torch.zeros_like(targets["range_weight"])
        return targets

    def loss(self, images: Tensor, targets: Targets) -> Tensor:
        range_errors = _extremes(images) - targets["extremes"]
        range_loss = (targets["range_weight"] * range_errors * range_errors).sum((1, 2))
        stacked = self._pooled(images, Components(targets))
        return self._distance(stacked, targets) + range_loss

    def synthesize(self, noise: Tensor, targets: Targets, progress: OnProgress) -> Descent:
        problem = Problem(
            loss=lambda images: self.loss(images, targets),
            start=self._start(noise, targets),
            bounds=bounds(targets),
            precondition=_preconditioner(targets),
            history=_HISTORY,
        )
        iterations = self.setting.iterations
        return recipes.descend(
            self.context.backend, problem, iterations, noise, targets, progress, _COLOR_DISTRIBUTION_WEIGHT
        )

    def fault(self, attempt: Attempt) -> str | None:
        if self.setting.iterations < _LEAST_JUDGED_ITERATIONS:
            return None
        loss = float(attempt.losses[-1])
        if loss > _FAILED_LOSS:
            reason = missed_statistics(attempt, loss, _FAILED_SHARE)
            if reason:
                return reason
        if self.setting.mix_with or not self.setting.keeps_group("autocorrelations"):
            return None  # The stimulus is not meant to have its original's correlations.
        error = (_near_correlations(attempt.stimulus) - _near_correlations(attempt.original)).abs().max()
        if error > _FAILED_CORRELATION_ERROR:
            return (
                f"the pattern was lost (the correlation of nearby pixels is off by {error:.2f}); "
                "ps cannot keep a period under about 3 px, so enlarge a pattern that fine"
            )
        return None

    def _start(self, noise: Tensor, targets: Targets) -> Tensor:
        """Noise with the targets' autocorrelations. Edges that form before their period is set lock faults in."""
        if not self.setting.keeps_group("autocorrelations"):
            return _with_mean_and_sd(noise, targets)
        components = Components(targets)

        def lag_loss(images: Tensor) -> Tensor:
            lags = self._pooled.lowpass(components.of(images)).autocovariance
            return self._distance.of_lowpass_lags(lags, targets)

        with_band_powers = recipes.Filter(targets["power"].sqrt())(noise)
        start = _with_mean_and_sd(with_band_powers, targets)
        shaping = Problem(lag_loss, start, wide_bounds(targets), _preconditioner(targets))
        return self.context.backend.minimize(shaping, min(_SHAPING_ITERATIONS, self.setting.iterations)).images

    def _preconditioner_gain(self, variances: ByComponent) -> Tensor:
        """It would draw any spectrum that it knew into the image, so it knows only what is matched anyway."""
        if self.setting.keeps_group("autocorrelations"):
            return self._gain_by_band(variances, growth=1)
        if not self.setting.keeps_group("magnitudes"):
            return _per_plane(variances["pixels", 0])
        # The magnitudes tell each band's power, but not the residual's. It gets that of the coarsest bands.
        scales = self.setting.scales
        coarsest = variances["phases", scales - 1].unflatten(2, (self.setting.channels, -1)).mean(3)
        return self._gain_by_band(variances | {("lowpass", scales): coarsest}, growth=1)

    def _gain_by_band(self, variances: ByComponent, growth: float) -> Tensor:
        """The gain of a `recipes.Filter` that weights each band by its variance, times `growth` for each level."""
        gain = _per_plane(variances["lowpass", self.setting.scales]) * self._residual_power
        batch, components = gain.shape[:2]
        for level in reversed(range(self.setting.scales)):
            band_variances = variances["phases", level].reshape(batch, components, -1, 1, 1)
            power = (band_variances * self._band_powers[level]).sum(2)
            # A band's mask covers half of the spectrum. The other half is at the opposite frequencies.
            opposite = power.flip(2, 3).roll((1, 1), (2, 3))
            gain = growth * steerable.double(gain) + power + opposite
        gain = gain + _per_plane(variances["highpass", 0]) * self._highpass_power
        return gain[..., : self.output.width // 2 + 1].contiguous()


def _over_whole_frame(setting: PortillaSimoncelli, frame: Size, like: Tensor) -> PooledStatistics:
    windows = []
    for level in range(setting.scales + 1):
        uniform = np.ones((frame.height >> level, frame.width >> level))
        windows.append([Window(0, 0, uniform)])
    return PooledStatistics(setting, frame, windows, like, highpass_lags=False)


def _per_plane(values: Tensor) -> Tensor:
    """Takes the one window's (batch, 1, component) values to a shape that broadcasts over images."""
    return values.mT[..., None]


def _preconditioner(targets: Targets) -> Callable[[Tensor], Tensor]:
    return Components(targets).preconditioner(recipes.Filter(targets["preconditioner"]))


def _with_mean_and_sd(noise: Tensor, targets: Targets) -> Tensor:
    """Takes each plane of the noise as one component."""
    sd, mean = torch.std_mean(noise, (2, 3), keepdim=True)
    return Components(targets).as_colors(targets["mean"] + targets["sd"] * (noise - mean) / (sd + 1e-20))


def _extremes(images: Tensor) -> Tensor:
    """Each channel's least and greatest value. The gradient goes to one pixel, however many share that value."""
    pixels = images.flatten(2)
    with torch.no_grad():
        indices = torch.stack([pixels.argmin(2), pixels.argmax(2)], 2)
    return pixels.gather(2, indices)


def _near_correlations(image: Tensor) -> Tensor:
    """The correlations between pixels up to two apart, over all channels."""
    centered = image - image.mean((1, 2), keepdim=True)
    power = torch.fft.rfft2(centered).abs().square().sum(0)
    lags = torch.fft.irfft2(power, image.shape[1:])
    return lags.roll((2, 2), (0, 1))[:5, :5] / lags[0, 0]
