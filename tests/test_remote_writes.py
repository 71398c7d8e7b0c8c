"""Writes that PostgreSQL's executor makes a row at a time, against heap tables."""

import concurrent.futures
import contextlib

import psycopg
import pytest

from harness import connect_like, scalar, text_rows, with_storage

# Rows 1 to 4000 are cold on every segment, and the next 40 are hot.
BOTH = "(id BETWEEN 1 AND 12 OR id BETWEEN 4001 AND 4012)"
KEYED = ["/*by id*/", "/*replicated*/"]
ANY_STORAGE = [*KEYED, "/*randomly*/"]
on_segments = pytest.mark.parametrize("cluster", [3], ids=["3seg"], indirect=True)


def make_items(twins, storage, key="PRIMARY KEY"):
    if storage == "/*randomly*/":
        key = ""
    twins.execute(f"CREATE TABLE item (id int {key}, kind int, note text) {storage}")
    if not key:
        twins.execute("CREATE INDEX ON item (id)")
    for first, last in [(1, 4000), (4001, 4040)]:
        twins.execute(f"INSERT INTO item SELECT g, g % 7, 'n' || g "
                      f"FROM generate_series({first}, {last}) g")
    twins.execute("ANALYZE item")


def check_stored(twins, cluster, table, storage):
    """What each segment holds, read through its own url."""
    query = f"SELECT * FROM {table}"
    expected = twins.check(query)
    in_schema = f"-c search_path={scalar(twins.db, 'SELECT current_schema')}"
    shares = []
    for segment in range(cluster.segments):
        with cluster.connect(segment=segment, options=in_schema) as node:
            shares.append(sorted(text_rows(node, query), key=repr))
    if storage == "/*replicated*/":
        assert shares == [expected] * cluster.segments
    elif shares:
        assert sorted(sum(shares, []), key=repr) == expected


@on_segments
@pytest.mark.parametrize("storage", ANY_STORAGE)
def test_joins_merge_and_with(twins, cluster, storage):
    make_items(twins, storage)
    twins.execute("CREATE TABLE change (id int, amount int) /*by amount*/")
    twins.execute("INSERT INTO change SELECT id, id % 3 FROM item, generate_series(1, 2) "
                  f"WHERE {BOTH}")
    twins.check("UPDATE item SET note = note || '!' WHERE id IN (3, 4003) RETURNING *")
    twins.check("UPDATE item i SET kind = kind + amount FROM change c WHERE c.id = i.id "
                "RETURNING i.*, c.amount")
    twins.check("DELETE FROM item i USING change c WHERE c.id = i.id AND amount = 0 RETURNING *")
    merge = """MERGE INTO item i USING {} c ON c.id = i.id
               WHEN MATCHED AND amount = 1 THEN DELETE
               WHEN MATCHED THEN UPDATE SET note = 'merged'
               WHEN NOT MATCHED THEN INSERT VALUES (c.id, amount, 'new')"""
    assert twins.check_error(merge.format("(SELECT * FROM change WHERE amount > 0)")) == "21000"
    twins.execute(merge.format("(SELECT DISTINCT * FROM change)"))
    twins.check("""
        WITH gone AS (DELETE FROM item WHERE id IN (20, 4020) RETURNING *),
             kept AS (UPDATE item SET kind = -1 WHERE id IN (21, 4021) RETURNING *),
             back AS (INSERT INTO item SELECT id + 5000, kind, note FROM gone RETURNING *)
        SELECT * FROM kept UNION ALL SELECT * FROM back
        UNION ALL SELECT * FROM item WHERE id IN (20, 21, 5020)""")
    twins.execute("DELETE FROM item WHERE ctid IN "
                  "(SELECT ctid FROM item WHERE id > 3995 ORDER BY id LIMIT 9 FOR UPDATE)")
    check_stored(twins, cluster, "item", storage)


