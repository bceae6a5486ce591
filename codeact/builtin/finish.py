"""The tool with which the model ends its turn."""

import json
from typing import Annotated, Any

from pydantic import BeforeValidator

from codeact.actions import Answer
from codeact.builtin.context import Context
from codeact.builtin.definition import Builtin, always
from codeact.errors import ToolError
from codeact.events import Delta, ToolResult
from codeact.portal import in_thread
from codeact.text import as_text

_FINISHED = ToolResult(output="Finished.")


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
    return _FINISHED


async def _finish_with_value(context: Context, message: Any = "") -> ToolResult:
    if context.agent is not None:
        answer = await in_thread(context.agent.accept_answer, message)
        if context.agent.answer is not None:
            context.agent.answer = None
            raise ToolError(
                "finish was called twice, so neither answer counts. It does not stop the cell: call it once, last."
            )
        context.agent.answer = answer
        # The model's own call is streamed as it is written, and this one should be too.
        if text := answer if isinstance(answer, str) else await in_thread(as_text, answer.value):
            context.record(Delta(text=text, is_answer=True))
    return _FINISHED


TOOL = Builtin(
    finish,
    lambda arguments: Answer(str(arguments.get("message", ""))),
    from_code=_finish_with_value,
    argument_aliases={"summary": "message"},
    ignored_arguments=frozenset({"task_completed"}),
    is_harmless=always,
    suits_external_model=False,
)
