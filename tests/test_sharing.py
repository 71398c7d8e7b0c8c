"""Queries share a node's cores and memory, and a trace shows what their workers did."""

import contextlib
import json
import os
import signal

import psycopg
import pytest

from harness import connect_like, running_cluster, scalar, text_rows
from probes import start, stopped, wait_until

ROWS = 400_000
ENDLESS = "SELECT count(*) FROM t a, t b WHERE a.k + b.k = -1"
# Holds some 20 MB.
HUNGRY = "SELECT count(*) FROM t a JOIN t b USING (s)"


def fill(db):
    db.execute("CREATE TABLE t USING damson AS"
               f" SELECT k, 'key ' || k AS s FROM generate_series(1, {ROWS}) k")


@pytest.fixture(scope="module")
def node():
    """The oldest query may claim three quarters of 64 MB, which leaves too little for HUNGRY."""
    with running_cluster(0) as cluster, cluster.connect() as db:
        fill(db)
        db.execute("ALTER SYSTEM SET damson.node_memory_limit = '64MB'")
        db.execute("SELECT pg_reload_conf()")
        wait_until(lambda: scalar(db, "SHOW damson.node_memory_limit") == "64MB")
        yield db
        wait_until(lambda: scalar(db, "SELECT count(*) FROM damson._tenants()") == 0)
        cluster.assert_no_new_crash()


def tenant(node, session, condition):
    return scalar(node, f"SELECT count(*) FROM damson._tenants() WHERE pid = %s AND {condition}",
                  [session.info.backend_pid]) > 0


@contextlib.contextmanager
def busy(node, query=ENDLESS, condition="running > 0"):
    """A session whose query runs until the block ends."""
    with connect_like(node) as session:
        running = start(session, query)
        try:
            wait_until(lambda: tenant(node, session, condition))
            yield session
        finally:
            session.cancel()
        assert isinstance(running.result(), psycopg.Error)


def test_a_query_waits_for_memory(node):
    with connect_like(node) as waiter:
        with busy(node, condition="leased_bytes > 0"):
            waiting = start(waiter, HUNGRY)
            wait_until(lambda: tenant(node, waiter, "waits_for_memory"))
            assert scalar(node, "SELECT sum(leased_bytes) FROM damson._tenants()") <= 64 << 20
            assert scalar(node, "SELECT sum(k) FROM t WHERE k < 4") == 6
            waiter.cancel()
            assert isinstance(waiting.result(), psycopg.errors.QueryCanceled)
            waiting = start(waiter, HUNGRY)
            wait_until(lambda: tenant(node, waiter, "waits_for_memory"))
        assert waiting.result().fetchone() == (ROWS,)


def test_an_open_cursor_is_not_waited_for(node):
    with connect_like(node) as holder, holder.transaction():
        holder.execute("DECLARE held CURSOR FOR SELECT a.k FROM t a JOIN t b USING (s)")
        holder.execute("FETCH held")
        assert tenant(node, holder, "leased_bytes > 0")
        assert scalar(holder, HUNGRY) == ROWS
        assert scalar(node, HUNGRY) == ROWS
        assert len(holder.execute("FETCH 10 FROM held").fetchall()) == 10


def test_a_terminated_session_gives_back_all(node):
    with busy(node) as session:
        pid = session.info.backend_pid
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: scalar(node, "SELECT count(*) FROM damson._tenants()") == 0)


def test_a_query_gets_past_those_that_hold_every_core(node):
    """Also at the lowest priority, and also if their process has been stopped."""
    query = "SELECT count(*) FROM t WHERE s LIKE '%7%7%'"
    expected = scalar(node, query)
    with connect_like(node) as meek, busy(node) as hog:
        meek.execute("SET damson.priority = 1")
        assert scalar(meek, query) == expected
        with stopped(hog.info.backend_pid):
            assert scalar(meek, query) == expected


def test_trace(db):
    fill(db)
    db.execute("SET damson.threads = 2")
    db.execute("SET damson.priority = 500")
    segments = scalar(db, "SELECT count(*) FROM damson.segments WHERE segment_id >= 0")
    query = "SELECT k % 7, count(*) FROM t GROUP BY 1"
    events = scalar(db, "SELECT damson.trace(%s)", [query])["traceEvents"]
    names = {(event["name"], event["pid"], event["tid"]): event["args"]["name"]
             for event in events if event["ph"] == "M"}
    spans = [event for event in events if event["ph"] == "X"]
    assert all(names["thread_name", span["pid"], span["tid"]] in ("worker 0", "worker 1")
               and span["ts"] >= 0 and span["dur"] >= 0 for span in spans)
    scans = [span for span in spans
             if span["cat"] == "morsel" and span["name"] == "Column Scan on t"]
    assert {names["process_name", span["pid"], 0] for span in scans} == (
        {f"segment {at}" for at in range(3)} if segments > 1 else {"coordinator"})
    assert len(scans) >= ROWS / 32768
    assert "HashAggregate" in {span["name"] for span in spans}

    assert "for the backend" in json.dumps(scalar(db, "SELECT damson.trace('DELETE FROM t')"))
    assert text_rows(db, "SELECT count(*) FROM t") == [("0",)]
    for statement, state in [("SELECT 1 / 0", "22012"), ("COMMIT", "0A000")]:
        with pytest.raises(psycopg.Error) as failure:
            db.execute("SELECT damson.trace(%s)", [statement])
        assert failure.value.sqlstate == state
