"""`qtl`, and annotations of the size of an effect."""

import gzip
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import log_ndtr, softmax
from scipy.stats import linregress, norm, rankdata

import gwasel
from gwasel.api.traits import mapping
from gwasel.core.errors import Interrupted
from gwasel.core.fill import fill_by_mean
from gwasel.core.genotypes import Genotypes
from gwasel.core.predictors import Dosages
from gwasel.selection.build.traits import Neighbourhood, block_of
from gwasel.selection.model.prior import Annotations
from gwasel.selection.model.sizes import draw_sizes, scaled
from gwasel.selection.model.slab import Slab
from gwasel.selection.model.study import Study
from gwasel.selection.model.traits import CisPrior
from gwasel.selection.posterior.traits import TraitChains
from gwasel.selection.sampling.traits import thinned
from tests.helpers import (
    WORKERS,
    cli,
    column,
    linked_genotypes,
    manifest,
    read_rows,
    tables,
    write_fileset,
    write_table,
)

SLAB = Slab(np.array([0.3, 0.6]))
QUICK = {"seed": 1, "iterations": 20, "tolerance": 0.1}


def dosages(x):
    return Dosages(x.T.astype(np.float32).__getitem__, *x.shape)


def calls(x):
    genotypes = Genotypes.of_calls(x.T.astype(np.uint8))
    return fill_by_mean(genotypes, genotypes.counts(WORKERS))


def residual(values, covariates):
    design = np.column_stack([np.ones(len(values)), covariates])
    return values - design @ np.linalg.lstsq(design, values)[0]


@pytest.mark.parametrize("predictors", [calls, dosages])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_a_block_is_least_squares_on_the_traits_own_samples(predictors, missing):
    rng = np.random.default_rng(0)
    x, covariates = linked_genotypes(rng, 150, 30), rng.standard_normal((150, 3))
    y = np.exp(0.5 * x[:, 12] + covariates[:, 0] + rng.standard_normal(150))
    own = rng.random(150) >= missing
    around = Neighbourhood(predictors(x), np.arange(2, 28), covariates.T)
    block = block_of(around, slice(5, 20), np.where(own, y, np.nan), SLAB)
    left = residual(norm.ppf((rankdata(y[own]) - 0.5) / own.sum()), covariates[own])
    columns, freedom = residual(x[own, 7:22], covariates[own]), own.sum() - 4
    gram, likelihood = columns.T @ columns, block.likelihood
    assert likelihood.scores * likelihood.units == pytest.approx(columns.T @ left, abs=2e-3)
    assert likelihood.diagonal == pytest.approx(gram.diagonal(), abs=2e-3)
    assert likelihood.grams[0](0, 15) == pytest.approx(gram, abs=2e-3)
    assert block.gram(np.arange(15)) == pytest.approx(gram, abs=2e-3)
    fit = linregress(columns[:, 5], left)
    expected = fit.slope, fit.stderr * np.sqrt((own.sum() - 2) / (freedom - 1))
    assert [values[5] for values in block.tests()[:2]] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("effect", "sizes", "scale_chances"),
    [(0.0, 1, [0.5, 0.5]), (0.4, 1, [0.5, 0.5]), (0.4, 2.5, [0.5, 0.5]), (0.3, 2.5, [0.95, 0.05])],
)
def test_a_traits_posterior_is_that_of_listing_every_model(effect, sizes, scale_chances):
    rng, n, p, share = np.random.default_rng(2), 120, 8, 0.3
    x, factors = linked_genotypes(rng, n, p), np.where(np.arange(p) % 2, sizes, 1).astype(np.float32)
    y = effect * (x[:, 1] - x[:, 6]) + rng.standard_normal(n)
    block = block_of(Neighbourhood(calls(x), np.arange(p), np.empty((0, n))), slice(0, p), y, SLAB)
    shared, distances = CisPrior(Annotations(), p, 5000, p, 1.0, True), np.arange(p) * 700
    study = Study(
        block.outcome.terms,
        Slab(SLAB.scales, weights=np.array(scale_chances)),
        scaled(block.likelihood, factors),
        shared.over(np.arange(p), distances, False)[0],
        p,
    )
    chains = TraitChains(study, np.array([[0.2, 0.5]]), np.array([share]), rng)
    found = chains.posterior(np.empty(0, int), 0.005)

    predictor = shared.baseline + 0.2 + 0.5 * (distances <= 2000)
    left, columns = norm.ppf((rankdata(y) - 0.5) / n), (x - x.mean(axis=0)) * factors
    models = np.array([np.isin(np.arange(p), m) for k in range(p + 1) for m in combinations(range(p), k)])

    def evidence(model, scale):
        own = scale * columns[:, model]
        precision = np.eye(model.sum()) + own.T @ own
        squares = left @ left - left @ own @ np.linalg.solve(precision, own.T @ left)
        return -np.linalg.slogdet(precision)[1] / 2 - (n - 1) / 2 * np.log(squares)

    priors = share * np.exp(np.where(models, log_ndtr(predictor), log_ndtr(-predictor)).sum(axis=1))
    priors[0] += 1 - share
    evidences = np.log(scale_chances) + [[evidence(m, s) for s in SLAB.scales] for m in models]
    chances = softmax(np.log(priors) + np.logaddexp(*evidences.T))
    assert found.averaged.pips == pytest.approx(chances @ models, abs=0.015)
    some = np.array([1, 0, 6, 7])
    held, expected = chains.holds(some), chances @ np.maximum.accumulate(models[:, some], axis=1)
    assert held[-1] == pytest.approx(expected[-1], abs=0.015) and np.all(held < expected + 0.015)
    assert np.exp(found.averaged.log_empty) == pytest.approx(chances[0], abs=0.015)


