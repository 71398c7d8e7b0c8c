"""Queries give the same answers when their rows do not fit in damson.memory_limit."""

import contextlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from psycopg import errors

from harness import Twins, scalar
from probes import wait_until

# Three rows in five have k = 1, and one in ten has none.
TABLES = """
    CREATE TYPE mood AS ENUM ('sad', 'glad', 'mad');
    CREATE TABLE t (id int, k int, u int, word text, price numeric(12, 2), amount numeric,
                    ratio float8, mood mood, span interval) /*by id*/;
    CREATE TABLE s (id int, k int, word text) /*by id*/;
    INSERT INTO t SELECT i, CASE WHEN i % 10 < 6 THEN 1 WHEN i % 10 > 6 THEN i END,
        i * 7919 % 15013, CASE WHEN i % 13 > 0 THEN repeat(md5((i / 2)::text), i % 3) END,
        i % 977 / 4.0,
        CASE i % 97 WHEN 0 THEN 1e50 + i WHEN 1 THEN NULL ELSE round(i / 7.0, i % 4) END,
        i % 100 / 8.0, (enum_range(NULL::mood))[i % 4], i % 50 * interval '1 hour'
        FROM generate_series(1, 15000) i;
    INSERT INTO s SELECT i, CASE WHEN i % 3000 = 0 THEN 1 WHEN i % 11 > 0 THEN i * 2 END,
        md5(i::text) FROM generate_series(1, 9000) i;
    ANALYZE t, s"""


def overestimated(rows, times):
    """The planner expects many times these rows, so it builds on the other input."""
    for _ in range(times):
        rows = f"(SELECT id, k, word, generate_series(id, id) FROM {rows} r)"
    return rows


