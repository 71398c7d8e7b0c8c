"""Statements whose text alone would mean something else on a segment."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors, sql

from harness import connect_like, damson, scalar, text_rows
from test_ddl import assert_alike, refusal, role, segments_of, stored_rows


@pytest.fixture
def own(cluster3):
    """A database of its own, for what is not confined to a schema."""
    with cluster3.database() as name, cluster3.connect(name) as db:
        yield db


def assert_sound(db):
    assert db.execute("SELECT * FROM damson.check()").fetchall() == []


def on_event(db, event, tag, body, clauses=""):
    db.execute(f"""
        CREATE FUNCTION react() RETURNS event_trigger LANGUAGE plpgsql {clauses}
            AS $$ BEGIN {body}; END $$;
        CREATE EVENT TRIGGER react ON {event} WHEN TAG IN ('{tag}') EXECUTE FUNCTION react()""")


def test_only_the_coordinator_evaluates_bounds_in_a_new_schema(own):
    own.execute("""CREATE SCHEMA s
        CREATE TABLE p (f float8) PARTITION BY RANGE (f) USING damson
        CREATE TABLE low PARTITION OF p FOR VALUES FROM (MINVALUE) TO (-random())
        CREATE VIEW v AS TABLE p
        CREATE TABLE rest PARTITION OF p DEFAULT
        CREATE TABLE high PARTITION OF p FOR VALUES FROM (random()) TO (MAXVALUE)""")
    assert_sound(own)


def test_a_new_schema_cannot_use_a_temporary_table(db3):
    db3.execute("CREATE TABLE x (a int); CREATE TEMP TABLE x (a text)")
    for element in ["CREATE TABLE t (LIKE x) USING damson", "GRANT ALL ON x TO PUBLIC"]:
        assert refusal(db3, f"CREATE SCHEMA replay_new {element}").startswith("0A000")


def test_a_statement_keeps_its_role_and_path_under_an_event_trigger(cluster3, own):
    own.execute("CREATE SCHEMA other")
    with role(own, "replay_user"):
        on_event(own, "ddl_command_end", "CREATE TABLE", "GRANT SELECT ON public.t TO PUBLIC",
                 "SECURITY DEFINER SET search_path = other")
        own.execute("SET ROLE replay_user; CREATE TABLE t (a int) USING damson; RESET ROLE")
        assert_sound(own)


def test_a_truncate_keeps_its_path_under_its_trigger(cluster3, db3):
    db3.execute("""CREATE TABLE t USING damson AS SELECT generate_series(1, 9);
        CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog
            AS $$ BEGIN PERFORM FROM pg_am; RETURN NULL; END $$;
        CREATE TRIGGER f AFTER TRUNCATE ON t EXECUTE FUNCTION f()""")
    db3.execute("TRUNCATE t")
    assert stored_rows(cluster3, db3) == 0


def test_an_event_trigger_can_fill_the_new_table(own):
    on_event(own, "ddl_command_end", "CREATE TABLE", "INSERT INTO t SELECT generate_series(1, 9)")
    own.execute("CREATE TABLE t (a int) USING damson")
    assert scalar(own, "SELECT count(*) FROM t") == 9
    assert_sound(own)


def test_an_event_trigger_can_fill_the_new_column(own):
    own.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 9) a")
    on_event(own, "ddl_command_end", "ALTER TABLE", "UPDATE t SET b = a")
    own.execute("BEGIN; ALTER TABLE t ADD b int; COMMIT")
    assert scalar(own, "SELECT sum(b) FROM t") == 45


def test_an_event_trigger_can_undo_a_grant(own):
    own.execute("CREATE TABLE t (a int) USING damson")
    on_event(own, "ddl_command_end", "GRANT", "REVOKE DELETE ON t FROM PUBLIC")
    own.execute("GRANT ALL ON t TO PUBLIC")
    assert_sound(own)


def test_a_name_that_comes_free_meanwhile_is_not_chosen_on_the_segments_alone(own):
    own.execute("CREATE TABLE t (a int PRIMARY KEY) USING damson; ALTER TABLE t RENAME TO old")
    on_event(own, "table_rewrite", "ALTER TABLE", "PERFORM pg_advisory_xact_lock(1)")
    own.execute("CREATE TABLE t (a int)")
    with connect_like(own) as other, ThreadPoolExecutor() as pool:
        own.execute("SELECT pg_advisory_lock(1)")
        altering = pool.submit(other.execute, "ALTER TABLE t ADD PRIMARY KEY (a), ADD b serial")
        while not scalar(own, "SELECT count(*) FROM pg_locks WHERE NOT granted"):
            assert not altering.done()
            time.sleep(0.01)
        own.execute("DROP TABLE old")
        own.execute("SELECT pg_advisory_unlock(1)")
        with pytest.raises(errors.SerializationFailure, match="chose another name"):
            altering.result()
    own.execute("ALTER TABLE t ADD PRIMARY KEY (a), ADD b serial")
    assert_sound(own)


def fail_to_index(db):
    db.execute("CREATE TABLE t AS SELECT 1 AS id, generate_series(1, 2) AS n")
    with pytest.raises(errors.UniqueViolation):
        db.execute("CREATE UNIQUE INDEX CONCURRENTLY ON t (id)")
    db.execute("DELETE FROM t WHERE n = 2")


def test_an_invalid_index_does_not_shift_the_next_ones_name(own):
    fail_to_index(own)
    own.execute("CREATE INDEX IF NOT EXISTS t_id_idx ON t (n)")
    own.execute("CREATE UNIQUE INDEX CONCURRENTLY ON t (id)")
    assert_sound(own)


def test_a_repaired_index_holds_after_a_conversion(cluster3, db3):
    fail_to_index(db3)
    db3.execute("REINDEX INDEX t_id_idx")
    db3.execute("ALTER TABLE t SET ACCESS METHOD damson")
    assert_alike(cluster3, db3)
    with pytest.raises(errors.UniqueViolation):
        db3.execute("INSERT INTO t TABLE t")


def test_text_that_the_segments_would_parse_otherwise_is_refused(db3):
    create = r"CREATE TABLE t (a text CHECK (a <> 'x\ty')) USING damson"
    assert refusal(db3, f"SET standard_conforming_strings = off; {create}").startswith("0A000")
    db3.execute("SET standard_conforming_strings = off")
    db3.execute(create)
    with pytest.raises(errors.CheckViolation):
        db3.execute("INSERT INTO t VALUES (E'x\\ty')")


def test_a_conversion_does_not_read_the_segments_empty_heap_tables(db3):
    db3.execute("""CREATE TABLE rates AS SELECT 2 AS rate;
        CREATE FUNCTION rate(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
            SET search_path FROM CURRENT AS 'BEGIN RETURN (TABLE rates); END';
        CREATE DOMAIN small AS int;
        CREATE TABLE t USING damson AS SELECT 1 AS k, 5::small AS v""")
    for statement in ["ALTER TABLE t ALTER v TYPE bigint USING v * rate(v)",
                      "ALTER TABLE t ALTER v TYPE bigint USING v * rate(0)",
                      "ALTER TABLE t ADD w int GENERATED ALWAYS AS (rate(v)) STORED",
                      "ALTER TABLE t ADD CHECK (v < rate(v))",
                      "ALTER DOMAIN small ADD CHECK (VALUE < rate(VALUE))",
                      "CREATE INDEX ON t (rate(v))"]:
        assert 'cannot read table "rates"' in refusal(db3, f"SELECT; {statement}"), statement
    db3.execute("CREATE TABLE h (a int); ALTER TABLE h ADD b int DEFAULT rate(0)")


def test_a_truncate_leaves_the_segments_other_partitions_alone(cluster3, own):
    own.execute(sql.SQL("""CREATE EXTENSION postgres_fdw;
        CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
            host {}, port {}, dbname {}, options '-c lock_timeout=2s');
        CREATE USER MAPPING FOR CURRENT_USER SERVER here OPTIONS (user {}, password {})""").format(
            own.info.host, str(own.info.port), own.info.dbname, own.info.user, own.info.password))
    own.execute("""CREATE TABLE far AS SELECT 3 AS k;
        CREATE TABLE p (k int) PARTITION BY LIST (k);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1) USING damson;
        CREATE TABLE p2 PARTITION OF p (PRIMARY KEY (k)) FOR VALUES IN (2);
        CREATE TABLE refers (k int REFERENCES p2); INSERT INTO p VALUES (1), (2)""")
    with role(own, "replay_user"):
        own.execute("GRANT TRUNCATE ON p, refers TO replay_user")
        own.execute("SET ROLE replay_user; TRUNCATE p, refers")
    assert scalar(own, "SELECT count(*) FROM p") == 0
    own.execute("""INSERT INTO p VALUES (1); CREATE FOREIGN TABLE p3 PARTITION OF p
                   FOR VALUES IN (3) SERVER here OPTIONS (table_name 'far')""")
    own.execute("TRUNCATE p CASCADE")
    assert scalar(own, "SELECT count(*) FROM p") == 0


def test_a_column_that_is_dropped_and_added_gets_one_default(db3):
    db3.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 9) k, 0 AS c")
    db3.execute("SELECT; ALTER TABLE t DROP c, ADD IF NOT EXISTS c int DEFAULT pg_backend_pid()")
    assert text_rows(db3, "SELECT DISTINCT c::text FROM t") == [(str(db3.info.backend_pid),)]
    assert "sequence" in refusal(db3, "SELECT; ALTER TABLE t DROP c, ADD IF NOT EXISTS c serial")


def test_a_default_that_is_set_beside_its_column_stays(cluster3, db3):
    db3.execute("""CREATE TABLE t (k int) USING damson;
                   ALTER TABLE t ALTER c SET DEFAULT 2, ADD c int DEFAULT 1""")
    query = "SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = 't'::regclass"
    with segments_of(cluster3, db3) as segments:
        assert [scalar(node, query) for node in [db3, *segments]] == ["2"] * 4


def test_a_table_from_a_query_has_its_options_everywhere(cluster3, db3):
    db3.execute("CREATE TABLE t USING damson WITH (autovacuum_enabled = off) AS SELECT 1 AS a")
    query = "SELECT reloptions FROM pg_class WHERE oid = 't'::regclass"
    with segments_of(cluster3, db3) as segments:
        assert scalar(segments[0], query) == scalar(db3, query)


def test_the_gangs_role_has_its_members_everywhere(db3):
    with role(db3, "replay_user"):
        db3.execute("""CREATE TABLE t (a int) USING damson;
                       ALTER GROUP CURRENT_USER ADD USER replay_user""")
        db3.execute("SET ROLE replay_user; DROP TABLE t")


def test_a_detached_partition_has_exact_bounds(own):
    own.execute("""CREATE TABLE p (f float8) PARTITION BY RANGE (f) USING damson;
                   CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (1.0000000000001);
                   SET extra_float_digits = -5""")
    own.execute("ALTER TABLE p DETACH PARTITION p1 CONCURRENTLY")
    own.execute("RESET extra_float_digits")
    assert_sound(own)
    own.execute("ALTER TABLE IF EXISTS no_table DETACH PARTITION no_partition CONCURRENTLY")


def test_a_function_takes_the_coordinators_current_settings(own):
    own.execute("""SET work_mem = '77MB'; SET search_path = public, "Odd, one"; SET app.x = 'a b';
        CREATE FUNCTION f() RETURNS int SET work_mem FROM CURRENT SET search_path FROM CURRENT
            SET jit = off SET app.x FROM CURRENT RETURN 1;
        ALTER FUNCTION f SET check_function_bodies FROM CURRENT""")
    assert_sound(own)


def test_a_restarted_sequence_can_be_narrowed(db3):
    db3.execute("""CREATE TABLE t (a bigint GENERATED ALWAYS AS IDENTITY);
        ALTER TABLE t ALTER a RESTART WITH 100000; SELECT setval('t_a_seq', 5);
        ALTER TABLE t ALTER a TYPE smallint; INSERT INTO t DEFAULT VALUES""")
    assert scalar(db3, "TABLE t") == 6


def test_rights_on_temporary_objects_stay_on_the_coordinator(cluster3, db3):
    with role(db3, "replay_user"):
        db3.execute("""CREATE DOMAIN d AS int; ALTER DOMAIN d OWNER TO replay_user;
            CREATE DOMAIN pg_temp.d AS int; ALTER DOMAIN d OWNER TO CURRENT_USER;
            GRANT SELECT ON ALL TABLES IN SCHEMA pg_temp TO PUBLIC""")
        assert_alike(cluster3, db3)


@pytest.fixture
def named(db3):
    """Has a table x whose OID is the coordinator's alone, and rows in t that name it."""
    db3.execute("CREATE TEMP TABLE takes_oids (a text)")
    db3.execute("""CREATE TABLE x (); CREATE TABLE t (k int, c regclass, o oid) USING damson;
                   INSERT INTO t VALUES (1, 'x', 'x'::regclass)""")
    return db3


