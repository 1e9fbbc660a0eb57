"""Runs a scene: `FILE SCENE` starts its roles, each in a process of its own.

It prints each role's name and pid, and then `ready`. When its input ends, so do they.
"""

import os
import select
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping

Role = Callable[[], object]
Roles = dict[str, Role]


def shell(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True)


def start(role: Role) -> int:
    """The role is played again and again."""
    if pid := os.fork():
        return pid
    try:
        while True:
            role()
    except BaseException:
        traceback.print_exc()
        raise
    finally:
        os._exit(1)


def stop(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def play(scenes: Mapping[str, Callable[[], Roles]]) -> None:
    pids = {name: start(role) for name, role in scenes[sys.argv[1]]().items()}
    for name, pid in pids.items():
        print("role", name, pid)
    print("ready", flush=True)
    select.select([sys.stdin], [], [])
    for pid in pids.values():
        stop(pid)
