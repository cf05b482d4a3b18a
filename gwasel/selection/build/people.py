"""From people to blocks that share one residual."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import State
from gwasel.null.cuts import LONGEST, cut, from_samples, joined, rivals_of
from gwasel.null.model import NullFit, Weighted
from gwasel.null.signals import NO_SIGNALS, Signals, select_among, threshold
from gwasel.selection.build.outcome import Outcome
from gwasel.selection.build.pilot import Pilot
from gwasel.selection.model.marginal import Marginal, marginal
from gwasel.selection.model.people import People, Space
from gwasel.selection.model.regression import Fitter, Glm

WIDEST_ERROR = 0.015
"""Of any PIP, up to which fixed weights stand in for exact fits."""

MOST_JOINED = 32_000
"""Terms, up to which blocks that need exact fits are one."""

_SAMPLES = 256  # for the LD that places the cuts. A poor cut costs only time here
_QUIET = 0.2  # members that a block expects
_SEPARATED = 0.7  # of the outcome's information is left, or less, given the strong signals
_MOST_PIECES, _SPREAD_OF_PIECE = 4, 0.8


class Under(NamedTuple):
    """An outcome as least squares, with the fit that gave its weights."""

    space: Space
    weighted: Weighted
    fit: NullFit | None


def _strong(space: Space, found: Marginal) -> Signals:
    return select_among(space, threshold(len(found.scores)), NO_SIGNALS.indices, np.abs(found.z))


def _bounds(outcome: Outcome, chromosomes: Array | None, found: Marginal, strong: Array) -> Array:
    """Chains pass slowly from one block to another, so no cut parts a strong signal from its rivals."""
    terms = outcome.terms
    if chromosomes is None or terms.n_variants <= LONGEST or terms.are_summed:
        return np.array([0, len(terms)])
    squares = np.square(found.z).reshape(-1, terms.each).max(axis=1)
    rough_ld = from_samples(terms.predictors.first_samples, _SAMPLES)
    cuts = cut(chromosomes, rough_ld, squares, LONGEST, outcome.workers)
    kept = [0]
    for start, stop in zip(cuts[1:-1].tolist(), cuts[2:].tolist(), strict=True):  # short ones go together
        kept += [start] if stop - kept[-1] > LONGEST else []
    spans = rivals_of(terms.variants(strong), squares, chromosomes, terms.predictors.correlations)
    return joined(np.array([*kept, cuts[-1]]), spans, 16 * LONGEST) * terms.each


@dataclass(frozen=True)
class _Blocks:
    outcome: Outcome
    bounds: Array
    strong: Array

    def joined(self) -> _Blocks:
        """For exact fits, in which one block's large effects would hold another's fast."""
        return replace(self, bounds=self.bounds[[0, -1]]) if self.bounds[-1] <= MOST_JOINED else self

    def about(self, under: Under, others: Signals, known: Marginal | None, has_noise: bool) -> State:
        """Each block's quadratic, given the `others` that lie outside it."""
        outcome, bounds, (space, weighted, fit) = self.outcome, self.bounds, under
        residual, law = space.residual(*others), outcome.law(fit, weighted.response)
        if known and (not len(others.indices) or (len(bounds) == 2 and outcome.null.gaussian)):
            found, left = known, known.scores
        else:
            found, (left,) = marginal(space, len(outcome.terms), outcome.workers, residual, known=known)
        scores, squares = left.copy(), np.full(len(bounds) - 1, residual @ residual)
        if len(bounds) == 2:
            scores, squares[0] = found.scores, space.response @ space.response
        owners = np.searchsorted(bounds, others.indices, "right") - 1
        for block in np.unique(owners).tolist() if len(bounds) > 2 else ():
            given = space.residual(others.indices[owners != block], others.effects[owners != block])
            terms, squares[block] = np.arange(*bounds[block : block + 2]), given @ given
            scores[terms] = space.stretch(terms).products(space.probing(given[None]))[:, 0]
        # A fit's weights allow for the skew of the effects that it holds.
        z = found.z if outcome.null.gaussian else found._replace(scores=left).z
        freedom = len(residual) if outcome.slab.aic else weighted.freedom
        noise = np.column_stack([squares, np.full(len(squares), freedom)])
        return {
            "bounds": bounds,
            "strong": self.strong,
            "scores": (scores * (found.errors < 1e100)).astype(np.float32),
            "diagonal": found.information.astype(np.float32),
            "corrections": outcome.corrections(weighted, law, z, found.information),
            # A few rare alleles could fit all that is not 0 in a trait, and so leave it no variance.
            "noise": noise if has_noise and law is None else noise[:0],
            "is_quiet": self._are_quiet(scores, found.information),
            "pieces": np.ones(len(bounds) - 1, int),
            "is_exact": np.array(False),
        }

    def _are_quiet(self, scores: Array, information: Array) -> Array:
        ridge, odds = self.outcome.slab.ridges.max(), (len(self.strong) + 1) / len(scores)
        factors = np.exp((scores**2 / (information + ridge) / 2).clip(max=50)) / np.sqrt(
            1 + information / ridge
        )
        return (odds * np.add.reduceat(factors, self.bounds[:-1]) < _QUIET) & (len(self.bounds) > 2)

    def weighted_by(self, fit: NullFit, others: Signals, known: Marginal | None = None) -> State:
        space = self.outcome.space(fit.pulls, fit.weights)
        found = self.about(Under(space, space.weighted, fit), others, known, self.outcome.null.gaussian)
        return found | {"pulls": fit.pulls, "weights": fit.weights, "unit": np.array(1.0)}


