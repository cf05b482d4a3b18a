"""The manual's commands run, and say what the manual says that they do."""

import inspect
import os
import re
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import walk_packages

import pytest
from numba.core.dispatcher import Dispatcher

import gwasel
from gwasel.cli import main
from tests import stub
from tests.helpers import EXAMPLE, ROOT, cli, manifest, read_rows
from tests.manual import PAGES, is_run, link_inputs, run_page

TUTORIALS = (
    "README.md", "tutorial.md", "summary-statistics.md", "qtl.md", "coloc.md", "plots.md", "trials.md",
    "interactions.md", "clusters.md", "studies.md",
)  # fmt: skip
TRUTH = read_rows(f"{EXAMPLE}.simulate.truth.tsv")
CAUSES = {row["VARIANTS"] for row in TRUTH if (row["TYPE"], row["TRAIT"]) == ("main", "NA")}


@pytest.fixture(autouse=True)
def like_a_clone():
    link_inputs()


def assert_a_set_for_each_cause(stem):
    rows = [row for row in read_rows(f"{stem}.signals.tsv") if float(row["PIP"]) > 0.5]
    assert [(row["STATUS"], len(CAUSES & set(row["VARIANTS"].split(",")))) for row in rows] == [
        ("set", 1)
    ] * 10


def assert_the_shared_genes():
    rows = read_rows("results/disease.coloc.summary.tsv")
    shared = {row["TRAIT2"]: row["DIRECTION"] for row in rows if row["VERDICT"] == "shared"}
    risks = {row["VARIANTS"]: float(row["BETA"]) for row in TRUTH if row["TRAIT"] == "NA"}
    assert len(shared) == 3
    assert shared == {
        row["TRAIT"]: "same" if float(row["BETA"]) * risks[row["VARIANTS"]] > 0 else "opposite"
        for row in TRUTH
        if row["TRAIT"] != "NA" and row["VARIANTS"] in CAUSES
    }


def test_the_readme():
    run_page("README.md")
    assert_a_set_for_each_cause("results/disease.bmu")
    assert_the_shared_genes()


def test_the_tutorial():
    run_page("docs/tutorial.md")
    assert_a_set_for_each_cause("results/example.bmu")
    assert_a_set_for_each_cause("results/example.ibmu")
    assert {
        row["ID"] for row in read_rows("results/example.ibmu.variants.tsv") if float(row["PIP"]) > 0.5
    } == CAUSES
    _, functional, *decoys = (float(row["PIP"]) for row in read_rows("results/example.ibmu.alpha.tsv"))
    assert functional > 0.95 and max(decoys) < 0.25


def test_the_page_on_summary_statistics():
    run_page("docs/summary-statistics.md")
    assert_a_set_for_each_cause("results/meta.ibmu")
    assert float(read_rows("results/meta.ibmu.alpha.tsv")[1]["PIP"]) > 0.9
    # Blocks that rest for most iterations still count, with their effects and their evidence.
    # The tests of the strongest block's signals sum to 35.
    assert manifest("results/meta", "ibmu")["results"]["log10_global_bf"] > 50
    certain = [row for row in read_rows("results/meta.ibmu.variants.tsv") if float(row["PIP"]) > 0.99]
    assert min(abs(float(row["BETA"])) / float(row["BETA_SD"]) for row in certain) > 4


def test_the_page_on_qtls():
    run_page("docs/qtl.md")
    causes = {(row["TRAIT"], row["VARIANTS"]) for row in read_rows("results/eqtl.simulate.truth.tsv")}
    found = {row["TRAIT"] for row in read_rows("results/eqtl.qtl.traits.tsv") if float(row["Q"]) <= 0.05}
    assert len(found & {trait for trait, _ in causes}) >= 0.88 * len(found) > 35
    sets = read_rows("results/eqtl.qtl.credible_sets.tsv")
    are_true = [any((row["TRAIT"], name) in causes for name in row["VARIANTS"].split(",")) for row in sets]
    assert sum(are_true) >= 0.9 * len(sets) > 30
    functional, decoy = (float(row["PIP"]) for row in read_rows("results/eqtl.qtl.alpha.tsv")[-2:])
    assert functional > 0.9 and decoy < 0.5
    assert float(read_rows("results/eqtl.qtl.distances.tsv")[0]["FOLD"]) > 30
    cli("report", "--out", "results/eqtl")
    assert Path("results/eqtl.report.qtl.traits.png").exists()


