"""For the tests of distributed transactions: looks at the segments, and gets in a commit's way."""

import concurrent.futures
import contextlib
import os
import shutil
import signal
import time
from pathlib import Path

import psycopg

from harness import running_cluster, scalar

PREPARED_SLOTS = 6
FAULTY_SETTINGS = {
    "fsync": "off",  # kill -9 loses nothing that was written, and a restart is much quicker
    "max_prepared_transactions": PREPARED_SLOTS,
    "deadlock_timeout": "200ms",
}


def on_segments(cluster, query, parameters=None, dbname="postgres"):
    values = []
    for segment in range(cluster.segments):
        with cluster.connect(dbname, segment) as node:
            values.append(scalar(node, query, parameters))
    return values


def prepared(cluster):
    return on_segments(cluster, "SELECT count(*) FROM pg_prepared_xacts")


def gang_pid(cluster, db, segment):
    with cluster.connect(segment=segment) as node:
        return scalar(node, "SELECT pid FROM pg_stat_activity WHERE application_name = %s",
                      [f"damson gang of {db.info.backend_pid}"])


def cut_gang(cluster, db, segment):
    """Ends a session's connection to one segment."""
    with cluster.connect(segment=segment) as node:
        node.execute("SELECT pg_terminate_backend(%s, 60000)", [gang_pid(cluster, db, segment)])


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)


@contextlib.contextmanager
def stopped(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def start(db, statement):
    """A future for the statement's cursor, or for its error."""

    def run():
        try:
            return db.execute(statement)
        except psycopg.Error as error:
            return error

    pool = concurrent.futures.ThreadPoolExecutor(1)
    future = pool.submit(run)
    pool.shutdown(wait=False)
    return future


class Fault:
    """Arms a fault point of tests/faults/fault_point.c, on the coordinator if `segment` is None."""

    def __init__(self, cluster, segment, state, action="pause"):
        folder = Path(cluster.node(segment)["data_dir"])
        self._armed, self._reached = folder / f"fault {state}", folder / "fault reached"
        draft = folder / "fault draft"
        draft.write_text(action)
        draft.chmod(0o644)
        draft.rename(self._armed)

    def wait(self):
        wait_until(self._reached.exists)

    def release(self):
        self._armed.unlink(missing_ok=True)
        self._reached.unlink(missing_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.release()


@contextlib.contextmanager
def faulty_cluster():
    """Two segments that run the library with fault points, whose commit map is also tiny."""
    with running_cluster(2) as cluster:
        shutil.copy(os.environ["DAMSON_FAULTS"], cluster.folder.parent)
        (cluster.folder.parent / "damson.so").chmod(0o755)
        settings = {**FAULTY_SETTINGS, "dynamic_library_path": f"{cluster.folder.parent}:$libdir"}
        cluster.stop()
        for node in cluster.nodes():
            with open(Path(node["data_dir"]) / "postgresql.auto.conf", "a") as file:
                file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        cluster.start()
        yield cluster


class Accounts:
    """A table with a row on each of a cluster's segments, and the sessions that a test opens."""

    def __init__(self, cluster, stack):
        self.cluster, self._stack = cluster, stack
        db = self.connect()
        db.execute("DROP TABLE IF EXISTS account;"
                   "CREATE TABLE account (id int PRIMARY KEY, balance int) USING damson;"
                   "INSERT INTO account SELECT generate_series(1, 20), 0")
        self.ids = on_segments(cluster, "SELECT array_agg(id ORDER BY id) FROM account")

    def connect(self):
        return self._stack.enter_context(contextlib.closing(self.cluster.connect()))

    def add(self, *segments, nth=0):
        """Statements that add 1 to an account on each of these segments."""
        return ";".join(f"UPDATE account SET balance = balance + 1 "
                        f"WHERE id = {self.ids[segment][nth]}" for segment in segments)

    def read(self, segment):
        return f"SELECT balance FROM account WHERE id = {self.ids[segment][0]}"

    def balances(self, db):
        """Of each segment's first account, from one scan that must see every row once."""
        rows = db.execute("SELECT id, balance FROM account").fetchall()
        assert sorted(row[0] for row in rows) == list(range(1, 21))
        return [dict(rows)[ids[0]] for ids in self.ids]

    def await_lock_wait(self, db, segment=None):
        with self.cluster.connect(segment=segment) as node:
            pid = db.info.backend_pid
            wait_until(lambda: scalar(
                node, "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' "
                "AND (pid = %s OR application_name = %s)", [pid, f"damson gang of {pid}"]))
