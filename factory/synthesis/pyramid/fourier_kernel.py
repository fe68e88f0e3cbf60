"""`FilterBank.apply` and its transpose. Masking is part of the FFT, which skips the frequencies that a mask leaves out.

A spectrum is (part, fx, fy), with fy from its most negative, so that every coarser grid's frequencies lie side by
side. Negating every other row of a map puts its fy in that order. A block is the 16 fy of one vector.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Floats, flat, inlined, vectorized
from factory.synthesis.kernels.simd import LANES, load, store, zeros
from factory.synthesis.parameters import Size
from factory.synthesis.pyramid.atlas import Atlas
from factory.synthesis.pyramid.fft_kernel import SLOT, Integers, plan, put, room, transform, transpose

_NO_PART = np.empty(0, np.float32)


class _Filter(NamedTuple):
    """What both kernels take after their arrays."""

    mask: Floats  # (block, fx, lane), of the blocks that are not all zero
    blocks: Integers  # the first fy of each, counted from the most negative
    lines: Integers  # for each fx, where this grid's most negative fy lies in the spectrum
    y_radices: Integers
    y_roots: Floats
    y_slots: Integers
    x_radices: Integers
    x_roots: Floats
    x_slots: Integers


def _pitch(grid: Size) -> int:
    return (grid.height // LANES + 2) * LANES


def _filter(mask: Tensor, source: Size) -> _Filter:
    height, width = mask.shape
    centered = np.pad(np.fft.fftshift(mask.numpy(), 0), ((0, -height % LANES), (0, 0))).reshape(-1, LANES, width)
    blocks = np.flatnonzero(centered.any((1, 2)))
    values = _zeros(len(blocks) * width * LANES)
    values[:] = centered[blocks].transpose(0, 2, 1).ravel()
    lines = np.fft.fftfreq(width, 1 / width).round().astype(np.intp) % source.width * _pitch(source)
    return _Filter(values, LANES * blocks, lines + (source.height - height) // 2, *plan(height), *plan(width))


def _zeros(count: int) -> Floats:
    return torch.zeros(count).numpy()  # PyTorch aligns its memory to the cache's lines


def _one_sided(masks: Tensor) -> Tensor:
    """A real map needs only half of the frequencies, taken twice."""
    height = masks.shape[1]
    return masks * torch.tensor([1] + [2] * (height // 2 - 1) + [1] + [0] * (height // 2 - 1))[:, None]


class BankKernel:
    def __init__(self, grid: Size, atlas: Atlas, masks: Sequence[Tensor], parts: int, turn: complex) -> None:
        self._grid, self._atlas, self._parts, self._count = grid, atlas, parts, len(masks[0])
        self._turn = turn / (grid.height * grid.width)
        self._whole = _filter(torch.ones(grid), grid)
        self._filters = [
            (index, start, _filter(mask, grid))
            for start, stack in zip(atlas.starts, masks, strict=True)
            for index, mask in enumerate(stack if parts == 2 else _one_sided(stack))
        ]

    def _buffers(self) -> tuple[Floats, Floats, Floats]:
        """A spectrum, a buffer along y, and one along x for each block. They are new for each member of a batch."""
        height, width = self._grid
        along_x = torch.empty(-(-height // LANES), room(width)).numpy()
        return _zeros(2 * width * _pitch(self._grid)), _zeros(room(height)), along_x

    def _planes(self, maps: Floats, index: int, start: int) -> tuple[Floats, Floats]:
        return maps[0, index, start:], maps[1, index, start:] if self._parts == 2 else _NO_PART

    def apply(self, images: Tensor) -> Tensor:
        result = torch.empty(len(images), self._parts, self._count, self._atlas.length)
        result[..., self._atlas.end :] = 0
        for image, maps in zip(images, result.numpy(), strict=True):
            buffers = self._buffers()
            _add_to_spectrum(flat(image), _NO_PART, 1 + 0j, *buffers, *self._whole)
            for index, start, one in self._filters:
                _from_spectrum(*self._planes(maps, index, start), self._turn, *buffers, *one)
        return result

    def transposed(self, atlas: Tensor) -> Tensor:
        result = torch.empty(len(atlas), *self._grid)
        for image, maps in zip(result, flat(atlas).reshape(atlas.shape), strict=True):
            buffers = self._buffers()
            for index, start, one in self._filters:
                _add_to_spectrum(*self._planes(maps, index, start), self._turn.conjugate(), *buffers, *one)
            _from_spectrum(flat(image), _NO_PART, 1 + 0j, *buffers, *self._whole)
        return result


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
    mask: Floats, blocks: Integers, lines: Integers,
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
    for x in range(0, width, LANES):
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
            _copy(along_y, y * SLOT + LANES, real, y * width + x, width - x, y)
            if len(imaginary):
                _copy(along_y, y * SLOT, imaginary, y * width + x, width - x, y)


@vectorized
def _add_to_spectrum(
    real: Floats, imaginary: Floats, factor: complex, spectrum: Floats, along_y: Floats, along_x: Floats,
    mask: Floats, blocks: Integers, lines: Integers,
    y_radices: Integers, y_roots: Floats, y_slots: Integers, x_radices: Integers, x_roots: Floats, x_slots: Integers,
) -> None:  # fmt: skip
    """Adds the FFT of a map, times the mask and `factor`."""
    height, width, half = len(y_roots) // 2, len(lines), len(spectrum) // 2
    cos, sin = np.float32(factor.real), np.float32(factor.imag)
    for y in range(height, height + LANES):  # these end up in the last block's idle lanes
        put(along_y, y * SLOT, zeros(), zeros())
    for x in range(0, width, LANES):
        for y in range(height):
            _copy(real, y * width + x, along_y, y_slots[y], width - x, y)
            if len(imaginary):
                _copy(imaginary, y * width + x, along_y, y_slots[y] + LANES, width - x, y)
            else:
                store(along_y, y_slots[y] + LANES, zeros())
        transform(along_y, y_radices, y_roots)
        for block, fy in enumerate(blocks):
            transpose(along_y, fy, along_x[block], x_slots, x)
    for block, fy in enumerate(blocks):
        buffer = along_x[block]
        transform(buffer, x_radices, x_roots)
        for fx in range(width):
            gain, at = load(mask, (block * width + fx) * LANES), lines[fx] + fy
            a, b = gain * load(buffer, fx * SLOT), gain * load(buffer, fx * SLOT + LANES)
            store(spectrum, at, load(spectrum, at) + a * cos - b * sin)
            store(spectrum, half + at, load(spectrum, half + at) + a * sin + b * cos)
