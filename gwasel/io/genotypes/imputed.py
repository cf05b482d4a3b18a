"""What the readers of VCF and BGEN share.

As in PLINK 2, a haploid call counts twice, and a dosage within 0.1 of a whole number is also a hard call.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, Interrupted
from gwasel.core.genotypes import MISSING, pack
from gwasel.io.sites.variants import Window
from gwasel.io.tables.cells import texts

_NEAR = 0.1 + 1e-4

Site = tuple[str, int, str, str, str]


def library(name: str, extra: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"--{extra} needs {name}: install gwasel with its `{extra}` extra.") from None


@contextmanager
def readable(path: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError, Interrupted, MemoryError:
        raise
    except Exception as error:  # both libraries raise bare ones
        raise InputError(f"{path} cannot be read as {kind}: {error}") from None


def hard_calls(dosages: Array) -> Array:
    nearest = np.rint(dosages)
    return pack(np.where(np.abs(dosages - nearest) <= _NEAR, nearest, MISSING).astype(np.uint8))


def variant_table(path: str, sites: list[Site], window: Window | None) -> pa.Table:
    if not sites:
        raise InputError(f"{path} has no variants{' within --chr, --from-bp and --to-bp' * bool(window)}.")
    names = ("CHROM", "POS", "ID", "A1", "A2")
    columns = zip(*sites, strict=True)
    return pa.table(
        [pa.array(c, pa.int64()) if n == "POS" else texts(c) for n, c in zip(names, columns, strict=True)],
        names,
    )
