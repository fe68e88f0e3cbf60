"""3 x 3 convolution by Winograd's F(4x4, 3x3) (Lavin & Gray 2016): a quarter of the multiplications.

Images are (height, width, channels). A strip of tiles is transformed, multiplied and transformed back while it is
still in the cache, and padding, bias, ReLU and average pooling happen on the way.
No sum depends on the number of threads.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Bits, Floats, aligned, compiled, empty, flat, inlined
from factory.synthesis.kernels.product import COLUMNS, ROWS, multiply
from factory.synthesis.kernels.simd import LANES, load, positive_bits, prefetch, store, where_positive, where_set, zeros
from factory.synthesis.kernels.threads import in_parallel
from factory.synthesis.networks.convolution import Padding

_POINTS = 36  # a tile is 6 x 6 in the transformed domain
_ZEROS, _REFLECT = 0, 1
_CODES = {"zeros": _ZEROS, "reflect": _REFLECT, "circular": 2}
_NO_GATE = np.empty(0, np.uint16)
_FILTER_TRANSFORM = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], dtype=torch.float64) / 24
)


def pack_filters(weight: Tensor) -> Tensor:
    """(out, in, 3, 3) filters as (36, out / 16, in, 16), the order in which `multiply` reads them."""
    outputs, inputs = weight.shape[:2]
    taps = weight.detach().reshape(outputs // LANES, LANES, inputs, 9).permute(3, 0, 2, 1).reshape(9, -1)
    transform = torch.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM).float()
    return torch.mm(transform, taps).view(_POINTS, outputs // LANES, inputs, LANES)


def convolve(
    images: Tensor, filters: Tensor, bias: Tensor, *, relu: bool, padding: Padding, pooled: bool, gated: bool
) -> tuple[Tensor, Bits]:
    """Of (batch, channels, height, width) images. If `gated`, it also tells where the ReLU let a value pass."""
    batch, _, height, width = images.shape
    outputs, step = filters.shape[1] * LANES, 2 if pooled else 1
    result = empty(batch, height // step, width // step, outputs)
    gate = np.empty(batch * height * width * outputs // LANES, np.uint16) if gated and relu else _NO_GATE
    _run(images, _NO_GATE, filters, flat(bias), result, gate, (height, width), (relu, _CODES[padding], False, pooled))
    return result.permute(0, 3, 1, 2), gate


def pull_back(
    gradient: Tensor, filters: Tensor, gate: Bits, size: tuple[int, int], padding: Padding, pooled: bool
) -> Tensor:
    """The gradient of images of `size` that were not padded by reflection, given the transposed and flipped filters."""
    result = empty(len(gradient), *size, filters.shape[1] * LANES)
    no_bias = np.zeros(result.shape[3], np.float32)
    _run(gradient, gate, filters, no_bias, result, _NO_GATE, size, (False, _CODES[padding], pooled, False))
    return result.permute(0, 3, 1, 2)


def _run(
    source: Tensor,
    source_gate: Bits,
    filters: Tensor,
    bias: Floats,
    result: Tensor,
    result_gate: Bits,
    size: tuple[int, int],
    options: tuple[bool, int, bool, bool],
) -> None:
    batch, inputs = source.shape[:2]
    if inputs != filters.shape[2] or inputs % LANES:
        raise ValueError(f"{inputs} channels do not fit filters of shape {tuple(filters.shape)}")
    arrays = flat(source.permute(0, 2, 3, 1)), source_gate, flat(filters), bias, flat(result), result_gate
    tiles = batch * -(-size[0] // 4) * -(-size[1] // 4)
    in_parallel(_convolve_tiles, tiles, *arrays, (*size, inputs, result.shape[3]), options)


@inlined
def _corner(tile: int, height: int, width: int) -> tuple[int, int, int]:
    """A tile's image, and its top and left within that image."""
    across, down = (width + 3) // 4, (height + 3) // 4
    return tile // (across * down), tile // across % down * 4, tile % across * 4


@inlined
def _padded(index: int, length: int, padding: int) -> int:
    """The index to read, or -1 for a zero."""
    if 0 <= index < length:
        return index
    if padding == _ZEROS or not -1 <= index <= length:
        return -1
    if padding == _REFLECT:
        return 1 if index < 0 else length - 2
    return length - 1 if index < 0 else 0


