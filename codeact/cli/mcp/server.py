"""`codeact mcp`, which serves the agent's tools to the model of an MCP client."""

import asyncio
import base64
import contextlib
import importlib.metadata
import itertools
import json
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, cast

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from codeact import Agent
from codeact.cli.flags import Flags
from codeact.cli.mcp import undo
from codeact.cli.stdio import Stdio
from codeact.config.loader import DEFAULT_ORIGIN
from codeact.config.mcp_variables import SERVING_VARIABLE
from codeact.console import say, say_warning
from codeact.errors import CodeactError, ConfigError
from codeact.events import Event, LiveOutput, Notice, Progress, Start, ToolResult
from codeact.prompts import render

# Many clients give up on a request after a minute, so a server of the user's that hangs must not take as long.
# A sub-agent would need a model, and the client has its own.
_DEFAULTS = {"mcp.start_timeout": 20, "agent.enable_delegation": False}
_PROGRESS_SECONDS = 2
_MAX_PROGRESS_CHARS = 200


def serve(flags: Flags, resume: str | None) -> None:
    if SERVING_VARIABLE in os.environ:
        raise ConfigError("codeact mcp is among its own MCP servers, and would start itself for ever. Remove it there.")
    os.environ[SERVING_VARIABLE] = "1"
    if resume is None:
        _refuse_unchosen_workspace(flags)
    stdio = Stdio()
    asyncio.run(_McpServer(flags, resume).serve(stdio))


def _refuse_unchosen_workspace(flags: Flags) -> None:
    """Desktop clients start their servers in the root or the home folder."""
    configuration = flags.configure()
    workspace = configuration.settings.core.workspace_base
    is_unchosen = configuration.origins["core.workspace_base"] == DEFAULT_ORIGIN
    if is_unchosen and Path.home().resolve().is_relative_to(workspace):
        raise ConfigError(
            f"codeact mcp was started in {workspace}, which holds all your files. "
            "Add --workspace and a project's folder to its arguments."
        )


class _McpServer:
    """Answers one client's requests with one agent, whose model is the client's."""

    def __init__(self, flags: Flags, resume: str | None) -> None:
        arguments = flags.agent_arguments(_DEFAULTS)
        self._agent: Agent[str] = Agent(**arguments, resume=resume, external_model=True, on_event=self._follow)
        self._activity = ""
        self._in_order = asyncio.Lock()
        self._schemas: list[dict[str, Any]] | None = None
        """The tools as the client last got them."""
        self._warming: asyncio.Task[None] | None = None
        if self._agent.settings.agent.check:
            say_warning("agent.check and --check are ignored, since the client decides when its work is done.")

    async def serve(self, stdio: Stdio) -> None:
        await stdio.serve(self._answer_requests(stdio), self._agent.aclose)

    async def _answer_requests(self, stdio: Stdio) -> None:
        server = Server(
            "codeact",
            version=importlib.metadata.version("codeact"),
            instructions=self._instructions(),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )
        options = server.create_initialization_options(NotificationOptions(tools_changed=True))
        lines = cast(Any, _Lines(stdio))
        async with stdio_server(lines, lines) as (incoming, outgoing):
            await server.run(incoming, outgoing, options)

    def _instructions(self) -> str:
        settings = self._agent.settings
        sandbox = settings.sandbox
        return render(
            "mcp",
            workspace=self._agent.workspace,
            is_isolated=sandbox.is_isolated,
            is_read_only=sandbox.read_only,
            is_offline=sandbox.is_isolated and sandbox.network == "none",
            allowed_hosts=sandbox.allow_hosts,
            instructions=settings.agent.instructions.strip(),
        )

    async def _list_tools(self, _: ServerRequestContext, __: object) -> types.ListToolsResult:
        try:
            self._schemas = await self._agent.atool_schemas()
        except CodeactError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        self._warming = self._warming or asyncio.create_task(self._warm_up())
        tools = [
            types.Tool(name=each["name"], description=each["description"], input_schema=each["parameters"])
            for each in self._schemas
        ]
        return types.ListToolsResult(tools=[*tools, undo.TOOL] if self._has_undo(self._schemas) else tools)

    async def _warm_up(self) -> None:
        with contextlib.suppress(CodeactError):  # The first call meets it again, and says so.
            await self._agent.astart()

    async def _call_tool(
        self, context: ServerRequestContext, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        reporting = asyncio.create_task(self._report_progress(context))
        try:
            async with self._in_order:
                result = await self._run(call.name, call.arguments or {})
            if self._schemas is not None and self._schemas != await self._agent.atool_schemas():
                self._schemas = None
                await context.session.send_tool_list_changed()
        except CodeactError as error:
            result = ToolResult(output=str(error), is_error=True)
        finally:
            reporting.cancel()
            self._activity = ""
        content: list[types.ContentBlock] = [types.TextContent(text=result.text or "[No output]")]
        for image in result.images:
            data = base64.b64encode(image.read_bytes()).decode()
            content.append(types.ImageContent(data=data, mime_type=image.media_type))
        return types.CallToolResult(content=content, is_error=result.is_error)

    async def _run(self, name: str, arguments: dict[str, Any]) -> ToolResult:
        schemas = await self._agent.atool_schemas()
        names = [each["name"] for each in schemas]
        if name in names:
            return await self._agent.acall(name, arguments)
        if name == undo.TOOL.name and self._has_undo(schemas):
            return ToolResult(output=await undo.run(self._agent, arguments))
        raise MCPError(types.INVALID_PARAMS, f"There is no tool {name[:100]!r}. Call one of those that are listed.")

    def _has_undo(self, schemas: list[dict[str, Any]]) -> bool:
        is_taken = any(each["name"] == undo.TOOL.name for each in schemas)
        return self._agent.settings.core.checkpoints and not is_taken

    async def _report_progress(self, context: ServerRequestContext) -> None:
        """Some clients wait for as long as there is progress, so it is sent in silence too."""
        for number in itertools.count(1):
            await asyncio.sleep(_PROGRESS_SECONDS)
            last_line = self._activity.strip().rpartition("\n")[2][:_MAX_PROGRESS_CHARS]
            await context.session.report_progress(number, message=last_line or None)

    def _follow(self, event: Event) -> None:
        """Clients keep a server's stderr as its log."""
        if isinstance(event, LiveOutput | Progress):
            self._activity = event.text
        if isinstance(event, Notice | Progress):
            say(event.text)
        elif isinstance(event, Start):
            say(f"Sandbox {event.sandbox}, workspace {event.workspace}, conversation {event.conversation}")


class _Lines:
    """Our stdin and stdout, as the text files that the SDK's transport takes."""

    def __init__(self, stdio: Stdio) -> None:
        self._stdio = stdio

    async def __aiter__(self) -> AsyncIterator[str]:
        while message := await self._stdio.read_message():
            yield json.dumps(message)

    async def write(self, line: str) -> None:
        await self._stdio.write_line(line.removesuffix("\n"))

    async def flush(self) -> None:
        """Each line has been flushed already."""
