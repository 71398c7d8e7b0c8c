"""Hosts on one machine: network namespaces, joined by a switch that can lose and delay packets.

Each host has a TUN device whose other end this process holds, so the kernel needs no netem.
Nothing but the switch leads out of a namespace."""

import collections
import contextlib
import ctypes
import fcntl
import ipaddress
import os
import random
import select
import struct
import subprocess
import threading
import time

CLONE_NEWNET = 0x40000000
TUNSETIFF = 0x400454CA
TUN_WITHOUT_HEADER = 0x1001
MTU = 9000


def ipv4(host):
    return f"10.77.0.{host + 1}"


def ipv6(host):
    return f"fd77::{host + 1}"


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "could not enter a network namespace")


class Network:
    """Hosts are numbered from 0. The attributes may be changed at any time."""

    def __init__(self, stack, host_count):
        self.cuts = set()  # of frozensets: pairs of hosts that cannot hear each other
        self.loss = 0
        self.delay_seconds = 0
        self.lost_count = 0
        self.capture = None  # a list that gets (sender, receiver, packet)
        self._names = [f"damson-test-{os.getpid()}-{host}" for host in range(host_count)]
        self._devices = [self._make_host(stack, host) for host in range(host_count)]
        self._hosts = {ipaddress.ip_address(address(host)).packed: host
                       for host in range(host_count) for address in (ipv4, ipv6)}
        self._done = threading.Event()
        switch = threading.Thread(target=self._switch)
        switch.start()
        stack.callback(switch.join)
        stack.callback(self._done.set)

    @contextlib.contextmanager
    def inside(self, host):
        """This thread's new sockets, threads and processes belong to that host."""
        path = f"/run/netns/{self._names[host]}"
        with open("/proc/thread-self/ns/net") as own, open(path) as its:
            _enter(its)
            try:
                yield
            finally:
                _enter(own)

    @contextlib.contextmanager
    def partition(self, host, *others):
        """Cuts the host off from the others, or else from all."""
        self.cuts = {frozenset([host, other]) for other in others or range(len(self._names))}
        try:
            yield
        finally:
            self.cuts = set()

    def _make_host(self, stack, host):
        subprocess.run(["ip", "netns", "add", self._names[host]], check=True)
        stack.callback(subprocess.run, ["ip", "netns", "delete", self._names[host]], check=True)
        with self.inside(host):
            device = os.open("/dev/net/tun", os.O_RDWR)
            stack.callback(os.close, device)
            fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"wire", TUN_WITHOUT_HEADER))
            subprocess.run(["ip", "-batch", "-"], check=True, text=True, input=f"""
                link set lo up
                link set wire up mtu {MTU} txqueuelen 10000
                address add {ipv4(host)}/24 dev wire
                address add {ipv6(host)}/64 dev wire nodad""")
        return device

    def _switch(self):
        rng, on_the_way = random.Random(1), collections.deque()
        while not self._done.is_set():
            wait = max(0, on_the_way[0][0] - time.monotonic()) if on_the_way else 0.2
            for device in select.select(self._devices, [], [], wait)[0]:
                packet, sender = os.read(device, MTU), self._devices.index(device)
                receiver = self._hosts.get(packet[16:20] if packet[0] >> 4 == 4 else packet[24:40])
                if receiver is None or frozenset([sender, receiver]) in self.cuts:
                    continue
                if (capture := self.capture) is not None:
                    capture.append((sender, receiver, packet))
                if rng.random() < self.loss:
                    self.lost_count += 1
                else:
                    on_the_way.append((time.monotonic() + self.delay_seconds, receiver, packet))
            while on_the_way and on_the_way[0][0] <= time.monotonic():
                _, receiver, packet = on_the_way.popleft()
                os.write(self._devices[receiver], packet)


def called_port(packet):
    """The port that a packet asks a TCP connection of, or None."""
    is_v4 = packet[0] >> 4 == 4
    start = (packet[0] & 15) * 4 if is_v4 else 40
    if packet[9 if is_v4 else 6] == 6 and packet[start + 13] & 0x12 == 0x02:
        return int.from_bytes(packet[start + 2:start + 4], "big")
    return None
