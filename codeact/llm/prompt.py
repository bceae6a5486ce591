"""What a model is asked, before any call format or provider has shaped it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from codeact.events import Feedback, Observation, Reply, UserMessage

Item = UserMessage | Feedback | Reply | Observation
Message = dict[str, Any]
"""A message in OpenAI's shape, which litellm translates for other providers."""


class ToolSpec(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def parameters(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Prompt:
    instructions: str
    items: Sequence[Item]
    tools: Sequence[ToolSpec] = ()
    code_instructions: str = ""
    purpose: str = "step"
    tokens: int = 0
    """An estimate of its size."""
    max_tokens: int | None = None
    schema: Mapping[str, Any] | None = None
    """Holds the reply to this JSON Schema, where the provider can."""
    follow: Callable[[], Callable[[str], None]] | None = None
    """Called as each try begins. What it gives is told each piece of that try's text."""
