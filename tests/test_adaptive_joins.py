"""Joins give the same answers when they filter, meet hot keys or outgrow a broadcast."""

import re

import pytest

from harness import Twins, scalar

# `fresh` holds what `skewed` does, but is never analyzed and has hot rows.
TABLES = """
    CREATE TYPE mood AS ENUM ('sad', 'glad');
    CREATE TABLE skewed (id int, k int, word text) /*by id*/;
    CREATE TABLE fresh (id int, k int, word text) /*by id*/;
    CREATE TABLE wide (id int, k int, word text, far bigint, price numeric(12, 2), ratio real,
                       mood mood) /*by id*/;
    CREATE TABLE few (id int, k bigint, word text, far bigint, price numeric,
                      ratio float8) /*by id*/;
    CREATE TABLE total (id int, k int) /*by id*/;
    ALTER TABLE fresh SET (autovacuum_enabled = off);
    INSERT INTO skewed SELECT i, k, 'a rather long word ' || k FROM (
        SELECT i, CASE WHEN i % 10 < 6 THEN 1 WHEN i % 10 > 7 THEN i END
        FROM generate_series(1, 60000) i) s(i, k);
    INSERT INTO fresh SELECT * FROM skewed;
    INSERT INTO fresh VALUES (-1, 1, 'x'), (-2, 250, 'x'), (-3, NULL, NULL);
    INSERT INTO wide SELECT i, i / 2, 'a rather long word ' || i / 2, i * 10000000019, i / 4.0,
        i / 4.0, (ARRAY['sad', 'glad'])[i % 2 + 1]::mood FROM generate_series(1, 30000) i;
    INSERT INTO few SELECT -id, k, word, far, price * 1.0, ratio FROM wide WHERE id % 500 = 0;
    INSERT INTO few VALUES (0, NULL, NULL, NULL, 'NaN', 'NaN');
    ANALYZE skewed, wide, few"""


@pytest.fixture(scope="module")
def loaded(cluster0, cluster3):
    with cluster3.database() as name, cluster3.connect(name) as db, \
            cluster0.database() as heap_name, cluster0.connect(heap_name) as heap:
        twins = Twins(db, heap)
        for statement in TABLES.split(";"):
            twins.execute(statement)
        heap.execute("ANALYZE")
        yield twins


@pytest.fixture
def twins(loaded, cluster3):
    loaded.db.execute("RESET ALL; SET damson.fallback = error; SET damson.threads = 2")
    yield loaded
    cluster3.assert_no_new_crash()


def explain(db, query, options="ANALYZE"):
    return "\n".join(line for line, in db.execute(f"EXPLAIN ({options}) {query}"))


def measured(db, query):
    def nodes_of(plan):
        yield plan
        for child in plan.get("Plans", []) + plan.get("Engine Plans", []):
            yield from nodes_of(child)

    return list(nodes_of(scalar(db, f"EXPLAIN (ANALYZE, FORMAT JSON) {query}")[0]["Plan"]))


def find(nodes, **wanted):
    return next(node for node in nodes
                if all(node.get(key.replace("_", " ")) == value for key, value in wanted.items()))


def imbalance(db, query):
    join = find(measured(db, query), Node_Type="Hash Join")
    return join["Max Rows per Segment"] / join["Mean Rows per Segment"]


UNDERESTIMATED = "(SELECT * FROM wide WHERE id % 4 = 2)"
PAIRS = "SELECT count(*), sum(s.id), sum(w.id), max(w.word), count(w.mood) FROM"
LEFT_ROWS = "SELECT count(*), sum(id) FROM {} s WHERE"
JOINS = [
    f"{PAIRS} {{}} s JOIN wide w USING (k)",
    f"{PAIRS} {{}} s JOIN wide w USING (word)",
    f"{PAIRS} {{}} s LEFT JOIN wide w ON s.k = w.k AND s.id % 3 < w.id",
    f"{LEFT_ROWS} EXISTS (SELECT FROM wide w WHERE w.k = s.k)",
    f"{LEFT_ROWS} NOT EXISTS (SELECT FROM wide w WHERE w.k = s.k AND w.id > s.id % 5)",
    f"{LEFT_ROWS} id < 0 OR EXISTS (SELECT FROM wide w WHERE w.k = s.k)",
]


@pytest.mark.parametrize("table", ["skewed", "fresh"])
@pytest.mark.parametrize("query", [
    *JOINS,
    f"{PAIRS} {{}} s RIGHT JOIN wide w USING (k)",
    f"{PAIRS} {{}} s FULL JOIN wide w USING (k)",
    "SELECT count(*), sum(id) FROM wide w WHERE NOT EXISTS (SELECT FROM {} s WHERE w.k = s.k)",
])
def test_hot_rows_stay(twins, query, table):
    twins.db.execute("SET damson.join_distribution = partitioned")
    query = query.format(table)
    twins.check(query)
    plan = explain(twins.db, query)
    assert "Skew" in plan and int(re.search(r"Rows Joined in Place: (\d+)", plan)[1]) > 10000
    assert ("Skew" in explain(twins.db, query, "COSTS OFF")) == (table == "skewed")


