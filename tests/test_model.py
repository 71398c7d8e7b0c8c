"""Random writes, savepoints, seals, compactions and restarts on a Damson table and a heap twin.

DAMSON_MODEL_SEED and DAMSON_MODEL_STEPS choose other and longer runs. A failure prints its steps.
"""

import contextlib
import os
import random

import psycopg
import pytest

from harness import Twins, connect_like, running_cluster, scalar, text_rows

SEED = int(os.environ.get("DAMSON_MODEL_SEED", 1))
STEPS = int(os.environ.get("DAMSON_MODEL_STEPS", 70))
RESTART_STEPS = 100
MOST_ROWS = 8000
COLUMNS = "k int, v int CHECK (v < 1000000), s text"
# The columns, Damson's options, and whether `id` is a key.
LAYOUTS = {
    "keyed": (f"id int PRIMARY KEY, {COLUMNS}", "distributed_by = 'id'", True),
    "sorted": (f"id int, {COLUMNS}", "distributed_by = 'k', order_by = 'v'", False),
    "replicated": (f"id int PRIMARY KEY, {COLUMNS}", "distribution = 'replicated'", True),
    "random": (f"id int, {COLUMNS}", "distribution = 'random'", False),
}
DIGEST = "SELECT count(*), sum(id), sum(k), sum(v), count(s), sum(length(s)) FROM t"


def outcome(db, statement):
    try:
        result = db.execute(statement)
    except psycopg.Error as error:
        assert error.sqlstate, error
        return error.sqlstate, error.diag.message_primary
    return result.statusmessage, sorted(result.fetchall(), key=repr) if result.description else None


