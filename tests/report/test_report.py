import re
from pathlib import Path

import numpy as np

import gwasel
from tests.helpers import binary, cli, linked_genotypes, write_fileset, write_table


def test_every_plot_is_made_and_names_stay_text():
    rng = np.random.default_rng(0)
    x = linked_genotypes(rng, 500, 14)
    ids = [f"<script>{j}</script>$\\x$" if j % 2 else f"=cmd{j}" for j in range(14)]
    write_fileset("f", x, binary(rng, 2 * x[:, 3] + x[:, 8] * x[:, 12]) + 1, ids)
    write_table("genes", {"ID": ids, "GENE": ["<b>A"] * 7 + ["B"] * 7})
    gwasel.bmu("f", regions="genes", out="r", iterations=20, seed=1)
    gwasel.ibmu("f", regions="genes", annot_regions=True, out="r", seed=1)
    gwasel.synergy_scan("f", regions="genes", out="r")
    cli("report", "--out", "r")
    page = Path("r.report.html").read_text()
    pictures = {path.stem.split(".", 2)[2] for path in Path().glob("*.png")}
    assert {
        "ibmu.pips",
        "ibmu.loci",
        "ibmu.alpha",
        "ibmu.genes",
        "bmu.convergence",
        "synergy.map",
        "synergy.risks",
        "synergy.qq",
    } <= pictures
    assert page.count("data:image/png") == len(pictures) == len(list(Path().glob("*.pdf")))
    assert not re.search(r"<script|<b>|https?:", page)
    assert "&lt;script&gt;3" in page
    assert "<td>=cmd" in page
    assert page.count("did not converge") == 1


def test_predictors_without_positions_and_other_orders(small):
    gwasel.bmu(small.x, pheno=small.y, out="r")
    for order in (1, 3):
        gwasel.synergy_scan(small.x, pheno=small.y, order=order, out="r")
        assert gwasel.write_report("r").manifest["results"]["runs"] == ["bmu", "synergy"]


def test_it_needs_a_finished_and_unedited_run(small):
    assert "no finished" in cli("report", "--out", "r", status=2)
    gwasel.bmu("small", out="r")
    Path("r.bmu.variants.tsv").write_text("edited")
    assert "has changed" in cli("report", "--out", "r", status=2)
