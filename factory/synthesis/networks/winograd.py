"""3 x 3 convolution by Winograd's F(4x4, 3x3) (Lavin & Gray 2016): a quarter of the multiplications.

Images are (height, width, channels). A strip of tiles is transformed, multiplied and transformed back while it is
still in the cache, and padding, bias and ReLU happen on the way. No sum depends on the number of threads.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Floats, aligned, compiled, flat, inlined
from factory.synthesis.kernels.simd import LANES, load, prefetch, store, where_positive, zeros

_GROUP = 6  # tiles multiplied at once: their sums fill 12 of AVX2's 16 registers
_POINTS = 36  # a tile is 6 x 6 in the transformed domain
_NOTHING = np.empty(0, np.float32)
_FILTER_TRANSFORM = (
    torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], dtype=torch.float64) / 24
)


def pack_filters(weight: Tensor) -> Tensor:
    """(out, in, 3, 3) filters as (36, out / 16, in, 16), the order in which `_multiply` reads them."""
    outputs, inputs = weight.shape[:2]
    taps = weight.detach().reshape(outputs // LANES, LANES, inputs, 9).permute(3, 0, 2, 1).reshape(9, -1)
    transform = torch.kron(_FILTER_TRANSFORM, _FILTER_TRANSFORM).float()
    return torch.mm(transform, taps).view(_POINTS, outputs // LANES, inputs, LANES)


def convolve(
    images: Tensor,
    filters: Tensor,
    *,
    bias: Tensor | None = None,
    gate: Tensor | None = None,
    relu: bool = False,
    reflect: bool = False,
) -> Tensor:
    """Convolve (batch, channels, height, width) images, taken as 0 wherever `gate` is not positive."""
    batch, inputs, height, width = images.shape
    outputs = filters.shape[1] * LANES
    if inputs != filters.shape[2] or inputs % LANES or (gate is not None and gate.shape != images.shape):
        raise ValueError(f"{inputs} channels do not fit filters of shape {tuple(filters.shape)}")
    result = torch.empty(batch, height, width, outputs)
    arguments = (
        flat(images.permute(0, 2, 3, 1)),
        _NOTHING if gate is None else flat(gate.permute(0, 2, 3, 1)),
        flat(filters),
        np.zeros(outputs, np.float32) if bias is None else flat(bias),
        flat(result),
        (height, width, inputs, outputs),
        relu,
        reflect,
    )
    tiles = batch * -(-height // 4) * -(-width // 4)
    threads = torch.get_num_threads()
    share = -(-tiles // (threads * _GROUP)) * _GROUP
    others = [
        _pool(threads).submit(_convolve_tiles, first, min(first + share, tiles), *arguments)
        for first in range(share, tiles, share)
    ]
    _convolve_tiles(0, min(share, tiles), *arguments)
    for other in others:
        other.result()
    return result.permute(0, 3, 1, 2)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads - 1)


@inlined
def _corner(tile: int, height: int, width: int) -> tuple[int, int, int]:
    """The first pixel of a tile's image, and the tile's top and left within that image."""
    across, down = (width + 3) // 4, (height + 3) // 4
    return tile // (across * down) * height * width, tile // across % down * 4, tile % across * 4


@inlined
def _padded(index: int, length: int, reflect: bool) -> int:
    """The index to read, or -1 for a zero."""
    if 0 <= index < length:
        return index
    if reflect and -1 <= index <= length:
        return 1 if index < 0 else length - 2
    return -1


@inlined
def _read(source: Floats, gate: Floats, pixel: int, channel: int) -> Any:
    if pixel < 0:
        return zeros()
    value = load(source, pixel + channel)
    return where_positive(load(gate, pixel + channel), value) if gate.size else value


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
    source: Floats, gate: Floats, pixels: Any, channels: int, scratch: Floats, target: Floats, at: int, plane: int
) -> None:
    row = 6 * LANES
    for channel in range(0, channels, LANES):
        for y in range(6):
            _spread(
                scratch,
                y * LANES,
                row,
                _read(source, gate, pixels[y, 0], channel),
                _read(source, gate, pixels[y, 1], channel),
                _read(source, gate, pixels[y, 2], channel),
                _read(source, gate, pixels[y, 3], channel),
                _read(source, gate, pixels[y, 4], channel),
                _read(source, gate, pixels[y, 5], channel),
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


@inlined
def _multiply(
    tiles: Floats, at: int, filters: Floats, panel: int, inputs: int, ahead: int, target: Floats, to: int, outputs: int
) -> None:
    """Six tiles times one panel of 16 filters. BLAS would repack the constant filters at every call."""
    s0 = s1 = s2 = s3 = s4 = s5 = zeros()
    r0, r1, r2 = tiles[at:], tiles[at + inputs :], tiles[at + 2 * inputs :]
    r3, r4, r5 = tiles[at + 3 * inputs :], tiles[at + 4 * inputs :], tiles[at + 5 * inputs :]
    for block in range(inputs // 4):
        prefetch(filters, ahead + block * LANES)
        for within in range(4):
            k = np.uintp(4 * block + within)
            weights = load(filters, panel + (4 * block + within) * LANES)
            s0, s1, s2 = s0 + r0[k] * weights, s1 + r1[k] * weights, s2 + r2[k] * weights
            s3, s4, s5 = s3 + r3[k] * weights, s4 + r4[k] * weights, s5 + r5[k] * weights
    store(target, to, s0)
    store(target, to + outputs, s1)
    store(target, to + 2 * outputs, s2)
    store(target, to + 3 * outputs, s3)
    store(target, to + 4 * outputs, s4)
    store(target, to + 5 * outputs, s5)


@compiled
def _convolve_tiles(
    first: int,
    stop: int,
    source: Floats,
    gate: Floats,
    filters: Floats,
    bias: Floats,
    result: Floats,
    shape: tuple[int, int, int, int],
    relu: bool,
    reflect: bool,
) -> None:
    height, width, inputs, outputs = shape
    # Large filters come from main memory once a strip, so their strips are longer.
    strip = _GROUP * (4 if inputs * outputs <= 128 * 128 else 11)
    # The extra line keeps the 36 planes out of each other's cache sets.
    in_plane, out_plane = strip * inputs + LANES, strip * outputs + LANES
    spread = aligned(_POINTS * in_plane)
    products = aligned(_POINTS * out_plane)
    scratch = aligned(_POINTS * LANES)
    pixels = np.empty((6, 6), np.intp)
    panel_size = inputs * LANES

    for start in range(first, stop, strip):
        count = min(strip, stop - start)
        groups = (count + _GROUP - 1) // _GROUP
        for slot in range(groups * _GROUP):
            origin, top, left = _corner(start + slot, height, width)
            for y in range(6):
                row = _padded(top + y - 1, height, reflect) if slot < count else -1
                for x in range(6):
                    column = _padded(left + x - 1, width, reflect)
                    pixels[y, x] = -1 if row < 0 or column < 0 else (origin + row * width + column) * inputs
            _transform_tile(source, gate, pixels, inputs, scratch, spread, slot * inputs, in_plane)

        for point in range(_POINTS):
            for channel in range(0, outputs, LANES):
                panel = (point * outputs + channel) * inputs
                for group in range(groups):
                    at = point * in_plane + group * _GROUP * inputs
                    to = point * out_plane + group * _GROUP * outputs + channel
                    ahead = panel + panel_size + min(group, 3) * (panel_size // 4)
                    _multiply(spread, at, filters, panel, inputs, ahead, products, to, outputs)

        for slot in range(count):
            origin, top, left = _corner(start + slot, height, width)
            for channel in range(0, outputs, LANES):
                for x in range(6):
                    lines = _gather(products, x * out_plane + slot * outputs + channel, 6 * out_plane)
                    for y in range(4):
                        store(scratch, (6 * y + x) * LANES, lines[y])
                offset = load(bias, channel)
                for y in range(min(4, height - top)):
                    lines = _gather(scratch, 6 * y * LANES, LANES)
                    to = (origin + (top + y) * width + left) * outputs + channel
                    for x in range(4):
                        if left + x < width:
                            value = lines[x] + offset
                            store(result, to + x * outputs, where_positive(value, value) if relu else value)
