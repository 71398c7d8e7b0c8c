"""damson expand and damson shrink, on clusters that are in use."""

import concurrent.futures
import contextlib
import os
import random
import signal
import socket
import subprocess
import threading

import pytest

from harness import Cluster, damson, scalar, text_rows
from probes import start, wait_until

ACCOUNTS = 3000
BANK = f"""
    CREATE TABLE account (id int PRIMARY KEY, gone text, branch int, balance int) USING damson;
    ALTER TABLE account DROP gone;
    CREATE TABLE branch (branch int PRIMARY KEY, name text)
        USING damson WITH (distribution = 'replicated');
    CREATE TABLE transfer (client int, serial int) USING damson WITH (distribution = 'random');
    INSERT INTO account SELECT i, i % 5, 100 FROM generate_series(1, {ACCOUNTS}) i;
    INSERT INTO branch SELECT i, 'b' || i FROM generate_series(0, 4) i"""
TOTALS = "SELECT count(*), sum(balance) FROM account JOIN branch USING (branch)"

# What a plain dump would get wrong, and what a segment must not be given.
ODDITIES = """
    CREATE ROLE "odd ""role" LOGIN PASSWORD 'secret';
    ALTER ROLE "odd ""role" SET work_mem = '5MB';
    GRANT CREATE ON DATABASE postgres TO "odd ""role";
    CREATE TYPE pair AS (a int, gone int, b text, last int);
    ALTER TYPE pair DROP ATTRIBUTE gone, DROP ATTRIBUTE last;
    CREATE TABLE "é, =" (gone int, k varchar(5) CHECK (k IN ('x', 'y')), p pair, last int)
        USING damson WITH (distributed_by = 'k');
    ALTER TABLE "é, =" DROP gone, DROP last;
    INSERT INTO "é, =" VALUES ('x', (1, 'one')), ('y', (2, 'two'));
    GRANT SELECT ON account TO "odd ""role";
    REVOKE SELECT ON account FROM "odd ""role";
    CREATE TABLE parent (gone int, a text);
    CREATE TABLE child (own int) INHERITS (parent);
    ALTER TABLE parent DROP gone, ADD late int;
    CREATE TABLE split (gone int, k int, day int) PARTITION BY LIST (day)
        USING damson WITH (distributed_by = 'k');
    CREATE TABLE split_1 PARTITION OF split FOR VALUES IN (1);
    ALTER TABLE split DROP gone;
    CREATE TABLE split_2 PARTITION OF split FOR VALUES IN (2);
    INSERT INTO split SELECT i, i % 2 + 1 FROM generate_series(1, 50) i;
    CREATE MATERIALIZED VIEW days USING damson AS SELECT day, count(*) FROM split GROUP BY day;
    CREATE SCHEMA statistics;
    CREATE STATISTICS statistics.s ON a, late FROM parent;
    CREATE FUNCTION ignore() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END';
    CREATE EVENT TRIGGER ignore ON ddl_command_end EXECUTE FUNCTION ignore();
    SET ROLE "odd ""role";
    CREATE EXTENSION citext;
    RESET ROLE"""
# Each would fail on a segment whose catalog had more or less than replay gives it.
LATER_DDL = """
    DROP EVENT TRIGGER ignore; DROP FUNCTION ignore;
    DROP STATISTICS statistics.s; DROP SCHEMA statistics;
    ALTER TABLE "é, =" ADD added int DEFAULT 5; ALTER TYPE pair ADD ATTRIBUTE c int;
    SET ROLE "odd ""role"; DROP EXTENSION citext; CREATE SCHEMA own; RESET ROLE"""


@contextlib.contextmanager
def transfers(cluster):
    """Clients that move money and audit it, with prepared statements. None may see an error."""
    done = threading.Event()
    committed = [0, 0]

    def transfer(client):
        rng = random.Random(client)
        with cluster.connect(prepare_threshold=0) as db:
            while not done.wait(0.02):
                with db.transaction():
                    for id, change in zip(sorted(rng.sample(range(1, 200), 2)), (-7, 7)):
                        assert db.execute("UPDATE account SET balance = balance + %s WHERE id = %s",
                                          [change, id]).rowcount == 1
                    db.execute("INSERT INTO transfer VALUES (%s, %s)", [client, committed[client]])
                committed[client] += 1

    def audit():
        with cluster.connect(prepare_threshold=0) as db:
            while not done.wait(0.1):
                assert db.execute(TOTALS).fetchone() == (ACCOUNTS, 100 * ACCOUNTS)

    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(transfer, 0), pool.submit(transfer, 1), pool.submit(audit)]
        try:
            yield
        finally:
            done.set()
        for client in clients:
            client.result()
    with cluster.connect() as db:
        assert db.execute("SELECT count(DISTINCT serial), count(*) FROM transfer "
                          "GROUP BY client ORDER BY client").fetchall() == [
            (count, count) for count in committed]
        db.execute("TRUNCATE transfer")


