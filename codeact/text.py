"""Turns the content of files, the input of users and models, and the values of tools into text that is safe to use."""

import json
import math
import re
import reprlib
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from codeact.errors import ConfigError
from codeact_worker.protocol.encoding import encoding_of
from codeact_worker.protocol.values.parts import PLAIN_TYPES, Tagged
from codeact_worker.protocol.values.previews import library_type, preview, shape_of, summary

MAX_TEXT_BYTES = 4 * 1024 * 1024
_MAX_SHOWN_CELLS = 10_000
_MAX_SHOWN_BYTES = 1_000_000
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return decode_text(file.read(MAX_TEXT_BYTES + 1), str(path))
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def decode_text(data: bytes, source: str, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Return the text of a file in any encoding that the editor reads, with any line ending turned into LF."""
    if len(data) > max_bytes:
        raise ConfigError(f"{source} is over the limit of {max_bytes >> 20} MiB. Keep data in a separate file.")
    encoding = encoding_of(data)
    text = data.removeprefix(encoding.byte_order_mark).decode(encoding.name, "replace")
    if "\0" in text:
        raise ConfigError(f"{source} is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def well_formed(text: str) -> str:
    """Replace lone surrogates, which JSON and command lines can carry but UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def clipped(text: str, max_chars: int) -> str:
    """Return the head and the tail of a long text, if cutting out the middle makes it shorter."""
    half = max_chars // 2
    gap = f"\n[... {len(text) - 2 * half} characters dropped to save room ...]\n"
    return text if len(text) <= max_chars + len(gap) else text[:half] + gap + text[len(text) - half :]


def inert(text: str) -> str:
    """Return the text with each control character written as an escape, so that a terminal does not act on it."""
    return _CONTROL.sub(lambda code: code[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def exact(text: str) -> str:
    """Like `inert`, and also for the characters that reorder a line, by which code can look like other code."""
    return _REORDERING.sub(lambda code: code[0].encode("unicode_escape").decode(), inert(text))


def code_block(text: str, language: str = "text") -> str:
    """Return the text as a Markdown code block, with a fence that the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def as_plain_json(text: str, allow_duplicate_keys: bool = True) -> str:
    """Return JSON that may have comments and trailing commas as JSON without. Raises `ValueError` with the cause."""
    import json5  # Few runs need it.

    try:
        # json5 leaves an escaped emoji as two surrogates. Reading this plain JSON joins them.
        return json.dumps(json5.loads(text, allow_duplicate_keys=allow_duplicate_keys))
    except (ValueError, RecursionError) as error:
        raise ValueError(str(error).replace("<string>:", "line ")) from None


def dollars(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.4f}"


def is_plain(value: Any) -> bool:
    """Tell whether turning this value into text is sure to run none of the user's code."""
    return type(value) in PLAIN_TYPES


def is_shown_whole(value: Any) -> bool:
    """Tell whether the value's text has all of it. An image, and a large frame, array or bytes, has a preview."""
    if isinstance(value, bytes | bytearray):
        return len(value) <= _MAX_SHOWN_BYTES
    match library_type(value):
        case None:
            return True
        case "PIL.Image.Image":
            return False
    return math.prod(size or 1 for size in shape_of(value)) <= _MAX_SHOWN_CELLS


def as_text(value: Any, max_chars: int | None = None) -> str:
    """Return a value as a model reads it: a frame as CSV, text as it is, and anything else as JSON."""
    if library_type(value) is not None:
        try:
            value = _simplified(value)
        except (ValueError, OverflowError):  # A table may hold what Python cannot, such as a date after the year 9999.
            value = summary(value)
    text = value if isinstance(value, str) else as_json(value)
    return well_formed(text if max_chars is None else clipped(text, max_chars))


def as_json(value: Any) -> str:
    """Return the value as JSON to be read, with a preview in the place of what `is_shown_whole` does not pass."""
    if isinstance(value, bytes | bytearray) and not is_shown_whole(value):
        value = summary(value)
    for bytes_mode in ("utf8", "base64"):
        try:
            return to_json(value, bytes_mode=bytes_mode, fallback=_simplified).decode()
        except (PydanticSerializationError, ValueError):
            continue
    return json.dumps(reprlib.repr(value))


def as_lists(array: Any) -> Any:
    """Return what `tolist` does, except for NumPy's times in nanoseconds, which it would give as bare integers."""
    if not str(getattr(array, "dtype", "")).endswith("64[ns]"):
        return array.tolist()
    rounded = array.astype(f"{array.dtype.kind}8[us]")
    is_finer = (rounded < array).any()
    return array.astype("U40").tolist() if is_finer else rounded.tolist()


def _simplified(value: Any) -> Any:
    if isinstance(value, Tagged):
        return _without_library(value)
    if not is_shown_whole(value):
        return preview(value)
    match library_type(value):
        case "pd.DataFrame" | "pd.Series":
            return value.to_csv()
        case "pl.DataFrame":
            return value.to_dicts()
        case "pl.Series":
            return value.to_list()
        case "pa.Table" | "pa.Array" | "pa.ChunkedArray":
            return value.to_pylist()
    return as_lists(value) if hasattr(value, "tolist") else str(value)


def _without_library(packed: Tagged) -> Any:
    """Return what can be said of a value from the sandbox that is still packed."""
    if packed.tag in ("record", "enum"):
        return packed.content[-1]
    return packed.content if packed.tag == "path" else f"<{packed.tag}>"
