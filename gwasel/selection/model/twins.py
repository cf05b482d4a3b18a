"""Finds variants that the posterior cannot tell apart, so that they get the same results."""

import math
from functools import cache

import numpy as np

from gwasel.core.arrays import Array, distinct_rows
from gwasel.core.jit import summing_kernel
from gwasel.selection.model.study import Study

_LEVELS = 4096  # to which a column's values are rounded, for each unit of its SD or so


@cache
def _keys(n_rows: int) -> Array:
    return np.random.default_rng(0).integers(-(2**31), 2**31, n_rows, np.int32)


@summing_kernel
def _hash_rows(columns: Array, keys: Array, out: Array) -> None:
    for row in range(len(columns)):
        x, square, total = columns[row], np.float32(1e-30), 0
        for i in range(len(x)):
            square += x[i] * x[i]
        exponent = round(math.log2(square / len(x)) / 2 + 0.123)  # no round variance lies on a boundary
        factor, first = np.float32(_LEVELS * 0.5**exponent), x[0]
        for i in range(len(x)):
            total += np.int64(np.int32(np.rint((x[i] - first) * factor))) * keys[i]
        out[row] = total * (2 * exponent + 1)


def hash_columns(columns: Array) -> Array:
    """Exchanging a variant's alleles changes only the sign."""
    out = np.empty(len(columns), np.int64)
    _hash_rows(columns, _keys(columns.shape[1]), out)
    return out


def twins(study: Study, hashes: Array) -> Array:
    """[variant] -> a number shared by a block's identical variants with identical annotations."""
    terms = study.terms
    hashes = hashes if terms.are_summed else np.abs(hashes)
    blocks = np.repeat(np.arange(len(study.blocks)), [block.n_variants for block in study.blocks])
    keys = [hashes.reshape(-1, terms.each), study.prior.groups, blocks]
    return distinct_rows(np.column_stack(keys if terms.indices is None else [*keys, terms.indices]))[1]
