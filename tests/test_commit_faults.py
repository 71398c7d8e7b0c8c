"""A fault in each state of a commit. The numbers are the invariants of extension/txn/README.md."""

import os
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from harness import scalar
from probes import (PREPARED_SLOTS, Fault, cut_gang, gang_pid, on_segments, prepared, start,
                    stopped, wait_until)
from soak import soak

FAULTS = ["error", "disconnect", "kill segment", "kill coordinator"]
# For each fault in turn: Committed, Aborted or Either. No error can arise where there is a dash.
OUTCOMES = {
    (2, "coordinator", "preparing"): "AAAA",
    (2, "segment", "preparing"): "AAAA",
    (2, "segment", "prepared"): "-AAA",
    (2, "coordinator", "prepared"): "ACCA",
    (2, "coordinator", "committing"): "-CCC",
    (2, "segment", "finishing"): "CCCC",
    (2, "segment", "finished"): "-CCC",
    (1, "coordinator", "delegating"): "AAAA",
    (1, "segment", "committing"): "AEAE",
    (1, "segment", "committed"): "-CCC",
    (1, "coordinator", "delegated"): "CCCC",
}
CASES = [pytest.param(*place, fault, outcome, id=f"{place[0]}pc-{place[1]}-{place[2]}-{fault}")
         for place, outcomes in OUTCOMES.items()
         for fault, outcome in zip(FAULTS, outcomes) if outcome != "-"]


def commit_under_fault(cluster, db, node, state, fault):
    """Returns COMMIT's cursor or error. Segment 1 is the one that suffers."""
    is_direct = fault == "error" or (fault == "disconnect" and node == "segment")
    place = 1 if node == "segment" else None
    with Fault(cluster, place, state, fault if is_direct else "pause") as point:
        commit = start(db, "COMMIT")
        point.wait()
        if fault.startswith("kill"):
            cluster.kill(1 if fault == "kill segment" else None)
        elif not is_direct:
            cut_gang(cluster, db, 1)
    return commit.result()


@pytest.mark.parametrize("phases, node, state, fault, outcome", CASES)
def test_a_commit_is_all_or_nothing(accounts, phases, node, state, fault, outcome):
    """Invariants 1 to 7."""
    cluster, db = accounts.cluster, accounts.connect()
    db.execute(f"BEGIN; {accounts.add(0, 1) if phases == 2 else accounts.add(1)}")
    answer = commit_under_fault(cluster, db, node, state, fault)
    cluster.start()

    balances = accounts.balances(accounts.connect())
    committed, aborted = [phases - 1, 1], [0, 0]
    assert balances in {"C": [committed], "A": [aborted], "E": [committed, aborted]}[outcome]
    if not isinstance(answer, psycopg.Error):
        assert balances == committed
    elif not db.closed:
        assert balances == aborted
    else:
        assert fault == "kill coordinator" or phases == 1
    wait_until(lambda: prepared(cluster) == [0, 0])
    assert on_segments(cluster, "SELECT sum(balance) FROM account") == balances
    if not db.closed:
        db.execute(accounts.add(0, 1))


@pytest.mark.parametrize("fault", FAULTS[1:])
def test_a_rollback_that_is_cut_short_is_finished(accounts, fault):
    """Segment 0 fails to prepare, and segment 1 has prepared."""
    cluster, db = accounts.cluster, accounts.connect()
    db.execute(f"BEGIN; {accounts.add(0, 1)}")
    with Fault(cluster, 0, "preparing", "error"):
        assert isinstance(commit_under_fault(cluster, db, "coordinator", "rolling back", fault),
                          psycopg.Error)
    cluster.start()
    wait_until(lambda: prepared(cluster) == [0, 0])
    assert accounts.balances(accounts.connect()) == [0, 0]


def test_the_installed_library_has_no_fault_points():
    faulty = Path(os.environ["DAMSON_FAULTS"])
    assert b"fault reached" in faulty.read_bytes()
    assert b"fault reached" not in (faulty.parent.parent / faulty.name).read_bytes()


def test_only_what_must_be_is_prepared(accounts):
    """Invariant 1."""
    db = accounts.connect()
    db.execute("DROP TABLE IF EXISTS note; CREATE TABLE note (a int)")
    with Fault(accounts.cluster, 1, "preparing", "error"):
        db.execute("SELECT count(*) FROM account; INSERT INTO note VALUES (1)")
        db.execute(f"{accounts.read(0)}; {accounts.add(1)}")
        db.execute(f"UPDATE account SET balance = 2 WHERE id + 0 = {accounts.ids[1][0]}")
        with pytest.raises(errors.DiskFull):
            db.execute(f"{accounts.add(1)}; INSERT INTO note VALUES (2)")
    assert accounts.balances(db) == [0, 2]
    assert scalar(db, "SELECT count(*) FROM note") == 1


def test_a_delegated_commit_keeps_exit_on_error(accounts):
    db = accounts.connect()
    for value in ("on", "off"):
        db.execute(f"SET exit_on_error = {value}")
        db.execute(accounts.add(0))
        assert scalar(db, "SHOW exit_on_error") == value


