"""The distance between pooled statistics and their targets.

The lags of an autocorrelation, and the bands of one scale, are nearly collinear, which would slow the descent. So each
block of errors is whitened by the covariance that its own target implies. The loss is a weighted sum of the squares
of all blocks, and the targets hold three things for each: `NAME`, `NAME.whitener` and `NAME.weight`.
"""

from dataclasses import dataclass
from typing import Any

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
from factory.synthesis.pyramid.whitening import PatchWhitening, SamplingWhitening, whitener
from factory.synthesis.targets import Targets

_PIXELS = slice(1, 2)  # their sheet, in color


@dataclass(frozen=True)
class Weighting:
    floor: float  # share of a map's variance, averaged over the windows, that is added to each window's
    lag_whitening: PatchWhitening | SamplingWhitening
    band_ridge: float
    mean: float
    magnitude_mean: float
    variance: float
    highpass_variance: float
    skew: float
    kurtosis: float
    low_residual: float  # statistics of the low-pass residual itself
    lags: float
    magnitude_lags: float
    parents: float
    colors: float  # covariances between the components


def floor_under(variance: Tensor, usual: Tensor, below: float, height: float) -> Tensor:
    """`height` times the `usual` variance, for one that is under the share `below` of it. Above, it soon vanishes."""
    return height * usual / (1 + (variance / (below * usual + 1e-20)) ** 4)


def _last(target: Tensor, like: Tensor) -> Tensor:
    """The sheets that an image on a coarser grid has."""
    return target[:, -like.shape[1] :]


