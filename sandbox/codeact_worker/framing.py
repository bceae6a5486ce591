"""The wire format: a four-byte length, then that many bytes of one JSON object."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

MAX_FRAME_BYTES = 64 * 1024 * 1024
_HEADER_BYTES = 4


class FrameError(Exception):
    """A message that cannot be sent, or bytes that are not a message."""


def encode(message: dict[str, Any]) -> bytes:
    body = json.dumps(message, separators=(",", ":")).encode()
    _check_size(len(body))
    return len(body).to_bytes(_HEADER_BYTES, "big") + body


class Decoder:
    """Turns bytes, however they are split, back into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[dict[str, Any]]:
        self._buffer += data
        while len(self._buffer) >= _HEADER_BYTES:
            size = int.from_bytes(self._buffer[:_HEADER_BYTES], "big")
            _check_size(size)
            end = _HEADER_BYTES + size
            if len(self._buffer) < end:
                return
            body = self._buffer[_HEADER_BYTES:end]
            del self._buffer[:end]
            try:
                message = json.loads(body)
            except (ValueError, RecursionError) as error:
                raise FrameError("a message is not valid JSON") from error
            if not isinstance(message, dict):
                raise FrameError("a message is not a JSON object")
            yield message


def _check_size(size: int) -> None:
    if size > MAX_FRAME_BYTES:
        raise FrameError(f"a message of {size:,} bytes is over the limit of {MAX_FRAME_BYTES:,}")
