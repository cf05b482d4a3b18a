"""A finished run, read back through its manifest."""

from pathlib import Path

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from gwasel.core.errors import InputError
from gwasel.io.files import Inputs, describe_file
from gwasel.io.stored.factors import open_parquet
from gwasel.io.stored.manifest import read_manifest
from gwasel.io.stored.outputs import MANIFEST
from gwasel.io.stored.tsv import read_tsv


class FinishedRun:
    def __init__(self, inputs: Inputs, stem: str) -> None:
        self._inputs = inputs
        self._stem = stem
        self.path = Path(f"{stem}.{MANIFEST}")
        self.manifest = read_manifest(inputs, str(self.path))
        try:
            self._digests = {item["path"].split(".")[-2]: item["sha256"] for item in self.manifest["outputs"]}
        except KeyError, TypeError, IndexError, AttributeError:
            raise self._edited("list of outputs") from None

    @staticmethod
    def exists(stem: str) -> bool:
        return Path(f"{stem}.{MANIFEST}").exists()

    def _edited(self, part: str) -> InputError:
        return InputError(f"{self.path} has lost its {part}. Restore it, or run the analysis again.")

    def count(self, section: str, name: str) -> int:
        values = self.manifest.get(section)
        value = values.get(name) if isinstance(values, dict) else None
        if not isinstance(value, int) or not 0 <= value < 2**62:
            raise self._edited(name)
        return value

    def has(self, name: str) -> bool:
        return name in self._digests

    def table(self, name: str, most_rows: int | None = None) -> pa.Table:
        return read_tsv(Path(self._unchanged(name, "tsv")), most_rows)

    def stored(self, name: str) -> ParquetFile:
        return open_parquet(self._unchanged(name, "parquet"))

    def _unchanged(self, name: str, ending: str) -> str:
        path = f"{self._stem}.{name}.{ending}"
        self._inputs.note(path)
        if describe_file(path)["sha256"] != self._digests.get(name):
            raise InputError(
                f"{path} has changed since its run wrote it. Restore it, or run the analysis again."
            )
        return path
