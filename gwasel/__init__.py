"""Joint Bayesian variant selection and exhaustive interaction scans for genetic association studies."""

from importlib import import_module
from typing import Any

from gwasel.core.version import VERSION

__version__ = VERSION
__all__ = [
    "InputError",
    "Interrupted",
    "Result",
    "bmu",
    "coloc",
    "enrich",
    "ibmu",
    "merge",
    "qtl",
    "sample_size",
    "simulate",
    "synergy_scan",
    "write_report",
]


def __getattr__(name: str) -> Any:
    """The API is imported on first use, so that `gwasel --help` is instant."""
    if name in __all__:
        return getattr(import_module("gwasel.api"), name)
    raise AttributeError(f"module 'gwasel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
