"""The benchmark's parts on TPC-H-shaped data: beside its peers, and at two sizes."""

import argparse
import contextlib
from pathlib import Path

from bench import systems, tpch
from bench.chart import draw_ratios
from bench.comparison import compare_loads, compare_queries
from bench.systems import System
from bench.timing import measure, print_line

GROWTH = 10
MOST_SLOWDOWN = 12


def _print_sizes(damson: System, duckdb_file: Path) -> None:
    [(stored,)] = damson.run("SELECT sum(bytes) FROM damson.shards")
    ours, theirs = int(str(stored)), duckdb_file.stat().st_size
    print_line("MB", [f"{ours / 1e6:.1f}", f"{theirs / 1e6:.1f}", f"{ours / theirs:.3f}"])


def run_tpch(folder: Path, options: argparse.Namespace) -> bool:
    wanted = [systems.damson(folder / "damson", options.segments, options.timeout),
              systems.duckdb(systems.find_duckdb(), folder / "tpch.duckdb")]
    if not options.no_heap:
        wanted.append(systems.heap(folder / "heap", options.timeout))
    tpch.generate(options.scale, folder, options.seed)
    with contextlib.ExitStack() as stack:
        contenders = [stack.enter_context(system) for system in wanted]
        setting = f"Scale {options.scale:g} on {systems.CORES} cores"
        print(f"{setting}: " + ", ".join(f"{each.name} ({each.version})" for each in contenders))
        print(f"Milliseconds, median of {options.runs} warm runs; a ratio under 1 favours Damson\n")
        compare_loads(contenders, folder)
        _print_sizes(contenders[0], folder / "tpch.duckdb")
        queries = {f"q{number:02}": tpch.query(number, options.scale) for number in options.queries}
        all_right, ratios = compare_queries(contenders, queries, options.runs)
    options.chart.write_text(draw_ratios(
        f"Time over DuckDB {contenders[1].version}'s. TPC-H-shaped data. {setting}.", ratios))
    return all_right


def run_growth(folder: Path, options: argparse.Namespace) -> bool:
    """Both sizes stay loaded and take turns, since a machine's speed drifts."""
    scales = [options.scale / 2, options.scale / 2 * GROWTH]
    print(f"\nDamson's 22 queries at scales {scales[0]:g} and {scales[1]:g}\n")
    with contextlib.ExitStack() as stack:
        sizes = []
        for scale in scales:
            damson = stack.enter_context(
                systems.damson(folder / f"damson-{scale}", options.segments, options.timeout))
            tpch.generate(scale, folder, options.seed)
            damson.load(folder)
            sizes.append((damson, scale))
        outcomes = [[measure(damson, tpch.query(number, scale), options.runs)
                     for damson, scale in sizes] for number in options.queries]
    small, large = (sum(outcome.seconds for outcome in column) for column in zip(*outcomes))
    print_line("", ["small", "large", "large / small"])
    print_line("total", [f"{small * 1000:.1f}", f"{large * 1000:.1f}", f"{large / small:.2f}"],
               f"{'within' if large <= small * MOST_SLOWDOWN else 'OVER'} the limit of"
               f" {MOST_SLOWDOWN}")
    return all(outcome.rows is not None for pair in outcomes for outcome in pair)
