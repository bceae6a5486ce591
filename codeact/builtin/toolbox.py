"""A sandbox together with its tools: the built-in ones that the settings switch on, and the user's."""

import asyncio
import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from codeact.builtin import (
    apply_patch,
    browser,
    edit_file,
    execute_bash,
    execute_ipython_cell,
    finish,
    str_replace_editor,
    think,
    web_read,
)
from codeact.builtin.context import Context
from codeact.config.schema import AgentSettings
from codeact.errors import ConfigError
from codeact.events import Call, ToolResult
from codeact.runtime.runtime import Runtime
from codeact.runtime.supervisor import Supervisor
from codeact.tools import from_code
from codeact.tools.collect import collect, from_source
from codeact.tools.dispatch import Dispatcher
from codeact.tools.function import describe
from codeact.tools.scope import Scope
from codeact.tools.signatures import module_source, overview, python_name
from codeact.tools.tool import Handler, Tool
from codeact_worker.protocol.startup import MAIN_SESSION

CELL = "execute_ipython_cell"
_EDITORS = frozenset({"str_replace_editor", "edit_file"})


def _always(arguments: object) -> bool:
    return True


_BUILTINS: dict[Handler, dict[str, Any]] = {
    execute_bash.execute_bash: {
        "aliases": ("bash", "terminal"),
        "argument_aliases": {"code": "command", "cmd": "command"},
        "is_harmless": execute_bash.only_waits_or_stops,
    },
    execute_ipython_cell.execute_ipython_cell: {},
    str_replace_editor.str_replace_editor: {"aliases": ("file_editor",), "is_harmless": str_replace_editor.only_views},
    edit_file.edit_file: {"argument_aliases": {"new_content_draft": "content"}, "is_harmless": _always},
    apply_patch.apply_patch: {
        "description": apply_patch.DESCRIPTION,
        "argument_aliases": {"patch": "input"},
        "gives_way": True,
        "is_offered_to": apply_patch.is_trained_on_patches,
    },
    browser.browser: {},
    web_read.web_read: {},
    think.think: {"is_harmless": _always},
    finish.finish: {"is_harmless": _always, "ignored_arguments": frozenset({"task_completed"})},
}


