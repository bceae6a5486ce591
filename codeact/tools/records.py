"""What the host notes of a model or a dataclass that it sends, to tell later whether that came back whole."""

import dataclasses
import functools
import secrets
import weakref
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from codeact.tools.schema import adapter_of
from codeact_worker.protocol.values import standard
from codeact_worker.protocol.values.parts import CannotTravel

# The keys cannot be guessed, so a sandbox can name only a class that it was sent.
_classes_by_key = weakref.WeakValueDictionary[str, type]()
_keys_by_class = weakref.WeakKeyDictionary[type, str]()
_MADE_OF_PARTS = (BaseModel, dict, list, tuple, set, frozenset)


class SandboxRecord(dict[str, Any]):
    """The fields of a dataclass or a model from the sandbox, with what is known of where it came from."""

    def __init__(self, name: str, origin: dict[str, list[str]], fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.name = str(name)
        self.unset = list(origin.get("unset", ()))
        self.withheld = list(origin.get("withheld", ()))
        self.doubtful = list(origin.get("doubtful", ()))
        self.edited = list(origin.get("edited", ()))
        self.hosts_class = next((_classes_by_key.get(key) for key in origin.get("class", ())), None)
        """The class of the object that the host sent. It is None for a record that code has made."""

    def __hash__(self) -> int:  # type: ignore[override]
        raise CannotTravel("a model or a dataclass cannot come back in a set or as a key. Put it in a list")


def origin_of(value: Any, fields: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return what only the host can add to a record's origin. `fields` is what is sent of it."""
    kind = type(value)
    if kind not in _keys_by_class:
        key = secrets.token_urlsafe(9)
        _classes_by_key[key] = kind
        _keys_by_class[kind] = key
    origin = {"class": [_keys_by_class[kind]]}
    if not isinstance(value, BaseModel):
        return origin
    for name in _left_behind(value, fields):
        origin.setdefault("doubtful", []).append(name)
    for name in type(value).model_fields:
        if name in fields and (mark := _mark_of_rewritten(value, name, fields[name])):
            origin.setdefault(mark, []).append(name)
    return origin


@functools.lru_cache(maxsize=256)
def cached_adapter(annotation: Any) -> TypeAdapter[Any]:
    return adapter_of(annotation)


def has_field(kind: type, name: Any) -> bool:
    """Tell whether this is a model or a dataclass that declares such a field, or such a private attribute."""
    if issubclass(kind, BaseModel):
        return name in kind.model_fields or name in kind.__private_attributes__
    return name in getattr(kind, "__dataclass_fields__", ())


def is_equal(first: Any, second: Any) -> bool:
    try:
        return first is second or bool(first == second)
    except (TypeError, ValueError):  # Arrays are compared item by item.
        return False


def _left_behind(model: BaseModel, fields: Mapping[str, Any]) -> list[str]:
    """Return the attributes that are not sent and do not have their defaults. Each may be a cache, or may matter."""
    declared: dict[str, Any] = {**type(model).model_fields, **(model.__private_attributes__ or {})}
    unsent = [name for name in declared if name not in fields and hasattr(model, name)]
    return [name for name in unsent if not standard.is_default(getattr(model, name), declared[name])]


def _mark_of_rewritten(model: BaseModel, name: str, written: Any) -> str | None:
    """Return `withheld` if a serializer has written a field as another valid value, such as a time as its date.

    The user's validators must not run on a model that may never come back. So only the field's type is tried, and
    where a validator may read the value differently, the answer is `doubtful`.
    """
    original = getattr(model, name, written)
    if is_equal(original, written):
        return None
    if isinstance(original, _MADE_OF_PARTS) or dataclasses.is_dataclass(original):
        return "doubtful"
    field: Any = type(model).model_fields[name]
    try:
        if is_equal(cached_adapter(field.annotation).validate_python(written), original):
            return None
    except (ValidationError, PydanticUserError, TypeError):  # A validator will read it, or it will be refused.
        return None
    validators = model.__pydantic_decorators__.field_validators.values()
    has_validator = any(name in each.info.fields for each in validators)
    is_annotated = any(type(each).__name__.endswith("Validator") for each in field.metadata)
    return "doubtful" if has_validator or is_annotated else "withheld"
