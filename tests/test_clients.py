"""Debian's clients, which must see Damson tables on three segments as they see heap tables."""

import contextlib
import os
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from pathlib import Path

import psycopg
import pytest

from harness import connect_like, damson, free_ports, open_folder, scalar

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("client_packages")]

TESTS = Path(__file__).parent
SALE = "CREATE TABLE sale (id int PRIMARY KEY, shop text, day date, amount numeric(10, 2))"


@pytest.fixture(scope="module")
def client_packages():
    subprocess.run([TESTS.parent / "scripts/install-packages", "clients"], check=True)


def compare(db, client):
    """Runs the client on a heap table and then on a Damson table, and returns what it saw."""
    seen = []
    for method in ["heap", "damson"]:
        db.execute(f"{SALE} USING {method}")
        seen.append((client(), db.execute("SELECT * FROM sale ORDER BY id").fetchall()))
        db.execute("DROP TABLE sale")
    assert seen[1] == seen[0]
    return seen[1][0]


def schema_of(db):
    return scalar(db, "SELECT current_schema")


def test_psql(cluster3, db3):
    script = f"""
        SET search_path = {schema_of(db3)};
        CREATE INDEX ON sale (shop, day) WHERE amount > 0;
        ALTER TABLE sale ADD CHECK (id > 0), ALTER shop SET DEFAULT 'north';
        COMMENT ON TABLE sale IS 'what was sold';
        \\d sale
        \\d+ sale
        \\dt
        \\di
        \\dp sale
        \\copy sale FROM PROGRAM 'seq -f %g,a,2025-01-01,1 50' CSV
        \\set FETCH_COUNT 7
        SELECT id FROM sale ORDER BY id;
        SELECT sum(amount) FROM sale \\gdesc
        \\copy (SELECT * FROM sale ORDER BY id) TO STDOUT
    """
    methods = []

    def client():
        output = damson("psql", cluster3.folder, "-X", "-v", "ON_ERROR_STOP=1", input=script).stdout
        methods.extend(re.findall("Access method: (.*)", output))
        return re.sub("Access method: .*", "", output)

    assert '"sale_pkey" PRIMARY KEY' in compare(db3, client)
    assert methods == ["heap", "damson"]


def test_psycopg(db3):
    def client():
        with connect_like(db3, autocommit=False, prepare_threshold=0) as db:
            rows = [(n, f"shop {n % 3}", date(2025, 1, 1 + n % 28), Decimal(n) / 4)
                    for n in range(3000)]
            db.cursor().executemany("INSERT INTO sale VALUES (%s, %s, %s, %s)", rows[:100])
            with db.cursor().copy("COPY sale FROM STDIN (FORMAT binary)") as copy:
                copy.set_types(["int4", "text", "date", "numeric"])
                for row in rows[100:]:
                    copy.write_row(row)
            db.commit()
            with pytest.raises(psycopg.errors.UniqueViolation), db.transaction(), db.pipeline():
                db.execute("DELETE FROM sale WHERE id < %s", [50])
                db.execute("INSERT INTO sale (id) VALUES (%s)", [60])
            seen = [db.execute("SELECT shop, sum(amount) FROM sale WHERE id = ANY(%s) GROUP BY 1 "
                               "ORDER BY 1", [list(range(n))], binary=True).fetchall()
                    for n in range(0, 120, 10)]
            with db.cursor("held", scrollable=True, withhold=True) as cursor:
                cursor.execute("SELECT id, day FROM sale WHERE amount > %s ORDER BY id", [3])
                seen.append(cursor.fetchmany(5))
                db.execute("UPDATE sale SET day = day + 1 WHERE shop = %s", ["shop 1"])
                db.commit()
                cursor.scroll(-2)
                return [*seen, cursor.fetchall()]

    assert len(compare(db3, client)[-1]) > 2900


