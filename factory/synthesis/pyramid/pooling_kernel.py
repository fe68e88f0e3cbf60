"""`Pooling.measure` and its gradient, one strip at a time while that strip is in the cache.

A deviation is a sample minus its window's mean, times the root of its weight. The inner loops work on blocks of 2 by 4
vectors, so that each load serves several products.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from factory.synthesis.kernels.common import Floats, Integers, aligned, compiled, flat, floats, inlined, vectorized
from factory.synthesis.kernels.registers import LANES, load, zeros
from factory.synthesis.kernels.simd import store, total
from factory.synthesis.pyramid.atlas import Atlas
from factory.synthesis.pyramid.strips import ROWS, Strips

_CHUNK = 512  # samples of a dozen maps that fit the first-level cache


class Measure(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, atlas: Atlas, sheets: Sequence[Strips], lead: int, reach: int, with_shapes: bool
    ) -> tuple[Tensor, ...]:
        batch, count, length = maps.shape
        assert length == atlas.length
        side = 2 * reach + 1 if reach else 0
        tails = (count,), (lead, count), (lead, side, side), (lead, 2 * with_shapes)
        results = [np.zeros((batch, len(sheets), len(sheets[0].middles), *tail), np.float32) for tail in tails]
        ctx.maps, ctx.atlas, ctx.sheets, ctx.means = flat(maps).reshape(batch, -1), atlas, sheets, results[0]
        for member, planes in enumerate(ctx.maps):
            for sheet, (start, strips) in enumerate(zip(atlas.starts, sheets, strict=True)):
                _forward(planes[start:], length, *strips, *(result[member, sheet] for result in results))
        return tuple(map(torch.from_numpy, results))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        result, length = floats(*ctx.maps.shape, zeroed=True), ctx.atlas.length
        given = [ctx.means, *(part.contiguous().numpy() for part in gradients)]
        for member, (planes, into) in enumerate(zip(ctx.maps, result, strict=True)):
            for sheet, (start, strips) in enumerate(zip(ctx.atlas.starts, ctx.sheets, strict=True)):
                _backward(planes[start:], length, *strips, *(part[member, sheet] for part in given), into[start:])
        return torch.from_numpy(result).unflatten(1, (-1, length)), None, None, None, None, None


@vectorized
def _mean(plane: Floats, lines: Integers, roots: Floats, pitch: int, around: float) -> float:
    """This strip's part of the mean of `plane - around`."""
    whole = zeros()
    for y in range(len(lines)):
        row, line = zeros(), lines[y]
        for x in range(0, pitch, LANES):
            root = load(roots, y * pitch + x)
            row = row + root * root * (load(plane, line + x) - around)
        whole = whole + row
    return total(whole)


@vectorized
def _add_powers(plane: Floats, lines: Integers, roots: Floats, pitch: int, mean: float, sums: Any) -> None:
    """The second to the fourth central moment."""
    for y in range(len(lines)):
        second = third = fourth = zeros()
        for x in range(0, pitch, LANES):
            centered = load(plane, lines[y] + x) - mean
            deviation = load(roots, y * pitch + x) * centered
            product = deviation * centered
            second = second + deviation * deviation
            third, fourth = third + deviation * product, fourth + product * product
        sums[0] += total(second)
        sums[1] += total(third)
        sums[2] += total(fourth)


@vectorized
def _deviations(plane: Floats, lines: Integers, roots: Floats, pitch: int, mean: float, target: Floats) -> None:
    for y in range(len(lines)):
        line = lines[y]
        for x in range(0, pitch, LANES):
            store(target, y * pitch + x, load(roots, y * pitch + x) * (load(plane, line + x) - mean))


