"""Deadlines that count only the time in which the awaited work could go on. Both ends of the channel use them.

They stand still while this process is suspended, as by Ctrl-Z or a laptop's sleep, and while the host runs a tool.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# Without this limit, `while True: slow_tool()` would never time out.
MAX_PAUSE_SECONDS = 3600
_TICK_SECONDS = 0.25
_MIN_WAIT_SECONDS = 0.01
_SUSPENSION_SECONDS = 1.0


class Stopwatch:
    """Measures the time for which this process has been awake.

    Nothing tells a process that it was suspended. Read this several times a second, since a long gap between two
    readings is taken to be a suspension.
    """

    def __init__(self) -> None:
        self._last_reading = time.monotonic()
        self._elapsed = 0.0

    def elapsed(self) -> float:
        now = time.monotonic()
        gap = now - self._last_reading
        self._last_reading = now
        self._elapsed += gap if gap < _SUSPENSION_SECONDS else _TICK_SECONDS
        return self._elapsed


class Clock:
    """Sets alarms, which can be paused together."""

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
    def alarm(self, seconds: float, callback: Callable[[], object]) -> Iterator[None]:
        """Call `callback` if the block is still running after `seconds`."""
        loop = asyncio.get_running_loop()
        stopwatch = Stopwatch()
        extension = 0.0
        timer: asyncio.TimerHandle

        def tick(awake_before: float, paused_before: float) -> None:
            nonlocal timer, extension
            awake = stopwatch.elapsed()
            paused = self._time_paused()
            extension += min(paused - paused_before, awake - awake_before)  # Do not count a suspension twice.
            left = seconds + min(extension, MAX_PAUSE_SECONDS) - awake
            if left > 0:
                timer = loop.call_later(min(max(left, _MIN_WAIT_SECONDS), _TICK_SECONDS), tick, awake, paused)
            else:
                callback()

        timer = loop.call_later(min(seconds, _TICK_SECONDS), tick, 0.0, self._time_paused())
        try:
            yield
        finally:
            timer.cancel()

    async def wait(self, futures: Iterable[asyncio.Future[Any]], seconds: float) -> bool:
        """Wait until one of the futures is done or the time is up, and tell whether one is done."""
        awaited = list(futures)
        expired = asyncio.get_running_loop().create_future()
        with self.alarm(seconds, lambda: expired.set_result(None)):
            await asyncio.wait([*awaited, expired], return_when=asyncio.FIRST_COMPLETED)
        return any(future.done() for future in awaited)

    def _time_paused(self) -> float:
        return self._earlier_pauses + (time.monotonic() - self._paused_at if self.open_pauses else 0)
