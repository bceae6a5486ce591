"""Checks a model's answer against the JSON Schema that code in the sandbox has given as `returns`."""

import datetime
import decimal
import functools
import json
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, TypeAdapter
from pydantic_core import PydanticCustomError

from codeact.errors import ToolError
from codeact.text import as_json
from codeact.tools.from_schema import problem_found_by
from codeact.tools.misspellings import misspelling_in
from codeact.tools.schema import Schema
from codeact_worker.protocol.values.parts import stands_for_null
from codeact_worker.protocol.values.previews import LIBRARY_CLASSES, PYTHON_TYPE

_MAX_SCHEMA_CHARS = 100_000
# This is the JSON of pandas' scalars while they are still packed.
_PACKED_MISSING = ("<pd.NA>", "<pd.NaT>")
_PACKED_TIMESTAMP = "<pd.Timestamp>"
_PACKED_CLASSES = frozenset(f"<{name}>" for name in LIBRARY_CLASSES)
_FORMATS: dict[str, Callable[[str], object]] = {
    "date": datetime.date.fromisoformat,
    "date-time": lambda text: text == _PACKED_TIMESTAMP or datetime.datetime.fromisoformat(text),
    "decimal": decimal.Decimal,
}
_WRAPPERS = frozenset({"answer", "result", "value", "enum", "items"})


def adapter_for(schema: Schema) -> TypeAdapter[Any]:
    """Return an adapter that passes each value that fits. Raises `ToolError` if the schema is not valid."""
    import jsonschema  # It is slow to import.
    from referencing import Registry

    if len(as_json(schema)) > _MAX_SCHEMA_CHARS:
        raise ToolError(f"Nothing ran: the schema of `returns` is over the limit of {_MAX_SCHEMA_CHARS:,} characters.")
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ToolError(f"Nothing ran: `returns` is not a valid JSON Schema. {error.message[:300]}.") from None
    # The registry is empty, so that a `$ref` to another document is never fetched.
    validator = _validator_class()(_without_patterns(schema), registry=Registry(), format_checker=_format_checker())

    def check(value: Any) -> Any:
        value = _as_choice(_unwrapped(value, schema), schema)
        plain = json.loads(as_json(value))
        if problem := problem_found_by(validator, plain) or misspelling_in(plain, [schema]):
            raise PydanticCustomError("schema", "{text}", {"text": problem[:300]})
        return value

    return TypeAdapter(Annotated[Any, AfterValidator(check)])


@functools.cache
def _validator_class() -> Any:
    import jsonschema

    def check_class(validator: Any, name: str, instance: Any, schema: Schema) -> Any:
        if instance != f"<{name}>":  # That is the JSON of a value that is still packed.
            yield jsonschema.ValidationError(f"it is not a {name}")

    def is_null(checker: Any, instance: Any) -> bool:
        return stands_for_null(instance) or instance in _PACKED_MISSING

    def is_text(checker: Any, instance: Any) -> bool:
        return isinstance(instance, str) and instance not in _PACKED_CLASSES

    base = jsonschema.Draft202012Validator
    types = base.TYPE_CHECKER.redefine_many({"null": is_null, "string": is_text})
    extend: Any = jsonschema.validators.extend
    return extend(base, {PYTHON_TYPE: check_class}, type_checker=types)


@functools.cache
def _format_checker() -> Any:
    """Check the text that the sandbox makes a date or a decimal of, while the model can still be asked to mend it."""
    import jsonschema

    checker = jsonschema.FormatChecker(formats=())
    for name, read in _FORMATS.items():
        checker.checks(name, raises=(ValueError, ArithmeticError))(functools.partial(_is_readable, read))
    return checker


def _is_readable(read: Callable[[str], object], value: object) -> bool:
    return not isinstance(value, str) or read(value) is not None


def _without_patterns(schema: Any) -> Any:
    """A regular expression from the sandbox could keep the host busy for ever, so none is run here."""
    if isinstance(schema, list):
        return list(map(_without_patterns, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {key: _without_patterns(each) for key, each in schema.items() if key != "patternProperties"}
    if isinstance(kept.get("pattern"), str):
        del kept["pattern"]
    return kept


def _unwrapped(value: Any, schema: Schema) -> Any:
    """Read `{"answer": 8}` as 8, where the answer cannot be an object."""
    types = schema.get("type", "object")
    may_be_object = "object" in (types if isinstance(types, list) else [types]) and "enum" not in schema
    is_wrapped = isinstance(value, dict) and len(value) == 1 and not _WRAPPERS.isdisjoint(value)
    return next(iter(value.values())) if is_wrapped and not may_be_object else value


def _as_choice(value: Any, schema: Schema) -> Any:
    """Read a bare word such as `Positive.` or `True` as the one choice that it spells."""
    choices = [True, False] if schema.get("type") == "boolean" else schema.get("enum", [])
    if not isinstance(value, str) or value in choices:
        return value
    spelt = [choice for choice in choices if str(choice).casefold() == value.strip(" .*`'\"").casefold()]
    return spelt[0] if len(spelt) == 1 else value
