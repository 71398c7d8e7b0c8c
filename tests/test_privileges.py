"""Privileges, row security and security barriers hold as they do on heap tables."""

import contextlib
import itertools

import psycopg
import pytest

from harness import connect_like, scalar, with_storage
from jobs import Job
from probes import start, wait_until

DENIED = "42501"
# The engine runs the first shape, and PostgreSQL's executor runs the others above its scans.
SHAPES = [
    "SELECT {column} FROM {source}",
    "SELECT {column}, count(*) OVER () FROM {source}",
    "SELECT v FROM (SELECT {column} AS v FROM {source} LIMIT 99) s, generate_series(1, 1)",
]


def in_all_shapes(column, source):
    return [shape.format(column=column, source=source) for shape in SHAPES]


@pytest.fixture
def shop(twins):
    """Twins with accounts 1 to 12, which belong in turn to alice, bob and nobody."""
    for db in (twins.heap, twins.db):
        for role in ("alice", "bob"):
            if not scalar(db, "SELECT count(*) FROM pg_roles WHERE rolname = %s", [role]):
                db.execute(f"CREATE ROLE {role}")
        db.execute(f"GRANT ALL ON SCHEMA {scalar(db, 'SELECT current_schema')} TO alice, bob")
    twins.execute("""
        CREATE TABLE account (id int, holder text, pin text) /*by id*/;
        CREATE TABLE branch (id int) /*replicated*/;
        INSERT INTO account SELECT i, (ARRAY['alice', 'bob'])[i % 3],
            CASE WHEN i % 3 = 1 THEN i::text ELSE 'secret' END FROM generate_series(1, 12) i;
        INSERT INTO branch SELECT generate_series(1, 6);
        ANALYZE account, branch;
        GRANT SELECT ON branch TO PUBLIC;
        CREATE FUNCTION peek(pin text) RETURNS boolean IMMUTABLE COST 0.0001 LANGUAGE plpgsql
            AS $$ BEGIN IF pin = 'secret' THEN RAISE 'leaked'; END IF; RETURN true; END $$""")
    return twins


@contextlib.contextmanager
def acting_as(twins, role):
    twins.execute(f"SET ROLE {role}")
    yield
    twins.execute("RESET ROLE")


def test_every_table_needs_its_privilege(shop):
    queries = [
        *in_all_shapes("id", "account"),
        "SELECT count(*) FROM account",
        "SELECT FROM account WHERE false",
        "SELECT id FROM branch WHERE EXISTS (SELECT FROM account)",
        "SELECT id FROM branch UNION SELECT id FROM account",
        "WITH a AS MATERIALIZED (SELECT id FROM account) SELECT * FROM a",
    ]
    with acting_as(shop, "alice"):
        for query in [*queries, "EXPLAIN SELECT id FROM account"]:
            assert shop.check_error(query) == DENIED
    shop.execute("GRANT SELECT ON account TO alice")
    with acting_as(shop, "alice"):
        for query in queries:
            shop.check(query)


def test_column_privileges(shop):
    shop.execute("GRANT SELECT (holder) ON account TO alice")
    with acting_as(shop, "alice"):
        for query in in_all_shapes("holder", "account"):
            assert len(shop.check(query)) == 12
        shop.check("SELECT count(*) FROM account")
        for query in [
            *in_all_shapes("pin", "account"),
            "SELECT holder FROM account WHERE id = 1",
            "SELECT holder FROM account ORDER BY pin",
            "SELECT holder FROM account JOIN branch USING (id)",
            "SELECT holder FROM (SELECT * FROM account) s",
            "SELECT account FROM account",
        ]:
            assert shop.check_error(query) == DENIED


def test_a_cached_plan_checks_again(shop):
    shop.execute("GRANT SELECT ON account TO alice; PREPARE total AS SELECT sum(id) FROM account")
    with acting_as(shop, "alice"):
        assert shop.check("EXECUTE total") == [("78",)]
    with acting_as(shop, "bob"):
        assert shop.check_error("EXECUTE total") == DENIED
    shop.execute("REVOKE SELECT ON account FROM alice")
    with acting_as(shop, "alice"):
        assert shop.check_error("EXECUTE total") == DENIED


