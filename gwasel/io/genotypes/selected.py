"""Some samples and variants of a study, with the per-variant figures that filters need."""

from dataclasses import dataclass

import numpy as np

from gwasel.core.arrays import Array, Reader, batches
from gwasel.core.fill import fill_by_linkage, fill_by_mean
from gwasel.core.genotypes import MISSING, Genotypes, a1_frequency
from gwasel.core.job import Workers
from gwasel.core.predictors import Dosages, Predictors
from gwasel.io.genotypes.study import Study


@dataclass(frozen=True)
class Selected:
    """Hard calls where the data hold nothing else, and otherwise dosages."""

    calls: Genotypes | None
    counts: Array  # [variant, copies of A1], of hard calls
    dosages: Reader | None
    n_samples: int
    called: Array
    frequency: Array  # half the mean
    varies: Array
    counts_alleles: bool  # whether all values lie from 0 to 2

    def take(self, rows: Array) -> Selected:
        read = self.dosages
        return Selected(
            self.calls and self.calls.take(rows),
            self.counts.take(rows, axis=0),
            read and (lambda indices: read(rows[indices])),
            self.n_samples,
            self.called[rows],
            self.frequency[rows],
            self.varies[rows],
            self.counts_alleles,
        )

    def predictors(self, chromosomes: Array, linked: bool, workers: Workers) -> Predictors:
        if self.calls is None:
            assert self.dosages is not None
            return Dosages(self.dosages, self.n_samples, len(self.called))
        if linked:
            return fill_by_linkage(self.calls, self.counts, chromosomes, workers)
        return fill_by_mean(self.calls, self.counts)


def _blocks(study: Study, count: int) -> list[Array]:
    return list(batches(np.arange(count), max((1 << 20) // len(study.samples), 1)))


def _survey(values: Array) -> Array:
    """Of each row: the number present, their sum, the least, the greatest, and whether all are whole."""
    absent = np.isnan(values)
    filled = np.where(absent, np.float32(0), values)
    return np.array(
        [
            values.shape[1] - np.count_nonzero(absent, axis=1),
            filled.sum(axis=1, dtype=np.float64),
            np.fmin.reduce(values, axis=1),
            np.fmax.reduce(values, axis=1),
            (filled == np.rint(filled)).all(axis=1),
        ]
    )


def select(study: Study, samples: Array, rows: Array, hard_calls: bool, workers: Workers) -> Selected:
    n = int(samples.sum())
    everyone = bool(samples.all())
    source = study.dosages
    if source is not None and not (hard_calls and study.calls):

        def read(indices: Array) -> Array:
            values = source(rows[indices])
            return values if everyone else values.compress(samples, axis=1)

        pieces = workers.map(lambda block: _survey(read(block)), _blocks(study, len(rows)), "Reading dosages")
        called, total, least, greatest, whole = np.hstack(list(pieces))
        if study.calls is None or not whole.all():
            alleles = not ((least < 0) | (greatest > 2)).any()
            counts = np.empty((len(rows), 0))
            frequency = total / np.maximum(2 * called, 1)
            return Selected(None, counts, read, n, called, frequency, least < greatest, alleles)
    assert study.calls is not None
    calls = Genotypes(study.calls, samples, rows)
    counts = calls.counts(workers)
    called = counts[:, 0] + counts[:, 1] + counts[:, 2]
    varies = np.maximum(np.maximum(counts[:, 0], counts[:, 1]), counts[:, 2]) < called
    return Selected(calls, counts, None, n, called, a1_frequency(counts), varies, True)


def missing_by_sample(study: Study, rows: Array, workers: Workers) -> Array:
    """How many of these variants each sample of the study lacks."""
    n = len(study.samples)

    def count(block: Array) -> Array:
        if study.dosages is not None:
            return np.isnan(study.dosages(rows[block])).sum(axis=0)
        assert study.calls is not None
        calls = Genotypes(study.calls, np.ones(n, bool), rows).calls(block)
        return (calls[:, :n] == MISSING).sum(axis=0, dtype=np.int32)

    return np.asarray(sum(workers.map(count, _blocks(study, len(rows)), "Counting missing calls")))
