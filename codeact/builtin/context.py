"""What a built-in tool is handed as its first argument."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, WithJsonSchema

from codeact.config.schema import Settings
from codeact.runtime.runtime import Runtime

Timeout = Annotated[float, Field(gt=0, le=7 * 24 * 3600), WithJsonSchema({"type": "number"})]


@dataclass
class Context:
    settings: Settings
    runtime: Runtime
    answer: str | None = None
    """Set by `finish`."""

    @property
    def max_chars(self) -> int:
        return self.settings.llm.max_message_chars
