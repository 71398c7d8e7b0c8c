"""The benchmark's part on cores: a second thread's gain, and a short query beside a long one."""

import argparse
import concurrent.futures
import contextlib
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psycopg

from bench import systems, tpch
from bench.local_cluster import LocalCluster
from bench.systems import System
from bench.timing import measure, print_line
from bench.tpch import Connection

LEAST_SPEEDUP = 1.85
MOST_SLOWDOWN = 2
SHORT_QUERY = 6
LONG_QUERY = 9
PRIORITIES = {"equal": 100, "high": 10000}


def _run_threads(damson: System, options: argparse.Namespace) -> bool:
    """Takes the two in turn for each query, since a machine's speed drifts."""
    if systems.CORES < 2 * max(1, options.segments):
        print("\nA second thread's gain is not measured: it needs two cores for each node.")
        return True
    print("\nDamson's queries on one thread and on two\n")
    print_line("", ["1 thread", "2 threads", "gain"])
    totals = {1: 0.0, 2: 0.0}
    all_right = True
    for number in options.queries:
        answers = []
        for threads in totals:
            damson.run(f"SET damson.threads = {threads}")
            outcome = measure(damson, tpch.query(number, options.scale), options.runs)
            totals[threads] += outcome.seconds
            answers.append(outcome.rows)
        all_right &= answers[0] is not None and answers[0] == answers[1]
    damson.run("RESET damson.threads")
    gain = totals[1] / totals[2]
    note = f"{'meets' if gain >= LEAST_SPEEDUP else 'UNDER'} the target of {LEAST_SPEEDUP}"
    print_line("total", [f"{seconds * 1000:.1f}" for seconds in totals.values()] + [f"{gain:.2f}"],
               note if all_right else "WRONG: the answers differ")
    return all_right


@contextlib.contextmanager
def _repeating(db: Connection, query: str) -> Iterator[None]:
    has_run, is_enough = threading.Event(), threading.Event()

    def repeat() -> None:
        try:
            while not is_enough.is_set():
                db.execute(query)
                has_run.set()
        except psycopg.Error:
            has_run.set()
            raise

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            has_run.wait()
            yield
        finally:
            is_enough.set()
        running.result()


def _median_seconds(damson: System, query: str, runs: int) -> float:
    """The pauses let the long query take all the cores back."""
    times = []
    for _ in range(runs):
        time.sleep(0.02)
        start = time.perf_counter()
        damson.run(query)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def _run_priorities(damson: System, cluster: LocalCluster, options: argparse.Namespace) -> None:
    print(f"\nQuery {SHORT_QUERY} alone, and while another session repeats query {LONG_QUERY}\n")
    print_line("priority", ["alone", "beside", "ratio"])
    short, runs = tpch.query(SHORT_QUERY, options.scale), options.runs * 7
    with cluster.connect() as other:
        for label, priority in PRIORITIES.items():
            damson.run(f"SET damson.priority = {priority}")
            alone = _median_seconds(damson, short, runs)
            with _repeating(other, tpch.query(LONG_QUERY, options.scale)):
                beside = _median_seconds(damson, short, runs)
            verdict = "within" if beside / alone <= MOST_SLOWDOWN else "OVER"
            print_line(label, [f"{alone * 1000:.1f}", f"{beside * 1000:.1f}",
                               f"{beside / alone:.2f}"],
                       f"{verdict} the limit of {MOST_SLOWDOWN}" if label == "high" else "")
    damson.run("RESET damson.priority")


def run_sharing(folder: Path, options: argparse.Namespace) -> bool:
    tpch.generate(options.scale, folder, options.seed)
    with systems.damson(folder / "damson", options.segments, options.timeout) as damson:
        damson.load(folder)
        all_right = _run_threads(damson, options)
        _run_priorities(damson, LocalCluster(folder / "damson"), options)
    return all_right