def test_a_thinned_window_stands_for_the_whole():
    rng = np.random.default_rng(0)
    pips = np.append(rng.dirichlet(np.full(300, 0.2)), 0.9)
    draws = [thinned(pips, 40, rng) for _ in range(400)]
    assert all(len(kept) == 40 and kept[-1] == 300 for kept, _ in draws)
    assert np.mean([weights @ pips[kept] for kept, weights in draws]) == pytest.approx(1.9, rel=0.01)
    assert np.mean([weights.sum() for _, weights in draws]) == pytest.approx(301, rel=0.05)


@pytest.mark.parametrize("ratio", [1, 2])
def test_the_sizes_of_known_effects_are_learned(ratio):
    rng, scales, deltas, drawn = np.random.default_rng(0), np.array([0.3, 0.6, 1.2]), np.zeros(2), []
    marks = rng.random((1, 400)) < 0.3
    effects = rng.normal(0, 1.4 * rng.choice(scales, 200).repeat(2) * ratio ** marks[0])
    for _ in range(60):
        deltas, _ = draw_sizes(deltas, marks, effects, np.full(200, 2), scales, np.full(3, 1 / 3), rng)
        drawn.append(deltas)
    assert np.mean(drawn[10:], axis=0) == pytest.approx(np.log([1.4, ratio]), abs=0.17)
    assert (np.mean(np.array(drawn)[:, 1] != 0) > 0.5) == (ratio == 2)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("qtl") / "s"
    gwasel.simulate(
        design="qtl", samples=200, variants=768, traits=12, effect_sd=1, missing=0.01, seed=3, out=prefix
    )
    header, *rows = (
        line.split("\t") for line in Path(f"{prefix}.simulate.traits.tsv").read_text().splitlines()
    )
    options = QUICK | {"bfile": prefix, "covar": f"{prefix}.simulate.covar.tsv"}
    gwasel.qtl(
        **options, pheno=(pheno := f"{prefix}.simulate.traits.tsv"), threads=1, out=prefix.parent / "a"
    )
    return SimpleNamespace(
        prefix=prefix,
        header=header,
        rows=rows,
        options=options,
        pheno=pheno,
        tables=tables(prefix.parent / "a"),
    )


