"""Advances strands on Dask workers. Each worker reads the inputs and plans the job for itself."""

import logging
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from threading import Lock
from typing import Any

from gwasel.core.errors import InputError, Interrupted, counted
from gwasel.core.job import OUTPUT, Job, Shelve, State, unfinished
from gwasel.io.files import Inputs
from gwasel.io.stored.manifest import parse_toml
from gwasel.io.stored.states import shelved
from gwasel.options.shared import AnalysisOptions
from gwasel.run.tls import separate_failures

log = logging.getLogger(__name__)

_TASK_SECONDS = 4.0
_QUEUE_SECONDS = 10  # between questions to Slurm, while there is no worker
_NO_WEB_PAGES = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_LOST = "The connection to Dask's scheduler was lost."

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

    @contextmanager
    def _connection(self) -> Iterator[None]:
        """Dask fails in many ways without its scheduler. Its state tells those from faults of ours."""
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise Interrupted(_LOST) from error
            raise

    @property
    def count(self) -> int:
        if time.monotonic() - self._counted > 2:
            with self._connection():
                self._count = sum(self._client.nthreads().values()) + 1
            self._counted = time.monotonic()
        return self._count

    def check(self) -> None:
        if self._client.status != "running":
            raise Interrupted(_LOST)
        if self.count > 1 or not hasattr(self._client.cluster, "job_script"):
            self._staffed = time.monotonic()
        elif time.monotonic() - self._staffed > _QUEUE_SECONDS:
            _require_queued_jobs(self._client.cluster)
            self._staffed = time.monotonic()

    def _result(self, task: Any) -> State:
        from distributed import KilledWorker

        with self._connection():
            if (error := task.exception()) is None:
                return task.result()
        if isinstance(error, KilledWorker):
            raise Interrupted("One task lost several workers in turn: they may lack memory or walltime.")
        raise error

    def submit(self, job: Job[Any], state: State) -> Future[State]:
        outcome: Future[State] = Future()

        def finish(task: Any) -> None:
            try:
                outcome.set_result(state | shelved(self._result(task), self._shelf))
            except BaseException as error:
                outcome.set_exception(error)
            self._tasks.discard(task)

        live = {name: value for name, value in state.items() if not name.startswith(OUTPUT)}
        with self._connection():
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
    site = dask.config.get(f"jobqueue.{settings.get('config_name', 'slurm')}", {})

    def taken(name: str) -> Any:
        """The profile's, or else the site's, which dask-jobqueue ignores once it is passed any."""
        return settings.pop(name, dask.config.get(name, None, config=site))

    interface, folder = taken("interface"), taken("shared_temp_directory")
    scheduler, extra = dict(taken("scheduler_options") or {}), list(taken("worker_extra_args") or [])
    flags = {str(word).split("=")[0] for words in extra for word in str(words).split()}
    if (
        not interface
        and not scheduler.keys() & {"host", "interface"}
        and not flags & {"--host", "--interface"}
    ):
        scheduler["host"] = "127.0.0.1"  # nothing then listens beyond this machine
        extra += ["--host", "127.0.0.1"]
    settings |= {
        "interface": interface,
        "shared_temp_directory": folder or ".",  # whence the workers read temporary keys
        "scheduler_options": scheduler if "dashboard_address" in scheduler else _NO_WEB_PAGES | scheduler,
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", "127.0.0.1:0", *extra],
    }
    try:
        cluster = SLURMCluster(**settings, security=security)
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
        site = Security()
        roles = map(site.get_tls_config_for_role, ("client", "scheduler", "worker"))
        return site if all(role["ca_file"] and role["cert"] for role in roles) else None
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
    with separate_failures(), ExitStack() as stack:
        if address == "local":
            address = stack.enter_context(_local_cluster(threads, security or True))
        elif address.endswith(".toml"):
            address = _slurm_cluster(address, security or True, stack)
        try:
            client = stack.enter_context(
                Client(address, security=getattr(address, "security", security), set_as_default=False)
            )
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise InputError(f"--scheduler {options.scheduler}: cannot connect: {error}") from None
        log.info(
            f"Connected to Dask at {client.scheduler.address}, with"
            f" {counted(len(client.nthreads()), 'worker')} so far."
        )
        yield client
