"""Writes that the engine runs itself, lookups by index, and a row's address."""

import concurrent.futures
import contextlib
import time

import psycopg
import pytest

from harness import connect_like, scalar, text_rows, with_storage

ROWS = 9000  # enough for a stripe on each of three segments
CONTENTS = "SELECT count(*), sum(hashtext(t::text)) FROM t"


def plan_of(db, statement):
    return "\n".join(line for (line,) in text_rows(db, f"EXPLAIN (COSTS OFF) {statement}"))


def fill(twins, placement):
    """`t` gets cold rows and hot ones. `s` matches some of them twice."""
    twins.execute(f"CREATE TABLE t (id int, gone int, k int, price numeric(8,2), note text,"
                  f" tags int[], code char(3)) {placement}")
    twins.execute("ALTER TABLE t DROP COLUMN gone")
    twins.execute("CREATE TABLE s (id int, k int) /*by k*/")
    for first, last in [(1, ROWS), (ROWS + 1, ROWS + 200)]:
        twins.execute(f"INSERT INTO t SELECT i, nullif(i % 50, 7), i * 0.25, 'n' || i, ARRAY[i],"
                      f" i % 90 FROM generate_series({first}, {last}) i")
    twins.execute(f"INSERT INTO s SELECT i / 2 * 7, i FROM generate_series(1, {ROWS // 3}) i")
    twins.heap.execute("CREATE INDEX ON s (id); ANALYZE t, s")
    twins.db.execute("SET damson.fallback = error")


@pytest.mark.parametrize("placement", ["/*by k*/", "/*by code, id*/", "/*randomly*/"])
def test_writes_match_a_heap(twins, placement):
    fill(twins, placement)
    for statement in [
        "UPDATE t SET price = price + 1, tags = tags || id WHERE id % 3 = 0",
        "UPDATE t SET k = k + 1, code = code || 'x' WHERE id % 2 = 0 AND length(code) < 3",
        "UPDATE t SET k = NULL, id = -t.id FROM s WHERE s.id = t.id AND s.k < 900",
        "UPDATE t SET note = (SELECT max(k) FROM s WHERE s.id = t.id) WHERE id % 500 = 0",
        "UPDATE t SET k = 3 WHERE k = 11",
        "DELETE FROM t USING s WHERE s.id = t.id AND s.k > 2000",
        "DELETE FROM t WHERE NOT EXISTS (SELECT FROM s WHERE s.k = t.id) AND id % 7 = 1",
        "INSERT INTO t (id, k, code) SELECT id + 20000, k + 5, code FROM t WHERE id % 2 = 1",
        "INSERT INTO t (id, price) SELECT count(*), avg(k) FROM s",
        "UPDATE t SET price = 0 WHERE false",
        "DELETE FROM t WHERE id = 3",
        "DELETE FROM t WHERE 100 / (id - 3) > 4",  # a deleted row raises no error
    ]:
        assert "Damson Write" in plan_of(twins.db, statement) or statement.startswith("INSERT")
        twins.execute(statement)
        twins.check(CONTENTS)
    twins.check("SELECT k, count(*), sum(price) FROM t JOIN s USING (k) GROUP BY k")
    twins.execute("DELETE FROM t")
    assert twins.check("SELECT count(*) FROM t") == [("0",)]


def test_rows_that_moved_before_a_subquery_stored_them_go_home(twins):
    twins.execute("CREATE TABLE t (id int, k int) /*by id*/;"
                  "CREATE TABLE s (id int, k int) /*by id*/;"
                  "CREATE TABLE few (id int) /*by id*/")
    twins.execute("INSERT INTO t SELECT i, i % 7 FROM generate_series(1, 3000) i;"
                  "INSERT INTO s SELECT i, i FROM generate_series(1, 3000) i;"
                  "INSERT INTO few VALUES (3), (4), (5); ANALYZE t, s, few")
    twins.db.execute("SET damson.fallback = error")
    chosen = "t.k = s.id AND EXISTS (SELECT FROM few WHERE few.id = t.id % 9 + s.k OFFSET 0)"
    for statement in [f"UPDATE t SET k = s.k + 1 FROM s WHERE {chosen}",
                      f"DELETE FROM t USING s WHERE {chosen}"]:
        assert "Shared Scan" in plan_of(twins.db, statement)
        twins.execute(statement)
        twins.check(CONTENTS)


