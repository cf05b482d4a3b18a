"""Advances strands on Dask workers. Each worker reads the inputs and plans the job for itself."""

import logging
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock
from typing import Any

from gwasel.core.errors import InputError, Interrupted
from gwasel.core.job import OUTPUT, Job, Shelve, State, unfinished
from gwasel.io.files import Inputs
from gwasel.io.stored.manifest import parse_toml
from gwasel.io.stored.states import shelved
from gwasel.options.shared import AnalysisOptions

log = logging.getLogger(__name__)

_TASK_SECONDS = 4.0
_CONNECT_SECONDS = 20
_QUEUE_SECONDS = 10  # between questions to Slurm, while there is no worker
_NO_WEB_PAGES = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}

_planned: dict[str, Job[Any]] = {}
_planning = Lock()


def _advance(key: str, plan: Callable[[], Job[Any]], state: State) -> State:
    with _planning:
        if key not in _planned:
            _planned.clear()
            _planned[key] = plan()
        job = _planned[key]
    deadline = time.monotonic() + _TASK_SECONDS
    state = job.advance(state)
    while unfinished(state) and time.monotonic() < deadline:
        state = job.advance(state)
    return state


class Cluster:
    """Dask reruns the task of a lost worker, and a task is a pure function of its state."""

    def __init__(self, client: Any, key: str, plan: Callable[[], Job[Any]], shelf: Shelve) -> None:
        self._client, self._key, self._plan, self._shelf = client, key, plan, shelf
        self._count, self._counted = 1, -float("inf")
        self._staffed = time.monotonic()
        self._tasks: set[Any] = set()  # Dask cancels a task that nothing refers to

    @property
    def count(self) -> int:
        if time.monotonic() - self._counted > 2:
            self._count = sum(self._client.nthreads().values()) + 1
            self._counted = time.monotonic()
        return self._count

    def check(self) -> None:
        if self.count > 1 or not hasattr(self._client.cluster, "job_script"):
            self._staffed = time.monotonic()
        elif time.monotonic() - self._staffed > _QUEUE_SECONDS:
            _require_queued_jobs(self._client.cluster)
            self._staffed = time.monotonic()

    def submit(self, job: Job[Any], state: State) -> Future[State]:
        outcome: Future[State] = Future()

        def finish(task: Any) -> None:
            try:
                outcome.set_result(state | shelved(task.result(), self._shelf))
            except BaseException as error:
                outcome.set_exception(error)
            self._tasks.discard(task)

        live = {name: value for name, value in state.items() if not name.startswith(OUTPUT)}
        task = self._client.submit(_advance, self._key, self._plan, live, pure=False)
        self._tasks.add(task)
        task.add_done_callback(finish)
        return outcome


def _require_queued_jobs(cluster: Any) -> None:
    jobs = [job.job_id for job in list(cluster.workers.values()) if job.job_id]
    if not jobs:
        raise Interrupted(
            "Slurm accepted none of the workers' jobs: check the profile's queue, account and limits."
        )
    with suppress(OSError, subprocess.TimeoutExpired):  # a busy controller is asked again
        command = ["squeue", "--noheader", "--format=%i", f"--jobs={','.join(jobs)}"]
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60)
        if not answer.stdout.strip() and (not answer.returncode or "Invalid job id" in answer.stderr):
            raise Interrupted(
                "The workers' Slurm jobs have all ended: they reached their walltime, or failed."
            )


def _slurm_cluster(path: str, security: Any, stack: ExitStack) -> Any:
    import dask
    from dask_jobqueue import SLURMCluster

    settings = parse_toml(path, Inputs().text(path))
    jobs = settings.pop("jobs", 1)
    interface = settings.get("interface")
    interface = interface or dask.config.get("jobqueue.slurm.interface", None)
    settings.setdefault("shared_temp_directory", ".")  # whence the workers read temporary keys
    # Unless the profile names an interface, nothing listens beyond this machine.
    scheduler: dict[str, Any] = dict(_NO_WEB_PAGES)
    extra = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    if not interface:
        scheduler["host"] = "127.0.0.1"
        extra += ["--host", "127.0.0.1"]
    scheduler = scheduler | settings.pop("scheduler_options", {})
    extra += settings.pop("worker_extra_args", [])
    try:
        cluster = SLURMCluster(
            **settings, scheduler_options=scheduler, worker_extra_args=extra, security=security
        )
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is not a usable Slurm profile: {error}") from None
    stack.callback(_close, cluster)
    trial = subprocess.run(
        ["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True
    )
    if trial.returncode:
        raise InputError(f"{path}: Slurm rejects this profile: {trial.stderr.strip()}")
    cluster.scale(jobs=jobs)
    return cluster


def _close(cluster: Any) -> None:
    with suppress(RuntimeError, AssertionError):  # over a job that Slurm rejected, which has been reported
        cluster.close()


def _local_cluster(workers: int, security: Any) -> Any:
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        memory_limit=0,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs=dict(_NO_WEB_PAGES),
        security=security,
        silence_logs=logging.CRITICAL,
    )


def _security(options: AnalysisOptions) -> Any:
    from distributed import Security

    if not options.tls_ca_file:
        return None
    files: dict[str, str | None] = {}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": options.tls_cert, f"tls_{role}_key": options.tls_key}
    return Security(require_encryption=True, tls_ca_file=options.tls_ca_file, **files)


@contextmanager
def connect(options: AnalysisOptions, threads: int) -> Iterator[Any]:
    """A Dask client for `--scheduler`. A cluster that we start has TLS, with temporary keys by default."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: install gwasel with its `dask` extra.") from None
    address: Any = options.scheduler
    security = _security(options)
    with ExitStack() as stack:
        if address == "local":
            address = stack.enter_context(_local_cluster(threads, security or True))
        elif address.endswith(".toml"):
            address = _slurm_cluster(address, security or True, stack)
        try:
            client = stack.enter_context(
                Client(
                    address,
                    timeout=_CONNECT_SECONDS,
                    security=getattr(address, "security", security),
                    set_as_default=False,
                )
            )
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise InputError(f"--scheduler {options.scheduler}: cannot connect: {error}") from None
        log.info(
            f"Connected to Dask at {client.scheduler.address}, with {len(client.nthreads())} workers so far."
        )
        yield client
