"""A row of an array as one SIMD value, for numba kernels.

A row is a single number if the array has one axis. With two axes it is one cache line: 16 float32
or 8 float64 numbers. With three it is half a line, as in float32 of shape (rows, 2, 4).

Numba does not keep so short a loop in a vector register by itself, and offers no prefetch, and a
sparse product spends nearly all its time waiting for rows.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from foregraph.arrays import Floats

LINE_BYTES = 64
# An intrinsic's first parameter is numba's own, which callers leave out and a type checker cannot.
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic


def empty_rows(rows: int, dtype: DTypeLike, *, wide: bool) -> Floats:
    """An array that the kernels can take. Each wide row lies within one cache line."""
    if not wide:
        return np.empty(rows, dtype)
    memory = np.empty((rows + 1) * LINE_BYTES, np.uint8)
    start = -memory.ctypes.data % LINE_BYTES
    return memory[start : start + rows * LINE_BYTES].view(dtype).reshape(rows, -1)


class _Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"SimdVector({dtype}, {count})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _row_type(array: Any) -> _Vector:
    line = 8 * LINE_BYTES // array.dtype.bitwidth
    return _Vector(array.dtype, 1 if array.ndim == 1 else line // (array.ndim - 1))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """A pointer to row args[1] of the contiguous array args[0]."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    rows = builder.bitcast(data, context.get_value_type(_row_type(signature.args[0])).as_pointer())
    return builder.gep(rows, [args[1]])


@_intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _row_type(array)(array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, _row_type(array)), emit


@_intrinsic
def prefetch(_: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_close, is_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [pointer, for_reading, keep_close, is_data])

    return types.void(array, types.intp), emit


@_intrinsic
def _broadcast(_: Any, value: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if value == like:
            return args[0]
        scalar = context.cast(builder, args[0], value, like.dtype)
        vector = ir.Constant(args[1].type, ir.Undefined)
        for lane in range(like.count):
            vector = builder.insert_element(vector, scalar, cgutils.int32_t(lane))
        return vector

    return like(value, like), emit


def _define(operation: Any, instruction: str) -> None:
    """Give rows an arithmetic operator, whose left side may be a plain number."""

    @_intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return right(left, right), emit

    @overload(operation)
    def resolve(left, right):  # type: ignore[no-untyped-def]  # must match the lambda's signature
        if isinstance(right, _Vector):
            return lambda left, right: apply(_broadcast(left, right), right)
        return None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
