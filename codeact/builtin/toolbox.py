"""A sandbox together with its tools: the built-in ones that the settings switch on, and the user's."""

import asyncio
import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable
from typing import Any

from codeact.builtin import execute_bash, execute_ipython_cell, finish, str_replace_editor, think
from codeact.builtin.context import Context
from codeact.errors import ConfigError
from codeact.events import Call, ToolResult
from codeact.runtime.runtime import Runtime
from codeact.tools import from_code
from codeact.tools.collect import collect, from_source
from codeact.tools.dispatch import Dispatcher
from codeact.tools.function import describe
from codeact.tools.scope import Scope
from codeact.tools.signatures import module_source, overview, python_name
from codeact.tools.tool import Handler, Tool

CELL = "execute_ipython_cell"

_BUILTINS: dict[Handler, dict[str, Any]] = {
    execute_bash.execute_bash: {"aliases": ("bash", "terminal"), "is_harmless": execute_bash.only_waits_or_stops},
    execute_ipython_cell.execute_ipython_cell: {},
    str_replace_editor.str_replace_editor: {"aliases": ("file_editor",), "is_harmless": str_replace_editor.only_views},
    think.think: {"is_harmless": lambda _: True},
    finish.finish: {"is_harmless": lambda _: True},
}


class Toolbox:
    def __init__(self, scope: Scope, given: Any = ()) -> None:
        """`given` is whatever `Agent` takes as `tools`."""
        self._settings = settings = scope.settings
        self.runtime = Runtime(settings, scope.record, lambda name, text: from_code.serve(self._for_code, name, text))
        self.scope = dataclasses.replace(scope, sandbox=self.runtime)
        self.context = Context(settings, self.runtime)
        self._given = collect([given, *map(from_source, settings.tools.load)])
        self._servers = _connections(scope)
        self._is_loaded = False
        self._arrange(self._given)

    @property
    def names(self) -> list[str]:
        return [tool.name for tool in self.tools]

    @property
    def overview(self) -> str:
        """What the system prompt says of the user's tools."""
        return overview(self.users_tools) if CELL in self.names else ""

    async def load(self) -> None:
        """The tools of MCP servers are known only after this."""
        if self._servers and not self._is_loaded:
            served = await asyncio.gather(*(server.tools() for server in self._servers))
            self._arrange([*self._given, *_told_apart(self._given, zip(self._servers, served, strict=True))])
            self._is_loaded = True

    async def start(self, *, warm_kernel: bool = False) -> None:
        await self.load()
        await self.runtime.start(warm_kernel=warm_kernel and CELL in self.names)

    async def run(self, call: Call) -> ToolResult:
        await self.load()
        return (await self._for_model.dispatch(call, self.scope)).result

    async def close(self) -> None:
        await asyncio.gather(self.runtime.close(), *(server.close() for server in self._servers))

    def _arrange(self, users: list[Tool]) -> None:
        agent, every = self._settings.agent, [self._built_in(*entry) for entry in _BUILTINS.items()]
        disabled = {*agent.disabled_tools, *([] if agent.codeact_enable_jupyter else [CELL])}
        own, self.users_tools = (
            [t for t in tools if disabled.isdisjoint([t.name, *t.aliases])] for tools in (every, users)
        )
        _refuse_clashes([*own, *self.users_tools])
        as_functions = self._settings.tools.as_functions or CELL in disabled
        self.tools = [*own, *(self.users_tools if as_functions else ())]
        unknown = disabled.difference(*([tool.name, *tool.aliases] for tool in (*every, *users)))
        self.warnings = [f"agent.disabled_tools names no such tool: {', '.join(sorted(unknown))}."] if unknown else []
        for_code = [*(tool for tool in own if tool.name != CELL), *self.users_tools]
        self._for_model, self._for_code = Dispatcher([*own, *self.users_tools]), Dispatcher(for_code)
        self.runtime.tools_module = module_source(for_code, printing=[tool.name for tool in own])

    def _built_in(self, function: Handler, traits: dict[str, Any]) -> Tool:
        handler = functools.partial(function, self.context)
        return Tool(*describe(handler), handler, keeps_own_time=True, **traits)


def _connections(scope: Scope) -> list[Any]:
    if not scope.settings.mcp.servers:
        return []
    from codeact.tools.mcp import McpConnection  # Its libraries are slow to import.

    return [McpConnection(name, server) for name, server in scope.settings.mcp.servers.items()]


def _told_apart(given: list[Tool], served: Iterable[tuple[Any, list[Tool]]]) -> list[Tool]:
    """A server's tool keeps its name, unless another tool has that too: the user cannot rename it."""
    pairs = [(server.name, tool) for server, tools in served for tool in tools]
    names = [*(function.__name__ for function in _BUILTINS), *(each.name for each in given)]
    counts = Counter(map(python_name, [*names, *(tool.name for _, tool in pairs)]))
    return [
        tool
        if counts[python_name(tool.name)] == 1
        else dataclasses.replace(tool, name=python_name(f"{server}_{tool.name}")[:64])
        for server, tool in pairs
    ]


def _refuse_clashes(tools: list[Tool]) -> None:
    for name, count in Counter(python_name(tool.name) for tool in tools).items():
        if count > 1:
            raise ConfigError(f"Two tools are named {name}, counting the built-in ones. Rename one of them.")
