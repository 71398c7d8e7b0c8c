"""Servers as a user makes them with initdb."""

import contextlib
import os
import pwd
import shutil
import subprocess
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from harness import CRASH, STATEMENT_TIMEOUT, free_ports, open_folder, scalar

PASSWORD = "not 'quite' public"
OWNER = pwd.getpwnam("postgres") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
AS_OWNER = {"user": OWNER.pw_uid, "group": OWNER.pw_gid} if os.geteuid() == 0 else {}
STAGE_SETTINGS = ["dynamic_library_path", "extension_destdir", "extension_control_path"]


def staged(cluster):
    """Where PostgreSQL's programs are, and the settings that find the staged extension."""
    with cluster.connect() as db:
        return (Path(scalar(db, "SELECT setting FROM pg_config WHERE name = 'BINDIR'")),
                dict(db.execute("SELECT name, setting FROM pg_settings WHERE name = ANY (%s)",
                                [STAGE_SETTINGS]).fetchall()))


def certify(folder, name, signer=None, addresses=()):
    """Makes a key and a certificate, and returns the settings of a server that uses them."""
    words = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
    if signer:
        words += ["-CA", f"{signer}.crt", "-CAkey", f"{signer}.key",
                  "-addext", "subjectAltName=" + ",".join(f"IP:{ip}" for ip in addresses)]
    subprocess.run(words, cwd=folder, check=True, capture_output=True)
    shutil.chown(folder / f"{name}.key", OWNER.pw_uid)
    return {"ssl": "on", "ssl_cert_file": folder / f"{name}.crt",
            "ssl_key_file": folder / f"{name}.key"}


class Server:
    def __init__(self, folder, stage, initdb, settings, primary):
        self.folder, self.programs, self.port = folder, stage[0], free_ports(1)
        os.chown(folder, OWNER.pw_uid, OWNER.pw_gid)
        if primary:
            self.run("pg_basebackup", "--no-sync", "--checkpoint=fast", "--write-recovery-conf",
                     "--dbname", primary)
        else:
            self._create(initdb)
        self.configure(**{"listen_addresses": "127.0.0.1", "unix_socket_directories": folder,
                          "shared_preload_libraries": "damson", "max_prepared_transactions": 100,
                          "port": self.port, "damson.threads": 1, **stage[1], **settings})

    def _create(self, initdb):
        (self.folder / "password").write_text(PASSWORD)
        self.run("initdb", "--no-sync", "--locale=C.UTF-8", "--encoding=UTF8",
                 "--username=postgres", "--auth=scram-sha-256", "--pwfile=password", *initdb)
        with (self.folder / "data/pg_hba.conf").open("a") as rules:
            rules.write("host all,replication all samenet scram-sha-256\n")

    def run(self, program, *arguments, check=True):
        done = subprocess.run([self.programs / program, "--pgdata=data", *arguments], text=True,
                              cwd=self.folder, capture_output=True, **AS_OWNER)
        assert not check or done.returncode == 0, done.stderr + self.log()

    def configure(self, **settings):
        with (self.folder / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def restart(self, **settings):
        self.stop()
        self.configure(**settings)
        self.port = settings.get("port", self.port)
        self.run("pg_ctl", "start", "--log=log")

    def stop(self):
        self.run("pg_ctl", "stop", check=False)

    def address(self, host="127.0.0.1", **options):
        return make_conninfo(**{"host": host, "port": self.port, "user": "postgres",
                                "password": PASSWORD, **options})

    def connect(self, dbname="postgres"):
        """Through its socket file, whichever network it is on."""
        return psycopg.connect(self.address(str(self.folder), dbname=dbname), autocommit=True,
                               prepare_threshold=None, options=STATEMENT_TIMEOUT)

    def ask(self, query, dbname="postgres"):
        with self.connect(dbname) as db:
            return scalar(db, query)

    def log(self):
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""


@contextlib.contextmanager
def running_server(stage, *initdb, primary=None, **settings):
    """With the address of a `primary`, a standby of that."""
    with open_folder() as folder:
        server = Server(folder, stage, initdb, settings, primary)
        try:
            server.restart()
            yield server
        finally:
            server.stop()
        assert not CRASH.search(server.log())
