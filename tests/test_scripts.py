"""Each script in sql/ must print the same on Damson tables as on heap tables, errors included."""

import difflib
import functools
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import STATEMENT_TIMEOUT, damson, with_storage

SCRIPTS = sorted((Path(__file__).parent / "sql").glob("*.sql"))


def run_script(cluster, text, settings=""):
    """What psql prints: each statement, then its rows, command tag, or error with SQLSTATE."""
    options = f"{STATEMENT_TIMEOUT} -c client_min_messages=warning {settings}"
    with cluster.database() as name:
        output = damson(
            "psql", cluster.folder, "--no-psqlrc", "--echo-queries", "--no-align",
            "--pset=null=(null)", "--set=VERBOSITY=verbose", "--set=SHOW_CONTEXT=never",
            "--dbname", name,
            input=text, stderr=subprocess.STDOUT, env={**os.environ, "PGOPTIONS": options}).stdout
    cluster.assert_no_new_crash()
    return output


def comparable(output):
    """Drops the fields of an error that tell where in the server it arose."""
    incidental = ("LOCATION:  ", "SCHEMA NAME:  ", "TABLE NAME:  ", "COLUMN NAME:  ",
                  "DATATYPE NAME:  ", "CONSTRAINT NAME:  ")
    return [line for line in output.splitlines() if not line.startswith(incidental)]


@functools.cache
def heap_output(cluster, script):
    """The markers are comments to PostgreSQL, so the script as it stands makes heap tables."""
    return run_script(cluster, script.read_text())


@pytest.mark.parametrize("script", SCRIPTS, ids=[script.stem for script in SCRIPTS])
def test_script(script, cluster, cluster0):
    text = with_storage(script.read_text())
    needed = re.match(r"-- Needs PostgreSQL (\d+)", text)
    if needed and cluster0.major_version() < int(needed[1]):
        pytest.skip(needed[0][3:])
    assert text != script.read_text(), "the script makes no Damson table"
    expected = comparable(with_storage(heap_output(cluster0, script)))
    actual = comparable(run_script(cluster, text, "-c damson.fallback=error"))
    if actual != expected:
        difference = difflib.unified_diff(expected, actual, "heap", "damson", n=6, lineterm="")
        pytest.fail("\n".join(difference), pytrace=False)
