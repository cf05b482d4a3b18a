"""Fits the expansion's corrections to exact evidences. They change how fast chains mix, and nothing else."""

import numpy as np

from gwasel.core.arrays import Array, offsets
from gwasel.selection.draws import ModelList
from gwasel.selection.evidence import fit_models
from gwasel.selection.expansion import Expansion, stiffened
from gwasel.selection.focus import CLUSTER_R2, slots_of
from gwasel.selection.pools import with_others
from gwasel.selection.quadratic import Quadratic, approximate, linear
from gwasel.selection.rounds import Round, Runner

_DRAWS = 48
_MOST_STIFFENING, _NUDGE = 0.3, 0.05
_TOLERABLE = 0.3  # as an SD over draws
_FEW_CARRIERS = 40
_BUDGET = 2e8  # nanoseconds


def _approximations(runner: Runner, quadratic: Quadratic, models: list[Array], scales: Array) -> Array:
    work = linear(runner.target.room_for(max(map(len, models))))
    pairs = zip(models, scales.tolist(), strict=True)
    return np.array([approximate(model, scale, quadratic, work) for model, scale in pairs])


def _errors_of_rare(runner: Runner, expansion: Expansion, model: Array) -> Array:
    """[scale, hot slot] -> for a rare term, the error of adding it to a model in place of its neighbours.

    With large effects those errors are large, and hardly depend on the rest of the model.
    """
    target, focus, n_scales = runner.target, runner.focus, len(runner.target.scales)
    affordable = int(_BUDGET / (2 * n_scales * (target.fit_cost(len(model)) + 5e4)))
    rare = np.flatnonzero(np.einsum("ij,ij->i", focus.columns, focus.columns) < _FEW_CARRIERS)[:affordable]
    errors = np.zeros((n_scales, len(focus.hot)))
    if not len(rare):
        return errors
    terms = with_others(focus.hot, model)
    loaded, model = target.load(terms, focus.columns), slots_of(model, terms)
    linked = loaded.variants[rare, None] == loaded.variants
    linked[:, : len(focus.hot)] |= focus.neighbours.r2[rare] >= CLUSTER_R2
    bases = [model[~row[model]][: target.largest_size - 1] for row in linked]
    models = bases + [np.append(base, slot) for slot, base in zip(rare, bases, strict=True)]
    slots, exact = np.concatenate(models), np.empty((len(models), n_scales))
    starts, fitter = offsets(np.array([*map(len, models)])), target.fitter(len(terms), len(model) + 1)
    fit_models(slots, starts, loaded, fitter, exact, np.empty((len(slots), n_scales, 2)))
    quadratic = expansion.over(loaded)[0]
    for scale in range(n_scales):
        left = exact[:, scale] - _approximations(runner, quadratic, models, np.full(len(models), scale))
        errors[scale, rare] = left[len(rare) :] - left[: len(rare)]
    return errors


def calibrate(runner: Runner, expansion: Expansion, rounds: list[Round]) -> None:
    heads = np.concatenate([done.heads for done in rounds])
    places = np.arange(0, len(heads), -(-len(heads) // _DRAWS))
    drawn = ModelList(heads["size"], np.concatenate([done.members for done in rounds])).take(places)
    terms, heads = with_others(runner.focus.hot, drawn.members["term"]), heads[places]
    loaded = runner.target.load(terms, runner.focus.columns)
    models = np.split(slots_of(drawn.members["term"], terms), drawn.starts[1:-1])

    def errors(quadratic: Quadratic, stiffness: float = 1.0) -> Array:
        return heads["evidence"] - _approximations(
            runner, stiffened(quadratic, stiffness), models, heads["scale"]
        )

    def stiffen() -> float:
        """Returns the error that is left."""
        plain = errors(quadratic := expansion.over(loaded)[0])
        (spread, product), _ = np.cov((plain - errors(quadratic, 1 + _NUDGE)) / _NUDGE, plain)
        if abs(slope := float(product / (spread + 1))) < _MOST_STIFFENING:
            expansion.stiffness = 1 + slope
        return float(errors(quadratic, expansion.stiffness).std())

    error, stiffness = stiffen(), expansion.stiffness
    if error > _TOLERABLE and runner.target.indices is None:
        expansion.stiffness, largest = 1.0, max((done.end.model for done in rounds), key=len)
        expansion.corrections = _errors_of_rare(runner, expansion, largest)
        if stiffen() > error:
            expansion.stiffness, expansion.corrections[:] = stiffness, 0
