"""Runs many clients with mixed queries, writes and DDL. Checks their answers, that they meet no
error but conflicts, and that the servers' memory, threads, files and sockets stay flat."""

import argparse
import collections
import contextlib
import random
import re
import statistics
import subprocess
import threading
import time

import psycopg

from harness import running_cluster, scalar, with_storage

ACCOUNTS, OPENING, SALES, SHOPS, BATCH = 5000, 1000, 50000, 50, 2000
SCHEMA = with_storage(f"""
CREATE TABLE account (id int PRIMARY KEY, balance bigint) /*by id*/;
CREATE TABLE sale (id int, shop int, account int, note text) /*by id in order of shop*/;
CREATE TABLE shop (id int PRIMARY KEY, visits bigint) /*replicated*/;
CREATE TABLE batch (client int, n int) /*randomly*/;
CREATE TABLE tally (key int PRIMARY KEY, n bigint, spare int) /*by key*/;
INSERT INTO account SELECT generate_series(1, {ACCOUNTS}), {OPENING};
INSERT INTO sale SELECT i, i % {SHOPS}, i % {ACCOUNTS} + 1, 'note ' || i % 1000
FROM generate_series(1, {SALES}) i;
INSERT INTO shop SELECT generate_series(0, {SHOPS - 1}), 0;
ANALYZE""")
# Transfers lock two rows in any order. Nothing else may fail.
CONFLICTS = {"transfer": ["40P01"], "repeatable_transfer": ["40001", "40P01"]}
HANG_SECONDS = 300
# How much a figure may grow from the middle third of the run to the last: a share, and a constant.
SLACK = {"memory MB": (0.1, 32), "threads": (0.25, 32), "files": (0.1, 64), "sockets": (0.25, 64)}


