"""Turns JSON Schemas as people write them, with types such as `dict` and `float`, into standard ones."""

from collections.abc import Mapping
from typing import Any

from codeact.errors import DefinitionError
from codeact.tools.schema import Schema

_SPELLINGS = {
    "string": ("str", "char"),
    "integer": ("int", "long"),
    "number": ("float", "double"),
    "boolean": ("bool",),
    "array": ("list", "tuple", "arraylist"),
    "object": ("dict", "hashmap"),
    "null": ("none",),
}
_TYPES = {spelling: kind for kind, others in _SPELLINGS.items() for spelling in (kind, *others)}
_ANY_TYPE = ("any", "")
_HOLD_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")
_HOLD_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


def standard(given: Any) -> Any:
    """Return a copy of the schema in which each loose spelling is replaced with the one that JSON Schema has."""
    if isinstance(given, list | tuple):
        return [standard(each) for each in given]
    if not isinstance(given, Mapping):
        return given
    schema: Schema = {key: list(value) if isinstance(value, tuple) else value for key, value in given.items()}
    _gather_required(schema)
    for key in _HOLD_SCHEMAS:
        if key in schema:
            schema[key] = standard(schema[key])
    for key in _HOLD_NAMED_SCHEMAS:
        if isinstance(schema.get(key), Mapping):
            schema[key] = {name: standard(each) for name, each in schema[key].items()}
    if isinstance(schema.get("items"), list):  # Older drafts describe a tuple in this way.
        schema["prefixItems"] = schema.pop("items")
    schema.pop("$schema", None)
    _respell_type(schema)
    _move_choices_to_items(schema)
    if schema.pop("nullable", False):
        _allow_null(schema)
    return schema


def require_valid(schema: Schema, what: str) -> None:
    """Raise `DefinitionError` for a schema that values could not be checked against."""
    import jsonschema  # It is slow to import.

    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        where = ".".join(map(str, error.absolute_path))
        is_type = error.absolute_path and error.absolute_path[-1] == "type"
        problem = f"{error.instance!r} is not one of {', '.join(_SPELLINGS)}" if is_type else error.message
        raise DefinitionError(f"{what} is not valid: {where}: {problem}.") from None


def _gather_required(schema: Schema) -> None:
    """Move each property's `"required": true` to the list that its object has."""
    if isinstance(schema.get("required"), bool | None):
        schema.pop("required", None)
    properties = schema.get("properties")
    if isinstance(properties, Mapping) and isinstance(schema.get("required", []), list):
        marked = [key for key, each in properties.items() if isinstance(each, Mapping) and each.get("required") is True]
        if marked:
            schema["required"] = list(dict.fromkeys([*schema.get("required", []), *marked]))


def _respell_type(schema: Schema) -> None:
    if "type" not in schema:
        return
    written = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    names = [str(getattr(each, "__name__", each)) for each in written]
    kinds = list(dict.fromkeys(_TYPES.get(name.lower(), name) for name in names))
    if any(kind.lower() in _ANY_TYPE for kind in kinds):
        del schema["type"]
    else:
        schema["type"] = kinds[0] if len(kinds) == 1 else kinds


def _move_choices_to_items(schema: Schema) -> None:
    """No array equals a string, so an array's `enum` of plain values is meant for its items."""
    choices = schema.get("enum")
    is_for_items = isinstance(choices, list) and not any(isinstance(each, list) for each in choices)
    if schema.get("type") == "array" and is_for_items and isinstance(schema.get("items", {}), dict):
        schema["items"] = {**schema.get("items", {}), "enum": schema.pop("enum")}


def _allow_null(schema: Schema) -> None:
    kinds = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type")
    if kinds and "null" not in kinds:
        schema["type"] = [*kinds, "null"]
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    if isinstance(schema.get("anyOf"), list):
        schema["anyOf"] = [*schema["anyOf"], {"type": "null"}]
