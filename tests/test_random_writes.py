"""Generated writes must do to Damson tables what they do to heap tables.

DAMSON_QUERY_SEEDS=FIRST-LAST runs other seeds than the suite's own; each has its own tables.
A failure is reported as the shortest transaction found to show a difference.
"""

import contextlib
import functools
import os
import re

import psycopg
import pytest

from choices import shrink
from harness import result_rows, text_rows
from random_queries import Query
from random_tables import NUMBER
from random_writes import WriteGenerator, WriteTables
from test_random_queries import MOST_REPORTS, REFUSED, SAME, compare, compare_rows, undone

FIRST_SEED, LAST_SEED = map(int, os.environ.get("DAMSON_QUERY_SEEDS", "8-8").split("-"))
TRANSACTIONS_PER_SEED = 50
MOST_DRAWS = 4
# On heap tables. PostgreSQL has an internal error of its own for some SET (a, b) = (SELECT ...).
REFUSALS = (psycopg.NotSupportedError, psycopg.ProgrammingError, psycopg.DataError,
            psycopg.errors.InternalError_)
DIGEST = "SELECT count(*), sum(hashtext(whole::text)) FROM {} whole"
# What damson.check() finds in one table, without its slow comparison of the catalogs.
MISPLACED = """
    SELECT finding, min(detail), max(detail)
    FROM pg_class, damson._inspect(oid)
    WHERE relam = (SELECT oid FROM pg_am WHERE amname = 'damson')
        AND coalesce(pg_partition_root(oid), oid) = '{}'::regclass
    GROUP BY oid, finding HAVING finding <> 'contents' OR min(detail) <> max(detail)"""


def compare_table(twins, tables, name):
    if text_rows(twins.db, DIGEST.format(name)) != text_rows(twins.heap, DIGEST.format(name)):
        families = [NUMBER, *(column.family for column in tables.columns.values()), NUMBER]
        outcome = compare(twins, Query(f"SELECT * FROM {name}", False, families))
        if outcome != SAME:
            return f"{name} with {outcome}"
    findings = text_rows(twins.db, MISPLACED.format(name))
    return f"{name} with {findings}" if findings else SAME


def compare_step(twins, tables, step):
    """SAME, REFUSED, or how the two differ."""
    query = step.query
    try:
        expected = twins.heap.execute(query.text)
    except REFUSALS:
        return REFUSED
    try:
        twins.db.execute("; ".join(f"SET {name} = '{it}'" for name, it in query.settings.items()))
        actual = twins.db.execute(query.text)
        if actual.statusmessage != expected.statusmessage:
            return f"{actual.statusmessage}, not {expected.statusmessage}"
        outcomes = [compare_rows(query, result_rows(actual), result_rows(expected)),
                    *(compare_table(twins, tables, name) for name in step.tables),
                    *(compare(twins, lookup) for lookup in step.lookups)]
    except psycopg.Error as error:
        return repr(error)
    return next((outcome for outcome in outcomes if outcome != SAME), SAME)


def is_write(step):
    return "SAVEPOINT" not in step.query.text


def compare_steps(twins, tables, steps):
    """How many writes were compared, and the first difference, if any."""
    compared = 0
    for step in steps:
        outcome = compare_step(twins, tables, step)
        if outcome == REFUSED:
            break
        compared += is_write(step)
        if outcome != SAME:
            return compared, outcome
    return compared, None


def try_out(twins, tables, steps):
    with undone(twins):
        return compare_steps(twins, tables, steps)


def make_transaction(tables, source):
    generator = WriteGenerator(tables, source)
    steps = generator.transaction()
    return steps, ";\n".join(step.query.text for step in steps), generator.record


def draw_transaction(heap, tables, seed):
    """Most random writes match no row, so this prefers a draw whose last write does."""
    for draw in range(MOST_DRAWS):
        made = make_transaction(tables, f"{seed}.{draw}")
        with contextlib.suppress(*REFUSALS), heap.transaction(force_rollback=True):
            counts = [heap.execute(step.query.text).rowcount for step in made[0]]
            if counts[-1] > 0:
                break
    return made


def report(twins, tables, record):
    steps = shrink(record, functools.partial(make_transaction, tables),
                   lambda it: try_out(twins, tables, it)[1])
    lines = [f"{step.query.text}; -- {step.query.settings}" for step in steps]
    for name in sorted(set(re.findall(r"\bt\d+\b", " ".join(lines)))):
        placement = re.search(r"(PARTITION .*)?/\*.*", tables.histories[name][0])[0]
        indexes = [step for step in tables.histories[name] if " INDEX " in step]
        lines.append(f"{name} {placement} {indexes}")
    return "\n".join([*lines, f"gives {try_out(twins, tables, steps)[1]}"])


def compare_all(twins, tables, seed):
    """Makes the tables and runs the seed's transactions, rolling each back. Then commits one.
    Returns how many writes could be compared, and a report if any differ."""
    for statement in tables.statements():
        twins.execute(statement)
    for connection in (twins.db, twins.heap):
        connection.execute("SET jit = off")

    failures, accepted = [], []
    compared = 0
    for number in range(TRANSACTIONS_PER_SEED):
        steps, text, record = draw_transaction(twins.heap, tables, f"{seed}.{number}")
        count, difference = try_out(twins, tables, steps)
        compared += count
        if twins.db.broken:
            return compared, f"transaction {number}: {difference}\n{text}"
        if difference:
            failures.append((len(text), number, difference, record))
        elif count == sum(map(is_write, steps)):
            accepted = steps
    if failures:
        types = ", ".join(f"{name} {column.type}" for name, column in tables.columns.items())
        reports = [f"transaction {number}: {difference[:200]}\n{report(twins, tables, record)}"
                   for _, number, difference, record in sorted(failures)[:MOST_REPORTS]]
        return compared, "\n\n".join([f"{len(failures)} differ, over {types}", *reports])

    with twins.db.transaction(), twins.heap.transaction():
        compare_steps(twins, tables, accepted)
    outcomes = (compare_table(twins, tables, name) for name in tables.histories)
    return compared, next((f"in the end, {it}" for it in outcomes if it != SAME), None)


@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_random_writes(twins, seed):
    compared, differences = compare_all(twins, WriteTables(seed), seed)
    if differences:
        pytest.fail(differences, pytrace=False)
    assert compared >= TRANSACTIONS_PER_SEED
