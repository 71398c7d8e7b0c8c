"""Segments on other hosts: TLS, the interconnect's addresses and ports, and a network that fails.

Host 0 has the coordinator and segment 0. It reaches segment 1 by IPv4, and segment 2 by IPv6."""

import contextlib
import json
import os
import subprocess
import time
import types
from pathlib import Path

import psycopg
import pytest

from harness import damson, open_folder, running_cluster, scalar
from network import Network, called_port, ipv4, ipv6
from probes import start, wait_until
from servers import certify, running_server, staged
from test_backup import restored

pytestmark = [pytest.mark.slow,
              pytest.mark.skipif(os.geteuid() != 0, reason="only root can make namespaces")]

TIMEOUT_SECONDS = 4
# The timeout, a probe, the wait for a better error and for the cancel, and a busy machine.
PATIENCE_SECONDS = TIMEOUT_SECONDS + 10
PORTS = range(7000, 7020)
ROWS = 20000
SECRET = "a row's secret"
TABLE = f"""
    CREATE TABLE t (id int PRIMARY KEY, other int, note text) USING damson;
    INSERT INTO t SELECT i, {ROWS} + 1 - i, md5(i::text) || $${SECRET}$$
    FROM generate_series(1, {ROWS}) i"""
# Every segment sends text to every other.
SHUFFLE = "SELECT count(*) FROM t a JOIN t b ON a.other = b.id WHERE a.note <> b.note"
SPARE = 3


def addresses_of(host):
    return [ipv4(host), ipv6(host)]


def start_coordinator(stack, segments):
    cluster = stack.enter_context(running_cluster(segments))
    with cluster.connect() as db:
        db.execute(f"ALTER SYSTEM SET damson.peer_timeout = '{TIMEOUT_SECONDS}s'")
        db.execute(f"ALTER SYSTEM SET damson.interconnect_ports = '{PORTS[0]}-{PORTS[-1]}'")
        db.execute("SELECT pg_reload_conf()")
        db.execute(TABLE)
    return cluster


@pytest.fixture(scope="module")
def site():
    subprocess.run([Path(__file__).parents[1] / "scripts/install-packages", "hosts"], check=True)
    with contextlib.ExitStack() as stack:
        network, keys = Network(stack, SPARE + 1), stack.enter_context(open_folder())
        stack.enter_context(network.inside(0))
        cluster = start_coordinator(stack, 1)
        with cluster.connect(segment=0) as local:
            local.execute(f"ALTER SYSTEM SET damson.interconnect_ports = '{PORTS[0]}-{PORTS[-1]}'")
            local.execute("SELECT pg_reload_conf()")
        certify(keys, "authority")
        stage, servers = staged(cluster), {}
        for host in range(1, SPARE + 1):
            with network.inside(host):
                servers[host] = stack.enter_context(running_server(
                    stage, listen_addresses="*",
                    **certify(keys, f"host{host}", "authority", addresses_of(host)),
                    **{"damson.interconnect_ports": f"{PORTS[0]}-{PORTS[-1]}"}))

        def address(host, form=ipv4, **options):
            return servers[host].address(form(host), **{"sslrootcert": str(keys / "authority.crt"),
                                                        **options})

        damson("expand", cluster.folder, address(1), address(2, ipv6))
        yield types.SimpleNamespace(network=network, cluster=cluster, servers=servers, keys=keys,
                                    address=address, stage=stage)
        cluster.assert_no_new_crash()


@pytest.fixture
def db(site):
    with contextlib.closing(site.cluster.connect()) as connection:
        connection.execute("SET damson.join_distribution = partitioned")
        assert scalar(connection, SHUFFLE) == ROWS
        yield connection


@contextlib.contextmanager
def captured(network):
    packets = network.capture = []
    yield packets
    network.capture = None


@contextlib.contextmanager
def failing_soon(words):
    began = time.monotonic()
    with pytest.raises(psycopg.OperationalError, match=words):
        yield
    assert time.monotonic() - began < PATIENCE_SECONDS


def shows_secret(packets):
    return any(SECRET.encode() in packet for _, _, packet in packets)


def test_all_traffic_is_encrypted_and_keeps_to_its_ports(site, db):
    assert db.execute("SELECT DISTINCT damson.segment_id() FROM t ORDER BY 1").fetchall() == [
        (0,), (1,), (2,)]
    assert db.execute("SELECT * FROM damson.check()").fetchall() == []
    with captured(site.network) as packets:
        assert scalar(db, SHUFFLE) == ROWS
        assert len(db.execute("SELECT * FROM t").fetchall()) == ROWS
        assert db.execute("UPDATE t SET note = note WHERE id < 30 RETURNING note").rowcount == 29
    assert not shows_secret(packets)
    calls = {(sender, receiver, called_port(packet)) for sender, receiver, packet in packets}
    calls = {(sender, receiver, port) for sender, receiver, port in calls
             if port and (receiver == 0 or port != site.servers[receiver].port)}
    assert {call[:2] for call in calls} == {(1, 0), (2, 0), (2, 1)}
    assert all(port in PORTS for _, _, port in calls)


