"""The seeded warm-up that all chains share. Everything adaptive happens here, and then stops."""

from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from gwasel.core.arrays import Array, offsets, unit_rows
from gwasel.core.job import Workers
from gwasel.selection.model.averages import mean_chances
from gwasel.selection.model.likelihood import Expansion
from gwasel.selection.model.marginal import Marginal
from gwasel.selection.model.study import Point, Study
from gwasel.selection.model.terms import Model, empty_model
from gwasel.selection.sampling.pools import Pools
from gwasel.selection.sampling.rounds import Sampler, Tilt
from gwasel.selection.sampling.trace import Round
from gwasel.selection.tuning.calibration import calibrate
from gwasel.selection.tuning.focus import focus_on, hot_capacity
from gwasel.selection.tuning.pace import pace_for
from gwasel.selection.tuning.settings import Settings
from gwasel.selection.tuning.survey import expand_about, survey
from gwasel.selection.tuning.tuning import Tuning

_STRONG_Z, _PROXY_R2 = 4.0, 0.8
_LIKELY, _LINKED_R2 = 0.2, 0.08
_BANNED = -1e4
_SURPRISING = 0.5  # the importance of a cold term that calls for another search


def _empty(study: Study, scale: int) -> Point:
    return Point([empty_model(scale)] * len(study.blocks), np.zeros(study.prior.n_coefficients))


def _favourites(study: Study, settings: Settings) -> Array:
    """[group] -> a variant's mean share of the prior, if the dense α were drawn from their own prior."""
    prior, shares = study.prior, np.zeros(len(study.prior.sizes))
    for coefficients in prior.draw(settings.prior_draws, np.random.default_rng(0)):
        lift = (3 * coefficients[: prior.n_dense]).astype(np.float32) @ prior.effects
        for side in (lift, -lift):
            odds = np.exp(side - side.max())
            shares += odds / (odds @ prior.sizes) / (2 * settings.prior_draws)
    return shares


def _log_odds(study: Study, points: list[Point], favourites: Array) -> Array:
    """Each term's prior odds. With few signals α roams, and variants with outlying annotations have turns."""
    members = [study.groups(np.concatenate([model.terms for model in point.models])) for point in points]
    coefficients = np.array([point.coefficients for point in points])
    weights = np.full(len(points), 1 / len(points))
    chances = mean_chances(study.prior, coefficients, weights, members)
    expected = chances @ study.prior.sizes
    chances = np.minimum(chances + favourites * 2 * expected / (4 + expected), 0.99)
    return np.repeat(logit(chances)[study.prior.groups], study.terms.each) - np.log(study.terms.each)


def _leaders(sampler: Sampler, found: Round) -> Array:
    """The strong members at the end of a round, with their proxies."""
    last = found.members[len(found.members) - found.heads["size"][-1].sum() :]
    strong = last["term"][last["beta"] ** 2 > _STRONG_Z**2 * last["variance"]]
    banned = []
    for pools in sampler.pools:
        squares = np.diag(pools.gram)
        rows = np.isin(pools.focus.hot, strong)
        banned.append(
            pools.focus.hot[(pools.gram[rows] ** 2 > _PROXY_R2 * np.outer(squares[rows], squares)).any(0)]
        )
    return np.concatenate([strong, *banned])


