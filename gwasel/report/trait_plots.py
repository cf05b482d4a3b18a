"""Plots of a `qtl` run."""

from itertools import cycle

import pyarrow as pa
import pyarrow.compute as pc

from gwasel.report.style import BLUE, COLOURS, DARK, GREY, Plot, panels, short, values
from gwasel.report.summary import leading_traits

_MOST_TRAITS, _LEAST_FLANK = 12, 20


def distances(table: pa.Table) -> Plot:
    figure, (axes,) = panels(1, 1, 3.0)
    places = range(len(table))
    axes.vlines(places, values(table, "L95"), values(table, "U95"), BLUE)
    axes.plot(places, values(table, "PRIOR"), "o", color=BLUE)
    edges = zip(values(table, "FROM_KB"), values(table, "TO_KB"), strict=True)
    axes.set_xticks(places, [f"{low:,g} to {high:,g}" for low, high in edges])
    axes.set(xlabel="Distance from the trait, kb", ylabel="Prior chance of a variant", yscale="log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter("")
    reading = (
        "The learned chance that a variant with no annotation affects a trait, with its 95% interval. It"
        " should fall with distance. If it does not, check the traits' positions and the genome build."
    )
    return Plot("distances", "The prior by distance", reading, figure)


def strongest(traits: pa.Table, variants: pa.Table) -> Plot:
    top = leading_traits(traits, _MOST_TRAITS)[1].to_pylist()
    figure, every = panels(len(top), min(len(top), 3), 2.0)
    for axes, trait in zip(every, top, strict=True):
        own = variants.filter(pc.field("TRAIT") == trait["TRAIT"])
        x, pips, sets = (values(own, "POS") - trait["POS"]) / 1000, values(own, "PIP"), values(own, "CS")
        axes.axvline(0, color=DARK, linewidth=0.6, linestyle=":")
        axes.plot(x, pips, ".", color=GREY, markersize=3)
        for number, colour in zip(range(1, int(trait["SETS"]) + 1), cycle(COLOURS)):
            axes.plot(x[sets == number], pips[sets == number], "o", color=colour, markersize=3.5)
        reach = 1.1 * abs(x[(sets > 0) | (pips > 0.02)]).max(initial=_LEAST_FLANK)
        axes.set(title=short(trait["TRAIT"], 30), xlim=(-reach, reach), ylim=(-0.04, 1.04))
    figure.supxlabel("Position from the trait's start, kb", fontsize=9)
    figure.supylabel("PIP", fontsize=9)
    reading = "The traits with the most significant leads. Each colour is a credible set."
    return Plot("traits", "The strongest traits", reading, figure)
