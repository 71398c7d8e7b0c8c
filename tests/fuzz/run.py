"""For `make fuzz`: runs each fuzzer and the query generators for some seconds, two at a time."""

import argparse
import contextlib
import functools
import itertools
import os
import re
import shutil
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import test_random_queries
import test_random_writes
from harness import Twins, running_cluster
from random_writes import WriteTables

QUERIES = "queries"
HANG_SECONDS = 60
MOST_AT_ONCE = 2
QUERY_SEEDS_PER_SEED = 100_000
# For each kind of tables, the test that generates statements for it.
GENERATORS = {**dict.fromkeys(test_random_queries.GENERATORS, test_random_queries),
              WriteTables: test_random_writes}


def run_fuzzer(program, seconds, seed):
    """Returns the number of inputs that it tried, and a report of its finding if it has one."""
    corpus = program.with_suffix(".corpus")
    shutil.rmtree(corpus, ignore_errors=True)
    corpus.mkdir()
    log = subprocess.run(
        # To libFuzzer, a seed of 0 asks for a random one.
        [program, corpus, f"-max_total_time={seconds}", f"-seed={seed % 2 ** 31 + 1}",
         f"-timeout={HANG_SECONDS}", f"-artifact_prefix={program}-", "-print_final_stats=1"],
        env={"UBSAN_OPTIONS": "print_stacktrace=1", **os.environ,
             "DAMSON_FUZZ_CORPUS": str(corpus), "DAMSON_FUZZ_SEED": str(seed)},
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")
    program.with_suffix(".log").write_text(log.stdout)
    count = re.search(r"number_of_executed_units: (\d+)", log.stdout)
    report = re.sub(r"(?m)^(#\d|INFO:|stat::|Base64:|\tNEW_FUNC).*\n", "", log.stdout)
    return int(count[1]) if count else 0, [report] if log.returncode or not count else []


def compare_seed(heap_cluster, cluster, kind, seed):
    test = GENERATORS[kind]
    with contextlib.ExitStack() as stack:
        db, heap = (stack.enter_context(contextlib.closing(each.connect(
            stack.enter_context(each.database())))) for each in (cluster, heap_cluster))
        compared, *_, differences = test.compare_all(Twins(db, heap), kind(seed), seed)
    cluster.assert_no_new_crash()
    return compared, differences and (
        f"{kind.__name__} on {cluster.segments} segments. To repeat it:\n"
        f"DAMSON_QUERY_SEEDS={seed}-{seed} make test-sql "
        f"ARGS='tests/{test.__name__}.py -m \"\"'\n{differences}")


def run_queries(seconds, seed):
    """The same for the query generators, which take turns, on each cluster, until time is up."""
    count, reports = 0, []
    with running_cluster(0) as alone, running_cluster(3) as segmented:
        deadline = time.monotonic() + seconds
        turns = itertools.cycle(itertools.product([segmented, alone], GENERATORS))
        for number, (cluster, kind) in enumerate(turns):
            if number >= len(GENERATORS) and time.monotonic() > deadline:
                break
            compared, report = compare_seed(alone, cluster, kind,
                                            seed * QUERY_SEEDS_PER_SEED + number)
            count += compared
            reports += [report] if report else []
    return count, reports


def run_target(options, name):
    """A target that cannot run to its end, as when a server crashes, has a finding too."""
    try:
        if name == QUERIES:
            return run_queries(options.seconds, options.seed)
        program = options.build / "tests" / "fuzz" / f"{name}_fuzz"
        return run_fuzzer(program, options.seconds, options.seed)
    except Exception:
        return 0, [traceback.format_exc()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--seconds", type=int, required=True)
    parser.add_argument("--seed", type=int, required=True)
    sources = Path(__file__).parent.glob("*_fuzz.c")
    names = sorted(path.name.removesuffix("_fuzz.c") for path in sources)
    parser.add_argument("--only", nargs="+", choices=[*names, QUERIES], default=[*names, QUERIES])
    options = parser.parse_args()
    if options.seconds < 1:
        parser.error("--seconds must be at least 1")

    counts, findings = {}, 0
    chosen = list(dict.fromkeys(options.only))
    with ThreadPoolExecutor(min(MOST_AT_ONCE, len(os.sched_getaffinity(0)))) as pool:
        outcomes = pool.map(functools.partial(run_target, options), chosen)
        for name, (count, reports) in zip(chosen, outcomes):
            counts[name] = count
            findings += len(reports)
            print(*reports, f"{name}: {count} tried, {len(reports)} found", sep="\n", flush=True)
    queries = counts.pop(QUERIES, 0)
    print(f"Seed {options.seed}: {sum(counts.values())} inputs to {len(counts)} fuzzers, "
          f"{queries} queries, {findings} findings")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main())
