"""Real clusters for the tests, and heap tables as the oracle for Damson's."""

import contextlib
import itertools
import json
import os
import random
import re
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg
from psycopg import sql
from psycopg.conninfo import make_conninfo

STORAGE_MARKER = re.compile(r"/\*(by [^*]+|replicated|randomly)\*/")
CRASH = re.compile(r"^.*(?:was terminated by signal (?!9\b)|PANIC:|TRAP:).*", re.MULTILINE)
COMMAND_TIMEOUT_SECONDS = 180
# Turns a hang into a failure.
STATEMENT_TIMEOUT = "-c statement_timeout=120s"

_serial = itertools.count()
_port_claims = []


def damson(*arguments, check=True, **options):
    """Runs the staged damson command; `options` go to subprocess.run."""
    if "DAMSON" not in os.environ:
        raise RuntimeError("DAMSON must name the staged command: use `make test-sql`")
    options.setdefault("cwd", "/")
    options.setdefault("input", "")
    options.setdefault("stderr", subprocess.PIPE)
    done = subprocess.run(
        [os.environ["DAMSON"], *map(str, arguments)],
        stdout=subprocess.PIPE, text=True, timeout=COMMAND_TIMEOUT_SECONDS, **options)
    assert not check or done.returncode == 0, done.stderr or done.stdout
    return done


def postgres_program(name):
    """The one of the version under test, which the PATH may not lead to."""
    pg_config = os.environ.get("PG_CONFIG", "pg_config")
    return Path(subprocess.check_output([pg_config, "--bindir"], text=True).strip()) / name


def free_ports(count):
    """The first of `count` consecutive free ports, below the range that clients draw from.

    Servers bind them late, and stop for a while, so a claim keeps other tests' processes off them.
    """
    for first in random.SystemRandom().sample(range(10000, 30000, 16), 100):
        with contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            claim = stack.enter_context(socket.socket(socket.AF_UNIX))
            claim.bind(f"\0damson-test-ports-{first}")
            for port in range(first, first + count):
                stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
            _port_claims.append(claim.dup())
            return first
    raise RuntimeError("no free ports")


