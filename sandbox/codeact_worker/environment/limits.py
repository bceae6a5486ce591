"""Tells that a failed action ran into one of the sandbox's limits."""

from __future__ import annotations

import contextlib
import re
import resource
from pathlib import Path

from codeact_worker.protocol.result import Result

_COUNTERS = {"memory": ("memory.events", "memory/memory.oom_control"), "pids": ("pids.events", "pids/pids.events")}
_SIGNS = {
    "memory": re.compile(r"MemoryError|Cannot allocate memory|cannot allocate \d+ bytes|memory exhausted|bad_alloc"),
    "pids": re.compile(r"fork: (retry: )?Resource temporarily|can't start new thread|BlockingIOError: \[Errno 11\]"),
}


class Limits:
    """Under Docker the engine sets them. Else they are resource limits, and that on memory is for each process."""

    def __init__(self, described: dict[str, str], own: dict[str, int]) -> None:
        self._described = described
        self._has_cgroup = not own
        self._counts = {name: _count(name) for name in described} if self._has_cgroup else {}
        for name, value in own.items():
            with contextlib.suppress(ValueError):  # The user's own is lower.
                resource.setrlimit(resource.RLIMIT_DATA if name == "memory" else resource.RLIMIT_NPROC, (value, value))

    def explain(self, result: Result) -> Result:
        if result.get("is_error") or result.get("exit_code"):
            reached = [
                name for name in self._described if self._has_risen(name) or _SIGNS[name].search(result["output"])
            ]
            notes = [f"The sandbox's limit was reached: sandbox.{name} = {self._described[name]}" for name in reached]
            result["notes"] = [*notes, *result.get("notes", ())]
        return result

    def _has_risen(self, name: str) -> bool:
        if not self._has_cgroup:
            return False
        before, self._counts[name] = self._counts[name], _count(name)
        return self._counts[name] > before


def _count(name: str) -> int:
    for file in _COUNTERS[name]:
        with contextlib.suppress(OSError):
            found = re.search(
                r"^oom_kill (\d+)" if name == "memory" else r"^max (\d+)",
                Path("/sys/fs/cgroup", file).read_text(),
                re.M,
            )
            return int(found[1]) if found else 0
    return 0
