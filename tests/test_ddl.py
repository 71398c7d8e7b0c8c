"""Creating tables, keeping every node's catalog alike, and what is refused."""

import contextlib
import os
import subprocess

import psycopg
import pytest
from psycopg import errors, sql

from harness import connect_like, scalar

# One line for each fact about the objects in a schema that all nodes must agree on.
CATALOG = """
WITH here AS (SELECT oid FROM pg_namespace WHERE nspname = current_schema),
     rel AS (SELECT * FROM pg_class WHERE relnamespace IN (TABLE here))
SELECT format('%s %s %s %s %s %s %s', relname, relkind, relpersistence, relowner::regrole, relacl,
              relrowsecurity, (SELECT amname FROM pg_am WHERE oid = relam)) FROM rel
UNION ALL SELECT format('%s %s %s %s %s %s', relname, attnum, attname, attnotnull,
                        format_type(atttypid, atttypmod), attcollation::regcollation)
          FROM pg_attribute JOIN rel ON rel.oid = attrelid WHERE attnum > 0
UNION ALL SELECT format('%s %s', relname, regexp_replace(label, ',segments=.', ''))
    FROM pg_seclabel JOIN rel ON rel.oid = objoid
UNION ALL SELECT format('%s %s %s', typname, typtype, typowner::regrole)
          FROM pg_type WHERE typnamespace IN (TABLE here)
UNION ALL SELECT format('%s %s %s', typname, enumsortorder, enumlabel)
          FROM pg_enum JOIN pg_type t ON t.oid = enumtypid WHERE typnamespace IN (TABLE here)
UNION ALL SELECT format('%s %s %s', oid::regprocedure, prosrc, proacl)
          FROM pg_proc WHERE pronamespace IN (TABLE here)
UNION ALL SELECT oid::regoperator::text FROM pg_operator WHERE oprnamespace IN (TABLE here)
UNION ALL SELECT collname FROM pg_collation WHERE collnamespace IN (TABLE here)
UNION ALL SELECT format('%s %s', conname, pg_get_constraintdef(oid))
          FROM pg_constraint WHERE connamespace IN (TABLE here)
UNION ALL SELECT polname FROM pg_policy JOIN rel ON rel.oid = polrelid
ORDER BY 1
"""


@contextlib.contextmanager
def segments_of(cluster, db):
    """Sessions on the segments' own urls, in the database and schema of `db`."""
    path = scalar(db, "SHOW search_path").replace(" ", "")
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(
            cluster.connect(db.info.dbname, segment, options=f"-c search_path={path}"))
            for segment in range(cluster.segments)]


def assert_alike(cluster, db):
    expected = db.execute(CATALOG).fetchall()
    with segments_of(cluster, db) as segments:
        for segment in segments:
            assert segment.execute(CATALOG).fetchall() == expected


def label(db, table="t"):
    """Without its count of segments, which must be the cluster's."""
    text = scalar(db, "SELECT label FROM pg_seclabel WHERE objoid = %s::regclass", [table])
    count = scalar(db, "SELECT count(*) FROM damson.segments")
    schema = scalar(db, "SELECT (pg_identify_object('pg_class'::regclass, %s::regclass, 0)).schema",
                    [table])
    ending = f",segments={count}}}" if count and not schema.startswith("pg_temp") else "}"
    assert text.endswith(ending)
    return text.removesuffix(ending) + "}"


def stored_rows(cluster, db, table="t"):
    with segments_of(cluster, db) as segments:
        return sum(scalar(node, f"SELECT count(*) FROM {table}") for node in segments or [db])


def refusal(db, statement):
    with pytest.raises(psycopg.Error) as caught:
        db.execute(statement)
    return f"{caught.value.sqlstate} {caught.value.diag.message_primary}"


@contextlib.contextmanager
def role(db, name):
    db.execute(f"CREATE ROLE {name}")
    db.execute(f"GRANT ALL ON SCHEMA {scalar(db, 'SELECT current_schema')} TO {name}")
    try:
        yield name
    finally:
        db.execute("RESET SESSION AUTHORIZATION; RESET ROLE")
        db.execute(f"DROP OWNED BY {name}; DROP ROLE {name}")


