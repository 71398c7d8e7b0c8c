"""Tables that are rewritten while they are in use. Numbers cite extension/rewrite/README.md."""

import contextlib
import itertools
import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from harness import Twins, connect_like, postgres_program, scalar, text_rows, with_storage
from jobs import Job

STATES = ["delete only", "write only", "reorganization", "public"]
ROWS = 3000
DISTRIBUTION = "SELECT distribution FROM damson.tables WHERE table_schema = current_schema"
SHADOW = "SELECT nspname || '.t' FROM pg_namespace WHERE nspname ~ '^pg_damson'"
LEFTOVERS = """
    SELECT (SELECT count(*) FROM pg_namespace WHERE nspname ~ '^pg_damson'),
           (SELECT count(*) FROM damson._changes), (SELECT count(*) FROM damson._origins),
           (SELECT count(*) FROM damson._shadows)"""


class HeldJob(Job):
    """A job that pauses after each step."""

    def __init__(self, db, statement, batch_rows=600, settings=""):
        super().__init__(db, statement, "every step", batch_rows, settings)
        self.rest()

    def step(self):
        assert self.control("resume")
        self.rest()

    def run_until(self, condition):
        while not self[condition]:
            self.step()

    def run_until_mirrored(self):
        """And one step more, after which only the swap is left."""
        self.run_until("EXISTS (SELECT FROM damson._changes WHERE key = -3)")
        self.step()

    def finish(self):
        """Raises the statement's error."""
        with contextlib.closing(self.session):
            if isinstance(outcome := super().finish(), psycopg.Error):
                raise outcome


def create_table(twins, placement="/*by id*/", key="PRIMARY KEY"):
    """Cold rows, hot rows, and a dropped column, which a shadow must have too."""
    twins.execute(f"CREATE TABLE t (id int {key}, gone int, k int, v int, note text) {placement}")
    twins.execute("ALTER TABLE t DROP gone")
    twins.execute("CREATE INDEX t_k ON t (k) WHERE v >= 0")
    twins.execute(f"INSERT INTO t SELECT i, i % 50, i, i FROM generate_series(1, {ROWS}) i")
    twins.db.execute("VACUUM t")
    twins.execute("INSERT INTO t SELECT -i, i % 50, 0, (SELECT string_agg(md5((i * j)::text), '') "
                  "FROM generate_series(1, 200) j) FROM generate_series(1, 5) i")


def write_in_every_way(twins, turn, in_bulk=False):
    base = 10_000 * (turn + 1)
    columns = "t (id, k, v, note)"
    twins.execute(f"INSERT INTO {columns} VALUES ({base}, 1, 1, 'a'), ({base + 1}, 2, 2, 'b')")
    twins.copy(f"COPY {columns} FROM STDIN", f"{base + 2}\t3\t3\tc\n")
    twins.execute(f"UPDATE t SET v = v + 1, k = k + 1 WHERE id IN ({turn + 1}, {base}, -1)")
    twins.execute(f"UPDATE t SET id = {base + 3} WHERE id = {turn + 200} RETURNING id")
    twins.execute(f"DELETE FROM t WHERE id IN ({turn + 100}, {base - 9_999})")
    twins.execute(f"DELETE FROM t WHERE id + 0 BETWEEN {500 + 40 * turn} AND {535 + 40 * turn}")
    twins.execute(f"BEGIN; UPDATE t SET v = 7 WHERE id = {base + 2}; SAVEPOINT s; "
                  f"DELETE FROM t WHERE id = {base + 2}; ROLLBACK TO s; COMMIT")
    if in_bulk:
        twins.execute(f"INSERT INTO {columns} SELECT i, i % 7, 0, 'bulk' "
                      f"FROM generate_series({base + 10}, {base + 3300}) i")
    if in_bulk and scalar(twins.db, DISTRIBUTION) != "replicated":  # which goes a row at a time
        twins.execute("UPDATE t SET v = v + 1 WHERE id % 4 > 0")


def assert_nothing_is_left(db, cluster):
    for segment in [None, *range(cluster.segments)]:
        with cluster.connect(db.info.dbname, segment) as node:
            assert node.execute(LEFTOVERS).fetchone() == (0, 0, 0, 0)
    assert text_rows(db, "SELECT * FROM damson.check()") == []


