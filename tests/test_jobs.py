"""The job queue: order, control, rights, and what the submitter's client sees."""

import contextlib
import os
import signal

import psycopg
import pytest
from harness import connect_like, damson, scalar, text_rows
from jobs import Job
from probes import Fault, start, wait_until

on_one_node = pytest.mark.parametrize("cluster", [0], ids=["0seg"], indirect=True)
NEWEST = "SELECT max(id) FROM damson.ddl_jobs"


def make_tables(db, *names):
    for name in names:
        db.execute(f"CREATE TABLE {name} (id int, k int) USING damson;"
                   f"INSERT INTO {name} SELECT i, i FROM generate_series(1, 20) i")


def columns(db, table="t"):
    return [column.name for column in db.execute(f"SELECT * FROM {table}").description]


def indexes(db):
    return text_rows(db, "SELECT indexname FROM pg_indexes WHERE schemaname = current_schema")


@contextlib.contextmanager
def open_transaction(db, statement="INSERT INTO t VALUES (0)"):
    with connect_like(db) as other, other.transaction():
        other.execute(statement)
        yield other


@contextlib.contextmanager
def roles(db, *names):
    for name in names:
        db.execute(f"CREATE ROLE {name};"
                   f"GRANT ALL ON SCHEMA {scalar(db, 'SELECT current_schema')} TO {name}")
    try:
        yield
    finally:
        db.execute("RESET ROLE")
        db.execute(f"DROP OWNED BY {', '.join(names)} CASCADE; DROP ROLE {', '.join(names)}")


@pytest.mark.slow
@pytest.mark.parametrize("statement", ["CREATE INDEX ON t (k)", "ALTER TABLE t ADD c int"])
def test_a_deadlock_through_the_submitters_advisory_lock_is_broken(db, statement):
    make_tables(db, "t")
    db.execute("SET statement_timeout = '30s'; SELECT pg_advisory_lock(7)")
    with open_transaction(db) as other:
        locking = start(other, "SELECT pg_advisory_xact_lock(7)")
        failure = start(db, statement).result()
        db.execute("SELECT pg_advisory_unlock(7)")
        assert locking.result().rowcount == 1
    assert isinstance(failure, psycopg.errors.DeadlockDetected)
    wait_until(lambda: scalar(db, f"SELECT state FROM damson.ddl_jobs WHERE id = ({NEWEST})")
               == "cancelled")
    assert (columns(db), indexes(db)) == (["id", "k"], [])


@pytest.mark.slow
@on_one_node
@pytest.mark.parametrize("statement", ["ALTER TABLE t ADD d int", "TRUNCATE t"])
def test_a_deadlock_through_an_earlier_job_is_broken(db, statement):
    make_tables(db, "t")
    db.execute("SET statement_timeout = '30s'; SELECT pg_advisory_lock(7)")
    with Job(db, "CREATE INDEX ON t (k)", "delete only") as first:
        assert first.rest()
        with open_transaction(db) as other:
            locking = start(other, "SELECT pg_advisory_xact_lock(7)")
            first.control("resume")
            failure = start(db, statement).result()
            db.execute("SELECT pg_advisory_unlock(7)")
            assert locking.result().rowcount == 1
        assert first.finish() == "CREATE INDEX"
    assert isinstance(failure, psycopg.errors.DeadlockDetected)
    assert (columns(db), scalar(db, "SELECT count(*) FROM t")) == (["id", "k"], 21)


@on_one_node
def test_a_wait_for_the_submitters_advisory_lock_need_not_be_a_deadlock(db):
    make_tables(db, "t")
    db.execute("SELECT pg_advisory_lock(7)")
    with connect_like(db) as other:
        locking = start(other, "SELECT pg_advisory_xact_lock(7)")
        wait_until(lambda: scalar(db, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"
                                      " AND waitstart < clock_timestamp() - interval '1s'"))
        result = start(db, "CREATE INDEX ON t (k)").result()
        db.execute("SELECT pg_advisory_unlock(7)")
        locking.result()
    assert result.statusmessage == "CREATE INDEX"


def test_clients_pass_a_change_that_waits(db):
    make_tables(db, "t", "other")
    with contextlib.ExitStack() as stack:
        with open_transaction(db):
            first = stack.enter_context(Job(db, "ALTER TABLE t ADD c int DEFAULT 5"))
            first.await_lock_wait()
            second = stack.enter_context(Job(db, "ALTER TABLE t RENAME c TO d"))
            db.execute("UPDATE t SET k = 0 WHERE id = 1")
            db.execute("ALTER TABLE other DROP k")
            assert (first["state"], second["state"]) == ("running", "queued")
            assert second["depends_on"] == first.id
        assert first.outcome() == second.outcome() == "ALTER TABLE"
    assert scalar(db, "SELECT sum(d) FROM t") == 105


