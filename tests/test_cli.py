"""The damson command, as root and as an ordinary user."""

import json
import os
import pwd
import shutil
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import psycopg
import pytest

from harness import Cluster, damson, free_ports, open_folder, running_cluster, scalar

IS_ROOT = os.geteuid() == 0
needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")


@pytest.fixture
def folder():
    """A place for a cluster, which is stopped afterwards."""
    with open_folder() as parent:
        yield parent / "cluster"
        damson("stop", parent / "cluster", check=False)


@pytest.fixture(scope="module")
def shared_pair():
    with running_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def pair(shared_pair):
    """A running cluster of two segments that a test may stop and kill."""
    shared_pair.start()
    return shared_pair


def refusal(*arguments, **options):
    done = damson(*arguments, check=False, **options)
    assert done.returncode in (1, 2) and done.stdout == ""
    return done.stderr


def pids(cluster):
    return [node["pid"] for node in cluster.nodes()]


def ups(cluster):
    return [node["up"] for node in cluster.nodes()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_status_lists_the_nodes(pair):
    nodes = pair.nodes()
    assert list(nodes[0]) == ["role", "segment_id", "url", "data_dir", "pid", "up"]
    assert [(node["role"], node["segment_id"], node["up"]) for node in nodes] == [
        ("coordinator", None, True), ("segment", 0, True), ("segment", 1, True)]
    assert damson("url", pair.folder).stdout == nodes[0]["url"] + "\n"
    assert [line.split()[:2] for line in damson("status", pair.folder).stdout.splitlines()[1:]] == [
        ["coordinator", "up"], ["segment0", "up"], ["segment1", "up"]]


@pytest.mark.parametrize("database", ["postgres", "template1"])
@pytest.mark.parametrize("segment", [None, 0, 1])
def test_nodes_are_set_up(pair, segment, database):
    with pair.connect() as coordinator, pair.connect(database, segment) as db:
        assert db.info.port == coordinator.info.port + (0 if segment is None else segment + 1)
        assert scalar(db, "SHOW listen_addresses") == "127.0.0.1"
        assert scalar(db, "SHOW data_directory") == pair.node(segment)["data_dir"]
        assert scalar(db, "SHOW is_superuser") == "on"
        assert scalar(db, "SELECT count(*) FROM pg_extension WHERE extname = 'damson'") == 1
        assert db.execute("SELECT DISTINCT datcollate, pg_encoding_to_char(encoding)"
                          " FROM pg_database").fetchall() == [("C.UTF-8", "UTF8")]
        assert db.execute("SELECT DISTINCT auth_method FROM pg_hba_file_rules").fetchall() == [
            ("scram-sha-256",)]
        if segment is not None:
            assert (int(scalar(db, "SHOW max_prepared_transactions"))
                    >= int(scalar(db, "SHOW max_connections"))
                    >= int(scalar(coordinator, "SHOW max_connections")))


def test_the_password_is_required_and_private(pair):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        psycopg.connect(pair.node()["url"], password="wrong")
    for path in [pair.folder, pair.folder / "password", pair.folder / "coordinator/damson.cluster"]:
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


@needs_root
def test_root_runs_the_servers_as_postgres(pair):
    assert {Path(f"/proc/{pid}").owner() for pid in pids(pair)} == {"postgres"}


def test_psql_passes_arguments_input_and_status(pair):
    stray = {**os.environ, "PGPORT": "1", "PGDATABASE": "other", "PGSSLMODE": "require"}
    shown = damson("psql", pair.folder, "-XAt", "-c", "SELECT current_database()", env=stray)
    assert shown.stdout == "postgres\n"
    shown = damson("psql", pair.folder, "-XAtd", "template1", input="SELECT current_database()")
    assert shown.stdout == "template1\n"
    failed = damson("psql", pair.folder, "-Xv", "ON_ERROR_STOP=1", input="SELECT 1/0", check=False)
    assert failed.returncode == 3


def test_stop_and_start_keep_the_data(pair):
    with pair.connect() as db:
        db.execute("CREATE TABLE kept AS SELECT 42 AS answer")
    before = pids(pair)
    pair.stop()
    pair.stop()
    assert not any(map(is_running, before))
    assert (pids(pair), ups(pair)) == ([None] * 3, [False] * 3)
    pair.start()
    with pair.connect() as db:
        assert scalar(db, "SELECT answer FROM kept") == 42


def test_start_starts_only_what_is_down(pair):
    before = pids(pair)
    pair.start()
    assert pids(pair) == before
    pair.kill(1)
    assert ups(pair) == [True, True, False]
    pair.start()
    assert ups(pair) == [True] * 3
    assert pids(pair)[:2] == before[:2] and pids(pair)[2] != before[2]


@pytest.mark.parametrize("command", ["start", "stop"])
def test_a_backend_that_outlives_its_postmaster_is_ended(pair, command):
    db = pair.connect()
    backend = db.info.backend_pid
    db.pgconn.send_query(b"DO $$ BEGIN LOOP END LOOP; END $$")
    with pair.connect() as other:
        wait_until(lambda: "active" == scalar(
            other, "SELECT state FROM pg_stat_activity WHERE pid = %s", [backend]))
    os.kill(pair.node()["pid"], signal.SIGKILL)
    damson(command, pair.folder)
    db.close()
    assert not is_running(backend)
    assert ups(pair) == [command == "start"] * 3


@pytest.mark.parametrize("program", [["true"], ["sleep", "600"]], ids=["zombie", "stranger"])
def test_a_stale_pid_file_does_not_block_or_mislead(pair, program):
    pair.kill(0)
    pid_file = Path(pair.node(0)["data_dir"]) / "postmaster.pid"
    with subprocess.Popen(program, user=pid_file.stat().st_uid if IS_ROOT else None) as other:
        try:
            rest = pid_file.read_text().partition("\n")[2]
            pid_file.write_text(f"{other.pid}\n{rest}")
            assert pair.node(0)["pid"] is None
            pair.start()
            assert ups(pair) == [True] * 3
            assert program == ["true"] or is_running(other.pid)
        finally:
            other.kill()


@pytest.mark.parametrize("lost", ["segment1", "segment1/damson.cluster"])
def test_a_lost_node_is_reported_and_not_made_again(pair, lost):
    pair.stop()
    aside = (pair.folder / lost).rename(pair.folder / "aside")
    try:
        assert str(pair.folder / lost) in refusal("start", pair.folder)
        assert not (pair.folder / lost).exists()
    finally:
        aside.rename(pair.folder / lost)


def test_a_server_that_cannot_start_has_its_log_shown(pair):
    pair.stop()
    settings = pair.folder / "segment0/postgresql.auto.conf"
    before = settings.read_text()
    settings.write_text("work_mem = 'plenty'\n")
    try:
        message = refusal("start", pair.folder)
        assert "could not start segment0" in message and "plenty" in message
    finally:
        settings.write_text(before)


def test_options_must_agree_with_the_cluster(pair):
    with pair.connect() as db:
        port = db.info.port
    damson("start", pair.folder, "--segments=2", "--port", port)
    assert "has --segments 2" in refusal("start", pair.folder, "--segments", 3)
    assert f"created with --port {port}" in refusal("start", pair.folder, "--port", port + 1)


@pytest.mark.parametrize("victims, moment", [
    ("the command", "PG_VERSION"), ("all its processes", "PG_VERSION"),
    ("all its processes", "postmaster.opts")])
def test_an_interrupted_creation_is_finished(folder, victims, moment):
    command = [os.environ["DAMSON"], "start", folder, "--segments=1", f"--port={free_ports(2)}"]
    with subprocess.Popen(command, start_new_session=True) as first:
        wait_until((folder / "segment0" / moment).exists)
        (os.kill if victims == "the command" else os.killpg)(first.pid, signal.SIGKILL)
    assert "has not finished" in refusal("url", folder)
    damson("start", folder)
    assert ups(Cluster(folder, 1)) == [True, True]


def test_two_starts_at_once_make_one_cluster(folder):
    command = [os.environ["DAMSON"], "start", folder, f"--port={free_ports(1)}"]
    starts = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [start.wait() for start in starts] == [0, 0]
    assert ups(Cluster(folder, 0)) == [True]


def test_an_ordinary_user_with_an_awkward_relative_path(folder):
    options = {"cwd": folder.parent}
    user = pwd.getpwnam("nobody") if IS_ROOT else pwd.getpwuid(os.geteuid())
    if IS_ROOT:
        shutil.chown(folder.parent, user.pw_uid)
        options.update(user=user.pw_uid, group=user.pw_gid, extra_groups=[])
    path = "new/it's a \"$cluster\" é"
    try:
        damson("start", path, "--port", free_ports(1), **options)
        [node] = json.loads(damson("status", path, "--json", **options).stdout)["nodes"]
        assert node["up"] and node["data_dir"] == f"{folder.parent}/{path}/coordinator"
        assert Path(f"/proc/{node['pid']}").stat().st_uid == user.pw_uid
        assert damson("psql", path, "-XAtc", "SELECT 1", **options).stdout == "1\n"
        damson("stop", path, **options)
        assert not is_running(node["pid"])
    finally:
        damson("stop", folder.parent / path, check=False)


@needs_root
def test_another_users_cluster_is_refused(pair):
    assert "Permission denied" in refusal("url", pair.folder, user="nobody")


@needs_root
def test_a_folder_that_postgres_cannot_reach(folder):
    folder.mkdir(mode=0o700)
    assert f'"{folder}" is closed to that user' in refusal("start", folder / "inner")
    assert list(folder.iterdir()) == []


def test_a_busy_port_is_named_and_nothing_is_made(folder):
    port = free_ports(3)
    with socket.create_server(("127.0.0.1", port + 2)):
        message = refusal("start", folder, "--segments", 2, "--port", port)
    assert f"port {port + 2}, which segment1 needs, is already in use" in message
    assert not folder.exists()


def test_a_port_taken_while_stopped_is_named(pair):
    with pair.connect() as db:
        port = db.info.port
    pair.stop()
    with socket.create_server(("127.0.0.1", port)):
        assert f"port {port}, which coordinator needs" in refusal("start", pair.folder)


@pytest.mark.parametrize("command", ["start", "stop", "status", "url", "psql"])
def test_a_folder_that_is_not_a_cluster_is_left_alone(folder, command):
    folder.mkdir()
    (folder / "notes.txt").touch()
    before = folder.stat()
    assert "is not a Damson cluster" in refusal(command, folder)
    assert (folder.stat().st_uid, folder.stat().st_mode) == (before.st_uid, before.st_mode)
    assert [path.name for path in folder.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize("layout, cause", [
    ("version 2\n", "has format version 2"),
    ("", 'its "version" line is missing'),
    ("version 1\nstate ready\nsegments many\n", 'its "segments" is not valid'),
])
def test_an_unreadable_layout(folder, layout, cause):
    folder.mkdir()
    (folder / "damson.layout").write_text(layout)
    assert cause in refusal("status", folder)


@pytest.mark.parametrize("words, cause", [
    ("", "no command given"),
    ("launch DIR", 'unknown command "launch"'),
    ("start", "needs the cluster's folder"),
    ("start DIR extra", 'unexpected argument "extra"'),
    ("start DIR --json", 'has no option "--json"'),
    ("start DIR --segments", "--segments needs a value"),
    ("start DIR --segments -1", 'from 0 to 256, not "-1"'),
    ("start DIR --port=5x", 'from 1 to 65535, not "5x"'),
    ("start DIR --port 65535 --segments 1", "leaves no room"),
    ("stop DIR", "is not a Damson cluster"),
    ("load DIR", "needs a table"),
    ("start postgresql://127.0.0.1/shop", "not a URL"),
])
def test_bad_arguments(folder, words, cause):
    assert cause in refusal(*(folder if word == "DIR" else word for word in words.split()))
    assert not folder.exists()
