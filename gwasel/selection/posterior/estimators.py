"""From draws to a posterior: by counting visits, or by conditional probabilities."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, logit

from gwasel.core.arrays import Array, log_sum_by, odds_against
from gwasel.core.job import Workers
from gwasel.selection.model.averages import mean_prior, prior_of_empty
from gwasel.selection.posterior.blocks import Averaged, Averager
from gwasel.selection.posterior.certain import Tilted
from gwasel.selection.posterior.globalbf import log_marginal_likelihood
from gwasel.selection.posterior.listing import effects_of
from gwasel.selection.posterior.posterior import Coefficients, Posterior, summarise
from gwasel.selection.posterior.signals import Signal, affinities, signal_of
from gwasel.selection.posterior.twins import identical_variants
from gwasel.selection.sampling.diagnostics import frequencies, mixing
from gwasel.selection.sampling.draws import Draws
from gwasel.selection.sampling.worker import Workshop

_PRIOR_VALUES = 6_000_000  # draws times groups, over which the prior is averaged
_ENOUGH_VISITS = 100  # for effects to come from the draws themselves, or a chance from its count
_LIKE_ITS_PRIOR = 0.01  # below this a PIP is in proportion to its prior
_CERTAIN, _NEARLY_CERTAIN = 0.99, 0.9  # PIPs whose odds need a chain of their own: always, or if imprecise
_TILTED_VALUES, _TILTED_LENGTHS = 1e6, (96, 3000)  # iterations times terms for all of those, and for each


class Layout(NamedTuple):
    """What an estimator is told of the variants."""

    regions: sparse.csc_array
    chromosomes: Array
    peaks: Array  # variants that get a signal, however weak


class Estimator:
    def __init__(self, workshop: Workshop, draws: Draws, layout: Layout, tolerance: float, workers: Workers):
        self._workshop, self._study, self._draws, self._layout = workshop, workshop.study, draws, layout
        self._averager, self._tolerance, self._workers = (
            Averager(workshop, draws, tolerance),
            tolerance,
            workers,
        )
        self._averaged: dict[int, Averaged] = {}

    @cached_property
    def _incidence(self) -> sparse.csr_array:
        return self._draws.models.incidence(self._study.n_variants, self._study.terms.each)

    @cached_property
    def visits(self) -> tuple[Array, Array]:
        """Each variant's share of the draws, and its error."""
        return frequencies(self._incidence, self._draws.n_chains)

    def _average(self, block: int) -> Averaged:
        study, (_, chromosomes, peaks), models = self._study, self._layout, self._draws.of_block(block)
        start, stop = study.cuts[block : block + 2]
        some = models.take(np.arange(0, len(models), -(-len(models) // 1024)))
        found = affinities(
            study.terms.predictors, chromosomes, np.arange(start, stop),
            study.terms.variants(some.members["term"]), some.owners, len(some),
            peaks[(start <= peaks) & (peaks < stop)],
        )  # fmt: skip
        return self._averager(block, models, found.repeat(study.terms.each, axis=1))

    def _finish(self, blocks: Iterable[int]) -> None:
        wanted = [block for block in blocks if block not in self._averaged]
        self._averaged.update(
            zip(wanted, self._workers.map(self._average, wanted, "Averaging odds"), strict=True)
        )

    def largest_error(self, gives_up: bool) -> float:
        """Of any PIP. With `gives_up`, the first that is too large; the likeliest blocks come first."""
        study, worst = self._study, 0.0
        order = np.argsort(-np.maximum.reduceat(self.visits[1], study.cuts[:-1]), kind="stable").tolist()
        for start, stop in pairwise(
            [0, *(size for size in (2, 4, 8, 16, 64) if size < len(order)), len(order)]
        ):
            self._finish(order[start:stop])
            worst = max(worst, *(self._averaged[block].errors.max() for block in order[start:stop]))
            if gives_up and worst >= self._tolerance:
                break
        return float(worst)

    def _joined(self, name: str) -> Array:
        """[variant, coding]."""
        self._finish(blocks := range(self._study.n_blocks))
        self._averager.forget_residuals()
        return np.concatenate([getattr(self._averaged[b], name) for b in blocks]).reshape(
            self._study.n_variants, -1
        )

    def signals(self, posterior: Posterior, twins: Array | None = None) -> list[Signal]:
        """In agreement with the PIPs of any estimator."""
        study, found = self._study, []
        factors = (
            expit(posterior.log_odds) / (self._joined("pips").sum(axis=1) + 1e-300) if twins is None else 1.0
        )
        for block, (start, stop) in enumerate(pairwise(study.cuts.tolist())):
            for chances, log_absent, anchor in zip(*self._averaged[block][-3:], strict=True):
                chances = chances.reshape(stop - start, -1).sum(axis=1)
                if twins is None:
                    chances *= np.broadcast_to(factors, study.n_variants)[start:stop] + 1e-30
                else:
                    kinds = twins[start:stop] - twins[start:stop].min()
                    chances = (np.bincount(kinds, chances) / np.bincount(kinds).clip(1))[kinds]
                found += (
                    [signal_of(start, chances, float(log_absent), start + int(anchor))]
                    if chances.any()
                    else []
                )
        return found

    @cached_property
    def counted(self) -> Posterior:
        study, draws, prior, regions = self._study, self._draws, self._study.prior, self._layout.regions
        n, groups = len(draws.heads), study.groups
        places, weights = draws.pick(
            int(np.clip(_PRIOR_VALUES // (len(prior.sizes) + prior.n_coefficients), 32, 2000))
        )
        has_sparse = prior.n_dense < prior.n_coefficients
        members = (
            [groups[draws.models.terms(draw)] for draw in draws.complete[places]] if has_sparse else None
        )
        prior_odds, region_prior_odds = mean_prior(
            prior, draws.coefficients(places), weights, regions, members
        )
        beta, variance, shares = effects_of(study.terms, draws.models, np.zeros(n))
        firsts, kinds = draws.models.distinct()
        summaries = [
            np.vstack([summarise(v), *mixing(draws.by_chain(v))]) for v in (draws.dense, draws.sparse)
        ]
        return Posterior(
            log_odds=logit(self.visits[0].clip(0, 1)),
            error=self.visits[1],
            beta=beta,
            variance=variance,
            shares=shares,
            prior_log_odds=prior_odds,
            region_log_odds=logit((self._incidence @ regions).sign().sum(axis=0) / n),
            region_prior_log_odds=region_prior_odds,
            models=draws.models.take(firsts) if len(firsts) < n else draws.models,
            model_chances=np.bincount(kinds) / n,
            coefficients=Coefficients.of(prior, np.hstack(summaries)),
            scale_chances=np.bincount(draws.heads["scale"].ravel(), minlength=len(study.slab))
            / draws.heads.size,
            log_global_bf=float(logit(np.mean(draws.models.sizes > 0)) + logit(self._empty_prior)),
        )

    @cached_property
    def _empty_prior(self) -> float:
        return prior_of_empty(self._study.prior)

    def _log_none(self, events: list[Array]) -> tuple[Array, Array]:
        """The log chance that none of some variants of one block is in; and its error."""
        study, draws, by_variant = self._study, self._draws, self._incidence.tocsc()
        length = int(
            np.clip(_TILTED_VALUES / max(len(events), 1) / np.diff(study.bounds).mean(), *_TILTED_LENGTHS)
        )
        count = min(max(length // 128, 1), 16) if study.n_blocks > 1 else 1

        def weigh(variants: Array) -> float:
            held = by_variant[:, variants].sum(axis=1)[draws.complete]
            ranks = held + 1e9 * (held == 0)
            places = np.flatnonzero(ranks == ranks.min())
            places = places[np.argsort(draws.models.sizes[draws.complete[places]], kind="stable")]
            points = list(
                map(draws.point, places[((np.arange(count) + 0.5) * len(places) / count).astype(int)])
            )
            block = study.blocks_of(study.terms.of(variants))
            self._workshop.worker.guide(self._averager.guide)
            tilted = Tilted(self._workshop.worker, int(block[0]), points, self.counted.prior_log_odds)
            rng = np.random.default_rng([draws.iterations, *variants[:4].tolist()])
            odds = tilted.log_odds_of_one(study.terms.of(variants), length, rng)
            return float(np.log(max(np.mean(held == 1), 0.5 / len(held))) - odds)

        found = np.array(list(self._workers.map(weigh, events, "Weighing certain signals"))).clip(max=-0.5)
        return found, np.exp(found) * np.sqrt(6 / length + 0.03**2)

    def _variant_odds(self, pips: Array, errors: Array) -> tuple[Array, Array]:
        absent, errors = (1 - pips).clip(1e-4), errors.copy()
        log_odds = np.log(pips) - np.log(absent)
        likely = np.flatnonzero((pips > _CERTAIN) | ((pips > _NEARLY_CERTAIN) & (errors > 0.08 * absent)))
        log_none, tilted_errors = self._log_none(list(likely[:, None]))
        # The chains' own estimate misses what they never visit, but it prevails where it shows more.
        noise = np.maximum(errors[likely] ** 2, np.exp(log_none) / len(self._draws.heads)) + 1e-12
        doubt = np.maximum(
            tilted_errors**2, (absent[likely] - np.exp(log_none)).clip(0) ** 2 - 9 * noise - 1e-5
        )
        weight = doubt / (doubt + noise)
        with np.errstate(divide="ignore"):
            log_none = np.logaddexp(np.log1p(-weight) + log_none, np.log(weight * absent[likely]))
        log_odds[likely], errors[likely] = odds_against(log_none), np.minimum(np.sqrt(doubt), np.sqrt(noise))
        for start, stop in pairwise(self._study.cuts.tolist() if pips.sum() > self._study.max_size else []):
            odds = log_odds[
                start:stop
            ]  # the estimates are separate, and could add up to more than a model holds
            while expit(odds).sum() > self._study.max_size + 1e-4:
                odds -= np.log(expit(odds).sum() / self._study.max_size) * 2 + 1e-3
        return log_odds, errors

    def _event_odds(self, log_odds: Array, events: sparse.csc_array) -> Array:
        """That any of each event's variants is in.

        If that is unlikely, it is their PIPs less their overlap.
        """
        counts, n = sparse.csc_array(self._incidence @ events), len(self._draws.heads)
        share, total = counts.sign().sum(axis=0) / n, expit(log_odds) @ events
        chances = np.where(share < 0.5, total * (share * n + 1) / (counts.sum(axis=0) + 1), share)
        return logit(chances.clip(1e-300, 1 - 0.5 / n))

    def _region_odds(self, log_odds: Array) -> Array:
        """Each block's part of a certain region is weighed apart."""
        regions, study = self._layout.regions, self._study
        odds = self._event_odds(log_odds, regions)
        owners, parts = [], []
        for region in np.flatnonzero(expit(-odds) * len(self._draws.heads) < _ENOUGH_VISITS / 4).tolist():
            variants = np.sort(regions.indices[regions.indptr[region] : regions.indptr[region + 1]])
            parts += (
                own := [
                    part for part in np.split(variants, np.searchsorted(variants, study.cuts)) if len(part)
                ]
            )
            owners += [region] * len(own)
        if parts:
            starts, members = np.cumsum([0, *map(len, parts)]), np.concatenate(parts)
            events = sparse.csc_array((np.ones(len(members)), members, starts), (len(log_odds), len(parts)))
            log_none = log_expit(-self._event_odds(log_odds, events))
            certain = np.flatnonzero(np.exp(log_none) * len(self._draws.heads) < _ENOUGH_VISITS / 4)
            log_none[certain] = self._log_none([parts[index].astype(np.int64) for index in certain])[0]
            odds[np.unique(owners)] = odds_against(np.bincount(owners, log_none)[np.unique(owners)])
        return np.maximum(
            odds, np.maximum.reduceat(log_odds[regions.indices], regions.indptr[:-1]) if len(odds) else 0
        )

    def _log_global_bf(self, posterior: Posterior) -> float:
        if np.sum(self._draws.models.sizes == 0) > _ENOUGH_VISITS / 2 or not self._draws.models.sizes.any():
            odds = self._event_odds(
                posterior.log_odds, sparse.csc_array(np.ones((self._study.n_variants, 1)))
            )[0]
            return float(odds + logit(self._empty_prior))
        clusters = np.arange(self._study.n_variants)
        for signal in sorted(posterior.signals, key=lambda signal: signal.chance):
            clusters[signal.holding(0.99)] = signal.variants[0]
        chances = expit(posterior.log_odds)[:, None] * posterior.shares + 1e-300
        log_empty = np.log(self._empty_prior) - log_marginal_likelihood(
            self._study, self._draws, clusters, chances
        )
        return float(odds_against(min(log_empty, -0.5)) + logit(self._empty_prior))

    def averaged(self) -> Posterior:
        study, counted = self._study, self.counted
        by_term, beta, variance = (
            self._joined("pips") + 1e-300,
            self._joined("beta"),
            self._joined("variance"),
        )
        shares, pips = by_term / by_term.sum(axis=1, keepdims=True), by_term.sum(axis=1)
        # The few draws of a quiet block know its mean prior less well than it is known already.
        lift = expit(counted.prior_log_odds) / (self._joined("mean_prior")[:, 0] + 1e-300)
        pips = np.where(np.maximum(pips, pips * lift) < _LIKE_ITS_PRIOR, pips * lift, pips)
        mean = (shares * beta).sum(axis=1)
        spread = (shares * (variance + (beta - mean[:, None]) ** 2)).sum(axis=1)
        if study.likelihood.exact:
            seen = self.visits[0] * len(self._draws.heads) >= _ENOUGH_VISITS
            mean, spread = np.where(seen, counted.beta, mean), np.where(seen, counted.variance, spread)
        log_odds, error = self._variant_odds(pips, self._joined("errors")[:, 0])
        twins = identical_variants(study, pips)
        sizes = np.bincount(twins)

        def among_twins(values: Array) -> Array:
            return (np.bincount(twins, values) / sizes)[twins]

        inside, outside = (log_sum_by(twins, log_expit(side), len(sizes)) for side in (log_odds, -log_odds))
        posterior = replace(
            counted,
            log_odds=(log_odds := (inside - outside)[twins]),
            error=among_twins(error),
            beta=np.copysign(among_twins(np.abs(mean)), mean),
            variance=among_twins(spread),
            shares=np.column_stack([among_twins(column) for column in shares.T]),
            region_log_odds=self._region_odds(log_odds),
            signals=self.signals(counted, twins),
        )
        return replace(posterior, log_global_bf=self._log_global_bf(posterior))
