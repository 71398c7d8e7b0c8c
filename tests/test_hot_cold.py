"""Hot and cold rows on a node that stores them: where rows go, and how they are changed."""

import contextlib
import itertools
import random
import select

import psycopg
import pytest
from harness import connect_like, scalar, text_rows

pytestmark = pytest.mark.parametrize("cluster", [0], ids=["0seg"], indirect=True)

COLD = "ctid >= '(2147483648,0)'"
ROWS = 5000
DIGEST = "SELECT count(*), sum(hashtext(t::text)) FROM t"

# RETURNING keeps a statement on PostgreSQL's executor, which changes a row at a time.
LOCKS = [f"SELECT v FROM t WHERE id = {{0}} FOR {mode}"
         for mode in ["KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE"]]
CHANGES = [
    "UPDATE t SET v = v + 1 WHERE id = {0} RETURNING v",
    "UPDATE t SET v = v + 10 WHERE id = {0} AND v = 0 RETURNING v",
    "UPDATE t SET code = code || '+' WHERE id = {0} RETURNING v",
    "DELETE FROM t WHERE id = {0} RETURNING v",
    "INSERT INTO t VALUES ({0}, 'new {0}', 50) ON CONFLICT (id) DO UPDATE SET v = t.v + 100"
    " RETURNING v",
]


def create(twins, rows=ROWS):
    twins.execute("CREATE TABLE t (id int PRIMARY KEY, code text, v int, UNIQUE (id, code))"
                  " /*by id*/")
    twins.execute(f"INSERT INTO t SELECT i, 'c' || i, 0 FROM generate_series(1, {rows}) i")


def hot_and_cold(db, name="t"):
    return db.execute(f"SELECT count(*) FILTER (WHERE NOT {COLD}), count(*) FILTER (WHERE {COLD})"
                      f" FROM {name}").fetchone()


def mark_count(db):
    return scalar(db, "SELECT count(*) FROM damson._marks"
                      " WHERE filenode = pg_relation_filenode('t')")


class Session:
    """A connection whose statement may be left waiting for a lock."""

    def __init__(self, db):
        self.watcher = db
        self.connection = connect_like(db)
        self.connection.execute("SET synchronous_commit = off")

    def start(self, statement):
        self.connection.pgconn.send_query(statement.encode())
        return self.outcome()

    def outcome(self):
        """The last statement's rows, its SQLSTATE, or "waits"."""
        server = self.connection.pgconn
        outcome = None
        while True:
            server.consume_input()
            if not server.is_busy():
                result = server.get_result()
                if result is None:
                    return outcome
                state = result.error_field(psycopg.pq.DiagnosticField.SQLSTATE)
                outcome = state or [result.get_value(row, 0) for row in range(result.ntuples)]
            elif not select.select([server.socket], [], [], 0.002)[0] and scalar(
                    self.watcher, "SELECT pg_blocking_pids(%s) <> '{}'", [server.backend_pid]):
                return "waits"

    def finish(self):
        """For a statement whose waits are all short."""
        while (outcome := self.outcome()) == "waits":
            pass
        return outcome


@contextlib.contextmanager
def sessions(db, count):
    opened = [Session(db) for _ in range(count)]
    try:
        yield opened
    finally:
        for session in opened:
            session.connection.close()


@pytest.mark.parametrize("statement, hot, cold", [
    ("INSERT INTO t VALUES (1), (2)", 2, 0),
    ("INSERT INTO t SELECT generate_series(1, 999)", 999, 0),
    ("INSERT INTO t SELECT generate_series(1, 1000)", 0, 1000),
    ("INSERT INTO t SELECT i FROM generate_series(1, 9000) i WHERE i::text <> '' LIMIT 5", 5, 0),
    ("INSERT INTO t SELECT i FROM generate_series(1, 9000) i WHERE i + 0 < 8", 7, 0),
    ("INSERT INTO t SELECT i FROM generate_series(1, 9000) i WHERE i + 0 = i", 1000, 8000),
    ("INSERT INTO t SELECT generate_series(1, 3000) RETURNING ctid", 3000, 0),
    ("INSERT INTO t SELECT generate_series(1, 3000) RETURNING a, tableoid", 0, 3000),
    ("WITH w AS (INSERT INTO t SELECT generate_series(1, 1500) RETURNING ctid)"
     " INSERT INTO t SELECT 1 FROM w GROUP BY ctid", 3000, 0),
    ("DROP TABLE t; CREATE TABLE t USING damson AS SELECT generate_series(1, 10)", 10, 0),
    ("COPY t FROM PROGRAM 'seq 10'", 10, 0),
    ("COPY t FROM PROGRAM 'seq 3000'", 0, 3000),
])
def test_few_rows_are_hot_and_many_are_cold(db, statement, hot, cold):
    db.execute("CREATE TABLE t (a int) USING damson")
    db.execute(statement)
    assert hot_and_cold(db) == (hot, cold)


