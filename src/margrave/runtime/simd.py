"""An explicit vector type for compiled loops, where LLVM's own vectoriser falls short.

A vector holds `VECTOR_BYTES` of float32 or float64. It spans several registers, so one line of
arithmetic runs as several independent chains. Vectors take `+ - * /` with vectors or scalars, and
exist in compiled code only. Nothing here checks bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _vector_bytes() -> int:
    """Size a vector so that six accumulators and one operand fit in the register file."""
    features = config.CPU_FEATURES
    if features is None:
        features = binding.get_host_cpu_features().flatten()
    return 256 if "+avx512f" in features else 64


VECTOR_BYTES = _vector_bytes()


def lane_count(dtype: Any) -> int:
    """The numbers in one vector; `lanes` is the same in compiled code."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def padded(count: int, dtype: Any) -> int:
    """Round up to whole vectors."""
    return count + -count % lane_count(dtype)


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int = 0) -> None:
        self.dtype = dtype
        self.count = count or VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def _spread(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    """Return a vector as it is, and a scalar in every lane."""
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(
        empty, context.cast(builder, value, source, vector.dtype), ir.IntType(32)(0)
    )
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), vector.count)(None))


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    """Call the LLVM intrinsic `name` for the vector type of the last operand."""
    vector = operands[-1].type
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), operands)


def _lanewise(key: Any, emit: Callable[..., Any], typer: Callable[..., Any]) -> None:
    """Teach Numba that `key` maps vectors, with scalars among them, to a vector."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *pair, signature.return_type) for pair in pairs))

    type_callable(key)(lambda _: typer)
    if typer is _type_of_two:
        for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(key, *operands)(lower)
    else:
        lower_builtin(key, types.VarArg(types.Any))(lower)


def _common_type(*operands: Any) -> Vector | None:
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def _type_of_two(a: Any, b: Any) -> Vector | None:
    return _common_type(a, b)


def fma(a: Any, b: Any, c: Any) -> Any:
    """a·b + c, fused where the processor can."""
    raise TypeError("Vectors exist in compiled code only.")


def where_greater(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, and `otherwise` in the rest, NaN included."""
    raise TypeError("Vectors exist in compiled code only.")


def _emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, "fmuladd", a.type, a, b, c)


