"""Tables on 0, 1, 2 and 3 segments side by side, as they are while a cluster grows or shrinks."""

import itertools
import random

import psycopg
import pytest

from harness import scalar, text_rows
from probes import wait_until
from random_tables import Tables
from test_random_queries import REFUSED, SAME, compare, make_query

COUNTS = range(4)
QUERIES = 120


@pytest.fixture
def cluster(cluster3):
    return cluster3


@pytest.fixture
def create(twins):
    """create(count, statement) makes a table on that many segments."""

    def on(count, statement):
        twins.db.execute("SELECT damson._place_new_tables(%s)", [count])
        try:
            twins.execute(statement)
        finally:
            twins.db.execute("SELECT damson._place_new_tables(3)")

    yield on
    if not twins.db.broken:
        assert text_rows(twins.db, "SELECT * FROM damson.check()") == []


def plan(db, query):
    return "\n".join(row[0] for row in db.execute(f"EXPLAIN (COSTS OFF) {query}"))


def holders(db, table):
    return [row[0] for row in db.execute(
        "SELECT segment_id FROM damson.shards WHERE table_schema = current_schema "
        "AND table_name = %s AND row_count > 0 ORDER BY 1", [table])]


def test_generated_queries(twins, create):
    tables, rng = Tables(3), random.Random(3)
    for statement in tables.statements():
        if statement.startswith("CREATE TABLE"):
            create(rng.choice(COUNTS), statement)
        else:
            twins.execute(statement)
    for connection in (twins.db, twins.heap):
        connection.execute("SET jit = off")
    outcomes = []
    for number in range(QUERIES):
        query = make_query(tables, f"3.{number}")[0]
        outcomes.append(compare(twins, query))
        assert outcomes[-1] in (SAME, REFUSED), query.text
    assert outcomes.count(SAME) > QUERIES * 0.9


@pytest.mark.parametrize("placement", ["by k", "replicated", "randomly"])
def test_writes_between_counts(twins, create, placement):
    for count in COUNTS:
        create(count, f"CREATE TABLE t{count} (k int, v int) /*{placement}*/")
        create(count, f"CREATE TABLE s{count} /*by k*/ AS "
                      f"SELECT i AS k, i % 7 + {count} AS v FROM generate_series(1, 300) i")
    for target, source in itertools.product(COUNTS, COUNTS):
        t, s = f"t{target}", f"s{source}"
        twins.execute(f"INSERT INTO {t} SELECT * FROM {s} WHERE k % 4 = {source}")
        twins.execute(f"INSERT INTO {t} SELECT k + 1000, v FROM {s} WHERE k = {source + 1}")
        twins.execute(f"UPDATE {t} SET v = {t}.v + s.v FROM {s} s WHERE s.k = {t}.k AND s.k < 40")
        twins.execute(f"UPDATE {t} SET k = {t}.k + 2000 FROM {s} s WHERE s.k = {t}.k AND s.v = 4")
        twins.execute(f"DELETE FROM {t} USING {s} s WHERE s.k = {t}.k + 1 AND s.k % 31 = 0")
        twins.check(f"UPDATE {t} SET v = -{t}.v FROM {s} s WHERE s.k = {t}.k AND s.k > 290 "
                    f"RETURNING {t}.*")
        twins.check(f"SELECT * FROM {t} LEFT JOIN {s} USING (k)")
        twins.check(f"SELECT * FROM {t} JOIN {s} USING (k) WHERE k = {source + 8}")
    for count in COUNTS:
        assert holders(twins.db, f"t{count}") == (list(range(count)) or [None])


def test_only_equal_counts_are_colocated(twins, create):
    db = twins.db
    for name, count, placement in [("a2", 2, "by k"), ("b2", 2, "by k"), ("a3", 3, "by k"),
                                   ("r2", 2, "replicated"), ("r3", 3, "replicated"),
                                   ("a0", 0, "by k")]:
        create(count, f"CREATE TABLE {name} /*{placement}*/ AS SELECT generate_series(1, 99) k")

    def motions(left, right):
        query = f"SELECT * FROM {left} JOIN {right} USING (k)"
        assert len(twins.check(query)) == 99
        return [line.split("(")[0].strip(" ->") for line in plan(db, query).split("\n")
                if "Motion" in line]

    assert motions("a2", "b2") == motions("a2", "r2") == motions("a2", "r3") == [
        "Gather Motion 2:1"]
    assert motions("a3", "r3") == ["Gather Motion 3:1"]
    assert len(motions("a2", "a3")) > 1 and len(motions("a3", "r2")) > 1
    assert motions("a0", "a0 again") == []
    assert "Gather Motion 1:1" in plan(db, "SELECT * FROM a2 WHERE k = 5")
    assert text_rows(db, "SELECT table_name, segment_count FROM damson.tables "
                         "WHERE table_schema = current_schema AND table_name LIKE 'a%' ORDER BY 1"
                     ) == [("a0", "0"), ("a2", "2"), ("a3", "3")]