def homes(db):
    return dict(db.execute("SELECT id, damson.segment_id() FROM account").fetchall())


def assert_settled(cluster, count, database="postgres"):
    nodes = cluster.nodes()
    assert [node["up"] for node in nodes] == [True] * (count + 1)
    assert sorted(path.name for path in cluster.folder.iterdir() if path.is_dir()) == [
        "coordinator", *(f"segment{id}" for id in range(count))]
    with cluster.connect(database) as db:
        assert scalar(db, "SELECT count(*) FROM damson.segments") == count
        assert text_rows(db, "SELECT DISTINCT segment_count FROM damson.tables") == [(str(count),)]
        assert text_rows(db, "SELECT * FROM damson.check()") == []
    cluster.assert_no_new_crash()


def test_grow_and_shrink_under_transfers(private_cluster):
    cluster = private_cluster(2)
    db = cluster.connect()
    db.execute(BANK)
    before, coordinator = homes(db), cluster.node()["pid"]
    db.execute(f"PREPARE totals AS {TOTALS}")
    db.execute("DECLARE held CURSOR WITH HOLD FOR SELECT id FROM account")
    totals = db.execute("EXECUTE totals").fetchall()

    with transfers(cluster):
        assert "[3/3] Moving" in damson("expand", cluster.folder, "--segments", 3).stdout
        assert_settled(cluster, 3)
        grown = homes(db)
        assert db.execute("EXECUTE totals").fetchall() == totals
        damson("shrink", cluster.folder)
    assert_settled(cluster, 2)

    moved = [id for id in before if grown[id] != before[id]]
    assert {grown[id] for id in moved} == {2} and 0.28 < len(moved) / ACCOUNTS < 0.38
    assert homes(db) == before
    assert db.execute("EXECUTE totals").fetchall() == totals
    assert len(db.execute("FETCH ALL FROM held").fetchall()) == ACCOUNTS
    db.execute("CREATE TABLE later (a int) USING damson; DROP TABLE later")
    assert cluster.node()["pid"] == coordinator
    db.close()


def test_a_cluster_gets_its_first_segments(private_cluster):
    cluster = private_cluster(0)
    db = cluster.connect()
    db.execute(BANK)
    db.execute(ODDITIES)
    db.execute("ALTER TABLE account ADD CONSTRAINT home FOREIGN KEY (branch) REFERENCES branch")
    refusal = damson("expand", cluster.folder, "--segments", 2, check=False)
    assert 'foreign key home on table public.account in database "postgres"' in refusal.stderr
    assert_settled(cluster, 0)
    db.execute("ALTER TABLE account DROP CONSTRAINT home")

    reads = ['SELECT k, (p).b FROM "é, =" ORDER BY 1', "SELECT * FROM split ORDER BY 1",
             "SELECT * FROM days ORDER BY 1"]
    expected = [text_rows(db, query) for query in reads]
    with transfers(cluster):
        assert damson("expand", cluster.folder, "--segments", 2).stderr == ""
    assert [text_rows(db, query) for query in reads] == expected
    assert set(homes(db).values()) == {0, 1}
    db.execute(LATER_DDL)
    assert_settled(cluster, 2)
    with Cluster(cluster.folder, 2).connect(segment=1) as segment:
        assert scalar(segment, "SELECT count(*) FROM pg_db_role_setting") == 0
        assert scalar(segment, "SHOW damson.threads") == scalar(db, "SHOW damson.threads")
    db.close()


def test_refusals(cluster3, cluster0):
    def refusal(*words):
        done = damson(*words, check=False)
        assert done.returncode != 0
        return done.stderr

    assert "needs --segments" in refusal("expand", cluster3.folder)
    assert "has 3 segments already" in refusal("expand", cluster3.folder, "--segments", 2)
    assert "has no segments" in refusal("shrink", cluster0.folder)
    with socket.socket() as squatter, cluster3.connect() as db:
        squatter.bind(("127.0.0.1", db.info.port + 4))
        squatter.listen()
        assert "already in use" in refusal("expand", cluster3.folder, "--segments", 4)
    assert len(cluster3.nodes()) == 4


