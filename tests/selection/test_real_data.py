"""The known answers of the public genotypes, with default settings."""

import numpy as np
import pytest

import gwasel
from tests.helpers import DATA, column, dataset, needs_data, read_rows

pytestmark = needs_data


def leaders(table, by, name, count=1):
    return table.sort_by([(by, "descending")])[name].to_pylist()[:count]


OF_THE_REFERENCE = {
    "fill": "mean",
    "annot_prior": "normal",
    "polygenic": "none",
    "prior_sd": "0.1,0.2,0.4,0.8,1.6,3.2",
}


@pytest.mark.parametrize("options", [OF_THE_REFERENCE, {}])
def test_pnat(options):
    result = gwasel.ibmu(dataset("pnat"), annot=DATA / "pnat/annot.tsv", seed=1, **options)
    assert result.converged
    assert leaders(result.variants, "PIP", "ID") == ["rs3811450"]
    assert leaders(result.alpha, "MEAN", "ANNOT") == ["CHRNB2"]
    if options:
        reference = [float(row["PIP"]) for row in read_rows(DATA / "pnat/reference.ibmu.tsv")]
        assert np.abs(column(result.variants, "PIP") - reference).max() < 0.04


def test_lct_and_its_identical_variants():
    result = gwasel.bmu(dataset("lct"), seed=1)
    assert result.converged
    assert "rs4988235" in leaders(result.variants, "PIP", "ID", 5)
    rows = np.fromfile(f"{dataset('lct')}.bed", np.uint8)[3:].reshape(607, -1)
    _, first, kind = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    assert len(first) < 400
    assert (column(result.variants, "PIP") == column(result.variants, "PIP")[first[kind.ravel()]]).all()


@pytest.mark.parametrize(
    ("name", "options", "locus"),
    [
        ("rare", {}, None),
        ("ra_genes", {}, None),
        ("asthma", {"covar": DATA / "asthma/covar.tsv"}, None),
        ("mice", {}, "rs6164040"),
        ("mice", {"pheno": DATA / "mice/pheno.tsv", "pheno_name": "albino"}, "rs6180537"),
    ],
)
def test_converges_with_finite_factors(name, options, locus):
    result = gwasel.bmu(dataset(name), seed=1, **options)
    assert result.converged
    for heading in ("PIP", "PIP_SE", "LOG10_BF", "LOG10_BF_BASE", "BETA", "BETA_SD"):
        assert np.isfinite(column(result.variants, heading)).all()
    assert np.isfinite(result.manifest["results"]["log10_global_bf"])
    if locus:
        at = result.variants["ID"].to_pylist().index(locus)
        assert np.isfinite(column(result.variants, "CS")[at - 6 : at + 7]).any()


def test_the_papers_choices_give_the_authors_picture():
    files = {
        name: DATA / f"pnat/{file}.tsv"
        for name, file in (("matrix", "dosage"), ("annot", "annot"), ("regions", "genes"))
    }
    people = [line.split() for line in (DATA / "pnat/pnat.fam").read_text().splitlines()]
    pheno = {"IID": [person[1] for person in people], "y": [person[5] for person in people]}
    result = gwasel.ibmu(**files, pheno=pheno, paper=True, iterations=100_000, chains=1, seed=1)
    assert (
        leaders(result.regions, "LOG10_BF_BASE", "REGION")
        == leaders(result.alpha, "MEAN", "ANNOT")
        == ["CHRNB2"]
    )
    assert column(result.alpha, "MEAN").max() == pytest.approx(1.21, abs=0.3)
    assert leaders(result.variants, "LOG10_BF_BASE", "ID") == ["rs3811450"]
    assert np.nanmax(column(result.variants, "LOG10_BF_BASE")) == pytest.approx(np.log10(10135), abs=1)


def test_the_risk_index_puts_the_authors_variant_first():
    result = gwasel.bmu(dataset("rare"), risk_index=True, seed=1)
    assert result.converged
    assert leaders(result.variants, "LOG10_BF", "ID") == ["G.124"]
