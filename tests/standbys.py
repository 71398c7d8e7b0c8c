"""Plain streaming standbys of a cluster's nodes, which a test stops and promotes itself."""

import contextlib
import os
import re
import subprocess
from pathlib import Path

from psycopg.conninfo import make_conninfo

from harness import free_ports, open_folder, scalar
from probes import wait_until


class Standby:
    """Of the coordinator if `segment` is None."""

    def __init__(self, cluster, segment, parent):
        self.cluster, self.segment = cluster, segment
        self.primary = cluster.node(segment)
        self.folder, self.port = parent / "standby", free_ports(1)
        self.url = make_conninfo(self.primary["url"], port=self.port)
        self._owner = os.stat(self.primary["data_dir"]).st_uid
        os.chown(parent, self._owner, -1)
        with cluster.connect(segment=segment) as db:
            self._programs = Path(scalar(db, "SELECT setting FROM pg_config WHERE name = 'BINDIR'"))
        self.run("pg_basebackup", "-D", self.folder, "-d", self.primary["url"], "-R",
                 "--checkpoint=fast", "--no-sync")

    def run(self, program, *arguments, check=True):
        done = subprocess.run([self._programs / program, *arguments], user=self._owner, cwd="/",
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert not check or done.returncode == 0, done.stdout
        return done.stdout

    def start(self):
        self.run("pg_ctl", "start", "-D", self.folder, "-l", self.folder.parent / "log",
                 "-o", f"-p {self.port} -c wal_retrieve_retry_interval=200")

    def stop(self):
        self.run("pg_ctl", "stop", "-D", self.folder, "-m", "immediate", check=False)

    def promote(self):
        self.run("pg_ctl", "promote", "-D", self.folder)

    def connect(self, dbname="postgres"):
        return self.cluster.connect(dbname, port=self.port)

    def catch_up(self):
        with self.cluster.connect(segment=self.segment) as primary, self.connect() as db:
            end = scalar(primary, "SELECT pg_current_wal_flush_lsn()")
            wait_until(lambda: scalar(db, f"SELECT pg_last_wal_replay_lsn() >= '{end}'"))

    def make_synchronous(self):
        with self.cluster.connect(segment=self.segment) as primary:
            primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            primary.execute("SELECT pg_reload_conf()")
            wait_until(lambda: scalar(primary, "SELECT count(*) FROM pg_stat_replication"
                                               " WHERE sync_state = 'sync'"))
            primary.execute("CHECKPOINT")  # the checkpointer passes the setting on

    def make_known(self):
        """Lists a segment's standby before its primary, and restarts the coordinator."""
        path = Path(self.cluster.node()["data_dir"]) / "damson.cluster"
        self.cluster.kill()
        path.write_text(re.sub(
            rf"(?m)^(segment {self.segment} .*)host=(\S+) port=(\d+)",
            rf"\1host=\2,\2 port={self.port},\3 target_session_attrs=primary", path.read_text()))
        self.cluster.start()

    def await_waiter(self):
        """The pid of a process on the primary that waits for this standby."""
        query = "SELECT min(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        with self.cluster.connect(segment=self.segment) as primary:
            wait_until(lambda: scalar(primary, query))
            return scalar(primary, query)

    def take_over(self):
        """Kills the primary, and promotes this one, which is stopped, with what it has."""
        self.cluster.kill(self.segment)
        self.start()
        self.promote()


@contextlib.contextmanager
def running_standby(cluster, segment=None):
    with open_folder() as parent:
        standby = Standby(cluster, segment, parent)
        try:
            standby.start()
            yield standby
        finally:
            standby.stop()
