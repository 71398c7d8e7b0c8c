"""Each place that asks an arena for memory fails once, on a real cluster.

The statement must then end with that error and change nothing, and its session must go on to give
the right answer. tests/unit/allocation_test.c does the same to the core alone, and looks for leaks.
"""

import contextlib
import mmap
from pathlib import Path

import pytest
from psycopg import errors

from harness import Twins, text_rows
from probes import faulty_cluster
from test_random_queries import GENERATORS, compare_all

pytestmark = pytest.mark.slow

MARK_BYTES = 16 << 20
TABLE = "CREATE TABLE w (id int PRIMARY KEY, n numeric, note text, day date) /*by id*/"
STATEMENTS = [
    "INSERT INTO w SELECT -id, n * 1e40, note, day FROM w",
    "UPDATE w SET n = n + 1 WHERE id % 3 = 0",
    "UPDATE w SET id = id + 100000 WHERE id % 50 = 1",
    "DELETE FROM w USING w AS other WHERE w.id = -other.id AND other.id > 5000",
    "INSERT INTO w VALUES (7, 0, 'seven', NULL) ON CONFLICT (id) DO UPDATE SET note = 'again'",
    "CREATE INDEX ON w (note)",
    "VACUUM ANALYZE w",
    "ALTER TABLE w ALTER n TYPE numeric(60, 3)",
    "CREATE TABLE copied /*replicated*/ AS SELECT * FROM w WHERE note ~ '^a[0-9]+7$'",
    "EXPLAIN (ANALYZE, VERBOSE) SELECT day, sum(n), rank() OVER (ORDER BY day) FROM w"
    " JOIN copied USING (id, n, day) WHERE w.note LIKE 'a%' OR id IN (1, 2) GROUP BY 1 ORDER BY 2",
]


class Starved:
    """A connection that repeats each statement until no new place fails. See failing_memory.c."""

    def __init__(self, connection, marks):
        self._connection, self._marks = connection, marks

    def __getattr__(self, name):
        return getattr(self._connection, name)

    def persist(self, work):
        while True:
            self._marks[0] = 1
            try:
                return work()
            except errors.OutOfMemory:
                if self._marks[0]:
                    raise
            finally:
                self._marks[0] = 0

    def execute(self, statement):
        return self.persist(lambda: self._connection.execute(statement))


@pytest.fixture(scope="module")
def starved_cluster():
    with faulty_cluster() as cluster:
        path = cluster.folder.parent / "marks"
        path.write_bytes(bytes(MARK_BYTES))
        path.chmod(0o666)
        for node in cluster.nodes():
            (Path(node["data_dir"]) / "fault memory").symlink_to(path)
        cluster.stop()
        cluster.start()
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as marks:
            yield cluster, marks


@pytest.fixture
def twins(starved_cluster):
    cluster, marks = starved_cluster
    failed_before = marks[:].count(1)
    with contextlib.ExitStack() as stack:
        db, heap = (stack.enter_context(contextlib.closing(cluster.connect(
            stack.enter_context(cluster.database())))) for _ in range(2))
        yield Twins(Starved(db, marks), heap)
        assert text_rows(db, "SELECT * FROM damson.check()") == []
    cluster.assert_no_new_crash()
    print(f"{marks[:].count(1)} places have failed")
    assert marks[:].count(1) > failed_before


def test_writes(twins):
    def load(db):
        with db.cursor().copy("COPY w FROM STDIN (FORMAT csv)") as copy:
            copy.write("".join(f'{n},{n}e-2,"a{n}",2020-1-{1 + n % 9}\n' for n in range(1, 9000)))

    twins.execute(TABLE)
    load(twins.heap)
    twins.db.persist(lambda: load(twins.db))
    for statement in STATEMENTS:
        twins.execute(statement)
        twins.check("SELECT count(*), sum(id), sum(n), sum(hashtext(note)), max(day) FROM w")


@pytest.mark.parametrize("kind", GENERATORS)
def test_generated_queries(twins, kind):
    _, _, differences = compare_all(twins, kind(1), 1)
    assert not differences, differences
