"""What a model is asked, before any call format or provider has shaped it, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from codeact.events import Feedback, Observation, Reply, Usage, UserMessage

Item = UserMessage | Feedback | Reply | Observation
Message = dict[str, Any]
"""A message in OpenAI's shape, which litellm translates for other providers."""


class ToolSpec(Protocol):
    """What a model is told about a tool: its name, its description and the JSON Schema of its arguments."""

    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def parameters(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Prompt:
    """One request to a model, in a form that depends on no provider or call format."""

    instructions: str
    items: Sequence[Item]
    tools: Sequence[ToolSpec] = ()
    code_instructions: str = ""
    purpose: str = "step"
    tokens: int = 0
    """An estimate of its size."""
    max_tokens: int | None = None
    schema: Mapping[str, Any] | None = None
    """The JSON Schema that the reply must match, if the provider can enforce one."""
    follow: Callable[[], Callable[[str], None]] | None = None
    """This is called as each attempt begins, and returns the callback for the pieces of that attempt's text."""
    may_be_empty: bool = False
    """Whether an empty reply means something here. Otherwise it is asked for again."""


class Stop(NamedTuple):
    """What a provider has said about the end of a reply."""

    reasons: Sequence[str]
    """The finish reasons, in the provider's own words. There are none if the stream broke off."""
    refusal: str = ""
    is_at_limit: bool = False
    """Whether the reply has exactly as many tokens as it was allowed."""


class Completion(NamedTuple):
    """One answer from a provider, before anything has been concluded from it."""

    message: Message
    stop: Stop
    usage: Usage
    cost: float | None


def plain_text(item: Item) -> str:
    """Return all that an item says. A reply's calls follow its text, with no escapes."""
    lines = [item.text] if item.text else []
    if isinstance(item, Reply):
        for call in item.calls:
            arguments = call.arguments if isinstance(call.arguments, dict) else {"arguments": call.arguments}
            lines += [f"Called {call.name}", *(f"{name}: {value}" for name, value in arguments.items())]
    return "\n".join(lines)
