"""The names by which keys are pressed."""

from __future__ import annotations

import re

INTERRUPT = b"\x03"

_CONTROL_KEY = re.compile(r"(?:C-|\^|(?i:ctrl)[-+])([A-Za-z\[\\\]])")
_NAMED_KEYS = {
    "ENTER": b"\r",
    "TAB": b"\t",
    "SPACE": b" ",
    "BACKSPACE": b"\x7f",
    "ESC": b"\x1b",
    "UP": b"\x1b[A",
    "DOWN": b"\x1b[B",
    "RIGHT": b"\x1b[C",
    "LEFT": b"\x1b[D",
    "HOME": b"\x1b[H",
    "END": b"\x1b[F",
    "DELETE": b"\x1b[3~",
    "PGUP": b"\x1b[5~",
    "PGDN": b"\x1b[6~",
}


def key_named(text: str) -> bytes | None:
    """The bytes that a key sends, or None for ordinary text such as `up` or `end`."""
    if match := _CONTROL_KEY.fullmatch(text.strip()):
        return bytes([ord(match[1]) & 0x1F])
    return _NAMED_KEYS.get(text.strip())
