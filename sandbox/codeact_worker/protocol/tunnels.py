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

# These are the kinds of packet.
_DATA = 0
_CREDIT = 1
_END = 2
_CLOSE = 3

_WINDOW_BYTES = 1024 * 1024
_MAX_OPEN = 512


class Tunnels:
    """The open tunnels at one end of a channel. It passes each packet to the tunnel with its number."""

    def __init__(self, channel: Channel, is_host: bool) -> None:
        self.open: dict[int, Tunnel] = {}
        self._channel = channel
        # The host's numbers are odd and the worker's are even, so they never collide.
        self._numbers = itertools.count(1 if is_host else 0, 2)
        channel.on_packet = self._receive

    async def attach(self, connection: socket.socket, number: int | None = None) -> Tunnel:
        if number is None:
            number = next(self._numbers)
        if number in self.open or len(self.open) >= _MAX_OPEN or self._channel.closed_because:
            connection.close()
            raise Refusal(f"At most {_MAX_OPEN} connections may be open at once.")
        tunnel = Tunnel(self, number)
        self.open[number] = tunnel
        await asyncio.get_running_loop().connect_accepted_socket(lambda: tunnel, connection)
        assert tunnel.transport is not None
        tunnel.transport.pause_reading()  # Older Pythons would ignore this in `connection_made`.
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
    """One end of a TCP connection that is carried over the channel.

    It reads from its socket only while it has credit, which the other end grants as it writes the data out.
    """

    def __init__(self, tunnels: Tunnels, number: int) -> None:
        self.number = number
        self.transport: asyncio.Transport | None = None
        self._tunnels = tunnels
        self._credit = 0
        self._credit_to_grant = _WINDOW_BYTES
        self._has_begun = False
        self._is_full = False
        self._has_sent_eof = False
        self._has_received_eof = False

    def begin(self, first_data: bytes = b"") -> None:
        """Start the flow of data. Until now this end has read nothing, and the other end has had no credit."""
        self._tunnels.send(Packet(_DATA, self.number, first_data))
        self._has_begun = True
        self.resume_writing()
        self._resume_reading()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._tunnels.send(Packet(_DATA, self.number, data))
        self._credit -= len(data)
        if self._credit <= 0 and self.transport:
            self.transport.pause_reading()

    def eof_received(self) -> bool:
        self._tunnels.send(Packet(_END, self.number))
        self._has_sent_eof = True
        return not self._has_received_eof

    def connection_lost(self, exc: Exception | None) -> None:
        self._tunnels.open.pop(self.number, None)
        self._tunnels.send(Packet(_CLOSE, self.number))

    def pause_writing(self) -> None:
        self._is_full = True

    def resume_writing(self) -> None:
        self._tunnels.send(Packet(_CREDIT, self.number, self._credit_to_grant.to_bytes(4, "big")))
        self._is_full = False
        self._credit_to_grant = 0

    def receive(self, packet: Packet) -> None:
        transport = self.transport
        if transport is None or transport.is_closing():
            return
        if packet.kind == _CREDIT:
            self._credit = min(self._credit + int.from_bytes(packet.data[:4], "big"), _WINDOW_BYTES)
            self._resume_reading()
        elif packet.kind == _DATA and not self._has_received_eof:
            self._write(transport, packet.data)
        elif packet.kind == _END and not (self._has_sent_eof or self._has_received_eof):
            self._has_received_eof = True
            try:
                transport.write_eof()
            except OSError:
                transport.abort()
        else:
            transport.close()

    def _resume_reading(self) -> None:
        if self.transport and self._has_begun and self._credit > 0 and not self._has_sent_eof:
            self.transport.resume_reading()

    def _write(self, transport: asyncio.Transport, data: bytes) -> None:
        transport.write(data)
        self._credit_to_grant += len(data)
        if transport.get_write_buffer_size() > 4 * _WINDOW_BYTES:  # The other end is sending without credit.
            transport.abort()
        elif self._has_begun and not self._is_full and self._credit_to_grant >= _WINDOW_BYTES // 4:
            self.resume_writing()


async def serve_connections(listener: socket.socket, handle: Callable[[socket.socket], Awaitable[None]]) -> None:
    """Accept connections until this is cancelled. A connection whose handler fails is closed."""

    async def handle_or_close(connection: socket.socket) -> None:
        try:
            await handle(connection)
        except (OSError, ValueError, IndexError, Refusal, ChannelClosed):
            connection.close()

    loop = asyncio.get_running_loop()
    handlers = set()
    listener.setblocking(False)
    with listener:
        while True:
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError:  # The process has run out of descriptors for now.
                await asyncio.sleep(0.1)
            else:
                task = asyncio.ensure_future(handle_or_close(connection))
                handlers.add(task)
                task.add_done_callback(handlers.discard)
