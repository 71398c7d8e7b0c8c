"""Partitions, materialized views, added columns and samples: what no heap can be compared with."""

import re
import subprocess

import psycopg
import pytest

from harness import connect_like, postgres_program, scalar, text_rows, with_storage

SALE = with_storage("""
    CREATE TABLE sale (id int, month int, region text) PARTITION BY RANGE (month) /*by id*/;
    CREATE TABLE early PARTITION OF sale FOR VALUES FROM (0) TO (4);
    CREATE TABLE late PARTITION OF sale FOR VALUES FROM (4) TO (8) PARTITION BY LIST (region);
    CREATE TABLE north PARTITION OF late FOR VALUES IN ('north');
    CREATE TABLE south PARTITION OF late DEFAULT;
    CREATE TABLE rest (region text, month int, id int) /*by id*/;
    ALTER TABLE sale ATTACH PARTITION rest DEFAULT;
    CREATE TABLE buyer (id bigint) /*by id*/;
    INSERT INTO sale SELECT g, g % 12, (ARRAY['north', 'south'])[1 + g / 12 % 2]
    FROM generate_series(1, 2400) g;
    INSERT INTO buyer SELECT generate_series(1, 2400)""")


def plan(db, query):
    return "\n".join(line for line, in db.execute(f"EXPLAIN {query}"))


def scanned(db, query):
    return sorted(set(re.findall(r"Scan on (\w+)", plan(db, query))) - {"buyer"})


def labels(db):
    return dict(db.execute("""SELECT relname, label FROM pg_seclabel JOIN pg_class ON oid = objoid
                              WHERE relnamespace = current_schema()::regnamespace"""))


def test_partitions_are_pruned_wherever_a_condition_reaches_them(db0):
    db0.execute(SALE)
    db0.execute("CREATE VIEW joined AS SELECT month AS m, region FROM sale JOIN buyer USING (id)")
    cases = {
        "sale": ["early", "north", "rest", "south"],
        "sale WHERE month = 2": ["early"],
        "sale WHERE month IN (2, 9)": ["early", "rest"],
        "sale WHERE month = 5 AND region = 'north'": ["north"],
        "late WHERE month = 2 AND month = 5": [],
        "joined WHERE m BETWEEN 4 AND 7 AND region = 'east'": ["south"],
        "buyer b LEFT JOIN sale s ON s.id = b.id AND month = 2": ["early"],
        "sale s LEFT JOIN buyer b ON s.id = b.id AND month = 2":
            ["early", "north", "rest", "south"],
    }
    assert {rows: scanned(db0, f"SELECT count(*) FROM {rows}") for rows in cases} == cases


def test_a_cached_plan_locks_the_partitions_that_it_reads(db0):
    db0.execute(SALE)
    db0.execute("PREPARE early_rows AS SELECT count(*) FROM sale WHERE month = 2")
    db0.execute("SET lock_timeout = 100")
    with connect_like(db0) as other, other.transaction():
        other.execute("LOCK rest")
        assert scalar(db0, "EXECUTE early_rows") == 200
        other.execute("LOCK early")
        with pytest.raises(psycopg.errors.LockNotAvailable):
            db0.execute("EXECUTE early_rows")


def test_partitions_with_one_key_join_in_place(db3):
    db3.execute(SALE)
    db3.execute("ANALYZE sale")
    query = "SELECT id, count(*) FROM sale JOIN buyer USING (id) GROUP BY id"
    assert re.findall(r"(\w+) Motion", plan(db3, query)) == ["Gather"]
    assert scalar(db3, "SELECT count(DISTINCT damson.segment_id()) FROM sale") == 3
    assert "Aggregate  (rows=12)" in plan(db3, "SELECT DISTINCT month FROM sale")
    db3.execute("""CREATE TABLE other PARTITION OF sale FOR VALUES FROM (20) TO (30)
                   WITH (distributed_by = 'month')""")
    assert len(re.findall("Motion", plan(db3, query))) > 1


