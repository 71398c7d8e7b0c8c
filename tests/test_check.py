"""damson.check(), on clusters that are sound and on ones that a test has damaged."""

import contextlib
import shutil

import pytest
from psycopg import errors

from harness import scalar

SCHEMA = """
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN small AS int CHECK (VALUE < 100000);
CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql RETURN 2 * $1;
CREATE TABLE sale (id small, note text, feeling mood) USING damson;
CREATE INDEX ON sale (note);
CREATE TABLE shop (id int, feeling mood, tags text[])
    USING damson WITH (distribution = 'replicated');
CREATE TABLE plain (id serial PRIMARY KEY, body text);
CREATE VIEW recent AS TABLE sale;
CREATE TEMP TABLE scratch (a int PRIMARY KEY) USING damson;
GRANT SELECT ON sale TO pg_monitor;
INSERT INTO sale SELECT i, i::text, 'sad' FROM generate_series(1, 6000) i;
INSERT INTO shop SELECT i, 'glad', ARRAY[i::text] FROM generate_series(1, 1500) i;
INSERT INTO shop VALUES (0, NULL, NULL);
DELETE FROM sale WHERE id % 7 = 0"""


@contextlib.contextmanager
def filled_database(cluster):
    with cluster.database() as name, cluster.connect(name) as db:
        db.execute(SCHEMA)
        assert problems(db) == []
        yield db


def problems(db):
    return db.execute("SELECT segment_id, problem, object FROM damson.check()").fetchall()


def behind_the_coordinator(cluster, db, segment):
    """A session that a segment takes for the coordinator's, and lets change its catalog."""
    return cluster.connect(db.info.dbname, segment, options="-c damson.gang_connection=on")


@pytest.mark.parametrize("part", ["chunk", "sketch"])
def test_a_damaged_or_missing_stripe(cluster, part):
    with filled_database(cluster) as db:
        segment = 2 if cluster.segments else None
        with cluster.connect(db.info.dbname, segment) as node:
            oid = scalar(node, "SELECT oid FROM pg_database WHERE datname = current_database()")
        folder = cluster.data_dirs()[-1] / "damson" / str(oid)
        sale, shop = sorted(folder.iterdir())
        data = bytearray(sale.read_bytes())
        data[len(data) // 3 if part == "chunk" else -1000] ^= 1
        sale.write_bytes(data)
        shop.unlink()
        assert problems(db) == [(segment, "damaged stripe", "table public.sale"),
                                (segment, "damaged stripe", "table public.shop")]
        db.execute("SET ROLE pg_monitor")
        with pytest.raises(errors.InsufficientPrivilege):
            problems(db)


def test_catalogs_that_differ(cluster3):
    with filled_database(cluster3) as db, behind_the_coordinator(cluster3, db, 1) as node:
        node.execute("""SET search_path = public; ALTER TYPE mood ADD VALUE 'odd';
            CREATE OR REPLACE FUNCTION twice(int) RETURNS int LANGUAGE sql RETURN 3 * $1;
            REVOKE SELECT ON sale FROM pg_monitor; DROP INDEX sale_note_idx; CREATE SCHEMA extra;
            ALTER TABLE plain ALTER body SET NOT NULL""")
        not_null = ["table constraint plain_body_not_null on public.plain"]
        assert problems(db) == [(1, "catalog differs", name) for name in [
            "function public.twice(integer)", "index public.sale_note_idx", "schema extra",
            "table column public.plain.body", *(not_null if cluster3.major_version() >= 18 else []),
            "table public.sale", "type public.mood"]]


def test_copies_that_differ(cluster3):
    """Swapping two tables' names on one segment gives each the other's rows there."""
    with filled_database(cluster3) as db, behind_the_coordinator(cluster3, db, 0) as node:
        db.execute("""CREATE TABLE shop2 (LIKE shop) USING damson
                WITH (distribution = 'replicated');
            INSERT INTO shop2 SELECT id, nullif(feeling, CASE id WHEN 9 THEN feeling END), tags
                FROM shop""")
        node.execute("""SET search_path = public; ALTER TABLE shop RENAME TO other;
            ALTER TABLE shop2 RENAME TO shop; ALTER TABLE other RENAME TO shop2""")
        assert problems(db) == [(0, "replica differs", "table public.shop"),
                                (0, "replica differs", "table public.shop2")]


def test_segments_that_have_changed_places(private_cluster):
    cluster = private_cluster(2)
    with cluster.connect() as db:
        db.execute(SCHEMA)
    cluster.stop()
    first, second = cluster.data_dirs()
    for name in ("damson.cluster", "damson.conf"):
        texts = [(folder / name).read_text() for folder in (first, second)]
        (first / name).write_text(texts[1])
        (second / name).write_text(texts[0])
    for source, target in [(first, first.with_name("aside")), (second, first),
                           (first.with_name("aside"), second)]:
        shutil.move(source, target)
    cluster.start()
    with cluster.connect() as db:
        assert problems(db) == [(segment, "misplaced rows", "table public.sale")
                                for segment in (0, 1)]
