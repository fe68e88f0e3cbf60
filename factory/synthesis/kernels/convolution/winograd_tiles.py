"""The compiled loops of Winograd's convolution.

A tile takes 6 x 6 pixels to 4 x 4. It is transformed to 36 points, each point is multiplied by the transformed filters,
and the products are transformed back. A strip of tiles goes through all three steps while it is in the cache. Padding,
bias, ReLU and average pooling happen on the way. No sum depends on the number of threads.
"""

from typing import Any, NamedTuple

import numpy as np

from factory.synthesis.kernels.toolkit.arrays import Bits, Floats, Integers, ceil_divide, new_buffer
from factory.synthesis.kernels.toolkit.compiler import compiled, inlined
from factory.synthesis.kernels.toolkit.product import COLUMNS, ROWS, Matrix, Prefetch, Remaining, multiply
from factory.synthesis.kernels.toolkit.simd import LANES, load, positive_bits, prefetch, relu, store, where_set, zeros

POINTS = 36
_ZEROS = 0
_REFLECT = 1
_CIRCULAR = 2
PADDING_CODES = {"zeros": _ZEROS, "reflect": _REFLECT, "circular": _CIRCULAR}
_OUTSIDE = -1  # This stands for the index of a pixel that is padded with zeros.


class WinogradPass(NamedTuple):
    """What a forward or a backward pass does. A pooled source or result has half the height and width."""

    height: int
    width: int
    inputs: int
    outputs: int
    padding: int
    relu: bool
    is_source_pooled: bool
    is_result_pooled: bool


class WinogradArrays(NamedTuple):
    """Images are (batch, height, width, channels). A mask is never pooled, and is empty where none is wanted."""

    source: Floats
    source_mask: Bits  # The source counts only where this has a bit.
    filters: Floats
    bias: Floats
    result: Floats
    result_mask: Bits  # It is told where the ReLU lets a value pass.


class _WinogradStrip(NamedTuple):
    """One thread's working memory."""

    transformed: Floats  # (point, tile, inputs)
    transformed_step: int  # from one point to the next
    products: Floats  # (point, tile, outputs)
    products_step: int
    halfway: Floats  # 16 channels of one tile, transformed along only one axis
    source_offsets: Integers  # of the 36 pixels of one tile
    mask_offsets: Integers


@compiled
def convolve_tiles(first: int, stop: int, arrays: WinogradArrays, layer: WinogradPass) -> None:
    # Large filters come from main memory once for each strip, so their strips are longer.
    least_tiles = 24 if layer.inputs * layer.outputs <= 128 * 128 else 64
    tiles_in_strip = ceil_divide(least_tiles, ROWS) * ROWS
    # The extra cache line keeps the 36 points out of each other's cache sets.
    transformed_step = tiles_in_strip * layer.inputs + LANES
    products_step = tiles_in_strip * layer.outputs + LANES
    strip = _WinogradStrip(
        transformed=new_buffer(POINTS * transformed_step),
        transformed_step=transformed_step,
        products=new_buffer(POINTS * products_step),
        products_step=products_step,
        halfway=new_buffer(POINTS * LANES),
        source_offsets=np.empty(POINTS, np.intp),
        mask_offsets=np.empty(POINTS, np.intp),
    )
    for start in range(first, stop, tiles_in_strip):
        count = min(tiles_in_strip, stop - start)
        for slot in range(count):
            _locate_pixels(start + slot, layer, strip)
            _transform_tile(slot, arrays, layer, strip)
        _multiply_by_filters(count, arrays.filters, layer, strip)
        for slot in range(count):
            _write_tile(start + slot, slot, arrays, layer, strip)


@inlined
def _corner(tile: int, layer: WinogradPass) -> tuple[int, int, int]:
    """A tile's image, and its top and left within that image."""
    tiles_across = ceil_divide(layer.width, 4)
    tiles_down = ceil_divide(layer.height, 4)
    image = tile // (tiles_across * tiles_down)
    top = tile // tiles_across % tiles_down * 4
    left = tile % tiles_across * 4
    return image, top, left


