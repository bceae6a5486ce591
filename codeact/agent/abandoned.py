"""Closes an agent or a sandbox that its program has dropped without closing it, or still holds as it exits."""

import atexit
import concurrent.futures
import os
import weakref
from collections.abc import Callable, Coroutine
from typing import Any

from codeact.portal import Job

Close = Callable[[], Coroutine[Any, Any, None]]

_EXIT_SECONDS = 20

_open: dict[object, Close] = {}
_closing: set["concurrent.futures.Future[None]"] = set()
os.register_at_fork(after_in_child=_open.clear)  # They are the parent's to close.
os.register_at_fork(after_in_child=_closing.clear)


def close_when_dropped(owner: object, close: Close) -> None:
    """`close` must not refer to the owner, which would then never be collected."""
    key = object()
    _open[key] = close
    weakref.finalize(owner, _start_closing, key).atexit = False


def _start_closing(key: object) -> None:
    """The garbage collector may call this on any thread, so it does not wait."""
    if close := _open.pop(key, None):
        outcome = Job(close()).outcome
        _closing.add(outcome)
        outcome.add_done_callback(_closing.discard)


@atexit.register
def _close_all() -> None:
    for key in list(_open):
        _start_closing(key)
    concurrent.futures.wait(list(_closing), _EXIT_SECONDS)
