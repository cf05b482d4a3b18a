"""VCF and BCF through cyvcf2, and BGEN through bgen. A1 is the ALT allele, or BGEN's second.

As in PLINK 2, a haploid call counts twice, and a dosage within 0.1 of a whole number is also a hard call.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from threading import Lock
from typing import Any

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array, Reader
from gwasel.core.errors import InputError, Interrupted
from gwasel.core.genotypes import MISSING, pack
from gwasel.io.files import Inputs
from gwasel.io.genotypes.plink import MAGIC, BedFile
from gwasel.io.genotypes.study import Study
from gwasel.io.people.samples import Samples, make_samples, require_unique, sexes_of
from gwasel.io.sites.variants import NOT_AUTOSOMES, chromosome_name
from gwasel.io.tables.cells import texts
from gwasel.io.tables.reading import read_table

_STEPS, _ABSENT = 16384, 65535  # a stored dosage has a pgen's precision
_NEAR = 0.1 + 1e-4

Site = tuple[str, int, str, str, str]


def _library(name: str, extra: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"--{extra} needs {name}: install gwasel with its `{extra}` extra.") from None


@contextmanager
def _readable(path: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError, Interrupted, MemoryError:
        raise
    except Exception as error:  # both libraries raise bare ones
        raise InputError(f"{path} cannot be read as {kind}: {error}") from None


def _hard_calls(dosages: Array) -> Array:
    nearest = np.rint(dosages)
    return pack(np.where(np.abs(dosages - nearest) <= _NEAR, nearest, MISSING).astype(np.uint8))


def _variant_table(path: str, sites: list[Site]) -> pa.Table:
    if not sites:
        raise InputError(f"{path} has no variants.")
    names = ("CHROM", "POS", "ID", "A1", "A2")
    columns = zip(*sites, strict=True)
    return pa.table(
        [pa.array(c, pa.int64()) if n == "POS" else texts(c) for n, c in zip(names, columns, strict=True)],
        names,
    )


def _record_dosages(record: Any, n_samples: int, autosomes: int) -> Array:
    """From DS, else GP, else GT. A half call is haploid on X, Y and MT, and elsewhere missing."""
    fields = record.FORMAT
    values = np.full(n_samples, np.nan)
    haploid = np.zeros(n_samples, bool)
    polyploid = haploid
    if len(record.ALT) > 1:
        return values
    if "GT" in fields:
        alleles = np.ascontiguousarray(
            record.genotype.array().T[:-1]
        )  # -1 is missing; -2 pads a lower ploidy
        ploidy, called, copies = ((alleles >= least).sum(axis=0, dtype=np.uint8) for least in (-1, 0, 1))
        may_be_half = chromosome_name(record.CHROM, autosomes) in NOT_AUTOSOMES
        usable = (called > 0) & (ploidy <= 2) & ((called == ploidy) | may_be_half)
        values = np.where(usable, copies * np.where(called == 1, 2.0, 1.0), np.nan)
        haploid, polyploid = (ploidy == 1) & (called == 1), ploidy > 2
    stated = None
    if "DS" in fields:
        stated = record.format("DS")[:, 0]
    elif "GP" in fields and not ((chances := record.format("GP")[:, :3]) > 1).any():  # or they are Phred's
        stated = np.nan_to_num(chances) @ np.arange(chances.shape[1]) + 0 * chances[:, 0]
    if stated is None:
        return values
    if ((stated < 0) | (stated > 2.001)).any():
        raise ValueError(f"a dosage at {record.CHROM}:{record.POS} lies outside 0 to 2.")
    doubled = haploid & (stated[haploid] <= 1).all()  # some programs write a male's from 0 to 2 already
    return np.where(np.isnan(stated) | polyploid, values, stated * (1 + doubled)).clip(0, 2)


def read_vcf(inputs: Inputs, path: str, autosomes: int) -> Study:
    """A VCF can only be read in order, so its genotypes are copied once to temporary files."""
    library = _library("cyvcf2", "vcf")
    sites: list[Site] = []
    inputs.note(path)
    calls, dosages = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
    calls.write(MAGIC)
    dosages.write(MAGIC)
    with _readable(path, "VCF or BCF"):
        vcf = library.VCF(path)
        samples = make_samples(path, texts(vcf.samples), None)
        n, has_dosages = len(samples), any(f"##FORMAT=<ID={name}," in vcf.raw_header for name in ("DS", "GP"))
        if not n:
            raise InputError(f"{path} has sites but no samples.")
        for record in vcf:
            if not record.FORMAT:  # and perhaps no alleles, on which cyvcf2 would crash
                raise ValueError(f"record {len(sites) + 1:,} has no genotypes. It may be cut short.")
            sites.append(
                (record.CHROM, record.POS, record.ID or ".", ",".join(record.ALT) or ".", record.REF)
            )
            values = _record_dosages(record, n, autosomes)
            calls.write(_hard_calls(values[None]).data)
            if has_dosages:
                dosages.write(np.nan_to_num(np.rint(values * _STEPS), nan=_ABSENT).astype(np.uint16).data)
    calls.flush()
    dosages.flush()
    stored = BedFile(path, dosages, 2 * n)

    def read(indices: Array) -> Array:
        steps = stored(indices).view(np.uint16)
        return np.where(steps == _ABSENT, np.float32("nan"), steps / np.float32(_STEPS))

    variants = _variant_table(path, sites)
    return Study(
        path, variants, samples, None, BedFile(path, calls, -(-n // 4)), read if has_dosages else None
    )


def _oxford_samples(inputs: Inputs, path: str) -> tuple[Samples, Array | None]:
    table = read_table(inputs, path, ("ID_1", "ID"))
    if not table.has_header or len(table) < 2 or table.columns[0][0].as_py() != "0":
        raise InputError(f"{path} must begin with a header such as ID_1 ID_2, and then a line of types.")
    table, second = table.take(np.arange(1, len(table))), table.find("ID_2")
    samples = make_samples(path, table.columns[second or 0], table.columns[0] if second else None)
    return samples, None if (sex := table.find("SEX")) is None else sexes_of(table.columns[sex])


def read_bgen(inputs: Inputs, path: str, sample: str | None) -> Study:
    library, lock = _library("bgen", "bgen"), Lock()
    inputs.note(path)
    with _readable(path, "BGEN"):
        file = library.BgenReader(path, delay_parsing=True)
        sites = [
            (r.chrom, r.pos, r.rsid or r.varid or ".", ",".join(r.alleles[1:]), r.alleles[0]) for r in file
        ]
        n, named = file.header.nsamples, file.header.has_sample_ids
        if len(sites) != file.header.nvariants:
            raise ValueError("it is truncated.")
    if not sample and not named:
        raise InputError(f"{path} does not name its samples: give --sample.")
    samples, sexes = (
        _oxford_samples(inputs, sample) if sample else (Samples(path, texts(file.samples), None), None)
    )
    if len(samples) != n:
        raise InputError(f"{sample} lists {len(samples):,} samples, but {path} has {n:,}.")
    require_unique(samples)

    def read(indices: Array) -> Array:
        out = np.full((len(indices), n), np.nan, np.float32)
        with lock, _readable(path, "BGEN"):
            for row, index in zip(out, indices.tolist(), strict=True):
                if len((record := file[index]).alleles) == 2:
                    row[:] = _expected_copies(record)
        return out

    calls = _kept_calls(path, read, len(sites), n)
    return Study(path, _variant_table(path, sites), samples, None, calls, read, sexes)


def _kept_calls(path: str, dosages: Reader, n_variants: int, n_samples: int) -> Reader:
    """Decoding is slow, so each variant's hard calls go to a temporary file when they are first read."""
    file, row_bytes = tempfile.TemporaryFile(), -(-n_samples // 4)  # noqa: SIM115
    kept, is_kept = BedFile(path, file, row_bytes), np.zeros(n_variants, bool)
    writing = Lock()

    def read(indices: Array) -> Array:
        new = np.unique(indices[~is_kept[indices]])
        rows = _hard_calls(dosages(new))
        with writing:
            for index, row in zip(new.tolist(), rows, strict=True):
                file.seek(len(MAGIC) + index * row_bytes)
                file.write(row.data)
            file.flush()
            is_kept[new] = True
        return kept(indices)

    return read


def _expected_copies(record: Any) -> Array:
    if not record.is_phased and (record.ploidy == 2).all():
        return record.alt_dosage.clip(0, 2)
    chances, ploidy = record.probabilities, record.ploidy
    copies = np.arange(chances.shape[1]) % 2 if record.is_phased else np.arange(chances.shape[1])
    values = (np.nan_to_num(chances) @ copies + 0 * chances[:, 0]) * 2 / np.maximum(ploidy, 1)
    return np.where(ploidy <= 2, values.clip(0, 2), np.nan)
