"""What the job was given, and what it has used."""

import ctypes
import math
import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from gwasel.core.errors import InputError

MIB = 1 << 20


def _whole_number(text: str | None) -> int:
    """0 stands for no limit: a value that is unset, "max" or -1."""
    return int(text) if text and text.isdecimal() else 0


def _slurm(name: str) -> int:
    return _whole_number(os.environ.get(f"SLURM_{name}"))


def _cgroup_values(controller: str, *names: str) -> list[list[str]]:
    """The words of a control file in this process's group and in each group above it."""
    found = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                for folder in (Path(group), *Path(group).parents):
                    with suppress(OSError):
                        root = Path("/sys/fs/cgroup", controllers, str(folder).lstrip("/"))
                        found.append([word for name in names for word in (root / name).read_text().split()])
    return found


def allotted_threads() -> int:
    limits = [os.process_cpu_count() or 1]
    limits.append(_slurm("CPUS_PER_TASK"))
    version_2 = _cgroup_values("cpu", "cpu.max")
    version_1 = _cgroup_values("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    limits += [math.ceil(_whole_number(quota) / int(period)) for quota, period in version_2 + version_1]
    return min(filter(None, limits))


def allotted_memory() -> int:
    """In MiB."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // MIB]
    cpus = _slurm("CPUS_ON_NODE") or allotted_threads()
    limits += [_slurm("MEM_PER_NODE"), _slurm("MEM_PER_CPU") * cpus]
    version_2 = _cgroup_values("memory", "memory.max")
    version_1 = _cgroup_values("memory", "memory.limit_in_bytes")
    limits += [_whole_number(limit) // MIB for (limit,) in version_2 + version_1]
    return min(filter(None, limits))


def peak_memory() -> float:
    """In MiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (MIB if sys.platform == "darwin" else 1024)


def return_free_memory() -> None:
    """The allocators keep what earlier stages freed, and it would count against the job."""
    pa.default_memory_pool().release_unused()
    with suppress(AttributeError):  # not glibc
        ctypes.CDLL(None).malloc_trim(0)


def resident_memory() -> float:
    """In MiB."""
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / MIB
    return peak_memory()


def threads_that_fit(threads: int, memory: int, shared: float, each: float) -> int:
    """`shared` and `each` are the MiB that the run needs once and for every thread."""
    if shared + each > memory:
        raise InputError(
            f"This run needs about {math.ceil(shared + each):,} MiB, and --memory allows {memory:,}. Raise"
            " it, or analyse fewer samples, variants or annotations."
        )
    return min(threads, int((memory - shared) // each))
