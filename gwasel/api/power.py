"""`sample-size`."""

import math

import numpy as np

from gwasel.api.result import Result
from gwasel.api.session import Frontend
from gwasel.io.stored.tsv import result_table
from gwasel.io.tables.cells import texts
from gwasel.options.synergy import SampleSizeOptions
from gwasel.synergy.power import samples_for_estimate, samples_for_test


def run(options: SampleSizeOptions, frontend: Frontend) -> Result:
    test = samples_for_test(
        options.order, options.odds_ratio, options.maf, options.case_fraction, options.level, options.power
    )
    bound = samples_for_estimate(options.order, options.delta, options.epsilon)
    goals = [
        f"power {options.power:g} at level {options.level:g} for odds ratio {options.odds_ratio:g}",
        f"synergy within {options.delta:g} with probability {1 - options.epsilon:g}",
    ]
    samples = np.array([math.ceil(n) if math.isfinite(n) else n for n in (test, bound)], float)
    table = result_table({"METHOD": texts(["test", "bound"]), "N": samples, "GOAL": texts(goals)})
    manifest = {"command": options.command, "status": "complete", "parameters": options.record()}
    return Result({"samples": table}, manifest)
