"""Plots of `bmu` and `ibmu` runs."""

from itertools import cycle, repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, chdtri

from gwasel.io.tables.cells import places, texts
from gwasel.report.places import FLANK
from gwasel.report.style import (
    BLUE,
    COLOURS,
    DARK,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY,
    Genome,
    Plot,
    label_points,
    panels,
    short,
    values,
    visible,
)
from gwasel.report.summary import strongest_annotations

MOST_LOCI, MOST_ANNOTATIONS, MOST_GENES = 24, 30, 30
_MOST_LABELS, _GENOME_WIDE = 14, -np.log10(5e-8)
_NO_FACTOR = -99  # stands for a missing Bayes factor, so that it sorts last
_TIGHT = {"handletextpad": 0, "columnspacing": 0.8}
_STATUSES = {
    "set": ("Credible set", "o", ORANGE),
    "diffuse": ("Diffuse", "s", GREEN),
    "likely": ("Likely", "^", SKY),
    "weak": ("Weak", "v", "white"),
    "shadow": ("Shadow", "d", PURPLE),
    "excluded": ("Excluded", "X", RED),
}


class _Peak(NamedTuple):
    x: float
    height: float
    status: str
    name: str


def _peaks(signals: pa.Table, variants: pa.Table, genome: Genome, ending: str | None) -> list[_Peak]:
    """The signals among the variants, or among the products, whose names have this `ending`."""
    ids, leads = variants["ID"].combine_chunks(), signals["LEAD"].to_pylist()
    are_variants = places(texts(leads), ids) >= 0
    rows = places(texts([lead.removesuffix(ending or "") for lead in leads]), ids)
    found = []
    for signal, row, is_variant in zip(signals.to_pylist(), rows.tolist(), are_variants, strict=True):
        if row >= 0 and is_variant == (ending is None):
            x = genome.x[row]
        elif signal["STATUS"] == "excluded" and signal["POS"] and signal["CHROM"] in genome.names:
            x = signal["POS"] + genome.offsets[genome.names.index(signal["CHROM"])]
        else:
            continue
        has_gene = signal.get("GENE_DISTANCE") is not None and signal["GENE_DISTANCE"] <= FLANK
        name = signal["GENE"] if has_gene else signal["RSID"] or signal["LEAD"]
        found.append(_Peak(x, signal["NEG_LOG10_P"] or 0, signal["STATUS"], name))
    return found


def _mark_statuses(axes: Axes, peaks: list[_Peak]) -> None:
    for status, (meaning, marker, colour) in _STATUSES.items():
        if own := [peak[:2] for peak in peaks if peak.status == status]:
            style = {"marker": marker, "color": colour, "mec": "black", "mew": 0.5, "linestyle": ""}
            axes.plot(*zip(*own, strict=True), markersize=5.5, label=f"{meaning} ({len(own):,})", **style)


def _along_genome(
    axes: Axes,
    variants: pa.Table,
    genome: Genome,
    column: str,
    least: float,
    peaks: list[_Peak] | None = None,
) -> None:
    """Marks and names the `peaks`. Without them, it marks the sets and names the variants above `least`."""
    heights = np.nan_to_num(values(variants, column))
    in_set = np.isfinite(values(variants, "GXE_CS" if column.startswith("GXE") else "CS"))
    shown = visible(genome.x, heights)
    for parity, colour in enumerate((DARK, GREY)):
        points = shown[genome.chromosomes[shown] % 2 == parity]
        axes.plot(
            genome.x[points], heights[points], ".", color=colour, markersize=3.5, rasterized=len(shown) > 5000
        )
    if peaks is not None:
        _mark_statuses(axes, peaks)
    else:
        if in_set.any():
            x, y = genome.x[in_set], heights[in_set]
            axes.plot(x, y, "o", color=ORANGE, markersize=3.5, label="In a credible set")
        tops = shown[np.argsort(-heights[shown], kind="stable")][:3000]
        tops = tops[heights[tops] > least]
        names = variants["ID"].take(tops).to_pylist()
        peaks = list(map(_Peak, genome.x[tops], heights[tops], repeat(""), names))
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), fontsize=8, ncols=6, **_TIGHT)
    highest = max(heights.max(), 1 if column.endswith("PIP") else least, *(peak.height for peak in peaks))
    axes.set(ylim=np.array([-0.02, 1.14]) * highest)
    axes.margins(x=0.02)
    named: list[_Peak] = []
    apart = 0.012 * np.ptp(genome.x)
    for peak in sorted(peaks, key=lambda peak: -peak.height):
        if len(named) < _MOST_LABELS and all(abs(peak.x - other.x) > apart for other in named):
            named.append(peak)
    x, y = np.array([peak[:2] for peak in named]).reshape(-1, 2).T
    names = [short(peak.name, 20) for peak in named]
    label_points(axes, x, y, names, np.column_stack([genome.x, heights])[shown])
    genome.label(axes.xaxis)