def test_a_segments_own_reader_is_waited_for(cluster3, db3):
    make_tables(db3, "t")
    with cluster3.connect(segment=1) as reader:
        reader.execute(f"BEGIN; SELECT FROM {scalar(db3, 'SELECT current_schema')}.t")
        with Job(db3, "ALTER TABLE t ADD c int") as job:
            wait_until(lambda: scalar(db3, "SELECT count(*) FROM damson._segment_processes()"
                                           " WHERE wait_event = 'virtualxid'"))
            assert scalar(db3, "SELECT count(*) FROM t") == 20
            reader.execute("COMMIT")
            assert job.outcome() == "ALTER TABLE"


@on_one_node
def test_jobs_that_wait_make_room_for_a_quick_one(db):
    names = [f"t{number}" for number in range(7)]
    make_tables(db, "quick", *names)
    with contextlib.ExitStack() as stack:
        with open_transaction(db, f"LOCK {', '.join(names)} IN ACCESS SHARE MODE"):
            jobs = [stack.enter_context(Job(db, f"ALTER TABLE {name} DROP k")) for name in names]
            db.execute("ALTER TABLE quick DROP k")
        assert {job.outcome() for job in jobs} == {"ALTER TABLE"}


@pytest.mark.slow
@on_one_node
def test_a_turn_that_makes_room_does_not_count_as_a_crash(db):
    names = [f"t{number}" for number in range(12)]
    make_tables(db, *names)
    turns = set()

    def have_had_many_turns():
        jobs = db.execute("SELECT id, turn_at, lost_turns FROM damson._jobs"
                          " WHERE ended_at IS NULL").fetchall()
        assert max(lost for _, _, lost in jobs) <= 1  # the present turn counts
        turns.update(job[:2] for job in jobs if job[1])
        return len(turns) > 2 * len(names)

    with contextlib.ExitStack() as stack:
        with open_transaction(db, f"LOCK {', '.join(names)} IN ACCESS SHARE MODE"):
            jobs = [stack.enter_context(Job(db, f"ALTER TABLE {name} DROP k")) for name in names]
            wait_until(have_had_many_turns)
        assert {job.outcome() for job in jobs} == {"ALTER TABLE"}


@on_one_node
def test_a_block_is_transactional_and_an_idle_change_is_no_job(twins):
    twins.execute("CREATE TABLE t (id int, k int) /*by id*/")
    twins.execute("CREATE INDEX i ON t (k)")
    before = scalar(twins.db, NEWEST)
    with twins.db.transaction(force_rollback=True):
        twins.db.execute("ALTER TABLE t ADD c int")
    notices = [], []
    for db, heard in zip([twins.db, twins.heap], notices):
        db.add_notice_handler(lambda got, to=heard: to.append((got.sqlstate, got.message_primary)))
    twins.execute("CREATE INDEX IF NOT EXISTS i ON t (id)")
    twins.execute("ALTER TABLE t ADD IF NOT EXISTS k int, DROP IF EXISTS c")
    assert scalar(twins.db, NEWEST) == before and columns(twins.db) == ["id", "k"]
    twins.execute("CREATE VIEW v AS SELECT k FROM t")
    twins.execute("ALTER TABLE t DROP k CASCADE, DROP IF EXISTS c, ALTER id SET NOT NULL")
    assert notices[0] == notices[1] and len(notices[0]) == 5


def test_cancelling_the_statement_cancels_the_job(db):
    make_tables(db, "t")
    with Job(db, "CREATE INDEX ON t (k)", "write only") as job:
        assert job.rest()
        job.session.cancel()
        assert "user request" in str(job.outcome())
        assert not job.rest() and job["state"] == "cancelled" and not job.control("resume")
    assert indexes(db) == []
    with open_transaction(db):
        for setting, state in [("statement_timeout", "57014"), ("lock_timeout", "55P03")]:
            with Job(db, "ALTER TABLE t DROP k", settings=f"SET {setting} = 200") as job:
                assert job.outcome().sqlstate == state and not job.rest()
    assert columns(db) == ["id", "k"]


