"""A 3 x 3 convolution from a few channels, with its ReLU. oneDNN is slow at it, and more so at its gradient.

A line is one row of one image. The lines of a batch are numbered through, and shared among the threads.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from factory.synthesis.kernels.toolkit.arrays import Bits, Floats, flat, new_buffer, new_tensor
from factory.synthesis.kernels.toolkit.compiler import compiled, inlined
from factory.synthesis.kernels.toolkit.product import COLUMNS, NO_PREFETCH, ROWS, Matrix, Remaining, multiply
from factory.synthesis.kernels.toolkit.simd import LANES, load, positive_bits, prefetch, relu, store, where_set
from factory.synthesis.kernels.toolkit.threads import in_parallel


class _FirstLayerShape(NamedTuple):
    height: int
    width: int
    inputs: int
    outputs: int


class _FirstLayerForward(NamedTuple):
    padded: Floats  # (batch, height + 2, width + 2, inputs)
    filters: Floats  # (3, 3, inputs, outputs)
    bias: Floats
    result: Floats  # (batch, height, width, outputs)
    relu_mask: Bits  # where the result is positive


class _FirstLayerBackward(NamedTuple):
    result_gradient: Floats  # (batch, height, width, outputs)
    relu_mask: Bits
    filters: Floats  # (outputs, taps), where the 9 taps of each input are followed by zeros up to a whole vector
    image_gradient: Floats  # (batch, inputs, height, width)


def first_layer(images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Equals `networks.convolution.plain_first_layer` for images that are padded with zeros."""
    if images.shape[1] != weight.shape[1]:
        raise ValueError(f"{images.shape[1]} channels do not fit filters of shape {tuple(weight.shape)}")
    return _FirstLayer.apply(images, weight, bias)


class _FirstLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        batch, inputs, height, width = images.shape
        shape = _FirstLayerShape(height, width, inputs, outputs=len(weight))
        result = new_tensor(batch, height, width, shape.outputs)
        arrays = _FirstLayerForward(
            padded=flat(functional.pad(images, (1, 1, 1, 1)).permute(0, 2, 3, 1)),
            filters=flat(weight.permute(2, 3, 1, 0)),
            bias=flat(bias),
            result=flat(result),
            relu_mask=np.empty(result.numel() // LANES, np.uint16),
        )
        in_parallel(_convolve_lines, batch * height, arrays, shape)
        ctx.shape = shape
        ctx.weight = weight
        ctx.relu_mask = arrays.relu_mask
        return result.permute(0, 3, 1, 2)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        shape = ctx.shape
        batch = len(gradients[0])
        image_gradient = new_tensor(batch, shape.inputs, shape.height, shape.width)
        idle_taps = -9 * shape.inputs % LANES
        arrays = _FirstLayerBackward(
            result_gradient=flat(gradients[0].permute(0, 2, 3, 1)),
            relu_mask=ctx.relu_mask,
            filters=flat(functional.pad(ctx.weight.flatten(1), (0, idle_taps))),
            image_gradient=flat(image_gradient),
        )
        in_parallel(_backpropagate_lines, batch * shape.height, arrays, shape)
        return image_gradient, None, None


@compiled
def _convolve_lines(first: int, stop: int, arrays: _FirstLayerForward, shape: _FirstLayerShape) -> None:
    padded, filters, bias, result, relu_mask = arrays
    height, width, inputs, outputs = shape
    sums = new_buffer(ROWS * outputs)
    depth = 3 * inputs  # The pixels under one row of a filter lie side by side.
    for line in range(first, stop):
        padded_line = line + 2 * (line // height)
        for x in range(0, width, ROWS):
            for filter_row in range(3):
                for channel in range(0, outputs, COLUMNS):
                    multiply(
                        left=Matrix(padded, ((padded_line + filter_row) * (width + 2) + x) * inputs, inputs, 1),
                        right=Matrix(filters, filter_row * depth * outputs + channel, outputs, LANES),
                        product=Matrix(sums, channel, outputs, LANES),
                        remaining=Remaining(width - x, depth, outputs - channel),
                        accumulate=filter_row > 0,
                        prefetch=NO_PREFETCH,
                    )
            for pixel in range(min(ROWS, width - x)):
                for channel in range(0, outputs, LANES):
                    value = load(sums, pixel * outputs + channel) + load(bias, channel)
                    offset = (line * width + x + pixel) * outputs + channel
                    store(result, offset, relu(value))
                    relu_mask[np.uintp(offset // LANES)] = positive_bits(value)


@compiled
def _backpropagate_lines(first: int, stop: int, arrays: _FirstLayerBackward, shape: _FirstLayerShape) -> None:
    """A pixel's gradient is the sum of what its nine neighbors send back, each through one tap of the filters."""
    taps = len(arrays.filters) // shape.outputs
    masked = new_buffer(ROWS * shape.outputs)
    # This is (3, width + 2, taps): a ring of the last three lines, each with a pixel of zeros at either end.
    sent = new_buffer(3 * (shape.width + 2) * taps)
    sent[:] = 0
    next_to_send = max(0, first - 1)
    for line in range(first, stop):
        is_bottom_line = line % shape.height == shape.height - 1
        last_needed = line if is_bottom_line else line + 1
        while next_to_send <= last_needed:
            _send_line(next_to_send, arrays, shape, masked, sent)
            next_to_send += 1
        _collect_line(line, shape, taps, sent, arrays.image_gradient)


@inlined
def _send_line(line: int, arrays: _FirstLayerBackward, shape: _FirstLayerShape, masked: Floats, sent: Floats) -> None:
    result_gradient, relu_mask, filters, _ = arrays
    _, width, _, outputs = shape
    taps = len(filters) // outputs
    for x in range(0, width, ROWS):
        start = (line * width + x) * outputs
        for offset in range(0, min(ROWS, width - x) * outputs, LANES):
            prefetch(result_gradient, start + offset + 2 * ROWS * outputs)
            bits = relu_mask[np.uintp((start + offset) // LANES)]
            store(masked, offset, where_set(bits, load(result_gradient, start + offset)))
        for tap in range(0, taps, COLUMNS):
            multiply(
                left=Matrix(masked, 0, outputs, 1),
                right=Matrix(filters, tap, taps, LANES),
                product=Matrix(sent, (line % 3 * (width + 2) + x + 1) * taps + tap, taps, LANES),
                remaining=Remaining(width - x, outputs, taps - tap),
                accumulate=False,
                prefetch=NO_PREFETCH,
            )


@inlined
def _collect_line(line: int, shape: _FirstLayerShape, taps: int, sent: Floats, image_gradient: Floats) -> None:
    height, width, inputs, _ = shape
    image, y = divmod(line, height)
    for channel in range(inputs):
        line_start = ((image * inputs + channel) * height + y) * width
        gradient = image_gradient[line_start : line_start + width]
        for x in range(width):
            gradient[x] = 0
        # The top and the bottom line have no neighbor beyond the image.
        for filter_row in range(max(0, y + 2 - height), min(3, y + 2)):
            sending_line = line + 1 - filter_row
            start = sending_line % 3 * (width + 2) * taps + 9 * channel + 3 * filter_row
            for x in range(width):
                offset = start + x * taps
                from_left = sent[np.uintp(offset + 2)]
                from_middle = sent[np.uintp(offset + taps + 1)]
                from_right = sent[np.uintp(offset + 2 * taps)]
                gradient[x] += from_left + from_middle + from_right
