"""Dirty outcomes give the clean result, or a refusal that names the cause."""

from pathlib import Path

import numpy as np
import pytest

import gwasel
from gwasel.core.errors import InputError
from gwasel.io.tables.codes import sentinels, stray_codes
from gwasel.null.flaws import has_heavy_tails, residuals
from tests.helpers import binary, cli, column, linked_genotypes, manifest, tables, write_table


def counts(x, y, **options):
    return gwasel.bmu(x, pheno=y, dry_run=True, **options).manifest["data"]


@pytest.mark.parametrize(("shape", "differs"), [(1e6, False), (12, True), (0.5, False)])
def test_the_scan_and_selection_choose_one_transform_or_both_say_why(shape, differs):
    rng = np.random.default_rng(1)
    x, y = rng.binomial(2, 0.4, (2000, 4)), rng.gamma(shape, size=2000)
    runs = gwasel.bmu(x, pheno=y, out="r"), gwasel.synergy_scan(x, pheno=y, out="r")
    assert len({run.manifest["resolved"]["transform"] for run in runs}) == 1 + differs
    for kind in ("bmu", "synergy"):
        assert ("For one scale in both" in Path(f"r.{kind}.log").read_text()) == differs


@pytest.mark.parametrize("slip", [1700, 17, 280])
def test_one_outlier_makes_no_hit(slip):
    rng = np.random.default_rng(1)
    x = np.hstack([linked_genotypes(rng, 2000, 20), rng.random((2000, 20)) < 0.003])
    x[0, 20:24], sex = 1, rng.integers(2, size=2000)
    y = 163 + 13 * sex + 2 * x[:, 5] + 6 * rng.standard_normal(2000)
    clean = gwasel.bmu(x, pheno=y, covar=sex, seed=1)
    y[0] = slip
    dirty, raw = (gwasel.bmu(x, pheno=y, covar=sex, seed=1, transform=how) for how in ("auto", "none"))
    assert [run.manifest["resolved"]["transform"] for run in (clean, dirty)] == ["none", "rank"]
    assert np.flatnonzero(column(dirty.variants, "PIP") > 0.5).tolist() == [5]
    assert column(raw.variants, "PIP")[20:24].max() > 0.9
    assert column(dirty.variants, "BETA")[5] == pytest.approx(
        column(clean.variants, "BETA")[5] / 6.1, rel=0.08
    )


def test_normal_traits_are_left_alone():
    rng = np.random.default_rng(2)
    for n in rng.integers(100, 20_000, 100):
        assert not has_heavy_tails(residuals(rng.standard_normal(n), np.empty((0, n))))


@pytest.mark.parametrize(("pair", "strays"), [((1, 2), (-99, 0)), ((0, 1), (-3, -1)), ((1, 2), (-1, 9))])
def test_stray_codes_are_named_and_can_be_declared(small, pair, strays):
    y = small.y + pair[0]
    y[:6] = np.repeat(strays, 3)
    codes = ",".join(map(str, strays))
    with pytest.raises(InputError, match=f"--input-missing-phenotype {codes};"):
        counts(small.x, y)
    assert counts(small.x, y, input_missing_phenotype=codes)["cases"] == small.y[6:].sum()


def test_sentinels_are_found_and_honest_columns_pass():
    rng = np.random.default_rng(3)
    for n in rng.integers(200, 20_000, 20):
        honest = (
            rng.poisson(0.7, n), rng.integers(-2, 3, n), rng.normal(170, 8, n).round(), rng.normal(size=n),
            rng.lognormal(1, 1, n).round(), rng.exponential(3, n) * (rng.random(n) < 0.3),
            rng.integers(1, 6, n),
        )  # fmt: skip
        for values in (values.astype(float) for values in honest):
            assert not len(sentinels(values)) and not len(stray_codes(values))
            assert sentinels(np.r_[values, -999, -999]).tolist() == [-999]
        assert sentinels(np.r_[honest[2], [999] * n]).tolist() == [999]
        assert sentinels(np.r_[rng.normal(27, 3, n), -1, -1, -3, -3]).tolist() == [-3, -1]


@pytest.mark.parametrize("role", ["pheno", "covar"])
def test_minus_nine_among_its_like_is_ambiguous(small, role):
    values = small.rng.normal(size=203)
    values[:2] = -9

    def used(values, **options):
        given = {"y": values} if role == "pheno" else {"y": small.y, "covar": values}
        return counts(small.x, **given, **options)["samples"]

    assert used(values) == 201
    values[2:] *= 8
    with pytest.raises(InputError, match="-9 among other values like it"):
        used(values)
    assert [used(values, input_missing_phenotype=code) for code in ("-9", "NA")] == [201, 203]


@pytest.mark.parametrize("command", [gwasel.bmu, gwasel.synergy_scan])
def test_covariates_that_separate_the_outcome_are_named(small, command):
    age, batch = small.rng.normal(size=203), np.where(small.y, "a", small.rng.choice(["b", "c"], 203))
    with pytest.raises(InputError, match="covariates batch=b, batch=c, so"):
        command(small.x[:, :2].round(), pheno=small.y, covar={"age": age, "batch": batch})
    with pytest.raises(InputError, match="covariates u, v, so"):
        command(small.x, pheno=small.y, covar={"u": age, "v": small.y * 0.5 - age})
    batch[:80] = "d"  # partial
    assert command(small.x, pheno=small.y, covar={"batch": batch}).manifest["status"] == "complete"


def test_a_manifest_refuses_changed_inputs_unless_they_are_named(small):
    ages = {"IID": small.samples, "age": small.rng.normal(size=203)}
    cli("bmu", "--bfile", "small", "--covar", write_table("small.covar", ages), "--out", "a")
    replay = ["bmu", "--config", "a.bmu.manifest.json", "--out", "b"]
    cli(*replay)
    assert tables("a") == tables("b")
    write_table("small.covar", ages | {"age": binary(small.rng, ages["age"])})
    for extra in ([], ["--bfile", "small"]):
        assert "small.covar changed after" in cli(*replay, *extra, status=2)
    cli(*replay, "--covar", "small.covar")
    assert manifest("b", "bmu")["inputs"] != manifest("a", "bmu")["inputs"]
    Path("small.fam").write_text(Path("small.fam").read_text().replace(" 1\n", " 2\n", 1))
    assert "small.fam changed after" in cli(*replay, "--covar", "small.covar", status=2)


@pytest.mark.parametrize("code", [-999, 999, -99])
def test_a_sentinel_in_a_covariate_is_refused_or_missing(small, code):
    age = small.rng.normal(50, 5, 203).round()
    age[:5], smoker = code, small.rng.integers(2, size=203)
    covar = np.column_stack([age, smoker])
    with pytest.raises(InputError, match=f"--input-missing-phenotype {code}"):
        counts(small.x, small.y, covar=covar)
    assert counts(small.x, small.y + 1, covar=covar, input_missing_phenotype=f"{code},0")["samples"] == 198
    assert counts(small.x, small.y, covar=covar, input_missing_phenotype="NA")["samples"] == 203
