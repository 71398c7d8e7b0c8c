"""Indexes and constraints that are made, or dropped, while the table's rows change."""

import contextlib
import itertools

import psycopg
import pytest
from harness import Twins, connect_like, scalar, text_rows
from jobs import Job

BUILD = ["delete only", "write only", "reorganization", "public"]
CATALOG = """
    SELECT relname::text, concat(replace(pg_get_indexdef(oid), current_schema, ''), indisvalid,
                                 indisready, relispartition)
    FROM pg_class JOIN pg_index ON indexrelid = oid WHERE pg_table_is_visible(oid) AND oid > 16384
    UNION ALL
    SELECT conname, concat(conrelid::regclass, pg_get_constraintdef(oid), conislocal, coninhcount)
    FROM pg_constraint WHERE connamespace = current_schema::regnamespace
    UNION ALL
    SELECT attname, concat(relname, attnum, attnotnull) FROM pg_attribute JOIN pg_class c
    ON c.oid = attrelid WHERE relnamespace = current_schema::regnamespace AND attnum > 0"""
TABLES = {
    "hashed": "CREATE TABLE t (id int, k int, note text) /*by id*/",
    "replicated": "CREATE TABLE t (id int, k int, note text) /*replicated*/",
    "partitioned": """
        CREATE TABLE t (id int, k int, note text) PARTITION BY RANGE (id) /*by id*/;
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (100);
        CREATE TABLE rest PARTITION OF t DEFAULT PARTITION BY HASH (id);
        CREATE TABLE high PARTITION OF rest FOR VALUES WITH (MODULUS 1, REMAINDER 0)""",
}
_rounds = itertools.count(1)


def fill(twins, shape="hashed"):
    twins.execute(TABLES[shape])
    twins.execute("INSERT INTO t SELECT i, i % 50, 'n' || i FROM generate_series(1, 4000) i")
    twins.execute("INSERT INTO t SELECT i, i % 50, 'n' || i FROM generate_series(4001, 4500) i")
    twins.execute("UPDATE t SET k = k + 1 WHERE id % 97 = 0")


def churn(twins):
    """Single rows and a load, changes in place and of the key, then sealing and compaction."""
    number = next(_rounds)
    first = number * 10000
    twins.execute(f"""
        INSERT INTO t VALUES ({first}, 7, 'one'), ({first + 1}, 8, 'two');
        INSERT INTO t SELECT i, i % 50, 'load' FROM generate_series({first + 2}, {first + 3500}) i;
        UPDATE t SET note = note || '+' WHERE id % 101 = {number % 101};
        UPDATE t SET k = k + 1 WHERE id % 103 = {number % 103} OR id = {first};
        DELETE FROM t WHERE id % 11 = {number % 11} AND id < 3000""")
    if number % 2:
        twins.db.execute("VACUUM t")


def check_alike(twins):
    """The catalogs and rows are the heap's, and each index has an entry for each row."""
    twins.check(CATALOG)
    twins.check("SELECT count(*), sum(id), sum(k), sum(hashtext(note)) FROM t")
    twins.db.execute("ANALYZE t")
    for condition in ["k = 7 AND id < 500", "id IN (1, 97, 4001, 4074, 4500)"]:
        twins.check(f"SELECT id, k, note FROM t WHERE {condition}")


def check_indexes(cluster, db):
    schema = scalar(db, "SELECT current_schema")
    db.execute("CREATE EXTENSION IF NOT EXISTS amcheck")
    for segment in range(cluster.segments) or [None]:
        with cluster.connect(db.info.dbname, segment) as node:
            assert node.execute(f"""
                SELECT {schema}.bt_index_check(oid, true) FROM pg_class
                WHERE relkind = 'i' AND relnamespace = '{schema}'::regnamespace""").rowcount
    assert text_rows(db, f"SELECT * FROM damson.check() WHERE object ~ '{schema}\\.'") == []


def failure(error):
    diag = error.diag
    return (error.sqlstate, diag.message_primary, diag.message_detail, diag.message_hint,
            diag.table_name, diag.column_name, diag.constraint_name, diag.statement_position)


def heap_failure(twins, statement):
    with pytest.raises(psycopg.Error) as caught:
        twins.heap.execute(statement)
    return failure(caught.value)


@pytest.mark.parametrize("shape, statement, states", [
    ("hashed", "CREATE INDEX ON t (k, lower(note)) WHERE id % 3 > 0", BUILD),
    ("replicated", "CREATE UNIQUE INDEX CONCURRENTLY i ON t (id)", BUILD),
    ("partitioned", "ALTER TABLE t ADD PRIMARY KEY (id), ADD CHECK (k >= 0), ADD c int DEFAULT 1"
                    " CHECK (c > 0), ALTER note SET NOT NULL, ADD UNIQUE (k, id)", BUILD),
])
def test_rows_change_in_every_state(cluster, twins, shape, statement, states):
    fill(twins, shape)
    with Job(twins.db, statement, ", ".join(states), batch_rows=100) as job:
        for state in job.pauses():
            assert job["schema_states"] == states[:states.index(state) + 1]
            churn(twins)
        assert job.outcome() == twins.heap.execute(statement).statusmessage
        assert job["schema_states"] == states
        assert job["rows_done = rows_expected AND rows_done > 4000 AND snapshot IS NOT NULL"]
    check_alike(twins)
    check_indexes(cluster, twins.db)
    if "UNIQUE" in statement:
        twins.check_error("INSERT INTO t VALUES (4001, 1, '')")