@on_segments
@pytest.mark.parametrize("storage", KEYED)
def test_on_conflict(twins, cluster, storage):
    make_items(twins, storage)
    twins.execute("CREATE UNIQUE INDEX by_note ON item (lower(note), id) WHERE kind < 0")
    insert = "INSERT INTO item VALUES (1, 50, 'a'), (4001, 50, 'b'), ({}, 50, 'c') ON CONFLICT "
    twins.check(insert.format("9001, 50, 'c'), (9001") + "DO NOTHING RETURNING *")
    twins.check(insert.format(9002) + "(id) DO UPDATE SET kind = item.kind + excluded.kind "
                "WHERE item.id > 1 RETURNING *")
    twins.check(insert.format(9002) + "(id) DO UPDATE SET id = item.id + 10000 RETURNING *")
    twins.execute("INSERT INTO item VALUES (9100, -1, 'x')")
    twins.check("INSERT INTO item VALUES (9100, -2, 'X') "
                "ON CONFLICT (lower(note), id) WHERE kind < 0 DO UPDATE SET kind = -3 RETURNING *")
    assert twins.check_error("INSERT INTO item VALUES (9100, -2, 'y') "
                             "ON CONFLICT (lower(note), id) WHERE kind < 0 DO NOTHING") == "23505"
    for row in (2, 9200):
        assert twins.check_error(f"INSERT INTO item VALUES ({row}), ({row}) "
                                 "ON CONFLICT (id) DO UPDATE SET kind = 0") == "21000"
    twins.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    twins.check("INSERT INTO item VALUES (2), (9300), (9300) ON CONFLICT DO NOTHING RETURNING *")
    twins.execute("COMMIT")
    check_stored(twins, cluster, "item", storage)


@pytest.mark.parametrize("storage", KEYED)
def test_concurrent_upserts_lose_nothing(db3, storage):
    db3.execute(with_storage(f"CREATE TABLE hits (id int PRIMARY KEY, count int) {storage}"))

    def count_hits(_):
        with connect_like(db3) as session:
            for key in range(40):
                session.execute("INSERT INTO hits VALUES (%s, 1) "
                                "ON CONFLICT (id) DO UPDATE SET count = hits.count + 1", [key])

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(count_hits, range(3)))
    assert sorted(db3.execute("SELECT * FROM hits")) == [(key, 3) for key in range(40)]


def failure(db, statement):
    with pytest.raises(psycopg.Error) as raised:
        db.execute(statement)
    report = raised.value.diag
    return (report.sqlstate, report.message_primary, report.message_detail, report.table_name,
            report.constraint_name)


@on_segments
@pytest.mark.parametrize("storage", KEYED)
def test_violations_are_postgresqls_and_undo_the_statement(twins, cluster, storage):
    make_items(twins, storage)
    twins.execute("ALTER TABLE item ADD CHECK (kind < 10), ALTER note SET NOT NULL")
    for statement in [
        "INSERT INTO item VALUES (5, 0, '')",
        "INSERT INTO item VALUES (9000, 0, ''), (9001, 0, ''), (4005, 0, '')",
        "UPDATE item SET id = 4005 WHERE id = 6",
        "UPDATE item SET id = 6 WHERE id = 4005 RETURNING id",
        "UPDATE item SET kind = 10 WHERE id = 6",
        "UPDATE item SET note = nullif(note, 'n4003') WHERE id > 3990 RETURNING id",
        "ALTER TABLE item ADD CHECK (id <> 77)",
        "ALTER TABLE item ADD CHECK (id <> 4007)",
    ]:
        assert failure(twins.db, statement) == failure(twins.heap, statement)
    check_stored(twins, cluster, "item", storage)


