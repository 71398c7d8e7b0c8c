"""Rules of PostgreSQL's executor: rescans, rechecks, cleanup, and what is evaluated only once."""

import contextlib

import psycopg
import pytest

from harness import connect_like, scalar, text_rows, with_storage
from probes import start, wait_until

TABLES = """CREATE TABLE t /*by id*/ AS
                SELECT i AS id, i % 5 AS k, '' AS note FROM generate_series(1, 100) i;
            CREATE TABLE h AS SELECT i AS id, 0 AS v FROM generate_series(1, 10) i"""

# A test cannot steer the order of rows. Instead, each run of the engine sees others in `drifting`.
DRIFTING = """
    CREATE SEQUENCE runs;
    CREATE FUNCTION next_run() RETURNS int STABLE LANGUAGE plpgsql
        AS $$ BEGIN RETURN nextval('runs') % 5; END $$;
    CREATE TABLE u /*by id*/ AS
        SELECT i AS id, i / 20 AS run, round(1, i / 20) AS one FROM generate_series(0, 99) i;
    INSERT INTO t (id) VALUES (0);
    CREATE VIEW drifting AS SELECT id, run, one FROM u WHERE run = next_run()"""


@pytest.fixture
def drifting(db):
    db.execute(with_storage(f"{TABLES}; {DRIFTING}"))
    return db


def run_behind(holder, hold, statement):
    """Runs `statement` in another session, where it must wait for the rows that `hold` takes."""
    with contextlib.closing(connect_like(holder)) as other:
        with contextlib.closing(connect_like(holder)) as watcher, holder.transaction():
            holder.execute(hold)
            waits = ("SELECT count(*) FROM damson.activity"
                     f" WHERE pid = {other.info.backend_pid} AND cardinality(blocked_by) > 0")
            result = start(other, statement)
            wait_until(lambda: result.done() or scalar(watcher, waits))
            assert not result.done(), result.result()
        assert not isinstance(result.result(), psycopg.Error), result.result()
        return result.result()


def plan_of(db, statement):
    return str(text_rows(db, f"EXPLAIN (COSTS OFF) {statement}"))


def test_a_write_that_waits_gives_all_rows_one_value_of_a_subquery(drifting):
    for rest in [
        "(SELECT random())",
        "(SELECT random() FROM u LIMIT 1)",
        "(SELECT id FROM drifting LIMIT 1)",
        "(SELECT string_agg(id::text, ',') FROM drifting)",
        "(SELECT json_agg(id ORDER BY run) FROM drifting)",
        "(SELECT sum(id::float8) FROM drifting)",
        "(SELECT max(one) FROM drifting)",
        "(SELECT one FROM drifting ORDER BY one LIMIT 1)",
        "(SELECT DISTINCT one FROM drifting)",
        "(SELECT one FROM drifting UNION SELECT 1 WHERE false)",
        "ARRAY(SELECT id FROM drifting)",
        "g.one FROM (SELECT one FROM drifting GROUP BY one) g",
    ]:
        for returning in ["", "RETURNING id"]:
            statement = f"UPDATE t SET note = {rest} {returning}"
            assert returning or "Damson Write" in plan_of(drifting, statement)
            run_behind(drifting, "UPDATE t SET k = 0 WHERE id < 5", statement)
            assert scalar(drifting, "SELECT count(DISTINCT note) FROM t") == 1, statement


def test_a_write_that_waits_takes_its_rows_from_one_run_of_a_subquery(drifting):
    for statement in [
        "UPDATE t SET k = 9 WHERE id IN (SELECT unnest(array_agg(id)) FROM drifting)",
        "UPDATE t SET k = 9 WHERE id IN (SELECT id FROM drifting LIMIT 20)",
        "UPDATE t SET k = 9 WHERE k < 0 OR id IN (SELECT id FROM drifting LIMIT 20)",
        "UPDATE t SET k = 9 WHERE id = ANY (ARRAY(SELECT id FROM drifting))",
        "WITH c AS (SELECT id FROM drifting LIMIT 20)"
        " UPDATE t SET k = 9 WHERE id IN (SELECT id FROM c)",
    ]:
        for returning in ["", "RETURNING id"]:
            run_behind(drifting, "UPDATE t SET k = 0 WHERE id % 2 = 0", f"{statement} {returning}")
            changed = "SELECT count(*), count(DISTINCT id / 20) FROM t WHERE k = 9"
            assert drifting.execute(changed).fetchone() == (20, 1), f"{statement} {returning}"
            drifting.execute("UPDATE t SET k = 0")