def write_lines(path, rows):
    with (gzip.open if path.endswith(".gz") else open)(path, "wt") as file:
        file.writelines("\t".join(map(str, row)) + "\n" for row in rows)
    return path


def test_the_files_of_other_programs_give_the_same_tables(made):
    header, rows = made.header, made.rows[::-1]
    qtltools = [["#Chr", "start", "end", "pid", "gid", "strand", *header[:3:-1]]]
    qtltools += [[f"chr{row[0]}", *row[1:4], "gene", "-", *row[:3:-1]] for row in rows]
    gwasel.qtl(**made.options, pheno=write_lines("q.bed.gz", qtltools), out="a")
    places = write_lines("places.bed", [row[:4] for row in rows])
    table = write_table("t.tsv", {"IID": header[4:]} | {row[3]: row[4:] for row in rows})
    gwasel.qtl(**made.options, pheno=table, trait_positions=places, out="b")
    matrix = write_lines("m.tsv", [row[3:] for row in (header, *rows)])
    gwasel.qtl(**made.options, pheno=matrix, trait_positions=places, out="c")
    assert tables("a") == tables("b") == tables("c") == made.tables
    with pytest.raises(gwasel.InputError, match="needs --trait-positions"):
        gwasel.qtl(**made.options, pheno=table)


def test_parts_and_a_resumed_run_give_the_same_tables(made, monkeypatch):
    options = made.options | {"pheno": made.pheno}
    for part in (1, 2):
        gwasel.qtl(**options, parallel=(part, 2), out="parts")
    gwasel.merge("parts")
    advance, count = mapping.EachTrait.advance, iter(range(100))

    def stopping(job, state):
        if next(count) == 5:
            raise Interrupted
        return advance(job, state)

    monkeypatch.setattr(mapping, "_SECONDS_AT_A_TIME", 0)
    monkeypatch.setattr(mapping.EachTrait, "advance", stopping)
    with pytest.raises(gwasel.Interrupted):
        gwasel.qtl(**options, out="stopped")
    gwasel.qtl(**options, out="stopped", resume=True)
    assert tables("parts") == tables("stopped") == made.tables