class Client:
    """Each method whose name is in WEIGHTS is one piece of work."""

    def __init__(self, cluster, number):
        self.number = number
        self.db = cluster.connect(options=f"-c statement_timeout={HANG_SECONDS}s")
        self.done, self.conflicts, self.faults = collections.Counter(), collections.Counter(), []
        self.longest = collections.Counter()

    def expect(self, query, *row):
        found = self.db.execute(query).fetchone()
        if found != row:
            self.faults.append(f"{query} gave {found}, not {row}")

    def look_up(self):
        self.expect(f"SELECT count(*) FROM account WHERE id = {random.randint(1, ACCOUNTS)}", 1)

    def audit(self):
        self.expect("SELECT count(*), sum(balance) FROM account", ACCOUNTS, ACCOUNTS * OPENING)
        self.expect(f"SELECT count(*) % {BATCH} FROM batch", 0)

    def join(self):
        self.expect("SELECT count(*) FROM sale JOIN account ON account.id = account JOIN shop "
                    f"ON shop.id = shop WHERE shop = {random.randrange(SHOPS)}", SALES // SHOPS)

    def rank(self):
        self.expect("SELECT max(place) FROM (SELECT rank() OVER (ORDER BY md5(note)) AS place "
                    "FROM sale WHERE shop = 7 GROUP BY note) notes", 1000 // SHOPS)

    def abandon(self):
        with self.db.transaction(force_rollback=True):
            self.db.execute("DECLARE c CURSOR FOR SELECT * FROM sale WHERE shop < 5; FETCH 5 c")

    def fail(self):
        with contextlib.suppress(psycopg.errors.DivisionByZero):
            self.expect("SELECT sum(1 / (id - 7)) FROM sale GROUP BY note", "an error")

    def transfer(self, is_repeatable=False):
        with self.db.transaction():
            if is_repeatable:
                self.db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            for account, change in zip(random.sample(range(1, ACCOUNTS + 1), 2), [-5, 5]):
                self.db.execute("UPDATE account SET balance = balance + %s WHERE id = %s",
                                [change, account])

    def repeatable_transfer(self):
        self.transfer(is_repeatable=True)

    def count(self):
        self.db.execute("INSERT INTO tally (key, n) VALUES (%s, 1) ON CONFLICT (key) "
                        "DO UPDATE SET n = tally.n + 1", [random.randrange(500)])

    def visit(self):
        self.db.execute("UPDATE shop SET visits = visits + 1 WHERE id = %s", [self.number % SHOPS])

    def reload(self):
        with self.db.transaction():
            self.db.execute("DELETE FROM batch WHERE client = %s", [self.number])
            with self.db.cursor().copy("COPY batch FROM STDIN") as copy:
                copy.write(f"{self.number}\t1\n" * BATCH)

    def make_table(self):
        name = f"own{self.number}"
        self.db.execute(f"DROP TABLE IF EXISTS {name}")
        self.db.execute(f"CREATE TABLE {name} USING damson AS SELECT * FROM sale WHERE shop < 4")
        self.db.execute(f"ALTER TABLE {name} ADD extra int DEFAULT 2")
        self.expect(f"SELECT sum(extra) FROM {name}", SALES // SHOPS * 8)

    def change_busy_table(self):
        self.db.execute(random.choice([
            f"CREATE INDEX IF NOT EXISTS own_index{self.number % 2} ON tally (n)",
            f"DROP INDEX IF EXISTS own_index{self.number % 2}",
            f"ALTER TABLE tally ALTER spare TYPE {random.choice(['int', 'bigint'])}",
            "VACUUM batch, account", "ANALYZE account"]))

    def run(self, is_closing):
        """Does each kind of work once, however short the run, and then picks by weight."""
        kinds = list(WEIGHTS)
        untried = random.sample(kinds, len(kinds))
        with contextlib.closing(self.db):
            while not self.faults and (untried or not is_closing.is_set()):
                work = untried.pop() if untried else random.choices(kinds, WEIGHTS.values())[0]
                start = time.monotonic()
                try:
                    getattr(self, work)()
                    self.done[work] += 1
                except Exception as error:
                    sqlstate = getattr(error, "sqlstate", None)
                    if sqlstate in CONFLICTS.get(work, []):
                        self.conflicts[f"{sqlstate} in {work}"] += 1
                    else:
                        self.faults.append(f"{work}: {sqlstate} {error!r}")
                self.longest[work] = max(self.longest[work], round(time.monotonic() - start, 1))
                if self.faults:
                    is_closing.set()


WEIGHTS = {"look_up": 200, "audit": 60, "join": 80, "rank": 40, "abandon": 30, "fail": 20,
           "transfer": 240, "repeatable_transfer": 60, "count": 150, "visit": 20, "reload": 20,
           "make_table": 8, "change_busy_table": 3}


def output_of(*command):
    """Whatever its status, since processes come and go."""
    return subprocess.run(command, capture_output=True, text=True).stdout


def measure(postmasters):
    """Over all processes of the servers. Memory is what they do not share. Programs do the
    reading, which here would wait for the clients' threads at every file."""
    pids = [*postmasters, *output_of("pgrep", "-P", ",".join(postmasters)).split()]
    status = output_of("cat", *(f"/proc/{pid}/status" for pid in pids))
    targets = output_of("find", *(f"/proc/{pid}/fd" for pid in pids), "-type", "l",
                        "-printf", r"%l\n").splitlines()
    sockets = sum(target.startswith("socket:") for target in targets)
    # PostgreSQL keeps its own tables' files open, up to max_files_per_process.
    tables = sum(bool(re.search(r"/(base/\d+|global)/\d", target)) for target in targets)
    assert sockets > 0, "cannot see the servers' open files"
    return {"memory MB": sum(map(int, re.findall(r"RssAnon:\s+(\d+)", status))) / 1024,
            "threads": sum(map(int, re.findall(r"Threads:\s+(\d+)", status))),
            "files": len(targets) - sockets - tables, "sockets": sockets}


def stress(cluster, client_count, seconds):
    """Prints its figures, and returns the faults."""
    with cluster.connect() as db:
        db.execute(SCHEMA)
    postmasters = [str(node["pid"]) for node in cluster.nodes()]
    clients = [Client(cluster, number) for number in range(client_count)]
    is_closing, samples, end = threading.Event(), [], time.monotonic() + seconds
    threads = [threading.Thread(target=client.run, args=[is_closing]) for client in clients]
    for thread in threads:
        thread.start()
    try:
        while (time.monotonic() < end or len(samples) < 3) and not is_closing.wait(seconds / 30):
            samples.append(measure(postmasters))
            print(f"{sum(client.done.total() for client in clients)} done;",
                  ", ".join(f"{samples[-1][figure]:.0f} {figure}" for figure in SLACK), flush=True)
    finally:
        is_closing.set()
        for thread in threads:
            thread.join()

    faults = [fault for client in clients for fault in client.faults]
    done = sum((client.done for client in clients), collections.Counter())
    conflicts = sum((client.conflicts for client in clients), collections.Counter())
    print(f"done: {dict(done)}\nconflicts: {dict(conflicts)}")
    print("longest, in seconds:",
          {work: max(client.longest[work] for client in clients) for work in WEIGHTS})
    third = len(samples) // 3
    for figure, (share, constant) in SLACK.items() if third else []:
        first, middle, last = (statistics.median(sample[figure] for sample in part) for part in
                               [samples[:third], samples[third:-third], samples[-third:]])
        print(f"{figure} in each third: {first:.0f}, {middle:.0f}, {last:.0f}")
        if last > middle * (1 + share) + constant:
            faults.append(f"{figure} kept growing")
    with cluster.connect() as db:
        for query, work in [("sum(n) FROM tally", "count"), ("sum(visits) FROM shop", "visit")]:
            if (scalar(db, f"SELECT {query}") or 0) != done[work]:
                faults.append(f"{query} is not the {done[work]} that were acknowledged")
        faults += db.execute("SELECT * FROM damson.check()").fetchall()
    cluster.assert_no_new_crash()
    print(*faults[:20], f"{done.total()} done, {conflicts.total()} conflicts, {len(faults)} faults",
          sep="\n")
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--segments", type=int, default=3)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--seconds", type=int, default=1800)
    options = parser.parse_args()
    with running_cluster(options.segments) as cluster:
        raise SystemExit(bool(stress(cluster, options.clients, options.seconds)))


if __name__ == "__main__":
    main()
