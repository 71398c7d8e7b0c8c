"""Transactions across segments. The numbers are the invariants of extension/txn/README.md."""

import random

import pytest
from psycopg import errors

from harness import connect_like, scalar
from probes import cut_gang, gang_pid, on_segments, prepared, start, stopped, wait_until

INSERT = "INSERT INTO t SELECT generate_series(1, {})"
# Fails on one segment only, where the default is worked out as the statement is replayed.
FAIL_ON_SEGMENT = """
CREATE FUNCTION only_here(port int) RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN
    IF inet_server_port() = port THEN
        RAISE 'not here' USING ERRCODE = '22012', DETAIL = 'a detail', HINT = 'a hint';
    END IF;
    RETURN 1;
END $$"""


def stored_rows(cluster, db):
    schema = scalar(db, "SELECT current_schema")
    return sum(on_segments(cluster, f"SELECT count(*) FROM {schema}.t"))


@pytest.fixture
def table(db3):
    db3.execute("CREATE TABLE t (a int) USING damson")
    return db3


def test_commit_and_rollback(cluster3, table):
    table.execute(f"BEGIN; {INSERT.format(100)}")
    assert stored_rows(cluster3, table) == 0
    table.execute("ROLLBACK")
    table.execute(f"BEGIN; {INSERT.format(30)}; COMMIT")
    assert stored_rows(cluster3, table) == 30
    assert prepared(cluster3) == [0, 0, 0]


@pytest.mark.parametrize("seed", range(3))
def test_random_savepoints_match_a_heap_table(cluster3, table, seed):
    """Single rows touch one segment, so the others join late and at other depths."""
    choose = random.Random(seed)
    table.execute("CREATE TABLE h (a int)")
    table.execute("BEGIN")
    depth = 0
    for _ in range(150):
        step = choose.choice(["write", "write", "save", "save", "release", "back", "fail"])
        if step == "write":
            first, count = choose.randrange(99), choose.choice([1, 1, 7])
            rows = f"SELECT generate_series({first}, 99) LIMIT {count}"
            table.execute(f"INSERT INTO t {rows}; INSERT INTO h {rows}")
        elif step == "save" or depth == 0:
            depth += 1
            table.execute(f"SAVEPOINT s{depth}")
        elif step == "release":
            depth = choose.randrange(depth)
            table.execute(f"RELEASE s{depth + 1}")
        else:
            if step == "fail":
                with pytest.raises(errors.DivisionByZero):
                    table.execute("INSERT INTO t SELECT 1 / (9 - i) FROM generate_series(1, 9) i")
            depth = choose.randint(max(1, depth - 1), depth)
            table.execute(f"ROLLBACK TO s{depth}")
    table.execute("COMMIT")
    assert stored_rows(cluster3, table) == scalar(table, "SELECT count(*) FROM h")


def test_exception_blocks_and_procedures(cluster3, table):
    table.execute("""DO $$ BEGIN
        FOR i IN 1..12 LOOP
            BEGIN
                INSERT INTO t VALUES (i);
                IF i % 3 = 0 THEN RAISE 'undo'; END IF;
            EXCEPTION WHEN raise_exception THEN END;
            IF i = 4 THEN ROLLBACK; ELSIF i = 8 THEN COMMIT; END IF;
        END LOOP;
    END $$""")
    assert stored_rows(cluster3, table) == len([5, 7, 8, 10, 11])


def test_a_segments_error_arrives_whole_and_can_be_rolled_back(cluster3, table):
    port = scalar(table, "SELECT port FROM damson.segments WHERE segment_id = 1")
    table.execute(f"{FAIL_ON_SEGMENT}; CREATE TABLE h ()")
    table.execute(f"BEGIN; {INSERT.format(20)}; SAVEPOINT s")
    with pytest.raises(errors.DivisionByZero) as caught:
        table.execute(f"ALTER TABLE h ADD a int DEFAULT only_here({port})")
    report = caught.value.diag
    assert (report.message_primary, report.message_detail, report.message_hint) == (
        "not here", "a detail", "a hint")
    assert "on segment 1" in report.context
    table.execute("ROLLBACK TO s")
    table.execute("ALTER TABLE h ADD a int; COMMIT")
    assert stored_rows(cluster3, table) == 20