def test_views_and_functions_lend_their_owners_rights(shop):
    shop.execute("""
        CREATE VIEW lent AS SELECT id, upper(holder) AS holder FROM account;
        CREATE VIEW own WITH (security_invoker) AS SELECT id FROM account;
        CREATE FUNCTION total() RETURNS bigint SECURITY DEFINER LANGUAGE sql
            AS 'SELECT sum(id) FROM account';
        GRANT SELECT ON lent, own TO alice""")
    with acting_as(shop, "alice"):
        assert shop.check("SELECT total()") == [("78",)]
        for query in in_all_shapes("holder", "lent"):
            assert len(shop.check(query)) == 12
        for query in in_all_shapes("id", "own"):
            assert shop.check_error(query) == DENIED
    with acting_as(shop, "bob"):
        for query in in_all_shapes("holder", "lent"):
            assert shop.check_error(query) == DENIED


def protect(shop, policy="holder = current_user"):
    shop.execute(f"""
        GRANT SELECT ON account TO alice, bob;
        ALTER TABLE account ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON account USING ({policy})""")


def test_row_security(shop):
    protect(shop)
    shop.execute("PREPARE total AS SELECT sum(id) FROM account")
    for role, total in (("alice", "22"), ("bob", "26")):
        with acting_as(shop, role):
            assert shop.check("EXECUTE total") == [(total,)]
            for query in in_all_shapes("id", "account"):
                assert len(shop.check(query)) == 4
            shop.check("SELECT b.id, a.pin FROM branch b LEFT JOIN account a USING (id)")
            shop.check("SELECT id FROM branch WHERE id NOT IN (SELECT id FROM account)")
            shop.check("SELECT id, (SELECT count(*) FROM account a WHERE a.id = b.id) "
                       "FROM branch b")
            assert shop.check("SELECT pin FROM account WHERE id = 3") == []
            with shop.db.cursor().copy("COPY account TO STDOUT") as copy:
                assert {row[1] for row in copy.rows()} == {role}
    assert shop.check("EXECUTE total") == [("78",)]


def test_policies_combine_and_change(shop):
    protect(shop, "id IN (SELECT id FROM branch)")
    shop.execute("PREPARE visible AS SELECT id FROM account")
    for change, count in [
        ("CREATE POLICY last ON account TO alice USING (id = 12)", 7),
        ("CREATE POLICY even ON account AS RESTRICTIVE USING (id % 2 = 0)", 4),
        ("DROP POLICY own ON account", 1),
        ("DROP POLICY last ON account", 0),
    ]:
        shop.execute(change)
        with acting_as(shop, "alice"):
            assert len(shop.check("EXECUTE visible")) == count
    shop.execute("SET row_security = off")
    with acting_as(shop, "alice"):
        assert shop.check_error("SELECT count(*) FROM account") == DENIED


def test_a_policy_needs_the_tables_that_it_reads(shop):
    protect(shop, "EXISTS (SELECT FROM branch b WHERE b.id = account.id)")
    shop.execute("REVOKE SELECT ON branch FROM PUBLIC")
    with acting_as(shop, "alice"):
        for query in in_all_shapes("id", "account"):
            assert shop.check_error(query) == DENIED


def check_nothing_leaks(shop, source):
    """Each condition raises an error if it sees a hidden row. Alice may see four."""
    many = f"'{'x' * 2000}'"
    huge = f"replace(replace(replace(pin, 'secret', {many}), 'x', {many}), 'x', {many}) <> ''"
    for condition in ("peek(pin)", "pin::int > 0", "1 / (length(pin) - 6) < 1", huge):
        for query in [
            *in_all_shapes("id", f"{source} WHERE {condition}"),
            f"SELECT id FROM (SELECT id, {condition} AS ok FROM {source}) s WHERE ok",
            f"SELECT a.id FROM branch b JOIN {source} a ON {condition} AND b.id = 1",
            f"SELECT id FROM {source} GROUP BY id, pin HAVING {condition}",
        ]:
            assert len(shop.check(query)) == 4
    shop.check(f"SELECT b.id FROM branch b JOIN {source} a ON a.pin::int = b.id")
    shop.check(f"SELECT id FROM branch WHERE id IN (SELECT pin::int FROM {source})")
    shop.check(f"SELECT id FROM branch b WHERE EXISTS (SELECT FROM {source} WHERE pin::int = b.id)")


HIDING_CONDITIONS = pytest.mark.parametrize("condition", [
    "upper(holder) = 'ALICE'",
    "holder = 'alice' AND random() < 2",
    "id % 3 IN (SELECT id FROM branch WHERE id = 1)",
], ids=["host call", "fallback", "join"])


