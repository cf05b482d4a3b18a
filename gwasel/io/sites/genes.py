"""Genes that name the nearest one to a signal. They are no part of any model."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.core.arrays import Array
from gwasel.io.files import Inputs
from gwasel.io.sites.regions import named_intervals
from gwasel.io.sites.variants import Variants
from gwasel.io.tables.cells import texts


class Genes(NamedTuple):
    variants: Variants  # which number the chromosomes
    chromosomes: Array
    starts: Array  # the first position of each, from 1
    ends: Array
    names: pa.Array
    table: pa.Table  # GENE CHROM START END STRAND GENE_ID, for the plots

    def _nearest(self, chromosomes: pa.ChunkedArray, positions: pa.ChunkedArray) -> tuple[pa.Array, pa.Array]:
        """The genes and their distances, which are 0 within one. Of several, that with the nearest middle."""
        names: list[str | None] = []
        distances: list[int | None] = []
        codes = self.variants.chromosomes_of(chromosomes.combine_chunks().fill_null(""))
        for code, position in zip(codes.tolist(), positions.to_pylist(), strict=True):
            here = np.flatnonzero((self.chromosomes == code) & (code >= 0) & (position is not None))
            gaps = np.maximum(self.starts[here] - (position or 0), (position or 0) - self.ends[here]).clip(0)
            middles = np.abs(self.starts[here] + self.ends[here] - 2 * (position or 0))
            best = np.lexsort((middles, gaps))[:1].tolist()
            names.append(self.names[here[best[0]]].as_py() if best else None)
            distances.append(int(gaps[best[0]]) if best else None)
        return texts(names), pa.array(distances, pa.int64())

    def naming(self, signals: pa.Table) -> pa.Table:
        """With GENE and GENE_DISTANCE last, in place of any earlier ones."""
        columns = ("GENE", "GENE_DISTANCE")
        signals = signals.select([name for name in signals.column_names if name not in columns])
        for name, column in zip(columns, self._nearest(signals["CHROM"], signals["POS"]), strict=True):
            signals = signals.append_column(name, column)
        return signals


def read_genes(inputs: Inputs, path: str, variants: Variants) -> Genes:
    _, chromosomes, starts, ends, names, strands, ids = named_intervals(inputs, path, variants)
    strands, ids = (texts([None] * len(names)) if each is None else each for each in (strands, ids))
    strands = pc.if_else(pc.is_in(strands, texts(["+", "-"])), strands, None)
    table = pa.table(
        {
            "GENE": names,
            "CHROM": chromosomes,
            "START": starts + 1,
            "END": ends,
            "STRAND": strands,
            "GENE_ID": ids,
        }
    )
    return Genes(variants, variants.chromosomes_of(chromosomes), starts + 1, ends, names, table)
