"""A call's arguments and its value, as the log keeps them."""

import json
from collections.abc import Mapping
from typing import Any

from codeact.events import ToolResult
from codeact.text import as_json, as_text, clipped, well_formed

_MOST_BRACKETS = 64  # The log cannot read back what nests much deeper.


def as_result(value: Any, max_chars: int) -> ToolResult:
    return value if isinstance(value, ToolResult) else ToolResult(output=as_text(value, max_chars))


def recordable(arguments: Mapping[str, Any], max_chars: int) -> dict[str, Any]:
    """Code can pass megabytes, of types that JSON lacks."""

    def kept(value: Any) -> Any:
        if isinstance(value, str):
            return as_text(value, max_chars)
        text = as_json(value)
        is_small = len(text) <= max_chars and text.count("[") + text.count("{") <= _MOST_BRACKETS
        return json.loads(text) if is_small else clipped(text, max_chars)

    return {well_formed(str(name)): kept(value) for name, value in arguments.items()}