def test_existing_rows_are_checked_where_they_are(twins):
    twins.execute("CREATE DOMAIN score AS int")
    twins.execute("CREATE TABLE t (id int, points score) /*by id*/")
    twins.execute("INSERT INTO t SELECT g % 3999, nullif(g, 9) FROM generate_series(1, 4000) g")
    twins.execute("ALTER TABLE t ADD CONSTRAINT small CHECK (points < 4000) NOT VALID")
    assert twins.check_error("ALTER TABLE t VALIDATE CONSTRAINT small") == "23514"
    assert twins.check_error("ALTER TABLE t ALTER points SET NOT NULL") == "23502"
    assert twins.check_error("ALTER TABLE t ADD PRIMARY KEY (id)") == "23505"
    assert twins.check_error("ALTER DOMAIN score ADD CHECK (VALUE < 4000)") == "23514"
    twins.execute("DELETE FROM t WHERE points IS NULL OR points = 4000")
    twins.execute("ALTER TABLE t VALIDATE CONSTRAINT small, ALTER points SET NOT NULL, "
                  "ADD PRIMARY KEY (id)")
    assert twins.check_error("INSERT INTO t VALUES (1, 1)") == "23505"


@pytest.mark.parametrize("storage", KEYED)
def test_a_change_of_type_rewrites_the_rows_where_they_are(twins, cluster, storage):
    twins.execute("CREATE TABLE t (id int PRIMARY KEY, size int, price numeric(6, 2), "
                  f"code char(6), name varchar(9)) {storage}")
    twins.execute("CREATE INDEX ON t (size)")
    twins.execute("INSERT INTO t SELECT g, g, g / 4.0, g, g FROM generate_series(1, 4000) g")
    twins.execute("UPDATE t SET size = 40000 WHERE id = 5")
    assert twins.check_error("ALTER TABLE t ALTER size TYPE smallint") == "22003"
    assert twins.check_error("ALTER TABLE t ALTER code TYPE int") == "42804"
    for change in ["name TYPE text", "price TYPE numeric(30, 2)", "code TYPE bpchar",
                   "size TYPE bigint USING size + id"]:
        twins.execute(f"ALTER TABLE t ALTER {change}")
        twins.check("SELECT * FROM t")
    twins.check("UPDATE t SET price = 1e20 WHERE size = 40005 RETURNING *")
    check_stored(twins, cluster, "t", storage)
    assert "rows=4000" in text_rows(twins.db, "EXPLAIN SELECT * FROM t")[0][0]


def test_what_the_segments_cannot_check_is_refused(db3):
    db3.execute(with_storage("""
        CREATE TABLE banned (id int PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, size int) /*by id*/;
        CREATE TABLE parent (id int) PARTITION BY LIST (id) /*by id*/;
        CREATE TABLE child PARTITION OF parent DEFAULT;
        CREATE FUNCTION allowed(int) RETURNS bool STABLE LANGUAGE sql
            AS 'SELECT $1 NOT IN (TABLE banned)'"""))
    for statement in [
        "ALTER TABLE t ADD CHECK (allowed(id))",
        "ALTER TABLE t ALTER size TYPE float8 USING random()",
        "ALTER TABLE t ALTER size TYPE bool USING allowed(size)",
        "ALTER TABLE t ALTER id TYPE int USING id + 1",
        "ALTER TABLE parent ALTER id TYPE bigint",
        "ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES banned",
        "ALTER TABLE banned ADD FOREIGN KEY (id) REFERENCES t",
        "ALTER TABLE parent ADD FOREIGN KEY (id) REFERENCES banned",
        "ALTER TABLE parent ADD COLUMN number serial",
        "CREATE TABLE u (id int REFERENCES banned) USING damson",
        "CREATE TABLE u (id int REFERENCES banned) PARTITION BY LIST (id) USING damson",
        "CREATE TABLE u (id int, day int UNIQUE) PARTITION BY LIST (day) USING damson",
    ]:
        with pytest.raises(psycopg.errors.FeatureNotSupported) as raised, db3.transaction():
            db3.execute(statement)
        assert raised.value.diag.message_hint, statement


