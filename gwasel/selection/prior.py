"""The prior on models: each variant enters with chance Φ(α0 + a + W α).

A vector of coefficients holds a (if learned), then α for the dense columns, then for the sparse. Each
is in units of its prior SD.
"""

import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, ndtri

from gwasel.core.arrays import Array
from gwasel.selection.carrying import Carrier
from gwasel.selection.narrow import Narrow
from gwasel.selection.probit import CHUNK, COUPLED, Probit

BASELINE_NAME = "(baseline)"

_SPARSE_SHARE, _SPARSE_FROM = 0.02, 32
_OUTLYING = 40


def baseline(n_variants: int) -> float:
    """α0, at which the empty model has a prior of one half."""
    return float(ndtri(-np.expm1(-np.log(2) / n_variants)))


@dataclass(frozen=True)
class Annotations:
    """The columns of W. Indicators are held as the variants they mark."""

    names: tuple[str, ...] = ()
    columns: tuple[Array, ...] = ()  # integer arrays are indicators

    def values(self, index: int, n_variants: int) -> Array:
        column = self.columns[index]
        if column.dtype.kind == "f":
            return column
        marked = np.zeros(n_variants, np.float32)
        marked[column] = 1
        return marked


def _group_by_row(columns: tuple[Array, ...], n_variants: int) -> tuple[Array, Array]:
    """Each variant's group, and each group's first variant. They are numbered in variant order."""
    fingerprint = np.zeros(n_variants, np.uint64)
    keys = np.random.default_rng(0).integers(0, 2**63, len(columns), np.uint64) << np.uint64(1) | np.uint64(1)
    for column, key in zip(columns, keys, strict=True):
        if column.dtype.kind == "f":
            mixed = column.astype(np.float32).view(np.uint32) * key
            fingerprint += mixed ^ (mixed >> np.uint64(29))
        else:
            fingerprint[column] += key
    _, firsts, groups = np.unique(fingerprint, True, True)
    order = np.argsort(firsts)
    return np.argsort(order)[groups], firsts[order]


