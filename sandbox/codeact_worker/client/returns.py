"""The types that `ask_model` and `delegate` take as `returns`. The sandbox may have no Pydantic to read them with."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import types
import typing
from collections import abc
from collections.abc import Callable
from typing import Any, NamedTuple

from codeact_worker.client.classes import Record
from codeact_worker.protocol.values.parts import stands_for_null
from codeact_worker.protocol.values.previews import PYTHON_TYPE, library_class_name, library_type

Schema = dict[str, Any]

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}
_WRITTEN_AS_TEXT: dict[Any, tuple[str, Callable[[str], Any]]] = {
    datetime.date: ("date", datetime.date.fromisoformat),
    datetime.datetime: ("date-time", lambda text: datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))),
    decimal.Decimal: ("decimal", decimal.Decimal),
    pathlib.Path: ("path", pathlib.Path),
}
_COLLECTIONS: dict[Any, Any] = {list: list, set: set, frozenset: frozenset, tuple: tuple, abc.Sequence: list}
_UNIONS = (typing.Union, getattr(types, "UnionType", typing.Union))
_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
    "description": "description",
}
_MAX_DEPTH = 20


class Shape(NamedTuple):
    """A type as the host checks it, and the function that makes a value of that type from what passed the check."""

    schema: Schema
    build: Callable[[Any], Any]


def shape_of(kind: Any) -> Shape:
    """Return the shape of a type or of a JSON Schema. Raises `TypeError` for a type that no answer can have."""
    if isinstance(kind, dict):
        return Shape(kind, _as_it_is)
    reader = _Reader()
    schema, build = reader.shape(kind, 0)
    return Shape({**schema, "$defs": reader.definitions} if reader.definitions else schema, build)


def _as_it_is(value: Any) -> Any:
    return value


def _fields_of(value: Any) -> Any:
    if isinstance(value, Record):
        return {name: _fields_of(each) for name, each in vars(value).items()}
    return list(map(_fields_of, value)) if isinstance(value, list) else value


def _instance(kind: Any, name: str, is_right: Callable[[Any], bool]) -> Callable[[Any], Any]:
    def build(value: Any) -> Any:
        if not is_right(value):
            raise TypeError(f"{value!r:.100} is not a {name}")
        return kind(value)

    return build


class _Reader:
    """Reads one type. It collects the definitions of Pydantic's models, which must stand at the top of a schema."""

    def __init__(self) -> None:
        self.definitions: Schema = {}

    def shape(self, kind: Any, depth: int) -> Shape:
        if depth > _MAX_DEPTH:
            raise TypeError("`returns` contains itself. Use a Pydantic model for that.")
        origin = typing.get_origin(kind) or kind
        arguments = typing.get_args(kind)
        if kind in (Any, object):
            return Shape({}, _as_it_is)
        if origin is typing.Annotated:
            schema, build = self.shape(arguments[0], depth)
            return Shape({**schema, **_constraints(arguments[1:], schema)}, build)
        if str(origin).endswith("Required"):  # Either `Required` or `NotRequired`, which Python 3.9 lacks.
            return self.shape(arguments[0], depth)
        if origin is typing.Literal:
            return Shape({"enum": list(arguments)}, _instance(_as_it_is, "choice", arguments.__contains__))
        if name := library_class_name(origin):
            return Shape({PYTHON_TYPE: name}, _instance(_as_it_is, name, lambda value: library_type(value) == name))
        if origin in _UNIONS:
            return _union([self.shape(each, depth + 1) for each in arguments])
        if origin is tuple and arguments and arguments[-1] is not ...:
            return _tuple([self.shape(each, depth + 1) for each in arguments])
        if isinstance(origin, type) and origin in _COLLECTIONS:
            return _collection(_COLLECTIONS[origin], self.shape(arguments[0] if arguments else Any, depth + 1))
        if origin in (dict, abc.Mapping):
            keys, values = arguments or (Any, Any)
            return _mapping(self.shape(keys, depth + 1), self.shape(values, depth + 1))
        return self._class(type(None) if kind is None else kind, depth)

    def _class(self, kind: Any, depth: int) -> Shape:
        if not isinstance(kind, type):
            raise TypeError(f"`returns` must be a type such as int, list[str] or Literal['a', 'b'], not {kind!r}.")
        if kind is type(None):
            return Shape({"type": "null"}, _instance(lambda _: None, "missing value", stands_for_null))
        if kind in _SCALARS:
            return _scalar(kind)
        if kind in _WRITTEN_AS_TEXT:
            return _written_as_text(kind)
        if issubclass(kind, enum.Enum):
            meanings = ", ".join(f"{member.value!r} is {member.name}" for member in kind)
            schema = {"enum": [member.value for member in kind], "description": meanings}
            return Shape(schema, lambda each: kind(getattr(each, "value", each)))
        model: Any = kind
        if hasattr(model, "model_json_schema"):
            schema = model.model_json_schema()
            self.definitions.update(schema.pop("$defs", {}))
            return Shape(schema, lambda value: model.model_validate(_fields_of(value)))
        return self._fields(kind, _required_fields(kind), depth)

    def _fields(self, kind: Any, required: list[str], depth: int) -> Shape:
        hints = typing.get_type_hints(kind, include_extras=True) or dict.fromkeys(getattr(kind, "_fields", ()), Any)
        if dataclasses.is_dataclass(kind):
            hints = {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}
        fields = {name: self.shape(hint, depth + 1) for name, hint in hints.items()}

        def build(value: Any) -> Any:
            given = dict(value)
            if not given.keys() <= fields.keys():  # In a union, it may be of another class.
                raise TypeError(f"{kind.__name__} has no field {min(given.keys() - fields.keys())}")
            return kind(**{name: shape.build(given[name]) for name, shape in fields.items() if name in given})

        properties = {name: shape.schema for name, shape in fields.items()}
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return Shape(schema, build)


