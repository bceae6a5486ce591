"""The one event loop that the async core runs on, and the ways in from other threads and loops.

It has a thread of its own, so the sync API works inside a notebook's running loop, and one
sandbox can serve sync calls and several `asyncio.run`s alike.
"""

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

T = TypeVar("T")


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="codeact", daemon=True).start()
    return loop


_creating_loop = threading.Lock()
os.register_at_fork(after_in_child=_loop.cache_clear)


class Job(Generic[T]):
    """A coroutine running on the loop. Whoever gives up on it waits for its clean-up."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self.outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
        self.outcome.set_running_or_notify_cancel()
        with _creating_loop:
            self._loop = _loop()
        self._loop.call_soon_threadsafe(self._begin, coroutine)

    def result(self) -> T:
        try:
            return self.outcome.result()
        finally:
            self.stop()

    async def aresult(self) -> T:
        try:
            return await asyncio.wrap_future(self.outcome)
        finally:
            await self.astop()

    def stop(self) -> None:
        if self._cancel():
            concurrent.futures.wait([self.outcome])

    async def astop(self) -> None:
        if self._cancel():
            await asyncio.gather(asyncio.wrap_future(self.outcome), return_exceptions=True)

    def _cancel(self) -> bool:
        if self.outcome.done():
            return False
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())
        return True

    def _begin(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(coroutine)
        self._task.add_done_callback(lambda task: _settle(self.outcome, task.result))


async def in_thread(function: Callable[..., T], *args: Any) -> T:
    """Like `asyncio.to_thread`, but work that was given up on does not keep the process alive."""
    outcome: concurrent.futures.Future[T] = concurrent.futures.Future()
    threading.Thread(target=_settle, args=(outcome, lambda: function(*args)), daemon=True).start()
    return await asyncio.wrap_future(outcome)


async def together(*coroutines: Coroutine[Any, Any, object]) -> None:
    """The first failure cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


def _settle(outcome: concurrent.futures.Future[T], produce: Callable[[], T]) -> None:
    with contextlib.suppress(concurrent.futures.InvalidStateError):  # Nobody waits any more.
        try:
            value = produce()
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(value)
