"""Opens the streams to a server: a process's stdio, Streamable HTTP, or the older SSE."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator
from typing import Any

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from codeact.config.mcp_variables import SERVING_VARIABLE
from codeact.config.schema import McpServer
from codeact.errors import ConfigError
from codeact.paths import config_folder
from codeact.tools.mcp import oauth
from codeact.tools.mcp.stderr import StderrTail

_HTTP_SECONDS = 30


class Transport:
    """The way to one server, which also notes what the SDK does not report: why it failed, and that it has ended."""

    def __init__(self, server: McpServer, auth: httpx2.Auth | None = None) -> None:
        """The variables in `server` have been filled in."""
        self.stderr = StderrTail()
        self.ended = asyncio.Event()
        self.http_error: int | None = None
        """The status of the last request, if that failed."""
        self._server = server
        self._auth = auth

    @property
    def has_own_credentials(self) -> bool:
        """Tell whether the settings say how to authenticate, so that OAuth is not used."""
        has_header = any(name.lower() == "authorization" for name in self._server.headers)
        return has_header or bool(httpx2.URL(self._server.url or "").userinfo)

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Any, Any]]:
        async with contextlib.AsyncExitStack() as stack:
            streams = self._over_http(stack) if self._server.url else self._over_stdio(stack)
            incoming, outgoing = await stack.enter_async_context(streams)
            sender, receiver = anyio.create_memory_object_stream[Any]()
            stack.enter_context(receiver)
            relay = asyncio.ensure_future(self._relay(incoming, sender))
            stack.callback(relay.cancel)
            yield receiver, outgoing

    async def _relay(self, incoming: Any, sender: Any) -> None:
        """Pass the server's messages on. Their end shows that it has died, before a call is lost to that."""
        with sender, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in incoming:
                _complete_schemas(message)
                await sender.send(message)
        self.ended.set()

    def _over_stdio(self, stack: contextlib.AsyncExitStack) -> Any:
        server = self._server
        # The server must not start in the workspace, where `python -m` or `npx` would run what the agent has written.
        config_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        env = server.env | ({SERVING_VARIABLE: "1"} if SERVING_VARIABLE in os.environ else {})
        parameters = StdioServerParameters(
            command=server.command or "", args=list(server.args), env=env, cwd=server.cwd or config_folder()
        )
        return stdio_client(parameters, errlog=stack.enter_context(self.stderr.open()))

    def _over_http(self, stack: contextlib.AsyncExitStack) -> Any:
        url = self._server.url or ""
        headers = {name: value.strip() for name, value in self._server.headers.items()}
        for name, value in headers.items():
            if not re.fullmatch(r"[ -~]*", value):  # The library's own error would quote the value.
                raise ConfigError(f"its header {name} has a line break or another character that HTTP does not allow")
        if self._auth is None and not self.has_own_credentials and oauth.has_ever_logged_in():
            self._auth = oauth.auth_for(url)
        client = httpx2.AsyncClient(
            headers=headers,
            auth=self._auth,
            timeout=httpx2.Timeout(_HTTP_SECONDS, read=None),
            event_hooks={"response": [self._note_status]},
        )
        if self._server.type == "sse":
            return sse_client(url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=None)
        stack.push_async_callback(client.aclose)
        return streamable_http_client(url, http_client=client, max_sse_event_size=None)

    async def _note_status(self, response: httpx2.Response) -> None:
        is_sse = self._server.type == "sse"
        is_post = response.request.method == "POST"
        if is_post or is_sse:
            self.http_error = response.status_code if response.is_error else None
        may_be_retried = self._auth is not None and response.status_code == 401
        if is_sse and is_post and response.is_error and not may_be_retried:
            self.ended.set()  # The SDK stops sending, and would leave the call to wait for its timeout.


def _complete_schemas(message: Any) -> None:
    """Add `"type": "object"` where a listed tool leaves it out. The SDK would refuse the whole list for that one."""
    result = getattr(getattr(message, "message", None), "result", None)
    tools = result.get("tools") if isinstance(result, dict) else None
    for tool in tools if isinstance(tools, list) else ():
        if isinstance(tool, dict):
            tool["inputSchema"] = tool.get("inputSchema") or {}
            for schema in (tool["inputSchema"], tool.get("outputSchema")):
                if isinstance(schema, dict):
                    schema.setdefault("type", "object")
