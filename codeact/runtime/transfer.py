"""Moves files between the host and a worker in pieces, so that a large one is never in memory."""

import asyncio
import contextlib
import os
import secrets
from typing import IO, Any, Self

from codeact.deadlines import awake_timeout
from codeact.portal import in_thread
from codeact_worker.protocol.channel import Channel, ChannelClosed
from codeact_worker.protocol.result import Refusal

FAILURES = (ChannelClosed, Refusal, TimeoutError)
"""What a request to the worker may raise."""

_PIECE_BYTES = 4 * 1024 * 1024
_PIECE_SECONDS = 120
_END_SECONDS = 5


class Transfer:
    """A folder in the sandbox that lasts for one `async with`. The host never looks into what it fetches."""

    def __init__(self, channel: Channel) -> None:
        self.name = secrets.token_hex(6)
        self._channel = channel

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with contextlib.suppress(*FAILURES):
            await asyncio.wait_for(self._channel.call("end_transfer", {"transfer": self.name}), _END_SECONDS)

    async def send(self, name: str, file: IO[bytes]) -> None:
        """Send the whole file. Several transfers may read one file at once."""
        offset = 0
        while data := await in_thread(os.pread, file.fileno(), _PIECE_BYTES, offset):
            await self._call("write_piece", name=name, data=memoryview(data))
            offset += len(data)

    async def fetch(self, name: str, file: IO[bytes], max_bytes: int) -> int:
        """Write the sandbox's file into this one, and return its size."""
        size = 0
        while True:
            reply = await self._call("read_piece", name=name, offset=size, size=_PIECE_BYTES)
            data = reply.get("data") if isinstance(reply, dict) else None
            if not isinstance(data, bytes | bytearray | memoryview):
                raise Refusal("the sandbox's answer could not be read")
            size += len(data)
            if size > max_bytes:
                raise Refusal(f"it is over the limit of {max_bytes >> 20:,} MiB")
            await in_thread(file.write, data)
            if len(data) < _PIECE_BYTES:
                await in_thread(file.flush)
                return size

    async def _call(self, method: str, **params: Any) -> Any:
        async with awake_timeout(_PIECE_SECONDS):
            return await self._channel.call(method, {"transfer": self.name, **params})