def test_an_added_column_can_name_a_table_beside_temporary_ones(named):
    named.execute("ALTER TABLE t ADD d regclass DEFAULT 'x'")
    assert text_rows(named, "SELECT d, c = d FROM t") == [("x", "t")]


def test_segments_do_not_take_their_oids_for_the_coordinators(named):
    for statement in ["ALTER TABLE t ALTER c TYPE oid",
                      "ALTER TABLE t ALTER o TYPE regclass",
                      "ALTER TABLE t ALTER o TYPE bigint USING 'x'::regclass",
                      "ALTER TABLE t ADD g oid GENERATED ALWAYS AS (tableoid) STORED",
                      "CREATE TABLE u (k int, g oid GENERATED ALWAYS AS (tableoid) STORED) "
                      "USING damson",
                      "ALTER TABLE t ADD CHECK (o <> 'x'::regclass)",
                      "CREATE UNIQUE INDEX ON t (k) WHERE o = 'x'::regclass"]:
        assert refusal(named, f"SELECT; {statement}").startswith("0A000"), statement
    named.execute("""ALTER TABLE t ADD CHECK (c IN ('x', 't') AND tableoid = 't'::regclass);
                     CREATE INDEX ON t (k) WHERE c <> 'x'::regclass;
                     CREATE TABLE u (k int, o oid CHECK (o <> 'x'::regclass)) USING damson""")
    with pytest.raises(errors.CheckViolation):
        named.execute("INSERT INTO u SELECT k, o FROM t")


