"""Serves the tool calls that code in the sandbox makes. Their arguments are untrusted text."""

from typing import Any

from pydantic_core import to_jsonable_python

from codeact.events import ToolResult
from codeact.portal import in_thread
from codeact.tools.dispatch import Dispatcher
from codeact.tools.scope import current_scope
from codeact_worker.protocol import values
from codeact_worker.protocol.result import Refusal


async def serve(dispatcher: Dispatcher, name: str, text: str) -> str:
    try:
        arguments = values.loads(text, lambda _, fields: fields)
    except Exception as error:  # The reader of each type raises its own kind of exception.
        raise Refusal(f"Nothing ran: the arguments cannot be read ({error!r}).") from None
    if not isinstance(arguments, dict):
        raise Refusal("Nothing ran: the arguments have no names.")
    outcome = await dispatcher.invoke(name[:100], arguments, current_scope())
    if outcome.result.is_error:
        raise Refusal(outcome.result.text)
    value = outcome.value.text if isinstance(outcome.value, ToolResult) else outcome.value
    try:
        if isinstance(value, str | int | float | None):
            return values.dumps(value, _simplified)
        return await in_thread(values.dumps, value, _simplified)  # It may be large, or run the user's properties.
    except (TypeError, ValueError, RecursionError) as error:
        raise Refusal(f"{name} ran, but its result cannot be sent: {error}") from None


def _simplified(value: Any) -> Any:
    if hasattr(value, "to_dict") and hasattr(value, "columns"):
        return value.to_dict("records")
    return to_jsonable_python(value)
