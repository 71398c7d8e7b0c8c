"""TPC-H-shaped data and queries, and loading them into PostgreSQL."""

import os
import re
import subprocess
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

Connection = psycopg.Connection[Any]
Rows = list[tuple[str | None, ...]]

FOLDER = Path(__file__).parent
QUERY_NUMBERS = range(1, 23)

PRIMARY_KEYS = {
    "region": ["r_regionkey"],
    "nation": ["n_nationkey"],
    "supplier": ["s_suppkey"],
    "customer": ["c_custkey"],
    "part": ["p_partkey"],
    "partsupp": ["ps_partkey", "ps_suppkey"],
    "orders": ["o_orderkey"],
    "lineitem": ["l_orderkey", "l_linenumber"],
}
REPLICATED = {"region", "nation"}
# Without these, PostgreSQL runs the correlated subqueries in quadratic time.
HEAP_INDEXES = {
    "lineitem": ["l_partkey", "l_suppkey"],
    "partsupp": ["ps_suppkey"],
    "orders": ["o_custkey"],
}


def generate(scale: float, folder: Path, seed: int = 1) -> None:
    """Writes TABLE.csv files that every user can read, the servers' included."""
    command = [os.environ["TPCH_GENERATE"], str(scale), str(folder), str(seed)]
    subprocess.run(command, check=True, umask=0o022)


def query(number: int, scale: float) -> str:
    text = (FOLDER / "queries" / f"q{number:02}.sql").read_text()
    return text.replace(":fraction", f"{0.0001 / scale:.10f}").rstrip().removesuffix(";")


def table_definitions() -> dict[str, str]:
    """Each table's CREATE TABLE, without a storage clause."""
    schema = (FOLDER / "schema.sql").read_text()
    return {match[1]: match[0] for match in re.finditer(r"CREATE TABLE (\w+)[^;]+", schema)}


def _copy(db: Connection, table: str, data: Path) -> None:
    statement = sql.SQL("COPY {} FROM {} (FORMAT csv, DELIMITER '|')")
    db.execute(statement.format(sql.Identifier(table), str(data / f"{table}.csv")))


def _on_columns(db: Connection, template: str, table: str, columns: list[str]) -> None:
    names = sql.SQL(", ").join(map(sql.Identifier, columns))
    db.execute(sql.SQL(template).format(sql.Identifier(table), names))


def load_damson(db: Connection, data: Path) -> None:
    """Tables are hashed on the first column of their primary key, except the two tiny ones."""
    for table, definition in table_definitions().items():
        placement = (sql.SQL("distribution = 'replicated'") if table in REPLICATED
                     else sql.SQL("distributed_by = {}").format(PRIMARY_KEYS[table][0]))
        db.execute(sql.SQL(definition + " USING damson WITH ({})").format(placement))
        _copy(db, table, data)
        db.execute(sql.SQL("ANALYZE {}").format(sql.Identifier(table)))


def load_heap(db: Connection, data: Path) -> None:
    for table, definition in table_definitions().items():
        db.execute(definition)
        _copy(db, table, data)
        _on_columns(db, "ALTER TABLE {} ADD PRIMARY KEY ({})", table, PRIMARY_KEYS[table])
        if table in HEAP_INDEXES:
            _on_columns(db, "CREATE INDEX ON {} ({})", table, HEAP_INDEXES[table])
        db.execute(sql.SQL("VACUUM ANALYZE {}").format(sql.Identifier(table)))