def test_hot_rows_are_toasted(twins):
    create(twins)
    twins.execute("ALTER TABLE t DROP CONSTRAINT t_id_code_key")
    large = "(SELECT string_agg(md5(j::text), '') FROM generate_series(1, 9000) j)"
    twins.execute(f"INSERT INTO t VALUES (0, {large}, 0)")
    twins.execute(f"UPDATE t SET code = {large} WHERE id = 7")
    twins.execute("UPDATE t SET v = 1 WHERE id IN (0, 7)")
    twins.check("SELECT id, md5(code), v FROM t WHERE id + 0 < 9")
    assert scalar(twins.db, "SELECT pg_relation_size(reltoastrelid) FROM pg_class"
                            " WHERE oid = 't'::regclass") > 500000


@pytest.mark.parametrize("suffix", ["", " RETURNING id"], ids=["bulk", "rows"])
def test_changes_follow_savepoints(twins, suffix):
    create(twins)
    for statement in [
        "BEGIN", "DELETE FROM t WHERE id % 10 = 0", "SAVEPOINT a",
        "UPDATE t SET v = v + 1 WHERE id % 2 = 1", "UPDATE t SET v = v + 1 WHERE id % 3 = 1",
        "SAVEPOINT b", "DELETE FROM t WHERE v = 2", "ROLLBACK TO b",
        "UPDATE t SET v = 9 WHERE id % 1000 = 1", "ROLLBACK TO a",
        "UPDATE t SET v = v + 5 WHERE id % 3 > 0", "RELEASE a", "COMMIT",
        "BEGIN", "DELETE FROM t WHERE id + 0 > 0", "ROLLBACK",
    ]:
        twins.execute(statement + (suffix if " t " in statement else ""))
        twins.check(DIGEST)
        twins.check("SELECT * FROM t WHERE id IN (1, 2, 3, 7, 10, 2049, 4999)")


def test_many_updates_stay_cold_and_take_few_marks(twins):
    create(twins, 40000)
    twins.execute("UPDATE t SET v = 1 WHERE id % 3 > 0")
    assert hot_and_cold(twins.db) == (0, 40000)
    assert mark_count(twins.db) < 200
    twins.execute("UPDATE t SET v = v + 1 WHERE id % 1000 = 0")
    assert hot_and_cold(twins.db) == (40, 39960)
    twins.check(DIGEST)


def test_targets_may_come_in_any_order(twins):
    create(twins, 40000)
    twins.execute("CREATE TABLE s /*by id*/ AS SELECT CASE WHEN i % 20 = 0 THEN i / 20 * 7919"
                  " % 40009 ELSE -i END AS id FROM generate_series(1, 100000) i")
    twins.execute("UPDATE t SET v = s.id FROM s WHERE s.id = t.id")
    twins.execute("DELETE FROM t USING s WHERE s.id + 1 = t.id")
    twins.check(DIGEST)


