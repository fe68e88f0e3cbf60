"""What `PooledLoss` needs of a source: for each block of statistics `NAME`, `NAME.weight`, and maybe `NAME.whitener`.

An error counts relative to the variance of its map. A floor is added to that variance, so that the errors of a map that
hardly varies do not swamp all others.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.pyramid.components import Components
from factory.synthesis.pyramid.pooled_statistics import (
    ByComponent,
    PooledStatistics,
    Stacked,
    Statistics,
    by_map,
    component_variances,
    single_maps,
)
from factory.synthesis.pyramid.pooling import Moments
from factory.synthesis.pyramid.whitening import LagWhitening, whitener
from factory.synthesis.targets import Targets

COLOR_PIXELS = slice(1, 2)  # In color, this is the sheet of the "pixels" among the single maps.


@dataclass(frozen=True)
class Weighting:
    """How much each kind of statistic counts in a model's loss."""

    floor: float  # This share of a map's variance, averaged over the windows, is added to each window's.
    lag_whitening: LagWhitening
    band_ridge: float  # This share of the bands' variance is added to their covariance before it is inverted.
    mean: float
    magnitude_mean: float
    variance: float
    highpass_variance: float
    skew: float
    kurtosis: float
    low_residual: float  # the statistics of the low-pass residual itself
    lags: float  # the autocovariances of the single maps
    magnitude_lags: float
    parents: float  # the covariances across scales, both of the magnitudes and of the phases
    colors: float  # the covariances between the components


def floor_under(variance: Tensor, usual: Tensor, below: float, height: float) -> Tensor:
    """`height` times the `usual` variance, for one that is under the share `below` of it. Above, it soon vanishes."""
    return height * usual / (1 + (variance / (below * usual + 1e-20)) ** 4)


class Marginals:
    """Mean, variance, skew and kurtosis along a last axis. The floor draws the last two towards 0 in a flat map."""

    def __init__(self, like: Tensor) -> None:
        self._powers = like.new_tensor([-1.5, -2])  # A step must not copy anything to the device.

    def __call__(self, singles: Moments, floor: Tensor) -> Tensor:
        variance = singles.variance[..., None]
        skew_and_kurtosis = singles.shape * (variance + floor[..., None]) ** self._powers
        return torch.cat([singles.mean[..., None], variance, skew_and_kurtosis], 4)


