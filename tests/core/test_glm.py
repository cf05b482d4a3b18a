import numpy as np
import pytest

from gwasel.core.elementary import exp_negative, log1p_unit
from gwasel.core.glm import fit, regression
from gwasel.core.jit import kernel
from tests.helpers import binary
from tests.reference.regression import logistic


def fast(design, y, precision):
    n, d = design.shape
    work = regression(n, d)
    work.design[:, :n], work.response[:n], work.precision[:] = design.T, y, precision
    return (*fit(work, n, d, True, False), work)


@pytest.mark.parametrize(("n", "d"), [(7, 1), (50, 3), (333, 9), (5000, 14)])
def test_mode_value_and_curvature(n, d):
    rng = np.random.default_rng(n)
    design = rng.standard_normal((n, d)).astype(np.float32).astype(float)
    y, precision = binary(rng, design.sum(1)), rng.random(d)
    (value, rank, work) = fast(design, y, precision)
    (expected, mode, curvature) = logistic(design, y, 1.0, precision)
    assert (value, rank) == (pytest.approx(expected, abs=1e-5), d)
    assert np.allclose(work.coefficients, mode, atol=2e-3)
    assert np.allclose(np.tril(work.factor), np.linalg.cholesky(curvature), rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("seed", range(10))
def test_separation_gives_the_limit_and_collinear_columns_add_nothing(seed):
    rng = np.random.default_rng(seed)
    y, x = rng.integers(2, size=90), rng.integers(3, size=(90, 2))
    carriers = (y == 1) & (rng.random(90) < 0.3)
    value, rank, _ = fast(np.column_stack([np.ones(90), carriers, x, x.sum(1)]), y, 0)
    assert value == pytest.approx(
        logistic(np.column_stack([np.ones(90), x])[~carriers], y[~carriers])[0], abs=1e-4
    )
    assert rank == 4


def test_polynomials_match_the_library():
    @kernel
    def both(x):
        return exp_negative(x), log1p_unit(min(x, 1.0))

    for x in [0.0, *np.geomspace(1e-12, 690, 300)]:
        assert both(x) == pytest.approx((np.exp(-x), np.log1p(min(x, 1))), rel=1e-11, abs=0)
