"""Decodes a file so that encoding it again gives the same bytes."""

from __future__ import annotations

import codecs
import contextlib
import re
from dataclasses import dataclass

from codeact_worker.result import Refusal

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_MULTIBYTE = re.compile("[^\x00-\x7f\udc80-\udcff]")
_KANA = re.compile("[\u3041-\u30fa]{2}")


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str = "utf-8"
    byte_order_mark: bytes = b""

    def encode(self, text: str) -> bytes:
        """Other text, stored the way this text was."""
        try:
            return self.byte_order_mark + text.encode(self.encoding, "surrogateescape")
        except UnicodeEncodeError as error:
            raise Refusal(
                f"Nothing changed: the file is in {self.encoding}, which has no {text[error.start]!a}. "
                "Use an escape, or first convert the file with iconv."
            ) from None


def is_utf16(start: bytes) -> bool:
    return start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def decode(data: bytes) -> Decoded:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            with contextlib.suppress(UnicodeDecodeError):
                return Decoded(data[len(mark) :].decode(encoding), encoding, mark)
    text = data.decode("utf-8", "surrogateescape")
    if not _STRAY_BYTE.search(text) or _MULTIBYTE.subn("", text)[1] >= _STRAY_BYTE.subn("", text)[1]:
        return Decoded(text)
    for encoding in ("euc_jp", "cp932"):
        with contextlib.suppress(UnicodeError):
            text = data.decode(encoding)
            if _KANA.search(text) and text.encode(encoding) == data:
                return Decoded(text, encoding)
    return Decoded(data.decode("cp1252", "surrogateescape"), "cp1252")


def printable(text: str) -> str:
    """With a replacement mark for each byte that no character accounts for."""
    return _SURROGATE.sub("\ufffd", text)
