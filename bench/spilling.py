"""The benchmark's part on spilling: a join in memory, and with room for a quarter of its rows."""

import argparse
import re
import statistics
from pathlib import Path

from bench import systems
from bench.systems import System
from bench.timing import measure, print_line

PARCELS_AT_SCALE_1 = 6_000_000
MOST_SLOWDOWN = 3
# A join's room is two thirds of the limit, so this leaves room for a quarter of what it held.
LIMIT_OVER_HELD = 3 / 8

TABLES = """
    CREATE TABLE parcels (id int, number bigint, code text, weight numeric(9, 2))
        USING damson WITH (distributed_by = 'id');
    CREATE TABLE scans (id int, number bigint, code text, depot int)
        USING damson WITH (distributed_by = 'id');
    INSERT INTO parcels SELECT i, i * 1000003::bigint, 'parcel number ' || i, i % 9973 / 10.0
        FROM generate_series(0, {rows} - 1) i;
    INSERT INTO scans SELECT i, n * 1000003, 'parcel number ' || n, i % 100
        FROM (SELECT i, abs(hashint4(i)::bigint) % {rows} AS n
              FROM generate_series(0, {rows} - 1) i) seeds;
    ANALYZE parcels, scans;
    CHECKPOINT"""
JOIN = "SELECT count(*), sum(weight * depot) FROM scans JOIN parcels USING ({})"
KEYS = {"integers": "number", "strings": "code"}


def _figure(damson: System, query: str, label: str) -> int:
    """The largest of EXPLAIN ANALYZE's figures with that label, or 0."""
    plan = "\n".join(str(line) for line, in damson.run(f"EXPLAIN (ANALYZE, TIMING OFF) {query}"))
    return max(map(int, re.findall(rf"{label}: (\d+)", plan)), default=0)


def _run_join(damson: System, label: str, query: str, rows: int, runs: int) -> bool:
    plenty = "SET damson.memory_limit = '1TB'"
    damson.run(plenty)
    held_kb = _figure(damson, query, "Memory")
    little = f"SET damson.memory_limit = {round(held_kb * LIMIT_OVER_HELD)}"
    pairs = []
    for _ in range(runs):
        damson.run(plenty)
        in_memory = measure(damson, query, 1)
        damson.run(little)
        pairs.append((in_memory, measure(damson, query, 1)))
    # Every build row is written once, whatever comes back at once.
    probe_share = _figure(damson, query, "Rows Spilled") / rows - 1
    ratio = statistics.median(spilled.seconds / held.seconds for held, spilled in pairs)
    note = f"{'within' if ratio <= MOST_SLOWDOWN else 'OVER'} the limit of {MOST_SLOWDOWN}"
    all_right = all(held.rows is not None and held.rows == spilled.rows for held, spilled in pairs)
    times = [statistics.median(outcome.seconds for outcome in column) for column in zip(*pairs)]
    print_line(label, [*(f"{time * 1000:.1f}" for time in times), f"{ratio:.2f}",
                       f"{max(probe_share, 0):.0%}"],
               note if all_right else "WRONG: the answers differ")
    return all_right


def run_spilling(folder: Path, options: argparse.Namespace) -> bool:
    rows = max(100_000, round(PARCELS_AT_SCALE_1 * options.scale))
    with systems.damson(folder / "damson", options.segments, options.timeout) as damson:
        damson.run("SET statement_timeout = 0")
        for statement in TABLES.format(rows=rows).split(";"):
            damson.run(statement)
        print(f"\nA join of {rows} rows with as many, in memory and with room for a quarter\n")
        print_line("", ["in memory", "spilling", "ratio", "on disk"])
        return all([_run_join(damson, label, JOIN.format(key), rows, options.runs)
                    for label, key in KEYS.items()])
