"""One snapshot on all nodes. The numbers are the invariants of extension/txn/README.md."""

import psycopg
import pytest
from psycopg import errors

from harness import scalar
from probes import Fault, gang_pid, on_segments, prepared, start, stopped, wait_until

# Takes the coordinator's snapshot, and asks no segment.
BEGIN_OLD = "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"
KEEPER = "FROM pg_stat_activity WHERE backend_type = 'damson keeper'"


def test_a_reader_waits_for_a_commit_that_is_decided(accounts):
    """Invariant 9."""
    writer, reader = accounts.connect(), accounts.connect()
    with Fault(accounts.cluster, 1, "finishing") as pause:
        commit = start(writer, accounts.add(0, 1))
        pause.wait()
        assert scalar(reader, accounts.read(0)) == 1
        total = start(reader, "SELECT sum(balance) FROM account")
        accounts.await_lock_wait(reader, 1)
    assert total.result().fetchone() == (2,)
    commit.result()


def test_a_reader_does_not_wait_for_one_that_is_not(accounts):
    writer, reader = accounts.connect(), accounts.connect()
    with Fault(accounts.cluster, None, "prepared") as pause:
        commit = start(writer, accounts.add(0, 1))
        pause.wait()
        assert accounts.balances(reader) == [0, 0]
        reader.execute(BEGIN_OLD)
    commit.result()
    assert accounts.balances(reader) == [0, 0]


@pytest.mark.parametrize("subtransactions", [0, 1, 70])
def test_a_snapshot_outlasts_vacuum_on_segments_that_it_has_not_visited(accounts, subtransactions):
    """Invariants 10, 12 and 13. Above 64 subtransactions, a snapshot cannot list them."""
    writer, old, middle = accounts.connect(), accounts.connect(), accounts.connect()
    old.execute(BEGIN_OLD)
    writer.execute(f"BEGIN; {f'SAVEPOINT s; {accounts.add(1)}; RELEASE s;' * subtransactions}"
                   f"{accounts.add(0)}; COMMIT")
    middle.execute(BEGIN_OLD)
    writer.execute("DELETE FROM account; INSERT INTO account SELECT generate_series(1, 5000), 7")
    writer.execute("VACUUM (FREEZE) account")
    assert accounts.balances(old) == [0, 0]
    old.execute("COMMIT")
    writer.execute("VACUUM (FREEZE) account")
    assert accounts.balances(middle) == [1, subtransactions]
    assert scalar(middle, accounts.read(0)) == 1


def test_sealing_and_compaction_expose_nothing(accounts):
    """Invariant 13. The movers are local transactions, which the old snapshot does see."""
    writer, old = accounts.connect(), accounts.connect()
    summary = "SELECT count(*), sum(balance) FROM account"
    writer.execute("INSERT INTO account SELECT generate_series(101, 9000), 1")
    for first in range(10000, 16000, 500):
        writer.execute(f"INSERT INTO account SELECT generate_series({first}, {first + 499}), 2")
    before = writer.execute(summary).fetchone()
    stripes = "SELECT array_agg(stripe_id ORDER BY stripe_id) FROM damson._stripes"
    stripes_before = on_segments(accounts.cluster, stripes)

    old.execute(BEGIN_OLD)
    writer.execute("DELETE FROM account WHERE id > 100 AND id % 3 > 0")
    writer.execute("UPDATE account SET balance = 5 WHERE id % 30 = 0")
    writer.execute("INSERT INTO account SELECT generate_series(20000, 20900), 3")
    after = writer.execute(summary).fetchone()
    writer.execute("VACUUM account")
    assert on_segments(accounts.cluster, stripes) != stripes_before
    assert old.execute(summary).fetchone() == before
    assert scalar(old, "SELECT balance FROM account WHERE id = 10001") == 2
    assert writer.execute(summary).fetchone() == after


