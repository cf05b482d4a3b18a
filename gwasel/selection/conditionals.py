"""Rao-Blackwell terms: each variant's chance given the rest of a drawn model.

A variant's linked cluster is left open too. Given what lies outside it, the cluster may be empty
or hold any one member, so a variant is weighed against the neighbours that could replace it.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit

from gwasel.core.arrays import Array, log_sum, log_sum_by
from gwasel.core.elementary import copy
from gwasel.core.jit import kernel
from gwasel.selection.evidence import Fitter, Terms, effect, log_evidence, log_evidence_near, remember
from gwasel.selection.expansion import Expansion
from gwasel.selection.focus import slots_of
from gwasel.selection.moves import add, drop
from gwasel.selection.pools import with_others
from gwasel.selection.quadratic import Linear, Quadratic, change, linear, rebuild
from gwasel.selection.rounds import Point
from gwasel.selection.target import Fit, Target

EXACT_ABOVE = math.log(0.001)
"""The log odds above which the exact evidence replaces the approximation."""

# The approximation's error follows how far a move shifts the fit, not how likely it is. In a
# polygenic model thousands of null variants pass EXACT_ABOVE by their prior alone, so an addition
# that is still unlikely, and moves no sample's log odds by much, keeps its approximation.
_GENTLE_BELOW, _GENTLE_SHIFT = math.log(0.02), 0.6

_Moves = np.dtype(
    [
        ("position", "i8"),
        ("slot", "i8"),
        ("reach", "f8"),
        ("log_ratio", "f8"),
        ("beta", "f8"),
        ("variance", "f8"),
    ]
)


@kernel
def _weigh(
    model: Array, scale: int, moves: Array, terms: Terms, quadratic: Quadratic, unit: float,
    linears: tuple[Linear, Linear], fitter: Fitter, trial: Array, max_size: int,
) -> None:  # fmt: skip
    """Add the change in log evidence to each move's prior ratio, and note its effect."""
    exact = log_evidence(model, scale, terms, fitter)
    remember(model, fitter)
    approximate = rebuild(model, scale, quadratic, linears[0])
    # A linear model is its own expansion, but for the change in the residual variance.
    closed_form = fitter.work.gaussian and not fitter.aic and not terms.indices.shape[1]
    last_dropped = -1
    for index in range(len(moves)):
        move = moves[index]
        position, slot = move["position"], move["slot"]
        copy(model, trial)
        size = drop(trial, len(model), position) if position >= 0 else len(model)
        size = add(trial, size, slot, terms.variants, max_size) if slot >= 0 else size
        if size < 0:
            move["log_ratio"] = -math.inf
            continue
        if terms.indices.shape[1]:
            gain = rebuild(trial[:size], scale, quadratic, linears[1]) - approximate
            column = 0
            while slot >= 0 and linears[1].keys[column] != terms.indices[slot, 0]:
                column += 1
            beta = linears[1].coefficients[column]
            variance = linears[1].inverse[column, column]
        else:
            gain, score, information = change(model, position, slot, scale, quadratic, linears[0])
            beta, variance = score / information, 1 / information
        move["beta"], move["variance"] = beta * unit, variance * unit * unit
        odds = gain + move["log_ratio"]
        gentle = position < 0 and odds < _GENTLE_BELOW and abs(beta) * move["reach"] < _GENTLE_SHIFT
        if closed_form:
            explained = beta * beta / variance if slot >= 0 else 0.0
            if position >= 0:
                explained -= linears[0].coefficients[position] ** 2 / linears[0].inverse[position, position]
            left = max(1 - explained / max(fitter.n_samples - 3, 1), 1e-12)
            gain -= (explained + (fitter.n_samples - 1) * math.log(left)) / 2
            move["variance"] *= left
        elif slot < 0 or (odds > EXACT_ABOVE and not gentle):
            for member in range(0 if terms.indices.shape[1] else len(model)):
                shift = linears[0].solved[member] * beta if position < 0 else 0.0
                fitter.guesses[model[member]] = (linears[0].coefficients[member] - shift) * unit
            if slot >= 0:
                fitter.guesses[slot] = move["beta"]
            hint = 1 / variance if slot >= 0 and position == last_dropped else 0.0
            gain = log_evidence_near(trial[:size], scale, hint, terms, fitter) - exact
            last_dropped = position
            if slot >= 0:
                move["beta"], move["variance"] = effect(size - 1, fitter)
        move["log_ratio"] += gain


class Conditionals(NamedTuple):
    """Logs of unbiased estimates from one draw; or from several, along a first axis."""

    inside: Array  # [variant, coding]
    outside: Array  # [variant], with its cluster left open
    outside_alone: Array  # the same, with all other variants held
    alone: Array  # that it is its cluster's only member
    vacant: Array  # [cluster] -> that it has no member
    open: Array  # [cluster] -> whether the draw had at most one member there
    beta: Array  # [variant, coding]
    variance: Array


