"""Checks that one step's declared result fits another's argument. What types cannot tell is checked at run time."""

import dataclasses
import datetime
import decimal
import enum
import pathlib
import types
import typing
import uuid
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from typing_extensions import is_typeddict

_READ_FROM_TEXT = (bytes, enum.Enum, datetime.date, datetime.time, decimal.Decimal, pathlib.PurePath, uuid.UUID)
_LISTS = (list, tuple, set, frozenset)


def type_at(annotation: Any, keys: Iterable[str | int]) -> Any:
    """Return the type of the part that the keys lead to. Raise `KeyError` if the type has no such part."""
    for key in keys:
        parts = [part for option in _options(annotation) if (part := _part(option, str(key))) is not None]
        if not parts:
            raise KeyError(key)
        annotation = Union[tuple(parts)]  # noqa: UP007
    return annotation


def fits(produced: Any, wanted: Any) -> bool:
    return any(_fits(one, other) for one in _options(produced) for other in _options(wanted))


def name_of(annotation: Any) -> str:
    def name(option: Any) -> str:
        inner = ", ".join(map(name_of, get_args(option)))
        return getattr(option, "__name__", str(option)) + (f"[{inner}]" if inner else "")

    return " | ".join(map(name, _options(annotation)))


def _options(annotation: Any) -> list[Any]:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Annotated:
        return _options(arguments[0])
    if origin in (Union, types.UnionType):
        return [option for each in arguments for option in _options(each)]
    return [type(each) for each in arguments] if origin is Literal else [annotation or types.NoneType]


def _class_of(annotation: Any) -> type | None:
    """Return the class behind an annotation, or None if any value may be meant."""
    kind = get_origin(annotation) or annotation
    if is_typeddict(kind):
        return dict
    is_known = isinstance(kind, type) and kind not in (Any, object) and not getattr(kind, "_is_protocol", False)
    return kind if is_known else None


def _fits(produced: Any, wanted: Any) -> bool:
    produced_class = _class_of(produced)
    wanted_class = _class_of(wanted)
    if produced_class is None or wanted_class is None:
        return True
    if issubclass(produced_class, wanted_class) or _are_lists(produced_class, wanted_class):
        return tuple in (produced_class, wanted_class) or all(map(fits, get_args(produced), get_args(wanted)))
    if issubclass(produced_class, Mapping):
        return issubclass(wanted_class, BaseModel) or dataclasses.is_dataclass(wanted_class)
    if produced_class is str:
        return issubclass(wanted_class, _READ_FROM_TEXT) or wanted_class.__module__.startswith("pydantic.")
    if issubclass(wanted_class, produced_class):
        return True
    return produced_class in (int, float) and wanted_class in (float, decimal.Decimal)


def _are_lists(one: type, other: type) -> bool:
    return issubclass(one, _LISTS) and issubclass(other, _LISTS)


def _part(annotation: Any, key: str) -> Any:
    """Return the type of one field or item: `Any` if it cannot be known, and None if there is no such part."""
    kind = _class_of(annotation)
    arguments = get_args(annotation)
    if kind is None:
        return Any
    if issubclass(kind, BaseModel):
        fields = {field.alias: field for field in kind.model_fields.values()} | dict(kind.model_fields.items())
        is_open = hasattr(kind, key) or kind.model_config.get("extra") == "allow"
        if key in fields:
            return fields[key].annotation
        return Any if is_open else None
    if dataclasses.is_dataclass(kind) or is_typeddict(annotation) or hasattr(kind, "_fields"):
        try:
            return typing.get_type_hints(annotation).get(key, Any if hasattr(kind, key) or key.isdecimal() else None)
        except (NameError, TypeError):
            return Any
    if issubclass(kind, Mapping):
        return arguments[-1] if arguments else Any
    if issubclass(kind, _LISTS):
        if not key.lstrip("-").isdecimal():
            return None
        return arguments[0] if len(arguments) == 1 else Any
    return None if kind in (str, int, float, bool, types.NoneType) else Any
