"""Generated queries must give the same rows on Damson tables as on heap tables.

DAMSON_QUERY_SEEDS=FIRST-LAST runs other seeds than the suite's own; each has its own tables.
"""

import os
import re

import psycopg
import pytest

from harness import text_rows
from random_queries import Generator, table_statements

FIRST_SEED, LAST_SEED = map(int, os.environ.get("DAMSON_QUERY_SEEDS", "1-3").split("-"))
QUERIES_PER_SEED = 200
LEAST_NATIVE_SHARE = 0.7


def canonical(cell):
    """Which of 1.0 and 1.00, 0 and -0, or 'a' and 'a ' stands for a group is up to the plan."""
    if cell is None:
        return None
    if re.fullmatch(r"-?\d+\.\d+", cell):
        cell = cell.rstrip("0").rstrip(".")
    return "0" if cell == "-0" else cell.rstrip(" ")


def answer(db, query):
    rows = [tuple(map(canonical, row)) for row in text_rows(db, query.text)]
    return rows if query.is_ordered else sorted(rows, key=repr)


def difference(twins, query):
    try:
        expected = answer(twins.heap, query)
    except psycopg.errors.FeatureNotSupported:
        return None  # a FULL JOIN that PostgreSQL cannot plan
    try:
        actual = answer(twins.db, query)
    except psycopg.Error as error:
        return repr(error)
    if actual == expected:
        return None
    return f"{len(actual)} rows {actual[:5]}, not {len(expected)} rows {expected[:5]}"


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_random_queries(twins, seed):
    for statement in table_statements(seed):
        twins.execute(statement)
    fallbacks = []
    twins.db.add_notice_handler(lambda notice: fallbacks.append(notice.message_detail))
    twins.db.execute("SET damson.fallback = warn")
    for connection in (twins.db, twins.heap):
        connection.execute("SET jit = off")

    failures = []
    for number in range(QUERIES_PER_SEED):
        distribution = ("auto", "broadcast", "partitioned")[number % 3]
        twins.db.execute(f"SET damson.join_distribution = {distribution}")
        query = Generator(f"{seed}.{number}").statement()
        if fault := difference(twins, query):
            failures.append(f"query {number}, {distribution}: {fault}\n{query.text}")
            if twins.db.broken:
                break
    if failures:
        pytest.fail("\n\n".join(sorted(failures, key=len)[:3]), pytrace=False)
    assert len(fallbacks) <= QUERIES_PER_SEED * (1 - LEAST_NATIVE_SHARE), sorted(set(fallbacks))
