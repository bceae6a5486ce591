"""Turns the content of files, the input of users and models, and the values of tools into text that is safe to use."""

import json
import re
import reprlib
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from codeact.errors import ConfigError
from codeact_worker.protocol.encoding import encoding_of

MAX_TEXT_BYTES = 4 * 1024 * 1024
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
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


def dollars(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.4f}"


def as_text(value: Any, max_chars: int) -> str:
    return well_formed(clipped(value if isinstance(value, str) else as_json(value), max_chars))


def as_json(value: Any) -> str:
    for bytes_mode in ("utf8", "base64"):
        try:
            return to_json(value, bytes_mode=bytes_mode, fallback=_simplified).decode()
        except (PydanticSerializationError, ValueError):
            continue
    return json.dumps(reprlib.repr(value))


def _simplified(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
