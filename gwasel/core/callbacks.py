"""Lets a kernel ask Python for what it lacks, and carry on."""

import ctypes
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_int64, ctypes.c_int64)


def _call_back(context: Any, address: Any, first: Any, second: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.IntType(64)] * 2)
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.float64(types.int64, types.int64, types.int64), build


call_back: Any = intrinsic(_call_back)


class Callback:
    """A function of two whole numbers. An exception cannot cross a kernel, so it waits for `check`."""

    def __init__(self, function: Callable[[int, int], float]) -> None:
        errors: list[BaseException] = []

        def guarded(first: int, second: int) -> float:
            try:
                return float("nan") if errors else function(first, second)
            except BaseException as error:
                errors.append(error)
                return float("nan")

        self._errors, self._pointer = errors, _SIGNATURE(guarded)
        self.address = ctypes.cast(self._pointer, ctypes.c_void_p).value

    def check(self) -> None:
        if self._errors:
            raise self._errors.pop()
