"""How the informed sampler divides its effort. Costs are rough nanoseconds, and depend on the data alone."""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.selection.model.prior import Prior
from gwasel.selection.model.study import Study
from gwasel.selection.sampling.pools import Focus
from gwasel.selection.sampling.rounds import Pace
from gwasel.selection.sampling.walk import Stride
from gwasel.selection.tuning.focus import dearness
from gwasel.selection.tuning.settings import Settings

_OVERHEAD = 20_000  # of the Python in one block's iteration


def _sweep_cost(prior: Prior, size: float) -> float:
    passes = prior.n_baselines + min(
        prior.n_dense - prior.n_baselines, 6 + prior.chances[1 : prior.n_dense].sum()
    )
    lifts = prior.chances[prior.n_dense :] @ np.diff(prior.indicators.indptr)
    return 3000 + 1.2 * passes * (len(prior.sizes) + 3 * size) + 40 * lifts + 15 * prior.n_coefficients


def pace_for(study: Study, foci: list[Focus], sizes: Array, settings: Settings) -> Pace:
    """For models of these sizes, block by block."""
    strides, iteration_cost, pool_cost = [], 0.0, 0.0
    for block, focus, size in zip(study.blocks, foci, sizes, strict=True):
        likelihood, pool = block.likelihood, float(focus.rates.sum())
        step_cost = 80 + 4 * size + size**2 / (0.5 if study.terms.are_summed else 16)
        fixed_cost = _OVERHEAD + likelihood.fit_cost(size)
        least, most = (each * (size + 1.5) for each in settings.steps_for_each)
        steps = float(np.clip(fixed_cost / step_cost, least, most))
        rare = (
            min(settings.scale_steps / steps, 0.2) * (len(study.slab) > 1),
            min(settings.pair_steps / (size + 2) / steps, 0.1),
        )
        usual, short = (Stride(int(n) + 1, *rare, settings.pair_window) for n in (steps, steps / 16))
        strides.append((usual, short))
        iteration_cost += fixed_cost + steps * step_cost
        pool_cost += 3e5 + pool * (
            likelihood.column_cost() + 0.03 * likelihood.n_rows * (len(focus.hot) + pool)
        )
    sweeps, sweep_cost = 0.0, _sweep_cost(study.prior, sizes.sum())
    if study.prior.n_coefficients:
        sweeps = float(np.clip(settings.sweep_effort * iteration_cost / sweep_cost, *settings.sweeps))
    iteration_cost += sweeps * sweep_cost
    fewest, most = settings.round_lengths
    length = int(
        np.clip(
            settings.round_in_pools * pool_cost / iteration_cost, fewest, most * dearness(block, settings)
        )
    )
    if not any(focus.rates.any() for focus in foci):
        length = 4 * most
    return Pace(strides, settings.short_share, settings.exchange_share, sweeps, length, iteration_cost)
