"""`qtl` beside susieR and QTLtools, its error rates on simulated traits, and its growth with their number."""

import gzip
from functools import cache
from itertools import islice

import numpy as np

from benchmarks.harness import DATA, GWASEL, ROOT, WORK, gwasel, heading, main, manifest, row, timed
from gwasel.io.stored.tsv import read_tsv

GEUVADIS = DATA / "geuvadis"
BFILE, COVAR = GEUVADIS / "geuvadis", GEUVADIS / "covar.tsv.gz"
_BINS = np.array([0.001, 0.01, 0.05, 0.2, 0.5, 0.9, 1.001])


def _lines(path):
    return [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().splitlines()]


@cache
def _real(shuffle=0):
    """The real traits as QTLtools' phenotype BED."""
    names, *rows = _lines(GEUVADIS / "expression.tsv.gz")
    samples, values = [each[0] for each in rows], np.array([each[1:] for each in rows]).T
    values = values[:, np.random.default_rng(shuffle).permutation(len(samples))] if shuffle else values
    sites = {line.split()[3]: line.split()[1:3] for line in (GEUVADIS / "tss.bed").read_text().splitlines()}
    lines = [["22", *sites[name], name, name, "+", *own] for name, own in zip(names[1:], values, strict=True)]
    lines = [
        ["#chr", "start", "end", "pid", "gid", "strand", *samples],
        *sorted(lines, key=lambda x: int(x[1])),
    ]
    WORK.mkdir(parents=True, exist_ok=True)
    (WORK / (name := f"geuvadis{shuffle}.bed")).write_text("".join("\t".join(line) + "\n" for line in lines))
    return name


def _rows(name):
    return read_tsv(WORK / name).to_pylist()


def _susie(traits):
    cost = timed(f"Rscript {ROOT}/benchmarks/qtl.R {BFILE} {traits} susie.tsv")
    return cost, _rows("susie.tsv")


def real():
    traits = _real()
    heading("Method", "Genes at 5% FDR", "Sets (genes)", "Of susieR's genes", "CPU s")
    cost, sets = _susie(traits)
    theirs = {each["TRAIT"] for each in sets}
    row("susieR", "", f"{len(sets)} ({len(theirs)})", "", f"{cost.cpu:.0f}")
    timed(f"plink2 --bfile {BFILE} --export vcf bgz id-paste=iid --out geuvadis --threads 1 --memory 1000")
    for command in ("tabix -f geuvadis.vcf.gz", f"bgzip -fk {traits}", f"tabix -f -p bed {traits}.gz"):
        timed(command)
    cost = timed(
        f"QTLtools cis --vcf geuvadis.vcf.gz --bed {traits}.gz --permute 1000 --normal --out qtltools"
    )
    p = np.sort([float(line.split()[-1]) for line in (WORK / "qtltools").read_text().splitlines()])
    found = np.flatnonzero(p <= 0.05 * np.arange(1, len(p) + 1) / len(p)).max(initial=-1) + 1
    row("QTLtools, 1,000 permutations", found, "", "", f"{cost.cpu:.0f}")
    further = {"qtl": "", "with 53 covariates": f"--covar {COVAR}"}
    for name, flags in (further | {"with 20 annotations": f"--annot {GEUVADIS}/annot.tsv.gz"}).items():
        cost, results = (
            gwasel(f"qtl --bfile {BFILE} --pheno {traits} --seed 1 {flags}"),
            manifest("qtl")["results"],
        )
        ours = {each["TRAIT"] for each in _rows("out.qtl.credible_sets.tsv")}
        sets = f"{results['credible_sets']} ({len(ours)})"
        row(name, results["traits_found"], sets, len(ours & theirs), f"{cost.cpu:.1f}")


def shuffled():
    heading("Shuffle", "Genes at 5% FDR", "Sets", "Largest PIP of a gene")
    for seed in (1, 2, 3):
        gwasel(f"qtl --bfile {BFILE} --pheno {_real(seed)} --seed 1")
        results, top = manifest("qtl")["results"], max(each["PIP"] for each in _rows("out.qtl.traits.tsv"))
        row(seed, results["traits_found"], results["credible_sets"], f"{top:.2f}")


