"""However a run is carried out, its tables are the same."""

import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster, Security

import gwasel
from gwasel.api.selection.analysis import Selection
from gwasel.core.errors import Interrupted
from gwasel.run.threads import Threads
from gwasel.selection.sampling import chains, informed
from gwasel.synergy import scan
from gwasel.synergy.search import job as search
from gwasel.synergy.search import tiling
from tests.helpers import cli, manifest, process, tables

JOBS = {
    "scan": ["synergy-scan", "--permutations", 2, "--seed", 1, "--chr", "1", "--top", 50],
    "streamed scan": ["synergy-scan", "--max-p", 0.002, "--chr", "1", "--background", "none"],
    "informed": ["ibmu", "--iterations", 300, "--seed", 1, "--first-entry"],
    "single-flip": ["bmu", "--iterations", 6000, "--seed", 1, "--sampler", "single-flip", "--chr", "1"],
}


def command(job, cohort, out):
    annot = ["--annot", f"{cohort}.simulate.annot.tsv"] * (JOBS[job][0] == "ibmu")
    return [*JOBS[job], "--bfile", cohort, "--covar", f"{cohort}.simulate.covar.tsv", *annot, "--out", out]


@pytest.fixture
def short_steps(monkeypatch):
    monkeypatch.setattr(chains, "_SECONDS_AT_A_TIME", 0)
    monkeypatch.setattr(informed, "_ROUND_NANOSECONDS", 3e6)
    monkeypatch.setattr(tiling, "_UNIT_CALLS", 1)
    monkeypatch.setattr(search, "RUN_LENGTH", 64)
    monkeypatch.setattr(scan, "_LEAST_REFITTED", 1)


@pytest.mark.parametrize("job", JOBS)
def test_threads_parts_and_replay(job, cohort, short_steps):
    cli(*command(job, cohort, "one"), "--threads", 1)
    cli(*command(job, cohort, "two"), "--threads", 2, "--memory", 4000)
    for part in (3, 1, 2):
        cli(*command(job, cohort, "split"), "--parallel", part, 3, "--threads", part)
    cli("merge", "--out", "split")
    cli(JOBS[job][0], "--config", next(Path().glob("two.*.manifest.json")), "--out", "again")
    assert tables("one") == tables("two") == tables("split") == tables("again")


@pytest.mark.parametrize("job", JOBS)
def test_stopped_and_resumed_at_random_moments(job, cohort, short_steps, monkeypatch):
    cli(*command(job, cohort, "whole"))
    rng, submit, left = np.random.default_rng(0), Threads.submit, [0]

    def until_stopped(*arguments):
        left[0] -= 1
        if left[0] == 0:
            raise Interrupted
        return submit(*arguments)

    monkeypatch.setattr(Threads, "submit", until_stopped)
    for _ in range(3):
        left[0] = rng.integers(2, 4)
        assert "--resume" in cli(*command(job, cohort, "pieces"), "--resume", "--threads", 1, status=75)
        assert {path.name.split(".", 2)[2] for path in Path().glob("pieces*")} == {
            "checkpoint.npz",
            "checkpoint.log",
        }
    assert "Resuming" in cli(*command(job, cohort, "pieces"), "--resume")
    assert tables("pieces") == tables("whole")
    assert not list(Path().glob("*checkpoint*"))


