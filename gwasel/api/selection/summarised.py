"""A selection's data, where they are summary statistics and a panel."""

import logging
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gwasel.api.selection.modelling import needs_one_block, require_informed
from gwasel.api.selection.observed import Observed
from gwasel.api.selection.signal_tables import rsids_of
from gwasel.api.session import Session
from gwasel.core.arrays import Array
from gwasel.core.errors import InputError, counted, listing
from gwasel.core.job import State
from gwasel.io.harmonising import Harmonised
from gwasel.io.results.statistics import SIGNIFICANT
from gwasel.io.sites.variants import CHROMOSOME_SPAN
from gwasel.io.stored.spill import BYTES_HELD
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import texts
from gwasel.options.selection import BmuOptions
from gwasel.selection.build.independent import Store, independent_of, is_stored
from gwasel.selection.build.sample_sizes import sample_sizes
from gwasel.selection.build.statistics import Results
from gwasel.selection.build.summaries import Summaries
from gwasel.selection.model.likelihood import Independent
from gwasel.selection.model.marginal import neg_log10_p
from gwasel.selection.model.slab import TYPICAL_VARIANCE, Slab, default_scales
from gwasel.selection.model.terms import Terms

log = logging.getLogger(__name__)

_LOCUS = 500_000  # base pairs
_FEW_RESULTS, _ONE_LOCUS = 32, 2_000_000
_POOR_NOISE, _VISIBLE = 0.25, 3.5  # a mismatch; and the z that some variant must keep under it
_REMEDY = "Check that the panel has the study's ancestry, and that signs are for the same alleles."


def _samples(panel: Harmonised) -> Array:
    found, is_own = panel.statistics, np.isfinite(panel.study_frequency)
    frequency, size = (
        (panel.study_frequency, np.inf)
        if is_own.mean() > 0.5
        else (panel.frequency, panel.predictors.n_samples)
    )
    return sample_sizes(found.samples, found.errors, frequency, size, panel.info)


def _standard_errors(panel: Harmonised, samples: Array) -> tuple[Array, float]:
    """Each variant's, from N and its frequency where none is given; and that of a typical variant."""
    found = panel.statistics
    variances = np.nan_to_num(2 * panel.frequency * (1 - panel.frequency), nan=TYPICAL_VARIANCE).clip(1e-6)
    implied = (variances * samples) ** -0.5
    given = found.errors > 0
    errors = np.where(
        given, found.errors, implied * (np.median((found.errors / implied)[given]) if given.any() else 1)
    )
    return errors, float(np.median(errors * np.sqrt(variances / TYPICAL_VARIANCE)))


def scales_for(given: tuple[float, ...], typical_error: float, largest_effect: float) -> tuple[float, ...]:
    return tuple(sorted(set(given))) or default_scales(typical_error, 2 * largest_effect, np.inf)


def remark_on(lost: list[str]) -> str:
    return bool(lost) * (
        f"\nLeft out, though the strongest of their loci: {listing(lost)}. Sets there may lack the causal"
        " variant; excluded.tsv gives the reasons."
    )


