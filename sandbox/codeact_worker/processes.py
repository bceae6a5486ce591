"""Finding, ending and describing processes."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    name: str
    parent: int
    group: int
    session: int
    cpu_ticks: int


def all_processes() -> Iterator[Process]:
    """Nothing, on a system without /proc."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):  # It has just ended.
            start, _, rest = (folder / "stat").read_text(errors="replace").rpartition(")")
            fields = rest.split()
            parent, group, session, user, system = (int(fields[i]) for i in (1, 2, 3, 11, 12))
            yield Process(int(folder.name), start.partition("(")[2], parent, group, session, user + system)


def signal_group(group: int, number: int) -> None:
    if group > 1:  # A terminal with no foreground reports 0, which would mean our own group.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def kill_session(leader: int) -> None:
    for group in {leader, *(process.group for process in all_processes() if process.session == leader)}:
        signal_group(group, signal.SIGKILL)


def kill_tree(root: int) -> None:
    """Also the descendants that have sessions of their own."""
    processes, family = list(all_processes()), [root]
    for pid in family:
        family += [process.pid for process in processes if process.parent == pid]
    for group in {root, *(process.group for process in processes if process.pid in family)}:
        signal_group(group, signal.SIGKILL)


def shell_status(returncode: int) -> int:
    """A return code as a shell gives it: death by a signal is 128 plus its number."""
    return returncode if returncode >= 0 else 128 - returncode