S, T = overestimated("s", 1), overestimated("t", 1)
FEW = overestimated("(SELECT * FROM s WHERE id <= 30)", 4)
TWO = "(SELECT * FROM s WHERE id <= 2)"
JOINS = {
    "inner": "SELECT t.id, t.mood, t.amount, s.word FROM t JOIN s ON t.u = s.k",
    "strings": "SELECT t.id, s.id FROM t JOIN s USING (word)",
    "computed keys": "SELECT t.id, s.id FROM t JOIN s ON t.u + 1 = s.k * 1.0 AND t.k < s.id",
    "two keys": "SELECT a.id, b.span FROM t a JOIN t b USING (amount, mood)",
    "left": "SELECT t.id, s.word FROM t LEFT JOIN s ON t.k = s.k AND t.id > s.id",
    "right": "SELECT t.id, s.word FROM t RIGHT JOIN s USING (k)",
    "full": "SELECT t.id, t.word, s.id FROM t FULL JOIN s ON t.k = s.k AND t.id > s.id",
    "semi": "SELECT id FROM t WHERE k IN (SELECT k FROM s)",
    "right anti": "SELECT id FROM s WHERE NOT EXISTS (SELECT FROM t WHERE t.k = s.k)",
    "not in": "SELECT id FROM t WHERE k NOT IN (SELECT k FROM s WHERE k > 0)",
    "mark": "SELECT id, k IN (SELECT k FROM s) FROM t",
    "hot inner": f"SELECT t.id, t.word, s.id FROM t JOIN {S} s USING (k)",
    "hot left": f"SELECT t.word, s.id FROM {S} s LEFT JOIN t ON t.k = s.k AND t.u < s.id - 3000",
    "hot right": f"SELECT t.word, s.id FROM t LEFT JOIN {S} s USING (k)",
    "hot full": f"SELECT t.word, s.id FROM {S} s FULL JOIN t ON t.k = s.k AND t.u < s.id - 3000",
    "hot semi": f"SELECT id FROM {S} s WHERE EXISTS (SELECT FROM t WHERE k = s.k AND u < s.id / 9)",
    "hot anti": f"SELECT id FROM {S} s WHERE NOT EXISTS (SELECT FROM t WHERE k = s.k)",
    "hot mark": "SELECT id, k IN (SELECT k FROM t) FROM s",
    "hot right semi": f"SELECT id, word FROM t WHERE k IN (SELECT k FROM {T} o)",
    "nested loop": f"SELECT s.id, t.word FROM {FEW} s JOIN t ON t.u < s.id",
    "nested anti": f"""SELECT id FROM {FEW} s
                       WHERE NOT EXISTS (SELECT FROM t WHERE t.word > s.word AND t.u < s.id)""",
    "nested right": f"SELECT s.id, t.word FROM {FEW} s RIGHT JOIN t ON t.u < s.id",
    "stacked": """SELECT a.id, count(*) FROM t a JOIN t b ON a.u = b.id JOIN s ON b.u = s.k
                  GROUP BY a.id""",
}
GROUPS = {
    "all kinds": """SELECT u / 2, count(*), count(word), sum(id), sum(price), sum(amount),
                           avg(amount), sum(ratio), min(word), max(amount), bool_or(k > 1)
                    FROM t GROUP BY 1""",
    "hot key": "SELECT k, word, count(*), max(mood) FROM t GROUP BY k, word",
    "distinct": "SELECT DISTINCT word, mood FROM t",
    "distinct aggregates": "SELECT count(DISTINCT word), sum(DISTINCT u), count(*) FROM t",
    "grouping sets": "SELECT word, u, sum(price) FROM t GROUP BY ROLLUP (word, u)",
    "set operation": "SELECT word FROM t EXCEPT ALL SELECT word FROM s",
    "on the host": """SELECT k, stddev(price), md5(string_agg(word, '' ORDER BY id))
                      FROM t GROUP BY k""",
    "one on the host": "SELECT percentile_disc(0.3) WITHIN GROUP (ORDER BY amount) FROM t",
}
WINDOWS = {
    "ranks": """SELECT id, rank() OVER w, dense_rank() OVER w FROM t
                WINDOW w AS (PARTITION BY k ORDER BY price DESC)""",
    "one partition": "SELECT id, row_number() OVER (ORDER BY word, id) FROM t",
    "running": """SELECT id, sum(amount) OVER w, max(word) OVER w, sum(ratio / 3) OVER w FROM t
                  WINDOW w AS (PARTITION BY k ORDER BY u ROWS UNBOUNDED PRECEDING)""",
    "peers": """SELECT id, count(word) OVER w, min(word) OVER w, avg(price) OVER w, rank() OVER w
                FROM t WINDOW w AS (PARTITION BY k ORDER BY mood)""",
    "whole": "SELECT id, sum(amount) OVER (PARTITION BY k), count(*) OVER () FROM t",
    "shifts": """SELECT id, lag(word) OVER w, lead(amount, 3000) OVER w, lag(mood, 20000) OVER w,
                        count(*) OVER w FROM t WINDOW w AS (PARTITION BY k ORDER BY u)""",
    "on the host": """SELECT id, ntile(7) OVER w, sum(price) OVER w, first_value(word) OVER w FROM t
                      WINDOW w AS (PARTITION BY k ORDER BY u ROWS BETWEEN 2 PRECEDING AND
                                   CURRENT ROW)""",
    "range on the host": """SELECT id, count(*) OVER (ORDER BY span RANGE
                                BETWEEN '2 hours' PRECEDING AND CURRENT ROW) FROM t""",
    "distinct on": "SELECT DISTINCT ON (word) word, id FROM t ORDER BY word, u",
}
SHARED = {
    "twice": """WITH w AS MATERIALIZED (SELECT id, word, amount, mood FROM t)
                SELECT * FROM w WHERE id % 2 = 0 UNION ALL SELECT * FROM w WHERE id % 3 = 0""",
}
SORTS = {
    "strings": "SELECT word, id, amount, mood FROM t ORDER BY word DESC NULLS LAST, id",
    "equal keys": "SELECT k, amount, id FROM t ORDER BY k, amount, id",
    "limit": "SELECT word, id FROM t ORDER BY word, id LIMIT 5000 OFFSET 700",
    "shared": "WITH w AS MATERIALIZED (SELECT word, u FROM t ORDER BY u) SELECT * FROM w",
}
ENDLESS = "SELECT a.id, b.word FROM t a, t b, t c WHERE a.id + b.id + c.id > 0 ORDER BY 2, 1"