def _emit_where(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


_lanewise(operator.add, ir.IRBuilder.fadd, _type_of_two)
_lanewise(operator.sub, ir.IRBuilder.fsub, _type_of_two)
_lanewise(operator.mul, ir.IRBuilder.fmul, _type_of_two)
_lanewise(operator.truediv, ir.IRBuilder.fdiv, _type_of_two)
_lanewise(fma, _emit_fma, lambda a, b, c: _common_type(a, b, c))
_lanewise(where_greater, _emit_where, lambda a, b, then, otherwise: _common_type(a, b, then, otherwise))


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger in each lane of the vector `a` and the vector or scalar `b`; `b` where either is NaN."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        other = _spread(context, builder, values[1], b, a)
        return _emit_where(builder, values[0], other, values[0], other)

    return a(a, b), emit


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """The numbers in one vector of this array's type."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, Vector(array.dtype).count)


@intrinsic
def full(_: Any, array: Any, value: Any) -> Any:
    """A vector of this array's type with `value` in every lane."""
    vector = Vector(array.dtype)
    return vector(array, value), lambda context, builder, _, args: _spread(
        context, builder, args[1], value, vector
    )


def _address(context: Any, builder: Any, array: Any, values: Any, count: int) -> Any:
    data = context.make_array(array)(context, builder, values[0]).data
    pointer = ir.VectorType(context.get_value_type(array.dtype), count).as_pointer()
    return builder.bitcast(builder.gep(data, [values[1]]), pointer)


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """`array.flat[offset]` of a C-ordered array, with no test for a negative offset."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(
            builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        )

    return array.dtype(array, types.intp), emit


def _loader(array: Any, vector: Vector) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value = builder.load(_address(context, builder, array, values, vector.count), align=1)
        return value if array.dtype == vector.dtype else builder.fpext(value, context.get_value_type(vector))

    return vector(array, types.intp), emit


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at `array.flat[offset]`, in a C-ordered array."""
    return _loader(array, Vector(array.dtype))


@intrinsic
def load16(_: Any, array: Any, offset: Any) -> Any:
    """Like `load`, but exactly 16 numbers on every processor."""
    return _loader(array, Vector(array.dtype, 16))


@intrinsic
def load_wide(_: Any, array: Any, offset: Any) -> Any:
    """Like `load`, but a float64 vector whether the array is float32 or float64."""
    return _loader(array, Vector(types.float64))


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at `array.flat[offset]`, in a C-ordered array of the same type."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, values, vector.count), align=1)

    return (types.void(array, types.intp, vector), emit) if array.dtype == vector.dtype else None


SQUARE = 8  # The side of `copy_transposed`'s block. It divides every lane count.


@intrinsic
def copy_transposed(
    _: Any, source: Any, rows: Any, width: Any, first: Any, out: Any, at: Any, stride: Any
) -> Any:
    """out.flat[at + c·stride + r] = source.flat[rows[r]·width + first + c], for r and c under `SQUARE`.

    `rows` may be None, for 0, 1, 2 and so on. A float64 `out` also takes float32 and signed integers.
    """

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def address(array: Any, value: Any, start: Any, count: Any, step: Any) -> Any:
            offset = builder.add(start, builder.mul(count, step))
            return _address(context, builder, array, (value, offset), SQUARE)

        order = starts = list(map(values[2].type, range(SQUARE)))
        if rows != types.none:
            numbers = context.make_array(rows)(context, builder, values[1]).data
            starts = [builder.load(builder.gep(numbers, [r])) for r in order]
        lines = [builder.load(address(source, values[0], values[3], r, values[2]), align=1) for r in starts]
        if source.dtype != out.dtype:
            widen = builder.fpext if source.dtype == types.float32 else builder.sitofp
            lines = [widen(line, ir.VectorType(ir.DoubleType(), SQUARE)) for line in lines]
        mask = ir.VectorType(ir.IntType(32), SQUARE)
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
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to fetch `array.flat[offset]` into the cache. An offset out of range does no harm."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, values, 1), cgutils.voidptr_t)
        operands = [address, *map(cgutils.int32_t, (0, 3, 1))]  # To read, to keep near, and as data.
        signature = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), operands)

    return types.void(array, types.intp), emit


# A span is a tuple of zeros. Its length, which is compiled in, is that of a vector that the caller chooses.
Span = tuple[float, ...]
LONGEST_SPAN = 32


def span_of(count: int) -> Span:
    """The span that best holds `count` float64 values, or a part of them."""
    return (0.0,) * (2 if count <= 2 else 4 if count <= 4 else min(count + -count % 8, LONGEST_SPAN))


@intrinsic
def span_zeros(_: Any, span: Any) -> Any:
    """A float64 vector as long as `span`."""
    vector = Vector(types.float64, len(span))
    return vector(span), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def load_span(_: Any, array: Any, offset: Any, span: Any) -> Any:
    """Like `load`, but a vector as long as `span`."""
    vector = Vector(array.dtype, len(span))
    return vector(array, types.intp, span), _loader(array, vector)[1]