def test_an_online_rewrite_converts_oids_on_the_coordinator(named):
    named.execute("ALTER TABLE t ALTER c TYPE oid, ALTER o TYPE regclass")
    assert text_rows(named, "SELECT c::regclass, o FROM t") == [("x", "x")]


@pytest.mark.slow
def test_a_subscription_needs_a_key_to_find_its_rows(cluster, private_cluster):
    publisher = private_cluster(0)
    with publisher.connect() as source:
        source.execute("ALTER SYSTEM SET wal_level = logical")
    publisher.stop()
    publisher.start()
    with publisher.connect() as source, cluster.database() as name, cluster.connect(name) as db:
        source.execute("""CREATE TABLE t (a int); ALTER TABLE t REPLICA IDENTITY FULL;
                          CREATE PUBLICATION everything FOR TABLE t""")
        db.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 9000) a")
        db.execute(sql.SQL("""CREATE SUBSCRIPTION s CONNECTION {} PUBLICATION everything
                              WITH (copy_data = off, disable_on_error)""").format(
            psycopg.conninfo.make_conninfo(source.info.dsn, password=source.info.password)))
        try:
            source.execute("INSERT INTO t VALUES (0); DELETE FROM t WHERE a = 0")
            source.execute("ALTER PUBLICATION everything SET (publish = 'delete')")
            source.execute("INSERT INTO t VALUES (1); DELETE FROM t")
            deadline = time.monotonic() + 60
            while scalar(db, "SELECT subenabled FROM pg_subscription WHERE subname = 's'"):
                assert time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            db.execute("DROP SUBSCRIPTION s")
    assert 'a subscription cannot find a row of Damson table "t" without a key' in cluster.log()


