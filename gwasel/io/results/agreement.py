"""What z-scores say of a matrix of LD: whose signs it has, and whether it is what it should be.

A wrong matrix would otherwise pass for a poor panel, and lose the signals quietly.
"""

import logging

import numpy as np

from gwasel.core.arrays import Array, batches
from gwasel.core.errors import InputError
from gwasel.io.sites.ld import Ld, squared

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 1024
_FEW = 30  # variants. More than this never have r > 0 for every pair
_NOISE = (0.003, 0.01, 0.03, 0.1, 0.3, 1)
_TIGHT = 0.8
_GROSS = 3.0  # standard deviations
_MOST_GROSS, _FEWEST_GROSS = 0.25, 4
_CLEARLY_BETTER = 6.0  # in log likelihood


class Agreement:
    """Of the z-scores of the variants at some `slots` of a matrix that has no NaN."""

    def __init__(self, ld: Ld, slots: Array) -> None:
        self._ld, self._slots = ld, slots
        self._pieces = list(batches(np.arange(len(slots)), _ROWS_AT_ONCE))
        partners = []
        for piece in self._pieces:
            sizes = np.abs(self._rows(piece))
            sizes[np.arange(len(piece)), piece] = -1
            partners.append(sizes.argmax(axis=1))
        self._partners = np.concatenate(partners)
        self._r = ld.matrix[slots, slots[self._partners]].astype(float).clip(-1, 1)

    def _rows(self, piece: Array) -> Array:
        return self._ld.matrix[np.ix_(self._slots[piece], self._slots)]

    def best(self, signed: Array) -> int:
        """Of [way, variant] z-scores, the way in which those in LD agree most."""
        accord = np.zeros(len(signed))
        for piece in self._pieces:
            rows = self._rows(piece)
            accord += ((signed @ (rows * rows * rows).T) * signed[:, piece]).sum(axis=1)
        return int(accord.argmax())

    def _residuals(self, z: Array) -> Array:
        """Each z given that of its closest partner, in SDs that allow for borrowed LD and for signals."""
        other, r = z[self._partners], self._r
        return (z - r * other) / np.sqrt(0.05 + (1 - r**2) * (1 + 0.1 * other**2) + 0.002 * other**2)

    def _loss(self, z: Array) -> float:
        return float(np.minimum(self._residuals(z) ** 2, 16).sum() / 2)

    def refuse_squares(self, signed: Array) -> None:
        """A few variants in tight LD may well have no negative r, so then the z-scores decide."""
        matrix, slots = self._ld.matrix, self._slots
        if matrix.min() < 0 or np.count_nonzero(matrix) <= len(matrix):
            return
        if len(matrix) > _FEW:
            raise squared(self._ld.source, "has no negative value")
        given = matrix[np.ix_(slots, slots)].astype(float)
        as_r = max(_log_likelihood(given, z) for z in signed)
        as_squares = max(_log_likelihood(np.sqrt(given), z) for z in (*signed, np.abs(signed[0])))
        # A small r is often negative, and an r² never. Roots lack their signs, so they may fit badly.
        tiny, small = (np.count_nonzero(((matrix > 0) & (matrix < most)).any(axis=1)) for most in (0.05, 0.3))
        if max(as_squares - as_r, -3) + 0.7 * tiny + 0.3 * small > 2:
            raise squared(self._ld.source, "has no negative value, which these variants' r would have")

    def refuse_other_order(self, source: str, signed: Array, way: int, by_position: Array) -> None:
        """For a matrix that names no variants. `by_position` sorts the results."""
        if (np.diff(by_position) > 0).all():
            return
        given, resorted = signed[way], signed[self.best(signed[:, by_position]), by_position]
        is_better = self._loss(given) - self._loss(resorted) > _CLEARLY_BETTER
        if is_better and len(given) <= _FEW:  # a second signal passes for a contradiction among so few
            matrix = self._rows(np.arange(len(given))).astype(float)
            is_better = _log_likelihood(matrix, resorted) > _log_likelihood(matrix, given)
        if is_better:
            raise InputError(
                f"{source} is not in the order of {self._ld.source}, which suits it when it is sorted by"
                f" position. Give both in one order, or name the matrix's variants in {self._ld.source}.vars."
            )

    def refuse_contradiction(self, source: str, z: Array) -> None:
        """For a matrix that leaves its order or its alleles unsaid."""
        tight = np.abs(self._r) > _TIGHT
        gross = np.count_nonzero(np.abs(self._residuals(z)[tight]) > _GROSS)
        is_wrong = bool(gross >= max(_FEWEST_GROSS, _MOST_GROSS * tight.sum()))
        if is_wrong and len(z) <= _FEW:  # opposite effects in tight LD look the same, but need no noise
            matrix = self._rows(np.arange(len(z))).astype(float)
            is_wrong = _log_likelihood(matrix, z, (1, 3, 10)) > _log_likelihood(matrix, z, _NOISE[:-1])
        if is_wrong:
            order = "the rows are in another order, or " * (self._ld.variants is None)
            raise InputError(
                f"In {source}, {gross:,} of the {tight.sum():,} variants that {self._ld.source}"
                " puts in tight LD"
                f" contradict their partners. Either {order}the matrix's signs are for other alleles, or"
                " it is"
                f" of other people. Name its variants in {self._ld.source}.vars, as rs123_A_G if it counts A."
            )


def _log_likelihood(correlations: Array, z: Array, noises: tuple[float, ...] = _NOISE) -> float:
    """z ~ N(0, R + τ² R² + noise), at the best of some sizes of effects and of noise."""
    values, vectors = np.linalg.eigh(correlations)
    values = values.clip(0)
    effects, noise = np.meshgrid([0, 0.1, 0.3, 1, 3, 10, 30, 100], noises)
    variances = values + effects.reshape(-1, 1) * values**2 + noise.reshape(-1, 1)
    return float((-((z @ vectors) ** 2 / variances + np.log(variances)).sum(axis=1) / 2).max())
