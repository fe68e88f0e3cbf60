"""`FilterBank.apply` and its transpose. Masking is part of the FFT, which skips the frequencies that a mask leaves out.

A spectrum is (part, fx, fy), with fy from its most negative, so that every coarser grid's frequencies lie side by
side. Negating every other row of a map puts its fy in that order. A block is the fy of one vector.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Floats, Integers, as_array, floats, inlined, vectorized
from factory.synthesis.kernels.registers import LANES, load, zeros
from factory.synthesis.kernels.simd import prefetch, store
from factory.synthesis.pyramid.atlas import Atlas
from factory.synthesis.pyramid.fft_kernel import SLOT, plan, put, room, transform, transpose
from factory.synthesis.settings.parameters import Size

Planes = Sequence[Floats] | Floats  # of one filter: the atlas of its real part, and that of its imaginary part if any

_NO_PART = np.empty(0, np.float32)


class _Filter(NamedTuple):
    """What both kernels take after their arrays."""

    mask: Floats  # (block, fx, lane), of the blocks that are not all zero
    blocks: Integers  # the first fy of each, counted from the most negative
    lines: Integers  # for each fx, where this grid's most negative fy lies in the spectrum
    left: int  # the columns that the map has
    right: int
    y_radices: Integers
    y_roots: Floats
    y_slots: Integers
    x_radices: Integers
    x_roots: Floats
    x_slots: Integers


def _pitch(grid: Size) -> int:
    return (grid.height // LANES + 2) * LANES


def _filter(mask: Tensor, columns: range, source: Size) -> _Filter:
    height, width = mask.shape
    centered = np.pad(np.fft.fftshift(mask.numpy(), 0), ((0, -height % LANES), (0, 0))).reshape(-1, LANES, width)
    blocks = np.flatnonzero(centered.any((1, 2)))
    values = floats(len(blocks) * width * LANES)
    values[:] = centered[blocks].transpose(0, 2, 1).ravel()
    lines = np.fft.fftfreq(width, 1 / width).round().astype(np.intp) % source.width * _pitch(source)
    lines += (source.height - height) // 2
    return _Filter(values, LANES * blocks, lines, columns.start, columns.stop, *plan(height), *plan(width))


def _one_sided(masks: Tensor) -> Tensor:
    """A real map needs only half of the frequencies, taken twice."""
    height = masks.shape[-2]
    return masks * torch.tensor([1] + [2] * (height // 2 - 1) + [1] + [0] * (height // 2 - 1))[:, None]


class BankKernel:
    def __init__(
        self, grid: Size, atlas: Atlas, masks: Sequence[Tensor], columns: Sequence[range], parts: int, turn: complex
    ) -> None:
        self._grid, self._atlas, self._parts, self._turn = grid, atlas, parts, turn / (grid.height * grid.width)
        stacks = masks if parts == 2 else [_one_sided(stack) for stack in masks]
        by_sheet = [[_filter(mask, some, grid) for mask in stack] for stack, some in zip(stacks, columns, strict=True)]
        self._filters = list(zip(*by_sheet, strict=True))
        needed = torch.zeros(grid)
        for stack in stacks:
            needed[torch.fft.fftfreq(stack.shape[1], 1 / stack.shape[1]).round().long()[stack.any(2).any(0)]] = 1
        self._whole = _filter(needed, range(grid.width), grid)

    def _buffers(self) -> tuple[Floats, Floats, Floats]:
        """A spectrum, a buffer along y, and one along x for each block. They are new for each member of a batch."""
        height, width = self._grid
        spectrum = floats(2 * width * _pitch(self._grid), zeroed=True)
        return spectrum, floats(room(height), zeroed=True), floats(-(-height // LANES), room(width))

    def fill(self, image: Floats, filters: Iterable[Planes]) -> None:
        """Writes each filter's maps of one image, before it asks `filters` where the next one's go."""
        buffers = self._buffers()
        _add_to_spectrum(image.ravel(), _NO_PART, 1 + 0j, *buffers, *self._whole)
        for planes, sheets in zip(filters, self._filters, strict=True):
            real, imaginary = planes[0], planes[1] if self._parts == 2 else _NO_PART
            for start, sheet in zip(self._atlas.starts, sheets, strict=True):
                _from_spectrum(real[start:], imaginary[start:], self._turn, *buffers, *sheet)
            real[self._atlas.end :] = imaginary[self._atlas.end :] = 0

    def collect(self, filters: Iterable[Planes], image: Floats) -> None:
        """The transpose. `filters` may hand out the same memory each time."""
        buffers = self._buffers()
        for planes, sheets in zip(filters, self._filters, strict=True):
            real, imaginary = planes[0], planes[1] if self._parts == 2 else _NO_PART
            for start, sheet in zip(self._atlas.starts, sheets, strict=True):
                _add_to_spectrum(real[start:], imaginary[start:], self._turn.conjugate(), *buffers, *sheet)
        _from_spectrum(image.ravel(), _NO_PART, 1 + 0j, *buffers, *self._whole)

    def apply(self, images: Tensor) -> Tensor:
        result = floats(len(images), self._parts, len(self._filters), self._atlas.length)
        for image, maps in zip(as_array(images), result, strict=True):
            self.fill(image, maps.swapaxes(0, 1))
        return torch.from_numpy(result)

    def transposed(self, atlas: Tensor) -> Tensor:
        result = floats(len(atlas), *self._grid)
        for maps, image in zip(as_array(atlas), result, strict=True):
            self.collect(maps.swapaxes(0, 1), image)
        return torch.from_numpy(result)


@inlined
def _copy(source: Floats, at: int, target: Floats, to: int, count: int, row: int) -> None:
    sign = np.float32(1 - 2 * (row & 1))
    if count >= LANES:
        store(target, to, sign * load(source, at))
    else:
        for lane in range(count):
            target[to + lane] = sign * source[at + lane]


@vectorized
def _from_spectrum(
    real: Floats, imaginary: Floats, factor: complex, spectrum: Floats, along_y: Floats, along_x: Floats,
    mask: Floats, blocks: Integers, lines: Integers, left: int, right: int,
    y_radices: Integers, y_roots: Floats, y_slots: Integers, x_radices: Integers, x_roots: Floats, x_slots: Integers,
) -> None:  # fmt: skip
    """Writes the inverse FFT of the spectrum times the mask and `factor`."""
    height, width, half = len(y_roots) // 2, len(lines), len(spectrum) // 2
    cos, sin = np.float32(factor.real), np.float32(factor.imag)
    for block, fy in enumerate(blocks):
        buffer = along_x[block]
        for fx in range(width):
            gain, at = load(mask, (block * width + fx) * LANES), lines[fx] + fy
            a, b = gain * load(spectrum, at), gain * load(spectrum, half + at)
            put(buffer, x_slots[fx], a * sin + b * cos, a * cos - b * sin)
        transform(buffer, x_radices, x_roots)
    for x in range(left, right, LANES):
        block = 0
        for fy in range(0, height, LANES):
            if block < len(blocks) and blocks[block] == fy:
                transpose(along_x[block], x, along_y, y_slots, fy)
                block += 1
            else:
                for lane in range(LANES):
                    put(along_y, y_slots[fy + lane], zeros(), zeros())
        transform(along_y, y_radices, y_roots)
        for y in range(height):
            at = y * (right - left) + x - left
            _copy(along_y, y * SLOT + LANES, real, at, right - x, y)
            prefetch(real, at + LANES)
            if len(imaginary):
                prefetch(imaginary, at + LANES)
                _copy(along_y, y * SLOT, imaginary, at, right - x, y)


@vectorized
def _add_to_spectrum(
    real: Floats, imaginary: Floats, factor: complex, spectrum: Floats, along_y: Floats, along_x: Floats,
    mask: Floats, blocks: Integers, lines: Integers, left: int, right: int,
    y_radices: Integers, y_roots: Floats, y_slots: Integers, x_radices: Integers, x_roots: Floats, x_slots: Integers,
) -> None:  # fmt: skip
    """Adds the FFT of a map, times the mask and `factor`."""
    height, width, half = len(y_roots) // 2, len(lines), len(spectrum) // 2
    cos, sin = np.float32(factor.real), np.float32(factor.imag)
    for y in range(height, height + LANES):  # these end up in the last block's idle lanes
        put(along_y, y * SLOT, zeros(), zeros())
    for x in range(left, right, LANES):
        for y in range(height):
            at = y * (right - left) + x - left
            _copy(real, at, along_y, y_slots[y], right - x, y)
            prefetch(real, at + LANES)
            if len(imaginary):
                prefetch(imaginary, at + LANES)
                _copy(imaginary, at, along_y, y_slots[y] + LANES, right - x, y)
            else:
                store(along_y, y_slots[y] + LANES, zeros())
        transform(along_y, y_radices, y_roots)
        for block, fy in enumerate(blocks):
            transpose(along_y, fy, along_x[block], x_slots, x)
    for block, fy in enumerate(blocks):
        buffer = along_x[block]
        for x in range(right - width, left):  # the columns that were cropped, from the right edge around
            put(buffer, x_slots[x + width if x < 0 else x], zeros(), zeros())
        transform(buffer, x_radices, x_roots)
        for fx in range(width):
            gain, at = load(mask, (block * width + fx) * LANES), lines[fx] + fy
            a, b = gain * load(buffer, fx * SLOT), gain * load(buffer, fx * SLOT + LANES)
            store(spectrum, at, load(spectrum, at) + a * cos - b * sin)
            store(spectrum, half + at, load(spectrum, half + at) + a * sin + b * cos)
