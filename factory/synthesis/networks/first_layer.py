"""A 3 x 3 convolution from a few channels, with its ReLU. oneDNN is slow at it, and more so at its gradient."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from factory.synthesis.kernels.common import Bits, Floats, aligned, compiled, empty, flat
from factory.synthesis.kernels.product import COLUMNS, ROWS, multiply
from factory.synthesis.kernels.simd import LANES, load, positive_bits, prefetch, store, where_positive, where_set
from factory.synthesis.kernels.threads import in_parallel


def convolve(images: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Bits]:
    """The result for images that are padded with zeros, and where it is positive."""
    (batch, _, height, width), (outputs, inputs) = images.shape, weight.shape[:2]
    if images.shape[1] != inputs:
        raise ValueError(f"{images.shape[1]} channels do not fit filters of shape {tuple(weight.shape)}")
    padded = functional.pad(images, (1, 1, 1, 1))
    result = empty(batch, height, width, outputs)
    gate = np.empty(result.numel() // LANES, np.uint16)
    source, filters = flat(padded.permute(0, 2, 3, 1)), flat(weight.permute(2, 3, 1, 0))
    in_parallel(
        _forward, batch * height, source, filters, flat(bias), flat(result), gate, (height, width, inputs, outputs)
    )
    return result.permute(0, 3, 1, 2), gate


def pull_back(gradient: Tensor, weight: Tensor, gate: Bits) -> Tensor:
    """The gradient of the images."""
    (batch, outputs, height, width), inputs = gradient.shape, weight.shape[1]
    filters = flat(functional.pad(weight.flatten(1), (0, -9 * inputs % LANES)))
    source, result = flat(gradient.permute(0, 2, 3, 1)), empty(batch, inputs, height, width)
    in_parallel(_backward, batch * height, source, gate, filters, flat(result), (height, width, inputs, outputs))
    return result


@compiled
def _forward(
    first: int,
    stop: int,
    padded: Floats,
    filters: Floats,
    bias: Floats,
    result: Floats,
    gate: Bits,
    shape: tuple[int, int, int, int],
) -> None:
    height, width, inputs, outputs = shape
    sums, depth = aligned(ROWS * outputs), 3 * inputs  # a row of taps lies in one piece
    for line in range(first, stop):
        top = line + 2 * (line // height)
        for x in range(0, width, ROWS):
            for y in range(3):
                for channel in range(0, outputs, COLUMNS):
                    multiply(
                        (padded, ((top + y) * (width + 2) + x) * inputs, inputs, 1),
                        (filters, y * depth * outputs + channel, outputs, LANES),
                        (sums, channel, outputs, LANES),
                        (width - x, depth, outputs - channel),
                        y > 0,
                        (0, 0),
                    )
            for pixel in range(min(ROWS, width - x)):
                for channel in range(0, outputs, LANES):
                    value = load(sums, pixel * outputs + channel) + load(bias, channel)
                    to = (line * width + x + pixel) * outputs + channel
                    store(result, to, where_positive(value, value))
                    gate[np.uintp(to // LANES)] = positive_bits(value)


@compiled
def _backward(
    first: int, stop: int, source: Floats, gate: Bits, filters: Floats, result: Floats, shape: tuple[int, int, int, int]
) -> None:
    height, width, inputs, outputs = shape
    taps = len(filters) // outputs
    # What each pixel of the last three lines sends through each tap, with a pixel of zeros at either end.
    gated, sent = aligned(ROWS * outputs), aligned(3 * (width + 2) * taps)
    sent[:] = 0
    done = max(0, first - 1)
    for line in range(first, stop):
        image, y = divmod(line, height)
        while done <= line + (y + 1 < height):
            for x in range(0, width, ROWS):
                start = (done * width + x) * outputs
                for at in range(0, min(ROWS, width - x) * outputs, LANES):
                    prefetch(source, start + at + 2 * ROWS * outputs)
                    store(gated, at, where_set(gate[np.uintp((start + at) // LANES)], load(source, start + at)))
                for tap in range(0, taps, COLUMNS):
                    multiply(
                        (gated, 0, outputs, 1),
                        (filters, tap, taps, LANES),
                        (sent, (done % 3 * (width + 2) + x + 1) * taps + tap, taps, LANES),
                        (width - x, outputs, taps - tap),
                        False,
                        (0, 0),
                    )
            done += 1
        for channel in range(inputs):
            total = result[((image * inputs + channel) * height + y) * width :][:width]
            total[:] = 0
            for row in range(max(0, y + 2 - height), min(3, y + 2)):
                start = (line + 1 - row) % 3 * (width + 2) * taps + 9 * channel + 3 * row
                for x in range(width):
                    at = start + x * taps
                    total[x] += sent[np.uintp(at + 2)] + sent[np.uintp(at + taps + 1)] + sent[np.uintp(at + 2 * taps)]
