"""Starts a cluster with generated data, shows a few queries, and leaves the cluster running."""

import argparse
import os
import shlex
import subprocess
import sys
import time
import zlib
from pathlib import Path

import psycopg

from bench import tpch
from bench.local_cluster import SCRATCH, LocalCluster, scratch_folder

SCALE = 0.2
SEGMENTS = 3


def heading(text: str) -> None:
    print(f"\n=== {text}\n", flush=True)


def load_unless_present(cluster: LocalCluster) -> None:
    with cluster.connect() as db:
        if db.execute("SELECT FROM pg_tables WHERE tablename = 'lineitem'").rowcount:
            print("The tables are there from an earlier run.")
            return
        with scratch_folder() as data:
            tpch.generate(SCALE, data)
            start = time.perf_counter()
            with db.transaction():  # an interrupted demo leaves no tables behind
                tpch.load_damson(db, data)
            seconds = time.perf_counter() - start
            megabytes = sum(path.stat().st_size for path in data.iterdir()) / 1e6
        print(f"Loaded {megabytes:.0f} MB into {len(tpch.PRIMARY_KEYS)} tables in {seconds:.1f} s.")


def show(cluster: LocalCluster, title: str, statement: str, echo: bool = True) -> None:
    heading(title)
    if echo:
        print(f"{statement};\n", flush=True)
    print(cluster.run("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1",
                      "--command", r"\timing on", "--command", statement), end="")


def demonstrate(cluster: LocalCluster) -> None:
    heading(f"Starting a coordinator and {SEGMENTS} segments")
    cluster.run("start", "--segments", str(SEGMENTS))
    print(cluster.run("status"), end="")
    heading("Loading generated orders, customers and parts")
    load_unless_present(cluster)

    show(cluster, "Each segment counts its share of the rows", "SELECT count(*) FROM lineitem")
    show(cluster, "A scan with a filter", tpch.query(6, SCALE))
    show(cluster, "A join of six tables", tpch.query(5, SCALE))
    show(cluster, "Its plan: Motions move rows between the nodes",
         f"EXPLAIN\n{tpch.query(5, SCALE)}", echo=False)

    heading("The cluster is still running")
    print(f"Connect:  {shlex.join(cluster.command('psql'))}")
    print(f"Its URL:  {shlex.join(cluster.command('url'))}")
    print(f"Stop:     {shlex.join(cluster.command('stop'))}")
    print(f"Remove:   stop it, then delete {cluster.folder}")


def main() -> None:
    checkout = zlib.crc32(bytes(tpch.FOLDER.resolve()))
    parser = argparse.ArgumentParser(prog="make demo ARGS=", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="where the cluster lives",
                        default=SCRATCH / f"damson-demo-{os.getuid()}-{checkout:08x}")
    try:
        demonstrate(LocalCluster(parser.parse_args().folder))
    except subprocess.CalledProcessError:
        sys.exit("The demo failed.")  # the command has said why
    except psycopg.Error as error:
        sys.exit(f"The demo failed: {error}")


if __name__ == "__main__":
    main()
