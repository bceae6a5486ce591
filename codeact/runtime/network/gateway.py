"""The host's end of the sandbox's connections: those that it asks for, and those to its published ports."""

import asyncio
import functools
import re
import socket

from codeact.config.schema import SandboxSettings
from codeact.errors import SandboxError
from codeact.events import Listener, Notice
from codeact.portal import in_thread
from codeact.runtime.network.dial import Refused, dial, url_host
from codeact.runtime.network.policy import Policy
from codeact_worker.protocol.channel import Channel, ChannelClosed
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.tunnels import Tunnels, serve_connections

_MAX_CONCURRENT_DIALS = 64
_MAX_REPORTED = 20
_REQUEST = re.compile(r"[A-Z-]+ /[!-\xff]{0,65000} HTTP/1\.\d")
_HOST_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,253}")


class Gateway:
    """The gateway opens the connections that one sandbox asks for, and forwards those to its published ports."""

    def __init__(self, channel: Channel, settings: SandboxSettings, emit: Listener) -> None:
        self.policy = Policy(settings.network == "web", settings.allow_hosts)
        self.published: dict[int, int] = {}
        """The host's port for each of the sandbox's that is published."""
        self._channel = channel
        self._tunnels = Tunnels(channel, is_host=True)
        self._emit = emit
        self._dial_slots = asyncio.Semaphore(_MAX_CONCURRENT_DIALS)
        self._servers: list[asyncio.Future[None]] = []
        self._refusals: dict[str, None] = {}
        self._reported: set[str] = set()

    def take_refusals(self) -> list[str]:
        """Return the first three refusals since the last call, and forget them all.

        They are shown to the model, since most programs hide a proxy's reason.
        """
        refusals = list(self._refusals)
        self._refusals = {}
        return refusals[:3]

    async def connect(self, number: int, name: str, port: int, request: list[str] | None) -> str | None:
        """Open a connection for the sandbox, and attach it to the tunnel with this number.

        For plain HTTP, `request` is the method, path and version. The worker sends the rest.
        If the filter does not allow the connection, return the reason.
        """
        if not (_HOST_NAME.fullmatch(name) and port in range(1, 65536) and type(number) is int and 0 <= number < 2**32):
            raise Refusal("That is not a valid host and port.")
        try:
            async with self._dial_slots:
                connection = await in_thread(self._dial, name, port, request)
        except Refused as refusal:
            self._report_refusal(str(refusal))
            return str(refusal)
        except OSError as error:
            raise Refusal(f"{name}:{port} cannot be reached: {error.strerror or error}.") from None
        tunnel = await self._tunnels.attach(connection, number)
        tunnel.begin()
        return None

    def publish(self, host_port: int, port: int) -> None:
        """Forward a port of the host's loopback to the sandbox's. With a `host_port` of 0, any free one is taken."""
        try:
            listener = socket.create_server(("127.0.0.1", host_port))
        except OSError as error:
            advice = f"Choose another for the host, by publishing {host_port % 60000 + 1}:{port}."
            raise SandboxError(f"Port {host_port} cannot be published: {error.strerror}. {advice}") from None
        self.published[port] = listener.getsockname()[1]
        self._servers.append(
            asyncio.ensure_future(serve_connections(listener, functools.partial(self._forward_to_sandbox, port)))
        )

    async def close(self) -> None:
        self._tunnels.close()
        for server in self._servers:
            server.cancel()
        await asyncio.gather(*self._servers, return_exceptions=True)

    def _dial(self, name: str, port: int, request: list[str] | None) -> socket.socket:
        if request is not None and not _REQUEST.fullmatch(" ".join(request)):
            raise OSError("the request is not valid")
        connection, proxy_headers = dial(self.policy, name, port, is_plain_http=request is not None)
        if request is not None:
            # The request line is written here, so that the sandbox never learns the password of the host's proxy.
            origin = "" if proxy_headers is None else f"http://{url_host(name)}:{port}"
            connection.sendall(
                f"{request[0]} {origin}{request[1]} {request[2]}\r\n{proxy_headers or ''}".encode("latin-1")
            )
        return connection

    async def _forward_to_sandbox(self, port: int, connection: socket.socket) -> None:
        tunnel = await self._tunnels.attach(connection)
        try:
            await self._channel.call("reach", {"number": tunnel.number, "port": port})
        except (Refusal, ChannelClosed):
            assert tunnel.transport is not None
            tunnel.transport.abort()
        else:
            tunnel.begin()

    def _report_refusal(self, refusal: str) -> None:
        if len(self._refusals) < _MAX_REPORTED:
            self._refusals[refusal] = None
        if refusal not in self._reported and len(self._reported) < _MAX_REPORTED:
            self._reported.add(refusal)
            self._emit(Notice(text=refusal))