def test_a_drop_goes_back_through_the_states(cluster, twins):
    fill(twins, "partitioned")
    twins.execute("CREATE UNIQUE INDEX i ON t (id)")
    with Job(twins.db, "DROP INDEX i", "write only") as job:
        assert job.rest()
        assert "Index" not in str(text_rows(twins.db, "EXPLAIN SELECT * FROM t WHERE id = 1"))
        twins.check_error("INSERT INTO t VALUES (4001)")
        churn(twins)
        assert job.control("cancel")
        assert job.outcome().sqlstate == "57014"
    check_alike(twins)
    check_indexes(cluster, twins.db)
    with Job(twins.db, "DROP INDEX i", "delete only") as job:
        assert job.rest() and not job.control("cancel")
        twins.heap.execute("DROP INDEX i")
        twins.execute("INSERT INTO t VALUES (4001)")
        assert job.finish() == "DROP INDEX"
        assert job["schema_states"] == ["write only", "delete only", "none"]
    check_alike(twins)


def test_a_failure_is_postgresqls_and_leaves_nothing(twins):
    fill(twins)
    twins.execute("INSERT INTO t VALUES (3, NULL, 'again'); ALTER TABLE t ADD UNIQUE (id, k)")
    for statement in [
        "CREATE UNIQUE INDEX i ON t (id)",
        "CREATE INDEX ON t ((1 / (id - 4001)))",
        "CREATE INDEX ON t (k) WHERE missing > 0",
        "ALTER TABLE t DROP note, ADD PRIMARY KEY (id)",
        "ALTER TABLE t ADD c int, ALTER k SET NOT NULL",
        "ALTER TABLE t ADD CHECK (id <> 3999)",
        "ALTER TABLE t ADD c int DEFAULT 0 CHECK (c > 0)",
        "ALTER TABLE t ADD c int DEFAULT 0, ADD CHECK (c + id <> 3999)",
        "ALTER TABLE t ADD c int NOT NULL, ADD CHECK (id > 0)",
        "ALTER TABLE t RENAME k TO note",
        "DROP INDEX t_id_k_key",
    ]:
        with pytest.raises(psycopg.Error) as caught:
            twins.db.execute(statement)
        assert failure(caught.value) == heap_failure(twins, statement)
    check_alike(twins)


@pytest.mark.parametrize("moves", [False, True], ids=["hot", "sealed"])
def test_a_duplicate_from_between_two_states_is_found(twins, moves):
    """The row comes after the build's snapshot, from a writer that does not keep the index."""
    fill(twins)
    statement = "ALTER TABLE t ADD UNIQUE (id)"
    with Job(twins.db, statement, "delete only, write only") as job:
        assert job.rest()
        with connect_like(twins.db) as writer, writer.transaction():
            writer.execute("INSERT INTO t VALUES (5)")
            assert job.control("resume") and job.rest()
        if moves:
            twins.db.execute("VACUUM t")
        twins.heap.execute("INSERT INTO t VALUES (5)")
        assert failure(job.finish()) == heap_failure(twins, statement)
        assert job["schema_states"] == ["delete only", "write only", "delete only", "none"]
    check_alike(twins)


def test_the_backfill_waits_for_writers_of_the_state_before(cluster, twins):
    fill(twins)
    with Job(twins.db, "CREATE INDEX i ON t (k)", "delete only") as job:
        assert job.rest()
        with connect_like(twins.db) as writer, writer.transaction():
            writer.execute("INSERT INTO t SELECT i, 7 FROM generate_series(5001, 9000) i;"
                           "INSERT INTO t VALUES (0, 7)")
            job.control("resume")
            job.await_lock_wait()
            assert job["schema_state"] == "write only"
        assert job.finish() == "CREATE INDEX"
    check_indexes(cluster, twins.db)


def test_a_row_that_upkeep_moves_is_still_checked(twins):
    fill(twins)
    twins.execute("INSERT INTO t SELECT i, 1, repeat('x', 99) FROM generate_series(4501, 5000) i")
    twins.execute("INSERT INTO t VALUES (5001, -1)")
    statement = "ALTER TABLE t ADD CHECK (k >= 0)"
    with Job(twins.db, statement, "reorganization", batch_rows=1) as job:
        assert job.rest()
        with pytest.raises(psycopg.errors.CheckViolation, match="t_k_check"):
            twins.db.execute("INSERT INTO t VALUES (0, -2)")
        twins.db.execute("VACUUM t")
        assert failure(job.finish()) == heap_failure(twins, statement)
    check_alike(twins)


