"""Rules of PostgreSQL and libpq that Damson must keep, having gone around what enforces them."""

import contextlib
import resource

import psycopg
import pytest

from harness import connect_like, scalar, with_storage
from probes import start, wait_until


def test_a_cursor_keeps_its_tables_in_use(twins):
    twins.execute("""CREATE TABLE t /*by a*/ AS SELECT 1 AS a, 2 AS b;
                     CREATE TABLE on_heap AS SELECT 1 AS a""")
    for change in ("ALTER TABLE t ALTER b TYPE text", "TRUNCATE t", "DROP TABLE on_heap"):
        twins.execute("BEGIN; DECLARE c CURSOR FOR SELECT sum(b) FROM t JOIN on_heap USING (a)")
        assert twins.check_error(change) == "55006"
        twins.execute("ROLLBACK")


def test_an_open_transaction_follows_tables_that_trade_names(db3):
    db3.execute(with_storage("""CREATE TABLE live (a int) /*replicated*/;
        CREATE TABLE spare (a int) /*replicated*/; CREATE TABLE other (a int) /*replicated*/"""))
    db3.execute("INSERT INTO live VALUES (1)")
    with db3.transaction(), contextlib.closing(connect_like(db3)) as admin:
        db3.execute("INSERT INTO other VALUES (0)")
        admin.execute("ALTER TABLE live RENAME TO old; ALTER TABLE spare RENAME TO live")
        db3.execute("INSERT INTO live VALUES (2)")
    assert db3.execute("SELECT (TABLE old), (TABLE live)").fetchone() == (1, 2)


def test_a_schema_keeps_its_name_while_its_tables_are_in_use(db3):
    schema = scalar(db3, "SELECT current_schema")
    db3.execute(with_storage("CREATE TABLE t (a int) /*by a*/"))
    with contextlib.closing(connect_like(db3)) as admin:
        with db3.transaction():
            db3.execute("INSERT INTO t VALUES (1)")
            renaming = start(admin, f"ALTER SCHEMA {schema} RENAME TO renamed")
            wait_until(lambda: renaming.done() or
                       scalar(db3, "SELECT pg_blocking_pids(%s)", [admin.info.backend_pid]))
            db3.execute("UPDATE t SET a = a + 1")
            assert not renaming.done()
        assert not isinstance(renaming.result(), psycopg.Error)
        admin.execute(f"ALTER SCHEMA renamed RENAME TO {schema}")


def test_a_temporary_object_does_not_pass_for_a_permanent_one(db3):
    """The segments would take each of these to mean the permanent table."""
    db3.execute("CREATE TABLE t (a jsonb); CREATE TABLE other (); CREATE TEMP TABLE t (a bytea)")
    for statement in [
        "CREATE TABLE u (id int, a t) USING damson",
        "ALTER TABLE other ADD COLUMN a t[]",
        "CREATE POLICY p ON other USING (EXISTS (TABLE t))",
        "CREATE FUNCTION f() RETURNS t.a%TYPE LANGUAGE sql AS 'SELECT NULL::bytea'",
    ]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="depend on temporary"):
            db3.execute(statement)
    db3.execute("CREATE TEMP TABLE v (a t); ALTER TABLE other ADD COLUMN a int")


@pytest.mark.slow
def test_workers_can_open_files_when_postgres_has_its_fill(private_cluster):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        cluster = private_cluster(0)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    with cluster.connect() as db:
        db.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 1000) AS a")
        db.execute("BEGIN; SET damson.memory_limit = '16MB'")
        for number in range(150):
            db.execute(f"CREATE TABLE heap_{number} AS SELECT 1")
        for number in range(30):
            db.execute(f"DECLARE c{number} CURSOR FOR SELECT a FROM t")
            assert db.execute(f"FETCH c{number}").fetchone()


def test_a_notice_that_the_client_cannot_read_is_only_an_error(twins):
    """libpq calls back with a notice, and must not be left by a jump."""
    twins.execute("""CREATE TABLE t /*by a*/ AS SELECT generate_series(1, 9) AS a;
        CREATE FUNCTION talk(a int) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS $$ BEGIN RAISE NOTICE '%', chr(8364); RETURN a; END $$""")
    twins.execute("SET client_encoding = LATIN1")
    notices = []
    twins.db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    twins.execute("BEGIN; SAVEPOINT before")
    assert twins.check_error("SELECT sum(talk(a)) FROM t") == "22P05"
    twins.execute("ROLLBACK TO before")
    assert twins.check("SELECT sum(a) FROM t") == [("45",)] and notices == []
    twins.execute("ROLLBACK")
    twins.execute("RESET client_encoding")
    twins.check("SELECT sum(talk(a)) FROM t")
    assert notices == ["€"] * 9


