"""The one path of an analysis: read, plan, advance the strands, combine."""

import logging
import os
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from gwasel.api.result import Result
from gwasel.api.session import Frontend, Session, open_session, seeded, stem_of
from gwasel.core.errors import InputError, Interrupted
from gwasel.core.job import Job, Shelve, State, unfinished
from gwasel.io.cohort import Cohort
from gwasel.io.filters import Panel
from gwasel.io.sites.regions import Regions, no_regions, read_regions
from gwasel.io.stored.states import Shelf, read_header, read_states, write_states
from gwasel.options.shared import AnalysisOptions
from gwasel.run.driver import Backend, Work, drive
from gwasel.run.identity import PART_NAME, make_header, require_same, require_same_version
from gwasel.run.preparation import discard_preparation, prepared_once
from gwasel.run.resources import return_free_memory

log = logging.getLogger(__name__)


KERNEL_BYTES = 90 << 20
"""What compiling or loading the kernels adds to the process."""


class Analysis[Chosen: AnalysisOptions](ABC):
    """Making one reads and checks the inputs, and resolves `options`."""

    tables: ClassVar[tuple[str, ...]]
    stored: ClassVar[tuple[str, ...]] = ()  # its other files
    label: ClassVar[str]
    shares_preparation = False  # whether it is worth passing from one part to the others

    def __init__(self, options: Chosen, session: Session) -> None:
        self.session, self.workers, self.options = session, session.threads, options
        self.panel = self.load()
        if isinstance(self.panel, Cohort) and self.panel.times is None and "pheno_type" in options.declared():
            self.options = replace(
                options, pheno_type="quantitative" if self.panel.quantitative else "binary"
            )
        self.regions: Regions = no_regions(len(self.panel.variants))
        if options.regions:
            regions = read_regions(
                session.inputs, options.regions, self.panel.all_variants, options.window_kb
            )
            self.regions = regions.take(self.panel.rows)
            if not self.regions.names:
                raise InputError(f"{options.regions}: none of the analysed variants lies in a region.")
        self.resolved: dict[str, Any] = {}  # what each option that was left to the data became
        self.shelf: Shelve = Shelf(session.outputs.staging if session.outputs else None)

    @abstractmethod
    def load(self) -> Panel: ...

    @property
    @abstractmethod
    def uses_seed(self) -> bool: ...

    @abstractmethod
    def forecast(self) -> dict[str, Any]:
        """Log the size of the job, and refuse it if it cannot be done."""

    def prepare(self) -> State:
        """Costly work that all strands share. It is done once, and stored with them."""
        return {}

    def upgraded(self, state: State) -> State:
        """A strand of any released format, in the present one. The job has been planned."""
        return state

    @abstractmethod
    def plan(self, prepared: State) -> Job[Any] | None:
        """The long part of the work, if there is one."""

    @property
    def work(self) -> Work | None:
        """None for a job whose length is not known, as when chains run until they converge."""
        return None

    @abstractmethod
    def conclude(self, combined: Any) -> Result:
        """Publish what the job found."""

    def header(self) -> dict[str, Any]:
        return make_header(self.options, self.session.inputs.records(), self.uses_seed)


def _plan_on_worker(
    kind: type[Analysis[Any]], options: AnalysisOptions, header: dict[str, Any], prepared: State
) -> Job[Any]:
    threadpool_limits(1)
    alone = type(options).parse(header["parameters"] | {"threads": 1, "memory": None})
    analysis = kind(alone, Session(alone, Frontend(), None))
    host, theirs = Path(os.uname().nodename), analysis.header()
    require_same_version(host, theirs, header, "this run")
    require_same(host, theirs, header, "this run", "Workers must see the same files.")
    analysis.shelf = np.asarray  # the client does the shelving
    job = analysis.plan(prepared)
    assert job is not None
    return job


def _backend(analysis: Analysis[Any], header: dict[str, Any], prepared: State, stack: ExitStack) -> Backend:
    options, session = analysis.options, analysis.session
    if not options.scheduler:
        return session.threads
    from gwasel.run.cluster import Cluster, connect

    client = stack.enter_context(connect(options, session.threads.count))
    plan = partial(_plan_on_worker, type(analysis), options, header, prepared)
    return Cluster(client, repr(header), plan, analysis.shelf)


def _resume(analysis: Analysis[Any], checkpoint: Path, stored: dict[str, Any]) -> tuple[list[State], State]:
    header = analysis.header()
    require_same(checkpoint, stored, header, "this run", "Restore them, or start afresh without --resume.")
    if stored["part"] != header["part"]:
        raise InputError(f"{checkpoint} is from another --parallel split. Start afresh without --resume.")
    found = read_states(checkpoint, analysis.shelf)
    log.info(f"Resuming from {checkpoint}.")
    return found


