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
from tests.helpers import ROOT, cli, manifest, read_rows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL))


@pytest.fixture(autouse=True)
def like_a_clone():
    for name in ("example_data", "configs"):
        Path(name).symlink_to(ROOT / name)


def shell(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["bash", "-euc", script], check=True, env=os.environ | {"PATH": path})


def test_the_readme():
    shell(re.sub(r"python3 -m venv .* && (?=gwasel)", "", blocks("README.md", "sh")))  # this is the install
    assert Path("results/example.report.html").exists()


def test_the_tutorial():
    shell(blocks("docs/tutorial.md", "sh"))
    *causal, pair = (row["VARIANTS"] for row in read_rows("example_data/example.simulate.truth.tsv"))
    sets = [set(row["VARIANTS"].split(",")) for row in read_rows("results/example.ibmu.credible_sets.tsv")]
    assert [len(found & set(causal)) for found in sets] == [1] * 4
    best = read_rows("results/example.synergy.interactions.tsv")[0]
    assert (f"{best['ID1']},{best['ID2']}", float(best["P_BONFERRONI"]) < 0.05) == (pair, True)


def test_the_python_page():
    script, *with_pandas_plink = blocks("docs/python.md", "python").partition("from pandas_plink")
    exec(script, names := {})
    assert Path("loci.pdf").exists() and Path("results/notebook.report.ibmu.loci.png").exists()
    assert "<th>LOCUS</th>" in names["result"]._repr_html_()
    if find_spec("pandas_plink"):
        exec("".join(with_pandas_plink), names)


def test_the_page_on_summary_statistics():
    shell(blocks("docs/summary-statistics.md", "sh"))
    causal = {row["VARIANTS"] for row in read_rows("results/meta.simulate.truth.tsv")}
    sets = [set(row["VARIANTS"].split(",")) for row in read_rows("results/meta.ibmu.credible_sets.tsv")]
    assert sum(bool(found & causal) for found in sets) >= 0.9 * len(sets) > 10
    assert float(read_rows("results/meta.ibmu.alpha.tsv")[1]["PIP"]) > 0.9
    # Blocks that rest for most iterations still count, with their effects and their evidence.
    assert manifest("results/meta", "ibmu")["results"]["log10_global_bf"] > 150
    certain = [row for row in read_rows("results/meta.ibmu.variants.tsv") if float(row["PIP"]) > 0.99]
    assert min(abs(float(row["BETA"])) / float(row["BETA_SD"]) for row in certain) > 4


def test_the_page_on_colocalisation():
    shell(blocks("docs/coloc.md", "sh"))
    shared = [row for row in read_rows("results/height.coloc.summary.tsv") if row["VERDICT"] == "shared"]
    assert [(row["SHARED_LEAD"], row["TRAIT2"], row["DIRECTION"]) for row in shared] == [
        ("snp901", "trait9", "same"),
        ("snp2234", "trait15", "opposite"),
        ("snp2245", "trait15", "opposite"),
    ]
    pairs = read_rows("results/height.coloc.pairs.tsv")
    assert max(float(row["H4"]) for row in pairs if row["TRAIT2"] == "trait10") < 0.01
    assert Path("results/height.report.coloc.pairs.png").exists()


def test_the_page_on_trials():
    shell(blocks("docs/trials.md", "sh"))
    assert [row["LEAD"] for row in read_rows("results/trial.bmu.loci.tsv")][3:] == ["snp1290:treatment"]


def test_the_page_on_qtls():
    shell(blocks("docs/qtl.md", "sh"))
    causes = {(row["TRAIT"], row["VARIANTS"]) for row in read_rows("results/eqtl.simulate.truth.tsv")}
    found = {row["TRAIT"] for row in read_rows("results/eqtl.qtl.traits.tsv") if float(row["Q"]) <= 0.05}
    assert len(found & {trait for trait, _ in causes}) >= 0.88 * len(found) > 35
    sets = read_rows("results/eqtl.qtl.credible_sets.tsv")
    are_true = [any((row["TRAIT"], name) in causes for name in row["VARIANTS"].split(",")) for row in sets]
    assert sum(are_true) >= 0.9 * len(sets) > 30
    functional, decoy = (float(row["PIP"]) for row in read_rows("results/eqtl.qtl.alpha.tsv")[-2:])
    assert functional > 0.9 and decoy < 0.5
    assert float(read_rows("results/eqtl.qtl.distances.tsv")[0]["FOLD"]) > 30
    assert Path("results/eqtl.report.qtl.traits.png").exists()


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
    links = re.findall(r"\]\(([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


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