@on_one_node
def test_a_job_outlives_its_session_and_obeys_orders(cluster, db):
    make_tables(db, "t")
    with contextlib.ExitStack() as stack:
        with open_transaction(db):
            job = stack.enter_context(Job(db, "ALTER TABLE t\n  ADD c int"))
            job.await_lock_wait()
            db.execute("SELECT pg_terminate_backend(%s)", [job.session.info.backend_pid])
            assert isinstance(job.outcome(), psycopg.OperationalError)
            db.execute(f"SELECT damson.set_job_priority({job.id}, 3)")
            assert job.control("pause") and job.rest()
        listed = damson("jobs", cluster.folder).stdout.splitlines()
        assert any(" paused " in line and "ALTER TABLE t ADD c int" in line for line in listed)
        assert job["priority"] == 3 and columns(db) == ["id", "k"]
        assert job.control("resume") and not job.rest()
    assert columns(db) == ["id", "k", "c"]
    with pytest.raises(psycopg.errors.UndefinedObject):
        db.execute("SELECT damson.cancel_job(-1)")


def test_nothing_else_changes_a_table_between_steps(db):
    make_tables(db, "t", "other")
    with Job(db, "CREATE INDEX i ON t (k)", "write only") as job:
        assert job.rest()
        for statement in ["ALTER TABLE t DROP k", "TRUNCATE t", "ALTER INDEX i RENAME TO j",
                          "DROP INDEX i", "REINDEX TABLE t"]:
            with pytest.raises(psycopg.errors.ObjectInUse, match=f"job {job.id}"):
                db.execute(f"SELECT 1; {statement}")
        db.execute("ANALYZE t; COMMENT ON TABLE t IS 'busy'; ALTER TABLE other ADD c int")
        with connect_like(db) as truncater:
            truncation = start(truncater, "TRUNCATE t")
            assert job.finish() == "CREATE INDEX"
            assert truncation.result().statusmessage == "TRUNCATE TABLE"
    with Job(db, "ALTER TABLE t ADD UNIQUE (id)", "write only") as job:
        assert job.rest()
        db.execute("DROP TABLE t")
        assert job.outcome().sqlstate == "42P01"


def test_a_job_has_its_submitters_rights_and_settings(db):
    with roles(db, "job_owner", "job_stranger"):
        db.execute("CREATE TABLE secret (id int); SET ROLE job_owner")
        make_tables(db, "t")
        db.execute("""
            CREATE FUNCTION peek() RETURNS bigint STABLE LANGUAGE sql RETURN (SELECT 1 FROM secret);
            CREATE FUNCTION climb() RETURNS text STABLE LANGUAGE sql
                RETURN set_config('role', 'none', false);
            SET my.tenant = 'seven'; SET TimeZone = 'Asia/Tokyo'""")
        for default in ["peek()", "climb()"]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                db.execute(f"ALTER TABLE t ADD c text DEFAULT {default}")
        db.execute("ALTER TABLE t ADD c text DEFAULT concat_ws(' ', current_user,"
                   " current_setting('my.tenant'), current_setting('TimeZone'))")
        assert text_rows(db, "SELECT DISTINCT c FROM t") == [("job_owner seven Asia/Tokyo",)]

        db.execute("RESET ROLE; GRANT job_owner TO job_stranger")
        with Job(db, "CREATE INDEX ON t (k)", "write only",
                 settings="SET ROLE job_stranger") as job:
            assert job.rest()
            db.execute("REVOKE job_owner FROM job_stranger; SET ROLE job_stranger")
            assert {row[0] for row in text_rows(db, "SELECT id FROM damson.ddl_jobs")} == {
                str(job.id)}
            for statement in [f"SELECT damson.cancel_job({job.id})", "ALTER TABLE t ADD d int",
                              "SELECT FROM damson._jobs", "SET damson._checked_table = 't'"]:
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    db.execute(statement)
            db.execute("RESET ROLE")
            assert job.finish().sqlstate == "42501"
        assert indexes(db) == []


@pytest.mark.slow
def test_the_history_is_bounded(db0):
    make_tables(db0, "t")
    for number in range(1010):
        db0.execute(f"ALTER TABLE t ALTER k SET DEFAULT {number}")
    assert scalar(db0, "SELECT count(*) FROM damson.ddl_jobs") == 1000


@pytest.mark.slow
@pytest.mark.parametrize("victim", ["damson job owner", "damson job"])
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_outlives_its_workers(faulty, accounts, victim, how):
    db = accounts.connect()
    holder = accounts.connect()
    holder.execute("BEGIN; LOCK account IN ROW EXCLUSIVE MODE")
    with Job(db, "CREATE INDEX ON account (balance)") as job:
        job.await_lock_wait()
        os.kill(scalar(db, "SELECT pid FROM pg_stat_activity WHERE backend_type = %s"
                           " AND state IS DISTINCT FROM 'idle'", [victim]), how)
        holder.close()
        if how == signal.SIGKILL:
            assert isinstance(job.outcome(), psycopg.OperationalError)
            faulty.start()
            job.db = accounts.connect()
        assert not job.rest() and job["state"] == "done"


