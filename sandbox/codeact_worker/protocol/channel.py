"""Two-way calls over one byte stream. The host and the worker each hold one end."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import itertools
import os
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from codeact_worker.protocol.framing import (
    CHUNK_BYTES,
    MAX_DATA_BYTES,
    Decoder,
    FrameError,
    Packet,
    encode,
    frames_with_data,
)
from codeact_worker.protocol.result import Refusal

Handler = Callable[..., Awaitable[Any]]
_SET_PIPE_SIZE = 1031  # Python 3.9 has no name for it.
# asyncio reads into a new buffer of 256 KiB. From 128 KiB on, malloc maps and unmaps each one, which slows small calls.
_READ_BYTES = 120 * 1024
_MAX_ERROR_CHARS = 100_000
_MAX_OPEN_REQUESTS = 10_000
_MAX_UNREAD_BYTES = 512 * 1024 * 1024
_MAX_HELD_BYTES = 2 * MAX_DATA_BYTES


class ChannelClosed(Exception):
    """The error for a call whose other end is gone, so that its outcome is unknown."""


class Channel(asyncio.Protocol):
    """One end of a connection on which each side can call the other. It runs over a socket or a pair of pipes.

    The parameters of a call, and a result that is a dict, may have binary data under the key `data`.
    """

    def __init__(self, handlers: Mapping[str, Handler]) -> None:
        self._transports: list[asyncio.BaseTransport] = []
        self._handlers = handlers
        self._decoder = Decoder()
        self._ids = itertools.count()
        self._pending_calls: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._running_handlers: dict[int, asyncio.Task[None]] = {}
        self._held_bytes = 0
        """The size of the data that the running handlers were given."""
        self._sending_chunks = asyncio.Lock()
        self._has_room = asyncio.Event()
        self._has_room.set()
        self.on_packet: Callable[[Packet], None] = lambda _: None
        self.closed_because: str | None = None
        self.closed = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transports.append(transport)
        transport.max_size = _READ_BYTES  # type: ignore[attr-defined]

    def connection_lost(self, exc: Exception | None) -> None:
        self.close("it exited")

    def pause_writing(self) -> None:
        self._has_room.clear()

    def resume_writing(self) -> None:
        self._has_room.set()

    async def call(self, method: str, params: Mapping[str, Any]) -> Any:
        """Run a handler of the other end. Cancelling the call cancels the handler."""
        if self.closed_because is not None:
            raise ChannelClosed(self.closed_because)
        call_id = next(self._ids)
        answer = asyncio.get_running_loop().create_future()
        self._pending_calls[call_id] = answer
        try:
            await self._send_message({"id": call_id, "method": method}, "params", params)
            reply = await answer
        except FrameError as error:
            raise Refusal(f"Nothing was done: {error}.") from None
        except asyncio.CancelledError:
            self.send(encode({"id": call_id, "cancel": True}))
            raise
        finally:
            del self._pending_calls[call_id]
        if "error" in reply:
            raise Refusal(str(reply["error"]))
        return _with_data(reply, "result")

    def tell(self, method: str, params: Mapping[str, Any]) -> None:
        """Call a handler of the other end, without waiting for its answer."""
        self.send(encode({"id": next(self._ids), "method": method, "params": params}))

    def data_received(self, data: bytes) -> None:
        if self.closed_because is not None:
            return
        try:
            for message in self._decoder.feed(data):
                if isinstance(message, Packet):
                    self.on_packet(message)
                else:
                    self._receive(message)
        except FrameError as error:
            self.close(str(error))

    def close(self, reason: str) -> None:
        self.closed_because = self.closed_because or reason
        self.closed.set()
        self._has_room.set()
        while self._transports:
            transport = self._transports.pop()
            if not transport.is_closing():  # `close` would wait for a peer that may never read.
                getattr(transport, "abort", transport.close)()
        for future in self._pending_calls.values():
            if not future.done():
                future.set_exception(ChannelClosed(self.closed_because))
        for task in self._running_handlers.values():
            task.cancel()

    def send(self, frame: bytes) -> None:
        for transport in self._transports:
            if isinstance(transport, asyncio.WriteTransport):
                transport.write(frame)
                if transport.get_write_buffer_size() > _MAX_UNREAD_BYTES:
                    self.close("it stopped reading")

    async def _send_message(self, message: dict[str, Any], key: str, content: Any) -> None:
        """Send a message with this content. Large data waits for room, so that it is never in memory twice."""
        data = content.get("data") if isinstance(content, dict) else None
        if not isinstance(data, (bytearray, memoryview)):
            self.send(encode({**message, key: content}))
            return
        frames = frames_with_data({**message, key: {**content, "data": None}}, data)
        if len(data) <= CHUNK_BYTES:
            self.send(next(frames))
            return
        async with self._sending_chunks:
            for frame in frames:
                await self._has_room.wait()
                self.send(frame)

    def _receive(self, message: dict[str, Any]) -> None:
        call_id = message.get("id")
        if not (isinstance(call_id, int) and 0 <= call_id < 2**63):
            raise FrameError("a message has no id")
        if "method" in message:
            if call_id in self._running_handlers or len(self._running_handlers) >= _MAX_OPEN_REQUESTS:
                raise FrameError("it repeated an id, or has too many requests open")
            task = asyncio.ensure_future(self._answer(message))
            self._running_handlers[call_id] = task
            task.add_done_callback(lambda _: self._running_handlers.pop(call_id))
        elif "cancel" in message:
            if call_id in self._running_handlers:
                self._running_handlers[call_id].cancel()
        elif call_id in self._pending_calls and not self._pending_calls[call_id].done():
            self._pending_calls[call_id].set_result(message)

    async def _answer(self, request: dict[str, Any]) -> None:
        try:
            await self._send_message({"id": request["id"]}, "result", await self._handle(request))
            return
        except FrameError as error:
            text = f"It ran, but its result cannot be sent: {error}."
        except Exception as error:  # Every request gets an answer, or its caller would wait.
            text = str(error) if isinstance(error, Refusal) else f"{type(error).__name__}: {error}"
        self.send(encode({"id": request["id"], "error": text[:_MAX_ERROR_CHARS]}))

    async def _handle(self, request: dict[str, Any]) -> Any:
        size = len(request.get("data", b""))
        if self._held_bytes + size > _MAX_HELD_BYTES:
            raise Refusal(f"Nothing ran: the calls under way may hold {_MAX_HELD_BYTES >> 30} GiB. Make fewer at once.")
        self._held_bytes += size
        try:
            return await self._handlers[request["method"]](**_with_data(request, "params"))
        finally:
            self._held_bytes -= size


def _with_data(message: dict[str, Any], key: str) -> Any:
    """Return a message's parameters or result, with the data that came beside them in its place."""
    content = message.get(key)
    return {**content, "data": message["data"]} if "data" in message and isinstance(content, dict) else content


async def connect_pipes(channel: Channel, incoming: Any, outgoing: Any) -> None:
    loop = asyncio.get_running_loop()
    await loop.connect_write_pipe(lambda: channel, outgoing)
    await loop.connect_read_pipe(lambda: channel, incoming)


async def connect_stdio(channel: Channel) -> None:
    """Connect the channel to stdin and stdout, and move it off descriptors 0 and 1 so that no print corrupts it."""
    incoming = open(os.dup(0), "rb", 0)  # noqa: SIM115
    outgoing = open(os.dup(1), "wb", 0)  # noqa: SIM115
    for pipe in (incoming, outgoing):
        with contextlib.suppress(OSError):  # A larger pipe buffer makes downloads faster.
            fcntl.fcntl(pipe, _SET_PIPE_SIZE, 1024 * 1024)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    await connect_pipes(channel, incoming, outgoing)