def assert_same(twins, cluster, columns="*"):
    twins.check(f"SELECT {columns} FROM t")
    twins.execute("SET enable_seqscan = off")
    for lookup in ("k = 3 AND v >= 0", "k = 8 AND v >= 0", "id IN (1, 2, -1, 10003, 20000, 2999)"):
        twins.check(f"SELECT {columns} FROM t WHERE {lookup}")
    twins.execute("RESET enable_seqscan")
    assert_nothing_is_left(twins.db, cluster)


def run_with_writes(twins, statement):
    """Writes between any two steps, and in bulk during the backfill and the mirroring."""
    job = HeldJob(twins.db, statement, batch_rows=1200)
    has_written_in_bulk = set()
    for turn in range(13):
        if not job.rest() or job["schema_state"] == "public":
            break
        level = scalar(twins.db, "SELECT min(key) FROM damson._changes")
        write_in_every_way(twins, turn, job["rows_done"] and level not in has_written_in_bulk)
        if job["rows_done"]:
            has_written_in_bulk.add(level)
        job.step()
    job.finish()
    assert job["schema_states"] == STATES
    assert job["rows_done"] == job["rows_expected"] > 0


def test_a_type_changes_under_writes_in_every_state(twins, cluster):
    change = "ALTER TABLE t ALTER v TYPE numeric(12, 1) USING v * 1.5, ADD w text DEFAULT 'x'"
    create_table(twins)
    run_with_writes(twins, change)
    twins.heap.execute(change)
    assert_same(twins, cluster)
    twins.check_error("INSERT INTO t (id) VALUES (7)")
    write_in_every_way(twins, 50)
    twins.db.execute("VACUUM t")
    assert_same(twins, cluster)


PLACEMENTS = {
    "new key": ("/*by id*/", "SET (distributed_by = 'k', order_by = 'v, id')", "hashed"),
    "key's type": ("/*by id*/", "ALTER id TYPE float8", "hashed"),
    "to copies": ("/*randomly*/", "SET (distribution = 'replicated')", "replicated"),
    "from copies": ("/*replicated*/", "SET (distributed_by = 'id')", "hashed"),
    "to random": ("/*replicated*/", "SET (distribution = 'random')", "random"),
    "volatile copies": ("/*replicated*/", "ADD r float8 DEFAULT random()", "replicated"),
    "sequence": ("/*by id*/", "ADD r bigint DEFAULT nextval('s')", "hashed"),
}


@pytest.mark.parametrize("cluster", [3], indirect=True)
@pytest.mark.parametrize("name", [name if name == "new key" else
                                  pytest.param(name, marks=pytest.mark.slow)
                                  for name in PLACEMENTS])
def test_rows_change_segments_under_writes(twins, cluster, name):
    placement, action, distribution = PLACEMENTS[name]
    twins.execute("CREATE SEQUENCE s")
    create_table(twins, placement, key="")
    twins.execute("CREATE INDEX ON t (id)")
    run_with_writes(twins, f"ALTER TABLE t {action}")
    assert_same(twins, cluster, "id, k, v, note")
    assert scalar(twins.db, DISTRIBUTION) == distribution
    if action.startswith("ADD"):
        assert scalar(twins.db, "SELECT count(DISTINCT r) = count(*) FROM t")


