"""Feeds randomly damaged files to every reader. For a long run: python -m tests.io.damage SECONDS"""

import logging
import os
import resource
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path

import numpy as np

import gwasel
from tests.helpers import binary, linked_genotypes, write_fileset, write_table, write_vcf

PIECES = [
    b"\t",
    b" ",
    b",",
    b";",
    b'"',
    b"\n",
    b"\r",
    b"#",
    b"-9",
    b"NA",
    b"1e999",
    b"\0",
    b"\xff",
    b"IID",
    b"ID",
    b"-",
    b".",
    b"9" * 25,
    "é²".encode(),
    b"[",
    b"=",
]


def make_files():
    """Writes a valid set of inputs, and returns a run for each that reads it."""
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 24, 5)
    people = [f"s{i + 1}" for i in range(24)]
    ids = [f"rs{j + 1}" for j in range(5)]
    write_fileset("f", x, (y := binary(rng, x[:, 0])) + 1)
    write_table("pheno", {"FID": people, "IID": people, "y": y})
    write_table("covar", {"#IID": people, "age": rng.random(24).round(2), "site": ["a", "b", "c"] * 8}, ",")
    write_table("matrix", {"IID": people, **dict(zip(ids, x.T.round(1), strict=True))})
    write_table("annot", {"SNP": ids, "BP": range(5), "score": rng.random(5).round(2), "kind": "ababa"}, " ")
    write_table("genes", {"ID": ids, "GENE": "AABBB"})
    write_table("sumstats", {"ID": ids, "TEST": ["ADD"] * 5, "BETA": rng.random(5).round(2), "SE": [0.1] * 5})
    Path("bed").write_text("chr1\t0\t2500\tA\nchr1\t3500\t9000\tB\n")
    sites = {"CHR": [1] * 5, "BP": range(1000, 6000, 1000), "A1": "AGTCA", "A2": "GACTC"}
    write_table("placed", sites | {"OR": 1 + rng.random(5).round(2), "P": rng.random(5).round(2)})
    write_table("sexes", {"IID": people, "SEX": "MF" * 12})
    Path("g.gtf").write_text('1\tlab\tgene\t900\t3100\t.\t+\t.\tgene_id "T"; gene_name "A";\n')
    calls = np.array(["0/0:0.1", "0|1:1", "1/1:1.8"])[x.T.astype(int)]
    write_vcf([" ".join(["1 A GT:DS", *row]) for row in calls], people)
    tests = {
        "ID": ids,
        "A1": "AAAAA",
        "A2": "GGGGG",
        "Z": [1, 2, -1, 0.5, 3],
        "P": [0.3, 0.05, 0.3, 0.6, 0.003],
    }
    write_table("results", tests | {"N": [900] * 5, "EAF": [0.3] * 5, "phenotype_id": "ttttt"})
    write_table(
        "r.ld", {f"{name}_A_G": row for name, row in zip(ids, np.corrcoef(x.T).round(2), strict=True)}
    )
    fixed = {
        "#CHROM": [1] * 5,
        "POS": sites["BP"],
        "ID": ids,
        "REF": "GGGGG",
        "ALT": "AAAAA",
        "QUAL": ".....",
    }
    cells = {"FILTER": ["PASS"] * 5, "INFO": ".....", "FORMAT": ["ES:SE:LP"] * 5}
    write_table("gwas.vcf", fixed | cells | {"t": [f"{z}:1:." for z in tests["Z"]]})
    write_table(
        "wide", {"ID": ["PC1", "PC2"], **dict(zip(people, rng.random((24, 2)).round(2), strict=True))}
    )
    Path("keep").write_text("".join(f"{name} {name}\n" for name in people[2:]))
    Path("extract").write_text("\n".join(ids[1:]))
    Path("list").write_text("f\n")
    Path("config").write_text('maf = 0.01\nchr = "1-2"\nprior-sd = [0.1, 0.5]\n')
    Path("pairs").write_text("rs1 rs2\nrs2 rs5\n")
    Path("gmt").write_text("one\tabout\tA\tB\ntwo\tabout\tB\n")
    gwasel.synergy_scan("f", out="r")
    gwasel.bmu("f", out="r")

    def loads(**options):
        return lambda: gwasel.ibmu(**{"bfile": "f", "annot": "annot", "dry_run": True} | options)

    hits = "r.synergy.interactions.tsv"
    return {
        **{name: loads() for name in ("f.bed", "f.bim", "f.fam", "annot")},
        **{name: loads(**{name: name}) for name in ("pheno", "covar", "keep", "extract", "config")},
        "matrix": loads(bfile=None, matrix="matrix", pheno="pheno"),
        "list": loads(bfile=None, bfile_list="list"),
        "genes": loads(regions="genes"),
        "bed": loads(regions="bed", annot_bed="bed"),
        "sumstats": loads(annot_sumstats="sumstats"),
        "placed": loads(annot_sumstats="placed"),
        **dict.fromkeys(("results", "r.ld"), lambda: gwasel.bmu(sumstats="results", ld="r.ld", dry_run=True)),
        "gwas.vcf": loads(annot_sumstats="gwas.vcf"),
        "wide": loads(covar="wide"),
        "sexes": loads(update_sex="sexes"),
        "g.gtf": loads(regions="g.gtf"),
        "g.vcf": loads(bfile=None, vcf="g.vcf", pheno="pheno"),
        "r.bmu.manifest.json": lambda: gwasel.bmu(config="r.bmu.manifest.json", dry_run=True),
        **{
            name: lambda: gwasel.enrich(interactions=hits, pairs="pairs")
            for name in ("pairs", hits, "r.synergy.manifest.json")
        },
        **{
            name: lambda: gwasel.enrich(interactions=hits, gene_sets="gmt", regions="genes")
            for name in ("gmt", "r.synergy.variants.tsv")
        },
    }


def damaged(data, rng):
    for _ in range(rng.integers(1, 4)):
        at, kind = rng.integers(len(data) + 1) // rng.choice([1, 1, 8]), rng.integers(6)
        piece = PIECES[rng.integers(len(PIECES))]
        edits = (
            piece + data[at:],
            piece + data[at + 1 :],
            data[at + rng.integers(1, 30) :],
            b"",
            data[at // 2 :],
            data[at:].replace(b"\t", piece),
        )
        data = data[:at] + edits[kind]
    return data


def try_one(runs, seed):
    """Anything but success or InputError escapes."""
    rng = np.random.default_rng(seed)
    path = Path(list(runs)[seed % len(runs)])
    original = path.read_bytes()
    path.write_bytes(damaged(original, rng))
    try:
        with suppress(gwasel.InputError):
            runs[path.name]()
            return True
        return False
    finally:
        path.write_bytes(original)


if __name__ == "__main__":
    logging.disable()
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
    os.chdir(tempfile.mkdtemp())
    runs = make_files()
    deadline = time.monotonic() + float(sys.argv[1])
    seed = 10_000
    slowest = 0.0
    faults = 0
    while (began := time.monotonic()) < deadline:
        try:
            try_one(runs, seed := seed + 1)
        except Exception:
            faults += 1
            print(
                f"Seed {seed}, {list(runs)[seed % len(runs)]}:",
                *traceback.format_exc().splitlines()[-5:],
                sep="\n",
            )
        slowest = max(slowest, time.monotonic() - began)
    print(f"{seed - 10_000:,} files, {faults} faults; the slowest took {slowest:.1f} s.")
    sys.exit(faults > 0)
