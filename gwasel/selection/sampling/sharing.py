"""Learns how effects are shared between studies: their correlation, and the shares of the patterns.

A short chain draws both between its iterations. They are then held, as the background's variance is.
"""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.jit import kernel
from gwasel.core.job import State
from gwasel.selection.model.joint import N_COMMON, Joint, Sharing
from gwasel.selection.model.study import Study
from gwasel.selection.sampling.draws import Point
from gwasel.selection.sampling.evidence import present
from gwasel.selection.sampling.informed import Scope, run_round
from gwasel.selection.sampling.joint_evidence import fit_jointly
from gwasel.selection.sampling.work import Studies, Work, add, enter
from gwasel.selection.sampling.worker import Worker

CORRELATIONS = 1 - 2 ** (-np.arange(17) / 2)
"""The values of ρ, which are equally likely. What matters is 1 - ρ, so they are even in its logarithm."""

_SETTLING, _BURN_IN, _DRAWS = 4, 16, 32  # iterations


def _prior_counts(n_studies: int) -> Array:
    """Of a Dirichlet law: most members have correlated effects."""
    return np.array([8, 1, *[1 / n_studies] * n_studies])


def first_guess(n_studies: int) -> Sharing:
    counts = _prior_counts(n_studies)
    return Sharing(float(np.median(CORRELATIONS)), counts / counts.sum())


@kernel
def _add_evidences(
    heads: Array, members: Array, values: Array, totals: Array, studies: Studies, blocks: Array,
    scores: Array, diagonal: Array, work: Work,
) -> None:  # fmt: skip
    """Of every block's model, at each value of ρ."""
    at, done = work.status[0], 0
    for block in range(len(heads)):
        enter(block, blocks, scores, diagonal, work)
        for member in members[done : done + heads[block]["size"]]:
            add(member.term - at.first, work)
        done += present(work)
        for place in range(len(values) if at.size else 0):
            studies.correlations[0] = values[place]
            fit, penalty = fit_jointly(at.size, heads[block]["scale"], studies, work)
            totals[place] += fit / 2 - penalty


def learn_sharing(study: Study) -> State:
    """The posterior of ρ over `CORRELATIONS`, and the mean shares."""
    joint, worker, rng = study.likelihood, Worker(study), np.random.default_rng(0)
    assert isinstance(joint, Joint) and worker.work.studies
    point = Point.of(study, np.empty(0, np.int64), np.zeros(study.prior.n_coefficients))
    point = run_round(worker, point, range(_SETTLING), _SETTLING, rng, Scope(learns=False)).end
    chances, shares = np.zeros(len(CORRELATIONS)), np.zeros(joint.each)
    for iteration in range(_BURN_IN + _DRAWS):
        point, logs = run_round(worker, point, range(1), 1, rng).end, np.zeros(len(CORRELATIONS))
        _add_evidences(point.heads, point.members, CORRELATIONS, logs, worker.work.studies, *worker.quadratic)
        worker.callback.check()
        weights = np.exp(logs - logs.max())
        weights /= weights.sum()
        counts = np.bincount(point.members["term"] % joint.each, minlength=joint.each)
        counts = counts + _prior_counts(joint.each - N_COMMON)
        joint.share(Sharing(rng.choice(CORRELATIONS, p=weights), rng.dirichlet(counts).clip(1e-3)))
        if iteration >= _BURN_IN:
            chances, shares = chances + weights / _DRAWS, shares + counts / counts.sum() / _DRAWS
    return {"correlation_chances": chances, "pattern_shares": shares}


def correlation_quantiles(learned: State, *levels: float) -> list[float]:
    """Each value's chance is spread evenly around it."""
    ends = np.append(0, learned["correlation_chances"].cumsum())
    steps = np.interp(levels, ends, np.arange(len(ends)) - 0.5).clip(0, len(CORRELATIONS) - 1)
    return (1 - (1 - CORRELATIONS[1]) ** steps).tolist()
