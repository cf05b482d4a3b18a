"""The evidence of one trial model: the block's quadratic, and the exact one that corrects it."""

import math

from gwasel.core.addresses import floats_at
from gwasel.core.arrays import Array
from gwasel.core.callbacks import call_back
from gwasel.core.cholesky import inverse_diagonal
from gwasel.core.elementary import find, larger
from gwasel.core.jit import inline, kernel
from gwasel.core.stream import gamma, normal
from gwasel.selection.model.quadratic import fit_model, gain, squares_left
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.joint_evidence import fit_jointly
from gwasel.selection.sampling.work import NOTHING, Studies, Work, dot, kept


@kernel
def without(left_out: int, work: Work) -> int:
    """Make the model but for one position the trial model, in order. Returns its size."""
    trial, count = work.lists[w.TRIAL], 0
    for position in range(work.status[0].size):
        if position != left_out:
            term, place, count = work.lists[w.MEMBERS, position], count, count + 1
            while place and trial[place - 1] > term:
                trial[place], place = trial[place - 1], place - 1
            trial[place] = term
    return count


@inline
def present(work: Work) -> int:
    return without(NOTHING, work)


@inline
def _key(term: int, k: int, indices: Array | None) -> int:
    if indices is None:
        return term
    return indices[term, k]


@kernel
def fit_gram(size: int, scale: int, studies: Studies | None, work: Work) -> tuple[float, float]:
    """The fit and the penalty of the trial model, from GRAM and TRIAL_SCORES. Sets MODE and FACTOR."""
    if studies is not None:
        return fit_jointly(size, scale, studies, work)
    at, gram, factor = work.status[0], work.matrices[w.GRAM], work.matrices[w.FACTOR]
    trial, keys, places, mode = (
        work.lists[w.TRIAL],
        work.lists[w.KEYS],
        work.lists[w.PLACES],
        work.numbers[w.MODE],
    )
    width, count = larger(at.width, 1), 0
    for entry in range(size * width):  # a member adds to one coefficient, or to each of its risk indices
        member = entry // width
        key = _key(at.first + trial[member], entry % width, work.indices)
        place = places[entry] = NOTHING if key < 0 else find(keys, count, key) if at.width else count
        if place == count:
            keys[count], mode[count], count = key, 0.0, count + 1
            for other in range(count):
                factor[place, other] = 0.0
    for entry in range(size * width):
        if places[entry] != NOTHING:
            line, links = factor[places[entry]], gram[entry // width]
            mode[places[entry]] += work.numbers[w.TRIAL_SCORES, entry // width]
            for k in range(width):
                for other in range(size):
                    place = places[other * width + k]
                    if 0 <= place <= places[entry]:
                        line[place] += links[other]
    at.n_coefficients = count
    fit, penalty = fit_model(factor, mode, count, work.ridges[scale], at.aic > 0)
    for member in range(size if work.corrections.shape[1] else 0):
        penalty -= work.corrections[scale, at.first + trial[member]]
    for member in range(size):
        work.numbers[w.MEMBER_MODES, member] = mode[places[member * width]]
    return fit, penalty


@kernel
def gather(size: int, work: Work) -> None:
    """GRAM and TRIAL_SCORES from the block's quadratic."""
    at, gram, trial = work.status[0], work.matrices[w.GRAM], work.lists[w.TRIAL]
    for i in range(size):
        work.numbers[w.TRIAL_SCORES, i], gram[i, i] = (
            work.vectors[w.SCORES, trial[i]],
            work.vectors[w.DIAGONAL, trial[i]],
        )
        ours = find(work.lists[w.MEMBERS], at.size, trial[i])
        if at.is_quiet:
            for j in range(i):
                gram[i, j] = gram[j, i] = 0.0
        elif i:
            row = work.rows[ours] if ours < at.size else floats_at(kept(w.GRAM_ROW, trial[i], work), at.count)
            for j in range(i):
                gram[i, j] = gram[j, i] = row[trial[j]]


@kernel
def _gather_from_rows(size: int, work: Work) -> None:
    """The same from the members' own rows, given the other blocks' present effects."""
    gram, trial, n = work.matrices[w.GRAM], work.lists[w.TRIAL], len(work.residual)
    for _ in range(3):  # one row's coming may evict another
        for i in range(size):
            kept(w.ROW, trial[i], work)
    for i in range(size):
        row = floats_at(kept(w.ROW, trial[i], work), n)
        work.numbers[w.TRIAL_SCORES, i] = dot(row, work.residual)
        for j in range(i + 1):
            gram[i, j] = gram[j, i] = dot(row, floats_at(kept(w.ROW, trial[j], work), n))


@kernel
def quadratic(size: int, scale: int, work: Work) -> float:
    at = work.status[0]
    gather(size, work)
    fit, penalty = fit_gram(size, scale, work.studies, work)
    return gain(fit, at.squares, at.freedom) - penalty


@inline
def _noise(work: Work) -> tuple[float, float]:
    """The other blocks' effects have the residual variance in their prior, so they count too."""
    at = work.status[0]
    if at.check == w.BY_RESIDUAL and at.freedom:
        return at.residual_squares + at.other_squares, at.freedom + at.other_freedom
    return at.squares, at.freedom


@kernel
def exact(size: int, scale: int, work: Work) -> float:
    at = work.status[0]
    if at.check == w.BY_RESIDUAL:
        _gather_from_rows(size, work)
    else:
        gather(size, work)
    at.fit_of_trial, penalty = fit_gram(size, scale, work.studies, work)
    if at.check == w.BY_FIT:  # which starts at the quadratic's mode
        return call_back(at.callback, w.FIT, size * len(work.ridges) + scale)
    squares, freedom = _noise(work)
    return gain(at.fit_of_trial, squares, freedom) - penalty


@kernel
def settle(size: int, work: Work) -> float:
    """The trial model's evidence, with its members' modes, variances and drawn effects."""
    at, factor, noise, places = (
        work.status[0],
        work.matrices[w.FACTOR],
        work.numbers[w.NOISE],
        work.lists[w.PLACES],
    )
    evidence, width = exact(size, at.scale, work), larger(at.width, 1)
    count, (squares, freedom), variance, sd = at.n_coefficients, _noise(work), 1.0, 1.0
    if freedom:
        left = squares_left(at.fit_of_trial, squares)
        variance, sd = left / max(freedom - 2, 1), math.sqrt(left / (2 * gamma(freedom / 2, work.stream)))
    for member in range(size):
        work.numbers[w.MEMBER_VARIANCES, member] = variance * inverse_diagonal(
            factor, count, places[member * width], noise
        )
    for i in range(count):
        noise[i] = normal(work.stream) * (1.0 if at.check == w.BY_FIT else sd)
    if at.check == w.BY_FIT:
        return call_back(at.callback, w.SETTLE, size * len(work.ridges) + at.scale)
    at.penalty = 0.0
    for i in range(count - 1, -1, -1):
        for j in range(i + 1, count):
            noise[i] -= factor[j, i] * noise[j]
        noise[i] = noise[i] / factor[i, i] if factor[i, i] > 0 else 0.0
        at.penalty += (work.numbers[w.MODE, i] + noise[i]) ** 2 * work.ridges[at.scale]
    for member in range(size):
        work.numbers[w.MEMBER_DRAWS, member] = 0.0
        for place in places[member * width : (member + 1) * width]:
            if place != NOTHING:
                work.numbers[w.MEMBER_DRAWS, member] += work.numbers[w.MODE, place] + noise[place]
    return evidence
