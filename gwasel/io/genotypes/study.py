"""Genotypes from any source, before filtering."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gwasel.core.arrays import Array, Reader, offsets
from gwasel.core.errors import InputError
from gwasel.io.people.samples import Samples, SampleTable


@dataclass(frozen=True)
class Study:
    source: str
    variants: pa.Table  # CHROM POS ID A1 A2
    samples: Samples
    phenotypes: SampleTable | None  # those that came with the genotypes
    calls: Reader | None  # rows of a bed
    dosages: Reader | None  # float32, with NaN for missing
    sexes: Array | None = None
    autosomes: int | None = None  # if the files say
    is_window: bool = False  # whether only the variants of --chr and its window were read


def _concatenated(readers: list[Reader], sizes: list[int]) -> Reader:
    starts = offsets(np.array(sizes))

    def read(indices: Array) -> Array:
        files = np.searchsorted(starts, indices, "right") - 1
        used = np.unique(files).tolist() or [0]
        pieces = [readers[file](indices[files == file] - starts[file]) for file in used]
        if len(pieces) == 1:
            return pieces[0]
        return np.concatenate(pieces)[np.argsort(np.argsort(files, kind="stable"))]

    return read


def concatenate(source: str, studies: list[Study]) -> Study:
    """Filesets of the same samples, as one."""
    first = studies[0]
    sizes = [len(study.variants) for study in studies]
    with_fid = first.samples.fid is not None
    for study in studies[1:]:
        alike = (study.samples.fid is not None) == with_fid
        if not alike or not study.samples.keys(with_fid).equals(first.samples.keys(with_fid)):
            raise InputError(
                f"{study.samples.source} does not list the same samples in the same order as"
                f" {first.samples.source}. Bring the filesets into line with `plink2 --keep` and"
                " `--indiv-sort`."
            )
    calls = _concatenated([study.calls for study in studies if study.calls], sizes)
    dosages = None
    if first.dosages:
        dosages = _concatenated([study.dosages for study in studies if study.dosages], sizes)
    variants = pa.concat_tables([study.variants for study in studies]).combine_chunks()
    return Study(
        source, variants, first.samples, first.phenotypes, calls, dosages, first.sexes, first.autosomes
    )
