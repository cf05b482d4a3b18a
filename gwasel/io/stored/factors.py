"""The stored form of a run's signals: their Bayes factors, and the variants that those are for."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from gwasel.core.errors import InputError

FORMAT_VERSION = 1
FILES = ("factors.parquet", "sites.parquet")

_VERSION_KEY = b"gwasel.factors.version"
_METADATA = {_VERSION_KEY: str(FORMAT_VERSION)}
_TEXT = pa.large_string()
_GROUP_BYTES = 1 << 24  # a reader holds one group of rows at a time

SITES = pa.schema(
    {
        "CHROM": _TEXT,
        "POS": pa.int64(),
        "ID": _TEXT,
        "A1": _TEXT,
        "A2": _TEXT,
        "RSID": _TEXT,
        "ANALYSED": pa.bool_(),
    },
    _METADATA,
)

FACTORS = pa.schema(
    {
        "TRAIT": _TEXT,  # null in a run of one
        "SIGNAL": pa.int32(),  # as in signals.tsv; null if it is too weak to be there
        "LEAD": pa.int32(),  # a row of the sites, from 0
        "START": pa.int64(),  # the positions between which the trait was analysed; null for everywhere
        "END": pa.int64(),
        "SITES": pa.list_(pa.int32()),  # ascending. Any other analysed variant has a Bayes factor of 0
        "LOG_BF": pa.list_(pa.float32()),  # natural logs, given the trait's other signals
        "SIGN": pa.list_(pa.int8()),  # of A1's effect, given the same
        "NEAR": pa.list_(pa.int32()),  # the sites of a locus plot, ascending
        "NEG_LOG10_P": pa.list_(pa.float32()),
        "R2": pa.list_(pa.float32()),  # with the lead; null if there is no SIGNAL
    },
    _METADATA,
)


def write_parquet(path: Path, pieces: Iterable[pa.Table]) -> None:
    """One or more pieces of either table. The bytes do not depend on the machine's threads."""
    pieces = iter(pieces)
    held = [next(pieces)]
    schema, size = held[0].schema, held[0].nbytes
    steps = ["POS"] if "POS" in schema.names else ["SITES.list.element", "NEAR.list.element"]
    with pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        use_dictionary=["CHROM", "A1", "A2", "TRAIT", "NEG_LOG10_P.list.element", "R2.list.element"],
        column_encoding=dict.fromkeys(steps, "DELTA_BINARY_PACKED"),
        write_statistics=False,
    ) as writer:

        def flush() -> None:
            table = pa.concat_tables(held)
            writer.write_table(table, max(len(table) * _GROUP_BYTES // (size + 1), 1))
            held.clear()

        for piece in pieces:
            if size > _GROUP_BYTES // 2:
                flush()
                size = 0
            held.append(piece)
            size += piece.nbytes
        flush()


def open_parquet(path: str) -> pq.ParquetFile:
    file = pq.ParquetFile(path)
    if int(file.schema_arrow.metadata[_VERSION_KEY]) > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer gwasel: upgrade to read it.")
    return file
