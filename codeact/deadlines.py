"""The host's time limits."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from codeact_worker.protocol.clock import Clock


@contextlib.asynccontextmanager
async def awake_timeout(seconds: float, clock: Clock | None = None) -> AsyncIterator[asyncio.Timeout]:
    """Like `asyncio.timeout`, but time does not count while the process is suspended or `clock` is paused."""
    async with asyncio.timeout(None) as limit:
        with (clock or Clock()).alarm(seconds, lambda: limit.reschedule(0)):
            yield limit
