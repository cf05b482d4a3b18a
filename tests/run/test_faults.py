"""Faults of clusters and machines end in a result, or in a checkpoint and a reason."""

import errno
import os
import resource
import signal
import socket
import ssl
import struct
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import dask
import pytest
from distributed import LocalCluster, Security

from gwasel.api import analysis
from gwasel.commands import terminal
from gwasel.options.synergy import ScanOptions
from gwasel.run import cluster, identity, tls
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


def test_a_failed_write_leaves_other_tls_connections_working():
    keys = Security.temporary()
    server, client = (keys.get_listen_args("scheduler"), keys.get_connection_args("client"))

    def connected(stack):
        with socket.create_server(("127.0.0.1", 0)) as door, ThreadPoolExecutor(1) as pool:
            far = pool.submit(client["ssl_context"].wrap_socket, socket.create_connection(door.getsockname()))
            near = server["ssl_context"].wrap_socket(door.accept()[0], server_side=True)
            return stack.enter_context(near), stack.enter_context(far.result())

    with tls.separate_failures(), ExitStack() as stack:
        (broken, gone), (sound, _) = connected(stack), connected(stack)
        gone.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        gone.close()
        with pytest.raises(OSError):
            while True:
                broken.send(b"x")
        sound.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            sound.recv(1)


def test_a_lost_scheduler_leaves_a_checkpoint(small):
    quick = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with ExitStack() as stack:
        with LocalCluster(n_workers=0, **local) as there:
            command = (*SCAN, "--scheduler", there.scheduler_address, "--out", "r")
            child = stack.enter_context(process(*command, env=os.environ | quick))
            stack.callback(child.kill)
            while not there.scheduler.tasks and child.poll() is None:
                time.sleep(0.05)
        printed = child.communicate(timeout=100)[1]
    assert child.returncode == 75 and "scheduler was lost" in printed.splitlines()[-1]
    assert "Resuming" in cli(*SCAN, "--out", "r", "--resume")
    cli(*SCAN, "--out", "here")
    assert tables("r") == tables("here")


def test_a_sites_dask_settings_are_kept(slurm):
    slurm("")
    Path("slurm.toml").write_text('jobs = 0\ncores = 1\nmemory = "2GB"\n')
    Path("keys").mkdir()
    site = {
        "jobqueue.slurm.worker-extra-args": ["--lifetime", "55m"],
        "jobqueue.slurm.scheduler-options": {"idle_timeout": "1234s"},
        "jobqueue.slurm.shared-temp-directory": "keys",
    }
    with dask.config.set(site), ExitStack() as stack:
        made = cluster._slurm_cluster("slurm.toml", True, stack)
        assert "--lifetime 55m" in made.job_script() and "--tls-key keys/" in made.job_script()
        assert made.scheduler.idle_timeout == 1234 and made.scheduler_address.startswith("tls://127.0.0.1")
    roles = {f"distributed.comm.tls.{role}.cert": "site.pem" for role in ("client", "scheduler", "worker")}
    with dask.config.set(roles | {"distributed.comm.tls.ca-file": "authority.pem"}):
        assert cluster._security(ScanOptions()).tls_ca_file == "authority.pem"


def test_numba_without_its_compiler_is_refused(small):
    with process(*SCAN, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}) as child:
        assert "NUMBA_DISABLE_JIT is set" in child.stderr.read()
    assert child.returncode == 2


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
