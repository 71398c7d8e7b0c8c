"""The benchmark's part on scans after updates."""

import argparse
import statistics
import time
from pathlib import Path

from bench import systems, tpch
from bench.systems import System
from bench.timing import measure, print_line

SCANS = (1, 6)
# Scattered over every block. The scans do not read this column, so their answers must not change.
UPDATE_A_TENTH = "UPDATE lineitem SET l_commitdate = l_commitdate + 1 WHERE l_partkey % 10 = 0"
# Each statement, and how many times as long as on the copy a scan may take after it.
UPKEEP = {"before": ("ANALYZE untouched", 1.1), "UPDATE": (UPDATE_A_TENTH, 1.5),
          "VACUUM": ("VACUUM lineitem", 1.1)}


def beside_untouched(damson: System, query: str, runs: int) -> tuple[float, float, bool]:
    """The query's seconds, their ratio to the untouched copy's, and whether the answers agree."""
    twin = query.replace("lineitem", "untouched")
    pairs = [(measure(damson, query, 1), measure(damson, twin, 1)) for _ in range(runs)]
    return (statistics.median(ours.seconds for ours, _ in pairs),
            statistics.median(ours.seconds / theirs.seconds for ours, theirs in pairs),
            all(ours.rows == theirs.rows for ours, theirs in pairs))


def _scan_after_each_step(damson: System, options: argparse.Namespace) -> bool:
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


def run_upkeep(folder: Path, options: argparse.Namespace) -> bool:
    tpch.generate(options.scale, folder, options.seed)
    with systems.damson(folder / "damson", options.segments, options.timeout) as damson:
        damson.load(folder)
        return _scan_after_each_step(damson, options)
