"""What the moments and their gradients share.

A deviation is a sample minus its window's mean, times the root of its weight. So the dot product of two maps'
deviations is their covariance.
"""

from typing import NamedTuple

from factory.synthesis.kernels.pyramid.strips import Strip, StripRows
from factory.synthesis.kernels.toolkit.arrays import Floats, new_buffer
from factory.synthesis.kernels.toolkit.compiler import compiled, vectorized
from factory.synthesis.kernels.toolkit.registers import LANES, load
from factory.synthesis.kernels.toolkit.simd import store


class Sheet(NamedTuple):
    """One grid's part of the atlases of one image."""

    maps: Floats  # (map, length of the atlas)
    start: int


class MomentArrays(NamedTuple):
    """The fields of `pyramid.pooling.Moments`, or their gradients. For one sheet, each starts with the window."""

    mean: Floats
    covariance: Floats
    autocovariance: Floats
    shape: Floats


@compiled
def map_of(sheet: Sheet, index: int) -> Floats:
    return sheet.maps[index, sheet.start :]


@compiled
def zeroed_buffer(size: int) -> Floats:
    """The kernels multiply what lies past a strip by zero, which would keep a NaN that another member left there."""
    buffer = new_buffer(size)
    for i in range(size):
        buffer[i] = 0
    return buffer


@vectorized
def write_deviations(samples: Floats, rows: StripRows, mean: float, target: Floats) -> None:
    for y, row_start in enumerate(rows.starts):
        for x in range(0, rows.pitch, LANES):
            offset = y * rows.pitch + x
            store(target, offset, load(rows.roots, offset) * (load(samples, row_start + x) - mean))


@vectorized
def copy_wrapped(buffer: Floats, source: int, target: int, height: int, strip: Strip, reach: int) -> None:
    """Copies rows of deviations within a buffer, and fills the gaps between them as if each row repeated."""
    length = height * strip.pitch
    for offset in range(0, length, LANES):
        store(buffer, target + offset, load(buffer, source + offset))
    for lag in range(reach):
        for x in -1 - lag, strip.wrap_width + lag:
            wrapped_x = x % strip.wrap_period
            for row in range(0, length, strip.pitch):
                buffer[target + row + x] = buffer[source + row + wrapped_x] if wrapped_x < strip.wrap_width else 0
