from pathlib import Path

import numpy as np
import pytest

import gwasel
from tests.helpers import EXAMPLE, ROOT, cli, column, read_plink1_bin, sets_of, tables
from tests.reference.regression import logistic


def matrix(result):
    return np.column_stack([values.to_numpy() for values in result.genotypes.columns[2:]]).astype(float)


def truth(result):
    return [
        ([int(name[3:]) - 1 for name in row["VARIANTS"].split(",")], row["BETA"])
        for row in result.truth.to_pylist()
    ]


def test_the_files_hold_what_was_asked_for():
    options = {"samples": 501, "variants": 700, "cases": 123, "missing": 0.03, "min_maf": 0.002, "seed": 1}
    gwasel.simulate(out="s", threads=1, **options)
    gwasel.simulate(out="t", threads=2, **options)
    x = read_plink1_bin("s.bed", verbose=False, ref="a0")
    assert np.array_equal(x.values, matrix(gwasel.simulate(**options)), equal_nan=True)
    assert Path("s.bed").read_bytes() == Path("t.bed").read_bytes()
    assert tables("s") == tables("t")
    assert (x.trait.values.astype(float) == 2).sum() == 123
    assert np.isnan(x.values).mean() == pytest.approx(0.03, abs=0.002)
    assert np.nanmean(x.values, 0).min() < 0.02 < 0.9 < np.nanmean(x.values, 0).max()


def test_linkage_is_local_and_populations_differ_by_fst():
    x = matrix(gwasel.simulate(samples=4000, variants=1000, min_maf=0.1, populations=2, fst=0.05, seed=1))
    r2 = np.corrcoef(x[:2000].T) ** 2
    assert np.median([np.delete(row, j).max() for j, row in enumerate(r2)]) > 0.4
    assert np.diagonal(r2, 256).max() < 0.02
    first, second = x[:2000].mean(0) / 2, x[2000:].mean(0) / 2
    assert ((first - second) ** 2).sum() / (
        first * (1 - second) + second * (1 - first)
    ).sum() == pytest.approx(0.05, abs=0.008)


@pytest.mark.parametrize("kind", ["binary", "quantitative"])
def test_effects_are_as_the_truth_says(kind):
    made = gwasel.simulate(
        samples=30_000,
        variants=60,
        causal=2,
        interactions=1,
        interaction_order=3,
        min_maf=0.2,
        covariates=0,
        pheno_type=kind,
        seed=2,
    )
    x, y = matrix(made), column(made.pheno, "PHENO1")
    design = np.column_stack(
        [np.ones(len(y)), *((x - x.mean(0))[:, members].prod(1) for members, _ in truth(made))]
    )
    fitted = logistic(design, y - 1)[1] if kind == "binary" else np.linalg.lstsq(design, y, rcond=None)[0]
    assert made.truth["TYPE"].to_pylist() == ["main", "main", "interaction"]
    assert np.allclose(fitted[1:], [beta for _, beta in truth(made)], atol=0.12)


def test_annotations_draw_the_causal_variants():
    made = gwasel.simulate(samples=10, variants=3000, causal=60, alpha=2, seed=1)
    assert column(made.annot, "functional")[[members[0] for members, _ in truth(made)]].mean() > 0.9


def test_the_synergy_design():
    made = gwasel.simulate(design="synergy", samples=20_000, variants=20, dependence=0.1, seed=3)
    features = matrix(made) - 1
    planted = {tuple(f"snp{j + 1}" for j in members) for members, _ in truth(made)[3:]}
    assert np.cov(features.T)[np.triu_indices(20, 1)].mean() == pytest.approx(4 * 0.1**2, abs=0.003)
    assert set(sets_of(gwasel.synergy_scan(made.genotypes, pheno=made.pheno, top=3).interactions)) == planted


@pytest.mark.parametrize("design", ["gwas", "ibmu-independent", "ibmu-study", "synergy", "qtl"])
def test_each_preset_runs_and_replays(design, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    cli("simulate", "--config", f"configs/design-{design}.toml", "--out", tmp_path / "a")
    cli("simulate", "--config", tmp_path / "a.simulate.manifest.json", "--out", tmp_path / "b")
    assert tables(tmp_path / "a") == tables(tmp_path / "b")
    assert (tmp_path / "a.fam").read_bytes() == (tmp_path / "b.fam").read_bytes()


def test_an_option_that_a_design_ignores_is_refused():
    assert "--dependence does not apply" in cli("simulate", "--dependence", 0.05, status=2)


def test_the_example_is_what_its_config_makes():
    cli("simulate", "--config", ROOT / "configs/example.toml", "--out", "e")
    for name in ("simulate.truth.tsv", "simulate.traits.tsv", "bed", "fam", "panel.bed"):
        assert Path(f"e.{name}").read_bytes() == Path(f"{EXAMPLE}.{name}").read_bytes()


def test_a_panels_genes_share_so_many_causes_and_pairs_lie_apart():
    sizes = {"samples": 200, "variants": 600, "causal": 6, "min_maf": 0.2, "seed": 1}
    made = gwasel.simulate(**sizes, panel=400, shared_qtls=2, interactions=3, interaction_gap=200)
    rows = made.truth.to_pylist()
    causes = {row["VARIANTS"] for row in rows if (row["TYPE"], row["TRAIT"]) == ("main", None)}
    qtls = [row for row in rows if row["TRAIT"]]
    assert (len(causes), sum(row["VARIANTS"] in causes for row in qtls)) == (6, 2)
    genes = dict(zip(*made.regions.to_pydict().values(), strict=True))
    levels = {row["phenotype_id"]: list(row.values())[4:] for row in made.traits.to_pylist()}
    for row in qtls:
        slope = np.polyfit(column(made.panel, row["VARIANTS"]), levels[row["TRAIT"]], 1)[0]
        assert (genes[row["VARIANTS"]], slope) == (row["TRAIT"], pytest.approx(row["BETA"], abs=0.3))
    assert [last - first > 200 for (first, last), _ in truth(made)[6:9]] == [True] * 3
    assert len(made.pheno) == 200


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shared-qtls", 1], "needs --panel"),
        (["--shared-qtls", 6, "--panel", 50], "more than the 5 main effects"),
        (["--interactions", 1, "--interaction-gap", 100], "too little room"),
    ],
)
def test_impossible_designs_are_refused(flags, message):
    assert message in cli("simulate", "--samples", 50, "--variants", 100, *flags, status=2)