class Model:
    def __init__(self, cluster, heap, layout, seed):
        self.cluster, self.heap = cluster, heap
        self.random = random.Random(seed)
        self.db = cluster.connect()
        self.history = []
        self.savepoints = None  # their count, inside a transaction
        self.readers = None  # twins that hold an old snapshot
        self.next_id = 1
        columns, options, self.keyed = LAYOUTS[layout]
        self.db.execute("DROP TABLE IF EXISTS t")
        self.db.execute(f"CREATE TABLE t ({columns}) USING damson WITH ({options})")
        self.heap.execute(f"CREATE TABLE t ({columns})")
        if layout != "sorted":
            self.run("CREATE INDEX ON t (v)")

    def run(self, statement):
        self.history.append(statement)
        expected = outcome(self.heap, statement)
        assert outcome(self.db, statement) == expected
        if self.heap.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
            self.roll_back()

    def new_ids(self, count):
        self.next_id += count
        return self.next_id - count, self.next_id - 1

    def some_id(self):
        ids = self.heap.execute("SELECT id FROM t WHERE id >= %s ORDER BY id LIMIT 1",
                                [self.random.randrange(self.next_id)]).fetchone()
        return ids[0] if ids else 0

    def condition(self):
        first, divisor = self.some_id(), self.random.choice([2, 7, 30, 400])
        return self.random.choice([
            f"id = {first}", f"id = {first}", f"id IN ({first}, {first + 1}, {self.some_id()})",
            f"id BETWEEN {first} AND {first + self.random.choice([5, 300, 3000])}",
            f"id % {divisor} = {self.random.randrange(divisor)}",
            f"v = {self.random.randrange(1000)}", f"k = {self.random.randrange(50)}",
            f"id IN (SELECT v + {first} FROM t WHERE id % 400 = 0)"])

    def rows(self, first, last):
        """A few of the texts are long enough to be toasted while they are hot."""
        return (f"SELECT i, nullif(i % 50, 13), i * {self.random.randrange(1, 99)} % 1000, CASE "
                "WHEN i % 997 = 0 THEN (SELECT string_agg(md5((i + j)::text), '') "
                "FROM generate_series(1, 200) j) WHEN i % 9 > 0 THEN 's' || i % 77 END "
                f"FROM generate_series({first}, {last}) i")

    def returning(self):
        return self.random.choice(["", "", " RETURNING id, k, v, s"])

    def insert(self):
        crowded = scalar(self.heap, "SELECT count(*) FROM t") > MOST_ROWS
        count = self.random.choice([1, 1, 20, 500] + [4000] * (0 if crowded else 2))
        self.run(f"INSERT INTO t (id, k, v, s) {self.rows(*self.new_ids(count))}")

    def insert_from_itself(self):
        first, (start, _) = self.some_id(), self.new_ids(4000)
        self.run(f"INSERT INTO t (id, k, v, s) SELECT id + {start - first}, k, v, s FROM t "
                 f"WHERE id BETWEEN {first} AND {first + self.random.choice([3, 3999])}")

    def update(self):
        change = self.random.choice(["v = (v + 1) % 1000", "s = left(s, 20) || 'u'", "s = NULL",
                                     "k = (k + 7) % 50", "v = id % 1000, k = v % 50"])
        self.run(f"UPDATE t SET {change} WHERE {self.condition()}{self.returning()}")

    def update_ids(self):
        first, count = self.some_id(), self.random.choice([1, 40, 4000])
        self.run(f"UPDATE t SET id = id + {self.new_ids(count)[0] - first} "
                 f"WHERE id BETWEEN {first} AND {first + count - 1}")

    def delete(self):
        self.run(f"DELETE FROM t WHERE {self.condition()}{self.returning()}")

    def merge(self):
        first = self.some_id()
        last = min(first + self.random.choice([0, 30]), self.next_id - 1)
        if self.keyed and self.random.random() < 0.5:
            self.run(f"INSERT INTO t (id, k, v, s) {self.rows(first, last)} "
                     "ON CONFLICT (id) DO UPDATE SET v = (t.v + excluded.v) % 1000")
            return
        self.run(f"MERGE INTO t USING ({self.rows(first, last)}) n (id, k, v, s) ON t.id = n.id "
                 "WHEN MATCHED AND n.v % 3 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = n.v "
                 "WHEN NOT MATCHED THEN INSERT (id, k, v, s) VALUES (n.id, n.k, n.v, n.s)")

    def fail(self):
        first = self.some_id()
        if self.keyed and self.random.random() < 0.5:
            self.run(f"INSERT INTO t (id, k, v, s) {self.rows(*self.new_ids(3500))} "
                     f"UNION ALL SELECT {first}, 0, 0, ''")
        else:
            self.run(f"UPDATE t SET v = CASE WHEN id = {first} THEN 1000000 ELSE 0 END "
                     f"WHERE id BETWEEN {first - 2000} AND {first + 2000}")

    def look_up(self):
        lock = self.random.choice(["", "", " FOR UPDATE", " FOR SHARE"])
        where = self.random.choice([f"id = {self.some_id()}", f"v = {self.random.randrange(1000)}"])
        self.run(f"SELECT * FROM t WHERE {where}{lock}")

    def begin(self):
        self.savepoints = 0 if self.savepoints is None else self.savepoints + 1
        self.run(f"SAVEPOINT s{self.savepoints}" if self.savepoints else "BEGIN")

    def commit(self):
        if self.savepoints is not None:
            level = self.random.randint(0, self.savepoints)
            self.savepoints = level - 1 if level else None
            self.run(f"RELEASE s{level}" if level else "COMMIT")

    def roll_back(self):
        if self.savepoints is not None:
            self.savepoints = self.random.randint(0, self.savepoints) or None
            self.run(f"ROLLBACK TO s{self.savepoints}" if self.savepoints else "ROLLBACK")

    def vacuum(self):
        """From another session, so that it also meets open transactions."""
        statement = self.random.choice(["", ", ANALYZE", ", FREEZE", ", INDEX_CLEANUP off"])
        self.history.append(f"-- elsewhere: VACUUM (SKIP_LOCKED{statement}) t")
        with contextlib.closing(self.cluster.connect()) as other:
            other.execute(f"VACUUM (SKIP_LOCKED{statement}) t")

    def hold_snapshot(self):
        """Takes an old snapshot, or checks and ends the one that is held."""
        if self.readers:
            self.history.append("-- elsewhere: the old snapshot is read, and ends")
            self.readers.check("SELECT * FROM t")
            self.readers.check(f"SELECT * FROM t WHERE id = {self.some_id()}")
            self.drop_readers()
        elif self.savepoints is None:
            self.history.append("-- elsewhere: a snapshot is taken")
            self.readers = Twins(self.cluster.connect(), connect_like(self.heap))
            self.readers.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
            self.readers.check(DIGEST)

    def drop_readers(self):
        if self.readers:
            self.readers.db.close()
            self.readers.heap.close()
        self.readers = None

    def alter(self):
        if self.readers is None:
            self.run(self.random.choice(["CREATE INDEX IF NOT EXISTS extra ON t (k) WHERE v < 500",
                                         "DROP INDEX IF EXISTS extra", "REINDEX TABLE t",
                                         "TRUNCATE t"]))

    def restart(self, crash):
        self.history.append("-- kill -9" if crash else "-- restart")
        if crash:
            self.cluster.kill_all()
        else:
            self.cluster.stop()
        self.close()
        self.cluster.start()
        self.db = self.cluster.connect()

    def close(self):
        self.drop_readers()
        self.db.close()
        if self.savepoints is not None:
            self.heap.execute("ROLLBACK")
        self.savepoints = None

    def compare(self):
        Twins(self.db, self.heap).check("SELECT * FROM t")

    def play(self, steps, first_restart):
        weights = {self.insert: 7, self.insert_from_itself: 1, self.update: 9, self.update_ids: 2,
                   self.delete: 5, self.merge: 3, self.fail: 1, self.look_up: 4, self.begin: 3,
                   self.commit: 4, self.roll_back: 2, self.vacuum: 4, self.hold_snapshot: 2,
                   self.alter: 0.5, self.compare: 1}
        restarts = range(first_restart, steps, RESTART_STEPS)
        self.run(f"INSERT INTO t (id, k, v, s) {self.rows(*self.new_ids(4000))}")
        for step in range(steps):
            if step in restarts:
                self.restart(crash=self.random.random() < 0.7)
            self.random.choices(list(weights), list(weights.values()))[0]()
            assert text_rows(self.db, DIGEST) == text_rows(self.heap, DIGEST)
        self.compare()


@pytest.fixture(scope="module", params=[0, 3], ids=["0seg", "3seg"])
def own_cluster(request):
    with running_cluster(request.param) as cluster:
        yield cluster


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_table_follows_its_heap_twin(own_cluster, db0, layout):
    own_cluster.start()
    model = Model(own_cluster, db0, layout, f"{SEED} {layout}")
    try:
        # Restarts are slow, so a short run has them in one layout only.
        model.play(STEPS, STEPS // 2 if layout == "keyed" else RESTART_STEPS)
    finally:
        print(";\n".join(model.history))
        model.close()

    expected = sorted(text_rows(db0, "SELECT * FROM t"), key=repr)
    for segment in range(own_cluster.segments if layout == "replicated" else 0):
        with own_cluster.connect(segment=segment) as copy:
            assert sorted(text_rows(copy, "SELECT * FROM t"), key=repr) == expected
    own_cluster.assert_no_new_crash()