def test_segments_do_not_check_rows_with_their_own_catalog_or_settings(db3):
    db3.execute("""CREATE SEQUENCE s; CREATE DOMAIN d AS text; CREATE TEMP TABLE here ();
        CREATE TYPE mood AS ENUM ('fine'); SET work_mem = '77MB'; SET app.name = 'here';
        CREATE TABLE t USING damson AS SELECT 1 AS k, 'here'::d AS v, 'fine'::mood AS m""")
    for check in ["to_regclass({}) IS NULL", "nextval('s') > length({})",
                  "current_setting('work_mem') <> {}", "hashenum('fine'::mood) <> length({})"]:
        for statement in [f"ALTER TABLE t ADD CHECK ({check.format('v')})",
                          f"SELECT; ALTER TABLE t ADD CHECK ({check.format('v')})",
                          f"ALTER TABLE t ALTER k TYPE bigint, ADD CHECK ({check.format('v')})",
                          f"ALTER DOMAIN d ADD CHECK ({check.format('VALUE')})"]:
            assert refusal(db3, statement).startswith("0A000 cannot check"), statement
    db3.execute("""ALTER TABLE t ADD CHECK (v = current_setting('app.name') AND random() < 2
                                            AND now() <= clock_timestamp())""")
    with pytest.raises(errors.CheckViolation):
        db3.execute("ALTER TABLE t ADD CHECK (v <> current_setting('app.name'))")