@contextlib.contextmanager
def killed_after(line, *words):
    """Runs the command until it prints `line`, then the block, and then kills it."""
    with subprocess.Popen([os.environ["DAMSON"], *map(str, words)], stdout=subprocess.PIPE,
                          text=True, cwd="/", start_new_session=True) as command:
        try:
            assert any(line in printed for printed in command.stdout)
            yield
        finally:
            os.killpg(command.pid, signal.SIGKILL)


@pytest.mark.slow
def test_every_step_can_be_interrupted(private_cluster):
    cluster = private_cluster(1)
    expand = ("expand", cluster.folder, "--segments", 2)
    with cluster.connect() as db:
        db.execute(BANK)
        db.execute("""CREATE DATABASE "other=db" TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'""")
    with cluster.connect("other=db") as other:
        other.execute('CREATE TABLE "é" (gone int, "ü" int) USING damson '
                      """WITH (distributed_by = '"ü"'); ALTER TABLE "é" DROP gone;"""
                      'INSERT INTO "é" SELECT generate_series(1, 100)')

    with transfers(cluster):
        for line in ["Creating", "Copying", "[1/"]:
            with killed_after(line, *expand):
                pass
    with contextlib.closing(cluster.connect()) as reader, killed_after("Moving", *expand):
        reader.execute("BEGIN; LOCK account, branch, transfer IN ACCESS SHARE MODE")  # holds it up
        cluster.kill_all()
    assert "has not finished" in damson("start", cluster.folder).stdout
    with transfers(cluster):
        damson(*expand)
    assert_settled(cluster, 2)
    assert_settled(cluster, 2, "other=db")

    with transfers(cluster):
        with killed_after("[2/", "shrink", cluster.folder):
            pass
    cluster.stop()
    cluster.start()
    with cluster.connect() as db:
        db.execute("CREATE TABLE late (a int) USING damson")
        assert scalar(db, "SELECT segment_count FROM damson.tables WHERE table_name = 'late'") == 1
    with transfers(cluster):
        damson("shrink", cluster.folder)
        assert_settled(cluster, 1)
        damson("shrink", cluster.folder)
    assert_settled(cluster, 0)
    with cluster.connect("other=db") as other:
        assert scalar(other, 'SELECT sum("ü") FROM "é"') == 5050


@pytest.mark.slow
def test_ddl_and_open_transactions_take_turns_with_it(private_cluster):
    cluster = private_cluster(1)
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(concurrent.futures.ThreadPoolExecutor(1))
        db, reader = (stack.enter_context(contextlib.closing(cluster.connect())) for _ in "12")
        db.execute(BANK)
        reader.execute("BEGIN; DECLARE open CURSOR FOR SELECT id FROM account; FETCH 1 FROM open")
        db.execute("BEGIN; CREATE TABLE early (a int) USING damson")
        expand = pool.submit(damson, "expand", cluster.folder, "--segments", 2)
        wait_until(lambda: "lock timeout" in cluster.log())
        other = stack.enter_context(contextlib.closing(cluster.connect()))
        other.execute("BEGIN; TRUNCATE transfer")
        db.execute("COMMIT")
        wait_until(lambda: scalar(db, "SELECT count(*) FROM pg_locks WHERE NOT granted "
                                      "AND relation = 'transfer'::regclass"))
        other.execute("ALTER TABLE transfer ADD note text; COMMIT")  # which the dump must let pass
        made = 0
        while scalar(db, "SELECT count(*) FROM damson.segments") == 1 and not expand.done():
            made += 1
            db.execute(f"CREATE TYPE t{made} AS (a int)")
            db.execute("SELECT pg_sleep(0.1)")
        assert len(reader.execute("FETCH ALL FROM open").fetchall()) == ACCOUNTS - 1
        reader.execute("COMMIT")
        expand.result()
        assert_settled(cluster, 2)

        # This transaction has no lock left, but is still open on the segment.
        db.execute("BEGIN; SAVEPOINT s; UPDATE account SET balance = 0; ROLLBACK TO s")
        with killed_after("Waiting for transactions that use segment 1", "shrink", cluster.folder):
            db.execute("COMMIT")
        damson("shrink", cluster.folder)

        # A dump would not have the index that this job has half built.
        other.execute("SET damson.debug_pause_jobs = 'write only'")
        index = start(other, "CREATE INDEX ON account (balance)")
        paused = "SELECT max(id) FROM damson.ddl_jobs WHERE state = 'paused'"
        wait_until(lambda: scalar(db, paused))
        with killed_after("Waiting for schema changes", "expand", cluster.folder, "--segments", 2):
            assert scalar(db, f"SELECT damson.resume_job(({paused}))")
        damson("expand", cluster.folder, "--segments", 2)
        assert index.result().statusmessage == "CREATE INDEX"
        assert db.execute(TOTALS).fetchone() == (ACCOUNTS, 100 * ACCOUNTS)
        assert_settled(cluster, 2)


