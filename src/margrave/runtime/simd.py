"""Explicit vector instructions for compiled loops, where LLVM's own vectoriser falls short.

A vector holds `VECTOR_BYTES` of float32 or float64. It spans several registers, so one line of
arithmetic runs as several independent chains. Vectors take `+ - * /` with vectors or scalars, and
exist in compiled code only. Bounds are checked only under NUMBA_BOUNDSCHECK=1.

Callers omit an intrinsic's first parameter. Its annotations are the Numba types of their arguments.
"""

import math
from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import DTypeLike

from margrave.runtime.vector_type import (
    INT32,
    VECTOR_BYTES,
    Context,
    Typed,
    Values,
    Vector,
    broadcast,
    call_llvm,
    common_type,
    define_lanewise,
    element_pointer,
    emit_fma,
    emit_where,
    fold,
    vector_pointer,
)


def lane_count(dtype: DTypeLike) -> int:
    """Return how many numbers one vector holds. Compiled code calls `lanes` instead."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def padded(count: int, dtype: DTypeLike) -> int:
    """Round up to whole vectors."""
    return count + -count % lane_count(dtype)


# A panel is as many vectors as fill 256 bytes, which is enough to repay looking up one entry of a sparse row.
PANEL_VECTORS = 256 // VECTOR_BYTES


def panel_lanes(dtype: DTypeLike) -> int:
    return PANEL_VECTORS * lane_count(dtype)


def whole_panels(count: int, dtype: DTypeLike) -> int:
    """Round up to whole panels."""
    return count + -count % panel_lanes(dtype)


def fma(a: Vector | float, b: Vector | float, c: Vector | float) -> Vector:
    """a·b + c, fused where the processor can."""
    raise TypeError("Vectors exist in compiled code only.")


def where_greater(
    a: Vector | float, b: Vector | float, then: Vector | float, otherwise: Vector | float
) -> Vector:
    """`then` in the lanes where a > b, and `otherwise` in the rest, NaN included."""
    raise TypeError("Vectors exist in compiled code only.")


# Numba reads each typer's parameters, so they are spelt out.
define_lanewise(fma, emit_fma, lambda a, b, c: common_type(a, b, c))
define_lanewise(where_greater, emit_where, lambda a, b, then, otherwise: common_type(a, b, then, otherwise))


@intrinsic
def maximum(_: object, a: Vector, b: Vector | types.Number) -> Typed:
    """The larger in each lane of the vector `a` and the vector or scalar `b`; `b` where either is NaN."""

    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
        other = broadcast(context, builder, values[1], b, a)
        return emit_where(builder, values[0], other, values[0], other)

    return a(a, b), emit


@intrinsic
def lanes(_: object, array: types.Array) -> Typed:
    """The numbers in one vector of this array's type."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).count)


@intrinsic
def full(_: object, array: types.Array, value: types.Number) -> Typed:
    """A vector of this array's type with `value` in every lane."""
    vector = Vector(array.dtype)
    return vector(array, value), lambda context, builder, _, args: broadcast(
        context, builder, args[1], value, vector
    )


@intrinsic
def item(_: object, array: types.Array, offset: types.Integer) -> Typed:
    """`array.flat[offset]` of a C-ordered array, with no test for a negative offset."""

    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
        return builder.load(element_pointer(context, builder, array, values[0], values[1], 1))

    return array.dtype(array, types.intp), emit


def _loader(array: types.Array, vector: Vector) -> Typed:
    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
        value = builder.load(
            vector_pointer(context, builder, array, values[0], values[1], vector.count), align=1
        )
        return value if array.dtype == vector.dtype else builder.fpext(value, context.get_value_type(vector))

    return vector(array, types.intp), emit


@intrinsic
def load(_: object, array: types.Array, offset: types.Integer) -> Typed:
    """The vector that starts at `array.flat[offset]`, in a C-ordered array."""
    return _loader(array, Vector(array.dtype))


@intrinsic
def load16(_: object, array: types.Array, offset: types.Integer) -> Typed:
    """Like `load`, but exactly 16 numbers on every processor."""
    return _loader(array, Vector(array.dtype, 16))


@intrinsic
def load_wide(_: object, array: types.Array, offset: types.Integer) -> Typed:
    """Like `load`, but a float64 vector whether the array is float32 or float64."""
    return _loader(array, Vector(types.float64))


