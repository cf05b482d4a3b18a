import numpy as np
import pytest

from gwasel.core.cholesky import factorise
from gwasel.core.elementary import exp_negative, exp_negative_single, log1p_unit, log1p_unit_single
from gwasel.core.glm import TO_THE_TOP, fit, regression
from gwasel.core.jit import kernel
from tests.helpers import binary
from tests.reference.regression import logistic


def fast(design, y, precision):
    n, d = design.shape
    work = regression(n, d)
    work.design[:, :n], work.response[:n], work.precision[:] = design.T, y, precision
    return (*fit(work, n, d, True, TO_THE_TOP), work)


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


def test_single_precision_polynomials():
    @kernel
    def both(x):
        return exp_negative_single(x), log1p_unit_single(min(x, np.float32(1)))

    for x in np.geomspace(1e-12, 50, 300).astype(np.float32):
        assert both(x) == pytest.approx((np.exp(-float(x)), np.log1p(min(float(x), 1))), rel=4e-6, abs=0)


@pytest.mark.parametrize("size", [0, 1, 2, 7, 16, 17, 50])
def test_a_factor_within_a_larger_matrix(size):
    rng = np.random.default_rng(size)
    x = rng.standard_normal((size, 80))
    matrix = np.full((size + 1, size + 3), np.nan)
    matrix[np.tril_indices(size)] = (x @ x.T)[np.tril_indices(size)]
    assert factorise(matrix, size) == size
    assert np.allclose(np.tril(matrix[:size, :size]), np.linalg.cholesky(x @ x.T))
    assert np.isnan(matrix[size]).all() and np.isnan(matrix[:, size:]).all()


@pytest.mark.parametrize("apart", [1, 0.12, 0.08, 1e-2, 1e-4, 0])
@pytest.mark.parametrize(("n", "unit"), [(300, 1), (3000, 1000), (100_000, 1)])
def test_the_determinant_keeps_its_accuracy_as_columns_become_collinear(n, unit, apart):
    rng = np.random.default_rng(n)
    design = rng.standard_normal((n, 8))
    design[:, 4:] = design[:, :4] + apart * design[:, 4:]
    y, design = binary(rng, design[:, 0]), (unit * design).astype(np.float32).astype(float)
    work = fast(design, y, 0.1)[2]
    exact = np.linalg.slogdet((design.T * work.weights[:n]) @ design + 0.1 * np.eye(8))[1]
    assert np.log(np.diag(work.factor)).sum() == pytest.approx(exact / 2, abs=1e-4)
