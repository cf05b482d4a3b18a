"""PLINK 2 filesets, through pgenlib. A1 is the ALT allele."""

import os
import re
from threading import local
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.core.genotypes import pack
from gwasel.io.files import Inputs
from gwasel.io.genotypes.plink import read_bim
from gwasel.io.genotypes.study import Study
from gwasel.io.people.samples import SAMPLE_KEYS, SampleTable, require_unique, sexes_of, split_ids
from gwasel.io.tables.cells import mask, positions
from gwasel.io.tables.reading import read_table
from gwasel.io.tables.table import fold
from gwasel.io.tables.text import text_pieces, whole_table


class _Pgen:
    def __init__(self, path: str, n_variants: int, n_samples: int) -> None:
        self._path = path
        self._shape = (n_samples, n_variants)
        self._thread = local()

    def _read(self, method: str, indices: Array, dtype: Any) -> Array:
        try:
            from pgenlib import PgenReader
        except ImportError:
            raise InputError("Reading a pgen needs pgenlib: install gwasel with its `pgen` extra.") from None
        out = np.empty((len(indices), self._shape[0]), dtype)
        held = vars(self._thread)
        try:
            if "reader" not in held:
                held["reader"] = PgenReader(os.fsencode(self._path), *self._shape)
            if len(indices):
                getattr(held["reader"], method)(indices.astype(np.uint32), out)
        except RuntimeError as error:
            raise InputError(
                f"{self._path} is damaged, or does not match its pvar and psam: {error}"
            ) from None
        return out

    def calls(self, indices: Array) -> Array:
        counts = self._read("read_list", indices, np.int8)
        return pack(counts.view(np.uint8))  # -9 ends in the bits of MISSING

    def dosages(self, indices: Array) -> Array:
        values = self._read("read_dosages_list", indices, np.float32)
        np.putmask(values, values < 0, np.nan)
        return values


def _read_pvar(inputs: Inputs, path: str, text: str) -> pa.Table:
    table = whole_table(
        text_pieces(path, [text], ("CHROM",), lambda names: [n for n in names if fold(n) != "INFO"])
    )
    if not table.has_header:
        return read_bim(inputs, path)
    chromosome, position, name, alt, ref = [table.find(key) for key in ("CHROM", "POS", "ID", "ALT", "REF")]
    if chromosome is None or position is None or name is None or alt is None or ref is None or not len(table):
        raise InputError(f"{path} must have variants, and the columns CHROM, POS, ID, REF and ALT.")
    ids, columns = table.columns[name], table.columns
    if (several := mask(pc.match_substring(columns[alt], ","))).any():
        raise InputError(
            f"{path}: {ids[several.argmax()]} has several ALT alleles. Keep biallelic variants with `plink2"
            " --max-alleles 2 --make-pgen`."
        )
    return pa.table(
        {
            "CHROM": columns[chromosome],
            "POS": positions(table, position, ids),
            "ID": ids,
            "A1": columns[alt],
            "A2": columns[ref],
        }
    )


def read_pfile(inputs: Inputs, pgen: str, pvar: str, psam: str) -> Study:
    if not os.path.exists(pvar) and os.path.exists(pvar + ".zst"):
        pvar += ".zst"
    table = read_table(inputs, psam, SAMPLE_KEYS)
    if not len(table):
        raise InputError(f"{psam} is empty.")
    samples, values = split_ids(table)
    require_unique(samples)
    if table.has_header:
        kept = [index for index, name in enumerate(values.names) if fold(name) != "SEX"]
        sex = values.find("SEX")
    else:
        kept = list(range(3, len(values.names)))  # as in a fam, after the parents and the sex
        sex = 2 if len(values.names) > 2 else None
    sexes = None if sex is None else sexes_of(values.columns[sex])
    values = values.select(kept)
    text = inputs.text(pvar)
    stated = re.search(r"^##chrSet=<.*autosomePairCt=(\d{1,3})\b", text[: 1 << 20], re.MULTILINE)
    variants = _read_pvar(inputs, pvar, text)
    autosomes = int(stated[1]) if stated else None
    inputs.note(pgen)
    reader = _Pgen(pgen, len(variants), len(samples))
    reader.calls(np.array([len(variants) - 1]))  # a damaged file fails now
    phenotypes = SampleTable(values, samples.iid, np.arange(len(samples))) if kept else None
    return Study(pvar, variants, samples, phenotypes, reader.calls, reader.dosages, sexes, autosomes)
