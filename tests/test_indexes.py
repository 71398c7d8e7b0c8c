"""Indexes and constraints over hot and cold rows, on a node that stores them."""

import contextlib

import psycopg
import pytest
from harness import connect_like, scalar, text_rows
from jobs import Job
from test_hot_cold import hot_and_cold, sessions
from test_storage import load_every_type

pytestmark = pytest.mark.parametrize("cluster", [0], ids=["0seg"], indirect=True)

ROWS = 6000
PROBES = "0, 1, 2, 3, 4, 6, 7, 10, 2048, 2049, 5999, 6000, 6001, 6003, 6010, 9999"


def fill(twins, keys=""):
    """Cold rows and hot ones, of which some were deleted and some updated, in place or not."""
    twins.execute(f"CREATE TABLE t (id int, k int, note text {keys}) /*by id*/")
    for first, last in [(1, ROWS), (ROWS + 1, ROWS + 20)]:
        twins.execute(f"INSERT INTO t SELECT i, i, 'n' || i"
                      f" FROM generate_series({first}, {last}) i")
    twins.execute("DELETE FROM t WHERE id % 10 = 0")
    twins.execute("UPDATE t SET note = note || '+' WHERE id % 3 = 0")
    twins.execute("UPDATE t SET note = note || '!' WHERE id IN (2, 3, 6003)")


def check_lookup(twins, condition):
    query = f"SELECT * FROM t WHERE {condition}"
    assert "Index Scan" in str(text_rows(twins.db, f"EXPLAIN {query}"))
    return twins.check(query)


def check_index(db, index):
    """amcheck also asks the access method for every row, and looks for its entry."""
    with db.transaction(force_rollback=True):
        db.execute("CREATE EXTENSION amcheck")
        db.execute("SELECT bt_index_check(%s, true)", [index])


@pytest.mark.parametrize("when", ["before", "after", "rebuilt"])
def test_an_index_finds_hot_and_cold_rows(twins, when):
    fill(twins, "" if when == "after" else ", PRIMARY KEY (id)")
    if when == "after":
        twins.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    if when == "rebuilt":
        twins.execute("REINDEX TABLE t")
    assert len(check_lookup(twins, f"id IN ({PROBES})")) == 11
    check_lookup(twins, "id BETWEEN 5990 AND 6010")
    check_index(twins.db, "t_pkey")
    for taken in [1, 2, 6, 6001, 6003]:
        twins.check_error(f"INSERT INTO t VALUES ({taken})")
    twins.execute("INSERT INTO t VALUES (10), (6010)")


def test_expression_partial_and_covering_indexes(twins):
    fill(twins)
    twins.execute("CREATE FUNCTION twice(t) RETURNS int IMMUTABLE LANGUAGE plpgsql AS"
                  " 'BEGIN RETURN $1.k * 2; END'")
    indexes = ["(upper(note))", "(k) INCLUDE (note) WHERE id % 2 = 1", "(twice(t))"]
    for at, definition in enumerate(indexes):
        twins.execute(f"CREATE INDEX i{at} ON t {definition}")
    twins.execute("INSERT INTO t SELECT i, i, 'n' || i FROM generate_series(7000, 9000) i")
    twins.execute("ANALYZE t")
    check_lookup(twins, "upper(note) IN ('N1', 'N3+!', 'N6+', 'N7001')")
    check_lookup(twins, "k IN (1, 2, 3, 6001, 7001) AND id % 2 = 1")
    check_lookup(twins, "twice(t) = 14002")
    for at in range(len(indexes)):
        check_index(twins.db, f"i{at}")


def test_every_type_is_fetched_by_key(twins):
    load_every_type(twins, 42)
    twins.execute("CREATE INDEX ON t (id)")
    assert hot_and_cold(twins.db)[1] >= 1000
    for row in range(24):
        assert check_lookup(twins, f"id = {row}")


def test_lookups_that_use_different_columns_share_a_stripe(twins):
    fill(twins, ", PRIMARY KEY (id)")
    for columns, condition in [("1", "true"), ("k", "true"), ("id", "note = 'n7'"), ("t", "true"),
                               ("(SELECT max(i) FROM generate_series(0, k) i)", "true")]:
        twins.execute("TRUNCATE t")
        twins.execute("INSERT INTO t SELECT i, i, 'n' || i FROM generate_series(1, 2000) i")
        assert len(twins.check(f"SELECT {columns} FROM t WHERE id = 7 AND {condition}")) == 1
        check_lookup(twins, "id = 7")


