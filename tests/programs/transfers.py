"""Both ends of a transfer that one end keeps slow: `serve SCENE`, and then `SCENE PORT`."""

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


if sys.argv[1] == "serve":
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, PART)
        print("port", listener.getsockname()[1], flush=True)
        {"upload": take_upload, "download": give_download}[sys.argv[2]](listener.accept()[0])
else:
    with socket.create_connection(("127.0.0.1", int(sys.argv[2]))) as server:
        if sys.argv[1] == "upload":
            server.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, PART)
            for _ in range(48):
                server.sendall(bytes(PART))
        else:
            server.sendall(b"GET /file HTTP/1.1\r\n\r\n")
            while server.recv(PART):
                pass
