"""Queries that are canceled, killed, starved or left half read."""

import contextlib
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from harness import running_cluster, scalar

ROWS = 100_000
# Far above what it takes, and far below what any of the long queries would.
PATIENCE_SECONDS = 6
MEGABYTE = 1 << 20

SETUP = f"""
    CREATE SCHEMA faults;
    CREATE TABLE t (a int, b int, note text) USING damson WITH (distributed_by = 'a');
    INSERT INTO t SELECT i, i % 100, md5(i::text) FROM generate_series(1, {ROWS}) i;
    ANALYZE t;
    CREATE FUNCTION slow(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(0.2); RETURN n; END'"""
ENDLESS_ROWS = "SELECT x.a, y.note FROM t x, t y"
LONG_QUERIES = {
    "cross join": "SELECT count(*) FROM t x, t y, t z WHERE x.b + y.b < z.b",
    "host call": "SELECT sum(slow(a)) FROM t",
    "host call above a Gather": "SELECT slow(a) FROM (SELECT x.a FROM t x, t y LIMIT 1e9) s",
    "sort": "SELECT x.a, y.a, z.a FROM t x, t y, t z ORDER BY x.b + y.b + z.b, 1 LIMIT 100000",
    "redistribution": """SELECT count(*) FROM (SELECT x.b + y.b AS n FROM t x, t y, t z) s
                         FULL JOIN t ON n = t.a""",
}


