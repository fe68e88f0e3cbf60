"""Gram matrices of (batch, channels, height, width) features, and their distance from a target.

They are float32 even where the features are not: a descent ends with errors far below half precision's rounding.
"""

from typing import Any

import torch
from torch import Tensor

from factory.synthesis import kernels
from factory.synthesis.networks.precision import at_least_float32, without_autocast


def _by_position(features: Tensor) -> Tensor:
    return at_least_float32(features).flatten(2).mT


def _has_kernel(rows: Tensor) -> bool:
    """The kernels have no gradient of their own."""
    return kernels.can_take(rows) and rows.shape[2] % 16 == 0 and not (rows.requires_grad and torch.is_grad_enabled())


def gram_matrix(features: Tensor) -> Tensor:
    rows = _by_position(features)
    if _has_kernel(rows):
        from factory.synthesis.models.gram.kernel import mean_products

        return mean_products(rows)
    with without_autocast(rows):
        return torch.bmm(rows.mT, rows) / rows.shape[1]


def _times(rows: Tensor, matrices: Tensor) -> Tensor:
    if _has_kernel(rows):
        from factory.synthesis.models.gram.kernel import times

        return times(rows, matrices)
    with without_autocast(rows):
        return torch.bmm(rows, matrices)


class GramDistance(torch.autograd.Function):
    """‖G - target‖² / N². G is symmetric, so the gradient takes one product where autograd would take two."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, target: Tensor) -> Tensor:
        error = gram_matrix(features) - target
        ctx.save_for_backward(features, error)
        return error.square().mean(2).mean(1)  # one long sum would be split by the number of threads

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        features, error = ctx.saved_tensors
        batch, channels, height, width = features.shape
        weights = error * (gradients[0] * (4 / (channels**2 * height * width)))[:, None, None]
        return _times(_by_position(features), weights).view(batch, height, width, -1).permute(0, 3, 1, 2), None
