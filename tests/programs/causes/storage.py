"""Scenes of files and disks, for a mount namespace of their own and an empty directory."""

import mmap
import os
import subprocess
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import slow_fuse
from stage import Roles, play, shell, stop

MIB = 1 << 20
cleanup = ExitStack()


def slow_file(delay: float, is_cached: bool = False) -> None:
    daemon = slow_fuse.run(slow_fuse.mount("image", delay, is_cached))
    cleanup.callback(stop, daemon)
    print("role daemon", daemon, flush=True)


def disk(delay: float | None) -> None:
    """Mounts ext4 from a loop device on `disk`, with the file `data`."""
    shell(
        "mkdir disk seed; head -c 8M /dev/urandom >seed/data; truncate -s 64M image;"
        "mkfs.ext4 -q -b 4096 -E lazy_itable_init=0 -d seed image"
    )
    if delay is not None:
        slow_file(delay)
    shell(f"mount -o loop,noatime {'image' if delay is None else 'fuse/file'} disk")
    cleanup.callback(shell, "umount disk")


def fuse() -> Roles:
    shell("truncate -s 1M image")
    slow_file(0.1)
    return {"reader": lambda: os.pread(os.open("fuse/file", os.O_RDONLY), 10, 0)}


def dirty_pages() -> Roles:
    """The kernel gives a FUSE mount a hundredth of the machine's dirty pages."""
    shell("truncate -s 4G image")
    slow_file(0.005, is_cached=True)

    def writer() -> None:
        file = os.open("fuse/file", os.O_WRONLY)
        for _ in range(4096):
            os.write(file, bytes(MIB))

    return {"writer": writer}


def busy_disk() -> Roles:
    disk(0.02)
    page, block = mmap.mmap(-1, 4096), mmap.mmap(-1, MIB // 8)

    def reader() -> None:
        data = os.open("disk/data", os.O_RDONLY | os.O_DIRECT)
        while True:
            os.preadv(data, [page], 0)

    def neighbour() -> None:
        file = os.open("disk/other", os.O_WRONLY | os.O_CREAT | os.O_DIRECT)
        while True:
            os.pwrite(file, block, 0)

    return {"reader": reader, "neighbour": neighbour}


def journal() -> Roles:
    disk(0.02)

    def writer() -> None:
        directory = os.open("disk", os.O_RDONLY)
        while True:
            Path("disk/new").mkdir()
            Path("disk/new").rmdir()
            os.fsync(directory)

    return {"writer": writer}


def cold_pages(delay: float | None) -> Roles:
    disk(delay)

    def reader() -> None:
        data = os.open("disk/data", os.O_RDONLY)
        while True:
            os.posix_fadvise(data, 0, 0, os.POSIX_FADV_DONTNEED)
            with mmap.mmap(data, 0, prot=mmap.PROT_READ) as pages:
                pages.madvise(mmap.MADV_RANDOM)
                for offset in range(0, 4 * 4096, 4096):
                    pages[offset]
                    os.getppid()

    return {"reader": reader}


def frozen() -> Roles:
    disk(None)

    def backup() -> None:
        # In a session of its own, so that it thaws the disk whatever becomes of the scene.
        script = "fsfreeze --freeze disk; sleep 0.3; fsfreeze --unfreeze disk"
        subprocess.run(["flock", "seed", "sh", "-c", script], start_new_session=True, check=True)
        time.sleep(0.1)

    def writer() -> None:
        Path("disk/log").write_text("line")
        time.sleep(0.01)

    cleanup.callback(shell, "flock seed true")
    return {"backup": backup, "writer": writer}


def shared_file() -> Roles:
    shell("mkdir memory; mount -t tmpfs tmpfs memory")
    file = os.open("memory/shared.log", os.O_WRONLY | os.O_CREAT)

    def holder() -> None:
        os.posix_fallocate(file, 0, 400 * MIB)
        os.ftruncate(file, 0)
        time.sleep(0.02)

    def writer() -> None:
        os.pwrite(file, b"line", 0)
        time.sleep(0.005)

    return {"holder": holder, "writer": writer}


def shared_directory() -> Roles:
    disk(0.03)
    shell("mkdir disk/spool; chattr +D disk/spool")

    def holder() -> None:
        Path("disk/spool/entry").mkdir()
        Path("disk/spool/entry").rmdir()
        time.sleep(0.01)

    def lister() -> None:
        os.listdir("disk/spool")
        time.sleep(0.005)

    return {"holder": holder, "lister": lister}


with cleanup:
    play(
        {
            "fuse": fuse,
            "dirty-pages": dirty_pages,
            "busy-disk": busy_disk,
            "journal": journal,
            "cold-pages": partial(cold_pages, 0.02),
            "quick-cold-pages": partial(cold_pages, 0.001),
            "frozen": frozen,
            "shared-file": shared_file,
            "shared-directory": shared_directory,
        }
    )