def test_a_partition_inherits_what_it_does_not_say(db0):
    db0.execute("""
        CREATE TABLE t (a int, b int, c int) PARTITION BY LIST (a)
            USING damson WITH (distributed_by = 'b', order_by = 'c');
        CREATE TABLE sorted PARTITION OF t FOR VALUES IN (1) WITH (order_by = 'a');
        CREATE TABLE copied PARTITION OF t FOR VALUES IN (2) WITH (distribution = 'replicated')""")
    assert labels(db0) == {
        "t": "{version=1,distribution=hashed,distributed_by=b,order_by=c}",
        "sorted": "{version=1,distribution=hashed,distributed_by=b,order_by=a}",
        "copied": "{version=1,distribution=replicated,order_by=c}"}


def test_a_dump_restores_them(cluster3):
    def contents(db):
        return (labels(db), text_rows(db, "TABLE total ORDER BY 1"), text_rows(
            db, "SELECT tableoid::regclass::text, sum(id), sum(n) FROM sale GROUP BY 1 ORDER BY 1"))

    with cluster3.database() as source, cluster3.database() as target, \
            cluster3.connect(source) as old, cluster3.connect(target) as new:
        old.execute(SALE)
        old.execute(with_storage("""
            ALTER TABLE sale ADD n int DEFAULT 4;
            CREATE INDEX ON sale (id);
            CREATE MATERIALIZED VIEW total /*by month*/
                AS SELECT sum(id), month FROM sale GROUP BY 2;
            CREATE UNIQUE INDEX ON total (month)"""))
        url = cluster3.node()["url"]
        dump = subprocess.run([postgres_program("pg_dump"),
                               psycopg.conninfo.make_conninfo(url, dbname=source)],
                              check=True, capture_output=True).stdout
        subprocess.run([postgres_program("psql"), "-Xq", "--set=ON_ERROR_STOP=1",
                        psycopg.conninfo.make_conninfo(url, dbname=target)], input=dump, check=True)
        assert contents(new) == contents(old)
        assert new.execute("SELECT * FROM damson.check()").fetchall() == []


def test_a_concurrent_refresh_leaves_the_view_readable(db):
    db.execute(with_storage("""
        CREATE TABLE t /*by a*/ AS SELECT generate_series(1, 9) AS a;
        CREATE MATERIALIZED VIEW v /*by a*/ AS TABLE t;
        CREATE UNIQUE INDEX ON v (a);
        DELETE FROM t WHERE a > 2"""))
    with connect_like(db) as other, other.transaction():
        other.execute("REFRESH MATERIALIZED VIEW CONCURRENTLY v")
        assert scalar(db, "SELECT count(*) FROM v") == 9
    assert scalar(db, "SELECT count(*) FROM v") == 2


@pytest.mark.parametrize("query", ["SELECT count(*) FROM v", "SELECT a FROM v WHERE a = 1"])
def test_an_older_snapshot_never_finds_a_refreshed_view_empty(db, query):
    db.execute(with_storage("""
        CREATE MATERIALIZED VIEW v /*by a*/ AS SELECT generate_series(1, 9) AS a;
        CREATE UNIQUE INDEX ON v (a)"""))
    with connect_like(db) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("REFRESH MATERIALIZED VIEW v")
        with pytest.raises(psycopg.errors.SerializationFailure):
            reader.execute(query)
        reader.execute("ROLLBACK; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("REFRESH MATERIALIZED VIEW CONCURRENTLY v")
        assert scalar(reader, query) > 0


def test_only_the_coordinator_checks_the_hash_of_an_enum(db3):
    labels = ", ".join(f"'{number}'" for number in range(30))
    db3.execute(with_storage(f"""
        CREATE TYPE code AS ENUM ({labels});
        CREATE TABLE t (id int, code code, n int) PARTITION BY HASH (code) /*by id*/;
        CREATE TABLE even PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE odd PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO t SELECT g, (g % 30)::text::code, 0 FROM generate_series(1, 90) g"""))
    rows = scalar(db3, "SELECT count(*) FROM odd")
    assert db3.execute("UPDATE odd SET n = 1").rowcount == rows
    assert db3.execute("INSERT INTO odd SELECT * FROM odd").rowcount == rows
    assert scalar(db3, """SELECT count(*) FROM t
                          WHERE satisfies_hash_partition('t'::regclass, 2, 1, code)""") == 2 * rows
    with pytest.raises(psycopg.errors.CheckViolation):
        db3.execute("INSERT INTO even SELECT * FROM odd LIMIT 1")
    attach = "ALTER TABLE t ATTACH PARTITION odd FOR VALUES WITH (MODULUS 2, REMAINDER 1)"
    db3.execute("ALTER TABLE t DETACH PARTITION odd")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="hash of an enum"):
        db3.execute(attach)
    db3.execute(f"TRUNCATE odd; {attach}")