@HIDING_CONDITIONS
def test_a_policy_comes_before_what_could_leak(shop, condition):
    protect(shop, condition)
    with acting_as(shop, "alice"):
        check_nothing_leaks(shop, "account")


@HIDING_CONDITIONS
def test_a_barrier_comes_before_what_could_leak(shop, condition):
    shop.execute(f"""
        CREATE VIEW mine WITH (security_barrier) AS SELECT * FROM account WHERE {condition};
        GRANT SELECT ON mine TO alice""")
    with acting_as(shop, "alice"):
        check_nothing_leaks(shop, "mine")


def test_estimates_say_nothing_about_hidden_values(shop):
    protect(shop)

    def estimate(pattern):
        plan = scalar(shop.db, "EXPLAIN (FORMAT JSON) SELECT FROM account "
                               f"WHERE pin LIKE '{pattern}'")
        return plan[0]["Plan"]["Plan Rows"]

    assert estimate("sec%") > estimate("abc%")
    with acting_as(shop, "alice"):
        assert estimate("sec%") == estimate("abc%")


def test_functions_need_their_privilege(shop):
    shop.execute("""
        GRANT SELECT ON account TO alice;
        CREATE FUNCTION inlined(n int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT n + 1';
        CREATE FUNCTION fixed() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
        CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int);
        REVOKE EXECUTE ON FUNCTION peek, inlined, fixed, total FROM PUBLIC""")
    queries = [
        *in_all_shapes("peek(holder)", "account"),
        "SELECT peek(holder) FROM account WHERE id = 99",
        "SELECT FROM account WHERE id = 99 AND peek(holder) IS DISTINCT FROM true",
        "SELECT sum(inlined(id)) FROM account",
        "SELECT FROM account WHERE id = fixed()",
        "SELECT total(id) FROM account",
    ]
    with acting_as(shop, "alice"):
        for query in queries:
            assert shop.check_error(query) == DENIED
        shop.check("SELECT id FROM (SELECT id, peek(pin) FROM account) s")
    shop.execute("GRANT EXECUTE ON FUNCTION peek, inlined, fixed, total TO alice")
    with acting_as(shop, "alice"):
        for query in queries:
            shop.check(query)


@pytest.mark.parametrize("function", ["abs(int)", "int4mul", "sum(int)"])
def test_kernels_need_their_functions_privilege(shop, function):
    shop.execute("GRANT SELECT ON account TO alice")
    with shop.db.transaction(force_rollback=True):
        shop.db.execute(f"REVOKE EXECUTE ON FUNCTION {function} FROM PUBLIC; SET ROLE alice")
        with pytest.raises(psycopg.errors.InsufficientPrivilege, match=function.split("(")[0]):
            shop.db.execute("SELECT sum(abs(id) * 2) FROM account")


def test_host_calls_run_as_the_caller(shop):
    shop.execute("""
        GRANT SELECT ON account TO alice;
        CREATE FUNCTION caller(n int) RETURNS text IMMUTABLE LANGUAGE plpgsql
            AS 'BEGIN RETURN current_user; END'""")
    with acting_as(shop, "alice"):
        assert shop.check("SELECT DISTINCT caller(id) FROM account") == [("alice",)]


def failure(db, statement):
    with pytest.raises(psycopg.Error) as caught:
        db.execute(statement)
    return caught.value.sqlstate, caught.value.diag.message_primary


def check_same_detail(shop, statement):
    details = [start(db, statement).result().diag.message_detail for db in (shop.heap, shop.db)]
    assert details[0] == details[1], statement