@pytest.mark.parametrize("placement", ["/*by k*/", "/*replicated*/"])
def test_the_engine_finds_the_matches_of_other_writes(twins, placement):
    fill(twins, placement)
    for statement in [
        "DELETE FROM t USING s WHERE s.id = t.id AND s.k < 40 RETURNING t.id, s.id, code",
        "UPDATE t SET k = k + 1 WHERE id IN (SELECT id FROM s WHERE k > 2600) RETURNING *",
        "UPDATE t SET note = (SELECT count(*) FROM s WHERE s.id < t.id) FROM (SELECT * FROM s a"
        " JOIN s b USING (k) WHERE k < 9) j (k, x, y) WHERE t.id = j.k + 50 RETURNING note, j.k",
        "UPDATE t SET k = coalesce(b.id, -1) FROM s a LEFT JOIN s b ON b.k = a.id AND b.k < 30"
        " WHERE t.id = a.id AND a.k < 40 RETURNING t.id, t.k, b.k",
        "WITH gone AS (DELETE FROM t USING s WHERE s.k = t.id AND s.id < 99 RETURNING t.id)"
        " SELECT * FROM gone",
    ]:
        assert "Damson Fetch" in plan_of(twins.db, statement)
        twins.check(statement)
    twins.execute("MERGE INTO t USING s JOIN (VALUES (0), (1)) v (k) ON v.k = s.k % 30"
                  " ON t.id = s.k * 4 WHEN MATCHED AND v.k = 0 THEN DELETE"
                  " WHEN MATCHED THEN UPDATE SET k = s.id"
                  " WHEN NOT MATCHED THEN INSERT (id, k) VALUES (s.id, v.k)")
    twins.check(CONTENTS)
    matched_twice = "MERGE INTO t USING s ON s.id = t.id WHEN MATCHED THEN DELETE"
    assert twins.check_error(matched_twice) == "21000"


def test_constraints_and_generated_columns(twins):
    twins.execute("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL DEFAULT 4 CHECK (v < 50),"
                  " twice int GENERATED ALWAYS AS (v * 2) STORED) /*by id*/")
    twins.execute(f"INSERT INTO t (id, v) SELECT i, i % 40 FROM generate_series(1, {ROWS}) i")
    assert twins.check_error("UPDATE t SET v = v + 11") == "23514"
    assert twins.check_error("UPDATE t SET v = nullif(v, 39)") == "23502"
    assert twins.check_error("UPDATE t SET id = 1 WHERE v = 0") == "23505"
    assert twins.check_error("INSERT INTO t (id) SELECT id + 1 FROM t") == "23505"
    twins.execute("UPDATE t SET v = v + 1, id = -id WHERE v > 5")
    twins.execute(f"INSERT INTO t (id) SELECT id + {3 * ROWS} FROM t")
    twins.check(CONTENTS)
    assert twins.check("SELECT v, twice FROM t WHERE id = -7") == [("8", "16")]


def test_create_table_as(twins):
    fill(twins, "/*by k*/")
    twins.execute("CREATE TABLE byid (a, b) /*by a*/ AS SELECT id, note FROM t ORDER BY k")
    twins.execute("CREATE TABLE copied /*replicated*/ AS SELECT k, sum(price) FROM t GROUP BY k")
    twins.execute("CREATE TABLE IF NOT EXISTS byid /*by a*/ AS SELECT 1 AS a")
    twins.check("SELECT * FROM byid")
    twins.check("SELECT * FROM copied JOIN s USING (k)")
    assert twins.check_error("CREATE TABLE bad /*by a*/ AS SELECT 1 / (id - 5) a FROM t") == "22012"
    assert scalar(twins.db, "SELECT to_regclass('bad')") is None


