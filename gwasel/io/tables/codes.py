"""Numbers that stand for something else: PLINK's -9, stray codes and sentinels."""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError

PLINK_MISSING = -9
_MOST_CODES = 6


def without_minus_nine(values: Array, codes: tuple[str, ...], where: str) -> Array:
    """-9 is missing, unless other values come near it. Then the `codes` that the user gave must say."""
    marked = values == PLINK_MISSING
    if marked.any() and ((values < -6) & ~marked & ~np.isin(values, sentinels(values[~marked]))).any():
        if not codes:
            raise InputError(
                f"{where} holds -9 among other values like it. Give --input-missing-phenotype -9 if it means"
                " missing, or --input-missing-phenotype NA if it was measured."
            )
        marked &= PLINK_MISSING in as_numbers(codes)
    return np.where(marked, np.nan, values)


def without_nines(values: Array, codes: tuple[str, ...], where: str) -> Array:
    """Of a covariate, in which only sentinels such as -999 and 9999 may be missing: 0 is often measured."""
    values = without_minus_nine(values, codes, where)
    found = values[np.isin(np.abs(values), 10 ** np.arange(2, 7) - 1)]
    if len(found) and len(found := np.intersect1d(found, sentinels(values))) and not codes:
        raise InputError(
            f"{where} holds {found[0]:g}, far from its other values. Give --input-missing-phenotype"
            f" {found[0]:g} if it means missing, or --input-missing-phenotype NA if it was measured."
        )
    return np.where(np.isin(values, np.intersect1d(found, as_numbers(codes))), np.nan, values)


def as_numbers(codes: tuple[str, ...]) -> list[float]:
    try:
        return [float(code) for code in codes if code.upper() != "NA"]
    except ValueError:
        raise InputError(f"--input-missing-phenotype takes numbers or NA, not {','.join(codes)}.") from None


def stray_codes(values: Array) -> Array:
    """What else a column holds that is mostly cases and controls. Counts and rating scales have none."""
    levels, counts = np.unique(values, return_counts=True)
    pair = max(([0, 1], [1, 2]), key=lambda codes: counts[np.isin(levels, codes)].sum())
    if len(levels) > _MOST_CODES or (levels % 1).any() or not np.isin(pair, levels).all():
        return levels[:0]
    inside = np.isin(levels, pair)
    is_count = levels[0] >= 0 and 3 in levels
    is_scale = np.ptp(levels) < len(levels) and counts[inside].sum() < 0.8 * len(values)
    return levels[:0] if is_count or is_scale else levels[~inside]


def sentinels(values: Array) -> Array:
    """Repeated whole numbers that lie farther from the other values than those are wide, or alone below 0."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(levels) < 4:
        return levels[:0]
    low, high = np.quantile(levels, [0.25, 0.75], method="nearest")
    repeated = (counts > 1) & (levels % 1 == 0)
    ordinary = levels[np.abs(levels - (low + high) / 2) <= 3.5 * (high - low)]
    width = np.ptp(ordinary)
    rest = levels[~repeated | np.isin(levels, ordinary)]
    inner = rest[rest <= np.quantile(rest, 0.999, method="lower")]  # a long tail counts, one slip does not
    far = (levels < ordinary[0] - width) | (levels > max(ordinary[-1], inner[-1]) + max(width, np.ptp(inner)))
    negative = levels < 0
    only_codes_below = negative.sum() <= 4 and repeated[negative].all() and (levels % 1 > 0).sum() > 20
    return levels[repeated & (far | (negative & only_codes_below))]
