"""A posterior as the tables that users read."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit, log_ndtr

from gwasel.core.arrays import Array, batches, odds_against
from gwasel.io.cells import texts
from gwasel.io.cohort import Cohort
from gwasel.io.regions import Regions
from gwasel.io.tsv import result_table
from gwasel.report.summary import as_text, leading_variants, shown, strongest_annotations
from gwasel.selection.credible import CredibleSet
from gwasel.selection.draws import Draws
from gwasel.selection.posterior import Posterior
from gwasel.selection.prior import Annotations
from gwasel.selection.target import Target

_MOST_MODELS = 1000
_TRACE_POINTS = 500
_CHAIN_ROWS = 2000


def _bayes_factors(log_odds: Array, prior_log_odds: Array, log_base_empty: Array | float) -> dict[str, Array]:
    return {
        "PRIOR": expit(prior_log_odds),
        "LOG10_BF": (log_odds - prior_log_odds) / np.log(10),
        "LOG10_BF_BASE": (log_odds - odds_against(log_base_empty)) / np.log(10),
    }


@dataclass(frozen=True)
class View:
    """Each public method gives the table, or the manifest's section, of its name."""

    cohort: Cohort
    target: Target
    posterior: Posterior
    sets: list[CredibleSet]
    unit: float  # of the outcome

    def _ids(self, variants: Array) -> list[str]:
        return self.cohort.variants.column("ID").take(variants).to_pylist()

    def variants(self, entered: Array | None) -> pa.Table:
        posterior, target, variants = self.posterior, self.target, self.cohort.variants
        in_set = np.zeros(len(variants), np.int64)
        for number, found in enumerate(self.sets, 1):
            in_set[found.variants] = number
        columns = {name: variants.column(name) for name in ("CHROM", "POS", "ID", "A1", "A2")} | {
            "A1_FREQ": self.cohort.data.frequency * (1 if self.cohort.data.counts_alleles else np.nan),
            "PIP": expit(posterior.log_odds),
            "PIP_SE": posterior.error,
            **_bayes_factors(posterior.log_odds, posterior.prior_log_odds, log_ndtr(-target.prior.baseline)),
            "BETA": posterior.beta * self.unit,
            "BETA_SD": np.sqrt(posterior.variance.clip(0)) * self.unit,
            "CS": pa.array(in_set, mask=in_set == 0),
        }
        if target.a1_is_major is not None:
            columns["EFFECT_ALLELE"] = variants.alleles(np.arange(len(variants)), target.a1_is_major)
        if len(target.codings) > 1:
            columns |= {
                f"SHARE_{name.upper()}": share
                for name, share in zip(target.codings, posterior.shares.T, strict=True)
            }
        if entered is not None:
            columns["FIRST_ENTRY"] = pa.array(entered, mask=entered < 0)
        return result_table(columns)

    def models(self) -> pa.Table:
        models, codings = self.posterior.models, self.target.codings
        best = np.argsort(-self.posterior.model_chances, kind="stable")[:_MOST_MODELS]
        chosen = models.take(best)
        terms = chosen.members["term"][np.lexsort((chosen.members["term"], chosen.owners))]
        names = self._ids(terms // len(codings))
        if len(codings) > 1:
            names = [
                f"{name}({codings[term % len(codings)]})" for name, term in zip(names, terms, strict=True)
            ]
        listed = [
            ",".join(names[start : start + size]) or None
            for start, size in zip(chosen.starts, chosen.sizes, strict=False)
        ]
        ranks, chances = np.arange(len(best)) + 1, self.posterior.model_chances[best]
        return result_table(
            {"RANK": ranks, "PROB": chances, "SIZE": chosen.sizes.astype(np.int64), "VARIANTS": texts(listed)}
        )

    def credible_sets(self) -> pa.Table:
        ids = [self._ids(found.variants) for found in self.sets]
        columns = {
            "CS": np.arange(len(ids)) + 1,
            "SIZE": np.array([len(names) for names in ids], np.int64),
            "COVERAGE": np.array([found.coverage for found in self.sets]),
            "MIN_ABS_R": np.array([found.min_abs_r for found in self.sets]),
            "LEAD": texts([names[0] for names in ids]),
            "VARIANTS": texts([",".join(names) for names in ids]),
        }
        return result_table(columns)

    def regions(self, regions: Regions) -> pa.Table:
        sizes = np.diff(regions.members.indptr).astype(np.int64)
        odds = self.posterior.region_log_odds
        log_base_empty = sizes * log_ndtr(-self.target.prior.baseline)
        factors = _bayes_factors(odds, self.posterior.region_prior_log_odds, log_base_empty)
        columns = {"REGION": texts(regions.names), "VARIANT_CT": sizes, "PIP": expit(odds)}
        return result_table(columns | factors)

    def alpha(self) -> pa.Table:
        names = ("MEAN", "SD", "L95", "U95", "P_POSITIVE", "RHAT", "ESS")
        statistics = dict(zip(names, self.posterior.coefficients, strict=True))
        return result_table({"ANNOT": texts(self.target.prior.names), **statistics})

    def chains(self, draws: Draws) -> pa.Table:
        """The share of each chain's draws that hold each of the likelier variants."""
        odds = self.posterior.log_odds
        count = min((odds > -6).sum(), _CHAIN_ROWS)
        variants = np.sort(np.argsort(-odds, kind="stable")[:count])
        incidence = draws.models.incidence(len(odds), len(self.target.codings))[:, variants]
        shares = {
            f"CHAIN{n}": incidence[rows].mean(axis=0)
            for n, rows in enumerate(draws.by_chain(np.arange(len(draws.heads))), 1)
        }
        return result_table({"ID": texts(self._ids(variants)), **shares})

    def results(self) -> dict[str, Any]:
        posterior, target = self.posterior, self.target
        scales = {}
        if not target.aic:
            scales = dict(zip(map(str, target.scales), posterior.scale_chances, strict=True))
        return {
            "log10_global_bf": posterior.log_global_bf / np.log(10),
            "mean_model_size": float(expit(posterior.log_odds).sum()),
            "credible_sets": len(self.sets),
            "prior_sd_posterior": scales,
        }


def trace(draws: Draws) -> pa.Table:
    places = draws.by_chain(np.arange(len(draws.heads)))
    length = places.shape[1]
    kept = np.arange(0, length, -(-length // _TRACE_POINTS))
    heads = draws.heads[places[:, kept].ravel()]
    iterations = draws.burn_in + 1 + kept * (draws.iterations - draws.burn_in) // length
    columns = {
        "CHAIN": np.repeat(np.arange(draws.n_chains) + 1, len(kept)),
        "ITERATION": np.tile(iterations, draws.n_chains),
        "SIZE": heads["size"].astype(np.int64),
        "LOG_EVIDENCE": heads["evidence"].copy(),
    }
    return result_table(columns)


def annotations(used: Annotations, cohort: Cohort) -> Iterator[pa.Table]:
    for rows in batches(np.arange(len(cohort.variants)), max((1 << 24) // len(used.names), 1)):
        columns = {"ID": cohort.variants.column("ID").take(rows)}
        for name, column in zip(used.names, used.columns, strict=True):
            is_dense = column.dtype.kind == "f"  # otherwise it lists the variants that have the annotation
            columns[name] = column[rows] if is_dense else np.isin(rows, column).astype(np.int8)
        yield result_table(columns)


def summary(variants: pa.Table, alpha: pa.Table, results: dict[str, Any]) -> str:
    text = as_text("Top variants", leading_variants(variants, 10))
    if len(alpha) > 1:
        strongest = strongest_annotations(alpha, 8)
        text += as_text("Annotations", strongest.select(["ANNOT", "MEAN", "L95", "U95", "P_POSITIVE"]))
    factor = results["log10_global_bf"]
    return text + (
        f"\nCredible sets: {results['credible_sets']}. Mean model size: {results['mean_model_size']:.1f}."
        f" log10 Bayes factor for any association: {shown(float(factor) if np.isfinite(factor) else None)}."
    )
