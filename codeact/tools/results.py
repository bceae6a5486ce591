"""A call's arguments and its value, as the log keeps them."""

import contextlib
import json
from collections.abc import Mapping
from typing import Any, NoReturn

from pydantic import PydanticUserError, TypeAdapter

from codeact.errors import ToolError
from codeact.events import Image, ToolResult
from codeact.llm.images import image_of
from codeact.text import as_json, as_lists, as_text, clipped, is_shown_whole, well_formed
from codeact.tools.nesting import replaced
from codeact_worker.protocol.values.parts import is_a, is_missing
from codeact_worker.protocol.values.previews import library_type

_MAX_IMAGES = 8
_MAX_BITS = 64
_MAX_BRACKETS = 64  # The log cannot read back what nests much deeper.


def as_result(value: Any) -> ToolResult:
    return ToolResult(output=as_text(value))


def as_result_for_model(value: Any) -> ToolResult:
    """Return the value's text with the images in it."""
    found: list[Any] = []

    def shown(part: Any) -> Any:
        if isinstance(part, Image) or is_a(part, "PIL.Image", "Image"):
            found.append(part)
        # Pydantic would write a missing time as one in the year 1.
        return None if is_missing(part) else part

    text = as_text(replaced(value, shown))
    images = [each if isinstance(each, Image) else image_of(each) for each in found[:_MAX_IMAGES]]
    notes = [f"Only the first {_MAX_IMAGES} of {len(found)} images are shown"] if len(found) > _MAX_IMAGES else []
    return ToolResult(output=text, images=tuple(images), notes=tuple(notes))


def shortened(result: ToolResult, max_chars: int) -> ToolResult:
    output = well_formed(clipped(result.output, max_chars))
    return result if output is result.output else result.model_copy(update={"output": output})


def can_be_made_from_text(value: Any) -> bool:
    """Tell whether the value's text could stand for it. That of a frame or an array lacks its types."""
    lossy = []

    def check(part: Any) -> Any:
        if library_type(part) is not None or not is_shown_whole(part):
            lossy.append(part)
        return part

    replaced(value, check)
    return not lossy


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
        if value is None or (type(value) in (int, bool) and value.bit_length() <= _MAX_BITS):
            return value
        text = as_json(value)
        is_small = len(text) <= max_chars and text.count("[") + text.count("{") <= _MAX_BRACKETS
        return json.loads(text) if is_small else clipped(text, max_chars)

    return {well_formed(str(name)): kept(value) for name, value in arguments.items()}


def as_json_types(value: Any) -> Any:
    """Return the value in JSON's types, with arrays whole and with None for what pandas marks as missing."""
    return json.loads(_whole_json(value))


def as_strict_json(value: Any) -> Any:
    """Do the same for a tool that takes nothing else, and raise `ToolError` for what would not reach it whole."""

    def refuse(what: str) -> NoReturn:
        raise ToolError(f"Nothing ran: this tool takes JSON, which cannot hold {what}. Convert it first.")

    def check(part: Any) -> Any:
        if isinstance(part, bytes | bytearray) and not _is_text(part):
            refuse("bytes that are not text (a tool may take them in base64)")
        return part if library_type(part) in (None, "np.ndarray") else refuse(f"a {library_type(part)}")

    def as_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        return dict(pairs) if len(dict(pairs)) == len(pairs) else refuse("two keys that are the same as text")

    text = _whole_json(replaced(value, check))
    return json.loads(
        text, object_pairs_hook=as_dict, parse_constant=lambda name: None if name == "NaN" else refuse(name)
    )


def _is_text(data: bytes | bytearray) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _whole_json(value: Any) -> str:
    def convert(part: Any) -> Any:
        if is_a(part, "numpy", "ndarray"):
            return as_lists(part)
        return None if is_missing(part) else part

    return as_json(replaced(value, convert))
