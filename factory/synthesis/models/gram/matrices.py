"""Gram matrices of (batch, channels, height, width) features, and their distance from a target.

They are float32 even where the features are not: a descent ends with errors far below half precision's rounding.
"""

from typing import Any

import torch
from torch import Tensor

from factory.synthesis import kernels
from factory.synthesis.networks.precision import at_least_float32, without_autocast


def plain_gram_matrix(rows: Tensor) -> Tensor:
    """The mean products of the channels, given (batch, positions, channels) rows."""
    with without_autocast(rows):
        return torch.bmm(rows.mT, rows) / rows.shape[1]


def plain_product(rows: Tensor, matrices: Tensor) -> Tensor:
    """Each member's (positions, channels) rows times its (channels, channels) matrix."""
    with without_autocast(rows):
        return torch.bmm(rows, matrices)


def gram_matrix(features: Tensor) -> Tensor:
    rows = _as_rows(features)
    if _kernels_fit(rows):
        return kernels.gram_matrix(rows)
    return plain_gram_matrix(rows)


def _product(rows: Tensor, matrices: Tensor) -> Tensor:
    if _kernels_fit(rows):
        return kernels.product(rows, matrices)
    return plain_product(rows, matrices)


def _as_rows(features: Tensor) -> Tensor:
    """One row of channels for each position."""
    return at_least_float32(features).flatten(2).mT


def _kernels_fit(rows: Tensor) -> bool:
    """The kernels take channels in 16s, and have no gradient of their own."""
    needs_gradient = rows.requires_grad and torch.is_grad_enabled()
    return kernels.can_take(rows) and rows.shape[2] % 16 == 0 and not needs_gradient


class GramDistance(torch.autograd.Function):
    """The mean squared difference between the features' Gram matrix and a target.

    The matrix is symmetric, so this gradient takes one product where autograd's would take two.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, target: Tensor) -> Tensor:
        error = gram_matrix(features) - target
        ctx.save_for_backward(features, error)
        # One long sum would be split among the threads, and its rounding would depend on their number.
        return error.square().mean(2).mean(1)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        features, error = ctx.saved_tensors
        batch, channels, height, width = features.shape
        scale = gradients[0] * (4 / (channels**2 * height * width))
        gradient = _product(_as_rows(features), error * scale[:, None, None])
        return gradient.view(batch, height, width, channels).permute(0, 3, 1, 2), None
