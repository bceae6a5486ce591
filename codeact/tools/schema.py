"""Generates compact JSON Schemas, without the parts that only cost tokens."""

from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

Schema = dict[str, Any]


class Opaque:
    """An annotation for a type that has no JSON form, such as a data frame. Only a real object is valid for it."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> core_schema.CoreSchema:
        is_class = isinstance(source, type) and not getattr(source, "_is_protocol", False)
        return core_schema.is_instance_schema(source) if is_class else core_schema.any_schema()

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> JsonSchemaValue:
        return {"not": {}}


class _Compact(GenerateJsonSchema):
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

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def compact_schema(adapter: TypeAdapter[Any], by_alias: bool = True) -> Schema:
    return adapter.json_schema(schema_generator=_Compact, by_alias=by_alias)


def input_schema(adapter: TypeAdapter[Any], by_alias: bool = True) -> Schema:
    schema = compact_schema(adapter, by_alias)
    return {key: value for key, value in schema.items() if key not in ("title", "additionalProperties")}


def output_schema(annotation: Any) -> Schema:
    """Return the schema of a tool's result, or an empty one if the type has none.

    A tool may return any type at all, since a plan's next step can take the value as it is.
    """
    try:
        # The type is wrapped in a list, so that a class is defined under its name and not written in place.
        schema = TypeAdapter(list[annotation]).json_schema(
            schema_generator=_Compact, by_alias=False, mode="serialization"
        )
    except PydanticUserError:
        return {}
    return {**schema["items"], "$defs": schema.get("$defs", {})}
