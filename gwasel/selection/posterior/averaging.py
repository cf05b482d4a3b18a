"""PIPs from conditional probabilities, in place of counts of visits.

Call a model's bases the model itself, and the model less any one member. For any term j,

    P(j is in) = E Σ over the bases B of  π(B + j) / (π(B) + Σ_l π(B + l)),

since each base is reached from just the models in that denominator. Where the evidence is
w times the quadratic's, the sum f is taken under the quadratic. Then (1[j is in] - f) / w has mean 0, and
serves as a control for the plain count.
"""

import math
from typing import NamedTuple

import numpy as np

from gwasel.core.addresses import floats_at
from gwasel.core.arrays import Array
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.evidence import present, quadratic
from gwasel.selection.sampling.sweep import sweep
from gwasel.selection.sampling.weighing import weigh
from gwasel.selection.sampling.work import NOTHING, Work, add_multiple, enter, kept, rebuild


class Given(NamedTuple):
    """Some draws, as one block sees them."""

    heads: Array
    starts: Array  # of its members
    members: Array
    batches: Array
    log_odds: Array  # [draw, term]
    scores: Array  # [draw, term], on the residual of all blocks; no rows if the block has its own
    noise: Array  # [draw] -> squares and degrees of freedom, with that residual's; the same
    occupancy: Array = np.empty(0)  # [draw] -> the block's, if it varies


class Sums(NamedTuple):
    counts: Array  # [batch] -> of models
    chances: Array  # [batch, term]
    visits: Array  # [batch, term]
    controls: Array  # [batch, term]
    inverses: Array  # the log w that counts as 1; and the sums of 1 / w and of its square
    moments: Array  # [first or second, term] -> of the effect, times the chance
    affinities: Array  # [signal, term] -> r² with its anchor; 0 out of its reach
    by_signal: Array  # [signal, term]
    log_absent: Array  # [signal]
    positions: Array  # [signal] -> scratch
    log_empty: Array  # one number: the log of the summed chances of the empty model


@inline
def _log_sum(first: float, second: float) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))


@kernel
def _likest(signal: int, taken: int, sums: Sums, work: Work) -> int:
    """The position of the member that is most like a signal's anchor, but for those of the first signals."""
    best, found = 0.0, NOTHING
    for position in range(work.status[0].size):
        affinity = sums.affinities[signal, work.lists[w.MEMBERS, position]]
        for earlier in range(taken):
            affinity *= sums.positions[earlier] != position
        if affinity > best:
            best, found = affinity, position
    return found


@summing_kernel
def _add_base(position: int, weight: float, inverse: float, batch: int, sums: Sums, work: Work) -> None:
    at, share = work.status[0], weight / weigh(position, work)
    weights, means, variances = work.vectors[w.WEIGHTS], work.vectors[w.MEANS], work.vectors[w.VARIANCES]
    chances, first, second = sums.chances[batch], sums.moments[0], sums.moments[1]
    for j in range(len(chances)):
        chance = share * weights[j]
        chances[j] += chance
        first[j] += chance * means[j]
        second[j] += chance * (means[j] * means[j] + variances[j])
    if at.size == (position != NOTHING):
        sums.log_empty[0] = _log_sum(math.log(share) - at.top, sums.log_empty[0])
    controls = sums.controls[batch]
    for j in range(len(controls) if inverse else 0):
        controls[j] -= inverse * share * weights[j]
    for signal in range(len(sums.positions)):
        if sums.positions[signal] == position:
            reach, own, total = sums.affinities[signal], sums.by_signal[signal], math.exp(-at.top)
            for j in range(len(own)):
                total += weights[j] * (reach[j] > 0)
            share = weight / total
            for j in range(len(own)):
                own[j] += share * weights[j] * (reach[j] > 0)
            heir = _likest(signal, signal + 1, sums, work)
            if heir != NOTHING:  # with its slot empty, the signal would pass to another member
                own[work.lists[w.MEMBERS, heir]] += share * math.exp(-at.top)
                continue
            sums.log_absent[signal] = _log_sum(math.log(share) - at.top, sums.log_absent[signal])


@kernel
def _add_model(batch: int, sums: Sums, work: Work) -> None:
    """Under the empty model every scale has its prior chance."""
    at, scale = work.status[0], work.status[0].scale
    count = 1 if at.size else len(work.ridges)
    inverse = 0.0
    if at.check == w.BY_FIT:
        sums.inverses[0] = at.error if math.isnan(sums.inverses[0]) else sums.inverses[0]
        inverse = math.exp(min(max(sums.inverses[0] - at.error, -100.0), 100.0))
        sums.inverses[1] += inverse
        sums.inverses[2] += inverse * inverse
        for term in work.lists[w.MEMBERS, : at.size]:
            sums.visits[batch, term] += 1
            sums.controls[batch, term] += inverse
    for signal in range(len(sums.positions)):
        sums.positions[signal] = _likest(signal, signal, sums, work)
    for step in range(count):
        at.scale = (scale + step + 1) % count if count > 1 else scale
        rebuild(work)
        weight = work.scale_chances[at.scale] if count > 1 else 1.0
        for position in range(NOTHING if at.size < at.max_size else 0, at.size):
            _add_base(position, weight, inverse, batch, sums, work)
    sums.counts[batch] += 1


@kernel
def _use_residual(draw: int, size: int, given: Given, work: Work) -> None:
    """So many of the block's own effects go back into the residual."""
    at, scores, members = work.status[0], work.vectors[w.SCORES], given.members[given.starts[draw] :]
    for j in range(at.count):
        scores[j] = given.scores[draw, j]
    at.squares, at.freedom = given.noise[draw, 0], given.noise[draw, 1]
    for position in range(size):
        row = floats_at(kept(w.GRAM_ROW, work.lists[w.MEMBERS, position], work), at.count)
        add_multiple(members[position].drawn, row, scores, at.count)
    for position in range(size):
        term = work.lists[w.MEMBERS, position]
        at.squares += members[position].drawn * (given.scores[draw, term] + scores[term])


@kernel
def average(
    block: int, sweeps: int, runs_on: bool, given: Given, sums: Sums, blocks: Array, scores: Array,
    diagonal: Array, work: Work,
) -> None:  # fmt: skip
    """Add each draw, and the models of some sweeps from it. If `runs_on`, those of a batch make one chain."""
    at, prior = work.status[0], work.vectors[w.PRIOR]
    for draw in range(len(given.heads)):
        size, batch = at.size, given.batches[draw]
        enter(block, blocks, scores, diagonal, work)
        at.draw, at.size = draw, size
        if not (runs_on and draw and given.batches[draw - 1] == batch):
            at.size, at.scale = given.heads[draw].size, given.heads[draw].scale
            for position in range(at.size):
                work.lists[w.MEMBERS, position] = given.members[given.starts[draw] + position].term - at.first
        for j in range(at.count):
            prior[j] = given.log_odds[draw, j]
        if len(given.occupancy):
            at.occupancy = given.occupancy[draw]
        if len(given.scores):
            _use_residual(draw, 0 if blocks[block].is_loose else at.size, given, work)
        if at.check == w.BY_FIT:  # the chain has fitted it already
            rebuild(work)
            at.error = given.heads[draw].evidence - quadratic(present(work), at.scale, work)
        for step in range(sweeps):
            _add_model(batch, sums, work)
            if step + 1 < sweeps or runs_on:
                sweep(1.0, work)