@pytest.mark.parametrize("placement", ["/*by id*/", "/*replicated*/", "/*randomly*/"])
def test_a_table_moves_to_other_numbers_of_segments(db3, cluster3, placement):
    db3.execute(with_storage(f"CREATE TABLE t (id int, note text) {placement}"))
    db3.execute("INSERT INTO t SELECT i, i FROM generate_series(1, 3000) i")
    db3.execute(with_storage(f"CREATE MATERIALIZED VIEW m {placement} AS TABLE t"))
    homes = "SELECT id, damson.segment_id() FROM t"
    for count in (0, 2, 3):
        before = dict(db3.execute(homes).fetchall())
        for name in "tm":
            db3.execute("CALL damson._move(%s, %s)", [name, count])
            assert text_rows(db3, f"SELECT count(*), sum(id), max(note) FROM {name}") == [
                ("3000", "4501500", "999")]
            assert scalar(db3, "SELECT count(*) FROM damson.shards WHERE row_count > 0 AND "
                               "(table_schema, table_name) = (current_schema, %s)",
                          [name]) == max(count, 1)
    if placement != "/*replicated*/":
        moved = [home for id, home in db3.execute(homes) if home != before[id]]
        assert set(moved) == {2} and 800 < len(moved) < 1200
    with pytest.raises(psycopg.errors.InvalidParameterValue):
        db3.execute("CALL damson._move('t', 4)")
    with pytest.raises(psycopg.errors.ActiveSqlTransaction):
        db3.execute("DO $$ BEGIN CALL damson._move('t', 1); END $$")
    assert_nothing_is_left(db3, cluster3)


def test_several_actions_on_partitions_keep_what_depends_on_them(twins, cluster):
    twins.execute("""
        CREATE TYPE mood AS ENUM ('low', 'high');
        CREATE DOMAIN small AS int CHECK (VALUE < 10);
        CREATE TABLE t (id int, k int, v text CHECK (v::int < 9999), note text,
                        PRIMARY KEY (id)) PARTITION BY RANGE (id) /*by id*/;
        CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (MINVALUE) TO (2000);
        CREATE TABLE t2 (note text, v text CONSTRAINT t_v_check CHECK (v::int < 9999), k int,
                         id int NOT NULL) /*by id*/;
        ALTER TABLE t ATTACH PARTITION t2 DEFAULT;
        CREATE INDEX t_v ON t (v); COMMENT ON INDEX t_v IS 'kept'; COMMENT ON COLUMN t.v IS 'too';
        CREATE VIEW ids AS SELECT id FROM t; GRANT SELECT (v) ON t TO PUBLIC;
        CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.k = 99; RETURN NEW; END';
        CREATE TRIGGER bump BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION bump();
        INSERT INTO t SELECT i, i % 50, i, CASE WHEN i % 2 = 0 THEN 'low' ELSE 'high' END
        FROM generate_series(1, 6000) i""")
    twins.execute("""
        ALTER TABLE t ALTER v TYPE int USING v::int + k, ALTER note TYPE mood USING note::mood,
            ADD s small DEFAULT 3, ADD twice int GENERATED ALWAYS AS (k * 2) STORED,
            ADD since timestamptz DEFAULT clock_timestamp(), ADD born timestamptz DEFAULT now(),
            ALTER k SET NOT NULL, ADD CHECK (k >= 0), ADD UNIQUE (id, k), ALTER s SET DEFAULT 4""")
    assert scalar(twins.db, "SELECT kind FROM damson.ddl_jobs ORDER BY id DESC") == "rewrite"
    twins.execute("UPDATE t SET v = 0 WHERE id = 2500")
    twins.execute("INSERT INTO t (id, k, v) VALUES (0, 0, 0)")
    twins.check("SELECT count(DISTINCT born), count(since), (SELECT count(*) FROM ids) FROM t")
    twins.check("""
        SELECT relname, obj_description(oid), col_description(oid, 3),
               (SELECT array_agg(pg_get_constraintdef(oid) ORDER BY conname) FROM pg_constraint
                WHERE conrelid = c.oid),
               (SELECT array_agg(attacl::text) FROM pg_attribute WHERE attrelid = c.oid)
        FROM pg_class c WHERE relnamespace = current_schema::regnamespace""")
    twins.db.execute("ALTER TABLE t SET (distribution = 'replicated', order_by = 'k')")
    assert text_rows(twins.db, "SELECT DISTINCT distribution, order_by FROM damson.tables "
                               "WHERE table_schema = current_schema") == [("replicated", "{k}")]
    assert_same(twins, cluster, "id, k, v, note, s, twice")


