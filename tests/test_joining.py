"""Servers that initdb made join a cluster, move and leave. Here they are all on loopback."""

import concurrent.futures
import contextlib
import shutil
import socket
import struct
import subprocess
import threading
from pathlib import Path

import psycopg
import pytest

from harness import damson, open_folder, scalar, text_rows
from servers import PASSWORD, running_server, staged
from test_growth import ACCOUNTS, BANK, LATER_DDL, ODDITIES, TOTALS, homes, killed_after

pytestmark = pytest.mark.slow


@pytest.fixture
def closed_port():
    """Held, so that nothing else can listen there."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def new_server(cluster0):
    with contextlib.ExitStack() as stack:
        yield lambda *initdb, **settings: stack.enter_context(
            running_server(staged(cluster0), *initdb, **settings))


def url(server):
    return f"postgresql://postgres:not%20'quite'%20public@127.0.0.1:{server.port}/postgres"


def refusal(*words):
    done = damson(*words, check=False)
    assert done.returncode == 1 and "quite" not in done.stderr
    return done.stderr


def assert_whole(db, count):
    assert scalar(db, "SELECT count(*) FROM damson.segments") == count
    assert db.execute(TOTALS).fetchone() == (ACCOUNTS, 100 * ACCOUNTS)
    assert count == 0 or set(homes(db).values()) == set(range(count))
    assert text_rows(db, "SELECT * FROM damson.check()") == []


def test_servers_join_move_and_leave(new_server, closed_port, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))  # for what the killed command leaves
    coordinator, first, second = new_server(), new_server(), new_server()
    db = coordinator.connect()
    db.execute(f"CREATE EXTENSION damson; CREATE ROLE copier REPLICATION PASSWORD 'ours'; {BANK}")
    db.execute(ODDITIES)
    watcher = first.connect()
    watcher.execute("CREATE ROLE copier REPLICATION PASSWORD 'theirs'")
    own_password = "SELECT rolpassword FROM pg_authid WHERE rolname = 'copier'"
    started = f"SELECT row(pg_postmaster_start_time(), ({own_password}))"
    before = first.ask(started)

    with killed_after("Copying", "expand", url(coordinator), second.address()):
        pass
    damson("expand", url(coordinator), first.address(), second.address())
    assert first.ask(started) == before
    db.execute(LATER_DDL)
    assert db.execute("UPDATE account SET balance = balance").rowcount == ACCOUNTS
    assert_whole(db, 2)
    assert "Copying" not in damson("expand", url(coordinator), first.address()).stdout
    with first.connect() as segment, pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
        segment.execute("CREATE TABLE mine (a int)")

    assert "is segment 0" in refusal("readdress", url(coordinator), 1, first.address())
    assert "coordinator." in refusal("readdress", url(coordinator), 1, coordinator.address())
    old_ports = first.port, second.port
    first.stop()
    second.restart(port=old_ports[0])
    first.restart(port=old_ports[1])
    with pytest.raises(psycopg.OperationalError, match="(?s)segment 0.*That server is segment 1"):
        db.execute(TOTALS)
    for segment, server in enumerate([first, second]):
        damson("readdress", url(coordinator), segment,
               server.address("127.0.0.1,127.0.0.1", port=f"{closed_port},{server.port}"))
    assert_whole(db, 2)

    damson("shrink", url(coordinator))
    assert_whole(db, 1)
    third = new_server()
    damson("expand", url(coordinator), third.address())
    assert "has left the cluster" in refusal("readdress", url(coordinator), 1, second.address())
    db.close()
    coordinator.restart()
    with coordinator.connect() as db:
        assert_whole(db, 2)
    watcher.close()


def test_a_host_that_turns_callers_away_is_passed_over(new_server):
    """libpq itself tries no further host after one that has answered with an error."""
    coordinator, segment, unfit = new_server(), new_server(), new_server()
    address = segment.address("127.0.0.1,127.0.0.1", port=f"{unfit.port},{segment.port}")
    with unfit.connect() as db:
        db.execute("ALTER ROLE postgres PASSWORD 'another'")
    with coordinator.connect() as db:
        db.execute("CREATE EXTENSION damson")
        db.execute("SELECT damson.add_segment(%s)", [address])
        db.execute(BANK)
        assert_whole(db, 1)
        assert scalar(db, "SELECT port FROM damson.segments") == segment.port
    segment.stop()
    with coordinator.connect() as db, pytest.raises(psycopg.Error, match="password authentication"):
        db.execute(TOTALS)


def test_functions_do_it_for_an_empty_cluster(new_server):
    coordinator, segment = new_server(), new_server()
    add = "SELECT damson.add_segment(%s)", [segment.address()]
    with coordinator.connect() as db:
        db.execute("CREATE EXTENSION damson")
        with coordinator.connect("template1") as template:
            for kind in ["SCHEMA", "ROLE", "TYPE"]:
                template.execute(f"CREATE {kind} early")
                with pytest.raises(psycopg.Error, match=f"(?i)lacks the coordinator's {kind}"):
                    db.execute(*add)
                template.execute(f"DROP {kind} early")
        assert scalar(db, *add) == 0
        with pytest.raises(psycopg.Error, match="segment 0 already"):
            db.execute(*add)
        db.execute(BANK)
        assert_whole(db, 1)
        db.execute("SELECT damson.set_segment_address(0, %s)",
                   [segment.address(str(segment.folder))])
        assert_whole(db, 1)
        with pytest.raises(psycopg.errors.ObjectInUse, match="It holds table"):
            db.execute("SELECT damson.remove_segment(0)")
        db.execute("DROP TABLE account, branch, transfer")
        db.execute("SELECT damson.remove_segment(0)")
        assert scalar(db, *add) == 0

        db.execute("CREATE ROLE visitor; SET ROLE visitor")
        address = f"$${segment.address()}$$"
        for call in [f"add_segment({address})", f"set_segment_address(0, {address})",
                     "remove_segment(0)"]:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                db.execute(f"SELECT damson.{call}")


@contextlib.contextmanager
def server_of_version(version):
    """The port of a mock that only greets one client."""
    def message(kind, body):
        return kind + struct.pack("!i", len(body) + 4) + body

    def greet():
        with listener.accept()[0] as client:
            client.recv(4096)
            client.sendall(message(b"R", bytes(4)) + message(b"S", b"in_hot_standby\0off\0")
                           + message(b"S", b"default_transaction_read_only\0off\0")
                           + message(b"S", f"server_version\0{version}\0".encode())
                           + message(b"Z", b"I"))
            client.recv(4096)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=greet, daemon=True).start()
        yield listener.getsockname()[1]


def test_an_old_snapshot_hides_no_database_from_a_removal(new_server):
    coordinator, segment = new_server(), new_server()
    with coordinator.connect() as db, coordinator.connect() as early:
        db.execute("CREATE EXTENSION damson")
        db.execute("SELECT damson.add_segment(%s)", [segment.address()])
        early.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.execute("CREATE DATABASE late")
        with coordinator.connect("late") as late:
            late.execute("CREATE EXTENSION IF NOT EXISTS damson;"
                         "CREATE TABLE t USING damson AS SELECT 1 AS id")
        with pytest.raises(psycopg.errors.ObjectInUse, match="It holds table"):
            early.execute("SELECT damson.remove_segment(0)")


def test_an_unfit_server_is_refused_and_told_why(new_server, private_cluster):
    cluster, server = private_cluster(1), new_server()

    def reason(address):
        return refusal("expand", cluster.folder, address)

    assert 'encoding is "SQL_ASCII"' in reason(new_server("--encoding=SQL_ASCII").address())
    assert 'collation is "C"' in reason(new_server("--lc-collate=C").address())
    assert 'provider is "icu"' in reason(
        new_server("--locale-provider=icu", "--icu-locale=en").address())
    with server_of_version("14.1") as port:
        assert "It runs PostgreSQL 14" in reason(f"host=127.0.0.1 port={port} sslmode=disable")
    assert "this cluster's coordinator" in reason(cluster.node()["url"])
    for address, words in [
            (server.address("127.0.0.1,127.0.0.1", hostaddr=",".join(3 * ["127.0.0.1"])),
             "differ in length"),
            (server.address("127.0.0.1,"), "no host"),
            (server.address(service="x"), "names a service"),
            (f"{server.address()} x {PASSWORD}'", "not valid")]:
        assert words in reason(address)

    with server.connect() as db:
        for thing, words in [("TABLE kept (a int)", "table public.kept"), ("ROLE kept", "lacks"),
                             ("DATABASE kept", 'database "kept"')]:
            db.execute(f"CREATE {thing}")
            assert words in reason(server.address())
            db.execute(f"DROP {thing.split(' (')[0]}")

    with open_folder() as folder:
        path = server.ask("SHOW dynamic_library_path")
        library = Path(path.split(":")[0], "damson.so").read_bytes()
        version = damson("--version").stdout.split()[1]
        other = version[:-1] + "x"
        (folder / "damson.so").write_bytes(library.replace(f"{version}/".encode(),
                                                           f"{other}/".encode()))
        for name, bad, good, words in [
                ("dynamic_library_path", folder, path, f"It runs Damson {other}"),
                ("shared_preload_libraries", "", "damson", "shared_preload_libraries"),
                ("max_prepared_transactions", 5, 100, '"max_prepared_transactions" is 5')]:
            server.restart(**{name: bad})
            assert words in reason(server.address())
            server.configure(**{name: good})
    server.restart()
    assert not (server.folder / "data/damson.cluster").exists()

    damson("expand", cluster.folder, server.address())
    assert "another cluster" in refusal("expand", url(new_server()), server.address())
    cluster.stop()
    assert [node["up"] for node in cluster.nodes()] == [False, False, None]


def test_a_segment_that_holds_rows_is_never_made_anew(new_server):
    """A copy of the coordinator from before the segment joined has the cluster's id."""
    coordinator, segment = new_server(), new_server()
    refusal("expand", url(coordinator), coordinator.address())
    with open_folder() as folder:
        file = coordinator.folder / "data/damson.cluster"
        shutil.copy(file, folder)
        damson("expand", url(coordinator), segment.address())
        with coordinator.connect() as db:
            db.execute(BANK)
        coordinator.stop()
        shutil.copyfile(folder / file.name, file)
    coordinator.restart()
    assert "It holds rows of table" in refusal("expand", url(coordinator), segment.address())