def test_options_become_the_label(cluster, db):
    cases = {
        "(a int, b text) USING damson": "distribution=hashed,distributed_by=a",
        "(j json, b text) USING damson": "distribution=hashed,distributed_by=b",
        "(j json) USING damson": "distribution=random",
        "() USING damson": "distribution=random",
        "(a int) USING damson WITH (distribution = replicated, autovacuum_enabled = off)":
            "distribution=replicated",
        """(a int, "B,c" int) USING damson WITH (distributed_by = 'A,"B,c"', order_by = 'a')""":
            r'distribution=hashed,"distributed_by=a, \"B,c\"",order_by=a',
    }
    for number, (definition, expected) in enumerate(cases.items()):
        db.execute(f"CREATE TABLE t{number} {definition}")
        assert label(db, f"t{number}") == f"{{version=1,{expected}}}"
    assert_alike(cluster, db)


def test_bad_options_name_their_cause(db):
    if not scalar(db, "SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'"):
        pytest.skip("this PostgreSQL has no ICU")
    db.execute("CREATE COLLATION loose (provider = icu, locale = 'und', deterministic = false)")
    cases = {
        "distributed_by = 'nope'": '42703 column "nope" named in distributed_by does not exist',
        "distributed_by = 'ctid'": '42703 column "ctid" named in distributed_by does not exist',
        "distributed_by = 'a, a'": '42701 column "a" appears twice in distributed_by',
        "distributed_by = ''": '22023 invalid value for option "distributed_by": ""',
        "distributed_by = 'a b'": '22023 invalid value for option "distributed_by": "a b"',
        "distributed_by = 'j'": '42P16 column "j" cannot be part of a distribution key',
        "distributed_by = 's'": '42P16 column "s" cannot be part of a distribution key',
        "order_by = 'j'": '42P16 column "j" cannot be part of order_by',
        "order_by = 'a', order_by = 'a'": '22023 parameter "order_by" specified more than once',
        "distribution = 'odd'": '22023 invalid value for option "distribution": "odd"',
        "distribution = 'random', distributed_by = 'a'":
            "22023 distributed_by cannot be used with distribution = 'random'",
        "distribute_by = 'a'": '22023 unrecognized parameter "distribute_by"',
    }
    create = "CREATE TABLE t (a int, j json, s text COLLATE loose) USING damson WITH ({})"
    assert {options: refusal(db, create.format(options)) for options in cases} == cases
    assert "unrecognized" in refusal(db, "CREATE TABLE t (a int) WITH (distributed_by = 'a')")
    assert scalar(db, "SELECT to_regclass('t')") is None


def test_a_composite_is_no_key(db):
    db.execute("""CREATE TYPE spot AS (x int); CREATE DOMAIN route AS spot[];
                  CREATE TYPE stretch AS RANGE (subtype = spot)""")
    create = "CREATE TABLE t (p spot, r route, s stretch_multirange, n int) USING damson"
    for column in "prs":
        assert refusal(db, f"{create} WITH (distributed_by = '{column}')").startswith("42P16")
    db.execute(create)
    assert label(db) == "{version=1,distribution=hashed,distributed_by=n}"


