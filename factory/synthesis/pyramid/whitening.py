"""Matrices that make the errors of nearly collinear statistics independent. Each is computed from their targets."""

from dataclasses import dataclass
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

_TAPER_MARGIN = 4  # The taper of the lags would reach 0 this far beyond the last one.


def whitener(covariance: Tensor, ridge: Tensor) -> Tensor:
    """The inverse of the Cholesky factor. `ridge` is added to the diagonal, and broadcasts along it."""
    identity = torch.eye(covariance.shape[-1], dtype=torch.float64, device=covariance.device)
    factor = torch.linalg.cholesky_ex(covariance.double() + ridge[..., None] * identity).L
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    return inverse.to(ridge.dtype).contiguous()


class LagWhitening(Protocol):
    """A way to weight the errors of an autocovariance, whose lags are (..., dy, dx)."""

    def whitener(self, lags: Tensor, variance: Tensor, floor: Tensor) -> Tensor:
        """The matrix for these targets. `floor` is added to the `variance`, so that a flat map's errors stay small."""

    def half_gradient(self, whitener: Tensor, errors: Tensor) -> Tensor:
        """Half the gradient of the whitened errors' sum of squares."""


@cache
def _patch_lags(side: int, device: torch.device) -> Tensor:
    """For each two samples of a patch, which of the flattened (side, side) lags lies between them."""
    steps = torch.arange(side // 2 + 1, device=device)
    positions = (steps[:, None] * side + steps).flatten()
    zero_lag = side * side // 2
    return positions[:, None] - positions + zero_lag


def _as_patch_covariance(lags: Tensor) -> Tensor:
    """Arranges (..., 2a + 1, 2a + 1) lags as the covariance of the samples of an (a + 1) x (a + 1) patch."""
    indices = _patch_lags(lags.shape[-1], lags.device)
    return lags.flatten(-2).index_select(-1, indices.flatten()).unflatten(-1, indices.shape)


@dataclass(frozen=True)
class PatchWhitening:
    """Measures the errors against the covariance of a patch. Its matrices are small enough for many windows."""

    ridge: float  # This share of the variance keeps whitening from magnifying what is barely there.

    def whitener(self, lags: Tensor, variance: Tensor, floor: Tensor) -> Tensor:
        ridge = self.ridge * (variance + floor) + floor
        return whitener(_as_patch_covariance(lags), ridge[..., None])

    def half_gradient(self, whitener: Tensor, errors: Tensor) -> Tensor:
        whitened = whitener @ _as_patch_covariance(errors) @ whitener.mT
        patch_gradient = whitener.mT @ whitened @ whitener
        indices = _patch_lags(errors.shape[-1], errors.device).flatten()
        gradient = torch.zeros_like(errors).flatten(-2)
        return gradient.index_add_(-1, indices, patch_gradient.flatten(-2)).view(errors.shape)


@dataclass(frozen=True)
class SamplingWhitening:
    """Measures the errors against how the lags vary together between samples of a texture. It converges sooner."""

    ridge: float

    def whitener(self, lags: Tensor, variance: Tensor, floor: Tensor) -> Tensor:
        side = lags.shape[-1]
        steps = torch.arange(side, device=lags.device)
        taper = 1 - (steps - side // 2).abs() / (side // 2 + _TAPER_MARGIN)
        tapered = lags.double() * taper * taper[:, None]
        # By Bartlett's formula, two lags covary as the autocovariance does with itself at the distance between them.
        padded = (2 * side, 2 * side)
        overlaps = torch.fft.irfft2(torch.fft.rfft2(tapered, padded).abs() ** 2, padded)
        distances = (steps[:, None] - steps) % (2 * side)
        covariance = overlaps[..., distances[:, None, :, None], distances[None, :, None, :]]
        covariance = covariance.flatten(-4, -3).flatten(-2)
        correlation = covariance / covariance[..., :1, :1].clamp_min(1e-200)
        return whitener(correlation, variance.new_full((1,), self.ridge)) / (variance + floor)[..., None, None]

    def half_gradient(self, whitener: Tensor, errors: Tensor) -> Tensor:
        whitened = errors.flatten(-2)[..., None, :] @ whitener.mT
        return (whitened @ whitener).view(errors.shape)
