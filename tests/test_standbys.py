"""Standbys that lag, vanish and are promoted. The numbers are those of extension/txn/README.md."""

import contextlib
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from harness import damson, scalar
from jobs import Job
from probes import Accounts, Fault, faulty_cluster, prepared, start, stopped, wait_until
from servers import running_server, staged
from standbys import running_standby

pytestmark = pytest.mark.slow


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def accounts(stack):
    """On a cluster of this test's own."""
    cluster = stack.enter_context(faulty_cluster())
    yield Accounts(cluster, stack)
    cluster.assert_no_new_crash()


@pytest.fixture
def standby_of(accounts, stack):
    def make(segment, synchronous=True):
        standby = stack.enter_context(running_standby(accounts.cluster, segment))
        if segment is not None:
            standby.make_known()
        if synchronous:
            standby.make_synchronous()
        return standby

    return make


def files(folder, pattern):
    return {path.name: path.read_bytes() for path in Path(folder).glob(pattern)}


def assert_waits(future):
    with pytest.raises(TimeoutError):
        future.result(timeout=0.5)


def test_a_vacuum_with_nothing_to_truncate_waits_for_no_reader_on_a_standby(cluster0):
    stage = staged(cluster0)
    with running_server(stage, autovacuum="off") as primary, primary.connect() as db:
        db.execute("CREATE EXTENSION damson;"
                   "CREATE TABLE t USING damson AS SELECT generate_series(1, 5000) AS id")
        db.execute("VACUUM t")
        with running_server(stage, primary=primary.address(),
                            max_standby_streaming_delay=0) as standby, standby.connect() as reader:
            reader.execute("BEGIN; SELECT count(*) FROM t")
            db.execute("VACUUM t")
            end = scalar(db, "SELECT pg_switch_wal()")
            wait_until(lambda: standby.ask(f"SELECT pg_last_wal_replay_lsn() >= '{end}'"))
            assert scalar(reader, "SELECT count(*) FROM t") == 5000


def test_a_standby_follows_the_list_of_segments(private_cluster):
    cluster = private_cluster(1)
    with running_standby(cluster) as standby, cluster.connect() as db:
        standby.make_synchronous()
        db.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 100) a")
        damson("expand", cluster.folder, "--segments", 2)
        standby.stop()
        change = start(db, "SELECT damson._place_new_tables(1)")
        standby.await_waiter()
        standby.start()
        assert not isinstance(change.result(), psycopg.Error)
        standby.catch_up()
        assert files(standby.folder, "*.cluster") == files(standby.primary["data_dir"], "*.cluster")

        with standby.connect() as reader, standby.connect() as early:
            assert scalar(reader, "SELECT count(*) FROM damson.segments") == 2
            with pytest.raises(errors.FeatureNotSupported, match="on a standby"):
                reader.execute("SELECT count(*) FROM t")
            early.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
            db.execute("DELETE FROM t WHERE a > 90")
            cluster.kill()
            standby.promote()
            assert scalar(reader, "SELECT count(*) FROM t") == 90
            with pytest.raises(errors.SerializationFailure, match="promotion"):
                early.execute("SELECT count(*) FROM t")
            early.execute("ROLLBACK")


def test_phase_two_waits_for_the_coordinators_standby(accounts, standby_of):
    """Invariant 18: once the standby comes back, and once it is promoted without the decision."""
    cluster, standby = accounts.cluster, standby_of(None)

    def commit_without_standby():
        db = accounts.connect()
        db.execute(f"SET synchronous_commit = off; BEGIN; {accounts.add(0, 1)}")
        standby.stop()
        commit = start(db, "COMMIT")
        standby.await_waiter()
        db.cancel()
        assert commit.result().statusmessage == "COMMIT"
        assert prepared(cluster) == [1, 1]

    commit_without_standby()
    standby.start()
    assert accounts.balances(accounts.connect()) == [1, 1]

    commit_without_standby()
    cluster.kill()
    complaints = cluster.log().count("may lack the decision")
    cluster.start()
    wait_until(lambda: cluster.log().count("may lack the decision") > complaints)
    assert prepared(cluster) == [1, 1]
    standby.take_over()
    with standby.connect() as db:
        assert accounts.balances(db) == [1, 1]
    assert prepared(cluster) == [0, 0]


