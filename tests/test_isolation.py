"""Runs tests/isolation/*.spec with PostgreSQL's isolationtester, on Damson and on heap tables.

In a permutation, {a,b} stands for each of those steps in turn. Every permutation has rows of its
own in one table, so that none has to make or fill one: own(k) is the id of its k-th.
"""

import difflib
import functools
import itertools
import os
import re
import subprocess
from pathlib import Path

import pytest
from psycopg.conninfo import make_conninfo

from harness import COMMAND_TIMEOUT_SECONDS, scalar, with_storage

SPECS = Path(__file__).parent / "isolation"
LAST_ID = {"hot": 500, "cold": 4200}

FUNCTIONS = """
CREATE TABLE turn AS SELECT 0 AS base;
CREATE FUNCTION next_turn() RETURNS void LANGUAGE sql AS 'UPDATE turn SET base = base + 10';
CREATE FUNCTION own(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT base + $1 FROM turn';
CREATE FUNCTION run(text) RETURNS bool LANGUAGE plpgsql AS 'BEGIN EXECUTE $1; RETURN true; END';
CREATE FUNCTION pass_gate() RETURNS bool LANGUAGE sql
    AS 'SELECT pg_advisory_xact_lock(own(0)); SELECT true';
"""

# The tester asks this function whether a step is waiting. The built-in one sees no segment.
SEE_SEGMENTS = """
ALTER FUNCTION pg_catalog.pg_isolation_test_session_is_blocked RENAME TO is_blocked_here;
CREATE FUNCTION pg_catalog.pg_isolation_test_session_is_blocked(int, int[]) RETURNS bool
LANGUAGE sql AS $$
    SELECT is_blocked_here($1, $2)
        OR EXISTS (SELECT FROM damson.activity WHERE pid = $1 AND blocked_by && $2) $$;
"""


@pytest.fixture(scope="module")
def databases(cluster0, cluster3):
    """A connection to a database of this module's own, for each number of segments."""
    with cluster0.database() as name0, cluster3.database() as name3:
        with cluster0.connect(name0) as db0, cluster3.connect(name3) as db3:
            db3.execute(SEE_SEGMENTS)
            yield {0: db0, 3: db3}
    cluster0.assert_no_new_crash()
    cluster3.assert_no_new_crash()


def expand(spec):
    def permutations(match):
        choices = [step.strip("{}").split(",") for step in match[1].split()]
        return "\n".join("permutation " + " ".join(steps) for steps in itertools.product(*choices))

    return re.sub(r"^permutation (.*)", permutations, spec, flags=re.MULTILINE)


@functools.cache
def find_tester():
    pg_config = os.environ.get("PG_CONFIG", "pg_config")
    pgxs = Path(subprocess.check_output([pg_config, "--pgxs"], text=True).strip())
    return pgxs.parent.parent / "test" / "isolation" / "isolationtester"


@functools.cache
def run_spec(db, name, definition, rows):
    db.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    db.execute(FUNCTIONS)
    db.execute(with_storage(definition))
    db.execute(f"""
        INSERT INTO account (id, tag, amount)
        SELECT id, id, 100 FROM generate_series(1, {LAST_ID[rows]}) id WHERE id % 10 <> 9;
        CREATE VIEW own_rows AS SELECT id - own(0) AS id, amount FROM account
        WHERE id IN (own(1), own(2), own(9)) ORDER BY 1;
        ANALYZE account""")
    url = make_conninfo(db.info.dsn, password=db.info.password)
    done = subprocess.run(
        [find_tester(), url], input=expand((SPECS / f"{name}.spec").read_text()), text=True,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=COMMAND_TIMEOUT_SECONDS)
    assert done.returncode == 0 and "<waiting ...>" in done.stdout, done.stdout
    return done.stdout.splitlines()


def account(storage):
    return f"CREATE TABLE account (id int PRIMARY KEY, tag int, amount int) {storage}"


def assert_same(actual, expected):
    differences = "\n".join(difflib.unified_diff(expected, actual, "heap", "damson", n=12))
    assert not differences, differences


@pytest.mark.parametrize("segments, rows", [(0, "hot"), (0, "cold"), (3, "hot"), (3, "cold")])
@pytest.mark.parametrize(
    "spec",
    ["read_committed", "repeatable_read", "unique_keys", "row_locks", "other_rows", "vacuum"])
def test_writers_behave_as_on_a_heap(databases, spec, segments, rows):
    assert_same(run_spec(databases[segments], spec, account("/*by id*/"), rows),
                run_spec(databases[0], spec, account(""), "cold"))


@pytest.mark.parametrize("spec", ["read_committed", "repeatable_read", "unique_keys", "vacuum"])
def test_writers_of_a_replicated_row_behave_as_on_a_heap(databases, cluster3, spec):
    db = databases[3]
    assert_same(run_spec(db, spec, account("/*replicated*/"), "cold"),
                run_spec(databases[0], spec, account(""), "cold"))
    copies = set()
    for segment in range(3):
        with cluster3.connect(db.info.dbname, segment) as node:
            copies.add(tuple(sorted(node.execute("SELECT * FROM account"))))
    assert len(copies) == 1


@pytest.mark.parametrize("rows", ["hot", "cold"])
def test_a_row_that_moves_behaves_as_one_that_changes_partition(databases, rows):
    db = databases[3]
    db.execute(with_storage("CREATE TABLE homes /*by home*/ AS SELECT generate_series(0, 20) home"))
    far_home = scalar(db, """
        WITH placed AS MATERIALIZED (SELECT home, damson.segment_id() AS segment FROM homes)
        SELECT min(home) FROM placed
        WHERE segment <> (SELECT segment FROM placed WHERE home = 0)""")
    db.execute("DROP TABLE homes")
    definition = f"""
        CREATE FUNCTION far_home() RETURNS int RETURN {far_home};
        CREATE TABLE account (id int, tag int, amount int, home int DEFAULT 0) {{}};
        CREATE INDEX ON account (id)"""
    partitions = """PARTITION BY LIST (home);
        CREATE TABLE near PARTITION OF account FOR VALUES IN (0);
        CREATE TABLE far PARTITION OF account DEFAULT"""
    assert_same(run_spec(db, "moved_rows", definition.format("/*by home*/"), rows),
                run_spec(databases[0], "moved_rows", definition.format(partitions), "cold"))
