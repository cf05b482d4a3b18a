"""Small operations for kernels, written so that LLVM can vectorise them and nothing is allocated."""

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


def _power_of_two(context: Any, exponent: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = ir.IntType(64)
        biased = builder.add(builder.sext(args[0], wide), wide(1023))
        return builder.bitcast(builder.shl(biased, wide(52)), ir.DoubleType())

    return types.float64(types.int32), build


def _float_bits(context: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.IntType(32))

    return types.uint32(types.float32), build


popcount: Any = intrinsic(_popcount)
power_of_two: Any = intrinsic(_power_of_two)
float_bits: Any = intrinsic(_float_bits)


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
    r = halvings * 0.6931471805599453 - x
    tail = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * tail)))))
    return series * power_of_two(np.int32(-halvings))


@inline
def log1p_unit(x: float) -> float:
    """log(1 + x) for x in [0, 1], as 2 atanh(x / (2 + x)), to a relative error of 2e-12."""
    s = x / (2.0 + x)
    q = s * s
    tail = 1 / 11 + q * (1 / 13 + q * (1 / 15 + q * (1 / 17 + q * (1 / 19 + q * (1 / 21)))))
    return 2 * s * (1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * tail)))))
