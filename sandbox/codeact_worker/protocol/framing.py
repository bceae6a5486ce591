"""The wire format: a four-byte length, then that many bytes of one JSON object, or of a tunnel's packet."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

MAX_FRAME_BYTES = 64 * 1024 * 1024
_HEADER_BYTES = 4
_PACKET = struct.Struct(">xBI")  # No JSON starts with that zero byte.


class FrameError(Exception):
    """The error for a message that cannot be sent, or for bytes that are not a message."""


class Packet(NamedTuple):
    """A binary frame that carries data or a control signal for one tunnel."""

    kind: int
    tunnel: int
    data: bytes = b""

    def encoded(self) -> bytes:
        size = (_PACKET.size + len(self.data)).to_bytes(_HEADER_BYTES, "big")
        return size + _PACKET.pack(self.kind, self.tunnel) + self.data


def encode(message: dict[str, Any]) -> bytes:
    body = json.dumps(message, separators=(",", ":")).encode()
    _check_size(len(body))
    return len(body).to_bytes(_HEADER_BYTES, "big") + body


class Decoder:
    """Turns bytes, however they are split, back into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[dict[str, Any] | Packet]:
        self._buffer += data
        while len(self._buffer) >= _HEADER_BYTES:
            size = int.from_bytes(self._buffer[:_HEADER_BYTES], "big")
            _check_size(size)
            end = _HEADER_BYTES + size
            if len(self._buffer) < end:
                return
            with memoryview(self._buffer) as view:
                body = bytes(view[_HEADER_BYTES:end])
            del self._buffer[:end]
            yield _parse(body)


def _parse(body: bytes) -> dict[str, Any] | Packet:
    if len(body) >= _PACKET.size and not body[0]:
        kind, tunnel = _PACKET.unpack_from(body)
        return Packet(kind, tunnel, body[_PACKET.size :])
    try:
        message = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise FrameError("a message is not valid JSON") from error
    if not isinstance(message, dict):
        raise FrameError("a message is not a JSON object")
    return message


def _check_size(size: int) -> None:
    if size > MAX_FRAME_BYTES:
        raise FrameError(f"a message of {size:,} bytes is over the limit of {MAX_FRAME_BYTES:,}")
