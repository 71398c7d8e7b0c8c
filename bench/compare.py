"""Times Damson beside its peers, and with features on and off. Checks every answer."""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import psycopg

from bench import tpch
from bench.joins import run_joins
from bench.local_cluster import scratch_folder
from bench.online_ddl import run_online_ddl
from bench.sharing import run_sharing
from bench.spilling import run_spilling
from bench.upkeep import run_upkeep
from bench.warehouse import run_growth, run_tpch
from bench.wide import run_wide

# Each takes an empty folder, and returns whether the answers were right.
PARTS: dict[str, Callable[[Path, argparse.Namespace], bool]] = {
    "tpch": run_tpch,
    "wide": run_wide,
    "growth": run_growth,
    "sharing": run_sharing,
    "upkeep": run_upkeep,
    "joins": run_joins,
    "ddl": run_online_ddl,
    "spilling": run_spilling,
}


def benchmark(options: argparse.Namespace) -> bool:
    all_right = True
    for part in options.parts:
        with scratch_folder() as folder:
            all_right &= PARTS[part](folder, options)
    return all_right


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART",
                        help=f"only these, of: {', '.join(PARTS)}")
    parser.add_argument("--chart", type=Path, default=Path("build/bench.svg"), metavar="FILE",
                        help="where the tpch part draws its ratios (default build/bench.svg)")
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
