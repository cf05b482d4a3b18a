"""VCF and BCF, through cyvcf2. A1 is the ALT allele."""

import logging
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.genotypes.imputed import Site, hard_calls, library, readable, variant_table
from gwasel.io.genotypes.plink import MAGIC, BedFile
from gwasel.io.genotypes.study import Study
from gwasel.io.people.samples import make_samples
from gwasel.io.sites.variants import NOT_AUTOSOMES, Window, chromosome_name
from gwasel.io.tables.cells import texts

log = logging.getLogger(__name__)

_STEPS, _ABSENT = 16384, 65535  # a stored dosage has a pgen's precision
_ROUNDING = 0.011
_ENOUGH_CARRIERS = 100
_COPYING_SECONDS = 60  # an index that was copied with its file may be this much older


def _called(record: Any, n_samples: int, may_be_haploid: bool) -> tuple[Array, Array]:
    """Copies of ALT by GT, and each ploidy. A half call is haploid on X, Y and MT, and else missing."""
    if "GT" not in record.FORMAT:
        return np.full(n_samples, np.nan), np.zeros(n_samples, np.uint8)
    alleles = np.ascontiguousarray(record.genotype.array().T[:-1])  # -1 is missing; -2 pads a lower ploidy
    ploidy, called, copies = ((alleles >= least).sum(axis=0, dtype=np.uint8) for least in (-1, 0, 1))
    usable = (called > 0) & (ploidy <= 2) & ((called == ploidy) | may_be_haploid)
    values = np.where(usable, copies * np.where(called == 1, 2.0, 1.0), np.nan)
    return values, np.where((called == 0) & (ploidy == 1), 0, ploidy)  # a lone dot may stand for any ploidy


def _from_haplotypes(chances: Array, ploidy: Array) -> Array:
    """HDS. A lone value is a haploid call's, unless GT has two alleles."""
    second = chances[:, 1] if chances.shape[1] > 1 else np.full(len(chances), np.nan)
    return chances[:, 0] + np.where(np.isnan(second) & (ploidy < 2), chances[:, 0], second)


def _from_probabilities(chances: Array) -> Array | None:
    """GP, rescaled to sum to 1; all zeros are missing. None if they are Phred's."""
    if (chances > 1 + _ROUNDING).any():
        return None
    is_haploid = np.isnan(chances[:, 2]) if chances.shape[1] > 2 else np.True_
    known = np.nan_to_num(chances)
    totals = known.sum(axis=1) + 0 * chances[:, 0]
    return known @ np.arange(known.shape[1]) * (1 + is_haploid) / np.where(totals > 0, totals, np.nan)


class _Decoder:
    """Most programs write a haploid call's DS from 0 to 1, and some to 2. One scale holds for a file."""

    def __init__(self, n_samples: int, autosomes: int) -> None:
        self._n_samples, self._autosomes = n_samples, autosomes
        self.are_doubled = False  # until one above 1 shows it
        self.haploid_records = self._carriers = 0

    @property
    def is_in_doubt(self) -> bool:
        return self.haploid_records > 0 and not self.are_doubled and self._carriers < _ENOUGH_CARRIERS

    def _scaled(self, dosages: Array, called: Array, is_haploid: Array) -> Array:
        if not (is_haploid := is_haploid & ~np.isnan(dosages)).any():
            return dosages
        self.haploid_records += 1
        self._carriers += int(np.sum((called == 2) & is_haploid & (dosages > 0.5)))
        self.are_doubled |= bool((dosages[is_haploid] > 1 + _ROUNDING).any())
        return dosages if self.are_doubled else np.where(is_haploid, np.minimum(2 * dosages, 2), dosages)

    def __call__(self, record: Any) -> Array:
        """From DS, else HDS, else GP; and from GT where those are missing."""
        fields = record.FORMAT
        if len(record.ALT) > 1:
            return np.full(self._n_samples, np.nan)
        may_be_haploid = chromosome_name(record.CHROM, self._autosomes) in NOT_AUTOSOMES
        called, ploidy = _called(record, self._n_samples, may_be_haploid)
        stated = None
        if "DS" in fields:
            stated = self._scaled(record.format("DS")[:, 0], called, ploidy == 1)
        elif "HDS" in fields:
            stated = _from_haplotypes(record.format("HDS"), ploidy)
        elif "GP" in fields:
            stated = _from_probabilities(record.format("GP")[:, :3])
        if stated is None:
            return called
        if ((stated < 0) | (stated > 2 + _ROUNDING))[ploidy <= 2].any():
            raise ValueError(f"a dosage at {record.CHROM}:{record.POS} lies outside 0 to 2.")
        return np.where(np.isnan(stated) | (ploidy > 2), called, stated).clip(0, 2)


