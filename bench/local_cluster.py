"""A cluster on this machine, through the damson command that $DAMSON names."""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import psycopg

from bench.tpch import Connection

# On disk, unlike /tmp on some systems, and open to the servers' user, unlike many checkouts.
SCRATCH = Path(os.environ.get("TMPDIR", "/var/tmp"))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="damson-", dir=SCRATCH) as name:
        os.chmod(name, 0o755)
        yield Path(name).resolve()


class LocalCluster:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def command(self, name: str, *arguments: str) -> list[str]:
        return [os.environ["DAMSON"], name, str(self.folder), *arguments]

    def run(self, name: str, *arguments: str) -> str:
        command = self.command(name, *arguments)
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def connect(self) -> Connection:
        return psycopg.connect(self.run("url").strip(), autocommit=True, prepare_threshold=None)

    @contextlib.contextmanager
    def running(self, segments: int) -> Iterator["LocalCluster"]:
        try:
            self.run("start", "--segments", str(segments))
            yield self
        finally:
            subprocess.run(self.command("stop"), capture_output=True)