@pytest.fixture(scope="module", params=[0, 3], ids=["0seg", "3seg"])
def loaded(request, cluster0):
    cluster = request.getfixturevalue(f"cluster{request.param}")
    with cluster.database() as name, cluster.connect(name) as db, \
            cluster0.database() as heap_name, cluster0.connect(heap_name) as heap:
        twins = Twins(db, heap)
        for statement in TABLES.split(";"):
            twins.execute(statement)
        heap.execute("SET jit = off; SET work_mem = '64MB'; SET enable_nestloop = off")
        yield cluster, twins


@pytest.fixture
def twins(loaded):
    cluster, twins = loaded
    twins.db.execute("RESET ALL; SET damson.fallback = error; SET damson.threads = 2;"
                     "SET damson.memory_limit = '128kB'")
    yield twins
    cluster.assert_no_new_crash()


def explain(db, query):
    return "\n".join(line for line, in db.execute(f"EXPLAIN (ANALYZE, TIMING OFF) {query}"))


def run(db, query):
    """The measured plan and the rows, which are fetched as one text because that is quicker."""
    width = len(db.execute(f"SELECT * FROM ({query}) q LIMIT 0").description)
    columns = ", ".join(f"c{number}" for number in range(width))
    with db.transaction(force_rollback=True):
        plan = explain(db, f"CREATE TEMP TABLE result ({columns}) USING heap AS {query}")
        return plan, scalar(db, "SELECT string_agg(r::text, '|') FROM result r").split("|")


def check_spills(twins, query, ordered=False):
    (plan, actual), (_, expected) = run(twins.db, query), run(twins.heap, query)
    is_same = actual == expected if ordered else sorted(actual) == sorted(expected)
    assert is_same, sorted(set(actual) ^ set(expected))[:10]
    assert re.search(r"Rows Spilled: \d+\n *Disk Written: \d+ kB", plan), plan


@pytest.mark.parametrize("name", JOINS)
def test_joins(twins, name):
    check_spills(twins, JOINS[name])


@pytest.mark.parametrize("name", GROUPS)
def test_groups(twins, name):
    check_spills(twins, GROUPS[name])


@pytest.mark.parametrize("name", WINDOWS)
def test_windows(twins, name):
    check_spills(twins, WINDOWS[name])


@pytest.mark.parametrize("name", SHARED)
def test_shared_subplans(twins, name):
    check_spills(twins, SHARED[name])


@pytest.mark.parametrize("name", SORTS)
def test_sorts(twins, name):
    check_spills(twins, SORTS[name], ordered=True)


@pytest.mark.parametrize("condition", ["false", "true"])
def test_a_full_join_without_keys(twins, condition):
    check_spills(twins, f"""SELECT s.id, t.word FROM {overestimated(TWO, 5)} s
                            FULL JOIN t ON {condition}""")


@pytest.mark.parametrize("kind", ["", "FULL"])
def test_a_merge_join(twins, kind):
    twins.execute("DROP TABLE IF EXISTS sorted")
    twins.execute("CREATE TABLE sorted /*by u in order of u*/ AS SELECT u / 2 u, id, word FROM t")
    query = f"SELECT a.id, b.word FROM sorted a {kind} JOIN sorted b ON a.u = b.u AND a.id < b.id"
    assert re.search("Merge (Full )?Join", explain(twins.db, query))
    check_spills(twins, query)


def test_what_fits_does_not_spill(twins):
    twins.db.execute("SET damson.memory_limit = '64MB'; SET temp_file_limit = 0")
    for query in (JOINS["stacked"], GROUPS["all kinds"], WINDOWS["shifts"], SORTS["shared"]):
        assert "Spilled" not in explain(twins.db, query)


def test_part_of_a_join_stays_in_memory(twins):
    many = "(SELECT t.id * 32 + s.id AS n FROM t, s WHERE s.id <= 32)"
    segments = max(1, scalar(twins.db, "SELECT count(*) FROM damson.segments"))
    twins.db.execute(f"SET damson.memory_limit = '{5 + 15 // segments}MB'")
    query = f"SELECT count(*), sum(a.n) FROM {many} a FULL JOIN {many} b USING (n)"
    twins.check(query)
    spilled = sum(map(int, re.findall(r"Rows Spilled: (\d+)", explain(twins.db, query))))
    assert 480000 < spilled < 2 * 480000