@pytest.mark.parametrize("kind", ["JOIN", "LEFT JOIN"])
def test_hot_build_rows_stay(twins, kind):
    """The planner expects few rows of `fresh`, and builds on them."""
    query = f"""{PAIRS} (SELECT * FROM fresh WHERE id * 0 = 0) s
        {kind} wide w ON s.k = w.k AND s.id % 3 < w.id"""
    twins.db.execute("SET damson.join_distribution = partitioned")
    twins.check(query)
    assert re.search("Skew.*on wide.*on fresh", explain(twins.db, query), re.S)
    assert imbalance(twins.db, query) < 1.7


def test_hot_keys_even_out_the_work(twins):
    query = JOINS[0].format("skewed")
    twins.db.execute("SET damson.join_distribution = partitioned")
    assert imbalance(twins.db, query) < 1.5
    twins.db.execute("SET damson._hot_keys = off")
    assert imbalance(twins.db, query) > 2.5


@pytest.mark.parametrize("table", ["skewed", "fresh"])
@pytest.mark.parametrize("query", [
    "SELECT k, count(*) FROM {} s JOIN wide w USING (k) GROUP BY k",
    "SELECT count(*) FROM {} s JOIN wide w USING (k) JOIN wide v ON v.id = s.k",
    "SELECT DISTINCT k, count(*) OVER (PARTITION BY k) FROM {} s JOIN wide w USING (k)",
    "WITH j AS MATERIALIZED (SELECT k FROM {} JOIN wide USING (k))"
    " SELECT k, count(*) FROM j GROUP BY k",
])
def test_nothing_counts_on_where_hot_rows_are(twins, query, table):
    twins.db.execute("SET damson.join_distribution = partitioned")
    twins.check(query.format(table))


def test_even_keys_are_no_skew(twins):
    assert "Skew" not in explain(twins.db, "SELECT count(*) FROM wide v JOIN wide w USING (k)")


@pytest.mark.parametrize("query", [
    *JOINS,
    "SELECT s.id FROM {} s LEFT JOIN wide w USING (k) GROUP BY s.id"
    " HAVING count(w.id) > 0 AND s.id < 99",
    f"{PAIRS} {{}} s LEFT JOIN wide w USING (k) FULL JOIN wide v ON v.id = s.id",
    "SELECT count(*) FROM (SELECT FROM {} s JOIN wide w USING (k) LIMIT 5000) some_rows",
])
def test_a_broadcast_that_outgrows_its_limit(twins, query):
    query = query.format("skewed").replace("wide w", f"{UNDERESTIMATED} w")
    twins.db.execute("SET damson.join_distribution = broadcast")
    assert not re.search("Overflow|Redistribute", explain(twins.db, query))
    twins.db.execute("SET damson.broadcast_limit = '4kB'")
    twins.check(query)
    plan = explain(twins.db, query)
    assert re.search("Redistribute Motion.*Broadcast Motion.*Overflow", plan, re.S)
    assert ("Explicit Redistribute" in plan) == bool(re.search("GROUP BY|FULL", query))


def test_a_write_finds_its_rows_after_an_overflow(twins):
    twins.db.execute("SET damson.join_distribution = broadcast; SET damson.broadcast_limit = '4kB'")
    insert = f"INSERT INTO total SELECT s.id, w.id FROM skewed s JOIN {UNDERESTIMATED} w USING (k)"
    twins.execute(insert)
    twins.execute(f"DELETE FROM total WHERE id IN (SELECT k FROM {UNDERESTIMATED} w)")
    twins.db.execute("BEGIN")
    assert "Explicit Redistribute" in explain(twins.db, insert)
    twins.db.execute("ROLLBACK")
    twins.check("SELECT count(*), sum(t.k) FROM total t JOIN skewed USING (id)")


def test_a_wrong_estimate_does_not_fill_the_memory(twins):
    """The planner expects a few rows of `many`, and each segment would hold 1.5 million."""
    query = """SELECT count(*), sum(many.n) FROM skewed s JOIN (
        SELECT v.id * 61 - f.id / 500 AS n FROM wide v, few f WHERE (v.id + f.id) % 1 = 0
    ) many ON many.n = s.k"""
    twins.db.execute("SET damson.memory_limit = '44MB'; SET damson.threads = 1")
    twins.check(query)
    assert "Overflow" in explain(twins.db, query)