@pytest.mark.parametrize("replacement", [
    "DROP FUNCTION f; CREATE FUNCTION f(a int, b d) RETURNS int {body}",
    "ALTER DOMAIN d RENAME TO old; CREATE DOMAIN d AS text[];"
    "CREATE FUNCTION f(a int, b d) RETURNS text {body}",
], ids=["result", "domain"])
def test_a_replaced_object_does_not_pass_for_the_old_one(db3, replacement):
    """Nothing locks a function or a type, so an open transaction need not hear of the change."""
    body = "IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN a + length(b::text); END'"
    db3.execute(with_storage(f"""
        CREATE TABLE t /*by a*/ AS SELECT generate_series(1, 9) AS a; CREATE DOMAIN d AS bigint;
        CREATE FUNCTION f(a int, b d) RETURNS text {body};
        PREPARE q AS SELECT max(f(a, 1)) FROM t"""))
    with contextlib.closing(connect_like(db3)) as admin, db3.transaction(force_rollback=True):
        assert scalar(db3, "EXECUTE q") == "9"
        admin.execute(replacement.format(body=body))
        with pytest.raises(psycopg.errors.SerializationFailure):
            db3.execute("EXECUTE q")


def test_a_value_keeps_its_type_when_another_takes_the_name(db3):
    db3.execute(with_storage("""
        CREATE TYPE pair AS (n bigint); CREATE TYPE other AS (n text[]);
        CREATE TABLE t (a int, p pair, list pair[]) /*by a*/;
        PREPARE add AS INSERT INTO t VALUES (1, ROW(7), ARRAY[ROW(8)::pair])"""))
    with contextlib.closing(connect_like(db3)) as admin, db3.transaction():
        db3.execute("EXECUTE add")
        admin.execute("ALTER TYPE pair RENAME TO old; ALTER TYPE other RENAME TO pair")
        db3.execute("EXECUTE add")
    assert db3.execute("SELECT p::text, list::text FROM t").fetchall() == [("(7)", "{(8)}")] * 2


def test_a_value_is_not_read_by_other_fields(db3):
    db3.execute(with_storage("""
        CREATE TYPE pair AS (n bigint); CREATE TABLE t (a int, p pair) /*by a*/;
        PREPARE add AS INSERT INTO t VALUES (1, ROW(7))"""))
    with contextlib.closing(connect_like(db3)) as admin, db3.transaction(force_rollback=True):
        db3.execute("EXECUTE add")
        admin.execute("ALTER TYPE pair DROP ATTRIBUTE n, ADD ATTRIBUTE n text[]")
        with pytest.raises(psycopg.errors.SerializationFailure):
            db3.execute("EXECUTE add")


def test_a_column_is_not_read_as_the_type_that_took_its_types_name(db3):
    """The check's constant holds the statement after the coordinator has looked up the type."""
    db3.execute("""CREATE DOMAIN d AS bytea; CREATE DOMAIN other AS jsonb;
        CREATE DOMAIN gate AS int CHECK (pg_advisory_xact_lock_shared(1) IS NOT NULL)""")
    with contextlib.closing(connect_like(db3)) as admin:
        admin.execute("SELECT pg_advisory_lock(1)")
        creation = start(db3, with_storage(
            "CREATE TABLE t (a int, b d, CHECK ('{1}'::gate[] IS NOT NULL)) /*by a*/"))
        wait_until(lambda: scalar(admin, "SELECT pg_blocking_pids(%s)", [db3.info.backend_pid]))
        admin.execute("ALTER DOMAIN d RENAME TO old; ALTER DOMAIN other RENAME TO d")
    assert not isinstance(creation.result(), psycopg.Error)
    with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="another type"):
        db3.execute("INSERT INTO t VALUES (1, 'not jsonb')")
    db3.execute("ALTER TABLE t DROP b; INSERT INTO t VALUES (1)")


@pytest.mark.parametrize("side_table", ["_marks", "_stripes"])
def test_no_write_is_lost_while_a_side_table_is_reindexed(cluster0, side_table):
    """As `reindexdb --concurrently` does it. The writes come after the new index was validated."""
    waits = "SELECT phase = 'waiting for old snapshots' FROM pg_stat_progress_create_index"
    with (cluster0.database() as name, cluster0.connect(name) as db, cluster0.connect(name) as old,
          cluster0.connect(name) as admin):
        db.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 5000) AS a")
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        reindexing = start(admin, f"REINDEX TABLE CONCURRENTLY damson.{side_table}")
        wait_until(lambda: db.execute(waits).fetchone() == (True,))
        db.execute("DELETE FROM t WHERE a <= 100")
        db.execute("INSERT INTO t SELECT generate_series(5001, 10000)")
        old.execute("COMMIT")
        assert not isinstance(reindexing.result(), psycopg.Error)
        assert db.execute("SELECT min(a), count(*) FROM t").fetchone() == (101, 9900)


