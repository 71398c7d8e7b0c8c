"""Sealing, compaction, VACUUM, the background job, statistics, and the views of tables."""

import contextlib
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import connect_like, scalar, text_rows
from standbys import running_standby
from test_storage import STATISTICS, stripe_files, wait_until

FIGURES = """
    SELECT sum(row_count)::int, sum(hot_rows)::int, sum(dead_rows)::int, max(stripes)::int
    FROM damson.shards WHERE table_schema = current_schema AND table_name = 't'
"""
# A move that has to index a row stops for as long as another session holds advisory lock 1.
GATE = """
    CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN id; END';
    CREATE INDEX ON t (gate(id))
"""
AT_GATE = "SELECT count(*) > 0 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"


def create(db, rows, key="PRIMARY KEY", options=""):
    db.execute(f"CREATE TABLE t (id int {key}, v int, s text) "
               f"USING damson WITH (distributed_by = 'id'{options})")
    insert(db, 1, rows)


def insert(db, first, last, at_once=None):
    for start in range(first, last + 1, at_once or last):
        db.execute("INSERT INTO t SELECT i, 0, md5(i::text) FROM generate_series(%s::int, %s) i",
                   [start, min(last, start + (at_once or last) - 1)])


def figures(db):
    """Rows, hot rows, dead rows, and the most stripes on a node."""
    return db.execute(FIGURES).fetchone()


def vacuum_to(db, expected, statement="VACUUM t", leftovers=set):
    """With segments, a snapshot of the coordinator's own workers can hold back the first run."""
    for _ in range(20 if scalar(db, "SELECT count(*) FROM damson.segments") else 1):
        db.execute(statement)
        if figures(db) == expected and not leftovers():
            return
        time.sleep(0.2)
    assert figures(db) == expected and not leftovers()


def session(db):
    return contextlib.closing(connect_like(db))


def storing_nodes(cluster):
    return list(range(cluster.segments)) or [None]


def total_on_nodes(cluster, db, query):
    total = 0
    for segment in storing_nodes(cluster):
        path = f"-c search_path={scalar(db, 'SELECT current_schema')}"
        with cluster.connect(db.info.dbname, segment, options=path) as node:
            total += scalar(node, query)
    return total


def planned_rows(db):
    plan = scalar(db, "EXPLAIN (FORMAT JSON) SELECT * FROM t")[0]["Plan"]
    return plan["Plan Rows"]