def test_every_way_to_create_a_table_from_a_query(cluster, db):
    rows = "SELECT i, i::varchar(9) COLLATE \"C\" AS s FROM generate_series(1, {}) i"
    using = "USING damson WITH (distributed_by = 's')"
    db.execute(f"CREATE TABLE t0 {using} AS {rows.format(50)}")
    db.execute(f"EXPLAIN ANALYZE CREATE TABLE t1 {using} AS {rows.format(50)}")
    db.execute("DO $$ DECLARE n int = 50; "
               f"BEGIN CREATE TABLE t2 {using} AS {rows.format('n')}; END $$")
    db.execute(f"PREPARE q (int) AS {rows.format('$1')}; CREATE TABLE t3 {using} AS EXECUTE q(50)")
    db.execute(f"CREATE TABLE empty {using} AS {rows.format(50)} WITH NO DATA")
    db.execute(f"CREATE TABLE IF NOT EXISTS t0 {using} AS {rows.format(50)}")
    db.execute(f"EXPLAIN CREATE TABLE never {using} AS {rows.format(50)}")
    db.execute("CREATE UNLOGGED TABLE plain AS SELECT 1.5::numeric(3, 1) AS n")
    db.execute("SET default_table_access_method = damson")
    db.execute("SELECT i INTO t4 FROM generate_series(1, 50) i")
    db.execute("PREPARE p AS SELECT i INTO t5 FROM generate_series(1, 50) i")
    db.execute("EXPLAIN ANALYZE EXECUTE p")
    assert [stored_rows(cluster, db, f"t{n}") for n in range(6)] == [50] * 6
    assert stored_rows(cluster, db, "empty") == 0
    assert {label(db, name) for name in ["t0", "t1", "t2", "t3", "empty"]} == {
        "{version=1,distribution=hashed,distributed_by=s}"}
    assert_alike(cluster, db)


def test_a_cached_statement_keeps_its_options(db):
    db.execute("""CREATE FUNCTION make() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
                  DROP TABLE IF EXISTS t;
                  CREATE TABLE t (a int, b int) USING damson WITH (distributed_by = 'b'); END $$""")
    for _ in range(2):
        db.execute("SELECT make()")
        assert label(db).endswith("distributed_by=b}")


def test_the_catalog_is_replayed(cluster3, db3):
    script = """
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad';
        CREATE TYPE pair AS (x int, m mood);
        CREATE DOMAIN positive AS int CHECK (VALUE > 0);
        CREATE COLLATION plain FROM "C";
        CREATE FUNCTION twice(int) RETURNS int IMMUTABLE BEGIN ATOMIC SELECT $1 * 2; END;
        CREATE OPERATOR !! (function = twice, rightarg = int);
        CREATE AGGREGATE total(int) (sfunc = int4pl, stype = int);
        CREATE EXTENSION citext;
        CREATE TABLE h (id serial PRIMARY KEY, gone int, p pair) WITH (fillfactor = 50);
        INSERT INTO h (gone) VALUES (1), (2);
        ALTER TABLE h DROP gone, ADD c citext DEFAULT 'x';
        SELECT setval('h_id_seq', 500);
        ALTER SEQUENCE h_id_seq MINVALUE 100 START 100;
        CREATE VIEW v AS SELECT * FROM h;
        CREATE MATERIALIZED VIEW m AS SELECT 1 / count(*) AS n FROM h;
        REFRESH MATERIALIZED VIEW m;
        CREATE FUNCTION first_id(v) RETURNS int LANGUAGE sql AS 'SELECT $1.id';
        CREATE TABLE t (LIKE h INCLUDING DEFAULTS, n positive CHECK (n < 9), s text COLLATE plain,
                        serial_number int GENERATED ALWAYS AS IDENTITY) USING damson;
        ALTER TABLE t DROP p, ALTER n SET DEFAULT 3, ENABLE ROW LEVEL SECURITY;
        ALTER TABLE t ADD CHECK (n > 1) NOT VALID;
        CREATE POLICY mine ON t USING (n = 3);
        GRANT SELECT ON t, v TO PUBLIC;
        REVOKE ALL ON FUNCTION twice FROM PUBLIC;
        COMMENT ON TABLE t IS 'stays here';
        CREATE STATISTICS st ON id, c FROM h;
        ALTER STATISTICS st RENAME TO st2;
        ALTER TABLE t RENAME TO u"""
    db3.execute(script)
    db3.execute("CREATE INDEX CONCURRENTLY ON h (c)")
    assert_alike(cluster3, db3)
    with segments_of(cluster3, db3) as segments:
        assert [scalar(segment, "SELECT count(*) FROM h") for segment in segments] == [0, 0, 0]
    db3.execute("DROP INDEX CONCURRENTLY h_c_idx")
    db3.execute("DROP TYPE mood CASCADE; DROP EXTENSION citext CASCADE")
    assert_alike(cluster3, db3)


