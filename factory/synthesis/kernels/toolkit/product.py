"""The innermost block of a matrix product, in the shape that fills the processor's registers.

BLAS would repack constant filters at every call, and MKL runs at half speed on AMD's cores.
"""

from typing import Any, NamedTuple

from numba import types
from numba.core import cgutils

from factory.synthesis.kernels.toolkit import simd
from factory.synthesis.kernels.toolkit.arrays import Floats
from factory.synthesis.kernels.toolkit.compiler import inlined
from factory.synthesis.kernels.toolkit.registers import HAS_AVX512
from factory.synthesis.kernels.toolkit.simd import LANES, MAY_FUSE, intrinsic

# The size of a block. Its sums take 16 of AVX-512's 32 registers, 12 of AVX2's 16, or 24 of NEON's 32.
ROWS = 8 if HAS_AVX512 else 6
COLUMNS = 2 * LANES if HAS_AVX512 else LANES


class Matrix(NamedTuple):
    """Where a matrix lies within a flat array."""

    values: Floats
    start: int
    row_step: int
    column_step: int  # For the right factor and the product, it leads to the next vector of 16 columns.


class Remaining(NamedTuple):
    """The size of the product that is still to be done. A block takes at most `ROWS` and `COLUMNS` of it."""

    rows: int
    depth: int  # The left factor has this many columns, and the right one this many rows.
    columns: int


class Prefetch(NamedTuple):
    """Memory that a later block will need, and that is fetched while this one is multiplied."""

    start: int  # It counts from the start of the right factor.
    step: int  # One cache line is fetched for each row of the right factor, this far from the last.


NO_PREFETCH = Prefetch(0, 0)


class _Addresses:
    """Emits the addresses of a `Matrix`'s elements."""

    def __init__(self, context: Any, builder: Any, matrix_type: Any, matrix: Any) -> None:
        array, start, self._row_step, self._column_step = cgutils.unpack_tuple(builder, matrix)
        values = context.make_array(matrix_type[0])(context, builder, array).data
        self._builder = builder
        self.first = builder.gep(values, [start])

    def at(self, row: Any, column: Any) -> Any:
        down = self._builder.mul(row, self._row_step)
        across = self._builder.mul(column, self._column_step)
        return self._builder.gep(self.first, [self._builder.add(down, across)])


def _define_block(vectors: int) -> Any:
    """An intrinsic that multiplies a block of `ROWS` rows and this many vectors of columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, right, product = (_Addresses(context, builder, signature.args[i], arguments[i]) for i in range(3))
        remaining, accumulate, prefetch = arguments[3:]
        row_count, depth, _ = cgutils.unpack_tuple(builder, remaining)
        prefetch_start, prefetch_step = cgutils.unpack_tuple(builder, prefetch)
        integer = row_count.type

        # Rows beyond the last repeat it, so that a short block needs no code of its own.
        last_row = builder.sub(row_count, integer(1))
        rows = []
        for row in map(integer, range(ROWS)):
            rows.append(builder.select(builder.icmp_signed("<", row, last_row), row, last_row))
        columns = [integer(vector) for vector in range(vectors)]

        # LLVM keeps these variables in registers.
        sums = {}
        for i in range(ROWS):
            for j in range(vectors):
                sums[i, j] = cgutils.alloca_once(builder, simd.ZERO.type)
                builder.store(simd.ZERO, sums[i, j])

        with cgutils.for_range(builder, depth) as loop:
            ahead = builder.add(prefetch_start, builder.mul(loop.index, prefetch_step))
            simd.emit_prefetch(builder, builder.gep(right.first, [ahead]))
            right_vectors = [simd.emit_load(builder, right.at(loop.index, column)) for column in columns]
            for i, row in enumerate(rows):
                left_value = simd.emit_broadcast(builder, builder.load(left.at(row, loop.index)))
                for j, right_vector in enumerate(right_vectors):
                    term = builder.fmul(left_value, right_vector, flags=MAY_FUSE)
                    builder.store(builder.fadd(builder.load(sums[i, j]), term, flags=MAY_FUSE), sums[i, j])

        # All is read before anything is written, as repeated rows share their addresses.
        addresses = {(i, j): product.at(rows[i], columns[j]) for i, j in sums}
        with builder.if_then(accumulate):
            for key, total in sums.items():
                builder.store(builder.fadd(builder.load(total), simd.emit_load(builder, addresses[key])), total)
        for key, total in sums.items():
            simd.emit_store(builder, addresses[key], builder.load(total))

    @intrinsic
    def block(_typing: Any, left: Any, right: Any, product: Any, remaining: Any, accumulate: Any, prefetch: Any) -> Any:
        return types.void(left, right, product, remaining, types.boolean, prefetch), emit

    return block


_wide_block = _define_block(COLUMNS // LANES)
_narrow_block = _define_block(1)


@inlined
def multiply(
    left: Matrix, right: Matrix, product: Matrix, remaining: Remaining, accumulate: bool, prefetch: Prefetch
) -> None:
    """Stores one block of `left` times `right` in `product`, or adds it to what is there."""
    if COLUMNS == LANES or remaining.columns >= COLUMNS:
        _wide_block(left, right, product, remaining, accumulate, prefetch)
    else:
        _narrow_block(left, right, product, remaining, accumulate, prefetch)
