"""One trait's rows of each table, and the tables of the prior."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy.special import expit, logit, ndtr

from gwasel.api.selection import factor_tables, signal_tables
from gwasel.api.selection.tables import View
from gwasel.api.traits.mapping import Mapping, Tables
from gwasel.core.arrays import Array
from gwasel.io.filters import Panel
from gwasel.io.sites.genes import Genes
from gwasel.io.sites.variants import Variants
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import texts
from gwasel.selection.build.traits import TraitBlock
from gwasel.selection.model.traits import CisPrior
from gwasel.selection.posterior.loci import loci
from gwasel.selection.posterior.peaks import Answer, answers, clump
from gwasel.selection.posterior.posterior import Coefficients, Posterior, summarise
from gwasel.selection.posterior.signals import COVERAGE
from gwasel.selection.posterior.traits import TraitPosterior
from gwasel.selection.sampling.learning import Learned

_LEAST_PIP = 0.001
_LEAST_ABSENT = 1e-6  # no chain of its own weighs a certain variant, so its Bayes factor is only a bound


def _posterior(found: TraitPosterior, share: float) -> Posterior:
    """With what a View needs for the variants, the signals and the sets."""
    averaged, nothing = found.averaged, np.empty(0)
    return Posterior(
        log_odds=logit(averaged.pips.clip(1e-300, 1 - _LEAST_ABSENT)),
        error=averaged.errors,
        beta=averaged.beta,
        variance=averaged.variance,
        shares=np.ones((len(averaged.pips), 1)),
        prior_log_odds=logit(share * expit(found.prior_log_odds)),
        region_log_odds=nothing,
        region_prior_log_odds=nothing,
        models=found.models,
        model_chances=nothing,
        coefficients=Coefficients(*[nothing] * 8),
        scale_chances=nothing,
        log_global_bf=np.nan,
        signals=found.signals,
    )


@dataclass(frozen=True)
class TraitTables:
    mapping: Mapping
    panel: Panel
    learned: Learned
    tolerance: float
    genes: Genes | None

    def _factors(
        self, trait: int, view: View, found: TraitPosterior, listed: list[Answer], scores: Array
    ) -> pa.Table:
        """A Bayes factor must not hold the factor on a first signal, which counts where there is no other."""
        cis, log_empty = self.mapping.cis, found.averaged.log_empty

        def log_lift(log_absent: float) -> float:
            alone = np.exp(min(log_empty - log_absent, 0))
            return float(np.log(1 - alone + alone * np.exp(found.occupancy) + 1e-300))

        usual = log_lift(0)
        return factor_tables.factors_of(
            view.study.terms.predictors,
            [s._replace(log_absent=s.log_absent + log_lift(s.log_absent) - usual) for s in found.signals],
            listed,
            log_odds=view.posterior.log_odds,
            prior_log_odds=found.prior_log_odds + usual,
            effects=view.posterior.beta,
            scores=scores,
            places=view.panel.variants.positions,
            rows=np.arange(cis.starts[trait], cis.stops[trait]),
            trait=cis.names[trait].as_py(),
            window=tuple(cis.limits[:, trait].tolist()),
        )

    def __call__(self, trait: int, block: TraitBlock) -> Tables:
        cis, predictors = self.mapping.cis, block.outcome.terms.predictors
        span, name = cis.span(trait), cis.names[trait]
        variants = Variants(cis.variants.source, cis.variants.table[span], cis.variants.autosomes)
        panel = replace(self.panel, variants=variants, frequency=self.panel.frequency[cis.order[span]])
        beta, errors, scores = tests = block.tests()
        peaks = clump(predictors, np.nan_to_num(scores), variants.positions)
        study, chains = self.mapping.chains(trait, block, self.learned)
        found = chains.posterior(peaks, self.tolerance)
        posterior, pips = _posterior(found, self.learned.shares.mean()), found.averaged.pips
        sets = found.sets
        view = View(
            panel,
            study,
            posterior,
            sets,
            loci(found.signals, variants.positions, pips),
            self.mapping.factors(trait, self.learned),
        )
        listed = answers(
            predictors, found.signals, peaks, np.nan_to_num(beta / errors), np.zeros(len(pips), int), np.inf
        )

        is_kept, lead = pips >= _LEAST_PIP, int(pips.argmax())
        for answer in listed:
            is_kept[
                answer.lead if answer.signal is None else found.signals[answer.signal].holding(COVERAGE)
            ] = True
        for each in sets:
            is_kept[each.variants] = True
        alone = {"MARGINAL_BETA": beta, "MARGINAL_SE": errors, "NEG_LOG10_P": scores}
        own = {"variants": view.variants(None, alone).filter(is_kept)}
        if listed or not trait:  # the first trait gives each table its columns
            own["signals"] = signal_tables.signals(view, listed, tests, None, self.genes)
        if sets or not trait:
            own["credible_sets"] = view.credible_sets()
        row = {
            "CHROM": cis.chromosomes[trait : trait + 1],
            "POS": cis.sites[0, trait : trait + 1],
            "VARIANT_CT": [len(pips)],
            "PIP": -np.expm1([min(found.averaged.log_empty, 0)]),
            "SIGNALS": [sum(found.signals[a.signal].chance > 0.5 for a in listed if a.signal is not None)],
            "LEAD": texts(view.ids(np.array([lead]))),
            "NEG_LOG10_P": scores[[lead]],
            "SETS": [len(sets)],
            "SAMPLE_CT": [predictors.n_samples],
            "MAX_PIP_SE": posterior.error.max(keepdims=True),
            "CROWDED": [found.crowded_share],
        }
        own["traits"] = result_table(row)
        named = {key: table.add_column(0, "TRAIT", pa.repeat(name, len(table))) for key, table in own.items()}
        return named | {"factors": self._factors(trait, view, found, listed, scores)}


def with_rates(traits: pa.Table) -> pa.Table:
    """Q is the expected share of false ones, among the traits that are at least as likely."""
    _, places, counts = np.unique(
        doubts := 1 - traits["PIP"].to_numpy(), return_inverse=True, return_counts=True
    )
    rates = np.bincount(places, doubts).cumsum() / counts.cumsum()
    return traits.add_column(traits.column_names.index("PIP") + 1, "Q", pa.array(rates[places]))


def distances(prior: CisPrior, learned: Learned) -> pa.Table:
    """The chance of a variant with no annotation in each class of distance, over all traits."""
    edges = np.array([0, *prior.distances, prior.window]) / 1000
    draws = (learned.coefficients * prior.units).reshape(-1, len(prior.names))[:, : len(edges) - 1]
    rises = np.column_stack([draws[:, :0:-1].cumsum(axis=1)[:, ::-1], np.zeros(len(draws))])
    chances = ndtr(prior.baseline + draws[:, :1] + rises) * learned.shares.reshape(-1, 1)
    mean, _, lower, upper, *_ = summarise(chances)
    columns = {"FROM_KB": edges[:-1], "TO_KB": edges[1:], "PRIOR": mean, "L95": lower, "U95": upper}
    return result_table(columns | {"FOLD": mean / mean[-1]})
