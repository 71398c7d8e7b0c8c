"""Clusters that releases stored still open whole, and formats from the future are refused."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import psycopg
import pytest

from harness import Cluster, damson, free_ports, open_folder, scalar, text_rows
from probes import prepared, wait_until

ARCHIVES = sorted((Path(__file__).parent / "stored").glob("*.tar.xz"))
TABLES = ("wide", "changed", "copied", "rewritten", "indexed", "replayed", "decided")
STORED_MAJOR_VERSION = 15
EXTENSION_OBJECTS = """
    SELECT pg_describe_object(classid, objid, 0), CASE classid
        WHEN 'pg_proc'::regclass THEN pg_get_functiondef(objid)
        WHEN 'pg_class'::regclass THEN concat(pg_get_viewdef(objid), (
            SELECT array_agg((attname, atttypid::regtype) ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = objid)) END
    FROM pg_depend JOIN pg_extension e ON e.oid = refobjid
    WHERE extname = 'damson' AND deptype = 'e' ORDER BY 1"""


def move_to_free_ports(folder):
    layout = folder / "damson.layout"
    shift = free_ports(3) - int(re.search(r"^port (\d+)", layout.read_text(), re.MULTILINE)[1])
    for path in (layout, folder / "coordinator/damson.cluster"):
        path.write_text(re.sub(r"(?<=\bport[ =])\d+", lambda port: str(int(port[0]) + shift),
                               path.read_text()))


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def stored(request, cluster0):
    """Started from what stored/store.py packed."""
    if cluster0.major_version() != STORED_MAJOR_VERSION:
        pytest.skip("PostgreSQL opens only data of its own major version")
    with open_folder() as parent:
        folder = parent / "cluster"
        folder.mkdir(0o700)
        subprocess.run(["tar", "-xf", request.param, "-C", folder], check=True)
        move_to_free_ports(folder)
        if os.geteuid() == 0:
            for path in (folder, *folder.rglob("*")):
                shutil.chown(path, "postgres", "postgres")
        try:
            damson("start", folder)
            cluster = Cluster(folder, 2)
            yield cluster
            cluster.assert_no_new_crash()
        finally:
            damson("stop", folder, check=False)


def assert_whole(db):
    for table in TABLES:
        expected = text_rows(db, f"SELECT * FROM expected.{table} ORDER BY id")
        assert text_rows(db, f"SELECT * FROM {table} ORDER BY id") == expected, table
        for row in (expected[0], expected[-1]):
            assert text_rows(db, f"SELECT * FROM {table} WHERE id = {row[0]}") == [row], table
    assert db.execute("SELECT * FROM damson.check()").fetchall() == []


def test_there_is_a_stored_cluster():
    assert ARCHIVES


def test_a_stored_cluster_recovers_finishes_its_jobs_and_takes_writes(stored):
    with stored.connect() as db:
        wait_until(lambda: prepared(stored) == [0, 0])
        assert_whole(db)

        def have_jobs_ended():
            db.execute("SELECT damson.resume_job(id) FROM damson.ddl_jobs WHERE state = 'paused'")
            return scalar(db, "SELECT bool_and(ended_at IS NOT NULL) FROM damson.ddl_jobs")

        assert scalar(db, "SELECT count(*) FROM damson.ddl_jobs WHERE state = 'paused'") == 2
        wait_until(have_jobs_ended)
        assert text_rows(db, "SELECT DISTINCT state FROM damson.ddl_jobs") == [("done",)]
        assert text_rows(db, "SELECT pg_typeof(v) FROM rewritten LIMIT 1") == [("bigint",)]

        for table in ("changed", "copied", "rewritten"):
            with pytest.raises(psycopg.errors.UniqueViolation):
                db.execute(f"INSERT INTO {table} VALUES (3000, 0)")
        for table in TABLES:
            db.execute(f"DELETE FROM {table} WHERE id % 2 = 0")
            db.execute(f"INSERT INTO {table} SELECT * FROM expected.{table} WHERE id % 2 = 0")
            db.execute(f"VACUUM {table}")
        assert_whole(db)


def test_an_updated_extension_equals_a_new_one(stored, cluster0):
    """So a change to the extension's objects needs an update script."""
    with stored.connect() as old, cluster0.connect() as new:
        old.execute("ALTER EXTENSION damson UPDATE")
        assert text_rows(old, EXTENSION_OBJECTS) == text_rows(new, EXTENSION_OBJECTS)


@pytest.mark.parametrize("side_table", ["_stripes", "_marks"])
def test_a_row_of_a_newer_format_is_refused(db0, side_table):
    db0.execute("CREATE TABLE t USING damson AS SELECT generate_series(1, 3000) AS a")
    db0.execute("DELETE FROM t WHERE a = 1")
    with db0.transaction(force_rollback=True):
        db0.execute("SET LOCAL session_replication_role = replica")
        db0.execute(f"UPDATE damson.{side_table} SET version = 2"
                    " WHERE filenode = pg_relation_filenode('t')")
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="unknown format version 2"):
            db0.execute("SELECT sum(a) FROM t")
