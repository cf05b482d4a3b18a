"""The loop: each block given the others, and then the prior that they share."""

from typing import NamedTuple

import numpy as np

from gwasel.core.addresses import floats_at
from gwasel.core.arrays import Array
from gwasel.core.jit import inline, kernel, summing_kernel
from gwasel.selection.model.probit import Probit
from gwasel.selection.model.tails import log_odds
from gwasel.selection.sampling import work as w
from gwasel.selection.sampling.evidence import present, quadratic, settle
from gwasel.selection.sampling.surrogate import Surrogate, update_prior
from gwasel.selection.sampling.sweep import sweep
from gwasel.selection.sampling.work import NOTHING, Work, add_multiple, dot, enter, kept, rebuild

_MANY_BLOCKS, _QUIET_EVERY = 32, 4  # among so many, a quiet one is swept once in so many iterations


class Chain(NamedTuple):
    """The blocks that move, which are consecutive. Its arrays over terms start at their first."""

    first: int
    heads: Array  # [block]
    members: Array  # [block, member]
    groups: Array  # [term] -> its row of the prior
    shifts: Array  # [term] -> added to its log prior odds
    held: Array  # the groups of other blocks' members, and room for those of these
    n_frozen: int
    entered: Array  # [term] -> the first iteration that ended with it in


class Records(NamedTuple):
    """Room for the draws of some iterations."""

    heads: Array  # [draw, block]
    members: Array  # back to back
    coefficients: Array
    empties: Array


@summing_kernel
def _set_prior(groups: Array, shifts: Array, predictor: Array, work: Work) -> None:
    odds, count = work.vectors[w.PRIOR], work.status[0].count
    for j in range(count):
        odds[j] = predictor[np.uint32(groups[j])]
    for j in range(count):
        odds[j] = log_odds(odds[j]) + shifts[j]


@kernel
def _subtract(sign: int, head: np.void, members: Array, work: Work) -> None:
    """A block's effects from the shared residual, or, with a sign of -1, put them back."""
    at = work.status[0]
    if at.check == w.BY_RESIDUAL and head["size"]:
        for member in members[: head["size"]]:
            row = floats_at(kept(w.ROW, member.term - at.first, work), len(work.residual))
            add_multiple(-sign * member.drawn, row, work.residual, len(row))
        at.other_squares += sign * head["penalty"]
        at.other_freedom += sign * head["n_coefficients"]
        at.residual_squares = dot(work.residual, work.residual) if at.freedom else 0.0


@inline
def _copy(source: Array, target: Array, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@kernel
def _visit(length: float, effort: int, is_alone: bool, head: np.void, members: Array, work: Work) -> None:
    at = work.status[0]
    _subtract(-1, head, members, work)
    at.size, at.scale = head["size"], head["scale"]
    for position in range(at.size):
        work.lists[w.MEMBERS, position] = members[position].term - at.first
    rebuild(work)
    is_known = is_alone and at.check == w.BY_FIT and head["n_coefficients"] > 0  # from the last visit
    if is_known:
        at.error = head["evidence"] - quadratic(present(work), at.scale, work)
    for _ in range(effort):
        sweep(length, work)
    size = present(work)
    is_known &= size == head["size"] and at.scale == head["scale"]
    for position in range(size):
        is_known &= members[position].term == at.first + work.lists[w.TRIAL, position]
    if is_known:
        return
    head["size"], head["scale"], head["evidence"] = size, at.scale, settle(size, work) if size else 0.0
    head["penalty"], head["n_coefficients"] = (at.penalty, at.n_coefficients) if size else (0.0, 0)
    for position in range(size):
        member = members[position]
        member.term, member.beta = (
            at.first + work.lists[w.TRIAL, position],
            work.numbers[w.MEMBER_MODES, position],
        )
        member.variance = work.numbers[w.MEMBER_VARIANCES, position]
        member.drawn = work.numbers[w.MEMBER_DRAWS, position]
    _subtract(1, head, members, work)


@kernel
def iterate(
    start: int, stop: int, stride: int, length: float, prior_steps: int, chain: Chain, probit: Probit,
    surrogate: Surrogate, blocks: Array, scores: Array, diagonal: Array, work: Work, out: Records,
) -> tuple[int, int]:  # fmt: skip
    """Keeps the draws of the iterations that are multiples of `stride`; returns their number and members'."""
    origin, draws, written, n_variants = blocks[chain.first].first, 0, 0, 0.0
    for size in probit.sizes:
        n_variants += size
    at, check = work.status[0], work.status[0].check
    for block in range(len(chain.heads)):
        enter(chain.first + block, blocks, scores, diagonal, work)
        at.check = w.UNCHECKED if blocks[chain.first + block].is_loose else check
        _subtract(1, chain.heads[block], chain.members[block], work)
    for iteration in range(start, stop):
        n_held = chain.n_frozen
        for block in range(len(chain.heads)):
            own, head, members = blocks[chain.first + block], chain.heads[block], chain.members[block]
            if not (own.is_quiet and len(chain.heads) > _MANY_BLOCKS and (iteration + block) % _QUIET_EVERY):
                enter(chain.first + block, blocks, scores, diagonal, work)
                first, at.check = own.first - origin, w.UNCHECKED if own.is_loose else check
                _set_prior(chain.groups[first:], chain.shifts[first:], probit.predictor, work)
                _visit(length, own.effort, len(blocks) == 1 and iteration > start, head, members, work)
            for member in members[: head["size"]]:
                chain.held[n_held], n_held = chain.groups[member.term - origin], n_held + 1
                if chain.entered[member.term - origin] == NOTHING:
                    chain.entered[member.term - origin] = iteration + 1
            if iteration % stride == 0:
                _copy(members, out.members[written:], head["size"])
                written += head["size"]
        update_prior(chain.held[:n_held], prior_steps, n_variants, probit, surrogate, work.stream)
        if iteration % stride == 0:
            _copy(chain.heads, out.heads[draws], len(chain.heads))
            _copy(probit.coefficients, out.coefficients[draws], len(probit.coefficients))
            out.empties[draws], draws = probit.empty[0], draws + 1
    at.check = check
    return draws, written