@pytest.mark.parametrize("storage", KEYED)
def test_deferrable_keys(twins, cluster, storage):
    make_items(twins, storage, key="CONSTRAINT one_each UNIQUE DEFERRABLE")
    twins.execute("UPDATE item SET id = id + 1 WHERE id > 3980")
    assert twins.check_error("UPDATE item SET id = 2 WHERE id = 1") == "23505"
    assert twins.check_error("INSERT INTO item VALUES (1) ON CONFLICT DO NOTHING") == "55000"

    twins.execute("BEGIN; SET CONSTRAINTS one_each DEFERRED")
    twins.execute("INSERT INTO item VALUES (5, 0, 'twin'), (4005, 0, 'twin'), (6, 0, 'twin')")
    twins.execute("UPDATE item SET kind = 1 WHERE note = 'twin'")
    twins.execute("DELETE FROM item WHERE id IN (5, 4005) AND note <> 'twin'")
    twins.execute("SAVEPOINT here")
    assert twins.check_error("SET CONSTRAINTS one_each IMMEDIATE") == "23505"
    twins.execute("ROLLBACK TO here")
    twins.execute("UPDATE item SET id = 9000 WHERE id = 6 AND note = 'twin'")
    twins.execute("COMMIT")

    twins.execute("BEGIN; SET CONSTRAINTS one_each DEFERRED")
    twins.copy("COPY item FROM STDIN", "9001\t0\tnew\n7\t0\ttwin\n")
    twins.execute("UPDATE item SET kind = 1 WHERE note = 'twin'")
    assert twins.check_error("COMMIT") == "23505"
    check_stored(twins, cluster, "item", storage)


@on_segments
@pytest.mark.parametrize("storage", ANY_STORAGE)
def test_triggers_fire_once(twins, cluster, storage):
    make_items(twins, storage)
    twins.execute("""
        CREATE TABLE log (entry text);
        CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO log VALUES (concat_ws(' ', TG_NAME, TG_OP, OLD, NEW));
            IF TG_OP = 'DELETE' THEN RETURN CASE WHEN OLD.kind <> 3 THEN OLD END; END IF;
            NEW.note = upper(NEW.note);
            NEW.id = NEW.id + CASE WHEN NEW.kind = 2 THEN 10000 ELSE 0 END;
            RETURN CASE WHEN NEW.kind <> 4 THEN NEW END;
        END $$;
        CREATE FUNCTION log_table() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO log SELECT concat_ws(' ', TG_NAME, changed) FROM changed;
            INSERT INTO log SELECT concat_ws(' ', TG_NAME, count(*)) FROM item;
            RETURN NULL;
        END $$;
        CREATE TRIGGER early BEFORE INSERT OR UPDATE OR DELETE ON item
            FOR EACH ROW EXECUTE FUNCTION log_row();
        CREATE TRIGGER late AFTER INSERT OR UPDATE OR DELETE ON item
            FOR EACH ROW EXECUTE FUNCTION log_row();
        CREATE CONSTRAINT TRIGGER last AFTER UPDATE ON item INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION log_row();
        CREATE TRIGGER added AFTER INSERT ON item REFERENCING NEW TABLE changed
            EXECUTE FUNCTION log_table();
        CREATE TRIGGER replaced AFTER UPDATE ON item REFERENCING OLD TABLE changed
            EXECUTE FUNCTION log_table();
        CREATE TRIGGER removed AFTER DELETE ON item REFERENCING OLD TABLE changed
            EXECUTE FUNCTION log_table()""")
    twins.execute("BEGIN")
    twins.execute("INSERT INTO item SELECT g, g % 7, 'x' FROM generate_series(5000, 5010) g")
    twins.copy("COPY item FROM STDIN", "6000\t0\tcopied\n")
    twins.execute(f"UPDATE item SET note = note || 'u' WHERE {BOTH}")
    twins.execute(f"DELETE FROM item WHERE {BOTH}")
    twins.execute("COMMIT")
    twins.check("SELECT * FROM log")
    check_stored(twins, cluster, "item", storage)


@on_segments
def test_a_trigger_may_not_change_its_own_row(twins):
    make_items(twins, "/*by id*/")
    twins.execute("""
        CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            UPDATE item SET kind = 0 WHERE id = OLD.id; RETURN OLD;
        END $$;
        CREATE TRIGGER meddle BEFORE DELETE ON item FOR EACH ROW EXECUTE FUNCTION meddle()""")
    for row in (1, 4001):
        assert twins.check_error(f"DELETE FROM item WHERE id = {row}") == "27000"