def test_a_dropped_column_can_come_back_to_a_cached_row(twins):
    fill(twins, ", PRIMARY KEY (id)")
    for statement in ["BEGIN", "ALTER TABLE t DROP k", "ROLLBACK", "ALTER TABLE t DROP note"]:
        twins.execute(statement)
        if statement != "BEGIN":
            check_lookup(twins, "id IN (1, 6, 4001)")


@pytest.mark.parametrize("statement", [
    "INSERT INTO t SELECT generate_series(7000, 9000) UNION ALL SELECT 1",
    "INSERT INTO t SELECT generate_series(7000, 9000) UNION ALL SELECT 6001",
    "INSERT INTO t SELECT generate_series(7000, 9000) UNION ALL SELECT 8000",
    "COPY t (id) FROM PROGRAM 'seq 7000 9000; echo 7000'",
    "COPY t (id) FROM PROGRAM 'echo 1'",
    "UPDATE t SET id = 1 WHERE id = 4",
    "UPDATE t SET id = least(id + 10000, 14000) WHERE id > 1000",
])
def test_a_duplicate_undoes_the_statement(twins, statement):
    fill(twins, ", PRIMARY KEY (id)")
    twins.check_error(statement)
    twins.check("SELECT * FROM t")
    twins.execute("INSERT INTO t SELECT generate_series(7000, 9000)")
    check_lookup(twins, "id IN (1, 4, 7000, 14000)")


def test_a_unique_build_minds_only_live_rows(twins):
    fill(twins)
    twins.execute("BEGIN; INSERT INTO t VALUES (7); SAVEPOINT s")
    twins.check_error("CREATE UNIQUE INDEX ON t (id)")
    twins.execute("ROLLBACK TO s; DELETE FROM t WHERE id = 7 AND k = 7")
    twins.execute("CREATE UNIQUE INDEX ON t (id); COMMIT")


def test_a_build_sees_a_new_row_whose_update_was_undone(twins):
    twins.execute("CREATE TABLE t (id int, k int) /*by id*/")
    twins.execute("BEGIN; INSERT INTO t VALUES (1, 1); SAVEPOINT s; UPDATE t SET k = 2;"
                  " ROLLBACK TO s; CREATE UNIQUE INDEX ON t (id); COMMIT")
    twins.check_error("INSERT INTO t VALUES (1, 3)")


def test_a_new_index_serves_an_older_snapshot(twins):
    fill(twins)
    for db in [twins.db, twins.heap]:
        with contextlib.closing(connect_like(db)) as older:
            older.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            db.execute("DELETE FROM t WHERE id % 2 = 1")
            db.execute("UPDATE t SET k = -k WHERE id = 4")
            db.execute("VACUUM t")
            db.execute("CREATE INDEX ON t (k)")
            query = "SELECT id FROM t WHERE k IN (-4, 1, 4, 8, 6001) ORDER BY id"
            assert older.execute(query).fetchall() == [(1,), (4,), (8,), (6001,)]


def test_a_parallel_build_covers_each_row_once(twins):
    fill(twins)
    for first in range(10000, 20000, 2000):
        twins.execute(f"INSERT INTO t SELECT generate_series({first}, {first + 1999})")
    messages = []
    twins.db.add_notice_handler(lambda notice: messages.append(notice.message_primary))
    twins.db.execute("ALTER TABLE t SET (parallel_workers = 2); SET client_min_messages = debug1;"
                     " SET max_parallel_maintenance_workers = 2")
    twins.execute("CREATE UNIQUE INDEX i ON t (id)")
    assert "parallel workers" in str(messages)
    check_index(twins.db, "i")
    twins.check("SELECT reltuples FROM pg_class WHERE oid IN ('t'::regclass, 'i'::regclass)")


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK"])
@pytest.mark.parametrize("held, key", [
    ("INSERT INTO t SELECT generate_series(7000, 9000)", 8000),
    ("DELETE FROM t WHERE id % 2 = 1", 7),
    ("UPDATE t SET id = -id WHERE id % 2 = 1", -7),
    ("UPDATE t SET k = 0 WHERE id = 7", 7),
])
@pytest.mark.parametrize("clause", ["", "ON CONFLICT DO NOTHING RETURNING id"])
def test_a_key_waits_for_its_cold_rows_fate(twins, held, key, ending, clause):
    fill(twins, ", PRIMARY KEY (id)")
    outcomes = []
    for db in [twins.db, twins.heap]:
        with sessions(db, 2) as (first, second):
            first.start(f"BEGIN; {held}")
            assert second.start(f"INSERT INTO t VALUES ({key}) {clause}") == "waits"
            first.start(ending)
            outcomes.append(second.outcome())
    assert outcomes[0] == outcomes[1]


