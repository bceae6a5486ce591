"""A call's arguments and its value, as the log keeps them."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from codeact.events import ToolResult
from codeact.text import as_json, as_text, clipped, well_formed

_MAX_BRACKETS = 64  # The log cannot read back what nests much deeper.


def is_plain(value: Any) -> bool:
    """Tell whether turning this value into text is sure to run none of the user's code."""
    return value is None or type(value) in (str, int, float, bool)


def as_result(value: Any) -> ToolResult:
    return ToolResult(output=well_formed(value if isinstance(value, str) else as_json(value)))


def shortened(result: ToolResult, max_chars: int) -> ToolResult:
    return result.model_copy(update={"output": well_formed(clipped(result.output, max_chars))})


def value_from(replacement: ToolResult, original: Any, output_type: Any) -> Any:
    """Return what code gets when `after_call` has replaced a result: the tool's own type, if the text still fits it."""
    if isinstance(original, ToolResult):
        return replacement
    if not isinstance(original, str):
        with contextlib.suppress(ValueError, PydanticUserError):
            return TypeAdapter(output_type).validate_json(replacement.output)
    return replacement.text


def json_values(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments whole, as JSON's types."""
    return {name: json.loads(as_json(value)) for name, value in arguments.items()}


def recordable(arguments: Mapping[str, Any], max_chars: int) -> dict[str, Any]:
    """Return the arguments as bounded JSON, since code can pass megabytes of types that JSON lacks."""

    def kept(value: Any) -> Any:
        if isinstance(value, str):
            return as_text(value, max_chars)
        text = as_json(value)
        is_small = len(text) <= max_chars and text.count("[") + text.count("{") <= _MAX_BRACKETS
        return json.loads(text) if is_small else clipped(text, max_chars)

    return {well_formed(str(name)): kept(value) for name, value in arguments.items()}