def test_a_row_that_changes_partition_under_an_insert_has_its_place_at_once(db0):
    db0.execute("""
        CREATE TABLE parent (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF parent FOR VALUES FROM (0) TO (5000) USING damson;
        CREATE TABLE high PARTITION OF parent FOR VALUES FROM (5000) TO (10000) USING damson;
        CREATE TABLE child (id int REFERENCES parent ON UPDATE CASCADE);
        CREATE TABLE moves (id int, place tid);
        INSERT INTO parent SELECT generate_series(1, 1500);
        INSERT INTO child VALUES (1500)""")
    db0.execute("""WITH moved AS (UPDATE parent SET id = id + 5000 RETURNING id, ctid)
                   INSERT INTO moves TABLE moved""")
    assert scalar(db0, "TABLE child") == 6500
    assert scalar(db0, "SELECT count(*) FROM moves JOIN high h ON h.ctid = place") == 1500


def test_a_template_that_gets_stripes_while_it_is_awaited_is_refused(cluster0, db0):
    """CREATE DATABASE gives the template's sessions 5 seconds to leave."""
    waits = "SELECT count(*) FROM pg_locks WHERE classid = 'pg_database'::regclass " \
            "AND mode = 'ShareLock' AND pid = %s"
    with cluster0.database() as name:
        with cluster0.connect(name) as inside:
            copying = start(db0, f"CREATE DATABASE late_copy TEMPLATE {name}")
            wait_until(lambda: scalar(inside, waits, [db0.info.backend_pid]))
            inside.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 5000) AS a")
        assert isinstance(copying.result(), psycopg.errors.FeatureNotSupported)


def test_copy_calls_the_default_arguments_of_a_default_for_each_row(twins):
    twins.execute("""CREATE SEQUENCE s;
        CREATE FUNCTION code(n bigint DEFAULT nextval('s')) RETURNS bigint IMMUTABLE RETURN n * 2;
        CREATE TABLE t (id int, note text, c bigint DEFAULT code()) /*by id*/""")
    twins.copy("COPY t (id, note) FROM STDIN", "".join(f"{i}\t{'x' * 60}\n" for i in range(6000)))
    assert twins.check("SELECT count(DISTINCT c) FROM t") == [("6000",)]


def test_empty_vectors_cross_nodes_inside_a_row(twins):
    twins.execute("""CREATE TYPE pair AS (a oidvector, b int2vector);
                     CREATE TABLE t (id int, p pair) /*by id*/""")
    twins.execute("INSERT INTO t VALUES (1, ROW('', '')), (2, ROW('1 2', '3'))")
    twins.check("SELECT * FROM t")


def test_a_table_with_an_index_on_its_whole_row_can_be_rewritten(twins):
    twins.execute("""CREATE TABLE t (id int, gone text, v int) /*by id*/;
        INSERT INTO t SELECT i, 'gone', -i FROM generate_series(1, 3500) i;
        CREATE FUNCTION f(t) RETURNS int IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN $1.v + $1.added; END'""")
    twins.execute("ALTER TABLE t DROP gone, ADD added int DEFAULT 7")
    twins.execute("CREATE INDEX ON t (f(t)); SET enable_seqscan = off")
    twins.db.execute("ALTER TABLE t SET (distributed_by = 'v', order_by = 'v')")
    assert twins.check("SELECT * FROM t WHERE f(t) = 2") == [("5", "-5", "7")]
    twins.execute("ALTER TABLE t ALTER id TYPE text")
    assert twins.check("SELECT * FROM t WHERE f(t) = 2") == [("5", "-5", "7")]


def test_segments_do_not_convert_by_a_volatile_default_argument(db3):
    db3.execute(with_storage("""CREATE TABLE t /*replicated*/ AS SELECT 1 AS a;
        CREATE FUNCTION noisy(a int, b float8 DEFAULT random()) RETURNS float8
            IMMUTABLE RETURN a + b"""))
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="not immutable"):
        with db3.transaction():
            db3.execute("ALTER TABLE t ALTER a TYPE float8 USING noisy(a)")
    with db3.transaction():
        db3.execute("ALTER TABLE t ALTER a TYPE int USING length(lower('A')) + noisy(a, 1)")
    assert scalar(db3, "TABLE t") == 3


def test_segments_do_not_fill_a_column_by_a_volatile_default_argument(db3):
    db3.execute(with_storage("""CREATE TABLE t /*replicated*/ AS SELECT 1 AS a;
        CREATE FUNCTION noise(b float8 DEFAULT random()) RETURNS float8 IMMUTABLE RETURN b;
        CREATE DOMAIN noisy AS float8 DEFAULT noise()"""))
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="not immutable"):
        with db3.transaction():
            db3.execute("ALTER TABLE t ADD b noisy")


def test_a_check_calls_its_default_arguments_on_the_coordinator(twins):
    twins.execute("""CREATE SEQUENCE s;
        CREATE FUNCTION counted(n bigint DEFAULT nextval('s')) RETURNS bool IMMUTABLE RETURN n > 0;
        CREATE TABLE t (id int, v int CHECK (counted())) /*by id*/;
        INSERT INTO t SELECT i, i FROM generate_series(1, 3000) i;
        UPDATE t SET v = v + 1""")
    assert twins.check("SELECT last_value FROM s") == [("6000",)]