def test_plain_text_has_to_be_asked_for(site, db):
    for mode in ["allow", "prefer", "require"]:
        assert "sslmode must be verify-full" in damson(
            "readdress", site.cluster.folder, 1, site.address(1, sslmode=mode), check=False).stderr
    for options, is_plain in [({"sslmode": "disable"}, True), ({}, False)]:
        damson("readdress", site.cluster.folder, 1, site.address(1, **options))
        damson("readdress", site.cluster.folder, 2, site.address(2, ipv6, **options))
        with captured(site.network) as packets:
            assert scalar(db, SHUFFLE) == ROWS
        assert shows_secret(packet for packet in packets if 0 not in packet[:2]) == is_plain


def test_a_wrong_certificate_is_refused(site):
    certify(site.keys, "stranger")
    server = site.servers[SPARE]
    for settings, words in [
            (certify(site.keys, "foreign", "stranger", addresses_of(SPARE)),
             "certificate verify failed"),
            (certify(site.keys, "misnamed", "authority", addresses_of(1)),
             "does not match host name"),
            ({"ssl": "off"}, "server does not support SSL")]:
        with site.network.inside(SPARE):
            server.restart(**settings)
        assert words in damson("expand", site.cluster.folder, site.address(SPARE),
                               check=False).stderr
    assert not (server.folder / "data/damson.cluster").exists()


def test_loss_and_delay_change_no_answer(site, db):
    site.network.loss, site.network.delay_seconds = 0.02, 0.02
    try:
        while site.network.lost_count < 20:
            assert scalar(db, SHUFFLE) == ROWS
            assert db.execute("UPDATE t SET other = other WHERE id <= 50").rowcount == 50
    finally:
        site.network.loss = site.network.delay_seconds = 0


@pytest.mark.parametrize("statement", [SHUFFLE, "UPDATE t SET other = 0", "CREATE TYPE lost"])
def test_a_partition_is_an_error_that_names_the_segment(site, db, statement):
    with site.network.partition(1):
        with failing_soon("to segment 1"):
            db.execute(statement)
        with failing_soon("could not connect to segment 1"):
            db.execute(SHUFFLE)
    wait_until(lambda: not isinstance(start(db, SHUFFLE).result(), Exception))
    assert scalar(db, SHUFFLE) == ROWS


@pytest.mark.parametrize("alone", [False, True], ids=["two phases", "one segment"])
def test_a_commit_into_a_partition_fails_whole(site, db, alone):
    row = scalar(db, "SELECT min(id) FROM t WHERE damson.segment_id() = 1")
    db.execute("BEGIN")
    db.execute(f"DELETE FROM t WHERE id = {row}" if alone else "DELETE FROM t")
    with site.network.partition(1):
        with failing_soon("segment 1"):
            db.execute("COMMIT")
        # Until then, the commit could still arrive.
        wait_until(lambda: not site.servers[1].ask(
            "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass"))
    with site.cluster.connect() as later:
        assert scalar(later, "SELECT count(*) FROM t") == ROWS
    assert site.servers[1].ask("SELECT count(*) FROM pg_prepared_xacts") == 0


def test_a_partition_between_two_segments(site, db):
    with site.network.partition(1, 2), failing_soon("lost the interconnect to segment 1"):
        db.execute(SHUFFLE)
    assert scalar(db, SHUFFLE) == ROWS


def test_a_partition_while_all_is_silent(site, db):
    with site.cluster.connect() as holder, holder.transaction(force_rollback=True):
        row = scalar(holder, "SELECT min(id) FROM t WHERE damson.segment_id() = 2")
        holder.execute("UPDATE t SET other = other WHERE id = %s", [row])
        waiter = start(db, f"UPDATE t SET other = other WHERE id = {row}")
        wait_until(lambda: site.servers[2].ask("SELECT count(*) FROM pg_locks WHERE NOT granted"))
        time.sleep(1.5 * TIMEOUT_SECONDS)
        assert not waiter.done()  # a quiet peer is not a lost one
        with site.network.partition(2):
            with failing_soon("lost the connection to segment 2"):
                raise waiter.result()
            began = time.monotonic()
            wait_until(lambda: not site.servers[2].ask(
                "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass"))
            assert time.monotonic() - began < PATIENCE_SECONDS