def test_an_older_snapshot_neither_holds_up_nor_uses_the_index(twins):
    fill(twins)
    query = "SELECT count(*) FROM t WHERE id = 4400"
    with connect_like(twins.db) as older:
        older.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        twins.execute("DELETE FROM t WHERE id = 4400")
        twins.execute("CREATE INDEX ON t (id)")
        assert scalar(older, query) == 1
    assert twins.check(query) == [("0",)]


def test_a_rollback_spares_the_indexes_that_partitions_had(twins):
    fill(twins, "partitioned")
    twins.execute("CREATE INDEX own ON low (k)")
    with Job(twins.db, "CREATE INDEX i ON t (k)", "reorganization") as job:
        assert job.rest() and job.control("cancel") and not job.rest()
    twins.check(CATALOG)
    twins.execute("CREATE INDEX i ON t (k)")
    check_alike(twins)


def test_a_constraint_can_replace_its_namesake(cluster, twins):
    fill(twins)
    twins.execute("ALTER TABLE t ADD PRIMARY KEY (id), ADD CONSTRAINT c CHECK (k >= 0)")
    twins.execute("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, k) INCLUDE (note),"
                  " DROP CONSTRAINT c, ADD CONSTRAINT c CHECK (k < 99.5::float8)")
    check_alike(twins)
    check_indexes(cluster, twins.db)


def test_an_event_trigger_sees_only_the_statement(cluster0):
    with cluster0.database() as name, cluster0.connect(name) as db:
        db.execute("""
            CREATE TABLE t (id int) USING damson;
            CREATE TABLE seen (tag text);
            CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql
                AS 'BEGIN INSERT INTO seen VALUES (tg_tag); END';
            CREATE EVENT TRIGGER note ON ddl_command_start EXECUTE FUNCTION note()""")
        for statement in ["CREATE INDEX i ON t (id)", "ALTER TABLE t ADD PRIMARY KEY (id)",
                          "DROP INDEX i"]:
            db.execute(statement)
        assert text_rows(db, "TABLE seen") == [("CREATE INDEX",), ("ALTER TABLE",), ("DROP INDEX",)]


def test_a_shell_is_indexed_without_parallel_workers(db3):
    db3.execute("CREATE TABLE t (id int) USING damson WITH (parallel_workers = 2);"
                "INSERT INTO t VALUES (1), (1)")
    with pytest.raises(psycopg.errors.UniqueViolation), db3.transaction():
        db3.execute("CREATE UNIQUE INDEX ON t (id)")


@pytest.mark.slow
@pytest.mark.parametrize("segments", [0, 2])
def test_a_job_outlives_a_kill_in_every_state(private_cluster, cluster0, segments):
    cluster = private_cluster(segments)
    victims = itertools.cycle([None, *range(segments)])
    with contextlib.ExitStack() as stack:
        heap = stack.enter_context(cluster0.connect(stack.enter_context(cluster0.database())))
        twins = Twins(cluster.connect(), heap)
        fill(twins)
        for statement in ["CREATE INDEX i ON t (k)", "ALTER TABLE t ADD PRIMARY KEY (id)",
                          "DROP INDEX i"]:
            with Job(twins.db, statement, ", ".join(BUILD), batch_rows=500) as job:
                while job.rest():
                    churn(twins)
                    job.control("resume")  # so that the kill may also hit a step
                    cluster.kill(next(victims))
                    cluster.start()
                    twins.db.close()
                    twins.db = job.db = cluster.connect()
                assert job["state"] == "done", job["last_error"]
            heap.execute(statement)
            check_alike(twins)
            check_indexes(cluster, twins.db)
        twins.db.close()
    cluster.assert_no_new_crash()


def test_an_event_trigger_sees_all_rows_while_a_statement_is_spared_them(cluster):
    with cluster.database() as name, cluster.connect(name) as db:
        db.execute("""
            CREATE TABLE t (id int, k int) USING damson;
            INSERT INTO t SELECT i, i FROM generate_series(1, 5000) i; ANALYZE t;
            CREATE TABLE seen (total bigint, found int);
            CREATE FUNCTION look() RETURNS event_trigger LANGUAGE plpgsql AS $$
            DECLARE by_key int;
            BEGIN
                SELECT k INTO by_key FROM t WHERE id = 7;
                INSERT INTO seen SELECT count(*), by_key FROM (SELECT FROM t FOR SHARE) locked;
            END $$;
            CREATE EVENT TRIGGER after ON ddl_command_end EXECUTE FUNCTION look()""")
        for statement in ["ALTER TABLE t ADD CHECK (k > 0)", "CREATE INDEX i ON t (id)",
                          "DROP INDEX i", "ALTER TABLE t ADD UNIQUE (id)"]:
            db.execute(statement)
        assert db.execute("SELECT * FROM seen").fetchall() == [(5000, 7)] * 4
