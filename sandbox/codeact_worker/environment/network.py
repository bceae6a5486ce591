"""The sandbox's way out: an HTTP and SOCKS proxy on its own loopback, whose connections the host makes or refuses."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import ipaddress
import re
import socket
from collections.abc import Awaitable, Callable

from codeact_worker.protocol.channel import Channel
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.tunnels import Tunnels, serve_connections

_MAX_HEAD_BYTES = 256 * 1024
_REQUEST = re.compile(
    rb"(\S+) (?:http://(?:[^/@ ]*@)?)?(\[[^\]]+\]|[^:/? ]+)(?::(\d+))?(\S*) (HTTP/1\.\d)\r\n", re.IGNORECASE
)
_SOCKS_GRANTED, _SOCKS_REFUSED = (b"\x05%c\x00\x01\0\0\0\0\0\0" % code for code in (0, 2))
_OWN_ADDRESSES = "localhost,127.0.0.1,::1,0.0.0.0"


class Network:
    def __init__(self, host: Channel) -> None:
        self._host = host
        self._tunnels = Tunnels(host, is_host=False)
        self._servers: list[asyncio.Future[None]] = []

    def start_proxy(self, host_ports: list[int]) -> dict[str, str]:
        """Gives the variables that lead programs to it. Each of `host_ports` appears on our own loopback."""
        for port in host_ports:
            with contextlib.suppress(OSError):  # It is still there by name, through the proxy.
                self._listen(port, functools.partial(self._join, name="localhost", port=port))
        address = f"127.0.0.1:{self._listen(0, self._serve_client)}"
        # Not SOCKS in ALL_PROXY, since many libraries then want a package that they lack.
        variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://{address}")
        variables |= {"no_proxy": _OWN_ADDRESSES, "socks_proxy": f"socks5h://{address}"}
        return variables | {name.upper(): value for name, value in variables.items()} | {"NODE_USE_ENV_PROXY": "1"}

    async def reach_own_port(self, number: int, port: int) -> None:
        """For a port that the host publishes."""
        connection = await asyncio.to_thread(socket.create_connection, ("localhost", port), 5)
        (await self._tunnels.attach(connection, number)).begin()

    def _listen(self, port: int, handle: Callable[[socket.socket], Awaitable[None]]) -> int:
        listener = socket.create_server(("127.0.0.1", port), backlog=512)
        self._servers.append(asyncio.ensure_future(serve_connections(listener, handle)))
        return int(listener.getsockname()[1])

    async def _serve_client(self, client: socket.socket) -> None:
        start = await _read(client, 2)
        await (self._socks(client, start[1]) if start[0] == 5 else self._http(client, start))

    async def _socks(self, client: socket.socket, method_count: int) -> None:
        await _read(client, method_count)
        client.sendall(b"\x05\x00")
        _, command, _, kind = await _read(client, 4)
        address = await _read(client, (await _read(client, 1))[0] if kind == 3 else 4 if kind == 1 else 16)
        name, port = address.decode() if kind == 3 else str(ipaddress.ip_address(address)), await _read(client, 2)
        if command != 1:
            raise ValueError("only CONNECT is served")
        await self._join(client, name, int.from_bytes(port, "big"), _SOCKS_GRANTED, lambda _: _SOCKS_REFUSED)

    async def _http(self, client: socket.socket, data: bytes) -> None:
        while b"\r\n\r\n" not in data:
            if len(data) > _MAX_HEAD_BYTES or not (more := await asyncio.get_running_loop().sock_recv(client, 65536)):
                raise ValueError("the request has no end")
            data += more
        if not (request := _REQUEST.match(data)):
            raise ValueError("that is no request for a proxy")
        (method, host, port, path, version), (head, _, body) = request.groups(), data.partition(b"\r\n\r\n")
        name = host.decode().strip("[]")
        if method == b"CONNECT":
            await self._join(client, name, int(port or 443), b"HTTP/1.1 200 OK\r\n\r\n", _http_refusal, body)
            return
        # One request a connection, since the next may be for another host.
        stays_open = b"\r\nupgrade:" in head.lower()
        dropped = (b"proxy-",) if stays_open else (b"proxy-", b"connection:")
        lines = [line for line in head.split(b"\r\n")[1:] if not line.lower().startswith(dropped)]
        rest = b"\r\n".join([*lines, *([] if stays_open else [b"Connection: close"]), b"", body])
        first = [each.decode("latin-1") for each in (method, path if path.startswith(b"/") else b"/" + path, version)]
        await self._join(client, name, int(port or 80), b"", _http_refusal, rest, first)

    async def _join(
        self,
        client: socket.socket,
        name: str,
        port: int,
        greeting: bytes = b"",
        refusal: Callable[[str], bytes] = lambda _: b"",
        first_data: bytes = b"",
        request: list[str] | None = None,
    ) -> None:
        tunnel = await self._tunnels.attach(client)
        assert tunnel.transport is not None
        params = {"number": tunnel.number, "name": name, "port": port, "request": request}
        try:
            await self._host.call("connect", params)
        except Refusal as reason:
            tunnel.transport.write(refusal(str(reason)))
            tunnel.transport.close()
            return
        tunnel.transport.write(greeting)
        tunnel.begin(first_data)


async def _read(client: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        if not (more := await asyncio.get_running_loop().sock_recv(client, count - len(data))):
            raise ValueError("the client has left")
        data += more
    return data


def _http_refusal(reason: str) -> bytes:
    status, body = "403 Forbidden" if "--allow-host" in reason else "502 Bad Gateway", f"{reason}\n".encode()
    return f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