class PooledLoss:
    """`areas` weights the windows, and sums to 1."""

    def __init__(self, weighting: Weighting, measured: PooledStatistics, areas: Tensor) -> None:
        setting, self._own = measured.setting, measured.bands
        self.weighting, self.areas, self._setting = weighting, areas, setting
        self._keys = single_maps(setting.scales, setting.color)
        marginal, linear, magnitude = map(setting.matches, ("marginals", "autocorrelations", "magnitudes"))
        shapes = marginal * weighting.skew, marginal * weighting.kurtosis
        by_kind = {
            "channels": (0, weighting.variance, *shapes),  # the components' means fix theirs
            "pixels": (weighting.mean, weighting.variance, *shapes),
            "lowpass": (weighting.mean, linear * weighting.variance, *shapes),
            "highpass": (weighting.magnitude_mean, linear * weighting.highpass_variance, 0, 0),
            "modulus": (magnitude * weighting.magnitude_mean, 0, 0, 0),
            "residual": (magnitude * weighting.low_residual, 0, 0, 0),
        }
        self._marginal_weights = areas.new_tensor([by_kind[kind] for kind, _ in self._keys])[:, None, None]
        lags = [linear * weighting.lags * (kind in measured.lagged) for kind, _ in self._keys]
        self._lag_weights = areas.new_tensor(lags)[:, None, None]
        self._powers = areas.new_tensor([-1.5, -2])

    def averaged(self, values: Tensor) -> Tensor:
        """Over the windows, by their areas."""
        return (self.areas[:, None] * values).sum(-2, keepdim=True)

    def floors(self, statistics: Statistics, components: Components, more: ByComponent) -> ByComponent:
        """What is added to each map's variance before errors are divided by it: the weighting's own, and `more`."""
        pixels, floors = statistics["pixels", 0], {}
        spread = pixels.mean - self.averaged(pixels.mean)
        least = 1e-5 * self.averaged(pixels.variance + spread**2) + 1e-11  # a checkerboard leaves most bands empty
        for key, variances in component_variances(statistics).items():
            usual = self.averaged(variances)
            floors[key] = self.weighting.floor * usual + least + components.floor(key[0], usual) + more.get(key, 0)
        return floors

    def targets(self, stacked: Stacked, floors: ByComponent) -> Targets:
        targets = self._single_targets(stacked, floors) | self._band_targets(stacked, floors)
        for name in [name for name in targets if name.endswith(".weight")]:
            weight = targets[name]
            targets[name] = weight * self.areas.view(-1, *[1] * (weight.dim() - 3))
        return targets

    def _single_targets(self, stacked: Stacked, floors: ByComponent) -> Targets:
        singles, statistics = stacked.singles, by_map(stacked)
        # The mean of the modulus counts against the variance of the map that it is the modulus of.
        keys = [("highpass", 0) if key[0] == "modulus" else key for key in self._keys]
        floor = torch.stack([floors[key] for key in keys], 1)
        variance = torch.stack([statistics[key].variance for key in keys], 1)
        marginals, scale = self._marginals(singles, floor), variance + floor
        usual = (marginals[..., 3] / 3).clamp_min(1)  # heavy tails make skew and kurtosis erratic
        lags = singles.autocovariance.where(self._lag_weights[..., None, None] > 0, 0)
        targets = {
            "floor": floor,
            "marginals": marginals,
            "marginals.weight": self._marginal_weights / torch.stack([scale, scale**2, usual, usual**2], 4),
            **self._lag_targets("lags", lags, variance, floor, self._lag_weights),
        }
        if self._setting.color:
            own = scale[:, _PIXELS]
            weight = self.weighting.colors / (own[..., None] * own[..., None, :])
            targets |= {"components": singles.covariance[:, _PIXELS], "components.weight": weight.triu(1)}
        return targets

    def _lag_targets(self, name: str, lags: Tensor, variance: Tensor, floor: Tensor, weight: Tensor | float) -> Targets:
        return {
            name: lags,
            f"{name}.whitener": self.weighting.lag_whitening.weights(lags, variance, floor),
            f"{name}.weight": weight * torch.ones_like(variance),
        }

    def _band_targets(self, stacked: Stacked, floors: ByComponent) -> Targets:
        weighting, own, last, matches = self.weighting, self._own, self._setting.scales, self._setting.matches
        variances, magnitudes = component_variances(by_map(stacked)), stacked.magnitudes

        def for_bands(values: ByComponent, kind: str) -> Tensor:
            levels = torch.stack([values[kind, level] for level in range(last)], 1)
            return levels.repeat_interleave(self._setting.orientations, 3)

        floor, counts = for_bands(floors, "magnitudes"), matches("magnitudes")
        lag_weight = counts * weighting.magnitude_lags
        targets = {
            "magnitude_means": magnitudes.mean[..., :own],
            "magnitude_means.weight": counts * weighting.magnitude_mean / (magnitudes.variance + floor),
            **self._lag_targets("magnitude_lags", magnitudes.autocovariance, magnitudes.variance, floor, lag_weight),
        }
        for name, moments, of_cousins, of_parents in (
            ("magnitudes", magnitudes, "magnitudes", "magnitudes"),
            ("phases", stacked.phases, "autocorrelations", "phase"),
        ):
            variance, least = for_bands(variances, name), for_bands(floors, name)
            cousins = whitener(moments.covariance[..., :own], weighting.band_ridge * variance + least)
            weight = torch.zeros_like(moments.covariance)
            weight[..., :own] = matches(of_cousins)
            parents = matches(of_parents) * weighting.parents / (variance + least)
            weight[:, :-1, ..., own:] = parents[:, 1:, :, None].tile(weight.shape[4] // own - 1)
            targets |= self._covariance_targets(name, moments, cousins, weight)

        # The last real bands' own covariances count among the phases.
        weight = torch.zeros_like(stacked.coarsest.covariance)
        copies = (weight.shape[4] - own) // self._setting.channels
        scale = (variances["lowpass", last] + floors["lowpass", last]).repeat_interleave(copies, 2)[:, None, :, None]
        weight[..., :own, own:] = matches("phase") * weighting.parents / scale
        component = torch.arange(weight.shape[4] - own, device=weight.device) // copies
        between = torch.where(component[:, None] == component, weighting.low_residual, weighting.colors / copies)
        weight[..., own:, own:] = matches("autocorrelations") * between / (scale * scale.mT)
        return targets | self._covariance_targets("coarsest", stacked.coarsest, cousins[:, -1:], weight)

    def _covariance_targets(self, name: str, moments: Moments, cousins: Tensor, weight: Tensor) -> Targets:
        """The whitener mixes the bands, and leaves their parents as they are."""
        parents = weight.shape[4] - self._own
        kept = functional.pad(weight.new_ones(parents), (self._own, 0)).diag()
        mixing = functional.pad(cousins, (0, parents, 0, parents)) + kept
        return {name: moments.covariance, f"{name}.whitener": mixing, f"{name}.weight": weight}

    def _marginals(self, singles: Moments, floor: Tensor) -> Tensor:
        """Mean, variance, skew and kurtosis. The last two are drawn towards 0 where there is little variance."""
        variance = singles.variance[..., None]
        shape = singles.shape * (variance + floor[..., None]) ** self._powers
        return torch.cat([singles.mean[..., None], variance, shape], 4)

    def __call__(self, stacked: Stacked, targets: Targets) -> Tensor:
        singles, magnitudes = stacked.singles, stacked.magnitudes
        blocks = {
            "marginals": self._marginals(singles, _last(targets["floor"], singles.mean)),
            "lags": singles.autocovariance,
            "magnitude_means": magnitudes.mean[..., : self._own],
            "magnitude_lags": magnitudes.autocovariance,
            "magnitudes": magnitudes.covariance,
            "phases": stacked.phases.covariance,
            "coarsest": stacked.coarsest.covariance,
        }
        if self._setting.color and singles.mean.shape[1] == len(self._keys):
            blocks["components"] = singles.covariance[:, _PIXELS]
        return self.distance(blocks, targets)

    def lowpass_lags(self, targets: Targets) -> Targets:
        """The targets of `distance` for a block "lags" that holds only the partial reconstructions'."""
        return {name: value[:, :-1] for name, value in targets.items() if name.split(".")[0] == "lags"}

    def distance(self, blocks: dict[str, Tensor], targets: Targets) -> Tensor:
        return _Distance.apply(self.weighting.lag_whitening, list(blocks), targets, *blocks.values())


class _Distance(torch.autograd.Function):
    """The loss is quadratic in the blocks, so its gradient comes with it, at less cost than autograd's."""

    @staticmethod
    def forward(
        ctx: Any, lag_whitening: PatchWhitening | SamplingWhitening, names: list[str], targets: Targets, *blocks: Tensor
    ) -> Tensor:
        errors, pulls = [], []
        for name, block in zip(names, blocks, strict=True):
            error, weight = block - _last(targets[name], block), _last(targets[f"{name}.weight"], block)
            if f"{name}.whitener" not in targets:
                pull = weight * error
            elif name.endswith("lags"):
                pull = weight[..., None, None] * lag_whitening.pull(_last(targets[f"{name}.whitener"], block), error)
            else:
                right = _last(targets[f"{name}.whitener"], block)
                left = right[..., : block.shape[3], : block.shape[3]]
                pull = left.mT @ (weight * (left @ error @ right.mT)) @ right
            errors.append(error.flatten(1))
            pulls.append(pull.flatten(1))
        ctx.pulls, ctx.shapes = torch.cat(pulls, 1), [block.shape for block in blocks]
        return torch.linalg.vecdot(torch.cat(errors, 1), ctx.pulls)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        parts = (2 * gradients[0][:, None] * ctx.pulls).split([shape[1:].numel() for shape in ctx.shapes], 1)
        return None, None, None, *(part.view(shape) for part, shape in zip(parts, ctx.shapes, strict=True))
