"""Cox's likelihood against its slow twin, and against R."""

from itertools import product

import numpy as np
import pytest

from gwasel.api.selection.trial_tables import kaplan_meier
from gwasel.core.cox import RiskRules
from gwasel.core.glm import TO_THE_TOP, fit
from gwasel.null.model import NullModel
from tests.reference.regression import cox


def study(seed, n, step):
    """Times in whole steps. One stratum has no events, and one has a single sample."""
    rng = np.random.default_rng(seed)
    strata = np.append(rng.integers(4, size=n - 1), 4)
    x = rng.binomial(2, 0.2 + 0.1 * strata, (5, n)).astype(float)
    times = np.ceil(rng.exponential(np.exp(0.4 * strata - 0.5 * x[0] + 0.3 * x[4])) / step)
    events = (rng.random(n) < 0.7) * (strata != 2) * 1
    return x, times, events, strata, np.floor(times * rng.random(n)) * rng.integers(2, size=n)


@pytest.mark.parametrize(("n", "step"), [(60, 0.3), (300, 1.0), (300, 0.02), (300, 1e-6)])
def test_the_fit_equals_the_slow_one(n, step):
    x, times, events, *given = study(n, n, step)
    offsets = np.sin(np.arange(n))
    for rules in map(RiskRules._make, product(*((None, each) for each in given), (True, False))):
        value, beta, curvature = cox(x.T, times, events, 0.5, *rules, offsets)
        work = NullModel(events, False, x, times, rules=rules).regression(0, 0.5)._replace(offsets=offsets)
        assert fit(work, n, 6, True, TO_THE_TOP)[0] == pytest.approx(value, abs=1e-5)
        assert np.allclose(work.coefficients[1:], beta, atol=5e-4)
        factor = np.tril(work.factor)[1:, 1:]
        assert np.allclose(factor @ factor.T, curvature, atol=1e-3 * curvature.max())
        assert np.allclose(x @ work.residual[:n], 0.5 * beta, atol=0.02)
        assert np.allclose(work.weights[:n], events - work.residual[:n]) and work.weights.min() >= 0
        assert np.allclose(
            np.bincount(np.zeros(n, int) if rules.strata is None else rules.strata, work.residual[:n]), 0
        )


@pytest.mark.parametrize(
    ("efron", "expected"), [(True, (0.54571, 0.11464, -782.8528)), (False, (0.45813, 0.11241, -819.2373))]
)
def test_as_coxph_has_it(efron, expected):
    """From survival 3.5.3: coxph(Surv(entry, time, event) ~ x1 + … + x5 + strata(s), ties = …), for x1."""
    x, times, events, strata, entries = study(1, 400, 0.5)
    null = NullModel(events, False, x[1:], times, rules=RiskRules(strata, entries, efron))
    effects, value = null.given(strata == np.arange(1, 5)[:, None]).effects(x[:1])
    assert (*effects[:, 0], value) == pytest.approx(expected, abs=2e-4)


def test_a_separated_variant_under_late_entry_reaches_the_supremum():
    x, times, events, strata, entries = study(2, 200, 0.01)
    null = NullModel(events, False, x[:0], times, rules=RiskRules(strata, entries))
    kept = events == 1  # an infinite effect leaves the others no hazard
    supremum = cox(x.T[kept, :0], times[kept], events[kept], 0.0, strata[kept], entries[kept])[0]
    assert null.effects(events[None])[1] == pytest.approx(supremum, abs=1e-3)


def test_curves_count_only_those_who_have_entered():
    _, times, events, _, entries = study(3, 100, 0.2)
    share = 1.0
    for time, at_risk, found in kaplan_meier(times, events, entries).T:
        assert at_risk == np.sum((entries < time) & (time <= times))
        share *= 1 - events[times == time].sum() / max(at_risk, 1)
        assert found == pytest.approx(share)