@pytest.mark.slow
def test_a_step_that_keeps_crashing_the_server_is_given_up(private_cluster):
    cluster = private_cluster(0)
    db = cluster.connect()
    make_tables(db, "t")
    db.execute("CREATE FUNCTION stuck(k int) RETURNS int LANGUAGE plpgsql"
               " AS 'BEGIN PERFORM pg_sleep(600); RETURN k; END'")
    sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    crashes = 0
    with Job(db, "ALTER TABLE t ALTER k TYPE bigint USING stuck(k)") as job:
        while True:
            wait_until(lambda: scalar(job.db, sleepers) or job["state"] == "failed")
            if job["state"] == "failed":
                break
            crashes += 1
            assert crashes <= 5  # the first turn had finished a step
            cluster.kill()
            cluster.start()
            job.db = cluster.connect()
        assert crashes >= 4 and "cut off too often" in job["last_error"]
    assert text_rows(job.db, "SELECT sum(k), pg_typeof(min(k)) FROM t") == [("210", "integer")]


@pytest.mark.slow
@pytest.mark.parametrize("segment, state", [(None, "prepared"), (None, "committing"),
                                            (1, "preparing"), (1, "finishing")])
def test_a_step_that_dies_in_its_commit_happens_once(faulty, accounts, segment, state):
    with Job(accounts.connect(), "CREATE INDEX i ON account (balance)", "delete only") as job:
        assert job.rest()
        with Fault(faulty, segment, state) as fault:
            job.control("resume")
            fault.wait()
            faulty.kill(segment)
        faulty.start()
        job.db = accounts.connect()
        assert not job.rest()
        assert job["schema_states"] == ["delete only", "write only", "reorganization", "public"]
    assert text_rows(job.db, "SELECT * FROM damson.check()") == []
    assert scalar(job.db, "SELECT count(*) FROM account WHERE balance = 0") == 20


@pytest.mark.slow
def test_the_superusers_own_defaults_stay_out_of_a_job(private_cluster):
    cluster = private_cluster(0)
    db = cluster.connect()
    make_tables(db, "t")
    db.execute("CREATE ROLE visitor; ALTER TABLE t OWNER TO visitor")
    for setting in ["bytea_output = escape", "my.secret = 'kept'", "role = visitor",
                    "client_encoding = LATIN1"]:
        db.execute(f"ALTER ROLE CURRENT_USER SET {setting}")
    seen = ("concat_ws(' ', '\\x41'::bytea, nullif(current_setting('my.secret', true), ''),"
            " current_setting('role'))")
    db.execute(f"ALTER TABLE t ADD c text DEFAULT {seen}")
    assert scalar(db, "SELECT c FROM t") == scalar(db, f"SELECT {seen}")
    with pytest.raises(psycopg.errors.UndefinedColumn, match='"é"'):
        db.execute('ALTER TABLE t DROP "é"')


@pytest.mark.slow
def test_a_job_commits_as_durably_as_its_statement(private_cluster):
    db = private_cluster(0).connect()
    make_tables(db, "t")
    with Job(db, "ALTER TABLE t ALTER k TYPE bigint", "public",
             settings="SET synchronous_commit = on") as job:
        assert job.rest()
        db.execute("ALTER SYSTEM SET synchronous_commit = off")
        db.execute("ALTER SYSTEM SET synchronous_standby_names = absent")
        db.execute("SELECT pg_reload_conf()")
        wait_until(lambda: scalar(db, "SHOW synchronous_commit") == "off")
        db.execute("CHECKPOINT")  # the checkpointer announces the standby
        job.control("resume")
        wait_until(lambda: job["state"] == "done" or scalar(
            db, "SELECT count(*) FROM pg_stat_activity"
                " WHERE backend_type = 'damson job' AND wait_event = 'SyncRep'"))
        assert job["state"] == "running"
        db.execute("ALTER SYSTEM RESET synchronous_standby_names")
        db.execute("SELECT pg_reload_conf()")
        assert job.outcome() == "ALTER TABLE"


@on_one_node
def test_a_transaction_timeout_does_not_end_the_runner(cluster, db):
    if cluster.major_version() < 17:
        pytest.skip("needs PostgreSQL 17")
    make_tables(db, "t")
    db.execute("SET transaction_timeout = '1h'")
    db.execute("ALTER TABLE t ADD c text DEFAULT current_setting('transaction_timeout')")
    assert scalar(db, "SELECT c FROM t") == "0"


