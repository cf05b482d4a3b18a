"""Small operations for kernels, written so that LLVM can vectorise them and nothing is allocated."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gwasel.core.arrays import Array
from gwasel.core.jit import inline


def _popcount(context: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), build


def _extreme(comparison: str) -> Any:
    def extreme(context: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.select(builder.icmp_signed(comparison, *args), *args)

        both = isinstance(left, types.Integer) and isinstance(right, types.Integer)
        return (types.int64(types.int64, types.int64), build) if both else None

    return intrinsic(extreme)


def _power_of_two(context: Any, exponent: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(64)
        biased = builder.add(builder.sext(args[0], wide), wide(1023))
        return builder.bitcast(builder.shl(biased, wide(52)), ir.DoubleType())

    return types.float64(types.int32), build


def _single_of_bits(context: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.FloatType())

    return types.float32(types.int32), build


def _horner(context: Any, coefficients: Any, x: Any) -> Any:
    """A polynomial, from a tuple that begins with the highest power's coefficient."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = builder.extract_value(args[0], 0)
        for place in range(1, len(coefficients)):
            product = builder.fmul(total, args[1], flags=["contract"])
            total = builder.fadd(product, builder.extract_value(args[0], place), flags=["contract"])
        return total

    return coefficients.dtype(coefficients, coefficients.dtype), build


def _float_bits(context: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(32))

    return types.uint32(types.float32), build


popcount: Any = intrinsic(_popcount)
power_of_two: Any = intrinsic(_power_of_two)
float_bits: Any = intrinsic(_float_bits)
single_of_bits: Any = intrinsic(_single_of_bits)
horner: Any = intrinsic(_horner)
# Of two whole numbers. Numba compiles `min` and `max` afresh for nearly every use.
smaller, larger = _extreme("<"), _extreme(">")
single: Any = np.float32

_EXP = tuple(1 / math.factorial(power) for power in range(10, -1, -1))
_ATANH = tuple(1 / power for power in range(21, 0, -2))
_EXP_SINGLE, _ATANH_SINGLE = tuple(map(np.float32, _EXP[-7:])), tuple(map(np.float32, _ATANH[-7:]))


@inline
def fill(values: Array, value: float) -> None:
    for i in range(len(values)):
        values[i] = value


@inline
def copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@inline
def exp_negative(x: float) -> float:
    """exp(-x) for x >= 0, to a relative error of 1e-12."""
    x = x if x < 700.0 else 700.0
    halvings = np.int32(x * 1.4426950408889634 + 0.5)
    return horner(_EXP, halvings * 0.6931471805599453 - x) * power_of_two(np.int32(-halvings))


@inline
def exp_negative_single(x: Any) -> Any:
    """The same in single precision, to a relative 1e-7 times 2 + x."""
    x = min(x, np.float32(60))
    halvings = np.int32(x * np.float32(1.4426950408889634) + np.float32(0.5))
    series = horner(_EXP_SINGLE, np.float32(halvings) * np.float32(0.6931471805599453) - x)
    return series * single_of_bits(np.int32((127 - halvings) << 23))


@inline
def log1p_unit(x: float) -> float:
    """log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x)), to a relative error of 2e-12."""
    s = x / (2.0 + x)
    return 2 * s * horner(_ATANH, s * s)


@inline
def log1p_unit_single(x: Any) -> Any:
    """The same in single precision, and down to -0.5."""
    s = x / (np.float32(2) + x)
    normal = max(abs(s), np.float32(1e-10))  # subnormal squares are slow
    return np.float32(2) * s * horner(_ATANH_SINGLE, normal * normal)


@inline
def log1p_single(x: Any) -> Any:
    """log(1 + x) for any x above -1, in single precision."""
    bits = np.int32(float_bits(np.float32(1) + x))
    doublings = np.int32(bits - np.int32(0x3F3504F3)) >> np.int32(23)  # leave a mantissa between √½ and √2
    mantissa = single_of_bits(np.int32(bits - (doublings << np.int32(23))))
    return np.float32(doublings) * np.float32(0.6931471805599453) + log1p_unit_single(
        mantissa - np.float32(1) if doublings else x
    )


@inline
def find(keys: Array, count: int, key: int) -> int:
    """Where a key stands among the first `count`; `count` if it is not there."""
    place = 0
    while place < count and keys[place] != key:
        place += 1
    return place