class Neighbourhood:
    """Some whole clusters of variants, with their columns."""

    def __init__(self, target: Target, variants: Array, clusters: Array) -> None:
        self.target, self.variants, self.clusters = target, variants, clusters
        self.terms = target.terms_of(variants)
        self.columns = target.columns(self.terms)
        self.reach = np.append(np.abs(self.columns).max(axis=1), 0)

    def _ratios(self, point: Point, fit: Fit, positions: Array, slots: Array) -> Array:
        """The posterior ratios of dropping these positions and adding these slots."""
        target, n_codings = self.target, len(self.target.codings)
        terms = with_others(self.terms, point.model)
        loaded, model = target.load(terms, self.columns), slots_of(point.model, terms)
        moves = np.zeros(len(slots), _Moves)
        moves["position"], moves["slot"], moves["reach"] = positions, slots, self.reach[slots]
        ratios = target.prior.log_ratios(point.coefficients, loaded.variants, model, positions, slots)
        moves["log_ratio"] = ratios - np.log(n_codings) * (1.0 * (slots >= 0) - (positions >= 0))
        quadratic = Expansion(target, self.columns, fit.predictor, fit.unit).around(loaded, model)
        size = len(model) + 1
        linears = (linear(target.room_for(size)), linear(target.room_for(size)))
        fitter, trial = target.fitter(len(terms), size), np.zeros(size, np.int64)
        _weigh(
            model,
            point.scale,
            moves,
            loaded,
            quadratic,
            fit.unit,
            linears,
            fitter,
            trial,
            target.largest_size,
        )
        return moves

    def given(self, point: Point, fit: Fit) -> Conditionals:
        clusters, n_codings = self.clusters, len(self.target.codings)
        n_clusters, members = clusters.max() + 1, point.model // n_codings
        here = np.flatnonzero(np.isin(members, self.variants))
        positions = np.full(len(clusters), -1)
        positions[slots_of(members[here], self.variants)] = here
        included = positions >= 0
        occupancy = np.bincount(clusters[included], minlength=n_clusters)
        rivals = occupancy[clusters] - included  # other members of its cluster in the model
        sole = np.full(n_clusters, -1)  # the position of a cluster's member, where it has one
        sole[clusters[included]] = positions[included]
        displacing = ~included & (rivals == 1)

        slots = np.arange(len(self.terms)).reshape(-1, n_codings)
        dropped = np.concatenate([positions, sole[clusters[displacing]]]).repeat(n_codings)
        added = np.concatenate([slots, slots[displacing]]).ravel()
        moves = self._ratios(point, fit, np.append(dropped, here), np.append(added, np.full(len(here), -1)))
        on_top, swaps = np.split(moves[: len(added)].reshape(-1, n_codings), [len(slots)])
        without = np.zeros(len(point.model) + 1)  # by position, with 0 at -1
        without[here] = moves["log_ratio"][len(added) :]

        # On top of the rest of the model:
        odds = on_top["log_ratio"] - without[positions, None]
        total = log_sum(odds, 1)
        outside_alone = log_expit(-total)
        beside = np.where(rivals[:, None] > 0, odds + outside_alone[:, None], -np.inf)

        # As the only member of its cluster:
        instead = on_top.copy()
        instead[displacing] = swaps
        is_open = occupancy <= 1
        odds = np.where(
            is_open[clusters, None], instead["log_ratio"] - without[sole[clusters], None], -np.inf
        )
        total = log_sum(odds, 1)
        whole = np.logaddexp(0, log_sum_by(clusters, total, n_clusters))
        alone = total - whole[clusters]
        # The leader's complement is summed afresh: subtraction would lose a chance of 1e-30.
        leads = alone > math.log(0.6)
        others = np.logaddexp(0, log_sum_by(clusters[~leads], total[~leads], n_clusters)) - whole
        rest = np.where(leads, others[clusters], np.log1p(-np.exp(np.minimum(alone, -0.5))))
        outside = np.logaddexp(
            np.where(is_open[clusters], rest, -np.inf), np.where(rivals > 1, outside_alone, -np.inf)
        )

        # A variant is in either beside a rival or alone, and its effect is a mixture of the two.
        inside = np.logaddexp(beside, odds - whole[clusters, None])
        share = np.exp(beside - np.maximum(inside, -1e300))
        beta = share * on_top["beta"] + (1 - share) * instead["beta"]
        second = share * (on_top["variance"] + on_top["beta"] ** 2)
        second += (1 - share) * (instead["variance"] + instead["beta"] ** 2)
        vacant = np.where(is_open, -whole, -np.inf)
        return Conditionals(inside, outside, outside_alone, alone, vacant, is_open, beta, second - beta**2)
