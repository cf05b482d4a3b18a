"""The leading rows of results, and a small table as aligned text for the terminal and the log."""

from io import StringIO
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gwasel.core.arrays import Array

_SET_COLUMNS = (
    "CHROM",
    "ID",
    "GENE",
    "SYNERGY",
    "STAT",
    "DF",
    "P",
    "P_BONFERRONI",
    "P_FWER",
    "P_CONDITIONAL",
    "CAVEAT",
)


def leading_variants(variants: pa.Table, count: int) -> pa.Table:
    top = variants.take(np.argsort(-variants["PIP"].to_numpy(), kind="stable")[:count])
    return top.select(["ID", "CHROM", "POS", "A1", "PIP", "LOG10_BF", "BETA", "CS"])


def leading_signals(signals: pa.Table, count: int) -> tuple[str, pa.Table]:
    """A title, and the most significant, in their own order."""
    scores = np.nan_to_num(signals["NEG_LOG10_P"].to_numpy().astype(float))
    wanted = (
        "SIGNAL",
        "CHROM",
        "POS",
        "LEAD",
        "RSID",
        "GENE",
        "NEG_LOG10_P",
        "PIP",
        "STATUS",
        "SIZE",
        "LEAD_PIP",
    )
    top = signals.take(np.sort(np.argsort(-scores, kind="stable")[:count]))
    is_named = not top["RSID"].fill_null("").equals(top["LEAD"]) and top["RSID"].null_count < len(top)
    title = (
        "Signals" if len(signals) <= count else f"The most significant {count} of {len(signals):,} signals"
    )
    return title, top.select(
        [name for name in wanted if name in top.column_names and (name != "RSID" or is_named)]
    )


def leading_partners(summary: pa.Table, count: int) -> tuple[str, pa.Table]:
    """A title, and the signals that are likeliest to be shared."""
    top = summary.take(np.argsort(-summary["H4"].fill_null(-1).to_numpy(), kind="stable")[:count])
    wanted = (
        "TRAIT1",
        "SIGNAL1",
        "LEAD1",
        "VERDICT",
        "TRAIT2",
        "SIGNAL2",
        "H3",
        "H4",
        "DIRECTION",
        "P12_NEEDED",
    )
    title = "Each signal" if len(summary) <= count else f"The likeliest {count} of {len(summary):,} signals"
    return f"{title}, with its best partner", top.select(
        [name for name in wanted if top[name].null_count < len(top)]
    )


def leading_traits(traits: pa.Table, count: int) -> tuple[str, pa.Table]:
    """A title, and the traits with the most significant leads."""
    top = traits.sort_by([("NEG_LOG10_P", "descending")])[:count]
    return "The strongest traits", top.drop_columns(["VARIANT_CT", "SAMPLE_CT", "MAX_PIP_SE"])


def strongest_annotations(alpha: pa.Table, count: int) -> pa.Table:
    """The rows whose weights are the most standard deviations from 0, in their own order."""
    strength = np.abs(alpha["MEAN"].to_numpy()) / alpha["SD"].to_numpy().clip(1e-9)
    return alpha.take(np.sort(np.argsort(-strength, kind="stable")[:count]))


def leading_sets(sets: pa.Table) -> tuple[str, Array]:
    """A title, and the rows of the independent interactions; or, if there are none, of each clump's best."""
    if "INDEPENDENT" in sets.column_names and len(
        rows := np.flatnonzero(sets["INDEPENDENT"].to_numpy() == 1)
    ):
        return "Independent interactions", rows
    clumps, firsts = np.unique(sets["CLUMP"].fill_null(0).to_numpy(), return_index=True)
    return "Best set of each clump", firsts[clumps > 0]


def brief_sets(sets: pa.Table) -> pa.Table:
    names = [name for name in sets.column_names if name.rstrip("1234") in _SET_COLUMNS]
    return sets.select([name for name in names if name != "CAVEAT" or sets[name].null_count < len(sets)])


def _leading_interactions(sets: pa.Table, count: int) -> dict[str, pa.Table]:
    title, rows = leading_sets(sets)
    are_findings = "Independent" in title
    found = {title: sets.take(rows[: 4 * count if are_findings else count])}
    if "CAVEAT" in sets.column_names:
        apart = sets.filter(pc.field("CAVEAT").is_valid() & pc.field("INDEPENDENT").is_valid())
        if len(apart):
            found = (found if are_findings else {}) | {"Significant, but set apart": apart[:count]}
    return {name: brief_sets(table) for name, table in found.items()}


