"""The distance between pooled statistics and their targets.

The statistics come in blocks, such as "marginals" or "magnitude_lags". The loss is a weighted sum of the squared errors
of all blocks. The lags of an autocorrelation, and the bands of one scale, are nearly collinear, which would slow the
descent, so their errors are whitened first. `pooled_targets.py` computes the targets, weights and whiteners.
"""

from typing import Any

import torch
from torch import Tensor

from factory.synthesis.pyramid.pooled_statistics import PooledStatistics, Stacked, single_maps
from factory.synthesis.pyramid.pooled_targets import COLOR_PIXELS, Marginals
from factory.synthesis.pyramid.whitening import LagWhitening
from factory.synthesis.targets import Targets


class PooledLoss:
    def __init__(self, pooled: PooledStatistics, lag_whitening: LagWhitening) -> None:
        self._lag_whitening = lag_whitening
        self._band_count = pooled.band_count
        self._is_color = pooled.setting.color
        self._full_sheet_count = len(single_maps(pooled.setting.scales, pooled.setting.color))
        self._marginals = Marginals(pooled.like)

    def __call__(self, stacked: Stacked, targets: Targets) -> Tensor:
        """One loss for each image."""
        singles = stacked.singles
        blocks = {
            "marginals": self._marginals(singles, _last_sheets(targets["floor"], singles.mean)),
            "lags": singles.autocovariance,
            "magnitude_means": stacked.magnitudes.mean[..., : self._band_count],
            "magnitude_lags": stacked.magnitudes.autocovariance,
            "magnitudes": stacked.magnitudes.covariance,
            "phases": stacked.phases.covariance,
            "coarsest": stacked.coarsest.covariance,
        }
        is_full_size = singles.mean.shape[1] == self._full_sheet_count
        if self._is_color and is_full_size:
            blocks["components"] = singles.covariance[:, COLOR_PIXELS]
        return _Distance.apply(self._lag_whitening, list(blocks), targets, *blocks.values())

    def of_lowpass_lags(self, lags: Tensor, targets: Targets) -> Tensor:
        """The loss of the partial reconstructions' autocovariances alone."""
        # Only the residual's sheet comes after theirs.
        lag_targets = {name: targets[name][:, :-1] for name in ("lags", "lags.weight", "lags.whitener")}
        return _Distance.apply(self._lag_whitening, ["lags"], lag_targets, lags)


def _last_sheets(target: Tensor, block: Tensor) -> Tensor:
    """The target's sheets that the block has. An image on a coarser grid lacks the first ones."""
    return target[:, -block.shape[1] :]


def _half_gradient(name: str, error: Tensor, targets: Targets, lag_whitening: LagWhitening) -> Tensor:
    """Half the gradient of one block's loss. Its dot product with the error is that loss."""
    weight = _last_sheets(targets[f"{name}.weight"], error)
    if f"{name}.whitener" not in targets:
        return weight * error
    whitener = _last_sheets(targets[f"{name}.whitener"], error)
    if name.endswith("lags"):
        return weight[..., None, None] * lag_whitening.half_gradient(whitener, error)
    # A covariance is whitened on both sides. Its rows are only the leading maps.
    leading = error.shape[3]
    row_whitener = whitener[..., :leading, :leading]
    whitened = row_whitener @ error @ whitener.mT
    return row_whitener.mT @ (weight * whitened) @ whitener


class _Distance(torch.autograd.Function):
    """The loss is quadratic in the blocks, so its gradient comes with it, at less cost than autograd's."""

    @staticmethod
    def forward(ctx: Any, lag_whitening: LagWhitening, names: list[str], targets: Targets, *blocks: Tensor) -> Tensor:
        errors = []
        half_gradients = []
        for name, block in zip(names, blocks, strict=True):
            error = block - _last_sheets(targets[name], block)
            errors.append(error.flatten(1))
            half_gradients.append(_half_gradient(name, error, targets, lag_whitening).flatten(1))
        ctx.half_gradient = torch.cat(half_gradients, 1)
        ctx.shapes = [block.shape for block in blocks]
        return torch.linalg.vecdot(torch.cat(errors, 1), ctx.half_gradient)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradient = 2 * gradients[0][:, None] * ctx.half_gradient
        parts = gradient.split([shape[1:].numel() for shape in ctx.shapes], 1)
        block_gradients = [part.view(shape) for part, shape in zip(parts, ctx.shapes, strict=True)]
        return None, None, None, *block_gradients
