"""Chains of checkpoint and part formats 1 and 2, in the present format."""

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import State
from gwasel.selection.model.study import Study
from gwasel.selection.sampling.chains import stored
from gwasel.selection.sampling.draws import HEAD, MEMBER, Point


def _every(done: int, count: int) -> int:
    """The power of two between `count` draws of so many iterations."""
    return next(1 << shift for shift in range(64) if -(-done // (1 << shift)) <= count)


def _in_blocks(study: Study, sizes: Array, scales: Array, members: Array) -> tuple[Array, Array]:
    """Heads and members of some draws. Where people were one block, each of today's takes its scale."""
    heads, owners = np.zeros((len(sizes), study.n_blocks), HEAD), np.repeat(np.arange(len(sizes)), sizes)
    members = members[np.lexsort((members["term"], owners))]
    places = owners, study.blocks_of(members["term"])
    heads["scale"] = scales
    np.add.at(heads["size"], places, 1)
    np.add.at(heads["penalty"], places, members["drawn"] ** 2 * study.slab.ridges[heads["scale"][places]])
    heads["n_coefficients"] = heads["size"]
    return heads, members


def upgraded(state: State, study: Study) -> State:
    """Format 1 had one block, and kept its `empties` among its heads.

    Neither drew effects, so modes serve.
    """
    if "iterations" in state:
        return state
    old, done = state["heads"], int(state["done"])
    old = old[:, None] if old.ndim == 1 else old
    members = np.zeros(len(state["members"]), MEMBER)
    for name in ("term", "beta", "variance"):
        members[name] = state["members"][name]
    units = study.likelihood.units[study.blocks_of(members["term"])]
    members["beta"] /= units
    members["variance"] /= units**2
    members["drawn"] = members["beta"]
    heads, members = _in_blocks(study, old["size"].sum(axis=1), old["scale"], members)
    heads["evidence"][:, 0] = old["evidence"].sum(axis=1) - study.likelihood.empty_evidence
    point = Point.of(study, state["model"], state["coefficients"])
    point.heads["scale"] = state["scales"] if "scales" in state else state["scale"]
    iterations = np.arange(len(old)) * _every(done, len(old))
    return {
        **{name: state[name] for name in ("strand", "done", "goal", "dense", "sparse", "entered")},
        **stored(point),
        "iterations": iterations,
        "complete": iterations % _every(done, len(state["sparse"])) == 0,
        "heads": heads,
        "members": members,
        "empties": state["empties"] if "empties" in state else old["empty"][:, 0].copy(),
    }
