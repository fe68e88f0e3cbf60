"""Windows as the pooling kernels take them: cut into strips that fit the cache, each no wider than its weights.

A strip's rows are laid end to end, with `reach` more rows above and below, and with zeros after each row. So a lag is
a plain offset, and every statistic is a long dot product. `reach` is the largest lag.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from factory.synthesis.geometry.windowed_grid import WindowedGrid
from factory.synthesis.geometry.windows import Window
from factory.synthesis.kernels.toolkit.arrays import Floats, Integers, ceil_divide, new_floats
from factory.synthesis.kernels.toolkit.compiler import compiled
from factory.synthesis.kernels.toolkit.registers import LANES
from factory.synthesis.settings.parameters import Size

ROWS_AT_ONCE = 8  # The gradient of the lags takes so many rows at a time.
_SAMPLES_IN_STRIP = 6000  # A dozen maps of that size fit the second-level cache.


class Strip(NamedTuple):
    window: int
    height: int  # without the rows above and below
    pitch: int  # the floats from one row to the next
    first_row: int  # in `Strips.row_starts`
    first_root: int  # in `Strips.roots`
    wrap_width: int  # If lags wrap around along the rows, these are the window's width and its period. Else they are 0.
    wrap_period: int


class Strips(NamedTuple):
    """All strips of the windows on one grid."""

    table: Integers  # Each line has the fields of one `Strip`.
    row_starts: Integers  # where each row starts in a map
    roots: Floats  # the square roots of the weights, which sum to 1 in each window
    middles: Integers  # a pixel in each window
    reach: int
    buffer_size: int  # the floats that hold the largest strip, with all that the kernels touch around it


class StripRows(NamedTuple):
    """Some rows of one strip."""

    starts: Integers
    roots: Floats
    pitch: int


class _Piece(NamedTuple):
    """A strip that is not yet in the table."""

    strip: Strip
    row_starts: Integers
    roots: Floats


@compiled
def strip_at(strips: Strips, index: int) -> Strip:
    window, height, pitch, first_row, first_root, wrap_width, wrap_period = strips.table[index]
    return Strip(window, height, pitch, first_row, first_root, wrap_width, wrap_period)


@compiled
def rows_of(strips: Strips, strip: Strip, above: int, below: int) -> StripRows:
    """A strip's own rows, and that many more above and below them."""
    skipped = strips.reach - above
    first_row = strip.first_row + skipped
    starts = strips.row_starts[first_row : first_row + above + strip.height + below]
    return StripRows(starts, strips.roots[strip.first_root + skipped * strip.pitch :], strip.pitch)


def cut_into_strips(sheet: WindowedGrid, reach: int) -> Strips:
    pieces: list[_Piece] = []
    for index, window in enumerate(sheet.windows):
        pieces += _cut_window(index, window, sheet.periods[index], sheet.grid, reach)

    strips = []
    first_row = 0
    first_root = 0
    for piece in pieces:
        strips.append(piece.strip._replace(first_row=first_row, first_root=first_root))
        first_row += len(piece.row_starts)
        first_root += len(piece.roots)
    row_starts = np.concatenate([piece.row_starts for piece in pieces])
    roots = np.concatenate([piece.roots for piece in pieces], out=new_floats(first_root))

    # They go from top to bottom, so that overlapping windows find the map's rows in the cache.
    strips.sort(key=lambda strip: row_starts[strip.first_row + reach])
    largest = max((strip.height + 2 * reach + ROWS_AT_ONCE) * strip.pitch for strip in strips)
    middles = np.array([_middle(window, sheet.grid) for window in sheet.windows], np.intp)
    return Strips(np.array(strips, np.intp), row_starts, roots, middles, reach, largest + 7 * LANES)


def _middle(window: Window, grid: Size) -> int:
    height, width = window.weights.shape
    return (window.top + height // 2) * grid.width + window.left + width // 2


def _cut_window(index: int, window: Window, period: Size, grid: Size, reach: int) -> Iterator[_Piece]:
    all_roots = window.roots()
    height, width = all_roots.shape
    wraps = width + reach > period.width
    gap = 2 * reach if wraps else reach  # between one row and the next
    least_groups = 1 + (reach + 1) // 2  # With fewer, the rows above and below would be most of the work.
    rows_in_strip = ROWS_AT_ONCE * max(least_groups, _SAMPLES_IN_STRIP // (ROWS_AT_ONCE * (width + LANES)))

    for top in range(0, height, rows_in_strip):
        strip_height = min(rows_in_strip, height - top)
        rows = np.arange(top - reach, top + strip_height + reach) % period.height
        # A row outside the window has no weight, so any row of the map can stand for it.
        rows_to_read = np.minimum(rows, height - 1)
        roots = np.where((rows < height)[:, None], all_roots[rows_to_read], 0)
        columns = np.arange(width) if wraps else np.flatnonzero(roots.any(0))
        if len(columns) == 0:
            continue
        roots = roots[:, columns[0] : columns[-1] + 1].astype(np.float32)
        pitch = ceil_divide(roots.shape[1] + gap, LANES) * LANES
        strip = Strip(index, strip_height, pitch, first_row=0, first_root=0, wrap_width=0, wrap_period=0)
        if wraps:
            strip = strip._replace(wrap_width=width, wrap_period=period.width)
        yield _Piece(
            strip,
            row_starts=(window.top + rows_to_read) * grid.width + window.left + columns[0],
            roots=np.pad(roots, ((0, 0), (0, pitch - roots.shape[1]))).ravel(),
        )
