"""Waits between sessions. The numbers are the invariants of extension/txn/README.md."""

import concurrent.futures

import psycopg
import pytest
from psycopg import errors

from harness import scalar
from probes import Fault, start


def victims(sessions, statements):
    """Runs each session's statement and commits. Returns the positions of those that got 40P01."""
    futures = [start(db, f"{statement}; COMMIT") for db, statement in zip(sessions, statements)]
    failures = {at: future.result() for at, future in enumerate(futures)
                if isinstance(future.result(), psycopg.Error)}
    assert all(isinstance(error, errors.DeadlockDetected) for error in failures.values()), failures
    return list(failures)


def begin_each(accounts, statements):
    sessions = [accounts.connect() for _ in statements]
    for db, statement in zip(sessions, statements):
        db.execute(f"BEGIN; {statement}")
    return sessions


@pytest.mark.parametrize("places", [[(0, 0), (1, 0)], [(0, 0), (1, 0), (0, 1), (1, 1)]])
def test_the_youngest_of_a_cycle_is_its_only_victim(accounts, places):
    """Invariant 17."""
    updates = [accounts.add(segment, nth=nth) for segment, nth in places]
    sessions = begin_each(accounts, updates)
    assert victims(sessions, updates[1:] + updates[:1]) == [len(places) - 1]
    assert scalar(sessions[0], "SELECT sum(balance) FROM account") == 2 * (len(places) - 1)


def test_a_cycle_within_one_segment_has_one_victim_too(accounts):
    updates = [accounts.add(1), accounts.add(1, nth=1)]
    assert len(victims(begin_each(accounts, updates), updates[::-1])) == 1


def test_a_cycle_through_the_coordinator(accounts):
    steps = [accounts.add(1), "SELECT pg_advisory_xact_lock(1)"]
    assert victims(begin_each(accounts, steps), steps[::-1]) == [1]


def test_a_cycle_through_a_motion(accounts):
    """Invariant 16. Each INSERT's slice waits for a key on one segment, behind a Redistribute."""
    db = accounts.connect()
    db.execute("DROP TABLE IF EXISTS source; CREATE TABLE source (a int, b int) USING damson;"
               "INSERT INTO source SELECT i, i + 20 FROM generate_series(1, 5000) i;"
               "DELETE FROM account")
    keys = [ids[0] for ids in accounts.ids]
    sessions = begin_each(accounts, [f"INSERT INTO account VALUES ({key}, 0)" for key in keys])
    copies = [f"INSERT INTO account SELECT CASE a WHEN 1 THEN {key} ELSE b * {sign} END, 0 "
              "FROM source" for key, sign in zip(keys[::-1], [1, -1])]
    assert "Redistribute Motion" in str(db.execute(f"EXPLAIN {copies[0]}").fetchall())
    assert victims(sessions, copies) == [1]
    assert scalar(db, "SELECT count(*) FROM account") == 5001


def test_a_victim_can_go_on_from_a_savepoint(accounts):
    old, young = begin_each(accounts, [accounts.add(0), f"SAVEPOINT s; {accounts.add(1)}"])
    waiting = start(old, f"{accounts.add(1)}; COMMIT")
    with pytest.raises(errors.DeadlockDetected, match="waits on segment 0"):
        young.execute(accounts.add(0))
    young.execute(f"ROLLBACK TO s; {accounts.add(0)}; COMMIT")
    waiting.result()
    assert accounts.balances(young) == [2, 1]


def test_a_long_chain_of_waits_is_no_deadlock(accounts):
    """It also shows in damson.activity."""
    first, second, third = begin_each(accounts, [accounts.add(0), accounts.add(1), "SELECT 1"])
    pids = [db.info.backend_pid for db in (first, second, third)]
    futures = [start(second, f"{accounts.add(0)}; COMMIT"), start(third, accounts.add(1))]
    accounts.await_lock_wait(second, 0)
    accounts.await_lock_wait(third, 1)
    assert not concurrent.futures.wait(futures, timeout=1.5).done
    assert accounts.connect().execute(
        "SELECT pid, segment_id, blocked_by, query LIKE 'UPDATE%' FROM damson.activity "
        "WHERE blocked_by <> '{}' ORDER BY segment_id").fetchall() == [
            (pids[1], 0, [pids[0]], True), (pids[2], 1, [pids[1]], True)]
    first.execute("COMMIT")
    assert not any(isinstance(future.result(), psycopg.Error) for future in futures)


def test_the_transactions_view_follows_a_commit(accounts):
    db, observer = accounts.connect(), accounts.connect()
    pid = db.info.backend_pid

    def states():
        return observer.execute("SELECT segment_id, state, transaction_id IS NOT NULL, pid "
                                "FROM damson.transactions ORDER BY 1 NULLS FIRST").fetchall()

    db.execute(f"BEGIN; {accounts.add(0)}; {accounts.read(1)}")
    assert states() == [(None, "active", False, pid), (0, "writing", False, pid),
                        (1, "reading", False, pid)]
    with Fault(accounts.cluster, None, "prepared") as pause:
        commit = start(db, f"{accounts.add(1)}; COMMIT")
        pause.wait()
        assert states() == [(node, "prepared", True, pid) for node in (None, 0, 1)]
    commit.result()
    assert states() == []


def test_the_views_need_the_right_to_monitor(db):
    db.execute("BEGIN; SET LOCAL ROLE pg_monitor; TABLE damson.activity; TABLE damson.transactions")
    db.execute("SET LOCAL ROLE pg_signal_backend")
    with pytest.raises(errors.InsufficientPrivilege):
        db.execute("TABLE damson.activity")
    db.execute("ROLLBACK")
