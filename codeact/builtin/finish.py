"""The tool with which the model ends its turn."""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator

from codeact.actions import Answer
from codeact.builtin.context import Context
from codeact.builtin.definition import Builtin, always
from codeact.events import Delta, ToolResult


def _as_text(value: Any) -> str:
    """Asked for a typed answer, models often pass the JSON itself."""
    return value if isinstance(value, str) else json.dumps(value)


async def finish(context: Context, message: Annotated[str, BeforeValidator(_as_text)] = "") -> ToolResult:
    """End your turn, when the task is done or you cannot go on.

    Args:
        message: Your answer to the user.
    """
    if context.agent is not None:
        context.agent.answer = message
    if context.is_from_code and message:  # The model's own call has been streamed as it was written.
        context.record(Delta(text=message, is_answer=True))
    return ToolResult(output="Finished.")


TOOL = Builtin(
    finish,
    lambda arguments: Answer(str(arguments.get("message", ""))),
    ignored_arguments=frozenset({"task_completed"}),
    is_harmless=always,
)
