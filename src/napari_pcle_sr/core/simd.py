"""A vector of 16 float32 for Numba kernels, with `+`, `-` and `*`.

Numba vectorises loops, but cannot keep a block of sums in registers across one. LLVM maps this
type to the registers of any processor: one with AVX-512, two with AVX2, and four with NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

LANE_COUNT = 16
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_LLVM_PAIR = ir.VectorType(ir.FloatType(), 2)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANE_COUNT}")


_VECTOR = _VectorType()
register_model(_VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_VECTOR)  # type: ignore[no-untyped-call]
)


def _get_vector_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of `array[index]`, for arguments that start with those two."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _LLVM_VECTOR.as_pointer())


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    undefined = _LLVM_VECTOR(ir.Undefined)
    first_lane = builder.insert_element(undefined, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(
        first_lane, undefined, ir.VectorType(ir.IntType(32), LANE_COUNT)(None)
    )


def _define_load(_: Any, array: Any, index: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = _get_vector_pointer(context, builder, signature, arguments)
        return builder.load(pointer, align=4, typ=_LLVM_VECTOR)

    return _VECTOR(array, types.intp), emit_code


def _define_store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = _get_vector_pointer(context, builder, signature, arguments)
        builder.store(arguments[2], pointer, align=4)

    return types.void(array, types.intp, _VECTOR), emit_code


def _define_pair_copy(_: Any, source: Any, start: Any, target: Any, index: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = []
        for kind, array, offset in zip(
            signature.args[::2], arguments[::2], arguments[1::2], strict=True
        ):
            data = context.make_array(kind)(context, builder, array).data
            pointers.append(builder.bitcast(builder.gep(data, [offset]), _LLVM_PAIR.as_pointer()))
        builder.store(builder.load(pointers[0], align=4, typ=_LLVM_PAIR), pointers[1], align=4)

    return types.void(source, types.intp, target, types.intp), emit_code


def _define_broadcast(_: Any, scalar: Any) -> Any:
    return _VECTOR(types.float32), lambda _, builder, __, values: _emit_broadcast(builder, *values)


def _define_maximum(_: Any, first: Any, second: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _VECTOR(_VECTOR, _VECTOR), emit_code


def _overload_operator(function: Callable[..., Any], instruction: str) -> None:
    def define_operator(_: Any, first: Any, second: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return _VECTOR(_VECTOR, _VECTOR), emit_code

    apply_operator: Any = intrinsic(define_operator)

    def select_implementation(first: Any, second: Any) -> Any:
        def compute_result(first: Any, second: Any) -> Any:
            return apply_operator(first, second)

        return compute_result if first == second == _VECTOR else None

    overload(function)(select_implementation)


# Arrays must be contiguous float32, and an index is an unchecked offset from their first value.
load_vector: Callable[..., Any] = intrinsic(_define_load)  # (array, index)
store_vector: Callable[..., None] = intrinsic(_define_store)  # (array, index, vector)
copy_pair: Callable[..., None] = intrinsic(_define_pair_copy)  # (source, index, target, index)
broadcast_scalar: Callable[..., Any] = intrinsic(_define_broadcast)  # (scalar)
take_maximum: Callable[..., Any] = intrinsic(_define_maximum)  # (first, second); NaN gives second
_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