def test_a_row_with_several_matches_changes_once(twins):
    create(twins)
    twins.execute("CREATE TABLE s (id int) /*by id*/")
    twins.execute(f"INSERT INTO s SELECT i % {ROWS} FROM generate_series(1, {3 * ROWS}, 7) i")
    twins.execute("INSERT INTO s SELECT * FROM s")
    for suffix in ["", " RETURNING 1"]:
        twins.execute(f"UPDATE t SET v = v + 1 FROM s WHERE s.id = t.id{suffix}")
        twins.execute("BEGIN")
        twins.execute(f"DELETE FROM t USING s WHERE s.id + 1 = t.id{suffix}")
        twins.check("SELECT * FROM t")
        twins.execute("ROLLBACK")
    twins.check_error("MERGE INTO t USING s ON s.id + 2 = t.id WHEN MATCHED THEN UPDATE SET v = 0")
    twins.check_error("INSERT INTO t VALUES (3, '', 0), (3, '', 0) ON CONFLICT (id)"
                      " DO UPDATE SET v = 1")


def test_a_trigger_that_changes_the_target_first_is_caught(twins):
    create(twins)
    twins.execute("""
        CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN UPDATE t SET v = 1 WHERE id = old.id; RETURN old; END $$;
        CREATE TRIGGER meddle BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION meddle()""")
    assert twins.check_error("DELETE FROM t WHERE id = 5") == "27000"


def test_after_triggers_and_transition_tables_see_every_row(twins):
    create(twins)
    twins.execute("""
        CREATE TABLE log (what text);
        CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO log VALUES (concat(tg_op, old, new)); RETURN NULL; END $$;
        CREATE FUNCTION log_table() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO log SELECT concat(tg_op, sum(id + v), ' of ', (SELECT count(*) FROM t))
            FROM changed;
            RETURN NULL;
        EXCEPTION WHEN division_by_zero THEN
            RETURN NULL;
        END $$""")
    for event, side in [("INSERT", "NEW"), ("UPDATE", "NEW"), ("DELETE", "OLD")]:
        twins.execute(f"CREATE TRIGGER on_{event} AFTER {event} ON t REFERENCING {side} TABLE"
                      " changed EXECUTE FUNCTION log_table()")
    for first in [10000, 20000]:
        twins.execute(f"INSERT INTO t SELECT {first} + generate_series(0, 1500), '', 1")
        twins.execute("UPDATE t SET v = v + 1 WHERE id % 3 = 0")
        twins.execute(f"DELETE FROM t WHERE id % 7 = {first // 10000}")
        twins.execute("CREATE OR REPLACE TRIGGER each_row AFTER INSERT OR UPDATE OR DELETE ON t"
                      " FOR EACH ROW EXECUTE FUNCTION log_row()")
    twins.check("SELECT * FROM log")


def test_rows_are_found_by_ctid(db):
    db.execute("CREATE TABLE t (a int) USING damson")
    db.execute("INSERT INTO t SELECT generate_series(0, 2999)")
    db.execute("INSERT INTO t VALUES (-1)")
    tids = '"(0,1)", "(0,2)", "(9,1)", "(2147483648,1)", "(2147483649,2)", "(2147483648,2049)",' \
           ' "(2147483649,953)", "(2147483648,0)", "(4294967294,1)"'
    query = f"SELECT a FROM t WHERE ctid = ANY ('{{{tids}}}') ORDER BY a"
    assert text_rows(db, query) == [("-1",), ("0",), ("2049",)]
    with db.transaction():
        db.execute("UPDATE t SET a = a + 1")
        db.execute("UPDATE t SET a = -7 WHERE a = 1")
        db.execute("UPDATE t SET a = -8 WHERE a = -7")
        latest = "SELECT a FROM t WHERE ctid = (SELECT currtid2('t', '{}'))"
        assert scalar(db, latest.format("(2147483648,1)")) == -8
        assert scalar(db, latest.format("(2147483649,2)")) == 2050


def test_a_rolled_back_load_keeps_its_numbers(db):
    db.execute("CREATE TABLE t (a int PRIMARY KEY) USING damson")
    with db.transaction(force_rollback=True):
        db.execute("INSERT INTO t SELECT generate_series(1, 2000)")
        lost = set(text_rows(db, "SELECT ctid FROM t"))
    db.execute("INSERT INTO t SELECT generate_series(5001, 7000)")
    assert not lost & set(text_rows(db, "SELECT ctid FROM t"))
    assert text_rows(db, "SELECT a FROM t WHERE a = 1") == []


