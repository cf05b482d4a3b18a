"""The interface that users' scripts depend on."""

import json
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest

import gwasel
from gwasel.cli import main
from tests.helpers import EXAMPLE, cli, column, manifest, read_rows, write_table

HEADERS = {
    "ibmu.variants": "CHROM POS ID A1 A2 A1_FREQ PIP PIP_SE PRIOR LOG10_BF LOG10_BF_BASE BETA BETA_SD CS"
    " MARGINAL_BETA MARGINAL_SE NEG_LOG10_P WEIGHT",
    "ibmu.models": "RANK PROB SIZE VARIANTS",
    "ibmu.credible_sets": "CS SIZE COVERAGE MIN_ABS_R LEAD VARIANTS CHROM START END LEAD_PIP BETA LOCUS",
    "ibmu.loci": "LOCUS CHROM START END LEAD PIP SIGNALS",
    "ibmu.regions": "REGION VARIANT_CT PIP PRIOR LOG10_BF LOG10_BF_BASE CHROM START END",
    "ibmu.alpha": "ANNOT MEAN SD L95 U95 P_POSITIVE RHAT ESS PIP",
    "ibmu.excluded": "ID REASON",
    "synergy.interactions": "CHROM1 POS1 ID1 CHROM2 POS2 ID2 N SYNERGY ADJ_SYNERGY STAT DF P"
    " NEG_LOG10_P P_BONFERRONI TABLE_STAT TABLE_P R2 DISTANCE BETA SE CLUMP P_CONDITIONAL INDEPENDENT CAVEAT",
    "synergy.variants": "CHROM POS ID MAF MUTUAL_INFO HIT_CT BEST_PARTNER BEST_P",
    "synergy.enrichment": "SET SIZE OVERLAP EXPECTED ODDS_RATIO P FDR",
    "simulate.truth": "TYPE VARIANTS BETA",
}


def test_files_columns_logs_and_manifests():
    cli("simulate", "--samples", 300, "--variants", 40, "--odds-ratio", 3, "--out", "r")
    shown = cli(
        "ibmu",
        "--bfile",
        "r",
        "--annot",
        "r.simulate.annot.tsv",
        "--regions",
        "r.simulate.regions.tsv",
        "--out",
        "r",
        "--seed",
        1,
        "--iterations",
        200,
    )
    assert cli("synergy-scan", "--bfile", "r", "--out", "r", "--quiet") == ""
    Path("pairs").write_text("snp1 snp2\n")
    cli("enrich", "--interactions", "r.synergy.interactions.tsv", "--pairs", "pairs", "--out", "r")
    for name, header in HEADERS.items():
        assert Path(f"r.{name}.tsv").read_text().split("\n")[0] == header.replace(" ", "\t")
    assert Path("r.ibmu.log").read_text() == shown
    assert "Best set of each clump" in Path("r.synergy.log").read_text()
    assert read_rows("r.ibmu.alpha.tsv")[0]["ANNOT"] == "(baseline)"
    schema = json.loads((files("gwasel") / "manifest.schema.json").read_text())
    for path in Path().glob("*.manifest.json"):
        jsonschema.validate(json.loads(path.read_text(), parse_constant=pytest.fail), schema)
        assert not re.search(r"sample\d", path.read_text())
    resolved = manifest("r", "ibmu")["parameters"]
    assert (resolved["fill"], resolved["sampler"], resolved["evidence"], len(resolved["prior_sd"])) == (
        "linked",
        "informed",
        "laplace",
        4,
    )
    assert manifest("r", "synergy")["parameters"]["background"] == "auto"


def test_the_command_line_wins_over_a_config(small):
    Path("c.toml").write_text(
        '\ufeffbfile = "elsewhere"\r\nEvidence = "AIC"\r\nmax_size = "3"\r\n'
        'prior-sd = "0.2, 0.4"\r\nrisk-index = true\r\n'
    )
    cli("bmu", "--config", "c.toml", "--bfile", "small", "--max-size", 4, "--no-risk-index", "--out", "r")
    used = manifest("r", "bmu")["parameters"]
    assert [used[name] for name in ("evidence", "max_size", "prior_sd", "risk_index")] == [
        "aic",
        4,
        [0.2, 0.4],
        False,
    ]
    cli("bmu", "--config", "r.bmu.manifest.json", "--paper", "--sampler", "informed", "--iterations", 50)
    used = manifest("r", "bmu")["parameters"]
    assert (used["baseline"], used["estimator"], used["sampler"]) == ("fixed", "renormalised", "informed")


@pytest.mark.parametrize("name", list(main.commands))
def test_help_has_an_example_that_uses_real_flags(name):
    example = cli(name, "--help").split("Example:")[1].split()
    flags = {flag for option in main.commands[name].params for flag in option.opts}
    assert example[:2] == ["gwasel", name]
    assert {word for word in example if word.startswith("--")} <= flags


def test_help_imports_nothing_heavy():
    code = "import sys, gwasel.cli; print({'numpy', 'numba', 'pyarrow', 'rich'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_shell_completion(monkeypatch):
    for name, value in {
        "_MAIN_COMPLETE": "bash_complete",
        "COMP_WORDS": "gwasel bmu --evidence l",
        "COMP_CWORD": "3",
    }.items():
        monkeypatch.setenv(name, value)
    assert cli().split() == ["plain,laplace"]


def test_enrichment_of_pairs_and_genes():
    scan = gwasel.synergy_scan(EXAMPLE, out="r")
    leads = {row["CLUMP"]: row for row in scan.interactions.to_pylist()[::-1]}
    best = [row for _, row in sorted(leads.items()) if row["INDEPENDENT"] != 0][:3]
    listed = [f"{row['ID2']},{row['ID1']}" for row in best] + ["snp1,snp600", "snp1,unknown"]
    Path("pairs").write_text("\n".join(listed))
    row = gwasel.enrich(
        interactions="r.synergy.interactions.tsv", pairs="pairs", top=10
    ).enrichment.to_pylist()[0]
    assert (row["SIZE"], row["OVERLAP"], row["EXPECTED"]) == (4, 3, pytest.approx(40 / 1_999_000))
    assert row["P"] == pytest.approx(4 * 10 * 9 * 8 / 1_999_000**3, rel=1e-3)
    gwasel.synergy_scan(EXAMPLE, out="far", inter_chr=True)
    Path("pairs").write_text("snp1 snp2\nsnp1 snp600\n")
    assert gwasel.enrich(interactions="far.synergy.interactions.tsv", pairs="pairs").enrichment[
        "SIZE"
    ].to_pylist() == [1]
    write_table("genes", {"ID": [best[0]["ID1"], best[0]["ID2"], "snp1", "snp2", "snp3"], "GENE": "ABCDE"})
    Path("sets.gmt").write_text("cold\t\tC\tD\tZ\nhot\tabout\ta\tB\n")
    table = gwasel.enrich(
        interactions="r.synergy.interactions.tsv", gene_sets="sets.gmt", regions="genes", top=1
    ).enrichment
    assert (table["SET"].to_pylist(), column(table, "P").tolist()) == (
        ["hot", "cold"],
        pytest.approx([0.1, 1]),
    )


def test_a_scan_that_finds_nothing_writes_empty_tables(small):
    assert "reported 0" in cli("synergy-scan", "--bfile", "small", "--max-p", 1e-30, "--out", "r")
    assert read_rows("r.synergy.interactions.tsv") == read_rows("r.synergy.cells.tsv") == []
    cli("report", "--out", "r")