@vectorized
def _wrap(e: Floats, at: int, to: int, rows: int, pitch: int, width: int, period: int, reach: int) -> None:
    """Copies deviations, and fills the gaps between their rows as if each row repeated with that period."""
    for i in range(0, rows * pitch, LANES):
        store(e, to + i, load(e, at + i))
    for lag in range(reach):
        for x in -1 - lag, width + lag:
            source = x % period
            for row in range(0, rows * pitch, pitch):
                e[to + row + x] = e[at + row + source] if source < width else 0


@inlined
def _add_pair(sums: Floats, at: int, first: Any, second: Any) -> None:
    store(sums, at, load(sums, at) + first)
    store(sums, at + LANES, load(sums, at + LANES) + second)


@vectorized
def _add_products(
    e: Floats, left: int, left_step: int, lefts: int, right: int, right_step: int, rights: int, length: int, sums: Any
) -> None:
    """Adds to `sums[i, j]` the dot product of the runs at `left + i * left_step` and `right + j * right_step`.

    It works in the front of `e`, and reads the runs up to a multiple of 4 on the left and of 2 on the right.
    """
    line = (rights + 1) // 2 * 2 * LANES
    for at in range(0, (lefts + 3) // 4 * 4 * line, LANES):
        store(e, at, zeros())
    for first in range(0, length, _CHUNK):
        count = min(_CHUNK, length - first)
        for i in range(0, lefts, 4):
            for j in range(0, rights, 2):
                a, b = first + left + i * left_step, first + right + j * right_step
                s00 = s01 = s10 = s11 = s20 = s21 = s30 = s31 = zeros()
                for x in range(0, count, LANES):
                    u, v, w = load(e, b + x), load(e, b + right_step + x), load(e, a + x)
                    s00, s01, w = s00 + w * u, s01 + w * v, load(e, a + left_step + x)
                    s10, s11, w = s10 + w * u, s11 + w * v, load(e, a + 2 * left_step + x)
                    s20, s21, w = s20 + w * u, s21 + w * v, load(e, a + 3 * left_step + x)
                    s30, s31 = s30 + w * u, s31 + w * v
                at = i * line + j * LANES
                _add_pair(e, at, s00, s01)
                _add_pair(e, at + line, s10, s11)
                _add_pair(e, at + 2 * line, s20, s21)
                _add_pair(e, at + 3 * line, s30, s31)
    for i in range(lefts):
        for j in range(rights):
            sums[i, j] += total(load(e, i * line + j * LANES))


@compiled
def _scratch(size: int) -> Floats:
    """Zeros, because what lies past a strip is multiplied by zero, which would keep another member's NaN."""
    buffer = aligned(size)
    for i in range(size):
        buffer[i] = 0
    return buffer


@compiled
def _forward(
    maps: Floats, length: int,
    table: Integers, all_lines: Integers, all_roots: Floats, middles: Integers, reach: int, room: int,
    means: Any, covariances: Any, lags: Any, shapes: Any,
) -> None:  # fmt: skip
    windows, lead, count = covariances.shape
    side = 2 * reach + 1
    front = (max(lead, reach) + 4) * (max(count, side) + 1) * LANES + LANES  # for `_add_products`, then zeros
    e, spare = _scratch(front + (count + 3) * room), front + count * room + LANES

    sums = np.zeros((windows, count, 1))
    for strip in range(len(table)):
        w, rows, pitch, line, root, _, _ = table[strip]
        lines, roots = all_lines[line + reach : line + reach + rows], all_roots[root + reach * pitch :]
        for c in range(count):  # around a sample of its own, so that a flat window has no variance at all
            sums[w, c, 0] += _mean(maps[c * length :], lines, roots, pitch, maps[c * length + middles[w]])
    for w in range(windows):
        for c in range(count):
            means[w, c] = maps[c * length + middles[w]] + sums[w, c, 0]

    sums, lag_sums = np.zeros((windows, lead, count)), np.zeros((windows, lead, reach + 1, side))
    powers = np.zeros((windows, lead, 3))
    for strip in range(len(table)):
        w, rows, pitch, line, root, width, period = table[strip]
        lines, roots = all_lines[line + reach :], all_roots[root + reach * pitch :]
        for c in range(count if count > 1 or reach else 0):
            at, below = front + c * room, reach if c < lead else 0
            _deviations(maps[c * length :], lines[: rows + below], roots, pitch, means[w, c], e[at:])
            if below:
                if period:
                    _wrap(e, at, spare, rows, pitch, width, period, reach)
                shifted = (spare if period else at) - reach
                _add_products(e, at, pitch, reach + 1, shifted, 1, side, rows * pitch, lag_sums[w, c])
        for c in range(lead if shapes.shape[2] else 0):
            _add_powers(maps[c * length :], lines[:rows], roots, pitch, means[w, c], powers[w, c])
        if count > 1:
            _add_products(e, front, room, lead, front, room, count, rows * pitch, sums[w])

    for w in range(windows):
        for c in range(lead):
            for j in range(count):
                covariances[w, c, j] = sums[w, c, j] if count > 1 else powers[w, c, 0]
            for j in range(shapes.shape[2]):
                shapes[w, c, j] = powers[w, c, j + 1]
            for dy in range(reach + 1 if reach else 0):
                for dx in range(side):
                    lags[w, c, reach - dy, dx] = lags[w, c, reach + dy, side - 1 - dx] = lag_sums[w, c, dy, dx]


@inlined
def _four(e: Floats, at: int, step: int) -> Any:
    return load(e, at), load(e, at + step), load(e, at + 2 * step), load(e, at + 3 * step)


@inlined
def _put_four(e: Floats, at: int, step: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(e, at, a)
    store(e, at + step, b)
    store(e, at + 2 * step, c)
    store(e, at + 3 * step, d)


@vectorized
def _mix(e: Floats, source: int, room: int, count: int, weights: Floats, target: int, length: int) -> None:
    """Writes two mixtures of `count` maps, `room` apart as the maps are. `weights` holds a pair for each map."""
    for x in range(0, length, 4 * LANES):
        a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zeros()
        for j in range(count):
            a, b, (v0, v1, v2, v3) = weights[2 * j], weights[2 * j + 1], _four(e, source + j * room + x, LANES)
            a0, a1, a2, a3 = a0 + a * v0, a1 + a * v1, a2 + a * v2, a3 + a * v3
            b0, b1, b2, b3 = b0 + b * v0, b1 + b * v1, b2 + b * v2, b3 + b * v3
        _put_four(e, target + x, LANES, a0, a1, a2, a3)
        _put_four(e, target + room + x, LANES, b0, b1, b2, b3)


@vectorized
def _convolve(e: Floats, source: int, pitch: int, rows: int, taps: Floats, side: int, target: int) -> None:
    """Adds the source under the square of `taps`, which has a row of zeros above it and one below."""
    for y in range(0, rows * pitch, ROWS * pitch):
        for x in range(y, y + pitch, LANES):
            a0, a1, a2, a3 = _four(e, target + x, 2 * pitch)
            b0, b1, b2, b3 = _four(e, target + x + pitch, 2 * pitch)
            for dy in range(side + 1):
                upper, lower = taps[(dy + 1) * side :], taps[dy * side :]
                for dx in range(side):
                    a, b, (v0, v1, v2, v3) = upper[dx], lower[dx], _four(e, source + x + dy * pitch + dx, 2 * pitch)
                    a0, a1, a2, a3 = a0 + a * v0, a1 + a * v1, a2 + a * v2, a3 + a * v3
                    b0, b1, b2, b3 = b0 + b * v0, b1 + b * v1, b2 + b * v2, b3 + b * v3
            _put_four(e, target + x, 2 * pitch, a0, a1, a2, a3)
            _put_four(e, target + x + pitch, 2 * pitch, b0, b1, b2, b3)


@vectorized
def _add_shape(
    plane: Floats, lines: Integers, roots: Floats, pitch: int, mean: float, by: Floats, pull: Floats
) -> None:
    third, fourth = 3 * by[0], 4 * by[1]
    for y in range(len(lines)):
        line = lines[y]
        for x in range(0, pitch, LANES):
            at, centered = y * pitch + x, load(plane, line + x) - mean
            store(pull, at, load(pull, at) + load(roots, at) * centered * centered * (third + fourth * centered))


@vectorized
def _scatter(pull: Floats, lines: Integers, roots: Floats, pitch: int, by_mean: float, target: Floats) -> float:
    """Adds to a map's gradient, given its deviations' and its mean's. Returns the sum of what it added."""
    whole = zeros()
    for y in range(len(lines)):
        row, line = zeros(), lines[y]
        for x in range(0, pitch, LANES):
            root = load(roots, y * pitch + x)
            added = root * (load(pull, y * pitch + x) + by_mean * root)
            store(target, line + x, load(target, line + x) + added)
            row = row + added
        whole = whole + row
    return total(whole)


@compiled
def _backward(
    maps: Floats, length: int,
    table: Integers, all_lines: Integers, all_roots: Floats, middles: Integers, reach: int, room: int,
    means: Any, by_mean: Any, by_covariance: Any, by_lag: Any, by_shape: Any, result: Floats,
) -> None:  # fmt: skip
    windows, lead, count = by_covariance.shape
    side, nothing = 2 * reach + 1, _scratch(room)
    e, spare, pulls = _scratch(LANES + (count + 3) * room), LANES + count * room, LANES + (count + 1) * room
    mixing, taps = np.zeros(2 * count, np.float32), np.zeros((side + 2) * side, np.float32)
    added = np.zeros((windows, count))

    for strip in range(len(table)):
        w, rows, pitch, line, root, width, period = table[strip]
        margin = reach * pitch
        lines, roots = all_lines[line + reach : line + reach + rows], all_roots[root + margin :]
        for c in range(count):
            skip, at = 0 if c < lead else reach, LANES + c * room
            some, first = all_lines[line + skip : line + rows + 2 * reach - skip], skip * pitch
            _deviations(maps[c * length :], some, all_roots[root + first :], pitch, means[w, c], e[at + first :])
        for c in range(count):
            if c % 2 == 0:
                for j in range(2 * count):
                    own, other = min(c + j % 2, count - 1), j // 2
                    mixing[j] = by_covariance[w, own, other] if own < lead else 0
                    mixing[j] += by_covariance[w, other, own] if other < lead else 0
                _mix(e, LANES + margin, room, count if c < lead else lead, mixing, pulls, rows * pitch)
            pull, at = pulls + c % 2 * room, LANES + c * room
            if reach and c < lead:
                for dy in range(side):
                    for dx in range(side):
                        taps[(dy + 1) * side + dx] = by_lag[w, c, dy, dx] + by_lag[w, c, side - 1 - dy, side - 1 - dx]
                if period:
                    _wrap(e, at, spare, rows + 2 * reach, pitch, width, period, reach)
                _convolve(e, (spare if period else at) - reach, pitch, rows, taps, side, pull)
            if by_shape.shape[2]:
                _add_shape(maps[c * length :], lines, roots, pitch, means[w, c], by_shape[w, c], e[pull:])
            added[w, c] += _scatter(e[pull:], lines, roots, pitch, by_mean[w, c], result[c * length :])

    # Only the mean moves with a window's constant part. Covariances add none, but lags and shapes have.
    for strip in range(len(table)):
        w, rows, pitch, line, root, _, _ = table[strip]
        lines, roots = all_lines[line + reach : line + reach + rows], all_roots[root + reach * pitch :]
        for c in range(lead if reach or by_shape.shape[2] else 0):
            _scatter(nothing, lines, roots, pitch, np.float32(by_mean[w, c] - added[w, c]), result[c * length :])