class Prior:
    """Annotations grouped by row, with axes along which the coefficients are nearly independent."""

    def __init__(
        self, annotations: Annotations, n_variants: int, learn_baseline: bool, spread: float = 1.0
    ) -> None:
        """`spread` is the prior SD of each α."""
        self.baseline, self._spread = baseline(n_variants), spread
        columns = annotations.columns
        rare = [c.dtype.kind != "f" and len(c) < _SPARSE_SHARE * n_variants for c in columns]
        is_sparse = np.array(rare, bool) & (len(columns) > _SPARSE_FROM)
        dense, sparse_ones = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)
        self.names = (BASELINE_NAME,) * learn_baseline + annotations.names
        order = np.concatenate([dense, sparse_ones])
        # Where each name's coefficient lies in a vector:
        self.places = np.concatenate([np.zeros(int(learn_baseline), int), np.argsort(order) + learn_baseline])
        self.n_dense, self.n_coefficients = learn_baseline + len(dense), len(self.names)
        self.units = np.where(np.arange(self.n_coefficients) < learn_baseline, 1, spread)

        self.groups, examples = _group_by_row(columns, n_variants)
        self.sizes = np.bincount(self.groups).astype(np.float32)
        self._effects = np.ones((self.n_dense, len(examples)), np.float32)
        for row, index in enumerate(dense, learn_baseline):
            self._effects[row] = annotations.values(index, n_variants)[examples] * spread
        self._axes = np.eye(self.n_dense)
        members = [np.unique(self.groups[columns[index]]) for index in sparse_ones]
        starts = np.cumsum([0, *map(len, members)])
        flat = np.concatenate([np.empty(0, np.int64), *members])
        shape = (len(examples), len(members))
        self._indicators = sparse.csc_array((np.ones(len(flat), np.float32), flat, starts), shape)
        self._starts, self._members = starts, flat
        self.narrow = Narrow(self._indicators, self.sizes, self.groups)

    @property
    def carries(self) -> bool:
        """Whether changes of the model take some coefficients along."""
        return len(self.narrow.columns) > 0

    @property
    def sweep_cost(self) -> float:
        """Roughly the nanoseconds of one update of all coefficients."""
        n_sparse = self.n_coefficients - self.n_dense
        passes = self.n_dense + (n_sparse > 0)
        return 1.4 * passes * len(self.sizes) + 8 * len(self._members) + 50 * self.n_coefficients

    def extremes(self) -> Array:
        """[variant] -> its mean share of the prior under coefficients drawn from their own prior.

        With little signal α roams, and variants with outlying annotations have their turn: a few of them
        in small models, and dozens in large ones.
        """
        rng, shares = np.random.default_rng(0), np.zeros(len(self.sizes))
        reach = 4 * min(1, 2 / max(self.n_dense, 1) ** 0.5)
        for _ in range(16):
            lift = (reach * rng.standard_normal(self.n_dense)).astype(np.float32) @ self._effects
            for side in (lift, -lift):
                place = max(len(side) - _OUTLYING, 0)
                for top in (side.max(), np.partition(side, place)[place]):
                    odds = np.exp(np.minimum(side - top, 0))
                    shares += odds / (odds @ self.sizes) / 64
        return shares[self.groups]

    def oriented(self, importance: Array) -> "Prior":
        """The same prior on axes suited to models that favour the important variants."""
        weights = (
            np.bincount(self.groups, importance / importance.sum()) + 0.2 * self.sizes / self.sizes.sum()
        )
        moments = np.zeros((self.n_dense, self.n_dense))
        pieces = [slice(at, at + 8192) for at in range(0, len(weights), 8192)]
        for piece in pieces:
            moments += (self._effects[:, piece] * weights[piece]) @ self._effects[:, piece].T
        turn, turned = np.linalg.eigh(moments)[1][:, ::-1], copy.copy(self)
        turned._axes, turned._effects = self._axes @ turn, np.empty_like(self._effects)
        for piece in pieces:
            turned._effects[:, piece] = turn.T @ self._effects[:, piece]
        return turned

    def predictors(self, coefficients: Array, groups: Array | slice = slice(None)) -> Array:
        """α0 + a + W α as [draw, group], for coefficients as [draw, coefficient]."""
        along_axes = (coefficients[:, : self.n_dense] @ self._axes).astype(np.float32)
        values = (along_axes @ self._effects[:, groups]).astype(np.float64) + self.baseline
        if self.n_coefficients > self.n_dense:
            rows, lifts = self._by_group, coefficients[:, self.n_dense :]
            if not isinstance(groups, slice):  # a block of variants lies in few of the genes
                used = np.unique((rows := rows[groups]).indices)
                rows, lifts = rows[:, used], lifts[:, used]
            values += (rows @ lifts.T).T * self._spread
        return values

    @cached_property
    def _by_group(self) -> sparse.csr_array:
        return self._indicators.tocsr()

    def log_odds(self, coefficients: Array, variants: Array) -> Array:
        """[draw, variant] -> the log prior odds of inclusion."""
        groups, places = np.unique(self.groups[variants], return_inverse=True)
        values = self.predictors(coefficients, groups)
        return (log_ndtr(values) - log_ndtr(-values))[:, places]

    def typical_log_odds(self, coefficients: Array, lifted: bool = True) -> Array:
        """[variant] -> its log prior odds near these coefficients, with the carried ones left free.

        Most of those are barely known, and a prior chance is far larger on average than at their mean.
        Unless `lifted`, they are taken to be centred on 0.
        """
        if not lifted:
            coefficients = coefficients.copy()
            coefficients[self.n_dense + self.narrow.columns] = 0
        variances = 1 + self.narrow.counts * self._spread**2
        values = self.predictors(coefficients[None])[0] / np.sqrt(variances)
        return (log_ndtr(values) - log_ndtr(-values))[self.groups]

    def log_ratios(
        self, coefficients: Array, variants: Array, model: Array, positions: Array, added: Array
    ) -> Array:
        """The log prior ratios of dropping these positions of a model and adding these slots.

        Either may be -1. `variants` are those of the slots.
        """
        if self.carries:
            return self.narrow.weigh(
                self.probit(coefficients), self.groups[variants], model, positions, added
            )[0]
        odds = self.log_odds(coefficients[None], variants)[0]
        return np.append(odds, 0)[added] - np.append(odds[model], 0)[positions]

    def beside_a_relative(self, log_odds: Array) -> Array:
        """Roughly what small prior odds become once another variant of the same family is in."""
        return np.maximum(log_odds, log_odds / (1 + 2 * self._spread**2) - 1.2)

    def carrier(self, room: int, probit: Probit) -> Carrier | None:
        """Kernels that are given None are compiled without any carrying."""
        return self.narrow.carrier(room, probit) if self.carries else None

    def probit(self, coefficients: Array) -> Probit:
        """The kernels' view of the prior, at these coefficients."""
        coordinates = coefficients.copy()
        coordinates[: self.n_dense] = coefficients[: self.n_dense] @ self._axes
        predictor = self.predictors(coefficients[None])[0]
        included = np.zeros(len(self.sizes), np.int32)
        return Probit(
            self.baseline,
            self.sizes,
            self._effects,
            self._axes[:1].ravel() if self.names[:1] == (BASELINE_NAME,) else np.empty(0),
            self._starts,
            self._members,
            float(self._spread),
            coordinates,
            predictor,
            included,
            np.empty(len(self.sizes), np.float32),
            np.empty((3, COUPLED + 1, COUPLED)),
            np.empty((3, CHUNK), np.float32),
        )

    def coefficients(self, coordinates: Array) -> Array:
        """Undo the change of axes, for one vector or for [draw, coordinate]."""
        natural = coordinates.copy()
        natural[..., : self.n_dense] = coordinates[..., : self.n_dense] @ self._axes.T
        return natural