def test_a_nested_statement_meets_the_keys_of_waiting_rows(twins):
    fill(twins, ", PRIMARY KEY (id)")
    twins.execute("""
        CREATE FUNCTION meddle(i int) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO t VALUES (i - 1) ON CONFLICT (id) DO UPDATE SET note = 'met';
            RETURN 0;
        END $$""")
    twins.execute("INSERT INTO t SELECT i, CASE WHEN i % 1500 = 0 THEN meddle(i) END"
                  " FROM generate_series(7000, 12000) i")
    twins.check("SELECT * FROM t")


def test_a_deferrable_key_is_checked_at_its_time(twins):
    fill(twins, ", UNIQUE (id) DEFERRABLE")
    twins.execute("UPDATE t SET id = id + 1")
    twins.check_error("INSERT INTO t SELECT generate_series(6020, 9000)")
    twins.execute("BEGIN; SET CONSTRAINTS ALL DEFERRED")
    twins.execute("INSERT INTO t SELECT generate_series(2, 3000), -1")
    twins.execute("DELETE FROM t WHERE id <= 3000 AND k >= 0; COMMIT")
    twins.check("SELECT * FROM t")


def test_dead_entries_are_reused_and_live_ones_kept(twins):
    """A full page first drops what scans have found dead, then looks for more itself."""
    twins.execute("CREATE TABLE t (id int PRIMARY KEY, k int) /*by id*/")
    twins.execute("ALTER TABLE t SET (autovacuum_enabled = false); CREATE INDEX ON t (k)")
    twins.execute("INSERT INTO t SELECT i, i FROM generate_series(1, 3000) i")
    for turn in range(20):
        twins.execute("UPDATE t SET k = k + 1" + (" WHERE id % 4 = 0 RETURNING 1" * (turn % 2)))
        check_lookup(twins, f"id IN ({1000 + turn}, 2000)")
    check_index(twins.db, "t_pkey")
    assert scalar(twins.db, "SELECT pg_relation_size('t_pkey')") < 50 * 8192


def test_no_plan_takes_a_bitmap_or_skips_the_row(twins):
    fill(twins, ", PRIMARY KEY (id)")
    twins.execute("VACUUM t")
    twins.execute("DELETE FROM t WHERE id = 4")
    twins.check("SELECT id FROM t WHERE id < 9")
    twins.execute("SET enable_indexscan = off; SET enable_seqscan = off")
    twins.check("SELECT * FROM t WHERE id = 1 OR id = 6 OR id = 6001")


def test_existing_rows_are_checked_against_a_new_constraint(twins):
    fill(twins)
    for bad in [1, 6, 6001]:
        twins.check_error(f"ALTER TABLE t ADD CHECK (id <> {bad})")
    twins.execute("ALTER TABLE t ADD CHECK (id <> 10), ALTER note SET NOT NULL")
    twins.execute("UPDATE t SET k = nullif(k, 4001)")
    twins.check_error("ALTER TABLE t ALTER k SET NOT NULL")


def test_an_exclusion_constraint_covers_cold_rows(twins):
    twins.db.execute("CREATE EXTENSION btree_gist SCHEMA pg_catalog")
    twins.execute("CREATE TABLE t (room int, span int4range) /*by room*/")
    twins.execute("INSERT INTO t SELECT i % 7, int4range(i, i + 7) FROM generate_series(1, 3000) i")
    twins.check_error("ALTER TABLE t ADD EXCLUDE (room WITH =)")
    twins.execute("ALTER TABLE t ADD EXCLUDE USING gist (room WITH =, span WITH &&)")
    twins.check_error("INSERT INTO t VALUES (1, '[9, 10)')")
    twins.check_error("UPDATE t SET span = int4range(lower(span), upper(span) + 1)")
    twins.check_error("INSERT INTO t SELECT 8, int4range(i, i + 2) FROM generate_series(1, 2000) i")
    twins.execute("UPDATE t SET span = int4range(lower(span), upper(span) - 1)")
    twins.execute("VACUUM t")
    twins.execute("INSERT INTO t VALUES (1, '[7, 8)'), (1, '[9, 10)') ON CONFLICT DO NOTHING")
    twins.check("SELECT * FROM t")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot enforce exclusion"):
        twins.db.execute("ALTER TABLE t ADD EXCLUDE USING gist (span WITH =)")
    twins.execute("DROP EXTENSION IF EXISTS btree_gist CASCADE")


