"""The compiled loops that measure one sheet's maps within its windows. Sums over strips are in double precision."""

from typing import Any, NamedTuple

import numpy as np

from factory.synthesis.kernels.pyramid.deviations import (
    MomentArrays,
    Sheet,
    copy_wrapped,
    map_of,
    write_deviations,
    zeroed_buffer,
)
from factory.synthesis.kernels.pyramid.strips import StripRows, Strips, rows_of, strip_at
from factory.synthesis.kernels.toolkit.arrays import Doubles, Floats, ceil_divide
from factory.synthesis.kernels.toolkit.compiler import compiled, inlined, vectorized
from factory.synthesis.kernels.toolkit.registers import LANES, load, zeros
from factory.synthesis.kernels.toolkit.simd import store, total

_SAMPLES_IN_CACHE = 512  # So many samples of a dozen maps fit the first-level cache.


class _Runs(NamedTuple):
    """Evenly spaced runs of floats in a buffer."""

    start: int
    step: int
    number: int


@compiled
def _measure_means(sheet: Sheet, strips: Strips, means: Floats) -> None:
    """Each is summed as a difference from one of its window's samples, so that a flat window has no variance at all."""
    windows, map_count = means.shape
    differences = np.zeros((windows, map_count))
    for strip_index in range(len(strips.table)):
        strip = strip_at(strips, strip_index)
        rows = rows_of(strips, strip, np.intp(0), np.intp(0))
        for index in range(map_count):
            samples = map_of(sheet, index)
            differences[strip.window, index] += _weighted_sum(samples, rows, samples[strips.middles[strip.window]])
    for window in range(windows):
        for index in range(map_count):
            means[window, index] = map_of(sheet, index)[strips.middles[window]] + differences[window, index]


@compiled
def measure_sheet(sheet: Sheet, strips: Strips, moments: MomentArrays) -> None:
    """Fills in the `moments`. The shapes of their arrays say which are wanted."""
    _measure_means(sheet, strips, moments.mean)
    windows, leading, map_count = moments.covariance.shape
    reach = strips.reach
    lags = 2 * reach + 1
    wants_shape = moments.shape.shape[2] > 0
    product_sums = np.zeros((windows, leading, map_count))
    lag_sums = np.zeros((windows, leading, reach + 1, lags))  # The other half of the lags mirrors this one.
    power_sums = np.zeros((windows, leading, 3))

    # The buffer has the partial sums of `_add_dot_products`, each map's deviations, and a wrapped copy of one map's.
    first_map = (max(leading, reach) + 4) * (max(map_count, lags) + 1) * LANES + LANES
    map_step = strips.buffer_size
    wrapped_copy = first_map + map_count * map_step + LANES
    buffer = zeroed_buffer(first_map + (map_count + 3) * map_step)

    for strip_index in range(len(strips.table)):
        strip = strip_at(strips, strip_index)
        window = strip.window
        own_rows = rows_of(strips, strip, np.intp(0), np.intp(0))
        with_rows_below = rows_of(strips, strip, np.intp(0), reach)
        length = strip.height * strip.pitch

        for index in range(map_count):
            samples = map_of(sheet, index)
            mean = moments.mean[window, index]
            start = first_map + index * map_step
            if reach and index < leading:
                write_deviations(samples, with_rows_below, mean, buffer[start:])
                neighbors = start
                if strip.wrap_period:
                    copy_wrapped(buffer, start, wrapped_copy, strip.height, strip, reach)
                    neighbors = wrapped_copy
                shifted_down = _Runs(start, strip.pitch, reach + 1)
                shifted_across = _Runs(neighbors - reach, 1, lags)
                _add_dot_products(buffer, shifted_down, shifted_across, length, lag_sums[window, index])
            elif map_count > 1:
                write_deviations(samples, own_rows, mean, buffer[start:])
            if wants_shape and index < leading:
                _add_powers(samples, own_rows, mean, power_sums[window, index])

        if map_count > 1:
            leading_maps = _Runs(first_map, map_step, leading)
            all_maps = _Runs(first_map, map_step, map_count)
            _add_dot_products(buffer, leading_maps, all_maps, length, product_sums[window])

    for window in range(windows):
        for index in range(leading):
            if map_count == 1:  # A single map's variance comes with its shape, at no cost.
                product_sums[window, 0, 0] = power_sums[window, 0, 0]
            for other in range(map_count):
                moments.covariance[window, index, other] = product_sums[window, index, other]
            if wants_shape:
                moments.shape[window, index, 0] = power_sums[window, index, 1]
                moments.shape[window, index, 1] = power_sums[window, index, 2]
            if reach:
                _mirror_lags(lag_sums[window, index], moments.autocovariance[window, index])


