"""Nothing is half-written or lost, wherever and however gwasel runs."""

import errno
import hashlib
import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gwasel.io.stored.outputs import Outputs
from gwasel.run import resources
from tests.helpers import ROOT, cli, manifest, process, tables

RUN = ("synergy-scan", "--bfile", "small", "--out", "r")


def test_a_full_disk_leaves_the_earlier_run(small):
    cli(*RUN, "--top", 3)
    before, files = tables("r"), sorted(Path().iterdir())

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))

    with process(*RUN, preexec_fn=limit) as child:
        message = child.stderr.read()
    assert (child.returncode, "Traceback" in message) == (1, False)
    assert os.strerror(errno.EFBIG) in message
    assert (tables("r"), sorted(Path().iterdir())) == (before, files)


def test_death_at_any_rename_never_leaves_a_wrong_manifest(small, monkeypatch):
    replace = Path.replace
    for survived in range(6):
        cli(*RUN, "--top", 3)
        allowance = iter(range(survived))
        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", lambda *paths, left=allowance: (next(left), replace(*paths)))
            with pytest.raises((StopIteration, RuntimeError)):
                cli(*RUN)
        assert not Path("r.synergy.manifest.json").exists()
    cli(*RUN)
    for output in manifest("r", "synergy")["outputs"]:
        assert hashlib.sha256(Path(output["path"]).read_bytes()).hexdigest() == output["sha256"]


def test_two_runs_on_one_prefix(small):
    with Outputs("r.synergy", {}).claimed():
        assert "Another run" in cli(*RUN, status=2)
        cli("bmu", "--bfile", "small", "--out", "r")
    cli(*RUN)


def test_a_rerun_leaves_no_table_of_the_last_one(small):
    Path("genes").write_text("rs1 A\n")
    cli("bmu", "--bfile", "small", "--regions", "genes", "--out", "r")
    cli("bmu", "--bfile", "small", "--out", "r")
    assert ".bmu.regions.tsv" not in tables("r")


def test_simulate_never_replaces_a_real_fileset(small):
    assert "was not simulated" in cli("simulate", "--out", "small", status=2)
    cli("simulate", "--bfile", "small", "--causal", 1, "--out", "new")
    assert "would overwrite" in cli("simulate", "--bfile", "new", "--causal", 1, "--out", "new", status=2)


def simulations(count, **environment):
    options = {"env": {k: v for k, v in os.environ.items() if "CACHE" not in k} | environment}
    children = [
        process("simulate", "--samples", 20, "--variants", 20, "--seed", 1, "--out", f"s{n}", **options)
        for n in range(count)
    ]
    messages = [child.communicate()[1] for child in children]
    assert [child.returncode for child in children] == [0] * count, messages
    assert len({Path(f"s{n}.bed").read_bytes() for n in range(count)}) == 1
    return "".join(messages)


def test_jobs_that_start_together_share_a_cold_cache(tmp_path):
    assert "Compiling" in simulations(4, GWASEL_CACHE=str(tmp_path / "cache"))
    assert "Compiling" not in simulations(1, GWASEL_CACHE=str(tmp_path / "cache"))
    for index in (tmp_path / "cache").rglob("*.nbi"):
        index.write_bytes(index.read_bytes()[:40])
    assert "Compiling" in simulations(1, GWASEL_CACHE=str(tmp_path / "cache"))


def test_an_edit_in_another_package_recompiles_its_callers(tmp_path):
    shutil.copytree(ROOT / "gwasel", "gwasel")
    Path("gwasel/selection/model/low.py").write_text("VALUE = 1\n")
    Path("gwasel/synergy/middle.py").write_text("from gwasel.selection.model import low\nVALUE = low.VALUE\n")
    Path("gwasel/selection/sampling/high.py").write_text(
        "from gwasel.core.jit import kernel\nfrom gwasel.synergy.middle import (\n    VALUE,\n)\n"
        "@kernel\ndef value():\n    return VALUE\n"
    )
    command = [sys.executable, "-Bc", "from gwasel.selection.sampling.high import value; print(value())"]
    options = {"text": True, "env": os.environ | {"GWASEL_CACHE": str(tmp_path / "cache")}}
    assert subprocess.check_output(command, **options) == "1\n"
    Path("gwasel/selection/model/low.py").write_text("VALUE = 2\n")
    assert subprocess.check_output(command, **options) == "2\n"


def test_a_home_that_cannot_be_written(small, tmp_path):
    simulations(1, HOME=str(tmp_path / "small.bed"))


def test_the_allocation_sets_the_defaults(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "700")
    assert (resources.allotted_threads(), resources.allotted_memory()) == (1, 700)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK")
    groups = {"cpu.max": [["max", "100000"], ["50000", "100000"]], "memory.max": [["max"], [str(300 << 20)]]}
    monkeypatch.setattr(resources, "_cgroup_values", lambda _, name, *rest: groups.get(name, []))
    assert (resources.allotted_threads(), resources.allotted_memory()) == (1, 300)
    assert resources.threads_that_fit(8, 1000, 600, 150) == 2
