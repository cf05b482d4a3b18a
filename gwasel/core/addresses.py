"""Lets kernels read rows where they lie: anywhere in memory, or in a file."""

import os
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import make_array, populate_array

from gwasel.core.arrays import Array

_WORD = ir.IntType(64)


def _floats_at(context: Any, address: Any, count: Any) -> Any:
    """An array of single-precision values. Its owner must keep them alive."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = make_array(signature.return_type)(context, builder)
        data = builder.inttoptr(args[0], ir.FloatType().as_pointer())
        populate_array(array, data, [args[1]], [_WORD(4)], _WORD(4), None)
        return array._getvalue()

    return types.float32[::1](types.int64, types.int64), build


def _read_at(context: Any, file: Any, address: Any, size: Any, offset: Any) -> Any:
    """The system's `pread`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_WORD, [ir.IntType(32), *[_WORD] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "pread")
        return builder.call(function, [builder.trunc(args[0], ir.IntType(32)), *args[1:]])

    return types.int64(*[types.int64] * 4), build


floats_at: Any = intrinsic(_floats_at)
read_at: Any = intrinsic(_read_at)


@dataclass(frozen=True)
class Filed:
    """A single-precision matrix in a file."""

    file: IO[bytes]
    offset: int
    rows: int
    columns: int

    def __call__(self, first: int, stop: int) -> Array:
        out = np.empty((min(stop, self.rows) - first, self.columns), np.float32)
        step = (1 << 28) // self.columns + 1  # one call reads under 2 GiB
        for start in range(0, len(out), step):
            piece, offset = out[start : start + step], self.offset + 4 * self.columns * (first + start)
            if os.preadv(self.file.fileno(), [piece.data], offset) != piece.nbytes:
                raise OSError("A spill file was cut short.")
        return out
