"""A finished run, read back through its manifest."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from gwasel.core.errors import InputError
from gwasel.io.files import Inputs, describe_file
from gwasel.io.manifest import read_manifest
from gwasel.io.outputs import MANIFEST
from gwasel.io.tsv import read_tsv


class FinishedRun:
    def __init__(self, inputs: Inputs, stem: str) -> None:
        self._inputs, self._stem, self.path = inputs, stem, Path(f"{stem}.{MANIFEST}")
        self.manifest = read_manifest(inputs, str(self.path))
        try:
            self._digests = {item["path"].split(".")[-2]: item["sha256"] for item in self.manifest["outputs"]}
        except (KeyError, TypeError, IndexError, AttributeError):
            raise self._edited("list of outputs") from None

    @staticmethod
    def exists(stem: str) -> bool:
        return Path(f"{stem}.{MANIFEST}").exists()

    def _edited(self, part: str) -> InputError:
        return InputError(f"{self.path} has lost its {part}. Restore it, or run the analysis again.")

    def count(self, section: str, name: str) -> int:
        values: Any = self.manifest.get(section)
        if (
            not isinstance(values, dict)
            or not isinstance(values.get(name), int)
            or not 0 <= values[name] < 2**62
        ):
            raise self._edited(name)
        return values[name]

    def has(self, name: str) -> bool:
        return name in self._digests

    def table(self, name: str, most_rows: int | None = None) -> pa.Table:
        self._inputs.note(path := f"{self._stem}.{name}.tsv")
        if describe_file(path)["sha256"] != self._digests.get(name):
            raise InputError(
                f"{path} has changed since its run wrote it. Restore it, or run the analysis again."
            )
        return read_tsv(Path(path), most_rows)
