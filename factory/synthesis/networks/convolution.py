"""A 3 x 3 convolution with frozen filters, by the fastest way that the device has."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis import kernels


class Convolution:
    """Maps (batch, in, height, width) to (batch, out, height, width), padding with zeros or by reflection."""

    def __init__(self, weight: Tensor, bias: Tensor, relu: bool = True) -> None:
        self.bias, self.relu = bias, relu
        self._winograd = weight.shape[0] % 16 == 0 and weight.shape[1] % 16 == 0 and kernels.can_take(weight)
        self.weight = weight if self._winograd else weight.contiguous(memory_format=torch.channels_last)

    def __call__(self, images: Tensor, reflect: bool = False) -> Tensor:
        if reflect and images.requires_grad:  # the kernels' backward passes pad with zeros
            return self(functional.pad(images, (1, 1, 1, 1), "reflect"))[:, :, 1:-1, 1:-1]
        if self._winograd:
            return _Winograd.apply(images, self, reflect)
        if kernels.can_take(images) and images.requires_grad and self.relu and images.shape[1] <= 3:
            return _FirstLayer.apply(images, self)
        if reflect:
            result = functional.conv2d(functional.pad(images, (1, 1, 1, 1), "reflect"), self.weight, self.bias)
        else:
            result = functional.conv2d(images, self.weight, self.bias, padding=1)
        return result.relu_() if self.relu else result

    @cached_property
    def forward_filters(self) -> Tensor:
        from factory.synthesis.networks.winograd import pack_filters

        return pack_filters(self.weight)

    @cached_property
    def backward_filters(self) -> Tensor:
        from factory.synthesis.networks.winograd import pack_filters

        return pack_filters(self.weight.transpose(0, 1).flip(2, 3))


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, layer: Convolution, reflect: bool) -> Tensor:
        from factory.synthesis.networks.winograd import convolve

        result = convolve(images, layer.forward_filters, bias=layer.bias, relu=layer.relu, reflect=reflect)
        ctx.layer = layer
        ctx.save_for_backward(result if layer.relu else None)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        from factory.synthesis.networks.winograd import convolve

        return convolve(gradients[0], ctx.layer.backward_filters, gate=ctx.saved_tensors[0]), None, None


class _FirstLayer(torch.autograd.Function):
    """oneDNN is slow to take a gradient back to few channels; one product and nine shifted sums are not."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, layer: Convolution) -> Tensor:
        result = layer(images.detach())
        ctx.save_for_backward(layer.weight, result)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        weight, result = ctx.saved_tensors
        gated = torch.ops.aten.threshold_backward(gradients[0], result, 0).flatten(2)
        taps = torch.bmm(weight.flatten(1).T.expand(len(gated), -1, -1), gated)
        return functional.fold(taps, result.shape[2:], 3, padding=1), None
