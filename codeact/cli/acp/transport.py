"""Carries the protocol's messages on our stdio, one a line."""

import json
from collections.abc import Awaitable, Callable

from codeact.cli.stdio import Message, Stdio


class Transport:
    """What the library sends and receives with. It also tells when a response has gone out."""

    def __init__(self, stdio: Stdio, after_response: Callable[[Message], Awaitable[None]]) -> None:
        self._stdio = stdio
        self._after_response = after_response

    async def send(self, message: Message) -> None:
        await self._stdio.write_line(json.dumps(message))
        if isinstance(message.get("result"), dict):
            await self._after_response(message["result"])

    async def receive(self) -> Message | None:
        return await self._stdio.read_message()

    async def close(self) -> None:
        """The streams close with the process."""
