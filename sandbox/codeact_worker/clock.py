"""A deadline that stands still while the host runs a tool. Both ends of the channel keep one."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

# Or `while True: slow_tool()` would never end.
MAX_PAUSE_SECONDS = 3600
_LEAST_WAIT_SECONDS = 0.1


class Clock:
    def __init__(self) -> None:
        self.open_pauses = 0
        self._paused_at = 0.0
        self._earlier_pauses = 0.0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        if not self.open_pauses:
            self._paused_at = time.monotonic()
        self.open_pauses += 1
        try:
            yield
        finally:
            self.open_pauses -= 1
            if not self.open_pauses:
                self._earlier_pauses += time.monotonic() - self._paused_at

    @contextlib.contextmanager
    def alarm(self, seconds: float, ring: Callable[[], object]) -> Iterator[None]:
        loop, due, paused_before = asyncio.get_running_loop(), time.monotonic() + seconds, self._time_paused()

        timer: asyncio.TimerHandle

        def check() -> None:
            nonlocal timer
            left = due + min(self._time_paused() - paused_before, MAX_PAUSE_SECONDS) - time.monotonic()
            if left > 0:
                timer = loop.call_later(max(left, _LEAST_WAIT_SECONDS), check)
            else:
                ring()

        timer = loop.call_later(seconds, check)
        try:
            yield
        finally:
            timer.cancel()

    def _time_paused(self) -> float:
        return self._earlier_pauses + (time.monotonic() - self._paused_at if self.open_pauses else 0)
