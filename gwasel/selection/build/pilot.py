"""A short chain, to whose draws the weights of a logistic or Cox regression are fitted."""

from functools import cached_property

import numpy as np

from gwasel.core.arrays import Array
from gwasel.null.model import NullFit
from gwasel.null.signals import Signals
from gwasel.selection.build.outcome import Outcome
from gwasel.selection.model.people import People
from gwasel.selection.model.prior import Annotations, Prior
from gwasel.selection.model.quadratic import fit_model
from gwasel.selection.model.regression import Fitter
from gwasel.selection.model.study import Study
from gwasel.selection.sampling.draws import ModelList, Point
from gwasel.selection.sampling.informed import Scope, run_round
from gwasel.selection.sampling.worker import Worker

_SETTLING, _DRAWS, _MOST_MEMBERS = 12, 48, 40
_STRONG = 16.0  # χ²
_LEAST_VARIANCE, _MOST_ADDED = 100.0, 0.7  # of the summed squares of χ²; to a log evidence


class Pilot:
    def __init__(self, outcome: Outcome, people: People, strong: Array) -> None:
        assert people.glm
        terms, rng = outcome.terms, np.random.default_rng(0)
        self._outcome, self._fitter = outcome, Fitter(people.glm, _MOST_MEMBERS)
        study = Study(
            terms, outcome.slab, people, Prior(Annotations(), terms.n_variants, True), _MOST_MEMBERS
        )
        worker, point = Worker(study), Point.of(study, strong, np.zeros(1))
        if study.shared:  # which gives the other blocks their effects
            point = run_round(worker, point, range(1), 1, rng, Scope(learns=False, is_exact=False)).end
        point = run_round(worker, point, range(_SETTLING), _SETTLING, rng).end
        done = run_round(worker, point, range(_DRAWS), 1, rng)
        self._models = ModelList(done.heads["size"].sum(axis=1), done.members)
        self._scales = done.heads["scale"].ravel().repeat(done.heads["size"].ravel())  # [member]
        last = done.end.members
        self.strong = last["term"][last["beta"] ** 2 > _STRONG * last["variance"]].astype(np.int64)
        if people.exact and not study.shared:  # where effects all but separate, their variances say little
            self.strong = last["term"].astype(np.int64)

    @cached_property
    def mean(self) -> Signals:
        members = self._models.members
        terms, places = np.unique(members["term"], return_inverse=True)
        return Signals(terms.astype(np.int64), np.bincount(places, members["beta"]) / _DRAWS)

    def mean_fit(self) -> NullFit:
        """Its quadratic has the draws' mean weights and, at their mean, their mean gradient."""
        fits = []
        for draw in range(_DRAWS):
            members = self._models.take(np.array([draw])).members
            fits.append(
                self._outcome.null.fit(offsets=self._fitter.predictor(members["term"], members["beta"]))
            )
        gradient = np.mean([fit.pulls - fit.weights * fit.predictor for fit in fits], axis=0)
        mean = NullFit(*(np.mean(values, axis=0) for values in zip(*fits, strict=True)))
        return mean._replace(pulls=mean.weights * mean.predictor + gradient)

    def _errors_in(self, people: People, block: int, is_own: Array) -> tuple[Array, Array]:
        """Each draw's exact evidence less its quadratic one; and [draw, term] -> whether it is in."""
        slab, (terms, effects), owners = self._outcome.slab, self.mean, self._models.owners[is_own]
        members, scales = self._models.members[is_own], self._scales[is_own]
        outside = (terms < people.bounds[block]) | (terms >= people.bounds[block + 1])
        offsets, own = self._fitter.predictor(terms[outside], effects[outside]), terms[~outside]
        gram, errors, is_in = people.among(block, own).astype(float), {}, np.zeros((_DRAWS, len(own)))
        keys = []
        for draw in range(_DRAWS):
            model, scale = members[owners == draw], scales[owners == draw].max(initial=0)
            places, ridge = np.searchsorted(own, model["term"]), slab.ridges[scale]
            keys.append(key := (places.tobytes(), scale))
            is_in[draw, places] = 1
            if key not in errors:
                scores = people.scores[model["term"]].astype(float)
                fit, penalty = fit_model(gram[np.ix_(places, places)], scores, len(places), ridge, slab.aic)
                exact = self._fitter(own[places], ridge, model["beta"], offsets).evidence
                errors[key] = exact - fit / 2 + penalty - people.corrections[scale, model["term"]].sum()
        return np.array([errors[key] for key in keys]), is_in

    def checked(self, people: People) -> tuple[Array, float, Array]:
        """The quadratics' errors grow as a term's χ² squared, so the draws show what to add to its evidence.

        Returns that, the most that any PIP is still shifted, and the SD of each block's error.
        """
        terms, owners = self._models.members["term"], self._models.owners
        blocks = np.searchsorted(people.bounds, terms, "right") - 1
        sizes = (people.scores.astype(float) ** 2 / (people.diagonal + people.diagonal.mean() * 1e-6)) ** 2
        added, shift, spreads = np.zeros(len(sizes), np.float32), 0.0, np.zeros(people.n_blocks)
        for block in np.flatnonzero(np.bincount(blocks, minlength=1) > 2).tolist():
            (errors, is_in), span = (
                self._errors_in(people, block, is_own := blocks == block),
                people.span(block),
            )
            totals = np.bincount(owners[is_own], sizes[terms[is_own]], _DRAWS)
            slope = np.mean((totals - totals.mean()) * errors) / (totals.var() + _LEAST_VARIANCE)
            if abs(slope) * sizes[span].max() < _MOST_ADDED:
                added[span] = slope * sizes[span]
                errors -= slope * totals
            shift = max(shift, np.abs((errors - errors.mean()) @ is_in).max() / _DRAWS)
            spreads[block] = errors.std()
        return added, shift, spreads