def test_internal_tables_ignore_the_default_access_method(cluster, db):
    db.execute("""SET default_table_access_method = damson;
                  CREATE MATERIALIZED VIEW m USING heap AS SELECT 1 AS a, random();
                  CREATE UNIQUE INDEX ON m (a);
                  REFRESH MATERIALIZED VIEW CONCURRENTLY m""")
    assert scalar(db, "SELECT count(*) FROM m") == 1
    assert_alike(cluster, db)


def test_heap_partitions_are_replayed(cluster3, db3):
    db3.execute("""CREATE TABLE p (a int PRIMARY KEY) PARTITION BY RANGE (a);
                   CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (9);
                   CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (9) TO (99)""")
    db3.execute("ALTER TABLE p DETACH PARTITION p2 CONCURRENTLY")
    assert_alike(cluster3, db3)
    db3.execute("ALTER TABLE p2 DROP CONSTRAINT p2_a_check; DROP TABLE p")
    assert_alike(cluster3, db3)


def test_a_half_detached_partition_keeps_its_rows(cluster3, db3):
    db3.execute("""CREATE TABLE p (a int) PARTITION BY RANGE (a) USING damson;
                   CREATE TABLE middle PARTITION OF p DEFAULT PARTITION BY RANGE (a);
                   CREATE TABLE leaving PARTITION OF middle FOR VALUES FROM (0) TO (99);
                   INSERT INTO p SELECT generate_series(1, 9)""")
    with connect_like(db3) as reader:
        reader.execute("BEGIN; TABLE p")
        db3.execute("SET lock_timeout = '200ms'")
        with pytest.raises(errors.LockNotAvailable):
            db3.execute("ALTER TABLE middle DETACH PARTITION leaving CONCURRENTLY")
        db3.execute("RESET lock_timeout")
        reader.execute("COMMIT")
    for statement in ["TRUNCATE p", "TRUNCATE middle", "ALTER TABLE p ADD b int",
                      "ALTER TABLE p RENAME a TO b", "CREATE INDEX ON middle (a)"]:
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="being detached"):
            db3.execute(statement)
    db3.execute("ALTER TABLE middle DETACH PARTITION leaving FINALIZE")
    db3.execute("TRUNCATE p")
    assert scalar(db3, "SELECT count(*) FROM leaving") == 9
    assert_alike(cluster3, db3)


def test_only_the_coordinator_evaluates_a_partitions_bounds(cluster3, db3):
    db3.execute("""CREATE TABLE last AS SELECT 15 AS k;
        CREATE FUNCTION top() RETURNS int STABLE RETURN (SELECT coalesce(max(k), 99) FROM last);
        CREATE TABLE p (k int) PARTITION BY RANGE (k) USING damson;
        CREATE TABLE p1 USING damson AS SELECT 50 AS k""")
    with pytest.raises(psycopg.errors.CheckViolation):
        db3.execute("ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (-1) TO (top())")
    db3.execute("""SET DateStyle = 'SQL, DMY'; SET extra_float_digits = -3;
        ALTER TABLE p ATTACH PARTITION p1 FOR VALUES FROM (top()) TO (MAXVALUE);
        CREATE TABLE q (t timestamptz, f float8) PARTITION BY RANGE (t, f) USING damson;
        CREATE TABLE q1 PARTITION OF q FOR VALUES FROM (now(), -random()) TO (MAXVALUE, MAXVALUE);
        RESET DateStyle; RESET extra_float_digits""")
    assert db3.execute("SELECT * FROM damson.check()").fetchall() == []


def test_a_cast_for_assignment_converts_the_stripes(db):
    db.execute("CREATE TABLE t USING damson AS SELECT i, i::oid o FROM generate_series(1, 3000) i")
    db.execute("VACUUM t")
    db.execute("ALTER TABLE t ALTER o TYPE int")
    assert db.execute("SELECT sum(o) FROM t").fetchone() == (4501500,)