def test_numbering_without_an_order_keeps_no_rows(twins):
    twins.db.execute("SET temp_file_limit = 0")
    _, rows = run(twins.db, "SELECT row_number() OVER w, count(*) OVER w FROM t"
                            " WINDOW w AS (ROWS UNBOUNDED PRECEDING)")
    assert rows == [f"({number},{number})" for number in range(1, 15001)]
    twins.db.execute("RESET damson.memory_limit")
    numbers = twins.db.execute("SELECT row_number() OVER () FROM t a, t b, t c LIMIT 3").fetchall()
    assert numbers == [(1,), (2,), (3,)]


@pytest.mark.parametrize("limit", ["128kB", "1GB"])
def test_equal_keys_do_not_cost_their_product(twins, limit):
    twins.db.execute(f"SET damson.memory_limit = '{limit}'")
    ones = "(SELECT t.id / 99999 AS k FROM t, s WHERE s.id <= {})"
    for left, right in [(20, 10), (10, 20)]:
        assert left * 15000 == scalar(
            twins.db, f"SELECT count(*) FROM {ones.format(left)} a"
                      f" WHERE k IN (SELECT k FROM {ones.format(right)} b)")


def test_keys_with_one_placement_hash_do_not_cost_their_square(twins):
    """The hash that places a numeric is its remainder by this prime."""
    twins.db.execute("RESET damson.memory_limit")
    keys = f"""WITH keys AS MATERIALIZED (
        SELECT (t.id * 20 + s.id) * {2 ** 61 - 1}::numeric AS k FROM t, s WHERE s.id <= 20)"""
    assert scalar(twins.db, f"{keys} SELECT count(DISTINCT k) FROM keys") == 300000
    assert scalar(twins.db, f"{keys} SELECT count(*) FROM keys a JOIN keys b USING (k)") == 300000


def backends(cluster):
    pids = []
    for segment in [None, *range(cluster.segments)]:
        with cluster.connect(segment=segment) as node:
            pids += [pid for pid, in node.execute("SELECT pid FROM pg_stat_activity")]
    return pids


def has_spill_file(pids):
    for pid in pids:
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    if "/pgsql_tmp/" in os.readlink(link):
                        return True
    return False


def named_files(cluster):
    return [path for folder in cluster.data_dirs()
            for path in Path(folder).glob("base/pgsql_tmp/*")]


def test_temp_file_limit_is_kept(loaded, twins):
    twins.db.execute("SET temp_file_limit = '300kB'")
    for query in (ENDLESS, "SELECT stddev(a.price) FROM t a, t b"):
        with pytest.raises(errors.ConfigurationLimitExceeded) as raised:
            twins.db.execute(query)
        assert raised.value.diag.message_primary == (
            "temporary file size exceeds temp_file_limit (300kB)")
    pids = backends(loaded[0])
    wait_until(lambda: not has_spill_file(pids))


def test_a_cancel_leaves_no_file(loaded, twins):
    cluster = loaded[0]
    pids = backends(cluster)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(twins.db.execute, ENDLESS)
        try:
            wait_until(lambda: has_spill_file(pids))
            assert not named_files(cluster)
        finally:
            twins.db.cancel()
        assert isinstance(running.exception(), errors.QueryCanceled)
    wait_until(lambda: not has_spill_file(pids))


@pytest.mark.slow
def test_a_crash_leaves_no_file(private_cluster):
    cluster = private_cluster(0)
    with cluster.connect() as db, ThreadPoolExecutor(1) as pool:
        db.execute("CREATE TABLE t USING damson AS SELECT id, md5(id::text) AS word"
                   " FROM generate_series(1, 10000) id; SET damson.memory_limit = '1MB'")
        pids = [db.info.backend_pid]
        running = pool.submit(db.execute, ENDLESS)
        try:
            wait_until(lambda: has_spill_file(pids))
        finally:
            cluster.kill()
        assert running.exception()
    wait_until(lambda: not has_spill_file(pids))
    assert not named_files(cluster)
