"""How a built-in tool declares itself: each has a file that ends with `TOOL = Builtin(...)`."""

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from codeact.actions import Action
from codeact.builtin.context import AgentState, Context
from codeact.config.schema import AgentSettings
from codeact.events import ToolResult
from codeact.runtime.runtime import Runtime
from codeact.text import well_formed
from codeact.tools.function import describe
from codeact.tools.scope import current_scope
from codeact.tools.tool import Handler, Tool

Arguments = Mapping[str, Any]


def always(_: object) -> bool:
    return True


@dataclass(frozen=True, eq=False)
class Builtin:
    """A built-in tool, with all that the rest of codeact needs to know of it."""

    function: Handler
    """It takes a `Context` and then the arguments. Its name, signature and docstring are the tool's."""
    action: Callable[[Arguments], Action | None] = lambda arguments: None
    """Says what a call does, for showing it. The arguments are as the model wrote them, and may be wrong."""
    from_code: Handler | None = None
    """What serves code's calls instead, for a tool that has its own function in `codeact_worker.client.agent`."""
    description: str | None = None
    aliases: tuple[str, ...] = ()
    argument_aliases: Mapping[str, str] = field(default_factory=dict)
    ignored_arguments: frozenset[str] = frozenset()
    is_harmless: Callable[[Arguments], bool] = lambda arguments: False
    is_switched_on: Callable[[AgentSettings], bool] = always
    suits_agent: Callable[[AgentState], bool] | None = None
    """For a tool that needs an agent, whether this one has a use for it."""
    suits_external_model: bool = True
    """Whether it is of use to a model of the program's own, which has its own turns, history and guidance."""
    needs_one_of: tuple[str, ...] = ()
    """It is left out if all of these tools are."""
    is_offered: Callable[[str, Collection[str]], bool] | None = None
    """Whether a model of this name, which has these other tools, is sent its schema. With None, every model is."""
    gives_way: bool = False
    """Whether a user's tool of the same name takes its place, as it must for every tool that is new."""
    is_never_cut: bool = False
    """Whether the model gets all of the text that it returns, even past `llm.max_message_chars`."""
    outdates_earlier_results: bool = False
    """Whether its older results are the first to be cut when the window is full."""

    @property
    def name(self) -> str:
        return self.function.__name__

    def bound_to(self, runtime: Runtime, agent: AgentState | None, is_for_code: bool = False) -> Tool:
        """Return the tool for one agent or sandbox."""
        has_own_client = is_for_code and self.from_code is not None
        function = (self.from_code if is_for_code else None) or self.function

        async def handle(**arguments: Any) -> Any:
            value = await function(Context(current_scope(), runtime, agent), **arguments)
            return ToolResult(output=well_formed(value)) if self.is_never_cut else value

        _, description, inputs, output_type = describe(functools.partial(function, None))
        return Tool(
            self.name,
            self.description or description,
            inputs,
            output_type,
            handle,
            aliases=self.aliases,
            argument_aliases=self.argument_aliases,
            ignored_arguments=self.ignored_arguments,
            is_harmless=self.is_harmless,
            has_own_timeout=True,
            is_built_in=True,
            has_own_client=has_own_client,
        )