def test_a_partition_is_not_published_through_its_parent(db):
    db.execute("""CREATE TABLE p (k int) PARTITION BY LIST (k);
        CREATE TABLE loose (k int) USING damson""")
    publish = "CREATE PUBLICATION through_parent FOR TABLE p"
    for add in ["CREATE TABLE p1 PARTITION OF p DEFAULT USING damson",
                "ALTER TABLE p ATTACH PARTITION loose DEFAULT"]:
        for both in [f"{publish}; {add}", f"{add}; {publish}"]:
            with pytest.raises(psycopg.errors.FeatureNotSupported, match="a publication"):
                db.execute(both)


def test_segments_do_not_run_a_domains_check_that_reads_tables(db3):
    db3.execute("""CREATE TABLE banned AS SELECT 5 AS v;
        CREATE FUNCTION ok(int) RETURNS bool STABLE RETURN $1 NOT IN (TABLE banned);
        CREATE DOMAIN base AS int; CREATE DOMAIN derived AS base;
        CREATE DOMAIN checked AS int; ALTER DOMAIN checked ADD CHECK (ok(VALUE));
        CREATE TABLE t (k int, v derived, w int) USING damson; INSERT INTO t VALUES (1, 5, 5);
        ALTER DOMAIN base ADD CHECK (VALUE > 0)""")
    for statement in ["ALTER DOMAIN base ADD CHECK (ok(VALUE))",
                      "ALTER DOMAIN base ADD CONSTRAINT c CHECK (ok(VALUE)) NOT VALID;"
                      "ALTER DOMAIN base VALIDATE CONSTRAINT c",
                      "ALTER TABLE t ADD CHECK (w::checked > 0)",
                      "SELECT; ALTER TABLE t ALTER w TYPE checked"]:
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            db3.execute(statement)
    with pytest.raises(psycopg.errors.CheckViolation):
        db3.execute("ALTER TABLE t ALTER w TYPE checked")
    db3.execute("ALTER DOMAIN base ADD CHECK (ok(VALUE)) NOT VALID")


def test_tablespaces_stay_on_the_coordinator(cluster3, db3):
    db3.execute("SET allow_in_place_tablespaces = on")
    db3.execute("CREATE TABLESPACE ddl_space LOCATION ''")
    db3.execute("""CREATE TABLE h (a int UNIQUE USING INDEX TABLESPACE ddl_space)
                       TABLESPACE ddl_space;
                   CREATE INDEX ON h (a) TABLESPACE ddl_space;
                   ALTER TABLE h SET TABLESPACE ddl_space, ADD b int""")
    assert_alike(cluster3, db3)
    db3.execute("DROP TABLE h")
    db3.execute("DROP TABLESPACE ddl_space")


def test_concurrently_changes_nothing_on_a_temporary_table(db):
    db.execute("CREATE TEMP TABLE t USING damson AS SELECT generate_series(1, 3) AS a")
    db.execute("CREATE UNIQUE INDEX CONCURRENTLY i ON t (a)")
    assert refusal(db, "INSERT INTO t VALUES (2)").startswith("23505")
    db.execute("DROP INDEX CONCURRENTLY i")
    assert db.execute("INSERT INTO t VALUES (2)").rowcount == 1


