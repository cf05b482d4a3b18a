from types import SimpleNamespace

import numpy as np
import pytest

import gwasel
from tests.helpers import binary, linked_genotypes, write_fileset


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left with them at the end."""
    items.sort(key=lambda item: item.path.name != "test_real_data.py")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small():
    """The fileset `small`, in the working directory: quick to enumerate, with missing calls."""
    rng = np.random.default_rng(1)
    x = linked_genotypes(rng, 203, 6, missing=0.02)
    y = binary(rng, np.nan_to_num(x[:, 2], nan=1))
    write_fileset("small", x, y + 1)
    return SimpleNamespace(
        x=x, y=y, rng=rng, samples=[f"s{i + 1}" for i in range(203)], ids=[f"rs{j + 1}" for j in range(6)]
    )


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """A simulated fileset with several blocks."""
    prefix = tmp_path_factory.mktemp("cohort") / "sim"
    gwasel.simulate(
        out=prefix,
        samples=1800,
        variants=2600,
        causal=3,
        odds_ratio=2.5,
        min_maf=0.1,
        interactions=1,
        missing=0.01,
        seed=4,
    )
    return prefix
