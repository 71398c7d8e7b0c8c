"""damson backup, damson restore, and restore points. extension/backup/README.md has the numbers."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from psycopg import errors

from harness import Cluster, damson, free_ports, open_folder, running_cluster, scalar
from jobs import Job
from probes import Fault, prepared, start, stopped, wait_until
from soak import SCHEMA, Bank

pytestmark = pytest.mark.slow

POINT = "SELECT * FROM damson.create_restore_point('p')"
SLOTS = "SELECT count(*) FROM pg_replication_slots"


@pytest.fixture
def place():
    with open_folder() as folder:
        yield folder


@pytest.fixture(scope="module")
def small():
    """A cluster of two segments, and a backup of it."""
    with running_cluster(2) as cluster, open_folder() as folder:
        with cluster.connect() as db:
            db.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 5000) AS a")
        damson("backup", cluster.folder, folder / "backup")
        yield cluster, folder / "backup"


@contextlib.contextmanager
def restored(backup, segments):
    with open_folder() as parent:
        try:
            damson("restore", backup, parent / "new", "--port", free_ports(segments + 2))
            cluster = Cluster(parent / "new", segments)
            yield cluster
            cluster.assert_no_new_crash()
        finally:
            damson("stop", parent / "new", check=False)


def refusal(*arguments):
    done = damson(*arguments, check=False)
    assert done.returncode == 1
    return done.stderr


def on_nodes(cluster, query):
    values = []
    for segment in [None, *range(cluster.segments)]:
        with cluster.connect(segment=segment) as node:
            values.append(scalar(node, query))
    return values


@contextlib.contextmanager
def held_backup(cluster, target, folder):
    """A backup whose copies have begun, but which cannot make its point until the block ends."""
    with cluster.connect() as holder, holder.transaction():
        holder.execute("SELECT damson._hold_catalog()")
        command = subprocess.Popen([os.environ["DAMSON"], "backup", target, folder], text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        wait_until(lambda: command.poll() is not None
                   or scalar(holder, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
        yield command, holder


@pytest.mark.parametrize("segments", [0, 2])
def test_a_backup_under_load_restores_to_one_moment(private_cluster, place, segments):
    cluster = private_cluster(segments)
    bank = Bank(cluster)

    def load(db):
        db.execute("INSERT INTO batch SELECT generate_series(1, 5000)")
        if bank.counts["load"] % 3 == 2:
            db.execute("TRUNCATE batch")
        db.execute("CREATE TABLE passing (a int) USING damson")
        db.execute("DROP TABLE passing")
        time.sleep(0.1)

    def make_database(db):
        db.execute("CREATE DATABASE passing")
        db.execute("DROP DATABASE passing")
        time.sleep(1)

    with cluster.connect() as db:
        db.execute(SCHEMA + "; CREATE TABLE batch (a int) USING damson")
    with bank.serving([bank.transfer] * 3 + [load, make_database]):
        bank.await_commit()
        before = set(bank.acknowledged)
        damson("backup", cluster.folder, place / "backup")
        later = next(bank.numbers)
        bank.await_commit()
    assert bank.faults == []
    assert not any(on_nodes(cluster, SLOTS))
    cluster.stop()

    (place / "backup").rename(place / "moved")
    with restored(place / "moved", segments) as new, new.connect() as db:
        bank.cluster, bank.acknowledged = new, before
        bank.settle(db)
        bank.audit(db)
        assert bank.faults == []
        assert scalar(db, "SELECT max(transfer) FROM entry") < later
        assert scalar(db, "SELECT count(*) % 5000 FROM batch") == 0
        assert len(set(on_nodes(new, "SELECT count(*) FROM pg_database"))) == 1
        for _ in range(20):
            bank.transfer(db)
        bank.audit(db)
        assert bank.faults == []


def test_a_commit_in_doubt_and_a_job_are_finished_after_the_restore(accounts, place):
    """Invariants 2 and 3."""
    cluster, db = accounts.cluster, accounts.connect()
    db.execute("DROP TABLE IF EXISTS wide;"
               "CREATE TABLE wide USING damson AS SELECT generate_series(1, 5000) AS a")
    with Job(db, "ALTER TABLE wide ALTER a TYPE bigint", "reorganization") as job:
        job.rest()
        with held_backup(cluster, cluster.folder, place / "backup") as (command, _):
            # Recovery would be as quick as the session, so it is held up too.
            monitor = scalar(db, "SELECT pid FROM pg_stat_activity "
                             "WHERE backend_type = 'damson monitor'")
            os.kill(monitor, signal.SIGSTOP)
            with Fault(cluster, 1, "finishing", "error"):
                db.execute(accounts.add(0, 1))
        try:
            output = command.communicate()[0]
            assert prepared(cluster) == [0, 1]
        finally:
            os.kill(monitor, signal.SIGCONT)
        assert command.returncode == 0, output
    with restored(place / "backup", 2) as new, new.connect() as db:
        assert accounts.balances(db) == [1, 1]
        db.execute(f"SELECT damson.resume_job({job.id})")
        wait_until(lambda: scalar(
            db, f"SELECT state = 'done' FROM damson.ddl_jobs WHERE id = {job.id}"))
        assert db.execute("SELECT count(*), min(pg_typeof(a)::text) FROM wide").fetchall() == [
            (5000, "bigint")]
        assert db.execute("SELECT * FROM damson.check()").fetchall() == []


@pytest.mark.parametrize("state, segments", [("prepared", (0, 1)), ("committing", (0, 1)),
                                             ("delegating", (1,))])
def test_a_point_waits_for_a_commit_but_lets_others_pass(accounts, state, segments):
    """Invariants 1 and 6."""
    writer, marker, other = accounts.connect(), accounts.connect(), accounts.connect()
    with Fault(accounts.cluster, None, state) as pause:
        commit = start(writer, accounts.add(*segments))
        pause.wait()
        point = start(marker, POINT)
        wait_until(lambda: scalar(other, "SELECT count(*) FROM pg_locks "
                                  "WHERE locktype = 'object' AND mode = 'ExclusiveLock'"))
        if state != "committing":  # the segments then wait for that commit anyway
            other.execute("INSERT INTO account VALUES (99, 0)")
        assert not point.done()
    assert commit.result().statusmessage == "UPDATE 1"
    assert [row[0] for row in point.result()] == [None, 0, 1]


def test_a_point_gives_up_on_a_segment_that_hangs(accounts):
    """Invariant 6."""
    writer, marker, other = accounts.connect(), accounts.connect(), accounts.connect()
    with contextlib.ExitStack() as stack, accounts.cluster.connect(segment=1) as node:
        with Fault(accounts.cluster, None, "prepared") as pause:
            commit = start(writer, accounts.add(0, 1))
            pause.wait()
            point = start(marker, POINT)
            asked = "SELECT max(pid) FROM pg_stat_activity WHERE query ~ '^SELECT pg_walfile_name'"
            wait_until(lambda: scalar(node, asked + " AND state = 'idle'"))
            stack.enter_context(stopped(scalar(node, asked)))
        commit.result()
        assert "could not create a restore point on segment 1" in str(point.result())
        other.execute(accounts.add(0, 1))


def test_only_the_coordinator_makes_a_point_and_only_for_those_who_may(small):
    cluster, _ = small
    with cluster.connect(segment=0) as node, pytest.raises(errors.ObjectNotInPrerequisiteState):
        node.execute(POINT)
    with cluster.connect() as db:
        with pytest.raises(errors.InvalidParameterValue):
            db.execute("SELECT damson.create_restore_point(repeat('x', 64))")
        db.execute("SET ROLE pg_monitor")
        for query in [POINT, "SELECT damson._segment_conninfo(0)"]:
            with pytest.raises(errors.InsufficientPrivilege):
                db.execute(query)


def test_a_restored_cluster_has_nothing_to_do_with_the_original(private_cluster, place):
    """Invariants 10 to 12, from a URL, with a tablespace and an archive."""
    cluster = private_cluster(1)
    owner = cluster.folder.stat().st_uid
    for name in ["a=space", "late", "archive"]:
        (place / name).mkdir()
        os.chown(place / name, owner, -1)
    with cluster.connect() as db:
        db.execute("ALTER SYSTEM SET work_mem = '7MB'")
        db.execute("ALTER SYSTEM SET archive_mode = on")
        db.execute(f"ALTER SYSTEM SET archive_command = 'cp %p {place}/archive'")
        db.execute(f"CREATE TABLESPACE s LOCATION '{place}/a=space'")
        db.execute("CREATE TABLE heap TABLESPACE s AS SELECT 1 AS a;"
                   "CREATE TABLE t USING damson AS SELECT 1 AS a")
        url = cluster.node()["url"]
        with held_backup(cluster, url, place / "backup") as (command, _):
            db.execute(f"CREATE TABLESPACE late LOCATION '{place}/late'")
        assert "a tablespace was created" in command.communicate()[0]
        assert not (place / "backup").exists()
        db.execute("DROP TABLESPACE late")

        # The list of segments changes before the point, and so within the backup's WAL.
        with held_backup(cluster, url, place / "backup") as (command, holder):
            holder.execute("SELECT damson._place_new_tables(0), damson._place_new_tables(1)")
        assert command.wait() == 0, command.stdout.read()
        with restored(place / "backup", 1) as new, new.connect() as copy:
            copy.execute("INSERT INTO heap VALUES (2); INSERT INTO t VALUES (2); CHECKPOINT")
            sums = "SELECT (SELECT sum(a) FROM heap), (SELECT sum(a) FROM t)"
            assert copy.execute(sums).fetchall() == [(3, 3)]
            assert db.execute(sums).fetchall() == [(1, 1)]
            assert scalar(copy, "SELECT port FROM damson.segments") == copy.info.port + 1
            assert scalar(copy, "SHOW work_mem") == "7MB"
            assert scalar(copy, "SHOW archive_mode") == "off"
            assert copy.info.password != db.info.password
            with pytest.raises(errors.OperationalError, match="password authentication failed"):
                new.connect(password=db.info.password)

            # It can grow, and be backed up in its turn.
            damson("expand", new.folder, "--segments", 2)
            damson("backup", new.folder, place / "second")
    with restored(place / "second", 2) as new, new.connect() as copy:
        assert copy.execute(sums).fetchall() == [(3, 3)]


def test_a_segment_that_joins_fails_the_backup(private_cluster, place):
    """Invariant 9."""
    cluster = private_cluster(0)
    with held_backup(cluster, cluster.folder, place / "backup") as (command, holder):
        worker = int(subprocess.check_output(["pgrep", "-P", str(command.pid)]))
        os.kill(worker, signal.SIGSTOP)
        holder.execute("SELECT pg_cancel_backend(pid) FROM pg_locks WHERE NOT granted")
    try:
        damson("expand", cluster.folder, "--segments", 1)
    finally:
        os.kill(worker, signal.SIGCONT)
    assert "the number of segments has changed" in command.communicate()[0]


def test_a_killed_backup_leaves_nothing_running_and_cannot_be_restored(small, place):
    """Invariant 8."""
    cluster, _ = small
    senders = "SELECT count(*) FROM pg_stat_replication"
    with cluster.connect(segment=1) as node:
        # A base backup begins with a checkpoint.
        with stopped(scalar(node, "SELECT pid FROM pg_stat_activity "
                            "WHERE backend_type = 'checkpointer'")):
            command = subprocess.Popen(
                [os.environ["DAMSON"], "backup", cluster.folder, place / "b"])
            wait_until(lambda: scalar(node, senders))
            assert on_nodes(cluster, SLOTS) == [1, 1, 1]
            assert node.info.password not in subprocess.check_output(["ps", "-eww", "-o", "args"],
                                                                     text=True)
            command.kill()
            command.wait()
            wait_until(lambda: not any(on_nodes(cluster, SLOTS)))
        wait_until(lambda: not any(on_nodes(cluster, senders)))
    assert "is incomplete" in refusal("restore", place / "b", place / "new")
    assert "is not empty" in refusal("backup", cluster.folder, place / "b")


def test_nothing_is_overwritten(small, place):
    cluster, backup = small
    assert "is not empty" in refusal("restore", backup, cluster.folder)
    assert "is not empty" in refusal("backup", cluster.folder, backup)
    assert "is not a Damson backup" in refusal("restore", cluster.folder, place / "new")
    assert "lies in the backup" in refusal("restore", backup, backup / "new")
    assert "data directory" in refusal("backup", cluster.folder, cluster.folder / "segment0/b")
    with cluster.connect() as db:
        assert "already in use" in refusal("restore", backup, place / "new", "--port", db.info.port)
    assert damson("backup", cluster.folder, check=False).returncode == 2
    assert list(place.iterdir()) == []
    assert backup.stat().st_mode & 0o077 == 0


def flip_a_byte(path, offset):
    data = bytearray(path.read_bytes())
    data[offset] ^= 1
    path.unlink()  # it is a link to the good backup's file
    path.write_bytes(data)


def edit_label(backup, old, new):
    text = (backup / "damson.backup").read_text()
    (backup / "damson.backup").unlink()
    (backup / "damson.backup").write_text(text.replace(old, new))


def swap_segments(backup):
    for old, new in [("segment0", "x"), ("segment1", "segment0"), ("x", "segment1")]:
        (backup / old).rename(backup / new)


def wal_files(backup):
    return sorted(Path(backup).glob("segment1/pg_wal/0*"))


DAMAGES = {
    "checksum mismatch": lambda b: flip_a_byte(next(b.glob("segment1/damson/*/*")), 100),
    "not on disk": lambda b: next(b.glob("segment0/damson/*/*")).unlink(),
    "does not reach": lambda b: wal_files(b)[-1].unlink(),
    "the WAL of segment1": lambda b: flip_a_byte(wal_files(b)[0], 70),
    "holds another node": swap_segments,
    "could not read": lambda b: shutil.rmtree(b / "segment1"),
    "does not count segment1": lambda b: edit_label(b, "segments 2", "segments 1"),
    "format version 2": lambda b: edit_label(b, "version 1", "version 2"),
    "a backup of PostgreSQL 9": lambda b: edit_label(b, "postgresql ", "postgresql 9"),
}


@pytest.mark.parametrize("words", DAMAGES)
def test_a_damaged_backup_is_refused(small, place, words):
    shutil.copytree(small[1], place / "backup", copy_function=os.link)
    DAMAGES[words](place / "backup")
    assert words in refusal("restore", place / "backup", place / "new", "--port", free_ports(3))
    assert list(place.glob("new/*")) == []