def eventually(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@contextlib.contextmanager
def configured(cluster, **settings):
    def run(template):
        for segment in {None, *storing_nodes(cluster)}:
            with cluster.connect(segment=segment) as node:
                for name, value in settings.items():
                    node.execute(template.format(name, value))
                node.execute("SELECT pg_reload_conf()")

    run("ALTER SYSTEM SET {} = {}")
    try:
        yield
    finally:
        run("ALTER SYSTEM RESET {}")


def short_naps(cluster):
    return configured(cluster, autovacuum="on", autovacuum_naptime=1)


@pytest.fixture
def quiet(cluster):
    """A database where nobody else holds back the horizon, and the stripe files made in it."""
    with (configured(cluster, autovacuum="off"), cluster.database() as name,
          cluster.connect(name) as db):
        before = stripe_files(cluster)
        yield db, lambda: stripe_files(cluster) - before
    cluster.assert_no_new_crash()


def test_one_vacuum_gives_all_the_space_back(cluster, quiet):
    db, files = quiet
    create(db, 30000, options=", autovacuum_enabled = off")
    insert(db, 30001, 32000, at_once=500)
    db.execute("UPDATE t SET s = (SELECT string_agg(md5(i::text), '') "
               "FROM generate_series(1, 500) i) WHERE id = 5")
    db.execute("DELETE FROM t WHERE id % 10 <> 5")
    expected = text_rows(db, "SELECT * FROM t ORDER BY id")
    old_files, old_bytes = files(), scalar(db, "SELECT sum(bytes) FROM damson.shards")
    assert figures(db)[:3] == (3200, 201, 27001)

    vacuum_to(db, (3200, 0, 0, 1), leftovers=lambda: old_files & files())
    assert text_rows(db, "SELECT * FROM t ORDER BY id") == expected
    assert db.execute("SELECT id FROM t WHERE id = 31005").fetchall() == [(31005,)]
    assert len(files()) == len(storing_nodes(cluster))
    assert scalar(db, "SELECT sum(bytes) FROM damson.shards") < old_bytes / 5
    assert scalar(db, "SELECT reltuples FROM pg_class WHERE relname = 't'") == 3200
    assert total_on_nodes(cluster, db, "SELECT reltuples FROM pg_class "
                          "WHERE relname = 't_pkey'") == 3200
    assert total_on_nodes(cluster, db, """
        SELECT (pg_stat_file(pg_relation_filepath(oid))).size + pg_relation_size(reltoastrelid)
               + pg_relation_size('damson._marks') FROM pg_class WHERE relname = 't'""") == 0

    settled = files()
    db.execute("VACUUM t")
    assert files() == settled
    db.execute("DELETE FROM t")
    vacuum_to(db, (0, 0, 0, 0), "VACUUM", leftovers=files)


def test_small_stripes_merge_in_order(cluster, quiet):
    db, _ = quiet
    create(db, 4000, key="", options=", order_by = 'id'")
    insert(db, -8000, -1, at_once=4000)
    db.execute("INSERT INTO t VALUES (0), (-9000), (9000)")
    vacuum_to(db, (12003, 0, 0, 1))
    for segment in storing_nodes(cluster):
        with cluster.connect(db.info.dbname, segment) as node:
            ids = [row[0] for row in node.execute("SELECT id FROM t ORDER BY ctid")]
            assert ids == sorted(ids)


def test_a_large_stripe_moves_in_steps(db0):
    create(db0, 200000, options=", autovacuum_enabled = off")
    db0.execute("DELETE FROM t WHERE id % 10 = 0")
    db0.execute("VACUUM t")
    rows, _, dead_rows, stripes = figures(db0)
    assert (rows, dead_rows) == (180000, 0) and stripes > 1
    assert scalar(db0, "SELECT count(DISTINCT id) FROM t") == 180000


def test_single_marks_are_folded_once_everybody_sees_them(cluster, quiet):
    db, files = quiet
    create(db, 9000)
    marks = "SELECT count(*) FROM damson._marks"
    with db.transaction():
        for row in range(1, 61):
            db.execute(f"DELETE FROM t WHERE id = {row}")
    old_files = files()
    with session(db) as old, session(db) as writer, writer.transaction(force_rollback=True):
        writer.execute("DELETE FROM t WHERE id = 9000")
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert scalar(old, "SELECT min(id) FROM t") == 61
        db.execute("DELETE FROM t WHERE id = 8999")
        db.execute("VACUUM t")
        assert total_on_nodes(cluster, db, marks) == len(old_files) + 1 and files() == old_files
        for reader, rows in [(old, 8940), (db, 8939)]:
            assert scalar(reader, "SELECT count(*) FROM t") == rows
            assert scalar(reader, "SELECT count(*) FROM t WHERE id = 7") == 0
        assert scalar(old, "SELECT count(*) FROM t WHERE id = 8999") == 1
    db.execute("INSERT INTO t VALUES (7)")


def test_an_old_snapshot_reads_on_but_cannot_write_a_moved_row(quiet):
    db, files = quiet
    create(db, 6000)
    insert(db, 6001, 6010)
    db.execute("DELETE FROM t WHERE id <= 3000")
    old_files, expected = files(), text_rows(db, "SELECT * FROM t ORDER BY id")
    with session(db) as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert scalar(old, "SELECT count(*) FROM t") == 3010
        db.execute("UPDATE t SET v = 1 WHERE id = 3001")
        db.execute("INSERT INTO t VALUES (7000)")
        db.execute("VACUUM t")
        assert figures(db)[:2] == (3011, 2) and old_files < files()
        assert text_rows(old, "SELECT * FROM t ORDER BY id") == expected
        for statement in ["UPDATE t SET v = 2 WHERE id = 6005", "DELETE FROM t WHERE id = 4000",
                          "SELECT * FROM t WHERE id = 4000 FOR UPDATE",
                          "DELETE FROM t WHERE id % 1000 = 2"]:
            with pytest.raises(psycopg.errors.SerializationFailure), old.transaction():
                old.execute(statement)
        old.execute("COMMIT")
    vacuum_to(db, (3011, 0, 0, 1), leftovers=lambda: old_files & files())


def test_vacuum_skips_a_table_that_is_being_written(quiet):
    db, _ = quiet
    create(db, 30)
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_detail or ""))
    with session(db) as writer, writer.transaction():
        writer.execute("UPDATE t SET v = 1 WHERE id <= 20")
        vacuum_to(db, (30, 30, 0, 0), "VACUUM VERBOSE t")
    assert any("the table is in use" in notice for notice in notices)
    vacuum_to(db, (30, 0, 0, 1))
    assert scalar(db, "SELECT sum(v) FROM t") == 20