def test_the_warm_up_is_done_once(cohort, monkeypatch, short_steps):
    done, warm_up, submit = [], Selection.prepare, Threads.submit
    monkeypatch.setattr(Selection, "prepare", lambda *arguments: done.append(1) or warm_up(*arguments))
    with monkeypatch.context() as patch:
        patch.setattr(
            Threads,
            "submit",
            lambda self, job, state: self.stop() if state["done"] else submit(self, job, state),
        )
        cli(*command("informed", cohort, "r"), "--parallel", 1, 2, status=75)
    cli(*command("informed", cohort, "r"), "--parallel", 2, 2)
    Path("r.ibmu.warmup.npz").write_text("cut short")
    cli(*command("informed", cohort, "r"), "--parallel", 1, 2, "--resume")
    cli("merge", "--out", "r")
    assert (len(done), list(Path().glob("*warmup*"))) == (1, [])
    for seed in (2, 3):  # another run's is never taken
        cli("bmu", "--bfile", cohort, "--iterations", 20, "--seed", seed, "--parallel", 1, 2, "--out", "r")
    assert len(done) == 3


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def test_real_signals_with_a_drawn_seed(cohort):
    run = ["bmu", "--bfile", cohort, "--chr", "1-5", "--tolerance", 0.0005]
    run += ["--max-iterations", 6000, "--allow-unconverged"]  # long enough to be stopped four times
    checkpoint = Path("r.bmu.checkpoint.npz")
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
        before = checkpoint.stat().st_mtime_ns if checkpoint.exists() else 0
        with process(*run, "--out", "r", "--resume", "--checkpoint-seconds", 0, "--threads", 1) as child:
            wait_for(lambda before=before: checkpoint.exists() and checkpoint.stat().st_mtime_ns > before)
            child.send_signal(number)
            assert child.wait(60) == (-9 if number == signal.SIGKILL else 75), child.stderr.read()
        assert not Path("r.bmu.manifest.json").exists()
    cli(*run, "--out", "r", "--resume")
    cli(*run, "--out", "whole", "--seed", manifest("r", "bmu")["parameters"]["seed"])
    assert tables("r") == tables("whole")


@pytest.mark.parametrize("job", ["streamed scan", "informed"])
def test_dask_with_a_worker_killed_mid_run(job, cohort):
    cli(*command(job, cohort, "here"))
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        pids = client.run(os.getpid)
        with process(*command(job, cohort, "there"), "--scheduler", cluster.scheduler_address) as child:
            busy = wait_for(lambda: [worker for worker, tasks in client.processing().items() if tasks])
            os.kill(pids[busy[0]], signal.SIGKILL)
            assert child.wait(240) == 0, child.stderr.read()
    assert tables("there") == tables("here")


def test_a_local_cluster_with_tls(small):
    security = Security.temporary()
    Path("cert").write_text(security.tls_ca_file)
    Path("key").write_text(security.tls_client_key)
    tls = ["--tls-ca-file", "cert", "--tls-cert", "cert", "--tls-key", "key"]
    with process(
        "synergy-scan", "--bfile", "small", "--scheduler", "local", "--threads", 1, *tls, "--out", "there"
    ) as child:
        assert "tls://127.0.0.1" in child.stderr.read()
    cli("synergy-scan", "--bfile", "small", "--out", "here")
    assert tables("there") == tables("here")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda run: Path("r.synergy.part2.state.npz").unlink(), "Missing 1 of 3 parts: r.synergy.part2"),
        (
            lambda run: shutil.copy("r.synergy.part1.state.npz", "r.synergy.part2.state.npz"),
            "part2.state.npz holds part 1",
        ),
        (lambda run: os.truncate("r.synergy.part2.state.npz", 300), "part2.state.npz is truncated"),
        (lambda run: run(1, 3, maf=0.01), "part1.state.npz does not belong .* --maf"),
        (lambda run: run(2, 4), "part2.state.npz is one of 4"),
        (
            lambda run: Path("small.fam").write_text(Path("small.fam").read_text() + "\n"),
            "differ in .*small.fam",
        ),
    ],
)
def test_merge_refuses_by_name(small, spoil, message):
    def run(*part, **options):
        gwasel.synergy_scan("small", parallel=part, out="r", **options)

    for part in (1, 2, 3):
        run(part, 3)
    spoil(run)
    with pytest.raises(gwasel.InputError, match=message):
        gwasel.merge("r")


def test_a_checkpoint_of_other_inputs_is_refused(small, monkeypatch):
    run = ("synergy-scan", "--bfile", "small", "--out", "r", "--resume")
    with monkeypatch.context() as patch:
        patch.setattr(Threads, "submit", lambda self, *_: self.stop())
        cli(*run, status=75)
    assert "differ in --top" in cli(*run, "--top", 3, status=2)
    Path("small.bim").write_text(Path("small.bim").read_text().replace("rs1", "rs0"))
    assert "r.synergy.checkpoint.npz does not belong with this run: they differ in small.bim" in cli(
        *run, status=2
    )


def test_old_parts_never_replace_a_later_run(small):
    run = ("synergy-scan", "--bfile", "small", "--out", "r")
    cli(*run, "--parallel", 1, 1, "--top", 3)
    cli("merge", "--out", "r")
    cli("merge", "--out", "r")
    cli(*run)
    later = tables("r")
    assert "from a later run" in cli("merge", "--out", "r", status=2)
    assert tables("r") == later