@on_segments
@pytest.mark.parametrize("storage", ["/*by mood, total*/", "/*replicated*/"])
def test_values_of_any_type_and_computed_columns(twins, cluster, storage):
    twins.execute("CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad')")
    twins.execute("CREATE TYPE pair AS (mood mood, size numeric)")
    twins.execute(f"""
        CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, gone int, price numeric(6, 2),
                        total numeric GENERATED ALWAYS AS (price * 3) STORED, code char(4),
                        mood mood DEFAULT 'fine', pairs pair[], owner regtype DEFAULT 'mood',
                        document json, big text) {storage}""")
    twins.execute("ALTER TABLE t DROP gone")
    twins.execute("""
        INSERT INTO t (price, code, pairs, document, big)
        SELECT g / 4.0, 'c' || g % 9, ARRAY[('glad', g)::pair], '{"a":  1}',
               CASE WHEN g < 3 THEN (SELECT string_agg(md5(n::text), '')
                                     FROM generate_series(1, 900) n) END
        FROM generate_series(1, 1100) g""")
    for _ in range(2):
        twins.check("UPDATE t SET price = price + 1, mood = 'glad', big = big || code "
                    "WHERE id < 9 RETURNING *")
    twins.check("UPDATE t SET mood = DEFAULT, id = DEFAULT WHERE id = 1 RETURNING *")
    twins.check("INSERT INTO t DEFAULT VALUES RETURNING *")
    twins.check("DELETE FROM t WHERE id IN (2, 20) RETURNING *")
    check_stored(twins, cluster, "t", storage)


@on_segments
def test_lookups_by_every_kind_of_key(twins):
    twins.execute("CREATE TYPE level AS ENUM ('low', 'high')")
    twins.execute("""
        CREATE TABLE t (a int, b char(6), price numeric(8, 2), day date, level level, path int[],
                        class regclass) /*by a, b*/;
        CREATE TABLE one (); CREATE TABLE two ();
        INSERT INTO t SELECT nullif(g, 7), 'b' || g, g / 4.0, date '2020-01-01' + g,
                             CASE WHEN g < 4 THEN 'high' ELSE 'low' END::level, ARRAY[g],
                             CASE WHEN g < 4 THEN 'two' ELSE 'one' END::regclass
        FROM generate_series(1, 4000) g;
        CREATE INDEX ON t (a, b); CREATE INDEX ON t (price DESC); CREATE INDEX ON t (day);
        CREATE INDEX ON t (level); CREATE INDEX ON t (path); CREATE INDEX ON t (class);
        CREATE INDEX ON t (upper(b)); ANALYZE t""")
    for condition in [
        "a = 5 AND b = 'b5  '", "a = 5::bigint AND b = 'b5'", "a = 5000000000 AND b = 'b5'",
        "a IS NULL AND b = 'b7'", "a IN (1, 2, NULL, 2) AND b IN ('b1', 'b2')", "a = 9",
        "a = ANY ('{}'::int[])", "a = (SELECT NULL::int)", "a < ANY ('{2, 4}')",
        "(a, b) > (3997, 'b3997')", "(a, b) < (3, 'b4')", "price = 1.250", "price > 999",
        "day = timestamp '2020-01-05'", "level > 'low'", "level IN ('high', 'high')",
        "path = '{8}'", "class = 'two'::regclass", "class > 'one'::regclass", "upper(b) = 'B12'",
    ]:
        query = f"SELECT * FROM t WHERE {condition}"
        assert "Index Scan" in str(text_rows(twins.db, f"EXPLAIN {query}")), condition
        twins.check(query)
    twins.check("SELECT t.* FROM (VALUES (1), (2), (7), (NULL)) v (a) JOIN t USING (a)")