def _exact(state: State, spreads: Array) -> State:
    """`spreads` are the SDs of the quadratics' errors."""
    pieces = np.ceil(spreads / _SPREAD_OF_PIECE).clip(1, _MOST_PIECES).astype(int)
    return state | {"is_exact": np.array(True), "pieces": pieces}


def _regression(blocks: _Blocks, plain: NullFit, found: Marginal, strong: Signals) -> State:
    """Logistic and Cox regression, and AIC: a quadratic about the mean of a pilot's draws."""
    outcome, null = blocks.outcome, blocks.outcome.null
    if outcome.terms.are_summed:  # a quadratic about one mode of an index would hide the others
        state = blocks.weighted_by(plain, NO_SIGNALS, found) | {"corrections": np.empty((1, 0), np.float32)}
        return _exact(state, np.full(1, 2 * _SPREAD_OF_PIECE))
    fit = null.given(outcome.terms.columns(strong.indices)).fit()
    is_separated = fit.weights.sum() < _SEPARATED * plain.weights.sum()
    if is_separated:
        blocks = replace(blocks.joined(), outcome=replace(outcome, is_separated=True))
        state = blocks.weighted_by(fit, strong._replace(effects=fit.coefficients[len(null.fixed) :]))
    else:  # which spares a pass over the genotypes
        state = blocks.weighted_by(plain, NO_SIGNALS, found)
    must_be_exact = is_separated or len(blocks.bounds) == 2
    start = _exact(state, np.zeros(len(blocks.bounds) - 1)) if must_be_exact else state
    if null.gaussian or np.diff(blocks.bounds).max() > max(MOST_JOINED, 16 * LONGEST):
        return start
    pilot = Pilot(outcome, replace(people_of(outcome, None, start), is_brief=True), strong.indices)
    blocks, fit = replace(blocks, strong=pilot.strong), pilot.mean_fit()
    state = blocks.weighted_by(fit, pilot.mean)
    added, shift, spreads = pilot.checked(people_of(outcome, None, state))
    state["corrections"] += added
    if not must_be_exact and shift < WIDEST_ERROR:
        return state
    if len((whole := blocks.joined()).bounds) < len(blocks.bounds):
        return _exact(whole.weighted_by(fit, pilot.mean), np.linalg.norm(spreads, keepdims=True))
    return _exact(state, spreads)


def fit_people(
    outcome: Outcome, chromosomes: Array | None, under: Under | None, plain: Marginal | None
) -> State:
    """One block if there are no `chromosomes`. Either `under` a background, or with the `plain` tests."""
    null, is_plain = outcome.null, under is None
    if under is None:
        assert plain
        space, fit = outcome.plain()
        assert fit
        found = outcome.standardised(space, plain)
        under = Under(space := outcome.space(fit.pulls, fit.weights, found.unit), space.weighted, fit)
    else:
        found = marginal(under.space, len(outcome.terms), outcome.workers)[0]
    strong = _strong(under.space, found)
    is_whole = outcome.slab.aic  # which has no effects to draw
    blocks = _Blocks(
        outcome, _bounds(outcome, None if is_whole else chromosomes, found, strong.indices), strong.indices
    )
    tests = {"marginal": np.array(found[:2]), "marginal_unit": np.array(found.unit)}
    if not is_plain:
        return tests | blocks.about(under, strong, found, False)
    assert under.fit and plain
    if outcome.slab.aic or not null.gaussian:
        return tests | _regression(blocks, under.fit, plain, strong)
    fitted = {"pulls": under.fit.pulls, "weights": under.fit.weights, "unit": np.array(found.unit)}
    return tests | fitted | blocks.about(under, strong, found, True)


def people_of(outcome: Outcome, space: Space | None, state: State) -> People:
    """`space` is that of a background."""
    glm, empty = None, 0.0
    if space is None:
        space = outcome.space(state["pulls"], state["weights"], float(state["unit"]))
        glm, nothing = Glm(outcome.terms, outcome.null, outcome.slab.aic), NO_SIGNALS.indices
        empty = Fitter(glm, 0)(nothing, 1.0, np.empty(0)).evidence
        glm = glm if outcome.slab.aic or not outcome.null.gaussian else None
    return People(
        **{
            name: state[name]
            for name in ("bounds", "scores", "diagonal", "corrections", "is_quiet", "pieces")
        },
        units=np.full(len(state["bounds"]) - 1, space.unit),
        noise=state["noise"] if len(state["noise"]) else None,
        exact=glm if state["is_exact"] else None,
        empty_evidence=empty,
        space=space,
        held=state["strong"],
        glm=glm,
    )
