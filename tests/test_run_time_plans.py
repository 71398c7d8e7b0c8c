"""Merge joins, partitions skipped while running, and estimates for tables never analyzed."""

import re

import pytest

from harness import scalar


def explain(db, query, options="ANALYZE"):
    return "\n".join(line for line, in db.execute(f"EXPLAIN ({options}) {query}"))


def test_tables_in_the_order_of_their_key_are_merged(twins):
    twins.db.execute("SET damson.fallback = error; SET damson.threads = 3")
    twins.execute("CREATE TABLE head (k bigint, n int) /*by k in order of k*/")
    twins.execute("CREATE TABLE line (k bigint, n int) /*by k in order of k*/")
    twins.execute("CREATE TABLE loose (k bigint, n int) /*by k*/")
    for part in range(2):
        twins.execute(f"INSERT INTO head SELECT i * 1001 - 9999, i % 3"
                      f" FROM generate_series({part}, 60000, 2) i")
    twins.execute("INSERT INTO line SELECT i / 3 * 2002 - 9999, i % 5"
                  " FROM generate_series(-30, 120000) i")
    for table in ["head", "line"]:
        twins.execute(f"INSERT INTO {table} VALUES (NULL, 1), (-9999, 1), (5, 2), (-7997, 0),"
                      " (9223372036854775807, 1), (-9223372036854775807, 1)")
    twins.execute("INSERT INTO loose SELECT * FROM head")
    pairs = "SELECT count(*), sum(h.k), sum(l.k), sum(h.n * l.n) FROM head h"
    for query in [
            *(f"{pairs} {kind} JOIN line l USING (k)" for kind in ["", "LEFT", "RIGHT", "FULL"]),
            f"{pairs} JOIN line l USING (n, k)",
            f"{pairs} LEFT JOIN line l ON h.k = l.k AND h.n < l.n WHERE h.k % 7 = 0",
            "SELECT sum(k) FROM head h WHERE EXISTS (SELECT FROM line l WHERE l.k = h.k)",
            "SELECT sum(k) FROM line l WHERE NOT EXISTS (SELECT FROM head h WHERE l.k = h.k)"]:
        twins.check(query)
        assert re.search(r"Merge (\w+ )*Join", explain(twins.db, query, "COSTS OFF")), query
    assert "Hash Join" in explain(twins.db, f"{pairs} JOIN loose l USING (k)", "COSTS OFF")


def test_a_joins_keys_and_parameters_skip_partitions(twins):
    twins.db.execute("SET damson.fallback = error; SET plan_cache_mode = force_generic_plan")
    twins.execute("CREATE TABLE sale (id int, day date, area text) PARTITION BY RANGE (day)"
                  " /*by id*/")
    for month in range(1, 5):
        twins.execute(f"CREATE TABLE sale_{month} PARTITION OF sale FOR VALUES FROM"
                      f" ('2024-0{month}-01') TO ('2024-0{month + 1}-01') PARTITION BY LIST (area)")
        for name, bound in [("n", "FOR VALUES IN ('north', 'east')"), ("rest", "DEFAULT")]:
            twins.execute(f"CREATE TABLE sale_{month}_{name} PARTITION OF sale_{month} {bound}")
    twins.execute("INSERT INTO sale SELECT i, date '2024-01-01' + i % 121,"
                  " (ARRAY['north', 'east', 'west', NULL])[i % 4 + 1]"
                  " FROM generate_series(1, 4000) i")
    twins.execute("CREATE TABLE holiday (day date, area text) /*replicated*/")
    twins.execute("INSERT INTO holiday VALUES ('2024-01-31', 'west'), ('2024-04-01', 'west')")
    twins.execute("PREPARE q(date, text) AS"
                  " SELECT count(*), sum(id) FROM sale WHERE day >= $1 AND area = $2")
    totals = "SELECT count(*), sum(id) FROM sale"
    for query, skipped in [(f"{totals} JOIN holiday USING (day)", 4),
                           (f"{totals} JOIN holiday USING (area)", 4),
                           (f"{totals} LEFT JOIN holiday USING (day)", 0),
                           ("EXECUTE q('2024-02-29', 'east')", 2),
                           ("EXECUTE q('2024-03-01', 'west')", 6)]:
        assert twins.check(query)[0][0] != "0"
        assert explain(twins.db, query).count("Partition Skipped") == skipped, query


def test_stripes_give_estimates_before_any_analyze(db):
    db.execute("CREATE TABLE t (id int, kind text, n bigint) USING damson"
               " WITH (autovacuum_enabled = off)")
    db.execute("INSERT INTO t SELECT i, 'kind ' || i % 300, i % 5000 * 1000"
               " FROM generate_series(1, 60000) i")
    assert scalar(db, "SELECT count(*) FROM pg_statistic WHERE starelid = 't'::regclass") == 0
    for query, rows in [("SELECT DISTINCT kind FROM t", 300),
                        ("SELECT DISTINCT id FROM t WHERE n < 250000", 3000),
                        ("SELECT FROM t a JOIN t b USING (n)", 720000)]:
        plan = scalar(db, f"EXPLAIN (FORMAT JSON) {query}")[0]["Plan"]
        assert plan["Plan Rows"] == pytest.approx(rows, rel=0.25), query
