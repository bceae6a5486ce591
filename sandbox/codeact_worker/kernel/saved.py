"""What saving and restoring a kernel's variables have in common.

Format 1 is a set of parts, each a file that is named by its SHA-256 digest. The first is the index, in JSON:

    python    the version that wrote it
    path      what cells added to `sys.path`; an entry in the workspace is relative to that
    copies    the variables that were also objects of the project's modules
    groups    each has `names`, and a pickled dict of those, as the digest of a `part` or `inline` in base64

Variables that share an object are in one group. A group is loaded by itself, and an unchanged one is stored once.
"""

from __future__ import annotations

import contextlib
import re
import signal
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

_MAX_REASON_CHARS = 160
_IPYTHONS_OWN = re.compile(r"_+|__\w+__|_i+|_i?\d+|_exit_code|_[iod]h")


class Unloaded(NamedTuple):
    """A group that could not be loaded, perhaps only for want of a package."""

    names: list[str]
    data: bytes
    python: str


class KernelState:
    """What this kernel has besides its variables."""

    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.first_path = list(sys.path)
        self.unloaded: list[Unloaded] = []

    def variables(self) -> dict[str, Any]:
        """Return what cells have defined, without IPython's names and those that every cell starts with."""
        hidden = self.shell.user_ns_hidden
        return {
            name: value
            for name, value in self.shell.user_ns.copy().items()
            if isinstance(name, str) and not _IPYTHONS_OWN.fullmatch(name)
            if name not in hidden or hidden[name] is not value
        }


class OutOfTime(BaseException):
    """Ends the work on one variable. It is no `Exception`, since the variable's own code may catch those."""


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    def expire(*_: object) -> None:
        raise OutOfTime

    if seconds <= 0:
        raise OutOfTime
    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler or signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, *timer)


def reason_for(error: BaseException) -> str:
    if isinstance(error, OutOfTime):
        return "it took too long"
    return " ".join(str(error).split())[:_MAX_REASON_CHARS] or type(error).__name__
