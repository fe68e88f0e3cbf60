"""Two-dimensional FFTs between a masked spectrum and a map. They skip the frequencies that the mask leaves out.

A spectrum is (real or imaginary, fx, fy). Its fy run from the most negative one, so that every coarser grid's
frequencies lie side by side. Negating every other row of a map puts its fy in that order. A block is the fy that one
vector holds.
"""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from factory.synthesis.kernels.pyramid import fft
from factory.synthesis.kernels.pyramid.fft import SLOT, Complex, FftPlan, clear_slot, transform, write_slot
from factory.synthesis.kernels.pyramid.transposing import transpose
from factory.synthesis.kernels.toolkit.arrays import Floats, Integers, ceil_divide, new_floats
from factory.synthesis.kernels.toolkit.compiler import inlined, vectorized
from factory.synthesis.kernels.toolkit.registers import LANES, load, zeros
from factory.synthesis.kernels.toolkit.simd import prefetch, store
from factory.synthesis.settings.parameters import Size

NO_IMAGINARY_PART = np.empty(0, np.float32)


class PackedMask(NamedTuple):
    """A mask on its own grid, which may be coarser than the image's, and the plans of that grid."""

    gains: Floats  # (block, fx, lane), for the blocks that are not all zero
    blocks: Integers  # the first fy of each of those blocks
    line_starts: Integers  # for each fx, where this grid's most negative fy lies in the image's spectrum
    left: int  # The map has only the columns from `left` up to `right`.
    right: int
    y_plan: FftPlan
    x_plan: FftPlan


class Workspace(NamedTuple):
    """The spectrum of one image, and the buffers for its FFTs."""

    spectrum: Floats
    along_y: Floats
    along_x: Floats  # one buffer for each block


def _line_length(grid: Size) -> int:
    """The floats that a spectrum has for each fx. A coarser grid's last block may reach past the last fy."""
    return (grid.height // LANES + 2) * LANES


def new_workspace(grid: Size) -> Workspace:
    """Its spectrum is zero."""
    return Workspace(
        spectrum=new_floats(2 * grid.width * _line_length(grid), zeroed=True),
        along_y=new_floats(fft.buffer_size(grid.height), zeroed=True),
        along_x=new_floats(ceil_divide(grid.height, LANES), fft.buffer_size(grid.width)),
    )


def pack_mask(mask: Tensor, columns: range, image_grid: Size) -> PackedMask:
    """`mask` is (height, width), in the order of an FFT."""
    height, width = mask.shape
    centered = np.fft.fftshift(mask.numpy(), 0)
    by_block = np.pad(centered, ((0, -height % LANES), (0, 0))).reshape(-1, LANES, width)
    used_blocks = np.flatnonzero(by_block.any((1, 2)))
    gains = new_floats(len(used_blocks) * width * LANES)
    gains[:] = by_block[used_blocks].transpose(0, 2, 1).ravel()
    fx = np.fft.fftfreq(width, 1 / width).round().astype(np.intp)
    line_starts = fx % image_grid.width * _line_length(image_grid) + (image_grid.height - height) // 2
    return PackedMask(
        gains, LANES * used_blocks, line_starts, columns.start, columns.stop, fft.plan(height), fft.plan(width)
    )


@inlined
def _row_sign(y: int) -> np.float32:
    return np.float32(1 - 2 * (y & 1))


@inlined
def _copy(source: Floats, source_start: int, target: Floats, target_start: int, count: int, sign: float) -> None:
    """Copies one vector, or `count` floats if those are fewer."""
    if count >= LANES:
        store(target, target_start, sign * load(source, source_start))
    else:
        for lane in range(count):
            target[target_start + lane] = sign * source[source_start + lane]


@vectorized
def spectrum_to_map(work: Workspace, mask: PackedMask, factor: complex, real: Floats, imaginary: Floats) -> None:
    """Writes the inverse FFT of the spectrum times the mask and `factor`. Its imaginary part may be unwanted."""
    spectrum, along_y, along_x = work
    gains, blocks, line_starts, left, right, y_plan, x_plan = mask
    height = len(y_plan.roots) // 2
    width = len(line_starts)
    imaginary_half = len(spectrum) // 2
    cos = np.float32(factor.real)
    sin = np.float32(factor.imag)

    for block, fy in enumerate(blocks):
        buffer = along_x[block]
        for fx in range(width):
            gain = load(gains, (block * width + fx) * LANES)
            offset = line_starts[fx] + fy
            a = gain * load(spectrum, offset)
            b = gain * load(spectrum, imaginary_half + offset)
            # This is (a + ib) times the factor, with its parts exchanged for the inverse transform.
            write_slot(buffer, x_plan.slots[fx], Complex(a * sin + b * cos, a * cos - b * sin))
        transform(buffer, x_plan)

    for x in range(left, right, LANES):
        block = 0
        for fy in range(0, height, LANES):
            if block < len(blocks) and blocks[block] == fy:
                transpose(along_x[block], x, along_y, y_plan.slots, fy)
                block += 1
            else:
                for lane in range(LANES):
                    clear_slot(along_y, y_plan.slots[fy + lane])
        transform(along_y, y_plan)
        for y in range(height):
            offset = y * (right - left) + x - left
            _copy(along_y, y * SLOT + LANES, real, offset, right - x, _row_sign(y))
            prefetch(real, offset + LANES)
            if len(imaginary):
                prefetch(imaginary, offset + LANES)
                _copy(along_y, y * SLOT, imaginary, offset, right - x, _row_sign(y))


@vectorized
def add_map_to_spectrum(work: Workspace, mask: PackedMask, factor: complex, real: Floats, imaginary: Floats) -> None:
    """Adds the FFT of a map, times the mask and `factor`. The map may lack an imaginary part."""
    spectrum, along_y, along_x = work
    gains, blocks, line_starts, left, right, y_plan, x_plan = mask
    height = len(y_plan.roots) // 2
    width = len(line_starts)
    imaginary_half = len(spectrum) // 2
    cos = np.float32(factor.real)
    sin = np.float32(factor.imag)

    for y in range(height, height + LANES):  # These slots end up in the idle lanes of the last block.
        clear_slot(along_y, y * SLOT)
    for x in range(left, right, LANES):
        for y in range(height):
            offset = y * (right - left) + x - left
            slot = y_plan.slots[y]
            _copy(real, offset, along_y, slot, right - x, _row_sign(y))
            prefetch(real, offset + LANES)
            if len(imaginary):
                prefetch(imaginary, offset + LANES)
                _copy(imaginary, offset, along_y, slot + LANES, right - x, _row_sign(y))
            else:
                store(along_y, slot + LANES, zeros())
        transform(along_y, y_plan)
        for block, fy in enumerate(blocks):
            transpose(along_y, fy, along_x[block], x_plan.slots, x)

    for block, fy in enumerate(blocks):
        buffer = along_x[block]
        # The columns that the map lacks are zero. They run from its right edge around to its left one.
        for x in range(right - width, left):
            clear_slot(buffer, x_plan.slots[x + width if x < 0 else x])
        transform(buffer, x_plan)
        for fx in range(width):
            gain = load(gains, (block * width + fx) * LANES)
            offset = line_starts[fx] + fy
            a = gain * load(buffer, fx * SLOT)
            b = gain * load(buffer, fx * SLOT + LANES)
            store(spectrum, offset, load(spectrum, offset) + a * cos - b * sin)
            store(spectrum, imaginary_half + offset, load(spectrum, imaginary_half + offset) + a * sin + b * cos)
