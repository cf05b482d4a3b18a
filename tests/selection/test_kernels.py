"""The kernels under a sweep, against their obvious twins."""

import numpy as np
import pytest
from scipy.special import log_ndtr, softmax
from scipy.stats import binom, kstest

from gwasel.core.addresses import Filed
from gwasel.core.elementary import log1p_single
from gwasel.core.fill import fill_by_linkage
from gwasel.core.genotypes import Genotypes
from gwasel.core.jit import kernel
from gwasel.core.packed import Packed, Probes
from gwasel.core.predictors import Dosages
from gwasel.core.stream import gamma, normal, stream_from, uniform
from gwasel.selection.model.codings import CODINGS
from gwasel.selection.model.cumulants import Law, saddlepoints
from gwasel.selection.model.likelihood import Independent
from gwasel.selection.model.prior import Annotations, Prior
from gwasel.selection.model.probit import log_chances
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.study import Study
from gwasel.selection.model.terms import Terms
from gwasel.selection.sampling import work
from gwasel.selection.sampling.surrogate import no_surrogate, surrogate_of, update_prior
from gwasel.selection.sampling.weighing import weigh
from gwasel.selection.sampling.worker import Worker
from tests.helpers import WORKERS, linked_genotypes


def test_the_polynomials_of_the_normal_tails():
    x = np.linspace(-9.9, 9.9, 1001).astype(np.float32).astype(float)
    assert np.allclose(log_chances(x), [log_ndtr(-x), log_ndtr(x)], rtol=5e-6, atol=0)
    assert np.diag(log_chances(np.array([14.0, -14.0]))) == pytest.approx(log_ndtr(-14), abs=0.1)


def test_the_single_precision_logarithm():
    x, log1p = (
        np.float32([-0.999999, -0.5, -0.29, -1e-7, 0, 1e-5, 0.41, 0.42, 3, 1e6]),
        kernel(lambda x: log1p_single(x)),
    )
    assert np.allclose([log1p(value) for value in x], np.log1p(x.astype(float)), rtol=1e-6, atol=0)


def test_the_kernels_random_numbers():
    draw = kernel(lambda stream: (uniform(stream), normal(stream), gamma(3.5, stream)))
    stream = stream_from(np.random.default_rng(0))
    uniforms, normals, gammas = np.array([draw(stream) for _ in range(100_000)]).T
    assert min(kstest(uniforms, "uniform").pvalue, kstest(normals, "norm").pvalue) > 0.01
    assert kstest(gammas, "gamma", (3.5,)).pvalue > 0.01
    assert np.mean(np.abs(normals) > 3) == pytest.approx(0.0027, rel=0.2)


def worker_of(rng, count, aic=False, indices=None, freedom=0):
    """A block of random columns, of which two are the same; with those columns and their response."""
    x, y = rng.standard_normal((count, 256)) / 2, rng.standard_normal(256)
    x[1] = x[0]
    gram, y = (x @ x.T).astype(np.float32), y + x[3]
    likelihood = Independent(
        bounds=np.array([0, count]), scores=(x @ y).astype(np.float32), diagonal=np.diag(gram).copy(),
        units=np.ones(1), noise=np.array([[y @ y, freedom]]),
        grams=[lambda a, b: gram[a:b]], variances=np.zeros(count),
    )  # fmt: skip
    terms, slab = Terms(Dosages(None, 256, count), indices=indices), Slab(np.array([0.5]), aic)
    worker = Worker(Study(terms, slab, likelihood, Prior(Annotations(), count, False), count))
    work.enter(0, *worker.quadratic)
    work.rebuild(worker.work)
    return worker, x, y


def by_formula(worker, x, y, members):
    members, study = np.array(members, int), worker.study
    design, ridge = (
        study.terms.summed(members)[0] @ x[members] if len(members) else x[:0],
        study.slab.ridges[0],
    )
    curvature, scores = design @ design.T + ridge * np.eye(len(design)), design @ y
    fit, freedom = scores @ np.linalg.solve(curvature, scores), study.likelihood.noise[0, 1]
    occam = len(design) if study.slab.aic else np.linalg.slogdet(curvature / ridge)[1] / 2
    return (-freedom / 2 * np.log1p(-fit / (y @ y)) if freedom else fit / 2) - occam


