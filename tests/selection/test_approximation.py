"""The kernels under the walk, against their obvious twins."""

import numpy as np
import pytest
from scipy.special import log_ndtr
from scipy.stats import norm

from gwasel.core.jit import kernel
from gwasel.selection.quadratic import Quadratic, approximate, change, commit, linear, rebuild
from gwasel.selection.tails import tails


def test_the_polynomials_of_the_normal_tails():
    evaluate = kernel(lambda x: tails(x))
    x = np.linspace(-9.9, 9.9, 1001).astype(np.float32).astype(float)
    excluded, included, hazard = np.array([evaluate(value) for value in x]).T
    assert np.allclose(excluded, log_ndtr(-x), rtol=5e-6, atol=0)
    assert np.allclose(included, log_ndtr(x), rtol=5e-6, atol=0)
    assert np.allclose(hazard, np.exp(norm.logpdf(x) - log_ndtr(-x)), rtol=1e-4, atol=0)
    assert evaluate(14.0)[0] == evaluate(-14.0)[1] == pytest.approx(log_ndtr(-14), abs=0.1)


@kernel
def step(members, position, slot, quadratic, model):
    gain, score, information = change(members, position, slot, 0, quadratic, model)
    commit(len(members), position, slot, score, information, model)
    return gain


@pytest.mark.parametrize("aic", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_long_run_of_updates_keeps_to_the_formula(seed, aic):
    rng, count, ridge = np.random.default_rng(seed), 60, 4.0
    rounded = rng.integers(-900, 900, (count, 256)).astype(np.int16)
    rounded[1] = rounded[0]
    x = rounded / 1000
    gram, scores = x @ x.T, x @ rng.standard_normal(256)
    quadratic = Quadratic(
        rounded[:40].view(np.uint32), rounded[40:].view(np.uint32), np.full(count, 1e-3), scores,
        np.empty((count, 0)), np.diag(gram).copy(), np.full((40, 40), np.nan, np.float32),
        np.full((20, count), np.nan, np.float32), np.empty((count, 0), np.int64), np.array([ridge]), aic, 1.0,
        np.zeros((1, count)),
    )  # fmt: skip
    members, model = rng.permutation(count)[:20], linear(count)
    value = rebuild(members, 0, quadratic, model)
    for _ in range(300):
        kind = rng.integers(3) if 0 < len(members) < count else 2 * bool(len(members))
        position = int(rng.integers(len(members))) if kind else -1
        slot = int(rng.choice(np.setdiff1d(np.arange(count), members))) if kind < 2 else -1
        value += step(members, position, slot, quadratic, model)
        if kind:
            members[position] = members[-1]
        members = np.append(members[: len(members) - (kind > 0)], [slot] * int(kind < 2)).astype(np.int64)
        curvature = gram[np.ix_(members, members)] + ridge * np.eye(len(members))
        occam = len(members) if aic else np.linalg.slogdet(curvature / ridge)[1] / 2
        exact = scores[members] @ np.linalg.solve(curvature, scores[members]) / 2 - occam
        assert (value, approximate(members, 0, quadratic, model)) == pytest.approx((exact, exact), abs=1e-4)
