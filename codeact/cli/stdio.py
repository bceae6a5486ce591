"""The line to a client that has started us as its server, and the life of such a server."""

import asyncio
import contextlib
import json
import os
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from codeact.portal import in_thread

_MAX_MESSAGE_BYTES = 64 * 1024**2
Message = dict[str, Any]

_PARSE_ERROR = -32700
_INVALID_REQUEST = -32600


class _BadMessage(Exception):
    """A line from the client that is no JSON-RPC message."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text)
        self.code = code


class Stdio:
    """Takes stdin and stdout for the protocol alone.

    From then on, whatever a tool or its child process prints goes to stderr, and it reads an empty stdin.
    """

    def __init__(self) -> None:
        self._input = os.fdopen(os.dup(0), "rb")
        self._output = os.fdopen(os.dup(1), "wb")
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._writing = asyncio.Lock()
        self._ended = asyncio.Event()

    async def read_message(self) -> Message | None:
        """Return the next message, or None once the client has gone. A line that is no message gets an error."""
        while True:
            try:
                return await in_thread(self._read_message)
            except _BadMessage as bad:
                error = {"code": bad.code, "message": str(bad)}
                await self.write_line(json.dumps({"jsonrpc": "2.0", "id": None, "error": error}))

    async def write_line(self, line: str) -> None:
        """Write a line. If the client has gone, the server ends."""
        await asyncio.shield(self._write_in_turn(line))  # Another line must never begin before this one has ended.

    async def serve(self, server: Coroutine[Any, Any, object], clean_up: Callable[[], Awaitable[None]]) -> None:
        """Run the server until the client has gone or a signal ends it. No signal cuts the clean-up short."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._ended.set)
        serving = asyncio.create_task(server)
        serving.add_done_callback(lambda _: self._ended.set())
        await self._ended.wait()
        serving.cancel()
        await clean_up()
        with contextlib.suppress(asyncio.CancelledError):
            await serving

    async def _write_in_turn(self, line: str) -> None:
        try:
            async with self._writing:
                await in_thread(self._write, f"{line}\n".encode())
        except OSError:
            self._ended.set()

    def _read_message(self) -> Message | None:
        for line in iter(self._read_line, b""):
            if line.strip():
                return _parsed(line)
        return None

    def _read_line(self) -> bytes:
        with contextlib.suppress(ConnectionError):  # Some clients give us a socket.
            line = self._input.readline(_MAX_MESSAGE_BYTES + 1)
            if len(line) <= _MAX_MESSAGE_BYTES:
                return line
            while line and not line.endswith(b"\n"):
                line = self._input.readline(_MAX_MESSAGE_BYTES)
            limit = f"the limit of {_MAX_MESSAGE_BYTES >> 20} MiB"
            raise _BadMessage(_INVALID_REQUEST, f"The message is over {limit}. Put large data in a file.")
        return b""

    def _write(self, data: bytes) -> None:
        self._output.write(data)
        self._output.flush()


def _parsed(line: bytes) -> Message:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        raise _BadMessage(_PARSE_ERROR, "The line is not valid JSON. Send one JSON-RPC message a line.") from None
    is_well_formed = (
        isinstance(message, dict)
        and ("method" in message or "id" in message)
        and isinstance(message.get("method", ""), str)
        and isinstance(message.get("id"), str | int | None)
    )
    if not is_well_formed:
        raise _BadMessage(_INVALID_REQUEST, "The line is no JSON-RPC message. Send one object with a method or an id.")
    return dict(message)
