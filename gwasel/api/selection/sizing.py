"""--annot-effects: which annotations it names, and the rows that it adds to the table of α."""

import numpy as np
import pyarrow as pa

from gwasel.api.selection import tables
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.tables.table import choose
from gwasel.selection.model.prior import Annotations
from gwasel.selection.model.sizes import size_names
from gwasel.selection.posterior.posterior import Coefficients, summarise
from gwasel.selection.sampling.diagnostics import mixing

_MOST = 32


def size_annotations(
    wanted: tuple[str, ...], offered: Annotations, n_variants: int
) -> tuple[tuple[str, ...], Array]:
    """Their names, and their values as [annotation, variant]."""
    chosen = choose(list(offered.names), wanted, "--annot-effects")
    if len(chosen) > _MOST:
        raise InputError(f"--annot-effects names {len(chosen):,} annotations; the limit is {_MOST}.")
    columns = np.array([offered.values(index, n_variants) for index in chosen], np.float32)
    return tuple(offered.names[index] for index in chosen), columns.reshape(len(chosen), n_variants)


def summarised(names: tuple[str, ...], draws: Array) -> pa.Table:
    """From [chain, draw, name]."""
    summaries = np.vstack([summarise(draws.reshape(-1, len(names))), *mixing(draws)])
    return tables.alpha(names, Coefficients(*summaries))


def with_sizes(alpha: pa.Table, names: tuple[str, ...], deltas: Array) -> pa.Table:
    return pa.concat_tables([alpha, summarised(size_names(names), deltas)]) if names else alpha
