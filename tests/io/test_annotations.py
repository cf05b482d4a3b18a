"""Every way of building W, and the regions that go with it."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm

import gwasel
from tests.helpers import DATA, binary, column, dataset, linked_genotypes, needs_data, write_table


def built(*genotypes, **options):
    table = gwasel.ibmu(*(genotypes or ["small"]), write_annot=True, **options).annot
    return {name: column(table, name).tolist() for name in table.column_names[1:]}


def test_a_table_intervals_and_stacked_files_agree(small):
    marks = [0, 1, 1, 0, 0, 0]
    write_table("table", {"rsid": small.ids[::-1], "peak": marks[::-1]})
    Path("peak.bed").write_text("track name=peaks\nchr1\t1000\t2000\nchr1\t2999\t3999\nchr9\t0\t9000\n")
    for name, part in (("one", slice(0, 3)), ("two", slice(3, 6))):  # all zero in the second
        write_table(
            name,
            {
                "CHR": [1] * 3,
                "SNP": small.ids[part],
                "CM": [0.1, 0.2, 0.3],
                "base": [1] * 3,
                "peak": marks[part],
            },
        )
    Path("two.gz").write_bytes(gzip.compress(Path("two").read_bytes()))
    expected = gwasel.ibmu("small", annot="table")
    for options in ({"annot_bed": "peak.bed"}, {"annot": ["one", "two.gz"]}, {"annot": {"peak": marks}}):
        found = gwasel.ibmu("small", **options)
        assert found.variants.equals(expected.variants)
        assert found.alpha.equals(expected.alpha)


def test_scaling_text_and_absent_variants(small):
    write_table(
        "a", {"ID": small.ids[:4], "score": [1, 2, 3, 6], "two": [5, 9, 9, 5], "kind": ["x", "y", "NA", "x"]}
    )
    write_table("b", {"ID": small.ids, "flag": ["TRUE", "FALSE"] * 3})
    w, score = built(annot=["a", "b"]), np.array([1, 2, 3, 6, 3, 3])
    assert np.allclose(w.pop("score"), (score - 3) / score.std())
    assert w == {
        "two": [0, 1, 1, 0, 0, 0],
        "kind=x": [1, 0, 0, 1, 0, 0],
        "kind=y": [0, 1, 0, 0, 0, 0],
        "flag": [1, 0] * 3,
    }
    assert built(annot=["a", "b"], annot_name="score", annot_raw=True) == {"score": score.tolist()}


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"coding": [0, 1, 0, 1, 0, 0]}, "never matched by their order"),
        ({"ID": ["1:5", "1:6"], "x": [0, 1]}, "'rs1' where this has '1:5'"),
        ({"ID": ["rs1", "rs1", "rs2"], "x": [0, 1, 2]}, "rs1 has two different values"),
        ({"ID": ["rs1", "rs2"], "x": [1, 1]}, "No annotation varies"),
    ],
)
def test_unusable_tables(small, columns, message):
    with pytest.raises(gwasel.InputError, match=message):
        built(annot=write_table("t", columns))


def test_another_build_is_reported(small, caplog):
    built(
        annot=write_table(
            "t", {"SNP": small.ids, "BP": [1000, 2000, 3500, 4500, 5500, 6500], "x": [0, 1] * 3}
        )
    )
    assert "4 of 6 positions disagree" in caplog.text


def test_regions_from_intervals_with_a_window_and_overlaps(small):
    Path("genes.bed").write_text("1\t2500\t4200\tB\n1\t1400\t1500\tA\n1\t90000\t91000\tempty\n")
    write_table("genes", {"ID": ["rs1", "rs2", "rs2", "rs3", "rs4"], "GENE": "AABBB"})
    by_interval = gwasel.ibmu(
        "small", regions="genes.bed", window_kb=0.6, annot_regions=True, write_annot=True
    )
    assert by_interval.regions.equals(gwasel.ibmu("small", regions="genes", annot_regions=True).regions)
    assert by_interval.annot.drop(["ID"]).to_pydict() == {"A": [1, 1, 0, 0, 0, 0], "B": [0, 1, 1, 1, 0, 0]}


Z, SITES = np.array([0.5, -2.0, 3.1, 0.1, -1.2, 7.5]), np.arange(1000, 7000, 1000)
IDS = [f"rs{j + 1}" for j in range(6)]
FORMATS = {
    "PLINK 2": {
        "#CHROM": [1] * 12,
        "ID": IDS * 2,
        "TEST": ["ADD"] * 6 + ["age"] * 6,
        "Z_STAT": [*Z, *[9] * 6],
    },
    "PLINK 1": {"SNP": IDS, "CHISQ": Z**2, "P": [f"{p:.2g}" for p in 2 * norm.sf(np.abs(Z))]},
    "P with a floor": {"SNP": IDS, "Z": Z, "P": (2 * norm.sf(np.abs(Z))).clip(0.3)},
    "odds ratios": {"SNP": IDS, "OR": np.exp(Z / 10), "SE": [0.1] * 6},
    "regenie": {"GENPOS": SITES, "ID": IDS, "TEST": ["ADD"] * 6, "BETA": Z / 10, "SE": [0.1] * 6},
    "GWAS-SSF": {
        "chromosome": [1] * 6,
        "base_pair_location": SITES,
        "beta": Z / 10,
        "standard_error": [0.1] * 6,
    },
    "no errors": {
        "rsid": IDS,
        "beta": Z,
        "standard_error": [1, *["NA"] * 5],
        "p_value": 2 * norm.sf(np.abs(Z)),
    },
    "P alone": {"variant_id": ["1_2_A_G"] * 6, "rsid": IDS, "p_value": 2 * norm.sf(np.abs(Z))},
}


@pytest.mark.parametrize("name", FORMATS)
def test_summary_statistics(small, name):
    assert np.allclose(
        built(annot_sumstats=write_table("other", FORMATS[name], " "), annot_raw=True)["other"],
        np.abs(Z),
        atol=1e-5,
    )


def test_a_biomarker_gives_its_t_statistics(small):
    x, z = np.nan_to_num(small.x, nan=1), small.rng.standard_normal(203)
    marker = np.where(np.arange(203) % 5, 0.4 * x[:, 4] + z + small.rng.standard_normal(203), np.nan)
    known, expected = ~np.isnan(marker), []
    for counts in x.T:
        design = np.column_stack([np.ones(203), z, counts])[known]
        beta, squares = np.linalg.lstsq(design, marker[known], rcond=None)[:2]
        expected.append(
            abs(beta[2]) / np.sqrt(squares[0] / (known.sum() - 3) * np.linalg.inv(design.T @ design)[2, 2])
        )
    found = built(x, pheno={"y": small.y, "nmr": marker}, covar=z, annot_biomarker="nmr", annot_raw=True)
    assert np.allclose(found["nmr"], expected, atol=1e-3)


def test_this_runs_own_statistics_are_refused_and_another_studys_are_not():
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 3000, 1500, frequencies=(0.2, 0.5))
    effects = rng.normal(0, 0.12, 1500)
    y = binary(rng, x @ effects)
    own, other = (
        np.corrcoef(y[half], x[half].T)[0, 1:] * np.sqrt(1500) for half in (slice(1500), slice(1500, None))
    )

    def attempt(values):
        gwasel.ibmu(x[:1500], pheno=y[:1500], annot=values, dry_run=True)

    for disguise in (
        np.abs(own),
        own,
        own**2,
        2 * norm.sf(np.abs(own)),
        np.abs(own) > 1.96,
        np.abs(own) + rng.normal(0, 0.1, 1500),
    ):
        with pytest.raises(gwasel.InputError, match="own association statistics"):
            attempt(disguise)
    for honest in (np.abs(other), other, np.abs(other) > 1.96, np.abs(effects), np.arange(1500) < 300):
        attempt(honest)


@needs_data
def test_real_summary_statistics():
    files = {
        "pheno": DATA / "mice/pheno.tsv",
        "annot_sumstats": DATA / "mice/sumstats.glm.linear",
        "dry_run": True,
    }
    gwasel.ibmu(dataset("mice"), pheno_name="chocolate", **files)
    with pytest.raises(gwasel.InputError, match="own association statistics"):
        gwasel.ibmu(dataset("mice"), pheno_name="HDL", **files)


def test_the_frequency_of_rare_variants_is_no_leak():
    rng = np.random.default_rng(0)
    x = rng.binomial(2, np.exp(rng.uniform(np.log(0.0005), np.log(0.3), 2000)), (1000, 2000))
    result = gwasel.ibmu(x, pheno=np.arange(1000) % 2, annot=x.mean(0), dry_run=True)
    assert result.manifest["data"]["variants"] > 1500


@pytest.mark.parametrize(
    ("option", "text", "message"),
    [
        ("regions", "chr start end strand biotype\n1 0 9000 + coding\n", "names the region"),
        ("regions", "1;1.000;9.000;A\n", "not a position"),
        ("regions", "marker chr gene\nrs1 1 A\n", "no BED interval"),
        ("regions", "rs1 APOE\nrs2 Apoe\n", "both 'APOE' and 'Apoe'"),
        ("annot", "ID;dose;bmi\nrs1;850;20,5\nrs2;1.200;21,5\n", "no mark for thousands"),
        ("annot", "ID;dose;bmi\nrs1;850;20.5\nrs2;1,200;21.5\n", "decimals or thousands"),
        ("annot", "ID,age\nrs1,40 y\nrs2,50 y\n", "not a number"),
        ("annot_sumstats", "ID P\nrs1 7.3\nrs2 0.2\n", "LOG10P"),
        ("pheno", "IID y\ns1 0\ns2 1\ns3 9\n", "holds only 0, 1, 9"),
    ],
)
def test_files_that_could_be_misread_are_refused(small, option, text, message):
    Path("t").write_text(text)
    with pytest.raises(gwasel.InputError, match=message):
        built(**{"annot": np.arange(6.0), option: "t"})


def test_dashes_blanks_and_a_second_id_column(small):
    Path("t").write_text("ID,SNP,cadd,flag\n1,rs1,-,1\n2,rs2,-,\n3,rs3,-,\n4,rs4,1,1\n5,rs5,2,\n6,rs6,6,\n")
    assert built(annot="t", annot_raw=True) == {"cadd": [3, 3, 3, 1, 2, 6], "flag": [1, 0, 0, 1, 0, 0]}


def test_random_annotations_raise_no_alarm():
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 400, 700)
    for _ in range(10):
        result = gwasel.ibmu(
            x, pheno=rng.integers(2, size=400), annot=rng.standard_normal((700, 150)), dry_run=True
        )
        assert result.manifest["status"] == "complete"


def test_files_with_one_stem_get_distinct_names(small):
    Path("study.bed").write_text("1 0 2500\n")
    write_table("study.tsv", {"ID": IDS, "Z": Z})
    assert list(built(annot_bed="study.bed", annot_sumstats="study.tsv")) == ["study.bed", "study.tsv"]