def test_only_the_checks_that_a_statement_validates_must_suit_the_segments(db3):
    db3.execute("""CREATE DOMAIN d AS text CHECK (to_regclass(VALUE) IS NOT NULL);
        CREATE TABLE t (k int, v d CHECK (to_regclass(v) IS NOT NULL)) USING damson;
        INSERT INTO t VALUES (1, 't')""")
    db3.execute("""ALTER TABLE t ADD CONSTRAINT later CHECK (to_regclass(v) IS NULL) NOT VALID;
        ALTER TABLE t ALTER k SET NOT NULL; ALTER DOMAIN d ADD CHECK (VALUE <> '')""")
    for statement in ["ALTER TABLE t VALIDATE CONSTRAINT later", "SELECT; ALTER TABLE t ADD w d"]:
        assert refusal(db3, statement).startswith("0A000"), statement
    assert refusal(db3, "ALTER TABLE t ADD w d").startswith("23514")


def test_a_constraint_trigger_cannot_name_a_temporary_table(db3):
    db3.execute("CREATE TABLE t (a int) USING damson; CREATE TEMP TABLE x (a int)")
    create = """CREATE CONSTRAINT TRIGGER c AFTER UPDATE ON {} FROM {} FOR EACH ROW
                EXECUTE FUNCTION suppress_redundant_updates_trigger()"""
    assert refusal(db3, create.format("t", "x")) == (
        "0A000 a permanent object cannot depend on temporary table x")
    db3.execute(f"{create.format('x', 't')}; {create.format('t', 't')}")


