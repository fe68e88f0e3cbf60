"""Numba types for vectors of float32, which LLVM maps onto AVX, AVX-512 or NEON registers. Most have 16 lanes.

Left to itself, LLVM will not vectorize a loop with as many loads and stores as a Winograd tile has.
Offsets count elements of a contiguous float32 array and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Any = extending.intrinsic  # its stubs do not know that callers leave out the first argument

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
ZERO = ir.Constant(_VECTOR, None)
MAY_FUSE = ("contract",)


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
    builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), _INT(0), _INT(2), _INT(1)])  # read, L2, data


def makers(count: int) -> tuple[Any, Any]:
    """`zeros` and `load` for vectors of `count` lanes. Arithmetic, `store` and `total` take any."""
    lanes = _LanesType(count)

    @intrinsic
    def zeros(_typing: Any) -> Any:
        return lanes(), lambda *_: lanes.vector(None)

    @intrinsic
    def load(_typing: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return emit_load(builder, _address(context, builder, signature, arguments), lanes.vector)

        return lanes(array, types.intp), emit

    return zeros, load


zeros, load = makers(LANES)


@intrinsic
def store(_typing: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_store(builder, _address(context, builder, signature, arguments), arguments[2])

    return types.void(array, types.intp, value), emit


@intrinsic
def total(_typing: Any, value: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.FloatType(), [ir.FloatType(), value.vector])
        name = f"llvm.vector.reduce.fadd.v{value.vector.count}f32"
        function = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(function, [ir.FloatType()(0), arguments[0]], fastmath=("reassoc",))

    return types.float32(value), emit


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    """Ask for a cache line ahead of time. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, _address(context, builder, signature, arguments))

    return types.void(array, types.intp), emit


@intrinsic
def where_positive(_typing: Any, gate: Any, value: Any) -> Any:
    """`value`, with 0 where `gate` <= 0. A NaN passes, as in `torch.relu`."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_unordered(">", arguments[0], ZERO), arguments[1], ZERO)

    return _lanes(_lanes, _lanes), emit


@intrinsic
def positive_bits(_typing: Any, value: Any) -> Any:
    """One bit for each lane that `where_positive` would let pass."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.fcmp_unordered(">", arguments[0], ZERO), ir.IntType(LANES))

    return types.uint16(_lanes), emit


@intrinsic
def where_set(_typing: Any, bits: Any, value: Any) -> Any:
    """`value`, with 0 in the lanes that have no bit."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.select(builder.bitcast(arguments[0], ir.VectorType(ir.IntType(1), LANES)), arguments[1], ZERO)

    return _lanes(types.uint16, _lanes), emit


def _define(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_typing: Any, left: Any, right: Any) -> Any:
        lanes = left if isinstance(left, _LanesType) else right

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = [
                value
                if given == lanes
                else emit_broadcast(builder, context.cast(builder, value, given, types.float32), lanes.vector)
                for value, given in zip(arguments, signature.args, strict=True)
            ]
            return getattr(builder, instruction)(*operands, flags=MAY_FUSE)

        return lanes(left, right), emit

    @overload(python_operator)
    def _for_lanes(left, right):  # type: ignore[no-untyped-def]  # Numba wants the signature of the lambda
        is_ours = isinstance(left, _LanesType) or isinstance(right, _LanesType)
        return (lambda left, right: apply(left, right)) if is_ours else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
