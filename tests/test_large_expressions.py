"""Expressions of unusual length or depth."""

import psycopg
import pytest

from harness import scalar


@pytest.fixture
def numbers(twins):
    twins.execute("CREATE TABLE t (a int, w text, span interval, x xid) /*by a*/")
    twins.execute("INSERT INTO t SELECT i, i, i * interval '1 hour', i::text::xid"
                  " FROM generate_series(1, 3000) i")
    twins.db.execute("SET damson.fallback = error")
    return twins


@pytest.mark.parametrize("column, item", [("a", "{}"), ("w", "'{}'"), ("span", "'{} hours'"),
                                          ("x", "'{}'")])
def test_a_list_of_100_000_values(numbers, column, item):
    items = ", ".join(item.format(3 * number) for number in range(100_000))
    query = f"SELECT count(*) FROM t WHERE {column} IN ({items})"
    assert numbers.check(query) == [("1000",)]


@pytest.mark.parametrize("wrapper", ["abs({})", "(SELECT {})", "CASE WHEN a > 0 THEN {} END"])
def test_deep_nesting_gives_the_answer_or_an_error(numbers, wrapper):
    before, after = wrapper.split("{}")
    numbers.db.execute("SET damson.fallback = allow")
    for depth in (20, 60, 3000):
        try:
            query = f"SELECT max({before * depth}a{after * depth}) FROM t WHERE a < 4"
            assert scalar(numbers.db, query) == 3
        except (psycopg.errors.StatementTooComplex, psycopg.errors.SyntaxError):
            assert depth > 60
