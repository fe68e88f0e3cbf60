"""Takes the results of an FFT along one axis to the samples of an FFT along the other."""

from typing import Any

from llvmlite import ir
from numba import types

from factory.synthesis.kernels.pyramid.fft import SLOT
from factory.synthesis.kernels.toolkit.arrays import Floats, Integers
from factory.synthesis.kernels.toolkit.compiler import vectorized
from factory.synthesis.kernels.toolkit.registers import LANES
from factory.synthesis.kernels.toolkit.simd import emit_load, emit_store, intrinsic

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_LANE_NUMBERS = ir.VectorType(ir.IntType(32), LANES)


@vectorized
def transpose(source: Floats, first_result: int, target: Floats, slots: Integers, first_sample: int) -> None:
    """The source's results from `first_result` on become the target's lanes, and their lanes become its samples."""
    for part in range(0, SLOT, LANES):  # the real parts, and then the imaginary ones
        _transpose_square(source, first_result * SLOT + part, target, part, slots, first_sample)


def _emit_transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Each round exchanges the two off-diagonal quarters of every square, for squares of twice the last side."""
    side = 1
    while side < LANES:
        # A shuffle numbers the lanes of its second vector from LANES on.
        upper_lanes = _LANE_NUMBERS([LANES + lane - side if lane & side else lane for lane in range(LANES)])
        lower_lanes = _LANE_NUMBERS([LANES + lane if lane & side else lane + side for lane in range(LANES)])
        shuffled = []
        for row in range(LANES):
            lanes = lower_lanes if row & side else upper_lanes
            shuffled.append(builder.shuffle_vector(rows[row & ~side], rows[row | side], lanes))
        rows = shuffled
        side *= 2
    return rows


@intrinsic
def _transpose_square(
    _typing: Any, source: Any, source_start: Any, target: Any, target_start: Any, slots: Any, first_sample: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, source_start, target, target_start, slots, first_sample = arguments
        source_type, _, target_type, _, slots_type, _ = signature.args

        def address(array_type: Any, array: Any, offset: Any) -> Any:
            return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])

        integer = source_start.type
        rows = []
        for row in range(LANES):
            offset = builder.add(source_start, integer(row * SLOT))
            rows.append(emit_load(builder, address(source_type, source, offset), _VECTOR))
        for row, value in enumerate(_emit_transposed(builder, rows)):
            slot = builder.load(address(slots_type, slots, builder.add(first_sample, integer(row))), typ=integer)
            emit_store(builder, address(target_type, target, builder.add(target_start, slot)), value)

    return types.void(source, types.intp, target, types.intp, slots, types.intp), emit
