"""Full disks, failed syncs, flipped bits, broken links and cancels at any moment.

Each must give a clear error or the right answer, keep all that was committed and nothing else, and
leave no file behind. DAMSON_FAULT_ROUNDS sets how often the random faults are tried.
"""

import contextlib
import os
import random
import shutil
import subprocess
import threading
import time
from pathlib import Path

import psycopg
import pytest
from psycopg import errors

from harness import CRASH, open_folder, running_cluster, scalar
from probes import Fault, prepared, wait_until

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("DAMSON_FAULT_ROUNDS", "100"))
ROWS = 12_000
SERIES = "SELECT i, i % 100, md5(i::text) || md5((-i)::text) FROM generate_series({}, {}) i"
SPILLING = "SET LOCAL damson.memory_limit = '1MB'; "
TOTALS = "SELECT count(*), sum(a), sum(b), sum(hashtext(note)) FROM {}"
READS = [
    "SELECT count(*), sum(x.a), max(y.note) FROM {0} x JOIN {0} y ON x.b + 1 = y.a",
    "SELECT count(*), sum(n) FROM (SELECT note, count(*) AS n FROM {0} GROUP BY note) s",
    "SELECT sum(n) FROM (SELECT rank() OVER (PARTITION BY b ORDER BY note) AS n FROM {0}) s",
    "SELECT a, note FROM {0} ORDER BY note, a",
]
WRITES = [
    "INSERT INTO {0} SELECT -a, b, note FROM {0} WHERE a BETWEEN 1 AND 4000",
    "DELETE FROM {0} WHERE a < 0",
    "UPDATE {0} SET b = (b + 1) % 100 WHERE a % 3 = 0",
    "UPDATE {0} SET a = a + 1 - 2 * (a % 2) WHERE a > 9000",
    "UPDATE {0} SET b = 99 - b WHERE a BETWEEN 100 AND 300 RETURNING 1",
]


class Subject:
    """A Damson table t, and a heap table that gets each change that t is said to have committed."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.db = cluster.connect()
        self.db.execute("DROP TABLE IF EXISTS t, heap; CREATE TABLE heap (a int, b int, note text);"
                        "CREATE TABLE t (LIKE heap) USING damson WITH (distributed_by = 'a')")
        self.write("INSERT INTO {} " + SERIES.format(1, ROWS))

    def write(self, statement):
        self.db.execute(statement.format("t"))
        self.db.execute(statement.format("heap"))

    def copy(self, first, last):
        for table in ("t", "heap"):
            with self.db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                copy.write("".join(f"{n}\t{n % 100}\t{n ** 9:x}\n" for n in range(first, last + 1)))

    def rows(self, query, table):
        return self.db.execute(query.format(table)).fetchall()

    def check(self):
        assert self.rows(TOTALS, "t") == self.rows(TOTALS, "heap")

    def files(self):
        return sorted(self.cluster.folder.glob("*/damson/*/*"))

    def check_no_leftovers(self):
        def is_swept():
            self.db.execute("VACUUM t")
            return len(self.files()) == scalar(self.db, "SELECT sum(stripes) FROM damson.shards")

        self.check()
        wait_until(lambda: not any(prepared(self.cluster)))
        wait_until(is_swept)
        assert not list(self.cluster.folder.glob("*/base/pgsql_tmp/*"))
        assert self.db.execute("SELECT * FROM damson.check()").fetchall() == []
        self.check()

    def reconnect(self):
        def is_up():
            with contextlib.suppress(psycopg.Error):
                self.db.close()
                self.db = self.cluster.connect()
                return self.rows(TOTALS, "t")

        wait_until(is_up)


@pytest.fixture(scope="module", params=[0, 2], ids=["0seg", "2seg"])
def preloaded(request):
    """A cluster whose servers have tests/faults/failing_calls.c."""
    with open_folder() as folder, pytest.MonkeyPatch.context() as patch:
        built = Path(os.environ["DAMSON_FAULTS"]).with_name("failing_calls.so")
        library = shutil.copy(built, folder)
        os.chmod(library, 0o755)
        patch.setenv("LD_PRELOAD", library)
        with running_cluster(request.param) as cluster:
            yield cluster


@pytest.fixture
def subject(preloaded):
    preloaded.start()
    subject = Subject(preloaded)
    yield subject
    with contextlib.closing(subject.db):
        subject.check_no_leftovers()
    preloaded.assert_no_new_crash()


def last_segment(cluster):
    return cluster.segments - 1 if cluster.segments else None


@contextlib.contextmanager
def small_disk(folder, kilobytes):
    """Moves a folder's files onto a file system that has only so much more room."""
    owner = folder.parent.stat()
    folder.mkdir(exist_ok=True)
    os.chown(folder, owner.st_uid, owner.st_gid)
    files = {path: path.read_bytes() for path in folder.iterdir()}
    bytes_needed = sum(len(data) + 4096 for data in files.values()) + 1024 * kilobytes

    def replace_files():
        for path in folder.iterdir():
            path.unlink()
        for path, data in files.items():
            path.write_bytes(data)
            os.chown(path, owner.st_uid, owner.st_gid)

    mount = subprocess.run(
        ["mount", "-t", "tmpfs", "-o", f"size={bytes_needed},uid={owner.st_uid},mode=0700", "tmpfs",
         folder], capture_output=True, text=True)
    if mount.returncode != 0:
        pytest.skip(f"cannot mount a tmpfs: {mount.stderr}")
    try:
        replace_files()
        yield
    finally:
        files = {path: path.read_bytes() for path in folder.iterdir()}
        subprocess.run(["umount", "--lazy", folder], check=True)
        replace_files()


