"""A selection's data, where they are summary statistics and a panel."""

import logging
from dataclasses import replace

import numpy as np

from gwasel.api.selection.modelling import require_informed
from gwasel.api.selection.observed import Observed
from gwasel.api.session import Session
from gwasel.core.arrays import Array, Reader, offsets
from gwasel.core.errors import listing
from gwasel.core.job import State
from gwasel.io.harmonising import Harmonised
from gwasel.io.stored.states import Shelf
from gwasel.null.linkage import Linkage
from gwasel.null.mismatch import Fit, Mismatch, fit_block, fit_ratio
from gwasel.null.signals import NO_SIGNALS
from gwasel.options.selection import BmuOptions
from gwasel.selection.model.mixed import Reduced
from gwasel.selection.model.skew import neg_log10_p
from gwasel.selection.model.slab import TYPICAL_VARIANCE, Slab, default_scales
from gwasel.selection.model.study import Block
from gwasel.selection.model.terms import Terms

log = logging.getLogger(__name__)

_MOST_HELD = 100_000  # variants whose columns stay in memory; more go to a temporary file
_BARRED = -60.0  # the log evidence of a variant that contradicts the LD
_SIGNIFICANT, _LOCUS = 5.45, 500_000  # the z of P = 5e-8; base pairs
_POOR_NOISE = 0.25


def _samples(panel: Harmonised) -> Array:
    """The median where one is not given; if none is, so many that it does not matter."""
    given = panel.statistics.samples
    return np.nan_to_num(given, nan=float(np.nanmedian(given)) if (given > 0).any() else 1e12)


def _standard_errors(panel: Harmonised) -> tuple[Array, float]:
    """Each variant's, from N and its frequency where none is given; and that of a typical variant."""
    found = panel.statistics
    variances = np.nan_to_num(2 * panel.frequency * (1 - panel.frequency), nan=TYPICAL_VARIANCE).clip(1e-6)
    samples = _samples(panel)
    implied = (variances * samples) ** -0.5
    given = found.errors > 0
    errors = np.where(
        given, found.errors, implied * (np.median((found.errors / implied)[given]) if given.any() else 1)
    )
    return errors, float(np.median(errors * np.sqrt(variances / TYPICAL_VARIANCE)))


