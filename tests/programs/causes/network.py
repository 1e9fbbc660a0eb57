"""Scenes of TCP, for a network namespace of their own."""

import asyncio
import ctypes
import fcntl
import os
import queue
import socket
import struct
import threading
import time
from collections.abc import Callable
from functools import partial

from stage import Roles, play, shell

REQUEST = b"POST /order HTTP/1.1\r\nContent-Length: 4\r\n\r\n"
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n"
BODY = b"body"
SO_ATTACH_FILTER = 26
SO_DETACH_FILTER = 27
TUNSETIFF = 0x400454CA
IFF_TUN_NO_PI = 0x1001

Writer = Callable[[socket.socket, bytes], None]


def whole(peer: socket.socket, head: bytes) -> None:
    peer.sendall(head + BODY)


def in_parts(peer: socket.socket, head: bytes) -> None:
    peer.sendall(head)
    peer.sendall(BODY)


def with_pause(peer: socket.socket, head: bytes) -> None:
    """It takes as long as Nagle's algorithm would, which is off."""
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    peer.sendall(head)
    time.sleep(0.04)
    peer.sendall(BODY)


def late(peer: socket.socket, head: bytes) -> None:
    time.sleep(0.3)
    whole(peer, head)


def deafen(peer: socket.socket, seconds: float) -> None:
    """The socket drops every packet for a while."""
    drop = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
    program = struct.pack("HP", 1, ctypes.addressof(drop))
    peer.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)
    hear = partial(peer.setsockopt, socket.SOL_SOCKET, SO_DETACH_FILTER, 0)
    threading.Timer(seconds, hear).start()


def then_deaf(peer: socket.socket, head: bytes) -> None:
    deafen(peer, 0.15)
    whole(peer, head)


def receive(peer: socket.socket) -> bool:
    while part := peer.recv(4096):
        if part.endswith(BODY):
            return True
    return False


def talk(ask: Writer = whole, answer: Writer = whole, far: str = "") -> Roles:
    listener = socket.create_server(("10.9.0.1" if far else "127.0.0.1", 8000))

    def server() -> None:
        peer = listener.accept()[0]
        while receive(peer):
            answer(peer, REPLY)

    def client() -> None:
        peer = socket.create_connection((far or "127.0.0.1", 8000))
        while True:
            ask(peer, REQUEST)
            receive(peer)
            time.sleep(0.005)

    return {"client": client, "server": server}


def far_away(delay: float, answer: Writer) -> Roles:
    """What is sent to 10.9.0.2 comes back from there after a delay, with its addresses swapped."""
    wire = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(wire, TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN_NO_PI))
    shell("ip address add 10.9.0.1/24 dev wire; ip link set wire up")
    packets: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        while True:
            due, packet = packets.get()
            time.sleep(max(0, due - time.monotonic()))
            os.write(wire, packet[:12] + packet[16:20] + packet[12:16] + packet[20:])

    def network() -> None:
        threading.Thread(target=deliver).start()
        while packet := os.read(wire, 2000):
            if packet[0] >> 4 == 4:
                packets.put((time.monotonic() + delay, packet))

    return {**talk(answer=answer, far="10.9.0.2"), "network": network}


def lost_syn() -> Roles:
    listener = socket.create_server(("127.0.0.1", 8000))

    def server() -> None:
        listener.accept()[0].close()
        deafen(listener, 0.5)

    def client() -> None:
        socket.create_connection(("127.0.0.1", 8000)).close()
        time.sleep(0.05)

    return {"client": client, "server": server}


def crowd(family: socket.AddressFamily, pause: float) -> Roles:
    """The server takes this long for each connection, and has a backlog of one."""
    listener = socket.socket(family)
    listener.bind("\0crowd" if family == socket.AF_UNIX else ("127.0.0.1", 8000))
    listener.listen(1)

    def server() -> None:
        time.sleep(pause)
        listener.accept()[0].close()

    def client() -> None:
        with socket.socket(family) as peer:
            peer.connect(listener.getsockname())

    return {"client": client, "server": server}


def slow_reader() -> Roles:
    listener = socket.create_server(("127.0.0.1", 8000))

    def server() -> None:
        peer = listener.accept()[0]
        while peer.recv(1 << 20):
            time.sleep(0.05)

    def client() -> None:
        peer = socket.create_connection(("127.0.0.1", 8000))
        while True:
            peer.sendall(bytes(1 << 20))

    return {"client": client, "server": server}


def on_a_loop(size: int) -> Roles:
    """The client is an event loop that sends so much on each connection, and none is accepted."""
    listener = socket.create_server(("127.0.0.1", 8000), backlog=1)

    async def send() -> None:
        listener.close()
        while True:
            _, writer = await asyncio.open_connection("127.0.0.1", 8000)
            writer.write(bytes(size))
            await writer.drain()

    return {"client": lambda: asyncio.run(send()), "server": lambda: time.sleep(100)}


def flood() -> Roles:
    """All packets are received on the first CPU, where something else wants to compute."""
    shell(
        "ip address add 10.9.0.1/32 dev lo; mount -t sysfs sysfs /sys;"
        "echo 1 >/sys/class/net/lo/queues/rx-0/rps_cpus"
    )
    sink = socket.socket(type=socket.SOCK_DGRAM)
    sink.bind(("10.9.0.1", 9000))

    def sender() -> None:
        os.sched_setaffinity(0, {1})
        out = socket.socket(type=socket.SOCK_DGRAM)
        # Each write is cut into 64 packets, by the CPU that receives it.
        out.setsockopt(socket.IPPROTO_UDP, 103, 8)
        while True:
            out.sendto(bytes(512), sink.getsockname())

    def victim() -> None:
        os.sched_setaffinity(0, {0})
        # Else any other task that wants this CPU may take more of it than the packets do.
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))
        sum(range(3_000_000))

    return {"victim": victim, "sender": sender}


shell("ip link set lo up")
play(
    {
        "client-in-parts": partial(talk, ask=in_parts),
        "server-in-parts": partial(talk, answer=in_parts),
        "client-pauses": partial(talk, ask=with_pause),
        "server-pauses": partial(talk, answer=with_pause),
        "late-server": partial(talk, answer=late),
        "lost-request": partial(talk, answer=then_deaf),
        "lost-reply": partial(talk, ask=then_deaf),
        "lost-syn": lost_syn,
        "crowd": partial(crowd, socket.AF_INET, 0.2),
        "unix-crowd": partial(crowd, socket.AF_UNIX, 0.2),
        "slow-reader": slow_reader,
        "deaf-reader": partial(on_a_loop, 50 << 20),
        "deaf-listener": partial(on_a_loop, 0),
        "far": partial(far_away, 0.04, whole),
        "far-and-late": partial(far_away, 0.005, late),
        "flood": flood,
    }
)
