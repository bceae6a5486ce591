"""The sandbox's stand-ins for the host's models, dataclasses and enums."""

from __future__ import annotations

import dataclasses
import enum
import functools
import keyword
import re
from typing import Any

from codeact_worker.protocol.values.standard import ORIGIN

declared: dict[str, Any] = {}
"""The classes of `codeact_tools`, by name."""


class _Choice(enum.Enum):
    """An enum whose members are equal to their values and are printed as those, for code that expects the values."""

    def __eq__(self, other: object) -> bool:
        return bool(self.value == (other.value if isinstance(other, _Choice) else other))

    def __hash__(self) -> int:
        return hash(self.value)

    def __str__(self) -> str:
        return str(self.value)

    def __format__(self, specification: str) -> str:
        return format(self.value, specification)

    def __reduce_ex__(self, protocol: object) -> Any:
        """Pickle cannot find the class by its name."""
        return make_member, (type(self).__name__, self.name, self.value)


class _IntChoice(int, _Choice):
    """One whose members are whole numbers."""

    __str__ = _Choice.__str__


class _FloatChoice(float, _Choice):
    """One whose members are floats."""

    __str__ = _Choice.__str__


class _TextChoice(str, _Choice):
    """One whose members are text."""

    __str__ = str.__str__
    __repr__ = str.__repr__


_BASES: dict[type, type] = {int: _IntChoice, float: _FloatChoice, str: _TextChoice}


class Record:
    """A tool's result or argument. Read a field as `record.name` or `record["name"]`; `dict(record)` has them all."""

    __slots__ = (ORIGIN, "__dict__")

    def __setattr__(self, name: str, value: Any) -> None:
        """A field that code has given a value is no longer one that the host left unset or kept back."""
        if name != ORIGIN and hasattr(self, ORIGIN):
            origin = {key: [each for each in names if each != name] for key, names in getattr(self, ORIGIN).items()}
            origin.setdefault("edited", []).append(name)
            setattr(self, ORIGIN, origin)
        super().__setattr__(name, value)

    def __getitem__(self, name: Any) -> Any:
        # Iterating goes through here and gives pairs. With an `__iter__`, pandas would make the pairs its cells.
        return list(vars(self).items())[name] if isinstance(name, int) else vars(self)[name]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def record(kind: type) -> type:
    """Declare a subclass of `Record`. The fields that code leaves out of a new instance stay unset on the host."""
    made: Any = dataclasses.dataclass(eq=False, repr=False)(kind)
    names = [field.name for field in dataclasses.fields(made)]
    set_fields = made.__init__

    @functools.wraps(set_fields)
    def initialise(self: Record, /, *args: Any, **kwargs: Any) -> None:
        set_fields(self, *args, **kwargs)
        setattr(self, ORIGIN, {"unset": [name for name in names[len(args) :] if name not in kwargs]})

    made.__init__ = initialise
    declared[kind.__name__] = made
    return kind


def enumeration(name: str, members: dict[str, Any]) -> Any:
    """Declare an enum."""
    declared[name] = _enum_class(name, members)
    return declared[name]


def make_record(name: str, origin: dict[str, list[str]], fields: dict[str, Any]) -> Any:
    kind = _record_class(_identifier(name), tuple(fields))
    if absent := tuple(each for each in origin.get("withheld", ()) if each not in fields):
        kind = _incomplete_class(kind, absent)
    instance = object.__new__(kind)
    vars(instance).update(fields)
    if origin:
        setattr(instance, ORIGIN, origin)
    return instance


def make_member(class_name: str, name: str | None, value: Any) -> Any:
    member = getattr(declared.get(class_name), "__members__", {}).get(name)
    if member is not None and member.value == value:
        return member
    if not name or name.startswith("_"):  # A combination of flags may have no name.
        return value
    make = _lone_member if type(value) in _BASES else _lone_member.__wrapped__
    return make(_identifier(class_name), name, value)


@functools.lru_cache(maxsize=4096)
def _record_class(name: str, keys: tuple[str, ...]) -> Any:
    """Return a dataclass with just these fields, since pandas and `asdict` see no others."""
    known: Any = declared.get(name)
    is_record = hasattr(known, "__dataclass_fields__")
    if is_record and {field.name for field in dataclasses.fields(known)} == set(keys):
        return known
    names = [key for key in keys if key.isidentifier() and not keyword.iskeyword(key)]
    methods = {"__reduce__": _reduce}
    made = dataclasses.make_dataclass(name, names, bases=(Record,), namespace=methods, eq=False, repr=False)
    return type(name, (made, known), {}) if is_record else made


@functools.lru_cache(maxsize=4096)
def _incomplete_class(kind: Any, withheld: tuple[str, ...]) -> Any:
    """Return a subclass whose instances all lack these fields, so that a copy by `dataclasses.replace` does too."""

    def initialise(self: Record, *args: Any, **kwargs: Any) -> None:
        kind.__init__(self, *args, **kwargs)
        setattr(self, ORIGIN, {"withheld": list(withheld)})

    return type(kind.__name__, (kind,), {"__init__": initialise, "__reduce__": _reduce})


def _reduce(instance: Record) -> Any:
    """Tell pickle how to make a record again, where it cannot find the class by its name."""
    fields = vars(instance)
    return make_record, (type(instance).__name__, getattr(instance, ORIGIN, {}), dict.fromkeys(fields)), fields


@functools.lru_cache(maxsize=4096, typed=True)
def _lone_member(class_name: str, name: str, value: Any) -> Any:
    """Return a member of an enum that no tool has declared, and whose other members are therefore unknown."""
    return _enum_class(class_name, {name: value})[name]


def _enum_class(name: str, members: dict[str, Any]) -> Any:
    kinds = {type(value) for value in members.values()}
    base: Any = _BASES.get(kinds.pop(), _Choice) if len(kinds) == 1 else _Choice
    return base(name, members)


def _identifier(name: str) -> str:
    return re.sub(r"\W", "_", name)
