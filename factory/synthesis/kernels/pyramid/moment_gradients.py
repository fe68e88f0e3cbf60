"""The compiled loops that take the gradients of one sheet's moments back to its maps.

A name that begins with `d_` is the gradient of what has the rest of that name. For each strip and map, the covariances,
the lags and the shape each add to the gradient of the deviations, which then goes back to the map's samples.
"""

from typing import Any

import numpy as np

from factory.synthesis.kernels.pyramid.deviations import (
    MomentArrays,
    Sheet,
    copy_wrapped,
    map_of,
    write_deviations,
    zeroed_buffer,
)
from factory.synthesis.kernels.pyramid.strips import ROWS_AT_ONCE, Strip, StripRows, Strips, rows_of, strip_at
from factory.synthesis.kernels.toolkit.arrays import Floats
from factory.synthesis.kernels.toolkit.compiler import compiled, inlined, vectorized
from factory.synthesis.kernels.toolkit.registers import LANES, load, zeros
from factory.synthesis.kernels.toolkit.simd import store, total


@compiled
def add_gradient(sheet: Sheet, strips: Strips, means: Floats, d_moments: MomentArrays, d_sheet: Sheet) -> None:
    windows, leading, map_count = d_moments.covariance.shape
    reach = strips.reach
    lags = 2 * reach + 1
    has_shape = d_moments.shape.shape[2] > 0
    mixing_weights = np.zeros(2 * map_count, np.float32)
    taps = np.zeros((lags + 2) * lags, np.float32)
    added = np.zeros((windows, map_count))

    # The buffer has each map's deviations, a wrapped copy of one map's, and the gradients of two maps' deviations.
    map_step = strips.buffer_size
    first_map = LANES
    wrapped_copy = first_map + map_count * map_step
    first_gradient = wrapped_copy + map_step
    buffer = zeroed_buffer(first_gradient + 2 * map_step)

    for strip_index in range(len(strips.table)):
        strip = strip_at(strips, strip_index)
        window = strip.window
        own_rows = rows_of(strips, strip, np.intp(0), np.intp(0))
        all_rows = rows_of(strips, strip, reach, reach)
        above = reach * strip.pitch

        for index in range(map_count):
            start = first_map + index * map_step
            if index < leading:  # Only these have lags, which need the rows above and below.
                write_deviations(map_of(sheet, index), all_rows, means[window, index], buffer[start:])
            else:
                write_deviations(map_of(sheet, index), own_rows, means[window, index], buffer[start + above :])

        for index in range(map_count):
            if index % 2 == 0:
                _write_mixing_weights(d_moments.covariance[window], index, mixing_weights)
                partners = map_count if index < leading else leading
                _mix_two(
                    buffer[first_map + above :],
                    map_step,
                    mixing_weights[: 2 * partners],
                    strip,
                    buffer[first_gradient:],
                )
            d_deviations = buffer[first_gradient + index % 2 * map_step :]

            if reach and index < leading:
                neighbors = first_map + index * map_step
                if strip.wrap_period:
                    copy_wrapped(buffer, neighbors, wrapped_copy, strip.height + 2 * reach, strip, reach)
                    neighbors = wrapped_copy
                _write_taps(d_moments.autocovariance[window, index], taps)
                _add_filtered(buffer[neighbors - reach :], strip, taps, lags, d_deviations)
            if has_shape:
                d_shape = d_moments.shape[window, index]
                _add_shape_gradient(map_of(sheet, index), own_rows, means[window, index], d_shape, d_deviations)
            d_mean = d_moments.mean[window, index]
            added[window, index] += _add_to_map(d_deviations, own_rows, d_mean, map_of(d_sheet, index))

    # A constant that is added to a window changes only its mean, so the window's gradient must sum to that of the mean.
    # The covariances keep to that by themselves. The lags and the shape do not, and their excess is taken off here.
    if reach or has_shape:
        no_gradient = zeroed_buffer(map_step)
        for strip_index in range(len(strips.table)):
            strip = strip_at(strips, strip_index)
            own_rows = rows_of(strips, strip, np.intp(0), np.intp(0))
            for index in range(leading):
                shortfall = np.float32(d_moments.mean[strip.window, index] - added[strip.window, index])
                _add_to_map(no_gradient, own_rows, shortfall, map_of(d_sheet, index))


@inlined
def _write_mixing_weights(d_covariance: Floats, first: int, weights: Floats) -> None:
    """For each map, what its deviations add to the gradients of map `first` and of the next one."""
    leading, map_count = d_covariance.shape
    for other in range(map_count):
        for which in range(2):
            own = min(first + which, map_count - 1)
            weights[2 * other + which] = d_covariance[own, other] if own < leading else 0
            weights[2 * other + which] += d_covariance[other, own] if other < leading else 0