def test_temporary_objects_stay_on_the_coordinator(cluster3, db3):
    db3.execute("""
        CREATE TABLE kept (a int);
        CREATE TABLE dropped (a int);
        CREATE TEMP TABLE kept (a serial PRIMARY KEY, b text);
        CREATE TEMP TABLE IF NOT EXISTS kept (a int);
        CREATE TABLE pg_temp.other (a int, b int) USING damson WITH (distributed_by = 'b');
        CREATE TEMP TABLE copied USING damson AS SELECT 1 AS a;
        INSERT INTO other VALUES (1, 2);
        CREATE VIEW implicit AS SELECT * FROM kept;
        CREATE OR REPLACE VIEW implicit AS SELECT * FROM kept;
        CREATE INDEX ON kept (b);
        CREATE POLICY p ON kept USING (true);
        DROP POLICY p ON kept;
        ALTER TABLE kept ADD c int;
        ALTER TABLE other RENAME b TO c;
        CREATE FUNCTION pg_temp.f() RETURNS int RETURN 1;
        ALTER FUNCTION pg_temp.f IMMUTABLE;
        CREATE TYPE pg_temp.e AS ENUM ();
        ALTER TYPE e ADD VALUE 'x';
        CREATE DOMAIN pg_temp.d AS int CONSTRAINT c CHECK (true);
        ALTER DOMAIN d DROP CONSTRAINT c;
        CREATE FUNCTION reads_it() RETURNS int LANGUAGE sql AS 'SELECT a FROM copied';
        CREATE TABLE t (LIKE kept) USING damson WITH (distributed_by = 'b');
        GRANT SELECT ON other, t, kept TO PUBLIC;
        GRANT USAGE ON TYPE e TO PUBLIC;
        TRUNCATE other, t, kept;
        DROP FUNCTION pg_temp.f;
        DROP TABLE kept, dropped CASCADE""")
    assert label(db3, "other").endswith("distributed_by=c}")
    assert_alike(cluster3, db3)
    assert refusal(db3, "CREATE TABLE u (LIKE other INCLUDING ALL)").startswith("0A000")


def test_ddl_runs_as_its_caller(cluster3, db3):
    with role(db3, "ddl_owner"), role(db3, "ddl_other"):
        db3.execute("CREATE TABLE theirs (a int) USING damson; GRANT ddl_other TO ddl_owner")
        db3.execute("SET SESSION AUTHORIZATION ddl_owner; SET ROLE ddl_other")
        db3.execute("CREATE TABLE t (a int) USING damson; INSERT INTO t VALUES (1)")
        db3.execute("RESET ROLE; ALTER TABLE t OWNER TO SESSION_USER")
        assert refusal(db3, "DROP TABLE theirs").startswith("42501")
        assert refusal(db3, "SELECT damson._dispatch('', '')").startswith("42501")
        db3.execute("RESET SESSION AUTHORIZATION")
        assert_alike(cluster3, db3)


def test_changing_the_superusers_password_keeps_the_gang(cluster3, db3):
    db3.execute("ALTER ROLE CURRENT_USER PASSWORD 'changed'")
    try:
        with cluster3.connect(password="changed") as again:
            again.execute("DROP TABLE IF EXISTS no_such_table")
    finally:
        db3.execute(sql.SQL("ALTER ROLE CURRENT_USER PASSWORD {}").format(db3.info.password))


def test_the_gangs_role_keeps_its_name(db3):
    db3.execute("BEGIN; CREATE ROLE ddl_admin SUPERUSER")
    db3.execute("SET SESSION AUTHORIZATION ddl_admin")
    assert refusal(db3, f"ALTER ROLE {db3.info.user} RENAME TO other").startswith("55006")


def test_settings_reach_the_segments_and_follow_rollbacks(cluster3, db3):
    view = "CREATE VIEW {} AS SELECT '01/02/2003 04:05'::timestamptz AS at"
    db3.execute(view.format("v0"))
    db3.execute("SET datestyle = 'ISO, DMY'; SET timezone = 'Asia/Tokyo'")
    db3.execute(view.format("v1"))
    db3.execute("BEGIN; SAVEPOINT s; SET timezone = 'America/Lima'")
    db3.execute(view.format("v2"))
    db3.execute("ROLLBACK TO s")
    db3.execute(view.format("v3"))
    db3.execute("SELECT set_config('timezone', 'Europe/Oslo', true)")
    db3.execute(view.format("v4"))
    db3.execute("COMMIT; RESET datestyle")
    db3.execute(view.format("v5"))
    db3.execute("SET app.tenant = 'seven'; SET damson.memory_limit = '7MB'")
    db3.execute("CREATE TABLE h (); ALTER TABLE h ADD a text DEFAULT "
                "current_setting('app.tenant') || current_setting('damson.memory_limit')")
    query = ("SELECT v0.at, v1.at, v3.at, v4.at, v5.at, attmissingval::text "
             "FROM v0, v1, v3, v4, v5, pg_attribute WHERE attrelid = 'h'::regclass AND attnum = 1")
    with segments_of(cluster3, db3) as segments:
        assert segments[2].execute(query).fetchall() == db3.execute(query).fetchall()


