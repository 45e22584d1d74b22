"""What the Bayes loops need beyond `runtime.simd`: short vectors, transposition and prefetching.

Nothing here checks bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from margrave.runtime.simd import Vector, lane_count

# The side of the square that `transpose` turns: the float64 values in one register.
SIDE = 8 if lane_count(np.float64) > 8 else 4
# The longest span, since a longer one adds no speed. A table needs this much room after it.
OVERRUN = 32

Span = tuple[float, ...]


def span_of(count: int) -> Span:
    """Zeros, as many as the vector that best holds `count` values. A tuple's length is compiled in."""
    return (0.0,) * (2 if count <= 2 else 4 if count <= 4 else min(count + -count % 8, OVERRUN))


def _pointer(context: Any, builder: Any, kind: Any, place: Any, count: int) -> Any:
    """To a vector in an array of type `kind`. `place` is the array and a flat offset."""
    array, offset = place
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(kind.dtype), count)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


@intrinsic
def span_zeros(_: Any, span: Any) -> Any:
    """A float64 vector as long as `span`."""
    vector = Vector(types.float64, len(span))
    return vector(span), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load_span(_: Any, span: Any, array: Any, offset: Any) -> Any:
    """`load`, of as many values as `span` has."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values[1:], len(span)), align=1)

    return Vector(array.dtype, len(span))(span, array, types.intp), emit


@intrinsic
def transpose(_: Any, source: Any, at: Any, step: Any, target: Any, to: Any, to_step: Any) -> Any:
    """target[to + j·to_step + i] = source[at + i·step + j] for i and j below `SIDE`, by flat offsets.

    The source is float64, float32 or a signed integer type, and the target float64.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def pointer(kind: Any, layout: Any, row: int) -> Any:
            array, first, stride = layout
            offset = builder.add(first, builder.mul(stride, stride.type(row)))
            return _pointer(context, builder, kind, (array, offset), SIDE)

        rows = [builder.load(pointer(source, values[:3], i), align=1) for i in range(SIDE)]
        if source.dtype != types.float64:
            widen = builder.fpext if source.dtype == types.float32 else builder.sitofp
            rows = [widen(row, ir.VectorType(ir.DoubleType(), SIDE)) for row in rows]
        mask = ir.VectorType(ir.IntType(32), SIDE)
        # Each round swaps one bit of the row's number with the same bit of the column's.
        for bit in (1 << power for power in range(SIDE.bit_length() - 1)):
            low = mask([j + (SIDE - bit) * bool(j & bit) for j in range(SIDE)])
            high = mask([j + (SIDE if j & bit else bit) for j in range(SIDE)])
            rows = [
                builder.shuffle_vector(rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(SIDE)
            ]
        for j, row in enumerate(rows):
            builder.store(row, pointer(target, values[3:], j), align=1)

    return types.void(source, types.intp, types.intp, target, types.intp, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch `array.flat[offset]` into the cache. An offset out of range does no harm."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = builder.bitcast(_pointer(context, builder, array, values, 1), cgutils.voidptr_t)
        flags = list(map(cgutils.int32_t, (0, 3, 1)))  # To read, to keep near, and as data.
        signature = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        builder.call(
            cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), [address, *flags]
        )

    return types.void(array, types.intp), emit
