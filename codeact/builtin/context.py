"""What a built-in tool is handed as its first argument."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Protocol

from pydantic import Field, WithJsonSchema

from codeact.events import Call, Result
from codeact.llm.prompt import Item
from codeact.microagents.collection import Microagents
from codeact.runtime.runtime import Runtime
from codeact.tools.scope import Scope

Timeout = Annotated[float, Field(gt=0, le=7 * 24 * 3600), WithJsonSchema({"type": "number"})]


class HistoryView(Protocol):
    """What a tool may read of the conversation so far."""

    @property
    def archive(self) -> Sequence[Item]: ...

    @property
    def steps(self) -> int: ...

    @property
    def microagents(self) -> Collection[str]: ...


@dataclass
class AgentState:
    """The parts of an agent that its built-in tools use. A `Sandbox` without an agent has none."""

    history: HistoryView
    microagents: Microagents
    run_sub_agent: Callable[[str, Scope], Awaitable[Result]] | None
    """It is None where the agent may not delegate."""
    answer: str | None = None
    """What `finish` was given in this step."""


class Context:
    """All that one call of a built-in tool can reach."""

    def __init__(self, scope: Scope, runtime: Runtime, agent: AgentState | None) -> None:
        self.settings = scope.settings
        self.models = scope.models
        self.record = scope.record
        self.runtime = runtime
        self.agent = agent
        self.is_from_code = scope.outer is not None and scope.outer.parent is not None
        self._scope = scope

    async def approve(self, tool: str, arguments: Mapping[str, Any]) -> None:
        """Ask for approval in the middle of the call, as if it had these arguments. Raises `Denied`."""
        assert self._scope.outer is not None
        await self._scope.outer.approve(Call(id=self._scope.parent or "", name=tool, arguments=dict(arguments)))

    async def run_sub_agent(self, task: str) -> Result:
        """Run a sub-agent, whose calls and cost count under this call."""
        assert self.agent is not None
        assert self.agent.run_sub_agent is not None
        return await self.agent.run_sub_agent(task, self._scope)
