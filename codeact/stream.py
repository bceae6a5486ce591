"""A run's events as an iterator, for `for` and for `async for`."""

import asyncio
import queue
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

from codeact.errors import ConfigError
from codeact.portal import for_async_caller, for_sync_caller

T = TypeVar("T")


class Stream(Generic[T]):
    """The events of one run, which begins with the iteration. Leaving the iteration early interrupts it."""

    def __init__(self, work: Callable[[Callable[[T], None]], Coroutine[Any, Any, object]]) -> None:
        self._work = work
        self._has_begun = False
        self._stepped: AsyncGenerator[T] | None = None

    def __iter__(self) -> Iterator[T]:
        events: queue.SimpleQueue[T | None] = queue.SimpleQueue()
        job = for_sync_caller(self._begin(events.put))
        job.outcome.add_done_callback(lambda _: events.put(None))
        try:
            yield from iter(events.get, None)
            job.result()
        finally:
            job.stop()

    def __aiter__(self) -> AsyncIterator[T]:
        return self._stepped or self._iterate()  # Not kept, so that `break` ends it.

    async def __anext__(self) -> T:
        self._stepped = self._stepped or self._iterate()
        return await anext(self._stepped)

    async def aclose(self) -> None:
        """End a run that `anext` began."""
        if self._stepped is not None:
            await self._stepped.aclose()

    def _begin(self, emit: Callable[[T], None]) -> Coroutine[Any, Any, object]:
        if self._has_begun:
            raise ConfigError("A stream can be read only once. Keep its events in a list, or start another run.")
        self._has_begun = True
        return self._work(emit)

    async def _iterate(self) -> AsyncGenerator[T]:
        loop = asyncio.get_running_loop()
        events: asyncio.Queue[T | None] = asyncio.Queue()

        def put(event: T | None) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(events.put_nowait, event)

        job = for_async_caller(self._begin(put))
        job.outcome.add_done_callback(lambda _: put(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            await job.aresult()
        finally:
            await job.astop()
