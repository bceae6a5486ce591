import json
from typing import Annotated, Any

from pydantic import BeforeValidator

from codeact.builtin.context import Context
from codeact.events import ToolResult


def _as_text(value: Any) -> str:
    """Asked for a typed answer, models often pass the JSON itself."""
    return value if isinstance(value, str) else json.dumps(value)


async def finish(context: Context, message: Annotated[str, BeforeValidator(_as_text)] = "") -> ToolResult:
    """End your turn, when the task is done or you cannot go on.

    Args:
        message: Your answer to the user.
    """
    context.answer = message
    return ToolResult(output="Finished.")
