"""Joint Bayesian variant selection and exhaustive interaction scans for genetic association studies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gwasel.core.version import VERSION

if TYPE_CHECKING:
    from gwasel.api import (
        InputError,
        Interrupted,
        Result,
        bmu,
        enrich,
        ibmu,
        merge,
        sample_size,
        simulate,
        synergy_scan,
        write_report,
    )

__version__ = VERSION
__all__ = [
    "InputError",
    "Interrupted",
    "Result",
    "bmu",
    "enrich",
    "ibmu",
    "merge",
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