def meet(first, second, row, held, ending, level, wanted):
    outcomes = [second.start(f"BEGIN ISOLATION LEVEL {level}; SELECT 1"),
                first.start("BEGIN; " + held.format(row)), second.start(wanted.format(row)),
                first.start(ending)]
    if outcomes[2] == "waits":
        outcomes.append(second.outcome())
    return [*outcomes, second.start("COMMIT")]


@pytest.mark.parametrize("level", ["READ COMMITTED", "REPEATABLE READ"])
def test_two_claims_on_a_cold_row_meet_as_on_a_heap(twins, level):
    create(twins)
    impatient = [lock + suffix for lock in LOCKS for suffix in [" NOWAIT", " SKIP LOCKED"]]
    cases = itertools.product(LOCKS + CHANGES, ["COMMIT", "ROLLBACK"], LOCKS + CHANGES + impatient)
    with sessions(twins.db, 2) as ours, sessions(twins.heap, 2) as heaps:
        for row, (held, ending, wanted) in enumerate(cases, 1):
            case = (row, held, ending, level, wanted)
            assert meet(*ours, *case) == meet(*heaps, *case), case
    twins.check("SELECT * FROM t")


def run_schedule(group, row, seed):
    """While one session waits, the others only let go, so that no order is left to chance."""
    chooser = random.Random(seed)
    history = []
    waiter = None
    for session in group:
        session.start("BEGIN; SAVEPOINT s")
    for _ in range(10):
        session = chooser.choice([other for other in group if other is not waiter])
        statement = chooser.choice(["COMMIT AND CHAIN; SAVEPOINT s", "ROLLBACK TO s"])
        if waiter is None and chooser.random() < 0.8:
            statement = chooser.choice([LOCKS[0], CHANGES[0]] * 4 + LOCKS + CHANGES).format(row)
        outcome = session.start(statement)
        history.append((group.index(session), statement, outcome))
        if outcome == "waits":
            waiter = session
        elif waiter:
            history.append(waiter.outcome())
            waiter = waiter if history[-1] == "waits" else None
    for session in sorted(group, key=lambda session: session is waiter):
        history.append(session.outcome() if session is waiter else None)
        session.start("COMMIT")
    return history


def test_random_claims_on_a_cold_row_meet_as_on_a_heap(twins):
    create(twins)
    with sessions(twins.db, 3) as ours, sessions(twins.heap, 3) as heaps:
        for row in range(1, 150):
            assert run_schedule(ours, row, row) == run_schedule(heaps, row, row), row
    twins.check("SELECT * FROM t")


@pytest.mark.parametrize("others", ["id % 5 > 0", "id < 2000 OR id IN (4097, 4099)"])
def test_a_waiter_follows_a_bulk_updates_chain(twins, others):
    create(twins)
    outcomes = []
    for db in [twins.db, twins.heap]:
        with sessions(db, 2) as (first, second):
            first.start(f"BEGIN; UPDATE t SET v = id WHERE {others}; UPDATE t SET v = v * 2;"
                        " UPDATE t SET v = v + 1 WHERE id = 4099")
            assert second.start(CHANGES[0].format(4099)) == "waits"
            first.start("COMMIT")
            outcomes.append(second.outcome())
    assert outcomes == [[b"8200"]] * 2


def test_writers_of_one_stripe_do_not_wait_for_each_other(twins):
    create(twins)
    for db in [twins.db, twins.heap]:
        with sessions(db, 3) as group:
            for session, statement in zip(group, ["UPDATE t SET v = 1 WHERE id % 3 = 0",
                                                  "DELETE FROM t WHERE id % 3 = 1",
                                                  "UPDATE t SET v = 2 WHERE id = 2"]):
                assert session.start(f"BEGIN; {statement}") == []
            for session in group:
                session.start("COMMIT")
    twins.check("SELECT * FROM t")


