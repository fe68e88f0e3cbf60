"""A 3 x 3 convolution with frozen filters: in plain PyTorch, or by a kernel where the CPU has one."""

from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis import kernels
from factory.synthesis.networks.precision import without_autocast

Padding = Literal["zeros", "reflect", "circular"]

_MOST_INPUTS_OF_FIRST_LAYER = 4  # Three colors, and a plane of ones.
_KERNEL_CHANNELS = 16  # The kernels take channels in multiples of this.


class Convolution:
    """Maps (batch, in, height, width) to (batch, out, height, width)."""

    def __init__(self, weight: Tensor, bias: Tensor, relu: bool = True) -> None:
        outputs, inputs = weight.shape[:2]
        self._is_first_layer = relu and inputs <= _MOST_INPUTS_OF_FIRST_LAYER
        kernels_fit = kernels.can_take(weight) and outputs % _KERNEL_CHANNELS == 0
        self._uses_first_layer_kernel = kernels_fit and self._is_first_layer
        self._uses_winograd = kernels_fit and inputs % _KERNEL_CHANNELS == 0
        if not self._uses_winograd:
            weight = weight.contiguous(memory_format=torch.channels_last)  # PyTorch is fastest in this layout.
        self.weight = weight
        self.bias = bias
        self.relu = relu

    def __call__(self, images: Tensor, padding: Padding = "zeros", pooled: bool = False) -> Tensor:
        """If `pooled`, the result is averaged over blocks of 2 x 2."""
        if images.requires_grad and not self._has_gradient_for(padding):
            return _pool_if(pooled, self._padded_beforehand(images, padding))
        if self._is_first_layer:
            return _pool_if(pooled, self._first_layer(images, padding))
        if self._uses_winograd:
            return self._winograd(images, padding, pooled)
        return plain_convolution(images, self, padding, pooled)

    def _has_gradient_for(self, padding: Padding) -> bool:
        """The handwritten backward passes cannot reflect, and the first layer's cannot wrap around."""
        if padding == "circular":
            return not self._is_first_layer
        return padding == "zeros"

    def _padded_beforehand(self, images: Tensor, padding: Padding) -> Tensor:
        """Leaves the padding to autograd, convolves the larger images, and cuts their rim off again."""
        with_rim = self(functional.pad(images, (1, 1, 1, 1), padding))
        # Cutting with the channels last keeps that layout for the gradient too.
        result = with_rim.permute(0, 2, 3, 1)[:, 1:-1, 1:-1].contiguous()
        return result.permute(0, 3, 1, 2)

    def _first_layer(self, images: Tensor, padding: Padding) -> Tensor:
        # Only descents take the kernel. Calibration must round as it did for the weights that caches already hold.
        if self._uses_first_layer_kernel and images.requires_grad:
            return kernels.first_layer(images, self.weight, self.bias)
        return plain_first_layer(images, self.weight, self.bias, padding)

    @cached_property
    def _winograd(self) -> "kernels.WinogradConvolution":
        return kernels.WinogradConvolution(self.weight, self.bias, self.relu)


def plain_convolution(images: Tensor, layer: Convolution, padding: Padding, pooled: bool) -> Tensor:
    images, zero_padding = _pad(images, padding)
    result = functional.conv2d(images, layer.weight, layer.bias, padding=zero_padding)
    if layer.relu:
        result = result.relu_()
    return _pool_if(pooled, result)


def plain_first_layer(images: Tensor, weight: Tensor, bias: Tensor, padding: Padding = "zeros") -> Tensor:
    """A convolution and its ReLU in true float32. Its gradient is for zero padding only.

    TF32 and half precision would round the pixels to 11 bits or fewer, and so stall a descent.
    """
    return _Float32Layer.apply(images, weight, bias, padding)


def _pool_if(pooled: bool, features: Tensor) -> Tensor:
    return functional.avg_pool2d(features, 2) if pooled else features


def _pad(images: Tensor, padding: Padding) -> tuple[Tensor, int]:
    """Returns the images, and the width of the zeros that the convolution itself is to add."""
    if padding == "zeros":
        return images, 1
    return functional.pad(images, (1, 1, 1, 1), padding), 0


class _Float32Layer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor, padding: Padding) -> Tensor:
        images, zero_padding = _pad(images, padding)
        result = _convolve_in_float32(images, weight, bias, zero_padding, transposed=False).relu_()
        ctx.save_for_backward(weight, result)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        weight, result = ctx.saved_tensors
        before_relu = torch.ops.aten.threshold_backward(gradients[0], result, 0)
        return _convolve_in_float32(before_relu, weight, bias=None, padding=1, transposed=True), None, None, None


def _convolve_in_float32(images: Tensor, weight: Tensor, bias: Tensor | None, padding: int, transposed: bool) -> Tensor:
    """The operator behind `conv2d` takes TF32 as an argument, where `conv2d` reads a switch of the process."""
    geometry: dict[str, Any] = {
        "stride": (1, 1),
        "padding": (padding, padding),
        "dilation": (1, 1),
        "transposed": transposed,
        "output_padding": (0, 0),
        "groups": 1,
    }
    if images.is_meta:  # PyTorch 2.11 has only this form for shapes without values.
        return torch.convolution(images, weight, bias, **geometry)
    cudnn = torch.backends.cudnn
    with without_autocast(images):
        return torch._convolution(
            images,
            weight,
            bias,
            **geometry,
            benchmark=cudnn.benchmark,
            deterministic=cudnn.deterministic or torch.are_deterministic_algorithms_enabled(),
            cudnn_enabled=cudnn.enabled,
            allow_tf32=False,
        )
