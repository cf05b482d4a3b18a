"""What a warm-up decides, in a form that can be stored with a job."""

from dataclasses import dataclass

import numpy as np

from gwasel.core.arrays import Array
from gwasel.core.job import State
from gwasel.selection.model.study import Point, Study
from gwasel.selection.sampling.chains import restored, stored
from gwasel.selection.sampling.jumps import modes_of
from gwasel.selection.sampling.pools import Focus, Pools
from gwasel.selection.sampling.rounds import Sampler
from gwasel.selection.tuning.pace import pace_for
from gwasel.selection.tuning.settings import Settings


@dataclass(frozen=True)
class Tuning:
    foci: list[Focus]
    references: list[Point]  # the expansion is about these
    starts: list[Point]
    sizes: Array  # of each block's typical model
    seen: list[Point]  # by the searches, if the terms are summed

    def sampler(self, study: Study, settings: Settings) -> Sampler:
        pools = [
            Pools(
                study,
                block,
                block.likelihood.expand([point.models[index] for point in self.references]),
                focus,
            )
            for index, (block, focus) in enumerate(zip(study.blocks, self.foci, strict=True))
        ]
        modes = modes_of(study.terms, self.foci[0].hot, [point.models[0] for point in self.seen])
        return Sampler(study, pools, pace_for(study, self.foci, self.sizes, settings), modes=modes)

    def arrays(self) -> State:
        fields = zip(Focus._fields, zip(*self.foci, strict=True), strict=True)
        points = {
            f"{kind}{number}.{name}": value
            for kind, some in (("reference", self.references), ("start", self.starts), ("seen", self.seen))
            for number, point in enumerate(some)
            for name, value in stored(point).items()
        }
        counts = np.array([len(self.references), len(self.starts), len(self.seen)])
        joined = {name: np.concatenate(parts, axis=-1) for name, parts in fields}
        return joined | points | {"sizes": self.sizes, "counts": counts}

    @staticmethod
    def of(study: Study, arrays: State) -> Tuning:
        def points(kind: str, count: int) -> list[Point]:
            names = ("model", "scales", "coefficients")
            return [
                restored(study, {name: arrays[f"{kind}{n}.{name}"] for name in names}) for n in range(count)
            ]

        cuts = study.bounds[1:-1]
        n_references, n_starts, n_seen = [*arrays["counts"].tolist(), 0][:3]  # 0.5.0 stored two
        by_hot = (
            np.split(arrays[name], np.searchsorted(arrays["hot"], cuts), -1) for name in Focus._fields[:3]
        )
        foci = list(
            map(
                Focus,
                *by_hot,
                *(np.split(arrays[name], cuts) for name in Focus._fields[3:5]),
                arrays["stiffness"].reshape(-1, 2),
                strict=True,
            )
        )
        return Tuning(
            foci,
            points("reference", n_references),
            points("start", n_starts),
            arrays["sizes"],
            points("seen", n_seen),
        )
