"""Tells that a failed action ran into one of the sandbox's limits."""

from __future__ import annotations

import contextlib
import re
import resource
from pathlib import Path

from codeact_worker.protocol.result import Result

_COUNTERS = {"memory": ("memory.events", "memory/memory.oom_control"), "pids": ("pids.events", "pids/pids.events")}
_ERROR_PATTERNS = {
    "memory": re.compile(r"MemoryError|Cannot allocate memory|cannot allocate \d+ bytes|memory exhausted|bad_alloc"),
    "pids": re.compile(r"fork: (retry: )?Resource temporarily|can't start new thread|BlockingIOError: \[Errno 11\]"),
}


class Limits:
    """The sandbox's limits on memory and processes.

    Under Docker the engine sets them. Otherwise they are resource limits, and the one on memory is for each process.
    """

    def __init__(self, descriptions: dict[str, str], resource_limits: dict[str, int]) -> None:
        self._descriptions = descriptions
        self._has_cgroup = not resource_limits
        self._counts = {name: _read_counter(name) for name in descriptions} if self._has_cgroup else {}
        for name, value in resource_limits.items():
            with contextlib.suppress(ValueError):  # The user's own limit is already lower.
                resource.setrlimit(resource.RLIMIT_DATA if name == "memory" else resource.RLIMIT_NPROC, (value, value))

    def explain(self, result: Result) -> Result:
        """Add a note to a failed result for each limit that the action seems to have reached."""
        if result.get("is_error") or result.get("exit_code"):
            reached = [
                name
                for name in self._descriptions
                if self._has_risen(name) or _ERROR_PATTERNS[name].search(result["output"])
            ]
            notes = [
                f"The sandbox's limit was reached: sandbox.{name} = {self._descriptions[name]}" for name in reached
            ]
            result["notes"] = [*notes, *result.get("notes", ())]
        return result

    def _has_risen(self, name: str) -> bool:
        if not self._has_cgroup:
            return False
        before = self._counts[name]
        self._counts[name] = _read_counter(name)
        return self._counts[name] > before


def _read_counter(name: str) -> int:
    """Return how often the cgroup has hit this limit."""
    pattern = r"^oom_kill (\d+)" if name == "memory" else r"^max (\d+)"
    for file in _COUNTERS[name]:
        with contextlib.suppress(OSError):
            found = re.search(pattern, Path("/sys/fs/cgroup", file).read_text(), re.M)
            return int(found[1]) if found else 0
    return 0