def test_bad_rows_and_statements_give_the_errors_of_a_heap(twins, cluster):
    create_table(twins)
    twins.execute("CREATE VIEW ks AS SELECT k FROM t")
    for action, code in {
        "ALTER note TYPE int USING note::int": "22P02",
        "ALTER note TYPE varchar(3)": "22001",
        "ALTER note TYPE int": "42804",
        "ALTER id TYPE bigint USING id / 2": "23505",
        "ALTER id TYPE bigint USING nullif(id, 5)": "23502",
        "ALTER v TYPE bigint, ADD CHECK (v < 2000)": "23514",
        "ALTER k TYPE bigint": "0A000",
    }.items():
        statement = f"ALTER TABLE t {action}"
        if code == "22P02":  # which value comes first depends on the storage
            with pytest.raises(psycopg.errors.InvalidTextRepresentation):
                twins.db.execute(statement)
        else:
            assert twins.check_error(statement) == code
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot enforce unique index"):
        twins.db.execute("ALTER TABLE t SET (distributed_by = 'k')")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="transaction block"):
        twins.db.execute("SELECT 1; ALTER TABLE t SET (order_by = 'k')")
    assert_same(twins, cluster)


@pytest.mark.parametrize("row, error", [
    ("(9999, 'no number')", psycopg.errors.InvalidTextRepresentation),
    ("(9999, '01')", psycopg.errors.UniqueViolation)])
def test_a_writer_whose_row_does_not_fit_fails_the_job_and_not_itself(db, cluster, row, error):
    """Invariant 6."""
    db.execute(with_storage("CREATE TABLE t (id int, v text UNIQUE) /*by v*/"))
    db.execute("INSERT INTO t VALUES (1, '1'), (2, '2')")
    job = HeldJob(db, "ALTER TABLE t ALTER v TYPE int USING v::int")
    job.run_until_mirrored()
    db.execute(f"INSERT INTO t VALUES {row}")
    with pytest.raises(error):
        job.finish()
    assert text_rows(db, "SELECT count(*), pg_typeof(min(v)) FROM t") == [("3", "text")]
    assert_nothing_is_left(db, cluster)


def test_every_way_to_commit_mirrors_or_leaves_its_changes(twins, cluster):
    db = twins.db
    create_table(twins)
    job = HeldJob(db, "ALTER TABLE t ALTER v TYPE bigint", batch_rows=5000)
    job.run_until_mirrored()
    twins.execute("INSERT INTO t VALUES (1, 3, 0), (0, 3, 0) ON CONFLICT (id) DO UPDATE SET k = 8")
    twins.execute("MERGE INTO t USING (VALUES (2), (9000)) n (id) ON t.id = n.id "
                  "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (n.id, 3, 1)")
    twins.execute("DO $$ BEGIN DELETE FROM t WHERE id = 3; COMMIT; DELETE FROM t WHERE id = 4; "
                  "ROLLBACK; UPDATE t SET note = note || note WHERE id = -1; END $$")
    twins.execute("INSERT INTO t VALUES (9001, 3, 1)")
    shadow = scalar(db, SHADOW)
    assert scalar(db, f"SELECT count(*) FROM {shadow}") == scalar(db, "SELECT count(*) FROM t")

    # Invariant 4: a mirror gives up on a row's end, and the next one has a new row in its place.
    place = scalar(db, "SELECT ctid FROM t WHERE id = 9001")
    with connect_like(db) as holder, holder.transaction():
        holder.execute(f"LOCK {shadow}")
        twins.execute("DELETE FROM t WHERE id = 9001")
    for first in range(10_000, 12_000, 20):
        db.execute("VACUUM (INDEX_CLEANUP) t")
        twins.execute(f"INSERT INTO t SELECT i, 8, 2 FROM generate_series({first}, {first + 19}) i")
        if scalar(db, f"SELECT count(*) FROM t WHERE ctid = '{place}'"):
            break
    else:
        pytest.fail("no row took the place")
    job.finish()
    assert_same(twins, cluster)


def test_what_a_plan_cannot_check_is_done_blocking(db0):
    db0.execute("""
        CREATE TABLE parent (id int PRIMARY KEY, v int) USING damson;
        CREATE TABLE child (id int REFERENCES parent) USING damson;
        INSERT INTO parent VALUES (1, 1); INSERT INTO child VALUES (1)""")
    states = "SELECT schema_states FROM damson.ddl_jobs ORDER BY id DESC"
    db0.execute("ALTER TABLE parent ALTER v TYPE bigint")
    assert scalar(db0, states) == STATES
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        db0.execute("ALTER TABLE child ALTER id TYPE bigint USING id + 1")
    db0.execute("ALTER TABLE parent ALTER id TYPE bigint")
    assert scalar(db0, states) == ["public"]
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        db0.execute("DELETE FROM parent")


