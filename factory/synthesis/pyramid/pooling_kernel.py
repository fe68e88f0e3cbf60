"""`Pooling.measure` and its gradient, one window at a time while that window is in the cache.

A window's rows are laid end to end with `reach` zeros on both sides of each, so that a lag is a plain offset and every
statistic is a long dot product.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from factory.synthesis.kernels.common import Floats, aligned, compiled, flat, inlined, vectorized
from factory.synthesis.kernels.simd import LANES, load, store, total, zeros
from factory.synthesis.pyramid.windows import Window

_CHUNK = 1024  # samples of a dozen maps that fit the first-level cache
_SLACK = 2 * LANES
Shape = tuple[int, int, int]  # a window's height and width, and the width of the grid


class Layout(NamedTuple):
    table: NDArray[np.intp]  # for each window: top, left, height, width, its two periods, and where its roots start
    roots: Floats  # square roots of the weights, which sum to 1


def lay_out(windows: Sequence[Window], periods: Sequence[tuple[int, int]]) -> Layout:
    starts = np.cumsum([0, *(window.weights.size for window in windows)])
    table = [(w.top, w.left, *w.weights.shape, *p, s) for w, p, s in zip(windows, periods, starts[:-1], strict=True)]
    # Denormal products would be a hundred times slower, and add nothing.
    roots = np.concatenate([np.sqrt(window.weights / window.weights.sum()).ravel() for window in windows])
    return Layout(np.array(table, np.intp), np.where(roots > 1e-9, roots, 0).astype(np.float32))


class Measure(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, layout: Layout, lead: int, reach: int, shape: bool) -> tuple[Tensor, ...]:
        first = len(maps), len(layout.table)
        tails = (maps.shape[1],), (lead, maps.shape[1]), (lead, 2 * reach + 1, 2 * reach + 1), (lead, 2)
        results = tuple(torch.zeros(first + tail) for tail in tails)
        ctx.arguments = flat(maps), tuple(maps.shape), *layout, shape
        _forward(*ctx.arguments, *(result.numpy() for result in results))
        ctx.save_for_backward(results[0])
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        result = torch.zeros(ctx.arguments[1])
        means = ctx.saved_tensors[0].detach().numpy()
        _backward(*ctx.arguments, means, *(part.contiguous().numpy() for part in gradients), flat(result))
        return result, None, None, None, None


@vectorized
def _weighted_sum(plane: Floats, roots: Floats, shape: Shape, around: float, power: int) -> float:
    """The weighted mean of (plane - around) to the first, third or fourth power."""
    height, width, pitch = shape
    result = 0.0
    for y in range(height):
        row, weights, part = plane[y * pitch :], roots[y * width :], np.float32(0)
        for x in range(width):
            d = row[x] - np.float32(around)
            term = d if power == 1 else d * d * d if power == 3 else d * d * d * d
            part += weights[x] * weights[x] * term
        result += float(part)
    return result


@vectorized
def _deviations(plane: Floats, roots: Floats, shape: Shape, mean: float, reach: int, target: Floats) -> None:
    height, width, pitch = shape
    step = width + 2 * reach
    for y in range(height):
        row, weights, into = plane[y * pitch :], roots[y * width :], target[y * step + reach :]
        for x in range(width):
            into[x] = weights[x] * (row[x] - np.float32(mean))
        for x in range(reach):
            target[y * step + x] = into[width + x] = 0
    for x in range(LANES):
        target[height * step + x] = 0


@vectorized
def _surround(source: Floats, shape: Shape, periods: tuple[int, int], reach: int, target: Floats) -> None:
    """A copy with `reach` more samples on every side, in which the window repeats with its periods."""
    height, width, _ = shape
    step = width + 2 * reach
    for y in range(height + 2 * reach):
        line, into = (y - reach) % periods[0], target[reach + y * step :]
        if line >= height:
            for x in range(step):
                into[x] = 0
            continue
        row = source[line * step :]
        for x in range(step):
            into[x] = row[x]
        if width + reach > periods[1]:
            for x in range(reach):
                before, after = (x - reach) % periods[1], (width + x) % periods[1]
                into[x] = row[reach + before] if before < width else 0
                into[reach + width + x] = row[reach + after] if after < width else 0


@inlined
def _four_dots(left: Floats, at: int, right: Floats, start: int, step: int, count: int, sums: Any) -> None:
    s0 = s1 = s2 = s3 = zeros()
    for i in range(0, count, LANES):
        value, j = load(left, at + i), start + i
        s0, s1 = s0 + value * load(right, j), s1 + value * load(right, j + step)
        s2, s3 = s2 + value * load(right, j + 2 * step), s3 + value * load(right, j + 3 * step)
    sums[0] += total(s0)
    sums[1] += total(s1)
    sums[2] += total(s2)
    sums[3] += total(s3)


@inlined
def _add_four(target: Floats, at: int, source: Floats, start: int, step: int, count: int, weights: Floats) -> None:
    w0, w1, w2, w3 = weights[0], weights[1], weights[2], weights[3]
    for i in range(0, count, LANES):
        j = start + i
        near = load(target, at + i) + w0 * load(source, j) + w1 * load(source, j + step)
        store(target, at + i, near + w2 * load(source, j + 2 * step) + w3 * load(source, j + 3 * step))


@inlined
def _round_up(number: int, step: int) -> int:
    return (number + step - 1) // step * step


@compiled
def _buffers(table: Any, channels: int, reach: int) -> tuple[int, Floats, Floats]:
    """The stride of the deviations, room for them (filled up with zeros to four maps), and room for one surround."""
    stride = _round_up(((table[:, 2] + 2 * reach) * (table[:, 3] + 2 * reach)).max() + 2 * reach + _SLACK, LANES)
    deviations, around = aligned(_round_up(channels, 4) * stride), aligned(stride)
    deviations[channels * stride :] = 0
    return stride, deviations, around


@compiled
def _forward(
    maps: Floats, dims: Any, table: Any, all_roots: Floats, moments: bool, means: Any, cov: Any, lags: Any, shapes: Any
) -> None:
    batch, channels, rows, columns = dims
    lead, reach = lags.shape[2], lags.shape[3] // 2
    stride, e, around = _buffers(table, channels, reach)
    cov_sums, lag_sums = np.empty((lead, _round_up(channels, 4))), np.empty((reach + 1, _round_up(2 * reach + 1, 4)))
    for b in range(batch):
        around[:] = 0  # what lies past a window is multiplied by zero, which would keep another member's NaN
        for w in range(len(table)):
            top, left, height, width, period_y, period_x, first = table[w]
            shape, roots, step = (height, width, columns), all_roots[first:], width + 2 * reach
            length = _round_up(height * step, LANES)
            for c in range(channels):
                plane = maps[((b * channels + c) * rows + top) * columns + left :]
                guess = plane[height // 2 * columns + width // 2]  # so that a flat window has no variance at all
                mean = means[b, w, c] = np.float32(guess + _weighted_sum(plane, roots, shape, guess, 1))
                _deviations(plane, roots, shape, mean, reach, e[c * stride :])
                if moments and c < lead:
                    shapes[b, w, c, 0] = _weighted_sum(plane, roots, shape, mean, 3)
                    shapes[b, w, c, 1] = _weighted_sum(plane, roots, shape, mean, 4)
                if reach and c < lead:
                    _surround(e[c * stride :], shape, (period_y, period_x), reach, around)
                    lag_sums[:] = 0
                    for at in range(0, length, _CHUNK):
                        for dy in range(reach + 1):
                            for dx in range(0, 2 * reach + 1, 4):
                                start, count = at + (reach + dy) * step + dx, min(_CHUNK, length - at)
                                _four_dots(e, c * stride + at, around, start, 1, count, lag_sums[dy, dx:])
                    for dy in range(reach + 1):
                        for dx in range(2 * reach + 1):
                            lags[b, w, c, reach + dy, dx] = lags[b, w, c, reach - dy, 2 * reach - dx] = lag_sums[dy, dx]
            cov_sums[:] = 0
            for at in range(0, length, _CHUNK // 2):
                for j in range(0, channels, 4):
                    for c in range(lead):
                        count = min(_CHUNK // 2, length - at)
                        _four_dots(e, c * stride + at, e, j * stride + at, stride, count, cov_sums[c, j:])
            for c in range(lead):
                for j in range(channels):
                    cov[b, w, c, j] = cov_sums[c, j]


@vectorized
def _scatter(
    pull: Floats, plane: Floats, roots: Floats, shape: Shape, reach: int, mean: float, by: Any, target: Floats
) -> None:
    """Adds the gradient to a map, given its deviations' and, in `by`, its mean's, third and fourth moments'."""
    height, width, pitch = shape
    step, third, fourth = width + 2 * reach, np.float32(3 * by[1]), np.float32(4 * by[2])
    through_mean = 0.0
    for y in range(height):
        row, weights, line, part = plane[y * pitch :], roots[y * width :], pull[y * step + reach :], np.float32(0)
        if third or fourth:
            for x in range(width):
                d = row[x] - np.float32(mean)
                line[x] += weights[x] * d * d * (third + fourth * d)
        for x in range(width):
            part += weights[x] * line[x]
        through_mean += float(part)
    shift = np.float32(by[0] - through_mean)
    for y in range(height):
        into, weights, line = target[y * pitch :], roots[y * width :], pull[y * step + reach :]
        for x in range(width):
            into[x] += weights[x] * (line[x] + shift * weights[x])


