"""The posteriors, against a list of every configuration and against R's coloc."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import norm, rankdata

import gwasel
from gwasel.core.genotypes import CALLS_OF_BYTE
from gwasel.io.stored.factors import FACTORS, SITES
from gwasel.options.earlier import completed
from tests.helpers import DATA, column, needs_data
from tests.reference import coloc as slow


def catalogue(traits, shift=0):
    """From trait -> (positions, [signal, variant] log Bayes factors)."""
    width = max(len(logs) for _, logs in traits.values())
    logs = np.hstack([np.pad(logs, ((0, width - len(logs)), (0, 0))) for _, logs in traits.values()])
    return {
        "molecular_trait_id": [name for name, (positions, _) in traits.items() for _ in positions],
        "variant": [f"chr1_{at + shift}_A_G" for positions, _ in traits.values() for at in positions],
        **{f"lbf_variable{number}": values for number, values in enumerate(logs, 1)},
    }


def chances(row):
    return [row[f"H{number}"] for number in range(5)]


@pytest.mark.parametrize("seed", range(4))
def test_every_pair_is_as_enumeration_gives_it(seed):
    rng = np.random.default_rng(seed)
    inputs = [
        {
            f"t{n}": (rng.permutation(40)[:34] + 1, rng.gamma(1, 3, (2, 34)).astype(np.float32).astype(float))
            for n in range(2)
        }
        for _ in range(2)
    ]
    priors = {"p1": 3e-4, "p2": 2e-5, "p12": 1e-6}
    pairs = gwasel.coloc(*map(catalogue, inputs), **priors).pairs.to_pylist()
    assert len(pairs) == 16
    for row in pairs:
        first, second = (
            dict(zip(positions.tolist(), logs[row[f"SIGNAL{side}"] - 1], strict=True))
            for side, traits in enumerate(inputs, 1)
            for positions, logs in [traits[row[f"TRAIT{side}"]]]
        )
        shared = first.keys() & second.keys()
        overlap = min(
            np.exp([own[at] for at in shared]).sum() / np.exp([*own.values()]).sum()
            for own in (first, second)
        )
        assert (row["VARIANT_CT"], row["OVERLAP"]) == (len(shared), pytest.approx(overlap))
        if overlap < 0.5:
            assert {*chances(row), row["SHARED_LEAD"], row["P12_NEEDED"]} == {None}
            continue
        assert chances(row) == pytest.approx(slow.posteriors(first, second, **priors), rel=1e-6)
        assert row["SHARED_LEAD"] == f"chr1_{max(shared, key=lambda at: first[at] + second[at])}_A_G"
        if row["P12_NEEDED"]:
            assert slow.posteriors(first, second, **priors | {"p12": row["P12_NEEDED"]})[4] == pytest.approx(
                0.8
            )


def test_giant_factors_do_not_overflow():
    logs = np.array([[9000.0, 0, 0], [0, 0, 7000]])
    both = catalogue({"t": ([1, 2, 3], logs)})
    assert column(gwasel.coloc(both, both).pairs, "H4") == pytest.approx([1, 0, 0, 1])


def loci(count, share, rng, width=200):
    """Loci 10 Mb apart, in which a signal cannot be told among ten variants."""
    is_shared, inputs = rng.random(count) < share, ({}, {})
    for number in range(count):
        causes = rng.integers(width, size=2)
        while causes[0] == causes[1]:
            causes = rng.integers(width, size=2)
        for traits, cause in zip(inputs, causes[[0, 0]] if is_shared[number] else causes, strict=True):
            traits[f"t{number}"] = (
                10**7 * number + 1 + np.arange(width),
                30.0 * (np.arange(width) // 10 == cause // 10)[None],
            )
    return map(catalogue, inputs)


@pytest.mark.parametrize("share", [0.1, 0.6])
def test_p12_is_learned_from_enough_pairs(share):
    first, second = loci(300, share, np.random.default_rng(1))
    result = gwasel.coloc(first, second, p1=1e-4, p2=1e-4)
    assert len(result.pairs) == 300  # none joins two loci
    # Two causes fall among the same ten variants by chance too, so the likeliest share is a little less.
    together, chance = np.mean(result.pairs["LEAD1"].to_numpy() == result.pairs["LEAD2"].to_numpy()), 9 / 199
    likeliest = (together - chance) / (1 - chance)
    assert result.manifest["results"]["p12"] == pytest.approx(likeliest / (1 - likeliest) * 199e-8, rel=0.08)
    assert column(result.pairs, "H4").mean() == pytest.approx(likeliest, rel=0.04)


def test_few_pairs_keep_the_usual_p12():
    first, second = loci(20, 0.1, np.random.default_rng(1))
    assert gwasel.coloc(first, second).manifest["resolved"] == {
        "p1": 1e-4,
        "p2": 1e-4,
        "p12": 5e-6,
        "ld_enrichment": 1,
    }


WIDTH, BLOCK = 400, 40


def stored_run(logs, traits=False):
    """From [locus, variant] log Bayes factors. Loci are 10 Mb apart, and have LD within blocks of 40."""
    sites = np.arange(logs.size).reshape(logs.shape)
    places = (sites // WIDTH * 10**7 + sites % WIDTH + 1).ravel()
    same = {"CHROM": "1", "A1": "A", "A2": "G", "RSID": None, "ANALYSED": True}
    table = {name: [value] * logs.size for name, value in same.items()}
    table |= {"POS": places, "ID": [f"v{at}" for at in places]}
    rows = [
        {"SIGNAL": 1, "LEAD": near[own.argmax()], "SITES": near, "LOG_BF": own, "SIGN": [1] * WIDTH}
        | {"NEAR": near, "NEG_LOG10_P": own, "R2": 0.5 * (near // BLOCK == near[own.argmax()] // BLOCK)}
        | ({"TRAIT": f"t{near[0]}", "START": places[near[0]], "END": places[near[-1]]} if traits else {})
        for near, own in zip(sites, logs, strict=True)
    ]
    tables = {"sites": pa.table(table, schema=SITES), "factors": pa.Table.from_pylist(rows, FACTORS)}
    return gwasel.Result(tables, {"command": "bmu", "parameters": {}})


def test_causes_in_ld_take_their_own_weight_from_the_sharper_signal():
    logs = np.random.default_rng(0).gamma(1, 1.5, (2, 1, WIDTH)).astype(np.float32).astype(float)
    logs[1, 0, 45] = 18
    expected = slow.posteriors(
        *(dict(enumerate(own[0])) for own in logs),
        enrichment=lambda diffuse, _: 7 if 40 <= diffuse < 80 else 1,
    )
    for first, second, order in ((0, 1, range(5)), (1, 0, (0, 2, 1, 3, 4))):
        runs = stored_run(logs[first]), stored_run(logs[second])
        (row,) = gwasel.coloc(*runs, p12=5e-6, ld_enrichment=7).pairs.to_pylist()
        assert chances(row) == pytest.approx([expected[number] for number in order], rel=1e-6)


@pytest.mark.parametrize(("ratio", "enrichment"), [(200, 1), (200, 12), (600, 12)])
def test_the_priors_that_made_the_causes_are_learned_and_h4_is_calibrated(ratio, enrichment):
    """A signal cannot be told among ten variants, so what decides H4 is the prior."""
    rng, count, variants = np.random.default_rng(1), 1000, np.arange(WIDTH)
    ours = rng.integers(WIDTH, size=(count, 1))
    odds = np.select([variants == ours, variants // BLOCK == ours // BLOCK], [ratio, enrichment], 1)
    theirs = np.argmax(np.log(odds) + rng.gumbel(size=odds.shape), axis=1, keepdims=True)
    first, second = (30.0 * (variants // 10 == cause // 10) for cause in (ours, theirs))
    result = gwasel.coloc(stored_run(first), stored_run(second, traits=True))
    found, is_shared = result.manifest["resolved"], (ours == theirs).ravel()
    assert found["ld_enrichment"] == pytest.approx(enrichment, rel=0.25)
    assert found["p12"] / found["p1"] / found["p2"] == pytest.approx(ratio, rel=0.25)
    assert [found[name] + found["p12"] for name in ("p1", "p2")] == pytest.approx([1 / WIDTH] * 2, rel=0.04)
    assert column(result.pairs, "H4").mean() == pytest.approx(is_shared.mean(), abs=0.03)


def test_a_run_from_before_ld_enrichment_replays_without_it():
    assert completed("coloc", {"p12": "auto"}) == {"p12": "auto", "ld_enrichment": 1}


@needs_data
@pytest.mark.parametrize(
    ("first", "second", "published"),
    [
        ("021", "584", [0.989, 0.947]),
        ("026", "584", [0.980, 0.939, 0.894, 0.841]),
        ("021", "026", [0.963, 0.893, 0.866]),
    ],
)
def test_bpi_is_as_published(first, second, published):
    paths = (next((DATA / "bpi").glob(f"QTD000{name}_*")) for name in (first, second))
    found = np.nan_to_num(column(gwasel.coloc(*paths, p12=5e-6).pairs, "H4"))
    assert sorted(found[found > 0.8], reverse=True) == pytest.approx(published, abs=0.001)


@needs_data
def test_mark3_is_as_coloc_abf_gives_it():
    paths = DATA / "mark3/bmd.tsv.gz", DATA / "mark3/eqtl.tsv.gz"
    (row,) = gwasel.coloc(*paths, p12=1e-5, first_sd=1, second_sd=1).pairs.to_pylist()
    assert (row["VARIANT_CT"], row["H4"]) == (6839, pytest.approx(0.961, abs=0.005))


def expression_results(gene):
    """Least squares of normal scores on each variant within 1 Mb, given the covariates."""
    folder = DATA / "geuvadis"
    (site,) = (int(line.split()[2]) for line in (folder / "tss.bed").read_text().splitlines() if gene in line)
    bim = np.loadtxt(folder / "geuvadis.bim", str)
    near = np.abs(bim[:, 3].astype(int) - site) <= 10**6
    x = CALLS_OF_BYTE[np.fromfile(folder / "geuvadis.bed", np.uint8)[3:].reshape(len(bim), -1)[near]]
    levels, covariates = (np.loadtxt(folder / f"{name}.tsv.gz", str) for name in ("expression", "covar"))
    y = levels[1:, np.char.startswith(levels[0], gene)][:, 0].astype(float)
    basis = np.linalg.qr(np.column_stack([np.ones(len(y)), covariates[1:, 1:].astype(float)]))[0]
    x, y = x.reshape(len(x), -1)[:, : len(y)], norm.ppf((rankdata(y) - 0.5) / len(y))
    x, y = (values - values @ basis @ basis.T for values in (x, y))
    squares = (x * x).sum(axis=1)
    beta = x @ y / squares
    errors = np.sqrt((y @ y / squares - beta**2) / (len(y) - basis.shape[1] - 1))
    return dict(zip(("CHR", "POS", "EA", "NEA"), bim[near].T[[0, 3, 4, 5]], strict=True)) | {
        "BETA": beta,
        "SE": errors,
    }


@needs_data
@pytest.mark.parametrize(
    ("gwas", "gene", "hypothesis", "known"),
    [
        ("geuvadis/lupus.tsv.gz", "ENSG00000161180", "H4", 0.89),
        ("geuvadis/lupus.tsv.gz", "ENSG00000185651", "H4", 0.13),
        ("chr22/height.fastGWA.gz", "ENSG00000099940", "H3", 1.0),
    ],
)
def test_geuvadis_is_as_coloc_abf_gives_it(gwas, gene, hypothesis, known):
    pairs = gwasel.coloc(DATA / gwas, expression_results(gene), p12=1e-5, min_overlap=0).pairs
    assert column(pairs, hypothesis).max() == pytest.approx(known, abs=0.005)