def toast_options(node, db):
    return scalar(node, "SELECT toast.reloptions FROM pg_class c, pg_class toast"
                        " WHERE c.oid = %s::regclass AND toast.oid = c.reltoastrelid",
                  [scalar(db, "SELECT current_schema") + ".t"])


def test_the_toast_table_gets_the_statements_options(twins, cluster):
    twins.execute("CREATE TABLE t (id int, v int, note text) /*by id*/")
    twins.execute("INSERT INTO t VALUES (1, 1, 'a')")
    twins.execute("ALTER TABLE t SET (toast.vacuum_truncate = off, toast.autovacuum_enabled = on)")
    for actions in ["ALTER v TYPE bigint",
                    "ALTER v TYPE int, SET (toast.log_autovacuum_min_duration = 5)",
                    "ALTER v TYPE text, RESET (toast.vacuum_truncate)"]:
        twins.execute(f"ALTER TABLE t {actions}")
        with cluster.connect(segment=0 if cluster.segments else None) as node:
            assert toast_options(node, twins.db) == toast_options(twins.heap, twins.heap)
    assert_nothing_is_left(twins.db, cluster)


def test_a_table_keeps_the_toast_table_that_its_new_storage_needs(twins):
    twins.execute("CREATE TABLE t (id int, v int, note text) /*by id*/")
    twins.execute("ALTER TABLE t ALTER note SET STORAGE PLAIN")
    twins.execute("ALTER TABLE t ALTER v TYPE bigint, ALTER note SET STORAGE EXTERNAL")
    twins.execute("INSERT INTO t VALUES (1, 1, repeat('x', 20000))")
    twins.check("SELECT * FROM t")


@pytest.mark.parametrize("action", [
    "ALTER note TYPE pair USING ROW(note, id)",
    "ALTER note TYPE nest USING ROW(ROW(note, id))",
    "ADD p pair GENERATED ALWAYS AS (ROW(note, id)) STORED",
    "ADD p pair DEFAULT ROW(repeat('x', nextval('s')::int), 1.5)"])
def test_the_fields_of_a_new_row_value_are_assigned_and_not_cut(twins, action):
    twins.execute("CREATE TYPE pair AS (a varchar(2), gone int, b int); CREATE SEQUENCE s START 3;"
                  "ALTER TYPE pair DROP ATTRIBUTE gone; CREATE TYPE nest AS (inner_pair pair)")
    twins.execute("CREATE TABLE t (id int, note text) /*by id*/; INSERT INTO t VALUES (1, 'abc')")
    assert twins.check_error(f"ALTER TABLE t {action}") == "22001"
    twins.execute("UPDATE t SET note = 'ab'; ALTER SEQUENCE s RESTART 2")
    twins.execute(f"ALTER TABLE t {action}")
    twins.check("SELECT * FROM t")


@pytest.mark.parametrize("action", ["ALTER id TYPE bigint USING width(note)",
                                    "ALTER id TYPE bigint, ADD CHECK (width(note) > 0)",
                                    "ADD CHECK (width(note) > 0)", "ALTER note TYPE short"])
def test_a_value_is_not_cut_to_fit_a_domain(twins, action):
    twins.execute("CREATE DOMAIN short AS varchar(2); CREATE FUNCTION width(short) RETURNS int"
                  " IMMUTABLE RETURN length($1)")
    twins.execute("CREATE TABLE t (id int, note text) /*by id*/; INSERT INTO t VALUES (1, 'abc')")
    assert twins.check_error(f"ALTER TABLE t {action}") == "22001"
    twins.execute("UPDATE t SET note = 'ab '")
    twins.execute(f"ALTER TABLE t {action}")
    twins.check("SELECT * FROM t")


