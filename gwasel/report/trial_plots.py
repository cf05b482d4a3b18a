"""Survival by genotype, and effects by arm."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.report.style import BLUE, GREEN, GREY, RED, Plot, panels, short, values


def _by_variant(table: pa.Table) -> list[pa.Table]:
    return [table.filter(pc.equal(table["ID"], name)) for name in table["ID"].unique()]


def survival(table: pa.Table) -> Plot:
    leads = _by_variant(table)
    figure, grid = panels(len(leads), min(len(leads), 3), 2.6, 3.0)
    for axes, curves in zip(grid, leads, strict=True):
        for copies in np.unique(values(curves, "COPIES")).astype(int):
            curve = curves.filter(values(curves, "COPIES") == copies)
            allele = short(curve["A1"][0].as_py() or "A1", 6)
            count = values(curve, "N" if "N" in curve.column_names else "AT_RISK")[0]  # 0.5.1 has no N
            label = f"{copies} × {allele} (n = {count:,.0f})"
            axes.step(
                values(curve, "TIME"),
                values(curve, "SURVIVAL"),
                where="post",
                color=(BLUE, GREEN, RED)[copies],
                label=label,
            )
        axes.set(title=short(curves["ID"][0]), xlabel="Time", ylabel="Share without an event", xlim=(0, None))
        axes.legend(fontsize=7)
    reading = "Kaplan and Meier's curves for the lead of each locus, by copies of its A1, without adjustment."
    return Plot("survival", "Survival by genotype", reading, figure)


def arms(table: pa.Table, exposure: str) -> Plot:
    leads = _by_variant(table)
    figure, grid = panels(len(leads), min(len(leads), 3), 2.0, 3.0 if len(leads) > 1 else 5.0)
    for axes, effects in zip(grid, leads, strict=True):
        rows = np.arange(len(effects))
        axes.axvline(0, color=GREY, linewidth=0.8)
        axes.errorbar(
            values(effects, "BETA"), rows, xerr=1.96 * values(effects, "SE"), fmt="o", color=BLUE, capsize=3
        )
        axes.set_yticks(
            rows,
            [
                f"{short(arm, 16)}\nn = {n:,.0f}"
                for arm, n in zip(effects["ARM"], values(effects, "N"), strict=True)
            ],
        )
        allele = short(effects["A1"][0].as_py() or "A1", 6)
        axes.set(
            title=short(effects["ID"][0]),
            xlabel=f"Effect of each {allele}",
            ylabel=short(exposure),
            ylim=(len(rows) - 0.5, -0.5),
        )
    reading = (
        "The effect of each interaction's lead within each arm, given the covariates, with its 95%"
        " interval. A continuous exposure is cut into thirds. Leads were chosen for their difference,"
        " which flatters it."
    )
    return Plot("arms", "Effects by arm", reading, figure)
