"""The Numba type behind `simd.py`, and the LLVM instructions that its operations share.

A Numba intrinsic has two stages. It is first called with its arguments' types, and returns a signature
and an emitter. The emitter is later called with the arguments' LLVM values, and writes instructions.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

from llvmlite import binding, ir
from numba import config, types
from numba.extending import lower_builtin, models, register_model, type_callable

if TYPE_CHECKING:
    from numba.core.base import BaseContext
    from numba.core.datamodel import DataModelManager
    from numba.core.typing import Signature

Context: TypeAlias = "BaseContext"
Values: TypeAlias = Sequence[ir.Value]
Emitter: TypeAlias = "Callable[[BaseContext, ir.IRBuilder, Signature, Values], ir.Value | None]"
Typed: TypeAlias = "tuple[Signature, Emitter]"

INT32 = ir.IntType(32)


def _vector_bytes() -> int:
    """Size a vector so that six accumulators and one operand fit in the register file."""
    features = config.CPU_FEATURES
    if features is None:
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list the features on every system.
            features = ""
    return 256 if "+avx512f" in features else 64


VECTOR_BYTES = _vector_bytes()


class Vector(types.Type):
    """The type of `count` numbers that are operated on together. By default they fill `VECTOR_BYTES`."""

    def __init__(self, dtype: types.Number, count: int = 0) -> None:
        self.dtype = dtype
        self.count = count or VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.count))


def broadcast(
    context: Context, builder: ir.IRBuilder, value: ir.Value, source: types.Type, vector: Vector
) -> ir.Value:
    """Copy a scalar of type `source` to every lane. A vector is returned as it is."""
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, vector.dtype), INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(INT32, vector.count)(None))


def element_pointer(
    context: Context, builder: ir.IRBuilder, array: types.Array, value: ir.Value, offset: ir.Value, count: int
) -> ir.Value:
    """Point at `array.flat[offset]`, in order to read or write `count` numbers from there.

    With NUMBA_BOUNDSCHECK=1, the code raises `IndexError` unless all those numbers are in the array.
    """
    fields = context.make_array(array)(context, builder, value)
    if config.BOUNDSCHECK and count:
        is_before = builder.icmp_signed("<", offset, offset.type(0))
        is_after = builder.icmp_signed(">", offset, builder.sub(fields.nitems, offset.type(count)))
        with builder.if_then(builder.or_(is_before, is_after), likely=False):
            message = f"{count} numbers of an {array} are out of bounds"
            context.call_conv.return_user_exc(builder, IndexError, (message,))
    return builder.gep(fields.data, [offset])


def vector_pointer(
    context: Context, builder: ir.IRBuilder, array: types.Array, value: ir.Value, offset: ir.Value, count: int
) -> ir.Value:
    """Like `element_pointer`, but point at a vector of `count` numbers."""
    pointer = ir.VectorType(context.get_value_type(array.dtype), count).as_pointer()
    return builder.bitcast(element_pointer(context, builder, array, value, offset, count), pointer)


def call_llvm(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    """Call one of LLVM's built-in functions by its full name."""
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), operands)


def emit_fma(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return call_llvm(builder, f"llvm.fmuladd.v{a.type.count}{a.type.element.intrinsic_name}", a.type, a, b, c)


def emit_where(
    builder: ir.IRBuilder, a: ir.Value, b: ir.Value, then: ir.Value, otherwise: ir.Value
) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)


def fold(builder: ir.IRBuilder, value: ir.Value, combine: Callable[..., ir.Value]) -> ir.Value:
    """Combine a vector's halves until one number is left."""
    while (half := value.type.count // 2) > 0:
        mask = ir.VectorType(INT32, half)
        halves = (builder.shuffle_vector(value, value, mask([*range(at, at + half)])) for at in (0, half))
        value = combine(builder, *halves)
    return builder.extract_element(value, INT32(0))


def common_type(*operands: types.Type) -> Vector | None:
    """Return the one vector type among the operands. None tells Numba that the call is not ours."""
    vectors = {operand for operand in operands if isinstance(operand, Vector)}
    return vectors.pop() if len(vectors) == 1 else None


def define_lanewise(
    function: Callable[..., object],
    emit: Callable[..., ir.Value],
    typer: Callable[..., Vector | None],
    *forms: tuple[object, ...],
) -> None:
    """Teach Numba that `function` maps vectors, with scalars among them, to a vector.

    `forms` are the classes of operand types to claim. Without them, every call of `function` is claimed.
    """

    def lower(context: Context, builder: ir.IRBuilder, signature: Signature, values: Values) -> ir.Value:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(broadcast(context, builder, *pair, signature.return_type) for pair in pairs))

    type_callable(function)(lambda _: typer)
    for operands in forms or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *operands)(lower)


for _operator, _instruction in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
):
    _forms = (Vector, Vector), (Vector, types.Number), (types.Number, Vector)
    define_lanewise(_operator, _instruction, lambda a, b: common_type(a, b), *_forms)
