"""One connection to a server, from its handshake to its end."""

import asyncio
import contextlib
import http.client
import logging
import shlex
from collections.abc import Callable
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from pydantic import ValidationError

from codeact.config.schema import McpServer
from codeact.errors import ToolError
from codeact.portal import in_thread
from codeact.tools.mcp.errors import SessionExpired
from codeact.tools.mcp.transports import Transport

_MAX_PAGES = 100
_NOT_STREAMABLE_HTTP = (400, 404, 405)

# Otherwise the SDK prints a traceback for each line of a server's stdout that is not JSON.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())


class Session:
    """A running server, or a connection to a remote one. It is opened once, and a restart makes a new one."""

    def __init__(
        self, name: str, server: McpServer, on_tools_changed: Callable[[], None], auth: httpx2.Auth | None = None
    ) -> None:
        """The variables in `server` have been filled in."""
        self.instructions = ""
        self._name = name
        self._server = server
        self._on_tools_changed = on_tools_changed
        self._auth = auth
        self._transport = Transport(server, auth)
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._holder: asyncio.Task[None] | None = None
        self._failure: BaseException | None = None
        self._is_closing = False

    @property
    def is_alive(self) -> bool:
        return not (self._is_closing or self._transport.ended.is_set())

    async def open(self) -> None:
        self._holder = asyncio.ensure_future(self._hold())
        outcomes: list[asyncio.Future[Any]] = [self._client, self._holder]
        await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        if not self._client.done():
            raise self._failure or ConnectionError("the connection was closed")

    async def close(self) -> None:
        if self._holder is not None:
            if not self._is_closing:  # A second cancellation would stop the SDK from ending the process.
                self._holder.cancel()
            self._is_closing = True
            await asyncio.wait([self._holder])

    async def list_tools(self) -> list[types.Tool]:
        tools = []
        cursor = None
        for _ in range(_MAX_PAGES):
            try:
                page = await self._client.result().list_tools(cursor=cursor)
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND:
                    return []
                raise
            tools += page.tools
            if not page.next_cursor or page.next_cursor == cursor:
                return list({tool.name: tool for tool in tools}.values())
            cursor = page.next_cursor
        raise ValueError(f"its list of tools has more than {_MAX_PAGES} pages")

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """Raises `ToolError` if the server refuses the call, and any other error if the server itself has failed."""
        try:
            return await self._client.result().call_tool(name, arguments)
        except SessionNotFoundError:
            raise SessionExpired("it no longer knows this connection") from None
        except ConnectionClosedError:
            await self.close()
            raise
        except MCPError as error:
            if self._transport.http_error is not None and error.code != types.INVALID_PARAMS:
                raise
            raise ToolError(error.message) from None

    async def explain(self, error: BaseException) -> str:
        """Return why the session failed, and how to mend that if we know."""
        error = self._failure or error
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        status = self._transport.http_error
        if isinstance(error, PreRegistrationRequiredError):
            return "it accepts only clients that were registered beforehand. Put a token in its headers instead"
        if status == 401 and self._transport.has_own_credentials:
            return "it refused the credentials (HTTP 401). Check the token in its headers"
        if isinstance(error, AuthorizationRequiredError) or (status == 401 and self._auth is None):
            login = f"codeact login {shlex.quote(self._name)}"
            return f"it needs a login (HTTP {status or 401}). Run `{login}`, or put a token in its headers"
        if status is not None and isinstance(error, MCPError | httpx2.HTTPStatusError):
            answer = f"it answered with HTTP {status} {http.client.responses.get(status, '')}".strip()
            return f"{answer} ({error.message})" if type(error) is MCPError else answer
        if isinstance(error, ValidationError):
            problem = error.errors()[0]
            return f"its answer breaks the protocol at {'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        if isinstance(error, OSError) and error.filename:
            return f"{error.filename}: {error.strerror}"
        stderr_tail = await in_thread(self._transport.stderr.last_error)
        cause = str(error) or type(error).__name__
        if not stderr_tail:
            return cause
        if isinstance(error, ConnectionClosedError) and not self._client.done():
            return stderr_tail
        return f"{cause.rstrip('.')}. Its last output was: {stderr_tail}"

    async def _hold(self) -> None:
        """Stay connected until this task is cancelled. The SDK needs the task that opened a client to close it."""
        try:
            try:
                await self._stay_connected()
            except Exception:
                may_be_sse = self._server.type is None and self._transport.http_error in _NOT_STREAMABLE_HTTP
                if self._client.done() or not may_be_sse:
                    raise
                self._transport = Transport(self._server.model_copy(update={"type": "sse"}), self._auth)
                await self._stay_connected()
        except Exception as error:
            self._failure = error
        finally:
            self._is_closing = True

    async def _stay_connected(self) -> None:
        # A result that differs from the server's own schema is still its answer, and the call has had its effect.
        client = Client(
            self._transport.open(), message_handler=self._on_message, cache=None, validate_tool_results=False
        )
        async with client, asyncio.TaskGroup() as tasks:
            self.instructions = client.instructions or ""
            listening = tasks.create_task(self._listen(client))
            self._client.set_result(client)
            await self._transport.ended.wait()
            self._is_closing = True
            listening.cancel()

    async def _listen(self, client: Client) -> None:
        """Ask to be told when the tools change. Servers of older protocol versions refuse, and tell us unasked."""
        tools = client.server_capabilities.tools
        if tools is not None and tools.list_changed:
            with contextlib.suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._on_tools_changed()

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._on_tools_changed()
