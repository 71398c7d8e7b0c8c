"""The size functions, against the files on all nodes' disks."""

from pathlib import Path

import psycopg
import pytest

from harness import damson, scalar

ROWS = "SELECT i, md5(i::text) FROM generate_series(1, 20000) i"


def disk_bytes(cluster, db, relation):
    """Of the main forks."""
    path = f"-c search_path={scalar(db, 'SELECT current_schema')}"
    total = 0
    for segment in [None, *range(cluster.segments)]:
        with cluster.connect(db.info.dbname, segment, options=path) as node:
            total += scalar(node, "SELECT size FROM pg_stat_file(pg_relation_filepath(%s))",
                            [relation])
    return total


def test_sizes_count_stripes_and_segments(cluster):
    with cluster.database() as name, cluster.connect(name) as db:
        empty = scalar(db, "SELECT pg_database_size(current_database())")
        db.execute("CREATE TABLE t (id int PRIMARY KEY, note text) USING damson "
                   "WITH (autovacuum_enabled = off)")
        db.execute(f"INSERT INTO t {ROWS}")
        db.execute("INSERT INTO t VALUES (0, 'hot')")
        stripes = 0
        for segment, folder in zip(range(cluster.segments) or [None], cluster.data_dirs()):
            with cluster.connect(name, segment) as node:
                oid = scalar(node, "SELECT oid FROM pg_database WHERE datname = %s", [name])
            stripes += sum(file.stat().st_size for file in Path(folder, f"damson/{oid}").iterdir())
        assert stripes > 300000

        main, table, indexes, key, total, database = db.execute("""
            SELECT pg_relation_size('t'), pg_table_size('t'), pg_indexes_size('t'),
                   pg_relation_size('t_pkey'), pg_total_relation_size('t'), pg_database_size(oid)
            FROM pg_database WHERE datname = current_database()""").fetchone()
        assert main == stripes + disk_bytes(cluster, db, "t")
        assert key == disk_bytes(cluster, db, "t_pkey") > 300000
        assert main <= table < main + 200000 and key <= indexes and total == table + indexes
        assert database >= empty + total
        assert scalar(db, "SELECT pg_relation_size('t', 'init')") == 0

        listing = damson("psql", cluster.folder, name, "-Atc", r"\dt+ t").stdout.split("|")
        assert listing[5:7] == ["damson", scalar(db, "SELECT pg_size_pretty(%s::bigint)", [table])]


def test_sizes_wherever_a_query_asks(db3):
    db3.execute(f"CREATE TABLE t (id, note) USING damson WITH (autovacuum_enabled = off) AS {ROWS}")
    db3.execute("""
        CREATE VIEW v AS SELECT pg_table_size('t');
        CREATE FUNCTION quoted(regclass) RETURNS bigint LANGUAGE sql AS 'SELECT PG_TABLE_SIZE($1)';
        CREATE FUNCTION parsed(regclass) RETURNS bigint RETURN pg_table_size($1);
        CREATE FUNCTION nested(regclass) RETURNS bigint RETURN quoted($1);
        CREATE FUNCTION scripted() RETURNS bigint LANGUAGE plpgsql
            AS $$BEGIN RETURN pg_table_size('t'); END$$""")
    size = scalar(db3, "SELECT pg_table_size('t')")
    assert size > 300000
    for query in ["TABLE v", "SELECT quoted('t')", "SELECT parsed('t')", "SELECT nested('t')",
                  "SELECT scripted()", "SELECT * FROM pg_table_size('t')",
                  "SELECT pg_table_size(tableoid) FROM t WHERE id < 4",
                  "SELECT max(pg_table_size(tableoid)) FROM t WHERE id < 4"]:
        assert scalar(db3, query) == size, query


def test_other_relations_keep_their_sizes(db3):
    db3.execute(f"CREATE TABLE h (id, note) AS {ROWS}; CREATE VIEW v AS TABLE h")
    db3.execute("CREATE TABLE p (id int PRIMARY KEY) PARTITION BY HASH (id) USING damson")
    db3.execute(f"CREATE TEMPORARY TABLE t (id, note) USING damson AS {ROWS}")
    assert db3.execute("""
        SELECT pg_relation_size('h') - size, pg_table_size('v'), pg_total_relation_size('p'),
               pg_relation_size('p_pkey'), pg_table_size(1), pg_table_size('t') > 300000
        FROM pg_stat_file(pg_relation_filepath('h'))""").fetchone() == (0, 0, 0, 0, None, True)
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        db3.execute("SELECT pg_relation_size('h', 'spoon')")