def facts(manifest: dict[str, Any]) -> dict[str, str]:
    data = manifest["data"]
    results = manifest["results"]
    diagnostics = manifest["diagnostics"]
    found = {
        "Samples": data.get("samples"),
        "Cases": data.get("cases"),
        "Events": data.get("events"),
        "Variants": data["variants"],
        "Traits": data.get("traits"),
        "Traits with a QTL, at 5% FDR": results.get("traits_found"),
        "Related pairs of samples": diagnostics.get("related_pairs") or None,
        "Covariate columns": len(data["covariates"]) if "covariates" in data else None,
        "Share in the background": results.get("background", {}).get("share"),
        "Sets tested": results.get("tests"),
        "Independent interactions": results.get("independent"),
        "Set apart as local": results.get("caveats", {}).get("local"),
        "Set apart for small cells": results.get("caveats", {}).get("small cells"),
        "Pass Bonferroni": results.get("significant"),
        "Main effects adjusted for": len(results["background_variants"]) if "tests" in results else None,
        "Genomic inflation": diagnostics.get("genomic_inflation"),
        "Loci": results.get("loci"),
        "Credible sets": results.get("credible_sets"),
        "Mean model size": results.get("mean_model_size"),
        "log10 global Bayes factor": results.get("log10_global_bf"),
        "Median LD inflation": results.get("ld_mismatch", {}).get("median_inflation"),
        "Studies": len(results.get("studies", ())) or None,
        "Correlation of effects": results.get("effect_correlation", {}).get("median"),
        "Pairs of signals": results.get("pairs"),
        "Pairs with too little overlap": results.get("low_overlap"),
        "Shared signals": results.get("shared_signals"),
        "p12, learned" if results.get("p12_learned") else "p12": results.get("p12"),
        **{name: results.get(name) for name in ("p1", "p2")},
        "LD enrichment": results.get("ld_enrichment"),
        "Largest PIP error": diagnostics.get("max_pip_se"),
    }
    return {name: shown(value) for name, value in found.items() if value is not None}


def _leading_loci(loci: pa.Table, sets: pa.Table, count: int) -> pa.Table:
    """The likeliest, in the genome's order, with the sizes of their sets."""
    loci = loci.take(np.sort(np.argsort(-loci["PIP"].to_numpy(), kind="stable")[:count]))
    owners = sets["LOCUS"].to_numpy()
    sizes = (sets["SIZE"].to_numpy()[owners == number] for number in loci["LOCUS"].to_numpy())
    return loci.append_column(
        "SET_SIZES", pa.array([", ".join(f"{size:.0f}" for size in each) or None for each in sizes])
    )


def leading_tables(tables: dict[str, pa.Table], count: int) -> dict[str, pa.Table]:
    """By their titles."""
    if "pairs" in tables:
        return dict([leading_partners(tables["summary"], 4 * count)]) if len(tables["summary"]) else {}
    if "traits" in tables:
        return dict([leading_traits(tables["traits"], 2 * count)])
    if "interactions" in tables:
        return _leading_interactions(tables["interactions"], count)
    found = dict([leading_signals(tables["signals"], 4 * count)]) if len(tables.get("signals", ())) else {}
    if total := len(tables.get("loci", ())):
        title = "Loci" if total <= 4 * count else f"The likeliest {4 * count} of {total:,} loci"
        found[title] = _leading_loci(tables["loci"], tables["credible_sets"], 4 * count)
    return found | {"Top variants": leading_variants(tables["variants"], count)}


def shown(value: Any) -> str:
    if value is None or value != value:  # only NaN differs from itself
        return "NA"
    if isinstance(value, float) and not (value % 1 == 0 and abs(value) < 1e15):
        return f"{value:.4g}" if abs(value) >= 1 else f"{value:.3g}"
    return f"{value:,.0f}" if isinstance(value, int | float) else str(value)


def as_text(title: str, table: pa.Table) -> str:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, safe_box=True)
    for field in table.schema:
        is_text = pa.types.is_large_string(field.type) or pa.types.is_string(field.type)
        grid.add_column(Text(field.name), justify="left" if is_text else "right", overflow="fold")
    for row in table.to_pylist():
        grid.add_row(*(Text(shown(value)) for value in row.values()))
    out = StringIO()
    Console(file=out, width=160, color_system=None).print(grid)
    return "\n".join(["", title, *(line.rstrip() for line in out.getvalue().splitlines()), ""])