def test_the_page_on_colocalisation():
    run_page("docs/coloc.md")
    assert_the_shared_genes()
    assert Path("results/disease.report.coloc.locus.GENE41.png").exists()
    assert Path("results/disease.report.coloc.pairs.png").exists()


def test_the_page_on_plots():
    run_page("docs/plots.md")
    assert Path("results/gwas.report.bmu.locus.snp958.pdf").exists()
    assert "<td>GENE41" in Path("results/gwas.report.html").read_text()


def test_the_page_on_trials():
    run_page("docs/trials.md")
    *mains, product = (row["VARIANTS"] for row in read_rows("results/trial.simulate.truth.tsv"))
    sets = [row["VARIANTS"].split(",") for row in read_rows("results/trial.bmu.credible_sets.tsv")]
    causes = {*mains, product, f"{product}:treatment"}
    assert [len(causes.intersection(each)) for each in sets] == [1] * 4


def test_the_page_on_studies():
    run_page("docs/studies.md")
    causes = {row["VARIANTS"] for row in read_rows("results/trio.simulate.truth.tsv")}
    assert {row["VARIANTS"] for row in read_rows("results/trio.bmu.credible_sets.tsv")} == causes
    assert all(Path(f"results/trio.report.bmu.{name}.png").exists() for name in ("studies", "study_loci"))


def test_the_page_on_interactions():
    text = run_page("docs/interactions.md")
    rows = read_rows("results/example.synergy.interactions.tsv")
    (found,) = (row for row in rows if row["INDEPENDENT"] == "1")
    (pair,) = (row["VARIANTS"].split(",") for row in TRUTH if row["TYPE"] == "interaction")
    assert next(row["CLUMP"] for row in rows if [row["ID1"], row["ID2"]] == pair) == found["CLUMP"]
    assert " with ".join(pair) in text


def test_the_page_on_clusters():
    run_page("docs/clusters.md")
    assert manifest("results/parts", "synergy")["resources"]["merged_parts"] == 2


def test_the_python_page():
    code = "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL))
    script, *with_pandas_plink = code.partition("from pandas_plink")
    exec(script, names := {})
    assert Path("locus.pdf").exists() and Path("results/notebook.report.bmu.locus.snp528.png").exists()
    assert "<th>LOCUS</th>" in names["result"]._repr_html_()
    if find_spec("pandas_plink"):
        exec("".join(with_pandas_plink), names)


def test_no_other_page_has_commands_of_gwasel():
    def has_commands(page):
        scripts = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
        return any(re.search(r"^\s*gwasel ", script, re.MULTILINE) for script in filter(is_run, scripts))

    assert {page.name for page in PAGES if has_commands(page)} == set(TUTORIALS)


def test_editors_and_help_know_every_keyword():
    assert stub.PATH.read_text() == stub.stub(), "Run python -m tests.stub"
    assert inspect.signature(gwasel.ibmu).parameters["annot_sd"].default == 1.0
    assert "max_size: Most variants in a model." in gwasel.bmu.__doc__


def unreached_kernels():
    """Those that `compile` does not load, and that no loaded kernel calls. It needs a fresh process."""
    cli("compile")
    modules = [
        import_module(m.name) for m in walk_packages(gwasel.__path__, "gwasel.") if "__main__" not in m.name
    ]
    kernels = {each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)}
    waiting = [kernel for kernel in kernels if kernel.signatures]
    while waiting:
        kernels.discard(kernel := waiting.pop())
        scope, names = kernel.py_func.__globals__, kernel.py_func.__code__.co_names
        near = [scope.get(name) for name in names]
        near += [getattr(each, name, None) for each in near if inspect.ismodule(each) for name in names]
        waiting += [each for each in near if isinstance(each, Dispatcher) and each in kernels]
    return sorted(kernel.py_func.__qualname__ for kernel in kernels)


def test_compile_reaches_every_kernel_and_leaves_no_files():
    script = "from tests.test_manual import unreached_kernels; print(unreached_kernels())"
    found = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(ROOT)}
    )
    assert found.decode().strip() == "[]"
    assert {path.name for path in Path().iterdir()} == {"example_data", "configs"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], name


def test_every_flag_that_the_manual_names_exists():
    flags = {
        flag
        for command in main.commands.values()
        for option in command.params
        for flag in option.opts + option.secondary_opts
    }
    named = {
        flag
        for page in PAGES
        if page.name != "plink.md"
        for flag in re.findall(r"`(--[a-z0-9-]*[a-z0-9])[ `]", page.read_text())
    }
    assert len(named) > 50
    assert named - flags == {"--help"}