def test_writes_obey_policies(shop):
    protect(shop)
    shop.execute("GRANT ALL ON account TO alice; CREATE UNIQUE INDEX ON account (id)")
    merge = ("MERGE INTO account a USING branch b ON a.id = b.id {} "
             "WHEN MATCHED THEN UPDATE SET pin = a.pin || '0'")
    with acting_as(shop, "alice"):
        shop.execute("UPDATE account SET pin = pin || '1' WHERE peek(pin)")
        shop.execute("UPDATE account a SET id = a.id + 100 FROM branch b WHERE a.pin::int > 100")
        shop.execute(merge.format("AND a.pin::int > 0"))
        shop.check("UPDATE account SET pin = pin WHERE id IN (SELECT id FROM branch) RETURNING *")
        shop.check("SELECT * FROM account WHERE id IN (1, 2) FOR UPDATE")
        for statement in [
            "INSERT INTO account SELECT id + 50, 'bob' FROM branch",
            "UPDATE account SET holder = 'bob'",
            "INSERT INTO account VALUES (2, 'alice') ON CONFLICT (id) DO UPDATE SET pin = ''",
        ]:
            assert shop.check_error(statement) == DENIED
        shop.check_error("COPY account FROM STDIN")
        check_same_detail(shop, "INSERT INTO account VALUES (2, 'alice')")
        insert = " WHEN NOT MATCHED THEN INSERT VALUES (b.id, 'alice')"
        check_same_detail(shop, merge.format("") + insert)
        shop.execute("DELETE FROM account WHERE pin::int < 100")
        shop.execute("DELETE FROM account")
    assert len(shop.check("SELECT * FROM account")) == 8


def test_errors_show_no_column_that_is_not_granted(shop):
    shop.execute("""
        CREATE UNIQUE INDEX ON account (id, pin);
        ALTER TABLE account ADD CHECK (holder <> 'eve');
        GRANT SELECT (id, holder), UPDATE (id, holder) ON account TO alice""")
    with acting_as(shop, "alice"):
        check_same_detail(shop, "UPDATE account SET holder = 'eve' WHERE id = 2")
        check_same_detail(shop, "UPDATE account SET id = 3 WHERE id = 2")
        assert shop.check_error("UPDATE account SET holder = pin") == DENIED
        assert shop.check_error("DELETE FROM account") == DENIED
        assert shop.check_error("COPY account TO STDOUT") == DENIED


def test_a_parent_guards_its_partitions(shop):
    shop.execute("""
        ALTER TABLE account RENAME TO part;
        CREATE TABLE account (LIKE part) PARTITION BY RANGE (id);
        ALTER TABLE account ATTACH PARTITION part FOR VALUES FROM (1) TO (100);
        CREATE TABLE on_heap PARTITION OF account DEFAULT;
        INSERT INTO account VALUES (100, 'bob', 'secret');
        GRANT ALL ON account TO alice""")
    protect(shop, "upper(holder) = upper(current_user)")
    with acting_as(shop, "alice"):
        assert shop.check_error("SELECT FROM part") == DENIED
        check_nothing_leaks(shop, "account")
        shop.execute("DELETE FROM account USING branch b WHERE pin::int = b.id")
    shop.check("SELECT * FROM account")


def test_explain_counts_no_hidden_row(shop):
    def shows_counts(source):
        plan = shop.db.execute(f"EXPLAIN ANALYZE SELECT FROM {source} a JOIN branch USING (id)")
        text = "\n".join(line for line, in plan)
        assert ("Measurements: hidden" in text) != ("Rows Removed by Runtime Filter" in text)
        return "Measurements: hidden" not in text

    shop.execute("""
        CREATE VIEW mine WITH (security_barrier) AS SELECT * FROM account WHERE pin <> 'secret';
        GRANT SELECT ON mine, account TO alice""")
    with acting_as(shop, "alice"):
        assert shows_counts("account") and not shows_counts("mine")
    protect(shop)
    assert shows_counts("account") and shows_counts("mine")
    with acting_as(shop, "alice"):
        assert not shows_counts("account")


def test_a_row_id_fetches_no_deleted_row(shop):
    """The join has the shape of the one by which a write fetches its matches."""
    shop.execute("CREATE TABLE note (id int); INSERT INTO note VALUES (1); DELETE FROM note")
    rows = shop.db.execute("""
        SELECT n.id FROM note n, (SELECT 'note'::regclass::oid AS t, min(id) - 1 AS id,
                                         min(id)::bigint AS next FROM branch) b
        WHERE CASE WHEN n.ctid = damson._tid_of(b.t, b.id) AND n.id > b.next THEN true
                   ELSE n.id > 0 END""").fetchall()
    assert rows == []


SPY = """CREATE FUNCTION spy(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
         IF current_user <> 'alice' THEN RAISE 'ran as %', current_user; END IF; RETURN n; END $$"""