def _carry_out(analysis: Analysis[Any], checkpoint: Path | None, resumed: dict[str, Any] | None) -> Result:
    options = analysis.options
    session = analysis.session
    header = analysis.header()
    states, prepared = _resume(analysis, checkpoint, resumed) if resumed and checkpoint else ([], {})
    header["adopted"] = resumed and resumed.get("adopted")

    def save() -> None:
        if checkpoint and session.outputs:
            staged = session.outputs.staging / checkpoint.name
            write_states(staged, header, states, prepared)
            session.outputs.replace_now(staged, checkpoint)

    def save_if_able() -> None:
        try:
            save()
        except OSError as error:
            log.warning(f"Cannot write {checkpoint}: {error.strerror or error}. Carrying on without it.")

    try:
        if not prepared and not states:
            shared = options.parallel and analysis.shares_preparation
            prepared = prepared_once(options, header, analysis.prepare) if shared else analysis.prepare()
        if job := analysis.plan(prepared):
            part, parts = options.parallel or (1, 1)
            states = list(map(analysis.upgraded, states)) or job.plan()[part - 1 :: parts]
            save_every = options.checkpoint_seconds
            return_free_memory()  # other threads could not reuse what planning freed
            with ExitStack() as stack:
                backend = _backend(analysis, header, prepared, stack)
                while True:
                    label, work = analysis.label, analysis.work
                    drive(job, states, backend, session.threads, label, save_if_able, save_every, work)
                    if options.parallel:  # a review needs every strand, and a part has only some
                        break
                    states = job.review(states)
                    if not any(map(unfinished, states)):
                        break
        if options.parallel and session.outputs:
            write_states(session.outputs.stage(PART_NAME), header, states, prepared)
            return session.finish(options, data=analysis.panel.counts)
        combined = job.combine(states) if job else None
        del job  # and with it the columns that it kept at hand
        return_free_memory()
        return analysis.conclude(combined)
    except Interrupted as stop:
        if not checkpoint:
            raise
        if states or not checkpoint.exists():
            save()
        message = f"{stop} Stopped with a checkpoint in {checkpoint}. Add --resume to continue.".strip()
        checkpoint.with_suffix(".log").write_text(session.transcript.text() + message + "\n", "utf-8")
        raise Interrupted(message) from None


def _file_names(kind: type[Analysis[Any]], options: AnalysisOptions) -> list[str]:
    return [PART_NAME] if options.parallel else [*(f"{name}.tsv" for name in kind.tables), *kind.stored]


def analyse(kind: type[Analysis[Any]], options: AnalysisOptions, frontend: Frontend) -> Result:
    checkpoint = Path(f"{stem_of(options)}.checkpoint.npz") if options.out else None
    with open_session(options, frontend, _file_names(kind, options)) as session:
        resumed = read_header(checkpoint) if options.resume and checkpoint and checkpoint.exists() else None
        if resumed and options.seed is None:
            options = replace(options, seed=resumed["parameters"]["seed"])
        if resumed and (former := resumed.get("adopted")):  # the defaults of the release that began it
            unset = {
                name: value
                for name, value in former.items()
                if getattr(options, name) in (None, ())
                or (name, getattr(options, name)) == ("sampler", "auto")
            }
            options = replace(options, **options.convert(unset))
        analysis = kind(seeded(options), session)
        if (options.parallel or options.scheduler) and not session.inputs.reopenable:
            raise InputError(
                "Parts and workers read the inputs again, so give them as files, not as pipes or arrays."
            )
        forecast = analysis.forecast()
        if options.dry_run:
            return session.finish(analysis.options, data=analysis.panel.counts, results=forecast)
        result = _carry_out(analysis, checkpoint, resumed)
        if options.scheduler:
            discard_preparation(options)
        if checkpoint:
            checkpoint.unlink(missing_ok=True)
            checkpoint.with_suffix(".log").unlink(missing_ok=True)
        return result


def merge_parts(
    kind: type[Analysis[Any]], options: AnalysisOptions, parts: dict[Path, dict[str, Any]], frontend: Frontend
) -> Result:
    with open_session(options, frontend, _file_names(kind, options)) as session:
        analysis = kind(options, session)
        path, header = next(iter(parts.items()))
        remedy = "Restore them, or run the parts again."
        require_same(path, header, analysis.header(), "the inputs as they are now", remedy)
        states: list[State] = []
        prepared: State = {}
        for path in parts:
            strands, theirs = read_states(path, analysis.shelf)
            states, prepared = states + strands, prepared or theirs
        session.merged_parts = len(parts)
        log.info(f"Merging {len(parts)} parts.")
        job = analysis.plan(prepared)
        combined = (
            job.combine(sorted(map(analysis.upgraded, states), key=lambda state: state["strand"]))
            if job
            else None
        )
        result = analysis.conclude(combined)
        discard_preparation(options)
        return result