def _by_kind(variants: pa.Table, column: str, label: str) -> tuple[Figure, list[tuple[Axes, str]]]:
    """A panel for the variants, and another for their products if there are any."""
    columns = [name for name in (column, f"GXE_{column}") if name in variants.column_names]
    figure, grid = panels(len(columns), 1, 3.0 if len(columns) == 1 else 2.5)
    for axes, name in zip(grid, (label, f"{label} of the product"), strict=False):
        axes.set_ylabel(name)
    return figure, list(zip(grid, columns, strict=True))


def manhattan(variants: pa.Table, genome: Genome, signals: pa.Table | None, exposure: str | None) -> Plot:
    figure, kinds = _by_kind(variants, "NEG_LOG10_P", "−log10 P")
    for (axes, column), ending in zip(kinds, (None, f":{exposure}"), strict=False):
        axes.axhline(_GENOME_WIDE, color=RED, linewidth=0.7, linestyle="--")
        peaks = None if signals is None else _peaks(signals, variants, genome, ending)
        _along_genome(axes, variants, genome, column, _GENOME_WIDE, peaks)
    reading = "Each variant tested alone, given the covariates and any relatedness. The line is P = 5 × 10⁻⁸."
    if signals is not None:
        reading += (
            " Each signal's lead is marked with its status. A diffuse signal is as certain as a set, but lies"
            " over variants in weak LD. A likely one has a chance above 0.5, and a weak one less. A shadow is"
            " a peak that another signal explains, and an excluded one was left out of the analysis."
        )
    return Plot("manhattan", "Association", reading, figure)


def quantiles(variants: pa.Table) -> Plot:
    observed = values(variants, "NEG_LOG10_P")
    observed = -np.sort(-observed[np.isfinite(observed)])
    ranks = np.unique(np.geomspace(1, len(observed), 1500).round().astype(int))
    expected = -np.log10((ranks - 0.5) / len(observed))
    rest = len(observed) + 1 - ranks
    figure, (axes,) = panels(1, 1, 3.8, 4.2)
    band = (-np.log10(betaincinv(ranks, rest, level)) for level in (0.025, 0.975))
    axes.fill_between(expected, *band, color="#e4e4e4", linewidth=0)
    axes.plot([0, expected[0]], [0, expected[0]], color=GREY, linewidth=0.8)
    axes.plot(expected, observed[ranks - 1], ".", color=BLUE, markersize=4)
    inflation = chdtri(1, 10.0 ** -np.median(observed)) / chdtri(1, 0.5)
    axes.set(
        xlabel="Expected −log10 P",
        ylabel="Observed −log10 P",
        title=f"Median χ² over its expectation: {inflation:.2f}",
    )
    reading = (
        "The single-variant tests against chance, with a 95% band for independent variants. A polygenic trait"
        " or a narrow window lifts the whole curve; so does structure that no covariate holds."
    )
    return Plot("qq", "Quantiles", reading, figure)


def pips(variants: pa.Table, genome: Genome) -> Plot:
    figure, kinds = _by_kind(variants, "PIP", "PIP")
    for axes, column in kinds:
        _along_genome(axes, variants, genome, column, 0.3)
    reading = (
        "Each point is a variant's posterior inclusion probability (PIP): the chance that it belongs in the"
        " model, averaged over the others. Variants in LD share one signal, so several middling PIPs in one"
        " place can be a certain locus."
    )
    return Plot("pips", "Inclusion probabilities", reading, figure)


def sets(variants: pa.Table, genome: Genome) -> Plot:
    """For a stored run that has no table of its loci's surroundings."""
    sets, pip = values(variants, "CS"), values(variants, "PIP")
    count = min(int(np.nanmax(sets)), MOST_LOCI)
    figure, grid = panels(count, min(count, 4), 2.3)
    for number, axes in enumerate(grid, 1):
        members = np.flatnonzero(sets == number)
        lead = members[pip[members].argmax()]
        beside = members[genome.chromosomes[members] == genome.chromosomes[lead]]
        near = np.arange(max(beside.min() - 40, 0), min(beside.max() + 41, len(pip)))
        near = near[genome.chromosomes[near] == genome.chromosomes[lead]]
        unit = 1e6 if genome.placed else 1
        axes.plot(genome.positions[near] / unit, pip[near], ".", color=GREY)
        axes.plot(genome.positions[beside] / unit, pip[beside], "o", color=ORANGE, markersize=4)
        place = f"Chromosome {genome.names[genome.chromosomes[lead]]}, Mb" if genome.placed else "Predictor"
        title = f"{number}: {short(variants['ID'][lead], 18)} ({len(members)})"
        axes.set(title=title, xlabel=place, ylim=(-0.04, 1.04))
        axes.locator_params(nbins=3)
        axes.ticklabel_format(useOffset=False)
    grid[0].set_ylabel("PIP")
    reading = (
        f"The first {count} credible sets, each with its lead variant and its size. At least one of the"
        " orange variants is in the model with probability 0.95 or more; the data cannot say which more"
        " closely than their heights do."
    )
    return Plot("loci", "Credible sets", reading, figure)