class Toolbox:
    def __init__(
        self, scope: Scope, given: Any = (), extras: Sequence[Tool] = (), parent: "Toolbox | None" = None
    ) -> None:
        """`given` is whatever `Agent` takes as `tools`. A parent shares its sandbox and the user's tools."""
        self._settings = settings = scope.settings
        supervisor = parent.runtime.supervisor if parent else Supervisor(settings, scope.record)
        self.runtime: Runtime = Runtime(
            settings, supervisor, lambda name, text: from_code.serve(self._for_code, name, text)
        )
        self.scope = dataclasses.replace(scope, sandbox=self.runtime)
        self.context = Context(settings, self.runtime)
        self._extras = extras
        self._given: list[Tool] = (
            parent.users_tools if parent else collect([given, *map(from_source, settings.tools.load)])
        )
        self._servers = [] if parent else _connections(scope)
        self._is_loaded = False
        self._loading = asyncio.Lock()
        self._arrange(self._given)

    @property
    def names(self) -> list[str]:
        return [tool.name for tool in self.tools]

    @property
    def overview(self) -> str:
        """What the system prompt says of the user's tools."""
        return overview(self.users_tools) if CELL in self.names else ""

    @property
    def can_search(self) -> bool:
        """Whether the model has the built-in `search_history`."""
        return any(tool.name == "search_history" for tool in self._own)

    def offered_to(self, model: str) -> list[Tool]:
        """Return the tools whose schemas this model is sent."""
        return [*self.tools, *(tool for tool in self._own if tool.is_offered_to and tool.is_offered_to(model))]

    async def load(self) -> None:
        """The tools of MCP servers are known only after this."""
        async with self._loading:
            if self._servers and not self._is_loaded:
                served = await asyncio.gather(*(server.tools() for server in self._servers))
                self._arrange([*self._given, *_told_apart(self._given, zip(self._servers, served, strict=True))])
                self._is_loaded = True

    async def start(self, *, warm_kernel: bool = False) -> None:
        await self.load()
        await self.runtime.supervisor.start(warm_kernel=warm_kernel and CELL in self.names)

    async def run(self, call: Call) -> ToolResult:
        await self.load()
        return (await self._for_model.dispatch(call, self.scope)).result

    async def run_for(self, parent: Literal["setup", "user"], name: str, **arguments: Any) -> ToolResult:
        """A call that stays out of the model's history. The user typed it, or has already approved it."""
        scope = dataclasses.replace(self.scope, parent=parent, approve=None)
        return (await self._for_model.invoke(name, arguments, scope)).result

    async def run_for_user(self, command: str) -> None:
        """In the agent's shell, unseen by the model. One that does not end is stopped, to leave the shell free."""
        try:
            if (await self.run_for("user", "execute_bash", command=command, timeout=3600)).exit_code == -1:
                await self.run_for("user", "execute_bash", command="C-c")
        finally:
            await self.runtime.callers.dismiss()

    async def close(self) -> None:
        await asyncio.gather(self.runtime.close(), *(server.close() for server in self._servers))

    def _arrange(self, users: list[Tool]) -> None:
        every = [*(self._built_in(*entry) for entry in _BUILTINS.items()), *self._extras]
        disabled = disabled_tools(self._settings.agent)
        own, self.users_tools = (
            [t for t in tools if disabled.isdisjoint([t.name, *t.aliases])] for tools in (every, users)
        )
        taken = {python_name(tool.name) for tool in users}
        own = [tool for tool in own if not (tool.gives_way and tool.name in taken)]
        if _EDITORS.isdisjoint(tool.name for tool in own):  # Whoever disables the editor wants no other in its place.
            own = [tool for tool in own if tool.name != "apply_patch"]
        _refuse_clashes([*own, *self.users_tools])
        self._own = own
        as_functions = self._settings.tools.as_functions or CELL in disabled
        for_every_model = [tool for tool in own if tool.is_offered_to is None]
        self.tools = [*for_every_model, *(self.users_tools if as_functions else ())]
        unknown = disabled.difference(
            ["delegate", "read_skill", "search_history"], *([tool.name, *tool.aliases] for tool in (*every, *users))
        )
        self.warnings = [f"agent.disabled_tools names no such tool: {', '.join(sorted(unknown))}."] if unknown else []
        for_code = [*(tool for tool in own if tool.name != CELL), *self.users_tools]
        self._for_model, self._for_code = Dispatcher([*own, *self.users_tools]), Dispatcher(for_code)
        if self.runtime.session_id == MAIN_SESSION:
            self.runtime.supervisor.tools_module = module_source(for_code)

    def _built_in(self, function: Handler, traits: dict[str, Any]) -> Tool:
        handler = functools.partial(function, self.context)
        return dataclasses.replace(Tool(*describe(handler), handler, has_own_timeout=True), **traits)


def disabled_tools(agent: AgentSettings) -> set[str]:
    """Return the names of the tools that these settings leave out."""
    switches = {
        CELL: agent.codeact_enable_jupyter,
        "browser": agent.codeact_enable_browsing,
        "web_read": agent.codeact_enable_browsing,
        "edit_file": agent.codeact_enable_llm_editor,
        "str_replace_editor": not agent.codeact_enable_llm_editor,
    }
    return {*agent.disabled_tools, *(name for name, is_on in switches.items() if not is_on)}


def _connections(scope: Scope) -> list[Any]:
    if not scope.settings.mcp.servers:
        return []
    from codeact.tools.mcp import McpConnection  # Its libraries are slow to import.

    return [McpConnection(name, server) for name, server in scope.settings.mcp.servers.items()]


def _told_apart(given: list[Tool], served: Iterable[tuple[Any, list[Tool]]]) -> list[Tool]:
    """A server's tool keeps its name, unless another tool has that too: the user cannot rename it."""
    pairs = [(server.name, tool) for server, tools in served for tool in tools]
    reserved = [function.__name__ for function, traits in _BUILTINS.items() if not traits.get("gives_way")]
    names = [*reserved, *(each.name for each in given)]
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