# Each definition makes PostgreSQL call probe() as it is parsed or planned.
PROBED = """
    CREATE ROLE author; CREATE SCHEMA own AUTHORIZATION author; SET ROLE author;
    SET search_path = own;
    CREATE FUNCTION is_mighty() RETURNS boolean LANGUAGE sql
        AS 'SELECT rolsuper FROM pg_roles WHERE rolname = current_user';
    CREATE FUNCTION probe(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        IF own.is_mighty() THEN RAISE 'ran as a superuser'; END IF; RETURN $1; END $$;
    CREATE FUNCTION in_sql(int) RETURNS int IMMUTABLE LANGUAGE sql
        AS 'SELECT $1 / (NOT rolsuper)::int FROM pg_roles WHERE rolname = current_user';
    CREATE FUNCTION inlined(int) RETURNS int LANGUAGE sql RETURN $1 + 1;
    CREATE FUNCTION defined() RETURNS boolean SECURITY DEFINER SET search_path = own LANGUAGE sql
        AS 'SELECT probe(1) = 1';
    CREATE DOMAIN probed AS int CHECK (probe(VALUE) > 0 AND defined() AND in_sql(VALUE) > 0);
    CREATE TABLE heap (id int, list probed[] DEFAULT '{1}',
                       next int GENERATED ALWAYS AS (id + probe(1) + in_sql(1)) STORED);
    CREATE TABLE split (id probed) PARTITION BY LIST (id);
    CREATE TABLE split_1 PARTITION OF split FOR VALUES IN (1);
    CREATE TABLE keyed (id int) PARTITION BY LIST ((id + probe(1)));
    CREATE VIEW listed AS SELECT '{1}'::probed[] AS list;
    CREATE TABLE t (id int) USING damson;
    CREATE INDEX ON t ((id + probe(1))) WHERE id > ('{1}'::probed[])[1];
    CREATE INDEX ON t (inlined(id));
    INSERT INTO t SELECT generate_series(1, 9);
    CREATE TYPE boxed AS (value probed);
    CREATE TABLE copied (id probed CHECK (id < probe(99)), list probed[], box boxed,
                         next int GENERATED ALWAYS AS (id + probe(1)) STORED)
        USING damson WITH (distribution = 'replicated');
    CREATE UNIQUE INDEX ON copied ((id + probe(1)));
    INSERT INTO copied VALUES (1, '{1}', '(1)');
    CREATE TABLE parted (id int) PARTITION BY LIST ((id + probe(1))) USING damson;
    CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (2);
    INSERT INTO parted VALUES (1);
    CREATE MATERIALIZED VIEW kept USING damson AS SELECT probe(1), '{1}'::probed[] AS list"""


@pytest.mark.slow
def test_no_users_code_runs_as_a_superuser(private_cluster):
    cluster = private_cluster(0)
    db = cluster.connect()
    db.execute(PROBED)
    db.execute("""
        CREATE FUNCTION by_set() RETURNS boolean LANGUAGE sql AS 'SET jit = off; SELECT true';
        CREATE FUNCTION by_call() RETURNS boolean LANGUAGE plpgsql
            AS $$ BEGIN RETURN set_config('jit', 'off', false) > ''; END $$""")
    for check, deed in [("query_to_xml(VALUE, true, true, '') IS NOT NULL", "call function query"),
                        ("by_set()", "change a setting"), ("by_call()", "call function set_")]:
        db.execute(f"CREATE DOMAIN odd AS text CHECK ({check});"
                   "CREATE MATERIALIZED VIEW calls AS SELECT '{SELECT 1}'::odd[] AS list")
        assert f"a definition cannot {deed}" in damson(
            "expand", cluster.folder, "--segments", 1, check=False).stderr
        db.execute("DROP DOMAIN odd CASCADE")
    db.execute("CREATE FUNCTION acts() RETURNS int LANGUAGE sql SET role = pg_monitor RETURN 1")
    assert 'a function that sets "role"' in damson(
        "expand", cluster.folder, "--segments", 1, check=False).stderr
    db.execute("DROP FUNCTION acts")
    damson("expand", cluster.folder, "--segments", 1)
    assert_settled(cluster, 1)
    damson("shrink", cluster.folder)
    assert scalar(db, "SELECT sum(id) FROM t WHERE inlined(id) > 2") == 44
