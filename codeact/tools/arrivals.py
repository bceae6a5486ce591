"""Checks that validation has made of the sandbox's records what the host once sent.

Nothing from there is trusted, so a record is always validated. That does not give every object back as it was: a
secret stays on the host, and a validator may change its own result. What is surely wrong is refused. What may be
harmless, such as the loss of a private cache, gives a warning.
"""

import collections
import contextlib
import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import BaseModel, RootModel, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from codeact.llm.json_reply import problems_of
from codeact.tools.misspellings import probably_meant
from codeact.tools.records import SandboxRecord, cached_adapter, has_field, is_equal
from codeact.tools.schema import parts_of_validator
from codeact_worker.protocol.values import standard
from codeact_worker.protocol.values.parts import PLAIN_TYPES, CannotTravel, Tagged

_ADVICE = "If that matters, let the tool take an id."


class NotValid(CannotTravel):
    """A record that its own class rejects."""


class _Expected(NamedTuple):
    """A dict that is on its way through validation."""

    given: dict[Any, Any]
    """What the sandbox gave."""
    fields: dict[Any, Any]
    """Its fitted fields, under their own names."""
    declared: Sequence[type] = ()
    """The classes that validation may choose from."""


class Arrivals:
    """The records in one value, from before its validation until after it."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._expected: dict[int, _Expected] = {}
        self._arguments: list[Any] = []  # They are held so that no other object takes the id of one.

    def expect(
        self, given: dict[Any, Any], fields: dict[Any, Any], kind: type | None = None, declared: Sequence[type] = ()
    ) -> dict[Any, Any]:
        """Return the dict to validate for these fitted fields, and note it for `check`."""
        arguments = _under_safe_names(kind, fields)
        self._arguments.append(arguments)
        self._expected[id(arguments)] = _Expected(given, dict(fields), declared)
        return arguments

    def made(self, kind: type, record: SandboxRecord, fields: dict[str, Any]) -> Any:
        """Return the checked instance for a record, where the declared type would make one of another class."""
        instance = _validated(kind, fields)
        self._check(_Expected(record, fields), instance)
        return instance

    def note_strays(self, kind: Any, record: SandboxRecord) -> None:
        """An attribute that code has added is left out. It may be a note of its own, or else a misspelt field."""
        for name in _strays(kind, record):
            fields = kind.model_fields if issubclass(kind, BaseModel) else kind.__dataclass_fields__
            meant = probably_meant(name, frozenset(fields))
            if meant and not name.startswith("_"):
                raise CannotTravel(f"{kind.__name__} has no field {name}. Delete that attribute, and set {meant}")
            self._add(f"Code set an attribute that is no field of {kind.__name__}, so the tool did not get it.")

    def check(self, fitted: Any, validated: Any) -> None:
        """Walk a value as it was before and after validation. Raises `CannotTravel`."""
        if id(fitted) in self._expected:
            self._check(self._expected[id(fitted)], validated)
        elif self._expected:
            self._check_parts(fitted, validated)

    def _check(self, expected: _Expected, validated: Any) -> None:
        given, fields, declared = expected
        if isinstance(validated, Mapping):
            if any(str(key) in validated and key not in validated for key in keys_also_as_text(fields)):
                raise CannotTravel("a dict has one key both as a number and as text. Keep one of the two")
        elif isinstance(given, SandboxRecord) and given.hosts_class is not None:
            if type(validated) is given.hosts_class:
                self._check_changes(given, fields, validated)
            elif type(validated) in declared and issubclass(given.hosts_class, tuple(declared)):
                self._check_class(given, given.hosts_class, fields, validated)
            # The names come from the sandbox, so only those that a class declares are shown.
            self._warn(type(validated), [name for name in given.doubtful if has_field(type(validated), name)])
        if isinstance(given, SandboxRecord):
            _unset_defaults(validated, given, fields)
        self._check_parts(fields, validated)

    def _check_parts(self, fitted: Any, validated: Any) -> None:
        for before, after in _pairs(fitted, validated):
            if type(before) not in PLAIN_TYPES:
                self.check(before, after)

    def _check_changes(self, record: SandboxRecord, fields: dict[str, Any], made: Any) -> None:
        """An edit of a container leaves no mark, so a change that one could explain gives only a warning."""
        kind = type(made)
        containers = [name for name, value in record.items() if _can_be_edited(value)]
        may_follow_edit = hasattr(kind, "__post_init__") and bool(record.edited or containers)
        derived = _derived_otherwise(made, record, fields)
        if wrong := [name for name in derived if name in record.edited or not may_follow_edit]:
            raise not_whole(record, f"its {wrong[0]} is no argument, and would get another value")
        converted = _changed_by_each_validation(made, record, fields)
        if any(name not in containers for name in converted):
            raise not_whole(record, "its validators would change it once more")
        self._warn(kind, derived + converted)

    def _check_class(self, record: SandboxRecord, kind: type, fields: dict[str, Any], made: Any) -> None:
        other = type(made)
        if getattr(kind, "__pydantic_generic_metadata__", {}).get("origin") is other:
            return
        if issubclass(kind, other):
            event = f"An instance of {kind.__name__} came back from the sandbox as its base class {other.__name__}"
            self._add(f"{event}. {_ADVICE}")
        elif all(_is_same(value, fields[name]) for name, value in _as_sent(made, fields).items()):
            # If the fields differ too, a validator has moved the record or has converted it on purpose.
            raise not_whole(record, f"validation would take it for a {other.__name__}")

    def _warn(self, kind: type, names: list[str]) -> None:
        if names:
            event = f"An instance of {kind.__name__} came back from the sandbox and was validated anew"
            self._add(f"{event}, which may have changed its {', '.join(sorted(set(names)))}. {_ADVICE}")

    def _add(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def keys_also_as_text(mapping: Mapping[Any, Any]) -> list[Any]:
    """Return the numbers among the keys that would fall together with another key if they were made text."""
    return [key for key in mapping if type(key) in (int, float) and str(key) in mapping]


def arguments_for(kind: Any, record: SandboxRecord, is_read_raw: bool, bases: Sequence[type] = ()) -> dict[str, Any]:
    """Return those of a record's fields that its class is to be given, or one of `bases` in its place.

    A validator outside the class that reads the raw dict may look for any field, so it also gets the unset ones.
    """
    if issubclass(kind, BaseModel):
        # The defaults of a model that code has made have not met its validators yet, so they are given.
        unset = {} if record.hosts_class is None else _unset_fields(kind, record)
        left_out = [
            name
            for name, field in unset.items()
            if _can_be_left_out(record.get(name), field, is_read_raw) and _is_default_of_all(bases, name, field)
        ]
        left_out += kind.model_computed_fields
    else:
        left_out = [field.name for field in dataclasses.fields(kind) if not field.init]
    left_out += _strays(kind, record)
    return {name: value for name, value in record.items() if name not in left_out}


def not_whole(record: SandboxRecord, reason: str) -> CannotTravel:
    return CannotTravel(
        f"this {record.name} cannot come back whole, since {reason}. The tool should take an id instead"
    )


def _strays(kind: Any, record: SandboxRecord) -> list[str]:
    """Return the names that code has assigned to, and for which the class has no place."""
    assigned = [name for name in record.edited if name in record and not has_field(kind, name)]
    if not issubclass(kind, BaseModel):
        return assigned
    if kind.model_config.get("extra") == "allow":
        return [name for name in assigned if name in kind.model_computed_fields]
    aliases = [field.validation_alias for field in kind.model_fields.values()]
    return [name for name in assigned if name not in aliases]


def _unset_fields(kind: type[BaseModel], record: SandboxRecord) -> dict[str, Any]:
    return {name: field for name, field in kind.model_fields.items() if name in record.unset}


def _can_be_left_out(value: Any, field: Any, is_read_raw: bool) -> bool:
    """A default need not be valid, so an unset field is left out, unless it may tell the classes of a union apart."""
    if isinstance(field.default, Path):  # It is spelt otherwise in the sandbox, but cannot change without being set.
        return True
    is_literal = get_origin(field.annotation) is Literal and field.default in get_args(field.annotation)
    return not (is_read_raw or is_literal) and standard.is_default(value, field)


def _is_default_of_all(bases: Sequence[type], name: str, field: Any) -> bool:
    """Tell whether each base class that has this field would fill in the same value. A subclass may override it."""
    others = [base.model_fields[name] for base in bases if issubclass(base, BaseModel) and name in base.model_fields]
    return all(
        is_equal(each.default, field.default) and each.default_factory is field.default_factory for each in others
    )


def _unset_defaults(made: Any, record: SandboxRecord, fields: dict[str, Any]) -> None:
    """Some fields that were unset had to be given, such as a union's tag."""
    if not isinstance(made, BaseModel):
        return
    given = {name: field for name, field in _unset_fields(type(made), record).items() if name in fields}
    defaults = [name for name, field in given.items() if standard.is_default(getattr(made, name, None), field)]
    # If a validator has sorted a list, `made` is that of another record, in which these fields may be set.
    if defaults and all(
        _is_same(after, before) for before, after in _pairs(fields, made) if type(before) in PLAIN_TYPES
    ):
        made.model_fields_set.difference_update(defaults)


