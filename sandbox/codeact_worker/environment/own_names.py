"""Lets the proxy reach the sandbox's own servers under the names that /etc/hosts gives them, such as `myapp.test`."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from pathlib import Path

_HOSTS = Path("/etc/hosts")
_CONNECT_SECONDS = 5
_CHUNK_BYTES = 256 * 1024


def connect_to_own_server(name: str, port: int) -> socket.socket | None:
    """Return a connection, if the name is one for loopback and something listens there. This blocks."""
    with contextlib.suppress(OSError):
        for line in _HOSTS.read_text(encoding="utf-8", errors="replace").lower().splitlines():
            address, *names = line.partition("#")[0].split() or [""]
            if name.lower() in names and (address.startswith("127.") or address == "::1"):
                with contextlib.suppress(OSError):
                    return socket.create_connection((address, port), _CONNECT_SECONDS)
    return None


async def relay(client: socket.socket, server: socket.socket, to_client: bytes, to_server: bytes) -> None:
    """Send each its first bytes, and then carry data both ways until both have ended."""
    with client, server:
        client.setblocking(False)
        server.setblocking(False)
        await asyncio.gather(_carry(client, server, to_server), _carry(server, client, to_client))


async def _carry(source: socket.socket, target: socket.socket, first: bytes) -> None:
    loop = asyncio.get_running_loop()
    with contextlib.suppress(OSError):
        await loop.sock_sendall(target, first)
        while data := await loop.sock_recv(source, _CHUNK_BYTES):
            await loop.sock_sendall(target, data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