@inlined
def _mirror_lags(half: Doubles, whole: Floats) -> None:
    rows, lags = half.shape
    reach = rows - 1
    for dy in range(rows):
        for dx in range(lags):
            whole[reach - dy, dx] = half[dy, dx]
            whole[reach + dy, lags - 1 - dx] = half[dy, dx]


@vectorized
def _weighted_sum(samples: Floats, rows: StripRows, origin: float) -> float:
    """Sums the weights times the samples' differences from `origin`."""
    strip_sum = zeros()
    for y, row_start in enumerate(rows.starts):
        row_sum = zeros()
        for x in range(0, rows.pitch, LANES):
            root = load(rows.roots, y * rows.pitch + x)
            row_sum = row_sum + root * root * (load(samples, row_start + x) - origin)
        strip_sum = strip_sum + row_sum
    return total(strip_sum)


@vectorized
def _add_powers(samples: Floats, rows: StripRows, mean: float, sums: Doubles) -> None:
    """Adds these rows' parts of the second, third and fourth central moment to the three `sums`."""
    for y, row_start in enumerate(rows.starts):
        second = zeros()
        third = zeros()
        fourth = zeros()
        for x in range(0, rows.pitch, LANES):
            centered = load(samples, row_start + x) - mean
            deviation = load(rows.roots, y * rows.pitch + x) * centered
            root_times_square = deviation * centered
            second = second + deviation * deviation
            third = third + deviation * root_times_square
            fourth = fourth + root_times_square * root_times_square
        sums[0] += total(second)
        sums[1] += total(third)
        sums[2] += total(fourth)


@vectorized
def _add_dot_products(buffer: Floats, left: _Runs, right: _Runs, length: int, sums: Doubles) -> None:
    """Adds the dot product of left run i and right run j to `sums[i, j]`. Each run has `length` floats.

    It takes 4 left runs and 2 right ones at a time, so that each load serves several products, and may so read some
    runs beyond the last. It keeps a vector of partial sums for each product at the front of the buffer.
    """
    partial_row = ceil_divide(right.number, 2) * 2 * LANES
    for offset in range(0, ceil_divide(left.number, 4) * 4 * partial_row, LANES):
        store(buffer, offset, zeros())

    for first in range(0, length, _SAMPLES_IN_CACHE):
        count = min(_SAMPLES_IN_CACHE, length - first)
        for i in range(0, left.number, 4):
            for j in range(0, right.number, 2):
                left_start = first + left.start + i * left.step
                right_start = first + right.start + j * right.step
                sums0 = sums1 = sums2 = sums3 = (zeros(), zeros())
                for x in range(0, count, LANES):
                    right_pair = (load(buffer, right_start + x), load(buffer, right_start + right.step + x))
                    sums0 = _plus_products(sums0, load(buffer, left_start + x), right_pair)
                    sums1 = _plus_products(sums1, load(buffer, left_start + left.step + x), right_pair)
                    sums2 = _plus_products(sums2, load(buffer, left_start + 2 * left.step + x), right_pair)
                    sums3 = _plus_products(sums3, load(buffer, left_start + 3 * left.step + x), right_pair)
                partial = i * partial_row + j * LANES
                _add_pair(buffer, partial, sums0)
                _add_pair(buffer, partial + partial_row, sums1)
                _add_pair(buffer, partial + 2 * partial_row, sums2)
                _add_pair(buffer, partial + 3 * partial_row, sums3)

    for i in range(left.number):
        for j in range(right.number):
            sums[i, j] += total(load(buffer, i * partial_row + j * LANES))


@inlined
def _plus_products(sums: Any, factor: Any, pair: Any) -> Any:
    return sums[0] + factor * pair[0], sums[1] + factor * pair[1]


@inlined
def _add_pair(buffer: Floats, offset: int, pair: Any) -> None:
    store(buffer, offset, load(buffer, offset) + pair[0])
    store(buffer, offset + LANES, load(buffer, offset + LANES) + pair[1])