def _can_be_edited(value: Any) -> bool:
    """Tell whether code can change the value without assigning to its field."""
    if isinstance(value, tuple):
        return any(map(_can_be_edited, value))
    return isinstance(value, list | dict | set)


def _pairs(fitted: Any, validated: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each part with what has become of it, as far as a validator has not moved it."""
    if isinstance(validated, RootModel):
        validated = validated.root
    if isinstance(validated, collections.deque):
        validated = list(validated)
    if isinstance(fitted, dict) and isinstance(validated, Mapping):
        yield from ((part, validated.get(key)) for key, part in fitted.items())
    elif isinstance(fitted, dict):
        known = [key for key in fitted if has_field(type(validated), key)]
        yield from ((fitted[key], getattr(validated, key, None)) for key in known)
    elif isinstance(fitted, list | tuple) and isinstance(validated, list | tuple) and len(fitted) == len(validated):
        yield from zip(fitted, validated[:], strict=True)  # A list that stands for an iterator would be used up.


def _under_safe_names(kind: Any, fields: dict[Any, Any]) -> dict[Any, Any]:
    """Pydantic tries the aliases first. So where one is also another field's name, all fields go by their aliases."""
    declared = getattr(kind, "model_fields", {})
    aliases = {name: each.validation_alias for name, each in declared.items() if isinstance(each.validation_alias, str)}
    if any(alias != name and alias in declared for name, alias in aliases.items()):
        return {aliases.get(name, name): value for name, value in fields.items()}
    return fields


def _validated(kind: type, fields: dict[str, Any]) -> Any:
    arguments = _under_safe_names(kind, dict(fields))  # A validator may change its input.
    try:
        return cached_adapter(kind).validate_python(arguments, by_alias=True, by_name=True)
    except ValidationError as error:
        raise NotValid(f"a {kind.__name__} is not valid ({problems_of(error.errors())})") from None


def _derived_otherwise(made: Any, record: SandboxRecord, fields: dict[str, Any]) -> list[str]:
    """Return the `init=False` fields that are not what they are in the sandbox."""
    if isinstance(made, BaseModel):
        return []
    derived = [field.name for field in dataclasses.fields(made) if not field.init and field.name in record]
    differing = [name for name in derived if not _is_same(getattr(made, name, None), record[name])]
    if differing:
        with contextlib.suppress(NotValid):  # If a validator has sorted a list, `made` is that of another record.
            made = _validated(type(made), fields)
    return [name for name in differing if not _is_same(getattr(made, name, None), record[name])]


def _changed_by_each_validation(made: Any, record: SandboxRecord, fields: dict[str, Any]) -> list[str]:
    """A validator that tidies a value leaves its own result alone. One that converts a unit does not."""
    kind: type = type(made)
    if not _has_validators(kind):
        return []
    untouched = [name for name in fields if name not in record.edited and not _holds_record(record[name])]
    once = _as_sent(made, untouched)
    changed = {name: value for name, value in once.items() if not _is_same(value, fields[name])}
    if not changed:
        return []
    expected = repr(changed)
    # A validator that reads the clock or a database gives another result each time, which proves nothing.
    if _repr_of_validated(kind, fields, changed) != expected:
        return []
    return [] if _repr_of_validated(kind, fields | changed, changed) == expected else list(changed)


def _repr_of_validated(kind: type, fields: dict[str, Any], names: Collection[str]) -> str | None:
    with contextlib.suppress(NotValid):
        return repr(_as_sent(_validated(kind, fields), names))
    return None


@functools.lru_cache(maxsize=256)
def _has_validators(kind: type) -> bool:
    """Tell whether any code runs, or any JSON is parsed, when the class is validated."""
    return any(map(_runs_code, parts_of_validator(cached_adapter(kind).core_schema)))


def _runs_code(part: Mapping[str, Any]) -> bool:
    is_function = str(part.get("type")).startswith("function-")
    return is_function or part.get("type") == "json" or bool(part.get("post_init") or part.get("custom_init"))


def _holds_record(value: Any) -> bool:
    """Such a field is not compared, since each record in it is checked on its own."""
    if isinstance(value, dict):
        return isinstance(value, SandboxRecord) or _holds_record(list(value.values()))
    return isinstance(value, list | tuple) and any(map(_holds_record, value))


def _as_sent(made: Any, names: Collection[str]) -> dict[str, Any]:
    """Return these fields as the sandbox would get them, which is after any serializer."""
    parts = standard.take_apart(made)
    fields = parts.content[-1] if isinstance(parts, Tagged) else {}
    return {name: value for name, value in fields.items() if name in names}


def _is_same(on_host: Any, from_sandbox: Any) -> bool:
    """NaN and arrays do not equal themselves. An enum comes back as its value, and a URL as its text."""
    if is_equal(on_host, from_sandbox) or repr(on_host) == repr(from_sandbox):
        return True
    try:
        return is_equal(*to_jsonable_python([on_host, from_sandbox]))
    except (PydanticSerializationError, ValueError):
        return False
