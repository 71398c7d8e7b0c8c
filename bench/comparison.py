"""Times the same queries on several systems, and checks that they answer alike."""

import math
import statistics
import time
from pathlib import Path

from bench.systems import System
from bench.timing import Outcome, measure, print_line
from bench.tpch import Rows


def _cells_close(ours: str | None, theirs: str | None) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    try:
        return math.isclose(float(ours), float(theirs), rel_tol=1e-12)
    except ValueError:
        return ours.rstrip() == theirs.rstrip()


def rows_close(ours: Rows, theirs: Rows) -> bool:
    """DuckDB divides in floating point, and does not pad char(n)."""
    return len(ours) == len(theirs) and all(
        len(left) == len(right) and all(map(_cells_close, left, right))
        for left, right in zip(ours, theirs))


def complaint(outcomes: dict[str, Outcome]) -> str:
    """What is wrong with Damson's answer, if anything."""
    ours = outcomes["Damson"].rows
    if ours is None:
        return "Damson timed out"
    for name, outcome in outcomes.items():
        if outcome.rows is None:
            continue
        if not (rows_close(ours, outcome.rows) if name == "DuckDB" else ours == outcome.rows):
            return f"WRONG: differs from {name}"
    return ""


def print_times(label: str, seconds: list[float], cut_short: list[bool], note: str = "") -> None:
    """Damson's time comes first; the ratios divide it by each of the others."""
    times = [f"{'>' * cut}{time * 1000:.1f}" for time, cut in zip(seconds, cut_short)]
    ratios = [f"{'<' * cut}{seconds[0] / time:.3f}" for time, cut in zip(seconds, cut_short)]
    print_line(label, times + ratios[1:], note)


def compare_loads(contenders: list[System], folder: Path) -> None:
    """Also prints the table's heading."""
    names = [system.name for system in contenders]
    print_line("", names + [f"/ {name}" for name in names[1:]])
    seconds = []
    for system in contenders:
        start = time.perf_counter()
        system.load(folder)
        seconds.append(time.perf_counter() - start)
    print_times("load", seconds, [False] * len(contenders))


def compare_queries(contenders: list[System], queries: dict[str, str],
                    runs: int) -> tuple[bool, dict[str, float]]:
    """Whether the answers agree, and each query's time over the second system's.

    Takes the systems in turn for each query, so that a noisy minute weighs on all of them."""
    columns: list[list[Outcome]] = [[] for _ in contenders]
    all_right = True
    for label, query in queries.items():
        outcomes = {system.name: measure(system, query, runs) for system in contenders}
        for column, outcome in zip(columns, outcomes.values()):
            column.append(outcome)
        note = complaint(outcomes)
        all_right &= not note
        print_times(label, [outcome.seconds for outcome in outcomes.values()],
                    [outcome.rows is None for outcome in outcomes.values()], note)

    times = [[outcome.seconds for outcome in column] for column in columns]
    cut_short = [any(outcome.rows is None for outcome in column) for column in columns]
    print_times("total", [sum(column) for column in times], cut_short)
    print_times("geomean", [statistics.geometric_mean(column) for column in times], cut_short)
    return all_right, {label: ours / theirs for label, ours, theirs in zip(queries, *times[:2])}