def test_a_permanent_object_cannot_depend_on_a_temporary_one(db3):
    db3.execute("CREATE TEMP TABLE scratch (a int)")
    for statement in ["CREATE FUNCTION {}f(scratch) RETURNS int RETURN 1",
                      "CREATE DOMAIN {}d AS scratch[]", "CREATE TABLE {}t (a scratch)"]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="depend on temporary"):
            db3.execute(statement.format(""))
        db3.execute(statement.format("pg_temp."))


def test_a_function_that_sets_the_role_is_refused(db3):
    db3.execute("CREATE FUNCTION f() RETURNS int SET work_mem = '1MB' RETURN 1")
    for statement in ["CREATE FUNCTION g() RETURNS int SET role = pg_monitor RETURN 1",
                      "ALTER FUNCTION f SET SESSION AUTHORIZATION pg_monitor"]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="a function that sets"):
            db3.execute(statement)
    db3.execute("ALTER FUNCTION f RESET ALL")


def test_a_default_that_segments_cannot_compute_is_refused_in_a_block(db3):
    db3.execute(with_storage("""
        CREATE TABLE t (a int) /*by a*/;
        CREATE TABLE copied (a int) /*replicated*/;
        CREATE SEQUENCE numbers;
        CREATE DOMAIN stamp AS timestamptz DEFAULT now()"""))
    for change in ["t ADD b serial", "t ADD b int GENERATED ALWAYS AS IDENTITY", "t ADD b stamp",
                   "t ADD b int DEFAULT nextval('numbers')", "copied ADD b real DEFAULT random()"]:
        with pytest.raises(psycopg.errors.FeatureNotSupported) as raised, db3.transaction():
            db3.execute(f"ALTER TABLE {change}")
        assert raised.value.diag.message_hint, change


@pytest.mark.parametrize("storage",
                         ["/*by id*/", "/*replicated*/", "PARTITION BY HASH (id) /*by id*/"])
def test_a_sample_has_its_share_of_the_rows(db, storage):
    def drawn(sample):
        return scalar(db, f"SELECT array_agg(id ORDER BY id) FROM t TABLESAMPLE {sample}") or []

    db.execute(with_storage(f"CREATE TABLE t (id int) {storage}"))
    if "PARTITION" in storage:
        db.execute("CREATE TABLE whole PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)")
    db.execute("INSERT INTO t SELECT generate_series(1, 10000)")
    assert [len(drawn(f"SYSTEM ({percent})")) for percent in (0, 100)] == [0, 10000]
    repeatable = drawn("BERNOULLI (20) REPEATABLE (7)")
    assert len(set(repeatable)) == pytest.approx(2000, abs=300)
    assert repeatable == drawn("BERNOULLI (20) REPEATABLE (7)")
    assert drawn("BERNOULLI (20)") != drawn("BERNOULLI (20)")
    with pytest.raises(psycopg.errors.InvalidTablesampleArgument):
        drawn("BERNOULLI (101)")


def test_each_partition_is_sampled_by_itself(db):
    db.execute(with_storage("CREATE TABLE t (id int, side int) PARTITION BY LIST (side) /*by id*/"))
    for side in (1, 2):
        db.execute(f"CREATE TABLE t{side} PARTITION OF t FOR VALUES IN ({side})")
        db.execute(f"INSERT INTO t{side} SELECT generate_series(1, 1000), {side}")
    drawn_once = scalar(db, """SELECT count(*) FROM (
        SELECT FROM t TABLESAMPLE BERNOULLI (50) GROUP BY id HAVING count(*) = 1) s""")
    assert drawn_once == pytest.approx(500, abs=150)