@on_segments
def test_a_lookup_that_finds_far_more_than_expected(twins):
    twins.execute("CREATE TABLE t (id int, kind int, note text) /*by id*/")
    twins.execute("CREATE INDEX ON t (kind)")
    twins.execute("INSERT INTO t SELECT g, g, '' FROM generate_series(1, 4000) g; ANALYZE t")
    twins.execute("INSERT INTO t SELECT g, -1, repeat(md5(g::text), 100) "
                  "FROM generate_series(1, 1500) g")
    query = "SELECT id, md5(note) FROM t WHERE kind = -1"
    assert "Index Scan" in str(text_rows(twins.db, f"EXPLAIN {query}"))
    twins.check(query)
    with twins.db.transaction():
        twins.db.execute(f"DECLARE found SCROLL CURSOR FOR {query}")
        forward = text_rows(twins.db, "FETCH ALL found")
        assert text_rows(twins.db, "FETCH BACKWARD ALL found") == forward[::-1]


def test_a_lookup_by_the_key_asks_one_segment(db3):
    db3.execute(with_storage("CREATE TABLE t (id int PRIMARY KEY, n int) /*by id*/"))
    db3.execute("INSERT INTO t SELECT g, 0 FROM generate_series(1, 4000) g; ANALYZE t")
    for statement in ["SELECT n FROM t WHERE id = 7 FOR SHARE",
                      "UPDATE t SET n = 1 WHERE id = 7::bigint",
                      "INSERT INTO t VALUES (0, 0) ON CONFLICT DO NOTHING"]:
        with db3.transaction():
            db3.execute(statement)
            assert scalar(db3, "SELECT count(segment_id) FROM damson.activity "
                               "WHERE pid = pg_backend_pid() AND state <> 'idle'") == 1


@on_segments
def test_lookups_survive_invalidations(twins):
    make_items(twins, "/*by id*/")
    twins.execute("PREPARE bump AS UPDATE item SET kind = kind + 1 WHERE id = 8 RETURNING *")
    for change in ["REINDEX TABLE item", "ALTER INDEX item_pkey RENAME TO renamed", "ANALYZE item"]:
        twins.check("EXECUTE bump")
        twins.execute(change)
        twins.check("EXECUTE bump")
        assert twins.check_error("INSERT INTO item VALUES (8)") == "23505"


@on_segments
def test_a_changed_key_moves_its_row(twins, cluster):
    make_items(twins, "/*by id*/")
    twins.execute("BEGIN")
    twins.check(f"UPDATE item SET id = id + 10000 WHERE {BOTH} RETURNING *")
    twins.execute("SAVEPOINT here")
    twins.check("UPDATE item SET id = -id WHERE id > 10000 RETURNING *")
    twins.execute("ROLLBACK TO here")
    twins.check("UPDATE item SET id = id + 1 FROM (VALUES (1), (2)) v WHERE id = 10012 "
                "RETURNING item.*")
    twins.execute("COMMIT")
    for row in [1, *range(10001, 10014), *range(14001, 14013)]:
        twins.check(f"SELECT * FROM item WHERE id = {row}")
    check_stored(twins, cluster, "item", "/*by id*/")


@on_segments
@pytest.mark.parametrize("storage", KEYED)
def test_where_current_of(twins, cluster, storage):
    make_items(twins, storage)
    twins.execute("ALTER TABLE item DROP CONSTRAINT item_pkey")
    twins.execute("BEGIN")
    twins.execute("DECLARE walk CURSOR FOR SELECT * FROM item WHERE id IN (1, 2, 3, 4, 4001, 4002) "
                  "ORDER BY id FOR UPDATE")
    for step in range(6):
        twins.check("FETCH walk")
        for change in ["note = note || '+'", "id = id + 10000", "id = id + 10000", "kind = -1"]:
            twins.check(f"UPDATE item SET {change} WHERE CURRENT OF walk RETURNING *")
        for _ in range(step % 3):
            twins.execute("DELETE FROM item WHERE CURRENT OF walk")
    twins.execute("COMMIT")
    check_stored(twins, cluster, "item", storage)


