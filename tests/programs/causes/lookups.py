"""Scenes of DNS, for network and mount namespaces of their own."""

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


BILLING = ["billing.example.test."]
play(
    {
        "lost": partial(resolve, BILLING, drops=lambda number, _: number % 2 == 0),
        "half-lost": partial(resolve, BILLING, socket.AF_UNSPEC, drops=lambda _, kind: kind != A),
        "search": partial(resolve, ["billing.example.test"], delay=0.03),
        "slow": partial(resolve, ["api.eu.example.test.", "api.us.example.test."], delay=0.06),
    }
)
