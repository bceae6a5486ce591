"""The sandbox's way out: an HTTP and SOCKS proxy on its own loopback, whose connections the host makes or refuses."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import ipaddress
import re
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

from codeact_worker.environment.own_names import connect_to_own_server, relay
from codeact_worker.processes.jobs import listening_ports
from codeact_worker.protocol.channel import Channel
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.tunnels import Tunnels, serve_connections

_MAX_HEAD_BYTES = 256 * 1024
_MAX_UNREACHED_BYTES = 64 * 1024
_REQUEST = re.compile(
    rb"(\S+) (?:http://(?:[^/@ ]*@)?)?(\[[^\]]+\]|[^:/? ]+)(?::(\d+))?(\S*) (HTTP/1\.\d)\r\n", re.IGNORECASE
)
_SOCKS_VERSION = 5
_SOCKS_CONNECT = 1
_SOCKS_IPV4 = 1
_SOCKS_HOST_NAME = 3
_SOCKS_GRANTED = b"\x05\x00\x00\x01\0\0\0\0\0\0"
_SOCKS_REFUSED = b"\x05\x02\x00\x01\0\0\0\0\0\0"
_OWN_ADDRESSES = "localhost,127.0.0.1,::1,0.0.0.0"


class Network:
    """The sandbox's end of the connections that the host carries, both outgoing and to published ports."""

    def __init__(self, host: Channel, unreached_hosts: Path) -> None:
        self._host = host
        self._unreached_hosts = unreached_hosts
        self._tunnels = Tunnels(host, is_host=False)
        self._servers: list[asyncio.Future[None]] = []
        self._own_ports: set[int] = set()

    def start_proxy(self, host_ports: list[int]) -> dict[str, str]:
        """Start the proxy, and return the variables that lead programs to it.

        Each of `host_ports` also appears on the sandbox's own loopback.
        """
        for port in host_ports:
            with contextlib.suppress(OSError):  # If this fails, the port can still be reached through the proxy.
                self._listen(port, functools.partial(self._connect, name="localhost", port=port))
        address = f"127.0.0.1:{self._listen(0, self._serve_client)}"
        # ALL_PROXY names the HTTP proxy, since for SOCKS many libraries need a package that they lack.
        variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), f"http://{address}")
        variables |= {"no_proxy": _OWN_ADDRESSES, "socks_proxy": f"socks5h://{address}"}
        return variables | {name.upper(): value for name, value in variables.items()} | {"NODE_USE_ENV_PROXY": "1"}

    async def reach_own_port(self, number: int, port: int) -> None:
        """Connect the host's tunnel `number` to a port in the sandbox that the host publishes."""
        connection = await asyncio.to_thread(socket.create_connection, ("localhost", port), 5)
        tunnel = await self._tunnels.attach(connection, number)
        tunnel.begin()

    async def programs_ports(self) -> list[int]:
        """Return the ports on which something listens, apart from the proxy's own."""
        return sorted(await asyncio.to_thread(listening_ports) - self._own_ports)

    def _listen(self, port: int, handle: Callable[[socket.socket], Awaitable[None]]) -> int:
        listener = socket.create_server(("127.0.0.1", port), backlog=512)
        self._servers.append(asyncio.ensure_future(serve_connections(listener, handle)))
        chosen = int(listener.getsockname()[1])
        self._own_ports.add(chosen)
        return chosen

    async def _serve_client(self, client: socket.socket) -> None:
        start = await _read_exactly(client, 2)
        if start[0] == _SOCKS_VERSION:
            await self._serve_socks(client, start[1])
        else:
            await self._serve_http(client, start)

    async def _serve_socks(self, client: socket.socket, method_count: int) -> None:
        await _read_exactly(client, method_count)
        client.sendall(b"\x05\x00")
        _, command, _, address_type = await _read_exactly(client, 4)
        name = await _read_socks_address(client, address_type)
        port = await _read_exactly(client, 2)
        if command != _SOCKS_CONNECT:
            raise ValueError("only CONNECT is served")
        await self._connect(client, name, int.from_bytes(port, "big"), _SOCKS_GRANTED, lambda *_: _SOCKS_REFUSED)

    async def _serve_http(self, client: socket.socket, data: bytes) -> None:
        while b"\r\n\r\n" not in data:
            if len(data) > _MAX_HEAD_BYTES:
                raise ValueError("the request has no end")
            more = await asyncio.get_running_loop().sock_recv(client, 65536)
            if not more:
                raise ValueError("the request has no end")
            data += more
        request = _REQUEST.match(data)
        if not request:
            raise ValueError("that is no request for a proxy")
        method, host, port, path, version = request.groups()
        head, _, body = data.partition(b"\r\n\r\n")
        name = host.decode().strip("[]")
        if method == b"CONNECT":
            await self._connect(client, name, int(port or 443), b"HTTP/1.1 200 OK\r\n\r\n", _http_refusal, body)
            return
        # A connection carries only one request, since the next may be for another host.
        stays_open = b"\r\nupgrade:" in head.lower()
        dropped = (b"proxy-",) if stays_open else (b"proxy-", b"connection:")
        lines = [line for line in head.split(b"\r\n")[1:] if not line.lower().startswith(dropped)]
        if not stays_open:
            lines.append(b"Connection: close")
        rest = b"\r\n".join([*lines, b"", body])
        if not path.startswith(b"/"):
            path = b"/" + path
        request_line = [each.decode("latin-1") for each in (method, path, version)]
        await self._connect(client, name, int(port or 80), b"", _http_refusal, rest, request_line)

    async def _connect(
        self,
        client: socket.socket,
        name: str,
        port: int,
        greeting: bytes = b"",
        refusal: Callable[[str, bool], bytes] = lambda *_: b"",
        first_data: bytes = b"",
        request: list[str] | None = None,
    ) -> None:
        """Ask the host to connect the client to `name` and `port`, then send the client `greeting` or `refusal`."""
        # The host's ports that appear on our loopback come here as `localhost`, and must not lead back to themselves.
        if name != "localhost" and (own_server := await asyncio.to_thread(connect_to_own_server, name, port)):
            request_line = f"{' '.join(request)}\r\n".encode("latin-1") if request else b""
            await relay(client, own_server, greeting, request_line + first_data)
            return
        tunnel = await self._tunnels.attach(client)
        assert tunnel.transport is not None
        params = {"number": tunnel.number, "name": name, "port": port, "request": request}
        try:
            why_not = await self._host.call("connect", params)
            is_forbidden = why_not is not None
        except Refusal as failure:
            why_not = str(failure)
            is_forbidden = False
        if why_not is not None:
            self._record_unreached(name)
            tunnel.transport.write(refusal(why_not, is_forbidden))
            tunnel.transport.close()
            return
        tunnel.transport.write(greeting)
        tunnel.begin(first_data)

    def _record_unreached(self, name: str) -> None:
        with contextlib.suppress(OSError), self._unreached_hosts.open("a", encoding="utf-8") as file:
            if file.tell() < _MAX_UNREACHED_BYTES:
                file.write(f"{name}\n")


async def _read_socks_address(client: socket.socket, address_type: int) -> str:
    if address_type == _SOCKS_HOST_NAME:
        length = await _read_exactly(client, 1)
        name = await _read_exactly(client, length[0])
        return name.decode()
    address = await _read_exactly(client, 4 if address_type == _SOCKS_IPV4 else 16)
    return str(ipaddress.ip_address(address))


async def _read_exactly(client: socket.socket, count: int) -> bytes:
    data = b""
    while len(data) < count:
        more = await asyncio.get_running_loop().sock_recv(client, count - len(data))
        if not more:
            raise ValueError("the client has left")
        data += more
    return data


def _http_refusal(reason: str, is_forbidden: bool) -> bytes:
    status = "403 Forbidden" if is_forbidden else "502 Bad Gateway"
    body = f"{reason}\n".encode()
    return f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
