"""Weights that make the errors of nearly collinear statistics independent. Each is computed from their targets."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

_TAPER_MARGIN = 4  # lags beyond the last at which the taper would reach 0


def whitener(covariance: Tensor, ridge: Tensor) -> Tensor:
    """`ridge` is added to the diagonal, and broadcasts along it."""
    identity = torch.eye(covariance.shape[-1], dtype=torch.float64, device=covariance.device)
    factor = torch.linalg.cholesky_ex(covariance.double() + ridge[..., None] * identity).L
    return torch.linalg.solve_triangular(factor, identity, upper=False).to(ridge.dtype).contiguous()


@cache
def _patch_lags(side: int, device: torch.device) -> Tensor:
    """For each two samples of a patch, which of the flattened (side, side) lags lies between them."""
    steps = torch.arange(side // 2 + 1, device=device)
    places = (steps[:, None] * side + steps).flatten()
    return places[:, None] - places + side * side // 2


def _as_patch_covariance(lags: Tensor) -> Tensor:
    """(..., 2a + 1, 2a + 1) lags as the covariance of the samples of an (a + 1) x (a + 1) patch."""
    which = _patch_lags(lags.shape[-1], lags.device)
    return lags.flatten(-2).index_select(-1, which.flatten()).unflatten(-1, which.shape)


@dataclass(frozen=True)
class PatchWhitening:
    """Measures an autocorrelation's error against the covariance of a patch. It is small enough for many windows."""

    ridge: float  # share of the variance that keeps whitening from magnifying what is barely there

    def weights(self, lags: Tensor, variance: Tensor, floor: Tensor) -> Tensor:
        return whitener(_as_patch_covariance(lags), (self.ridge * (variance + floor) + floor)[..., None])

    def pull(self, weights: Tensor, errors: Tensor) -> Tensor:
        """Half the gradient of the whitened errors' sum of squares."""
        patch = weights.mT @ (weights @ _as_patch_covariance(errors) @ weights.mT) @ weights
        which = _patch_lags(errors.shape[-1], errors.device).flatten()
        return torch.zeros_like(errors).flatten(-2).index_add_(-1, which, patch.flatten(-2)).view(errors.shape)


@dataclass(frozen=True)
class SamplingWhitening:
    """Measures it against how the lags vary together between samples, by Bartlett's formula. It converges sooner."""

    ridge: float

    def weights(self, lags: Tensor, variance: Tensor, floor: Tensor) -> Tensor:
        side = lags.shape[-1]
        steps = torch.arange(side, device=lags.device)
        taper = 1 - (steps - side // 2).abs() / (side // 2 + _TAPER_MARGIN)
        padded = (2 * side, 2 * side)
        overlaps = torch.fft.irfft2(torch.fft.rfft2(lags.double() * taper * taper[:, None], padded).abs() ** 2, padded)
        apart = (steps[:, None] - steps) % (2 * side)
        covariance = overlaps[..., apart[:, None, :, None], apart[None, :, None, :]].flatten(-4, -3).flatten(-2)
        covariance = covariance / covariance[..., :1, :1].clamp_min(1e-200)
        return whitener(covariance, variance.new_full((1,), self.ridge)) / (variance + floor)[..., None, None]

    def pull(self, weights: Tensor, errors: Tensor) -> Tensor:
        return (errors.flatten(-2)[..., None, :] @ weights.mT @ weights).view(errors.shape)
