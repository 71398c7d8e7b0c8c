"""Packs a crashed cluster that has something in each of today's stored formats."""

import contextlib
import lzma
import sys
import tarfile
from pathlib import Path

from jobs import Job
from probes import Fault, faulty_cluster, start

LEFT_OUT = ("*.log", "*/postmaster.*", "*/fault *", "**/pg_internal.init")
# They name this machine's paths, and `damson start` writes what it needs again.
EMPTIED = ("*/postgresql.auto.conf", "*/damson.conf")


def pause_a_rewrite(db):
    """With rows copied, and changes captured."""
    job = Job(db, "ALTER TABLE rewritten ALTER v TYPE bigint", "every step", batch_rows=500)
    for _ in job.pauses():
        if job["rows_done"] > 0:
            break
    db.execute("CALL change('rewritten')")


def checkpoint_in_new_wal_file(cluster):
    for segment in [None, *range(cluster.segments)]:
        with cluster.connect(segment=segment) as node:
            for statement in ("ALTER SYSTEM SET wal_recycle = off", "SELECT pg_reload_conf()",
                              "CHECKPOINT", "SELECT pg_switch_wal()", "CHECKPOINT"):
                node.execute(statement)


def stripe_files(cluster):
    return set(cluster.folder.glob("*/damson/*/*.stripe"))


def fill_and_crash(cluster):
    db = cluster.connect()
    db.execute((Path(__file__).parent / "contents.sql").read_text())
    pause_a_rewrite(db)
    assert Job(db, "CREATE INDEX ON indexed (id)", "write only").rest()
    checkpoint_in_new_wal_file(cluster)

    checkpointed = stripe_files(cluster)
    db.execute("INSERT INTO replayed TABLE expected.replayed")
    db.execute("TRUNCATE replayed")
    db.execute("INSERT INTO replayed TABLE expected.replayed")
    committing = Fault(cluster, None, "committing")
    start(db, "INSERT INTO decided TABLE expected.decided")
    committing.wait()
    cluster.kill_all()

    only_in_wal = stripe_files(cluster) - checkpointed
    assert only_in_wal
    for path in only_in_wal:
        path.unlink()


def pack(folder, archive):
    for pattern in LEFT_OUT:
        for path in list(folder.glob(pattern)):
            path.unlink()
    for pattern in EMPTIED:
        for path in folder.glob(pattern):
            path.write_text("")
    with lzma.open(archive, "xb", preset=8) as file, tarfile.open(fileobj=file, mode="w") as tar:
        # The nodes' catalogs are nearly alike, so like names go together.
        for path in sorted(folder.rglob("*"), key=lambda path: (path.is_file(), path.name, path)):
            member = tar.gettarinfo(path, str(path.relative_to(folder)))
            member.uid = member.gid = member.mtime = 0
            member.uname = member.gname = ""
            with path.open("rb") if path.is_file() else contextlib.nullcontext() as contents:
                tar.addfile(member, contents)


if __name__ == "__main__":
    with faulty_cluster() as crashed:
        fill_and_crash(crashed)
        pack(crashed.folder, sys.argv[1])