@pytest.mark.parametrize("where", ["id = 7", "id % 100 = 7"])
def test_a_writer_that_waited_for_a_move_finds_its_row(cluster, db, where):
    create(db, 30)
    db.execute(GATE)
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        gates = [stack.enter_context(cluster.connect(segment=at)) for at in storing_nodes(cluster)]
        mover, writer = stack.enter_context(session(db)), stack.enter_context(session(db))
        try:
            for gate in gates:
                gate.execute("SELECT pg_advisory_lock(1)")
            vacuum = pool.submit(mover.execute, "VACUUM t")
            for gate in gates:
                wait_until(gate, AT_GATE)
            assert scalar(db, "SELECT count(*) FROM t") == 30
            update = pool.submit(writer.execute, f"UPDATE t SET v = v + 1 WHERE {where}")
            eventually(lambda: total_on_nodes(cluster, db, "SELECT count(*) FROM pg_locks WHERE "
                                              "relation = 't'::regclass AND NOT granted"))
        finally:
            for gate in gates:
                gate.execute("SELECT pg_advisory_unlock(1)")
        vacuum.result()
        assert update.result().rowcount == 1
    assert text_rows(db, "SELECT id FROM t WHERE v = 1") == [("7",)]


def test_writers_and_readers_beside_vacuum(db):
    """Each transfer keeps the sum of v at 0, and the writers know what each row should hold."""
    create(db, 4000)
    done = threading.Event()

    def write(seed):
        chooser, moved = random.Random(seed), {}
        with session(db) as own:
            for _ in range(120):
                low, high = sorted(chooser.sample(range(1, 4001, 8), 2))
                with own.transaction():
                    for row, change in [(low, 1), (high, -1)]:
                        where = chooser.choice([f"id = {row}", f"id + 0 = {row}"])
                        assert own.execute(
                            f"UPDATE t SET v = v + {change} WHERE {where}").rowcount == 1
                        moved[row] = moved.get(row, 0) + change
        return moved

    def repeat(step):
        with session(db) as own:
            while not done.wait(0.02):
                step(own)

    def read(own):
        totals = own.execute("SELECT count(*), count(DISTINCT id), sum(v) FROM t").fetchone()
        assert totals == (4000, 4000, 0)

    with ThreadPoolExecutor(5) as pool:
        others = [pool.submit(repeat, step) for step in [read, lambda own: own.execute("VACUUM t")]]
        try:
            results = list(pool.map(write, range(3)))
        finally:
            done.set()
        for other in others:
            other.result()
    for row, value in db.execute("SELECT id, v FROM t"):
        assert value == sum(moved.get(row, 0) for moved in results)


@pytest.mark.parametrize("segments", [0, 2])
def test_a_crash_during_a_move_loses_nothing_and_leaves_no_file(private_cluster, segments):
    cluster = private_cluster(segments)
    with contextlib.ExitStack() as stack:
        db = stack.enter_context(contextlib.closing(cluster.connect()))
        create(db, 6000, options=", autovacuum_enabled = off")
        insert(db, 6001, 6100)
        db.execute(GATE.replace("gate(id))", "public.gate(id))"))
        db.execute("DELETE FROM t WHERE id % 3 = 0")
        expected, committed = text_rows(db, "SELECT * FROM t ORDER BY id"), stripe_files(cluster)
        gate = stack.enter_context(
            contextlib.closing(cluster.connect(segment=storing_nodes(cluster)[0])))
        gate.execute("SELECT pg_advisory_lock(1)")
        db.pgconn.send_query(b"VACUUM t")
        wait_until(gate, AT_GATE)
        folder = cluster.data_dirs()[0]
        stray = {path for path in stripe_files(cluster) - committed if folder in path.parents}
        cluster.kill_all()
    assert stray
    cluster.start()
    with cluster.connect() as db:
        assert text_rows(db, "SELECT * FROM t ORDER BY id") == expected
        with short_naps(cluster):
            eventually(lambda: not stray & stripe_files(cluster))
        db.execute("VACUUM t")
        cluster.kill_all()
    cluster.start()
    with cluster.connect() as db:
        assert text_rows(db, "SELECT * FROM t ORDER BY id") == expected
        assert text_rows(db, "SELECT * FROM t WHERE id = 6001") == [expected[4000]]
        db.execute("VACUUM t")
        assert figures(db) == (len(expected), 0, 0, 1)
    assert len(stripe_files(cluster)) == len(storing_nodes(cluster))
    cluster.assert_no_new_crash()