class Summarised(Observed):
    def __init__(self, options: BmuOptions, panel: Harmonised, session: Session) -> None:
        super().__init__(session)
        self._panel = panel
        self.terms = Terms(panel.predictors)
        found = panel.statistics
        variants = panel.variants
        self._errors, typical = _standard_errors(panel)
        scales = tuple(sorted(set(options.prior_sd)))
        scales = scales or default_scales(typical, 2 * float(np.max(found.sizes * self._errors)), np.inf)
        self._slab = Slab(np.array(scales))
        self.options = replace(options, prior_sd=scales)

        # A t statistic is against what its own variant leaves of the variance. The model needs one variance.
        samples = _samples(panel)
        self._widening = np.sqrt((found.sizes**2 + samples - 2) / (samples - 1))
        size = np.inf if options.in_sample_ld else options.panel_size or panel.predictors.n_samples
        places = variants.places if variants.positions.any() else None
        self._linkage = Linkage(
            found.z / self._widening, samples, panel.predictors, size, places, variants.chromosomes.codes
        )
        self.units = np.ones(len(variants))
        self._shelf = Shelf(session.outputs.staging if session.outputs else None)
        nothing = Reduced(
            self.terms, self._slab, 0, np.empty((0, 1)).__getitem__, np.zeros(1), 1.0, np.empty(0)
        )
        self.blocks = [Block(nothing, 0, len(variants))]
        self._built = False

    def own_statistics(self) -> tuple[Array, Array]:
        return self._linkage.z, ~(np.abs(self._panel.frequency - 0.5) > 0.49)

    def _reserve(self) -> None:
        longest = min(self._linkage.longest, self.terms.n_variants)
        count = self.terms.n_variants
        rank = min(longest, self._panel.predictors.n_samples)
        held = 4 * rank * (count * (count <= _MOST_HELD) + 2 * min(count, 48 * longest))
        self.session.fit_memory(held + 500 * count, 24 * longest**2 + (1 << 26))

    def _kept(self, columns: Array) -> Reader:
        return self._shelf.rows(columns) if self.terms.n_variants > _MOST_HELD else columns.__getitem__

    def _block(self, fit: Fit, start: int, stop: int, ratio: float) -> Block:
        """The neighbours' signals are projected out, so that none is found twice."""
        space = fit.space(ratio)
        is_own = (fit.variants >= start) & (fit.variants < stop)
        rows, own = space.rows(slice(None)), fit.variants[is_own]
        beside = np.linalg.qr(rows[~is_own].T)[0]
        rows = rows[is_own]
        response = space.response - beside @ (space.response @ beside)
        errors = (self._errors * self._widening)[own] * fit.rotated.scales[is_own]
        unit = min(fit.mismatch.inflation, 1.0) ** 0.5  # as for individuals, the slab is in residual SDs

        columns, variances = np.zeros((stop - start, len(response)), np.float32), np.zeros(stop - start)
        columns[own - start] = (rows - (rows @ beside) @ beside.T) * (unit / errors[:, None]).astype(
            np.float32
        )
        variances[own - start] = ratio * (errors / unit) ** 2
        likelihood = Reduced(self.terms, self._slab, start, self._kept(columns), response, unit, variances)
        if len(own) < stop - start:
            barred = np.where(np.isin(np.arange(start, stop), own), 0, _BARRED).astype(np.float32)
            likelihood.corrections = start, np.broadcast_to(barred, (len(self._slab), len(barred)))
        return Block(likelihood, start, stop)

    def fit(self) -> State:
        linkage, wanted = self._linkage, self.options.polygenic
        self._reserve()
        cuts = linkage.cuts(self.workers)
        if len(cuts) > 2:
            require_informed(
                self.options, "These summary statistics make several blocks", "Narrow the window."
            )
        ratio, fits = (
            (0.0, {}) if wanted == "none" else fit_ratio(linkage, cuts, wanted == "on", self.workers)
        )

        def build(number: int) -> tuple[Block, Array, Mismatch]:
            fit = fit_block(linkage, cuts, number, ratio, fits.pop(number, None))
            return (
                self._block(fit, int(cuts[number]), int(cuts[number + 1]), ratio),
                fit.variants,
                fit.mismatch,
            )

        blocks, used, mismatches = zip(
            *self.workers.map(build, range(len(cuts) - 1), "Finding linkage"), strict=True
        )
        self.blocks, self._built = list(blocks), True
        return {
            "cuts": cuts,
            "ratio": np.array(ratio),
            "mismatches": np.array(mismatches),
            "used": np.concatenate(used).astype(np.int32),
            "used_counts": np.array(list(map(len, used))),
        }

    def adopt(self, prepared: State) -> None:
        cuts = prepared["cuts"].tolist()
        ratio = float(prepared["ratio"])
        self._mismatches = prepared["mismatches"]
        used = np.split(prepared["used"].astype(np.int64), offsets(prepared["used_counts"])[1:-1])

        def build(number: int) -> Block:
            fit = Fit(
                used[number],
                self._linkage.rotated(used[number]),
                Mismatch(*self._mismatches[number].tolist()),
                NO_SIGNALS,
            )
            return self._block(fit, cuts[number], cuts[number + 1], ratio)

        if not self._built:
            self._reserve()
            self.blocks = list(self.workers.map(build, range(len(used)), "Finding linkage"))
        self.contradicting = np.concatenate(
            [
                np.setdiff1d(np.arange(b.start, b.stop), some)
                for b, some in zip(self.blocks, used, strict=True)
            ]
        )
        self.resolved |= {"polygenic": "on" if ratio else "none"} if self.options.polygenic == "auto" else {}
        self._report(ratio)

    def _report(self, ratio: float) -> None:
        inflation, noise = np.median(self._mismatches, axis=0)
        worst = self._mismatches.max(axis=0)
        size, lost = self._linkage.panel_size, self._strong_and_lost()
        log.info(
            f"Blocks: {len(self.blocks):,}. In the median one the LD's mismatch inflates variances by"
            f" {inflation:.2f} and adds {noise:.2g} to each z's; at worst, {worst[0]:.2f} and {worst[1]:.2g}."
        )
        if len(self.contradicting):
            log.info(f"Dropped {len(self.contradicting):,} variants (contradicts the LD).")
        if noise > _POOR_NOISE:
            log.warning(
                "The LD explains these results poorly, so few signals will be found. Check that the panel has"
                " the study's ancestry, and that signs are for the same alleles."
            )
        mismatch = {
            "median_inflation": inflation,
            "median_noise": noise,
            "most_inflation": worst[0],
            "most_noise": worst[1],
        }
        mismatch |= {"panel_size": None if size == np.inf else size, "contradicting": len(self.contradicting)}
        starts = self._panel.variants.column("ID").take([block.start for block in self.blocks]).to_pylist()
        self.results = {"block_starts": starts, "ld_mismatch": mismatch, "signals_left_out": lost}
        if ratio:
            share = ratio * self.terms.n_variants / np.median(self._linkage.samples)
            known = {"share": share} if (self._panel.statistics.samples > 0).any() else {}
            self.results["background"] = {"route": "LD blocks", "ratio": ratio, **known}
            log.info(f"A polygenic background gives each variant an effect whose χ² is {ratio:.2g}.")

    def _strong_and_lost(self) -> list[str]:
        """The results that were left out, though they are the strongest of a significant locus."""
        variants, (labels, sizes, places) = self._panel.variants, self._panel.lost
        kept = self._panel.statistics.sizes.copy()
        gone = self.contradicting
        sizes, places = np.append(sizes, kept[gone]), np.append(places, variants.places[gone])
        kept[gone] = 0
        order = np.argsort(variants.places, kind="stable")
        named = []
        strong = np.flatnonzero(sizes > _SIGNIFICANT)
        ordered = variants.places[order]
        for row in strong[np.argsort(-sizes[strong], kind="stable")].tolist():
            first, stop = np.searchsorted(ordered, places[row] + np.array([-_LOCUS, _LOCUS]))
            rivals = kept if places[row] < 0 else kept[order[first:stop]]
            if len(rivals) and sizes[row] > rivals.max():
                kept[order[first:stop] if places[row] >= 0 else slice(None)] = sizes[row]
                label = labels[row] if row < len(labels) else variants.column("ID")[gone[row - len(labels)]]
                named.append(f"{label} (z = {sizes[row]:.1f})")
        return named

    def tests(self) -> tuple[Array, Array, Array]:
        found = self._panel.statistics
        return found.z * self._errors, self._errors, neg_log10_p(found.tested)

    def about_loci(self, leads: Array) -> dict[str, Array]:
        numbers = np.searchsorted([block.start for block in self.blocks], leads, "right") - 1
        return dict(zip(("LD_INFLATION", "LD_NOISE"), self._mismatches[numbers].T, strict=True))

    def remarks(self) -> str:
        if not self.results or not (lost := self.results["signals_left_out"]):
            return ""
        return (
            f"\nLeft out, though the strongest of their loci: {listing(lost)}. Sets there may lack the causal"
            " variant; excluded.tsv gives the reasons."
        )
