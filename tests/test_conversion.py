"""ALTER TABLE ... SET ACCESS METHOD, both ways."""

import contextlib

import psycopg
import pytest

from harness import connect_like, scalar, text_rows

ROWS = 20000
CONTENTS = "SELECT count(*), md5(string_agg(t::text, ',' ORDER BY id)) FROM t"
DEFINITION = """
    SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = 't'::regclass AND indisvalid
    UNION ALL SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass
    UNION ALL SELECT relacl::text FROM pg_class WHERE oid = 't'::regclass ORDER BY 1"""


def method(db, table="t"):
    return scalar(db, "SELECT amname FROM pg_class c JOIN pg_am a ON a.oid = relam "
                      "WHERE c.oid = %s::regclass", [table])


def make_table(db):
    db.execute(f"""
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE t (gone text, id int PRIMARY KEY, n numeric(9, 2) CHECK (n >= 0), m mood,
                        note text NOT NULL);
        ALTER TABLE t DROP gone;
        INSERT INTO t SELECT i, i % 100, 'glad', i FROM generate_series(1, {ROWS}) i;
        UPDATE t SET note = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 999) i)
        WHERE id = 7;
        DELETE FROM t WHERE id = 8;
        ALTER TABLE t ADD later int DEFAULT 5;
        CREATE INDEX ON t ((n + 1)) WHERE m = 'glad';
        GRANT SELECT ON t TO pg_monitor""")


def check_keys_and_indexes(db):
    assert scalar(db, "SELECT length(note) FROM t WHERE id = 7") == 999 * 32
    for row, error in [("9, 1", psycopg.errors.UniqueViolation),
                       ("0, -1", psycopg.errors.CheckViolation)]:
        with pytest.raises(error), db.transaction():
            db.execute(f"INSERT INTO t VALUES ({row}, 'sad', '')")


@pytest.mark.parametrize("in_block", [False, True], ids=["alone", "in a block"])
def test_a_table_converts_both_ways(db, in_block):
    make_table(db)
    before = text_rows(db, CONTENTS), text_rows(db, DEFINITION)
    segments = scalar(db, "SELECT count(*) FROM damson.segments")
    shards = ("SELECT count(*), sum(row_count) FROM damson.shards "
              "WHERE table_schema = current_schema AND row_count > 0")
    with db.transaction() if in_block else contextlib.nullcontext():
        for target in ["damson", "heap", "damson", "heap"]:
            db.execute(f"ALTER TABLE t SET ACCESS METHOD {target}")
            assert method(db) == target
            assert (text_rows(db, CONTENTS), text_rows(db, DEFINITION)) == before
            assert db.execute(shards).fetchone() == (
                (max(segments, 1), ROWS - 1) if target == "damson" else (0, None))
            check_keys_and_indexes(db)
    assert scalar(db, "SELECT count(*) FROM pg_seclabel WHERE objoid = 't'::regclass") == 0
    assert text_rows(db, "SELECT * FROM damson.check()") == []


def test_a_rollback_undoes_a_conversion(db):
    with db.transaction():
        make_table(db)
        before = text_rows(db, CONTENTS)
        for old, new in [("heap", "damson"), ("damson", "heap")]:
            with db.transaction(force_rollback=True):
                db.execute(f"ALTER TABLE t SET ACCESS METHOD {new}")
                check_keys_and_indexes(db)
                db.execute("DELETE FROM t WHERE id > 10")
            assert (method(db), text_rows(db, CONTENTS)) == (old, before)
            check_keys_and_indexes(db)
            db.execute(f"ALTER TABLE t SET ACCESS METHOD {new}")


def test_an_older_snapshot_loses_no_row(db):
    db.execute("CREATE TABLE t (id int)")
    for count, target in enumerate(["damson", "heap"], start=1):
        with connect_like(db) as other, db.transaction():
            db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            db.execute("SELECT count(*) FROM pg_am")
            other.execute("INSERT INTO t SELECT generate_series(1, 10)")
            db.execute(f"ALTER TABLE t SET ACCESS METHOD {target}")
        assert scalar(db, "SELECT count(*) FROM t") == 10 * count


def test_an_owner_converts_rows_that_it_cannot_read(db):
    db.execute(f"""
        CREATE TABLE t AS SELECT generate_series(1, 10) AS id;
        CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
        CREATE TRIGGER fail BEFORE INSERT OR DELETE OR TRUNCATE ON t EXECUTE FUNCTION fail();
        ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY, OWNER TO pg_monitor;
        GRANT USAGE ON SCHEMA {scalar(db, "SELECT current_schema")} TO PUBLIC""")
    for target in ["damson", "heap"]:
        db.execute("SET ROLE pg_signal_backend")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.execute(f"ALTER TABLE t SET ACCESS METHOD {target}")
        db.execute("SET ROLE pg_monitor")
        db.execute(f"ALTER TABLE t SET ACCESS METHOD {target}")
        assert scalar(db, "SELECT count(*) FROM t") == 0
        db.execute("RESET ROLE")
        assert (method(db), scalar(db, "SELECT count(*) FROM t")) == (target, 10)


def test_the_options_place_the_rows(db):
    db.execute("CREATE TABLE t AS SELECT i AS id, -i AS b FROM generate_series(1, 9) i")
    db.execute("CREATE UNIQUE INDEX ON t (b)")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot enforce unique index"):
        db.execute("ALTER TABLE t SET ACCESS METHOD damson")
    db.execute("ALTER TABLE t SET ACCESS METHOD damson, SET (distributed_by = b, order_by = id)")
    assert text_rows(db, "SELECT distributed_by, order_by FROM damson.tables "
                         "WHERE table_schema = current_schema") == [("{b}", "{id}")]
    assert scalar(db, "SELECT id FROM t WHERE b = -4") == 4
    db.execute("ALTER TABLE t SET ACCESS METHOD heap")
    db.execute("ALTER TABLE t SET ACCESS METHOD damson, SET (distribution = replicated)")
    db.execute("ALTER TABLE t SET ACCESS METHOD heap")
    assert scalar(db, "SELECT count(*) FROM t") == 9


