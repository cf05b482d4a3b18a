"""A selection's data, where they are the summary statistics of several studies."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from gwasel.api.selection import study_tables
from gwasel.api.selection.modelling import needs_one_block, require_informed
from gwasel.api.selection.observed import Observed
from gwasel.api.selection.summarised import Summarised, remark_on, scales_for
from gwasel.api.selection.tables import View
from gwasel.api.session import Session
from gwasel.core.arrays import Array
from gwasel.core.job import State
from gwasel.io.signals.source import is_placed
from gwasel.io.stored.spill import Spill
from gwasel.io.studies.loading import Aligned, Studies
from gwasel.io.studies.table import about_study
from gwasel.io.tables.cells import joined
from gwasel.options.selection import BmuOptions
from gwasel.selection.build.comparable import Effects, common_units, refuse_shared_samples
from gwasel.selection.build.independent import Store
from gwasel.selection.build.studies import AmongStudies, Coverage, Section, over_all_blocks, shared_cuts
from gwasel.selection.build.summaries import Summaries
from gwasel.selection.model.joint import Joint, Patterns, Sharing, pattern_names
from gwasel.selection.model.likelihood import Likelihood
from gwasel.selection.model.marginal import neg_log10_p
from gwasel.selection.model.slab import TYPICAL_VARIANCE, Slab
from gwasel.selection.model.study import Study
from gwasel.selection.posterior.peaks import Answer
from gwasel.selection.sampling.sharing import correlation_quantiles, first_guess, learn_sharing

log = logging.getLogger(__name__)


class Alone(Summarised):
    """A list of one study, which is analysed as --sumstats would be."""

    def __init__(self, options: BmuOptions, panel: Studies, session: Session) -> None:
        (self._study,) = panel.studies
        super().__init__(self._study.listed.options, self._study.own, session)
        self.options = replace(options, prior_sd=self.options.prior_sd)

    def signal_tables(
        self, view: View, found: list[Answer], near: pa.Table
    ) -> Iterator[tuple[str, pa.Table]]:
        study = study_tables.Shown(self._study, self.tests(), view.study.likelihood)
        return study_tables.tables(view, found, near, [study])


class _Member(Summarised):
    """One study of several. What it inherits counts only the variants that it tested."""

    cuts: Array  # among the variants of all studies

    def __init__(self, study: Aligned, usual_frequency: Array, session: Session) -> None:
        own, self.study, self.name = study.own, study, study.listed.name
        frequency = np.where(np.isfinite(study.frequency), study.frequency, usual_frequency)
        variances = np.nan_to_num(2 * frequency * (1 - frequency), nan=TYPICAL_VARIANCE).clip(1e-6)
        self._has_units = bool((own.statistics.errors > 0).any())
        own = own if self._has_units else replace(own, frequency=frequency[study.tested])
        super().__init__(study.listed.options, own, session)
        self.coverage = Coverage(self._results, study.tested, study.ld, variances)

    def spread(self, values: Array) -> Array:
        """Over the variants of all studies."""
        out = np.full(len(self.study.frequency), np.nan)
        out[self.study.tested] = values
        return out

    def effects(self) -> Effects:
        own, sd = self.study.own, self.study.listed.sd
        samples = np.where((own.statistics.samples > 0).any(), self._results.samples, np.nan)
        z, errors, samples = map(self.spread, (own.statistics.z, self._errors, samples))
        sd = sd or ("binary" if own.is_binary else None)
        return Effects(self.name, z, errors, samples, self.coverage.variances, self._has_units, sd)

    def rescale(self, factors: Array) -> tuple[float, float]:
        """Returns the standard error of a typical variant, and the largest effect."""
        tested = self.study.tested
        errors = self._errors = self._errors * factors[tested]
        typical = float(np.median(errors * np.sqrt(self.coverage.variances[tested] / TYPICAL_VARIANCE)))
        largest = float(np.max(self.study.own.statistics.sizes * errors))
        self.slab = Slab(np.array(scales_for((), typical, largest)))  # only for fitting its variances
        return typical, largest

    def _summaries(self, spill: Store) -> Summaries:
        return AmongStudies(**vars(super()._summaries(spill)), coverage=self.coverage, cuts=self.cuts)


def _prefixed(state: State, number: int) -> State:
    return {f"study{number}.{name}": values for name, values in state.items()}


class Several(Observed):
    def __init__(self, options: BmuOptions, panel: Studies, session: Session) -> None:
        super().__init__(session)
        variants, self._panel = panel.variants, panel
        self._members = [_Member(study, panel.frequency, session) for study in panel.studies]
        self.terms = Patterns(panel.predictors, pattern_names(tuple(each.name for each in self._members)))
        refuse_shared_samples(effects := [member.effects() for member in self._members])
        places = variants.places if is_placed(variants) else np.arange(len(variants)) * 1000
        self._factors, by_variant = zip(*common_units(effects, places), strict=True)
        typical, largest = np.array(list(map(_Member.rescale, self._members, by_variant, strict=True))).T
        scales = scales_for(options.prior_sd, float(np.sum(typical**-2) ** -0.5), float(largest.max()))
        self.slab, self.options = Slab(np.array(scales)), replace(options, prior_sd=scales)
        self.units = np.ones(len(variants))
        self.is_cut_short = any(member.is_cut_short for member in self._members)
        self.panel_size = min(member.panel_size for member in self._members)
        self.can_be_one_block = not np.ptp(variants.chromosomes.codes)

    def _each(self, prepared: State, spill: Spill) -> Iterator[tuple[int, _Member, State, Section]]:
        for number, member in enumerate(self._members):
            prefix, member.cuts = f"study{number}.", np.asarray(prepared["cuts"])
            own = {name[len(prefix) :]: v for name, v in prepared.items() if name.startswith(prefix)}
            yield number, member, own, Section(spill, number, len(self._members))

    def fit(self, spill: Spill) -> State:
        coverages, codes = [each.coverage for each in self._members], self._panel.variants.chromosomes.codes
        prepared: State = {"cuts": shared_cuts(coverages, codes, needs_one_block(self.options), self.workers)}
        if len(prepared["cuts"]) > 2:
            require_informed(self.options, "These studies make several blocks", "Narrow the window.")
        for number, member, _, section in self._each(prepared, spill):
            member.options = replace(member.options, sampler=self.options.sampler)
            with about_study(member.name):
                prepared |= _prefixed(member.fit(section), number)
        return prepared

    def completed(self, prepared: State, spill: Spill) -> State:
        for number, member, own, section in self._each(prepared, spill):
            prepared = prepared | _prefixed(member.completed(own, section), number)
        return prepared

    def adopt(self, prepared: State, spill: Spill) -> Likelihood:
        self._cuts, self._likelihoods = np.asarray(prepared["cuts"]), []
        has_result = np.zeros(self.terms.n_variants, bool)
        for _, member, own, section in self._each(prepared, spill):
            log.info(f"Study {member.name}:")
            likelihood = member.adopt(own, section)
            self._likelihoods.append(
                over_all_blocks(likelihood, member.coverage.blocks(self._cuts), self._cuts)
            )
            has_result[np.delete(member.study.tested, member.contradicting)] = True
        self.contradicting = np.flatnonzero(~has_result)
        return Joint.of(
            self._likelihoods, self.contradicting, len(self.slab), first_guess(len(self._members))
        )

    def learn(self, study: Study, prepared: State) -> None:
        if "pattern_shares" not in prepared:
            prepared |= learn_sharing(study)
        assert isinstance(study.likelihood, Joint)
        (rho, low, high), shares = (
            correlation_quantiles(prepared, 0.5, 0.025, 0.975),
            prepared["pattern_shares"],
        )
        study.likelihood.share(Sharing(rho, np.asarray(shares)))
        about = {
            member.name: {"unit": factor, **member.results}
            for member, factor in zip(self._members, self._factors, strict=True)
        }
        for own in about.values():
            del own["block_starts"]
        self.results = {
            "block_starts": self._panel.variants.column("ID").take(self._cuts[:-1]).to_pylist(),
            "effect_correlation": {"median": rho, "l95": low, "u95": high},
            "effect_patterns": dict(zip(self.terms.codings, shares.tolist(), strict=True)),
            "studies": about,
            "signals_left_out": [
                f"{x} in {name}" for name, own in about.items() for x in own["signals_left_out"]
            ],
        }

    @cached_property
    def _tests(self) -> Array:
        """[study, effect or error or -log10 P, variant]. NaN for a result that contradicts the LD."""
        found = np.array([list(map(member.spread, member.tests())) for member in self._members])
        for own, member in zip(found, self._members, strict=True):
            own[:, np.setdiff1d(member.study.tested[member.contradicting], self.contradicting)] = np.nan
        return found

    def tests(self) -> tuple[Array, Array, Array]:
        """A fixed-effect meta-analysis."""
        beta, errors, _ = self._tests.swapaxes(0, 1)
        error = np.nansum(errors**-2, axis=0) ** -0.5
        mean = np.nansum(beta * errors**-2, axis=0) * error**2
        return mean, error, neg_log10_p(mean / error)

    def own_statistics(self) -> tuple[Array, Array]:
        z, is_smooth = zip(*self._by_study(), strict=True)
        return np.sum(z, axis=0) / len(z) ** 0.5, np.all(is_smooth, axis=0)

    def _by_study(self) -> Iterator[tuple[Array, Array]]:
        for member in self._members:
            z, is_smooth = map(member.spread, member.own_statistics())
            yield np.nan_to_num(z), is_smooth == 1

    def all_statistics(self) -> Iterator[tuple[Array, Array]]:
        yield self.own_statistics()
        yield from self._by_study()

    def about_loci(self, leads: Array) -> dict[str, Array]:
        """The worst mismatch of any study."""
        blocks, worst = np.searchsorted(self._cuts, leads, "right") - 1, dict[str, Array]()
        for member in self._members:
            first, stop = np.searchsorted(member.study.tested, self._cuts[[blocks, blocks + 1]])
            for name, values in member.about_loci(first * (first < stop)).items():
                worst[name] = np.maximum(worst.get(name, 0), values * (first < stop))
        return worst

    def lost_peaks(self) -> pa.Table | None:
        found = []
        for member in self._members:
            if table := member.lost_peaks():
                notes = joined(
                    pa.repeat(member.name, len(table)), table["NOTE"].combine_chunks(), separator=": "
                )
                found.append(table.set_column(table.column_names.index("NOTE"), "NOTE", notes))
        return pa.concat_tables(found) if found else None

    def signal_tables(
        self, view: View, found: list[Answer], near: pa.Table
    ) -> Iterator[tuple[str, pa.Table]]:
        shown = map(study_tables.Shown, self._panel.studies, self._tests, self._likelihoods, strict=True)
        return study_tables.tables(view, found, near, list(shown))

    def remarks(self) -> str:
        rho, shares = self.results["effect_correlation"], list(self.results["effect_patterns"].values())
        return (
            f"\nCorrelation of effects between studies: {rho['median']:.2f} (95% interval {rho['l95']:.2f} to"
            f" {rho['u95']:.2f}), for {shares[0]:.0%} of them. {sum(shares[2:]):.0%} act in one study alone."
        ) + remark_on(self.results["signals_left_out"])
