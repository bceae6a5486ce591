"""A run's events as an iterator, for `for` and for `async for`."""

import asyncio
import queue
from collections.abc import AsyncIterator, Callable, Iterator

from codeact.events import Event, Listener, Result
from codeact.portal import Job


class EventStream:
    """The run begins with the iteration, and leaving the iteration early interrupts it."""

    def __init__(self, begin: Callable[[Listener], Job[Result]]) -> None:
        self._begin = begin

    def __iter__(self) -> Iterator[Event]:
        events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        job = self._begin(events.put)
        job.outcome.add_done_callback(lambda _: events.put(None))
        try:
            yield from iter(events.get, None)
            job.result()
        finally:
            job.stop()

    async def __aiter__(self) -> AsyncIterator[Event]:
        loop = asyncio.get_running_loop()
        events: asyncio.Queue[Event | None] = asyncio.Queue()

        def put(event: Event | None) -> None:
            if not loop.is_closed():
                loop.call_soon_threadsafe(events.put_nowait, event)

        job = self._begin(put)
        job.outcome.add_done_callback(lambda _: put(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            await job.aresult()
        finally:
            await job.astop()