def test_a_promoted_coordinator_commits_what_was_decided_and_resumes_jobs(accounts, standby_of):
    cluster, standby, db = accounts.cluster, standby_of(None), accounts.connect()
    db.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 100) a")
    with Job(db, "CREATE UNIQUE INDEX i ON t (a)", "write only") as job:
        assert job.rest()
        with Fault(cluster, None, "committing") as pause:
            commit = start(accounts.connect(), accounts.add(0, 1))
            pause.wait()
            standby.stop()
            standby.take_over()
        commit.result()
        wait_until(lambda: prepared(cluster) == [0, 0])
        with standby.connect() as job.db:
            assert accounts.balances(job.db) == [1, 1]
            assert job.control("resume") and not job.rest() and job["state"] == "done"
            with pytest.raises(errors.UniqueViolation):
                job.db.execute("INSERT INTO t VALUES (7)")


def test_a_segment_answers_only_once_its_standby_has_the_record(accounts, standby_of):
    """Invariant 19, for a PREPARE and for a delegated commit."""
    standby, db = standby_of(1), accounts.connect()
    with accounts.cluster.connect(segment=1) as node:
        node.execute("ALTER SYSTEM SET synchronous_commit = off")
        node.execute("SELECT pg_reload_conf()")
        for writers in [(0, 1), (1,)]:
            db.execute(f"BEGIN; {accounts.add(*writers)}")
            standby.stop()
            commit = start(db, "COMMIT")
            node.execute("SELECT pg_cancel_backend(%s)", [standby.await_waiter()])
            assert_waits(commit)
            assert not any("committ" in state for state, in accounts.connect().execute(
                "SELECT state FROM damson._posts()"))
            standby.start()
            assert commit.result().statusmessage == "COMMIT"
    standby.stop()
    standby.take_over()
    assert accounts.balances(db) == [1, 2]


def test_a_decision_stays_until_a_segments_standby_has_committed(accounts, standby_of):
    """Invariant 20."""
    cluster, standby, db = accounts.cluster, standby_of(1), accounts.connect()
    db.execute("CREATE TABLE note (a int)")
    with Fault(cluster, None, "committing") as pause:
        commit = start(db, accounts.add(0, 1))
        pause.wait()
        standby.stop()
    with cluster.connect(segment=1) as node:
        node.execute("SELECT pg_terminate_backend(%s, 60000)", [standby.await_waiter()])
        assert not isinstance(commit.result(), psycopg.Error) and prepared(cluster) == [0, 0]
        rounds = set()
        while len(rounds) < 3:  # each new session sweeps up what the monitor has found settled
            with cluster.connect() as sweeper:
                sweeper.execute(f"{accounts.add(0, nth=1)}; INSERT INTO note VALUES (1)")
            rounds.update(node.execute("SELECT query_start FROM pg_stat_activity"
                                       " WHERE query LIKE 'SELECT damson._replicated%'"))
    standby.take_over()
    assert accounts.balances(db) == [1, 1]


def test_a_replaced_coordinator_is_shut_out(accounts, standby_of):
    """Invariant 21. It is still running, and holds a row lock."""
    cluster, standby, old = accounts.cluster, standby_of(None, False), accounts.connect()
    standby.catch_up()
    old.execute(f"BEGIN; {accounts.add(0, 1)}")
    standby.promote()
    with standby.connect() as new:
        new.execute(accounts.add(0, 1))
        with pytest.raises(errors.ConnectionFailure):
            old.execute("COMMIT")
        with Fault(cluster, 1, "prepared") as pause:
            commit = start(new, accounts.add(0, 1))
            pause.wait()
            cluster.kill()
            cluster.start()
            with pytest.raises(psycopg.OperationalError, match="coordinator has been replaced"):
                accounts.connect().execute(accounts.add(0, nth=1))
        assert not isinstance(commit.result(), psycopg.Error)
        assert accounts.balances(new) == [2, 2]


def test_a_replaced_segment_is_not_read(accounts, standby_of):
    """Invariant 22. Its old primary is still running."""
    cluster, standby, early = accounts.cluster, standby_of(1), accounts.connect()
    assert accounts.balances(early) == [0, 0]
    standby.promote()
    with cluster.connect(segment=1) as old, standby.connect() as new:
        old.execute("CHECKPOINT")  # a record that no standby confirms, so the monitor looks around
        wait_until(lambda: scalar(new, "SELECT count(*) FROM pg_stat_activity"
                                       " WHERE application_name = 'damson inquiry'"))
    accounts.connect().execute(accounts.add(1))
    with pytest.raises(errors.ConnectionFailure, match="has been replaced"):
        accounts.balances(early)
    assert accounts.balances(early) == [0, 1]

    standby.stop()
    with pytest.raises(errors.ConnectionFailure, match="has been replaced"):
        accounts.balances(accounts.connect())
    standby.start()

    def reads_successor():
        with contextlib.suppress(errors.ConnectionFailure):
            return accounts.balances(early) == [0, 1]

    wait_until(reads_successor)
    standby.stop()
    cluster.kill()
    cluster.start()
    with pytest.raises(errors.CannotConnectNow, match="standby does not answer"):
        accounts.balances(accounts.connect())