@inlined
def _read(source: Floats, gate: Bits, places: Any, at: int, channel: int) -> Any:
    """`places` has, for each pixel of a tile, its offset in the source or -1, and then its offset in the gate."""
    if places[at] < 0:
        return zeros()
    value = load(source, places[at] + channel)
    return where_set(gate[np.uintp(places[_POINTS + at] + channel // LANES)], value) if gate.size else value


@inlined
def _spread(target: Floats, at: int, step: int, d0: Any, d1: Any, d2: Any, d3: Any, d4: Any, d5: Any) -> None:
    """The input transform along one axis."""
    store(target, at, 4 * d0 - 5 * d2 + d4)
    even, odd = d4 - 4 * d2, d3 - 4 * d1
    store(target, at + step, even + odd)
    store(target, at + 2 * step, even - odd)
    even, odd = d4 - d2, 2 * (d3 - d1)
    store(target, at + 3 * step, even + odd)
    store(target, at + 4 * step, even - odd)
    store(target, at + 5 * step, 4 * d1 - 5 * d3 + d5)


@inlined
def _gather(source: Floats, at: int, step: int) -> tuple[Any, Any, Any, Any]:
    """The output transform along one axis."""
    m1, m2 = load(source, at + step), load(source, at + 2 * step)
    m3, m4 = load(source, at + 3 * step), load(source, at + 4 * step)
    near_sum, near_gap, far_sum, far_gap = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    return (
        load(source, at) + near_sum + far_sum,
        near_gap + 2 * far_gap,
        near_sum + 4 * far_sum,
        near_gap + 8 * far_gap + load(source, at + 5 * step),
    )


@inlined
def _transform_tile(
    source: Floats, gate: Bits, places: Any, channels: int, scratch: Floats, target: Floats, at: int, plane: int
) -> None:
    row = 6 * LANES
    for channel in range(0, channels, LANES):
        for y in range(6):
            for x in range(2, 6):  # what is new in the next tile but one
                prefetch(source, places[6 * y + x] + channel + 8 * channels)
            _spread(
                scratch,
                y * LANES,
                row,
                _read(source, gate, places, 6 * y, channel),
                _read(source, gate, places, 6 * y + 1, channel),
                _read(source, gate, places, 6 * y + 2, channel),
                _read(source, gate, places, 6 * y + 3, channel),
                _read(source, gate, places, 6 * y + 4, channel),
                _read(source, gate, places, 6 * y + 5, channel),
            )
        for x in range(6):
            _spread(
                target,
                at + x * plane + channel,
                6 * plane,
                load(scratch, x * row),
                load(scratch, x * row + LANES),
                load(scratch, x * row + 2 * LANES),
                load(scratch, x * row + 3 * LANES),
                load(scratch, x * row + 4 * LANES),
                load(scratch, x * row + 5 * LANES),
            )


@compiled
def _convolve_tiles(
    first: int,
    stop: int,
    source: Floats,
    source_gate: Bits,
    filters: Floats,
    bias: Floats,
    result: Floats,
    result_gate: Bits,
    shape: tuple[int, int, int, int],
    options: tuple[bool, int, bool, bool],
) -> None:
    """A pooled source or result has half the height and width. Gates are never pooled."""
    height, width, inputs, outputs = shape
    relu, padding, is_source_pooled, is_result_pooled = options
    shift = 1 if is_source_pooled else 0
    source_height, source_width = height >> shift, width >> shift
    gain = np.float32(0.25 if is_source_pooled else 1)
    # Large filters come from main memory once a strip, so their strips are longer.
    strip = -(-(24 if inputs * outputs <= 128 * 128 else 64) // ROWS) * ROWS
    # The extra line keeps the 36 planes out of each other's cache sets.
    in_plane, out_plane = strip * inputs + LANES, strip * outputs + LANES
    spread = aligned(_POINTS * in_plane)
    products = aligned(_POINTS * out_plane)
    scratch = aligned(_POINTS * LANES)
    places = np.empty(2 * _POINTS, np.intp)

    for start in range(first, stop, strip):
        count = min(strip, stop - start)
        for slot in range(count):
            image, top, left = _corner(start + slot, height, width)
            for y in range(6):
                row = _padded(top + y - 1, height, padding)
                for x in range(6):
                    column = _padded(left + x - 1, width, padding)
                    pixel = (image * source_height + (row >> shift)) * source_width + (column >> shift)
                    # Pooling drops the last line of an odd side, so nothing comes back through it.
                    is_there = 0 <= row < source_height << shift and 0 <= column < source_width << shift
                    places[6 * y + x] = pixel * inputs if is_there else -1
                    places[_POINTS + 6 * y + x] = ((image * height + row) * width + column) * (inputs // LANES)
            _transform_tile(source, source_gate, places, inputs, scratch, spread, slot * inputs, in_plane)

        pace = min(LANES, -(-COLUMNS * ROWS // count))  # the next filters are fetched while these are used
        for point in range(_POINTS):
            for channel in range(0, outputs, COLUMNS):
                for slot in range(0, count, ROWS):
                    multiply(
                        (spread, point * in_plane + slot * inputs, inputs, 1),
                        (filters, (point * outputs + channel) * inputs, LANES, inputs * LANES),
                        (products, point * out_plane + slot * outputs + channel, outputs, LANES),
                        (count - slot, inputs, outputs - channel),
                        False,
                        ((COLUMNS + slot // ROWS * pace) * inputs, pace),
                    )

        for slot in range(count):
            image, top, left = _corner(start + slot, height, width)
            down, across = min(4, height - top), min(4, width - left)
            for channel in range(0, outputs, LANES):
                for x in range(6):
                    lines = _gather(products, x * out_plane + slot * outputs + channel, 6 * out_plane)
                    for y in range(4):
                        store(scratch, (6 * y + x) * LANES, lines[y])
                offset = load(bias, channel)
                for y in range(down):
                    lines = _gather(scratch, 6 * y * LANES, LANES)
                    to = ((image * height + top + y) * width + left) * outputs + channel
                    for x in range(4):
                        if x < across:
                            value = gain * lines[x] + offset
                            if result_gate.size:
                                result_gate[np.uintp((to + x * outputs) // LANES)] = positive_bits(value)
                            value = where_positive(value, value) if relu else value
                            if is_result_pooled:
                                store(scratch, (6 * y + x) * LANES, value)
                            else:
                                prefetch(result, to + (x + 8) * outputs)
                                store(result, to + x * outputs, value)
                for y in range(down // 2 if is_result_pooled else 0):
                    to = ((image * (height // 2) + top // 2 + y) * (width // 2) + left // 2) * outputs + channel
                    for x in range(across // 2):
                        at = (12 * y + 2 * x) * LANES
                        upper = load(scratch, at) + load(scratch, at + LANES)
                        lower = load(scratch, at + 6 * LANES) + load(scratch, at + 7 * LANES)
                        store(result, to + x * outputs, 0.25 * (upper + lower))
