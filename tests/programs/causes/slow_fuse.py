"""A FUSE file system with one file, which is kept in another and is slow to get at."""

import ctypes
import errno
import os
import stat
import struct
import time
from pathlib import Path

from stage import start

LOOKUP, FORGET, GETATTR, SETATTR, OPEN, READ, WRITE = 1, 2, 3, 4, 14, 15, 16
RELEASE, FSYNC, FLUSH, INIT, INTERRUPT, BATCH_FORGET = 18, 20, 25, 26, 36, 42
BIG_WRITES, WRITEBACK_CACHE = 1 << 5, 1 << 16
DIRECT_IO = 1
ROOT, FILE = 1, 2
MAX_WRITE = 128 << 10


class Daemon:
    def __init__(self, image: str, delay: float, is_cached: bool) -> None:
        self.image = os.open(image, os.O_RDWR)
        self.device = os.open("/dev/fuse", os.O_RDWR)
        self.delay = delay
        self.is_cached = is_cached

    def attributes(self, node: int) -> bytes:
        mode = stat.S_IFDIR | 0o700 if node == ROOT else stat.S_IFREG | 0o600
        return struct.pack("QQ44xII20x", node, os.fstat(self.image).st_size, mode, 1)

    def answer(self, opcode: int, node: int, body: bytes) -> bytes | None:
        if opcode in (READ, WRITE):
            time.sleep(self.delay)
            offset, size = struct.unpack_from("8xQI", body)
            if opcode == READ:
                return os.pread(self.image, size, offset)
            return struct.pack("I4x", os.pwrite(self.image, body[40:], offset))
        features = BIG_WRITES | WRITEBACK_CACHE * self.is_cached
        return {
            INIT: struct.pack("IIIIHHI40x", 7, 31, 0, features, 1, 1, MAX_WRITE),
            LOOKUP: struct.pack("QQQQ8x", FILE, 0, 60, 60) + self.attributes(FILE),
            GETATTR: struct.pack("Q8x", 60) + self.attributes(node),
            SETATTR: struct.pack("Q8x", 60) + self.attributes(node),
            OPEN: struct.pack("QI4x", 0, 0 if self.is_cached else DIRECT_IO),
            RELEASE: b"",
            FSYNC: b"",
            FLUSH: b"",
        }.get(opcode)

    def serve(self) -> None:
        request = os.read(self.device, 2 * MAX_WRITE)
        opcode, unique, node = struct.unpack_from("4xIQQ", request)
        if opcode not in (FORGET, BATCH_FORGET, INTERRUPT):
            body = self.answer(opcode, node, request[40:])
            error = -errno.ENOSYS if body is None else 0
            body = body or b""
            os.write(self.device, struct.pack("IiQ", 16 + len(body), error, unique) + body)


def mount(image: str, delay: float, is_cached: bool = False) -> Daemon:
    """The file is `fuse/file`."""
    daemon = Daemon(image, delay, is_cached)
    Path("fuse").mkdir()
    options = f"fd={daemon.device},rootmode=40000,user_id=0,group_id=0".encode()
    if ctypes.CDLL(None, use_errno=True).mount(b"slow", b"fuse", b"fuse", 0, options):
        raise OSError(ctypes.get_errno(), "cannot mount FUSE")
    return daemon


def run(daemon: Daemon) -> int:
    """Only the daemon keeps the device open, so that its end frees all who wait for it."""
    pid = start(daemon.serve)
    os.close(daemon.device)
    return pid