def test_foreign_keys_hold_between_cold_rows(twins):
    fill(twins, ", PRIMARY KEY (id)")
    twins.execute("CREATE TABLE child (id int, parent int) /*by id*/")
    twins.execute("INSERT INTO child SELECT i, i FROM generate_series(1, 3000) i")
    add = "ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES t ON UPDATE CASCADE"
    twins.check_error(add)
    twins.execute("DELETE FROM child WHERE id % 10 = 0")
    twins.execute(add)
    twins.check_error("INSERT INTO child SELECT 0, 1 + 9 * (generate_series(1, 2000) / 2000)")
    twins.check_error("UPDATE child SET parent = 10 WHERE id = 1")
    twins.check_error("DELETE FROM t WHERE id % 1000 = 1")
    twins.execute("UPDATE t SET id = -id WHERE id % 500 = 1")
    twins.check("SELECT * FROM child")
    for db in [twins.db, twins.heap]:
        with sessions(db, 2) as (first, second):
            first.start("BEGIN; INSERT INTO child VALUES (0, 4003)")
            assert second.start("UPDATE t SET k = 0 WHERE id = 4003") == []
            assert second.start("DELETE FROM t WHERE id = 4003") == "waits"
            first.start("COMMIT")
            assert second.outcome() == b"23503"


@pytest.mark.parametrize("before, change", [
    ("int", "text"), ("int", "oid"), ("int", "date USING date '2000-01-01' + v"),
    ("numeric(9, 2)", "numeric"), ("numeric(9, 2)", "numeric(30, 2) USING v"),
    ("numeric(9, 2)", "numeric(12, 2)"), ("char(9)", "bpchar"), ("varchar(9)", "text"),
    ("int", "text USING id || ' ' || v, DROP spare, ALTER id TYPE bigint"),
])
def test_a_change_of_type_keeps_rows_and_indexes(twins, before, change):
    twins.execute(f"CREATE TABLE t (id int PRIMARY KEY, spare int, v {before}) /*by id*/")
    twins.execute("INSERT INTO t SELECT i, 0, i FROM generate_series(1, 3000) i")
    twins.execute("UPDATE t SET v = '5' WHERE id = 1; DELETE FROM t WHERE id = 2")
    twins.execute("CREATE INDEX ON t (v)")
    for ending in ["ROLLBACK", "COMMIT"]:
        for statement in ["BEGIN", f"ALTER TABLE t ALTER v TYPE {change}", ending]:
            twins.execute(statement)
            twins.check("SELECT count(*), sum(hashtext(t::text)) FROM t")
            check_lookup(twins, "id IN (1, 2, 3)")
    check_index(twins.db, "t_v_idx")


def test_a_key_cannot_take_a_type_without_a_hash(db):
    db.execute("CREATE TABLE t (id int) USING damson")
    with pytest.raises(psycopg.errors.InvalidTableDefinition):
        db.execute("ALTER TABLE t ALTER id TYPE point USING NULL")


def test_a_concurrent_build_catches_up_with_writers(twins):
    fill(twins)
    twins.execute("""
        CREATE FUNCTION gate(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF current_setting('application_name') = 'builder' THEN
                PERFORM pg_advisory_xact_lock_shared(1);
            END IF;
            RETURN k;
        END $$""")
    twins.db.execute("SELECT pg_advisory_lock(1)")
    with Job(twins.db, "CREATE UNIQUE INDEX CONCURRENTLY i ON t (id, gate(k))",
             settings="SET application_name = builder") as builder:
        builder.await_lock_wait()
        twins.execute("UPDATE t SET k = -k WHERE id % 2 = 1; INSERT INTO t VALUES (0, 0)")
        twins.db.execute("SELECT pg_advisory_unlock(1)")
        assert builder.finish() == "CREATE INDEX"
    check_index(twins.db, "i")
    twins.db.execute("ANALYZE t")
    assert len(check_lookup(twins, f"id IN ({PROBES})")) == 12


def test_a_lookup_names_a_damaged_stripe(cluster, twins):
    before = set(cluster.folder.glob("*/damson/*/*"))
    twins.db.execute("CREATE TABLE t (id int PRIMARY KEY) USING damson")
    twins.db.execute("INSERT INTO t SELECT generate_series(1, 3000)")
    (path,) = set(cluster.folder.glob("*/damson/*/*")) - before
    whole = path.read_bytes()
    for data in [whole[:-1], whole[:100] + bytes(100) + whole[200:]]:
        path.write_bytes(data)
        with pytest.raises(psycopg.errors.DataCorrupted, match=path.name):
            twins.db.execute("SELECT * FROM t WHERE id = 5")
    path.write_bytes(whole)
    assert scalar(twins.db, "SELECT * FROM t WHERE id = 5") == 5