def test_the_background_job_seals_compacts_and_frees(cluster, quiet):
    db, files = quiet
    nodes = len(storing_nodes(cluster))
    create(db, 6000, key="")
    old_files = files()
    db.execute("DELETE FROM t WHERE id % 2 = 0")
    # A snapshot between two commits would let the job seal a part, and leave too few to seal.
    with db.transaction():
        insert(db, 6001, 6000 + 11000 * nodes, at_once=900)
    assert figures(db)[1] == 11000 * nodes
    db.execute("CREATE TABLE left_alone (id int) USING damson WITH (autovacuum_enabled = off)")
    db.execute("INSERT INTO left_alone SELECT generate_series(1, 6000)")
    db.execute("DELETE FROM left_alone")
    with short_naps(cluster):
        eventually(lambda: figures(db)[:3] == (3000 + 11000 * nodes, 0, 0))
        eventually(lambda: not old_files & files())
        heap_bytes = "SELECT size FROM pg_stat_file(pg_relation_filepath('t'))"
        eventually(lambda: total_on_nodes(cluster, db, heap_bytes) < 4 * 8192 * nodes)
    assert scalar(db, "SELECT sum(dead_rows) FROM damson.shards") == 6000


def test_the_background_job_gives_way(cluster0):
    with cluster0.connect() as admin, cluster0.database() as name:
        with cluster0.connect(name) as db:
            # Or autoanalyze would be the one to get stuck.
            create(db, 4000, options=", autovacuum_analyze_threshold = 1000000")
            db.execute("CREATE FUNCTION slow(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql "
                       "AS 'BEGIN RETURN id; END'; CREATE INDEX ON t (slow(id))")
            db.execute("CREATE OR REPLACE FUNCTION slow(id int) RETURNS int IMMUTABLE "
                       "LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN id; END'")
            db.execute("DELETE FROM t WHERE id > 1000")
            is_stuck = ("SELECT count(*) > 0 FROM pg_stat_activity "
                        "WHERE backend_type = 'damson upkeep' AND wait_event = 'PgSleep'")
            with short_naps(cluster0):
                wait_until(admin, is_stuck)
                db.execute("SET deadlock_timeout = '50ms'")
                db.execute("ALTER TABLE t RENAME s TO renamed")
                wait_until(admin, is_stuck)
        admin.execute(f"ALTER DATABASE {name} RENAME TO renamed")
        admin.execute(f"ALTER DATABASE renamed RENAME TO {name}")
    cluster0.assert_no_new_crash()


def test_a_standby_query_is_cancelled_before_its_stripe_goes(private_cluster):
    cluster = private_cluster(0)
    with cluster.connect() as db:
        db.execute("ALTER SYSTEM SET max_standby_streaming_delay = 0")
        create(db, 4000, key="", options=", autovacuum_enabled = off")
        db.execute("DELETE FROM t WHERE id > 1000")
        (old_file,) = stripe_files(cluster)
        with running_standby(cluster) as server, server.connect() as standby:
            standby.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            assert scalar(standby, "SELECT count(*) FROM t") == 1000
            with cluster.connect() as blocker, blocker.transaction():
                # Without their VACUUM, only the removal itself can conflict.
                blocker.execute("LOCK damson._stripes, damson._marks "
                                "IN SHARE UPDATE EXCLUSIVE MODE")
                db.execute("VACUUM t")
            eventually(lambda: not list(server.folder.glob(f"damson/*/{old_file.name}")))
            with pytest.raises(psycopg.OperationalError, match="conflict with recovery"):
                standby.execute("SELECT sum(id) FROM t")


