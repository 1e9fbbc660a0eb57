"""The two ends of a queue of jobs in Redis: `SOCKET work` and `SOCKET ask`."""

import socket
import sys
import time


def command(redis: socket.socket, *words: str) -> None:
    strings = "".join(f"${len(word)}\r\n{word}\r\n" for word in words)
    redis.sendall(f"*{len(words)}\r\n{strings}".encode())
    redis.recv(256)


def render() -> None:
    end = time.monotonic() + 0.15
    while time.monotonic() < end:
        pass


with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    print("ready", flush=True)
    for _ in range(12):
        if sys.argv[2] == "work":
            command(connection, "BLPOP", "jobs", "0")
            render()
            command(connection, "RPUSH", "done", "1")
        else:
            command(connection, "RPUSH", "jobs", "1")
            command(connection, "BLPOP", "done", "0")