def test_an_event_trigger_can_build_on_the_statement(cluster3):
    with cluster3.database() as name, cluster3.connect(name) as db:
        db.execute("""
            CREATE FUNCTION share() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
                BEGIN GRANT INSERT ON t TO PUBLIC; RAISE 'undo';
                EXCEPTION WHEN raise_exception THEN END;
                GRANT SELECT ON t TO PUBLIC;
            END $$;
            CREATE EVENT TRIGGER share ON ddl_command_end WHEN TAG IN ('CREATE TABLE')
                EXECUTE FUNCTION share();
            CREATE TABLE t (a int, b int) USING damson WITH (distributed_by = 'b')""")
        assert_alike(cluster3, db)


def test_the_label_follows_its_columns(cluster, db):
    db.execute("""CREATE DOMAIN key AS int;
                  CREATE TABLE t (a key, b int, c int, d int) USING damson
                      WITH (distributed_by = 'a', order_by = 'b, c, d');
                  ALTER TABLE t RENAME a TO z; ALTER TABLE t DROP c""")
    assert label(db) == "{version=1,distribution=hashed,distributed_by=z,order_by=b}"
    db.execute("DROP DOMAIN key CASCADE")
    assert label(db) == "{version=1,distribution=random,order_by=b}"
    assert_alike(cluster, db)


def test_only_an_empty_table_takes_another_label(cluster, db):
    relabel = "SECURITY LABEL FOR damson ON TABLE t IS '{{version={},distributed_by={}}}'"
    db.execute("CREATE TABLE t (a int, b int) USING damson")
    db.execute(relabel.format(1, "b"))
    assert refusal(db, relabel.format(2, "b")).startswith("22023 invalid placement label")
    assert refusal(db, relabel.format(1, "c")).startswith("42703")
    assert refusal(db, "SECURITY LABEL FOR damson ON TABLE t IS NULL").startswith("22023")
    db.execute("INSERT INTO t VALUES (1, 2)")
    assert refusal(db, relabel.format(1, "a")).startswith("55000")
    assert_alike(cluster, db)


def test_truncate_reaches_the_segments(cluster, db):
    db.execute("CREATE TABLE h (a int)")
    db.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 9)")
    db.execute("BEGIN; TRUNCATE h, t; ROLLBACK")
    assert stored_rows(cluster, db) == 9
    db.execute("TRUNCATE h, t")
    assert stored_rows(cluster, db) == 0


def test_what_is_not_built_is_refused(db):
    db.execute("""CREATE TABLE t (a int, b int) USING damson;
                  CREATE TABLE h (a int PRIMARY KEY, b int);
                  CREATE TYPE pair AS (a int)""")
    cases = {
        "CREATE INDEX ON t USING hash (a)": 'index method "hash"',
        "CREATE UNLOGGED TABLE n (a int) USING damson": "UNLOGGED",
        "CREATE TABLE n () INHERITS (t)": "inheritance",
        "CREATE TABLE n () INHERITS (h) USING damson": "inheritance",
        "ALTER TABLE h INHERIT t": "inheritance",
        "CREATE TABLE n OF pair USING damson": "CREATE TABLE OF a type",
        "CREATE PUBLICATION n FOR TABLE t": "a publication",
        "CREATE PUBLICATION n FOR ALL TABLES": "a publication",
        "CLUSTER t": "CLUSTER",
        "VACUUM FULL t": "VACUUM FULL",
        "VACUUM FULL": "VACUUM FULL",
        "ALTER TABLE t SET ACCESS METHOD heap, ADD extra int":
            "SET ACCESS METHOD together with other changes",
        "ALTER TABLE t SET TABLESPACE pg_default": "a tablespace",
        "ALTER TABLE t SET UNLOGGED": "UNLOGGED",
    }
    assert {statement: refusal(db, statement) for statement in cases} == {
        statement: f"0A000 {feature} is not supported yet for Damson tables"
        for statement, feature in cases.items()}