def _fold(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    """Combine a vector's halves until one number is left."""
    while (half := value.type.count // 2) > 0:
        mask = ir.VectorType(ir.IntType(32), half)
        halves = (builder.shuffle_vector(value, value, mask([*range(at, at + half)])) for at in (0, half))
        value = combine(builder, *halves)
    return builder.extract_element(value, ir.IntType(32)(0))


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return _fold(builder, values[0], combine)

    return intrinsic(lambda _, vector: (vector.dtype(vector), emit))


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(lambda builder, a, b: _emit_where(builder, a, b, a, b))


# An argmax in one pass: positive floats order as their bits do, and a position takes the lowest of those.
POSITIONS = 4096


def _as_integers(builder: Any, value: Any, vector: Vector) -> Any:
    return builder.bitcast(value, ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count))


def _larger_integers(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


@intrinsic
def track_best(_: Any, best: Any, scores: Any, first: Any) -> Any:
    """Update `best`, which starts as zeros, with the scores from `first` on, a multiple of the lanes."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        old, new = (_as_integers(builder, value, best) for value in values[:2])
        base = _spread(
            context, builder, values[2], types.intp, Vector(types.Integer.from_bitwidth(best.dtype.bitwidth))
        )
        places = builder.or_(base, new.type([*range(best.count)]))
        new = builder.or_(builder.and_(new, new.type([-POSITIONS] * best.count)), places)
        return builder.bitcast(_larger_integers(builder, old, new), values[0].type)

    return best(best, scores, types.intp), emit


@intrinsic
def best_position(_: Any, best: Any) -> Any:
    """Where the highest score was, to a part in 2,000 of it at worst, or -1 if none was positive."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        key = _fold(builder, _as_integers(builder, values[0], best), _larger_integers)
        is_positive = builder.icmp_signed(">=", key, key.type(POSITIONS))
        position = builder.select(is_positive, builder.and_(key, key.type(POSITIONS - 1)), key.type(-1))
        return context.cast(builder, position, types.Integer.from_bitwidth(key.type.width), types.intp)

    return types.intp(best), emit


def _exp2_series(terms: int) -> np.ndarray:
    """Coefficients, lowest first, of q in 2ʳ ≈ 1 + r·q(r) on |r| ≤ ½: the Taylor series, economised."""
    series = np.array([math.log(2) ** power / math.factorial(power) for power in range(1, terms + 5)])
    while len(series) > terms:
        chebyshev = np.polynomial.chebyshev.cheb2poly(np.eye(len(series))[-1]) * 2.0 ** np.arange(len(series))
        series = (series - chebyshev * series[-1] / chebyshev[-1])[:-1]
    return series


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """2ˣ to within a unit in the last place. NaN, and x near underflow or below it, give 0."""
    info = np.finfo(str(vector.dtype))
    series = _exp2_series(6 if info.bits == 32 else 11)
    # 2ˣ = 2ⁿ·2ʳ with n = round(x). Adding `magic` rounds x and leaves n's biased exponent in the low bits.
    magic = 1.5 * 2.0**info.nmant + (info.maxexp - 1)
    # Results stay far enough above the subnormals, which are slow, for their products to do so too.
    lowest = info.minexp + 2 * info.nmant

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        (x,) = values
        integers = ir.VectorType(ir.IntType(info.bits), vector.count)

        def constant(value: float) -> Any:
            return x.type([float(value)] * vector.count)

        capped = _emit_where(builder, x, constant(info.maxexp), constant(info.maxexp), x)
        shifted = builder.fadd(capped, constant(magic))
        r = builder.fsub(capped, builder.fsub(shifted, constant(magic)))
        result = constant(series[-1])
        for coefficient in [*series[-2::-1], 1]:
            result = _emit_fma(builder, result, r, constant(coefficient))
        power = builder.shl(builder.bitcast(shifted, integers), integers([int(info.nmant)] * vector.count))
        result = builder.fmul(result, builder.bitcast(power, x.type))
        return _emit_where(builder, x, constant(lowest), result, constant(0))

    return vector(vector), emit


def aligned_empty(size: int, dtype: Any) -> np.ndarray:
    """A flat array that starts on a cache line: a load that straddles two costs double."""
    itemsize = np.dtype(dtype).itemsize
    spare = np.empty(size + 64 // itemsize, dtype)
    start = -spare.ctypes.data % 64 // itemsize
    return spare[start : start + size]
