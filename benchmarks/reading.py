"""Reading long files: results beside pyarrow.csv, and a window of indexed genotypes.

The windows need bcftools and tabix.
"""

import json
import shlex
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet
from scipy.special import ndtr

from benchmarks.harness import ROOT, WORK, gwasel, heading, main, row, timed

RESULTS, PANEL = 10_000_000, 1_000_000
USED = ["CHR", "SNP", "POS", "A1", "A2", "N", "AF1", "BETA", "SE", "P"]
_SAMPLES, _SPACING = 500, 1000


def _piece(rng: np.random.Generator, numbers: np.ndarray) -> pa.Table:
    """fastGWA's columns, and one that is not read. One test in a thousand failed."""
    count = len(numbers)
    z, errors, first = (
        rng.standard_normal(count),
        rng.uniform(0.002, 0.05, count),
        rng.integers(4, size=count),
    )
    failed, bases = rng.random(count) < 0.001, pa.array(list("ACGT"))
    columns = {
        "CHR": numbers * 22 // RESULTS + 1,
        "SNP": pc.binary_join_element_wise("rs", pa.array(numbers * 7 + 1000).cast(pa.string()), ""),
        "POS": numbers % (RESULTS // 22) * 300 + 10_000,
        "A1": bases.take(first),
        "A2": bases.take(first ^ 2),
        "N": rng.integers(400_000, 456_000, count),
        "AF1": rng.random(count).round(6),
        "BETA": pa.array((z * errors).round(8), mask=failed),
        "SE": pa.array(errors.round(8), mask=failed),
        "P": pa.array((2 * ndtr(-np.abs(z))).round(7), mask=failed),
        "HWE": rng.random(count).round(4),
    }
    return pa.table(columns)


def _write_results() -> None:
    if (WORK / "results.tsv.gz").exists():
        return
    WORK.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(1)
    table = pa.concat_tables(_piece(rng, numbers) for numbers in np.array_split(np.arange(RESULTS), 20))
    plain = {"delimiter": "\t", "quoting_style": "none", "null_string": "NA"}
    csv.write_csv(table, WORK / "results.tsv", csv.WriteOptions(quoting_header="none", **plain))
    parquet.write_table(table, WORK / "results.parquet")
    panel = table.take(np.arange(0, RESULTS, RESULTS // PANEL)).select(["CHR", "SNP", "N", "POS", "A1", "A2"])
    csv.write_csv(panel, WORK / "results.bim", csv.WriteOptions(include_header=False, **plain))
    subprocess.run(["gzip", "-k", "-1", WORK / "results.tsv"], check=True)


def read_once(reader: str, path: str) -> None:
    """Prints the CPU seconds of the reading alone, without the imports and the panel."""
    if reader == "pyarrow":
        began = time.process_time()
        if path.endswith(".parquet"):
            parquet.read_table(path, columns=USED, use_threads=False)
        else:
            options = csv.ReadOptions(use_threads=False), csv.ParseOptions(delimiter="\t")
            csv.read_csv(path, *options, csv.ConvertOptions(include_columns=USED))
    else:
        from gwasel.io.files import Inputs
        from gwasel.io.genotypes.plink import read_bim
        from gwasel.io.results.reading import read_results
        from gwasel.io.sites.variants import make_variants

        panel = make_variants("panel", read_bim(Inputs(), "results.bim"), 22) if reader == "panel" else None
        began = time.process_time()
        read_results(inputs := Inputs(), path, variants=panel, listed=True)
        inputs.records()
    print(json.dumps(time.process_time() - began))


def _reading(reader: str, path: str) -> tuple[float, float]:
    """The least CPU seconds of three runs, and the MiB of the whole process."""
    script = f"from benchmarks.reading import read_once; read_once({reader!r}, {path!r})"
    runs = []
    for _ in range(3):
        cost = timed(f"{shlex.quote(sys.executable)} -c {shlex.quote(script)}", PYTHONPATH=str(ROOT))
        runs.append((json.loads((WORK / "last.log").read_text()), cost.mib))
    return min(runs)


def results() -> None:
    # In a process of its own: a child's peak memory starts from its parent's.
    timed(
        f"{shlex.quote(sys.executable)} -c 'import benchmarks.reading as r; r._write_results()'",
        PYTHONPATH=str(ROOT),
    )
    heading(
        "File",
        "pyarrow CPU s",
        "MiB",
        "Every row, CPU s",
        "Ratio",
        "MiB",
        "For a panel, CPU s",
        "Ratio",
        "MiB",
    )
    for path in ("results.tsv", "results.tsv.gz", "results.parquet"):
        peer, peer_mib = _reading("pyarrow", path)
        cells = [f"{peer:.1f}", f"{peer_mib:,.0f}"]
        for cpu, mib in (_reading(reader, path) for reader in ("all", "panel")):
            cells += [f"{cpu:.1f}", f"{cpu / peer:.2f}", f"{mib:,.0f}"]
        row(path, *cells)


def _write_genotypes(name: str, count: int) -> None:
    """The same thousand variants over and over, as a VCF and a BGEN with their indexes."""
    from bgen import BgenWriter

    rng = np.random.default_rng(1)
    x = rng.binomial(2, rng.uniform(0.1, 0.9, (1000, 1)), (1000, _SAMPLES))
    people = [f"s{i}" for i in range(_SAMPLES)]
    lines = (
        f"{who}\t{y}\n" for who, y in zip(people, 0.5 * x[500] + rng.standard_normal(_SAMPLES), strict=True)
    )
    (WORK / "window.pheno").write_text("IID\ty\n" + "".join(lines))
    calls = ["\t".join(each) for each in np.array(["0/0", "0/1", "1/1"])[x]]
    command = ["bcftools", "view", "-Oz1", "-o", WORK / f"{name}.vcf.gz"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as bcftools:
        write = bcftools.stdin.write
        write('##fileformat=VCFv4.2\n##contig=<ID=1>\n##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n')
        write("\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *people]) + "\n")
        for j in range(count):
            write(f"1\t{(j + 1) * _SPACING}\tv{j}\tA\tG\t.\t.\t.\tGT\t{calls[j % 1000]}\n")
    subprocess.run(["tabix", "-f", WORK / f"{name}.vcf.gz"], check=True)
    chances = np.eye(3)[x]
    with BgenWriter(str(WORK / f"{name}.bgen"), _SAMPLES, samples=people) as file:
        for j in range(count):
            file.add_variant(f"v{j}", f"v{j}", "1", (j + 1) * _SPACING, ["A", "G"], chances[j % 1000])


def windows() -> None:
    heading("Variants in the file", "VCF, CPU s", "MiB", "BGEN, CPU s", "MiB")
    WORK.mkdir(parents=True, exist_ok=True)
    for count in (2_000, 50_000, 500_000):
        if not (WORK / f"window{count}.bgen.bgi").exists():
            _write_genotypes(f"window{count}", count)
        window = "--pheno window.pheno --chr 1 --from-bp 1 --to-bp 1000000 --seed 1"
        sources = f"--vcf window{count}.vcf.gz", f"--bgen window{count}.bgen"
        costs = [gwasel(f"bmu {source} {window}", 3, PYTHONPATH=str(ROOT)) for source in sources]
        row(f"{count:,}", *(cell for cost in costs for cell in (f"{cost.cpu:.2f}", f"{cost.mib:,.0f}")))


if __name__ == "__main__":
    main(__doc__, [results, windows])