@inlined
def _write_taps(d_lags: Floats, taps: Floats) -> None:
    """A sample meets a neighbor at a lag and at its opposite. The first and the last row of `taps` stay zero."""
    lags = len(d_lags)
    for dy in range(lags):
        for dx in range(lags):
            taps[(dy + 1) * lags + dx] = d_lags[dy, dx] + d_lags[lags - 1 - dy, lags - 1 - dx]


# The two loops below work on two sets of four vectors, so that each load serves two products.


@inlined
def _load_four(source: Floats, start: int, step: int) -> Any:
    return (
        load(source, start),
        load(source, start + step),
        load(source, start + 2 * step),
        load(source, start + 3 * step),
    )


@inlined
def _store_four(target: Floats, start: int, step: int, vectors: Any) -> None:
    store(target, start, vectors[0])
    store(target, start + step, vectors[1])
    store(target, start + 2 * step, vectors[2])
    store(target, start + 3 * step, vectors[3])


@inlined
def _plus_scaled(sums: Any, factor: float, vectors: Any) -> Any:
    return (
        sums[0] + factor * vectors[0],
        sums[1] + factor * vectors[1],
        sums[2] + factor * vectors[2],
        sums[3] + factor * vectors[3],
    )


@vectorized
def _mix_two(maps: Floats, map_step: int, weights: Floats, strip: Strip, mixtures: Floats) -> None:
    """Writes two weighted sums of the maps, `map_step` apart as the maps are. `weights` has a pair for each map."""
    for x in range(0, strip.height * strip.pitch, 4 * LANES):
        first = second = (zeros(), zeros(), zeros(), zeros())
        for index in range(len(weights) // 2):
            vectors = _load_four(maps, index * map_step + x, LANES)
            first = _plus_scaled(first, weights[2 * index], vectors)
            second = _plus_scaled(second, weights[2 * index + 1], vectors)
        _store_four(mixtures, x, LANES, first)
        _store_four(mixtures, map_step + x, LANES, second)


@vectorized
def _add_filtered(source: Floats, strip: Strip, taps: Floats, lags: int, target: Floats) -> None:
    """Adds the source under the square of `taps`. A row of the source serves an even row and the odd one below it."""
    pitch = strip.pitch
    for top in range(0, strip.height * pitch, ROWS_AT_ONCE * pitch):
        for start in range(top, top + pitch, LANES):
            even_rows = _load_four(target, start, 2 * pitch)
            odd_rows = _load_four(target, start + pitch, 2 * pitch)
            for dy in range(lags + 1):
                even_taps = taps[(dy + 1) * lags :]
                odd_taps = taps[dy * lags :]
                for dx in range(lags):
                    vectors = _load_four(source, start + dy * pitch + dx, 2 * pitch)
                    even_rows = _plus_scaled(even_rows, even_taps[dx], vectors)
                    odd_rows = _plus_scaled(odd_rows, odd_taps[dx], vectors)
            _store_four(target, start, 2 * pitch, even_rows)
            _store_four(target, start + pitch, 2 * pitch, odd_rows)


@vectorized
def _add_shape_gradient(samples: Floats, rows: StripRows, mean: float, d_shape: Floats, d_deviations: Floats) -> None:
    third = 3 * d_shape[0]
    fourth = 4 * d_shape[1]
    for y, row_start in enumerate(rows.starts):
        for x in range(0, rows.pitch, LANES):
            offset = y * rows.pitch + x
            centered = load(samples, row_start + x) - mean
            so_far = load(d_deviations, offset)
            root = load(rows.roots, offset)
            store(d_deviations, offset, so_far + root * centered * centered * (third + fourth * centered))


@vectorized
def _add_to_map(d_deviations: Floats, rows: StripRows, d_mean: float, d_samples: Floats) -> float:
    """Adds to a map's gradient, given those of its deviations and its mean. Returns the sum of what it added."""
    strip_sum = zeros()
    for y, row_start in enumerate(rows.starts):
        row_sum = zeros()
        for x in range(0, rows.pitch, LANES):
            offset = y * rows.pitch + x
            root = load(rows.roots, offset)
            added = root * (load(d_deviations, offset) + d_mean * root)
            store(d_samples, row_start + x, load(d_samples, row_start + x) + added)
            row_sum = row_sum + added
        strip_sum = strip_sum + row_sum
    return total(strip_sum)
