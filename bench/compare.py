"""Times Damson beside DuckDB and heap PostgreSQL on TPC-H-shaped data, and checks the answers."""

import argparse
import contextlib
import math
import statistics
import subprocess
import sys
import time

import psycopg

from bench import systems, tpch
from bench.joins import run_joins
from bench.local_cluster import scratch_folder
from bench.systems import System
from bench.timing import Outcome, measure, print_line
from bench.tpch import Rows

SCANS = (1, 6)
# Scattered over every block. The scans do not read this column, so their answers must not change.
UPDATE_A_TENTH = "UPDATE lineitem SET l_commitdate = l_commitdate + 1 WHERE l_partkey % 10 = 0"
# Each statement, and how many times as long as on the copy a scan may take after it.
UPKEEP = {"before": ("ANALYZE untouched", 1.1), "UPDATE": (UPDATE_A_TENTH, 1.5),
          "VACUUM": ("VACUUM lineitem", 1.1)}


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


def run_queries(contenders: list[System], options: argparse.Namespace) -> bool:
    """Takes the systems in turn for each query, so that a noisy minute weighs on all of them."""
    columns: list[list[Outcome]] = [[] for _ in contenders]
    all_right = True
    for number in options.queries:
        query = tpch.query(number, options.scale)
        outcomes = {system.name: measure(system, query, options.runs) for system in contenders}
        for column, outcome in zip(columns, outcomes.values()):
            column.append(outcome)
        note = complaint(outcomes)
        all_right &= not note
        print_times(f"q{number:02}", [outcome.seconds for outcome in outcomes.values()],
                    [outcome.rows is None for outcome in outcomes.values()], note)

    times = [[outcome.seconds for outcome in column] for column in columns]
    cut_short = [any(outcome.rows is None for outcome in column) for column in columns]
    print_times("total", [sum(column) for column in times], cut_short)
    print_times("geomean", [statistics.geometric_mean(column) for column in times], cut_short)
    return all_right


def beside_untouched(damson: System, query: str, runs: int) -> tuple[float, float, bool]:
    """The query's seconds, their ratio to the untouched copy's, and whether the answers agree."""
    twin = query.replace("lineitem", "untouched")
    pairs = [(measure(damson, query, 1), measure(damson, twin, 1)) for _ in range(runs)]
    return (statistics.median(ours.seconds for ours, _ in pairs),
            statistics.median(ours.seconds / theirs.seconds for ours, theirs in pairs),
            all(ours.rows == theirs.rows for ours, theirs in pairs))


def run_upkeep(damson: System, options: argparse.Namespace) -> bool:
    """Times the scans of lineitem after a tenth of its rows are updated, and again after VACUUM.

    A machine's speed drifts by more than the limits, so each run is paired with one on a copy."""
    print("\nDamson's scans over those of an untouched copy, as a tenth of lineitem is updated\n")
    names = [f"q{number:02}" for number in SCANS]
    print_line("", ["statement", *names] + [f"{name} ratio" for name in names])
    damson.run("SET statement_timeout = 0")
    damson.run("ALTER TABLE lineitem SET (autovacuum_enabled = off)")
    damson.run("CREATE TABLE untouched USING damson WITH (autovacuum_enabled = off)"
               " AS TABLE lineitem")
    all_right = True
    for label, (statement, limit) in UPKEEP.items():
        start = time.perf_counter()
        damson.run(statement)
        milliseconds = (time.perf_counter() - start) * 1000
        damson.run("CHECKPOINT")
        seconds, ratios, agree = zip(*(
            beside_untouched(damson, tpch.query(number, options.scale), options.runs * 3)
            for number in SCANS))
        note = f"{'within' if max(ratios) <= limit else 'OVER'} the limit of {limit}"
        if not all(agree):
            note, all_right = "WRONG: the answer changed", False
        print_line(label, [f"{milliseconds:.1f}"] + [f"{each * 1000:.1f}" for each in seconds]
                   + [f"{ratio:.3f}" for ratio in ratios], note)
    return all_right


def benchmark(options: argparse.Namespace) -> bool:
    duckdb = systems.find_duckdb()
    with scratch_folder() as folder, contextlib.ExitStack() as stack:
        tpch.generate(options.scale, folder, options.seed)
        wanted = [systems.damson(folder / "damson", options.segments, options.timeout),
                  systems.duckdb(duckdb, folder / "tpch.duckdb")]
        if not options.no_heap:
            wanted.append(systems.heap(folder / "heap", options.timeout))
        contenders = [stack.enter_context(system) for system in wanted]

        names = [system.name for system in contenders]
        print(f"Scale {options.scale:g} on {systems.CORES} cores: "
              + ", ".join(f"{system.name} ({system.version})" for system in contenders))
        print(f"Milliseconds, median of {options.runs} warm runs; a ratio under 1 favours Damson\n")
        print_line("", names + [f"/ {name}" for name in names[1:]])

        load_seconds = []
        for system in contenders:
            start = time.perf_counter()
            system.load(folder)
            load_seconds.append(time.perf_counter() - start)
        print_times("load", load_seconds, [False] * len(contenders))
        all_right = run_queries(contenders, options)
        all_right &= run_upkeep(contenders[0], options)
        stack.close()
        all_right &= run_joins(folder / "joins", options)
    return all_right


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="1, the default, is about 1 GB")
    parser.add_argument("--segments", type=int, default=0, help="Damson's segments (default 0)")
    parser.add_argument("--runs", type=positive, default=3, help="timed runs per query (default 3)")
    parser.add_argument("--timeout", type=positive, default=30, metavar="SECONDS",
                        help="limit per run on Damson and PostgreSQL (default 30)")
    parser.add_argument("--queries", type=int, nargs="+", choices=tpch.QUERY_NUMBERS, metavar="N",
                        default=tpch.QUERY_NUMBERS, help="only these queries")
    parser.add_argument("--seed", type=int, default=1, help="of the generated data (default 1)")
    parser.add_argument("--no-heap", action="store_true", help="leave PostgreSQL out")
    return parser.parse_args()


def main() -> None:
    try:
        all_right = benchmark(parse_options())
    except (subprocess.CalledProcessError, OSError, psycopg.Error) as error:
        sys.exit(f"The benchmark failed: {error}")
    if not all_right:
        sys.exit("\nDamson did not answer every query correctly.")
    print("\nThe answers agree. These are not TPC-H results, nor comparable to published ones.")


if __name__ == "__main__":
    main()