@pytest.mark.parametrize("kind", ["short[]", "shorts"])
def test_an_element_is_not_cut_to_fit_a_domain(twins, kind):
    twins.execute("CREATE DOMAIN short AS varchar(2); CREATE DOMAIN shorts AS varchar(2)[];"
                  f"CREATE FUNCTION width({kind}) RETURNS int IMMUTABLE RETURN length($1[1])")
    twins.execute("CREATE TABLE t (id int, tags text[]) /*by id*/;"
                  "INSERT INTO t VALUES (1, '{abc}')")
    for action in ["USING width(tags)", ", ADD CHECK (width(tags) > 0)"]:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="argument's elements"):
            twins.db.execute(f"ALTER TABLE t ALTER id TYPE bigint {action}")
    for action in [f"ALTER tags TYPE {kind}", "ADD CHECK (width(tags) > 0)"]:
        assert twins.check_error(f"ALTER TABLE t {action}") == "22001"
    twins.execute(f"ALTER TABLE t ALTER id TYPE bigint USING width(tags::{kind})")
    twins.check("SELECT * FROM t")


@pytest.mark.parametrize("write", ["COPY t FROM '/dev/null'", "TRUNCATE t"])
def test_an_event_trigger_cannot_load_or_empty_a_table_whose_rows_are_away(cluster, write):
    with cluster.database() as name, cluster.connect(name) as db:
        db.execute(f"""
            CREATE TABLE t (id int) USING damson; INSERT INTO t VALUES (1);
            CREATE FUNCTION write() RETURNS event_trigger LANGUAGE plpgsql
                AS $$BEGIN {write}; END$$;
            CREATE EVENT TRIGGER after ON ddl_command_end EXECUTE FUNCTION write()""")
        with pytest.raises(psycopg.errors.ObjectInUse, match="trades places"):
            db.execute("ALTER TABLE t ALTER id TYPE bigint")
        assert text_rows(db, "SELECT * FROM t") == [("1",)]


def test_an_event_trigger_loses_no_write_to_the_table(cluster):
    with cluster.database() as name, cluster.connect(name) as db:
        db.execute("""
            CREATE TABLE t (id int, tag text) USING damson; CREATE INDEX ON t (id);
            INSERT INTO t VALUES (0, 'first');
            CREATE FUNCTION note() RETURNS event_trigger LANGUAGE plpgsql
                AS 'BEGIN INSERT INTO t SELECT count(*), tg_event FROM t; END';
            CREATE EVENT TRIGGER before ON ddl_command_start EXECUTE FUNCTION note();
            CREATE EVENT TRIGGER after ON ddl_command_end EXECUTE FUNCTION note()""")
        db.execute("ALTER TABLE t SET (distributed_by = 'tag', order_by = 'id')")
        rows = [("0", "first"), ("1", "ddl_command_start"), ("2", "ddl_command_end")]
        assert text_rows(db, "SELECT * FROM t ORDER BY id") == rows
        with pytest.raises(psycopg.errors.ObjectInUse, match="trades places"):
            db.execute("ALTER TABLE t ALTER id TYPE bigint")
        assert text_rows(db, "SELECT * FROM t ORDER BY id") == rows
        assert_nothing_is_left(db, cluster)
        with db.transaction():
            db.execute("ALTER TABLE t ALTER id TYPE bigint")
        assert scalar(db, "SELECT count(*) FROM t") == 5


def test_a_check_on_the_whole_row_comes_with_a_new_type(twins, cluster):
    twins.execute("CREATE TABLE t (id int, v int) /*by id*/; INSERT INTO t VALUES (1, 1), (2, 2)")
    twins.execute("CREATE FUNCTION is_under(r t, bound int) RETURNS boolean IMMUTABLE"
                  " LANGUAGE sql AS 'SELECT r.v < bound'")
    change = "ALTER TABLE t ALTER v TYPE bigint, ADD CHECK (is_under(t, %d))"
    assert twins.check_error(change % 2) == "23514"
    twins.execute(change % 3)
    assert twins.check_error("INSERT INTO t VALUES (3, 3)") == "23514"
    twins.check("SELECT *, pg_typeof(v) FROM t")
    assert_nothing_is_left(twins.db, cluster)


