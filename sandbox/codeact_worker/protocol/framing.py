"""The wire format: a four-byte length, then that many bytes of one JSON object, or of a tunnel's packet.

A message may bring binary data. The last of it lies in the message's own frame, and any more comes before that in
chunks, between which other messages can pass. Only one message at a time may send chunks.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

MAX_FRAME_BYTES = 64 * 1024 * 1024
MAX_DATA_BYTES = 1024 * 1024 * 1024
CHUNK_BYTES = 512 * 1024
_HEADER_BYTES = 4
# No JSON starts with the first byte of any of these frames.
_PACKET = struct.Struct(">xBI")
_FIRST_CHUNK = b"\x01"
_NEXT_CHUNK = b"\x02"
_WITH_ALL_DATA = b"\x03"
_WITH_LAST_CHUNK = b"\x04"
_ENCODER = json.JSONEncoder(separators=(",", ":"))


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
    return _frame(_ENCODER.encode(message).encode())


def frames_with_data(message: dict[str, Any], data: bytearray | memoryview) -> Iterator[bytes]:
    """Yield the frames of a message that arrives with this as its `data`. The first raises any `FrameError`."""
    view = memoryview(data)
    starts = range(0, len(view) or 1, CHUNK_BYTES)
    kind = _WITH_LAST_CHUNK if len(starts) > 1 else _WITH_ALL_DATA
    last = _frame(kind, encode(message), view[starts[-1] :])
    for start in starts[:-1]:
        yield _frame(_NEXT_CHUNK if start else _FIRST_CHUNK, view[start : start + CHUNK_BYTES])
    yield last


def _frame(*parts: bytes | memoryview) -> bytes:
    size = sum(map(len, parts))
    _check_size(size)
    return b"".join([size.to_bytes(_HEADER_BYTES, "big"), *parts])


class Decoder:
    """Turns bytes, however they are split, back into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._chunks = bytearray()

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
            if body.startswith((_FIRST_CHUNK, _NEXT_CHUNK)):
                self._add_chunk(body)
            elif body.startswith((_WITH_ALL_DATA, _WITH_LAST_CHUNK)):
                yield self._with_data(body)
            else:
                yield _parse(body)

    def _add_chunk(self, body: bytes) -> None:
        if body.startswith(_FIRST_CHUNK):  # What is here belongs to a message that was given up.
            self._chunks = bytearray()
        if len(self._chunks) + len(body) > MAX_DATA_BYTES + CHUNK_BYTES:
            raise FrameError(f"a message's data is over the limit of {MAX_DATA_BYTES:,} bytes")
        self._chunks += memoryview(body)[1:]

    def _with_data(self, body: bytes) -> dict[str, Any]:
        start = 1 + _HEADER_BYTES
        end = start + int.from_bytes(body[1:start], "big")
        data = bytearray()
        if body.startswith(_WITH_LAST_CHUNK):
            data = self._chunks
            self._chunks = bytearray()
        data += memoryview(body)[end:]
        return {**_parse_json(body[start:end]), "data": data}


def _parse(body: bytes) -> dict[str, Any] | Packet:
    if len(body) >= _PACKET.size and not body[0]:
        kind, tunnel = _PACKET.unpack_from(body)
        return Packet(kind, tunnel, body[_PACKET.size :])
    return _parse_json(body)


def _parse_json(body: bytes) -> dict[str, Any]:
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
