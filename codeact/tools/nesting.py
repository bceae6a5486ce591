"""Reaches the values that are nested in lists, dicts, dataclasses and models."""

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from pydantic import BaseModel

from codeact_worker.protocol.values.parts import PLAIN_TYPES


def replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """Return the value with each part put through `replace`, from the outside in. Text and numbers are passed over.

    Nothing is changed in place, and whatever holds no changed part stays the same object.
    """
    seen: dict[int, tuple[Any, Any]] = {}  # It holds each original too, so that no other object takes its id.

    def visit(part: Any) -> Any:
        if type(part) in PLAIN_TYPES:
            return part
        if id(part) not in seen:
            seen[id(part)] = (part, part)
            seen[id(part)] = (part, _with_parts(replace(part), visit))
        return seen[id(part)][1]

    return visit(value)


def _with_parts(value: Any, visit: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict | list):
        changes = _changes(value.items() if isinstance(value, dict) else enumerate(value[:]), visit)
        if changes:
            value = copy.copy(value)
        for key, part in changes.items():
            value[key] = part
    elif isinstance(value, tuple):
        if changes := _changes(enumerate(value), visit):
            value = getattr(value, "_make", tuple)(changes.get(index, part) for index, part in enumerate(value))
    elif isinstance(value, BaseModel):
        if changes := _changes([*vars(value).items(), *(value.model_extra or {}).items()], visit):
            value = value.model_copy(update=changes)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        changes = _changes(((each.name, getattr(value, each.name, None)) for each in dataclasses.fields(value)), visit)
        if changes:
            value = copy.copy(value)
        for name, part in changes.items():
            object.__setattr__(value, name, part)  # It may be frozen.
    return value


def _changes(parts: Iterable[tuple[Any, Any]], visit: Callable[[Any], Any]) -> dict[Any, Any]:
    return {key: new for key, part in parts if type(part) not in PLAIN_TYPES and (new := visit(part)) is not part}
