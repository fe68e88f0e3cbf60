"""The innermost block of a matrix product, in the shape that fills the registers of the processor compiled for.

BLAS would repack constant filters at every call, and MKL runs at half speed on AMD's cores.
"""

from typing import Any

from numba import types
from numba.core import cgutils

from factory.synthesis.kernels import simd
from factory.synthesis.kernels.common import Floats, inlined
from factory.synthesis.kernels.registers import HAS_AVX512
from factory.synthesis.kernels.simd import LANES, MAY_FUSE, intrinsic

# The sums take 16 of AVX-512's 32 registers, 12 of AVX2's 16, or 24 of NEON's 32.
ROWS, COLUMNS = (8, 2 * LANES) if HAS_AVX512 else (6, LANES)

Matrix = tuple[Floats, int, int, int]  # an array, the first element, and the steps down and across


def _block(vectors: int) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows, depth, add, fetch = arguments[3:]
        ahead, pace = cgutils.unpack_tuple(builder, fetch)
        number = rows.type

        def addresses(which: int) -> Any:
            array, *numbers = cgutils.unpack_tuple(builder, arguments[which])
            data = context.make_array(signature.args[which][0])(context, builder, array).data
            first, down, across = numbers
            offset = lambda row, column: builder.add(builder.mul(row, down), builder.mul(column, across))  # noqa: E731
            return lambda row, column: builder.gep(builder.gep(data, [first]), [offset(row, column)])

        left, right, target = map(addresses, range(3))
        # Rows beyond the last repeat it, so that a short block needs no code of its own.
        last = builder.sub(rows, number(1))
        each_row = [builder.select(builder.icmp_signed("<", number(at), last), number(at), last) for at in range(ROWS)]
        each_vector = [number(at) for at in range(vectors)]
        sums = [[cgutils.alloca_once(builder, simd.ZERO.type) for _ in each_vector] for _ in each_row]
        for line in sums:
            for total in line:
                builder.store(simd.ZERO, total)

        with cgutils.for_range(builder, depth) as loop:
            upcoming = builder.add(ahead, builder.mul(loop.index, pace))
            simd.emit_prefetch(builder, builder.gep(right(number(0), number(0)), [upcoming]))
            factors = [simd.emit_load(builder, right(loop.index, vector)) for vector in each_vector]
            for row, line in zip(each_row, sums, strict=True):
                scalar = simd.emit_broadcast(builder, builder.load(left(row, loop.index)))
                for factor, total in zip(factors, line, strict=True):
                    product = builder.fmul(scalar, factor, flags=MAY_FUSE)
                    builder.store(builder.fadd(builder.load(total), product, flags=MAY_FUSE), total)

        places = [
            (target(row, vector), total)
            for row, line in zip(each_row, sums, strict=True)
            for vector, total in zip(each_vector, line, strict=True)
        ]
        with builder.if_then(add):
            for place, total in places:
                builder.store(builder.fadd(builder.load(total), simd.emit_load(builder, place)), total)
        for place, total in places:
            simd.emit_store(builder, place, builder.load(total))

    @intrinsic
    def block(_typing: Any, left: Any, right: Any, target: Any, rows: Any, depth: Any, add: Any, fetch: Any) -> Any:
        matrices = [types.Tuple([one[0], *3 * [types.intp]]) for one in (left, right, target)]
        return types.void(*matrices, types.intp, types.intp, types.boolean, types.UniTuple(types.intp, 2)), emit

    return block


_wide, _narrow = _block(COLUMNS // LANES), _block(1)


@inlined
def multiply(
    left: Matrix, right: Matrix, target: Matrix, shape: tuple[int, int, int], add: bool, fetch: tuple[int, int]
) -> None:
    """Stores left times right in `target`, or adds it. In `right` and `target`, a step across passes 16 columns.

    `shape` is the rows, depth and columns that are left, of which `ROWS` and `COLUMNS` are done at most. Meanwhile
    memory is fetched for later: from `fetch[0]` elements beyond the first of `right`, `fetch[1]` for each of its rows.
    """
    rows, depth, columns = shape
    if COLUMNS == LANES or columns >= COLUMNS:
        _wide(left, right, target, rows, depth, add, fetch)
    else:
        _narrow(left, right, target, rows, depth, add, fetch)