def test_a_cursor_that_locks_nothing_never_misses_its_row(db, cluster):
    db.execute("CREATE TABLE t (id int) USING damson")
    db.execute("INSERT INTO t VALUES (1)")
    with connect_like(db) as other, pytest.raises(psycopg.Error) as raised, db.transaction():
        db.execute("DECLARE walk CURSOR FOR SELECT * FROM t; FETCH walk")
        other.execute("VACUUM t")
        db.execute("DELETE FROM t WHERE CURRENT OF walk")
    assert raised.value.sqlstate == ("0A000" if cluster.segments else "40001")


def test_copies_stay_identical_under_concurrent_writers(db3, cluster3):
    db3.execute(with_storage("CREATE TABLE t (kind int, count int) /*replicated*/"))
    db3.execute("INSERT INTO t SELECT g % 4, 0 FROM generate_series(1, 12) g")

    def write(kind):
        with connect_like(db3) as session:
            for turn in range(8):
                with session.transaction():
                    session.execute("UPDATE t SET count = count + 1 WHERE kind <= %s", [kind])
                    with session.transaction(force_rollback=True):
                        session.execute("DELETE FROM t")
                if turn % 3 == kind:
                    session.execute("VACUUM t")

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    expected = sorted([(kind, 8 * (3 - kind)) for kind in range(4)] * 3)
    for segment in range(3):
        with cluster3.connect(segment=segment) as node:
            table = f"{scalar(db3, 'SELECT current_schema')}.t"
            assert sorted(node.execute(f"SELECT * FROM {table}")) == expected


@on_segments
@pytest.mark.parametrize("index", ["", "CREATE INDEX ON t (kind)"])
def test_copies_stay_identical_with_duplicate_rows(twins, cluster, index):
    twins.execute(f"CREATE TABLE t (kind int, size numeric, weight float8) /*replicated*/; {index}")
    for count in (1200, 30):
        twins.execute("INSERT INTO t SELECT nullif(g % 3, 0), round(1, g % 2), "
                      f"CASE WHEN g % 5 = 0 THEN '-0'::float8 ELSE 0 END "
                      f"FROM generate_series(1, {count}) g")
    twins.execute("UPDATE t SET kind = kind + 1")
    twins.execute("DELETE FROM t WHERE ctid IN (SELECT ctid FROM t WHERE kind IS NULL "
                  "AND scale(size) = 1 AND weight::text = '-0' LIMIT 7)")
    check_stored(twins, cluster, "t", "/*replicated*/")

    twins.db.execute("UPDATE t SET weight = random() WHERE random() < 0.1")
    twins.db.execute("DELETE FROM t WHERE random() < 0.1")
    twins.heap.execute("TRUNCATE t")
    with twins.heap.cursor().copy("COPY t FROM STDIN") as copy:
        for row in text_rows(twins.db, "SELECT * FROM t"):
            copy.write_row(row)
    check_stored(twins, cluster, "t", "/*replicated*/")


def test_a_lock_on_a_replicated_row_covers_the_table(db3):
    db3.execute(with_storage("CREATE TABLE t (id int PRIMARY KEY) /*replicated*/"))
    db3.execute("INSERT INTO t VALUES (1), (2)")
    with contextlib.closing(connect_like(db3)) as other, db3.transaction():
        db3.execute("SELECT * FROM t WHERE id = 1 FOR SHARE")
        assert text_rows(other, "SELECT * FROM t WHERE id = 1 FOR SHARE NOWAIT") == [("1",)]
        assert text_rows(other, "SELECT * FROM t FOR UPDATE SKIP LOCKED") == []
        other.execute("SET lock_timeout = '10ms'")
        for statement in ["SELECT * FROM t WHERE id = 2 FOR UPDATE NOWAIT", "DELETE FROM t",
                          "INSERT INTO t VALUES (3), (4)", "INSERT INTO t SELECT id + 9 FROM t"]:
            with pytest.raises(psycopg.errors.LockNotAvailable):
                other.execute(statement)


