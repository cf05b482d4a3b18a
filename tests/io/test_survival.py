"""Events, censoring, strata and late entry, from the files to the model."""

import json
from pathlib import Path

import numpy as np
import pytest

import gwasel
from gwasel.core.errors import InputError
from gwasel.io.people.survival import tie_rounded
from gwasel.io.stored.states import read_header, read_states, write_states
from tests.core.test_cox import study
from tests.helpers import cli, column, manifest, tables, write_fileset, write_table
from tests.reference.regression import cox

X, TIMES, EVENTS, STRATA, ENTRIES = study(1, 400, 0.5)
IDS = [f"s{i + 1}" for i in range(400)]


def variants(columns, **options):
    pheno = write_table("pheno", {"IID": IDS, "time": TIMES} | columns)
    write_fileset("f", X.T, EVENTS + 1)
    return gwasel.bmu("f", pheno=pheno, polygenic="none", seed=1, **options).variants


def coded(censored, ended):
    return np.where(EVENTS, ended, censored)


def test_every_coding_of_the_events_gives_one_result():
    plain = variants({"event": EVENTS}, event_name="event")
    for name, codes, options in [
        ("status", EVENTS + 1, {"event_name": "status"}),
        ("status", coded("FALSE", "TRUE"), {"event_name": "status"}),
        ("CNSR", 1 - EVENTS, {"censor_name": "CNSR"}),
        ("CNSR", coded(1 + np.arange(400) % 3, 0), {"censor_name": "CNSR"}),
        ("cens", EVENTS * 1.0, {"event_name": "cens=1"}),
        ("cause", coded(np.arange(400) % 2, 2), {"event_name": "cause=2"}),
        ("vital", coded("Alive", "Dead"), {"event_name": "vital=dead"}),
        ("vital", coded("Alive", "Dead"), {"censor_name": "vital=Alive"}),
    ]:
        assert variants({name: codes}, **options).equals(plain), options
    ages = 40 + np.arange(400) / 10
    assert variants({"time": (ages + TIMES / 10) - ages, "event": EVENTS}, event_name="event").equals(plain)


@pytest.mark.parametrize("name", ["CNSR", "censor", "OS_Censored", "cens", "pfs.cens", "is_alive"])
def test_a_censoring_column_never_passes_for_events(name):
    with pytest.raises(InputError, match=f"--censor-name {name} instead"):
        variants({name: 1 - EVENTS}, event_name=name)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"death": EVENTS}, {"censor_name": "death"}, "--event-name death instead"),
        ({"c": EVENTS + 1}, {"censor_name": "c"}, "must be 0 for an event"),
        ({"e": np.arange(400) % 3}, {"event_name": "e"}, "holds 0, 1, 2"),
        ({"e": EVENTS}, {"event_name": "e=yes"}, "never 'yes'"),
        ({"e": EVENTS, "age": TIMES + 40}, {"event_name": "e", "entry_name": "age"}, "on one scale"),
        ({"e": EVENTS}, {"event_name": "e", "entry_name": "time", "pheno_name": "time"}, "different columns"),
        ({"e": EVENTS, "s": np.arange(400)}, {"event_name": "e", "strata": "s"}, "400 strata"),
        ({"e": EVENTS}, {"event_name": "e", "strata": "centre"}, "--strata"),
        ({"s": STRATA}, {"strata": "s"}, "--strata needs --event-name"),
    ],
)
def test_what_cannot_be_meant_is_refused(columns, options, message):
    with pytest.raises(InputError, match=message):
        variants(columns, **options)


def test_only_rounding_is_tied():
    times = np.array([0.3, 0.1 + 0.2, np.nan, 0.300001, 0, 1e-12])
    assert np.array_equal(tie_rounded(times), [0.3, 0.3, np.nan, 0.300001, 0, 0], equal_nan=True)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_strata_and_entry_reach_the_model_from_either_table(ties):
    entries = np.where(np.arange(400) < 5, TIMES, ENTRIES)  # five are never at risk
    columns = {"event": EVENTS, "entry": entries, "a": np.where(np.arange(400) == 5, "NA", STRATA // 2)}
    options = {"event_name": "event", "entry_name": "entry", "strata": "A,b", "ties": ties}
    found = variants(columns | {"b": STRATA % 2}, **options)
    assert found.equals(
        variants(columns, covar=write_table("covar", {"IID": IDS, "b": STRATA % 2}), **options)
    )
    rest = (TIMES[6:], EVENTS[6:], 0.0, STRATA[6:], ENTRIES[6:], ties == "efron")
    for x, beta, error in zip(X, column(found, "MARGINAL_BETA"), column(found, "MARGINAL_SE"), strict=True):
        _, (slow,), ((information,),) = cox(x[6:, None], *rest)
        assert (beta, error) == pytest.approx((slow, information**-0.5), abs=0.012)


@pytest.mark.parametrize("name", ["event", "cens"])
def test_runs_from_before_efrons_ties_keep_breslows(name):
    def age(parameters):
        parameters["event_name"] = name
        for key in ("ties", "strata", "entry_name", "censor_name"):
            del parameters[key]

    write_fileset("f", X.T, EVENTS + 1)
    write_table("pheno", {"IID": IDS, "time": TIMES, name: EVENTS})
    typed = name + "=1" * (name == "cens")
    run = f"bmu --bfile f --pheno pheno --event-name {typed} --polygenic none --seed 1".split()
    run += ["--sampler", "informed", "--iterations", 40, "--chains", 2]
    cli(*run, "--ties", "breslow", "--out", "old")
    cli(*run, "--out", "new")
    age((stored := manifest("old", "bmu"))["parameters"])
    Path("old.json").write_text(json.dumps(stored))
    cli("bmu", "--config", "old.json", "--out", "replayed")
    for part in (1, 2):
        cli(*run, "--ties", "breslow", "--parallel", part, 2, "--out", "parts")
        header = read_header(path := Path(f"parts.bmu.part{part}.state.npz"))
        age(header["parameters"])
        age(header["fingerprint"]["settings"])
        write_states(path, header, *read_states(path, np.asarray))
    write_states(Path("resumed.bmu.checkpoint.npz"), header | {"part": None}, [], {})
    cli("merge", "--out", "parts")
    assert "Resuming" in cli(*run, "--resume", "--out", "resumed")
    assert tables("replayed") == tables("parts") == tables("resumed") == tables("old") != tables("new")
