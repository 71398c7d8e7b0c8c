"""Checks the models in tests/model with spin. The numbers are those of extension/txn/README.md."""

import re
import subprocess
from pathlib import Path

import pytest

MODELS = Path(__file__).parent / "model"


def searcher(model, folder):
    """search(without) explores the model, and returns spin's report."""
    subprocess.run(["spin", "-a", MODELS / model], cwd=folder, check=True)
    subprocess.run(["gcc", "-w", "-O1", "-DSAFETY", "-o", "pan", "pan.c"], cwd=folder, check=True)
    return lambda without: subprocess.run(["./pan", "-w22"], cwd=folder, text=True,
                                          capture_output=True, env={"WITHOUT": str(without)}).stdout


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    return searcher("commit.pml", tmp_path_factory.mktemp("model"))


def test_the_protocol_holds_in_every_state(search):
    report = search(0)
    assert "errors: 0" in report, report
    assert "too small" not in report and "Search not completed" not in report
    assert int(re.search(r"(\d+) states, stored", report)[1]) > 10000


@pytest.mark.parametrize("invariant", [1, 2, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15])
def test_the_model_fails_without_a_safeguard(search, invariant):
    report = search(invariant)
    assert "assertion violated" in report and "errors: 1" in report, report


@pytest.mark.slow
def test_a_failover_needs_each_safeguard_and_no_other(tmp_path):
    search = searcher("failover.pml", tmp_path)
    assert "errors: 0" in search(0) and "Search not completed" not in search(0)
    for invariant in [18, 19, 20]:
        assert "assertion violated" in search(invariant), invariant