def test_freezing_reaches_hot_rows_and_marks(cluster, quiet):
    db, _ = quiet
    create(db, 6000, options=", autovacuum_enabled = off")
    insert(db, 6001, 6010)
    db.execute("DELETE FROM t WHERE id = 1")
    with session(db) as writer, writer.transaction():
        writer.execute("SELECT FROM t WHERE id % 100 = 0 AND v = 1 FOR SHARE")
        age = "SELECT age(relfrozenxid) FROM pg_class WHERE relname = 't'"
        before = total_on_nodes(cluster, db, age)
        db.execute("VACUUM FREEZE t")
        assert figures(db)[:3] == (6009, 10, 1)
        assert total_on_nodes(cluster, db, age) < before
    db.execute("VACUUM FREEZE t")
    assert figures(db)[:3] == (6009, 0, 0)


def test_vacuum_takes_many_tables_and_temporary_ones(db):
    names = [f'"Table {at}"' for at in range(18)]
    with db.transaction():
        for name in names:
            db.execute(f"CREATE TABLE {name} USING damson AS SELECT 1 AS id")
    db.execute("CREATE TEMP TABLE mine USING damson AS SELECT 1 AS id")
    hot_rows = ("SELECT sum(hot_rows) FROM damson.shards "
                "WHERE table_schema = current_schema OR table_name = 'mine'")
    with pytest.raises(psycopg.errors.ActiveSqlTransaction), db.transaction():
        db.execute("VACUUM mine")
    assert scalar(db, hot_rows) == 19
    db.execute("VACUUM (ANALYZE, PARALLEL 0, INDEX_CLEANUP auto, TRUNCATE true) mine, "
               + ", ".join(names))
    assert scalar(db, hot_rows) == 0
    assert scalar(db, f"SELECT count(*) FROM {names[-1]} JOIN mine USING (id)") == 1


def test_vacuum_computes_index_keys_on_the_sessions_search_path(cluster, db):
    if cluster.major_version() >= 17:
        pytest.skip("maintenance has a search path of its own")
    db.execute("""CREATE FUNCTION inner_half(int) RETURNS int IMMUTABLE RETURN $1 / 2;
                  CREATE FUNCTION half(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
                      AS 'BEGIN RETURN inner_half($1); END';
                  CREATE TABLE t USING damson AS SELECT 0 AS id;
                  CREATE INDEX ON t (half(id));
                  INSERT INTO t SELECT generate_series(1, 9)""")
    db.execute("VACUUM t")
    assert scalar(db, "SELECT sum(hot_rows) FROM damson.shards "
                      "WHERE table_schema = current_schema") == 0
    assert scalar(db, "SELECT sum(id) FROM t WHERE half(id) = 2") == 9


def test_analyze_sees_hot_rows_and_not_deleted_ones(twins):
    twins.execute("CREATE TABLE t (a int, b text) /*by a*/")
    twins.execute("INSERT INTO t SELECT i, 'cold ' || i % 7 FROM generate_series(1, 6000) i")
    twins.execute("INSERT INTO t SELECT i, 'hot' FROM generate_series(6001, 6500) i")
    twins.execute("DELETE FROM t WHERE a % 7 = 0 OR a < 2000")
    twins.execute("UPDATE t SET b = NULL WHERE a % 100 = 1")
    twins.execute("ANALYZE t")
    assert len(twins.check(STATISTICS)) == 2
    twins.check("SELECT reltuples FROM pg_class WHERE oid = 't'::regclass")


def test_estimates_follow_writes_without_a_tally_for_each(db):
    create(db, 20000, options=", autovacuum_enabled = off")
    tallies = ("SELECT count(*) FROM damson._stripes "
               "WHERE filenode = pg_relation_filenode('t') AND first_row < 0")
    before = scalar(db, tallies)
    insert(db, 20001, 20050, at_once=1)
    db.execute("UPDATE t SET v = 1 WHERE id <= 8000")
    db.execute("UPDATE t SET id = -id WHERE id = 9")
    assert (planned_rows(db), scalar(db, tallies)) == (20050, before)
    with session(db) as other:
        assert planned_rows(other) == 20000
        with db.transaction():
            db.execute("DELETE FROM t WHERE id > 5000")
            with db.transaction(force_rollback=True):
                insert(db, 30001, 36000)
                assert planned_rows(db) == 11000
        assert planned_rows(db) == planned_rows(other) == 5000
        db.execute("VACUUM t")
        assert planned_rows(other) == 5000
        other.execute("DELETE FROM t WHERE id IN (1, 2)")
    db.execute("ANALYZE t")
    assert planned_rows(db) == 4998
    db.execute("TRUNCATE t")
    insert(db, 1, 3)
    assert planned_rows(db) == 3

    for _ in range(40):
        insert(db, 101, 120)
        db.execute("DELETE FROM t WHERE id > 100")
    assert planned_rows(db) == 3 and scalar(db, tallies) < 40


