"""Turns a file's bytes into text, and edited text back into bytes. The host reads its own files this way too."""

from __future__ import annotations

import codecs
import itertools
import operator
import re
from dataclasses import dataclass

from codeact_worker.protocol.result import Refusal

# UTF-32 comes first, because its little-endian mark begins with that of UTF-16.
_BYTE_ORDER_MARKS = {
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-8": codecs.BOM_UTF8,
}
# The detector uses the web's names. These three stand for Windows' larger character sets there, but not in Python.
_PYTHON_NAMES = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}
_BINARY_BYTES = 64 * 1024
_SURROGATE = re.compile("[\ud800-\udfff]")


class CannotEncode(Refusal):
    """The refusal to store text that the file's encoding cannot hold. `reason` can go into a longer message."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Nothing changed: {reason}")
        self.reason = reason


@dataclass(frozen=True)
class Encoding:
    """How a file's text is stored."""

    name: str = "utf-8"
    byte_order_mark: bytes = b""
    is_guess: bool = False

    def decode(self, data: bytes) -> str:
        """Return the text. A byte that is no character becomes a surrogate, which `encode` turns back."""
        try:
            return data.removeprefix(self.byte_order_mark).decode(self.name, "surrogateescape")
        except UnicodeError:
            raise Refusal(f"The file is not valid {self.name}. Pass its real encoding, or use the shell.") from None

    def encode(self, text: str) -> bytes:
        try:
            return self.byte_order_mark + text.encode(self.name, "surrogateescape")
        except UnicodeEncodeError as error:
            raise self._cannot_store(ascii(text[error.start])) from None

    def rewrite(self, data: bytes, old_text: str, new_text: str) -> bytes:
        """Return `data`, which holds `old_text`, changed to hold `new_text`."""
        result = self.encode(new_text)
        if data and self.encode(old_text) != data:
            # Shift JIS and Big5 have two codes for some characters, so keep the file's own bytes around the change.
            head = common_prefix_length(old_text, new_text)
            tail = common_prefix_length(old_text[head:][::-1], new_text[head:][::-1])
            start = len(self.encode(old_text[:head]))
            kept = len(self.encode(old_text[len(old_text) - tail :])) - len(self.byte_order_mark)
            result = data[:start] + result[start : len(result) - kept] + data[len(data) - kept :]
        if self.decode(result) != new_text:  # Some codecs write a similar character for one that they lack.
            raise self._cannot_store("exact form of the new text")
        return result

    @property
    def is_wide(self) -> bool:
        """Tell whether ordinary text has NUL bytes in this encoding."""
        return self.name.startswith(("utf-16", "utf-32"))

    def notes(self) -> list[str]:
        """Return what a result must say about this encoding, which is nothing for UTF-8."""
        if self.is_guess:
            return [f"Encoding: {self.name}, which is a guess. If the text looks wrong, pass `encoding`"]
        return [] if self.name == "utf-8" else [f"Encoding: {self.name}"]

    def _cannot_store(self, what: str) -> CannotEncode:
        return CannotEncode(
            f"the file is taken to be {self.name}, which has no {what}. "
            "Use an escape, pass the right `encoding`, or first convert the file with iconv."
        )


def encoding_of(data: bytes, name: str | None = None) -> Encoding:
    """Return the encoding that the caller names or a byte order mark shows, else UTF-8, else a guess."""
    codec = _codec_named(name) if name else ""
    for marked, mark in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark) and codec in ("", marked, marked.rpartition("-")[0], f"{marked}-sig"):
            return Encoding(marked, mark)
    if mark := "".encode(codec or "utf-8"):  # The codec writes a mark. A file that has none does not gain one.
        return Encoding(encoding_of(mark).name, b"" if data else mark)
    if codec:
        return Encoding(codec)
    if b"\0" in data[:_BINARY_BYTES] or _is_mostly_utf8(data):  # A binary file is not worth a guess.
        return Encoding()
    return Encoding(_guess(data), is_guess=True)


def printable(text: str) -> str:
    """Return the text with a replacement mark for each byte that no character accounts for."""
    return _SURROGATE.sub("\ufffd", text)


def common_prefix_length(one: str, other: str) -> int:
    """Return the length of what both texts begin with."""
    # These iterators run in C, which matters because the texts can be whole files.
    differing_offsets = itertools.compress(itertools.count(), map(operator.ne, one, other))
    return next(differing_offsets, min(len(one), len(other)))


def _codec_named(name: str) -> str:
    try:
        "".encode(name)  # This also rejects the codecs that are not for text, such as hex.
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise Refusal(f"There is no encoding {name!r}. Use a name such as utf-8, cp1251, gbk or shift_jis.") from None


def _is_mostly_utf8(data: bytes) -> bool:
    """A log that was cut in the middle of a character is still UTF-8."""
    text = data.decode("utf-8", "ignore")
    stray_bytes = len(data) - len(text.encode())
    return stray_bytes <= len(text) - len(text.encode("ascii", "ignore"))


def _guess(data: bytes) -> str:
    try:
        from chardetng_py import detect
    except ImportError:  # It is compiled, and there is no build for some versions of Python.
        return "cp1252"
    name = detect(data)
    return codecs.lookup(_PYTHON_NAMES.get(name, name)).name
