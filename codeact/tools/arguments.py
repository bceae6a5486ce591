"""Turns the arguments that a model wrote into those that a handler declared."""

import contextlib
import json
from typing import Any

from pydantic import ValidationError

from codeact.tools.tool import Tool

# Models trained for other agents add these to every call.
_IGNORED = {"security_risk", "summary"}


class BadCall(Exception):
    """A call that cannot run. The message tells the model how to mend it."""


def validated(tool: Tool, arguments: dict[str, Any] | str) -> dict[str, Any]:
    if isinstance(arguments, str):
        raise BadCall(
            f"Nothing ran: the call was cut off, or its arguments are not valid JSON. It ended: {arguments[-80:]}\n"
            "Send it again, in smaller parts if it was long."
        )
    fields = tool.input_model.model_fields
    given = {
        name: _converted(value, tool.parameters["properties"].get(name, {}))
        for name, value in arguments.items()
        if name in fields or name not in _IGNORED
    }
    # Some models write every optional argument, with null for those they do not mean.
    meant = {
        name: value
        for name, value in given.items()
        if value is not None or name not in fields or fields[name].is_required()
    }
    try:
        return vars(tool.input_model.model_validate(meant))
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:10])
        raise BadCall(f"Nothing ran. {problems}. The arguments of {tool.name} are: {', '.join(fields)}.") from None


def _converted(value: Any, schema: dict[str, Any]) -> Any:
    """Text where another type is declared is read as JSON: `"[3, 8]"`, `"true"`."""
    if not isinstance(value, str) or schema.get("type", "string") == "string":
        return value
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(value.strip() or "null")
    return value