def test_a_full_disk_under_stripes(subject):
    folder, before = subject.files()[-1].parent, subject.files()
    with small_disk(folder, 60):
        for write in [lambda: subject.write("INSERT INTO {} " + SERIES.format(1, ROWS)),
                      lambda: subject.copy(1, ROWS),
                      lambda: subject.write("UPDATE {} SET b = b + 1"),
                      lambda: subject.db.execute("CREATE TABLE u USING damson AS TABLE t"),
                      lambda: subject.db.execute("ALTER TABLE t ALTER b TYPE bigint")]:
            with pytest.raises(errors.DiskFull, match=r"\.stripe.*No space left"):
                write()
            subject.check()
            wait_until(lambda: subject.files() == before)
        subject.write("DELETE FROM {} WHERE a % 2 = 0")
        with pytest.raises(errors.DiskFull):
            subject.db.execute("VACUUM t")
        subject.write("INSERT INTO {} VALUES (0, 0, 'a hot row needs no stripe')")
    subject.copy(1, ROWS)


def test_a_full_disk_under_spill_files(subject):
    folder = subject.cluster.data_dirs()[-1] / "base" / "pgsql_tmp"
    pairs = "(SELECT x.a, y.note || x.note AS note FROM t x JOIN t y ON x.b = y.b AND y.a < 900)"
    with small_disk(folder, 100):
        free_bytes = shutil.disk_usage(folder).free
        for query in [f"SELECT * FROM {pairs} p ORDER BY note",
                      f"SELECT note, count(*) FROM {pairs} p GROUP BY note",
                      f"SELECT rank() OVER (PARTITION BY a ORDER BY note) FROM {pairs} p",
                      f"SELECT count(*) FROM {pairs} p FULL JOIN {pairs} q USING (note)",
                      f"WITH p AS MATERIALIZED {pairs} TABLE p UNION ALL TABLE p"]:
            with pytest.raises(errors.DiskFull, match="temporary file.*No space left"):
                subject.db.execute(SPILLING + query)
            wait_until(lambda: shutil.disk_usage(folder).free == free_bytes)


def test_a_stripe_that_cannot_be_synced_is_not_committed(subject):
    before = subject.files()
    for write in [lambda: subject.write("INSERT INTO {} " + SERIES.format(1, ROWS)),
                  lambda: subject.copy(1, ROWS),
                  lambda: subject.db.execute("ALTER TABLE t ALTER b TYPE bigint")]:
        with Fault(subject.cluster, last_segment(subject.cluster), "sync", "*.stripe"):
            with pytest.raises(errors.IoError, match=r"could not fsync.*\.stripe"):
                write()
        subject.check()
        wait_until(lambda: subject.files() == before)