class Session:
    """A connection, with a view of its backends on all nodes."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.db = cluster.connect(
            options="-c search_path=faults -c damson.fallback=error -c statement_timeout=90s")
        self.check_works()
        self.coordinator = self.db.info.backend_pid
        self.segments = list(self._gang_backends())
        self.pids = [self.coordinator, *self.segments]
        self.descriptors = {pid: descriptors(pid) for pid in self.pids}

    def _gang_backends(self):
        for segment in range(self.cluster.segments):
            with self.cluster.connect(segment=segment) as node:
                yield scalar(node, "SELECT pid FROM pg_stat_activity WHERE application_name = %s",
                             [f"damson gang of {self.coordinator}"])

    def check_works(self):
        assert scalar(self.db, "SELECT count(*) FROM t x JOIN t y ON x.b + 1 = y.a") == ROWS

    def await_running(self):
        wait_until(lambda: all(threads(pid) > 1 for pid in self.pids))

    def await_rest(self, pids=None):
        """Until each backend has either ended or has only what it had before."""
        wait_until(lambda: all(threads(pid) <= 1 and descriptors(pid) <= self.descriptors[pid]
                               for pid in pids or self.pids))

    def await_end(self):
        wait_until(lambda: all(threads(pid) == 0 for pid in self.pids))

    def memory(self):
        return max(status(pid, "RssAnon") * 1024 for pid in self.pids)

    @contextlib.contextmanager
    def running(self, query):
        """The future of a query that has started on every node."""
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(self.db.execute, query)
            try:
                self.await_running()
                yield future
            finally:
                if not future.done():
                    self.db.cancel()


def status(pid, field):
    """0 once the process has ended."""
    with contextlib.suppress(OSError):
        fields = dict(line.split(":", 1) for line in
                      Path(f"/proc/{pid}/status").read_text().splitlines())
        return int(fields[field].split()[0]) if "RssAnon" in fields else 0
    return 0


def threads(pid):
    return status(pid, "Threads")


def descriptors(pid):
    """How many sockets, event descriptors and stripes it has open."""
    count = 0
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        for path in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                target = os.readlink(path)
                count += any(mark in target for mark in ("socket:", "[eventfd]", "/damson/"))
    return count


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def failure(future):
    error = future.exception(PATIENCE_SECONDS)
    assert isinstance(error, psycopg.Error)
    return error


@contextlib.contextmanager
def loaded(cluster):
    with cluster.connect(options="-c search_path=faults") as db:
        db.execute(SETUP)
    yield cluster
    cluster.start()
    with cluster.connect() as db:
        db.execute("DROP SCHEMA faults CASCADE")


@contextlib.contextmanager
def session_on(cluster):
    cluster.start()
    session = Session(cluster)
    with contextlib.closing(session.db):
        yield session
    session.await_end()
    cluster.assert_no_new_crash()


@pytest.fixture(scope="module", params=[0, 3], ids=["0seg", "3seg"])
def loaded_cluster(request):
    with loaded(request.getfixturevalue(f"cluster{request.param}")) as cluster:
        yield cluster


@pytest.fixture
def session(loaded_cluster):
    with session_on(loaded_cluster) as session:
        yield session


@pytest.fixture(scope="module")
def doomed_cluster():
    with running_cluster(2) as cluster, loaded(cluster):
        yield cluster


@pytest.fixture
def doomed(doomed_cluster):
    """A session on a cluster whose processes may be killed."""
    with session_on(doomed_cluster) as session:
        yield session


def stall_cursor(session, query=ENDLESS_ROWS):
    session.db.execute(f"BEGIN; DECLARE c CURSOR FOR {query}; FETCH 10 FROM c")
    session.await_running()


def fetch(db, what):
    return [row[0] for row in db.execute(f"FETCH {what}")]


def terminate(cluster, pid, segment=None):
    with cluster.connect(segment=segment) as admin:
        assert scalar(admin, "SELECT pg_terminate_backend(%s)", [pid])


def await_node(cluster, segment=None):
    def is_up():
        with contextlib.suppress(psycopg.OperationalError), cluster.connect(segment=segment):
            return True
    wait_until(is_up)


def test_a_cancel_or_a_timeout_ends_a_query_everywhere(session):
    for query in LONG_QUERIES.values():
        with session.running(query) as future:
            session.db.cancel()
            assert isinstance(failure(future), errors.QueryCanceled)
        session.await_rest()
        with pytest.raises(errors.QueryCanceled, match="statement timeout"):
            session.db.execute(f"SET statement_timeout = 150; {query}")
        session.await_rest()
        session.check_works()


def test_timeouts_at_any_moment_leave_nothing_behind(session):
    query = "SELECT x.note, y.note FROM t x, t y ORDER BY 1, 2"
    for milliseconds in [*range(1, 25), 100, 100, 100, 100, 100, 100]:
        with pytest.raises(errors.QueryCanceled):
            session.db.execute(f"SET statement_timeout = {milliseconds}; {query}")
    session.await_rest()
    assert session.memory() < 64 * MEGABYTE
    session.check_works()


@pytest.mark.parametrize("name", ["cross join", "host call"])
def test_a_terminated_session_ends_everywhere(session, name):
    with session.running(LONG_QUERIES[name]) as future:
        terminate(session.cluster, session.coordinator)
        assert "administrator command" in str(failure(future))
    session.await_end()


def test_a_terminated_session_ends_its_stalled_cursor(session):
    stall_cursor(session)
    terminate(session.cluster, session.coordinator)
    session.await_end()


@pytest.mark.parametrize("query", [LONG_QUERIES["cross join"], f"COPY ({ENDLESS_ROWS}) TO STDOUT"],
                         ids=["silent", "sending"])
def test_a_client_that_disconnects_ends_its_query(session, query):
    session.db.execute("SET client_connection_check_interval = 100")
    session.db.pgconn.send_query(query.encode())
    session.await_running()
    with socket.socket(fileno=os.dup(session.db.fileno())) as link:
        link.shutdown(socket.SHUT_RDWR)
    session.db.close()
    session.await_end()


@pytest.mark.parametrize("name", LONG_QUERIES)
def test_a_terminated_segment_backend_ends_the_query(doomed, name):
    with doomed.running(LONG_QUERIES[name]) as future:
        time.sleep(0.1)  # for the rows to flow
        terminate(doomed.cluster, doomed.segments[1], segment=1)
        assert "segment 1" in str(failure(future))
    doomed.await_rest()
    doomed.check_works()


@pytest.mark.parametrize("victim", ["backend", "postmaster", "all"])
def test_a_killed_segment_ends_the_query(doomed, victim):
    cluster = doomed.cluster
    with doomed.running(LONG_QUERIES["cross join"]) as future:
        if victim == "all":
            cluster.kill(0)
        else:
            os.kill(doomed.segments[0] if victim == "backend" else cluster.node(0)["pid"],
                    signal.SIGKILL)
        assert "segment 0" in str(failure(future))
    doomed.await_rest()
    cluster.start()
    await_node(cluster, 0)
    doomed.check_works()


def test_a_lost_segment_ends_a_stalled_cursor(doomed):
    stall_cursor(doomed, "SELECT a, repeat(note, 100) FROM t")
    terminate(doomed.cluster, doomed.segments[0], segment=0)
    doomed.await_rest(doomed.segments)
    with pytest.raises(psycopg.Error, match="segment 0"):
        doomed.db.execute("MOVE ALL FROM c")
    doomed.db.execute("ROLLBACK")
    doomed.await_rest()
    doomed.check_works()


@pytest.mark.parametrize("name", ["cross join", "host call"])
def test_a_killed_coordinator_backend_ends_the_query(doomed, name):
    with doomed.running(LONG_QUERIES[name]) as future:
        os.kill(doomed.coordinator, signal.SIGKILL)
        failure(future)
    doomed.await_end()
    await_node(doomed.cluster)


def test_an_error_on_one_segment_arrives_as_itself(session):
    session.db.execute("""
        CREATE OR REPLACE FUNCTION fussy(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            IF n = 777 THEN
                RAISE 'not %', n USING ERRCODE = 'P0777', DETAIL = 'why', HINT = 'how';
            END IF;
            RETURN n;
        END $$""")
    for _ in range(10):
        with pytest.raises(errors.DivisionByZero):
            session.db.execute("SELECT count(*) FROM t x FULL JOIN t y ON 1 / (x.a - 777) = y.b")
    with pytest.raises(psycopg.Error) as raised:
        session.db.execute("SELECT count(*) FROM t x FULL JOIN t y ON fussy(x.a) = y.b")
    report = raised.value.diag
    assert (report.sqlstate, report.message_primary, report.message_detail,
            report.message_hint) == ("P0777", "not 777", "why", "how")
    session.await_rest()
    session.check_works()


def check_memory_stayed_bounded(session):
    session.await_rest()
    assert max(status(pid, "VmHWM") - status(pid, "RssShmem") - status(pid, "RssFile")
               for pid in session.pids) * 1024 < 110 * MEGABYTE
    session.check_works()


@pytest.mark.parametrize("query", [
    f"{ENDLESS_ROWS} ORDER BY 2",
    f"SELECT count(*) FROM (SELECT DISTINCT * FROM ({ENDLESS_ROWS}) s) s",
    f"WITH s AS MATERIALIZED ({ENDLESS_ROWS}) SELECT count(*) FROM s x JOIN s y USING (a, note)",
], ids=["sort", "aggregate", "shared"])
def test_endless_rows_end_at_the_limit_on_files(session, query):
    with pytest.raises(errors.ConfigurationLimitExceeded):
        session.db.execute(
            f"SET damson.memory_limit = '32MB'; SET temp_file_limit = '8MB'; {query}")
    check_memory_stayed_bounded(session)


def test_what_cannot_spill_fails_clearly(session):
    with pytest.raises(errors.OutOfMemory) as raised:
        session.db.execute("SET damson.memory_limit = '32MB';"
                           "SELECT max(repeat(note, 10000)) FROM t")
    assert "32768 kB" in raised.value.diag.message_detail
    assert "damson.memory_limit" in raised.value.diag.message_hint
    check_memory_stayed_bounded(session)


def test_a_limit_stops_the_senders(session):
    session.db.execute("SET damson.threads = 1")  # none is idle, to hear that rows are unwanted
    endless = "SELECT x.a, y.b, z.note FROM t x, t y, t z"
    for query, count in [
            (f"{endless} LIMIT 5", 5), (f"{endless} LIMIT 0", 0),
            (f"{endless} LIMIT 5 OFFSET 200000", 5),
            (f"SELECT FROM ({endless} LIMIT 7) s JOIN t ON s.a = t.a", 7),
            (f"SELECT FROM ({endless}) s FULL JOIN t ON s.b = t.a LIMIT 3", 3),
            # Only one segment ever gets a row.
            (f"SELECT FROM ({endless}) s FULL JOIN t ON s.b / 1000 = t.a LIMIT 3", 3)]:
        assert session.db.execute(query).rowcount == count, query
        session.await_rest()


def test_a_stalled_reader_holds_bounded_memory(session):
    before = session.memory()
    stall_cursor(session)
    time.sleep(0.5)
    assert session.memory() < before + 32 * MEGABYTE
    assert len(fetch(session.db, "100000 FROM c")) == 100000
    session.db.execute("CLOSE c")
    session.await_rest()
    session.check_works()
    session.db.execute("COMMIT")


def test_copy_to_streams_in_bounded_memory(session):
    session.db.execute("SET damson.memory_limit = '64MB'")
    before = session.memory()
    statement = "COPY (SELECT x.a, repeat(x.note, 32) FROM t x, t y WHERE y.a <= 2) TO STDOUT"
    rows = most = 0
    with session.db.cursor().copy(statement) as copy:
        for rows, _ in enumerate(copy, 1):
            if rows % 20000 == 1:
                most = max(most, session.memory())
    assert rows == 2 * ROWS and most < before + 100 * MEGABYTE


def test_cursors_interleave_with_each_other_and_with_statements(session):
    db = session.db
    db.execute("BEGIN")
    for name in "pqr":
        db.execute(f"DECLARE {name} CURSOR FOR SELECT a, note FROM t ORDER BY a")
    for first in (1, 3001, 6001):
        for name in "pqr":
            assert fetch(db, f"3000 FROM {name}") == list(range(first, first + 3000))
        db.execute("INSERT INTO t VALUES (-1, 0, '')")
        db.execute("SAVEPOINT s")
        with pytest.raises(errors.DivisionByZero):
            db.execute("SELECT 1 / b FROM t")
        db.execute("ROLLBACK TO s")
    db.execute("CLOSE q")
    assert fetch(db, "ALL FROM p") == list(range(9001, ROWS + 1))
    db.execute("ROLLBACK")
    session.await_rest()
    session.check_works()


def test_held_and_scrolling_cursors(session):
    db = session.db
    db.execute("""BEGIN;
                  DECLARE held CURSOR WITH HOLD FOR SELECT a FROM t ORDER BY a;
                  DECLARE both_ways SCROLL CURSOR WITH HOLD FOR SELECT a FROM t ORDER BY a""")
    assert fetch(db, "3 FROM both_ways") == [1, 2, 3]
    assert fetch(db, "BACKWARD 2 FROM both_ways") == [2, 1]
    assert fetch(db, "2 FROM held") == [1, 2]
    db.execute("COMMIT")
    session.await_rest()
    assert fetch(db, "ALL FROM held") == list(range(3, ROWS + 1))
    assert fetch(db, "NEXT FROM both_ways") == [2]
    assert fetch(db, "LAST FROM both_ways") == [ROWS]


@pytest.mark.parametrize("ending", ["COMMIT", "ROLLBACK", "CLOSE ALL; COMMIT"])
def test_a_transaction_ends_its_open_cursor(session, ending):
    stall_cursor(session)
    session.db.execute(ending)
    session.await_rest()
    session.check_works()


@pytest.mark.parametrize("declaration", ["{}", "SAVEPOINT early; {}; RELEASE early"],
                         ids=["outside", "in a released savepoint"])
def test_a_cursor_outlives_the_savepoint_of_its_first_fetch(session, declaration):
    db = session.db
    db.execute("BEGIN; " + declaration.format("DECLARE c CURSOR FOR SELECT a, note FROM t"))
    db.execute("SAVEPOINT s; FETCH 10 FROM c")
    with pytest.raises(errors.DivisionByZero):
        db.execute("SELECT 1 / 0")
    db.execute("ROLLBACK TO s")
    assert db.execute("MOVE ALL FROM c").rowcount == ROWS - 10


def test_a_cursor_outlives_exception_blocks(session):
    session.db.execute(f"""DO $$
        DECLARE
            r record;
            n int := 0;
        BEGIN
            FOR r IN SELECT a, note FROM t LOOP
                n := n + 1;
                CONTINUE WHEN n % 10000 <> 0;
                BEGIN
                    IF n > 30000 THEN PERFORM sum(1 / b) FROM t; END IF;
                    RAISE division_by_zero;
                EXCEPTION WHEN division_by_zero THEN NULL;
                END;
            END LOOP;
            ASSERT n = {ROWS};
        END $$""")
    session.await_rest()


@pytest.mark.parametrize("rows", [2000, ROWS], ids=["sent", "sending"])
def test_a_cursor_that_lost_rows_raises_rather_than_ends_short(session, rows):
    """The statement in the block makes the cursor store its rows, which fails halfway."""
    db = session.db
    db.execute(f"""SET work_mem = 64; SET temp_file_limit = 0; BEGIN;
                   DECLARE c CURSOR FOR SELECT a, note FROM t WHERE a <= {rows};
                   FETCH 10 FROM c""")
    db.execute("""DO $$ BEGIN PERFORM count(*) FROM t;
                  EXCEPTION WHEN configuration_limit_exceeded THEN NULL; END $$""")
    if session.segments:
        with pytest.raises(errors.ObjectNotInPrerequisiteState):
            db.execute("MOVE ALL FROM c")
    else:
        assert db.execute("MOVE ALL FROM c").rowcount == rows - 10
    db.execute("ROLLBACK")
    session.await_rest()
    session.check_works()


def test_a_cursor_that_failed_in_an_exception_block_gives_way(session):
    session.db.execute("CREATE TEMPORARY SEQUENCE fetches; SET work_mem = 64")
    session.db.execute(f"""DO $$
        DECLARE
            c CURSOR FOR SELECT note, 1 / (2 - nextval('fetches')) FROM ({ENDLESS_ROWS}) s;
            r record;
        BEGIN
            OPEN c;
            FETCH c INTO r;
            BEGIN
                FETCH c INTO r;
                ASSERT false;
            EXCEPTION WHEN division_by_zero THEN NULL;
            END;
            ASSERT (SELECT count(*) FROM t) = {ROWS};
        END $$""")
    session.await_rest()


def test_a_function_queries_from_inside_a_query(session):
    db = session.db
    db.execute("SET damson.fallback = allow")
    for volatility in ("VOLATILE", "STABLE", "IMMUTABLE"):
        db.execute(f"""CREATE OR REPLACE FUNCTION up_to(n int) RETURNS bigint {volatility}
                       LANGUAGE sql AS 'SELECT count(*) FROM faults.t WHERE a <= n'""")
        query = "SELECT a, up_to(a) FROM t WHERE a % 10000 = 0 ORDER BY a"
        if volatility == "IMMUTABLE" and session.segments:
            with pytest.raises(errors.FeatureNotSupported, match="immutable"):
                db.execute(query)
        else:
            assert db.execute(query).fetchall() == [(a, a) for a in range(10000, ROWS + 1, 10000)]
        session.await_rest()


def test_an_immutable_function_never_reads_a_part_of_a_table(session):
    db = session.db
    db.execute("BEGIN")
    for name, storage in [("copied", "USING damson WITH (distribution = 'replicated')"),
                          ("spread", "USING damson"), ("plain", "USING heap")]:
        db.execute(f"""CREATE TABLE {name} {storage} AS SELECT generate_series(1, 10) n;
                       CREATE FUNCTION in_{name}(a int) RETURNS bigint IMMUTABLE LANGUAGE plpgsql
                           AS 'BEGIN RETURN (SELECT count(*) FROM {name} WHERE n > a); END'""")
        query = f"SELECT sum(in_{name}(a)) FROM t WHERE a <= 3"
        if name == "copied" or not session.segments:
            assert scalar(db, query) == 9 + 8 + 7
            continue
        with pytest.raises(errors.FeatureNotSupported, match=name), db.transaction():
            db.execute(query)


def test_many_sessions_with_any_number_of_threads(loaded_cluster):
    query = """SELECT y.b, count(*), sum(length(upper(x.note))) FROM t x JOIN t y ON x.b + 1 = y.a
               GROUP BY 1 ORDER BY 1"""

    def work(number):
        options = f"-c search_path=faults -c damson.threads={8 if number % 2 else 1}"
        with loaded_cluster.connect(options=options) as db:
            for _ in range(2):
                assert db.execute(f"{ENDLESS_ROWS} LIMIT 10").rowcount == 10
                assert db.execute(query).fetchall() == [(b, 1000, 32000) for b in range(100)]

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(work, range(12)))


@pytest.mark.parametrize("count", [1, 8])
def test_the_thread_setting_reaches_the_segments(session, count):
    session.db.execute(f"SET damson.threads = {count}")
    expected = count + (2 if session.segments else 1)  # the backend's own, and the interconnect's
    with session.running(LONG_QUERIES["cross join"]):
        wait_until(lambda: all(threads(pid) == expected for pid in session.pids))


def test_a_segment_answers_with_its_own_share(doomed_cluster):
    doomed_cluster.start()
    shares = []
    for segment in range(doomed_cluster.segments):
        with doomed_cluster.connect(segment=segment) as node:
            shares.append([a for a, in node.execute("SELECT a FROM faults.t")])
            assert scalar(node, "SELECT count(*) FROM faults.t") == len(shares[-1]) > 0
    assert sorted(sum(shares, [])) == list(range(1, ROWS + 1))
