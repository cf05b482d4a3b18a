"""Faults of clusters and machines end in a result, or in a checkpoint and a reason."""

import errno
import os
import resource
import signal
import sys
from pathlib import Path

import pytest

from gwasel.api import analysis
from gwasel.commands import terminal
from gwasel.run import cluster, identity
from tests.helpers import cli, process, tables

SCAN = ("synergy-scan", "--bfile", "small", "--threads", 1)


@pytest.fixture
def slurm(monkeypatch):
    """Makes a stand-in for Slurm's commands from the body of its sbatch. Its queue is always empty."""

    def install(sbatch):
        Path("bin").mkdir()
        sbatch = f'[ "$1" = --test-only ] && exit\n{sbatch}'
        for name, body in {"sbatch": sbatch, "squeue": "", "scancel": "kill $1 || true"}.items():
            Path("bin", name).write_text(f"#!/usr/bin/env bash\n{body}\n")
            Path("bin", name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")
        Path("slurm.toml").write_text('jobs = 1\ncores = 1\nprocesses = 1\nmemory = "2GB"\n')

    return install


@pytest.mark.parametrize(
    ("sbatch", "reason"), [("exit 1", "accepted none"), ("echo Submitted batch job 4999999", "walltime")]
)
def test_slurm_without_workers_stops_with_a_checkpoint_and_a_log(small, slurm, monkeypatch, sbatch, reason):
    slurm(sbatch)
    monkeypatch.setattr(cluster, "_QUEUE_SECONDS", 1)
    assert reason in cli(*SCAN, "--scheduler", "slurm.toml", "--out", "r", status=75)
    assert reason in Path("r.synergy.checkpoint.log").read_text()
    assert "Resuming" in cli(*SCAN, "--out", "r", "--resume")
    assert not list(Path().glob("*checkpoint*"))


def test_a_profile_that_slurm_rejects_is_refused_with_its_reason(small, slurm):
    slurm("")
    Path("bin/sbatch").write_text("#!/usr/bin/env bash\necho invalid partition >&2; exit 1\n")
    assert "invalid partition" in cli(*SCAN, "--scheduler", "slurm.toml", status=2)


@pytest.mark.parametrize("scheduler", ["local", "slurm.toml"])
def test_clusters_that_we_start_have_tls(small, slurm, scheduler):
    slurm('cp "$1" job; sed -i "\\$s/^/exec /" job; bash job > job.log 2>&1 & echo Submitted batch job $!')
    Path("bin/squeue").write_text("#!/usr/bin/env bash\necho 1\n")
    site = {"DASK_JOBQUEUE__SLURM__INTERFACE": "lo"}
    with process(*SCAN, "--scheduler", scheduler, "--out", "there", env=os.environ | site) as child:
        try:
            assert "tls://127.0.0.1" in child.communicate(timeout=200)[1]
        finally:
            child.terminate()
    cli(*SCAN, "--out", "here")
    assert tables("there") == tables("here")


def test_parts_of_unlike_versions_are_not_merged(small, monkeypatch):
    cli(*SCAN, "--parallel", 1, 2)
    monkeypatch.setattr(identity, "VERSION", "9.9")
    cli(*SCAN, "--parallel", 2, 2)
    assert "Use one version" in cli("merge", "--out", "gwasel", status=2)


def test_a_run_outlives_a_failed_checkpoint_and_shows_its_progress(small, monkeypatch):
    write = analysis.write_states
    monkeypatch.setattr(analysis, "write_states", lambda _, *rest: write(Path("/dev/full"), *rest))
    monkeypatch.setattr(terminal, "_REPORT_SECONDS", 0)
    printed = cli(*SCAN, "--checkpoint-seconds", 0)
    assert f"{os.strerror(errno.ENOSPC)}. Carrying on" in printed and "Scanning: 0%." in printed


def test_too_little_address_space_is_refused(small):
    with process(
        *SCAN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (500_000 << 10,) * 2)
    ) as child:
        try:
            assert "ulimit -v" in child.communicate(timeout=60)[1]
        finally:
            child.send_signal(signal.SIGKILL)


@pytest.mark.parametrize("fault", ["no flock", "no AVX"])
def test_the_first_compile_on_odd_machines(fault):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(
        f"import fcntl\ndef refuse(*_): raise OSError({errno.ENOSYS}, 'no')\nfcntl.flock = refuse\n"
    )
    paths = os.pathsep.join(["site", *sys.path])
    change = {"PYTHONPATH": paths} if fault == "no flock" else {"NUMBA_ENABLE_AVX": "0"}
    command = ("simulate", "--samples", 20, "--variants", 20, "--seed", 1)
    with process(*command, env=os.environ | {"GWASEL_CACHE": "cache"} | change) as child:
        message = child.stderr.read()
    assert child.returncode == 0, message
    assert list(Path("cache").rglob("*.nbc"))