@pytest.mark.parametrize("statement, wanted, unwanted", [
    ("DELETE FROM a WHERE id IN (SELECT id FROM b)", ["Explicit Redistribute Motion 3:3"], []),
    ("DELETE FROM a WHERE k IN (SELECT k FROM b)", ["Delete on a"], ["Motion"]),
    ("UPDATE a SET id = 0", ["Update on a"], ["Motion", "Split"]),
    ("UPDATE a SET k = k + 1", ["Split Update", "Redistribute Motion 3:3"], ["Explicit"]),
    ("INSERT INTO b SELECT k, id FROM a", ["Redistribute Motion 3:3"], ["Gather"]),
    ("INSERT INTO b SELECT * FROM a", ["Insert on b"], ["Motion"]),
])
def test_plan_moves_only_what_it_must(db3, statement, wanted, unwanted):
    db3.execute(with_storage("CREATE TABLE a (id int, k int) /*by k*/;"
                             "CREATE TABLE b (id int, k int) /*by k*/;"
                             "SET damson.join_distribution = partitioned"))
    plan = plan_of(db3, statement)
    assert all(word in plan for word in wanted) and not any(word in plan for word in unwanted), plan


def test_only_a_selective_lookup_uses_the_index(db):
    db.execute(with_storage("CREATE TABLE t (id int PRIMARY KEY, v int) /*by id*/"))
    db.execute(f"INSERT INTO t SELECT i, i FROM generate_series(1, {ROWS}) i; ANALYZE t")
    for statement in ["SELECT v FROM t", "UPDATE t SET v = 0", "DELETE FROM t"]:
        assert "Index Scan using t_pkey" in plan_of(db, f"{statement} WHERE id = 7")
        assert "Column Scan" in plan_of(db, f"{statement} WHERE id > 7")
    db.execute("PREPARE one (int) AS SELECT v FROM t WHERE id = $1")
    assert [scalar(db, f"EXECUTE one ({id})") for id in range(1, 20)] == list(range(1, 20))
    assert scalar(db, "SELECT generic_plans FROM pg_prepared_statements") > 10


def run_behind(holder, statement):
    """Runs `statement` in another session, where it must wait until `holder` commits."""
    with contextlib.closing(connect_like(holder)) as other:
        with concurrent.futures.ThreadPoolExecutor() as pool:
            result = pool.submit(lambda: other.execute(statement).statusmessage)
            time.sleep(0.5)
            assert not result.done(), result.result()
            holder.execute("COMMIT")
            return result.result()


@pytest.mark.parametrize("statement", [
    "UPDATE t SET price = price + 1 WHERE price > 0",
    "UPDATE t SET k = k + 1 WHERE price > 0",
    "UPDATE t SET price = price + s.k FROM s WHERE s.k = t.id % 1000",
    "DELETE FROM t WHERE price > (SELECT min(k) FROM s)",
    "UPDATE t SET price = price + m.n FROM (SELECT id, count(*) n FROM s GROUP BY id) m"
    " WHERE m.id = t.id",
    "UPDATE t SET price = price + s.k FROM s WHERE s.k = t.id % 1000 AND t.id % 1000 < 90"
    " AND price > 0 RETURNING s.id",
    "UPDATE t SET note = (SELECT max(k) + price FROM s WHERE s.id = t.id)"
    " WHERE id IN (SELECT id FROM s WHERE id < 99) AND price > 0 RETURNING id",
    "MERGE INTO t USING (SELECT DISTINCT id FROM s WHERE id < 99) m ON m.id = t.id AND price > 0"
    " WHEN MATCHED AND price > 999 THEN DELETE WHEN MATCHED THEN UPDATE SET price = -price"
    " WHEN NOT MATCHED THEN INSERT (id) VALUES (-m.id)",
])
def test_rows_that_another_writer_holds_are_rechecked(twins, statement):
    fill(twins, "/*by k*/")
    tags = []
    for holder in (twins.heap, twins.db):
        holder.execute("BEGIN")
        holder.execute(f"UPDATE t SET price = 1000 WHERE id IN (70, {ROWS + 2})")
        holder.execute(f"UPDATE t SET price = 0 WHERE id IN (77, {ROWS + 9})")
        holder.execute(f"DELETE FROM t WHERE id IN (84, {ROWS + 16})")
        tags.append(run_behind(holder, statement))
    assert tags[0] == tags[1]
    twins.check(CONTENTS)


