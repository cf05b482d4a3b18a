"""Tables that show a finding in the data: survival by genotype, and effects by arm."""

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.predictors import Predictors
from gwasel.io.cohort import Cohort
from gwasel.io.people.exposures import Exposure
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import texts
from gwasel.null.model import NullModel

_STEPS = 200  # of a curve


def kaplan_meier(times: Array, events: Array, entries: Array) -> Array:
    """As rows: times, the samples at risk then, and the share that survives them. It starts at 0."""
    distinct, places = np.unique(np.append(0.0, times), return_inverse=True)
    at_risk = np.searchsorted(np.sort(entries), distinct) - np.searchsorted(np.sort(times), distinct)
    hazards = np.bincount(places[1:], events, len(distinct)) / at_risk.clip(1)
    curve = np.array([distinct, at_risk, np.cumprod(1 - hazards)])
    return curve[:, np.unique(np.linspace(0, len(distinct) - 1, _STEPS).round().astype(int))]


def survival(cohort: Cohort, predictors: Predictors, leads: Array) -> pa.Table:
    """For each lead and each number of copies of its A1, without adjustment."""
    assert cohort.times is not None
    entries = np.full(len(cohort.times), -np.inf) if cohort.rules.entries is None else cohort.rules.entries
    curves = [np.empty((6, 0))]
    for lead in leads[:, None]:
        copies = np.where(predictors.absent(lead)[0], np.nan, predictors.columns(lead)[0].round().clip(0, 2))
        for count in np.unique(copies[~np.isnan(copies)]):
            group = copies == count
            curve = kaplan_meier(cohort.times[group], cohort.outcome[group], entries[group])
            curves.append(
                np.vstack([np.outer([lead[0], count, group.sum()], np.ones(curve.shape[1])), curve])
            )
    variants, copies, sizes, times, at_risk, share = np.hstack(curves)
    columns = {name: cohort.variants.column(name).take(variants.astype(int)) for name in ("ID", "A1")}
    return result_table(
        columns
        | {"COPIES": copies.astype(int), "TIME": times, "AT_RISK": at_risk.astype(int), "SURVIVAL": share}
        | {"N": sizes.astype(int)}
    )


def arms(
    cohort: Cohort, exposure: Exposure, null: NullModel, predictors: Predictors, leads: Array, unit: float
) -> pa.Table:
    """Each lead's effect within each arm, beside the covariates."""
    inside = exposure.arms == np.arange(len(exposure.labels))[:, None]
    fits = [np.empty((2, 0))]
    for x in predictors.columns(leads):
        fits.append(null.given(inside[1:]).effects(inside * (x - x.mean()))[0] * unit)
    beta, errors = np.hstack(fits)
    variants = leads.repeat(len(inside))
    columns = {name: cohort.variants.column(name).take(variants) for name in ("ID", "A1")}
    sizes = np.tile(inside.sum(axis=1), len(leads))
    return result_table(
        columns | {"ARM": texts(exposure.labels * len(leads)), "N": sizes, "BETA": beta, "SE": errors}
    )
