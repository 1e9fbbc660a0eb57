"""Both ends of a transfer that one end keeps slow: `serve SCENE`, and then `SCENE PORT`."""

import os
import socket
import sys
import tempfile
import time

PART = 1 << 16
PARTS = 8


def digest() -> None:
    end = time.monotonic() + 0.05
    while time.monotonic() < end:
        pass


def take_upload(peer: socket.socket) -> None:
    while peer.recv(1 << 20):
        digest()


def give_download(peer: socket.socket) -> None:
    peer.recv(1024)
    peer.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {PART * PARTS}\r\n\r\n".encode())
    with tempfile.TemporaryFile() as file:
        file.truncate(PART)
        for _ in range(PARTS):
            time.sleep(0.1)
            peer.sendfile(file, 0, PART)


def relay(peer: socket.socket) -> None:
    """Passes each message on to another port, and its answer back, without a copy."""
    reader, writer = os.pipe()
    with socket.create_connection(("127.0.0.1", int(sys.argv[3]))) as server:
        ends = [peer.fileno(), server.fileno()]
        while count := os.splice(ends[0], writer, PART):
            os.splice(reader, ends[1], count)
            ends.reverse()


def answer(peer: socket.socket) -> None:
    while peer.recv(1024):
        digest()
        digest()
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")


if sys.argv[1] == "serve":
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, PART)
        print("port", listener.getsockname()[1], flush=True)
        scenes = {"upload": take_upload, "download": give_download, "relay": relay, "ask": answer}
        scenes[sys.argv[2]](listener.accept()[0])
else:
    with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as server:
        if sys.argv[1] == "upload":
            server.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, PART)
            for _ in range(48):
                server.sendall(bytes(PART))
        elif sys.argv[1] == "ask":
            for _ in range(12):
                server.sendall(b"GET /sum HTTP/1.1\r\n\r\n")
                server.recv(PART)
                time.sleep(0.05)
        else:
            server.sendall(b"GET /file HTTP/1.1\r\n\r\n")
            while server.recv(PART):
                pass
