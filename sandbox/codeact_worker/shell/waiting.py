"""Tells whether the running command waits for input.

This is the one thing that is sampled: the system has no event for "a process began to wait".
"""

from __future__ import annotations

import contextlib
import os
import re
import select
import struct
from pathlib import Path

from codeact_worker.processes.table import Process, all_processes, with_descendants
from codeact_worker.shell.terminal import Terminal

_SYSTEM_CALLS = {
    "x86_64": {"select": (23, 270), "poll": (7, 271), "epoll": (232, 281, 441)},
    "aarch64": {"select": (72,), "poll": (73,), "epoll": (22, 441)},
}.get(os.uname().machine, {})
_MAX_DESCRIPTORS = 1024


class InputProbe:
    """Detects a command that waits for input: it listens to the terminal, and did no work between two samples.

    Listening alone proves nothing: apt, ssh and many servers do it while they work.
    """

    def __init__(self, terminal: Terminal, shell_pid: int) -> None:
        self._terminal = terminal
        self._shell_pid = shell_pid
        self._last_sample: set[Process] | None = None

    def is_waiting(self) -> bool:
        previous = self._last_sample
        self._last_sample = self._foreground()
        if previous != self._last_sample:
            return False
        return self._terminal.has_blocked_reader() or any(
            self._listens(thread) for process in self._last_sample for thread in _threads(process.pid)
        )

    def _foreground(self) -> set[Process]:
        processes = list(all_processes())
        group = self._terminal.foreground_group
        members = {process for process in processes if process.group == group}
        # Leave out the shell, since its descendants include the background jobs.
        parents = {process for process in members if process.pid != self._shell_pid}
        return members | with_descendants(parents, processes)

    def _listens(self, thread: Path) -> bool:
        # The thread may be running, may have ended, or may belong to another user.
        with contextlib.suppress(OSError, ValueError, struct.error):
            return any(
                os.readlink(thread / "fd" / str(descriptor)) in (self._terminal.path, "/dev/tty")
                for descriptor in _awaited_descriptors(thread)
            )
        return False


def _threads(pid: int) -> list[Path]:
    try:
        return list(Path(f"/proc/{pid}/task").iterdir())
    except OSError:
        return []


def _awaited_descriptors(thread: Path) -> list[int]:
    """Return the descriptors that a thread blocked in select, poll or epoll wants to read."""
    number, first, second = (int(word, 0) for word in (thread / "syscall").read_text().split()[:3])
    if number in _SYSTEM_CALLS.get("select", ()) and second:
        count = min(first, _MAX_DESCRIPTORS)
        bits = int.from_bytes(_read_memory(thread, second, (count + 7) // 8), "little")
        return [descriptor for descriptor in range(count) if bits >> descriptor & 1]
    if number in _SYSTEM_CALLS.get("poll", ()):
        entries = struct.iter_unpack("ihh", _read_memory(thread, first, 8 * min(second, _MAX_DESCRIPTORS)))
        return [descriptor for descriptor, events, _ in entries if descriptor >= 0 and events & select.POLLIN]
    if number in _SYSTEM_CALLS.get("epoll", ()):
        watched = re.findall(r"tfd:\s*(\d+) events:\s*(\w+)", (thread / "fdinfo" / str(first)).read_text())
        return [int(descriptor) for descriptor, events in watched if int(events, 16) & select.POLLIN]
    return []


def _read_memory(thread: Path, address: int, size: int) -> bytes:
    with (thread / "mem").open("rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
