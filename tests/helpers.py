"""Random cohorts, files and runs that many tests use."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.special import expit
from scipy.stats import norm

from gwasel.cli import main
from gwasel.run.threads import NoProgress, Threads

ROOT = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("GWASEL_TEST_DATA", ROOT.parent / "shared" / "data"))
EXAMPLE = ROOT / "example_data" / "example"
GWASEL = [sys.executable, "-m", "gwasel"]
WORKERS = Threads(2, NoProgress())

needs_data = pytest.mark.skipif(not DATA.exists(), reason="the public test genotypes are absent")
needs_plink = pytest.mark.skipif(not all(map(shutil.which, ("plink1.9", "plink2"))), reason="PLINK is absent")


def plink(*arguments, program="plink2", out="p"):
    command = [program, *map(str, arguments), "--memory", "1000", "--out", out]
    subprocess.run(command, check=True, capture_output=True)


def read_plink1_bin(*arguments, **options):
    return pytest.importorskip("pandas_plink").read_plink1_bin(*arguments, **options)


def dataset(name):
    if name != "example" and not DATA.exists():
        pytest.skip("the public test genotypes are absent")
    return EXAMPLE if name == "example" else DATA / name / name


def linked_genotypes(rng, n, p, linkage=0.8, missing=0.0, frequencies=(0.1, 0.9)):
    """[sample, variant] allele counts from an autoregression along each haplotype."""
    latent = rng.standard_normal((2, n, p))
    for j in range(1, p):
        latent[:, :, j] = linkage * latent[:, :, j - 1] + np.sqrt(1 - linkage**2) * latent[:, :, j]
    x = (latent < norm.ppf(rng.uniform(*frequencies, p))).sum(0).astype(float)
    x[rng.random((n, p)) < missing] = np.nan
    return x


def binary(rng, predictor):
    return (rng.random(len(predictor)) < expit(predictor - predictor.mean())).astype(int)


def bed_bytes(x):
    """Rows of a bed for the columns of `x`, written out bit by bit."""
    codes = np.select([x.T == 2, x.T == 1, x.T == 0], [0, 2, 3], 1)
    codes = np.pad(codes, ((0, 0), (0, -len(x) % 4)))
    return sum(codes[:, k::4] << 2 * k for k in range(4)).astype(np.uint8)


def write_fileset(prefix, x, y, ids=None, chromosomes=None, samples=None, families=None, alleles=None):
    n, p = x.shape
    ids = ids or [f"rs{j + 1}" for j in range(p)]
    samples = samples or [f"s{i + 1}" for i in range(n)]
    sites = zip(chromosomes or ["1"] * p, ids, alleles or ["A\tG"] * p, strict=True)
    Path(f"{prefix}.bed").write_bytes(b"\x6c\x1b\x01" + bed_bytes(x).tobytes())
    Path(f"{prefix}.bim").write_text(
        "".join(f"{c}\t{v}\t0\t{1000 * (j + 1)}\t{a}\n" for j, (c, v, a) in enumerate(sites))
    )
    people = zip(families or samples, samples, y, strict=True)
    Path(f"{prefix}.fam").write_text("".join(f"{fid} {iid} 0 0 0 {value}\n" for fid, iid, value in people))
    return prefix


def write_table(path, columns, separator="\t"):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    Path(path).write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def write_vcf(records, samples):
    formats = (("GT", 1, "String"), ("DS", 1, "Float"), ("GP", "G", "Float"))
    lines = ["##fileformat=VCFv4.3", "##contig=<ID=1>", "##contig=<ID=X>"]
    lines += [f'##FORMAT=<ID={name},Number={n},Type={kind},Description="">' for name, n, kind in formats]
    lines.append("\t".join(["#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT".replace(" ", "\t"), *samples]))
    for j, record in enumerate(records):
        chromosome, alt, *cells = record.split()
        lines.append(
            "\t".join([chromosome, str(1000 * (j + 1)), f"rs{j + 1}", "G", alt, ".", ".", ".", *cells])
        )
    Path("g.vcf").write_text("\n".join(lines) + "\n")


def read_rows(path):
    with open(path) as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def manifest(prefix, kind):
    return json.loads(Path(f"{prefix}.{kind}.manifest.json").read_text())


def tables(prefix):
    """The bytes of every table under a prefix."""
    prefix = Path(prefix)
    found = {
        path.name[len(prefix.name) :]: path.read_bytes()
        for path in prefix.parent.glob(f"{prefix.name}.*.tsv")
    }
    assert found
    return found


def column(table, name):
    return table[name].to_numpy()


def sets_of(table):
    names = [name for name in table.column_names if name[:-1] == "ID"]
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))


def cli(*arguments, status=0):
    """Run the command in this process, and return what it printed."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def process(*arguments, **options):
    return subprocess.Popen([*GWASEL, *map(str, arguments)], stderr=subprocess.PIPE, text=True, **options)