def _required_fields(kind: Any) -> list[str]:
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
        return [each.name for each in fields if each.init and each.default is each.default_factory]  # Both are MISSING.
    if hasattr(kind, "__required_keys__"):
        return sorted(kind.__required_keys__)
    if hasattr(kind, "_field_defaults"):
        return [name for name in kind._fields if name not in kind._field_defaults]
    raise TypeError(f"`returns` cannot be {kind.__name__}. Use a plain type, a dataclass or a Pydantic model.")


def _scalar(kind: type) -> Shape:
    def is_right(value: Any) -> bool:
        if kind in (int, float) and type(value) in (int, float):
            return kind is float or value == int(value)
        return isinstance(value, kind) or (kind is str and isinstance(value, pathlib.PurePath))

    convert = kind if kind in (int, float, str) else _as_it_is
    return Shape({"type": _SCALARS[kind]}, _instance(convert, kind.__name__, is_right))


def _written_as_text(kind: type) -> Shape:
    name, read = _WRITTEN_AS_TEXT[kind]

    def build(value: Any) -> Any:
        return value if isinstance(value, kind) else read(value)

    return Shape({"type": "string", "format": name}, _instance(build, name, lambda value: not stands_for_null(value)))


def _union(options: list[Shape]) -> Shape:
    options = sorted(options, key=lambda each: each.schema.get("type") == "null")  # NaN stays a float if it may.

    def build(value: Any) -> Any:
        for option in options[:-1]:
            try:
                return option.build(value)
            except (TypeError, ValueError, ArithmeticError):
                continue
        return options[-1].build(value)

    return Shape({"anyOf": [option.schema for option in options]}, build)


def _is_collection(value: Any) -> bool:
    return isinstance(value, (list, tuple, set, frozenset))


def _tuple(items: list[Shape]) -> Shape:
    def build(value: Any) -> Any:
        return tuple(item.build(each) for item, each in zip(items, value))

    size = len(items)
    schema = {"type": "array", "prefixItems": [item.schema for item in items], "minItems": size, "maxItems": size}
    return Shape(schema, _instance(build, "tuple", lambda value: _is_collection(value) and len(value) == size))


def _collection(kind: Any, item: Shape) -> Shape:
    build = _instance(lambda value: kind(map(item.build, value)), kind.__name__, _is_collection)
    return Shape({"type": "array", "items": item.schema}, build)


def _constraints(notes: Any, schema: Schema) -> Schema:
    """Return the bounds and the description that Pydantic's `Field` or annotated-types has put on a type."""
    unit = "Items" if schema.get("type") == "array" else "Length"
    keywords = {**_KEYWORDS, "min_length": f"min{unit}", "max_length": f"max{unit}"}
    found = {}
    for note in notes:
        for each in (note, *getattr(note, "metadata", ())):
            found.update({key: getattr(each, name, None) for name, key in keywords.items() if hasattr(each, name)})
    return {key: value for key, value in found.items() if value is not None}


def _mapping(keys: Shape, values: Shape) -> Shape:
    is_numeric = keys.schema.get("type") in ("integer", "number")
    is_numeric = is_numeric or any(not isinstance(each, str) for each in keys.schema.get("enum", ()))

    def read_key(key: Any) -> Any:
        return keys.build(json.loads(key) if is_numeric and isinstance(key, str) else key)  # JSON's keys are all text.

    def build(value: Any) -> Any:
        return {read_key(key): values.build(each) for key, each in dict(value).items()}

    schema: Schema = {"type": "object", "additionalProperties": values.schema}
    if "enum" in keys.schema:
        schema["propertyNames"] = {"enum": list(map(str, keys.schema["enum"]))}
    return Shape(schema, _instance(build, "dict", lambda value: isinstance(value, (dict, Record))))