def test_a_row_that_moved_to_another_partition_is_not_skipped(twins):
    twins.execute("CREATE TABLE t (id int, v int) PARTITION BY LIST (v)")
    twins.execute("CREATE TABLE t0 PARTITION OF t FOR VALUES IN (0) /*by id*/")
    twins.execute("CREATE TABLE t1 PARTITION OF t DEFAULT /*by id*/")
    twins.execute("INSERT INTO t SELECT generate_series(1, 2000), 0")
    for db in [twins.db, twins.heap]:
        with sessions(db, 2) as (first, second):
            first.start("BEGIN; " + CHANGES[0].format(5))
            assert second.start(CHANGES[3].format(5)) == "waits"
            first.start("COMMIT")
            assert second.outcome() == b"40001"


@pytest.mark.parametrize("statement", [
    "UPDATE t SET v = 1 WHERE id = 6", "UPDATE t SET v = 1 WHERE id % 2 = 0",
    "DELETE FROM t WHERE id = 6", "DELETE FROM t WHERE id % 2 = 0", LOCKS[0].format(6),
    "UPDATE t SET v = 1 WHERE id = 0", "DELETE FROM t WHERE id + 0 = 0",
])
def test_an_older_writer_of_a_sealed_or_compacted_row_fails(twins, statement):
    create(twins)
    twins.execute("DELETE FROM t WHERE id % 2 = 1")
    twins.execute("INSERT INTO t VALUES (0, '', 0)")
    places = "SELECT ctid FROM t WHERE id IN (0, 6)"
    before = set(text_rows(twins.db, places))
    with sessions(twins.db, 1) as (older,):
        older.start("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        twins.db.execute("VACUUM t")
        assert not before & set(text_rows(twins.db, places))
        assert older.start("SELECT v FROM t WHERE id IN (0, 6)") == [b"0", b"0"]
        assert older.start(statement) == b"40001"


@pytest.mark.parametrize("statement", [
    "UPDATE t SET v = v + 1 WHERE id = 6", "EXECUTE prepared", "SELECT in_sql()",
    "DO $$ BEGIN UPDATE t SET v = v + 1 WHERE id = 6; END $$", "EXECUTE locking",
    "EXPLAIN ANALYZE UPDATE through SET v = v + 1 WHERE id = 6",
    "COPY (UPDATE t SET v = v + 1 WHERE id = 6 RETURNING 1) TO '/dev/null'",
])
def test_a_writer_that_waited_for_a_move_loses_nothing(db, statement):
    """The mover is stopped, with its lock, by an index that waits for an advisory lock."""
    db.execute("""
        CREATE TABLE t (id int, v int) USING damson;
        CREATE VIEW through AS SELECT * FROM t;
        CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN id; END $$;
        CREATE FUNCTION in_sql() RETURNS void LANGUAGE sql AS 'UPDATE t SET v = v + 1 WHERE id = 6';
        CREATE INDEX ON t (gate(id));
        INSERT INTO t SELECT generate_series(1, 4000), 0;
        DELETE FROM t WHERE id % 2 = 1""")
    with sessions(db, 2) as (mover, writer):
        writer.start("PREPARE prepared AS UPDATE t SET v = v + 1 WHERE id = 6;"
                     "PREPARE locking AS WITH w AS (UPDATE t SET v = v + 1 WHERE id = 6) SELECT 1")
        db.execute("SELECT pg_advisory_lock(1)")
        assert mover.start("VACUUM t") == "waits"
        assert writer.start(statement) == "waits"
        db.execute("SELECT pg_advisory_unlock(1)")
        outcome = writer.finish()
    assert scalar(db, "SELECT v FROM t WHERE id = 6") == (0 if outcome == b"40001" else 1)


@pytest.mark.parametrize("read", ["id IN (1, 2)", "id + 0 < 3"], ids=["index", "scan"])
@pytest.mark.parametrize("write", ["UPDATE t SET v = 1 WHERE id = {}",
                                   "DELETE FROM t WHERE id + 0 = {}"])
def test_serializable_catches_write_skew_on_cold_rows(twins, read, write):
    create(twins)
    with sessions(twins.db, 2) as group:
        for session in group:
            session.start(f"BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT v FROM t WHERE {read}")
        outcomes = [session.start(write.format(row)) for row, session in enumerate(group, 1)]
        outcomes += [session.start("COMMIT") for session in group]
    assert outcomes.count(b"40001") == 1


def test_marks_survive_a_crash_as_their_transactions_do(private_cluster, cluster):
    own = private_cluster(0)
    with own.connect() as admin:
        admin.execute("ALTER SYSTEM SET max_prepared_transactions = 1")
    own.stop()
    own.start()
    with contextlib.closing(own.connect()) as db, sessions(db, 1) as (cut_off,):
        db.execute("CREATE TABLE t (id int PRIMARY KEY, v int) USING damson")
        db.execute("INSERT INTO t SELECT generate_series(1, 9000), 0")
        db.execute("CHECKPOINT")
        db.execute("UPDATE t SET v = 1 WHERE id <= 3000; DELETE FROM t WHERE id = 1")
        db.execute("BEGIN; UPDATE t SET v = 2 WHERE id > 6000;"
                   " SELECT FROM t WHERE id = 2 FOR SHARE; PREPARE TRANSACTION 'held'")
        db.execute("SELECT pg_advisory_lock(1)")
        assert cut_off.start("""
            WITH changed AS (UPDATE t SET v = 3 WHERE id BETWEEN 3 AND 6000 RETURNING id)
            INSERT INTO t SELECT i, 3 FROM generate_series(10000, 600000) i, (SELECT count(*)
            FROM changed) c WHERE i < 590000 OR pg_advisory_lock(1) IS NULL""") == "waits"
        db.execute("CREATE TABLE flushed ()")
        own.kill()
    own.start()
    totals = "SELECT v, count(*) FROM t GROUP BY v ORDER BY v"
    with own.connect() as db:
        assert db.execute(totals).fetchall() == [(0, 6000), (1, 2999)]
        for row in [2, 7000]:
            with pytest.raises(psycopg.errors.LockNotAvailable):
                db.execute(f"SELECT FROM t WHERE id = {row} FOR UPDATE NOWAIT")
        db.execute("COMMIT PREPARED 'held'")
        db.execute("INSERT INTO t SELECT generate_series(-2000, -1), 4")
        assert db.execute(totals).fetchall() == [(0, 3000), (1, 2999), (2, 3000), (4, 2000)]
        found = "SELECT id, v FROM t WHERE id IN (-1, 1, 2, 4000, 7000, 10000) ORDER BY id"
        assert db.execute(found).fetchall() == [(-1, 4), (2, 1), (4000, 0), (7000, 2)]
    own.assert_no_new_crash()


@pytest.mark.parametrize("statement", ["TRUNCATE t", "DROP TABLE t"])
def test_marks_go_with_their_table(twins, statement):
    create(twins)
    twins.execute("DELETE FROM t WHERE id % 2 = 0")
    node = scalar(twins.db, "SELECT pg_relation_filenode('t')")
    assert mark_count(twins.db) > 0
    twins.execute(statement)
    for side in ["_marks", "_stripes"]:
        assert scalar(twins.db, f"SELECT count(*) FROM damson.{side} WHERE filenode = {node}") == 0


def test_a_truncate_in_place_forgets_stripes_and_marks(twins):
    twins.execute("BEGIN")
    create(twins)
    twins.execute("DELETE FROM t WHERE id % 2 = 0; TRUNCATE t")
    twins.execute("INSERT INTO t SELECT i, '', 1 FROM generate_series(1, 2000) i")
    twins.execute("COMMIT")
    twins.check("SELECT * FROM t")
    twins.check("SELECT * FROM t WHERE id IN (2, 3, 3001)")


def test_statistics_count_each_change_once(twins):
    create(twins)
    for statement in ["UPDATE t SET v = 1 WHERE id % 2 = 0", "UPDATE t SET v = 1 WHERE id = 1",
                      "DELETE FROM t WHERE id % 3 = 0", "DELETE FROM t WHERE id = 5",
                      "INSERT INTO t VALUES (0)", "SELECT pg_stat_force_next_flush()"]:
        twins.execute(statement)
    twins.check("SELECT n_tup_ins, n_tup_upd, n_tup_del FROM pg_stat_user_tables"
                " WHERE relid = 't'::regclass")
