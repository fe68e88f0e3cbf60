"""Numba types for vectors of float32, which LLVM maps onto AVX, AVX-512 or NEON registers. Most have 16 lanes.

Left to itself, LLVM will not vectorize a loop with as many loads and stores as a Winograd tile has.
Offsets count elements of a contiguous float32 array and are not checked.

An intrinsic returns its signature, and a function that emits its LLVM instructions. Kernels call it without its first
argument: `load(array, offset)`, `store(array, offset, vector)`. Vectors also take +, - and *.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # Its stubs do not know that callers leave out the first argument.

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
ZERO = ir.Constant(_VECTOR, None)
MAY_FUSE = ("contract",)  # This flag lets LLVM join a multiplication and an addition into one instruction.


class _LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.vector = ir.VectorType(ir.FloatType(), count)
        super().__init__(name=f"Lanes{count}")


_lanes = _LanesType(LANES)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def emit_load(builder: Any, address: Any, vector: Any = _VECTOR) -> Any:
    return builder.load(builder.bitcast(address, vector.as_pointer()), align=4, typ=vector)


def emit_store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)


def emit_broadcast(builder: Any, number: Any, vector: Any = _VECTOR) -> Any:
    first = builder.insert_element(vector(None), number, _INT(0))
    return builder.shuffle_vector(first, vector(None), ir.VectorType(_INT, vector.count)(None))


def emit_prefetch(builder: Any, address: Any) -> None:
    function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    for_reading = _INT(0)
    into_second_level_cache = _INT(2)
    as_data = _INT(1)
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), for_reading, into_second_level_cache, as_data])


def define_zeros(count: int) -> Any:
    """`zeros()` for vectors of `count` lanes. Arithmetic, `store` and `total` take vectors of any length."""
    lanes = _LanesType(count)

    @intrinsic
    def zeros(_typing: Any) -> Any:
        return lanes(), lambda *_: lanes.vector(None)

    return zeros


def define_load(count: int) -> Any:
    """`load(array, offset)` for vectors of `count` lanes."""
    lanes = _LanesType(count)

    @intrinsic
    def load(_typing: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit_load(builder, _address(context, builder, signature, arguments), lanes.vector)

        return lanes(array, types.intp), emit

    return load


zeros = define_zeros(LANES)
load = define_load(LANES)


@intrinsic
def store(_typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_store(builder, _address(context, builder, signature, arguments), arguments[2])

    return types.void(array, types.intp, value), emit


@intrinsic
def total(_typing: Any, value: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.FloatType(), [ir.FloatType(), value.vector])
        name = f"llvm.vector.reduce.fadd.v{value.vector.count}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [ir.FloatType()(0), arguments[0]], fastmath=("reassoc",))

    return types.float32(value), emit


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    """Asks for a cache line ahead of time. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, _address(context, builder, signature, arguments))

    return types.void(array, types.intp), emit


@intrinsic
def relu(_typing: Any, value: Any) -> Any:
    """As in `torch.relu`, a NaN stays a NaN."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        is_positive = builder.fcmp_unordered(">", arguments[0], ZERO)
        return builder.select(is_positive, arguments[0], ZERO)

    return _lanes(_lanes), emit


@intrinsic
def positive_bits(_typing: Any, value: Any) -> Any:
    """One bit for each lane that `relu` would let pass."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered(">", arguments[0], ZERO), ir.IntType(LANES))

    return types.uint16(_lanes), emit


@intrinsic
def where_set(_typing: Any, bits: Any, value: Any) -> Any:
    """`value`, with 0 in the lanes that have no bit."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        is_set = builder.bitcast(arguments[0], ir.VectorType(ir.IntType(1), LANES))
        return builder.select(is_set, arguments[1], ZERO)

    return _lanes(types.uint16, _lanes), emit


def _define_operator(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    """Lets kernels use the operator on two vectors, or on a vector and a number."""

    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, _LanesType) else right

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = []
            for operand, operand_type in zip(arguments, signature.args, strict=True):
                if operand_type != lanes:
                    number = context.cast(builder, operand, operand_type, types.float32)
                    operand = emit_broadcast(builder, number, lanes.vector)
                operands.append(operand)
            return getattr(builder, instruction)(*operands, flags=MAY_FUSE)

        return lanes(left, right), emit

    # Numba wants this function to have the lambda's very signature, so it cannot be annotated.
    @overload(python_operator)
    def _for_lanes(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, _LanesType) or isinstance(right, _LanesType):
            return lambda left, right: apply(left, right)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