class PooledTargets:
    """Turns a source's statistics into targets. `areas` weights the windows, and sums to 1."""

    def __init__(self, pooled: PooledStatistics, weighting: Weighting, areas: Tensor) -> None:
        self._setting = pooled.setting
        self._band_count = pooled.band_count
        self._lagged_kinds = pooled.lagged_kinds
        self._weighting = weighting
        self._areas = areas
        self._single_keys = single_maps(self._setting.scales, self._setting.color)
        self._marginals = Marginals(areas)

    def __call__(self, stacked: Stacked, floors: ByComponent) -> Targets:
        targets = self._single_targets(stacked, floors) | self._band_targets(stacked, floors)
        for name, value in targets.items():
            if name.endswith(".weight"):
                axes_after_window = value.dim() - 3
                targets[name] = value * self._areas.view(-1, *[1] * axes_after_window)
        return targets

    def mean_over_windows(self, values: Tensor) -> Tensor:
        """Takes (..., window, component) to (..., 1, component)."""
        return (self._areas[:, None] * values).sum(-2, keepdim=True)

    def floors(self, statistics: Statistics, components: Components, model_floors: ByComponent) -> ByComponent:
        """The floor of each map: what all models need, plus the model's own."""
        pixels = statistics["pixels", 0]
        mean_deviation = pixels.mean - self.mean_over_windows(pixels.mean)
        image_variance = self.mean_over_windows(pixels.variance + mean_deviation**2)
        least = 1e-5 * image_variance + 1e-11  # A checkerboard leaves most bands empty.
        floors = {}
        for (kind, level), variances in component_variances(statistics).items():
            usual = self.mean_over_windows(variances)
            floor = self._weighting.floor * usual + least + components.floor(kind, usual)
            floors[kind, level] = floor + model_floors.get((kind, level), 0)
        return floors

    def _if_matched(self, group: str, weight: float) -> float:
        """The weight, or 0 if the setting omits that group of statistics."""
        return weight if self._setting.keeps_group(group) else 0

    def _marginal_weights(self) -> Tensor:
        """For each single map, the weights of its mean, variance, skew and kurtosis."""
        weighting = self._weighting
        skew = self._if_matched("marginals", weighting.skew)
        kurtosis = self._if_matched("marginals", weighting.kurtosis)
        lowpass_variance = self._if_matched("autocorrelations", weighting.variance)
        highpass_variance = self._if_matched("autocorrelations", weighting.highpass_variance)
        by_kind = {
            "channels": (0, weighting.variance, skew, kurtosis),  # The components' means fix the channels' means.
            "pixels": (weighting.mean, weighting.variance, skew, kurtosis),
            "lowpass": (weighting.mean, lowpass_variance, skew, kurtosis),
            "highpass": (weighting.magnitude_mean, highpass_variance, 0, 0),
            "modulus": (self._if_matched("magnitudes", weighting.magnitude_mean), 0, 0, 0),
            "residual": (self._if_matched("magnitudes", weighting.low_residual), 0, 0, 0),
        }
        return self._areas.new_tensor([by_kind[kind] for kind, _ in self._single_keys])[:, None, None]

    def _lag_weights(self) -> Tensor:
        weight = self._if_matched("autocorrelations", self._weighting.lags)
        weights = [weight if kind in self._lagged_kinds else 0 for kind, _ in self._single_keys]
        return self._areas.new_tensor(weights)[:, None, None]

    def _single_targets(self, stacked: Stacked, floors: ByComponent) -> Targets:
        statistics = by_map(stacked)
        # The mean of the modulus counts against the variance of the map that it is the modulus of.
        keys = [("highpass", 0) if key == ("modulus", 0) else key for key in self._single_keys]
        floor = torch.stack([floors[key] for key in keys], 1)
        variance = torch.stack([statistics[key].variance for key in keys], 1)
        floored = variance + floor

        marginals = self._marginals(stacked.singles, floor)
        kurtosis = marginals[..., 3]
        tail_weight = (kurtosis / 3).clamp_min(1)  # Heavy tails make skew and kurtosis erratic.
        squared_units = torch.stack([floored, floored**2, tail_weight, tail_weight**2], 4)
        targets = {"floor": floor, "marginals": marginals, "marginals.weight": self._marginal_weights() / squared_units}

        lag_weights = self._lag_weights()
        lags = stacked.singles.autocovariance.where(lag_weights[..., None, None] > 0, 0)
        targets |= self._lag_targets("lags", lags, variance, floor, lag_weights)

        if self._setting.color:
            of_pixels = floored[:, COLOR_PIXELS]
            weight = self._weighting.colors / (of_pixels[..., None] * of_pixels[..., None, :])
            targets["components"] = stacked.singles.covariance[:, COLOR_PIXELS]
            targets["components.weight"] = weight.triu(1)
        return targets

    def _lag_targets(self, name: str, lags: Tensor, variance: Tensor, floor: Tensor, weight: Tensor | float) -> Targets:
        return {
            name: lags,
            f"{name}.whitener": self._weighting.lag_whitening.whitener(lags, variance, floor),
            f"{name}.weight": weight * torch.ones_like(variance),
        }

    def _for_each_band(self, values: ByComponent, kind: str) -> Tensor:
        """Repeats each component's value for its orientations, in a tensor of (batch, level, window or 1, band)."""
        levels = torch.stack([values[kind, level] for level in range(self._setting.scales)], 1)
        return levels.repeat_interleave(self._setting.orientations, 3)

    def _band_targets(self, stacked: Stacked, floors: ByComponent) -> Targets:
        weighting = self._weighting
        bands = slice(None, self._band_count)
        magnitudes = stacked.magnitudes
        floor = self._for_each_band(floors, "magnitudes")
        mean_weight = self._if_matched("magnitudes", weighting.magnitude_mean)
        lag_weight = self._if_matched("magnitudes", weighting.magnitude_lags)
        targets = {
            "magnitude_means": magnitudes.mean[..., bands],
            "magnitude_means.weight": mean_weight / (magnitudes.variance + floor),
            **self._lag_targets("magnitude_lags", magnitudes.autocovariance, magnitudes.variance, floor, lag_weight),
        }

        variances = component_variances(by_map(stacked))
        band_whiteners = {}
        for kind, moments in ("magnitudes", magnitudes), ("phases", stacked.phases):
            variance = self._for_each_band(variances, kind)
            floor = self._for_each_band(floors, kind)
            band_whiteners[kind] = whitener(moments.covariance[..., bands], weighting.band_ridge * variance + floor)
            weight = self._covariance_weights(kind, moments, variance + floor)
            targets |= self._covariance_targets(kind, moments, band_whiteners[kind], weight)

        residual = ("lowpass", self._setting.scales)
        weight = self._coarsest_weights(stacked.coarsest, variances[residual] + floors[residual])
        last_whitener = band_whiteners["phases"][:, -1:]
        return targets | self._covariance_targets("coarsest", stacked.coarsest, last_whitener, weight)

    def _covariance_weights(self, kind: str, moments: Moments, floored_variance: Tensor) -> Tensor:
        """The weights of a covariance of (batch, level, window, bands, bands and then parents).

        With W the whitener of a level's bands, the errors E among those bands add ‖W E Wᵀ‖² to the loss. The errors F
        between them and their parents add `parents` · ‖W F‖² / v, where v is the parents' own floored variance.
        """
        if kind == "magnitudes":
            group_within_scale = group_across_scales = "magnitudes"
        else:  # The authors' software counts the real bands' own covariances among the autocorrelations.
            group_within_scale = "autocorrelations"
            group_across_scales = "phase"
        weight = torch.zeros_like(moments.covariance)
        weight[..., : self._band_count] = self._if_matched(group_within_scale, 1)

        # A level's parents are the bands of the next one. The last level has none; see `_coarsest_weights`.
        parent_variance = floored_variance[:, 1:, :, None]
        parent_weight = self._if_matched(group_across_scales, self._weighting.parents) / parent_variance
        maps_per_parent = 1 if kind == "magnitudes" else 2  # A doubled phase has a real and an imaginary part.
        weight[:, :-1, ..., self._band_count :] = parent_weight.tile(maps_per_parent)
        return weight

    def _coarsest_weights(self, coarsest: Moments, residual_variance: Tensor) -> Tensor:
        """For the covariances with the residual's shifted copies. Those among the last bands count with the phases."""
        weighting = self._weighting
        bands = slice(None, self._band_count)
        copies = slice(self._band_count, None)
        weight = torch.zeros_like(coarsest.covariance)
        copy_count = weight.shape[4] - self._band_count
        copies_per_component = copy_count // self._setting.channels
        variance = residual_variance.repeat_interleave(copies_per_component, 2)[:, None, :, None]
        weight[..., bands, copies] = self._if_matched("phase", weighting.parents) / variance

        if self._setting.keeps_group("autocorrelations"):
            component = torch.arange(copy_count, device=weight.device) // copies_per_component
            is_same_component = component[:, None] == component
            between = torch.where(is_same_component, weighting.low_residual, weighting.colors / copies_per_component)
            weight[..., copies, copies] = between / (variance * variance.mT)
        return weight

    def _covariance_targets(self, name: str, moments: Moments, band_whitener: Tensor, weight: Tensor) -> Targets:
        """The whitener mixes the bands, and leaves their parents as they are."""
        parent_count = weight.shape[4] - self._band_count
        identity_for_parents = functional.pad(weight.new_ones(parent_count), (self._band_count, 0)).diag()
        whole_whitener = functional.pad(band_whitener, (0, parent_count, 0, parent_count)) + identity_for_parents
        return {name: moments.covariance, f"{name}.whitener": whole_whitener, f"{name}.weight": weight}
