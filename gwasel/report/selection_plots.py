"""Plots of `bmu` and `ibmu` runs."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes

from gwasel.core.arrays import Array
from gwasel.report.style import (
    BLUE,
    COLOURS,
    DARK,
    GREY,
    ORANGE,
    RED,
    Genome,
    Plot,
    panels,
    short,
    values,
    visible,
)
from gwasel.report.summary import strongest_annotations

MOST_LOCI, MOST_ANNOTATIONS, MOST_GENES = 24, 30, 30
_NO_FACTOR = -99  # stands for a missing Bayes factor, so that it sorts last


def _alignment(along: float) -> str:
    """Keeps a label inside the plot, given how far along the axis it is."""
    if along < 0.05:
        return "left"
    return "right" if along > 0.95 else "center"


def _label_peaks(axes: Axes, x: Array, pip: Array, ids: pa.ChunkedArray) -> None:
    """Name the likeliest variants, except where a label would cover an earlier one."""
    start, width = x.min(), np.ptp(x)
    count = min((pip > 0.3).sum(), 40)
    labelled: list[tuple[float, float]] = []
    for index in np.argsort(-pip, kind="stable")[:count]:
        place, height = point = x[index], pip[index]
        if all(abs(place - at) > 0.11 * width or abs(height - level) > 0.08 for at, level in labelled):
            labelled.append(point)
            label, side = short(ids[index], 16), _alignment((place - start) / max(width, 1))
            axes.annotate(label, point, (0, 4), textcoords="offset points", ha=side, fontsize=7)


def _pips(variants: pa.Table, genome: Genome) -> Plot:
    figure, (axes,) = panels(1, 1, 3.2)
    pip, in_set = values(variants, "PIP"), np.isfinite(values(variants, "CS"))
    shown = visible(genome.x, pip)
    for parity, colour in enumerate((DARK, GREY)):
        points = shown[genome.chromosomes[shown] % 2 == parity]
        axes.plot(genome.x[points], pip[points], ".", color=colour, markersize=4)
    if in_set.any():
        axes.plot(genome.x[in_set], pip[in_set], "o", color=ORANGE, markersize=4, label="In a credible set")
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98))
    _label_peaks(axes, genome.x, pip, variants["ID"])
    axes.set(ylabel="PIP", ylim=(-0.03, 1.1))
    genome.label(axes.xaxis)
    reading = (
        "Each point is a variant's posterior inclusion probability (PIP): the chance that it belongs in the"
        " model, averaged over the others. Linked variants share one signal, so several middling PIPs in one"
        " place can be a certain locus."
    )
    return Plot("pips", "Inclusion probabilities", reading, figure)


def _loci(variants: pa.Table, genome: Genome) -> Plot:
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


def _alpha(alpha: pa.Table) -> Plot:
    alpha = strongest_annotations(alpha, MOST_ANNOTATIONS)
    figure, (axes,) = panels(1, 1, 1.3 + 0.22 * len(alpha))
    figure.subplots_adjust(left=0.25)
    low, high, rows = values(alpha, "L95"), values(alpha, "U95"), np.arange(len(alpha))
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


def _convergence(trace: pa.Table, chains: pa.Table) -> Plot:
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
    figure.subplots_adjust(wspace=0.42)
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
    figure.subplots_adjust(bottom=0.27)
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


def plots(tables: dict[str, pa.Table]) -> Iterator[Plot]:
    variants = tables["variants"]
    genome = Genome(variants)
    yield _pips(variants, genome)
    if len(tables["credible_sets"]):
        yield _loci(variants, genome)
    if tables["alpha"]["ANNOT"].to_pylist() not in ([], ["(baseline)"]):
        yield _alpha(tables["alpha"])
    if "trace" in tables:
        yield _convergence(tables["trace"], tables["chains"])
