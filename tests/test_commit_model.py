"""Checks tests/model/commit.pml with spin. The numbers are those of extension/txn/README.md."""

import re
import subprocess
from pathlib import Path

import pytest

MODEL = Path(__file__).parent / "model" / "commit.pml"


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    """search(without) explores the model, and returns spin's report."""
    folder = tmp_path_factory.mktemp("model")
    subprocess.run(["spin", "-a", MODEL], cwd=folder, check=True)
    subprocess.run(["gcc", "-w", "-O1", "-DSAFETY", "-o", "pan", "pan.c"], cwd=folder, check=True)
    return lambda without: subprocess.run(["./pan", "-w22"], cwd=folder, text=True,
                                          capture_output=True, env={"WITHOUT": str(without)}).stdout


def test_the_protocol_holds_in_every_state(search):
    report = search(0)
    assert "errors: 0" in report, report
    assert "too small" not in report and "Search not completed" not in report
    assert int(re.search(r"(\d+) states, stored", report)[1]) > 10000


@pytest.mark.parametrize("invariant", [1, 2, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15])
def test_the_model_fails_without_a_safeguard(search, invariant):
    report = search(invariant)
    assert "assertion violated" in report and "errors: 1" in report, report
