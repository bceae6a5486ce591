"""Carries TCP connections over the channel. Each may have only so much under way, so commands never wait long."""

from __future__ import annotations

import asyncio
import itertools
import socket
from collections.abc import Awaitable, Callable
from typing import cast

from codeact_worker.protocol.channel import Channel, ChannelClosed
from codeact_worker.protocol.framing import Packet
from codeact_worker.protocol.result import Refusal

_DATA, _CREDIT, _END, _CLOSE = range(4)
_WINDOW_BYTES = 1024 * 1024
_MAX_OPEN = 512


class Tunnels:
    def __init__(self, channel: Channel, is_host: bool) -> None:
        self.open: dict[int, Tunnel] = {}
        self._channel = channel
        self._numbers = itertools.count(int(is_host), 2)
        channel.on_packet = self._receive

    async def attach(self, connection: socket.socket, number: int | None = None) -> Tunnel:
        number = next(self._numbers) if number is None else number
        if number in self.open or len(self.open) >= _MAX_OPEN or self._channel.closed_because:
            connection.close()
            raise Refusal(f"{_MAX_OPEN} connections may be open at once.")
        tunnel = self.open[number] = Tunnel(self, number)
        await asyncio.get_running_loop().connect_accepted_socket(lambda: tunnel, connection)
        assert tunnel.transport is not None
        tunnel.transport.pause_reading()  # Not in connection_made, where older Pythons forget it.
        return tunnel

    def send(self, packet: Packet) -> None:
        self._channel.send(packet.encoded())

    def close(self) -> None:
        for tunnel in list(self.open.values()):
            if tunnel.transport is not None:
                tunnel.transport.abort()

    def _receive(self, packet: Packet) -> None:
        if packet.tunnel in self.open:
            self.open[packet.tunnel].receive(packet)


class Tunnel(asyncio.Protocol):
    def __init__(self, tunnels: Tunnels, number: int) -> None:
        self.number = number
        self.transport: asyncio.Transport | None = None
        self._tunnels = tunnels
        self._credit = 0
        self._owed = _WINDOW_BYTES
        self._has_begun = self._is_full = False
        self._ends: set[str] = set()

    def begin(self, first_data: bytes = b"") -> None:
        """Until now nothing has moved: it has not read, and the other end has had no credit."""
        self._tunnels.send(Packet(_DATA, self.number, first_data))
        self._has_begun = True
        self.resume_writing()
        self._read_on()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._tunnels.send(Packet(_DATA, self.number, data))
        self._credit -= len(data)
        if self._credit <= 0 and self.transport:
            self.transport.pause_reading()

    def eof_received(self) -> bool:
        self._tunnels.send(Packet(_END, self.number))
        self._ends.add("ours")
        return "theirs" not in self._ends

    def connection_lost(self, exc: Exception | None) -> None:
        self._tunnels.open.pop(self.number, None)
        self._tunnels.send(Packet(_CLOSE, self.number))

    def pause_writing(self) -> None:
        self._is_full = True

    def resume_writing(self) -> None:
        self._tunnels.send(Packet(_CREDIT, self.number, self._owed.to_bytes(4, "big")))
        self._is_full, self._owed = False, 0

    def receive(self, packet: Packet) -> None:
        if (transport := self.transport) is None or transport.is_closing():
            return
        if packet.kind == _CREDIT:
            self._credit = min(self._credit + int.from_bytes(packet.data[:4], "big"), _WINDOW_BYTES)
            self._read_on()
        elif packet.kind == _DATA and "theirs" not in self._ends:
            self._write(transport, packet.data)
        elif packet.kind == _END and not self._ends:
            self._ends.add("theirs")
            try:
                transport.write_eof()
            except OSError:
                transport.abort()
        else:
            transport.close()

    def _read_on(self) -> None:
        if self.transport and self._has_begun and self._credit > 0 and "ours" not in self._ends:
            self.transport.resume_reading()

    def _write(self, transport: asyncio.Transport, data: bytes) -> None:
        transport.write(data)
        self._owed += len(data)
        if transport.get_write_buffer_size() > 4 * _WINDOW_BYTES:  # It sends without credit.
            transport.abort()
        elif self._has_begun and not self._is_full and self._owed >= _WINDOW_BYTES // 4:
            self.resume_writing()


async def serve_connections(listener: socket.socket, handle: Callable[[socket.socket], Awaitable[None]]) -> None:
    """Until it is cancelled. A connection whose handler fails is closed."""

    async def guarded(connection: socket.socket) -> None:
        try:
            await handle(connection)
        except (OSError, ValueError, IndexError, Refusal, ChannelClosed):
            connection.close()

    loop, handlers = asyncio.get_running_loop(), set()
    listener.setblocking(False)
    with listener:
        while True:
            try:
                task = asyncio.ensure_future(guarded((await loop.sock_accept(listener))[0]))
            except OSError:  # Out of descriptors, for now.
                await asyncio.sleep(0.1)
            else:
                handlers.add(task)
                task.add_done_callback(handlers.discard)
