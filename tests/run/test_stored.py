"""What earlier releases stored still opens. Each folder of stored/ is one format, and is never edited."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from gwasel.io.states import read_header, read_states, write_states
from tests.helpers import cli, manifest, read_rows


@pytest.fixture(
    autouse=True, params=sorted((Path(__file__).parent / "stored").iterdir()), ids=lambda p: p.name
)
def stored(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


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
    header, states = read_header(checkpoint), read_states(checkpoint, np.asarray)
    del header["fingerprint"]["settings"]["max_size"]
    write_states(checkpoint, header, states)
    assert "--max-size" in cli("bmu", *options, "--max-size", 7, status=2)
    assert "Resuming" in cli("bmu", *options)
