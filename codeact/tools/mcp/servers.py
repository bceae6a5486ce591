"""All the servers of one agent. One that fails is a warning, and the others go on."""

import asyncio
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from codeact.config.schema import Settings
from codeact.errors import ConfigError
from codeact.portal import together
from codeact.text import well_formed
from codeact.tools.mcp.errors import ServerError
from codeact.tools.mcp.names import Names, Origin
from codeact.tools.mcp.server import Server
from codeact.tools.mcp.workspace import shared_programs
from codeact.tools.mcp.wrapping import as_tool
from codeact.tools.signatures import module_source
from codeact.tools.tool import Tool

_RETRY_SECONDS = (1, 2, 5, 30, 120, 600)


class ServerState(NamedTuple):
    """What a model may need to be told of a server."""

    name: str
    is_available: bool
    instructions: str
    restarts: int


class Servers:
    """Starts the servers, offers their tools, and tries again those that did not start."""

    def __init__(self, settings: Settings) -> None:
        self._warnings: list[str] = []
        enabled = [name for name, server in settings.mcp.servers.items() if not server.disabled]
        self._servers = [Server(name, settings, self._warn) for name in enabled]
        self._names = Names(self._warn)
        self._tools: dict[Origin, tuple[Any, Tool | None]] = {}
        """Each tool as it was last listed, with what was made of that."""
        self._first_tools: list[Tool] | None = None
        self.have_changed = False
        """Whether the tools have ever differed from those that the servers started with."""
        self._starting = asyncio.Lock()
        self._has_started = False
        self._retrying: asyncio.Task[Any] | None = None
        self._retries = 0
        self._next_retry = 0.0
        self.files: set[Path] = set()
        """The servers' programs that lie where the sandbox writes. The host runs them again at each restart."""
        for server in self._servers:
            for path in shared_programs(server.config, settings):
                self.files.add(path)
                self._warn(
                    f"The MCP server {server.name} runs {path} outside the sandbox. That file is read-only to the "
                    "agent, but what it imports from its folder is not. Keep the server outside the workspace."
                )

    def __len__(self) -> int:
        return len(self._servers)

    @property
    def states(self) -> list[ServerState]:
        return [
            ServerState(each.name, each.listed is not None, each.instructions, each.restarts) for each in self._servers
        ]

    def take_warnings(self) -> list[str]:
        """Return what the user has not yet been told."""
        warnings = self._warnings
        self._warnings = []
        return warnings

    def tools(self, reserved_names: Collection[str]) -> list[Tool]:
        """Return the tools known so far. One that has not changed since the last time is the same object."""
        listed = {
            Origin(server.name, each.name): (server, each) for server in self._servers for each in server.listed or ()
        }
        self._names.add(list(listed), reserved_names)
        for origin, (server, each) in listed.items():
            earlier, tool = self._tools.get(origin, (None, None))
            if earlier is not each and earlier != each:
                tool = self._usable_tool(server, each, self._names[origin])
            self._tools[origin] = (each, tool)
        tools = [tool for origin in listed if (tool := self._tools[origin][1]) is not None]
        if self._first_tools is not None:
            self.have_changed |= tools != self._first_tools
        elif self._has_started:
            self._first_tools = tools
        return tools

    async def start(self) -> None:
        """Start every server, once. Raises `ConfigError` if one that is `required` does not start."""
        async with self._starting:
            if not self._has_started:
                await together(*map(self._start, self._servers))
                self._has_started = True
                self._plan_retry()

    async def update(self) -> None:
        """Follow the servers whose tools have changed. Those that are down are tried again, but not waited for."""
        down = [server for server in self._servers if server.listed is None]
        if down and self._retrying is None and time.monotonic() >= self._next_retry:
            self._retrying = asyncio.ensure_future(self._retry(down))
        for server in self._servers:
            await server.update_tools()

    async def close(self) -> None:
        if self._retrying is not None and self._retrying.cancel():
            await asyncio.wait([self._retrying])
        self._retrying = None
        await asyncio.gather(*(server.close() for server in self._servers))

    async def _start(self, server: Server) -> None:
        try:
            await server.connect()
        except ServerError as error:
            if server.config.required:
                raise ConfigError(f"{error} It is required, so nothing runs without it.") from None
            self._warn(f"{error} The run goes on without its tools.")
        else:
            if not server.listed:
                self._warn(f"The MCP server {server.name} has no tools. Its prompts and resources are not used.")

    async def _retry(self, servers: list[Server]) -> None:
        await asyncio.gather(*(server.connect() for server in servers), return_exceptions=True)
        self._retries += 1
        self._plan_retry()
        self._retrying = None

    def _plan_retry(self) -> None:
        self._next_retry = time.monotonic() + _RETRY_SECONDS[min(self._retries, len(_RETRY_SECONDS) - 1)]

    def _usable_tool(self, server: Server, listed: Any, name: str) -> Tool | None:
        """One tool with a malformed schema must not take `codeact_tools`, and so all the others, with it."""
        try:
            tool = as_tool(server, listed, name)
            compile(module_source([tool]), name, "exec")
        except Exception as error:
            self._warn(
                f"The tool {name} of the MCP server {server.name} is left out: its schema cannot be read ({error})."
            )
            return None
        return tool

    def _warn(self, text: str) -> None:
        self._warnings.append(well_formed(text))