def _simulated(flags, traits, seed):
    timed(
        f"{GWASEL} simulate --design qtl --bfile {BFILE} --traits {traits} --seed {seed} {flags} --out made"
    )
    return {(each["TRAIT"], each["VARIANTS"]) for each in _rows("made.simulate.truth.tsv")}


def _true(sets, truth):
    return sum(any((each["TRAIT"], name) in truth for name in each["VARIANTS"].split(",")) for each in sets)


def calibration():
    studies = {
        "Causes near genes": ("--covariates 0", ""),
        "Causes anywhere": ("--covariates 0 --distance-kb 0", ""),
        "53 covariates": ("--covariates 53", "--covar made.simulate.covar.tsv"),
    }
    bins = [f"PIP from {low:g}" for low in _BINS[:-1]]
    heading("Study", "Sets", "Hold a cause", "Traits at 5% FDR", "False", *bins)
    for seed, (name, (made, used)) in enumerate(studies.items(), 1):
        truth = _simulated(made, 600, seed)
        gwasel(f"qtl --bfile {BFILE} --pheno made.simulate.traits.tsv --seed 1 {used}")
        sets, variants = _rows("out.qtl.credible_sets.tsv"), _rows("out.qtl.variants.tsv")
        found = {each["TRAIT"] for each in _rows("out.qtl.traits.tsv") if each["Q"] <= 0.05}
        pips = np.array([each["PIP"] for each in variants])
        is_cause = np.array([(each["TRAIT"], each["ID"]) in truth for each in variants])
        places = np.digitize(pips, _BINS)
        row(
            name, len(sets), f"{_true(sets, truth) / len(sets):.1%}", len(found),
            f"{len(found - {trait for trait, _ in truth}) / len(found):.1%}",
            *(f"{is_cause[places == n].sum()} / {pips[places == n].sum():.0f}" for n in range(1, len(_BINS))),
        )  # fmt: skip


def power():
    heading("SD of effects", "Method", "Sets", "True sets", "Their median size", "CPU s")
    for sd, traits in ((0.5, 120), (0.25, 240)):
        truth = _simulated(f"--covariates 0 --effect-sd {sd}", traits, 4)
        ours = (
            gwasel(f"qtl --bfile {BFILE} --pheno made.simulate.traits.tsv --seed 1"),
            _rows("out.qtl.credible_sets.tsv"),
        )
        for name, (cost, sets) in {"qtl": ours, "susieR": _susie("made.simulate.traits.tsv")}.items():
            size = np.median([each["VARIANTS"].count(",") + 1 for each in sets])
            row(sd, name, len(sets), _true(sets, truth), f"{size:.0f}", f"{cost.cpu:.1f}")


def sizes():
    heading("True ratio", "δ, with its 95% interval", "PIP")
    for ratio in (2, 1):
        made = f"--samples 358 --variants 40000 --traits 1000 --covariates 0 --size-ratio {ratio}"
        timed(f"{GWASEL} simulate --design qtl {made} --seed 22 --out sized")
        flags = "--annot sized.simulate.annot.tsv --annot-name functional --annot-effects functional"
        gwasel(f"qtl --bfile sized --pheno sized.simulate.traits.tsv --tolerance 0.1 --seed 1 {flags}")
        found = _rows("out.qtl.alpha.tsv")[-1]
        row(ratio, "{MEAN:.2f} ({L95:.2f} to {U95:.2f})".format(**found), f"{found['PIP']:.2f}")


def scale():
    flags = "--traits 20000 --samples 1000 --variants 5000000"
    timed(f"{GWASEL} simulate --design qtl {flags} --seed 1 --threads 1 --out large")
    heading("Traits", "CPU s", "ms a trait", "Peak MiB")
    for step in (1, 10):
        with open(WORK / "large.simulate.traits.tsv") as every, open(WORK / "some.bed", "w") as some:
            some.writelines(islice(every, 0, None, step))
        cost = gwasel("qtl --bfile large --pheno some.bed --covar large.simulate.covar.tsv --seed 1")
        traits = manifest("qtl")["data"]["traits"]
        row(f"{traits:,}", f"{cost.cpu:.0f}", f"{1000 * cost.cpu / traits:.0f}", f"{cost.mib:,.0f}")


if __name__ == "__main__":
    main(__doc__, (real, shuffled, calibration, power, sizes, scale))
