"""Turns the arguments that a model or its code wrote into those that a handler declared."""

import contextlib
import json
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import ValidationError

from codeact.errors import ToolError
from codeact.llm.json_reply import problems_of
from codeact.portal import in_thread
from codeact.text import is_plain
from codeact.tools.iterators import collected
from codeact.tools.schema import Schema
from codeact.tools.tool import REQUIRED, Tool

# Models trained for other agents add these to every call.
_IGNORED = {"security_risk", "summary"}


class BadArguments(ToolError):
    """Arguments that do not fit their tool."""

    def __init__(self, problems: str) -> None:
        super().__init__(f"Nothing ran. {problems}")
        self.problems = problems


def validated(tool: Tool, arguments: Mapping[str, Any] | str, unchecked: Collection[str] = ()) -> dict[str, Any]:
    """Return the arguments as the handler takes them, or raise `ToolError`. The user's validators may run.

    `unchecked` names arguments that are yet to come. If there are any, the result must not be used.
    """
    try:
        values = tool.adapter.validate_python(normalised(tool, arguments), by_alias=True, by_name=True)
        # Pydantic makes an iterator of an `Iterable`, which showing the call would use up.
        return values if tool.is_built_in or all(map(is_plain, values.values())) else dict(collected(values))
    except ValidationError as error:
        if problems := problems_of([each for each in error.errors() if each["loc"][0] not in unchecked]):
            names = ", ".join(tool.inputs) or "none"
            raise BadArguments(f"{problems}. The arguments of {tool.name} are: {names}.") from None
        return {}


async def validated_in_thread(tool: Tool, arguments: Mapping[str, Any] | str) -> dict[str, Any]:
    """Do what `validated` does, but keep the user's validators off the core's thread."""
    if tool.other_inputs is None and all(each.annotation in (str, int, float, bool) for each in tool.inputs.values()):
        return validated(tool, arguments)
    return await in_thread(validated, tool, arguments)


def normalised(tool: Tool, arguments: Mapping[str, Any] | str) -> dict[str, Any]:
    """Return the arguments under the tool's own names, as they were meant, without validating them."""
    if isinstance(arguments, str):
        raise ToolError(
            f"Nothing ran: the call was cut off, or its arguments are not valid JSON. It ended: {arguments[-80:]}\n"
            "Send it again, in smaller parts if it was long."
        )
    meant = {}
    for written, value in arguments.items():
        name = own_name(written, tool.argument_aliases, arguments)
        if name in tool.inputs:
            json_types = _json_types(tool.parameters["properties"].get(name, {}), tool.parameters)
            if isinstance(value, str) and json_types.isdisjoint(("string", "any")):
                value = _from_text(value)
            # Some models write every optional argument, with null for those they do not mean.
            if value is None and tool.inputs[name].default is not REQUIRED and json_types.isdisjoint(("null", "any")):
                continue
        elif name in tool.ignored_arguments or (name in _IGNORED and tool.other_inputs is None):
            continue
        meant[name] = value
    return meant


def own_name(written: str, aliases: Mapping[str, str], given: Collection[str]) -> str:
    """Return an argument's own name. An alias does not take the place of an argument that is given too."""
    name = aliases.get(written, written)
    return written if name in given else name


def _json_types(schema: Schema, root: Schema) -> set[str]:
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return {kind for option in options for kind in _json_types(option, root)}
    if "$ref" in schema:
        schema = root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {})
    kind = schema.get("type", "any")
    return set(kind) if isinstance(kind, list) else {kind}


def _from_text(text: str) -> Any:
    """Read text as JSON where another type is declared, as in `"[3, 8]"` or `"true"`."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text.strip() or "null")
    return text
