"""What every command needs around its work: threads, the log, its files and its manifest."""

import logging
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
from threadpoolctl import threadpool_limits

from gwasel.api.result import Result
from gwasel.core.errors import InputError
from gwasel.core.jit import instruction_set
from gwasel.core.messages import log_line
from gwasel.core.signals import on_stop
from gwasel.core.version import VERSION
from gwasel.io.files import Inputs
from gwasel.io.stored.factors import write_parquet
from gwasel.io.stored.manifest import make_manifest, write_manifest
from gwasel.io.stored.outputs import MANIFEST, Outputs
from gwasel.io.stored.tsv import write_tsv
from gwasel.options.shared import RunOptions
from gwasel.run import resources
from gwasel.run.threads import NoProgress, Progress, Threads

log = logging.getLogger("gwasel")


@dataclass(frozen=True)
class Frontend:
    """Who is asking. The command line shows progress, and has no use for tables in memory."""

    progress: Progress = field(default_factory=NoProgress)
    keeps_tables: bool = True


class _Transcript(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(log_line(record))

    def text(self) -> str:
        return "".join(line + "\n" for line in self.lines)


class Session:
    """One command's inputs, threads and memory, and its results until they are published."""

    def __init__(self, options: RunOptions, frontend: Frontend, outputs: Outputs | None) -> None:
        self.outputs, self._frontend = outputs, frontend
        self.threads = Threads(options.threads or resources.allotted_threads(), frontend.progress)
        self.memory = options.memory or resources.allotted_memory()
        self.inputs = Inputs(outputs.paths.values() if outputs else (), self.memory)
        self.merged_parts = 0
        self.transcript = _Transcript()
        self._tables: dict[str, pa.Table] = {}
        self._wall_start = time.monotonic()
        self._cpu_start = time.process_time()
        # In someone else's process, what was there before is not this run's.
        self._borrowed = resources.resident_memory() if frontend.keeps_tables else 0.0

    def fit_memory(self, shared: float, each: float) -> float:
        """Use no more threads than the memory holds, given the bytes still needed; returns the MiB."""
        resources.return_free_memory()
        shared_mib = resources.resident_memory() - self._borrowed + shared / resources.MIB
        count = resources.threads_that_fit(self.threads.count, self.memory, shared_mib, each / resources.MIB)
        if count < self.threads.count:
            log.info(f"Using {count} of {self.threads.count} threads, to stay within {self.memory:,} MiB.")
            self.threads.shrink(count)
        return shared_mib + count * each / resources.MIB

    def put(self, name: str, table: pa.Table | Iterable[pa.Table]) -> None:
        """Add a table, which may come in pieces, to the result."""
        pieces = self._kept(name, [table] if isinstance(table, pa.Table) else table)
        if self.outputs:
            write_tsv(self.outputs.stage(f"{name}.tsv"), pieces)

    def store(self, name: str, pieces: Iterable[pa.Table]) -> None:
        """The same for a table that is for a later command to read."""
        pieces = self._kept(name, pieces)
        if self.outputs:
            write_parquet(self.outputs.stage(f"{name}.parquet"), pieces)

    def _kept(self, name: str, pieces: Iterable[pa.Table]) -> Iterable[pa.Table]:
        if self._frontend.keeps_tables or not self.outputs:
            pieces = list(pieces)
            self._tables[name] = pa.concat_tables(pieces)
        return pieces

    def finish(self, options: RunOptions, status: str = "complete", **sections: Any) -> Result:
        """Publish everything. `sections` are the manifest's resolved, data, results and diagnostics."""
        wall, cpu = time.monotonic() - self._wall_start, time.process_time() - self._cpu_start
        if self.outputs:
            log.info(f"Wrote {self.outputs.stem}.* in {wall:,.1f} s.")
            self.outputs.stage("log").write_text(self.transcript.text(), "utf-8")
        used = {
            "wall_seconds": round(wall, 3),
            "cpu_seconds": round(cpu, 3),
            "peak_memory_mib": round(resources.peak_memory()),
            "kernel": instruction_set(),
            "merged_parts": self.merged_parts,
        }
        manifest = make_manifest(
            replace(options, threads=self.threads.count, memory=self.memory),
            status,
            inputs=self.inputs.records(),
            outputs=self.outputs.records() if self.outputs else [],
            **({"resolved": {}, "data": {}, "results": {}, "diagnostics": {}} | sections),
            resources=used,
        )
        if self.outputs:
            write_manifest(self.outputs.stage(MANIFEST), manifest)
            self.outputs.publish()
        return Result(self._tables, manifest)


def seeded[Chosen: RunOptions](options: Chosen) -> Chosen:
    return options if options.seed is not None else replace(options, seed=secrets.randbelow(10**9))


def stem_of(options: RunOptions) -> str:
    """What the names of a run's files begin with."""
    assert options.out is not None
    if os.path.basename(options.out) in ("", ".", ".."):
        raise InputError(
            f"--out {options.out} is a folder: add a name for the files, as in"
            f" {os.path.join(options.out, 'study')}."
        )
    stem = f"{options.out}.{options.kind}"
    if parallel := getattr(options, "parallel", None):
        part, _ = parallel
        return f"{stem}.part{part}"
    return stem


@contextmanager
def open_session(
    options: RunOptions, frontend: Frontend, names: Iterable[str], others: dict[str, Path] | None = None
) -> Iterator[Session]:
    """`names` are all that the command may write after its stem, and `others` any further files."""
    with ExitStack() as stack:
        outputs = None
        if options.out is not None and not getattr(options, "dry_run", False):
            stem = stem_of(options)
            paths = {name: Path(f"{stem}.{name}") for name in (*names, "log", MANIFEST)} | (others or {})
            outputs = stack.enter_context(Outputs(stem, paths).claimed())
        session = Session(options, frontend, outputs)
        stack.callback(session.threads.close)
        stack.enter_context(threadpool_limits(1))  # the threads are ours, and sums must not depend on them
        if outputs:
            stack.enter_context(on_stop(session.threads.stop))
            stack.callback(log.removeHandler, session.transcript)
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.INFO)
            log.addHandler(session.transcript)
        threads = "threads" if session.threads.count > 1 else "thread"
        log.info(f"gwasel {VERSION} {options.command}, on {session.threads.count} {threads}.")
        yield session
