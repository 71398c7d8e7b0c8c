"""Stripes: what goes in comes out, loads are atomic and durable, and files are freed."""

import contextlib
import os
import shutil
import time

import psycopg
import pytest
from harness import connect_like, scalar, text_rows
from standbys import running_standby

MANY = 4000  # rows, which make a stripe on each of three segments
SERIES = "SELECT i, 'row ' || i FROM generate_series(1, {}) i"

USER_TYPES = """
    CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
    CREATE DOMAIN price AS numeric(8, 3) CHECK (VALUE > 0);
    CREATE TYPE pair AS (gone int, m mood, d date, f float8, p price, t text[]);
    ALTER TYPE pair DROP ATTRIBUTE gone;
    CREATE TYPE moods AS RANGE (subtype = mood, multirange_type_name = many_moods);
"""

VALUES = {
    "boolean": ["t", "f"],
    "smallint": ["-32768", "32767", "0"],
    "integer": ["-2147483648", "2147483647"],
    "bigint": ["-9223372036854775808", "9223372036854775807"],
    "real": ["NaN", "-Infinity", "-0", "1.1754944e-38"],
    "float8": ["NaN", "Infinity", "0.1", "5e-324"],
    "numeric(18, 0)": ["999999999999999999", "-999999999999999999", "0", "NaN", "10000"],
    "numeric(18, 18)": ["0.999999999999999999", "-0.000000000000000001", "0.0001"],
    "numeric(15, 2)": ["0.01", "-1234567890123.45", "100000000", "0"],
    "numeric(2, 5)": ["0.00099", "-0.00001"],
    "numeric(5, -2)": ["1234500", "-100"],
    "numeric(40, 7)": ["1e32", "-0.0000001", "922337203685.4775807"],
    "numeric": ["NaN", "Infinity", "-Infinity", "1e1000", "-1e-1000", "0.000", "1.50",
                "9223372036854775807", "-9223372036854775808", "1e-64", "1e256"],
    "text": ["", "twelve bytes", "thirteen byte", "é" * 200],
    "varchar(5)": ["a  ", "ééééé"],
    "char(6)": ["", "é é", "abcdef"],
    "bpchar": ["a  ", "b"],
    '"char"': ["a", "\\377"],
    "name": ["x", "n" * 63],
    "bytea": ["\\x", "\\x00ff20"],
    "uuid": ["00112233-4455-6677-8899-aabbccddeeff"],
    "date": ["infinity", "-infinity", "4713-01-01 BC", "2024-02-29"],
    "time": ["24:00", "00:00:00.000001"],
    "timetz": ["12:00+05:30"],
    "timestamp": ["-infinity", "2024-02-29 01:02:03.456789"],
    "timestamptz": ["infinity", "1999-12-31 23:59:59-08"],
    "interval": ["1 year -2 days 00:00:03", "0"],
    "money": ["-92233720368547758.08", "1.5"],
    "oid": ["4294967295"],
    "tid": ["(1,2)"],
    "macaddr": ["08:00:2b:01:02:03"],
    "inet": ["::1", "10.0.0.0/8"],
    "varbit": ["", "10101"],
    "point": ["(0.1,2)"],
    "json": ['{"a":  1}'],
    "jsonb": ['{"a": [1, 2.50, null]}'],
    "xml": ["text <a/>"],
    "tsvector": ["a:1 b:2"],
    "int[]": ["{}", "[0:1][2:3]={{1,NULL},{3,4}}"],
    "int2vector": ["1 2"],
    "numrange": ["empty", "(,1.50]"],
    "datemultirange": ["{[2020-01-01,2020-02-01)}"],
    "price": ["0.001", "12345.678"],
    "price[]": ["{1.5,NULL}"],
    "mood": ["sad", "glad"],
    "mood[]": ["{}", "[3:4]={glad,NULL}"],
    "pair": ['(fine,2001-02-03,0.1234567890123456,1,"{a,NULL}")', "(,,,,)"],
    "pair[]": ['{"(sad,,,,)",NULL}'],
    "moods": ["empty", "[sad,glad)", "(fine,)"],
    "many_moods": ["{}", "{[sad,sad],[glad,)}"],
    "regclass": ["pg_class", "damson.segments", "-"],
    "regtype[]": ["{integer,pg_class}"],
    "regproc": ["now", "-"],
    "regoper": ["||/", "0"],
}

