"""pg_dump, pg_dumpall and pg_restore keep rows and placement, whatever the clusters' sizes."""

import os
import subprocess

import pytest

from harness import open_folder, running_cluster, scalar, text_rows, with_storage
from jobs import Job
from soak import SCHEMA, Bank

pytestmark = pytest.mark.slow

SHOP = with_storage("""
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE TABLE sale (gone int, id bigint GENERATED ALWAYS AS IDENTITY, code text, day date, m mood,
                   twice bigint GENERATED ALWAYS AS (id * 2) STORED, note text CHECK (note <> ''),
                   PRIMARY KEY (code, id)) /*by code in order of day*/;
ALTER TABLE sale DROP gone;
CREATE INDEX ON sale (day);
CREATE UNIQUE INDEX ON sale (id, code, day);
CREATE TABLE shop (id serial PRIMARY KEY, name text UNIQUE) /*replicated*/;
CREATE TABLE "Odd name" (p point, j jsonb) /*randomly*/;
CREATE TABLE event (a int, month int) PARTITION BY LIST (month) /*by a*/;
CREATE TABLE event1 PARTITION OF event FOR VALUES IN (1);
CREATE TABLE event2 PARTITION OF event DEFAULT;
CREATE INDEX ON event (a);
CREATE TABLE heap (a int);
INSERT INTO sale (code, day, m, note)
SELECT 'c' || i % 97, date '2025-01-01' + i % 365, (enum_range(NULL::mood))[i % 3], E'a\\tb' || i
FROM generate_series(1, 6000) i;
DELETE FROM sale WHERE id % 50 = 0;
UPDATE sale SET note = NULL WHERE id % 70 = 0;
INSERT INTO shop (name) VALUES ('north'), ('south');
INSERT INTO "Odd name" VALUES ('(1,2)', '{"a": 1}'), (NULL, NULL);
INSERT INTO event SELECT i, i % 3 FROM generate_series(1, 100) i;
INSERT INTO heap VALUES (1);
CREATE MATERIALIZED VIEW total /*by day*/ AS SELECT count(*), day FROM sale GROUP BY day;
CREATE UNIQUE INDEX ON total (day)""")
FACTS = [
    *(f"TABLE {name}"
      for name in ["sale", "shop", '"Odd name"', "event1", "event2", "heap", "total"]),
    "SELECT objname, regexp_replace(label, ',segments=[0-9]+', '') FROM pg_seclabels",
    "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'",
    "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = 'public'",
]


def run(program, db, *arguments, script=None):
    bindir = subprocess.check_output([os.environ.get("PG_CONFIG", "pg_config"), "--bindir"],
                                     text=True).strip()
    done = subprocess.run([f"{bindir}/{program}", "-d", db.info.dsn, *arguments], input=script,
                          env={**os.environ, "PGPASSWORD": db.info.password}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def facts(db):
    return [sorted(text_rows(db, query), key=repr) for query in FACTS]


def assert_sound(db):
    assert db.execute("SELECT * FROM damson.check()").fetchall() == []
    assert scalar(db, "SELECT bool_and(segment_count = (SELECT count(*) FROM damson.segments)) "
                  "FROM damson.tables")


def copy_plain(old, new, folder):
    run("psql", new, "-X", "-v", "ON_ERROR_STOP=1", script=run("pg_dump", old))


def copy_in_one_transaction(old, new, folder):
    run("pg_restore", new, "--single-transaction", script=run("pg_dump", old, "--format=custom"))


def copy_in_parallel(old, new, folder):
    run("pg_dump", old, "--format=directory", "--jobs=3", "--file", folder / "dump")
    run("pg_restore", new, "--exit-on-error", "--jobs=3", folder / "dump")


def copy_over_the_old(old, new, folder):
    dump = run("pg_dump", old, "--format=custom")
    run("pg_restore", new, script=dump)
    run("pg_restore", new, "--clean", "--if-exists", "--schema=public", script=dump)


@pytest.fixture(scope="module")
def clusters():
    with running_cluster(0) as alone, running_cluster(1) as one, running_cluster(2) as two:
        yield [alone, one, two]


@pytest.mark.parametrize("copy, source, target", [
    (copy_plain, 2, 0), (copy_in_one_transaction, 0, 2), (copy_in_parallel, 1, 2),
    (copy_in_parallel, 2, 0), (copy_over_the_old, 2, 1)])
def test_a_dump_keeps_rows_and_placement(clusters, copy, source, target):
    source, target = clusters[source], clusters[target]
    with source.database() as old_name, source.connect(old_name) as old, \
            target.database() as new_name, target.connect(new_name) as new, open_folder() as folder:
        old.execute(SHOP)
        copy(old, new, folder)
        assert facts(new) == facts(old)
        assert_sound(new)


def test_a_dump_of_all_databases_keeps_roles_too(private_cluster):
    source, target = private_cluster(1), private_cluster(2)
    with source.connect() as old, target.connect() as new:
        old.execute("CREATE ROLE clerk LOGIN PASSWORD 'secret'")
        old.execute("CREATE DATABASE shop OWNER clerk")
        with source.connect("shop", user="clerk", password="secret") as shop:
            shop.execute(SHOP)
            expected = facts(shop)
        # The superuser exists already, and must keep the password that the coordinator uses.
        lines = run("pg_dumpall", old).splitlines(keepends=True)
        own = (b"CREATE ROLE postgres;", b"ALTER ROLE postgres ")
        run("psql", new, "-X", "-v", "ON_ERROR_STOP=1",
            script=b"".join(line for line in lines if not line.startswith(own)))
    with target.connect("shop", user="clerk", password="secret") as shop:
        assert facts(shop) == expected
    with target.connect("shop") as shop:
        assert_sound(shop)


@pytest.mark.parametrize("copy", [copy_plain, copy_in_parallel])
def test_a_dump_under_load_shows_one_moment(private_cluster, clusters, copy):
    source, target = private_cluster(2), clusters[0]
    bank = Bank(source)
    with source.connect() as old, target.database() as name, target.connect(name) as new, \
            open_folder() as folder:
        old.execute(SCHEMA)
        with bank.serving([bank.transfer] * 3):
            bank.await_commit()
            before = set(bank.acknowledged)
            copy(old, new, folder)
        bank.cluster, bank.acknowledged = target, before
        bank.settle(new)
        bank.audit(new)
    assert bank.faults == []


@pytest.mark.parametrize("change", ["ALTER TABLE t ALTER b TYPE bigint", "CREATE INDEX ON t (b)"])
def test_a_dump_leaves_out_a_change_that_has_not_finished(clusters, change):
    def dump(db):
        lines = run("pg_dump", db).splitlines()
        return sorted(line for line in lines if b"restrict " not in line)

    with clusters[1].database() as name, clusters[1].connect(name) as db:
        db.execute("CREATE TABLE t USING damson AS SELECT 1 AS a, generate_series(1, 9) AS b")
        before = dump(db)
        with Job(db, change, "reorganization") as job:
            assert job.rest()
            assert dump(db) == before