@intrinsic
def panel_zeros(_: object, array: types.Array) -> Typed:
    """A vector of this array's type that is a whole panel long."""
    vector = Vector(array.dtype, PANEL_VECTORS * Vector(array.dtype).count)
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load_like(_: object, array: types.Array, offset: types.Integer, vector: Vector) -> Typed:
    """Like `load`, but with the length and the type of `vector`."""
    return vector(array, types.intp, vector), _loader(array, vector)[1]


@intrinsic
def store(_: object, array: types.Array, offset: types.Integer, vector: Vector) -> "Typed | None":
    """Write a vector at `array.flat[offset]`, in a C-ordered array of the same type."""

    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> None:
        builder.store(
            values[2], vector_pointer(context, builder, array, values[0], values[1], vector.count), align=1
        )

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


SQUARE = 8  # The side of `copy_transposed`'s block. It divides every lane count.


@intrinsic
def copy_transposed(
    _: object,
    source: types.Array,
    rows: types.Array | types.NoneType,
    width: types.Integer,
    first: types.Integer,
    out: types.Array,
    at: types.Integer,
    stride: types.Integer,
) -> Typed:
    """out.flat[at + c·stride + r] = source.flat[rows[r]·width + first + c], for r and c under `SQUARE`.

    `rows` may be None, for 0, 1, 2 and so on. A float64 `out` also takes float32 and signed integers.
    """

    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> None:
        def address(
            array: types.Array, value: ir.Value, start: ir.Value, count: ir.Value, step: ir.Value
        ) -> ir.Value:
            offset = builder.add(start, builder.mul(count, step))
            return vector_pointer(context, builder, array, value, offset, SQUARE)

        order = starts = list(map(values[2].type, range(SQUARE)))
        if rows != types.none:
            numbers = element_pointer(context, builder, rows, values[1], order[0], SQUARE)
            starts = [builder.load(builder.gep(numbers, [r])) for r in order]
        lines = [builder.load(address(source, values[0], values[3], r, values[2]), align=1) for r in starts]
        if source.dtype != out.dtype:
            widen = builder.fpext if source.dtype == types.float32 else builder.sitofp
            lines = [widen(line, ir.VectorType(ir.DoubleType(), SQUARE)) for line in lines]
        mask = ir.VectorType(INT32, SQUARE)
        for bit in 1, 2, 4:  # Each round swaps one bit of the row's number with the same bit of the column's.
            low = mask([c + (SQUARE - bit) * bool(c & bit) for c in range(SQUARE)])
            high = mask([c + (SQUARE if c & bit else bit) for c in range(SQUARE)])
            lines = [
                builder.shuffle_vector(lines[r & ~bit], lines[r | bit], high if r & bit else low)
                for r in range(SQUARE)
            ]
        for c, line in zip(order, lines, strict=True):
            builder.store(line, address(out, values[4], values[5], c, values[6]), align=1)

    return types.void(source, rows, types.intp, types.intp, out, types.intp, types.intp), emit


@intrinsic
def prefetch(_: object, array: types.Array, offset: types.Integer) -> Typed:
    """Start to fetch `array.flat[offset]` into the cache. An offset out of range does no harm."""

    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> None:
        pointer = element_pointer(context, builder, array, values[0], values[1], 0)
        address = builder.bitcast(pointer, ir.IntType(8).as_pointer())
        hints = map(INT32, (0, 3, 1))  # It will be read, should stay in the nearest cache, and is data.
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, *hints)

    return types.void(array, types.intp), emit


# Numba needs a vector's length at compile time, so it is passed as the length of a tuple, called a span.
Span = tuple[float, ...]
LONGEST_SPAN = 32


def span_of(count: int) -> Span:
    """Return the shortest span that holds `count` float64 values, or the longest span if none does."""
    return (0.0,) * (2 if count <= 2 else 4 if count <= 4 else min(count + -count % 8, LONGEST_SPAN))


@intrinsic
def span_zeros(_: object, span: types.UniTuple) -> Typed:
    """A float64 vector as long as `span`."""
    vector = Vector(types.float64, len(span))
    return vector(span), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load_span(_: object, array: types.Array, offset: types.Integer, span: types.UniTuple) -> Typed:
    """Like `load`, but a vector as long as `span`."""
    vector = Vector(array.dtype, len(span))
    return vector(array, types.intp, span), _loader(array, vector)[1]


