"""The ceiling on a table's score is a true bound, and a close one."""

import numpy as np
import pytest

from gwasel.synergy.exact.ceiling import ceilings
from gwasel.synergy.exact.chisquare import excess_deviances
from gwasel.synergy.exact.statistics import deviance_test
from gwasel.synergy.layout import layout


@pytest.mark.parametrize(("order", "n_levels", "rate"), [(3, 3, 0.5), (4, 3, 0.5), (4, 3, 0.05), (4, 2, 0.3)])
def test_sparse_tables_are_dropped_only_if_they_are_under_their_floor(order, n_levels, rate):
    rng, shape = np.random.default_rng(order), layout(order, n_levels)
    sizes = rng.poisson(rng.lognormal(2, 2, (200, len(shape.levels))))
    cases = rng.binomial(sizes, rate)
    tables = np.stack([cases, sizes - cases], axis=2).astype(np.float32)
    excess = excess_deviances(order, np.arange(sizes.max()) < rate * sizes.max())
    exact = deviance_test(tables, shape, excess)["score"]
    has_test = ~np.isnan(exact)
    lowest = ceilings(tables, shape, excess, np.zeros(200))
    assert (np.isneginf(lowest) == ~has_test).all() and has_test.sum() > 20
    assert (lowest >= exact)[has_test].all()
    assert np.median((lowest - exact)[has_test]) < 0.5
    floor = np.nanmedian(exact)
    found = deviance_test(tables, shape, excess, np.full(200, floor))["score"]
    assert (found == exact)[exact >= floor].all() and (found[exact < floor] < floor).all()