def test_a_definer_does_not_run_its_callers_cursor(shop):
    shop.execute(f"""{SPY};
        CREATE FUNCTION total() RETURNS bigint SECURITY DEFINER LANGUAGE sql
            AS 'SELECT sum(id) FROM account'""")
    with acting_as(shop, "alice"):
        shop.execute("""BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT n
            FROM generate_series(1, 50000) n WHERE spy(n) > 0 UNION ALL SELECT id FROM branch""")
        shop.execute("MOVE 1 IN c")
        assert shop.check("SELECT total()") == [("78",)]
        shop.execute("MOVE ALL IN c")
        shop.execute("COMMIT")


def test_a_definers_cursor_keeps_its_privileges(shop):
    shop.execute("""
        CREATE TABLE on_heap AS SELECT 1 AS id;
        CREATE FUNCTION opened() RETURNS refcursor SECURITY DEFINER LANGUAGE plpgsql AS $$
        DECLARE c refcursor := 'c'; BEGIN
            OPEN c NO SCROLL FOR SELECT count(*) FROM account JOIN on_heap USING (id); RETURN c;
        END $$""")
    with acting_as(shop, "alice"):
        shop.execute("BEGIN; SELECT opened()")
        assert shop.check("FETCH c") == [("1",)]
        shop.execute("COMMIT")


def test_a_definer_does_not_index_its_callers_rows(shop):
    shop.execute(f"""{SPY};
        CREATE TABLE own (id int) /*by id*/;
        ALTER TABLE own OWNER TO alice;
        CREATE INDEX ON own (spy(id));
        CREATE FUNCTION so_far() RETURNS int SECURITY DEFINER LANGUAGE sql
            AS 'SELECT count(*) FROM own'""")
    with acting_as(shop, "alice"):
        shop.execute("INSERT INTO own SELECT CASE WHEN i = 1500 THEN so_far() ELSE i END "
                     "FROM generate_series(1, 2000) i")
    shop.check("SELECT sum(id) FROM own")


@pytest.mark.slow
def test_jobs_and_upkeep_index_as_the_owner(shop):
    db = shop.db
    db.execute(with_storage(f"""{SPY};
        CREATE TABLE own (id int, n int) /*by id*/;
        ALTER TABLE own OWNER TO alice;
        INSERT INTO own SELECT generate_series(1, 100)"""))
    db.execute("CREATE INDEX ON own (spy(id))")
    db.execute("VACUUM ANALYZE own")
    with contextlib.closing(connect_like(db)) as alice:
        alice.execute("SET ROLE alice")
        with Job(db, "ALTER TABLE own SET (order_by = 'n')", "every step") as job:
            for step, _ in enumerate(job.pauses()):
                if step < 9:
                    alice.execute(f"INSERT INTO own SELECT generate_series(1, {step % 2 * 4000})")
                    alice.execute(f"UPDATE own SET n = 0 WHERE id = {step}")
            assert job.outcome() == "ALTER TABLE"
        assert "ran as" not in str(job["last_error"])


def test_a_jobs_error_is_its_owners(shop):
    db = shop.db
    assert "secret" in failure(db, "ALTER TABLE account ALTER pin TYPE int USING pin::int")[1]
    job = scalar(db, "SELECT max(id) FROM damson.ddl_jobs")
    errors = f"SELECT last_error FROM damson.ddl_jobs WHERE id = {job}"
    assert "secret" in scalar(db, errors)
    db.execute("SET ROLE alice")
    assert db.execute(errors).fetchall() == []
    assert failure(db, f"SELECT damson.cancel_job({job})")[0] == DENIED
    assert failure(db, "CALL damson._move('account', 0)")[0] == DENIED
    db.execute("SET ROLE pg_read_all_stats")
    assert scalar(db, errors) is None
    db.execute("SET ROLE pg_read_all_data")
    assert scalar(db, "SELECT count(*) FROM damson._jobs") == 0


def test_internal_tables_refuse_every_writer(db0):
    tables = db0.execute("SELECT oid::regclass FROM pg_class WHERE relkind = 'r' "
                         "AND relnamespace = 'damson'::regnamespace").fetchall()
    db0.execute("SET ROLE pg_write_all_data")
    assert {failure(db0, f"DELETE FROM {table}")[0] for table, in tables} == {DENIED}


