"""The number of people behind each result.

Many meta-analyses state one N, or none. A standard error per allele tells it as 1 / (SE² · 2f(1 - f)), up
to a constant. That is noisy where genotypes are out of equilibrium, so only a clear shortfall overrules the
N stated.
"""

import numpy as np

from gwasel.core.arrays import Array

_UNSTATED = 1e12  # so many that it does not matter
_LEAST_NOISE, _CLEAR = 0.06, 3.0  # the SD of a log N so told; and the SDs of a clear shortfall
_FEWEST, _FEWEST_SHARE = 20, 0.02  # of results to go by; and that must fall short
_LEAST_SHARE = 0.02


def _spread(values: Array) -> float:
    return float(np.mean(np.abs(values - np.median(values))))


def sample_sizes(stated: Array, errors: Array, frequency: Array, size: float, info: Array) -> Array:
    """Effective ones, given the imputation quality `info`.

    `frequency` comes from `size` people; NaN is unknown.
    """
    samples = np.nan_to_num(stated, nan=float(np.nanmedian(stated)) if (stated > 0).any() else _UNSTATED)
    samples = samples * np.nan_to_num(info, nan=1.0).clip(_LEAST_SHARE, 1)
    known = np.flatnonzero((errors > 0) & (frequency > 0) & (frequency < 1))
    if len(known) < _FEWEST:
        return samples
    variances = 2 * frequency[known] * (1 - frequency[known])
    logs = -np.log(errors[known] ** 2 * samples[known] * variances)
    if _spread(logs + np.log(variances)) <= _spread(logs):  # the effects are per SD
        return samples
    doubt = (1 - 2 * frequency[known]) ** 2 / (
        variances * size
    )  # the variance that the frequency's error adds
    sure = logs[doubt <= np.median(doubt)]
    logs -= (full := np.median(sure[sure > np.quantile(sure, 0.9) - 0.25]))
    noise = max(_LEAST_NOISE, 1.48 * float(np.median(sure[sure >= full] - full))) ** 2 + doubt
    is_short = logs < -_CLEAR * np.sqrt(noise)
    if is_short.mean() > _FEWEST_SHARE:
        logs, noise = logs[is_short], noise[is_short]
        samples[known[is_short]] *= np.exp(logs - noise / logs).clip(_LEAST_SHARE)
    return samples
