"""The figure of one locus, and the statuses on the Manhattan plot."""

from pathlib import Path

import numpy as np
import pytest
from matplotlib.layout_engine import ConstrainedLayoutEngine

import gwasel
from tests.helpers import EXAMPLE, cli, column, linked_genotypes, manifest, write_fileset, write_table

_GTF = 'chr1\tx\tgene\t{}\t{}\t.\t{}\t.\tgene_id "E{}"; gene_name "{}";\n'


def words(figure):
    return [
        word for axes in figure.axes for word in (axes.get_title("left"), *(t.get_text() for t in axes.texts))
    ]


def points(axes):
    """Positions in bp, and heights."""
    return {round(x * 1e6): y for x, y in axes.collections[0].get_offsets()}


def strong(small):
    """A trait of the third variant."""
    return (2 * np.nan_to_num(small.x[:, 2], nan=1) + small.rng.standard_normal(203)).round(3)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """Thirty loci, one on each chromosome: more than the report shows together."""
    rng, prefix = np.random.default_rng(0), tmp_path_factory.mktemp("many") / "f"
    x = np.hstack([linked_genotypes(rng, 1500, 6, 0.7, frequencies=(0.3, 0.7)) for _ in range(30)])
    y = x[:, 2::6].sum(axis=1) + rng.standard_normal(1500)
    write_fileset(prefix, x, y.round(4), chromosomes=[str(1 + j // 6) for j in range(180)])
    return gwasel.bmu(prefix, chr_set=30, polygenic="none", iterations=40, seed=1, out=prefix), x


def test_any_locus_is_drawn_with_its_own_tests_and_ld(many):
    result, x = many
    shown = set(result.surroundings["ID"].to_pylist())
    lead = next(row["LEAD"] for row in result.loci.to_pylist() if row["LEAD"] not in shown)
    first = (int(lead[2:]) - 1) // 6 * 6
    figure = result.plot_locus(lead)
    own = result.variants[first : first + 6]
    for axes, name in zip(figure.axes, ("NEG_LOG10_P", "PIP"), strict=True):
        assert points(axes) == pytest.approx(dict(zip(column(own, "POS"), column(own, name), strict=True)))
    r2 = np.corrcoef(x[:, first : first + 6].T)[2] ** 2
    drawn = list(points(figure.axes[0]))  # from the least LD to the most
    assert [position // 1000 - first - 1 for position in drawn[-3:]] == np.argsort(r2)[-3:].tolist()
    assert f"{lead}: a credible set of 1 variant" in words(figure)
    assert "LD unknown" not in [text.get_text() for text in figure.legends[0].texts]


@pytest.mark.parametrize("lacks", [(), ("surroundings", "loci")])
def test_runs_of_earlier_releases_have_no_signals_but_are_drawn(many, lacks):
    result = many[0]
    lacks = {"signals", "factors", "sites", *lacks}
    earlier = gwasel.Result({k: v for k, v in result.tables.items() if k not in lacks}, result.manifest)
    figure = earlier.plot_locus(result.surroundings["ID"][0].as_py())
    assert len(points(figure.axes[0])) == 6
    assert ("LD unknown" in [text.get_text() for text in figure.legends[0].texts]) == ("loci" in lacks)
    assert earlier.plot("manhattan").axes[0].get_legend().texts[0].get_text() == "In a credible set"


def test_ranges_and_genes(many):
    result, _ = many
    genes = [(1000, 2500, "+", 1, "UP"), (2000, 4000, "-", 2, "$DOWN$"), (900_000, 950_000, "+", 3, "FAR")]
    Path("g.gtf").write_text("".join(_GTF.format(*gene) for gene in genes))
    figure = result.plot_locus("chr1:1,500-4,500", genes="g.gtf")
    assert sorted(points(figure.axes[0])) == [2000, 3000, 4000]
    assert figure.axes[0].get_xlim() == pytest.approx((0.0015, 0.0045))
    assert {"UP→", "←$DOWN$"} == {text.get_text() for text in figure.axes[2].texts}
    assert len(points(result.plot_locus("UP", genes="g.gtf").axes[0])) == 6
    Path("crowd.bed").write_text("".join(f"1\t1000\t5000\tG{n}\n" for n in range(10)))
    assert "Genes not shown: 3" in words(result.plot_locus("rs3", genes="crowd.bed"))


@pytest.mark.parametrize(
    ("locus", "message"),
    [("rs999", "no run has a variant"), ("1:900-100", "must end after"), ("1:7000-9000", "no variant there")],
)
def test_a_locus_that_is_not_there_is_refused(many, locus, message):
    prefix = many[0].manifest["parameters"]["out"]
    assert message in cli("report", "--out", prefix, "--locus", locus, status=2)
    assert not list(Path(prefix).parent.glob("*.report.*"))


def test_report_writes_each_locus_under_a_safe_name(small):
    write_fileset("f", small.x, strong(small), ["../a<b>", "1:2:A/C", "1:2:A:C", "d", "e", "f"])
    Path("g.bed").write_text("1\t2500\t3500\t<i>HOME\n")
    gwasel.bmu("f", out="r")
    loci = ("--locus", "../a<b>", "--locus", "1:2:A/C", "--locus", "1:2:A:C")
    assert "Drew r.report.bmu.locus.1_2_A_C.png" in cli("report", "--out", "r", *loci, "--genes", "g.bed")
    names = {path.name.removeprefix("r.report.bmu.locus.") for path in Path().glob("*.locus.*")}
    assert names == {f"{name}.{end}" for name in (".._a_b_", "1_2_A_C", "1_2_A_C_") for end in ("png", "pdf")}
    page = Path("r.report.html").read_text()
    assert "<td>&lt;i&gt;HOME" in page and "Locus ../a&lt;b&gt;" in page and "<b>" not in page
    assert "g.bed" in [each["path"] for each in manifest("r", "report")["inputs"]]


def test_each_figure_of_a_report_is_laid_out_once(small, monkeypatch):
    figures, execute = [], ConstrainedLayoutEngine.execute
    monkeypatch.setattr(ConstrainedLayoutEngine, "execute", lambda *both: figures.append(execute(*both)))
    gwasel.write_report("r", gwasel.bmu("small"))
    assert len(figures) == len(list(Path().glob("r.report.*.png"))) > 1


def test_a_runs_own_genes_are_drawn_and_replayed(small):
    Path("g.bed").write_text("chr1\t2500\t3500\tHOME\t0\t-\n")
    write_table("y", {"IID": small.samples, "y": strong(small)})
    assert "←HOME" in words(gwasel.bmu("small", pheno="y", genes="g.bed", out="r").plot_locus("rs3"))
    again = gwasel.bmu(config="r.bmu.manifest.json", out="again")
    assert again.signals["GENE"].to_pylist() == ["HOME"]
    assert "HOME" in words(again.plot("manhattan"))


def test_predictors_without_positions_and_products():
    rng = np.random.default_rng(0)
    x, arm = rng.binomial(2, 0.4, (1000, 80)), rng.integers(2, size=1000)
    y = x[:, 5] + 1.5 * (x[:, 60] - 0.8) * (arm - 0.5) + rng.standard_normal(1000)
    result = gwasel.bmu(x, pheno=y, covar={"arm": arm}, interact="arm", iterations=40, seed=1)
    for name, position, prefix in (("V6", 6, ""), ("V61:arm", 61, "GXE_")):
        axes = result.plot_locus(name).axes[0]
        drawn = dict(axes.collections[0].get_offsets().tolist())
        assert drawn[position] == column(result.variants, f"{prefix}NEG_LOG10_P")[position - 1] > 20
        assert axes.collections[-1].get_offsets()[0, 0] == position
    assert [len(axes.get_legend().texts) for axes in result.plot("manhattan").axes] == [1, 1]
    with pytest.raises(gwasel.InputError, match="only a scan"):
        gwasel.synergy_scan(x, pheno=y, background="none").plot_locus("V6")


def test_the_manhattan_plot_marks_each_status(many):
    result = many[0]
    statuses = ["diffuse", "likely", "weak", "shadow", "shadow", "excluded"]
    signals = result.signals[:6].drop_columns("STATUS").append_column("STATUS", [statuses])
    leads = [*signals["LEAD"].to_pylist()[:5], "not in the panel"]
    signals = signals.drop_columns("LEAD").append_column("LEAD", [leads])
    axes = gwasel.Result(result.tables | {"signals": signals}, result.manifest).plot("manhattan").axes[0]
    marks = {line.get_label(): line for line in axes.lines if not line.get_label().startswith("_")}
    assert list(marks) == ["Diffuse (1)", "Likely (1)", "Weak (1)", "Shadow (2)", "Excluded (1)"]
    x, heights = np.hstack([line.get_data() for line in marks.values()])
    assert heights.tolist() == signals["NEG_LOG10_P"].to_pylist() and (np.diff(x) > 0).all()


def test_a_trait_and_any_pair_of_signals():
    panel, files = f"{EXAMPLE}.panel", f"{EXAMPLE}.simulate"
    gwas = gwasel.bmu(panel, sumstats=f"{files}.sumstats.tsv", chr=5, seed=1, out="r")
    genes = gwasel.qtl(panel, pheno=f"{files}.traits.tsv", chr=5, iterations=60, seed=1, out="q")
    result = gwasel.coloc("r.bmu", "q.qtl", out="r")
    trait = genes.traits.sort_by([("NEG_LOG10_P", "descending")]).to_pylist()[0]
    figure = genes.plot_locus(trait["TRAIT"])
    assert words(figure)[0].startswith(f"{trait['TRAIT']}, ")
    assert max(points(figure.axes[0]).values()) == pytest.approx(trait["NEG_LOG10_P"], abs=0.5)
    assert len(points(figure.axes[0])) > 50

    pairs = result.pairs.to_pylist()
    kept = {pairs[row - 1]["TRAIT2"] for row in result.surroundings["PAIR"].to_pylist()}
    other = next(row["TRAIT2"] for row in pairs if row["TRAIT2"] not in kept and row["SIGNAL2"] and row["H3"])
    assert result.plot_locus("snp1128").axes[1].get_title("left").startswith("GENE45, ")
    assert result.plot_locus(other).axes[1].get_title("left").startswith(f"{other}, ")
    write_table("genes", {"ID": ["snp1128"], "GENE": ["HOME"]})
    cli("report", "--out", "r", "--locus", other, "--genes", "genes")
    assert Path(f"r.report.coloc.locus.{other}.pdf").exists()

    with pytest.raises(gwasel.InputError, match="were in memory"):
        gwasel.coloc(gwas, genes).plot_locus(other)
    gwasel.bmu(panel, sumstats=f"{files}.sumstats.tsv", chr=4, seed=1, out="r")
    with pytest.raises(gwasel.InputError, match="draws any other from its inputs"):
        result.plot_locus(other)


def test_a_pair_is_drawn_with_names_rsids_letters_and_its_gene():
    z = 9 * 0.8 ** np.abs(np.arange(30) - 12)
    results = {"CHR": [1] * 30, "POS": 1000 * np.arange(1, 31), "EA": "A" * 30, "NEA": "G" * 30}
    results |= {"BETA": z / 50, "SE": [0.02] * 30}
    write_table("lupus.tsv", results)
    write_table("genes.tsv", results | {"RSID": [f"rs{j}" for j in range(30)], "TRAIT": ["E2"] * 30})
    crowd = [(12_000, 14_000, "+", 10 + n, f"G{n}") for n in range(8)]
    Path("g.gtf").write_text("".join(_GTF.format(*gene) for gene in [*crowd, (14_500, 20_000, "-", 2, "IT")]))
    result = gwasel.coloc("lupus.tsv", "genes.tsv", out="r")
    assert result.summary["SHARED_RSID"].to_pylist() == ["rs12"]
    for locus in ("IT", "rs12", "rs3"):
        figure = result.plot_locus(locus, genes="g.gtf")
        assert {"lupus, signal 1", "IT, signal 1", "rs12", "a", "b", "c"} <= set(words(figure))
    assert [text.get_text() for text in figure.axes[2].texts if text.get_weight() == "bold"] == ["←IT"]
    assert figure.axes[3].get_xlabel() == "lupus, −log10 P"
    named = gwasel.coloc("lupus.tsv", "genes.tsv", first_name="SLE", second_name="blood").plot_locus("rs12")
    assert {"SLE, signal 1", "E2 (blood), signal 1"} <= set(words(named))
    cli("report", "--out", "r", "--locus", "rs12", "--genes", "g.gtf")
