"""The types of the standard library that JSON lacks, and Pydantic's models."""

from __future__ import annotations

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import functools
import io
import pathlib
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from codeact_worker.protocol.values.parts import PLAIN_TYPES, Blob, CannotTravel, MissingLibrary, Tagged, library

ORIGIN = "_codeact_origin"
"""Under this name a record in the sandbox keeps what the host needs to make its model again.

That is the key of its `class`, and the names of the fields that were `unset`, that were `withheld` in whole or in part,
whose return is `doubtful`, and that code has `edited`.
"""
_MAX_TUPLE_FIELDS = 2000


def take_apart(value: Any) -> Any:
    """Return the value as a `Tagged` or as a simpler value, or `NotImplemented` if it is of none of these types."""
    if hasattr(type(value), "model_fields"):
        return _model(value)
    if hasattr(type(value), ORIGIN):  # It may have more than a dataclass can declare, such as a field `content-type`.
        return _record(value, _present(vars(value)), getattr(value, ORIGIN, {}))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        present = _present({field.name: getattr(value, field.name, ...) for field in dataclasses.fields(value)})
        withheld = [key for key, each in present.items() if _holds_secret(each)]
        return _record(value, present, {"withheld": withheld} if withheld else {})
    if isinstance(value, enum.Enum):
        return Tagged("enum", [type(value).__name__, value.name, value.value])
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return Tagged("namedtuple", [type(value).__name__, list(value._fields), list(value)])
    if isinstance(value, pathlib.PurePath) and not isinstance(value, pathlib.Path):  # It names no file of this machine.
        return str(value)
    for kinds, write in _WRITERS:
        if isinstance(value, kinds):
            return write(value)
    return NotImplemented


def zone_name(zone: datetime.tzinfo | None) -> str | None:
    """Return the name in the tz database of a zone from zoneinfo, pytz or dateutil."""
    file = getattr(zone, "_filename", "")
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or file.partition("zoneinfo/")[2] or None


def zone_named(name: str) -> datetime.tzinfo:
    zoneinfo = library("zoneinfo")
    try:
        zone: datetime.tzinfo = zoneinfo.ZoneInfo(name)
    except zoneinfo.ZoneInfoNotFoundError:
        raise MissingLibrary("tzdata") from None
    return zone


def is_default(value: Any, field: Any) -> bool:
    """Tell whether this is what a field of a model or a dataclass has when it is left out."""
    try:
        default = field.default_factory() if callable(field.default_factory) else field.default
        return type(value) is type(default) and (value == default) is True
    except (TypeError, ValueError):  # The factory takes the other fields, or the value holds an array.
        return False


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    """Leave out each field that is `...`. In the sandbox that stands for a default which only the host knows."""
    return {name: each for name, each in fields.items() if each is not ...}


def _record(value: Any, fields: dict[str, Any], origin: dict[str, list[str]]) -> Tagged:
    return Tagged("record", [type(value).__name__, origin, fields])


def _holds_secret(value: Any) -> bool:
    """Tell whether this is one of Pydantic's secrets or a container of one. A secret travels only as stars."""
    if isinstance(value, dict):
        value = list(value.values())
    if type(value) in (list, tuple, set, frozenset):
        return any(_holds_secret(each) for each in value if type(each) not in PLAIN_TYPES)
    return hasattr(type(value), "get_secret_value")


def _origin(model: Any) -> dict[str, list[str]]:
    origin: dict[str, list[str]] = {}
    for name, field in type(model).model_fields.items():
        value = getattr(model, name, None)
        if name not in model.model_fields_set:
            origin.setdefault("unset", []).append(name)
        elif _holds_secret(value) or (field.exclude and not is_default(value, field)):
            origin.setdefault("withheld", []).append(name)
    return origin


def _model(model: Any) -> Any:
    """Take a Pydantic model apart. What a dump would exclude or rewrite may be secret, so do the same here."""
    kind = type(model)
    if "root" in kind.model_fields and kind.__pydantic_root_model__:
        return model.root
    decorators = kind.__pydantic_decorators__
    if decorators.field_serializers or decorators.model_serializers:
        dumped = model.model_dump(by_alias=False)
        return _record(model, dumped, _origin(model)) if isinstance(dumped, dict) else dumped
    fields = {}
    for name, field in kind.model_fields.items():
        if field.exclude or not hasattr(model, name):  # Some classes delete the fields that they do not use.
            continue
        if any(type(each).__name__.endswith("Serializer") for each in field.metadata):
            fields[name] = model.model_dump(include={name}, by_alias=False)[name]
        else:
            fields[name] = getattr(model, name)
    computed = {name: getattr(model, name) for name in kind.model_computed_fields}
    return _record(model, {**fields, **(model.model_extra or {}), **computed}, _origin(model))


