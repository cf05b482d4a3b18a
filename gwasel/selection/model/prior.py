"""The prior on models: each variant enters with chance Φ(α0 + a + W α).

A vector of coefficients holds a (if learned; products with an exposure have their own), then α for the dense
columns, then for the sparse. Each is in units of its prior SD. If annotations are selected, an α is exactly 0
except with chance 1 / (K + 1), where K counts its family: the genes, or all other columns.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import logit, ndtri

from gwasel.core.arrays import Array, batches
from gwasel.selection.model.probit import Probit, log_empty

BASELINE_NAMES = ("(baseline)", "(GxE baseline)")

# Stored states depend on these two: they say which coefficients are sparse.
_SPARSE_SHARE, _SPARSE_FROM = 0.02, 32


def baseline(n_variants: int) -> float:
    """α0, at which the empty model has a prior of one half."""
    return float(ndtri(-np.expm1(-np.log(2) / n_variants)))


@dataclass(frozen=True)
class Annotations:
    """The columns of W. Indicators are held as the variants they mark."""

    names: tuple[str, ...] = ()
    columns: tuple[Array, ...] = ()  # integer arrays are indicators
    genes: frozenset[str] = frozenset()  # the names of the second family

    def values(self, index: int, n_variants: int) -> Array:
        column = self.columns[index]
        if column.dtype.kind == "f":
            return column
        marked = np.zeros(n_variants, np.float32)
        marked[column] = 1
        return marked

    def are_sparse(self, n_variants: int) -> Array:
        rare = [c.dtype.kind != "f" and len(c) < _SPARSE_SHARE * n_variants for c in self.columns]
        return np.array(rare, bool) & (len(rare) > _SPARSE_FROM)

    def chances(self) -> Array:
        """Of being selected."""
        is_gene = np.array([name in self.genes for name in self.names], bool)
        return 1 / (1 + np.where(is_gene, is_gene.sum(), (~is_gene).sum()))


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
    """Variants that share a row of annotations form a group, and count once."""

    def __init__(
        self,
        annotations: Annotations,
        n_variants: int,
        learn_baseline: bool,
        spread: float = 1.0,
        select: bool = False,
        kinds: int = 1,
    ) -> None:
        """`spread` is the prior SD of an α that is not 0. Each of the `kinds` repeats the variants."""
        self.baseline = baseline(n_variants * kinds)
        self.spread = spread
        self.n_baselines = learn_baseline * kinds
        self.kinds = kinds
        is_sparse = annotations.are_sparse(n_variants)
        first = self.n_baselines
        dense, sparse_ones = np.flatnonzero(~is_sparse), np.flatnonzero(is_sparse)
        self.names = BASELINE_NAMES[:first] + annotations.names
        order = np.concatenate([dense, sparse_ones])
        # Where each name's coefficient lies in a vector:
        self.places = np.concatenate([np.arange(first), np.argsort(order) + first])
        self.n_dense = first + len(dense)
        self.n_coefficients = len(self.names)
        self.units = np.where(np.arange(self.n_coefficients) < first, 1, spread)
        self.chances = np.ones(self.n_coefficients)  # that each is not 0
        if select:
            self.chances[first:] = annotations.chances()[order]

        self.groups, examples = _group_by_row(annotations.columns, n_variants)
        self.sizes = np.bincount(self.groups).astype(np.float32)
        self.effects = np.ones((self.n_dense, len(examples)), np.float32)
        for row, index in enumerate(dense.tolist(), first):
            self.effects[row] = annotations.values(index, n_variants)[examples] * spread
        members = [np.unique(self.groups[annotations.columns[index]]) for index in sparse_ones]
        flat = np.concatenate([np.empty(0, np.int64), *members])
        starts = np.cumsum([0, *map(len, members)])
        shape = (len(examples), len(members))
        self.indicators = sparse.csc_array((np.ones(len(flat), np.float32), flat, starts), shape)
        if kinds > 1:
            self.groups = (self.groups + len(examples) * np.arange(kinds)[:, None]).ravel()
            self.sizes, self.effects = np.tile(self.sizes, kinds), np.tile(self.effects, kinds)
            self.effects[:first] = np.eye(first, kinds).repeat(len(examples), axis=1)
            self.indicators = sparse.csc_array(sparse.vstack([self.indicators] * kinds))
        self.by_group = self.indicators.tocsr()
        # Where the coefficients' updates cost little beside the blocks', an iteration takes several.
        self.steps = int(np.clip(2 * n_variants // (len(self.sizes) * self.n_dense + len(flat) + 1), 1, 3))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """[draw, coefficient] from their own prior."""
        shape = (count, self.n_coefficients)
        return rng.standard_normal(shape) * (rng.random(shape) < self.chances)

    def predictors(self, coefficients: Array, groups: Array | slice = slice(None)) -> Array:
        """α0 + a + W α as [draw, group], for coefficients as [draw, coefficient]."""
        dense, lifts = np.split(coefficients.astype(np.float32), [self.n_dense], axis=1)
        values = dense @ self.effects[:, groups] + np.float32(self.baseline)
        if lifts.shape[1]:
            rows = self.by_group if isinstance(groups, slice) else self.by_group[groups]
            values += (rows @ lifts.T).T * np.float32(self.spread)
        return values

    @cached_property
    def _constants(self) -> tuple[Array, Array, Array, Array, Array, Array, Array]:
        shares = self.sizes / self.sizes.sum()
        products = np.zeros((self.n_dense, self.n_dense))
        means = self.effects @ shares
        for piece in batches(np.arange(len(shares)), 8192):
            centred = self.effects[:, piece] - means[:, None]
            products += (centred * shares[piece]) @ centred.T
        starts, marked = self.indicators.indptr.astype(np.int64), self.indicators.indices.astype(np.int64)
        group_starts, marks = self.by_group.indptr.astype(np.int64), self.by_group.indices.astype(np.int64)
        return means.astype(float), products, logit(self.chances), starts, marked, group_starts, marks

    def probit(self, coefficients: Array) -> Probit:
        """The kernels' view of the prior, at these coefficients."""
        predictor = self.predictors(coefficients[None])[0]
        return Probit(
            self.n_baselines, float(self.spread), self.sizes, self.effects, *self._constants,
            coefficients.astype(np.float64), predictor, np.array([log_empty(predictor, self.sizes)]),
            np.zeros(len(self.sizes), np.int32), np.zeros(self.n_coefficients - self.n_dense, np.int32),
        )  # fmt: skip
