"""Transfers go on while Patroni, started from the sample configuration, replaces killed nodes."""

import contextlib
import time

import psycopg
import pytest

from patroni_cluster import patroni_cluster, wait_for
from servers import staged
from soak import SCHEMA, Bank

pytestmark = pytest.mark.slow

RESUME_SECONDS = 30
# The keys of `probe` reach every segment, so its commit needs all nodes.
PROBE = "INSERT INTO probe SELECT generate_series(1, 20)"


def seconds_until_writes_resume(cluster, victim):
    """On a session that is older than the kill, unless the kill ends it."""
    db = cluster.connect()
    db.execute(PROBE)
    began = time.monotonic()
    victim.kill()

    def writes():
        nonlocal db
        with contextlib.suppress(psycopg.OperationalError):
            db = cluster.connect() if db.closed else db
            return db.execute(PROBE)

    wait_for(writes, "a write")
    db.close()
    return time.monotonic() - began


def await_transfers(bank):
    enough = len(bank.acknowledged) + 50
    wait_for(lambda: len(bank.acknowledged) > enough or bank.faults, "transfers")


def test_no_acknowledged_commit_is_lost_and_writes_resume(cluster0, capsys):
    with patroni_cluster(staged(cluster0), segments=2) as cluster:
        with cluster.connect() as db:
            db.execute(f"{SCHEMA}; CREATE TABLE probe (a int) USING damson")
        bank, seconds = Bank(cluster), {}
        victims = {node: cluster.primary(node) for node in [1, None]}
        with bank.serving([bank.transfer] * 3 + [bank.audit]):
            for node, victim in victims.items():
                await_transfers(bank)
                seconds[node] = seconds_until_writes_resume(cluster, victim)
                assert cluster.primary(node) is not victim
            await_transfers(bank)
        with cluster.connect() as db:
            bank.settle(db)
        with capsys.disabled():
            print(f"\n{len(bank.acknowledged)} commits. Writes resumed {seconds[1]:.1f} s after "
                  f"the segment was killed, and {seconds[None]:.1f} s after the coordinator was.")
        assert bank.faults == []

        for victim in victims.values():
            victim.start()
        for node in victims:
            cluster.await_standby(node)
    assert max(seconds.values()) < RESUME_SECONDS