@contextlib.contextmanager
def open_folder():
    """A temporary folder that the servers' user can enter, unlike pytest's tmp_path."""
    with tempfile.TemporaryDirectory(prefix="damson-test-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def kill_server(postmaster):
    """kill -9 of a postmaster and all its children."""
    os.kill(postmaster, signal.SIGSTOP)
    children = subprocess.run(["pgrep", "-P", str(postmaster)], capture_output=True).stdout
    for pid in [*map(int, children.split()), postmaster]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class Cluster:
    """Methods that take `segment` mean the coordinator when it is None."""

    def __init__(self, folder, segments):
        self.folder = folder
        self.segments = segments
        self._urls = [node["url"] for node in self.nodes()]
        self.crashes_seen = 0

    def nodes(self):
        return json.loads(damson("status", self.folder, "--json").stdout)["nodes"]

    def node(self, segment=None):
        return self.nodes()[0 if segment is None else segment + 1]

    def major_version(self):
        return int((Path(self.node()["data_dir"]) / "PG_VERSION").read_text())

    def data_dirs(self):
        """Of the nodes that hold rows."""
        return [Path(node["data_dir"]) for node in self.nodes()[1 if self.segments else 0:]]

    def start(self):
        """Starts whatever is down."""
        damson("start", self.folder)

    def stop(self):
        damson("stop", self.folder)

    def kill(self, segment=None):
        kill_server(self.node(segment)["pid"])

    def kill_all(self):
        for segment in [None, *range(self.segments)]:
            self.kill(segment)

    def connect(self, dbname="postgres", segment=None, **options):
        """An autocommit connection; `options` are libpq's or psycopg's."""
        url = self._urls[0 if segment is None else segment + 1]
        options = {"autocommit": True, "prepare_threshold": None, **options}
        options["options"] = f"{STATEMENT_TIMEOUT} {options.get('options', '')}"
        return psycopg.connect(make_conninfo(url, dbname=dbname), **options)

    @contextlib.contextmanager
    def database(self):
        """The name of a fresh database, which is dropped afterwards."""
        name = f"test_{next(_serial)}"
        with self.connect() as admin:
            admin.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        try:
            yield name
        finally:
            self.start()
            with self.connect() as admin:
                admin.execute(sql.SQL("DROP DATABASE {} (FORCE)").format(sql.Identifier(name)))

    def log(self):
        return "".join(path.read_text(errors="replace") for path in self.folder.glob("*.log"))

    def assert_no_new_crash(self):
        crashes = CRASH.findall(self.log())
        seen, self.crashes_seen = self.crashes_seen, len(crashes)
        assert len(crashes) == seen, "a server crashed:\n" + "\n".join(crashes)


@contextlib.contextmanager
def running_cluster(segments):
    with open_folder() as parent:
        folder = parent / "cluster"
        try:
            damson("start", folder, "--segments", segments, "--port", free_ports(segments + 1))
            yield Cluster(folder, segments)
        finally:
            damson("stop", folder, check=False)


def connect_like(db, **options):
    """Another session in the same database and schema as `db`. The caller closes it."""
    options = {"autocommit": True, "prepare_threshold": None, **options}
    return psycopg.connect(make_conninfo(db.info.dsn, password=db.info.password), **options)


def with_storage(text):
    """Replaces /*by a, b*/, /*replicated*/ and /*randomly*/ with Damson's storage clauses."""

    def clause(match):
        marker = match[1]
        if marker.startswith("by "):
            key, _, order = marker[3:].partition(" in order of ")
            sorting = f", order_by = '{order}'" if order else ""
            return f" USING damson WITH (distributed_by = '{key}'{sorting})"
        kind = "random" if marker == "randomly" else marker
        return f" USING damson WITH (distribution = '{kind}')"

    return STORAGE_MARKER.sub(clause, text)


def text_rows(db, query):
    """The rows as the server prints them: tuples of str, with None for NULL."""
    return result_rows(db.execute(query))


def result_rows(cursor):
    result = cursor.pgresult
    cells = ([result.get_value(row, column) for column in range(result.nfields)]
             for row in range(result.ntuples))
    return [tuple(None if cell is None else cell.decode() for cell in row) for row in cells]


def scalar(db, query, parameters=None):
    return db.execute(query, parameters).fetchone()[0]


class Twins:
    """Runs each statement on Damson tables (`db`) and on heap tables of the same names (`heap`).

        twins.execute("CREATE TABLE t (a int, b text) /*by a*/")
        twins.execute("INSERT INTO t SELECT i, i::text FROM generate_series(1, 100) i")
        twins.check("SELECT b, sum(a) FROM t GROUP BY b")
    """

    def __init__(self, db, heap):
        self.db = db
        self.heap = heap

    def execute(self, statement):
        """Both must succeed, with the same command tag."""
        expected = self.heap.execute(statement).statusmessage
        assert self.db.execute(with_storage(statement)).statusmessage == expected

    def copy(self, statement, data):
        """Feeds the same text or bytes to COPY ... FROM STDIN on both."""
        for connection in (self.heap, self.db):
            with connection.cursor().copy(statement) as copy:
                copy.write(data)

    def check(self, query, ordered=False):
        """Both must print the same rows, which are returned; in the same order, if `ordered`."""
        expected, actual = text_rows(self.heap, query), text_rows(self.db, query)
        if not ordered:
            expected, actual = sorted(expected, key=repr), sorted(actual, key=repr)
        assert actual == expected, query
        return actual

    def check_error(self, statement):
        """Both must fail with the same message and SQLSTATE, which is returned."""
        expected = _failure(self.heap, statement)
        assert _failure(self.db, with_storage(statement)) == expected, statement
        return expected[0]


def _failure(db, statement):
    try:
        db.execute(statement)
    except psycopg.Error as error:
        return error.sqlstate, error.diag.message_primary
    raise AssertionError(f"no error from: {statement}")