def test_partitions_with_different_counts(twins, create):
    db = twins.db
    create(3, "CREATE TABLE t (k int, part int, v int, PRIMARY KEY (k, part)) "
              "PARTITION BY LIST (part) /*by k*/")
    for count in COUNTS:
        create(count, f"CREATE TABLE t{count} PARTITION OF t FOR VALUES IN ({count})")
    twins.execute("INSERT INTO t SELECT i, i % 4, i FROM generate_series(1, 400) i")
    twins.execute("UPDATE t SET part = (part + 1) % 4 WHERE k % 10 = 0")
    twins.execute("DELETE FROM t WHERE v % 9 = 0")
    twins.execute("INSERT INTO t SELECT i, i % 4, 0 FROM generate_series(390, 410) i "
                  "ON CONFLICT (k, part) DO UPDATE SET v = -t.v")
    twins.check("SELECT * FROM t a JOIN t b ON a.k = b.k + 1")
    twins.check("SELECT k, count(*) FROM t GROUP BY k")
    twins.check("SELECT * FROM t WHERE k BETWEEN 5 AND 12 FOR UPDATE")
    assert "Gather Motion 2:1" in plan(db, "SELECT sum(v) FROM t JOIN t2 USING (k, v) "
                                           "WHERE t.part = 2")
    assert text_rows(db, "SELECT part, max(damson.segment_id()) FROM t GROUP BY 1 ORDER BY 1") == [
        ("0", None), ("1", "0"), ("2", "1"), ("3", "2")]


@pytest.mark.parametrize("count", [0, 2])
def test_upkeep_and_ddl(twins, create, count):
    db = twins.db
    create(count, "CREATE TABLE t (k int PRIMARY KEY, v int, gone text) /*by k*/")
    twins.execute("INSERT INTO t SELECT i, i, 'x' FROM generate_series(1, 500) i")
    with db.transaction(), twins.heap.transaction():
        twins.execute("ALTER TABLE t DROP gone, ALTER v TYPE bigint, ADD at int DEFAULT 7")
        twins.execute("ALTER TABLE t RENAME k TO key")
        twins.execute("CREATE INDEX ON t (v)")
    assert twins.check_error("INSERT INTO t VALUES (5, 0)") == "23505"
    twins.execute("DELETE FROM t WHERE v > 400")
    db.execute("VACUUM ANALYZE t")
    assert scalar(db, "SELECT reltuples FROM pg_class WHERE oid = 't'::regclass") == 400
    hot_rows = "SELECT sum(hot_rows) FROM damson.shards WHERE table_schema = current_schema"
    # A snapshot of the coordinator's own workers can hold back the first run.
    wait_until(lambda: scalar(db, hot_rows) == 0 or not db.execute("VACUUM t"))
    assert holders(db, "t") == (list(range(count)) or [None])
    twins.check("SELECT * FROM t")
    twins.check("SELECT * FROM t WHERE v = 77")
    create(count, "CREATE MATERIALIZED VIEW m /*by key*/ AS SELECT key, v FROM t")
    twins.execute("TRUNCATE t")
    twins.execute("INSERT INTO t SELECT key, -v FROM m")
    twins.execute("REFRESH MATERIALIZED VIEW m")
    twins.check("SELECT * FROM m")
    assert holders(db, "m") == holders(db, "t")


@pytest.mark.parametrize("count", [0, 2])
def test_jobs_work_where_the_rows_are(twins, create, count):
    db = twins.db
    create(count, "CREATE TABLE t (k int, v int) /*by k*/")
    twins.execute("INSERT INTO t SELECT i, nullif(i, 77) FROM generate_series(1, 300) i")
    assert twins.check_error("ALTER TABLE t ADD CHECK (v <> 200)") == "23514"
    assert twins.check_error("ALTER TABLE t ALTER v SET NOT NULL") == "23502"
    twins.execute("ALTER TABLE t ADD PRIMARY KEY (k)")
    twins.execute("ALTER TABLE t ALTER v TYPE bigint")
    assert twins.check_error("INSERT INTO t VALUES (5, 0)") == "23505"
    twins.check("SELECT * FROM t")
    assert holders(db, "t") == (list(range(count)) or [None])


def test_a_label_cannot_change_the_count(twins, create):
    db = twins.db
    create(2, "CREATE TABLE t (a int, b int) /*by a*/")
    relabel = "SECURITY LABEL FOR damson ON TABLE t IS '{{version=1,distributed_by=b{}'"
    for ending in [",segments=7}", "}"]:
        db.execute(relabel.format(ending))
        assert scalar(db, "SELECT label FROM pg_seclabel WHERE objoid = 't'::regclass") == (
            "{version=1,distributed_by=b,segments=2}")
    for ending in [",segments=1,segments=2}", "} "]:
        with pytest.raises(psycopg.errors.InvalidParameterValue):
            db.execute(relabel.format(ending))


@pytest.mark.parametrize("call", [
    "_add_segment(2, 'port=1')", "_add_segment(3, 'no such thing')", "_add_segment(3, '')",
    r"_add_segment(3, E'port=1\nuser=x')", "_place_new_tables(4)", "_place_new_tables(-1)",
    "_remove_segment(2)", "_remove_segment(3)"])
def test_the_list_refuses_nonsense(db, call):
    with pytest.raises(psycopg.Error, match="^(cannot|invalid) "):
        db.execute(f"SELECT damson.{call}")
    assert scalar(db, "SELECT count(*) FROM damson.segments") == 3