def _reduction(combine: Callable[..., ir.Value]) -> Callable[[Vector], float]:
    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
        return fold(builder, values[0], combine)

    reduce: Callable[[Vector], float] = intrinsic(lambda _, vector: (vector.dtype(vector), emit))
    return reduce


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(lambda builder, a, b: emit_where(builder, a, b, a, b))


# `track_best` and `best_position` find an argmax in one pass. Positive floats sort like their bit patterns,
# so each score's lowest bits are replaced by its position, and the largest integer then carries both.
POSITIONS = 4096


def _as_integers(builder: ir.IRBuilder, value: ir.Value, vector: Vector) -> ir.Value:
    return builder.bitcast(value, ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count))


def _larger_integers(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


@intrinsic
def track_best(_: object, best: Vector, scores: Vector, first: types.Integer) -> Typed:
    """Update `best`, which starts as zeros, with the scores from `first` on, a multiple of the lanes."""

    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
        old, new = (_as_integers(builder, value, best) for value in values[:2])
        base = broadcast(
            context, builder, values[2], types.intp, Vector(types.Integer.from_bitwidth(best.dtype.bitwidth))
        )
        places = builder.or_(base, new.type([*range(best.count)]))
        new = builder.or_(builder.and_(new, new.type([-POSITIONS] * best.count)), places)
        return builder.bitcast(_larger_integers(builder, old, new), values[0].type)

    return best(best, scores, types.intp), emit


@intrinsic
def best_position(_: object, best: Vector) -> Typed:
    """The position of a score within 1 part in 2,000 of the highest, or -1 if none was positive."""

    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
        key = fold(builder, _as_integers(builder, values[0], best), _larger_integers)
        is_positive = builder.icmp_signed(">=", key, key.type(POSITIONS))
        position = builder.select(is_positive, builder.and_(key, key.type(POSITIONS - 1)), key.type(-1))
        return context.cast(builder, position, types.Integer.from_bitwidth(key.type.width), types.intp)

    return types.intp(best), emit


def _exp2_series(terms: int) -> np.ndarray:
    """Coefficients, lowest first, of q in 2ʳ ≈ 1 + r·q(r) on |r| ≤ ½, by Chebyshev economisation."""
    series = np.array([math.log(2) ** power / math.factorial(power) for power in range(1, terms + 5)])
    while len(series) > terms:
        chebyshev = np.polynomial.chebyshev.cheb2poly(np.eye(len(series))[-1]) * 2.0 ** np.arange(len(series))
        series = (series - chebyshev * series[-1] / chebyshev[-1])[:-1]
    return series


@intrinsic
def exp2(_: object, vector: Vector, factor: types.Number) -> Typed:
    """2ˣ for x = vector·factor, to within a unit in the last place.

    NaN, and x near underflow or below it, give 0. x must be too small to overflow.
    """
    info = np.finfo(str(vector.dtype))
    series = _exp2_series(6 if info.bits == 32 else 11)
    # 2ˣ = 2ⁿ·2ʳ with n = round(x). Adding `magic` rounds x and leaves n in the low bits.
    magic = 1.5 * 2.0**info.nmant
    # Results stay far enough above the subnormals, which are slow, for their products to do so too.
    lowest = info.minexp + 2 * info.nmant

    def emit(context: Context, builder: ir.IRBuilder, _: object, values: Values) -> ir.Value:
        operand, scale = values[0], broadcast(context, builder, values[1], factor, vector)
        integers = ir.VectorType(ir.IntType(info.bits), vector.count)

        def constant(value: float) -> ir.Value:
            return operand.type([float(value)] * vector.count)

        shifted = emit_fma(builder, operand, scale, constant(magic))
        r = emit_fma(builder, operand, scale, builder.fsub(constant(magic), shifted))
        result = constant(series[-1])
        for coefficient in [*series[-2::-1], 1]:
            result = emit_fma(builder, result, r, constant(coefficient))
        n = builder.shl(builder.bitcast(shifted, integers), integers([int(info.nmant)] * vector.count))
        result = builder.bitcast(builder.add(builder.bitcast(result, integers), n), operand.type)
        return emit_where(builder, shifted, constant(magic + lowest), result, constant(0))

    return vector(vector, factor), emit


def aligned_empty(size: int, dtype: DTypeLike) -> np.ndarray:
    """Return a flat array that starts on a cache line, because a load across two lines costs double."""
    itemsize = np.dtype(dtype).itemsize
    spare = np.empty(size + 64 // itemsize, dtype)
    start = -spare.ctypes.data % 64 // itemsize
    return spare[start : start + size]