def test_secrets_stay_out_of_logs_views_and_process_lists(new_server, closed_port):
    talkative = {"log_statement": "all", "log_min_duration_statement": 0,
                 "log_parameter_max_length_on_error": -1}
    coordinator, segment = new_server(**talkative), new_server(**talkative)
    db = coordinator.connect()
    db.execute(f"CREATE EXTENSION damson; CREATE ROLE early PASSWORD 'x'; {BANK}")
    refusal("expand", url(coordinator), segment.address(port=closed_port))

    seen = []
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        expand = pool.submit(damson, "expand", url(coordinator), segment.address())
        while not expand.done():
            seen += scalar(db, "SELECT array_agg(query) FROM pg_stat_activity")
            # The command is listed in full for an instant, so only once it has started others.
            listed = subprocess.run(["ps", "-eww", "-o", "args"], capture_output=True, text=True,
                                    errors="replace").stdout.splitlines()
            if segment.log().count("_become_segment"):
                seen += [line for line in listed if "pg_" in line or "psql" in line
                         or f"={segment.port}" in line or f":{coordinator.port}" in line]
        seen.append(expand.result().stdout)
    assert any("pg_restore" in line for line in seen)

    damson("readdress", url(coordinator), 0, segment.address())
    assert_whole(db, 1)
    db.execute("SET log_statement = none; SET log_min_duration_statement = -1")
    db.execute("CREATE ROLE late PASSWORD 'whispered'")
    with pytest.raises(psycopg.Error, match="not at that address"):
        db.execute(f"SELECT damson.set_segment_address(0, $${coordinator.address()}$$)")
    seen.append(str(text_rows(db, "TABLE damson.segments")))
    db.close()
    for text in [*seen, coordinator.log(), segment.log()]:
        assert "quite" not in text
    for secret in ["SCRAM-SHA-256$", "whispered", b"whispered".hex(), "parameters: $1"]:
        assert secret not in segment.log()