def alpha(alpha: pa.Table) -> Plot:
    alpha = strongest_annotations(alpha, MOST_ANNOTATIONS)
    figure, (axes,) = panels(1, 1, 1.3 + 0.22 * len(alpha))
    low = values(alpha, "L95")
    high = values(alpha, "U95")
    rows = np.arange(len(alpha))
    colours = np.where((low > 0) | (high < 0), RED, BLUE).tolist()
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(rows, low, high, colours)
    axes.scatter(values(alpha, "MEAN"), rows, 22, colours, zorder=3)
    axes.set_yticks(rows, [short(name, 30) for name in alpha["ANNOT"]])
    axes.set(xlabel="α, with its 95% interval", ylim=(len(alpha) - 0.4, -0.6))
    reading = (
        "A positive α means that variants with the annotation are more often in the model. An interval that"
        " reaches 0 (blue) is no evidence either way; most α are expected to be exactly 0. The baseline sets"
        " the overall number of variants."
    )
    return Plot("alpha", "Annotation weights", reading, figure)


def convergence(trace: pa.Table, chains: pa.Table) -> Plot:
    figure, (sizes, evidence, agreement) = panels(3, 3, 3.0)
    chain, steps = values(trace, "CHAIN"), values(trace, "ITERATION")
    for number, colour in zip(np.unique(chain)[:12], cycle(COLOURS)):
        rows = chain == number
        for axes, name in ((sizes, "SIZE"), (evidence, "LOG_EVIDENCE")):
            axes.plot(steps[rows], values(trace, name)[rows], color=colour, linewidth=0.5, alpha=0.8)
            axes.locator_params(axis="x", nbins=4)
    sizes.set(xlabel="Iteration", ylabel="Model size")
    evidence.set(xlabel="Iteration", ylabel="Log evidence")
    agreement.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    other_chains = chains.column_names[2:13]  # after ID and CHAIN1
    for name, colour in zip(other_chains, cycle(COLOURS[1:] + COLOURS[:1])):
        agreement.plot(values(chains, "CHAIN1"), values(chains, name), ".", color=colour, markersize=4)
    agreement.set(xlabel="PIP in chain 1", ylabel="PIP in each other chain")
    reading = (
        "Each colour is a chain, after burn-in. The traces should overlap with no drift, and the points"
        " should lie on the diagonal. A point far from it is a variant that the chains disagree about."
    )
    return Plot("convergence", "Convergence", reading, figure)


def _factor_by_region(regions: pa.Table) -> dict[str, float]:
    factors = np.nan_to_num(values(regions, "LOG10_BF_BASE"), nan=_NO_FACTOR)
    return dict(zip(regions["REGION"].to_pylist(), factors, strict=True))


def gene_factors(regions: dict[str, pa.Table]) -> Plot:
    """`regions` holds the table of each command that was run with regions."""
    factors = {kind: _factor_by_region(table) for kind, table in regions.items()}
    leading = list(factors.values())[-1]
    genes = sorted(leading, key=lambda gene: -leading[gene])[:MOST_GENES]
    figure, (axes,) = panels(1, 1, 3.6)
    width = 0.8 / len(factors)
    for index, (kind, by_gene) in enumerate(factors.items()):
        heights = [by_gene[gene] if by_gene.get(gene, _NO_FACTOR) > _NO_FACTOR else np.nan for gene in genes]
        label, colour = ("iBMU", ORANGE) if kind == "ibmu" else ("BMU", BLUE)
        middles = np.arange(len(genes)) - 0.4 + (index + 0.5) * width
        axes.bar(middles, heights, width, color=colour, label=label)
    axes.axhline(0, color=DARK, linewidth=0.8)
    names = [short(gene, 14) for gene in genes]
    axes.set_xticks(range(len(genes)), names, rotation=60, ha="right", rotation_mode="anchor")
    axes.set_ylabel("log10 Bayes factor")
    axes.legend()
    reading = (
        "The evidence that each leading region holds a variant of the model, against the average prior."
        " Where both commands were run, the gap between their bars is what the annotations added."
    )
    return Plot("genes", "Bayes factors by region", reading, figure)