def test_partitions_views_and_temporary_tables_convert(db):
    db.execute("""
        CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (5);
        CREATE TABLE p2 PARTITION OF p DEFAULT;
        INSERT INTO p SELECT generate_series(1, 9);
        CREATE MATERIALIZED VIEW v AS TABLE p;
        CREATE TEMP TABLE own AS TABLE p""")
    for target in ["damson", "heap"]:
        for kind, name, read in [("TABLE", "p1", "p"), ("MATERIALIZED VIEW", "v", "v"),
                                 ("TABLE", "own", "own")]:
            db.execute(f"ALTER {kind} {name} SET ACCESS METHOD {target}")
            assert (method(db, name), scalar(db, f"SELECT sum(id) FROM {read}")) == (target, 45)
        db.execute("REFRESH MATERIALIZED VIEW v")
        assert scalar(db, "SELECT sum(id) FROM v") == 45


def test_what_a_damson_table_cannot_have_is_refused(db3):
    for setup, reason in [
            ("ALTER TABLE t SET UNLOGGED", "UNLOGGED"),
            ("ALTER TABLE t REPLICA IDENTITY FULL", "REPLICA IDENTITY"),
            ("ALTER TABLE t CLUSTER ON t_pkey", "CLUSTER"),
            ("CREATE INDEX ON t USING hash (id)", "index method"),
            ("CREATE TABLE child () INHERITS (t)", "inheritance"),
            ("CREATE TABLE child (id int REFERENCES t)", "foreign key"),
            ("CREATE PUBLICATION converted FOR TABLE t", "publication"),
            ("DROP TABLE t; CREATE TABLE t (id int) PARTITION BY LIST (id)", "partitioned")]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match=reason), db3.transaction():
            db3.execute("CREATE TABLE t (id int PRIMARY KEY)")
            db3.execute(setup)
            db3.execute("ALTER TABLE t SET ACCESS METHOD damson")


def test_an_index_that_the_segments_lack_is_refused(db3):
    db3.execute("CREATE TABLE t AS SELECT 1 AS id FROM generate_series(1, 2)")
    with pytest.raises(psycopg.errors.UniqueViolation):
        db3.execute("CREATE UNIQUE INDEX CONCURRENTLY ON t (id)")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="invalid index"):
        db3.execute("ALTER TABLE t SET ACCESS METHOD damson")


def test_no_job_takes_a_conversion_apart(db):
    db.execute("CREATE TABLE t USING damson AS SELECT 1 AS id, 2 AS b")
    for change in ["ALTER b TYPE bigint", "ADD CHECK (b > 0)", "SET (order_by = b)"]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="with other changes"):
            db.execute(f"ALTER TABLE t SET ACCESS METHOD heap, {change}")
    assert (method(db), text_rows(db, "TABLE t")) == ("damson", [("1", "2")])


def test_an_event_trigger_never_finds_the_table_empty(db3):
    db3.execute("""
        CREATE TABLE t AS SELECT 1 AS id;
        CREATE FUNCTION peek() RETURNS event_trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM count(*) FROM t; END'""")
    for target in ["damson", "heap"]:
        for event in ["ddl_command_start", "ddl_command_end"]:
            with pytest.raises(psycopg.errors.ObjectInUse), db3.transaction():
                db3.execute(f"CREATE EVENT TRIGGER peek ON {event} EXECUTE FUNCTION peek()")
                db3.execute(f"ALTER TABLE t SET ACCESS METHOD {target}")
        db3.execute(f"ALTER TABLE t SET ACCESS METHOD {target}")


def test_a_partition_takes_its_parents_placement(db):
    db.execute("""
        CREATE TABLE p (a int, b int) PARTITION BY LIST (a) USING damson WITH (distributed_by = b);
        CREATE TABLE t PARTITION OF p DEFAULT USING heap;
        INSERT INTO p VALUES (1, 2);
        ALTER TABLE t SET ACCESS METHOD damson, SET (order_by = a)""")
    assert text_rows(db, "SELECT distributed_by, order_by FROM damson.tables WHERE "
                         "table_schema = current_schema AND table_name = 't'") == [("{b}", "{a}")]
    assert scalar(db, "SELECT a FROM p WHERE b = 2") == 1


def test_other_sessions_follow_a_conversion(db):
    """Their plans and indexes are cached from before."""
    db.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 999)")
    with connect_like(db, prepare_threshold=0) as other:
        other.execute("SET enable_seqscan = off")
        for added, target in enumerate(["heap", "damson", "heap", "damson"], start=1000):
            db.execute(f"ALTER TABLE t SET ACCESS METHOD {target}")
            other.execute("INSERT INTO t VALUES (%s), (1) ON CONFLICT DO NOTHING", [added])
            assert scalar(other, "SELECT id FROM t WHERE id = %s", [added]) == added
            assert scalar(other, "SELECT count(*) FROM t") == added


def test_foreign_keys_hold_without_segments(db0):
    db0.execute("""CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES t);
                   INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)""")
    for table in ["t", "child"]:
        db0.execute(f"ALTER TABLE {table} SET ACCESS METHOD damson")
        for statement in ["DELETE FROM t", "INSERT INTO child VALUES (2)"]:
            with pytest.raises(psycopg.errors.ForeignKeyViolation):
                db0.execute(statement)