def test_a_statement_keeps_its_snapshot_and_loses_no_moved_row(accounts):
    """Invariants 10 and 13. The UPDATE has its snapshot, and has yet to ask any segment."""
    writer, other = accounts.connect(), accounts.connect()
    other.execute("INSERT INTO account SELECT generate_series(101, 1000), 0;"
                  "SELECT pg_advisory_lock(1)")
    other.execute("INSERT INTO account SELECT generate_series(1001, 1900), 0")
    update = start(writer, "UPDATE account SET balance = balance + 1 "
                           "WHERE (SELECT pg_advisory_xact_lock(1)::text = '')")
    accounts.await_lock_wait(writer)
    other.execute(f"INSERT INTO account VALUES (0, 0); {accounts.add(0, 1)}")
    other.execute("VACUUM account")
    other.execute("SELECT pg_advisory_unlock(1)")
    assert update.result().rowcount == 1820
    assert scalar(other, "SELECT sum(balance) FROM account") == 1822


def test_an_index_that_is_newer_than_a_snapshot_finds_its_rows(accounts):
    """The update is a HOT one, so a plain build would index only the new version."""
    writer, old = accounts.connect(), accounts.connect()
    writer.execute("INSERT INTO account SELECT i, i FROM generate_series(101, 20000) i")
    writer.execute("INSERT INTO account VALUES (0, -1); ANALYZE account")
    old.execute(BEGIN_OLD)
    writer.execute("UPDATE account SET balance = -2 WHERE id = 0")
    writer.execute("CREATE INDEX ON account (balance)")
    lookup = "SELECT id FROM account WHERE balance = {}"
    assert "Index Scan" in str(writer.execute(f"EXPLAIN {lookup.format(-2)}").fetchall())
    assert old.execute(lookup.format(-1)).fetchall() == [(0,)]
    assert old.execute(lookup.format(-2)).fetchall() == []


def test_an_exported_snapshot_and_a_heap_table_agree_with_the_segments(accounts):
    writer, old, importer = accounts.connect(), accounts.connect(), accounts.connect()
    writer.execute("DROP TABLE IF EXISTS note; CREATE TABLE note (a int)")
    old.execute(BEGIN_OLD)
    name = scalar(old, "SELECT pg_export_snapshot()")
    writer.execute(f"{accounts.add(0, 1)}; INSERT INTO note VALUES (1)")
    importer.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '{name}'")
    assert accounts.balances(importer) == [0, 0]
    assert scalar(importer, "SELECT count(*) FROM note") == 0
    with pytest.raises(errors.SerializationFailure):
        importer.execute(accounts.add(1))


def test_a_writer_waits_for_the_delegated_commit_that_it_built_on(accounts):
    """Invariant 11. The row lock is free, but the first writer has not finished."""
    first, second, reader = accounts.connect(), accounts.connect(), accounts.connect()
    with Fault(accounts.cluster, None, "delegated") as pause:
        commit = start(first, accounts.add(1))
        pause.wait()
        update = start(second, f"BEGIN; {accounts.add(1)}")
        accounts.await_lock_wait(second)
        assert accounts.balances(reader) == [0, 0]
    commit.result(), update.result()
    assert accounts.balances(second) == [0, 2]


def test_a_delegated_commit_that_was_given_up_cannot_appear_later(accounts):
    """Invariants 7 and 15. The COMMIT lies unread in the socket of a process that is stopped."""
    cluster, writer, reader = accounts.cluster, accounts.connect(), accounts.connect()
    writer.execute(f"BEGIN; {accounts.add(1)}")
    state = "SELECT array_agg(state) FROM damson._posts() WHERE pid = %s"
    with stopped(gang_pid(cluster, writer, 1)):
        pid = writer.info.backend_pid
        commit = start(writer, "COMMIT")
        wait_until(lambda: scalar(reader, state, [pid]) == ["delegating"])
        reader.execute("SELECT pg_terminate_backend(%s, 60000)", [pid])
        assert isinstance(commit.result(), psycopg.Error) and writer.closed
        assert accounts.balances(reader) == [0, 0]
    reader.execute(accounts.add(1))
    assert accounts.balances(reader) == [0, 1]
    assert "lost touch with the segment" in cluster.log()


def test_the_horizon_is_held_only_while_a_snapshot_needs_it(accounts):
    """Invariant 12. An idle transaction at READ COMMITTED has none."""
    writer, old, idle = accounts.connect(), accounts.connect(), accounts.connect()
    held = f"SELECT count(backend_xmin) {KEEPER} OR application_name LIKE 'damson gang%'"
    old.execute(BEGIN_OLD)
    idle.execute("BEGIN; SELECT count(*) FROM account")
    writer.execute(accounts.add(0, 1))
    assert on_segments(accounts.cluster, held) == [1, 1]
    old.execute("COMMIT")
    wait_until(lambda: on_segments(accounts.cluster, held) == [0, 0])


