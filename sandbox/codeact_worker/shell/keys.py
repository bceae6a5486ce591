"""The names by which keys are pressed, and the bytes that an xterm sends for them."""

from __future__ import annotations

import re

from codeact_worker.protocol.shell import CONTROL_KEY, CURSOR_KEYS, OTHER_KEYS

INTERRUPT = b"\x03"

# Private modes are set (h) and reset (l) in lists, in which 1 is the cursor keys. The other two codes reset all modes.
_MODE_CHANGE = re.compile(rb"\x1b\[\?(?:\d+;)*1(?:;\d+)*([hl])|\x1bc|\x1b\[!p")
_LONGEST_CODE_BYTES = 64


class Keyboard:
    """Follows the terminal's cursor-key mode. Curses programs switch it, and then expect other codes."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._is_application_mode = False
        self._recent = b""

    def watch(self, output: bytes) -> None:
        """Note any change of mode in what a program has written. A code may be split between two calls."""
        data = self._recent + output
        self._recent = data[-_LONGEST_CODE_BYTES:]
        if b"\x1b" in data and (changes := _MODE_CHANGE.findall(data)):
            self._is_application_mode = changes[-1] == b"h"

    def key_named(self, text: str) -> bytes | None:
        """Return the bytes that a key sends, or None for ordinary text such as `up` or `end`."""
        name = text.strip()
        if match := CONTROL_KEY.fullmatch(name):
            return bytes([ord(match[1]) & 0x1F])
        if name in CURSOR_KEYS:
            return (b"\x1bO" if self._is_application_mode else b"\x1b[") + CURSOR_KEYS[name]
        return OTHER_KEYS.get(name)
