"""Times a query, and prints a line of a table of times."""

import statistics
import time
from dataclasses import dataclass

from bench.systems import QueryTimeout, System
from bench.tpch import Rows

COLUMN_WIDTH = 13


@dataclass(frozen=True)
class Outcome:
    seconds: float  # the time limit, if the query passed it
    rows: Rows | None  # None if it did


def measure(system: System, query: str, runs: int) -> Outcome:
    """The median of `runs` runs, after one that warms the caches."""
    times = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        try:
            rows = system.send(query)
        except QueryTimeout:
            return Outcome(time.perf_counter() - start, None)
        times.append(time.perf_counter() - start)
    return Outcome(statistics.median(times[1:]), rows())


def print_line(label: str, cells: list[str], note: str = "") -> None:
    line = f"{label:<9}" + "".join(cell.rjust(COLUMN_WIDTH) for cell in cells)
    print(f"{line}  {note}".rstrip(), flush=True)
