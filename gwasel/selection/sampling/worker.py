"""One thread's room for the kernels, and its answers to what they ask."""

from collections.abc import Callable
from functools import cached_property, partial
from threading import local
from weakref import proxy

import numpy as np
from scipy.linalg import helmert, solve_triangular

from gwasel.core.arrays import Array, aligned_zeros
from gwasel.core.callbacks import Callback
from gwasel.selection.model.joint import Joint
from gwasel.selection.model.people import People
from gwasel.selection.model.quadratic import fit_model
from gwasel.selection.model.regression import Fit, Fitter
from gwasel.selection.model.study import Study
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.draws import NO_GUIDE, Guide
from gwasel.selection.sampling.evidence import settle
from gwasel.selection.sampling.rows import Rows, files_of
from gwasel.selection.sampling.surrogate import Surrogate, surrogate_of
from gwasel.selection.sampling.work import NOTHING, Work, enter

_GIANT = 80.0  # χ²
_MOST_FITS = 100_000  # that are remembered


def _no_rows(block: int, term: int) -> tuple[int, Array]:
    raise AssertionError("Only people have rows.")


def _studies(joint: Joint) -> w.Studies:
    count, width = len(joint.studies), -(-int(np.diff(joint.bounds).max()) // joint.each // 16) * 16
    loadings = np.vstack([np.ones(count), helmert(count), np.eye(count)])
    room = aligned_zeros((3, count + 1, count + 1, width), np.float32)
    return w.Studies(joint.by_study, joint.correlations, loadings, room)


class Worker:
    """`others` gives the terms and the effects of all blocks but one, for exact fits among several."""

    others: Callable[[int], tuple[Array, Array]]

    def __init__(self, study: Study) -> None:
        self.study, likelihood, terms = study, study.likelihood, study.terms
        self._people = people = likelihood if isinstance(likelihood, People) else None
        self.blocks = np.zeros(study.n_blocks, w.BLOCK)
        self.blocks["first"], self.blocks["count"] = study.bounds[:-1], np.diff(study.bounds)
        if likelihood.noise is not None:
            self.blocks["squares"], self.blocks["freedom"] = likelihood.noise.T
        self.blocks["file"], self.blocks["offset"] = files_of(likelihood)
        self.blocks["is_quiet"] = people.is_quiet if people else 0
        self.blocks["is_loose"] = people.is_loose if people else 0
        self.blocks["pieces"] = people.pieces if people else 1
        width, size = -(-int(self.blocks["count"].max()) // 16) * 16, study.largest_size + 2
        room, n = terms.most_coefficients(size), len(people.space.response) if people else 1
        addresses, self._spare = np.zeros((2, study.bounds[-1]), np.int64), np.zeros(max(width, n), "f4")
        self._kept = (
            Rows(addresses[w.GRAM_ROW], study.bounds, width, 64, likelihood.gram_rows),
            Rows(
                addresses[w.ROW],
                study.bounds,
                n,
                4 * size if people else 1,
                people.rows if people else _no_rows,
            ),
        )
        self._fitter = likelihood.exact and Fitter(likelihood.exact, size)
        self._guide, self.blocks["effort"] = NO_GUIDE, 1
        self._anchors: dict[int, tuple[Array, Array, float]] = {}
        self._fits: dict[tuple[bytes, int], Fit] = {}
        self._visit, self._empty = NOTHING, likelihood.empty_evidence
        self._offsets: Array | None = None
        self._surrogate: tuple[Array, Surrogate] | None = None
        self.callback = Callback(partial(Worker._answer, proxy(self)))
        self.work = Work(
            np.zeros(1, w.STATUS),
            aligned_zeros((w.N_VECTORS, width), np.float32),
            aligned_zeros((size, width), np.float32),
            aligned_zeros((room, width), np.float32),
            np.zeros((w.N_MATRICES, room, room)),
            np.zeros((w.N_NUMBERS, room)),
            np.zeros((w.N_LISTS, room), np.int64),
            np.zeros(1, np.uint64),
            study.slab.ridges,
            study.slab.chances,
            likelihood.corrections,
            terms.indices,
            _studies(likelihood) if isinstance(likelihood, Joint) else None,
            np.zeros(study.bounds[-1], np.float32),
            addresses,
            np.zeros(n, np.float32),
        )
        self.status = status = self.work.status[0]
        status["callback"], status["each"] = self.callback.address, terms.each
        status["spare"] = self._spare.ctypes.data
        status["max_size"], status["aic"] = study.max_size, study.slab.aic
        status["width"] = 0 if terms.indices is None else terms.indices.shape[1]
        if self.work.studies:
            status["width"] = status["is_joint"] = 1

    @property
    def quadratic(self) -> tuple[Array, Array, Array, Work]:
        """The arguments with which kernels enter a block."""
        return self.blocks, self.study.likelihood.scores, self.study.likelihood.diagonal, self.work

    def begin(self, check: int, rng: np.random.Generator, uses_quiet: bool = False) -> None:
        status = self.status
        status["check"], status["uses_quiet"], status["draw"] = check, uses_quiet, 0
        if self._people and check == w.BY_RESIDUAL:
            self.work.residual[:] = response = self._people.space.response
            status["residual_squares"], status["other_squares"] = response @ response, 0
            status["other_freedom"] = 0
        self.work.stream[0] = rng.integers(2**64, dtype=np.uint64)

    def guide(self, guide: Guide) -> None:
        if guide is not self._guide:
            self.work.hints[self._guide.terms] = 0
            self.work.hints[guide.terms], self.blocks["effort"], self._guide = (
                guide.shares,
                guide.efforts,
                guide,
            )

    def gram_row(self, block: int, term: int) -> Array:
        """Of a block's term, counted from its first. A view, which later rows may overwrite."""
        return self._kept[w.GRAM_ROW].get(block, term)[: self.blocks["count"][block]]

    def forget_rows(self) -> None:
        """For a likelihood that has changed."""
        self._kept[w.GRAM_ROW].clear()

    def space_row(self, term: int) -> Array:
        """A view, which later rows may overwrite."""
        block = int(self.study.bounds.searchsorted(term, "right")) - 1
        return self._kept[w.ROW].get(block, term - int(self.study.bounds[block]))

    def surrogate(self, centre: Array) -> Surrogate:
        """The latest is kept."""
        if not self._surrogate or not np.array_equal(self._surrogate[0], centre):
            study = self.study
            self._surrogate = centre, surrogate_of(study.prior, centre, study.n_blocks * study.largest_size)
        return self._surrogate[1]

    def _anchor(self, block: int) -> tuple[Array, Array, float]:
        """The model from which a block's exact evidence is measured, with its modes and quadratic evidence.

        It is the empty one, unless that is out of reach. A giant's evidence then no longer moves with others.
        """
        if block not in self._anchors:
            assert self._people
            held = self._people.held[self.study.blocks_of(self._people.held) == block]
            held, ridge = held[: self.study.largest_size], self.work.ridges.min()
            gram, modes = (
                self._people.among(block, held).astype(float),
                self._people.scores[held].astype(float),
            )
            fit, penalty = fit_model(gram, modes, len(held), ridge, self.study.slab.aic)
            is_giant = fit > _GIANT and not self.study.terms.are_summed
            self._anchors[block] = (
                (held, modes, fit / 2 - penalty) if is_giant else (held[:0], modes[:0], 0.0)
            )
        return self._anchors[block]

    def _fit(self, size: int, scale: int) -> Fit:
        assert self._fitter
        status, work = self.status, self.work
        if self.study.shared and status["visit"] != self._visit:
            self._visit, self._offsets = (
                status["visit"],
                self._fitter.predictor(*self.others(status["block"])),
            )
            self._fits.clear()
            terms, guesses, evidence = self._anchor(int(status["block"]))
            self._empty = self._fitter(terms, work.ridges.min(), guesses, self._offsets).evidence - evidence
        terms = work.lists[w.TRIAL, :size]
        if not (found := self._fits.get(key := (terms.tobytes(), scale * bool(size)))):
            if len(self._fits) > _MOST_FITS:
                self._fits.clear()
            guesses = work.numbers[w.MEMBER_MODES, :size]
            found = self._fits[key] = self._fitter(
                terms + status["first"], work.ridges[scale], guesses, self._offsets
            )
        return found

    def _answer(self, kind: int, number: int) -> float:
        if kind in (w.GRAM_ROW, w.ROW):
            self._kept[kind].fetch(int(self.status["block"]), number)
            return 0.0
        size, scale = divmod(number, len(self.work.ridges))
        found, numbers = self._fit(size, scale), self.work.numbers
        if kind == w.FIT:
            return found.evidence - self._empty
        numbers[w.MEMBER_MODES, :size], numbers[w.MEMBER_VARIANCES, :size] = found.modes, found.variances
        numbers[w.MEMBER_DRAWS, :size] = self._drawn(found, size) if self.study.shared else found.modes
        return found.evidence - self._empty

    def _drawn(self, found: Fit, size: int) -> Array:
        """From the normal law of Laplace's approximation."""
        count, terms = len(found.factor), self.work.lists[w.TRIAL, :size] + self.status["first"]
        factor = found.factor + np.diag(np.diag(found.factor) < 1e-3)  # separated effects stay near the mode
        noise = solve_triangular(factor, self.work.numbers[w.NOISE, :count], 1, True, check_finite=False)
        return (found.coefficients + noise) @ self.study.terms.summed(terms)[0]

    def evidence(self, terms: Array, scale: int) -> tuple[float, Array]:
        """In a study of one block: a model's, with [mode or variance, member]. The terms are in order."""
        work, size, status = self.work, len(terms), self.status
        if status["draw"] != NOTHING:
            self.begin(
                w.BY_FIT if self._fitter else w.BY_RESIDUAL if self._people else w.UNCHECKED,
                np.random.default_rng(0),
            )
            enter(0, *self.quadratic)
            status["draw"], status["is_quiet"] = NOTHING, status["check"] != w.UNCHECKED
        status["scale"], work.lists[w.TRIAL, :size] = scale, terms
        value = settle(size, work)
        self.callback.check()
        return value, work.numbers[w.MEMBER_MODES : w.MEMBER_VARIANCES + 1, :size].copy()


class Workshop(local):
    """Gives each thread its own worker."""

    def __init__(self, study: Study) -> None:
        self.study = study

    @cached_property
    def worker(self) -> Worker:
        return Worker(self.study)

    def release(self) -> None:
        """This thread's worker, with its rows."""
        vars(self).pop("worker", None)
