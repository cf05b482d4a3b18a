"""A set's test against the residuals' own distribution, for when the F or χ² law does not hold.

With K the residuals' cumulant generating function, a cell of n samples whose residuals sum to s has

    2 max over τ of Σ τ s - n K(τ)

as its statistic, summed over the cells, where τ is a contrast: it is orthogonal to all lower-order terms.
That is close to χ² far into the tail (Robinson, Ronchetti and Young, 2003). For normal residuals it is the
usual sum of squares, but a cell of rare values can add no more than twice minus their log chance.
"""

import numpy as np

from gwasel.core.arrays import Array

_BINS = 48
_TOLERANCE, _MOST_STEPS, _RIDGE = 1e-6, 60, 1e-7


def _binned(residuals: Array) -> Array:
    """The bins' means in ascending order, and their shares. An empty bin repeats the largest mean."""
    counts, edges = np.histogram(residuals, _BINS)
    used = counts > 0
    means = np.histogram(residuals, edges, weights=residuals)[0][used] / counts[used]
    spare = (0, _BINS - len(means))
    return np.array([np.pad(means, spare, "edge"), np.pad(counts[used] / len(residuals), spare)])


class Saddlepoint:
    def __init__(self, residuals: list[Array]) -> None:
        """For each cell, the residuals that its samples might have had."""
        self._means = np.array([own.mean() for own in residuals])
        self._sds = np.array([own.std() for own in residuals]).clip(1e-9)
        standard = (
            (own - mean) / sd for own, mean, sd in zip(residuals, self._means, self._sds, strict=True)
        )
        self._values, self._shares = np.stack(list(map(_binned, standard)), axis=1)

    def _cumulants(self, tilts: Array) -> tuple[Array, Array, Array]:
        """K and its first two derivatives."""
        values = self._values
        top = np.maximum(tilts * values[:, 0], tilts * values[:, -1])
        terms = self._shares * np.exp(tilts[:, :, None] * values - top[:, :, None])
        total, first, second = (np.einsum("scb,cb->sc", terms, values**power) for power in range(3))
        return top + np.log(total), first / total, (second / total - (first / total) ** 2).clip(0)

    def statistics(self, sums: Array, sizes: Array, weights: Array, lower: Array) -> Array:
        """By [set, cell]: `sums` are of the residuals times the roots of the samples' weights."""
        scales = np.sqrt(weights.clip(0) * sizes)
        means = (sums / np.where(scales > 0, scales, np.inf) - self._means) / self._sds
        sums = sizes * means.clip(self._values[:, 0], self._values[:, -1])  # so that the maximum is finite
        constraints, identity = lower * (scales / self._sds)[:, None], np.eye(sums.shape[1])
        contrasts = identity - np.linalg.pinv(constraints, rtol=1e-10) @ constraints
        tilts, steps = np.zeros((2, *sums.shape))
        best, sets = np.full(len(sums), -np.inf), np.arange(len(sums))
        for _ in range(_MOST_STEPS):
            if not len(sets):
                break
            tried = tilts[sets] + steps[sets]
            k, slopes, curvatures = self._cumulants(tried)
            values = (tried * sums[sets] - sizes[sets] * k).sum(axis=1)
            rose = values >= best[sets] - 1e-9
            fallen, sets = sets[~rose], sets[rose]
            steps[fallen] /= 4
            tilts[sets], best[sets], own = tried[rose], values[rose], contrasts[sets]
            gradients = own @ (sums[sets] - sizes[sets] * slopes[rose])[:, :, None]
            hessians = (own * (sizes[sets] * curvatures[rose])[:, None]) @ own + _RIDGE * identity
            newton = (own @ np.linalg.solve(hessians, gradients))[:, :, 0]
            steps[sets] = newton / np.maximum(np.abs(newton).max(axis=1, initial=0) / 4, 1)[:, None]
            sets = np.append(fallen, sets[(newton * gradients[:, :, 0]).sum(axis=1) > _TOLERANCE])
        return 2 * best.clip(0)
