"""Cancelling a call once it is known to be under way."""

import asyncio

import pytest

from tests.support.commands import wait_until


def cancel_when(condition, coroutine):
    """Run the coroutine until the condition holds, then cancel it and wait for its clean-up."""

    async def main():
        running = asyncio.ensure_future(coroutine)
        await asyncio.to_thread(wait_until, condition)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running

    asyncio.run(main())
