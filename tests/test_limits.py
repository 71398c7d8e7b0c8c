"""The sizes that docs/limits.md promises."""

import hashlib

import pytest
from psycopg import errors

from harness import damson, open_folder, scalar, with_storage
from stress import stress

pytestmark = pytest.mark.slow


def test_1600_columns(twins):
    types = ["int", "smallint", "text", "numeric(6, 1)"]
    columns = range(1, 1600)
    twins.execute("CREATE TABLE t (id int PRIMARY KEY, %s) /*by id*/"
                  % ", ".join(f"c{n} {types[n % 4]}" for n in columns))
    twins.copy("COPY t FROM STDIN", "".join(f"{-i}" + "\t1" * 1599 + "\n" for i in range(100)))
    # While the rows are few: PostgreSQL's ANALYZE takes the square of the columns for each.
    twins.execute("ANALYZE t")
    twins.execute("ALTER TABLE t SET (autovacuum_enabled = off)")
    values = ", ".join(f"nullif((i + {n}) % 7, 0)" for n in columns)
    twins.execute(f"INSERT INTO t SELECT i, {values} FROM generate_series(1, 3300) i")
    twins.execute("UPDATE t SET c1599 = 9 WHERE c1 = 1 AND id < 200")
    twins.execute("UPDATE t SET id = id + 5000 WHERE id = 7")
    twins.execute("VACUUM t")
    twins.execute("ALTER TABLE t ALTER c4 TYPE bigint")
    twins.check("SELECT * FROM t WHERE id = 3000")
    twins.check("SELECT md5(string_agg(t::text, '' ORDER BY id)) FROM t WHERE id < 300")
    twins.check("SELECT %s FROM t" % ", ".join(f"max(c{n})" for n in columns))
    twins.check("SELECT DISTINCT %s FROM t" % ", ".join(f"c{n}" for n in columns))
    twins.check("SELECT a.* FROM t a JOIN t b ON a.c4 = b.id ORDER BY a.id LIMIT 3", ordered=True)
    twins.check("SELECT * FROM t WHERE id < 5 EXCEPT SELECT * FROM t WHERE id < 3")
    assert twins.check_error("ALTER TABLE t ADD one_more int") == "54011"


def test_values_of_100_mb(db):
    value = bytes(range(32, 127)).replace(b"\\", b"") * 1115506
    digest = hashlib.md5(value).hexdigest()
    db.execute(with_storage("CREATE TABLE t (id int PRIMARY KEY, other int, v text) /*by id*/"))
    with db.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write(b"1\t2\t" + value + b"\n2\t1\tsmall\n")
    db.execute("UPDATE t SET id = 3 WHERE id = 1")
    db.execute("VACUUM ANALYZE t")
    db.execute("INSERT INTO t SELECT 4, other, v FROM t WHERE id = 3")
    assert db.execute("SELECT md5(max(a.v)), count(*) FROM t a JOIN t b ON a.other = b.id "
                      "GROUP BY b.other").fetchall() == [(digest, 2)]
    assert scalar(db, "SELECT v FROM t ORDER BY v LIMIT 1").encode() == value
    with pytest.raises(errors.ProgramLimitExceeded):
        db.execute("SELECT repeat(v, 11) FROM t")


def test_a_page_of_large_values_need_not_fit_in_memory(db0):
    db0.execute(with_storage("CREATE TABLE t (id int, v text COMPRESSION lz4) /*by id*/"))
    for row in range(60):
        db0.execute("INSERT INTO t VALUES (%s, repeat(repeat('x', 1000), 2000))", [row])
    assert scalar(db0, "SELECT hot_rows FROM damson.shards "
                  "WHERE table_schema = current_schema") == 60
    db0.execute("SET damson.memory_limit = '16MB'")
    assert db0.execute("SELECT sum(id), sum(length(v)) FROM t").fetchone() == (1770, 120000000)