def test_only_a_write_that_may_not_repeat_is_redone_whole(drifting):
    for value, redone in [("sum(one)", 5), ("string_agg(id::text, ',' ORDER BY id::text)", 5),
                          ("max(id)", 5), ("sum(id::float8)", 101)]:
        plan = run_behind(drifting, "UPDATE t SET k = 0 WHERE id < 5",
                          f"EXPLAIN ANALYZE UPDATE t SET note = (SELECT {value} FROM u)")
        assert f"Rows Redone after Conflicts: {redone}'" in str(plan.fetchall())
    for rest in ["note = (SELECT sum(id::float8) FROM u WHERE run = k)",
                 "k = 0 WHERE id > (SELECT max(one) FROM u)"]:
        assert "Damson Fetch" in plan_of(drifting, f"UPDATE t SET {rest} RETURNING id")


def test_a_write_that_may_be_undone_fails_and_nests_as_any_other(twins):
    twins.execute(f"{TABLES}; ALTER TABLE t ADD CHECK (k < 50)")
    add = "UPDATE t SET k = k + {} WHERE id IN (SELECT id FROM t ORDER BY id::float8 LIMIT 60)"
    assert "Damson Write" in plan_of(twins.db, add.format(1))
    assert twins.check_error(add.format(46)) == "23514"
    twins.execute(f"""DO $$ BEGIN
        {add.format(1)};
        BEGIN {add.format(2)}; {add.format(44)}; EXCEPTION WHEN check_violation THEN END;
        {add.format(4)};
        END $$""")
    twins.execute("BEGIN")
    twins.execute("DECLARE c CURSOR FOR SELECT id, k FROM t ORDER BY id")
    twins.check("FETCH 2 c")
    twins.execute(add.format(8))
    twins.check("FETCH ALL c")
    twins.execute("COMMIT")
    twins.check("TABLE t")


def test_a_subquery_that_is_read_twice_has_one_result(drifting):
    drifting.execute("SET enable_material = off")
    for query in [
        "SELECT count(DISTINCT (SELECT min(s.id + h.v) FROM (TABLE drifting LIMIT 20) s"
        " WHERE random() >= 0)) FROM h",
        "WITH RECURSIVE s AS (TABLE drifting LIMIT 1), r (n, run) AS (SELECT 1, run FROM s"
        " UNION ALL SELECT n + 1, s.run FROM r, s WHERE n < 4) SELECT count(DISTINCT run) FROM r",
        "WITH RECURSIVE r (run) AS ((SELECT run FROM drifting LIMIT 1) UNION SELECT run FROM r)"
        " SELECT count(*) FROM r a JOIN r b USING (run)",
    ]:
        assert scalar(drifting, query) == 1, query


def test_any_compares_with_one_run_of_its_subquery(db3):
    db3.execute(with_storage(TABLES))
    for _ in range(30):  # the segments race to give the row
        assert scalar(db3, "SELECT count(id > ANY (SELECT id FROM t LIMIT 1)) FROM t") == 100


def test_a_rescan_calls_volatile_functions_again(twins):
    twins.execute(TABLES)
    twins.check("SELECT count(DISTINCT (SELECT x + h.v FROM (SELECT sum(random()) x FROM t) s))"
                " FROM h")
    twins.check("WITH RECURSIVE r (n, x) AS (SELECT 1, 0::float8 UNION ALL SELECT n + 1, s"
                " FROM r, (SELECT sum(random()) s FROM t) q WHERE n < 6)"
                " SELECT count(DISTINCT x) FROM r")


def test_a_recursion_may_hold_another_of_its_name(twins):
    twins.execute(TABLES)
    twins.db.execute("SET statement_timeout = '20s'")
    twins.check("""WITH RECURSIVE r (n) AS (
        SELECT min(id) FROM t UNION ALL SELECT n + m FROM r, (
            WITH RECURSIVE r (m) AS (SELECT 1 UNION ALL SELECT m + 1 FROM r WHERE m < 2) TABLE r) x
        WHERE n < 4) TABLE r""")


