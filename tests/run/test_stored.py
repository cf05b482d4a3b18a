"""What earlier releases stored still opens. Each folder of stored/ is one format, and is never edited."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from gwasel.io.stored.states import read_header, read_states, write_states
from tests.helpers import cli, manifest, read_rows

STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True)
def stored(request, tmp_path):
    shutil.copytree(STORED / getattr(request, "param", "1"), tmp_path, dirs_exist_ok=True)


def pairs(prefix):
    return [
        (row["ID1"], row["ID2"], round(float(row["STAT"]), 3))
        for row in read_rows(f"{prefix}.synergy.interactions.tsv")
    ]


def test_a_manifest_replays_and_reports():
    cli("synergy-scan", "--config", "done.synergy.manifest.json", "--out", "again")
    assert pairs("again") == pairs("done")
    cli("report", "--out", "done")


def test_parts_merge():
    cli("merge", "--out", "parts")
    assert pairs("parts") == pairs("done")
    assert manifest("parts", "bmu")["diagnostics"]["iterations"] == 40


def test_a_checkpoint_resumes():
    assert "Resuming" in cli(
        "bmu", "--bfile", "f", "--iterations", 40, "--chains", 2, "--resume", "--out", "stopped"
    )
    assert manifest("stopped", "bmu")["parameters"]["seed"] == 1


def test_an_option_that_a_stored_run_never_had_counts_as_its_default():
    options = ["--bfile", "f", "--iterations", 40, "--chains", 2, "--resume", "--out", "stopped"]
    checkpoint = Path("stopped.bmu.checkpoint.npz")
    header, (states, prepared) = read_header(checkpoint), read_states(checkpoint, np.asarray)
    del header["fingerprint"]["settings"]["max_size"]
    write_states(checkpoint, header, states, prepared)
    options += ["--prior-sd", "0.1,0.2,0.4,0.8,1.6,3.2"]
    assert "--max-size" in cli("bmu", *options, "--max-size", 7, status=2)
    assert "Resuming" in cli("bmu", *options)


IBMU = ("ibmu", "--bfile", "f", "--annot", "f.annot.tsv", "--chains", 2)


def figures(prefix, table="variants", name="PIP"):
    return np.array([float(row[name]) for row in read_rows(f"{prefix}.ibmu.{table}.tsv")])


def assert_the_stored_model(prefix):
    used = manifest(prefix, "ibmu")["parameters"]
    assert (used["annot_prior"], used["prior_sd"]) == ("normal", [0.1, 0.2, 0.4, 0.8, 1.6, 3.2])
    assert np.abs(figures(prefix) - figures("whole")).max() < 0.03
    assert np.allclose(figures(prefix, "alpha", "MEAN"), figures("whole", "alpha", "MEAN"), atol=0.1)


def test_an_ibmu_manifest_replays_its_own_model():
    cli("ibmu", "--config", "whole.ibmu.manifest.json", "--tolerance", 0.01, "--out", "again")
    assert_the_stored_model("again")
    cli(*IBMU, "--seed", 1, "--out", "today")
    assert np.abs(figures("today") - figures("whole")).max() > 0.1


def test_an_ibmu_checkpoint_resumes_under_the_defaults_that_it_recorded():
    state = read_states(Path("stopped.ibmu.checkpoint.npz"), np.asarray)[0][0]
    assert "--annot-prior" in cli(*IBMU, "--resume", "--annot-prior", "select", "--out", "stopped", status=2)
    assert "Resuming" in cli(*IBMU, "--resume", "--out", "stopped")
    assert_the_stored_model("stopped")
    cli(*IBMU, "--config", "stopped.ibmu.manifest.json", "--out", "afresh")
    assert state["done"] and figures("stopped").tolist() != figures("afresh").tolist()  # its draws were kept


def test_ibmu_parts_merge_with_their_own_draws():
    cli("merge", "--out", "split")
    assert read_rows("split.ibmu.trace.tsv") == read_rows("merged.ibmu.trace.tsv")
    assert np.abs(figures("split") - figures("merged")).max() < 0.05


@pytest.mark.parametrize("stored", ["2"], indirect=True)
def test_parts_and_manifests_of_the_second_format():
    cli("merge", "--out", "split")
    cli("synergy-scan", "--config", "merged.synergy.manifest.json", "--out", "again")
    assert pairs("split") == pairs("again") == pairs("merged")
    assert read_rows("split.ibmu.trace.tsv") == read_rows("merged.ibmu.trace.tsv")
    assert np.abs(figures("split") - figures("merged")).max() < 0.01
    cli("ibmu", "--config", "merged.ibmu.manifest.json", "--out", "again", "--allow-unconverged")
    assert manifest("again", "ibmu")["results"]["background"]


@pytest.mark.parametrize("stored", ["3"], indirect=True)
def test_parts_of_the_third_format():
    cli("merge", "--out", "split")
    assert read_rows("split.ibmu.trace.tsv") == read_rows("merged.ibmu.trace.tsv")
    assert np.abs(figures("split") - figures("merged")).max() < 0.01