@pytest.mark.parametrize("preference", ["broadcast", "partitioned"])
@pytest.mark.parametrize("key, form", [
    ("k", "bitmap"), ("far", "Bloom filter"), ("word", "Bloom filter"), ("price", "Bloom filter"),
    ("ratio", "Bloom filter"),
])
def test_any_key_filters_across_motions(twins, preference, key, form):
    query = f"SELECT w.id, f.id FROM wide w JOIN few f USING ({key})"
    twins.db.execute(f"SET damson.join_distribution = {preference}")
    assert len(twins.check(query)) >= 60
    scan = find(measured(twins.db, query), Source="wide w")
    assert scan["Actual Rows"] < 1000
    assert scan["Runtime Filters"] == [{"Condition": f"w.{key} among f.{key}", "Form": form,
                                        "Rows Removed": 30000 - scan["Actual Rows"]}]


def test_filters_reach_hot_rows(twins):
    query = "SELECT s.id FROM fresh s JOIN few f USING (k)"
    assert twins.check(query) == [("-2",)]
    scan = find(measured(twins.db, query), Source="fresh s")
    assert scan["Actual Rows"] + scan["Rows Removed by Runtime Filter"] == 60003
    assert scan["Actual Rows"] == 1


@pytest.mark.parametrize("preference", ["auto", "partitioned"])
@pytest.mark.parametrize("source", [
    "SELECT s.k, w.word FROM skewed s LEFT JOIN wide w USING (k)",
    "SELECT w.k, w.word FROM skewed s FULL JOIN wide w ON s.id = w.k",
    "SELECT coalesce(v.k, w.id) k, w.word FROM wide w LEFT JOIN wide v ON v.id = w.id * 2",
    "SELECT k, word FROM wide w WHERE NOT EXISTS (SELECT FROM wide v WHERE v.id = w.k * 3)",
    "SELECT k, word FROM wide WHERE k NOT IN (SELECT k FROM skewed WHERE k > 0)",
    "SELECT k, word FROM wide ORDER BY id LIMIT 5000",
    "SELECT k, word || rank() OVER (ORDER BY id) / 100000 word FROM wide",
    "SELECT k, lag(word) OVER (ORDER BY id) word FROM wide",
    "SELECT k, max(word) word FROM wide GROUP BY ROLLUP (k)",
])
def test_filters_change_no_answer(twins, source, preference):
    twins.db.execute(f"SET damson.join_distribution = {preference}")
    for key in ["k", "word"]:
        twins.check(f"SELECT x.*, f.id FROM ({source}) x JOIN few f USING ({key})")


def test_analyze_shows_time_memory_and_traffic(twins):
    query = "SELECT count(*), max(v.word) FROM wide v JOIN wide w USING (k) WHERE w.id > 10000"
    twins.db.execute("SET damson.join_distribution = partitioned; SET damson.runtime_filters = off")
    nodes = measured(twins.db, query)
    join, scan = find(nodes, Node_Type="Hash Join"), find(nodes, Source="wide w")
    assert join["Actual Own Time"] > 0 and join["Memory"] > 100
    assert join["Min Rows per Segment"] <= join["Actual Rows"] / 3 <= join["Max Rows per Segment"]
    assert (scan["Actual Rows"], scan["Rows Removed by Filter"]) == (20000, 10000)
    moved = find(nodes, Node_Type="Redistribute Motion", Actual_Rows=20000)["Bytes Moved"]
    assert 0.6 * 2 * 20000 < moved < 0.8 * 2 * 20000  # these keys travel in two bytes
    plan = explain(twins.db, query)
    assert re.search(r"Hash Join  \(rows=\d+\) \(actual time=[\d.]+ rows=\d+\)", plan)
    assert all(label in plan for label in ["Memory: ", "Bytes Moved: ", "Rows per Segment: min="])
    assert "time=" not in explain(twins.db, query, "ANALYZE, TIMING OFF")


@pytest.mark.parametrize("test", ["EXISTS", "NOT EXISTS", "id = 0 OR EXISTS"])
def test_an_uncorrelated_exists_stops_at_its_first_row(twins, test):
    """The subquery has 10^13 rows."""
    query = f"SELECT count(*) FROM few WHERE {test} (SELECT FROM wide a, wide b, wide c)"
    twins.db.execute("SET statement_timeout = '60s'")
    twins.check(query)
    twins.check(f"SELECT count(*) FROM few WHERE {test} (SELECT FROM wide WHERE id % 2 > 1)")


@pytest.mark.parametrize("condition", [
    "t{0}.id = t{1}.id", "t{0}.k = t{1}.id / -2", "t{0}.id = t0.id + {0}"])
def test_sixty_tables(twins, condition):
    joins = " ".join(f"JOIN few t{at} ON {condition.format(at, at - 1)}" for at in range(1, 60))
    twins.check(f"SELECT count(*) FROM few t0 {joins}")
