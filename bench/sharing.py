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
from bench.timing import print_line
from bench.tpch import Connection, Rows

LEAST_SPEEDUP = 1.85
MOST_SLOWDOWN = 2
SHORT_QUERY = 6
LONG_QUERY = 9
PRIORITIES = {"equal": 100, "high": 10000}


def _seconds(damson: System, query: str) -> float:
    start = time.perf_counter()
    damson.send(query)
    return time.perf_counter() - start


def _time_threads(damson: System, other: Connection, query: str, runs: int) -> list[float]:
    """Medians on one thread, on two, and on one beside another session that does the same.

    The three take turns, since a machine's speed drifts."""
    rounds = []
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for _ in range(runs):
            damson.run("SET damson.threads = 2")
            on_two = _seconds(damson, query)
            damson.run("SET damson.threads = 1")
            on_one = _seconds(damson, query)
            twin = pool.submit(other.execute, query)
            rounds.append((on_one, on_two, _seconds(damson, query)))
            twin.result()
    return [statistics.median(times) for times in zip(*rounds)]


def _answer_on(damson: System, threads: int, query: str) -> Rows:
    damson.run(f"SET damson.threads = {threads}")
    return damson.run(query)


def _run_threads(damson: System, cluster: LocalCluster, options: argparse.Namespace) -> bool:
    if systems.CORES < 2 * max(1, options.segments):
        print("\nA second thread's gain is not measured: it needs two cores for each node.")
        return True
    print("\nDamson's queries on one thread and on two\n")
    print_line("", ["1 thread", "2 threads", "gain"])
    queries = [tpch.query(number, options.scale) for number in options.queries]
    all_right = all(_answer_on(damson, 1, query) == _answer_on(damson, 2, query)
                    for query in queries)
    with cluster.connect() as other:
        other.execute("SET damson.threads = 1")
        medians = [_time_threads(damson, other, query, options.runs * 3) for query in queries]
    damson.run("RESET damson.threads")
    on_one, on_two, in_pair = map(sum, zip(*medians))
    gain = on_one / on_two
    note = f"{'meets' if gain >= LEAST_SPEEDUP else 'UNDER'} the target of {LEAST_SPEEDUP}"
    print_line("total", [f"{on_one * 1000:.1f}", f"{on_two * 1000:.1f}", f"{gain:.2f}"],
               note if all_right else "WRONG: the answers differ")
    print_line("machine", ["", "", f"{2 * on_one / in_pair:.2f}"],
               "what two sessions of one thread gain")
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
        times.append(_seconds(damson, query))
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
        cluster = LocalCluster(folder / "damson")
        all_right = _run_threads(damson, cluster, options)
        _run_priorities(damson, cluster, options)
    return all_right
