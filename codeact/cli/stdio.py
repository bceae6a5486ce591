"""The line to a client that has started us as its server, and the life of such a server."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from codeact.portal import in_thread

MAX_MESSAGE_BYTES = 64 * 1024**2


class MessageTooLong(Exception):
    """A line from the client that is over the limit. It has been skipped."""

    def __init__(self) -> None:
        limit = f"{MAX_MESSAGE_BYTES >> 20} MiB"
        super().__init__(f"A message was over the limit of {limit}, and was dropped. Put large data in a file.")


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

    async def read_line(self) -> bytes:
        """Return the next line, or nothing once the client has gone. Raises `MessageTooLong`."""
        return await in_thread(self._read_line)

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

    def _read_line(self) -> bytes:
        with contextlib.suppress(ConnectionError):  # Some clients give us a socket.
            line = self._input.readline(MAX_MESSAGE_BYTES + 1)
            if len(line) <= MAX_MESSAGE_BYTES:
                return line
            while line and not line.endswith(b"\n"):
                line = self._input.readline(MAX_MESSAGE_BYTES)
            raise MessageTooLong
        return b""

    def _write(self, data: bytes) -> None:
        self._output.write(data)
        self._output.flush()
