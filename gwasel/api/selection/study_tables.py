"""Each signal and each locus in each study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gwasel.api.selection.tables import View
from gwasel.core.arrays import Array
from gwasel.io.stored.tsv import result_table
from gwasel.io.studies.loading import Aligned
from gwasel.io.tables.cells import places, texts
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.posterior.peaks import Answer, joint_effects
from gwasel.selection.posterior.signals import LIKELY


class Shown(NamedTuple):
    """One study, over the variants of all."""

    study: Aligned
    tests: Sequence[Array] | Array  # effects, errors and -log10 P
    likelihood: Likelihood


def _signals(view: View, answers: list[Answer], studies: list[Shown]) -> pa.Table:
    leads, signals = np.array([answer.lead for answer in answers], np.int64), view.posterior.signals
    is_likely = np.array([a.signal is not None and signals[a.signal].chance > LIKELY for a in answers], bool)
    pieces = []
    for study, tests, likelihood in studies:
        frequency = study.frequency.copy()
        frequency[study.tested] = np.where(
            np.isfinite(stated := study.own.study_frequency), stated, frequency[study.tested]
        )
        joint = joint_effects(replace(view.study, likelihood=likelihood), leads, is_likely, leads)
        columns = {
            "SIGNAL": np.arange(len(leads)) + 1,
            "STUDY": texts([study.listed.name] * len(leads)),
            "A1_FREQ": frequency[leads],
            **{
                name: values[leads] for name, values in zip(("BETA", "SE", "NEG_LOG10_P"), tests, strict=True)
            },
            **dict(zip(("JOINT_BETA", "JOINT_SE"), joint, strict=True)),
        }
        pieces.append(result_table(columns))
    return pa.concat_tables(pieces).sort_by("SIGNAL")


def _surroundings(view: View, near: pa.Table, studies: list[Shown]) -> Iterator[pa.Table]:
    """For plots: the variants around some loci, with each study's P and its own LD."""
    rows, loci = (
        places(near["ID"].combine_chunks(), view.panel.variants.column("ID")),
        near["LOCUS"].to_numpy(),
    )
    for study, tests, _ in studies:
        r2 = np.full(len(rows), np.nan)
        for locus in np.unique(loci).tolist():
            if study.ld.places[lead := view.found_loci[locus - 1].variants[:1]] >= 0:
                r2[loci == locus] = study.ld.correlations(lead, rows[loci == locus])[0] ** 2
        columns = {"STUDY": texts([study.listed.name] * len(rows)), "NEG_LOG10_P": tests[2][rows], "R2": r2}
        yield result_table({"LOCUS": loci, "ID": near["ID"], **columns}).filter(np.isfinite(tests[2][rows]))


def tables(
    view: View, answers: list[Answer], near: pa.Table, studies: list[Shown]
) -> Iterator[tuple[str, pa.Table]]:
    yield "studies", _signals(view, answers, studies)
    yield "study_loci", pa.concat_tables(list(_surroundings(view, near, studies)))
