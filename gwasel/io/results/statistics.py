"""Each row's test, from whichever of z, an effect, its error and P a file gives."""

import logging
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtri, ndtri_exp

from gwasel.core.arrays import Array
from gwasel.core.errors import InputError
from gwasel.io.sites.roles import Roles
from gwasel.io.sites.sites import Sites
from gwasel.io.tables.cells import is_text, mask, numbers, texts
from gwasel.io.tables.table import Table, fold

log = logging.getLogger(__name__)

SIGNIFICANT = float(-ndtri(5e-8 / 2))
"""The abs(z) of P = 5e-8."""

_NO_EFFECT = 1.0  # an abs(z) above this, with an effect rounded to 0, has lost its sign
_TINY = r"^(?P<digits>[1-9](?:\.\d*)?)[eE]-(?P<power>[3-9]\d\d|\d{4,})$"
_UNDERFLOW = 1e-300  # below this, programs print 0 or a floor
_LEAST_NORMAL = 2.3e-308
_EPSILONS = (2e-16, 2.2e-16, 2.22e-16, 2.220446e-16, np.finfo(float).eps)  # the floor of R's P, as printed
_FEWEST_PEOPLE = 30  # an N that is never more than this counts studies
_NO_ERROR = texts(["", ".", "NA", "PASS"])


class Statistics(NamedTuple):
    """By row, with NaN for what a file does not give."""

    sizes: Array  # abs(z), or abs(t)
    signs: Array
    tested: Array  # the abs(z) whose tails are P
    errors: Array
    samples: Array
    frequency: Array  # of the effect's allele

    @property
    def z(self) -> Array:
        return np.where((self.signs == 0) & (self.sizes > _NO_EFFECT), np.nan, self.sizes * self.signs)

    def take(self, rows: Array, signs: Array | float = 1.0) -> Statistics:
        """Some rows, for the other allele where `signs` is -1."""
        taken = Statistics(*(values[rows] for values in self))
        frequency = np.where(np.less(signs, 0), 1 - taken.frequency, taken.frequency)
        return taken._replace(signs=taken.signs * signs, frequency=frequency)


def _first(count: int, *candidates: Array | None) -> Array:
    """Each row's first finite value."""
    found = None
    for values in (each for each in candidates if each is not None):
        if found is not None and (known := np.isfinite(found)).all():
            return found
        found = values if found is None else np.where(known, found, values)
    return np.full(count, np.nan) if found is None else np.where(np.isfinite(found), found, np.nan)


def _slack(z: Array) -> Array:
    """How far two figures for one z may differ through rounding."""
    return 0.1 + 0.02 * z


def _size_of_log(log_p: Array) -> Array:
    return -ndtri_exp(log_p - np.log(2))


def _log_of_tiny(column: pa.Array) -> Array:
    """METAL and BOLT-LMM print a P that no float can hold. NaN for any other."""
    parts = pc.extract_regex(column, _TINY)
    digits, power = (
        pc.struct_field(parts, name).cast(pa.float64()).to_numpy(zero_copy_only=False)
        for name in ("digits", "power")
    )
    return np.log(digits) - power * np.log(10)


class _Columns:
    """One piece's columns, by role."""

    def __init__(self, table: Table, roles: Roles, sites: Sites) -> None:
        self.table, self.roles, self.sites = table, roles, sites

    def __getitem__(self, role: str) -> Array | None:
        if (name := self.roles[role]) is None:
            return None
        return numbers(self.table, self.table.names.index(name), self.sites.labels, infinite=True)

    def first(self, *candidates: Array | None) -> Array:
        return _first(len(self.table), *candidates)

    def failed(self) -> Array:
        table, roles, failed = self.table, self.roles, np.zeros(len(self.table), bool)
        if name := roles["ERROR"]:
            failed |= ~mask(pc.is_in(table[name], _NO_ERROR))
        if (name := roles["REMARK"]) and (scores := self["LOG10P"]) is not None:
            # A missing score is all that regenie's --no-split says of a failure.
            failed |= mask(pc.match_substring(table[name], "TEST_FAIL")) | np.isnan(scores)
        if (converged := self["CONVERGED"]) is not None:
            failed |= converged == 0
        return failed

    def frequency(self) -> Array:
        found = self["FREQ"]
        if found is None and (copies := self["COPIES"]) is not None:
            found = copies / self.first(self["TWICE_N"])
        if found is None and (two := self["TWO_COPIES"]) is not None:
            none, one = self.first(self["NO_COPY"]), self.first(self["ONE_COPY"])
            found = (one / 2 + two) / (none + one + two)
        found = self.first(found)
        if (name := self.roles.frequency_of) not in (
            None,
            self.roles["A1"],
        ) and self.sites.effect is not None:
            found = np.where(mask(pc.equal(self.table[name or ""], self.sites.effect)), found, 1 - found)
        return np.where((found >= 0) & (found <= 1), found, np.nan)


