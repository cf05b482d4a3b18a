"""Runs the manual's commands. `python -m tests.manual` renews the output and the figures that it shows.

A `text` block is an excerpt of what the `sh` block before it prints. It is found by the words with which it
starts, up to the first digit or the fourth word, and keeps its number of lines.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

_BLOCK = re.compile(r"```(sh|text)\n(.*?)```", re.DOTALL)
_END = "@@ end of block"
_FIGURES = {
    "results/gwas.report.bmu.locus.snp958.png": "locus.png",
    "results/disease.report.coloc.locus.GENE41.png": "coloc.png",
}
_FIGURE_WIDTH = 840


def link_inputs():
    """Make the working directory like a clone."""
    for name in ("example_data", "configs"):
        Path(name).symlink_to(ROOT / name)


def is_run(script):
    """Installs and benchmarks are not, nor is PLINK where it is absent."""
    lacks_plink = script.startswith("plink2") and not shutil.which("plink2")
    return not (lacks_plink or "pip install" in script or "benchmarks" in script)


def _start(line):
    return re.split(r"\d", " ".join(line.split()[:4]))[0]


def _excerpt(shown, printed):
    old, lines = shown.splitlines(), printed.splitlines()
    starts = [row for row, line in enumerate(lines) if _start(line) == _start(old[0])]
    assert starts, f"Nothing printed starts like: {old[0]}"
    return "".join(f"{line}\n" for line in lines[starts[0] : starts[0] + len(old)])


def run_page(page):
    """Run its commands in one shell, and return its text with their present output."""
    text = (ROOT / page).read_text()
    scripts = [body for kind, body in _BLOCK.findall(text) if kind == "sh"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-euc", "".join(f"{script * is_run(script)}echo {_END}\n" for script in scripts)],
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    outputs, printed = iter(done.stdout.split(_END)), ""

    def renewed(block):
        nonlocal printed
        if block[1] == "sh":
            printed = next(outputs)
            return block[0]
        return f"```text\n{_excerpt(block[2], printed)}```"

    return _BLOCK.sub(renewed, text)


def renew():
    from PIL import Image

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        link_inputs()
        for page in PAGES:
            if "```text" in page.read_text():
                page.write_text(run_page(page))
        for made, name in _FIGURES.items():
            image = Image.open(made).convert("RGB")
            image.thumbnail((_FIGURE_WIDTH, 2 * _FIGURE_WIDTH), Image.Resampling.LANCZOS)
            image.save(ROOT / "docs" / "figures" / name, optimize=True)


if __name__ == "__main__":
    renew()
