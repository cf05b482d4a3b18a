"""Cholesky factors of small matrices, in place, tolerating collinear columns.

A column that the earlier ones explain gets a zero on the diagonal, and a zero in every solution.
"""

import math

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.core.lanes import WIDTH, doubles, load_first, store_first

COLLINEAR = 1e-11


@inline
def _reduce(value: float, left: Array, right: Array, count: int) -> float:
    for i in range(count):
        value -= left[i] * right[i]
    return value


@kernel
def factorise(matrix: Array, size: int) -> int:
    """Replace the leading lower triangle by its factor, and return the rank.

    The upper triangle gets the factor's transpose, whose rows can be added up as vectors.
    """
    rank, stride = 0, matrix.shape[1]
    for j in range(size):
        row, square = matrix[j], matrix[j, j]
        for at in range(j, size, WIDTH):
            even, odd = doubles(0), doubles(0)  # two sums, so that neither waits for the other
            if j & 1:
                even = load_first(matrix, (j - 1) * stride + at, size - at) * row[j - 1]
            for m in range(0, j - 1, 2):
                even = even + load_first(matrix, m * stride + at, size - at) * row[np.uint64(m)]
                odd = odd + load_first(matrix, (m + 1) * stride + at, size - at) * row[np.uint64(m + 1)]
            store_first(row, at, even + odd, size - at)
        left = square - row[j]
        row[j] = math.sqrt(left) if left > COLLINEAR * square else 0.0
        rank = rank + (row[j] > 0)
        scale = 1 / row[j] if row[j] > 0 else 0.0
        for i in range(j + 1, size):
            row[i] = matrix[i, j] = (matrix[i, j] - row[i]) * scale
    return rank


@summing_kernel
def whiten(factor: Array, size: int, vector: Array) -> float:
    """Replace `vector` by L⁻¹ vector, and return its squared length."""
    length = 0.0
    for i in range(size):
        pivot = factor[i, i]
        vector[i] = _reduce(vector[i], factor[i], vector, i) / pivot if pivot > 0 else 0.0
        length += vector[i] * vector[i]
    return length


@summing_kernel
def solve(factor: Array, size: int, vector: Array) -> float:
    """Replace `vector` by M⁻¹ vector, and return vector' M⁻¹ vector."""
    length = whiten(factor, size, vector)
    for i in range(size - 1, -1, -1):
        value = vector[i] / factor[i, i] if factor[i, i] > 0 else 0.0
        vector[i] = value
        for j in range(i):
            vector[j] -= factor[i, j] * value
    return length


@inline
def half_log_determinant(factor: Array, size: int) -> float:
    total = 0.0
    for i in range(size):
        if factor[i, i] > 0:
            total += math.log(factor[i, i])
    return total


@summing_kernel
def inverse_diagonal(factor: Array, size: int, index: int, scratch: Array) -> float:
    """One diagonal entry of M⁻¹."""
    length, tail = 0.0, scratch[index:]
    for i in range(index, size):
        left = _reduce(1.0 * (i == index), factor[i][index:], tail, i - index)
        scratch[i] = left / factor[i, i] if factor[i, i] > 0 else 0.0
        length += scratch[i] * scratch[i]
    return length
