"""A posterior as the tables that users read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit, log_ndtr

from gwasel.core.arrays import Array, batches, odds_against
from gwasel.core.job import Workers
from gwasel.io.filters import Panel
from gwasel.io.sites.regions import Regions
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import joined, texts
from gwasel.report.summary import as_text, leading_signals, leading_variants, shown, strongest_annotations
from gwasel.selection.model.prior import BASELINE_NAMES, Annotations
from gwasel.selection.model.study import Study
from gwasel.selection.posterior.loci import Locus
from gwasel.selection.posterior.posterior import Coefficients, Posterior
from gwasel.selection.posterior.signals import CredibleSet
from gwasel.selection.sampling.draws import Draws

_MOST_MODELS, _MOST_MEMBERS = 1000, 250_000
_TRACE_POINTS = 500
_CHAIN_ROWS = 2000
_FLANK, _NEIGHBOURS, _WIDEST = 250_000, (25, 600), 2500  # around a locus: base pairs, variants, and variants
_SHOWN_ANNOTATIONS = 4


def _bayes_factors(log_odds: Array, prior_log_odds: Array, log_base_empty: Array | float) -> dict[str, Array]:
    return {
        "PRIOR": expit(prior_log_odds),
        "LOG10_BF": (log_odds - prior_log_odds) / np.log(10),
        "LOG10_BF_BASE": (log_odds - odds_against(log_base_empty)) / np.log(10),
    }


@dataclass(frozen=True)
class View:
    """Each public method gives the table, or the manifest's section, of its name."""

    panel: Panel
    study: Study
    posterior: Posterior
    sets: list[CredibleSet]
    found_loci: list[Locus]
    unit: Array  # of each variant's effect

    def ids(self, variants: Array) -> list[str]:
        return self.panel.variants.column("ID").take(variants).to_pylist()

    @property
    def _log_base_empty(self) -> Array:
        """The log chance that each variant stays out, under the prior that LOG10_BF_BASE compares with."""
        prior = self.study.prior
        chances = expit(self.posterior.prior_log_odds)
        if prior.n_baselines:
            return np.log1p(-chances.reshape(prior.kinds, -1).mean(axis=1)).repeat(
                len(chances) // prior.kinds
            )
        return np.full(len(chances), log_ndtr(-prior.baseline))

    def _stretches(self, groups: list[Array]) -> dict[str, pa.Array]:
        """Each group's chromosome, which is its first variant's, and its first and last positions there."""
        variants = self.panel.variants
        ends = np.zeros((3, len(groups)), np.int64)
        for number, group in enumerate(groups):
            group = group[variants.chromosomes.codes[group] == variants.chromosomes.codes[group[0]]]
            ends[:, number] = group[0], *group[np.argsort(variants.positions[group])[[0, -1]]]
        names = {"CHROM": "CHROM", "START": "POS", "END": "POS"}
        return {
            name: variants.column(source).take(rows)
            for (name, source), rows in zip(names.items(), ends, strict=True)
        }

    @cached_property
    def _effect_units(self) -> Array:
        return self.unit * self.study.likelihood.units.repeat(np.diff(self.study.cuts))

    def weights(self, workers: Workers) -> Array:
        """[variant, coding] -> its mean effect, with its share of the background, for a polygenic score."""
        posterior, likelihood = self.posterior, self.study.likelihood
        selected = np.nan_to_num(expit(posterior.log_odds) * posterior.beta) * self._effect_units / self.unit
        effects = selected[:, None] * np.nan_to_num(posterior.shares, nan=1 / self.study.terms.each)
        effects[:, 0] += likelihood.background_effects(effects.ravel(), workers)[:: self.study.terms.each]
        return effects * self.unit[:, None]

    def per_allele(self, weights: Array) -> pa.Table:
        """The same for each copy of A1, in the three columns that `plink2 --score` reads by default.

        A dominant or recessive effect becomes its slope on the allele count, at Hardy-Weinberg proportions.
        """
        terms, variants, frequency = self.study.terms, self.panel.variants, self.panel.frequency
        if terms.a1_is_major is not None:
            minor = np.minimum(frequency, 1 - frequency)
            slopes = {"additive": np.ones(len(minor)), "dominant": 1 - minor, "recessive": minor}
            weights = weights * np.column_stack([slopes[name] for name in terms.codings])
            weights[terms.a1_is_major] *= -1
        names = {name: variants.column(name) for name in ("ID", "A1")}
        return result_table(names | {"WEIGHT": weights.sum(axis=1)})

    def variants(self, entered: Array | None, further: dict[str, Array]) -> pa.Table:
        """The columns that every run has, with `further` ones, and then those that options add."""
        posterior, terms, variants = self.posterior, self.study.terms, self.panel.variants
        in_set = np.zeros(len(variants), np.int64)
        for number, found in enumerate(self.sets, 1):
            in_set[found.variants] = number
        columns = {name: variants.column(name) for name in ("CHROM", "POS", "ID", "A1", "A2")} | {
            "A1_FREQ": self.panel.frequency,
            "PIP": expit(posterior.log_odds),
            "PIP_SE": posterior.error,
            **_bayes_factors(posterior.log_odds, posterior.prior_log_odds, self._log_base_empty),
            "BETA": posterior.beta * self._effect_units,
            "BETA_SD": np.sqrt(posterior.variance.clip(0)) * self._effect_units,
            "CS": pa.array(in_set, mask=in_set == 0),
            **further,
        }
        if terms.a1_is_major is not None:
            columns["EFFECT_ALLELE"] = variants.alleles(np.arange(len(variants)), terms.a1_is_major)
        if len(terms.codings) > 1:
            columns |= {
                f"SHARE_{name.upper()}": share
                for name, share in zip(terms.codings, posterior.shares.T, strict=True)
            }
        if entered is not None:
            columns["FIRST_ENTRY"] = pa.array(entered, mask=entered < 0)
        return result_table(columns)

    def models(self) -> pa.Table:
        models, codings = self.posterior.models, self.study.terms.codings
        best = np.argsort(-self.posterior.model_chances, kind="stable")[:_MOST_MODELS]
        best = best[models.sizes[best].cumsum() - models.sizes[best] < _MOST_MEMBERS]
        chosen = models.take(best)
        terms = chosen.members["term"][np.lexsort((chosen.members["term"], chosen.owners))]
        names = self.ids(terms // len(codings))
        if len(codings) > 1:
            names = [
                f"{name}({codings[term % len(codings)]})" for name, term in zip(names, terms, strict=True)
            ]
        listed = [
            ",".join(names[start : start + size]) or None
            for start, size in zip(chosen.starts, chosen.sizes, strict=False)
        ]
        ranks = np.arange(len(best)) + 1
        chances = self.posterior.model_chances[best]
        return result_table(
            {"RANK": ranks, "PROB": chances, "SIZE": chosen.sizes.astype(np.int64), "VARIANTS": texts(listed)}
        )

    def credible_sets(self) -> pa.Table:
        ids = [self.ids(found.variants) for found in self.sets]
        locus_of = {
            signal: number for number, locus in enumerate(self.found_loci, 1) for signal in locus.signals
        }
        leads = np.array([found.variants[0] for found in self.sets], np.int64)
        columns = {
            "CS": np.arange(len(ids)) + 1,
            "SIZE": np.array([len(names) for names in ids], np.int64),
            "COVERAGE": np.array([found.coverage for found in self.sets]),
            "MIN_ABS_R": np.array([found.min_abs_r for found in self.sets]),
            "LEAD": texts([names[0] for names in ids]),
            "VARIANTS": texts([",".join(names) for names in ids]),
            **self._stretches([found.variants for found in self.sets]),
            "LEAD_PIP": expit(self.posterior.log_odds[leads]),
            "BETA": (self.posterior.beta * self._effect_units)[leads],
            "LOCUS": np.array([locus_of[found.signal] for found in self.sets], np.int64),
        }
        return result_table(columns)

    def loci(self, further: Callable[[Array], dict[str, Array]]) -> pa.Table:
        groups = [locus.variants for locus in self.found_loci]
        leads = np.array([group[0] for group in groups], np.int64)
        columns = {
            "LOCUS": np.arange(len(groups)) + 1,
            **self._stretches(groups),
            "LEAD": texts(self.ids(leads)),
            "PIP": np.array([locus.chance for locus in self.found_loci], float),
            "SIGNALS": np.array([locus.n_signals for locus in self.found_loci], float),
            **further(leads),
        }
        return result_table(columns)

    def regions(self, regions: Regions) -> pa.Table:
        sizes = np.diff(regions.members.indptr).astype(np.int64) // self.study.prior.kinds
        odds = self.posterior.region_log_odds
        log_base_empty = self._log_base_empty @ regions.members
        factors = _bayes_factors(odds, self.posterior.region_prior_log_odds, log_base_empty)
        columns = {"REGION": texts(regions.names), "VARIANT_CT": sizes, "PIP": expit(odds)}
        groups = [regions.variants_of(region) for region in range(len(sizes))]
        return result_table(columns | factors | self._stretches(groups))

    def surroundings(self, leads: Array, marks: Annotations) -> pa.Table:
        """For plots of these leads' loci: their neighbours' LD, and the annotations that matter."""
        variants = self.panel.variants
        predictors = self.study.terms.predictors
        pieces = [np.empty((3, 0))]
        p = predictors.n_variants // self.study.prior.kinds
        codes = variants.chromosomes.codes
        for number, locus in enumerate(self.found_loci, 1):
            if (lead := locus.variants[0]) in leads:
                first = locus.variants.min()
                last = locus.variants.max()
                start = lead // p * p
                reach = int(
                    np.clip(
                        np.sum(np.abs(variants.places[:p] - variants.places[lead]) < _FLANK) // 2,
                        *_NEIGHBOURS,
                    )
                )
                near = np.arange(
                    max(first - reach, lead - _WIDEST, start),
                    min(last + reach, lead + _WIDEST, start + p - 1) + 1,
                )
                near = near[codes[near] == codes[lead]]
                pieces.append(
                    np.array(
                        [
                            np.full(len(near), number),
                            near,
                            predictors.correlations(locus.variants[:1], near)[0] ** 2,
                        ]
                    )
                )
        loci, rows, r2 = np.hstack(pieces)
        rows = rows.astype(np.int64) % p
        first = self.study.prior.n_baselines
        columns = {"LOCUS": loci.astype(np.int64), "ID": variants.column("ID").take(rows), "R2": r2}
        chances = self.posterior.coefficients.selected[first:] * [
            name not in marks.genes for name in marks.names
        ]
        for index in np.argsort(-chances, kind="stable")[
            : min(np.count_nonzero(chances), _SHOWN_ANNOTATIONS)
        ]:
            columns[f"ANNOT_{marks.names[index]}"] = marks.values(index, p)[rows]
        return result_table(columns)

    def alpha(self) -> pa.Table:
        return alpha(self.study.prior.names, self.posterior.coefficients)

    def chains(self, draws: Draws) -> pa.Table:
        """The share of each chain's draws that hold each of the likelier variants."""
        odds = self.posterior.log_odds
        count = min((odds > -6).sum(), _CHAIN_ROWS)
        variants = np.sort(np.argsort(-odds, kind="stable")[:count])
        incidence = draws.models.incidence(len(odds), len(self.study.terms.codings))[:, variants]
        shares = {
            f"CHAIN{n}": incidence[rows].mean(axis=0)
            for n, rows in enumerate(draws.by_chain(np.arange(len(draws.heads))), 1)
        }
        return result_table({"ID": texts(self.ids(variants)), **shares})

    def results(self) -> dict[str, Any]:
        posterior, slab = self.posterior, self.study.slab
        scales = {}
        if not slab.aic:
            scales = dict(zip(map(str, slab.scales), posterior.scale_chances, strict=True))
        return {
            "log10_global_bf": posterior.log_global_bf / np.log(10),
            "mean_model_size": float(expit(posterior.log_odds).sum()),
            "credible_sets": len(self.sets),
            "loci": len(self.found_loci),
            "prior_sd_posterior": scales,
        }


def alpha(annotations: tuple[str, ...], coefficients: Coefficients) -> pa.Table:
    names = ("MEAN", "SD", "L95", "U95", "P_POSITIVE", "PIP", "RHAT", "ESS")
    statistics = dict(zip(names, coefficients, strict=True))
    statistics["PIP"] = statistics.pop("PIP")  # it comes last
    return result_table({"ANNOT": texts(annotations), **statistics})


def with_products(panel: Panel, exposure: str) -> Panel:
    """Each variant again, named for its product."""
    table = panel.variants.table
    products = table.set_column(
        2, "ID", joined(panel.variants.column("ID"), pa.repeat(exposure, len(table)), separator=":")
    )
    variants = replace(panel.variants, table=pa.concat_tables([table, products]).combine_chunks())
    return replace(panel, variants=variants, frequency=np.tile(panel.frequency, 2))


def side_by_side(variants: pa.Table) -> pa.Table:
    """The products' rows as further columns of their variants'."""
    main, products = variants[: len(variants) // 2], variants[len(variants) // 2 :]
    for name in ("PIP", "LOG10_BF", "BETA", "BETA_SD", "PIP_SE", "CS", "NEG_LOG10_P"):
        main = main.append_column(f"GXE_{name}", products[name])
    return main


def trace(draws: Draws, empty_evidence: float) -> pa.Table:
    places = draws.by_chain(np.arange(len(draws.heads)))
    length = places.shape[1]
    kept = np.arange(0, length, -(-length // _TRACE_POINTS))
    heads = draws.heads[places[:, kept].ravel()]
    iterations = draws.burn_in + 1 + kept * (draws.iterations - draws.burn_in) // length
    columns = {
        "CHAIN": np.repeat(np.arange(draws.n_chains) + 1, len(kept)),
        "ITERATION": np.tile(iterations, draws.n_chains),
        "SIZE": heads["size"].sum(axis=1, dtype=np.int64),
        "LOG_EVIDENCE": heads["evidence"].sum(axis=1) + empty_evidence,
    }
    return result_table(columns)


def annotations(used: Annotations, panel: Panel) -> Iterator[pa.Table]:
    for rows in batches(np.arange(len(panel.variants)), max((1 << 24) // len(used.names), 1)):
        columns = {"ID": panel.variants.column("ID").take(rows)}
        for name, column in zip(used.names, used.columns, strict=True):
            is_dense = column.dtype.kind == "f"  # otherwise it lists the variants that have the annotation
            columns[name] = column[rows] if is_dense else np.isin(rows, column).astype(np.int8)
        yield result_table(columns)


def summary(signals: pa.Table, variants: pa.Table, alpha: pa.Table, results: dict[str, Any]) -> str:
    text = as_text(*leading_signals(signals, 20)) if len(signals) else ""
    text += as_text("Top variants", leading_variants(variants, 5 if len(signals) else 10))
    if set(alpha["ANNOT"].to_pylist()) - set(BASELINE_NAMES):
        strongest = strongest_annotations(alpha, 8)
        text += as_text("Annotations", strongest.select(["ANNOT", "PIP", "MEAN", "L95", "U95", "P_POSITIVE"]))
    factor = results["log10_global_bf"]
    return text + (
        f"\nLoci: {results['loci']}. Credible sets: {results['credible_sets']}."
        f" Mean model size: {results['mean_model_size']:.1f}."
        f" log10 Bayes factor for any association: {shown(float(factor) if np.isfinite(factor) else None)}."
    )