@pytest.mark.parametrize("pattern", ["*/damson/*[0-9]", "*/pg_wal/*"], ids=["folder", "wal"])
def test_a_sync_that_stops_the_server_loses_no_commit(subject, pattern):
    """PostgreSQL's answer to these is to recover from its WAL."""
    cluster = subject.cluster
    with Fault(cluster, last_segment(cluster), "sync", pattern) as fault:
        with pytest.raises(psycopg.Error):
            subject.db.execute("INSERT INTO t " + SERIES.format(1, ROWS))
        fault.wait()
    wait_until(lambda: "signal 6" in "".join(CRASH.findall(cluster.log())[cluster.crashes_seen:]))
    subject.reconnect()
    if subject.rows(TOTALS, "t")[0][0] > ROWS:  # a commit whose answer was lost
        subject.db.execute("INSERT INTO heap " + SERIES.format(1, ROWS))
    cluster.crashes_seen = len(CRASH.findall(cluster.log()))


def test_flipped_bits_never_give_a_wrong_answer(subject):
    rng = random.Random(1)
    queries = [TOTALS, "SELECT count(*), min(note) FROM {} WHERE b = 7 AND a > 5000"]
    expected = [subject.rows(query, "heap") for query in queries]
    noticed = 0
    for _ in range(ROUNDS):
        path = rng.choice(subject.files())
        sound = path.read_bytes()
        damaged = bytearray(sound)
        at = rng.randrange(rng.choice([300, 4000, len(sound)]))
        damaged[rng.choice([at, -1 - at])] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        try:
            for query, rows in zip(queries, expected):
                assert subject.rows(query, "t") == rows
        except errors.DataCorrupted as error:
            assert path.name in str(error)
            noticed += 1
        else:  # it hit a sketch, which no query reads
            assert path.name in str(subject.db.execute("SELECT * FROM damson.check()").fetchall())
        finally:
            path.write_bytes(sound)
    assert noticed > ROUNDS / 2


def test_links_that_break_in_a_motion(subject):
    cluster, rng = subject.cluster, random.Random(2)
    if cluster.segments == 0:
        pytest.skip("there are no Motions")
    broken = 0
    for _ in range(ROUNDS):
        statement = rng.choice(READS + WRITES[:4])
        segment = rng.choice([None, *range(cluster.segments)])
        try:
            with Fault(cluster, segment, "link", str(rng.randrange(rng.choice([3, 10])))):
                cursor = subject.db.execute(statement.format("t"))
        except psycopg.Error as error:
            assert error.sqlstate == "58M01" and "lost the interconnect" in str(error)
            broken += 1
        else:
            check_against_heap(subject, statement, cursor)
        subject.check()
    print(f"{broken} of {ROUNDS} statements lost a link")
    assert broken > ROUNDS / 4


def test_an_answer_that_comes_as_soon_as_a_request_has_left(subject):
    """libpq sends in several of its calls, and any of them may be the one that finds room."""
    if subject.cluster.segments == 0:
        pytest.skip("there are no requests")
    for refusals in range(1, 8):
        subject.db.execute("BEGIN; SET LOCAL statement_timeout = '20s'")
        subject.check()
        order = f"{subject.db.info.backend_pid} {refusals}"
        with Fault(subject.cluster, None, "send", order) as fault:
            subject.write("INSERT INTO {} VALUES (0, 0, 'late')")
            subject.db.execute("COMMIT")
            fault.wait()


def check_against_heap(subject, statement, cursor):
    expected = subject.db.execute(statement.format("heap"))
    assert cursor.statusmessage == expected.statusmessage
    assert not cursor.description or cursor.fetchall() == expected.fetchall()


def test_cancels_at_random_moments(subject):
    """A statement's first run tells how long it takes. A cancel never hits the next statement."""
    rng = random.Random(3)
    seconds = {}
    canceled = tried = 0
    while canceled < ROUNDS / 2:
        tried += 1
        assert tried < 20 * ROUNDS, "cancels have no effect"
        statement = rng.choice(READS + WRITES + ["VACUUM {}", "ANALYZE {}"])
        subject.db.execute(f"SET damson.memory_limit = '{rng.choice(['256kB', '1GB'])}'")
        canceler = threading.Timer(rng.random() * seconds.get(statement, 60), subject.db.cancel)
        start = time.monotonic()
        canceler.start()
        try:
            cursor = subject.db.execute(statement.format("t"))
            seconds[statement] = time.monotonic() - start
        except errors.QueryCanceled:
            cursor = None
            canceled += 1
        finally:
            canceler.cancel()
            canceler.join()
        if cursor:
            check_against_heap(subject, statement, cursor)
        subject.check()
    print(f"{canceled} of {tried} statements were canceled")