def _overfull(sampler: Sampler, found: Point, rng: Generator) -> Point:
    study, models = sampler.study, []
    for pools, model in zip(sampler.pools, found.models, strict=True):
        size = min(len(model.terms) + 1 + 7 // len(study.blocks), study.largest_size(pools.block))
        models.append(Model(rng.permutation(pools.focus.hot[:: study.terms.each])[:size], model.scale))
    return found._replace(models=models)


def _search(
    sampler: Sampler, start: Point, key: list[int], settings: Settings, workers: Workers
) -> list[Round]:
    """From unlike places: onwards, with the leaders banned at first, from nothing, and from too much."""
    study, length = sampler.study, range(settings.search_length)
    pilot = sampler.run(start, length, 1, np.random.default_rng(key))

    def search(kind: int) -> Round:
        rng = np.random.default_rng([*key, 1 + kind])
        point = _empty(study, int(rng.integers(len(study.slab))))._replace(
            coefficients=pilot.end.coefficients
        )
        if kind == 0:
            point = pilot.end
        elif kind == 1:
            point = (
                replace(sampler, tilt=Tilt(_leaders(sampler, pilot), _BANNED))
                .run(point, length[: len(length) // 2], 1, rng)
                .end
            )
        elif kind == 3:
            point = _overfull(sampler, pilot.end, rng)
        return sampler.run(point, length, 1, rng)

    return list(workers.map(search, range(4), "Searching for signals"))


def _late_points(study: Study, rounds: list[Round], count: int) -> list[Point]:
    """So many from the second half of each round."""
    points = []
    for done in rounds:
        starts = offsets(done.heads["size"].sum(axis=1))
        terms = done.members["term"]
        for draw in np.linspace(len(done.heads) // 2, len(done.heads) - 1, count).astype(int):
            models = study.split(terms[starts[draw] : starts[draw + 1]], done.heads["scale"][draw])
            points.append(Point(models, done.coefficients[draw].astype(np.float64)))
    return points


def _visit_shares(rounds: list[Round], n_terms: int) -> Array:
    """In the round that held each term most. Of cold terms, only lasting visits count."""
    visits = np.max([np.bincount(done.members["term"], minlength=n_terms) for done in rounds], axis=0)
    return (2 * visits / len(rounds[0].heads) - 1).clip(0)


def _marginal_floor(study: Study, marginal: Array, settings: Settings) -> Array:
    """Signals that the searches explain away stay hot: they may form another mode."""
    floor = np.zeros(len(marginal), np.float32)
    for block in study.blocks:
        best = np.argsort(-marginal[block.span], kind="stable")[: hot_capacity(study, block, settings) // 6]
        floor[block.span][best] = 1.5 * settings.hot_importance * (marginal[block.span][best] > 0)
    return floor


def _linked_floor(study: Study, rounds: list[Round], settings: Settings) -> Array:
    """Terms linked to a likely one stay hot too. Two of them may replace it, which no survey sees."""
    visits = np.bincount(
        np.concatenate([done.members["term"] for done in rounds]), minlength=len(study.terms)
    )
    floor = np.zeros(len(visits), np.float32)
    shares = visits / sum(len(done.heads) for done in rounds)
    for block in study.blocks if settings.linked_reach else ():
        span, reach = block.span, settings.linked_reach * study.terms.each
        for term in span.start + np.flatnonzero(shares[span] > _LIKELY):
            near = np.arange(max(term - reach, span.start), min(term + reach + 1, span.stop))
            rows = unit_rows(block.likelihood.columns(near))
            floor[near[(rows @ rows[term - near[0]]) ** 2 > _LINKED_R2]] = 1.5 * settings.hot_importance
    return floor


def warm_up(
    study: Study, marginal: Marginal, chains: int, seed: int, settings: Settings, workers: Workers
) -> Tuning:
    """Alternate surveys of all terms with searches among the likely ones, until a survey finds no more."""
    start = _empty(study, len(study.slab) // 2)
    favourites = _favourites(study, settings)
    points, log_odds = [start], _log_odds(study, [start], favourites)
    factors = (
        study.slab.log_factor(marginal.scores, marginal.information, ridge) for ridge in study.slab.ridges
    )
    alone = reduce(np.logaddexp, factors) - np.log(len(study.slab)) + log_odds
    # Among certain terms the strongest come first.
    importance = expit(alone) + 1e-6 * np.log1p(alone.clip(0))
    floor = _marginal_floor(study, alone + 2, settings)

    def sampler_for(expansions: list[Expansion]) -> Sampler:
        def prepare(index: int) -> Pools:
            block = study.blocks[index]
            return Pools(
                study, block, expansions[index], focus_on(study, block, importance, log_odds, settings)
            )

        pools = list(workers.map(prepare, range(len(study.blocks)), "Choosing variants"))
        return Sampler(
            study, pools, pace_for(study, [each.focus for each in pools], sizes, settings), exact=False
        )

    expansions = expand_about(study, points, workers)
    sizes = np.minimum(1 + np.add.reduceat(importance, study.bounds[:-1]) / 2, 8)
    for number in range(1, settings.most_surveys):
        sampler = sampler_for(expansions)
        rounds = _search(sampler, start, [seed, 0, number], settings, workers)
        hot = [p.focus.hot for p in sampler.pools]
        del sampler  # its columns go before their successors come
        points = _late_points(study, rounds, 2)
        start = rounds[0].end
        earlier = sizes.sum()
        sizes = np.mean([[len(model.terms) for model in point.models] for point in points], axis=0)
        expansions = expand_about(study, points, workers)
        log_odds = _log_odds(study, points, favourites)
        weights = np.full(len(points), 1 / len(points))
        fresh = survey(
            study, marginal, expansions, points, weights, log_odds, settings.lead_share, workers
        ).importance
        surprises = np.setdiff1d(np.flatnonzero(fresh > _SURPRISING), np.concatenate(hot))
        fresh = np.maximum(np.maximum(fresh, floor), _visit_shares(rounds, len(fresh)))
        importance = fresh if number == 1 else np.maximum(importance / 2, fresh)
        if len(surprises) <= len(study.blocks) // 50 and sizes.sum() < 1.5 * earlier + 40:
            break

    importance = np.maximum(importance, _linked_floor(study, rounds, settings))
    sampler = sampler_for(expansions)
    rounds = _search(sampler, start, [seed, 1], settings, workers)
    starts = [done.end for done in rounds]
    drawn = _late_points(study, rounds, 12)
    for index, pools in enumerate(sampler.pools):
        calibrate(pools, [point.models[index] for point in drawn], settings)
    foci = [pools.focus for pools in sampler.pools]
    return Tuning(
        foci,
        points,
        [starts[chain % 4] for chain in range(chains)],
        sizes,
        drawn if study.terms.are_summed else [],
    )
