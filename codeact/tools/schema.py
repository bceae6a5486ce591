"""Generates compact JSON Schemas, without the parts that only cost tokens."""

import typing
from collections import abc
from pathlib import PurePath, PurePosixPath, PureWindowsPath
from typing import Any

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from codeact_worker.protocol.values.previews import PYTHON_TYPE, library_class_name

Schema = dict[str, Any]

MEMBER_NAMES = "x-member-names"
"""In the schemas that code sees, this keyword gives the names of an enum's values or of a named tuple's fields."""
IS_DICT = "x-is-dict"
"""In the schema of a result, this keyword marks a `TypedDict`, which arrives as a dict and not as a class."""
IS_READ_RAW = "x-is-read-raw"
"""In the schemas that code sees, this keyword marks a value that the user's own function reads before Pydantic does."""
SECRET_FORMAT = "password"
"""Pydantic gives a `SecretStr` this format."""
ITERATORS = (abc.Iterator, abc.Generator, abc.AsyncIterator, abc.AsyncGenerator, abc.AsyncIterable)


class Opaque:
    """An annotation for a type that has no JSON form, such as a data frame. Only a real object is valid for it."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        is_class = isinstance(source, type) and not getattr(source, "_is_protocol", False)
        return core_schema.is_instance_schema(source) if is_class else core_schema.any_schema()

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> JsonSchemaValue:
        return {"not": {}}


class WithEnumNames(GenerateJsonSchema):
    """A schema generator that says what an enum's numbers mean."""

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        made = super().enum_schema(schema)
        members = schema["members"]
        if not self.by_alias:
            made[MEMBER_NAMES] = [member.name for member in members]
        elif not all(isinstance(member.value, str) for member in members):
            meanings = ", ".join(f"{member.value!r} is {member.name}" for member in members)
            made["description"] = f"{made.get('description', '')} {meanings}.".strip()
        return made


class _Compact(WithEnumNames):
    """A schema generator that leaves out field titles and null defaults, and keeps keys in their declared order."""

    ignored_warning_kinds = frozenset({"skipped-choice", "non-serializable-default"})  # type: ignore[assignment]

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return {"type": "string", "format": "decimal"}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        inner = schema["schema"]
        if self.by_alias and schema.get("default", ...) is None and inner["type"] == "nullable":
            return self.generate_inner(inner["schema"])  # Leaving it out already says null.
        return super().default_schema(schema)

    def is_instance_schema(self, schema: core_schema.IsInstanceSchema) -> JsonSchemaValue:
        name = library_class_name(schema["cls"])
        if name is None:
            return super().is_instance_schema(schema)
        return {"not": {}} if self.by_alias else {PYTHON_TYPE: name}  # Only code can pass one.

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        made = super().generate_inner(schema)
        fields = getattr(schema.get("cls") or schema.get("function"), "_fields", None)
        if isinstance(fields, tuple) and not self.by_alias:
            self.resolve_ref_schema(made)[MEMBER_NAMES] = list(fields)
        kind = schema.get("strict_schema", {}).get("python_schema", {}).get("cls")
        if kind in (PurePath, PurePosixPath, PureWindowsPath):  # It is only a name, and is not translated.
            made.pop("format", None)
        if self.by_alias or self.mode == "serialization" or not _has_raw_reader(schema):
            return made
        if schema.get("schema", {}).get("type") in ("model-fields", "dataclass-args"):  # It gets no instance.
            made["properties"] = {name: {**each, IS_READ_RAW: True} for name, each in made["properties"].items()}
            return made
        return {**made, IS_READ_RAW: True}

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        made = super().typed_dict_schema(schema)
        return {**made, IS_DICT: True} if self.mode == "serialization" else made

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def _has_raw_reader(schema: Any) -> bool:
    """Tell whether this is the user's before or wrap validator, or a union that a function discriminates."""
    if schema.get("type") not in ("function-before", "function-wrap"):
        return callable(schema.get("discriminator"))
    function = schema["function"]["function"]
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    return module.partition(".")[0] != "pydantic"


def adapter_of(annotation: Any) -> TypeAdapter[Any]:
    """Return an adapter that also takes classes which Pydantic does not know, such as a frame."""
    # Pydantic takes no settings for a dataclass itself, but does for an alias of one.
    alias = typing.cast(Any, typing.NewType)("Value", annotation)
    return TypeAdapter(alias, config=ConfigDict(arbitrary_types_allowed=True))


def parts_of_validator(schema: Any) -> abc.Iterator[abc.Mapping[str, Any]]:
    """Yield each mapping in one of Pydantic's core schemas, apart from its defaults and its rules for dumping."""
    if isinstance(schema, abc.Mapping):
        yield schema
        is_schema = isinstance(schema.get("type"), str)  # Otherwise the keys are names that the user chose.
        skipped = ("default", "serialization") if is_schema else ()
        yield from parts_of_validator([each for key, each in schema.items() if key not in skipped])
    elif isinstance(schema, list | tuple):
        for each in schema:
            yield from parts_of_validator(each)


def mentions_format(schema: Any, formats: abc.Container[str]) -> bool:
    """Tell whether a string anywhere in the schema has one of these formats."""
    if isinstance(schema, dict):
        own = schema.get("format")
        return (isinstance(own, str) and own in formats) or mentions_format(list(schema.values()), formats)
    return isinstance(schema, list) and any(mentions_format(each, formats) for each in schema)


def python_schema(adapter: TypeAdapter[Any]) -> Schema:
    """Return the schema of a value that code gives."""
    return compact_schema(adapter, by_alias=False)


def compact_schema(adapter: TypeAdapter[Any], by_alias: bool = True) -> Schema:
    return adapter.json_schema(schema_generator=_Compact, by_alias=by_alias)


def input_schema(adapter: TypeAdapter[Any], by_alias: bool = True) -> Schema:
    schema = compact_schema(adapter, by_alias)
    schema.pop("title", None)
    if schema.get("additionalProperties") is False:
        del schema["additionalProperties"]
    return schema


def output_schema(annotation: Any) -> Schema:
    """Return the schema of a tool's result, or an empty one if the type has none.

    A tool may return any type at all, since a plan's next step can take the value as it is.
    """
    if (typing.get_origin(annotation) or annotation) in ITERATORS:
        annotation = as_list_type(annotation)
    try:
        # The type is wrapped in a list, so that a class is defined under its name and not written in place.
        schema = adapter_of(list[annotation]).json_schema(
            schema_generator=_Compact, by_alias=False, mode="serialization"
        )
    except PydanticUserError:
        return {}
    return {**schema["items"], "$defs": schema.get("$defs", {})}


def as_list_type(iterator_type: Any) -> Any:
    """Return `list[T]` for `Iterator[T]` and its like."""
    item: Any = next(iter(typing.get_args(iterator_type)), Any)
    return list[item]
