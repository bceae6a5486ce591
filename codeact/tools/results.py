"""Any value as the text or JSON that a model reads and the log keeps."""

import json
import reprlib
from collections.abc import Mapping
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from codeact.events import ToolResult
from codeact.text import clipped, well_formed


def as_result(value: Any, max_chars: int) -> ToolResult:
    return value if isinstance(value, ToolResult) else ToolResult(output=as_text(value, max_chars))


def as_text(value: Any, max_chars: int) -> str:
    return well_formed(clipped(value if isinstance(value, str) else as_json(value), max_chars))


def as_json(value: Any) -> str:
    for bytes_mode in ("utf8", "base64"):
        try:
            return to_json(value, bytes_mode=bytes_mode, fallback=_simplified).decode()
        except (PydanticSerializationError, ValueError):
            continue
    return json.dumps(reprlib.repr(value))


def recordable(arguments: Mapping[str, Any], max_chars: int) -> dict[str, Any]:
    """Code can pass megabytes, of types that JSON lacks."""

    def kept(value: Any) -> Any:
        if isinstance(value, str):
            return as_text(value, max_chars)
        text = as_json(value)
        is_small = len(text) <= max_chars and text.count("[") + text.count("{") <= _MOST_BRACKETS
        return json.loads(text) if is_small else clipped(text, max_chars)

    return {well_formed(str(name)): kept(value) for name, value in arguments.items()}


_MOST_BRACKETS = 64  # The log cannot read back what nests much deeper.


def _simplified(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
