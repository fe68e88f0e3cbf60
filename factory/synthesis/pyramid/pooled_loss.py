"""The distance between pooled statistics and their targets.

The lags of an autocorrelation, and the bands of one scale, are nearly collinear, which would slow the descent. So each
block of errors is whitened by the covariance that its own target implies.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from factory.synthesis.pyramid.pooled_statistics import Statistics
from factory.synthesis.pyramid.pooling import Moments
from factory.synthesis.pyramid.whitening import PatchWhitening, SamplingWhitening, whitener
from factory.synthesis.targets import Targets


@dataclass(frozen=True)
class Weighting:
    floor: float  # share of a map's variance, averaged over the windows, that is added to each window's
    lag_whitening: PatchWhitening | SamplingWhitening
    band_ridge: float
    mean: float
    magnitude_mean: float
    variance: float
    skew: float
    kurtosis: float
    low_residual: float  # statistics of the low-pass residual itself
    lags: float
    magnitude_lags: float
    parents: float


def _standardized(moments: Moments, floor: Tensor) -> Tensor:
    """Skew and kurtosis, drawn towards 0 where there is little variance."""
    variance = moments.variance + floor
    return moments.shape / torch.stack([variance**1.5, variance**2], -1)


def _squares(errors: Tensor) -> Tensor:
    return errors.square().flatten(2).sum(2)


class PooledLoss:
    """`areas` weights the windows, and sums to 1."""

    def __init__(self, weighting: Weighting, areas: Tensor, orientations: int) -> None:
        self.weighting, self.areas, self.orientations = weighting, areas, orientations

    def targets(self, statistics: Statistics, floors: dict[tuple[str, int], Tensor] | None = None) -> Targets:
        """`floors` are added to the weighting's own."""
        weighting, targets = self.weighting, Targets()
        pixels = statistics["pixels", 0]
        spread = pixels.mean - self.averaged(pixels.mean)
        least = 1e-5 * self.averaged(pixels.variance + spread**2) + 1e-11  # a checkerboard leaves most bands empty
        for (kind, level), moments in statistics.items():
            variance = moments.variance[..., : self.orientations]
            floor = weighting.floor * self.averaged(variance.mean(2, keepdim=True)) + least
            if floors and (kind, level) in floors:
                floor = floor + floors[kind, level]
            found = moments._asdict() | {"variance": variance, "floor": floor, "scale": variance + floor}
            if moments.autocovariance.shape[-1] > 1:
                found["lag_weights"] = weighting.lag_whitening.weights(moments.autocovariance, variance, floor)
            if kind in ("magnitudes", "phases"):
                cousins = moments.covariance[..., : self.orientations, : self.orientations]
                found["whitener"] = whitener(cousins, weighting.band_ridge * variance.mean(2) + floor[..., 0])
            if kind in ("pixels", "lowpass"):
                found["shape"] = _standardized(moments, floor)
            targets |= {f"{kind}{level}.{name}": value for name, value in found.items()}
        return targets

    def averaged(self, values: Tensor) -> Tensor:
        """Over the windows, by their areas."""
        return (self.areas[:, None] * values).sum(1, keepdim=True)

    def __call__(self, statistics: Statistics, targets: Targets) -> Tensor:
        terms = [term for key, moments in statistics.items() for term in self._terms(*key, moments, targets)]
        return (torch.stack(terms).sum(0) * self.areas).sum(1)

    def lag_term(self, kind: str, level: int, moments: Moments, targets: Targets) -> Tensor:
        """The weighted squared error of one autocorrelation, (batch, window)."""
        weighting, error = self.weighting, moments.autocovariance - targets[f"{kind}{level}.autocovariance"]
        whitened = weighting.lag_whitening.apply(targets[f"{kind}{level}.lag_weights"], error)
        return (weighting.magnitude_lags if kind == "magnitudes" else weighting.lags) * _squares(whitened)

    def _terms(self, kind: str, level: int, moments: Moments, targets: Targets) -> list[Tensor]:
        """Weighted squared errors, each (batch, window)."""

        def target(name: str) -> Tensor:
            return targets[f"{kind}{level}.{name}"]

        weighting, own, terms = self.weighting, self.orientations, []
        if kind != "phases":
            weight = {"pixels": weighting.mean, "lowpass": weighting.mean, "residual": weighting.low_residual}
            error = (moments.mean - target("mean"))[..., : 2 if kind == "highpass" else own]
            terms.append(weight.get(kind, weighting.magnitude_mean) * (error.square() / target("scale")).sum(2))
        if kind in ("pixels", "lowpass", "highpass"):
            terms.append(weighting.variance * _squares((moments.variance - target("variance")) / target("scale")))
        if kind in ("pixels", "lowpass"):
            skew, kurtosis = (_standardized(moments, target("floor")) - target("shape"))[:, :, 0].unbind(2)
            usual = (target("shape")[:, :, 0, 1] / 3).clamp_min(1)  # heavy tails make both moments erratic
            terms.append(weighting.skew * skew**2 / usual + weighting.kurtosis * (kurtosis / usual) ** 2)
        if moments.autocovariance.shape[-1] > 1:
            terms.append(self.lag_term(kind, level, moments, targets))
        if kind in ("magnitudes", "phases"):
            error = moments.covariance - target("covariance")
            whitened = target("whitener") @ error[:, :, :own]
            terms.append(_squares(whitened[..., :own] @ target("whitener").mT))
            if error.shape[3] > own:
                parent_scale = targets.get(f"{kind}{level + 1}.scale", targets.get(f"lowpass{level + 1}.scale"))
                assert parent_scale is not None
                parent_scale = parent_scale.mean(2)
                terms.append(weighting.parents * _squares(whitened[..., own:]) / parent_scale)
                if error.shape[2] > own:
                    terms.append(weighting.low_residual * _squares(error[:, :, own:, own:]) / parent_scale**2)
        return terms
