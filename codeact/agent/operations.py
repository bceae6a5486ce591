"""Keeps track of what programs have asked of one agent or sandbox, so that it can be queued, stopped and closed."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from codeact.errors import ConfigError, Interrupted
from codeact.hooks import Hooks

T = TypeVar("T")

_LAST_EVENTS_SECONDS = 5

_inside = ContextVar[tuple["Operations", ...]]("inside", default=())


class Operations:
    """Runs the operations of one owner, each in its caller's task on the core's loop.

    An exclusive one, such as a turn or an undo, waits for the one before it. Any other runs at once.
    """

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._running: dict[asyncio.Task[Any], asyncio.Future[None]] = {}
        """Each operation's task, with a future that is done when its work has ended."""
        self._stopped: set[asyncio.Task[Any]] = set()
        self._exclusive: asyncio.Task[Any] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._closing = asyncio.Lock()
        hooks.stop_run = self.interrupt

    @property
    def is_busy(self) -> bool:
        """Tell whether an exclusive operation is running."""
        return self._exclusive is not None

    async def run(
        self, work: Callable[[], Awaitable[T]], is_exclusive: bool = False, may_block_loop: bool = False
    ) -> T:
        """Do the work. Raises `Interrupted` if `interrupt` or `close` stops it, and the error of a hook that fails."""
        if is_exclusive and self.is_busy and self in _inside.get():
            raise ConfigError(
                "A tool or a hook cannot wait for the run that called it. During a run it may use the agent's "
                "steer, interrupt, events, diff, set_model and sandbox."
            )
        if is_exclusive and self.is_busy and self._hooks.would_deadlock and not may_block_loop:
            raise ConfigError(
                "This would wait for the run that is under way, while blocking the event loop which that run needs. "
                "Await the method's async twin instead, such as arun or aundo."
            )
        async with self._closing:  # What is asked for during a close comes after it.
            _inside.set((*_inside.get(), self))
        if self.is_busy and not is_exclusive:  # The events and the hooks belong to that other operation.
            return await self._stoppable(work)
        try:
            value = await self._stoppable(lambda: self._exclusively(work) if is_exclusive else self._followed(work))
        except (Exception, asyncio.CancelledError):
            await self._deliver_last_events(_LAST_EVENTS_SECONDS)
            raise
        await self._deliver_last_events(None)
        return value

    def interrupt(self) -> None:
        """Stop the exclusive operation that is running, if any."""
        if self._exclusive is not None:
            self._stop(self._exclusive)

    async def close(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        """Stop all that runs or waits, and then clean up. That goes on even if the caller is among what is stopped."""
        await asyncio.shield(self._close(clean_up))

    async def _close(self, clean_up: Callable[[], Awaitable[None]]) -> None:
        async with self._closing:
            for task in self._running:
                self._stop(task)
            if self._running:
                await asyncio.wait(self._running.values())
            self._hooks.follow_caller()
            await clean_up()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._hooks.delivered(), _LAST_EVENTS_SECONDS)

    async def _stoppable(self, work: Callable[[], Awaitable[T]]) -> T:
        task = asyncio.current_task()
        assert task is not None
        self._running[task] = asyncio.get_running_loop().create_future()
        try:
            return await work()
        except asyncio.CancelledError:
            if task in self._stopped and task.uncancel() == 0:
                raise Interrupted("It was interrupted.") from None
            raise
        finally:
            self._running.pop(task).set_result(None)
            self._stopped.discard(task)

    async def _exclusively(self, work: Callable[[], Awaitable[T]]) -> T:
        async with self._one_at_a_time:
            self._exclusive = asyncio.current_task()
            try:
                return await self._followed(work)
            finally:
                self._exclusive = None

    async def _followed(self, work: Callable[[], Awaitable[T]]) -> T:
        if self._hooks.failure is not None:  # It failed on an event between two operations.
            raise Interrupted("A hook has failed.")
        self._hooks.follow_caller()
        return await work()

    async def _deliver_last_events(self, seconds: float | None) -> None:
        """Wait for `on_event` to get them, and raise what a hook has raised."""
        failure = None if self.is_busy else self._hooks.take_failure()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._hooks.delivered(), seconds)
        later_failure = None if self.is_busy else self._hooks.take_failure()
        if error := failure or later_failure:
            raise error from error.__cause__

    def _stop(self, task: asyncio.Task[Any]) -> None:
        if task not in self._stopped:  # A second time would cut its clean-up short.
            self._stopped.add(task)
            task.cancel()