@pytest.mark.slow
def test_jobs_take_turns_when_workers_are_few(private_cluster):
    cluster = private_cluster(0)
    with cluster.connect() as db:
        db.execute("ALTER SYSTEM SET max_worker_processes = 6")
    cluster.stop()
    cluster.start()
    db = cluster.connect()
    make_tables(db, "quick", "t0", "t1", "t2")
    db.execute("SET statement_timeout = '20s'")
    with contextlib.ExitStack() as stack:
        with open_transaction(db, "LOCK t0, t1, t2 IN ACCESS SHARE MODE"):
            jobs = [stack.enter_context(Job(db, f"ALTER TABLE t{at} DROP k")) for at in range(3)]
            for job in jobs:
                wait_until(lambda: job["state"] == "running")
            db.execute("ALTER TABLE quick DROP k")
        assert {job.outcome() for job in jobs} == {"ALTER TABLE"}


@on_one_node
def test_a_jobs_row_may_move_during_a_step(db):
    make_tables(db, "t")
    db.execute("ALTER TABLE t ADD a int")
    with contextlib.ExitStack() as stack:
        with open_transaction(db, "LOCK t IN ACCESS SHARE MODE"):
            job = stack.enter_context(Job(db, "ALTER TABLE t ADD b int"))
            job.await_lock_wait()
            db.execute("VACUUM FULL damson._jobs, damson._job_orders")
        assert job.outcome() == "ALTER TABLE"
    assert (job["state"], job["error_count"]) == ("done", 0)
    assert columns(db) == ["id", "k", "a", "b"]


@on_one_node
def test_a_cancel_that_a_step_swallows_still_counts(db):
    make_tables(db, "t")
    db.execute("""CREATE FUNCTION deaf() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN
                  PERFORM pg_sleep(60); EXCEPTION WHEN query_canceled THEN RETURN 1; END $$""")
    with Job(db, "ALTER TABLE t ADD c int DEFAULT deaf()") as job:
        wait_until(lambda: scalar(db, "SELECT count(*) FROM pg_stat_activity"
                                      " WHERE wait_event = 'PgSleep'"))
        assert job.control("cancel") and not job.rest()
        assert job["state"] == "cancelled" and columns(db) == ["id", "k"]


@on_one_node
def test_a_submitter_that_loses_the_table_hears_what_became_of_it(db):
    """Only the submitter's settings can parse the statement."""
    statement = "ALTER TABLE t ALTER k TYPE bigint USING k + length('\\'')"
    settings = "SET ROLE job_member; SET standard_conforming_strings = off"
    with roles(db, "job_owner", "job_member"):
        make_tables(db, "t")
        db.execute("ALTER TABLE t OWNER TO job_owner")
        for state, outcome, total in [("write only", "failed", 210), ("public", "done", 230)]:
            db.execute("GRANT job_owner TO job_member")
            with Job(db, statement, state, settings=settings) as job:
                assert job.rest()
                db.execute("REVOKE job_owner FROM job_member")
                job.control("resume")
                wait_until(lambda: job["ended_at IS NOT NULL OR error_count > 1"])
                if job["error_count"] > 1:
                    db.execute("GRANT job_owner TO job_member")
                assert (job["state"], job["error_count"]) == (outcome, 1)
                assert (job.outcome() == "ALTER TABLE") == (outcome == "done")
            assert scalar(db, "SELECT sum(k) FROM t") == total


@pytest.mark.slow
def test_a_job_goes_on_in_a_database_that_was_closed_at_the_restart(private_cluster):
    cluster = private_cluster(0)
    admin = cluster.connect()
    admin.execute("CREATE DATABASE closed")
    db, holder = cluster.connect("closed"), cluster.connect("closed")
    db.execute("CREATE EXTENSION IF NOT EXISTS damson")
    make_tables(db, "t")
    holder.execute("BEGIN; LOCK t IN ACCESS SHARE MODE")
    with Job(db, "ALTER TABLE t ADD c int") as job:
        job.await_lock_wait()
        admin.execute("ALTER DATABASE closed ALLOW_CONNECTIONS false")
        cluster.kill()
        assert isinstance(job.outcome(), psycopg.OperationalError)
    cluster.start()
    with cluster.connect() as admin:
        make_tables(admin, "t")
        admin.execute("ALTER TABLE t ADD c int")  # by now the owner has tried every database
        admin.execute("ALTER DATABASE closed ALLOW_CONNECTIONS true")
    job.db = cluster.connect("closed")
    assert not job.rest() and job["state"] == "done"
