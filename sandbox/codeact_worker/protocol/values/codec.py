"""Writes a value as a `Parcel`, and reads it back."""

from __future__ import annotations

import collections
import io
import json
import os
from collections.abc import Callable, Iterator, Mapping, MappingView
from typing import Any

from codeact_worker.protocol.framing import MAX_DATA_BYTES
from codeact_worker.protocol.values import arrays, frames, images, standard
from codeact_worker.protocol.values.parts import MAX_ITEMS, PLAIN_TYPES, Blob, CannotTravel, Parcel, Tagged, library

Readers = Mapping[str, Callable[[Any], Any]]
OriginOf = Callable[[Any, Mapping[str, Any]], Mapping[str, list[str]]]

READERS: Readers = {**standard.READERS, **arrays.READERS, **frames.READERS, **images.READERS}
"""Each end adds its own readers for `record`, `enum` and `path`."""

_TAG = "$codeact"
_MAX_JSON_BYTES = 256 * 1024 * 1024  # JSON takes many times its size once it is parsed.
_MAX_INLINE_CHARS = 100_000
_ALIGNMENT = 16  # Arrow uses its buffers where they lie.
_LENGTH_BYTES = 8
# The libraries come first, since some of their classes descend from `datetime` and `float`.
_FAMILIES = (frames, arrays, images, standard)
_ITERABLES = (Iterator, range, MappingView, collections.deque)
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


def refuse(value: Any) -> Any:
    kind = type(value).__name__
    raise CannotTravel(f"a value of the type {kind} cannot travel. Convert it to lists, dicts, text or numbers")


def dumps(
    value: Any,
    path: Callable[[Any], str] = os.fspath,
    simplify: Callable[[Any], Any] = refuse,
    stand_ins: Mapping[type, Callable[[Any], Any]] | None = None,
    origin_of: OriginOf | None = None,
) -> Parcel:
    """Return the value as a parcel, or raise `CannotTravel`.

    Args:
        path: Gives a path as the other end is to get it.
        simplify: Is the last resort for a value of an unknown type.
        stand_ins: For some classes, the function that gives what to send in the place of an instance.
        origin_of: Gives more for a record's origin, from the model or dataclass and the fields that are sent.
    """
    writer = _Writer(path, simplify, stand_ins or {}, origin_of)
    try:
        text = _ENCODER.encode(writer.as_json(value))
    except RecursionError:
        raise CannotTravel("it contains itself, or is nested too deep. Flatten it") from None
    return writer.parcel(text)


def loads(parcel: Parcel, readers: Readers) -> Any:
    """Return the value in a parcel. A part whose tag has no reader stays a `Tagged`."""
    text = parcel.text
    data = memoryview(parcel.data or b"")
    position = 0

    def read(each: dict[str, Any]) -> Any:
        nonlocal position
        if _TAG not in each:
            return each
        if each[_TAG] != "blob":
            return _assembled(each[_TAG], each["is"], readers)
        # Blobs are read in the order of writing, so that no data can be claimed twice.
        start = _aligned(position)
        position = start + max(each["is"], 0)
        return Blob(data[start:position])

    if not text:
        size = min(int.from_bytes(data[-_LENGTH_BYTES:], "big"), _MAX_JSON_BYTES)
        text = str(data[-_LENGTH_BYTES - size : -_LENGTH_BYTES], "utf-8", "surrogatepass")
    return json.loads(text, object_hook=read if _TAG in text else None)


def unpacked(value: Any, readers: Readers) -> Any:
    """Return a value from `loads`, with each `Tagged` in it read now."""
    if isinstance(value, Tagged):
        return _assembled(value.tag, unpacked(value.content, readers), readers)
    if isinstance(value, dict):
        return type(value)({unpacked(key, readers): unpacked(each, readers) for key, each in value.items()})
    if isinstance(value, (list, tuple, set, frozenset)):
        items = [each if type(each) in PLAIN_TYPES else unpacked(each, readers) for each in value]
        return getattr(value, "_make", type(value))(items)
    return value


def has_tag(parcel: Parcel, tag: str = "") -> bool:
    """Tell, without reading it, whether the parcel may have a part whose tag starts like this."""
    return not parcel.text or f'"{_TAG}":"{tag}' in parcel.text


def limited(items: Any) -> Iterator[Any]:
    """Yield the items of an iterator, and raise `CannotTravel` if there are too many."""
    for count, item in enumerate(items):
        if count == MAX_ITEMS:
            raise too_many_items()
        yield item


