"""SIMD values for kernels: `WIDTH` lanes of words, floats or doubles, with Python's operators.

They are LLVM vector types, which compile for any CPU.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gwasel.core.jit import cpu_features

WIDTH = 16 if "avx512f" in cpu_features() else 8

Lanes = Any
"""A vector inside a kernel. It has no Python counterpart."""

_INT = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"lanes({element})")


_WORDS, _FLOATS, _DOUBLES = map(_LanesType, (types.uint32, types.float32, types.float64))


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _broadcast(context: Any, builder: Any, value: Any, source: Any, kind: _LanesType) -> Any:
    if source == kind:
        return value
    empty = context.get_value_type(kind)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, kind.element), _INT(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT, WIDTH)(None))


def _define(function: Any, kind: _LanesType, build: Callable[..., Any]) -> None:
    """Give a two-argument function a meaning for vectors; a scalar on either side is broadcast."""

    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda left, right: kind if kind in (left, right) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return build(builder, *(_broadcast(context, builder, *pair, kind) for pair in pairs))

    for operands in ((kind, kind), (kind, types.Number), (types.Number, kind), (kind, types.Boolean)):
        lower_builtin(function, *operands)(lower)


def _float_operation(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def lesser(left: Lanes, right: Lanes) -> Lanes:
    """The smaller value in each lane."""


def greater(left: Lanes, right: Lanes) -> Lanes:
    """The larger value in each lane."""


_define(operator.and_, _WORDS, ir.IRBuilder.and_)
_define(operator.or_, _WORDS, ir.IRBuilder.or_)
_define(operator.xor, _WORDS, ir.IRBuilder.xor)
_define(operator.lshift, _WORDS, ir.IRBuilder.shl)
_define(operator.rshift, _WORDS, ir.IRBuilder.lshr)
_define(operator.add, _WORDS, ir.IRBuilder.add)
_define(operator.add, _FLOATS, _float_operation("fadd"))
_define(operator.add, _DOUBLES, _float_operation("fadd"))
_define(operator.mul, _DOUBLES, _float_operation("fmul"))
_define(operator.sub, _FLOATS, _float_operation("fsub"))
_define(operator.mul, _FLOATS, _float_operation("fmul"))
_define(lesser, _FLOATS, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define(greater, _FLOATS, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array, offset = signature.args[:2]
    data = context.make_array(array)(context, builder, args[0]).data
    element = builder.gep(data, [context.cast(builder, args[1], offset, types.intp)], inbounds=True)
    return builder.bitcast(element, context.get_value_type(_LanesType(array.dtype)).as_pointer())


def _load(context: Any, array: Any, offset: Any) -> Any:
    """The vector that starts at a flat offset of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4)

    return _LanesType(array.dtype)(array, types.intp), build


def _store(context: Any, array: Any, offset: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, value), build


def _masked(context: Any, builder: Any, signature: Any, args: Any, action: str) -> tuple[str, Any, Any]:
    """The name, address and mask with which to load or store the first `args[-1]` lanes."""
    places = ir.VectorType(_INT, WIDTH)(list(range(WIDTH)))
    mask = builder.icmp_signed("<", places, _broadcast(context, builder, args[-1], types.intp, _WORDS))
    return f"llvm.masked.{action}.v{WIDTH}f64.p0", _address(context, builder, signature, args), mask


def _load_first(context: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to `count` doubles, and then zeros."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name, address, mask = _masked(context, builder, signature, args, "load")
        zeros = context.get_value_type(_DOUBLES)(None)
        return _call(builder, name, address, _INT(8), mask, zeros, returns=zeros.type)

    return _DOUBLES(array, types.intp, types.intp), build


def _store_first(context: Any, array: Any, offset: Any, value: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        name, address, mask = _masked(context, builder, signature, args, "store")
        _call(builder, name, args[2], address, _INT(8), mask, returns=ir.VoidType())

    return types.void(array, types.intp, _DOUBLES, types.intp), build


def _filled(kind: _LanesType) -> Any:
    def filled(context: Any, value: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _broadcast(context, builder, args[0], kind.element, kind)

        return kind(kind.element), build

    return intrinsic(filled)


def _call(builder: Any, name: str, *args: Any, returns: Any = None) -> Any:
    kind = ir.FunctionType(args[0].type if returns is None else returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _to_floats(context: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], context.get_value_type(_FLOATS))

    return _FLOATS(_WORDS), build


def _lane_sum(context: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,), add = args, builder.add if value == _WORDS else builder.fadd
        while (half := x.type.count // 2) > 0:
            parts = (ir.VectorType(_INT, half)(list(range(at, at + half))) for at in (0, half))
            x = add(*(builder.shuffle_vector(x, x, part) for part in parts))
        return builder.extract_element(x, _INT(0))

    return value.element(value), build


def _reciprocal(context: Any, value: Any) -> Any:
    """1 / value, to a relative error of 0.0004."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        (x,) = args
        if WIDTH == 16:
            return _call(builder, "llvm.x86.avx512.rcp14.ps.512", x, x, ir.IntType(16)(-1))
        if "avx" in cpu_features():
            return _call(builder, "llvm.x86.avx.rcp.ps.256", x)
        return builder.fdiv(x.type([1.0] * WIDTH), x)

    return _FLOATS(_FLOATS), build


def _not_below(context: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which left >= right, or either is NaN."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered(">=", *args), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_FLOATS, _FLOATS), build


def _full_adder(context: Any, first: Any, second: Any, third: Any) -> Any:
    """The carry and the sum of three bits, in every bit position."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c = args
        if WIDTH == 16:  # LLVM finds three instructions where these two do
            name = "llvm.x86.avx512.pternlog.d.512"
            carry, total = (_call(builder, name, a, b, c, _INT(table)) for table in (0xE8, 0x96))
        else:
            odd = builder.xor(b, c)
            carry = builder.or_(builder.and_(b, c), builder.and_(odd, a))
            total = builder.xor(odd, a)
        return context.make_tuple(builder, signature.return_type, [carry, total])

    return types.UniTuple(_WORDS, 2)(_WORDS, _WORDS, _WORDS), build


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
load_first: Any = intrinsic(_load_first)
store_first: Any = intrinsic(_store_first)
to_floats: Any = intrinsic(_to_floats)
lane_sum: Any = intrinsic(_lane_sum)
reciprocal: Any = intrinsic(_reciprocal)
not_below: Any = intrinsic(_not_below)
full_adder: Any = intrinsic(_full_adder)
words, floats, doubles = map(_filled, (_WORDS, _FLOATS, _DOUBLES))