class Summarised(Observed):
    def __init__(self, options: BmuOptions, panel: Harmonised, session: Session) -> None:
        super().__init__(session)
        self._panel = panel
        self.terms = Terms(panel.predictors)
        found = panel.statistics
        variants = panel.variants
        self._errors, typical = _standard_errors(panel, samples := _samples(panel))
        scales = scales_for(options.prior_sd, typical, float(np.max(found.sizes * self._errors)))
        self.slab = Slab(np.array(scales))
        self.options = replace(options, prior_sd=scales)

        # A t statistic is against what its own variant leaves of the variance. The model needs one variance.
        self._widening = np.sqrt((found.sizes**2 + samples - 2) / (samples - 1))
        size = np.inf if options.in_sample_ld else options.panel_size or panel.predictors.n_samples
        places = variants.places if variants.positions.any() else None
        self._results = Results(
            found.z / self._widening, samples, panel.predictors, size, places, variants.chromosomes.codes
        )
        self.units = np.ones(len(variants))
        self.is_cut_short, self.panel_size = self._results.is_cut_short, size
        self.can_be_one_block = not np.ptp(variants.chromosomes.codes)

    def own_statistics(self) -> tuple[Array, Array]:
        return self._results.z, ~(np.abs(self._panel.frequency - 0.5) > 0.49)

    def _summaries(self, spill: Store) -> Summaries:
        count, longest = self.terms.n_variants, min(self._results.longest, self.terms.n_variants)
        rank = longest if np.ptp(self._results.samples) else min(longest, self._panel.predictors.n_samples)
        held = min(4 * longest * count, BYTES_HELD) + 8 * rank * min(count, 48 * longest)
        self.session.fit_memory(held + 200 * count, 32 * longest**2 + (1 << 25))
        return Summaries(
            self.terms, self.slab, self._results, self._errors * self._widening, self.workers, spill
        )

    def fit(self, spill: Store) -> State:
        places = self._panel.variants.places
        if self.is_cut_short and len(places) > _FEW_RESULTS and np.ptp(places) > _ONE_LOCUS:
            source = self.options.sumstats if isinstance(self.options.sumstats, str) else "--sumstats"
            least = np.quantile(np.abs(self._results.z), 0.02)
            raise InputError(
                f"{source} holds only significant results: nearly every abs(z) is above {least:.1f}."
                " Fine-mapping needs every variant of each locus, whatever its P. Give the full results."
            )
        if self.is_cut_short:
            log.warning(
                "These results are all significant, so no baseline, background or inflation is learned."
            )
        prepared = self._summaries(spill).fit(str(self.options.polygenic), needs_one_block(self.options))
        if len(prepared["cuts"]) > 2:
            require_informed(
                self.options, "These summary statistics make several blocks", "Narrow the window."
            )
        noise, kept = (
            np.median(prepared["mismatches"][:, 1]),
            prepared["scores"] ** 2 / (prepared["diagonal"] + 1e-30),
        )
        if (
            noise > _POOR_NOISE
            and kept.max() < _VISIBLE**2
            and self._panel.statistics.sizes.max() > SIGNIFICANT
        ):
            raise InputError(
                f"The LD explains these results so poorly that no signal could be found. {_REMEDY}"
            )
        return prepared

    def completed(self, prepared: State, spill: Store) -> State:
        return prepared if is_stored(prepared, spill) else self._summaries(spill).rebuilt(prepared)

    def adopt(self, prepared: State, spill: Store) -> Independent:
        self._cuts, self._mismatches, ratio = (
            prepared["cuts"],
            prepared["mismatches"],
            float(prepared["ratio"]),
        )
        self.contradicting = prepared["contradicting"]
        self.slab = replace(self.slab, weights=prepared.get("scale_chances"))
        self.resolved |= {"polygenic": "on" if ratio else "none"} if self.options.polygenic == "auto" else {}
        self._report(ratio)
        return independent_of(prepared, spill)

    def _report(self, ratio: float) -> None:
        inflation, noise = np.median(self._mismatches, axis=0)
        worst = self._mismatches.max(axis=0)
        size, lost = (
            self._results.panel_size,
            [f"{label} (z = {z:.1f})" for label, z, _ in self._strong_and_lost],
        )
        log.info(
            f"Blocks: {len(self._mismatches):,}. In the median one the LD's mismatch inflates variances by"
            f" {inflation:.2f} and adds {noise:.2g} to each z's; at worst, {worst[0]:.2f} and {worst[1]:.2g}."
        )
        if len(self.contradicting):
            log.info(f"Dropped {counted(len(self.contradicting), 'variant')} (contradicts the LD).")
        if noise > _POOR_NOISE:
            log.warning(f"The LD explains these results poorly, so few signals will be found. {_REMEDY}")
        mismatch = {
            "median_inflation": inflation,
            "median_noise": noise,
            "most_inflation": worst[0],
            "most_noise": worst[1],
        }
        mismatch |= {"panel_size": None if size == np.inf else size, "contradicting": len(self.contradicting)}
        starts = self._panel.variants.column("ID").take(self._cuts[:-1]).to_pylist()
        self.results = {"block_starts": starts, "ld_mismatch": mismatch, "signals_left_out": lost}
        if ratio:
            share = ratio * self.terms.n_variants / np.median(self._results.samples)
            known = {"share": share} if (self._panel.statistics.samples > 0).any() else {}
            self.results["background"] = {"route": "LD blocks", "ratio": ratio, **known}
            log.info(f"A polygenic background gives each variant an effect whose χ² is {ratio:.2g}.")

    @cached_property
    def _strong_and_lost(self) -> list[tuple[str, float, int]]:
        """The label, z and place of each result left out, though the strongest of a significant locus."""
        variants, (labels, sizes, places) = self._panel.variants, self._panel.lost
        kept = self._panel.statistics.sizes.copy()
        gone = self.contradicting
        sizes, places = np.append(sizes, kept[gone]), np.append(places, variants.places[gone])
        kept[gone] = 0
        order = np.argsort(variants.places, kind="stable")
        named = []
        strong = np.flatnonzero(sizes > SIGNIFICANT)
        ordered = variants.places[order]
        for row in strong[np.argsort(-sizes[strong], kind="stable")].tolist():
            first, stop = np.searchsorted(ordered, places[row] + np.array([-_LOCUS, _LOCUS]))
            rivals = kept if places[row] < 0 else kept[order[first:stop]]
            if len(rivals) and sizes[row] > rivals.max():
                kept[order[first:stop] if places[row] >= 0 else slice(None)] = sizes[row]
                label = labels[row] if row < len(labels) else variants.column("ID")[gone[row - len(labels)]]
                named.append((label.as_py(), float(sizes[row]), int(places[row])))
        return named

    def tests(self) -> tuple[Array, Array, Array]:
        found = self._panel.statistics
        return found.z * self._errors, self._errors, neg_log10_p(found.tested)

    def about_loci(self, leads: Array) -> dict[str, Array]:
        numbers = np.searchsorted(self._cuts, leads, "right") - 1
        return dict(zip(("LD_INFLATION", "LD_NOISE"), self._mismatches[numbers].T, strict=True))

    def lost_peaks(self) -> pa.Table | None:
        if not self._strong_and_lost:
            return None
        labels, sizes, places = map(list, zip(*self._strong_and_lost, strict=True))
        reasons = dict(
            zip(
                *self._panel.excluded.filter(pc.is_in(self._panel.excluded["ID"], texts(labels)))
                .to_pydict()
                .values(),
                strict=True,
            )
        )
        names = self._panel.variants.chromosomes.names
        return result_table(
            {
                "CHROM": texts([names[place // CHROMOSOME_SPAN] if place >= 0 else None for place in places]),
                "POS": pa.array(
                    [place % CHROMOSOME_SPAN if place >= 0 else None for place in places], pa.int64()
                ),
                "LEAD": texts(labels),
                "RSID": rsids_of(texts(labels)),
                "NEG_LOG10_P": neg_log10_p(np.array(sizes)),
                "STATUS": texts(["excluded"] * len(labels)),
                "NOTE": texts([reasons.get(label, "contradicts the LD") for label in labels]),
            }
        )

    def remarks(self) -> str:
        return remark_on(self.results["signals_left_out"])
