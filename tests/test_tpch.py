"""The 22 TPC-H queries on generated data, digit for digit against heap tables."""

import contextlib
import filecmp
import functools

import pytest

from bench import comparison, tpch
from bench.timing import Outcome
from harness import open_folder, scalar, text_rows

SCALE = 0.05

# Each counts the rows that break one of the specification's rules for the data.
BROKEN_RULES = {
    "line without its order":
        "lineitem WHERE NOT EXISTS (SELECT FROM orders WHERE o_orderkey = l_orderkey)",
    "line from a supplier who lacks the part":
        "lineitem LEFT JOIN partsupp ON (ps_partkey, ps_suppkey) = (l_partkey, l_suppkey)"
        " WHERE ps_partkey IS NULL",
    "part from an unknown supplier":
        "partsupp WHERE ps_suppkey NOT IN (SELECT s_suppkey FROM supplier)",
    "order by an unknown or idle customer":
        "orders WHERE o_custkey % 3 = 0 OR o_custkey NOT IN (SELECT c_custkey FROM customer)",
    "price that is not quantity times retail":
        "lineitem JOIN part ON p_partkey = l_partkey"
        " WHERE l_extendedprice <> l_quantity * p_retailprice",
    "status that contradicts the dates":
        "lineitem WHERE (l_linestatus = 'O') <> (l_shipdate > '1995-06-17')"
        " OR (l_returnflag = 'N') <> (l_receiptdate > '1995-06-17')",
}


@pytest.fixture(scope="module")
def data():
    with open_folder() as folder:
        tpch.generate(SCALE, folder)
        yield folder


@pytest.fixture(scope="module")
def loaded(data):
    """loaded(cluster, loader) names a database with the tables, loading it on first use."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def load(cluster, loader):
            name = stack.enter_context(cluster.database())
            with cluster.connect(name) as db:
                loader(db, data)
            return name

        yield load


@pytest.fixture
def heap(loaded, cluster0):
    cluster0.start()
    with cluster0.connect(loaded(cluster0, tpch.load_heap), options="-c jit=off") as db:
        yield db


@pytest.mark.parametrize("number", tpch.QUERY_NUMBERS, ids="q{:02}".format)
def test_query(number, cluster, loaded, heap):
    query = tpch.query(number, SCALE)
    cluster.start()
    name = loaded(cluster, tpch.load_damson)
    with cluster.connect(name, options="-c damson.fallback=error") as db:
        assert text_rows(db, query) == text_rows(heap, query)


def test_every_query_selects_something(heap):
    for number in tpch.QUERY_NUMBERS:
        rows = text_rows(heap, tpch.query(number, SCALE))
        assert rows and None not in rows[0], f"query {number}"


@pytest.mark.parametrize("rule", BROKEN_RULES)
def test_generated_data_has_no(rule, heap):
    assert scalar(heap, f"SELECT count(*) FROM {BROKEN_RULES[rule]}") == 0


def test_the_seed_decides_the_data(tmp_path):
    for name, seed in [("first", 7), ("again", 7), ("other", 8)]:
        (tmp_path / name).mkdir()
        tpch.generate(0.001, tmp_path / name, seed)
    files = [f"{table}.csv" for table in tpch.PRIMARY_KEYS]
    assert filecmp.cmpfiles(tmp_path / "first", tmp_path / "again", files, False)[0] == files
    assert filecmp.cmpfiles(tmp_path / "first", tmp_path / "other", files, False)[1] == files


def test_the_benchmark_notices_a_wrong_answer():
    def verdict(ours, duckdb, heap):
        answers = {"Damson": ours, "DuckDB": duckdb, "PostgreSQL": heap}
        return comparison.complaint({name: Outcome(1, rows) for name, rows in answers.items()})

    exact = [("A  ", "0.33333333333333333333", None)]
    floating = [("A", "0.3333333333333333", None)]
    assert verdict(exact, floating, exact) == ""
    assert verdict(exact, floating, None) == ""
    assert "PostgreSQL" in verdict(floating, floating, exact)
    assert "DuckDB" in verdict(exact, [("A", "0.3333", None)], None)
    assert "DuckDB" in verdict(exact, floating * 2, None)
    assert "timed out" in verdict(None, floating, exact)