def test_small_writes_set_off_autoanalyze(cluster, db):
    create(db, 100)
    db.execute("SELECT pg_stat_force_next_flush()")
    db.execute("ANALYZE t")
    for row in range(1, 81):
        db.execute(f"UPDATE t SET v = 1 WHERE id = {row}")
    db.execute("SELECT pg_stat_force_next_flush()")
    with short_naps(cluster):
        wait_until(db, "SELECT count(*) > 0 FROM pg_stats WHERE schemaname = current_schema "
                       "AND attname = 'v' AND n_distinct = 2")


def test_the_views_describe_tables_and_shards(cluster, db):
    create(db, 6000, options=", order_by = 's, v'")
    db.execute("CREATE TABLE r (id int) USING damson WITH (distribution = 'replicated')")
    db.execute("INSERT INTO r VALUES (1), (2); CREATE TABLE plain (id int)")
    mine = "WHERE table_schema = current_schema"
    assert db.execute(f"SELECT table_name, distribution, distributed_by, order_by "
                      f"FROM damson.tables {mine} ORDER BY 1").fetchall() == [
        ("r", "replicated", None, None), ("t", "hashed", ["id"], ["s", "v"])]
    shards = (f"SELECT segment_id, row_count FROM damson.shards {mine} AND table_name = %s "
              "ORDER BY 1")
    assert db.execute(shards, ["r"]).fetchall() == [(at, 2) for at in storing_nodes(cluster)]
    assert db.execute(shards, ["t"]).fetchall() == db.execute(
        "SELECT damson.segment_id(), count(*) FROM t GROUP BY 1 ORDER BY 1").fetchall()


def test_the_views_and_vacuum_respect_privileges(db):
    role = scalar(db, "SELECT current_schema")
    create(db, 10)
    db.execute(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {role} TO {role}")

    def as_role(statement):
        db.execute(f"SET ROLE {role}")
        try:
            result = db.execute(statement)
            return result.fetchone() if result.description else None
        finally:
            db.execute("RESET ROLE")

    seen = """SELECT EXISTS (SELECT FROM damson.tables WHERE table_schema = current_schema),
                     EXISTS (SELECT FROM damson._shards('t'::regclass))"""
    try:
        assert as_role(seen) == (False, False)
        db.execute(f"GRANT INSERT ON t TO {role}")
        assert as_role(seen) == (True, False)
        db.execute(f"GRANT SELECT (id) ON t TO {role}")
        assert as_role(FIGURES) == (10, 10, 0, 0)
        db.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
        assert as_role(seen) == (True, False)
        as_role("VACUUM t")
        assert figures(db) == (10, 10, 0, 0)

        db.execute(f"ALTER TABLE t OWNER TO {role}")
        db.execute(f"""
            CREATE FUNCTION as_owner(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql
                AS $$BEGIN ASSERT current_user = '{role}'; RETURN id; END$$;
            CREATE INDEX ON t (as_owner(id))""")
        vacuum_to(db, (10, 0, 0, 1))
        as_role("INSERT INTO t VALUES (11)")
        as_role("VACUUM t")
        assert figures(db) == (11, 0, 0, 1)
    finally:
        db.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_sealing_in_order_keeps_the_default_of_an_added_column(quiet):
    db, _ = quiet
    create(db, 30, options=", order_by = 'v'")
    db.execute("ALTER TABLE t ADD COLUMN n int NOT NULL DEFAULT 7, ADD COLUMN w text DEFAULT 'old'")
    vacuum_to(db, (30, 0, 0, 1))
    assert db.execute("SELECT n, w, count(*) FROM t GROUP BY n, w").fetchall() == [(7, "old", 30)]
