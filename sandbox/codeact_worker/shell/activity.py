"""Tells a silent command that works, such as `pytest -q | tail`, from one that idles, such as a server."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from codeact_worker.processes.table import Process, all_processes, with_descendants
from codeact_worker.shell.terminal import Terminal

# An idle server still wakes up for its timers, so work begins above these rates.
_BUSY_CPU_SHARE = 0.05
_BUSY_BYTES_PER_SECOND = 100
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_ESTABLISHED = "01"


class _Usage(NamedTuple):
    """The resources that a job has used so far."""

    pids: frozenset[int]
    child_faults: int
    cpu_ticks: int
    file_bytes: int
    network_bytes: int


class ActivityProbe:
    """Compares a job's counters with those of the last time that it was seen to work."""

    def __init__(self, terminal: Terminal, shell_pid: int, older_pids: set[int], window: float) -> None:
        """Watch a job, which is idle if it does too little for `window` seconds. `older_pids` ran before it did."""
        self._terminal = terminal
        self._shell_pid = shell_pid
        self._older_pids = older_pids
        self._busy_ticks = max(2, _BUSY_CPU_SHARE * window * _TICKS_PER_SECOND)
        self._busy_bytes = _BUSY_BYTES_PER_SECOND * window
        self._baseline: _Usage | None = None

    def has_worked(self) -> bool:
        """Tell whether the job has done real work since this last returned True."""
        usage = _usage_of(self._job())
        if self._baseline is not None and not self._is_work(self._baseline, usage):
            return False
        self._baseline = usage
        return True

    def _is_work(self, before: _Usage, now: _Usage) -> bool:
        return (
            now.pids != before.pids
            or now.child_faults != before.child_faults  # A child came and went between two samples.
            or now.cpu_ticks - before.cpu_ticks >= self._busy_ticks
            or now.file_bytes - before.file_bytes >= self._busy_bytes
            # Linux counts traffic for the whole sandbox only.
            or (now.network_bytes - before.network_bytes >= self._busy_bytes and _has_connection(now.pids))
        )

    def _job(self) -> set[Process]:
        """Return the shell and all that the command started. Older background jobs count only during `wait`."""
        processes = list(all_processes())
        group = self._terminal.foreground_group
        shell = {process for process in processes if process.pid == self._shell_pid}
        roots = {
            process
            for process in processes
            if process.group == group or (process.parent == self._shell_pid and process.pid not in self._older_pids)
        }
        return shell | with_descendants(roots, processes)


def _usage_of(job: set[Process]) -> _Usage:
    return _Usage(
        pids=frozenset(process.pid for process in job),
        child_faults=sum(process.child_faults for process in job),
        cpu_ticks=sum(process.cpu_ticks for process in job),
        file_bytes=sum(_file_bytes(process.pid) for process in job),
        network_bytes=_network_bytes(),
    )


def _file_bytes(pid: int) -> int:
    """Return what the process has read and written, pipes included."""
    return sum(int(row[1]) for row in _rows(f"/proc/{pid}/io") if row[0] in ("rchar:", "wchar:"))


def _network_bytes() -> int:
    """Return what all interfaces have received and sent. The proxy's traffic crosses the loopback."""
    return sum(int(row[-16]) + int(row[-8]) for row in _rows("/proc/net/dev")[2:] if len(row) > 16)


def _has_connection(pids: Iterable[int]) -> bool:
    rows = _rows("/proc/net/tcp") + _rows("/proc/net/tcp6")
    sockets = {f"socket:[{row[9]}]" for row in rows if row[3] == _ESTABLISHED}
    for pid in pids:
        with contextlib.suppress(OSError):  # The process has ended, or belongs to another user.
            if any(os.readlink(descriptor) in sockets for descriptor in Path(f"/proc/{pid}/fd").iterdir()):
                return True
    return False


def _rows(path: str) -> list[list[str]]:
    try:
        return [line.split() for line in Path(path).read_text().splitlines()]
    except OSError:
        return []
