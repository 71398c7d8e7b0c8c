"""The benchmark's sections on joins: runtime filters and hot keys, each on and off."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench import systems
from bench.systems import System
from bench.timing import measure, print_line

LEAST_SEGMENTS = 3
SALES_AT_SCALE_1 = 6_000_000
CLICKS_AT_SCALE_1 = 2_000_000
LEAST_SPEEDUP = 3
MOST_IMBALANCE = 1.3

# Sales arrive in the order of their days. Their other keys are scattered.
STAR = """
    CREATE TABLE days (day int, year int, month int)
        USING damson WITH (distribution = 'replicated');
    CREATE TABLE stores (store int, region int) USING damson WITH (distribution = 'replicated');
    CREATE TABLE products (product int, brand int, name text)
        USING damson WITH (distributed_by = 'product');
    CREATE TABLE sales (id int, day int, store int, product int, quantity int, price numeric(9, 2),
                        discount numeric(9, 2), tax numeric(9, 2))
        USING damson WITH (distributed_by = 'id');
    INSERT INTO days SELECT i, i / 360, i / 30 % 12 FROM generate_series(0, 1799) i;
    INSERT INTO stores SELECT i, i % 10 FROM generate_series(0, 999) i;
    INSERT INTO products SELECT i, i % 200, 'product ' || i FROM generate_series(0, 199999) i;
    INSERT INTO sales SELECT i, i * 1800::bigint / {rows}, a % 1000, b % 200000,
                             a % 47, b % 9973, a % 7, b % 11
        FROM (SELECT i, abs(hashint4(i)::bigint) a, abs(hashint4(-i)::bigint) b
              FROM generate_series(0, {rows} - 1) i) seeds;
    ANALYZE days, stores, products, sales"""
STAR_JOIN = """
    SELECT month, sum(quantity), sum(price - discount + tax), count(DISTINCT name)
    FROM sales JOIN days USING (day) JOIN stores USING (store) JOIN products USING (product)
    WHERE region = 3 AND brand = 17 {} GROUP BY month ORDER BY month"""
STAR_PERIODS = {"one year": "AND year = 2", "all years": ""}

SKEWED = """
    CREATE TABLE visitors (id int, visitor int) USING damson WITH (distributed_by = 'id');
    CREATE TABLE clicks (id int, visitor int) USING damson WITH (distributed_by = 'id');
    ALTER TABLE clicks SET (autovacuum_enabled = off);
    INSERT INTO visitors SELECT i, i FROM generate_series(1, {rows} / 2) i;
    INSERT INTO clicks SELECT i, CASE WHEN i % 10 < 8 THEN 1 ELSE (i + 1) / 2 END
        FROM generate_series(1, {rows}) i;
    ANALYZE visitors"""
SKEWED_JOIN = "SELECT count(*), sum(c.id + v.id) FROM clicks c JOIN visitors v USING (visitor)"


def _load(damson: System, script: str, rows: float) -> None:
    for statement in script.format(rows=max(1000, round(rows))).split(";"):
        damson.run(statement)
    damson.run("CHECKPOINT")


def _run_star(damson: System, options: argparse.Namespace) -> bool:
    _load(damson, STAR, SALES_AT_SCALE_1 * options.scale)
    print(f"\nA selective star join on {damson.version}, with and without runtime filters\n")
    print_line("", ["on", "off", "off / on"])
    all_right = True
    for label, period in STAR_PERIODS.items():
        outcomes = []
        for setting in ["on", "off"]:
            damson.run(f"SET damson.runtime_filters = {setting}")
            outcomes.append(measure(damson, STAR_JOIN.format(period), options.runs * 3))
        on, off = outcomes
        speedup = off.seconds / on.seconds
        note = f"{'meets' if speedup >= LEAST_SPEEDUP else 'UNDER'} the target of {LEAST_SPEEDUP}"
        if on.rows is None or on.rows != off.rows:
            note, all_right = "WRONG: the answers differ", False
        times = [f"{outcome.seconds * 1000:.1f}" for outcome in outcomes]
        print_line(label, [*times, f"{speedup:.2f}"], note)
    damson.run("RESET damson.runtime_filters")
    return all_right


def _nodes(plan: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield plan
    for child in plan.get("Plans", []) + plan.get("Engine Plans", []):
        yield from _nodes(child)


def _imbalance(damson: System) -> float:
    [(text,)] = damson.run(f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {SKEWED_JOIN}")
    join = next(node for node in _nodes(json.loads(str(text))[0]["Plan"]) if "Join Type" in node)
    return float(join["Max Rows per Segment"] / join["Mean Rows per Segment"])


def _run_skew(damson: System, options: argparse.Namespace) -> bool:
    _load(damson, SKEWED, CLICKS_AT_SCALE_1 * options.scale)
    damson.run("SET damson.join_distribution = partitioned")
    print("\nWith 80% of rows on one key: times, and the most that a segment joins over the mean\n")
    print_line("", ["on", "off", "most, on", "most, off"])
    all_right = True
    for label in ["no stats", "analyzed"]:
        outcomes, imbalances = [], []
        for setting in ["on", "off"]:
            damson.run(f"SET damson._hot_keys = {setting}")
            outcomes.append(measure(damson, SKEWED_JOIN, options.runs))
            imbalances.append(_imbalance(damson))
        verdict = "within" if imbalances[0] <= MOST_IMBALANCE else "OVER"
        note = f"{verdict} the limit of {MOST_IMBALANCE}"
        if outcomes[0].rows is None or outcomes[0].rows != outcomes[1].rows:
            note, all_right = "WRONG: the answers differ", False
        print_line(label, [f"{outcome.seconds * 1000:.1f}" for outcome in outcomes]
                   + [f"{imbalance:.2f}" for imbalance in imbalances], note)
        damson.run("ANALYZE clicks")
    return all_right


def run_joins(folder: Path, options: argparse.Namespace) -> bool:
    """Skew needs several segments."""
    segments = max(LEAST_SEGMENTS, options.segments)
    with systems.damson(folder / "damson", segments, options.timeout) as damson:
        return _run_star(damson, options) & _run_skew(damson, options)