def test_no_way_leads_into_a_tablespace(db):
    db.execute("SET allow_in_place_tablespaces = on")
    db.execute("CREATE TABLESPACE replay_space LOCATION ''")
    try:
        db.execute("""CREATE TABLE t (a int) USING damson; CREATE INDEX i ON t (a);
            CREATE TABLE p (a int) PARTITION BY LIST (a) TABLESPACE replay_space;
            CREATE TABLE h (a int); CREATE INDEX ON h (a) TABLESPACE replay_space""")
        for statement in ["CREATE TABLE p1 PARTITION OF p DEFAULT USING damson",
                          "CREATE INDEX ON t (a) TABLESPACE replay_space",
                          "ALTER TABLE t ADD UNIQUE (a) USING INDEX TABLESPACE replay_space",
                          "ALTER INDEX i SET TABLESPACE replay_space",
                          "ALTER INDEX ALL IN TABLESPACE pg_default SET TABLESPACE replay_space",
                          "REINDEX (TABLESPACE replay_space) TABLE t",
                          "ALTER TABLE h SET ACCESS METHOD damson"]:
            assert refusal(db, statement).startswith("0A000 a tablespace"), statement
        db.execute("SET default_tablespace = replay_space; SET temp_tablespaces = replay_space")
        for statement in ["CREATE TABLE u (a int) USING damson", "CREATE INDEX ON t (a)",
                          "CREATE TABLE u USING damson AS SELECT 1"]:
            assert refusal(db, statement).startswith("0A000 a tablespace"), statement
        db.execute("ALTER TABLE t ALTER a TYPE bigint")
        db.execute("""CREATE TEMP TABLE x (a int PRIMARY KEY) USING damson;
                      INSERT INTO x SELECT generate_series(1, 20000)""")
        assert scalar(db, "SELECT count(*) FROM x") == 20000
    finally:
        db.execute("DROP TABLE IF EXISTS p, h, t, u, x")
        db.execute("DROP TABLESPACE replay_space")


@pytest.mark.parametrize("statement", [
    "DROP TABLE t, gate", "DROP TABLE IF EXISTS near.t, gate", "TRUNCATE t, gate",
    "ALTER TABLE t ADD b int REFERENCES gate", "GRANT ALL ON ALL TABLES IN SCHEMA near, public TO "
    "PUBLIC"])
def test_a_table_that_is_created_meanwhile_is_left_alone(own, statement):
    method = "heap" if "REFERENCES" in statement else "damson"
    own.execute(f"""CREATE SCHEMA near; CREATE TABLE t (a int) USING {method};
                    CREATE TABLE gate (a int PRIMARY KEY)""")
    with connect_like(own) as other, connect_like(own) as keeper, ThreadPoolExecutor() as pool:
        other.execute("SET search_path = near, public")
        keeper.execute("BEGIN; LOCK gate; ALTER TABLE gate SET (fillfactor = 90)")
        running = pool.submit(other.execute, f"SELECT; {statement}")
        while not scalar(own, "SELECT count(*) FROM pg_locks WHERE NOT granted"):
            assert not running.done()
            time.sleep(0.01)
        own.execute(f"CREATE TABLE near.t USING {method} AS SELECT 1 AS a")
        keeper.execute("ROLLBACK")
        with pytest.raises(errors.SerializationFailure, match="names cover"):
            running.result()
        assert scalar(own, "SELECT count(*) FROM near.t") == 1
        other.execute(statement)
    assert_sound(own)


@pytest.mark.slow
def test_first_segments_refuse_what_they_would_compute_from_their_own_oids(private_cluster):
    cluster = private_cluster(0)
    with cluster.connect() as db:
        db.execute("""CREATE TABLE t (k int, c regclass) USING damson;
                      CREATE INDEX numbered ON t ((c::oid::int8)); INSERT INTO t VALUES (1, 't')""")
        failure = damson("expand", cluster.folder, "--segments", 1, check=False).stderr
        assert "OID as a number" in failure and '"numbered"' in failure
        assert scalar(db, "SELECT count(*) FROM damson.segments") == 0
        db.execute("DROP INDEX numbered")
        damson("expand", cluster.folder, "--segments", 1)
        assert text_rows(db, "TABLE t") == [("1", "t")]