def test_a_segment_refuses_changes_of_its_own(cluster3, db3):
    db3.execute("CREATE TABLE t (a int) USING damson")
    with segments_of(cluster3, db3) as segments:
        for statement in ["CREATE TABLE n (a int)", "DROP TABLE t", "TRUNCATE t", "CREATE ROLE n",
                          "SELECT 1 INTO n", "CREATE DATABASE n", "INSERT INTO t VALUES (1)"]:
            assert refusal(segments[0], statement).startswith("25006"), statement
        assert refusal(segments[0], "SELECT damson._dispatch('', '')").startswith("42501")
    assert "cannot drop extension" in refusal(db3, "DROP EXTENSION damson CASCADE")


def test_the_segments_view(cluster, db):
    with segments_of(cluster, db) as segments:
        expected = [(id, node.info.host, node.info.port) for id, node in enumerate(segments)]
    assert db.execute("SELECT * FROM damson.segments").fetchall() == expected


def test_databases_are_made_on_every_node_or_none(cluster3, db3):
    def listed(name):
        with segments_of(cluster3, db3) as segments:
            return [scalar(node, "SELECT count(*) FROM pg_database WHERE datname = %s", [name])
                    for node in [db3, *segments]]

    db3.execute("""CREATE DATABASE "odd = name" TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'""")
    assert listed("odd = name") == [1] * 4
    with cluster3.connect("odd = name") as db:
        db.execute("CREATE SCHEMA early; CREATE TABLE t USING damson AS SELECT 'é' AS é")
        db.execute("INSERT INTO t SELECT i FROM generate_series(1, 9000) i")  # makes stripes
        assert stored_rows(cluster3, db) == 9001
    with pytest.raises(errors.FeatureNotSupported):
        db3.execute('CREATE DATABASE a_copy TEMPLATE "odd = name"')
    assert listed("a_copy") == [0] * 4
    db3.execute('DROP DATABASE "odd = name"')
    assert listed("odd = name") == [0] * 4


def test_a_dump_of_the_schema_restores_placements(cluster3):
    pg_config = os.environ.get("PG_CONFIG", "pg_config")
    bindir = subprocess.check_output([pg_config, "--bindir"], text=True).strip()

    def run(program, db, *arguments, script=None):
        return subprocess.run([f"{bindir}/{program}", *arguments, db.info.dsn], input=script,
                              env={**os.environ, "PGPASSWORD": db.info.password},
                              stdout=subprocess.PIPE, check=True).stdout

    with cluster3.database() as old, cluster3.database() as new, \
            cluster3.connect(old) as source, cluster3.connect(new) as target:
        source.execute("""CREATE TABLE t (gone int, a serial, b text CHECK (b <> '')) USING damson
                              WITH (distributed_by = 'b', order_by = 'a');
                          ALTER TABLE t DROP gone""")
        run("psql", target, "-X", "-v", "ON_ERROR_STOP=1", script=run("pg_dump", source, "-s"))
        assert label(target) == label(source)
        assert_alike(cluster3, target)


def test_the_literal_now_is_one_moment_on_all_nodes(cluster3):
    with cluster3.database() as name, cluster3.connect(name) as db:
        db.execute("""CREATE TABLE t (at timestamptz CHECK (at <= 'now'), v timestamptz)
            USING damson WITH (distribution = 'replicated');
            INSERT INTO t VALUES ('2001-01-01', NULL)""")
        with db.transaction():
            db.execute("ALTER TABLE t ALTER v TYPE timestamptz USING coalesce(v, 'now')")
            assert scalar(db, "SELECT v = now() FROM t")
        assert db.execute("SELECT * FROM damson.check()").fetchall() == []


def test_a_default_that_segments_would_misread_is_refused(db3):
    db3.execute("CREATE TABLE t USING damson AS SELECT 1 AS a; SET array_nulls = off")
    assert "array_nulls" in refusal(db3, "ALTER TABLE t ADD b text[] DEFAULT ARRAY[NULL::text]")
