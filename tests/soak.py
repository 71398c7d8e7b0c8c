"""Moves money around while nodes are killed, and checks that none is lost or half seen."""

import argparse
import collections
import contextlib
import itertools
import random
import threading
import time

import psycopg

from harness import running_cluster, scalar
from probes import on_segments, prepared, wait_until

ACCOUNTS, BUSY_ACCOUNTS, OPENING = 20000, 40, 1000
SCHEMA = f"""
CREATE TABLE account (id int PRIMARY KEY, balance bigint) USING damson;
CREATE TABLE entry (account int, transfer int, amount int) USING damson;
CREATE TABLE receipt (transfer int);
INSERT INTO account SELECT generate_series(1, {ACCOUNTS}), {OPENING}"""
TOTALS = "SELECT count(*), sum(balance), (SELECT coalesce(sum(amount), 0) FROM entry) FROM account"
BUSY = f"SELECT id, balance FROM account WHERE id <= {BUSY_ACCOUNTS} ORDER BY id"
BUSY_BY_ENTRIES = f"""
SELECT id, {OPENING} + coalesce(sum(amount), 0) FROM account LEFT JOIN entry ON account = id
WHERE id <= {BUSY_ACCOUNTS} GROUP BY id ORDER BY id"""
# Lost connections, servers that are starting, deadlocks, and snapshots older than a restart.
EXPECTED_ERRORS = ("08", "57P", "40")


class Bank:
    """An account's entries are on its segment, so some transfers commit in one phase."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.numbers = itertools.count()
        self.acknowledged, self.refused, self.with_receipt = set(), set(), set()
        self.counts = collections.Counter()
        self.faults = []
        self.is_closing = threading.Event()

    def expect(self, holds, fault):
        if not holds:
            self.faults.append(fault)

    def transfer(self, db):
        number, amount = next(self.numbers), random.randint(1, 9)
        pair = random.sample(range(1, random.choice([BUSY_ACCOUNTS, ACCOUNTS]) + 1), 2)
        try:
            db.execute("BEGIN" if number % 7 else "BEGIN ISOLATION LEVEL REPEATABLE READ")
            for account, change in zip(pair, [-amount, amount]):
                moved = db.execute("UPDATE account SET balance = balance + %s WHERE id = %s",
                                   [change, account]).rowcount
                self.expect(moved == 1, f"an update found {moved} rows")
                db.execute("INSERT INTO entry VALUES (%s, %s, %s)", [account, number, change])
                db.execute("SAVEPOINT s" if number % 2 else "SELECT")
            if number % 5 == 0:
                self.with_receipt.add(number)
                db.execute("INSERT INTO receipt VALUES (%s)", [number])
            db.execute("COMMIT" if number % 11 else "ROLLBACK")
        except psycopg.Error:
            if not db.closed:
                self.refused.add(number)
            raise
        (self.acknowledged if number % 11 else self.refused).add(number)

    def audit(self, db):
        totals = db.execute(TOTALS).fetchone()
        self.expect(totals == (ACCOUNTS, ACCOUNTS * OPENING, 0), f"a reader saw {totals}")

    def slow_audit(self, db):
        """Its snapshot is older than a VACUUM by the time that any segment hears of it."""
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        time.sleep(random.uniform(0, 0.3))
        with self.cluster.connect() as cleaner:
            cleaner.execute("VACUUM account, entry")
        self.audit(db)
        self.expect(db.execute(BUSY).fetchall() == db.execute(BUSY_BY_ENTRIES).fetchall(),
                    "a snapshot's balances and entries disagree")
        self.expect(scalar(db, "SELECT count(*) FROM entry WHERE transfer % 5 = 0")
                    == 2 * scalar(db, "SELECT count(*) FROM receipt"),
                    "a snapshot's entries and heap rows disagree")
        db.execute("COMMIT")

    def serve(self, step):
        while not self.is_closing.is_set():
            try:
                with contextlib.closing(self.cluster.connect(connect_timeout=10)) as db:
                    while not self.is_closing.is_set():
                        step(db)
                        self.counts[step.__name__] += 1
            except psycopg.Error as error:
                self.expect((error.sqlstate or "08").startswith(EXPECTED_ERRORS), repr(error))
                time.sleep(0.05)
            except Exception as error:
                self.faults.append(repr(error))
                raise

    @contextlib.contextmanager
    def serving(self, steps):
        """Repeats each step meanwhile, in a client of its own."""
        clients = [threading.Thread(target=self.serve, args=[step]) for step in steps]
        for client in clients:
            client.start()
        try:
            yield
        finally:
            self.is_closing.set()
            for client in clients:
                client.join()

    def await_commit(self):
        seen = len(self.acknowledged)
        wait_until(lambda: len(self.acknowledged) > seen or self.faults)

    def settle(self, db):
        wait_until(lambda: not any(prepared(self.cluster)))
        entries = db.execute("TABLE entry").fetchall()
        stored = collections.Counter(transfer for _, transfer, _ in entries)
        balances = dict(db.execute("TABLE account").fetchall())
        for account, _, amount in entries:
            balances[account] -= amount
        receipts = {transfer for transfer, in db.execute("TABLE receipt")}
        self.expect(self.acknowledged <= set(stored), "an acknowledged transfer is lost")
        self.expect(self.refused.isdisjoint(stored), "a refused transfer appeared")
        self.expect(set(stored.values()) == {2}, "a transfer is half there")
        self.expect(receipts == self.with_receipt & set(stored), "receipts and entries disagree")
        self.expect(set(balances.values()) == {OPENING}, "balances and entries disagree")
        self.expect(not self.cluster.segments
                    or sum(on_segments(self.cluster, "SELECT count(*) FROM account")) == ACCOUNTS,
                    "the segments' shares do not add up")
        self.faults += db.execute("SELECT * FROM damson.check()").fetchall()


def soak(cluster, kills, seconds=0):
    """Goes on until both numbers are reached. Returns the Bank."""
    bank, end = Bank(cluster), time.monotonic() + seconds
    with cluster.connect() as db:
        db.execute(SCHEMA)
    with bank.serving([bank.transfer] * 4 + [bank.audit, bank.slow_audit]):
        while not bank.faults and (bank.counts["kill"] < kills or time.monotonic() < end):
            time.sleep(random.uniform(0.2, 1.5))
            nodes = [None, *range(cluster.segments)]
            for node in random.sample(nodes, min(len(nodes), random.choice([1, 1, 1, 2]))):
                cluster.kill(node)
                bank.counts["kill"] += 1
            cluster.start()
            bank.await_commit()
    with cluster.connect() as db:
        bank.settle(db)
    cluster.assert_no_new_crash()
    return bank


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segments", type=int, default=3)
    parser.add_argument("--kills", type=int, default=20, help="at least this many")
    parser.add_argument("--seconds", type=int, default=0, help="for at least this long")
    options = parser.parse_args()
    with running_cluster(options.segments) as cluster:
        bank = soak(cluster, options.kills, options.seconds)
    print(*bank.faults[:20], sep="\n", end="\n" if bank.faults else "")
    print(f"{bank.counts['kill']} kills, {len(bank.acknowledged)} commits, "
          f"{bank.counts['audit'] + bank.counts['slow_audit']} audits, {len(bank.faults)} faults")
    raise SystemExit(bool(bank.faults))


if __name__ == "__main__":
    main()
