"""The user's own tools: those that they listed, and those of their MCP servers."""

import copy
from collections.abc import Collection
from pathlib import Path
from typing import Any

from codeact.config.schema import Settings
from codeact.tools.collect import collect, from_source
from codeact.tools.mcp.servers import Servers
from codeact.tools.registry import registry
from codeact.tools.tool import Tool


class UsersTools:
    """Holds the tools that an agent shares with its sub-agents, and the servers that some of them come from."""

    def __init__(self, given: Any, settings: Settings) -> None:
        """`given` is whatever `Agent` takes as `tools`."""
        self._listed = collect([given or (), *map(from_source, settings.tools.load)])
        self.servers = Servers(settings)

    def with_own_servers(self, settings: Settings) -> "UsersTools":
        """Return the same tools for another agent, which starts and ends MCP servers for itself."""
        tools = copy.copy(self)
        tools.servers = Servers(settings)
        return tools

    @property
    def files(self) -> frozenset[Path]:
        """Return the files that they came from."""
        return registry._files.union(self.servers.files, *(tool.files for tool in self._listed))

    def all(self, reserved_names: Collection[str]) -> list[Tool]:
        """Return those known so far."""
        return [*self._listed, *self.servers.tools([*reserved_names, *(tool.name for tool in self._listed)])]

    async def close(self) -> None:
        await self.servers.close()