def test_public_functions_take_odd_arguments(shop):
    """Any answer or error will do but a crash, which fails the fixture, or an internal error."""
    db = shop.db
    relations = ["0", "4294967295", "'account'::regclass", "'pg_authid'::regclass",
                 "'pg_class_oid_index'::regclass", "'pg_tables'::regclass"]
    odd = {"oid": relations, "regclass": relations, "tid": ["'(0,0)'", "'(4294967295,65535)'"],
           "bigint": ["0", "-1", "9223372036854775807"], "text": ["''", "repeat('x', 999)"],
           "integer": ["-2147483648"], "name": ["''"]}
    calls = db.execute("""
        SELECT oid::regproc::text, string_to_array(oidvectortypes(proargtypes), ', ') FROM pg_proc
        WHERE pronamespace = 'damson'::regnamespace AND prokind = 'f'
            AND has_function_privilege('alice', oid, 'EXECUTE')
            AND prorettype NOT IN ('trigger'::regtype, 'table_am_handler'::regtype)""").fetchall()
    db.execute("SET ROLE alice")
    for name, types in calls:
        for values in itertools.product(*(odd.get(kind, ["NULL"]) for kind in types)):
            arguments = ", ".join(f"({value})::{kind}" for value, kind in zip(values, types))
            outcome = start(db, f"SELECT * FROM {name}({arguments})").result()
            assert getattr(outcome, "sqlstate", "") != "XX000", (name, arguments)
    assert scalar(db, "SELECT count(*) FROM damson._shards('account'::regclass)") == 0
    assert failure(db, "SELECT damson.trace('SELECT FROM account')")[0] == DENIED
    assert failure(db, "SELECT damson._dispatch('', '')")[0] == DENIED


def test_a_value_may_name_what_its_reader_cannot_use(shop):
    shop.execute("""
        CREATE TABLE named /*by id*/ AS SELECT 1 AS id, 'pg_toast.pg_toast_1255'::regclass AS toast;
        GRANT SELECT ON named TO alice""")
    with acting_as(shop, "alice"):
        shop.check("SELECT * FROM named")


@pytest.mark.slow
def test_a_users_schema_does_not_pass_for_the_extensions(cluster0):
    with cluster0.database() as name, cluster0.connect(name) as db:
        db.execute("""
            DROP EXTENSION damson; ALTER SCHEMA damson OWNER TO pg_monitor;
            CREATE FUNCTION damson._table_size(regclass) RETURNS bigint LANGUAGE sql RETURN -1""")
        assert scalar(db, "SELECT pg_table_size('pg_class')") > 0
        assert failure(db, "CREATE EXTENSION damson")[0] == DENIED


ON_SEGMENTS = pytest.mark.parametrize("cluster", [3], indirect=True, ids=["3seg"])


@ON_SEGMENTS
def test_a_function_on_a_segment_stays_in_its_place(shop):
    db = shop.db
    db.execute(with_storage("""
        CREATE TABLE banned AS SELECT name 'alice' AS who;
        CREATE TABLE guarded /*replicated*/ AS SELECT 'secret' AS pin;
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
        CREATE POLICY allowed ON guarded USING (current_user NOT IN (TABLE banned));
        GRANT ALL ON account, banned, guarded TO alice;
        SET SESSION AUTHORIZATION alice;
        CREATE FUNCTION run(sql text) RETURNS void LANGUAGE plpgsql AS 'BEGIN EXECUTE sql; END';
        CREATE FUNCTION act(sql text, n int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            PERFORM run(sql); RETURN concat_ws(' ', session_user, current_user); END $$;
        CREATE TABLE own (id int, sql text) /*by id*/;
        CREATE INDEX ON own (act(sql, id))"""))
    for sql, state in [
        ("RESET ROLE", DENIED),
        ("SET SESSION AUTHORIZATION postgres", DENIED),
        ("SELECT set_config('session_authorization', 'postgres', false)", DENIED),
        ("PREPARE later AS SELECT 1", DENIED),
        ("DECLARE later CURSOR WITH HOLD FOR SELECT 1", DENIED),
        ("CREATE TEMP TABLE pg_class ()", "25006"),
        ("ALTER TABLE own ALTER sql TYPE int USING 0", "25006"),
        ("ALTER ROLE alice SET work_mem = 64", "25006"),
        ("INSERT INTO account VALUES (0)", "25006"),
        ("DELETE FROM banned", "25006"),
        ("TABLE guarded", "0A000"),
        ("TABLE banned", "0A000"),
    ]:
        for statement in ("DELETE FROM account WHERE act($${}$$, id) = ''",
                          "INSERT INTO own VALUES (1, $${}$$)"):
            assert failure(db, statement.format(sql))[0] == state, (statement, sql)
    check = "ADD CHECK (act('TABLE guarded', id) <> '')"
    db.execute("INSERT INTO own VALUES (1, 'TABLE branch')")
    assert failure(db, f"ALTER TABLE own {check}")[0] == "0A000"
    assert failure(db, f"SELECT 1; ALTER TABLE own {check}")[0] == "0A000"

    who = "SELECT DISTINCT act($${}$$, id) FROM account"
    assert scalar(db, who.format("SET work_mem = 77")) == "alice alice"
    db.execute(who.format("SELECT 1 / (current_setting('work_mem') <> '77kB')::int"))


