"""What a built-in tool is handed as its first argument."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import Field, WithJsonSchema

from codeact.config.keys import normalised
from codeact.errors import ToolError
from codeact.events import Call, Result
from codeact.llm.prompt import Item
from codeact.microagents.collection import Microagents
from codeact.runtime.runtime import Runtime
from codeact.tools.schema import Schema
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


class CheckedAnswer(NamedTuple):
    """A value that code has given as the answer, and that is of the type that was asked for."""

    value: Any


class Delegation(NamedTuple):
    """What a sub-agent is asked for."""

    task: str
    returns: Schema | None
    """The schema of its answer. With None, any text will do."""
    profile: str | None
    variables: Mapping[str, Any]


@dataclass
class AgentState:
    """The parts of an agent that its built-in tools use. A `Sandbox` without an agent has none."""

    history: HistoryView
    microagents: Microagents
    run_sub_agent: Callable[[Delegation, Scope], Awaitable[Result]] | None
    """It is None where the agent may not delegate."""
    has_external_model: bool = False
    """Whether the program's own model makes the calls, so that ours is needed only if a tool asks for it."""
    answer: str | CheckedAnswer | None = None
    """What `finish` was given in this step."""
    accept_answer: Callable[[Any], str | CheckedAnswer] = str
    """Checks a value from code for this turn, and raises `ToolError` if it does not fit. It may run the user's code."""


class Context:
    """All that one call of a built-in tool can reach."""

    def __init__(self, scope: Scope, runtime: Runtime, agent: AgentState | None) -> None:
        self.settings = scope.settings
        self.models = scope.models
        self.record = scope.record
        self.runtime = runtime
        self.agent = agent
        self._scope = scope

    async def approve(self, tool: str, arguments: Mapping[str, Any]) -> None:
        """Ask for approval in the middle of the call, as if it had these arguments. Raises `Denied`."""
        assert self._scope.outer is not None
        await self._scope.outer.approve(Call(id=self._scope.parent or "", name=tool, arguments=dict(arguments)))

    def checked_profile(self, name: str | None) -> str | None:
        """Return the name if it is a profile's. Code may not pick any other model, which the user would pay for."""
        if name is None or normalised(name) in self.settings.profiles:
            return name
        profiles = ", ".join(self.settings.profiles) or "none"
        raise ToolError(f"Nothing ran: {name!r} is not one of the user's profiles ({profiles}). Leave `model` out.")

    async def run_sub_agent(self, delegation: Delegation) -> Result:
        """Run a sub-agent, whose calls and cost count under this call."""
        assert self.agent is not None
        assert self.agent.run_sub_agent is not None
        return await self.agent.run_sub_agent(delegation, self._scope)