@inlined
def _padded_index(index: int, length: int, padding: int) -> int:
    if 0 <= index < length:
        return index
    if padding == _ZEROS or not -1 <= index <= length:
        return _OUTSIDE
    if padding == _REFLECT:
        return 1 if index < 0 else length - 2
    return length - 1 if index < 0 else 0


@inlined
def _locate_pixels(tile: int, layer: WinogradPass, strip: _WinogradStrip) -> None:
    """Notes where each of a tile's pixels lies in the source and in its mask."""
    shift = 1 if layer.is_source_pooled else 0
    source_height = layer.height >> shift
    source_width = layer.width >> shift
    image, top, left = _corner(tile, layer)
    for y in range(6):
        row = _padded_index(top + y - 1, layer.height, layer.padding)
        for x in range(6):
            column = _padded_index(left + x - 1, layer.width, layer.padding)
            source_pixel = (image * source_height + (row >> shift)) * source_width + (column >> shift)
            mask_pixel = (image * layer.height + row) * layer.width + column
            # Pooling drops the last line of an odd side, so no gradient comes back through it.
            is_inside = 0 <= row < source_height << shift and 0 <= column < source_width << shift
            strip.source_offsets[6 * y + x] = source_pixel * layer.inputs if is_inside else _OUTSIDE
            strip.mask_offsets[6 * y + x] = mask_pixel * (layer.inputs // LANES)


@inlined
def _read(pixel: int, channel: int, arrays: WinogradArrays, strip: _WinogradStrip) -> Any:
    """16 channels of one of the 36 pixels that `_locate_pixels` has found."""
    offset = strip.source_offsets[pixel]
    if offset < 0:
        return zeros()
    value = load(arrays.source, offset + channel)
    if arrays.source_mask.size:
        bits = arrays.source_mask[np.uintp(strip.mask_offsets[pixel] + channel // LANES)]
        return where_set(bits, value)
    return value


@inlined
def _store_input_transform(samples: Any, target: Floats, start: int, step: int) -> None:
    """Multiplies six samples along one axis by the paper's Bᵀ."""
    d0, d1, d2, d3, d4, d5 = samples
    store(target, start, 4 * d0 - 5 * d2 + d4)
    even = d4 - 4 * d2
    odd = d3 - 4 * d1
    store(target, start + step, even + odd)
    store(target, start + 2 * step, even - odd)
    even = d4 - d2
    odd = 2 * (d3 - d1)
    store(target, start + 3 * step, even + odd)
    store(target, start + 4 * step, even - odd)
    store(target, start + 5 * step, 4 * d1 - 5 * d3 + d5)


@inlined
def _output_transform(source: Floats, start: int, step: int) -> tuple[Any, Any, Any, Any]:
    """Multiplies six products along one axis by the paper's Aᵀ."""
    m1 = load(source, start + step)
    m2 = load(source, start + 2 * step)
    m3 = load(source, start + 3 * step)
    m4 = load(source, start + 4 * step)
    sum12 = m1 + m2
    difference12 = m1 - m2
    sum34 = m3 + m4
    difference34 = m3 - m4
    return (
        load(source, start) + sum12 + sum34,
        difference12 + 2 * difference34,
        sum12 + 4 * sum34,
        difference12 + 8 * difference34 + load(source, start + 5 * step),
    )


@inlined
def _transform_tile(slot: int, arrays: WinogradArrays, layer: WinogradPass, strip: _WinogradStrip) -> None:
    """Transforms the rows of the located tile, and then its columns, into the strip's `slot`."""
    halfway = strip.halfway
    for channel in range(0, layer.inputs, LANES):
        for y in range(6):
            for x in range(2, 6):  # These pixels are new in the next tile but one.
                prefetch(arrays.source, strip.source_offsets[6 * y + x] + channel + 8 * layer.inputs)
            row = (
                _read(6 * y, channel, arrays, strip),
                _read(6 * y + 1, channel, arrays, strip),
                _read(6 * y + 2, channel, arrays, strip),
                _read(6 * y + 3, channel, arrays, strip),
                _read(6 * y + 4, channel, arrays, strip),
                _read(6 * y + 5, channel, arrays, strip),
            )
            _store_input_transform(row, halfway, y * LANES, 6 * LANES)
        for x in range(6):
            column = (
                load(halfway, 6 * x * LANES),
                load(halfway, (6 * x + 1) * LANES),
                load(halfway, (6 * x + 2) * LANES),
                load(halfway, (6 * x + 3) * LANES),
                load(halfway, (6 * x + 4) * LANES),
                load(halfway, (6 * x + 5) * LANES),
            )
            start = x * strip.transformed_step + slot * layer.inputs + channel
            _store_input_transform(column, strip.transformed, start, 6 * strip.transformed_step)


@inlined
def _multiply_by_filters(tiles: int, filters: Floats, layer: WinogradPass, strip: _WinogradStrip) -> None:
    inputs = layer.inputs
    outputs = layer.outputs
    # While the blocks of tiles use some filters, each block fetches its share of the next ones.
    prefetch_step = min(LANES, ceil_divide(COLUMNS * ROWS, tiles))
    for point in range(POINTS):
        for channel in range(0, outputs, COLUMNS):
            for slot in range(0, tiles, ROWS):
                product_start = point * strip.products_step + slot * outputs + channel
                multiply(
                    left=Matrix(strip.transformed, point * strip.transformed_step + slot * inputs, inputs, 1),
                    right=Matrix(filters, (point * outputs + channel) * inputs, LANES, inputs * LANES),
                    product=Matrix(strip.products, product_start, outputs, LANES),
                    remaining=Remaining(tiles - slot, inputs, outputs - channel),
                    accumulate=False,
                    prefetch=Prefetch((COLUMNS + slot // ROWS * prefetch_step) * inputs, prefetch_step),
                )


@inlined
def _write_tile(tile: int, slot: int, arrays: WinogradArrays, layer: WinogradPass, strip: _WinogradStrip) -> None:
    """Transforms a slot's products back to pixels, and applies the bias, the ReLU and the pooling."""
    halfway = strip.halfway
    outputs = layer.outputs
    image, top, left = _corner(tile, layer)
    rows = min(4, layer.height - top)
    columns = min(4, layer.width - left)
    # Average pooling gives each of its four pixels a quarter of the gradient.
    gain = np.float32(0.25 if layer.is_source_pooled else 1)
    for channel in range(0, outputs, LANES):
        for x in range(6):
            start = x * strip.products_step + slot * outputs + channel
            column = _output_transform(strip.products, start, 6 * strip.products_step)
            for y in range(4):
                store(halfway, (6 * y + x) * LANES, column[y])
        bias = load(arrays.bias, channel)
        for y in range(rows):
            row = _output_transform(halfway, 6 * y * LANES, LANES)
            row_start = ((image * layer.height + top + y) * layer.width + left) * outputs + channel
            for x in range(4):  # LLVM unrolls a loop of fixed length, and so keeps `row` in registers.
                if x >= columns:
                    continue
                offset = row_start + x * outputs
                value = gain * row[x] + bias
                if arrays.result_mask.size:
                    arrays.result_mask[np.uintp(offset // LANES)] = positive_bits(value)
                if layer.relu:
                    value = relu(value)
                if layer.is_result_pooled:
                    store(halfway, (6 * y + x) * LANES, value)
                else:
                    prefetch(arrays.result, offset + 8 * outputs)
                    store(arrays.result, offset, value)
        if layer.is_result_pooled:
            for y in range(rows // 2):
                first_pixel = (image * (layer.height // 2) + top // 2 + y) * (layer.width // 2) + left // 2
                for x in range(columns // 2):
                    store(arrays.result, (first_pixel + x) * outputs + channel, _mean_of_block(halfway, 2 * y, 2 * x))


@inlined
def _mean_of_block(tile: Floats, top: int, left: int) -> Any:
    """The mean of 2 x 2 pixels of a tile whose rows have six vectors."""
    start = (6 * top + left) * LANES
    upper = load(tile, start) + load(tile, start + LANES)
    lower = load(tile, start + 6 * LANES) + load(tile, start + 7 * LANES)
    return 0.25 * (upper + lower)