STATISTICS = """
    SELECT attname, null_frac, n_distinct, most_common_vals::text, most_common_freqs,
           histogram_bounds::text
    FROM pg_stats WHERE schemaname = current_schema AND tablename = 't'
"""


def create(db, options="distributed_by = 'a'", name="t"):
    db.execute(f"CREATE TABLE {name} (a int, b text) USING damson WITH ({options})")


def fill(db, rows, name="t"):
    db.execute(f"INSERT INTO {name} {SERIES.format(rows)}")


def analyzed_rows(db, name="t"):
    """Counts by reading the stripes, and without the planner."""
    db.execute(f"ANALYZE {name}")
    return scalar(db, "SELECT reltuples FROM pg_class WHERE oid = %s::regclass", [name])


def wait_until(db, query):
    deadline = time.monotonic() + 100
    while not scalar(db, query):
        assert time.monotonic() < deadline, query
        time.sleep(0.1)


def stripe_files(cluster):
    return {path for node in cluster.folder.glob("*/damson") for path in node.glob("*/*.stripe")}


def on_storing_nodes(cluster, query):
    results = []
    for segment in range(cluster.segments) or [None]:
        with cluster.connect(segment=segment) as node:
            results.append(text_rows(node, query))
    return results


def rows_per_node(cluster, db, name="t"):
    query = f"SELECT count(*) FROM {scalar(db, 'SELECT current_schema')}.{name}"
    return [int(rows[0][0]) for rows in on_storing_nodes(cluster, query)]


def copy_out(db, statement):
    with db.cursor().copy(statement) as copy:
        return sorted(bytes(line) for line in copy)


def load_every_type(twins, copies):
    twins.execute(USER_TYPES)
    columns = ", ".join(f"c{at} {name}" for at, name in enumerate(VALUES))
    twins.execute(f"CREATE TABLE t (id int, {columns}) /*by id*/")
    lines = []
    for row in range(24):
        cells = [[*values, None][row % (len(values) + 1)] for values in VALUES.values()]
        escaped = ("\\N" if cell is None else cell.replace("\\", "\\\\") for cell in cells)
        lines.append("\t".join([str(row), *escaped]) + "\n")
    twins.execute("SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -10")
    twins.copy("COPY t FROM STDIN", "".join(lines) * copies)
    twins.execute("RESET DateStyle; RESET extra_float_digits")


@pytest.mark.parametrize("copies", [1, 200], ids=["hot", "cold"])
def test_every_type_has_the_statistics_of_a_heap(twins, copies):
    load_every_type(twins, copies)
    twins.execute("ANALYZE t")
    assert len(twins.check(STATISTICS)) == len(VALUES) + 1


@pytest.mark.parametrize("copies", [1, 200], ids=["hot", "cold"])
def test_every_type_reads_back(twins, copies):
    load_every_type(twins, copies)
    assert len(twins.check("SELECT t::text, count(*) FROM t GROUP BY 1")) == 24


def test_random_numerics_read_back(twins):
    columns = ", ".join(f"c{scale} numeric(18, {scale})" for scale in range(19))
    values = ", ".join(f"n * 1e-{scale}" for scale in range(19))
    twins.execute(f"CREATE TABLE t ({columns}, free numeric) /*randomly*/")
    twins.execute(f"""
        INSERT INTO t SELECT {values}, n * ('1e' || i % 90 - 50)::numeric
        FROM generate_series(1, 4000) i,
             trunc(hashint8extended(i, 0) % (10::numeric ^ (i % 19))::bigint, -(i % 7)) n""")
    twins.execute("SET default_statistics_target = 10000; ANALYZE t")
    twins.check(f"SELECT * FROM ({STATISTICS}) s WHERE attname <> 'free'")
    # The sample's order picks which of 1.0 and 1.00 stands for both.
    twins.check(f"""
        SELECT n_distinct, most_common_freqs,
               ARRAY(SELECT trim_scale(unnest(most_common_vals::numeric[]))),
               ARRAY(SELECT trim_scale(unnest(histogram_bounds::numeric[])))
        FROM ({STATISTICS}) s WHERE attname = 'free'""")
    twins.check("SELECT * FROM t")


