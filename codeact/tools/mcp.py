"""Wraps an MCP server's tools as our own, through the official SDK."""

import asyncio
import base64
import contextlib
import json
import re
import tempfile
from typing import IO, Any

import jsonschema
from referencing import Registry

from codeact.config.schema import McpServer
from codeact.deadlines import awake_timeout
from codeact.errors import ConfigError, ToolError
from codeact.events import Image, ToolResult
from codeact.extras import import_extra
from codeact.paths import config_folder
from codeact.portal import in_thread
from codeact.text import as_json
from codeact.tools.tool import OMITTED, REQUIRED, Input, Tool
from codeact_worker.protocol.result import MAX_IMAGE_BYTES

_START_SECONDS = 60
_MAX_PAGES = 100
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class McpConnection:
    """The connection to one MCP server. If the server has died, the next call starts it again."""

    def __init__(self, name: str, settings: McpServer) -> None:
        self.name = name
        self._settings = settings
        self._session: asyncio.Task[None] | None = None
        self._client: asyncio.Future[Any] | None = None

    async def tools(self) -> list[Tool]:
        try:
            async with awake_timeout(_START_SECONDS):
                client = await self._connected()
                listed = []
                cursor = None
                for _ in range(_MAX_PAGES):
                    page = await client.list_tools(cursor=cursor)
                    listed += page.tools
                    if not (cursor := page.next_cursor):
                        break
        except Exception as error:
            raise ConfigError(
                f"The MCP server {self.name} did not start: {_cause(error)}. Check [mcp.servers.{self.name}]."
            ) from None
        return [self._as_tool(each) for each in listed]

    async def close(self) -> None:
        session = self._session
        self._session = None
        self._client = None
        if session is not None and session.cancel():
            await asyncio.wait([session])

    async def _connected(self) -> Any:
        if self._client is None or self._session is None or self._session.done():
            self._client = asyncio.get_running_loop().create_future()
            self._session = asyncio.ensure_future(self._hold_session(self._client))
        return await asyncio.shield(self._client)

    async def _hold_session(self, connected: asyncio.Future[Any]) -> None:
        """Keep a session open until this task is cancelled. The SDK needs the task that opened it to close it."""
        with tempfile.TemporaryFile("w+", errors="replace") as errors:
            try:
                mcp = await in_thread(import_extra, "mcp", "mcp")
                async with contextlib.AsyncExitStack() as stack:
                    transport = await self._transport(stack, errors)
                    connected.set_result(await stack.enter_async_context(mcp.Client(transport)))
                    await asyncio.Event().wait()
            except Exception as error:
                errors.seek(0)
                stderr_tail = errors.read().strip().rpartition("\n")[2][:500]
                if not connected.done():
                    connected.set_exception(ConnectionError(stderr_tail) if stderr_tail else error)
            finally:
                connected.cancel()

    async def _transport(self, stack: contextlib.AsyncExitStack, errors: IO[str]) -> Any:
        import httpx2
        from mcp.client import stdio, streamable_http

        server = self._settings
        if server.url:
            http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(30, read=None))
            await stack.enter_async_context(http)
            return streamable_http.streamable_http_client(server.url, http_client=http, max_sse_event_size=None)
        # The server must not start in the workspace, where `python -m` or `npx` would run what the agent has written.
        config_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        parameters = stdio.StdioServerParameters(
            command=server.command or "", args=list(server.args), env=server.env, cwd=config_folder()
        )
        return stdio.stdio_client(parameters, errlog=errors)  # type: ignore[arg-type]

    def _as_tool(self, listed: Any) -> Tool:
        schema = {"type": "object", "properties": {}, **listed.input_schema}
        required = schema.get("required", ())
        inputs = {name: Input(Any, REQUIRED if name in required else OMITTED) for name in schema["properties"]}
        # The registry is empty, so that a `$ref` in a server's schema is never fetched.
        validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())
        output = listed.output_schema or {"type": "string"}
        # Servers put a value that is not an object inside one.
        is_wrapped = list(output.get("properties", ())) == ["result"]
        if is_wrapped:
            output = {**output["properties"]["result"], "$defs": output.get("$defs", {})}

        async def handle(**arguments: Any) -> Any:
            plain = json.loads(as_json(arguments))
            if problem := jsonschema.exceptions.best_match(validator.iter_errors(plain)):
                raise ToolError(f"Nothing ran. {problem.json_path.removeprefix('$.')}: {problem.message[:300]}.")
            return _value(await self._call(listed.name, plain), is_wrapped)

        name = re.sub(r"[^A-Za-z0-9_-]", "_", listed.name)[:64]
        description = " ".join((listed.description or "").split())
        return Tool(name, description, inputs, Any, handle, given_schemas=(schema, _as_dicts(output, output, 0)))

    async def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        try:
            return await (await self._connected()).call_tool(name, arguments)
        except Exception as error:
            if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
                raise ToolError(error.message) from None
            await self.close()
            raise ToolError(
                f"The MCP server {self.name} failed ({_cause(error)}). The next call restarts it."
            ) from None


def _value(reply: Any, is_wrapped: bool) -> Any:
    texts = [
        getattr(getattr(part, "resource", part), "text", None) or getattr(part, "uri", "") for part in reply.content
    ]
    text = "\n".join(map(str, filter(None, texts)))
    if reply.is_error:
        raise ToolError(text or "The tool failed, and gave no reason.")
    if reply.structured_content is not None:
        return reply.structured_content["result"] if is_wrapped else reply.structured_content
    images = tuple(
        Image(media_type=part.mime_type, unsaved=base64.b64decode(part.data))
        for part in reply.content
        if part.type == "image" and part.mime_type in _IMAGE_TYPES and len(part.data) * 3 // 4 <= MAX_IMAGE_BYTES
    )
    return ToolResult(output=text, images=images) if images else text


def _as_dicts(schema: Any, root: dict[str, Any], depth: int) -> Any:
    """Inline the schema's references. An MCP tool returns dicts, so its signature must not promise a class."""
    if isinstance(schema, list):
        return [_as_dicts(each, root, depth) for each in schema]
    if not isinstance(schema, dict):
        return schema
    reference = schema.get("$ref")
    if isinstance(reference, str):
        target = root.get("$defs", {}).get(reference.rpartition("/")[2], {}) if depth < 2 else {}
        return _as_dicts(target, root, depth + 1)
    return {key: _as_dicts(value, root, depth) for key, value in schema.items() if key != "$defs"}


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if message := str(error).rstrip("."):
        return message
    return "it did not answer" if isinstance(error, TimeoutError) else type(error).__name__
