"""A cluster whose every node is two servers under Patroni, made from the sample configuration."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from harness import CRASH, STATEMENT_TIMEOUT, damson, free_ports, kill_server, open_folder
from servers import AS_OWNER, OWNER, certify

ROOT = Path(__file__).parents[1]
HOST = "127.0.0.1"
PASSWORD = secrets.token_hex(16)
PATIENCE_SECONDS = 240


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.2)


def launch(folder, name, *command):
    """In a process group of its own, and without the variables that would configure it."""
    with open(folder / f"{name}.log", "a") as log:
        return subprocess.Popen(
            command, cwd=folder, stdout=log, stderr=log, start_new_session=True, **AS_OWNER,
            env={"HOME": folder, "PATH": os.environ["PATH"],
                 "LD_PRELOAD": os.environ.get("LD_PRELOAD", "")})


class Server:
    """One Patroni and its PostgreSQL."""

    def __init__(self, folder, scope, name, etcd_port, programs):
        import yaml  # once it is installed

        self.folder, self.name, self.process = folder, name, None
        self.port = free_ports(2)
        sample = (ROOT / "packaging/patroni.yml").read_text()
        config = yaml.safe_load(sample.replace("/etc/damson", str(folder))
                                .replace("password: CHANGE", f"password: '{PASSWORD}'"))
        config.update(scope=scope, name=name, watchdog={"mode": "off"})
        config["etcd3"]["hosts"] = [f"{HOST}:{etcd_port}"]
        for section, port in [("postgresql", self.port), ("restapi", self.port + 1)]:
            config[section].update(listen=f"{HOST}:{port}", connect_address=f"{HOST}:{port}")
        config["postgresql"]["parameters"]["unix_socket_directories"] = str(folder)
        config["postgresql"].update(data_dir=str(folder / name), bin_dir=str(programs),
                                    pgpass=str(folder / f"{name}.pgpass"),
                                    custom_conf=str(folder / "stage.conf"))
        (folder / f"{name}.yml").write_text(yaml.safe_dump(config))

    def start(self):
        self.process = launch(self.folder, self.name, "patroni", f"{self.name}.yml")

    def passes(self, check):
        assert self.process is None or self.process.poll() is None, f"{self.name} has exited"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{HOST}:{self.port + 1}/{check}", timeout=5) as answer:
                return json.load(answer)["state"] == "running"
        except OSError:
            return False

    def kill(self):
        """As if its host were lost: Patroni cannot give up its lease."""
        if self.process is None:
            return
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process = None
        data = self.folder / self.name
        with contextlib.suppress(OSError, ValueError):
            postmaster = int((data / "postmaster.pid").read_text().partition("\n")[0])
            if data.samefile(f"/proc/{postmaster}/cwd"):  # the file may be a killed server's
                kill_server(postmaster)


class PatroniCluster:
    """Enough of harness.Cluster for a Bank. A `segment` of None is the coordinator."""

    def __init__(self, folder, stack, stage, segments):
        self.folder, self.segments, self.pairs = folder, segments, {}
        programs, settings = stage
        # Patroni drops the settings that it does not know, such as Debian's.
        (folder / "stage.conf").write_text(
            "".join(f"{name} = '{value}'\n" for name, value in settings.items()))
        certify(folder, "ca")
        certify(folder, "server", "ca", [HOST])
        etcd_port = self._start_etcd(stack)
        for segment in [None, *range(segments)]:
            scope = "coordinator" if segment is None else f"segment{segment}"
            self.pairs[segment] = []
            for letter in "ab":
                server = Server(folder, scope, scope + letter, etcd_port, programs)
                self.pairs[segment].append(server)
                stack.callback(server.kill)
                server.start()
        for segment in self.pairs:
            self.await_standby(segment)
        damson("expand", self.url(), *map(self.url, range(segments)))

    def _start_etcd(self, stack):
        port = free_ports(2)
        client, peer = f"http://{HOST}:{port}", f"http://{HOST}:{port + 1}"
        etcd = launch(self.folder, "etcd", "etcd", "--name=etcd", "--data-dir=etcd",
                      f"--listen-client-urls={client}", f"--advertise-client-urls={client}",
                      f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}",
                      f"--initial-cluster=etcd={peer}")
        stack.callback(etcd.wait)
        stack.callback(etcd.kill)
        return port

    def await_standby(self, segment):
        wait_for(lambda: any(server.passes("synchronous") for server in self.pairs[segment]),
                 "a synchronous standby")

    def primary(self, segment):
        return next(server for server in self.pairs[segment] if server.passes("primary"))

    def url(self, segment=None):
        hosts = ",".join(f"{HOST}:{server.port}" for server in self.pairs[segment])
        return (f"postgresql://postgres:{PASSWORD}@{hosts}/postgres?target_session_attrs=primary"
                f"&sslmode=verify-full&sslrootcert={self.folder}/ca.crt")

    def connect(self, dbname="postgres", segment=None, **options):
        return psycopg.connect(make_conninfo(self.url(segment), dbname=dbname), autocommit=True,
                               prepare_threshold=None, options=STATEMENT_TIMEOUT, **options)


@contextlib.contextmanager
def patroni_cluster(stage, segments):
    subprocess.run([ROOT / "scripts/install-packages", "failover"], check=True)
    with open_folder() as folder:
        os.chown(folder, OWNER.pw_uid, OWNER.pw_gid)
        try:
            with contextlib.ExitStack() as stack:
                yield PatroniCluster(folder, stack, stage, segments)
        finally:
            logs = {path.name: path.read_text(errors="replace") for path in folder.glob("*.log")}
            for name, log in sorted(logs.items()):  # pytest shows these after a failure
                print(name, *log.splitlines()[-40:], sep="\n", file=sys.stderr)
        assert not any(map(CRASH.search, logs.values()))
