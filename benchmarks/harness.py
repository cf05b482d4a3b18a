"""Times whole processes, and makes the cohorts that they run on."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
WORK = Path(os.environ.get("GWASEL_BENCHMARK_WORK", ROOT / "benchmarks" / "work"))
DATA = Path(os.environ.get("GWASEL_TEST_DATA", ROOT.parent / "shared" / "data"))
OTHER = os.environ.get("GWASEL_BENCHMARK_OTHER")
GWASEL = f"{shlex.quote(sys.executable)} -m gwasel"
_ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}  # idle BLAS threads spin, and would count against a peer
_AS_INSTALLED = {"PYTHONDONTWRITEBYTECODE": ""}


class Cost(NamedTuple):
    cpu: float  # user and system seconds
    wall: float
    mib: float
    status: int


def timed(command: str, repeats: int = 1, allowed: tuple[int, ...] = (0,), **environment: str) -> Cost:
    """Run a command in the work folder; of several runs, the one with the median CPU time."""
    WORK.mkdir(parents=True, exist_ok=True)
    costs = []
    for _ in range(repeats):
        with open(WORK / "last.log", "w") as log:
            began = time.perf_counter()
            process = subprocess.Popen(
                shlex.split(command),
                cwd=WORK,
                stdout=log,
                stderr=log,
                env=os.environ | _ONE_THREAD | _AS_INSTALLED | environment,
            )
            _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode not in allowed:
            raise SystemExit(f"{command} failed:\n{(WORK / 'last.log').read_text()}")
        costs.append(
            Cost(
                usage.ru_utime + usage.ru_stime,
                time.perf_counter() - began,
                usage.ru_maxrss / 1024,
                process.returncode,
            )
        )
    return sorted(costs)[len(costs) // 2]


def gwasel(arguments: str, repeats: int = 1, threads: int = 1, **environment: str) -> Cost:
    command = f"{GWASEL} {arguments} --threads {threads}" + " --out out" * ("--out" not in arguments)
    cost = timed(command, repeats, (0, 3), **environment)
    # Every figure is for compiled kernels.
    return (
        timed(command, repeats, (0, 3), **environment)
        if "Compiling" in (WORK / "last.log").read_text()
        else cost
    )


def manifest(kind: str, prefix: str = "out") -> dict:
    return json.loads((WORK / f"{prefix}.{kind}.manifest.json").read_text())


def cohort(samples: int, variants: int, options: str = "", seed: int = 1) -> str:
    """The prefix of a simulated cohort with linkage and main effects, which is made once."""
    name = f"n{samples}_p{variants}" + "".join(
        c for c in options.replace(" ", "_") if c.isalnum() or c == "_"
    )
    name += f"_seed{seed}" * (seed != 1)
    if not (WORK / f"{name}.simulate.manifest.json").exists():
        timed(
            f"{GWASEL} simulate --samples {samples} --variants {variants} --seed {seed} {options} --out"
            f" {name}"
        )
    return name


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))


def main(description: str, sections: Iterable[Callable[[], None]], default: Iterable[str] = ()) -> None:
    """Run the sections named on the command line."""
    by_name = {section.__name__.replace("_", "-"): section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(by_name)}, or all")
    chosen = parser.parse_args().sections or list(default) or ["all"]
    if unknown := set(chosen) - {*by_name, "all"}:
        parser.error(f"no section {unknown.pop()}")
    for name in by_name if "all" in chosen else chosen:
        by_name[name]()
