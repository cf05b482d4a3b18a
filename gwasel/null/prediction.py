"""The background as a covariate: each sample's share of it, predicted from all the other samples.

With P the inverse of the variance once fixed columns are projected out, leaving sample i out of the fit
leaves it the residual (P y)ᵢ / Pᵢᵢ. The fixed columns' own part in that is taken back, as a model holds them
already.
"""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.null.background import Fitted
from gwasel.null.kinship import Kinship
from gwasel.null.model import Weighted
from gwasel.null.spectra import Spectrum


def _by_variants(fitted: Fitted, spectrum: Spectrum, weighted: Weighted) -> tuple[Array, Array]:
    genome = fitted.working.genome
    rows = np.zeros((len(spectrum.values), len(weighted.response)), np.float32)
    shrinkage = 1 - 1 / (1 + fitted.background.ratio * spectrum.values)
    for piece in genome.pieces():
        loadings = (
            spectrum.columns[piece] * spectrum.scales[piece, None] ** 2 * (shrinkage**0.5 / spectrum.values)
        )
        rows += loadings.T.astype(np.float32) @ weighted.rows(genome.columns(piece))
    return weighted.response - (rows @ weighted.response.astype(np.float32)) @ rows, 1 - np.einsum(
        "ij,ij->j", rows, rows
    )


def predicted(fitted: Fitted) -> Array:
    """For the exact routes. Strong signals are left out of it."""
    background, working, route, _ = fitted
    weighted = working.given(background.signals)
    if isinstance(route, Kinship):
        route.project(weighted)
        solved, diagonal = route.spaces(background.ratio)[0].precision()
    else:
        solved, diagonal = _by_variants(
            fitted, working.block(background.cuts, 0, background.signals), weighted
        )
    leverage = np.einsum("ij,ij->j", weighted.basis, weighted.basis)
    own = (1 - leverage + 1e-4) / np.maximum(diagonal - leverage + 1e-4, 1e-4)
    return (weighted.response - solved * own) / weighted.roots
