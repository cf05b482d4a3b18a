"""The table of signals: every likely one, and an answer for every significant peak."""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit

from gwasel.core.arrays import Array
from gwasel.io.sites.genes import Genes
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import texts
from gwasel.selection.posterior.peaks import Answer, joint_effects
from gwasel.selection.posterior.signals import COVERAGE, LIKELY

if TYPE_CHECKING:
    from gwasel.api.selection.tables import View

_MOST_COMPARED = 500  # variants of a signal, for its least LD


def _numbers(values: list[int | None]) -> pa.Array:
    return pa.array(values, pa.int64())


def rsids_of(ids: pa.Array) -> pa.Array:
    return pc.struct_field(pc.extract_regex(ids, r"(?i)\b(?P<rsid>rs\d+)"), 0)


def signals(
    view: View,
    answers: list[Answer],
    tests: tuple[Array, Array, Array],
    lost: pa.Table | None,
    genes: Genes | None,
) -> pa.Table:
    study, posterior, variants = view.study, view.posterior, view.panel.variants
    found = [None if answer.signal is None else posterior.signals[answer.signal] for answer in answers]
    leads = np.array([answer.lead for answer in answers], np.int64)
    chances = np.array([signal.chance if signal else 0.0 for signal in found])
    is_likely = chances > LIKELY
    sets = {each.signal: (number, each) for number, each in enumerate(view.sets, 1)}
    loci: dict[int | None, int] = {
        signal: number for number, locus in enumerate(view.found_loci, 1) for signal in locus.signals
    }
    rows = {answer.signal: number for number, answer in enumerate(answers, 1) if is_likely[number - 1]}

    statuses, members, least = [], [], []
    for answer, signal, chance in zip(answers, found, chances, strict=True):
        if answer.signal in sets:
            own = sets[answer.signal][1]
            status, listed, min_abs_r = "set", own.variants, own.min_abs_r
        else:
            status = (
                "diffuse"
                if chance > COVERAGE
                else "likely"
                if chance > LIKELY
                else "weak"
                if answer.source is None
                else "shadow"
            )
            listed = signal.holding(COVERAGE) if signal else np.array([answer.lead])
            min_abs_r = np.abs(
                study.terms.predictors.correlations(listed[:: -(-len(listed) // _MOST_COMPARED)])
            ).min()
        statuses.append(status)
        members.append(view.ids(listed))
        least.append(min_abs_r)

    terms = leads * study.terms.each + np.nan_to_num(posterior.shares[leads]).argmax(axis=1)
    joint = joint_effects(study, leads, is_likely, terms) * view.unit[leads]
    names = view.ids(leads)
    rsids = getattr(view.panel, "rsids", None)
    table = result_table(
        {
            "LOCUS": _numbers(
                [loci.get(answer.signal if answer.source is None else answer.source) for answer in answers]
            ),
            **{name: variants.column(name).take(leads) for name in ("CHROM", "POS")},
            "LEAD": texts(names),
            "RSID": rsids_of(texts(names)) if rsids is None else rsids.take(leads),
            **{name: variants.column(name).take(leads) for name in ("A1", "A2")},
            "A1_FREQ": view.panel.frequency[leads],
            **{
                name: values[leads]
                for name, values in zip(("MARGINAL_BETA", "MARGINAL_SE", "NEG_LOG10_P"), tests, strict=True)
            },
            "JOINT_BETA": joint[0],
            "JOINT_SE": joint[1],
            "PIP": chances,
            "LEAD_PIP": expit(posterior.log_odds[leads]),
            "STATUS": texts(statuses),
            "NOTE": texts(
                [
                    None
                    if a.source is None
                    else f"Explained by signal {rows[a.source]} ({names[rows[a.source] - 1]})"
                    for a in answers
                ]
            ),
            "CS": _numbers([sets[answer.signal][0] if answer.signal in sets else None for answer in answers]),
            "SIZE": _numbers(list(map(len, members))),
            "MIN_ABS_R": np.array(least, float),
            "VARIANTS": texts(list(map(",".join, members))),
        }
    )
    if lost:
        table = pa.concat_tables([table, lost], promote_options="permissive")
    table = table.add_column(0, "SIGNAL", pa.array(np.arange(len(table)) + 1))
    return genes.naming(table) if genes else table