def test_a_stable_call_fails_only_if_a_row_needs_it(twins):
    twins.execute("CREATE TABLE t (id int, v int) /*by id*/; INSERT INTO t VALUES (1, 1), (2, 2)")
    change = ("ALTER TABLE t ALTER v TYPE bigint USING"
              " CASE WHEN id > %d THEN current_setting('my.unset')::int ELSE v + 1 END")
    assert twins.check_error(change % 1) == "42704"
    twins.execute(change % 2)
    twins.check("SELECT * FROM t")


def test_older_snapshots_see_their_own_rows(db):
    """Invariant 7: the job waits for the first, and the second reads the new files."""
    db.execute(with_storage("CREATE TABLE t (id int PRIMARY KEY, v int) /*by id*/"))
    db.execute("INSERT INTO t SELECT i, 1 FROM generate_series(1, 3500) i")
    with connect_like(db) as first, connect_like(db) as second:
        first.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        job = HeldJob(db, "ALTER TABLE t ALTER v TYPE bigint", batch_rows=5000)
        db.execute("DELETE FROM t WHERE id = 3500")
        job.run_until_mirrored()
        job.control("resume")
        job.await_lock_wait()
        second.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("UPDATE t SET v = 100 WHERE id IN (1, 2); INSERT INTO t VALUES (0, 1000)")
        assert scalar(first, "SELECT sum(v) FROM t") == 3500
        first.execute("COMMIT")
        job.rest()
        assert job["schema_state"] == "public"
        assert text_rows(second, "SELECT sum(v), pg_typeof(min(v)) FROM t") == [("3499", "bigint")]
        assert scalar(second, "SELECT v FROM t WHERE id = 1") == 1
        with pytest.raises(psycopg.errors.SerializationFailure):
            second.execute("UPDATE t SET v = v + 1 WHERE id = 1")
    job.finish()
    assert scalar(db, "SELECT sum(v) FROM t") == 3499 + 198 + 1000


def test_vacuum_dump_and_cancel_in_the_middle(twins, cluster):
    """Invariant 2."""
    db = twins.db
    create_table(twins)
    job = HeldJob(db, "ALTER TABLE t ALTER v TYPE bigint", batch_rows=300)
    job.run_until("rows_done > 100")
    write_in_every_way(twins, 0)
    hot_rows = "SELECT sum(hot_rows) FROM damson.shards WHERE table_schema = current_schema"
    before = scalar(db, hot_rows)
    db.execute("VACUUM t")
    assert scalar(db, hot_rows) == before
    dump = subprocess.run([postgres_program("pg_dump"), "-s", cluster.node()["url"]],
                          capture_output=True, check=True)
    assert b"pg_damson" not in dump.stdout
    assert job.control("cancel")
    with pytest.raises(psycopg.errors.QueryCanceled):
        job.finish()
    assert_same(twins, cluster)

    job = HeldJob(db, "ALTER TABLE t ALTER v TYPE bigint")
    job.run_until("rows_done > 0")
    db.execute("DROP TABLE t")
    with pytest.raises(psycopg.errors.UndefinedTable):
        job.finish()
    assert_nothing_is_left(db, cluster)


def test_a_refresh_makes_the_job_start_over(db, cluster):
    """Invariant 8."""
    db.execute("CREATE TABLE h AS SELECT 1 AS a")
    db.execute("CREATE MATERIALIZED VIEW m USING damson AS TABLE h")
    job = HeldJob(db, "ALTER MATERIALIZED VIEW m SET (order_by = 'a')")
    job.run_until("rows_done > 0")
    db.execute("INSERT INTO h VALUES (2)")
    db.execute("REFRESH MATERIALIZED VIEW m")
    job.finish()
    assert scalar(db, "SELECT sum(a) FROM m") == 3
    assert job["schema_states"] == [*STATES[:3], "none", *STATES]
    assert_nothing_is_left(db, cluster)


