"""Which hot terms are linked, and so may be swapped for each other."""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array, offsets

_LEAST_R2 = 0.08
_BINS = 512


class Neighbours(NamedTuple):
    """Each slot's linked slots, with chances in proportion to r² times a weight."""

    starts: Array
    slots: Array
    cumulative: Array
    r2: Array  # [slot, slot], 0 where they are no neighbours
    weights: Array


def _folded(columns: Array) -> Array:
    """Samples summed with random signs into a few bins, which keeps each correlation to about 0.04."""
    if columns.shape[1] <= 2 * _BINS:
        return columns
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), columns.shape[1])
    bins = np.zeros((len(columns), _BINS), np.float32)
    for start in range(0, len(signs), _BINS):
        part = columns[:, start : start + _BINS] * signs[start : start + _BINS]
        bins[:, : part.shape[1]] += part
    return bins


def neighbours_among(centred: Array, weights: Array) -> Neighbours:
    """Being neighbours is mutual, whatever the rounding: a swap must be reversible."""
    folded, count = _folded(centred), len(centred)
    products = folded @ folded.T
    scale = 1 / np.sqrt(np.maximum(np.diag(products), 1e-20))
    least = _LEAST_R2**0.25 / scale
    np.fill_diagonal(products, 0)
    rows, slots = np.divmod(np.flatnonzero(np.abs(products) >= np.outer(least, least)), count)
    r2 = np.zeros(products.shape, np.float32)
    r2[rows, slots] = (products[rows, slots] * (scale[rows] * scale[slots]).astype(np.float64)) ** 2
    starts = offsets(np.bincount(rows, minlength=count))
    running = np.append(0, r2[rows, slots] * weights[slots]).cumsum()
    return Neighbours(starts, slots.astype(np.int32), running[1:] - running[starts[rows]], r2, weights)