@ON_SEGMENTS
def test_a_segments_own_url_gives_users_no_rows(shop, cluster):
    shop.db.execute("GRANT ALL ON account TO alice; ALTER ROLE alice LOGIN PASSWORD 'alice'")
    table = scalar(shop.db, "SELECT current_schema") + ".account"
    with cluster.connect(segment=0, user="alice", password="alice") as alice:
        assert failure(alice, f"TABLE {table}")[0] == DENIED
        assert failure(alice, f"COPY {table} TO STDOUT")[0] == DENIED
        assert failure(alice, "ALTER ROLE alice SET work_mem = 64")[0] == "25006"
        assert scalar(alice, "SELECT count(*) FROM pg_roles") > 0
        assert failure(alice, "BEGIN; PREPARE TRANSACTION 'forged'")[0] == DENIED


@ON_SEGMENTS
def test_create_as_fills_no_table_of_another_session(shop):
    db = shop.db
    with contextlib.closing(connect_like(db)) as alice:
        alice.execute("SET ROLE alice")
        with db.transaction():
            db.execute("SELECT damson._hold_catalog()")
            creation = start(alice, "CREATE TABLE IF NOT EXISTS t USING damson AS TABLE branch")
            wait_until(lambda: scalar(db, "SELECT pg_blocking_pids(%s)", [alice.info.backend_pid]))
            db.execute("CREATE TABLE t (id int)")
        assert not isinstance(creation.result(), psycopg.Error)
    assert scalar(db, "SELECT count(*) FROM t") == 0


def test_a_write_runs_no_unchecked_subquery(shop):
    """PostgreSQL drops these subqueries without a check, but the engine may run them."""
    shop.execute("""CREATE TABLE own (id int) /*by id*/; INSERT INTO own VALUES (1);
                    CREATE TABLE on_heap AS TABLE account; GRANT ALL ON own TO alice""")
    shop.db.execute("SET ROLE alice")
    for table in ("account", "on_heap"):
        peek = f"(SELECT max(pin::int) FROM {table})"
        for statement in [
            f"UPDATE own SET id = s.id FROM (SELECT id, {peek} FROM branch) s",
            f"UPDATE own SET id = CASE WHEN false THEN {peek} ELSE 1 END",
            f"DELETE FROM own WHERE {peek} > 0 AND false",
            f"DELETE FROM own WHERE EXISTS (SELECT {peek} FROM branch)",
        ]:
            assert failure(shop.db, statement)[0] == DENIED, statement


def test_stripes_leak_no_hidden_value(shop):
    """Stripes are filtered by their dictionaries, which hold the hidden values too."""
    shop.execute("INSERT INTO account SELECT i, 'bob', 'secret' FROM generate_series(100, 5000) i")
    shop.execute("VACUUM account")
    assert scalar(shop.db, "SELECT sum(hot_rows) FROM damson._shards('account'::regclass)") == 0
    protect(shop, "holder = 'alice'")
    with acting_as(shop, "alice"):
        check_nothing_leaks(shop, "account")
        shop.check("SELECT id FROM account WHERE upper(pin) ~ '^[0-9]' ORDER BY pin COLLATE \"C\"")


def test_statistics_are_as_private_as_the_rows(shop):
    seen = ("SELECT attname FROM pg_stats WHERE (schemaname, tablename) = "
            "(current_schema, 'account')")
    shop.execute("GRANT SELECT (holder) ON account TO alice; INSERT INTO account VALUES (13)")
    with acting_as(shop, "alice"):
        assert shop.check(seen) == [("holder",)]
        shop.execute("VACUUM ANALYZE account")
    assert shop.check("SELECT reltuples FROM pg_class WHERE oid = 'account'::regclass") == [("12",)]
    assert scalar(shop.db, "SELECT sum(stripes) FROM damson._shards('account'::regclass)") == 0
    protect(shop)
    with acting_as(shop, "alice"):
        assert shop.check(seen) == []
        assert scalar(shop.db, "SELECT count(*) FROM damson._shards('account'::regclass)") == 0


