"""Array types, and the few array idioms that numpy lacks."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

Reader = Callable[[Array], Array]
"""Variant indices -> a row for each."""

CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def batches(values: Array, size: int) -> Iterator[Array]:
    """Consecutive slices of at most `size` rows."""
    return (values[start : start + size] for start in range(0, len(values), size))


def offsets(sizes: Array) -> Array:
    """Where each of some back-to-back runs starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def ranges(starts: Array, sizes: Array) -> tuple[Array, Array]:
    """Every index in some ranges, one range after another: the range that it is in, and the index."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (starts - offsets(sizes)[:-1])[owners]


def distinct_rows(matrix: Array) -> tuple[Array, Array]:
    """The first row of each kind, and each row's kind."""
    kinds = np.zeros(len(matrix), np.int64)
    for column in matrix.T:
        values, ranks = np.unique(column, return_inverse=True)
        seen, kinds = np.unique(kinds * len(values) + ranks, return_inverse=True)
        if len(seen) == len(matrix):
            return np.arange(len(matrix)), np.arange(len(matrix))
    return np.unique(kinds, return_index=True)[1], kinds


def unit_rows(rows: Array) -> Array:
    """Centre and scale rows in place, so that dot products are correlations; constants become 0."""
    rows -= rows.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    rows /= np.where(norms > 0, norms, 1)[:, None]
    return rows


def odds_against(log_chance: Array | float) -> Array:
    """The log odds that an event of this log chance does not happen."""
    return np.log(-np.expm1(log_chance)) - log_chance


def log_sum(logs: Array, axis: int = 0) -> Array:
    """log Σ exp along an axis; -inf where every term is."""
    top = np.nan_to_num(logs.max(axis, keepdims=True, initial=-np.inf), neginf=0.0)
    with np.errstate(divide="ignore"):
        return np.log(np.exp(logs - top).sum(axis)) + top.squeeze(axis)


def log_sum_by(groups: Array, logs: Array, n_groups: int) -> Array:
    """log Σ exp within each group."""
    top = np.full(n_groups, -np.finfo(float).max)
    np.maximum.at(top, groups, logs)
    with np.errstate(divide="ignore"):
        return np.log(np.bincount(groups, np.exp(logs - top[groups]), n_groups)) + top


def studentised(residuals: Array, basis: Array) -> Array:
    """Residuals from some orthonormal rows, each with the variance of its error.

    A sample that the rows fit exactly says nothing, and gets the others' size.
    """
    left = 1 - np.einsum("ij,ij->j", basis, basis, dtype=float)
    usual = np.sqrt(residuals @ residuals / left.sum())
    return np.where(left > 1e-3, residuals / np.sqrt(left.clip(1e-3)), usual)


def row_basis(rows: Array) -> Array:
    """Orthonormal rows with the same span."""
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = values > 1e-11 * values.max(initial=0)
    return (vectors[:, kept] / np.sqrt(values[kept])).T @ rows
