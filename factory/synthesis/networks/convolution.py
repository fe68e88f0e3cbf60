"""A 3 x 3 convolution with frozen filters, by the fastest way that the device has."""

from functools import cached_property
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis import kernels
from factory.synthesis.networks.precision import without_autocast

Padding = Literal["zeros", "reflect", "circular"]
_MOST_PLANES = 4  # that a first layer takes: three colors, and ones


class Convolution:
    """Maps (batch, in, height, width) to (batch, out, height, width)."""

    def __init__(self, weight: Tensor, bias: Tensor, relu: bool = True) -> None:
        self.bias, self.relu = bias, relu
        outputs, inputs = weight.shape[:2]
        self._is_first = relu and inputs <= _MOST_PLANES
        self._has_kernel = outputs % 16 == 0 and (self._is_first or inputs % 16 == 0) and kernels.can_take(weight)
        is_packed = self._has_kernel and not self._is_first
        self.weight = weight if is_packed else weight.contiguous(memory_format=torch.channels_last)

    def __call__(self, images: Tensor, padding: Padding = "zeros", pooled: bool = False) -> Tensor:
        """If `pooled`, the result is averaged over blocks of 2 x 2."""
        # The backward passes here cannot reflect, and the first layer's cannot wrap around.
        if images.requires_grad and (padding == "reflect" or (padding == "circular" and self._is_first)):
            with_rim = self(_padded(images, padding)[0]).permute(0, 2, 3, 1)
            result = with_rim[:, 1:-1, 1:-1].contiguous().permute(0, 3, 1, 2)  # so that channels stay last both ways
        elif self._is_first and self._has_kernel and images.requires_grad:
            # Only for descents: calibrating must round as it did for the weights that caches already hold.
            result = _FirstLayerKernel.apply(images, self)
        elif self._is_first:
            result = _FirstLayer.apply(images, self, padding)
        elif self._has_kernel:
            return _Winograd.apply(images, self, padding, pooled)
        else:
            images, zeros = _padded(images, padding)
            result = functional.conv2d(images, self.weight, self.bias, padding=zeros)
            result = result.relu_() if self.relu else result
        return functional.avg_pool2d(result, 2) if pooled else result

    @cached_property
    def forward_filters(self) -> Tensor:
        from factory.synthesis.networks.winograd import pack_filters

        return pack_filters(self.weight)

    @cached_property
    def backward_filters(self) -> Tensor:
        from factory.synthesis.networks.winograd import pack_filters

        return pack_filters(self.weight.transpose(0, 1).flip(2, 3))


def _padded(images: Tensor, padding: Padding) -> tuple[Tensor, int]:
    """The images, and the zeros that are left for the convolution to add."""
    return (images, 1) if padding == "zeros" else (functional.pad(images, (1, 1, 1, 1), padding), 0)


class _Winograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, layer: Convolution, padding: Padding, pooled: bool) -> Tensor:
        from factory.synthesis.networks.winograd import convolve

        ctx.layer, ctx.options = layer, (images.shape[2:], padding, pooled)
        options: dict[str, Any] = {
            "relu": layer.relu,
            "padding": padding,
            "pooled": pooled,
            "gated": images.requires_grad,
        }
        result, ctx.gate = convolve(images, layer.forward_filters, layer.bias, **options)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        from factory.synthesis.networks.winograd import pull_back

        return pull_back(gradients[0], ctx.layer.backward_filters, ctx.gate, *ctx.options), None, None, None


class _FirstLayerKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, layer: Convolution) -> Tensor:
        from factory.synthesis.networks.first_layer import convolve

        ctx.layer = layer
        result, ctx.gate = convolve(images, layer.weight, layer.bias)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        from factory.synthesis.networks.first_layer import pull_back

        return pull_back(gradients[0], ctx.layer.weight, ctx.gate), None


def _exactly(images: Tensor, weight: Tensor, bias: Tensor | None, padding: int, transposed: bool) -> Tensor:
    """The operator behind `conv2d`. It takes TF32 as an argument, where `conv2d` reads a switch of the process."""
    geometry = (1, 1), (padding, padding), (1, 1), transposed, (0, 0), 1
    if images.is_meta:  # PyTorch 2.11 has only this form for shapes without values
        return torch.convolution(images, weight, bias, *geometry)
    cudnn = torch.backends.cudnn
    switches = cudnn.benchmark, cudnn.deterministic or torch.are_deterministic_algorithms_enabled(), cudnn.enabled
    with without_autocast(images):
        return torch._convolution(images, weight, bias, *geometry, *switches, allow_tf32=False)


class _FirstLayer(torch.autograd.Function):
    """In true float32. TF32 and half precision would round the pixels to 11 bits or fewer, and stall a descent."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, layer: Convolution, padding: Padding) -> Tensor:
        images, zeros = _padded(images, padding)
        result = _exactly(images, layer.weight, layer.bias, zeros, transposed=False).relu_()
        ctx.save_for_backward(layer.weight, result)
        return result

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        weight, result = ctx.saved_tensors
        gated = torch.ops.aten.threshold_backward(gradients[0], result, 0)
        return _exactly(gated, weight, None, 1, transposed=True), None, None
