"""Each variant's posterior mean effect, for a polygenic score."""

import numpy as np
from scipy.special import expit

from gwasel.core.arrays import Array
from gwasel.core.job import Workers
from gwasel.selection.model.likelihood import Sweep
from gwasel.selection.model.marginal import pieces_of
from gwasel.selection.model.study import Study
from gwasel.selection.summaries.posterior import Posterior

_MOST_FITTED = 2048  # variants of a block, by their share of its fit; the rest hardly move the background


def weights(study: Study, posterior: Posterior, information: Array, workers: Workers) -> Array:
    """The background's share is each variant's prior variance times its score on what the models leave."""
    each = study.terms.each
    selected = np.nan_to_num(expit(posterior.log_odds) * posterior.beta)
    if not study.blocks[0].likelihood.is_quadratic:
        return selected
    by_term = (selected[:, None] * np.nan_to_num(posterior.shares)).ravel()
    total = selected.copy()

    def sweep_of(index: int) -> Sweep:
        block = study.blocks[index]
        expansion = block.likelihood.expand([])
        sizes = by_term[block.span] ** 2 * information[block.span]
        largest = np.sort(block.span.start + np.argsort(-sizes, kind="stable")[:_MOST_FITTED])
        mean = (by_term[largest] / expansion.unit).astype(np.float32) @ block.likelihood.columns(largest)
        return expansion.sweep((expansion.response - expansion.rows(mean[None])) * expansion.unit, False)

    def add(piece: tuple[int, Array]) -> None:
        index, terms = piece[0], piece[1][piece[1] % each == 0]
        likelihood = study.blocks[index].likelihood
        columns = likelihood.columns(terms)
        total[terms // each] += (
            likelihood.background(terms, columns) * (shared or sweep_of(index))(columns)[0][:, 0]
        )

    shared = sweep_of(0) if len(study.blocks) == 1 else None
    list(workers.map(add, pieces_of(study.blocks), "Sharing out the background"))
    return total
