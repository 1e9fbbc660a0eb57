"""Scenes of DNS, for network and mount namespaces of their own."""

import select
import socket
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path

from stage import Roles, play, shell

A = 1
FOUND = b"\x81\x80"
NOT_FOUND = b"\x81\x83"


def resolve(
    names: list[str],
    family: socket.AddressFamily = socket.AF_INET,
    delay: float = 0,
    drops: Callable[[int, int], bool] = lambda _number, _kind: False,
) -> Roles:
    """The server knows the names in example.test. `drops` gets a query's number and type."""
    Path("resolv.conf").write_text(
        "nameserver 127.0.0.1\nsearch a.test b.test c.test\noptions timeout:1 ndots:5\n"
    )
    shell("ip link set lo up; mount --bind resolv.conf /etc/resolv.conf")
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.bind(("127.0.0.1", 53))

    def server() -> None:
        for number in count():
            query, client = listener.recvfrom(512)
            question = query[12:]
            kind = question[-3]
            if drops(number, kind):
                continue
            time.sleep(delay)
            is_known = question[:-4].endswith(b"\7example\4test\0")
            record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4\x7f\0\0\1" * (is_known and kind == A)
            counts = bytes([0, 1, 0, len(record) > 0, 0, 0, 0, 0])
            flags = FOUND if is_known else NOT_FOUND
            listener.sendto(query[:2] + flags + counts + question + record, client)

    def client() -> None:
        for name in names:
            socket.getaddrinfo(name, 80, family)
        time.sleep(0.05)

    return {"client": client, "server": server}


def on_a_loop() -> Roles:
    """The query is sent from an event loop, whose timer sends it again."""
    roles = resolve([], drops=lambda number, _: number % 2 == 0)
    query = b"\0\1\1\0\0\1\0\0\0\0\0\0\7billing\7example\4test\0\0\1\0\1"
    listener = socket.create_server(("127.0.0.1", 8000))

    def front() -> None:
        events = select.epoll()
        with listener.accept()[0] as caller, socket.socket(type=socket.SOCK_DGRAM) as resolver:
            caller.recv(100)
            resolver.connect(("127.0.0.1", 53))
            events.register(resolver, select.EPOLLIN)
            while resolver.send(query) and not events.poll(0.5):
                pass
            resolver.recv(512)
            caller.send(b"HTTP/1.1 204 No Content\r\n\r\n")

    def client() -> None:
        with socket.create_connection(("127.0.0.1", 8000)) as peer:
            peer.send(b"GET /bill HTTP/1.1\r\n\r\n")
            peer.recv(100)

    return {**roles, "front": front, "client": client}


BILLING = ["billing.example.test."]
play(
    {
        "lost": partial(resolve, BILLING, drops=lambda number, _: number % 2 == 0),
        "half-lost": partial(resolve, BILLING, socket.AF_UNSPEC, drops=lambda _, kind: kind != A),
        "lost-on-a-loop": on_a_loop,
        "search": partial(resolve, ["billing.example.test"], delay=0.03),
        "slow": partial(resolve, ["api.eu.example.test.", "api.us.example.test."], delay=0.06),
    }
)