def test_toasted_and_expanded_values_read_back(twins):
    twins.execute("""
        CREATE TYPE wrapped AS (inner_text text);
        CREATE TABLE source AS
        SELECT i, repeat('ab', 5000 * i) AS packed,
               (SELECT string_agg(md5(j::text), '') FROM generate_series(1, 9000 * i) j) AS moved
        FROM generate_series(1, 3) i;
        CREATE FUNCTION expanded(item text) RETURNS text[] LANGUAGE plpgsql AS
        $$ DECLARE items text[] = '{}'; BEGIN items[2] = item; RETURN items; END $$""")
    twins.execute("CREATE TABLE t (i int, a text, b text, c wrapped, d text[]) /*by a*/")
    twins.execute("INSERT INTO t SELECT i, packed, moved, ROW(moved)::wrapped, expanded(moved) "
                  "FROM source")
    twins.execute("DROP TABLE source; ANALYZE t")
    twins.check("SELECT * FROM t")
    twins.execute("VACUUM t")
    twins.check("SELECT * FROM t")


def test_rows_are_placed_as_the_table_says(cluster3, db3):
    for name, options in [("hashed", "distributed_by = 'a'"), ("same", "distributed_by = 'a'"),
                          ("copied", "distribution = 'replicated'"),
                          ("spread", "distribution = 'random'")]:
        create(db3, options, name)
        fill(db3, 90000, name)
        assert analyzed_rows(db3, name) == 90000
    hashed = rows_per_node(cluster3, db3, "hashed")
    assert hashed == rows_per_node(cluster3, db3, "same")
    assert rows_per_node(cluster3, db3, "copied") == [90000] * 3
    for shares in (hashed, rows_per_node(cluster3, db3, "spread")):
        assert sum(shares) == 90000 and min(shares) > 27000


@pytest.mark.parametrize("kind, equal_values", [
    ("interval", "'1 day', '24 hours', '1440 minutes'"),
    ("numeric[]", "'{1}', '{1.0}', '{1.00}', '{1.000}'"),
    ("bpchar", "'a', 'a ', 'a  ', 'a   ', 'a    '"),
    ("mood", "'sad', 'fine', 'glad'"),
])
def test_equal_keys_share_a_segment(cluster3, db3, kind, equal_values):
    db3.execute(USER_TYPES)
    db3.execute(f"CREATE TABLE t (k {kind}) USING damson WITH (distributed_by = 'k')")
    db3.execute(f"INSERT INTO t SELECT k::{kind} FROM unnest(ARRAY[{equal_values}]) k")
    assert rows_per_node(cluster3, db3).count(0) == 2


def test_a_segment_refuses_writes(cluster3, db3):
    create(db3)
    schema = scalar(db3, "SELECT current_schema")
    with cluster3.connect(segment=0) as segment:
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            segment.execute(f"INSERT INTO {schema}.t VALUES (1, 'x')")


def test_order_by_sorts_each_nodes_share(cluster, db):
    create(db, "distributed_by = 'a', order_by = 'b, a'")
    db.execute("SET maintenance_work_mem = '1MB'")
    db.execute("INSERT INTO t SELECT i, md5((i % 5000)::text) FROM generate_series(1, 150000) i")
    schema = scalar(db, "SELECT current_schema")
    for segment in range(cluster.segments) or [None]:
        with cluster.connect(segment=segment, options="-c damson.threads=1") as node:
            rows = node.execute(f"SELECT b, a FROM {schema}.t").fetchall()
        assert len(rows) > 40000 and rows == sorted(rows)


def test_a_load_is_exact_in_another_encoding(cluster, db):
    db.execute("CREATE DATABASE japanese TEMPLATE template0 ENCODING 'EUC_JP' LOCALE 'C'")
    try:
        with cluster.connect("japanese", client_encoding="UTF8") as inside:
            inside.execute("CREATE EXTENSION IF NOT EXISTS damson")
            inside.execute("CREATE TABLE t (c char(4)) USING damson")
            inside.execute("INSERT INTO t VALUES ('日本'), ('日本 '); ANALYZE t")
            assert text_rows(inside, STATISTICS)[0][3] == '{"日本  "}'
    finally:
        db.execute("DROP DATABASE japanese (FORCE)")


def test_a_bad_copy_row_names_its_line_and_stores_nothing(cluster, db):
    create(db)
    before = stripe_files(cluster)
    with pytest.raises(psycopg.errors.InvalidTextRepresentation) as failure:
        with db.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write("".join(f"{i}\t{'x' * 40}\n" for i in range(150000)) + "oops\tx\n")
    assert "line 150001" in failure.value.diag.context
    assert analyzed_rows(db) == 0
    assert stripe_files(cluster) == before