def test_traits_that_cannot_be_analysed_are_listed(made):
    n, first = len(made.header) - 4, made.rows[0]
    age = [row["age"] for row in read_rows(made.options["covar"])]
    odd = {"flat": [1] * n, "absent": ["NA"] * n, "age": age}
    odd["half"] = [*first[4:104], *["NA", -9] * (n // 2 - 50)]
    rows = [made.header, first, *([*first[:3], name, *values] for name, values in odd.items())]
    rows += [["1", 9e7, 9e7 + 1, "far", *first[4:]], ["Y", 1, 2, "elsewhere", *first[4:]]]
    result = gwasel.qtl(**made.options, pheno=write_lines("t.bed", rows))
    assert {row["ID"]: row["REASON"] for row in result.excluded.to_pylist()} == {
        "flat": "constant trait",
        "absent": "trait with too few samples",
        "age": "trait that the covariates explain",
        "far": "trait without variants",
        "elsewhere": "trait without variants",
    }
    assert sorted(column(result.traits, "SAMPLE_CT")) == [100, n]


def bed_of(values):
    header = ["#chr", "start", "end", "id", *(f"s{i + 1}" for i in range(values.shape[1]))]
    return write_lines("t.bed", [header, *([1, 999, 1000, f"t{n}", *row] for n, row in enumerate(values))])


def test_traits_that_are_mostly_zero_make_no_signals():
    rng = np.random.default_rng(0)
    write_fileset("g", linked_genotypes(rng, 200, 400, 0.3, frequencies=(0.002, 0.03)), [-9] * 200)
    values = np.array([rng.permutation(np.arange(200) < 1 + trait % 6) for trait in range(24)]) * rng.random(
        200
    )
    result = gwasel.qtl("g", pheno=bed_of(values), **QUICK)
    assert column(result.traits, "Q").min() > 0.05 and not len(result.credible_sets)


@pytest.mark.parametrize("pairs", [0, 4])
def test_relatives_are_pointed_out(pairs, caplog):
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 100, 2000, 0.0)
    x[:pairs, ::2] = x[50 : 50 + pairs, ::2]
    write_fileset("g", x, [-9] * 100)
    result = gwasel.qtl("g", pheno=bed_of(rng.standard_normal((1, 100))), cis_window_kb=20, **QUICK)
    assert (result.manifest["diagnostics"]["related_pairs"], "are related" in caplog.text) == (
        pairs,
        pairs > 0,
    )


@pytest.mark.parametrize(("effect_sd", "scale"), [(0.3, 0), (1.2, 1)])
def test_the_traits_learn_how_large_their_effects_are(effect_sd, scale):
    gwasel.simulate(
        design="qtl", samples=400, variants=500, traits=40, qtl_share=1, effect_sd=effect_sd, seed=1, out="s"
    )
    files = {"pheno": "s.simulate.traits.tsv", "covar": "s.simulate.covar.tsv"}
    run = gwasel.qtl("s", **files, **QUICK, prior_sd=[0.3, 1.2])
    assert run.manifest["results"]["scale_chances"][scale] > 0.75


def test_the_default_scales_are_close_enough_to_learn_one_between_the_usual(made):
    scales = manifest(made.prefix.parent / "a", "qtl")["resolved"]["prior_sd"]
    assert np.diff(np.log2(scales)) == pytest.approx(np.full(4, 0.5), abs=0.01)


def test_a_run_replays_from_its_manifest(made):
    cli("qtl", "--config", made.prefix.parent / "a.qtl.manifest.json", "--out", "again")
    assert tables("again") == made.tables


@pytest.mark.parametrize("kind", ["quantity", "cases", "statistics"])
def test_ibmu_finds_larger_effects_and_reports_them_per_allele(kind):
    rng, n, p = np.random.default_rng(0), 4000, 100
    x, is_large = linked_genotypes(rng, n, p, 0.0, frequencies=(0.3, 0.7)), np.arange(p) % 2
    effects = np.where(is_large, 0.5, 0.14) * rng.choice([-1, 1], p) * (np.arange(p) < 16)
    effects *= 2 if kind == "cases" else 1
    y = x @ effects + (rng.logistic(size=n) if kind == "cases" else rng.standard_normal(n))
    write_fileset("g", x, (y > np.median(y)) + 1 if kind == "cases" else y)
    ids, fits = [f"rs{j + 1}" for j in range(p)], [linregress(each, y) for each in x.T]
    write_table("a.tsv", {"ID": ids, "large": is_large, "idle": np.arange(p) // 2 % 2})
    options = {
        "annot": "a.tsv",
        "seed": 1,
        "iterations": 20,
        "chains": 2,
        "tolerance": 0.2,
        "polygenic": "none",
    }
    alone = {"BETA": [fit.slope for fit in fits], "SE": [fit.stderr for fit in fits]}
    if kind == "statistics":
        results = write_table("s.tsv", {"ID": ids, "A1": ["A"] * p, "A2": ["G"] * p} | alone)
        options |= {"sumstats": results, "sample_size": n, "in_sample_ld": True}
    result = gwasel.ibmu("g", annot_effects="large,idle", **options)
    rows = {row["ANNOT"]: row for row in result.alpha.to_pylist()}
    assert rows["large (size)"]["P_POSITIVE"] > 0.7 > rows["idle (size)"]["PIP"]
    assert column(result.variants, "BETA")[1:16:2] == pytest.approx(effects[1:16:2], rel=0.2)
    if kind != "cases":
        assert column(result.variants, "MARGINAL_BETA") == pytest.approx(alone["BETA"], abs=1e-3)
