"""How Python values travel between code in the sandbox and tools on the host.

They go as JSON, with a tag on what JSON lacks. Reading one builds plain data and never runs code.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime
import decimal
import enum
import json
import os
import uuid
from collections.abc import Callable, Mapping
from typing import Any

_TAG = "$codeact"
_PLAIN = frozenset({str, int, float, bool, type(None)})
_READERS: dict[str, Callable[[Any], Any]] = {
    "bytes": base64.b64decode,
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time": datetime.time.fromisoformat,
    "timedelta": lambda parts: datetime.timedelta(*parts),
    "decimal": decimal.Decimal,
    "uuid": uuid.UUID,
    "tuple": tuple,
    "set": set,
    "dict": dict,
}


def dumps(value: Any, simplify: Callable[[Any], Any]) -> str:
    """Return the value as JSON. `simplify` turns a value of an unsupported type into one that can be sent."""

    def to_json(value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if isinstance(value, list):
            return [each if type(each) in _PLAIN else to_json(each) for each in value]
        if isinstance(value, Mapping) and _TAG not in value and all(type(key) is str for key in value):
            return {key: each if type(each) in _PLAIN else to_json(each) for key, each in value.items()}
        kind, content = _decompose(value) or (None, simplify(value))
        return {_TAG: kind, "is": to_json(content)} if kind else to_json(content)

    return json.dumps(to_json(value), separators=(",", ":"))


def loads(text: str, make_record: Callable[[str, dict[str, Any]], Any]) -> Any:
    def read(each: dict[str, Any]) -> Any:
        if _TAG not in each:
            return each
        return make_record(*each["is"]) if each[_TAG] == "record" else _READERS[each[_TAG]](each["is"])

    return json.loads(text, object_hook=read)


def _decompose(value: Any) -> tuple[str | None, Any] | None:
    """Return a value's tag and content, or None if its type is not supported. The tag is None if none is needed."""
    if hasattr(type(value), "model_fields"):
        return _decompose_model(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name, ...) for field in dataclasses.fields(value)}
        return "record", [type(value).__name__, {key: each for key, each in fields.items() if each is not ...}]
    if isinstance(value, enum.Enum):
        return None, value.value
    if isinstance(value, (bytes, bytearray, memoryview)):
        return "bytes", base64.b64encode(value).decode()
    for kind in (datetime.datetime, datetime.date, datetime.time):
        if isinstance(value, kind):
            return kind.__name__, kind.isoformat(value)  # type: ignore[arg-type]
    if isinstance(value, datetime.timedelta):
        return "timedelta", [value.days, value.seconds, value.microseconds]
    if isinstance(value, uuid.UUID):
        return "uuid", str(value)
    if isinstance(value, decimal.Decimal):
        return "decimal", str(value)
    if isinstance(value, tuple):
        return "tuple", list(value)
    if isinstance(value, (set, frozenset)):
        return "set", list(value)
    if isinstance(value, Mapping):
        return "dict", [list(pair) for pair in value.items()]
    if isinstance(value, os.PathLike):
        return None, os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers have this method.
        return None, value.tolist()
    for base_type, convert in _BASE_TYPE_CONVERTERS:
        if isinstance(value, base_type):
            return None, convert(value)
    return None


_BASE_TYPE_CONVERTERS: tuple[tuple[type, Callable[[Any], Any]], ...] = ((str, str.__str__), (int, int), (float, float))


def _decompose_model(model: Any) -> tuple[str | None, Any]:
    """Decompose a Pydantic model. What a dump would exclude or rewrite may be secret, so do the same here."""
    kind = type(model)
    if "root" in kind.model_fields and kind.__pydantic_root_model__:
        return None, model.root
    decorators = kind.__pydantic_decorators__
    if decorators.field_serializers or decorators.model_serializers:
        dumped = model.model_dump(by_alias=False)
        return ("record", [kind.__name__, dumped]) if isinstance(dumped, dict) else (None, dumped)
    fields = {}
    for name, field in kind.model_fields.items():
        if field.exclude:
            continue
        if any(type(each).__name__.endswith("Serializer") for each in field.metadata):
            fields[name] = model.model_dump(include={name}, by_alias=False)[name]
        else:
            fields[name] = getattr(model, name)
    computed = {name: getattr(model, name) for name in kind.model_computed_fields}
    return "record", [kind.__name__, {**fields, **(model.model_extra or {}), **computed}]