def test_partitioned_tables(twins):
    twins.execute("""
        CREATE TABLE sale (id int, month int, amount int, PRIMARY KEY (id, month))
            PARTITION BY RANGE (month) /*by id*/;
        CREATE TABLE early PARTITION OF sale FOR VALUES FROM (0) TO (2);
        CREATE TABLE small PARTITION OF sale FOR VALUES FROM (2) TO (3) /*replicated*/;
        CREATE TABLE plain PARTITION OF sale FOR VALUES FROM (3) TO (4) USING heap;
        CREATE TABLE rest PARTITION OF sale DEFAULT;
        CREATE TABLE late (amount int, month int NOT NULL, id int NOT NULL) /*by id*/;
        INSERT INTO late VALUES (1, 4, 1), (1, 5, 2)""")
    assert scalar(twins.db, "SELECT label FROM pg_seclabel WHERE objoid = 'early'::regclass") in (
        "{version=1,distribution=hashed,distributed_by=id}",
        "{version=1,distribution=hashed,distributed_by=id,segments=3}")
    attach = "ALTER TABLE sale ATTACH PARTITION late FOR VALUES FROM (4) TO ({})"
    assert twins.check_error(attach.format(5)) == "23514"
    twins.execute(attach.format(6))
    twins.execute("INSERT INTO sale SELECT g, CASE WHEN g < 50 THEN g % 7 ELSE 0 END, g "
                  "FROM generate_series(10, 4000) g")
    assert twins.check_error("CREATE TABLE june PARTITION OF sale FOR VALUES FROM (6) TO (7)")
    assert twins.check_error("INSERT INTO early SELECT id, 3, 0 FROM late") == "23514"
    assert twins.check_error("UPDATE rest SET month = 0") == "23514"
    twins.check("UPDATE sale SET month = month + 1, id = -id WHERE id < 60 "
                "RETURNING tableoid::regclass, *")
    twins.execute("UPDATE sale SET amount = 0 WHERE amount % 100 = 11")
    twins.check("INSERT INTO sale VALUES (-10, 4, 5), (-15, 2, 5), (1, 1, 5) "
                "ON CONFLICT (id, month) DO UPDATE SET amount = -1 RETURNING *")
    twins.execute("""MERGE INTO sale USING generate_series(-20, -5) g ON id = g
                     WHEN MATCHED THEN UPDATE SET month = 0
                     WHEN NOT MATCHED THEN INSERT VALUES (g, 2)""")
    twins.check("SELECT * FROM sale WHERE id < 0 FOR UPDATE")
    twins.execute("DELETE FROM sale WHERE id % 5 = 0 AND id < 100")
    twins.execute("ALTER TABLE sale DETACH PARTITION late")
    twins.execute("ALTER TABLE sale RENAME id TO number")
    twins.execute("CREATE TABLE later PARTITION OF sale FOR VALUES FROM (20) TO (30)")
    twins.execute("ANALYZE sale")
    twins.check("SELECT tableoid::regclass, * FROM sale")
    twins.execute("TRUNCATE sale")
    assert twins.check("SELECT * FROM sale") == []
    assert twins.check("SELECT * FROM late")


@on_segments
def test_privileges_and_row_security(twins):
    make_items(twins, "/*by id*/")
    role = f"clerk_{scalar(twins.db, 'SELECT current_schema')}"
    for db in (twins.db, twins.heap):
        db.execute(f"""
            CREATE ROLE {role};
            GRANT USAGE ON SCHEMA {scalar(db, 'SELECT current_schema')} TO {role};
            GRANT SELECT, INSERT, UPDATE ON item TO {role};
            ALTER TABLE item ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON item USING (kind < 3);
            SET ROLE {role}""")
    twins.check(f"UPDATE item SET note = 'mine' WHERE {BOTH} RETURNING *")
    for statement in ["INSERT INTO item VALUES (5, 0)", "DELETE FROM item WHERE id = 1",
                      "INSERT INTO item VALUES (5, 0) ON CONFLICT (id) DO UPDATE SET note = ''"]:
        assert failure(twins.db, statement) == failure(twins.heap, statement)
    twins.execute(f"RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")