def test_loads_follow_transactions_and_savepoints(cluster, db):
    create(db)
    before = stripe_files(cluster)
    with contextlib.closing(connect_like(db)) as other, db.transaction():
        fill(db, MANY)
        with db.transaction(force_rollback=True):
            fill(db, MANY + 100)
        with db.transaction():
            fill(db, MANY + 10)
        assert rows_per_node(cluster, other) == [0] * max(cluster.segments, 1)
    assert analyzed_rows(db) == 2 * MANY + 10
    assert len(stripe_files(cluster) - before) == 2 * max(cluster.segments, 1)


def test_nested_loads_keep_to_their_own_savepoints(twins):
    twins.execute("CREATE TABLE t (a int, b text) /*by a*/")
    twins.execute("""
        CREATE FUNCTION meddle(i int) RETURNS text LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO t VALUES (-i, 'kept');
            BEGIN
                INSERT INTO t VALUES (-i, 'undone');
                INSERT INTO t SELECT 1 / (3 - j), 'failed' FROM generate_series(1, 3) j;
            EXCEPTION WHEN division_by_zero THEN
                INSERT INTO t VALUES (-i, 'handled');
            END;
            RETURN 'meddled';
        END $$""")
    twins.execute("""
        INSERT INTO t SELECT i, CASE WHEN i % 5000 = 0 THEN meddle(i) ELSE repeat('x', 300) END
        FROM generate_series(1, 20000) i""")
    twins.execute("WITH w AS (INSERT INTO t VALUES (0, 'with') RETURNING a) SELECT 1")
    twins.execute("ANALYZE t")
    twins.check(STATISTICS)
    assert analyzed_rows(twins.db) == 20009


def test_a_volatile_function_sees_the_rows_inserted_so_far(twins):
    twins.execute("CREATE TABLE t (a int, seen bigint, stable_seen bigint) /*by a*/")
    for name, volatility in [("seen", "VOLATILE"), ("stable_seen", "STABLE")]:
        twins.execute(f"CREATE FUNCTION {name}() RETURNS bigint {volatility} LANGUAGE plpgsql "
                      "AS $$ BEGIN RETURN (SELECT count(*) FROM t); END $$")
    twins.execute("INSERT INTO t SELECT i, seen(), stable_seen() FROM generate_series(1, 5) i")
    twins.check("SELECT * FROM t")


def test_a_table_can_be_read_into_itself(twins):
    twins.execute("CREATE TABLE t (a int, b text) /*by a*/")
    twins.execute(f"INSERT INTO t {SERIES.format(150000)}")
    twins.execute("INSERT INTO t SELECT a + 1, b FROM t")
    twins.execute("CREATE TABLE u /*by b*/ AS SELECT * FROM t")
    twins.check("SELECT count(*), sum(a), max(b) FROM u")


def test_copy_one_row_at_a_time(twins):
    twins.execute("CREATE TABLE t (a int, b float8 DEFAULT random() * 0) /*by a*/")
    with twins.db.transaction():
        twins.copy("COPY t (a) FROM STDIN", "".join(f"{i}\n" for i in range(5000)))
        assert analyzed_rows(twins.db) == 5000


def test_copy_to_is_a_heaps(twins):
    twins.execute("CREATE TABLE t (a int, gone int, b text, c int GENERATED ALWAYS AS (a * 2) "
                  "STORED) /*by a*/")
    twins.execute("ALTER TABLE t DROP gone")
    twins.execute(f"INSERT INTO t {SERIES.format(50)}")
    for statement in ["COPY t TO STDOUT", "COPY t (b, a) TO STDOUT (FORMAT csv, FORCE_QUOTE (a))"]:
        assert copy_out(twins.db, statement) == copy_out(twins.heap, statement)
    for columns in ["c", "gone", "a, a"]:
        twins.check_error(f"COPY t ({columns}) TO STDOUT")


def test_copy_to_needs_the_columns_privileges(db):
    create(db)
    fill(db, 3)
    schema = scalar(db, "SELECT current_schema")
    with db.transaction(force_rollback=True):
        db.execute(f"CREATE ROLE copier; GRANT USAGE ON SCHEMA {schema} TO copier;"
                   "GRANT SELECT (a), INSERT ON t TO copier; SET LOCAL ROLE copier")
        fill(db, 1)
        assert len(copy_out(db, "COPY t (a) TO STDOUT")) == 4
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            copy_out(db, "COPY t TO STDOUT")