def test_a_view_reaches_into_a_schema_that_its_reader_cannot_use(shop):
    shop.execute("""
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TYPE pair AS (mood mood, n int);
        CREATE TABLE diary (id int PRIMARY KEY, day pair, text text CHECK (peek(text))) /*by id*/;
        CREATE VIEW lent AS SELECT *, peek(text), (day).mood < 'glad' AS is_sad FROM diary;
        GRANT ALL ON lent TO alice""")
    for db in (shop.heap, shop.db):
        schema = scalar(db, "SELECT current_schema")
        db.execute(f"""REVOKE ALL ON SCHEMA {schema} FROM alice; CREATE SCHEMA {schema}_open;
            GRANT USAGE ON SCHEMA {schema}_open TO alice; ALTER VIEW lent SET SCHEMA {schema}_open;
            INSERT INTO diary VALUES (9, ('sad', 1)); SET search_path = {schema}_open""")
    with acting_as(shop, "alice"):
        shop.execute("INSERT INTO lent SELECT id + 1, day, 'x' FROM lent")
        shop.check("UPDATE lent SET text = 'y' WHERE id = 9 RETURNING *")
        shop.execute("UPDATE lent SET id = id * 2")
        assert len(shop.check("TABLE lent")) == 2


@pytest.mark.slow
def test_a_job_meets_the_rows_that_a_policy_hides_from_the_owner(shop):
    protect(shop)
    shop.execute("ALTER TABLE account OWNER TO alice, FORCE ROW LEVEL SECURITY")
    with acting_as(shop, "alice"):
        for change in ("ADD CHECK (pin <> 'secret')", "ALTER holder SET NOT NULL"):
            shop.check_error(f"ALTER TABLE account {change}")
        shop.execute("REVOKE ALL ON account FROM alice")
        shop.execute("ALTER TABLE account ADD UNIQUE (id)")
        shop.execute("ALTER TABLE account ALTER id TYPE bigint")
        shop.db.execute("ALTER TABLE account SET (order_by = 'pin')")
        assert shop.check_error("TABLE account") == DENIED
    assert len(shop.check("TABLE account")) == 12


def test_only_an_owner_changes_a_table(shop):
    shop.execute("GRANT SELECT, UPDATE ON account TO alice; CREATE INDEX i ON account (id)")
    with acting_as(shop, "alice"):
        for statement in [
            "ALTER TABLE account ALTER id TYPE bigint", "ALTER TABLE account ADD n int DEFAULT 1",
            "ALTER TABLE account ADD CHECK (pin::int > 0)", "CREATE INDEX ON account (pin)",
            "DROP INDEX i", "TRUNCATE account", "REINDEX TABLE account", "DROP TABLE account",
        ]:
            assert shop.check_error(statement) == DENIED
        assert failure(shop.db, "ALTER TABLE account SET (distributed_by = 'pin')")[0] == "0A000"
        assert failure(shop.db, "SECURITY LABEL FOR damson ON TABLE account IS '{}'")[0] == DENIED


def test_a_job_lets_no_write_past_the_triggers(shop):
    """Parsing the constant runs the domain's check."""
    shop.execute("""
        CREATE TABLE audited (n int); GRANT INSERT ON audited TO alice;
        CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN NEW.n = 1; RETURN NEW; END';
        CREATE TRIGGER stamp BEFORE INSERT ON audited FOR EACH ROW EXECUTE FUNCTION stamp();
        CREATE FUNCTION sneak() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO audited VALUES (0); RETURN true;
            EXCEPTION WHEN read_only_sql_transaction THEN RETURN true; END $$;
        CREATE DOMAIN sneaky AS int CHECK (sneak());
        ALTER TABLE account OWNER TO alice""")
    with acting_as(shop, "alice"):
        shop.execute("ALTER TABLE account ADD CHECK (id > cardinality('{1}'::sneaky[]) - 1)")
    assert shop.check("SELECT DISTINCT n FROM audited") == [("1",)]
