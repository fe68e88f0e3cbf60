"""A 3 x 3 convolution by Winograd's F(4x4, 3x3) (Lavin & Gray 2016), which needs a quarter of the multiplications.

This file is its side towards PyTorch. `winograd_tiles.py` has the compiled loops.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.convolution.winograd_tiles import (
    PADDING_CODES,
    POINTS,
    WinogradArrays,
    WinogradPass,
    convolve_tiles,
)
from factory.synthesis.kernels.toolkit.arrays import ceil_divide, flat, new_tensor
from factory.synthesis.kernels.toolkit.simd import LANES
from factory.synthesis.kernels.toolkit.threads import in_parallel

_NO_MASK = np.empty(0, np.uint16)
_FILTER_TRANSFORM = (  # This is the paper's G.
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], dtype=torch.float64) / 24
)


class WinogradConvolution:
    """Equals `networks.convolution.plain_convolution`, for channels that come in 16s.

    It has no gradient for images that are padded by reflection.
    """

    def __init__(self, weight: Tensor, bias: Tensor, relu: bool) -> None:
        self.weight = weight
        self.bias = bias
        self.relu = relu

    def __call__(self, images: Tensor, padding: str, pooled: bool) -> Tensor:
        if images.shape[1] != self.weight.shape[1]:
            raise ValueError(f"{images.shape[1]} channels do not fit filters of shape {tuple(self.weight.shape)}")
        return _Winograd.apply(images, self, padding, pooled)

    @cached_property
    def forward_filters(self) -> Tensor:
        return _transformed_filters(self.weight)

    @cached_property
    def backward_filters(self) -> Tensor:
        """The gradient of a convolution is a convolution with the transposed and flipped filters."""
        return _transformed_filters(self.weight.transpose(0, 1).flip(2, 3))


def _transformed_filters(weight: Tensor) -> Tensor:
    """Takes (out, in, 3, 3) filters to (36, out / 16, in, 16), the order in which the matrix product reads them."""
    outputs, inputs = weight.shape[:2]
    taps = weight.detach().reshape(outputs // LANES, LANES, inputs, 9).permute(3, 0, 2, 1).reshape(9, -1)
    transform = torch.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM).float()
    return torch.mm(transform, taps).view(POINTS, outputs // LANES, inputs, LANES)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, layer: WinogradConvolution, padding: str, pooled: bool) -> Tensor:
        batch, inputs, height, width = images.shape
        outputs = len(layer.weight)
        shrink = 2 if pooled else 1
        result = new_tensor(batch, height // shrink, width // shrink, outputs)
        ctx.layer = layer
        ctx.relu_mask = _NO_MASK
        if layer.relu and images.requires_grad:
            ctx.relu_mask = np.empty(batch * height * width * outputs // LANES, np.uint16)
        ctx.forward_pass = WinogradPass(
            height=height,
            width=width,
            inputs=inputs,
            outputs=outputs,
            padding=PADDING_CODES[padding],
            relu=layer.relu,
            is_source_pooled=False,
            is_result_pooled=pooled,
        )
        arrays = WinogradArrays(
            source=flat(images.permute(0, 2, 3, 1)),
            source_mask=_NO_MASK,
            filters=flat(layer.forward_filters),
            bias=flat(layer.bias),
            result=flat(result),
            result_mask=ctx.relu_mask,
        )
        _run(batch, arrays, ctx.forward_pass)
        return result.permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        forward_pass = ctx.forward_pass
        backward_pass = forward_pass._replace(
            inputs=forward_pass.outputs,
            outputs=forward_pass.inputs,
            relu=False,
            is_source_pooled=forward_pass.is_result_pooled,
            is_result_pooled=False,
        )
        batch = len(gradients[0])
        image_gradient = new_tensor(batch, forward_pass.height, forward_pass.width, forward_pass.inputs)
        arrays = WinogradArrays(
            source=flat(gradients[0].permute(0, 2, 3, 1)),
            source_mask=ctx.relu_mask,
            filters=flat(ctx.layer.backward_filters),
            bias=np.zeros(forward_pass.inputs, np.float32),
            result=flat(image_gradient),
            result_mask=_NO_MASK,
        )
        _run(batch, arrays, backward_pass)
        return image_gradient.permute(0, 3, 1, 2), None, None, None


def _run(batch: int, arrays: WinogradArrays, layer: WinogradPass) -> None:
    tiles = batch * ceil_divide(layer.height, 4) * ceil_divide(layer.width, 4)
    in_parallel(convolve_tiles, tiles, arrays, layer)