def test_a_matched_heap_row_has_its_system_columns(twins):
    twins.execute(TABLES)
    twins.execute("UPDATE h SET v = k + (h.xmin::text <> '0')::int FROM t WHERE t.id = h.id")
    twins.check("TABLE h")


def test_a_feed_that_fills_the_disk_can_be_caught(db):
    db.execute(with_storage(f"{TABLES}; INSERT INTO h SELECT generate_series(1, 20000), 0"))
    db.execute("SET work_mem = '64kB'; SET temp_file_limit = '100kB'")
    db.execute("""DO $$ BEGIN PERFORM count(*) FROM t JOIN h USING (id); RAISE 'it fitted';
                  EXCEPTION WHEN configuration_limit_exceeded THEN END $$""")
    assert scalar(db, "SELECT count(*) FROM generate_series(1, 4000)") == 4000


def test_a_feed_leaves_no_file_behind(db):
    db.execute(with_storage(f"{TABLES}; INSERT INTO h SELECT generate_series(1, 90000), 0"))
    db.execute("""CREATE FUNCTION fails(n int) RETURNS int LANGUAGE plpgsql
                  AS $$ BEGIN RETURN 1 / (nextval('calls') - 3); END $$; CREATE SEQUENCE calls""")
    warnings = []
    db.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    db.execute("SET work_mem = '64kB'")
    db.execute("UPDATE t SET k = 1 FROM h WHERE h.id = t.id")
    db.execute("UPDATE t SET k = (SELECT avg(id::float8) FROM h)")
    with db.transaction():
        db.execute("""DECLARE c CURSOR FOR SELECT fails(n) FROM (
                          SELECT id n FROM h UNION ALL SELECT id FROM t OFFSET 0) s; FETCH c""")
        db.execute("""DO $$ DECLARE c refcursor = 'c'; n int; BEGIN LOOP FETCH c INTO n; END LOOP;
                      EXCEPTION WHEN division_by_zero THEN END $$""")
        assert scalar(db, "SELECT count(*) FROM t") == 100
    assert warnings == []


def test_explain_calls_nothing(db):
    db.execute(with_storage(f"{TABLES}; CREATE SEQUENCE s"))
    db.execute("CREATE FUNCTION fails() RETURNS int STABLE LANGUAGE plpgsql"
               " AS $$ BEGIN RAISE 'called'; END $$")
    for statement in ["SELECT sum(id + fails()) FROM t", "TABLE t LIMIT (SELECT nextval('s'))",
                      "UPDATE t SET k = fails()"]:
        assert "Column Scan" in plan_of(db, statement)
    assert scalar(db, "SELECT nextval('s')") == 1
    if db.info.server_version >= 160000:
        plan = db.pgconn.exec_(b"EXPLAIN (GENERIC_PLAN) SELECT * FROM t WHERE k = $1")
        assert plan.ntuples > 1, plan.error_message


def test_a_failing_row_shows_the_columns_that_were_written(twins):
    role = f"writer_{scalar(twins.db, 'SELECT current_schema()')}"
    twins.execute("""CREATE TABLE t (id int, gone int, k int CHECK (k < 9), secret int, note text)
                     /*by id*/; ALTER TABLE t DROP gone; INSERT INTO t VALUES (1, 2, 3, 'x')""")
    details = []
    for db in (twins.heap, twins.db):
        with db.transaction(force_rollback=True):
            db.execute(f"""CREATE ROLE {role}; GRANT SELECT (id), UPDATE, INSERT ON t TO {role};
                GRANT USAGE ON SCHEMA {scalar(db, 'SELECT current_schema()')} TO {role};
                SET LOCAL ROLE {role}""")
            for statement in ["UPDATE t SET k = 9", "INSERT INTO t (k, note) SELECT 9, id FROM t"]:
                with pytest.raises(psycopg.errors.CheckViolation) as failure, db.transaction():
                    db.execute(statement)
                details.append(failure.value.diag.message_detail)
    assert details[2:] == details[:2]


SOME_ROWS = "id IN (SELECT id FROM t ORDER BY id::float8 LIMIT {})"


