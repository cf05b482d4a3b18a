"""The second paper's theorems on exact tables, and what follows for sample sizes and enrichment."""

from itertools import combinations, product

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import false_discovery_control, fisher_exact

import gwasel
from gwasel.synergy.enrichment import fisher
from gwasel.synergy.layout import layout
from gwasel.synergy.scan import table_values
from tests.helpers import binary, column


def exact_measures(chances, betas, members):
    """Of the table that ten million samples would give on average, for features of -1 and +1."""
    x = np.array(list(product((-1, 1), repeat=len(chances))))
    shares = np.where(x > 0, chances, 1 - np.array(chances)).prod(1)
    eta = sum(beta * x[:, list(term)].prod(1) for term, beta in betas.items())
    table = (1e7 * shares[:, None] * expit(np.outer(eta, [1, -1]))).reshape((2,) * (len(chances) + 1))
    table = table.sum(tuple(set(range(len(chances))) - set(members))).reshape(1, -1, 2)
    values = table_values(
        layout(len(members), 2), table.round().astype(np.float32), ("synergy", "adjusted-synergy")
    )
    return values["synergy"][0], values["adjusted-synergy"][0]


BETAS = {(0,): 0.03, (1,): -0.02, (0, 1): 0.05, (1, 2): 0.04, (0, 2): 0.045, (0, 1, 2): 0.03}


@pytest.mark.parametrize("members", [(0,), *combinations(range(3), 2), (0, 1, 2)])
def test_theorem_1(members):
    p = np.array([0.3, 0.6, 0.8])
    total = sum(
        beta * (2 * p[list(set(term) - set(members))] - 1).prod()
        for term, beta in BETAS.items()
        if set(members) <= set(term)
    )
    expected = (4 * p * (1 - p))[list(members)].prod() / 8 * total**2
    assert exact_measures(p, BETAS, members)[0] == pytest.approx(expected, rel=0.03)


def test_corollaries_2_and_3():
    assert exact_measures([0.5] * 3, BETAS, (0, 1))[0] == pytest.approx(0.05**2 / 8, rel=0.02)
    assert exact_measures([0.3, 0.6, 0.8], BETAS, (0, 1, 2))[1] == pytest.approx(0.03**2, rel=0.03)


def test_sample_size_gives_the_power_it_promises():
    n, bound = column(gwasel.sample_size(odds_ratio=1.8, maf=0.4, level=0.001, power=0.7).samples, "N")
    assert bound == pytest.approx(2.3e10, rel=0.03)
    rng, hits = np.random.default_rng(0), []
    for _ in range(100):
        x = rng.binomial(2, 0.4, (int(n), 2))
        found = gwasel.synergy_scan(x, pheno=binary(rng, np.log(1.8) * x.prod(1)), background="none")
        hits.append(column(found.interactions, "P")[0] < 0.001)
    assert np.mean(hits) == pytest.approx(0.7, abs=0.14)


def test_fisher_matches_scipy():
    overlaps, sizes = np.array([0, 3, 9, 20]), np.array([15, 12, 40, 190])
    tests = fisher(overlaps[:, None], sizes[:, None], np.array([20]), np.array([200]))
    expected = [
        fisher_exact([[k, m - k], [20 - k, 180 - m + k]], "greater")
        for k, m in zip(overlaps, sizes, strict=True)
    ]
    assert np.allclose(tests["P"], [e.pvalue for e in expected])
    assert np.allclose(tests["ODDS_RATIO"], [e.statistic for e in expected])
    assert np.allclose(tests["FDR"], false_discovery_control(tests["P"]))
    assert fisher(*map(np.array, ([[1]], [[10]], [100], [10**13])))["P"][0] == pytest.approx(1e-10, rel=1e-6)
