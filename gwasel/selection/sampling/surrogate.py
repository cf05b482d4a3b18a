"""Among many groups, the coefficients take their steps on a sample that stands for all.

Only the prior of the empty model sums over every group. The steps are reversible for the sample's sum, so
accepting their end with the ratio of the two sums, at the end over at the start, is exact.
"""

from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.elementary import copy
from gwasel.core.jit import kernel
from gwasel.core.stream import accepts, below, uniform
from gwasel.selection.model.prior import Prior
from gwasel.selection.model.probit import Probit, log_chances, log_empty
from gwasel.selection.sampling.coefficients import update_axes, update_coefficients, update_sparse
from gwasel.selection.sampling.work import add_multiple

_SAMPLED, _FOR_EACH_COLUMN, _WORTH_IT = 1024, 128, 4  # groups; and how many times as many make a sample pay
_SWEEPS, _SHORT_SHARE = 6, 0.15  # of paths that are one step, so that a poor sample cannot stop a chain


class Surrogate(NamedTuple):
    groups: Array  # the sample; none if every step is taken on all groups
    probit: Probit  # of those, with room for the members'
    places: Array  # of the members there
    trial: Array  # [group] -> scratch
    is_corrected: bool


def _count(prior: Prior) -> int:
    return _SAMPLED + _FOR_EACH_COLUMN * prior.n_dense


def is_sampled(prior: Prior) -> bool:
    return prior.n_dense > 0 and len(prior.sizes) > _WORTH_IT * _count(prior)


def _sample(prior: Prior, probit: Probit) -> tuple[Array, Array]:
    """Groups, and how many variants each stands for. The sum and its gradient are right at this predictor.

    Likely groups are favoured, and so are unusual ones, whose α may yet come to matter.
    """
    log_out = log_chances(probit.predictor)[0]
    masses, oddness = prior.sizes * -log_out, np.ones(len(log_out), np.float32)
    for axis in range(prior.n_baselines, prior.n_dense):
        spread = np.float32(probit.covariances[axis, axis] * prior.n_dense + 1e-30)
        oddness += np.square(prior.effects[axis] - np.float32(probit.means[axis])) / spread
    rates = np.cumsum((masses + prior.sizes * (masses.sum() / prior.sizes.sum() / 2)) * oddness, dtype=float)
    rates *= _count(prior) / rates[-1]
    points = np.arange(_count(prior)) + np.random.default_rng(0).random(_count(prior))
    groups, repeats = np.unique_counts(np.searchsorted(rates, points))
    weights = repeats / np.diff(rates, prepend=0)[groups]
    # Calibration by regression: the least change of the weights that matches those totals.
    slopes = prior.sizes * np.exp(-np.square(probit.predictor) / 2 - log_out)
    totals = np.append(prior.effects @ slopes, masses.sum())
    parts = np.vstack([prior.effects[:, groups], masses[groups] / slopes[groups].clip(1e-30)]).astype(float)
    shares = weights * slopes[groups]
    change = np.linalg.lstsq((parts * shares) @ parts.T, totals - parts @ shares, 1e-6)[0] @ parts
    return groups, (prior.sizes[groups] * weights * (1 + change).clip(0.2, 5)).astype(np.float32)


def surrogate_of(prior: Prior, centre: Array, room: int) -> Surrogate:
    """About these dense coefficients, for so many members."""
    probit = prior.probit(np.append(centre, np.zeros(prior.n_coefficients - prior.n_dense)))
    groups, sizes = _sample(prior, probit)
    effects = np.zeros((prior.n_dense, len(groups) + room), np.float32)
    effects[:, : len(groups)] = prior.effects[:, groups]
    small = probit._replace(sizes=sizes, effects=effects, predictor=np.zeros(effects.shape[1], np.float32))
    return Surrogate(
        groups, small, np.arange(len(groups), effects.shape[1], dtype=np.int32), probit.predictor, True
    )


def no_surrogate(probit: Probit) -> Surrogate:
    return Surrogate(np.empty(0, np.int64), probit, np.empty(0, np.int32), probit.predictor, True)


@kernel
def _update_on_sample(
    groups: Array, n_variants: float, probit: Probit, surrogate: Surrogate, stream: Array
) -> None:
    small, trial, first = surrogate.probit, surrogate.trial, len(surrogate.groups)
    for place in range(first):
        small.predictor[place] = probit.predictor[surrogate.groups[place]]
    for member in range(len(groups)):
        small.predictor[first + member] = probit.predictor[groups[member]]
    for axis in range(len(probit.effects)):
        source, target = probit.effects[axis], small.effects[axis][first:]
        for member in range(len(groups)):
            target[member] = source[groups[member]]
    copy(probit.coefficients, small.coefficients)
    small.empty[0] = log_empty(small.predictor, small.sizes)
    error, count = probit.empty[0] - small.empty[0], len(probit.effects) + 1
    start, stop = 0, _SWEEPS * count
    if uniform(stream) < _SHORT_SHARE:
        start = below(count, stream)
        stop = start + 1
    update_axes(
        start, stop, uniform(stream) < 0.5, surrogate.places[: len(groups)], n_variants, small, stream
    )
    copy(probit.predictor, trial)
    for axis in range(len(probit.effects)):
        size = small.coefficients[axis] - probit.coefficients[axis]
        if size:
            add_multiple(size, probit.effects[axis], trial, len(trial))
    empty = log_empty(trial, probit.sizes)
    if accepts((empty - small.empty[0] - error) * surrogate.is_corrected, stream):
        copy(trial, probit.predictor)
        copy(small.coefficients, probit.coefficients)
        probit.empty[0] = empty


@kernel
def update_prior(
    groups: Array, sweeps: int, n_variants: float, probit: Probit, surrogate: Surrogate, stream: Array
) -> None:
    """As `update_coefficients`."""
    if len(surrogate.groups) and sweeps:
        _update_on_sample(groups, n_variants, probit, surrogate, stream)
        update_sparse(groups, probit, stream)
    else:
        update_coefficients(groups, sweeps, n_variants, probit, stream)