def test_a_cancel_stops_the_segments(cluster3, table):
    table.execute("""CREATE TABLE h ();
        CREATE FUNCTION slow() RETURNS int STABLE LANGUAGE sql AS
            'SELECT 1 FROM pg_sleep(600 * (NOT EXISTS (TABLE damson.segments))::int)'""")
    sleepers = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    table.execute(f"BEGIN; {INSERT.format(20)}; SAVEPOINT s")
    change = start(table, "ALTER TABLE h ADD a int DEFAULT slow()")
    wait_until(lambda: on_segments(cluster3, sleepers) == [1, 1, 1])
    table.cancel()
    assert isinstance(change.result(), errors.QueryCanceled)
    assert on_segments(cluster3, sleepers) == [0, 0, 0]
    table.execute("ROLLBACK TO s")
    table.execute("COMMIT")
    assert stored_rows(cluster3, table) == 20


def test_a_hung_segment_does_not_hold_up_an_abort(cluster3, table):
    with stopped(gang_pid(cluster3, table, 1), cluster3.node(1)["pid"]):
        with pytest.raises(errors.QueryCanceled):
            table.execute(f"SET statement_timeout = 200; {INSERT.format(20)}")
    table.execute(INSERT.format(30))
    assert stored_rows(cluster3, table) == 30


def test_a_writer_that_is_lost_aborts_the_commit(cluster3, table):
    """Invariant 1."""
    table.execute(f"BEGIN; {INSERT.format(20)}")
    cut_gang(cluster3, table, 2)
    with pytest.raises(errors.ConnectionFailure, match="segment 2"):
        table.execute("COMMIT")
    wait_until(lambda: prepared(cluster3) == [0, 0, 0])
    table.execute(INSERT.format(30))
    assert stored_rows(cluster3, table) == 30


def test_a_failure_after_the_prepare_rolls_it_back(cluster3, table):
    """Invariant 2: the coordinator's own commit comes last, and it can still fail."""
    table.execute(f"BEGIN; {INSERT.format(20)}")
    with stopped(gang_pid(cluster3, table, 0)):
        commit = start(table, "COMMIT")
        wait_until(lambda: prepared(cluster3) == [0, 1, 1])
        table.cancel()
        assert isinstance(commit.result(), errors.QueryCanceled)
    table.execute(INSERT.format(30))
    wait_until(lambda: prepared(cluster3) == [0, 0, 0])
    assert stored_rows(cluster3, table) == 30


def test_what_cannot_span_segments_is_refused(table):
    table.execute("BEGIN ISOLATION LEVEL SERIALIZABLE")
    with pytest.raises(errors.FeatureNotSupported, match="SERIALIZABLE"):
        table.execute(INSERT.format(1))
    table.execute(f"ROLLBACK; BEGIN; {INSERT.format(1)}")
    with pytest.raises(errors.FeatureNotSupported, match="PREPARE TRANSACTION"):
        table.execute("PREPARE TRANSACTION 'mine'")


def test_a_cursor_does_not_see_later_writes(table):
    """The first FETCH, which is when the segments are asked, comes after all the writes."""
    table.execute("BEGIN")
    for number in range(3):
        table.execute(f"DECLARE c{number} CURSOR FOR SELECT count(*) FROM t; {INSERT.format(20)}")
    assert [scalar(table, f"FETCH c{number}") for number in range(3)] == [0, 20, 40]
    assert scalar(table, "SELECT count(*) FROM t") == 60


def test_a_cursor_outlives_savepoints_and_exception_blocks(table):
    table.execute(INSERT.format(50000))
    table.execute("BEGIN; DECLARE c CURSOR FOR SELECT a FROM t; SAVEPOINT s")
    rows = table.execute("FETCH 10 c").fetchall()
    table.execute("ROLLBACK TO s")
    rows += table.execute("FETCH ALL c").fetchall()
    assert sorted(rows) == [(a,) for a in range(1, 50001)]
    table.execute("""DO $$ DECLARE r record; seen int = 0; BEGIN
        FOR r IN SELECT a FROM t LOOP
            seen = seen + 1;
            CONTINUE WHEN seen % 10000 <> 0;
            BEGIN
                IF seen > 10000 THEN INSERT INTO t VALUES (0); END IF;
                IF seen < 30000 THEN RAISE 'undo'; END IF;
            EXCEPTION WHEN raise_exception THEN END;
        END LOOP;
        ASSERT seen = 50000;
    END $$""")
    assert scalar(table, "SELECT count(*) FROM t") == 50003


@pytest.mark.parametrize("level, seen", [("READ COMMITTED", 20), ("REPEATABLE READ", 0)])
def test_the_isolation_level_reaches_the_segments(table, level, seen):
    table.execute(f"BEGIN ISOLATION LEVEL {level}; SELECT count(*) FROM t")
    with connect_like(table) as other:
        other.execute(INSERT.format(20))
    assert scalar(table, "SELECT count(*) FROM t") == seen