@compiled
def _backward(
    maps: Floats,
    dims: Any,
    table: Any,
    all_roots: Floats,
    moments: bool,
    means: Any,
    by_mean: Any,
    by_cov: Any,
    by_lag: Any,
    by_shape: Any,
    result: Floats,
) -> None:
    batch, channels, rows, columns = dims
    lead, side = by_lag.shape[2:4]
    reach = side // 2
    stride, e, around = _buffers(table, channels, reach)
    pull = aligned(stride)
    mixing, taps = np.zeros(_round_up(channels, 4), np.float32), np.zeros((side, _round_up(side, 4)), np.float32)
    for b in range(batch):
        around[:] = 0
        for w in range(len(table)):
            top, left, height, width, period_y, period_x, first = table[w]
            shape, roots, step = (height, width, columns), all_roots[first:], width + 2 * reach
            length = _round_up(height * step, LANES)
            corner, area = (b * channels * rows + top) * columns + left, rows * columns
            for c in range(channels):
                _deviations(maps[corner + c * area :], roots, shape, means[b, w, c], reach, e[c * stride :])
            for c in range(channels):
                for j in range(channels):
                    mixing[j] = (by_cov[b, w, c, j] if c < lead else 0) + (by_cov[b, w, j, c] if j < lead else 0)
                lagged = side if reach and c < lead else 0
                if lagged:
                    _surround(e[c * stride :], shape, (period_y, period_x), reach, around)
                    for dy in range(side):
                        for dx in range(side):
                            taps[dy, dx] = by_lag[b, w, c, dy, dx] + by_lag[b, w, c, side - 1 - dy, side - 1 - dx]
                for at in range(0, length, _CHUNK):
                    count = min(_CHUNK, length - at)
                    for i in range(at, at + count, LANES):
                        store(pull, i, zeros())
                    for j in range(0, channels if c < lead else lead, 4):
                        _add_four(pull, at, e, j * stride + at, stride, count, mixing[j:])
                    for dy in range(lagged):
                        for dx in range(0, side, 4):
                            _add_four(pull, at, around, at + dy * step + dx, 1, count, taps[dy, dx:])
                third, fourth = (by_shape[b, w, c, 0], by_shape[b, w, c, 1]) if moments and c < lead else (0.0, 0.0)
                by, to = (np.float64(by_mean[b, w, c]), np.float64(third), np.float64(fourth)), corner + c * area
                _scatter(pull, maps[to:], roots, shape, reach, means[b, w, c], by, result[to:])
