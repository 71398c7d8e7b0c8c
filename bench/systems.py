"""The systems that the benchmark compares. Each is timed as its client sees it."""

import contextlib
import csv
import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import psycopg
from psycopg import sql

from bench import tpch
from bench.local_cluster import LocalCluster
from bench.tpch import Connection, Rows

CORES = len(os.sched_getaffinity(0))
DUCKDB_PREFIX = tpch.FOLDER.parent / "build" / "duckdb"
END_OF_OUTPUT = "end-of-output"
NULL = "(null)"


class QueryTimeout(Exception):
    pass


@dataclass(frozen=True)
class System:
    name: str
    version: str
    load: Callable[[Path], None]
    send: Callable[[str], Callable[[], Rows]]  # what it returns converts the rows that have arrived

    def run(self, statement: str) -> Rows:
        return self.send(statement)()


def _ask_postgres(db: Connection, query: str) -> Callable[[], Rows]:
    try:
        result = db.execute(query).pgresult
    except psycopg.errors.QueryCanceled as error:
        raise QueryTimeout from error

    def rows() -> Rows:
        assert result is not None
        cells = ([result.get_value(row, column) for column in range(result.nfields)]
                 for row in range(result.ntuples))
        return [tuple(None if cell is None else cell.decode() for cell in row) for row in cells]

    return rows


def _postgres_system(name: str, version: str, db: Connection,
                     loader: Callable[[Connection, Path], None], timeout_seconds: int) -> System:
    def load(data: Path) -> None:
        loader(db, data)
        db.execute("CHECKPOINT")  # or its writes would run beside the timed queries
        db.execute(sql.SQL("SET statement_timeout = {}").format(f"{timeout_seconds}s"))

    return System(name, version, load, lambda query: _ask_postgres(db, query))


@contextlib.contextmanager
def damson(folder: Path, segments: int, timeout_seconds: int) -> Iterator[System]:
    with LocalCluster(folder).running(segments) as cluster, cluster.connect() as db:
        db.execute("SET damson.fallback = error")
        yield _postgres_system("Damson", f"{segments} segments", db, tpch.load_damson,
                               timeout_seconds)


def _heap_settings() -> dict[str, str]:
    """PostgreSQL's defaults suit a far smaller machine, and would flatter the others."""
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    return {
        "shared_buffers": f"{memory_mb // 8}MB",
        "effective_cache_size": f"{memory_mb // 2}MB",
        "work_mem": "256MB",
        "maintenance_work_mem": "512MB",
        "random_page_cost": "1.1",
        "jit": "off",
        "max_worker_processes": str(CORES + 8),
        "max_parallel_workers": str(CORES),
        "max_parallel_workers_per_gather": str(CORES - 1),
        "dynamic_shared_memory_type": "sysv",  # a container's /dev/shm is too small
    }


@contextlib.contextmanager
def heap(folder: Path, timeout_seconds: int) -> Iterator[System]:
    with LocalCluster(folder).running(0) as cluster:
        with cluster.connect() as db:
            for name, value in _heap_settings().items():
                db.execute(sql.SQL("ALTER SYSTEM SET {} = {}").format(sql.Identifier(name), value))
        cluster.run("stop")
        cluster.run("start")
        with cluster.connect() as db:
            version = str(db.info.parameter_status("server_version")).split()[0]
            yield _postgres_system("PostgreSQL", version, db, tpch.load_heap, timeout_seconds)


def find_duckdb() -> str:
    """$DUCKDB, or the one on PATH, or conda-forge's, which is installed under build/."""
    found = os.environ.get("DUCKDB") or shutil.which("duckdb")
    if found:
        return found
    program = DUCKDB_PREFIX / "bin" / "duckdb"
    if not program.exists():
        if not shutil.which("micromamba"):
            raise SystemExit("The benchmark needs DuckDB's command: put duckdb on PATH, name it in"
                             " DUCKDB, or install micromamba so that it can be fetched.")
        print("Installing duckdb-cli from conda-forge", flush=True)
        subprocess.run(["micromamba", "create", "--yes", "--quiet", "--prefix", DUCKDB_PREFIX,
                        "--override-channels", "--channel", "conda-forge", "duckdb-cli"],
                       check=True)
    return str(program)


def _ask_duckdb(shell: subprocess.Popen[str], statement: str) -> Callable[[], Rows]:
    assert shell.stdin and shell.stdout
    shell.stdin.write(f"{statement};\nSELECT '{END_OF_OUTPUT}';\n")
    shell.stdin.flush()
    lines: list[str] = []
    for line in shell.stdout:
        if line.rstrip() == END_OF_OUTPUT:
            return lambda: [tuple(None if cell == NULL else cell for cell in row)
                            for row in csv.reader(lines)]
        lines.append(line)
    raise SystemExit(f"DuckDB ended while running:\n{statement}")


@contextlib.contextmanager
def duckdb(program: str, database: Path) -> Iterator[System]:
    command = [program, "-init", os.devnull, "-batch", "-bail", "-csv", "-noheader",
               "-nullvalue", NULL, str(database)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as shell:
        def run(statement: str) -> Rows:
            return _ask_duckdb(shell, statement)()

        def load(data: Path) -> None:
            for table, definition in tpch.table_definitions().items():
                path = str(data / f"{table}.csv").replace("'", "''")
                run(definition)
                run(f"COPY {table} FROM '{path}' (DELIMITER '|', HEADER false)")
            run("CHECKPOINT")

        run(f"SET threads = {CORES}")
        yield System("DuckDB", str(run("SELECT version()")[0][0]), load,
                     lambda statement: _ask_duckdb(shell, statement))
