"""Generated queries must give the same rows on Damson tables as on heap tables.

DAMSON_QUERY_SEEDS=FIRST-LAST runs other seeds than the suite's own; each has its own tables.
A failure is reported as the shortest query, and the fewest rows, found to show a difference.
"""

import contextlib
import functools
import os
import re

import psycopg
import pytest

from choices import shrink
from harness import scalar, text_rows
from random_edges import EdgeGenerator, EdgeTables
from random_queries import Generator
from random_tables import CASELESS, Tables

FIRST_SEED, LAST_SEED = map(int, os.environ.get("DAMSON_QUERY_SEEDS", "1-2").split("-"))
QUERIES_PER_SEED = 250
LEAST_COMPARED_SHARE = 0.9
LEAST_NATIVE_SHARE = 0.7
MOST_REPORTS = 3
ROWS_SHOWN = 8
TRAILING_ZEROS = re.compile(r"(\.\d*[1-9])0+\b|\.0+\b")
SYNONYMS = {"-0": "0", "24:00:00": "1 day", "30 days": "1 mon"}
SAME, REFUSED = "the same", "refused by PostgreSQL"
OVERFLOW = [("an overflow",)]
GENERATORS = {Tables: Generator, EdgeTables: EdgeGenerator}


def canonical(cell, family):
    """Which of 1.0 and 1.00, 0 and -0, or 'a' and 'a ' stands for a group is up to the plan."""
    if cell is None:
        return None
    cell = TRAILING_ZEROS.sub(r"\1", cell).rstrip(" ") if family != CASELESS else cell.lower()
    return SYNONYMS.get(cell, cell)


def in_order(query, rows):
    return rows if query.is_ordered else sorted(rows, key=repr)


def answer(db, query):
    try:
        return text_rows(db, query.text)
    except psycopg.errors.NumericValueOutOfRange:
        if not query.fails_alike:
            raise
        return OVERFLOW


def compare(twins, query):
    """SAME, REFUSED, or how the two differ."""
    try:
        expected = answer(twins.heap, query)
    except (psycopg.NotSupportedError, psycopg.ProgrammingError, psycopg.DataError):
        return REFUSED  # such as a FULL JOIN that it cannot plan, or a cast that overflows
    try:
        twins.db.execute("; ".join(f"SET {name} = '{it}'" for name, it in query.settings.items()))
        actual = answer(twins.db, query)
    except psycopg.Error as error:
        return repr(error)
    return compare_rows(query, actual, expected)


def compare_rows(query, actual, expected):
    if in_order(query, actual) != in_order(query, expected):
        actual, expected = (
            in_order(query, [tuple(map(canonical, row, query.families)) for row in rows])
            for rows in (actual, expected))
        if actual != expected:
            at = len(os.path.commonprefix([list(map(repr, actual)), list(map(repr, expected))]))
            return (f"{len(actual)} rows, with {actual[at:at + 3]} after {at}, "
                    f"not {len(expected)} rows, with {expected[at:at + 3]}")
    return SAME


@contextlib.contextmanager
def undone(twins):
    with twins.db.transaction(force_rollback=True), twins.heap.transaction(force_rollback=True):
        yield


def fault_without(twins, query, deletions):
    """How the two differ after the deletions, or None."""
    with undone(twins):
        for deletion in deletions:
            twins.execute(deletion)
        outcome = compare(twins, query)
    return None if outcome in (SAME, REFUSED) else outcome


def needless_rows(twins, query, names):
    """Deletions that keep the difference, found by halving ranges of ids."""
    deletions = []
    for name in names:
        ranges = [(0, scalar(twins.heap, f"SELECT coalesce(max(id), 0) FROM {name}"))]
        for attempt, (low, high) in enumerate(ranges):
            deletion = f"DELETE FROM {name} WHERE id BETWEEN {low} AND {high}"
            if fault_without(twins, query, deletions + [deletion]):
                deletions.append(deletion)
            elif low < high and attempt < 30:
                ranges += [(low, (low + high) // 2), ((low + high) // 2 + 1, high)]
    return deletions


def make_query(tables, source):
    generator = GENERATORS[type(tables)](tables, source)
    query = generator.statement()
    return query, query.text, generator.record


def report(twins, tables, record):
    query = shrink(record, functools.partial(make_query, tables),
                   lambda it: compare(twins, it) not in (SAME, REFUSED))
    names = sorted(set(re.findall(r"\bt\d+\b", query.text)))
    columns = ", ".join(["id", *(name for name in tables.columns if f".{name}" in query.text)])
    deletions = needless_rows(twins, query, names)
    lines = [query.text, f"gives {fault_without(twins, query, deletions)}", str(query.settings)]
    with undone(twins):
        for deletion in deletions:
            twins.heap.execute(deletion)
        for name in names:
            rows = text_rows(twins.heap, f"SELECT {columns} FROM {name} ORDER BY id")
            placement = re.search(r"(PARTITION .*)?/\*.*", tables.histories[name][0])[0]
            lines.append(f"{name} ({columns}) {placement}: {len(rows)} rows {rows[:ROWS_SHOWN]}")
    return "\n".join(lines)


def compare_all(twins, tables, seed):
    """Makes the tables and runs the seed's queries. Returns how many could be compared, the reasons
    for fallback, and a report if any differ."""
    for statement in tables.statements():
        twins.execute(statement)
    fallbacks = []
    twins.db.add_notice_handler(lambda notice: fallbacks.append(notice.message_detail))
    twins.db.execute("SET damson.fallback = warn")
    for connection in (twins.db, twins.heap):
        connection.execute("SET jit = off")

    failures = []
    compared = 0
    for number in range(QUERIES_PER_SEED):
        query, _, record = make_query(tables, f"{seed}.{number}")
        outcome = compare(twins, query)
        compared += outcome != REFUSED
        if twins.db.broken:
            return compared, fallbacks, f"query {number}: {outcome}\n{query}"
        if outcome not in (SAME, REFUSED):
            failures.append((len(query.text), number, outcome, record))
    if not failures:
        return compared, fallbacks, None
    types = ", ".join(f"{name} {column.type}" for name, column in tables.columns.items())
    reports = [f"query {number}: {outcome[:200]}\n{report(twins, tables, record)}"
               for _, number, outcome, record in sorted(failures)[:MOST_REPORTS]]
    return compared, fallbacks, "\n\n".join([f"{len(failures)} differ, over {types}", *reports])


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
@pytest.mark.parametrize("kind", GENERATORS)
def test_random_queries(twins, kind, seed):
    compared, fallbacks, differences = compare_all(twins, kind(seed), seed)
    if differences:
        pytest.fail(differences, pytrace=False)
    assert compared >= QUERIES_PER_SEED * LEAST_COMPARED_SHARE
    assert len(fallbacks) <= QUERIES_PER_SEED * (1 - LEAST_NATIVE_SHARE), sorted(set(fallbacks))


def test_a_difference_is_shrunk(twins):
    """A row that only Damson has stands in for a fault."""
    tables = Tables(0)
    for statement in tables.statements():
        twins.execute(statement)
    twins.db.execute("INSERT INTO t0 (id) VALUES (5000)")
    made = (make_query(tables, number) for number in range(QUERIES_PER_SEED))
    record = next(record for query, text, record in made
                  if 400 < len(text) < 800 and compare(twins, query) not in (SAME, REFUSED))
    text, fault, _, *rows = report(twins, tables, record).split("\n")
    assert len(text) < 120 and "t0" in text and fault.startswith("gives 1 rows")
    assert len(rows) == 1 and rows[0].endswith("0 rows []")
