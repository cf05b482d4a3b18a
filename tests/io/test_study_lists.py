"""The table of --studies, and what it takes to put studies on one list of variants."""

from pathlib import Path

import numpy as np
import pytest

import gwasel
from gwasel.core.arranged import Arranged
from gwasel.core.errors import InputError
from gwasel.io.files import Inputs
from gwasel.io.genotypes.selected import select
from gwasel.io.genotypes.sources import open_fileset
from gwasel.io.studies.loading import load_studies
from gwasel.options.selection import BmuOptions
from gwasel.selection.build.comparable import Effects, common_units, refuse_shared_samples
from tests.helpers import WORKERS, linked_genotypes, write_fileset, write_table

P = 60
HEADER = "NAME SUMSTATS BFILE"


@pytest.fixture
def panels():
    """The filesets and results `data/a` and `data/b`."""
    rng, found = np.random.default_rng(1), {}
    Path("data").mkdir()
    for name in "ab":
        write_fileset(f"data/{name}", x := linked_genotypes(rng, 200, P, 0.95), np.zeros(200))
        columns = {"ID": [f"rs{j + 1}" for j in range(P)], "A1": "A" * P, "A2": "G" * P, "N": [900] * P}
        found[name] = x, columns | {"Z": rng.standard_normal(200) @ (x - x.mean(0)) / x.std(0) / 200**0.5}
        write_table(f"data/{name}.tsv", found[name][1])
    return found


def load(*lines, **options):
    Path("data/studies.txt").write_text("\n".join(lines))
    return load_studies(
        Inputs(), BmuOptions.parse({"studies": "data/studies.txt", **options}).with_presets(), WORKERS
    )


def test_each_row_has_its_own_options(panels):
    Path("data/keep.txt").write_text("".join(f"s{i} s{i}\n" for i in range(1, 101)))
    write_table(
        "b.csv", {key.replace("Z", "score"): v for key, v in panels["b"][1].items() if key != "N"}, ","
    )
    first, second = load(
        "name,sumstats,bfile,keep,n,In_Sample_LD,columns,remarks", "a,a.tsv,a,keep.txt,,no,,", ",,,,,,,",
        "b,b.csv,data/b.bed,NA,5e3,TRUE,Z=score,new",
    ).studies  # fmt: skip
    assert (first.ld.n_samples, first.listed.options.in_sample_ld, first.own.counts["samples"]) == (
        100,
        False,
        900,
    )
    assert (second.ld.n_samples, second.listed.options.in_sample_ld, second.own.counts["samples"]) == (
        200,
        True,
        5000,
    )


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a a.tsv a", "b b.tsv b"], "needs a header"),
        ([HEADER], "lists 0 studies|no rows"),
        ([f"{HEADER} KEPT", "a a.tsv a k"], "KEPT, which means nothing here.*KEEP"),
        ([HEADER, "a a.tsv a", "A b.tsv b"], "lists A twice"),
        ([HEADER, "a a.tsv NA"], "Study a: .* exactly one of BFILE"),
        ([f"{HEADER} LD", "a a.tsv a ld"], "Study a: .* exactly one of BFILE"),
        ([f"{HEADER} N", "a a.tsv a 12.000"], "mark for thousands"),
        ([f"{HEADER} N", "a a.tsv a many"], "Study a: N must be a whole number"),
        ([f"{HEADER} SD", "a a.tsv a -2"], "Study a: SD must be binary, or a number"),
        ([HEADER, "a a.tsv a", "b c.tsv b"], "Study b: c.tsv: cannot read"),
    ],
)
def test_a_bad_table(panels, lines, message):
    with pytest.raises(InputError, match=message):
        load(*lines)


@pytest.mark.parametrize("option", [{"bfile": "a"}, {"sumstats": "a"}, {"keep": "a"}, {"pheno": "a"}])
def test_options_that_cannot_go_with_it(option):
    with pytest.raises(InputError, match=f"--{next(iter(option))} .*--studies"):
        gwasel.bmu(studies="studies.txt", **option)


def test_another_genome_build_is_refused(panels):
    Path("data/b.bim").write_text(Path("data/b.bim").read_text().replace("000\tA", "500\tA"))
    with pytest.raises(InputError, match="study b and study a are on different genome builds"):
        load(HEADER, "a a.tsv a", "b b.tsv b")


def test_a_matrix_gives_the_ld_of_variants_without_results(panels):
    """It does not say which allele it counts, and for those it is the other."""
    x, results = panels["b"]
    lacking = np.arange(P) % 10 == 4
    write_table("data/b.tsv", {name: np.array(list(values))[~lacking] for name, values in results.items()})
    write_table(
        "data/b.ld", dict(zip(results["ID"], np.corrcoef((x * np.where(lacking, -1, 1)).T), strict=True))
    )
    found = load("NAME SUMSTATS BFILE LD", "b b.tsv . b.ld", "a a.tsv a .")
    assert found.variants.column("ID").to_pylist() == results["ID"]
    known = np.delete(np.arange(P), 34)  # it has no proxy to tell its sign
    assert np.flatnonzero(found.studies[0].ld.places >= 0).tolist() == known.tolist()
    np.testing.assert_allclose(found.studies[0].ld.correlations(known), np.corrcoef(x.T[known]), atol=1e-5)


def test_packed_correlations_against_plain_ones():
    rng = np.random.default_rng(0)
    write_fileset("g", x := linked_genotypes(rng, 2301, P, missing=0.02), np.zeros(2301))
    is_kept, order, signs = rng.random(2301) < 0.95, rng.permutation(P), rng.choice([-1, 1], P)
    data = select(open_fileset(Inputs(), "g"), is_kept, np.arange(P), False, WORKERS)
    plain = data.predictors(np.zeros(P, np.int32), False, WORKERS)
    x = np.where(np.isnan(x), np.nanmean(x[is_kept], 0), x)[is_kept][:, order] * signs
    found = Arranged(plain, plain, order, signs).correlations(np.array([3, 40]), np.arange(P))
    np.testing.assert_allclose(found, np.corrcoef(x.T)[[3, 40]], atol=1e-5)


def effects(name, z, trait_sd, sd=None):
    ones = np.ones(len(z))
    return Effects(name, z, trait_sd * ones / 50, 10_000 * ones, ones / 4, True, sd)


@pytest.mark.parametrize(
    ("ratio", "sds", "factor"),
    [
        (0.5, (None, None), 1),  # half the z at twice the error: log odds, with fewer cases
        (1, (None, None), 0.5),
        (0, (None, None), 0.5),
        (0, ("binary", None), 1),
        (1, (3.0, 30.0), 0.1),
    ],
)
def test_signals_and_columns_tell_log_odds_from_other_units(ratio, sds, factor):
    z = np.array([12.0, -14, 0, 16])
    studies = [effects("a", z, 2, sds[0]), effects("b", z * ratio, 4, sds[1])]
    assert [found for found, _ in common_units(studies, np.arange(4) * 10**6)] == pytest.approx([1, factor])


def test_shared_samples_are_noticed(caplog):
    rng = np.random.default_rng(0)
    first, second = 2 * rng.standard_normal(3000) + rng.standard_normal((2, 3000))  # a polygenic trait
    refuse_shared_samples([effects("a", first, 1), effects("b", second, 1)])
    assert not caplog.text
    refuse_shared_samples([effects("a", first, 1), effects("meta", (first + second) / 2**0.5, 1)])
    assert "a and meta agree more closely than chance allows" in caplog.text