def test_sqlalchemy(cluster3, db3):
    import sqlalchemy as sa
    from sqlalchemy import orm

    url = damson("url", cluster3.folder).stdout.strip()

    def client():
        engine = sa.create_engine(url, future=True, poolclass=sa.pool.NullPool,
                                  connect_args={"options": f"-c search_path={schema_of(db3)}"})
        table = sa.Table("sale", sa.MetaData(), autoload_with=engine)
        Sale = type("Sale", (orm.declarative_base(),), {"__table__": table})
        with orm.Session(engine, future=True) as session:
            session.add_all(Sale(id=n, shop=f"shop {n % 3}", amount=n) for n in range(200))
            session.commit()
            session.get(Sale, 7, with_for_update=True).amount += 100
            session.delete(session.get(Sale, 8))
            with pytest.raises(sa.exc.IntegrityError), session.begin_nested():
                session.execute(table.insert().values(id=9))
            upsert = sa.dialects.postgresql.insert(table).values(id=9, amount=1)
            session.execute(upsert.on_conflict_do_update(index_elements=["id"],
                                                         set_={"amount": upsert.excluded.amount}))
            session.commit()
            totals = sa.select(Sale.shop, sa.func.sum(Sale.amount)).group_by(Sale.shop)
            streamed = sa.select(Sale.id).order_by(Sale.id).execution_options(yield_per=30)
            return (repr(table), session.execute(totals.order_by(Sale.shop)).all(),
                    session.scalars(streamed).all())

    assert len(compare(db3, client)[-1]) == 199


def test_jdbc(db3):
    url = f"jdbc:postgresql://127.0.0.1:{db3.info.port}/postgres?currentSchema={schema_of(db3)}"
    command = ["java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar",
               TESTS / "clients/Jdbc.java", url]
    environment = {**os.environ, "PGPASSWORD": db3.info.password}
    output = compare(db3, lambda: subprocess.check_output(command, env=environment, text=True))
    assert output.startswith("23505\n") and "sale TABLE" in output


@contextlib.contextmanager
def pgbouncer(db):
    """The URL of a pool with two server connections, in transaction mode."""
    port, password = free_ports(1), db.info.password
    with open_folder() as folder:
        (folder / "users").write_text(f'"postgres" "{password}"\n')
        (folder / "pool.ini").write_text("\n".join([
            "[databases]", f"postgres = host=127.0.0.1 port={db.info.port}",
            "[pgbouncer]", "listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =",
            "auth_type = scram-sha-256", f"auth_file = {folder}/users", "pool_mode = transaction",
            "default_pool_size = 2", ""]))
        user = ["--user", "postgres"] if os.geteuid() == 0 else []
        url = f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"
        with subprocess.Popen(["/usr/sbin/pgbouncer", "-q", *user, folder / "pool.ini"]) as pool:
            try:
                while psycopg.pq.PGconn.ping(url.encode()) != psycopg.pq.Ping.OK:
                    assert pool.poll() is None
                    time.sleep(0.05)
                yield url
            finally:
                pool.terminate()


def test_pgbouncer_in_transaction_mode(db3):
    """Six clients with time zones of their own take turns on two sessions and their gangs."""
    sale = f"{schema_of(db3)}.sale"

    def work(url, number):
        seen = []
        with psycopg.connect(url, autocommit=True, prepare_threshold=None) as db:
            db.execute(f"SET timezone = 'Etc/GMT+{number}'")
            for turn in range(12):
                with db.transaction(force_rollback=turn % 4 == 3):
                    for id, change in [(number, -1), (100 + number + turn, 1)]:
                        db.execute(f"UPDATE {sale} SET amount = amount + %s WHERE id = %s",
                                   [change, id])
                seen.append(db.execute(
                    f"SELECT sum(amount), max(extract(epoch FROM day::timestamptz)) FROM {sale}"
                ).fetchone())
        return seen

    def client():
        with pgbouncer(db3) as url, ThreadPoolExecutor(6) as threads:
            rows = "".join(f"{n},café,2025-01-01,10\n" for n in range(200))
            damson("load", url, sale, "--encoding", "LATIN1", encoding="latin1",
                   input="id,shop,day,amount\n" + rows)
            return list(threads.map(work, [url] * 6, range(6)))

    assert [set(seen) for seen in compare(db3, client)] == [
        {(2000, 1735689600 + 3600 * number)} for number in range(6)]
