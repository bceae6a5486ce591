"""Finding, ending and describing processes."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    """One process, at the moment when it was looked at."""

    pid: int
    name: str
    parent: int
    group: int
    session: int
    cpu_ticks: int
    child_faults: int
    """This counts the page faults of its ended children. Even the briefest child adds some."""


def all_processes() -> Iterator[Process]:
    """Yield every process, or nothing on a system without /proc."""
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):  # The process has just ended.
            start, _, rest = (folder / "stat").read_text(errors="replace").rpartition(")")
            fields = rest.split()
            yield Process(
                pid=int(folder.name),
                name=start.partition("(")[2],
                parent=int(fields[1]),
                group=int(fields[2]),
                session=int(fields[3]),
                cpu_ticks=int(fields[11]) + int(fields[12]),
                child_faults=int(fields[8]),
            )


def all_pids() -> set[int]:
    """Return the ids of all processes, which is much quicker than describing them."""
    try:
        return {int(name) for name in os.listdir("/proc") if name.isdigit()}
    except OSError:
        return set()


def with_descendants(roots: set[Process], processes: list[Process]) -> set[Process]:
    family = set(roots)
    parents = {process.pid for process in roots}
    while children := {process for process in processes if process.parent in parents} - family:
        family |= children
        parents = {child.pid for child in children}
    return family


def signal_group(group: int, number: int) -> None:
    if group > 1:  # A terminal with no foreground reports 0, which would mean our own group.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def kill_session(leader: int) -> None:
    for group in {leader, *(process.group for process in all_processes() if process.session == leader)}:
        signal_group(group, signal.SIGKILL)


def kill_tree(root: int) -> None:
    """Kill a process and its descendants, including those that have sessions of their own."""
    processes = list(all_processes())
    family = with_descendants({process for process in processes if process.pid == root}, processes)
    for group in {root, *(process.group for process in family)}:
        signal_group(group, signal.SIGKILL)


def shell_status(returncode: int) -> int:
    """Convert a return code to a shell's exit status, in which death by a signal is 128 plus its number."""
    return returncode if returncode >= 0 else 128 - returncode