@pytest.mark.parametrize("kind", ["plain", "aic", "unknown variance", "risk indices"])
def test_every_slots_weights_keep_to_the_formula_through_a_long_run_of_changes(kind):
    rng, count, members = np.random.default_rng(len(kind)), 40, []
    indices = np.array([rng.permutation(6)[:3] for _ in range(count)])
    indices[np.arange(3) > rng.integers(3, size=(count, 1))] = -1
    options = {
        "aic": {"aic": True},
        "unknown variance": {"freedom": 250},
        "risk indices": {"indices": indices},
    }
    worker, x, y = worker_of(rng, count, **options.get(kind, {}))
    for _ in range(60):
        if len(members) > rng.integers(12):
            work.drop(position := int(rng.integers(len(members))), worker.work)
            members[position] = members[-1]
            members.pop()
        else:
            members.append(int(rng.choice(np.setdiff1d(np.arange(2, count), members))))
            work.add(members[-1], worker.work)
        position = int(rng.integers(-1, len(members)))
        base = [term for place, term in enumerate(members) if place != position]
        weigh(position, worker.work)
        weights, free = worker.work.vectors[work.WEIGHTS, :count], np.setdiff1d(np.arange(count), base)
        expected = np.array([by_formula(worker, x, y, [*base, j]) for j in free]) - by_formula(
            worker, x, y, base
        )
        assert np.allclose(np.log(weights[free]) + worker.status["top"], expected, atol=2e-3)
        assert not weights[base].any()


@pytest.mark.parametrize(("n", "missing"), [(5, 0), (203, 0.1), (1031, 0.02)])
def test_products_of_packed_calls_equal_those_of_their_columns(n, missing):
    rng = np.random.default_rng(n)
    x = linked_genotypes(rng, n, 71, missing=missing, frequencies=(0.02, 0.98))
    genotypes = Genotypes.of_calls(np.nan_to_num(x.T, nan=3).astype(np.uint8))
    terms = Terms(fill_by_linkage(genotypes, genotypes.counts(WORKERS), np.zeros(71, np.int32), WORKERS))
    for some, count in ((np.arange(71), 1), (np.array([20, 3, 4]), 5), (np.arange(2, 71), 19)):
        vectors, columns, stretch = (
            rng.random((count, n)),
            terms.columns(some).astype(float),
            terms.stretch(some),
        )
        assert isinstance(stretch, Packed)
        assert np.allclose(stretch.products(Probes(vectors)), columns @ vectors.T, atol=1e-3)
        assert np.allclose(stretch.squares(Probes(vectors)), columns**2 @ vectors.T, atol=1e-3)


@pytest.mark.parametrize("codings", [("dominant",), ("recessive",), CODINGS])
def test_coded_calls_stay_packed(codings):
    rng = np.random.default_rng(len(codings[0]))
    x = linked_genotypes(rng, 331, 60, missing=0.05, frequencies=(0.01, 0.99))
    genotypes = Genotypes.of_calls(np.nan_to_num(x.T, nan=3).astype(np.uint8))
    filled = fill_by_linkage(genotypes, genotypes.counts(WORKERS), np.zeros(60, np.int32), WORKERS)
    terms = Terms(filled, codings, np.nanmean(x, axis=0) > 1)
    for some, count in ((np.arange(len(terms)), 9), (np.array([20, 3, 4]), 1)):
        vectors, columns, stretch = rng.random((count, 331)), terms.columns(some), terms.stretch(some)
        assert isinstance(stretch, Packed)
        assert np.allclose(stretch.products(Probes(vectors)), columns @ vectors.T, atol=1e-3)
        assert np.allclose(stretch.squares(Probes(vectors)), columns**2 @ vectors.T, atol=1e-3)


def test_a_glimpse_of_the_samples_loses_no_partner(monkeypatch):
    x = linked_genotypes(np.random.default_rng(0), 5000, 120, missing=0.02, frequencies=(0.005, 0.5))
    genotypes = Genotypes.of_calls(np.nan_to_num(x.T, nan=3).astype(np.uint8))
    arguments = genotypes, genotypes.counts(WORKERS), np.zeros(120, np.int32), WORKERS
    quick = fill_by_linkage(*arguments)
    monkeypatch.setattr("gwasel.core.fill._GLIMPSED_WORDS", 10**6)
    assert quick.steps.any() and np.array_equal(quick.steps, fill_by_linkage(*arguments).steps)


