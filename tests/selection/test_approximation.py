"""The kernels under the walk, against their obvious twins."""

import numpy as np
import pytest
from scipy.special import log_ndtr
from scipy.stats import kstest

from gwasel.core.jit import kernel
from gwasel.core.stream import normal, stream_from, uniform
from gwasel.selection.model.probit import log_chances
from gwasel.selection.sampling import sums
from gwasel.selection.sampling.quadratic import Quadratic, change, model_state, rebuild


def test_the_polynomials_of_the_normal_tails():
    x = np.linspace(-9.9, 9.9, 1001).astype(np.float32).astype(float)
    assert np.allclose(log_chances(x), [log_ndtr(-x), log_ndtr(x)], rtol=5e-6, atol=0)
    assert np.diag(log_chances(np.array([14.0, -14.0]))) == pytest.approx(log_ndtr(-14), abs=0.1)


def test_the_kernels_random_numbers():
    draw = kernel(lambda stream: (uniform(stream), normal(stream)))
    stream = stream_from(np.random.default_rng(0))
    uniforms, normals = np.array([draw(stream) for _ in range(100_000)]).T
    assert min(kstest(uniforms, "uniform").pvalue, kstest(normals, "norm").pvalue) > 0.01
    assert np.mean(np.abs(normals) > 3) == pytest.approx(0.0027, rel=0.2)


def pool_of(rng, count, aic, indices=None):
    x = rng.standard_normal((count, 256)) / 2
    x[1] = x[0]
    indices = np.empty((count, 0), np.int64) if indices is None else indices
    return Quadratic(
        (x @ x.T).astype(np.float32), x @ rng.standard_normal(256), np.zeros((1, count)), np.array([4.0]),
        aic, np.arange(count), indices, count, np.zeros(count, np.int64), np.zeros(count), np.zeros(1),
    )  # fmt: skip


def by_formula(pool, design):
    """`design` is [coefficient, slot]."""
    curvature, scores = design @ pool.gram @ design.T + 4 * np.eye(len(design)), design @ pool.scores
    occam = len(design) if pool.aic else np.linalg.slogdet(curvature / 4)[1] / 2
    return scores @ np.linalg.solve(curvature, scores) / 2 - occam


@pytest.mark.parametrize("aic", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_long_run_of_updates_keeps_to_the_formula(seed, aic):
    rng, count, size = np.random.default_rng(seed), 60, 20
    pool, state = pool_of(rng, count, aic), model_state(count, count)
    value = rebuild(rng.permutation(count)[:size], 0, pool, state)
    for _ in range(300):
        kind = rng.integers(3) if 0 < size < count else 2 * bool(size)
        position = int(rng.integers(size)) if kind else -1
        slot = int(rng.choice(np.setdiff1d(np.arange(count), state.model[:size]))) if kind < 2 else -1
        value, size = value + change(position, slot, size, 0, pool, state), size + 1 - int(kind)
        assert value == pytest.approx(by_formula(pool, np.eye(count)[state.model[:size]]), abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_risk_indices_keep_to_the_formula(seed):
    rng = np.random.default_rng(seed)
    indices = np.array([rng.permutation(6)[:3] for _ in range(30)])
    indices[np.arange(3) > rng.integers(3, size=(30, 1))] = -1
    pool, members = pool_of(rng, 30, False, indices), rng.permutation(30)[: 2 + 3 * seed]
    design = np.array([(indices == key).any(1) & np.isin(np.arange(30), members) for key in range(6)]) * 1.0
    assert sums.log_evidence(members, 0, pool, model_state(90, 30))[0] == pytest.approx(
        by_formula(pool, design), abs=1e-4
    )
