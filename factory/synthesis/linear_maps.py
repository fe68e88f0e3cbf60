"""A gradient for a linear map whose transpose is at hand. That takes fewer operators than autograd's own would."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

LinearMap = Callable[[Tensor], Tensor]


def apply_with_gradient(linear_map: LinearMap, transposed: LinearMap, values: Tensor) -> Tensor:
    return _Linear.apply(values, linear_map, transposed)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, linear_map: LinearMap, transposed: LinearMap) -> Tensor:
        ctx.transposed = transposed
        return linear_map(values)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transposed(gradients[0]), None, None