def _has_index(path: str) -> bool:
    index = next(filter(os.path.exists, (f"{path}.csi", f"{path}.tbi")), None)
    if index and os.path.getmtime(index) + _COPYING_SECONDS < os.path.getmtime(path):
        log.warning(f"{index} is older than {path}, so it is not used, and the whole file is read.")
        return False
    return index is not None


def _records(vcf: Any, window: Window | None) -> Iterator[Any]:
    if window is None:
        yield from vcf
    else:
        for name in filter(window.has, vcf.seqnames):
            found = vcf(f"{name}:{max(window.first, 1)}-{min(max(window.last, 1), 2**31 - 1)}")
            yield from (record for record in found if window.first <= record.POS)  # a deletion may reach in


def _copy(
    records: Iterator[Any], decode: _Decoder, calls: IO[bytes], dosages: IO[bytes] | None
) -> list[Site]:
    for file in filter(None, (calls, dosages)):
        file.seek(0)
        file.write(MAGIC)
    sites: list[Site] = []
    were_doubled = decode.are_doubled
    for record in records:
        if not record.FORMAT:  # and perhaps no alleles, on which cyvcf2 would crash
            raise ValueError(f"record {len(sites) + 1:,} has no genotypes. It may be cut short.")
        sites.append((record.CHROM, record.POS, record.ID or ".", ",".join(record.ALT) or ".", record.REF))
        values = decode(record)
        if decode.are_doubled != were_doubled:
            break
        calls.write(hard_calls(values[None]).data)
        if dosages:
            dosages.write(np.nan_to_num(np.rint(values * _STEPS), nan=_ABSENT).astype(np.uint16).data)
    return sites


def _contents(header: str, sites: list[Site], file: IO[bytes]) -> Iterator[bytes]:
    yield f"{header}{sites}".encode()
    file.seek(0)
    yield from iter(partial(file.read, 1 << 20), b"")


def _stored_dosages(stored: BedFile, indices: Array) -> Array:
    steps = stored(indices).view(np.uint16)
    return np.where(steps == _ABSENT, np.float32("nan"), steps / np.float32(_STEPS))


def read_vcf(inputs: Inputs, path: str, autosomes: int, window: Window | None) -> Study:
    """A VCF can only be read in order, so its genotypes are copied once to temporary files."""
    opened = library("cyvcf2", "vcf").VCF
    inputs.require_file(path)
    window = window if window and _has_index(path) else None
    with readable(path, "VCF or BCF"):
        vcf = opened(path)
        samples, header = make_samples(path, texts(vcf.samples), None), vcf.raw_header
        if not (n := len(samples)):
            raise InputError(f"{path} has sites but no samples.")
        has_dosages = any(f"##FORMAT=<ID={name}," in header for name in ("DS", "HDS", "GP"))
        calls, dosages = tempfile.TemporaryFile(), tempfile.TemporaryFile() if has_dosages else None  # noqa: SIM115
        decode = _Decoder(n, autosomes)
        sites = _copy(_records(vcf, window), decode, calls, dosages)
        if window and decode.is_in_doubt:  # the rest of the chromosome may tell
            for record in _records(opened(path), window._replace(first=0, last=2**31)):
                decode(record)
                if not decode.is_in_doubt:
                    break
        if decode.are_doubled:
            log.info(f"{path}: haploid calls have dosages above 1, so all are taken to run from 0 to 2.")
            sites = _copy(_records(opened(path), window), decode, calls, dosages)
    for file in filter(None, (calls, dosages)):
        file.flush()
    if window:
        inputs.note_window(path, _contents(header, sites, dosages or calls))
    else:
        inputs.note(path)
    read = partial(_stored_dosages, BedFile(path, dosages, 2 * n)) if dosages else None
    variants, packed = variant_table(path, sites, window), BedFile(path, calls, -(-n // 4))
    return Study(path, variants, samples, None, packed, read, is_window=bool(window))