def too_many_items() -> CannotTravel:
    return CannotTravel(f"an iterator is over the limit of {MAX_ITEMS:,} items. Give fewer at a time, or an array")


def _assembled(tag: str, content: Any, readers: Readers) -> Any:
    return readers[tag](content) if tag in readers else Tagged(tag, content)


def _aligned(position: int) -> int:
    return position + -position % _ALIGNMENT


class _Writer:
    """Turns one value into JSON's types, and collects its binary data."""

    def __init__(
        self,
        path: Callable[[Any], str],
        simplify: Callable[[Any], Any],
        stand_ins: Mapping[type, Callable[[Any], Any]],
        origin_of: OriginOf | None,
    ) -> None:
        self._origin_of = origin_of
        self._stand_ins = stand_ins
        self._path = path
        self._simplify = simplify
        self._data = _Data()

    def as_json(self, value: Any) -> Any:
        kind = type(value)
        if kind is str and len(value) > _MAX_INLINE_CHARS:
            return self.as_json(Tagged("text", Blob(value.encode("utf-8", "surrogatepass"))))
        if kind in PLAIN_TYPES:
            return value
        if isinstance(value, list):
            return self._items(value)
        if isinstance(value, _ITERABLES) and not isinstance(value, io.IOBase):
            return self._items(limited(value))  # Each is written as it comes, since the next may change it.
        if _is_json_object(value):
            return {key: self.as_json(each) for key, each in value.items()}
        if kind is Tagged:
            return {_TAG: value.tag, "is": self.as_json(value.content)}
        if kind is Blob:
            return {_TAG: "blob", "is": self._data.add(value)}
        return self.as_json(self._taken_apart(value))

    def parcel(self, text: str) -> Parcel:
        if len(text) > _MAX_INLINE_CHARS:
            encoded = text.encode("utf-8", "surrogatepass")
            if len(encoded) > _MAX_JSON_BYTES:
                limit = f"the limit of {_MAX_JSON_BYTES >> 20} MiB for lists and dicts"
                raise CannotTravel(f"it is over {limit}. Send it in parts, or as an array or a frame")
            self._data.write(encoded)
            self._data.write(len(encoded).to_bytes(_LENGTH_BYTES, "big"))
            text = ""
        # `getvalue` copies nothing. With `getbuffer`, Python 3.13 prints an error if it collects the file first.
        return Parcel(text, memoryview(self._data.getvalue()) if self._data.tell() else None)

    def _items(self, items: Any) -> list[Any]:
        return [each if type(each) in PLAIN_TYPES else self.as_json(each) for each in items]

    def _taken_apart(self, value: Any) -> Any:
        if type(value) in self._stand_ins:
            return self._stand_ins[type(value)](value)
        for family in _FAMILIES:
            parts = family.take_apart(value)
            if isinstance(parts, Tagged) and parts.tag == "record":
                return self._with_origin(value, *parts.content)
            if parts is not NotImplemented:
                return parts
        if isinstance(value, os.PathLike):
            return Tagged("path", self._path(value))
        if hasattr(type(value), "tolist"):  # A tensor, say, or an array of the standard library.
            return library("numpy").asarray(value) if hasattr(value, "__array__") else value.tolist()
        return self._simplify(value)

    def _with_origin(self, value: Any, name: str, origin: dict[str, list[str]], fields: dict[str, Any]) -> Tagged:
        more = self._origin_of(value, fields) if self._origin_of else {}
        joined = {key: [*origin.get(key, ()), *names] for key, names in more.items()}
        return Tagged("record", [name, {**origin, **joined}, fields])


def _is_json_object(value: Any) -> bool:
    if not isinstance(value, Mapping) or isinstance(value, collections.Counter):
        return False
    return all(type(key) is str and key != _TAG for key in value)


class _Data(io.BytesIO):
    """The binary data of one parcel, which cannot grow past the limit."""

    def add(self, blob: Blob) -> int:
        """Append the blob, and return its size."""
        start = _aligned(self.tell())
        self.write(bytes(start - self.tell()))
        if callable(blob.data):
            blob.data(self)
        else:
            self.write(blob.data)
        return self.tell() - start

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > MAX_DATA_BYTES:
            raise CannotTravel(f"it is over the limit of {MAX_DATA_BYTES >> 20:,} MiB. Send it in parts, or as a file")
        return super().write(data)
