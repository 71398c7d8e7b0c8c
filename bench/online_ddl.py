"""The benchmark's section on online DDL: each change as a job, and blocking in a transaction."""

import argparse
import contextlib
import statistics
import time
from pathlib import Path

from bench.local_cluster import LocalCluster
from bench.timing import print_line
from bench.tpch import Connection

ROWS_AT_SCALE_1 = 3_000_000
MOST_SLOWDOWN = 2

TABLE = """
    DROP TABLE IF EXISTS event;
    CREATE TABLE event (id int PRIMARY KEY, kind int, hits int, note text) USING damson;
    INSERT INTO event SELECT i, abs(hashint4(i) % 100000), i % 7, md5(i::text)
        FROM generate_series(1, {rows}) i;
    ANALYZE event;
    CHECKPOINT"""
CHANGES = {
    "index": "CREATE INDEX ON event (kind)",
    "type": "ALTER TABLE event ALTER COLUMN hits TYPE bigint",
}
ANSWER = "SELECT count(*), sum(hits), (SELECT sum(id) FROM event WHERE kind = 7) FROM event"


def _time(db: Connection, change: str, rows: int, blocks: bool) -> tuple[float, object]:
    """On a fresh table. Also returns the answer to a query afterwards."""
    for statement in TABLE.format(rows=rows).split(";"):
        db.execute(statement)
    start = time.perf_counter()
    with db.transaction() if blocks else contextlib.nullcontext():
        db.execute(change)
    return time.perf_counter() - start, db.execute(ANSWER).fetchone()


def run_online_ddl(folder: Path, options: argparse.Namespace) -> bool:
    rows = max(1000, round(ROWS_AT_SCALE_1 * options.scale))
    all_right = True
    with LocalCluster(folder).running(options.segments) as cluster, cluster.connect() as db:
        print(f"\nSchema changes to {rows:,} rows on {options.segments} segments, in ms\n")
        print_line("", ["online", "blocking", "ratio"])
        for label, change in CHANGES.items():
            pairs = [[_time(db, change, rows, blocks) for blocks in (False, True)]
                     for _ in range(options.runs)]
            online, blocking = (statistics.median(seconds for seconds, _ in side)
                                for side in zip(*pairs))
            ratio = online / blocking
            note = f"{'within' if ratio <= MOST_SLOWDOWN else 'OVER'} the limit of {MOST_SLOWDOWN}"
            if len({answer for pair in pairs for _, answer in pair}) > 1:
                note, all_right = "WRONG: the answers differ", False
            print_line(label, [f"{online * 1000:.0f}", f"{blocking * 1000:.0f}", f"{ratio:.2f}"],
                       note)
    return all_right