class Tests:
    """Works through a file's pieces in order, and then settles what only the whole can tell.

    A row's abs(z) comes from the most exact column that agrees with its P. P has the last word: after a
    saddlepoint or Firth correction, an effect over its error is not the test.
    """

    def __init__(self, roles: Roles, sample_size: float | None) -> None:
        self._roles, self._sample_size = roles, sample_size or np.nan
        self._p_is_log = False
        self._effect_is_ratio: bool | None = None
        self._n_counts_studies: bool | None = False if "N" in roles.chosen else None
        self._compared = self._contradicting = self._usable = 0
        self._least_p = 1.0
        self._at_least_p: list[tuple[Array, Array]] = []  # the rows, and their abs(z) from other columns
        # Without its own χ², BOLT-LMM's effects are those of a weaker model than its P.
        chi_square = fold(roles["CHISQ"] or "")
        self._p_alone = fold(roles["P"] or "") == "P_BOLT_LMM" and chi_square in ("", "CHISQ_BOLT_LMM_INF")

    def _effects(self, columns: _Columns) -> Array:
        effects, ratios = columns["BETA"], columns["OR"]
        if self._roles["LOWER"] and effects is not None:  # regenie's --htp, whose Effect may be an odds ratio
            if self._effect_is_ratio is None:
                self._effect_is_ratio = not (effects <= 0).any()
            effects = np.log(effects) if self._effect_is_ratio else effects
        return columns.first(effects, None if ratios is None else np.log(ratios))

    def _samples(self, columns: _Columns) -> Array:
        half, stated, twice, cases = (columns[role] for role in ("HALF_N", "N", "TWICE_N", "N_CASES"))
        if self._n_counts_studies is None and stated is not None and (stated > 0).any():
            self._n_counts_studies = bool(np.nanmax(stated) < _FEWEST_PEOPLE)
            if self._n_counts_studies:
                log.info(
                    f"{columns.table.source}: {self._roles['N']} is at most {np.nanmax(stated):g},"
                    " so it counts"
                    f" studies. If it counts people, give --columns N={self._roles['N']}."
                )
        samples = columns.first(
            None if half is None else 2 * half,
            None if self._n_counts_studies else stated,
            None if twice is None else twice / 2,
            None if cases is None else cases + columns.first(columns["N_CONTROLS"]),
        )
        return np.where(samples > 2, samples, self._sample_size)

    def _from_p(self, columns: _Columns) -> tuple[Array, Array | None]:
        """The abs(z) that the test gave; and P, where that is what it came from."""
        p, scores = columns["P"], columns["LOG10P"]
        tested = None if scores is None else _size_of_log(-np.abs(scores) * np.log(10))
        if p is None:
            return columns.first(tested), None
        self._p_is_log |= bool(self._roles["MAY_BE_LOG"] and (p < 0).any())  # in one release of Pan-UKB
        if self._p_is_log:
            return columns.first(tested, _size_of_log(p)), None
        if (p < 0).any():
            p[(p == -9) | ((p == -1) & bool(self._roles["ERROR"]))] = np.nan  # PLINK's and SNPTEST's missing
        if (wrong := (p > 1) | (p < 0)).any():
            raise InputError(
                f"{columns.table.source}: {columns.sites.labels[wrong.argmax()]} has P {p[wrong][0]:g}."
                " If that"
                f" is a logarithm to base 10, give --columns LOG10P={self._roles['P']},P=none."
            )
        if tested is not None:
            p[np.isfinite(tested)] = np.nan
        sizes, small = -ndtri(p / 2), np.flatnonzero(p < 3e-16)
        sizes[small[(p[small] < _UNDERFLOW) | np.isin(p[small], _EPSILONS)]] = np.nan
        tiny = small[p[small] < _LEAST_NORMAL]
        if len(tiny) and is_text(cells := columns.table[self._roles["P"] or ""]):
            sizes[tiny] = _size_of_log(_log_of_tiny(cells.take(tiny)))
        return columns.first(tested, sizes), p

    def _note_least(self, p: Array, rows: Array, exact: Array) -> None:
        if (least := np.fmin.reduce(p, initial=1)) < self._least_p:
            self._least_p, self._at_least_p = least, []
        if least == self._least_p < 1:
            self._at_least_p.append((rows[p == least], exact[p == least]))

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def of(self, table: Table, sites: Sites) -> Statistics:
        columns = _Columns(table, self._roles, sites)
        z, chi_square, effects = columns["Z"], columns["CHISQ"], self._effects(columns)
        errors = columns.first(columns["SE"])
        errors[errors <= 0] = np.nan
        exact = np.abs(
            columns.first(z, None if chi_square is None else np.sqrt(chi_square), effects / errors)
        )
        (tested, p), samples = self._from_p(columns), self._samples(columns)
        if np.isnan(errors).any():
            errors = columns.first(errors, np.abs(effects) / columns.first(exact, tested))

        apart = np.flatnonzero(np.abs(exact - tested) > _slack(tested))
        as_student = np.sqrt(samples[apart] * np.log1p(exact[apart] ** 2 / samples[apart]))
        apart = apart[~(np.abs(as_student - tested[apart]) <= _slack(tested[apart]))]
        self._compared += int(np.count_nonzero(np.isfinite(exact + tested)))
        self._contradicting += len(apart)
        sizes = np.where(np.isnan(exact), tested, exact)
        sizes[apart] = tested[apart]
        if p is not None:
            floored = np.flatnonzero(np.isnan(sizes) & (p >= 0))
            sizes[floored] = _size_of_log(np.log(p[floored].clip(1e-323)))
            self._note_least(np.where(np.isnan(tested) | (p < _UNDERFLOW), np.nan, p), sites.numbers, exact)
        failed = columns.failed()
        sizes[failed] = tested[failed] = np.nan
        self._usable += int(np.count_nonzero(np.isfinite(sizes)))
        signs = np.sign(effects if z is None else np.where(np.abs(effects) > 0, effects, z))
        signs[np.isnan(signs)] = 0
        tested = np.where(np.isnan(tested), sizes, tested)
        return Statistics(sizes, signs, tested, errors, samples, columns.frequency())

    def _at_floor(self) -> tuple[Array, Array]:
        """The rows whose P is only the least that was printed, and their true abs(z).

        Variants in perfect LD tie too, but then so do their z-scores.
        """
        rows, exact = np.hstack([np.empty((2, 0)), *self._at_least_p])
        rows, exact = rows[np.isfinite(exact)], exact[np.isfinite(exact)]
        is_round = self._least_p < 1e-15 and abs(np.log10(self._least_p) % -1) < 1e-9
        is_floor = len(rows) > 1 and (is_round or np.ptp(exact) > _slack(exact.min()))
        return (rows, exact) if is_floor else (rows[:0], exact[:0])

    def settle(self, source: str, found: Statistics, rows: Array) -> None:
        """Corrects what `of` gave for these rows, which are in ascending order."""
        if not self._usable:
            raise InputError(
                f"{source} has no usable column Z, STAT, CHISQ, P or LOG10P, nor BETA or OR with SE. Name its"
                " columns with --columns, as in BETA=effect,SE=error."
            )
        floored, exact = self._at_floor()
        are_many = self._contradicting - len(floored) > 0.1 * self._compared
        if are_many:
            log.warning(f"{source}: many of its effects and errors contradict P, so z is taken from P.")
        if are_many or self._p_alone:
            found.sizes[:] = found.tested
        places = np.searchsorted(rows, floored.astype(rows.dtype)).clip(max=len(rows) - 1)
        ours, exact = places[is_held := rows[places] == floored], exact[is_held]
        found.sizes[ours] = found.tested[ours] = np.maximum(exact, found.tested[ours])
