"""Finds the JSON Schemas that apply to each part of a value."""

from typing import Any

from codeact.tools.schema import IS_READ_RAW, Schema

_MAX_REFERENCES = 20

Place = list[tuple[Any, Schema]]
"""The schemas that may apply at one place in a value, each with the root that its references start from."""


def options_at(place: Place) -> Place:
    """Return the same place with its references followed, and its unions taken apart."""
    return [option for schema, root in place for option in _options(schema, root, _MAX_REFERENCES)]


def of_field(options: Place, key: Any) -> Place:
    place = []
    for schema, root in options:
        others = [schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()]
        declared = schema.get("properties", {})
        place += [(_within(schema, each), root) for each in ([declared[key]] if key in declared else others)]
    return place


def of_item(options: Place, index: int) -> Place:
    place = []
    for schema, root in options:
        first = schema.get("prefixItems", ())
        item = first[index] if index < len(first) else schema.get("items")
        place.append((_within(schema, item), root))
    return place


def is_read_raw(options: Place) -> bool:
    """Tell whether a validator reads the value here before Pydantic does."""
    return any(isinstance(schema, dict) and IS_READ_RAW in schema for schema, _ in options)


def _options(schema: Any, root: Schema, references_left: int) -> Place:
    if not isinstance(schema, dict) or not references_left:
        return []
    if "$ref" in schema:
        target = root.get("$defs", {}).get(str(schema["$ref"]).rpartition("/")[2])
        return _options(_within(schema, target), root, references_left - 1)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return [option for each in choices for option in _options(_within(schema, each), root, references_left)]
    return [(schema, root)]


def _within(outer: Schema, inner: Any) -> Any:
    """Return the inner schema. A validator that reads a raw value reads all of its parts raw, too."""
    return {**inner, IS_READ_RAW: True} if IS_READ_RAW in outer and isinstance(inner, dict) else inner