def test_a_delegated_commit_does_not_outlive_its_sequences_values(accounts):
    """Invariant 23. One session's record covers the values that the next ones draw."""
    cluster, first, second = accounts.cluster, accounts.connect(), accounts.connect()
    first.execute("CREATE TABLE t (id serial, k int) USING damson WITH (distributed_by = 'k')")
    second.execute("INSERT INTO t (k) VALUES (1)")  # its first use of the catalog may write WAL
    first.execute("SELECT setval('t_id_seq', 100)")
    writer = scalar(first, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'")
    os.kill(writer, signal.SIGSTOP)
    first.execute("BEGIN; SELECT nextval('t_id_seq')")
    used = scalar(second, "INSERT INTO t (k) VALUES (1) RETURNING id")
    cluster.kill()
    cluster.start()
    assert scalar(accounts.connect(), "SELECT nextval('t_id_seq')") > used


def test_a_rewound_primary_has_its_successors_files(private_cluster):
    """Both sides write stripes after they part, and the old one changes its cluster file."""
    cluster = private_cluster(0)
    load = "INSERT INTO t SELECT generate_series({0}, {0} + 99999)"
    with cluster.connect() as db:
        db.execute("ALTER SYSTEM SET wal_log_hints = on")
        db.execute("ALTER SYSTEM SET wal_keep_size = '128MB'")
    cluster.stop()
    cluster.start()
    with running_standby(cluster) as standby, standby.connect() as new:
        folder = Path(standby.primary["data_dir"])
        with cluster.connect() as old:
            old.execute(f"CREATE TABLE t (a int) USING damson; {load.format(0)}")
            standby.catch_up()
            assert scalar(new, "SELECT count(*) FROM t") == 100000
            standby.promote()
            old.execute(load.format(-500000))
            with running_server(staged(cluster)) as segment:
                for step in ["_enroll_segment", "_add_segment"]:
                    old.execute(f"SELECT damson.{step}(0, %s)", [segment.address()])
        cluster.kill()
        new.execute(f"{load.format(100000)}; CHECKPOINT")
        new.execute(load.format(200000))
        (folder / "postmaster.pid").unlink()
        standby.run("pg_rewind", "-D", folder, "--source-server", standby.url, "-R", "--no-sync")
        assert files(folder, "*.cluster") == files(standby.folder, "*.cluster")
        cluster.start()
        with cluster.connect() as rewound:
            new.execute("DELETE FROM t WHERE a < 100000")
            new.execute("VACUUM t")
            wait_until(lambda: rewound.execute("SELECT count(*), min(a), max(a) FROM t").fetchone()
                       == (200000, 100000, 299999))
            wait_until(lambda: files(folder, "damson/*/*") == files(standby.folder, "damson/*/*"))
            assert scalar(rewound, "SELECT count(*) FROM damson.segments") == 0


def test_a_node_that_recovers_from_a_crash_can_be_stopped(private_cluster):
    cluster = private_cluster(0)
    with contextlib.closing(cluster.connect()) as db:
        db.execute("CREATE TABLE t AS SELECT generate_series(1, 1000) a")
        os.kill(db.info.backend_pid, signal.SIGKILL)
    deadline = time.monotonic() + 60
    while not (startup := re.search(r"\[(\d+)\] LOG: +database system was inter", cluster.log())):
        assert time.monotonic() < deadline
        time.sleep(0.001)  # it must be caught before its redo begins
    with ThreadPoolExecutor() as pool:
        with contextlib.ExitStack() as pause:
            with contextlib.suppress(ProcessLookupError):
                pause.enter_context(stopped(int(startup[1])))
            stop = pool.submit(cluster.stop)
            wait_until(lambda: "shutdown request" in cluster.log())
        stop.result()
    assert not cluster.node()["up"]
    cluster.start()
    with cluster.connect() as db:
        assert scalar(db, "SELECT count(*) FROM t") == 1000
