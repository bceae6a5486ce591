"""The user's own tools: those that they listed, and those of their MCP servers."""

import asyncio
import dataclasses
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

from codeact.config.schema import Settings
from codeact.tools.collect import collect, from_source
from codeact.tools.registry import registry
from codeact.tools.signatures import python_name
from codeact.tools.tool import Tool


class UsersTools:
    """Holds the tools that an agent shares with its sub-agents, and the connections that serve some of them."""

    def __init__(self, given: Any, settings: Settings) -> None:
        """`given` is whatever `Agent` takes as `tools`."""
        self._listed = collect([given or (), *map(from_source, settings.tools.load)])
        self._servers = _connections(settings)
        self._served: list[tuple[str, Tool]] | None = None
        self._loading = asyncio.Lock()

    @property
    def files(self) -> frozenset[Path]:
        """Return the files that they came from."""
        return registry._files.union(*(tool.files for tool in self._listed))

    @property
    def has_servers(self) -> bool:
        return bool(self._servers)

    def all(self, reserved_names: Collection[str]) -> list[Tool]:
        """Return those known so far. A server's tool gets a prefix if its name is taken: the user cannot rename it."""
        served = self._served or []
        names = [*reserved_names, *(tool.name for tool in self._listed), *(tool.name for _, tool in served)]
        counts = Counter(map(python_name, names))
        tools = list(self._listed)
        for server, tool in served:
            if counts[python_name(tool.name)] > 1:
                tool = dataclasses.replace(tool, name=python_name(f"{server}_{tool.name}")[:64])
            tools.append(tool)
        return tools

    async def load(self) -> None:
        """Ask the servers for their tools, once."""
        async with self._loading:
            if self._served is None:
                lists = await asyncio.gather(*(server.tools() for server in self._servers))
                pairs = zip(self._servers, lists, strict=True)
                self._served = [(server.name, tool) for server, tools in pairs for tool in tools]

    async def close(self) -> None:
        await asyncio.gather(*(server.close() for server in self._servers))


def _connections(settings: Settings) -> list[Any]:
    if not settings.mcp.servers:
        return []
    from codeact.tools.mcp import McpConnection  # Its libraries are slow to import.

    return [McpConnection(name, server) for name, server in settings.mcp.servers.items()]