@pytest.mark.parametrize("statement", [
    "DROP TABLE t", "TRUNCATE t", "DROP SCHEMA {schema} CASCADE",
    f"TRUNCATE t; INSERT INTO t {SERIES.format(MANY)}; TRUNCATE t",
])
def test_files_go_at_commit_and_not_before(cluster, db, statement):
    statement = statement.format(schema=scalar(db, "SELECT current_schema"))
    before = stripe_files(cluster)
    create(db)
    fill(db, MANY)
    loaded = stripe_files(cluster)
    assert loaded > before
    with db.transaction(force_rollback=True):
        db.execute(statement)
    with db.transaction(), db.transaction(force_rollback=True):
        db.execute(statement)
    assert analyzed_rows(db) == MANY
    assert stripe_files(cluster) == loaded
    db.execute(statement)
    assert stripe_files(cluster) == before


def test_temporary_tables_free_their_files(cluster, db):
    before = stripe_files(cluster)
    db.execute("CREATE TEMP TABLE t (a int, b text) USING damson")
    db.execute("CREATE TEMP TABLE u (a int, b text) USING damson ON COMMIT DELETE ROWS")
    fill(db, MANY)
    fill(db, MANY, "u")
    assert (analyzed_rows(db), analyzed_rows(db, "u")) == (MANY, 0)
    assert len(stripe_files(cluster) - before) == 1
    db.execute("DISCARD TEMP")
    assert stripe_files(cluster) == before


def test_a_database_with_stripes_is_no_template_and_takes_them_along(cluster, db):
    before = stripe_files(cluster)
    with cluster.database() as name:
        with cluster.connect(name) as inside:
            create(inside)
            fill(inside, MANY)
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            db.execute(f"CREATE DATABASE copied TEMPLATE {name}")
    assert stripe_files(cluster) == before


def test_dropping_the_extension_frees_its_files(cluster0):
    before = stripe_files(cluster0)
    with cluster0.database() as name, cluster0.connect(name) as db:
        create(db)
        fill(db, MANY)
        db.execute("DELETE FROM t WHERE a = 1")
        db.execute("DROP EXTENSION damson CASCADE")
        assert stripe_files(cluster0) == before


def test_the_sweep_takes_only_garbage(private_cluster):
    cluster = private_cluster(0)
    with cluster.connect() as admin:
        admin.execute("ALTER SYSTEM SET max_prepared_transactions = 1")
    cluster.stop()
    cluster.start()
    db = cluster.connect()
    create(db)
    before = stripe_files(cluster)
    db.execute(f"BEGIN; INSERT INTO t {SERIES.format(MANY)}; PREPARE TRANSACTION 'load'")
    (prepared,) = stripe_files(cluster) - before
    shutil.copy(prepared, prepared.with_name("0000000000000001.stripe"))
    with contextlib.closing(connect_like(db)) as running, running.transaction():
        fill(running, MANY)
        db.execute("VACUUM t")
        assert len(stripe_files(cluster) - before) == 2
        with contextlib.closing(connect_like(db)) as other:
            other.execute("ROLLBACK PREPARED 'load'")
            other.execute("VACUUM t")
            assert not prepared.exists()
    assert analyzed_rows(db) == MANY
    db.close()


@pytest.mark.parametrize("segments", [0, 2])
def test_a_crash_keeps_committed_rows_only(private_cluster, segments):
    cluster = private_cluster(segments)
    with contextlib.closing(cluster.connect()) as db:
        create(db)
        create(db, name="dropped")
        db.execute("CHECKPOINT")
        fill(db, MANY, "dropped")
        db.execute("DROP TABLE dropped")
        db.execute("INSERT INTO t SELECT i, repeat(md5(i::text), 20) "
                   "FROM generate_series(1, 30000) i")
        committed = {path: path.read_bytes() for path in stripe_files(cluster)}
        db.execute("BEGIN")
        fill(db, MANY)
        cluster.kill_all()
    for path in committed:
        path.unlink()  # redo must bring it back
    cluster.start()
    with cluster.connect() as db:
        assert analyzed_rows(db) == 30000
        db.execute("VACUUM")
    assert {path: path.read_bytes() for path in stripe_files(cluster)} == committed
    cluster.assert_no_new_crash()


