"""A square matrix of signed correlations, as text or from NumPy."""

import math
import os
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.tables.cells import texts

MAX_SIZE = 50_000
_SLACK = 0.02  # for rounding, and for pairs with unlike missing calls
_SEPARATORS = str.maketrans(',;"', "   ")
_NUMBER = re.compile(r"[-+.\deE]+$|(?i:-?nan?)$")


class Ld(NamedTuple):
    source: str
    matrix: Array  # NaN for a variant that does not vary
    ids: pa.Array | None


def _lines(inputs: Inputs, path: str) -> Iterator[list[str]]:
    for piece in inputs.pieces(path):
        yield from filter(None, map(str.split, piece.replace("NA", "nan").translate(_SEPARATORS).split("\n")))


def _from_text(inputs: Inputs, path: str) -> tuple[Array, list[str] | None]:
    """R and pandas write the names of the columns above, and those of the rows in front."""
    lines = _lines(inputs, path)
    first = next(lines, [])
    names = None if all(map(_NUMBER.match, first)) else [name.replace("nan", "NA") for name in first]
    rows = []
    if len(first) > MAX_SIZE:
        raise InputError(
            f"{path} has {len(first):,} columns; the limit is {MAX_SIZE:,}. Give a panel instead."
        )
    for number, words in enumerate(lines if names else chain([first], lines), 1 + bool(names)):
        try:
            rows.append(np.array(words[bool(names) and not _NUMBER.match(words[0]) :], np.float32))
        except ValueError as error:
            raise InputError(f"{path}, row {number}: {error}. It must be a square matrix of r.") from None
        if len(rows[-1]) != len(rows[0]):
            raise InputError(
                f"{path}, row {number}: {len(rows[-1])} values where {len(rows[0])} are expected."
            )
    return np.array(rows, ndmin=2), names and names[-len(rows) :]


def _check(source: str, matrix: Array) -> None:
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or len(matrix) < 2:
        raise InputError(f"{source} has the shape {' x '.join(map(str, matrix.shape))}, and must be square.")
    if (np.abs(np.diag(matrix) - 1) > _SLACK).any() or (np.abs(matrix) > 1 + _SLACK).any():
        raise InputError(f"{source} must hold correlations: from -1 to 1, with 1 on the diagonal.")
    if (np.abs(matrix - matrix.T) > _SLACK).any():
        raise InputError(f"{source} is not symmetric. Write both triangles, as with PLINK's `square`.")
    absent = np.isnan(matrix)
    if len(lone := np.argwhere(absent & (~absent.T | np.diag((np.abs(matrix) > 0).any(axis=1)))) + 1):
        raise InputError(f"{source}: row {lone[0, 0]}, column {lone[0, 1]} alone is missing.")
    if len(matrix) > 30 and not (matrix < 0).any():
        raise InputError(f"{source} has no negative value, so it seems to hold r². Give the signed r.")


def read_ld(inputs: Inputs, source: Any) -> Ld:
    name, names = source if isinstance(source, str) else "ld", None
    try:
        if not isinstance(source, str):
            inputs.note_memory(name, [matrix := np.array(source, np.float32, order="C")])
        elif source.endswith(".npy"):
            inputs.note(source)
            matrix = np.load(source, allow_pickle=False).astype(np.float32)
        elif source.endswith(".bin"):  # PLINK's, in single or double precision
            size = inputs.note(source)
            matrix = np.fromfile(source, "f4" if math.isqrt(size // 4) ** 2 * 4 == size else "f8")
            matrix = matrix.astype(np.float32).reshape(math.isqrt(len(matrix)), -1)
        else:
            matrix, names = _from_text(inputs, source)
    except (ValueError, EOFError) as error:
        raise (
            error if isinstance(error, InputError) else InputError(f"{name} is no matrix of numbers: {error}")
        ) from None
    _check(name, matrix)
    if isinstance(source, str) and os.path.exists(listed := re.sub(r"\.(zst|gz)$", "", source) + ".vars"):
        names = inputs.text(listed).split()
    if names and len(names) != len(matrix):
        raise InputError(f"{name} has {len(matrix):,} rows, and {len(names):,} variants are named for it.")
    return Ld(name, matrix, texts(names) if names else None)
