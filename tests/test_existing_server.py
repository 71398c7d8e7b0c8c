"""Damson in a server that initdb made, which has default settings and data of its own."""

import os
import subprocess
from pathlib import Path

import psycopg
import pytest

from harness import Twins, free_ports, open_folder, scalar, text_rows

pytestmark = pytest.mark.slow


class Server:
    def __init__(self, folder, staged):
        self.data = folder / "data"
        self.log = folder / "log"
        self.port = free_ports(1)
        self.programs = Path(scalar(staged, "SELECT setting FROM pg_config WHERE name = 'BINDIR'"))
        self.user = "postgres" if os.getuid() == 0 else None
        folder.chmod(0o777)
        # Only what leads to the staged files.
        self.settings = staged.execute(
            "SELECT name, current_setting(name, true) FROM unnest(ARRAY['dynamic_library_path', "
            "'extension_destdir', 'extension_control_path']) name").fetchall()

    def run(self, program, *arguments):
        subprocess.run([self.programs / program, "-D", self.data, *arguments], user=self.user,
                       cwd="/", check=True, stdout=subprocess.DEVNULL)

    def create(self):
        self.run("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--locale=C",
                 "--encoding=LATIN1")
        with open(self.data / "postgresql.conf", "a") as file:
            file.write(f"port = {self.port}\nunix_socket_directories = ''\n")
            file.writelines(f"{name} = '{value}'\n" for name, value in self.settings if value)
        self.run("pg_ctl", "start", "--log", self.log)

    def restart(self, mode="fast"):
        self.run("pg_ctl", "restart", "--mode", mode, "--log", self.log)

    def connect(self, dbname="postgres", **options):
        return psycopg.connect(host="127.0.0.1", port=self.port, user="postgres", dbname=dbname,
                               autocommit=True, client_encoding="UTF8", **options)

    def preload(self, libraries):
        with self.connect() as db:
            db.execute(f"ALTER SYSTEM SET shared_preload_libraries = {libraries}")
        self.restart()


@pytest.fixture
def server(db0):
    with open_folder() as folder:
        server = Server(folder, db0)
        server.create()
        try:
            yield server
        finally:
            server.run("pg_ctl", "stop", "--mode", "immediate")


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
    "SELECT count(*) FROM t a JOIN t b ON a.word = b.word AND b.id < 9"]


def test_damson_comes_and_goes(server):
    with server.connect() as db:
        db.execute("CREATE DATABASE plain")
        db.execute(FILL)
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as refusal:
            db.execute("CREATE EXTENSION damson")
        assert "shared_preload_libraries" in refusal.value.diag.message_hint

    server.preload("pg_stat_statements, damson")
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

    server.restart("immediate")
    with server.connect() as db:
        assert [text_rows(db, query) for query in QUERIES] == answers
        assert list(server.data.glob("damson/*/*"))
        with pytest.raises(psycopg.errors.DependentObjectsStillExist):
            db.execute("DROP EXTENSION damson")
        db.execute("ALTER TABLE t SET ACCESS METHOD heap")
        db.execute("DROP EXTENSION damson")
        db.execute("DROP SCHEMA damson")
        assert not list(server.data.glob("damson/*/*"))

    server.preload("DEFAULT")
    with server.connect() as db:
        assert [text_rows(db, query) for query in QUERIES] == answers
    assert "WARNING" not in server.log.read_text(errors="replace")


def test_a_table_is_unreadable_without_the_library(server):
    server.preload("damson")
    with server.connect() as db:
        db.execute("CREATE EXTENSION damson; CREATE TABLE t USING damson AS SELECT 1 AS id")
    server.preload("DEFAULT")
    with server.connect() as db:
        for _ in range(2):
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
                db.execute("TABLE t")


def test_a_database_sorts_by_its_own_locale(server):
    server.preload("damson")
    with server.connect() as admin:
        if not scalar(admin, "SELECT count(*) FROM pg_collation WHERE collprovider = 'i'"):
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