def test_a_slow_reader_is_not_a_lost_peer(site, db):
    with db.transaction():
        db.execute("DECLARE slow CURSOR FOR SELECT note || g FROM t, generate_series(1, 20) g")
        db.execute("FETCH slow")
        time.sleep(2 * TIMEOUT_SECONDS)
        assert db.execute("MOVE ALL slow").statusmessage == f"MOVE {20 * ROWS - 1}"


def test_status_shows_the_segments_elsewhere(site):
    def states(target):
        nodes = json.loads(damson("status", target, "--json").stdout)["nodes"]
        return [(node["up"], node["data_dir"] is not None) for node in nodes]

    assert states(site.cluster.node()["url"]) == 4 * [(True, False)]
    with site.network.partition(1):
        assert states(site.cluster.folder) == [
            (True, True), (True, True), (False, False), (True, False)]
        lines = damson("status", site.cluster.folder).stdout.splitlines()
    assert lines[3].split() == ["segment1", "down", str(site.servers[1].port), "-", "on", ipv4(1)]
    assert lines[4].startswith("  ")


def test_a_backup_verifies_its_peers_too(site):
    with open_folder() as folder:
        authority = site.keys / "authority.crt"
        with contextlib.ExitStack() as stack:
            authority.rename(folder / "aside")
            stack.callback((folder / "aside").rename, authority)
            assert "root certificate" in damson("backup", site.cluster.folder, folder / "failed",
                                                check=False).stderr
        with captured(site.network) as packets:
            damson("backup", site.cluster.folder, folder / "backup")
        assert not shows_secret(packets)
        with restored(folder / "backup", 3) as copy, copy.connect() as db:
            assert scalar(db, SHUFFLE) == ROWS


def test_a_cancel_does_not_wait_for_a_lost_host(site, db):
    db.execute("SET statement_timeout = '200ms'")
    with site.network.partition(1), failing_soon("statement timeout"):
        db.execute(SHUFFLE)


def test_a_silent_host_is_passed_over(site, db):
    ports = f"5432,{site.servers[1].port}"
    with site.network.partition(SPARE):
        damson("readdress", site.cluster.folder, 1,
               site.address(1, lambda host: f"{ipv4(SPARE)},{ipv4(host)}", port=ports))
        assert scalar(db, SHUFFLE) == ROWS
        with captured(site.network) as packets:
            site.network.cuts = set()
            with site.cluster.connect() as later:
                assert scalar(later, SHUFFLE) == ROWS
        assert 5432 not in {called_port(packet) for _, _, packet in packets}


def test_segments_leave_in_turn(site, db):
    assert "cannot create one" in damson("expand", site.cluster.folder, "--segments", 4,
                                         check=False).stderr
    for count in (2, 1):
        damson("shrink", site.cluster.folder)
        assert scalar(db, "SELECT count(*) FROM damson.segments") == count
        assert scalar(db, SHUFFLE) == ROWS
    url = site.cluster.node()["url"]
    assert "in the cluster's folder" in damson("shrink", url, check=False).stderr
    damson("shrink", site.cluster.folder)
    damson("expand", url, site.address(2), site.address(1))
    assert scalar(db, SHUFFLE) == ROWS


def test_a_promoted_standby_takes_the_place_of_a_lost_host(site, db):
    """Last, since segment 1 stays on the spare host."""
    primary = site.servers[1]
    with contextlib.ExitStack() as stack:
        with site.network.inside(SPARE):
            standby = stack.enter_context(running_server(
                site.stage, primary=site.address(1), listen_addresses="*",
                **certify(site.keys, "standby", "authority", [ipv4(SPARE)])))
        damson("readdress", site.cluster.folder, 1,
               site.address(1, lambda host: f"{ipv4(SPARE)},{ipv4(host)}",
                            port=f"{standby.port},{primary.port}"))
        with primary.connect() as node:
            node.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
            node.execute("SELECT pg_reload_conf()")
            wait_until(lambda: scalar(node, "SELECT count(*) FROM pg_stat_replication"
                                            " WHERE sync_state = 'sync'"))
            node.execute("CHECKPOINT")  # the checkpointer passes the setting on
        db.execute("UPDATE t SET note = note || '!'")
        host = "SELECT host FROM damson.segments WHERE segment_id = 1"
        assert scalar(db, host) == ipv4(1)

        with site.network.partition(1):
            standby.run("pg_ctl", "promote")
            began = time.monotonic()
            write = "UPDATE t SET note = note || '?' WHERE note LIKE '%!'"
            wait_until(lambda: not isinstance(start(db, write).result(), Exception))
            assert time.monotonic() - began < 30
            assert scalar(db, "SELECT count(*) FROM t WHERE note LIKE '%!?'") == ROWS
            assert scalar(db, host) == ipv4(SPARE)
            assert db.execute("SELECT * FROM damson.check()").fetchall() == []