def test_rows_from_a_file_are_those_from_memory_and_a_short_file_is_noticed(tmp_path):
    worker, _, _ = worker_of(np.random.default_rng(0), 10)
    gram = (grams := worker.study.likelihood.grams)[0](0, 10)
    (tmp_path / "gram").write_bytes(b"head" + gram.tobytes()[:-1])
    with open(tmp_path / "gram", "rb") as file:
        grams[0] = Filed(file, 4, 10, 10)
        worker = Worker(worker.study)
        work.enter(0, *worker.quadratic)
        for term in (7, 2, 9):
            worker.callback.check()
            work.add(term, worker.work)
        assert np.array_equal(worker.work.rows[:2, :10], gram[[7, 2]]) and not worker.work.addresses.any()
        with pytest.raises(OSError, match="cut short"):
            worker.callback.check()


def test_an_error_in_python_comes_out_of_the_kernel():
    worker, _, _ = worker_of(np.random.default_rng(0), 10)
    worker.study.likelihood.grams[0] = lambda a, b: 1 / 0
    work.add(4, worker.work)
    with pytest.raises(ZeroDivisionError):
        worker.callback.check()


@pytest.mark.parametrize("kind", ["cases", "residuals"])
def test_the_saddlepoint_gives_the_tail_of_a_rare_alleles_score(kind):
    """Ten carriers among 2,000, of whom five are cases where a twentieth are."""
    x, y = (np.arange(2000) < 10) - 0.005, (np.arange(2000) % 20 == 0) * 1.0
    law = Law.of_cases(np.full(2000, 0.05)) if kind == "cases" else Law.of_residuals(y)
    z = np.array([(5 - 0.5) / np.sqrt(0.0475 * x @ x)])
    deviate = saddlepoints(x[None].astype(np.float32), z, law)[0][0]
    assert log_ndtr(-deviate) == pytest.approx(
        np.log(binom.sf(5, 10, 0.05) + binom.pmf(5, 10, 0.05) / 2), abs=0.7
    )


@pytest.mark.parametrize("flaw", [0, 0.1])
def test_coefficients_follow_their_posterior_among_many_groups(flaw):
    """There they move on a surrogate, and must be right even if that is poor."""
    rng = np.random.default_rng(0)
    values = np.sort(rng.standard_normal((40, 1000)).astype(np.float32)).ravel()
    prior, members = Prior(Annotations(("w",), (values,)), len(values), True), np.arange(700, 40_000, 4010)
    probit, stream, draws = prior.probit(np.zeros(2)), np.ones(1, np.uint64), []
    surrogate = surrogate_of(prior, np.zeros(2), len(members))
    surrogate.probit.effects[1, : len(surrogate.groups)] += flaw
    for _ in range(3000):
        update_prior(prior.groups[members].astype(np.int32), 1, 40_000.0, probit, surrogate, stream)
        draws.append(probit.coefficients.copy())
    grid = np.stack(np.meshgrid(np.linspace(-0.2, 1.1, 40), np.linspace(-0.4, 0.7, 40)), -1).reshape(-1, 2)
    level, (counts, edges) = prior.baseline + grid[:, :1], np.histogram(values, 200)
    held = level + grid[:, 1:] * values[members]
    logs = log_ndtr(-level - grid[:, 1:] * (edges[1:] + edges[:-1]) / 2) @ counts - (grid**2).sum(1) / 2
    chances = softmax(logs + (log_ndtr(held) - log_ndtr(-held)).sum(1))
    mean, sd = chances @ grid, np.sqrt(chances @ grid**2 - (chances @ grid) ** 2)
    assert (np.abs(np.mean(draws, 0) - mean) < 0.2 * sd).all() and np.allclose(
        np.std(draws, 0), sd, rtol=0.15
    )


def test_annotations_are_selected_alike_with_and_without_a_surrogate():
    """Two are correlated, so that one may stand in for the other, and one marks few variants."""
    rng = np.random.default_rng(1)
    first = rng.standard_normal(8000).astype(np.float32)
    second = (0.8 * first + 0.6 * rng.standard_normal(8000)).astype(np.float32)
    members = np.append(np.argsort(first)[5500::320], 3).astype(np.int32)
    annotations = Annotations(("a", "b", "c"), (first, second, np.arange(12)))
    prior, found = Prior(annotations, 8000, True, select=True), []
    for surrogate in (None, surrogate_of(prior, np.zeros(4), len(members))):
        probit, stream, draws = prior.probit(np.zeros(4)), np.ones(1, np.uint64), []
        for _ in range(12_000):
            update_prior(members, 1, 8000.0, probit, surrogate or no_surrogate(probit), stream)
            draws.append(probit.coefficients.copy())
        found.append([np.mean(np.array(draws) != 0, axis=0), np.mean(draws, axis=0)])
    assert 0.05 < found[0][0][2] < 0.95 and 0.05 < found[0][0][3] < 0.95
    assert np.allclose(*found, atol=0.06)