@pytest.mark.parametrize("loss", ["restart", "keeper"])
def test_a_segment_that_has_forgotten_refuses_old_snapshots(accounts, loss):
    """Invariant 14."""
    cluster = accounts.cluster
    writer, too_old, recent = accounts.connect(), accounts.connect(), accounts.connect()
    too_old.execute(BEGIN_OLD)
    writer.execute(accounts.add(0, 1))
    recent.execute(BEGIN_OLD)
    if loss == "restart":
        cluster.kill(1)
        cluster.start()
    else:
        with cluster.connect(segment=1) as node:
            node.execute(f"SELECT pg_terminate_backend(pid, 60000) {KEEPER}")
    accounts.connect().execute(accounts.add(0, 1))
    assert accounts.balances(recent) == [1, 1]
    assert scalar(too_old, accounts.read(0)) == 0
    with pytest.raises(errors.SerializationFailure, match="segment 1"):
        too_old.execute(accounts.read(1))


def test_what_was_prepared_before_a_restart_is_still_waited_for(accounts):
    """Invariants 9 and 14."""
    cluster, writer, reader = accounts.cluster, accounts.connect(), accounts.connect()
    with Fault(cluster, None, "committing") as pause:
        commit = start(writer, accounts.add(0, 1))
        pause.wait()
        cluster.kill(1)
        cluster.start()
        balance = start(reader, accounts.read(1))
        accounts.await_lock_wait(reader, 1)
        assert prepared(cluster) == [1, 1]
    assert balance.result().fetchone() == (1,)
    commit.result()


def test_a_restart_of_the_coordinator_hides_no_commit(accounts):
    """Invariant 6. The xids of delegated commits need not reach its WAL, and are used again."""
    db = accounts.connect()
    db.execute(f"DO $$ BEGIN FOR i IN 1..20 LOOP {accounts.add(1)}; COMMIT; END LOOP; END $$")
    accounts.cluster.kill()
    accounts.cluster.start()
    assert accounts.balances(accounts.connect()) == [0, 20]


@pytest.mark.slow
def test_a_snapshot_that_hides_many_commits_reaches_no_parallel_worker(private_cluster):
    """A worker has room for as many xids as its server has processes."""
    cluster = private_cluster(1)
    force = "force_parallel_mode" if cluster.major_version() < 16 else "debug_parallel_query"
    with cluster.connect() as writer, cluster.connect() as reader:
        writer.execute(f"""
            CREATE TABLE t (id int) USING damson;
            INSERT INTO t VALUES (0);
            CREATE FUNCTION on_segment(id int) RETURNS bool IMMUTABLE LANGUAGE plpgsql
            SET {force} = on AS $$ BEGIN
                PERFORM FROM pg_am WHERE oid > id;
                RETURN FOUND AND current_setting('damson.gang_connection')::bool;
            END $$""")
        reader.execute("BEGIN; DECLARE old CURSOR FOR SELECT id FROM t WHERE on_segment(id)")
        writer.execute("DO $$ BEGIN FOR i IN 1..3000 LOOP INSERT INTO t VALUES (i); COMMIT; "
                       "END LOOP; END $$")
        assert reader.execute("FETCH ALL old").fetchall() == [(0,)]
    cluster.assert_no_new_crash()


def test_a_full_map_refuses_only_the_snapshots_that_need_it(accounts):
    """Invariant 14. The map has 256 entries here. `long` keeps every snapshot's xmin low."""
    writer, early, late, long = (accounts.connect() for _ in range(4))
    long.execute("BEGIN; SELECT pg_current_xact_id()")
    early.execute(f"{BEGIN_OLD}; {accounts.read(1)}")
    late.execute(BEGIN_OLD)
    writer.execute(f"DO $$ BEGIN FOR i IN 1..300 LOOP {accounts.add(1)}; COMMIT; END LOOP; END $$")
    writer.execute("VACUUM account")
    assert accounts.balances(writer) == [0, 300]
    assert accounts.balances(early) == [0, 0]
    with pytest.raises(errors.SerializationFailure, match="too old"):
        accounts.balances(late)
