"""Numba's policy: how kernels are compiled and where they are cached.

Kernels allocate nothing and release the GIL. Callers own every buffer, and threads come from a
Python pool rather than from numba, whose own pool ignores job allocations and blocks signals.
"""

import gc
import hashlib
import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from filelock import FileLock, SoftFileLock
from numba.core import config
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from gwasel.core.errors import InputError

if getattr(config, "DISABLE_JIT", False):
    raise InputError(
        "NUMBA_DISABLE_JIT is set, but gwasel's kernels use vector instructions that plain Python lacks."
        " Unset it."
    )

# Casts for kernels. They widen a value.
as_int = cast(Callable[[Any], int], np.int64)
as_float = cast(Callable[[Any], float], np.float64)

log = logging.getLogger(__name__)

# Sums may be reordered, which vectorises them. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_SOURCES = Path(__file__).parents[2]
_IMPORT = re.compile(r"(?:from|import) (gwasel[.\w]*)(?: import (?:\(([^)]*)|(.*)))?")


@cache
def cpu_features() -> frozenset[str]:
    """The instruction sets that kernels are compiled for."""
    features = getattr(config, "CPU_FEATURES", None)
    if features is None:
        features = get_host_cpu_features()  # less AVX, where numba turns that off
    return frozenset(name[1:] for name in features.split(",") if name.startswith("+"))


def instruction_set() -> str:
    """The widest vector instructions in use, for the manifest."""
    known = ("avx512f", "avx2", "neon", "sse2")
    return next((name for name in known if name in cpu_features()), "generic")


@cache
def cache_root() -> Path | None:
    """The first writable place for compiled kernels."""
    if chosen := os.environ.get("GWASEL_CACHE") or os.environ.get("NUMBA_CACHE_DIR"):
        root = Path(chosen)
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "gwasel")
    try:
        root.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError:
        return None
    return root


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """A file's text, and the files of the modules of gwasel that it imports."""
    text = source.read_bytes()
    modules = [
        Path(*module.split("."), name)
        for module, listed, line in _IMPORT.findall(text.decode())
        for name in ("", *re.findall(r"\w+", listed + line))
        if name.islower() or not name
    ]
    return text, [path for module in modules if (path := _SOURCES / f"{module}.py").is_file()]


@cache
def _cache_key(source: Path) -> str:
    """Numba notices edits to a kernel's own file only, so the key covers its imports, at any depth."""
    reached, waiting = {source}, [source]
    while waiting:
        waiting += (new := set(_read(waiting.pop())[1]) - reached)
        reached |= new
    target = (getattr(config, "CPU_NAME", None), sorted(cpu_features()))
    digest = hashlib.sha256(repr((numba.__version__, sys.version, target)).encode())
    for text in sorted(_read(path)[0] for path in reached):
        digest.update(text)
    return digest.hexdigest()[:16]


@cache
def _announce_compiling() -> None:
    log.info("Compiling kernels for this CPU; later runs reuse them.")


class _SharedCache(FunctionCache):
    """A kernel cache that many jobs may fill at once, and whose failure never stops a run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's own method first imports all that compiling needs, which is a third of a short run.
        rtsys.initialize(target_context)
        try:
            compiled = self._load_overload(sig, target_context)
        except OSError, EOFError, UnpicklingError:  # cut short, as by a full disk
            compiled = None
            with suppress(OSError):
                self.flush()
        if compiled is None:
            _announce_compiling()
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        for lock in (FileLock, SoftFileLock):  # the second, where the file system has no flock
            with (
                suppress(OSError, EOFError, UnpicklingError, NotImplementedError),
                lock(Path(self.cache_path, lock.__name__), timeout=30 if lock is FileLock else 1),
            ):
                return super().save_overload(sig, data)


class _SelfContained(JITCodeLibrary):
    """Calls only its own copies of other kernels.

    Each copy is optimised afresh, and may sum in another order. Numba would use whichever was loaded first,
    so the last digits of a result would depend on what had been compiled before.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                function.linkage = "internal"
        super()._optimize_final_module()


class _ForLinking(_SelfContained):
    """Of a function that only kernels call. They copy it, so it needs no machine code of its own."""

    def _optimize_final_module(self) -> None:
        """That happens once, in the kernel that Python calls."""

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._shared_module = self._get_module_for_linking().clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        self._finalized = False
        super()._finalize_final_module()


class _Compiler(Compiler):
    def __init__(
        self, typing: Any, target: Any, library: Any, args: Any, result: Any, flags: Any, *rest: Any
    ) -> None:
        library = (_ForLinking if flags.no_cpython_wrapper else _SelfContained)(target.codegen(), "kernel")
        library.enable_object_caching()
        super().__init__(typing, target, library, args, result, flags, *rest)

    def compile_extra(self, function: Any) -> Any:
        """Compiling makes millions of objects, and each collection would go over all that are alive."""
        thresholds = gc.get_threshold()
        gc.set_threshold(100_000, 10, 1000)
        try:
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*thresholds)


def _compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Any:
    return numba.njit(**_OPTIONS, **options, pipeline_class=_Compiler)(function)


class _Callee(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Numba would compile a function again for each constant that it is passed."""
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)


def _callee[Function: Callable[..., Any]](function: Function, **options: Any) -> Any:
    dispatcher = _compiled(function, no_cpython_wrapper=True, **options)
    dispatcher.__class__ = _Callee
    return dispatcher


class _Entry(CPUDispatcher):
    """Python calls this. Other kernels call its twin, which saves compiling a wrapper."""

    @property
    def _numba_type_(self) -> Any:
        return self.twin._numba_type_


def _cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    dispatcher = _compiled(function, **options)
    dispatcher.__class__ = _Entry
    dispatcher.twin = _callee(function, **options)
    if root := cache_root():
        folder = root / _cache_key(Path(function.__code__.co_filename))
        settings: Any = config
        previous, settings.CACHE_DIR = settings.CACHE_DIR, str(folder)
        try:
            dispatcher._cache = _SharedCache(function)
        finally:
            settings.CACHE_DIR = previous
    return cast(Function, dispatcher)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on first use, and cache it on disk."""
    return _cached(function)


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel whose floating-point sums may be vectorised."""
    return _cached(function, fastmath=_REORDER)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that exists only inside the kernels that call it."""
    return cast(Function, _callee(function, forceinline=True, fastmath={"contract"}))


def view[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that returns part of an array, which numba allows only if pasted into its caller."""
    return cast(Function, numba.njit(inline="always")(function))