@pytest.mark.parametrize("hold", ["SELECT FROM t FOR UPDATE", "UPDATE t SET k = 1"])
@pytest.mark.parametrize("statement", [
    "UPDATE t SET k = 2 WHERE id IN (SELECT id FROM t LIMIT 20)",
    "DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY random() LIMIT 20)",
    "WITH c AS (SELECT id, row_number() OVER () n FROM t)"
    " UPDATE t SET k = 2 FROM c WHERE c.id = t.id AND n <= 20",
    "DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY k LIMIT 20)",
    "DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY k, id LIMIT 20)",
], ids=["limit", "random", "window", "ties", "sorted"])
def test_a_write_that_waits_keeps_its_choice_of_rows(db3, hold, statement):
    db3.execute(with_storage("CREATE TABLE t (id int, k int) /*by id*/"))
    db3.execute("INSERT INTO t SELECT i, 0 FROM generate_series(1, 200) i")
    db3.execute("BEGIN")
    db3.execute(hold)
    assert run_behind(db3, statement).endswith(" 20")


def test_a_write_with_a_sorted_limit_stays_in_the_engine(db3):
    db3.execute(with_storage("CREATE TABLE t /*by id*/ AS SELECT generate_series(1, 200) AS id"))
    db3.execute("SET damson.fallback = error")
    db3.execute("DELETE FROM t WHERE id IN (SELECT id FROM t ORDER BY id LIMIT 20)")
    assert scalar(db3, "SELECT min(id) FROM t") == 21


def test_overlapping_bulk_updates_take_turns(db):
    db.execute(with_storage("CREATE TABLE t (id int, v int) /*by id*/"))
    db.execute("INSERT INTO t SELECT i, 0 FROM generate_series(1, 60) i")

    def add(times):
        with contextlib.closing(connect_like(db)) as own:
            own.execute("SET deadlock_timeout = '20s'")
            for _ in range(times):
                own.execute("UPDATE t SET v = v + 1")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(add, [10, 10, 10]))
    assert text_rows(db, "SELECT DISTINCT v FROM t") == [("30",)]


def test_a_recheck_runs_the_engine_for_a_heap_table(db):
    db.execute(with_storage("CREATE TABLE d (id int) /*by id*/; CREATE TABLE h (id int, v int)"))
    db.execute("INSERT INTO d VALUES (1), (1); INSERT INTO h VALUES (1, 0)")
    for statement in ["UPDATE h SET v = v + (SELECT count(*) FROM d)",
                      "UPDATE h SET v = v + n FROM (SELECT id, count(*) n FROM d GROUP BY id) c"
                      " WHERE c.id = h.id"]:
        db.execute("BEGIN; UPDATE h SET v = 10")
        assert run_behind(db, statement) == "UPDATE 1"
        assert scalar(db, "SELECT v FROM h") == 12


def test_segment_id(cluster3, db3):
    db3.execute(with_storage("CREATE TABLE t (id int) /*by id*/"))
    db3.execute(f"INSERT INTO t SELECT generate_series(1, {ROWS}); INSERT INTO t VALUES (0)")
    table = f"{scalar(db3, 'SELECT current_schema()')}.t"
    shares = []
    for segment in range(3):
        with cluster3.connect(segment=segment) as own:
            shares.append((segment, scalar(own, f"SELECT count(*) FROM {table}")))
    for rows in ["count(*)", "count(current_query())"]:  # the second falls back
        query = f"SELECT damson.segment_id(), {rows} FROM t GROUP BY 1 ORDER BY 1"
        assert db3.execute(query).fetchall() == shares
    assert scalar(db3, "SELECT count(*) FROM t WHERE damson.segment_id() = 1") == shares[1][1]
    for query in ["SELECT damson.segment_id()", "SELECT damson.segment_id() FROM t, t u"]:
        with pytest.raises(psycopg.errors.SyntaxError, match="exactly one table"):
            db3.execute(query)