def test_a_standby_has_the_same_files(cluster0, db0):
    def contents(folder):
        return {path.name: path.read_bytes() for path in folder.glob("damson/*/*")}

    for name in ["backed_up", "dropped", "streamed"]:
        create(db0, name=name)
    fill(db0, MANY, "backed_up")
    fill(db0, MANY, "dropped")
    with running_standby(cluster0) as standby:
        fill(db0, MANY, "streamed")
        with db0.transaction(force_rollback=True):
            fill(db0, MANY, "streamed")
        db0.execute("DROP TABLE dropped")
        standby.catch_up()
        assert len(contents(standby.folder)) >= 2
        assert contents(standby.folder) == contents(cluster0.data_dirs()[0])


@pytest.mark.parametrize("damage", ["flip", "cut", "remove"])
def test_a_damaged_stripe_is_named(cluster, db, damage):
    before = stripe_files(cluster)
    create(db)
    fill(db, MANY)
    path = min(stripe_files(cluster) - before)
    if damage == "flip":
        data = bytearray(path.read_bytes())
        data[len(data) // 3] ^= 1
        path.write_bytes(data)
    elif damage == "cut":
        os.truncate(path, path.stat().st_size - 1)
    else:
        path.unlink()
    for statement in ["ANALYZE t", "SELECT * FROM t"]:
        with pytest.raises(psycopg.Error, match=path.name):
            db.execute(statement)


def test_analyze_counts_keys_from_the_sketches(db):
    db.execute("CREATE TABLE t (id int, skewed int, few int, chosen int) USING damson")
    db.execute("ALTER TABLE t ALTER chosen SET (n_distinct = 7)")
    db.execute("""
        INSERT INTO t SELECT i, CASE WHEN i % 2 = 0 THEN i % 100 ELSE i / 8 END,
                             nullif(i % 5, 0), i
        FROM generate_series(1, 400000) i""")
    db.execute("SET default_statistics_target = 10")
    db.execute("VACUUM ANALYZE t")
    db.execute("VACUUM t")
    assert scalar(db, "SELECT reltuples FROM pg_class WHERE oid = 't'::regclass") == 400000
    found = {row[0]: row[1:3] for row in db.execute(STATISTICS)}
    assert found["id"] == (0, -1)
    assert found["skewed"][1] == pytest.approx(-1 / 8, rel=0.15)
    assert found["few"] == (pytest.approx(0.2, abs=0.05), 4)
    assert found["chosen"][1] == 7


def test_analyze_takes_a_column_list(twins):
    twins.execute("CREATE TABLE t (a int, b text) /*by a*/")
    twins.execute(f"INSERT INTO t {SERIES.format(500)}")
    twins.execute("ANALYZE t (b)")
    assert len(twins.check(STATISTICS)) == 1


def test_autovacuum_analyzes_and_keeps_the_figures(cluster, db):
    create(db)
    db.execute("ALTER SYSTEM SET autovacuum_naptime = 1")
    try:
        db.execute("SELECT pg_reload_conf()")
        fill(db, 50000)
        db.execute("SELECT pg_stat_force_next_flush()")
        wait_until(db, "SELECT autovacuum_count > 0 AND autoanalyze_count > 0 "
                       "FROM pg_stat_user_tables WHERE relid = 't'::regclass")
    finally:
        db.execute("ALTER SYSTEM RESET autovacuum_naptime")
        db.execute("SELECT pg_reload_conf()")
    assert scalar(db, "SELECT reltuples FROM pg_class WHERE oid = 't'::regclass") == 50000
    assert len(text_rows(db, STATISTICS)) == 2


@pytest.mark.parametrize("statement", [
    "VACUUM FULL t", "SELECT * FROM t TABLESAMPLE SYSTEM (random())",
    "CREATE INDEX ON t USING brin (a)",
    "CREATE UNLOGGED TABLE u (a int) USING damson",
])
def test_what_is_not_built_says_so(db, statement):
    create(db)
    fill(db, 10)
    with pytest.raises(psycopg.errors.FeatureNotSupported):
        db.execute(statement)


@pytest.mark.parametrize("name", ["_stripes", "_marks"])
def test_the_side_tables_refuse_direct_changes(db0, name):
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        db0.execute(f"DELETE FROM damson.{name}")
