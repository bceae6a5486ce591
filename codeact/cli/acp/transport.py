"""Carries the protocol's messages on our stdio, one a line."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from acp import RequestError

from codeact.cli.stdio import MessageTooLong, Stdio

Message = dict[str, Any]


class Transport:
    """What the library sends and receives with. A line that is no message gets an error, and the rest go on."""

    def __init__(self, stdio: Stdio, after_response: Callable[[Message], Awaitable[None]]) -> None:
        self._stdio = stdio
        self._after_response = after_response

    async def send(self, message: Message) -> None:
        await self._stdio.write_line(json.dumps(message))
        if isinstance(message.get("result"), dict):
            await self._after_response(message["result"])

    async def receive(self) -> Message | None:
        while True:
            try:
                line = await self._stdio.read_line()
                if not line:
                    return None
                if line.strip():
                    return _parsed(line)
            except MessageTooLong as error:
                await self._refuse(RequestError(RequestError.invalid_request().code, str(error)))
            except RequestError as error:
                await self._refuse(error)

    async def close(self) -> None:
        """The streams close with the process."""

    async def _refuse(self, error: RequestError) -> None:
        await self.send({"jsonrpc": "2.0", "id": None, "error": error.to_error_obj()})


def _parsed(line: bytes) -> Message:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        raise RequestError.parse_error() from None
    is_well_formed = (
        isinstance(message, dict)
        and ("method" in message or "id" in message)
        and isinstance(message.get("method", ""), str)
        and isinstance(message.get("id"), str | int | None)
    )
    if not is_well_formed:
        raise RequestError.invalid_request()
    return dict(message)
