"""Gram matrices of (batch, channels, height, width) features, and their distance from a target."""

from typing import Any

import torch
from torch import Tensor


def _by_position(features: Tensor) -> Tensor:
    return features.flatten(2).mT


def gram_matrix(features: Tensor) -> Tensor:
    rows = _by_position(features)
    return torch.bmm(rows.mT, rows) / rows.shape[1]


class GramDistance(torch.autograd.Function):
    """‖G - target‖² / (4 N²). G is symmetric, so the gradient takes one product where autograd would take two."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, target: Tensor) -> Tensor:
        error = gram_matrix(features) - target
        ctx.save_for_backward(features, error)
        return error.square().mean((1, 2)) / 4

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        features, error = ctx.saved_tensors
        batch, channels, height, width = features.shape
        weights = error * (gradients[0] / (channels**2 * height * width))[:, None, None]
        return torch.bmm(_by_position(features), weights).view(batch, height, width, -1).permute(0, 3, 1, 2), None