def test_interleaved_rows_of_many_partitions_go_to_stripes(db):
    db.execute(with_storage("CREATE TABLE t (p int, a int) PARTITION BY LIST (p) /*by p*/"))
    for p in range(40):
        db.execute(f"CREATE TABLE t{p} PARTITION OF t FOR VALUES IN ({p})")
    with db.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write("".join(f"{i % 40}\t{i}\n" for i in range(48000)))
    assert db.execute("SELECT sum(row_count), sum(hot_rows), sum(stripes) FROM damson.shards "
                      "WHERE table_schema = current_schema").fetchone() == (48000, 0, 40)


def test_2000_partitions(cluster):
    with cluster.database() as name, cluster.connect(name) as db:
        db.execute(with_storage("CREATE TABLE t (p int, a int) PARTITION BY LIST (p) /*by a*/"))
        for first in range(0, 2000, 500):
            db.execute(";".join(f"CREATE TABLE t{p} PARTITION OF t FOR VALUES IN ({p})"
                                for p in range(first, first + 500)))
        db.execute("INSERT INTO t SELECT i % 2000, i FROM generate_series(1, 100000) i")
        with db.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write("".join(f"{i % 2000}\t{-i}\n" for i in range(100000)))
        assert db.execute("SELECT count(*), sum(a) FROM t").fetchall() == [(200000, 100000)]
        assert scalar(db, "SELECT count(*) FROM t WHERE p = 77") == 100
        assert scalar(db, "SELECT count(*) FROM t x JOIN t y ON x.a = -y.a") == 199999
        assert db.execute("UPDATE t SET a = 0 WHERE a BETWEEN 1 AND 10").rowcount == 10
        assert db.execute("DELETE FROM t WHERE a < -99000").rowcount == 999
        db.execute("ANALYZE t")
        db.execute("ALTER TABLE t ADD b int DEFAULT 1")
        assert scalar(db, "SELECT sum(b) FROM t") == 199001
        db.execute("TRUNCATE t")
        db.execute("DROP TABLE t")
    cluster.assert_no_new_crash()


def test_10000_tiny_loads(db):
    db.execute(with_storage("CREATE TABLE t (a int PRIMARY KEY, b text) /*by a in order of b*/"))
    for load in range(5000):
        with db.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write(f"{load}\tone\n")
    db.execute("DO $$BEGIN FOR load IN 5000..9999 LOOP "
               "INSERT INTO t SELECT load, 'two' FROM generate_series(1, 1); END LOOP; END$$")
    assert scalar(db, "SELECT count(DISTINCT a) FROM t") == 10000
    db.execute("VACUUM t")
    assert scalar(db, "SELECT max(stripes) FROM damson.shards "
                  "WHERE (table_schema, table_name) = (current_schema, 't')") <= 2


def test_a_session_forgets_stripes_that_are_gone(db0):
    db0.execute(with_storage("CREATE TABLE t (a int PRIMARY KEY) /*by a*/"))
    for _ in range(30):
        db0.execute("TRUNCATE t")
        db0.execute("INSERT INTO t SELECT generate_series(1, 5000)")
        assert scalar(db0, "SELECT a FROM t WHERE a = 7") == 7
    assert 1 <= scalar(db0, "SELECT count(*) FROM pg_backend_memory_contexts "
                       "WHERE name = 'Damson stripe'") < 10


def test_keys_past_32_columns_are_refused(db):
    names = ", ".join(f"c{n}" for n in range(33))
    for storage in [f"by {names}", f"by c0 in order of {names}"]:
        with pytest.raises(errors.TooManyColumns, match="more than 32 columns"):
            db.execute(with_storage(
                f"CREATE TABLE t ({names.replace(',', ' int,')} int) /*{storage}*/"))


def test_257_segments_are_refused():
    with open_folder() as parent:
        refused = damson("start", parent / "cluster", "--segments", 257, check=False)
        assert refused.returncode != 0 and "from 0 to 256" in refused.stderr
        assert not (parent / "cluster").exists()


def test_8_segments_under_a_mixed_load(private_cluster):
    assert stress(private_cluster(8), client_count=4, seconds=15) == []