def test_recovery_leaves_a_running_commit_alone(accounts):
    """Invariant 4. One resolver's pass meets a transaction in doubt, and one yet to decide."""
    cluster, slow, other = accounts.cluster, accounts.connect(), accounts.connect()
    with Fault(cluster, None, "prepared") as pause:
        commit = start(slow, accounts.add(0, 1))
        pause.wait()
        with Fault(cluster, 1, "finishing", "error"):
            other.execute(accounts.add(0, 1, nth=1))
        wait_until(lambda: prepared(cluster) == [1, 1])
    assert not isinstance(commit.result(), psycopg.Error)
    assert scalar(other, "SELECT sum(balance) FROM account") == 4


def test_recovery_needs_no_session_and_works_in_any_database(accounts):
    cluster = accounts.cluster
    with cluster.database() as name:
        with Fault(cluster, None, "committing") as pause:
            db = cluster.connect(name)
            commit = start(db, "CREATE TABLE t USING damson AS SELECT generate_series(1, 9) a")
            pause.wait()
            cluster.kill_all()
        commit.result()
        cluster.start()
        wait_until(lambda: prepared(cluster) == [0, 0])
        assert sum(on_segments(cluster, "SELECT count(*) FROM t", dbname=name)) == 9


def test_decision_rows_do_not_pile_up(accounts):
    """Invariant 5. Each session leaves its last row behind."""

    def rows_after_a_session():
        with accounts.cluster.connect() as db:
            for _ in range(3):
                db.execute(accounts.add(0, 1))
            return scalar(db, "SELECT count(*) FROM damson._decisions")

    for _ in range(8):
        rows_after_a_session()
    wait_until(lambda: rows_after_a_session() <= 4)


def test_running_out_of_prepared_slots_is_a_clean_abort(accounts):
    db = accounts.connect()
    with accounts.cluster.connect(segment=1) as node:
        for slot in range(PREPARED_SLOTS):
            node.execute(f"BEGIN; PREPARE TRANSACTION 'other {slot}'")
        try:
            with pytest.raises(errors.OutOfMemory, match="prepared transactions") as caught:
                db.execute(accounts.add(0, 1))
            wait_until(lambda: prepared(accounts.cluster) == [0, PREPARED_SLOTS])
        finally:
            for slot in range(PREPARED_SLOTS):
                node.execute(f"ROLLBACK PREPARED 'other {slot}'")
    assert "max_prepared_transactions" in caught.value.diag.message_hint
    assert "segment 1" in caught.value.diag.context
    db.execute(accounts.add(0, 1))
    assert accounts.balances(db) == [1, 1]


def test_a_hung_segment_holds_up_only_those_who_need_it(accounts):
    cluster, stuck, free = accounts.cluster, accounts.connect(), accounts.connect()
    stuck.execute(f"BEGIN; {accounts.add(0, 1)}")
    with stopped(gang_pid(cluster, stuck, 1), cluster.node(1)["pid"]):
        commit = start(stuck, "COMMIT")
        with cluster.connect(segment=0) as node:
            wait_until(lambda: scalar(node, "SELECT count(*) FROM pg_prepared_xacts"))
        free.execute(accounts.add(0, nth=1))
        assert scalar(free, accounts.read(0)) == 0
        stuck.cancel()
        assert isinstance(commit.result(), errors.QueryCanceled)
        free.execute(accounts.add(0))
    assert accounts.balances(free) == [1, 0]


def test_cancelling_a_delegated_commit_that_hangs_ends_the_session(accounts):
    """Invariant 7."""
    db = accounts.connect()
    with Fault(accounts.cluster, 1, "committed") as pause:
        commit = start(db, accounts.add(1))
        pause.wait()
        db.cancel()
        assert "may or may not have committed" in str(commit.result()) and db.closed
    assert accounts.balances(accounts.connect()) == [0, 1]


def test_a_writer_that_was_lost_before_a_delegated_commit_is_a_plain_error(accounts):
    db = accounts.connect()
    db.execute(f"BEGIN; {accounts.add(1)}")
    cut_gang(accounts.cluster, db, 1)
    with pytest.raises(errors.ConnectionFailure, match="segment 1"):
        db.execute("COMMIT")
    assert accounts.balances(db) == [0, 0]


def test_a_commit_does_not_wait_for_ever_in_phase_two(accounts):
    """Invariant 3. The session's backend on the segment has the command, so recovery competes."""
    db, observer, warnings = accounts.connect(), accounts.connect(), []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    with Fault(accounts.cluster, 1, "finishing"):
        db.execute(accounts.add(0, 1))
        assert warnings == ["segment 1 has not confirmed the commit"]
        assert accounts.balances(observer) == [1, 1]
    assert accounts.balances(db) == [1, 1]


def test_a_segment_that_is_down_is_named(accounts):
    db = accounts.connect()
    accounts.cluster.kill(1)
    with pytest.raises(errors.ConnectionFailure, match="could not connect to segment 1"):
        accounts.balances(db)
    db.execute(accounts.add(0))
    accounts.cluster.start()
    assert accounts.balances(db) == [1, 0]


def test_a_short_soak(faulty):
    faulty.start()
    with faulty.connect() as db:
        db.execute("DROP TABLE IF EXISTS account")
    assert soak(faulty, kills=3).faults == []