def test_the_conversion_runs_as_the_submitter_in_any_session(db):
    owner = f"owner_{db.info.port}"
    db.execute(f"CREATE ROLE {owner}")
    schema = scalar(db, "SELECT current_schema")
    db.execute(with_storage(f"""
        GRANT ALL ON SCHEMA {schema} TO {owner};
        CREATE FUNCTION who(int) RETURNS text LANGUAGE sql
            AS $$ SELECT current_user || ' ' || current_setting('TimeZone') $$;
        CREATE TABLE t (id int, v int) /*by id*/; ALTER TABLE t OWNER TO {owner};
        INSERT INTO t VALUES (1, 1)"""))
    job = HeldJob(db, "ALTER TABLE t ALTER v TYPE text USING who(v)",
                  settings=f"SET ROLE {owner}; SET TimeZone = 'Asia/Tokyo'")
    job.run_until_mirrored()
    db.execute("INSERT INTO t VALUES (2, 2)")
    shadow = scalar(db, SHADOW)
    assert scalar(db, f"SELECT count(*) FROM {shadow}") == 2
    job.finish()
    assert text_rows(db, "SELECT v FROM t") == [(f"{owner} Asia/Tokyo",)] * 2
    db.execute(f"DROP OWNED BY {owner}; DROP ROLE {owner}")


def transfer_until(stop, db, seed):
    """Returns the errors. Each transaction keeps the sum, and the number of rows."""
    choices = random.Random(seed)
    errors = []
    with connect_like(db) as session:
        while not stop.is_set():
            a, b = sorted(choices.sample(range(1, ROWS + 1), 2))
            try:
                if seed % 3 == 0:
                    with session.transaction():
                        session.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
                        time.sleep(choices.random() / 20)
                        found = session.execute("SELECT count(*), sum(v) FROM t").fetchone()
                    assert found == (ROWS, 100 * ROWS)
                    continue
                with session.transaction():
                    assert session.execute(f"UPDATE t SET v = v - 1 WHERE id = {a}").rowcount == 1
                    assert session.execute(f"UPDATE t SET v = v + 1 WHERE id = {b}").rowcount == 1
            except psycopg.Error as error:
                errors.append(error)
            time.sleep(0.002)
    return errors


def test_clients_notice_nothing(db, cluster):
    db.execute(with_storage("CREATE TABLE t (id int PRIMARY KEY, v int) /*by id*/"))
    db.execute(f"INSERT INTO t SELECT i, 100 FROM generate_series(1, {ROWS}) i")
    db.execute("SET damson.debug_batch_rows = 500")
    stop = threading.Event()
    with ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(transfer_until, stop, db, seed) for seed in range(3)]
        try:
            db.execute("ALTER TABLE t ALTER v TYPE bigint")
            db.execute(f"CALL damson._move('t', {min(cluster.segments, 2)})")
            db.execute("ALTER TABLE t ALTER id TYPE numeric, SET (order_by = 'v')")
        finally:
            stop.set()
        assert [client.result() for client in clients] == [[]] * 3
    assert db.execute("SELECT count(DISTINCT id), sum(v) FROM t").fetchone() == (ROWS, 100 * ROWS)
    assert_nothing_is_left(db, cluster)


@pytest.mark.slow
def test_the_job_goes_on_after_any_node_is_killed_in_any_step(private_cluster, db0):
    """Invariant 3. Each node in turn is killed while a step runs."""
    cluster = private_cluster(2)
    twins = Twins(cluster.connect(), db0)
    create_table(twins, key="")
    job = HeldJob(twins.db, "ALTER TABLE t ALTER v TYPE bigint, SET (distributed_by = 'k')")
    choices = random.Random(6)
    states = set()
    for turn, node in enumerate(itertools.cycle([None, 0, 1])):
        if not job.rest():
            break
        states.add(job["schema_state"])
        if turn < 10:
            write_in_every_way(twins, turn)
        rows_done = job["rows_done"]
        job.control("resume")
        time.sleep(choices.random() / 30)
        cluster.kill(node)
        cluster.start()
        twins.db.close()
        job.db = twins.db = cluster.connect()
        job.rest()
        assert job["rows_done"] >= rows_done
    assert states == {"none", *STATES}
    assert (job["state"], job["schema_states"]) == ("done", STATES)
    assert_same(twins, cluster)
    job.session.close()
    twins.db.close()