def test_a_write_that_is_undone_has_each_effect_once(twins):
    twins.execute("""
        CREATE TABLE t (id int PRIMARY KEY, k int) /*by id*/;
        INSERT INTO t SELECT generate_series(1, 30), 0;
        CREATE TABLE log (what text) /*by what*/; CREATE TABLE calls (id int);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN INSERT INTO log VALUES (TG_NAME); RETURN NULL; END $$;
        CREATE FUNCTION defer() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN INSERT INTO calls SELECT sum(k) FROM t; RETURN NULL; END $$;
        CREATE TRIGGER early BEFORE UPDATE OR DELETE ON t EXECUTE FUNCTION defer();
        CREATE TRIGGER late AFTER UPDATE OR DELETE ON t EXECUTE FUNCTION defer();
        CREATE CONSTRAINT TRIGGER last AFTER INSERT ON calls INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION note()""")
    for isolation, write in [("READ COMMITTED", "UPDATE t SET k = k + 1"),
                             ("REPEATABLE READ", "UPDATE t SET id = -id"),
                             ("READ COMMITTED", "DELETE FROM t")]:
        statement = f"{write} WHERE {SOME_ROWS.format(20)}"
        assert "Damson Write" in plan_of(twins.db, statement)
        block = f"""BEGIN ISOLATION LEVEL {isolation}; SELECT FROM t WHERE abs(id) = 3 FOR UPDATE;
            UPDATE t SET k = k + 10 WHERE abs(id) = 4;
            DO $$ DECLARE n int; BEGIN
                {statement}; GET DIAGNOSTICS n = ROW_COUNT; INSERT INTO log VALUES (n);
            END $$; COMMIT"""
        hold = "SELECT FROM t WHERE abs(id) = 7 FOR UPDATE"
        run_behind(twins.db, hold, block)
        twins.heap.execute(block)
        for table in ["t", "log", "calls"]:
            twins.check(f"TABLE {table}")


def test_a_write_that_may_be_undone_sees_an_outer_inserts_rows(twins):
    twins.execute(f"""{TABLES}; CREATE TABLE log (n int) /*by n*/;
        CREATE FUNCTION logged() RETURNS int STABLE LANGUAGE plpgsql
            AS $$ BEGIN RETURN (SELECT count(*) FROM log); END $$;
        CREATE FUNCTION bump(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
            UPDATE t SET k = k + logged() WHERE {SOME_ROWS.format(5)}; RETURN n; END $$""")
    twins.execute("INSERT INTO log SELECT bump(i) FROM generate_series(1, 3) i")
    twins.check("TABLE t")
    twins.check("TABLE log")


def test_a_failed_cursor_leaves_its_transaction_whole(db3):
    db3.execute(with_storage("""
        CREATE TABLE t /*by id*/ AS SELECT i AS id, repeat(md5(i::text), 9) AS note
            FROM generate_series(1, 100000) i;
        CREATE TABLE log (n int) /*by n*/"""))
    fail = """DO $$ DECLARE c refcursor = 'c'; BEGIN MOVE BACKWARD FROM c;
              EXCEPTION WHEN object_not_in_prerequisite_state THEN {} END $$"""
    for count, rest in enumerate([fail.format("CLOSE c;"), fail.format(""),
                                  f"{fail.format('')}; CLOSE c; SELECT count(*) FROM t"], 1):
        db3.execute("BEGIN; INSERT INTO log VALUES (0)")
        db3.execute("DECLARE c NO SCROLL CURSOR FOR TABLE t; FETCH 2 c")
        db3.execute(f"{rest}; COMMIT")
        assert scalar(db3, "SELECT count(*) FROM log") == count, rest
    db3.execute("BEGIN; DECLARE c NO SCROLL CURSOR FOR TABLE t; FETCH 2 c")
    db3.execute(f"{fail.format('')}; ROLLBACK")
    assert scalar(db3, "SELECT count(*) FROM t") == 100000


def test_all_segments_take_one_spelling_from_a_replicated_table(db3):
    db3.execute(with_storage(f"""{TABLES}; CREATE TABLE r /*replicated*/ AS
        SELECT round(1, i / 2000) AS one, make_interval(0, 0, 0, i / 2000, -24 * (i / 2000)) AS zero
        FROM generate_series(1, 200000) i"""))
    db3.execute("SET damson.threads = 4")
    for value in ["max(one) FROM r", "DISTINCT one FROM r", "zero FROM r GROUP BY zero"]:
        query = f"SELECT count(DISTINCT concat(id * 0, (SELECT {value}))) FROM t"
        assert {scalar(db3, query) for _ in range(5)} == {1}, value  # the threads race
        assert "Gather Motion 1:1" in plan_of(db3, query)