def _refuse_file(file: io.IOBase) -> None:
    raise CannotTravel("an open file cannot travel. Send its content or its path")


def _bytes(data: Any) -> Tagged:
    return Tagged("bytes", Blob(data))


def _read_datetime(content: list[Any]) -> datetime.datetime:
    text, zone, fold = content
    moment = datetime.datetime.fromisoformat(text).replace(fold=fold)
    if zone is None:
        return moment
    zoned = moment.replace(tzinfo=zone_named(zone))
    # pytz tells the two halves of a repeated hour apart by their offsets, and not by `fold`.
    return zoned if zoned.utcoffset() == moment.utcoffset() else moment.astimezone(zone_named(zone))


def _read_time(content: list[Any]) -> datetime.time:
    text, zone, fold = content
    time = datetime.time.fromisoformat(text).replace(fold=fold)
    return time if zone is None else time.replace(tzinfo=zone_named(zone))


def _read_named_tuple(content: list[Any]) -> Any:
    name, fields, items = content
    if len(fields) > _MAX_TUPLE_FIELDS:
        raise CannotTravel(f"a named tuple may have {_MAX_TUPLE_FIELDS:,} fields. Use a dict")
    return _tuple_class(name, tuple(fields))(*items)


@functools.lru_cache(maxsize=256)
def _tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    """`namedtuple` takes only identifiers, so no name can bring code along."""
    return collections.namedtuple(name, fields, rename=True)


_WRITERS: list[tuple[Any, Callable[[Any], Any]]] = [
    (str, str.__str__),
    (int, int),
    (float, float),
    ((bytes, bytearray), _bytes),
    (memoryview, lambda view: _bytes(view.tobytes())),
    (io.BytesIO, lambda file: _bytes(file.getvalue())),
    (io.StringIO, io.StringIO.getvalue),
    (io.IOBase, _refuse_file),
    (datetime.datetime, lambda moment: Tagged("datetime", [moment.isoformat(), zone_name(moment.tzinfo), moment.fold])),
    (datetime.date, lambda day: Tagged("date", day.isoformat())),
    (datetime.time, lambda time: Tagged("time", [time.isoformat(), zone_name(time.tzinfo), time.fold])),
    (datetime.timedelta, lambda span: Tagged("timedelta", [span.days, span.seconds, span.microseconds])),
    (uuid.UUID, lambda value: Tagged("uuid", str(value))),
    (decimal.Decimal, lambda number: Tagged("decimal", str(number))),
    (fractions.Fraction, lambda number: Tagged("fraction", [number.numerator, number.denominator])),
    (complex, lambda number: Tagged("complex", [number.real, number.imag])),
    (tuple, lambda items: Tagged("tuple", list(items))),
    (set, lambda items: Tagged("set", list(items))),
    (frozenset, lambda items: Tagged("frozenset", list(items))),
    (collections.Counter, lambda counts: Tagged("counter", [list(pair) for pair in counts.items()])),
    (Mapping, lambda mapping: Tagged("dict", [list(pair) for pair in mapping.items()])),
]

READERS: dict[str, Callable[[Any], Any]] = {
    "text": lambda blob: str(blob.data, "utf-8", "surrogatepass"),
    "bytes": lambda blob: bytes(blob.data),
    "datetime": _read_datetime,
    "date": datetime.date.fromisoformat,
    "time": _read_time,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "uuid": uuid.UUID,
    "decimal": decimal.Decimal,
    "fraction": lambda parts: fractions.Fraction(int(parts[0]), int(parts[1])),
    "complex": lambda parts: complex(*parts),
    "tuple": tuple,
    "namedtuple": _read_named_tuple,
    "set": set,
    "frozenset": frozenset,
    "counter": lambda pairs: collections.Counter(dict(pairs)),
    "dict": dict,
}
