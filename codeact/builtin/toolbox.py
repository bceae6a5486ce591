"""The tools of one agent or sandbox: the built-in ones that the settings switch on, and the user's."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from codeact.builtin import server_notes
from codeact.builtin.catalog import BUILTINS
from codeact.builtin.context import AgentState
from codeact.builtin.definition import Builtin
from codeact.builtin.users_tools import UsersTools
from codeact.errors import ConfigError
from codeact.events import Call, Notice, ToolResult
from codeact.runtime.runtime import Runtime
from codeact.tool_names import CELL
from codeact.tools import from_code
from codeact.tools.dispatch import Dispatcher, SandboxOrigin
from codeact.tools.scope import Scope
from codeact.tools.signatures import module_source, overview, python_name
from codeact.tools.tool import Tool

_MAX_SHORT_OVERVIEW_CHARS = 1100  # Some clients cut a tool's description at 2,048 characters.


class Toolbox:
    """Decides which tools there are and which of them a model is sent, and runs calls of them."""

    def __init__(self, scope: Scope, runtime: Runtime, users: UsersTools, agent: AgentState | None = None) -> None:
        self.scope = scope
        self.runtime = runtime
        self._users = users
        self._agent = agent
        self._settings = scope.settings
        self._is_loaded = not users.servers
        self._module: str | None = None
        """The source of `codeact_tools`, once that has had to be written again."""
        self._short_overview: str | None = None
        self._arrange()
        runtime.callers.handler = lambda *call: from_code.serve(self._for_code, runtime.supervisor.folders, *call)
        self._told = self._snapshot()
        """What the model knows of the tools."""

    @property
    def names(self) -> list[str]:
        """Return the names of the tools that every model is sent."""
        return [tool.name for tool in self._for_every_model]

    @property
    def importable_names(self) -> set[str]:
        return {python_name(tool.name) for tool in self._importable}

    @property
    def overview(self) -> str:
        """Return what the system prompt says of the user's tools."""
        signatures = overview(self.users_tools) if CELL in self.names else ""
        return "\n\n".join(filter(None, [signatures, self.servers_introduction]))

    @property
    def short_overview(self) -> str:
        """Return what fits in a tool's description. It is kept, since a server looks for changes at every call."""
        if self._short_overview is None:
            self._short_overview = overview(self.users_tools, _MAX_SHORT_OVERVIEW_CHARS)
        return self._short_overview

    @property
    def servers_introduction(self) -> str:
        return server_notes.introduction(self._users.servers.states)

    @property
    def has_external_model(self) -> bool:
        return self._agent is not None and self._agent.has_external_model

    def has(self, builtin: Builtin) -> bool:
        return builtin in self._built_in

    def offered_to(self, model: str) -> list[Tool]:
        """Return the tools whose schemas this model is sent."""
        names = self.names
        optional = [tool for each, tool in self._built_in.items() if each.is_offered and each.is_offered(model, names)]
        return [*self._for_every_model, *optional]

    async def load(self) -> None:
        """Add the tools of MCP servers, which are not known until they have started."""
        if not self._is_loaded:
            await self._users.servers.start()
            self._arrange()
            self._told = self._snapshot()
            self._is_loaded = True

    def take_server_warnings(self) -> list[str]:
        """Return what the user has not yet been told of their MCP servers."""
        return self._users.servers.take_warnings()

    async def news(self) -> str:
        """Return what the model has not yet been told of its MCP servers, or an empty text."""
        await self._follow_servers()
        told = self._told
        self._told = self._snapshot()
        return server_notes.changes(told, self._told)

    async def start(self, *, warm_kernel: bool = False) -> None:
        """Start the sandbox, if it is not running."""
        await self.prepare()
        await self.runtime.supervisor.start(warm_kernel=warm_kernel and CELL in self.names)

    async def prepare(self) -> None:
        """Let the sandbox start from now on, with the tools as imports."""
        await self.load()
        self.runtime.supervisor.is_retired = False
        if self.runtime.supervisor.tools_module is None:  # A sub-agent finds that of its parent.
            self.runtime.supervisor.tools_module = module_source(self._importable)
        await self._follow_servers()

    async def run(self, call: Call) -> ToolResult:
        """Run a call of the model's."""
        await self.prepare()
        return (await self._for_model.dispatch(call, self.scope, SandboxOrigin(self.runtime.supervisor.folders))).result

    async def run_trusted(self, name: str, arguments: Mapping[str, Any], scope: Scope) -> ToolResult:
        """Run a call that the user made or has already approved."""
        await self.prepare()
        return (await self._for_model.invoke(name, arguments, scope, is_trusted=True)).result

    async def _follow_servers(self) -> None:
        """Take over the servers' present tools, also in a running sandbox, and pass their warnings on."""
        if not self._users.servers:
            return
        await self._users.servers.update()
        if self._users.all(self._reserved_names) != self._all_users_tools:
            self._arrange()
        # Sub-agents share the module, and their built-in tools may differ. So it is left alone until it must change.
        if self._users.servers.have_changed:
            self._module = self._module or module_source(self._importable)
            await self.runtime.supervisor.replace_tools_module(self._module)
        for warning in self.take_server_warnings():
            self.scope.record(Notice(text=warning))

    def _snapshot(self) -> server_notes.Snapshot:
        return server_notes.Snapshot(self.users_tools, self._users.servers.states)

    def _arrange(self) -> None:
        switched_off = {each.name for each in BUILTINS if not each.is_switched_on(self._settings.agent)}
        disabled = {*self._settings.agent.disabled_tools, *switched_off}
        possible = [each for each in BUILTINS if self._is_possible(each)]
        self._reserved_names = [each.name for each in possible if not each.gives_way]
        users = self._users.all(self._reserved_names)
        self._all_users_tools = users
        self.users_tools = [tool for tool in users if disabled.isdisjoint([tool.name, *tool.aliases])]
        self.warnings = self._warnings(users, switched_off)

        taken = {python_name(tool.name) for tool in users}
        chosen = [each for each in possible if disabled.isdisjoint([each.name, *each.aliases])]
        chosen = [each for each in chosen if not (each.gives_way and each.name in taken)]
        names = {each.name for each in chosen}
        chosen = [each for each in chosen if not each.needs_one_of or names.intersection(each.needs_one_of)]
        self._built_in = {each: each.bound_to(self.runtime, self._agent) for each in chosen}

        every_tool = [*self._built_in.values(), *self.users_tools]
        _refuse_clashes(every_tool)
        self._for_every_model = [tool for each, tool in self._built_in.items() if each.is_offered is None]
        if self._settings.tools.as_functions or CELL in disabled:
            self._for_every_model += self.users_tools
        for_code = [
            each.bound_to(self.runtime, self._agent, is_for_code=True) if each.from_code else tool
            for each, tool in self._built_in.items()
            if each.name != CELL
        ]
        self._importable = [*for_code, *self.users_tools]
        self._module = None
        self._short_overview = None
        self._for_model = Dispatcher(every_tool)
        self._for_code = Dispatcher(self._importable)

    def _is_possible(self, builtin: Builtin) -> bool:
        if self.has_external_model and not builtin.suits_external_model:
            return False
        return builtin.suits_agent is None or (self._agent is not None and builtin.suits_agent(self._agent))

    def _warnings(self, users: list[Tool], switched_off: set[str]) -> list[str]:
        warnings = []
        known = {name for each in BUILTINS for name in (each.name, *each.aliases)}
        known.update(name for tool in users for name in (tool.name, *tool.aliases))
        if unknown := set(self._settings.agent.disabled_tools) - known:
            warnings.append(f"agent.disabled_tools names no such tool: {', '.join(sorted(unknown))}.")
        for name in sorted(switched_off.intersection(tool.name for tool in users)):
            warnings.append(f"Your tool {name} is left out, with the built-in one of that name. Rename it.")
        return warnings


def _refuse_clashes(tools: list[Tool]) -> None:
    for name, count in Counter(python_name(tool.name) for tool in tools).items():
        if count > 1:
            raise ConfigError(f"Two tools are named {name}, counting the built-in ones. Rename one of them.")
