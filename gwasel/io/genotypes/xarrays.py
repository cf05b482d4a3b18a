"""Everything that involves pandas-plink: its xarray genotypes, and sample-major beds."""

import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from gwasel.core.errors import InputError
from gwasel.core.genotypes import MISSING, pack
from gwasel.io.people.samples import Samples, make_samples
from gwasel.io.tables.cells import texts


def transpose_bed(bed: str, n_variants: int, n_samples: int, out: IO[bytes]) -> None:
    """Write a sample-major bed's genotypes as variant-major rows."""
    if not find_spec("pandas_plink"):
        raise InputError(
            f"{bed} is sample-major, which takes pandas-plink to read. Install that as the manual's Python"
            " page says, or convert the file with `plink1.9 --make-bed`."
        )
    from pandas_plink import Chunk, read_plink1_bin  # slow to import

    # pandas-plink misreads chunks that split a byte, treats paths as patterns and trips on some
    # IDs, so it gets whole-byte chunks, a plain path and stand-in IDs.
    size = 4 * max((1 << 22) // n_samples, n_variants // 16_384 + 1)
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "data.bed")
        link.symlink_to(Path(bed).resolve())
        link.with_suffix(".bim").write_text("1 v 0 1 A B\n" * n_variants)
        link.with_suffix(".fam").write_text("f i 0 0 0 0\n" * n_samples)
        counts = read_plink1_bin(str(link), verbose=False, ref="a0", chunk=Chunk(None, size)).data
        for start in range(0, n_variants, size):
            block = counts[:, start : start + size].compute(scheduler="synchronous")
            out.write(pack(np.nan_to_num(block.T, nan=MISSING).astype(np.uint8)).data)
    out.flush()


def is_plink_xarray(data: Any) -> bool:
    return hasattr(data, "coords") and {"snp", "iid"} <= set(data.coords)


def describe_xarray(data: Any) -> tuple[Samples, pa.Table, pa.Array]:
    """Its samples, variants and trait. By default pandas-plink counts its `a1`, the bim's sixth column."""

    def column(name: str) -> pa.Array:
        return texts([str(value) for value in data.coords[name].values])

    variants = {
        "CHROM": column("chrom"),
        "POS": data.coords["pos"].values.astype(np.int64),
        "ID": column("snp"),
    }
    table = pa.table({**variants, "A1": column("a1"), "A2": column("a0")})
    return make_samples("the genotypes", column("iid"), column("fid")), table, column("trait")
