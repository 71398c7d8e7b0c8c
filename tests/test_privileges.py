"""Privileges, row security and security barriers hold as they do on heap tables."""

import contextlib

import psycopg
import pytest

from harness import scalar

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
        db.execute(f"GRANT USAGE ON SCHEMA {scalar(db, 'SELECT current_schema')} TO alice, bob")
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
    for condition in ("peek(pin)", "pin::int > 0", "1 / (length(pin) - 6) < 1"):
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
