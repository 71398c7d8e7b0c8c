"""Damson in a server that initdb made, which has data of its own and no cluster file."""

import psycopg
import pytest

from harness import Twins, scalar, text_rows
from servers import running_server, staged

pytestmark = pytest.mark.slow


@pytest.fixture
def server(cluster0):
    with running_server(staged(cluster0), "--locale=C", "--encoding=LATIN1", client_encoding="UTF8",
                        shared_preload_libraries="", max_prepared_transactions=0,
                        **{"damson.threads": 0}) as server:
        yield server


FILL = """
    CREATE TABLE t (id int PRIMARY KEY, word text, padded char(6), amount numeric(9, 2));
    INSERT INTO t SELECT i, (ARRAY['Zoë', 'éclair', 'apple', 'Äpfel', 'zebra'])[i % 5 + 1] || i % 7,
        'ñ' || i % 3, i % 1000 * 0.25 FROM generate_series(1, 30000) i"""
QUERIES = [
    "SELECT word, padded, count(*), sum(amount) FROM t GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT min(word), max(word), max(padded), count(*) FILTER (WHERE word < 'b') FROM t",
    "SELECT DISTINCT upper(word), lower(word), length(word), substr(word, 2, 2) FROM t "
    "ORDER BY 1, 2",
    r"SELECT count(*) FROM t WHERE word LIKE 'Zo__' OR word ~ '^\w{6}1' OR word ILIKE 'ÄP%'",
    "SELECT count(*) FROM t a JOIN t b ON a.word = b.word AND b.id BETWEEN 1 AND 8"]


def test_damson_comes_and_goes(server):
    with server.connect() as db:
        db.execute("CREATE DATABASE plain")
        db.execute(FILL)
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as refusal:
            db.execute("CREATE EXTENSION damson")
        assert "shared_preload_libraries" in refusal.value.diag.message_hint

    server.restart(shared_preload_libraries="pg_stat_statements, damson")
    with server.connect() as db, server.connect("plain") as plain:
        plain.execute(FILL)
        db.execute("CREATE EXTENSION damson")
        db.execute("ALTER TABLE t SET ACCESS METHOD damson")
        twins = Twins(db, plain)
        twins.copy("COPY t FROM STDIN", "".join(f"{-i}\tçà\tü\t1\n" for i in range(20000)))
        for statement in ["UPDATE t SET amount = 0 WHERE id % 9 = 0", "CREATE INDEX ON t (word)",
                          "ALTER TABLE t ALTER amount TYPE numeric(12, 3)", "VACUUM ANALYZE"]:
            twins.execute(statement)
        answers = [twins.check(query, ordered=True) for query in QUERIES]
        assert "Column Scan" in str(text_rows(db, f"EXPLAIN {QUERIES[0]}"))
        assert scalar(plain, "SELECT count(*) FROM pg_namespace WHERE nspname ~ 'damson'") == 0
        assert scalar(plain, "SELECT pg_total_relation_size('t')") > 0

    server.run("pg_ctl", "restart", "--mode=immediate", "--log=log")
    with server.connect() as db:
        assert [text_rows(db, query) for query in QUERIES] == answers
        assert list(server.folder.glob("data/damson/*/*"))
        with pytest.raises(psycopg.errors.DependentObjectsStillExist):
            db.execute("DROP EXTENSION damson")
        db.execute("ALTER TABLE t SET ACCESS METHOD heap")
        db.execute("DROP EXTENSION damson")
        db.execute("DROP SCHEMA damson")
        assert not list(server.folder.glob("data/damson/*/*"))

    server.restart(shared_preload_libraries="")
    with server.connect() as db:
        assert [text_rows(db, query) for query in QUERIES] == answers
    assert "WARNING" not in server.log()


def test_a_table_is_unreadable_without_the_library(server):
    server.restart(shared_preload_libraries="damson")
    with server.connect() as db:
        db.execute("CREATE EXTENSION damson; CREATE TABLE t USING damson AS SELECT 1 AS id")
    server.restart(shared_preload_libraries="")
    with server.connect() as db:
        for _ in range(2):
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
                db.execute("TABLE t")


def test_old_snapshot_threshold_is_refused(server):
    if server.ask("SELECT current_setting('old_snapshot_threshold', true)") is None:
        pytest.skip("PostgreSQL 17 removed the setting")
    with pytest.raises(AssertionError, match='cannot be used with "old_snapshot_threshold"'):
        server.restart(shared_preload_libraries="damson", old_snapshot_threshold="1h")
    server.restart(old_snapshot_threshold=-1)


def test_too_few_places_for_workers_are_refused(server):
    with pytest.raises(AssertionError, match='"max_worker_processes" to be at least 5'):
        server.restart(shared_preload_libraries="damson", max_worker_processes=4)
    server.restart(max_worker_processes=8)


def test_a_database_sorts_by_its_own_locale(server):
    server.restart(shared_preload_libraries="damson")
    with server.connect() as admin:
        if not scalar(admin, "SELECT count(*) FROM pg_collation WHERE collname = 'und-x-icu'"):
            pytest.skip("this PostgreSQL has no ICU")
        admin.execute("CREATE DATABASE german TEMPLATE template0 ENCODING UTF8 LOCALE 'C.UTF-8' "
                      "LOCALE_PROVIDER icu ICU_LOCALE 'de-DE'")
    with server.connect("german") as heap, server.connect("german") as db:
        db.execute("CREATE EXTENSION damson; CREATE SCHEMA own")
        db.execute("SET search_path = own; SET default_table_access_method = damson")
        twins = Twins(db, heap)
        twins.execute(FILL)
        for query in QUERIES:
            twins.check(query, ordered=True)
