"""Makes a tool of a JSON Schema and a handler, for tools that have no Python signature."""

from collections.abc import Mapping
from typing import Any

from codeact.errors import ToolError
from codeact.portal import in_thread
from codeact.tools.results import as_json_types
from codeact.tools.schema import Schema
from codeact.tools.tool import OMITTED, REQUIRED, Handler, Input, Tool

_MAX_REFERENCES = 10
_COMBINATIONS = ("allOf", "anyOf", "oneOf", "patternProperties", "$ref")


def from_schema(
    name: str, description: str, schema: Mapping[str, Any], handler: Handler, output: Schema | None = None
) -> Tool:
    """Return a tool whose arguments are checked against the schema, and then reach the handler by name.

    What cannot be checked here, such as a reference to another document, is left for the handler to judge.
    """
    arguments = _as_object(schema)
    required = arguments.get("required", ())
    inputs = {key: Input(Any, REQUIRED if key in required else OMITTED) for key in arguments["properties"]}

    async def handle(**values: Any) -> Any:
        if problem := await in_thread(problem_with, values, arguments):
            raise ToolError(f"Nothing ran. {problem}.")
        return await handler(**values)

    other_inputs = Input(Any) if _takes_other_names(arguments, schema) else None
    return Tool(
        name, description, inputs, Any, handle, given_schemas=(arguments, output or {}), other_inputs=other_inputs
    )


def _as_object(given: Mapping[str, Any]) -> Schema:
    """Return the schema with its properties at the top, and each of them as a dict, as providers need them."""
    schema = dict(given)
    for _ in range(_MAX_REFERENCES):
        target = _local_target(schema.get("$ref"), given)
        if target is None:
            break
        del schema["$ref"]
        schema = {**target, **schema}
    properties = schema.get("properties")
    if not isinstance(properties, Mapping):
        properties = {}
    usable = {key: each if isinstance(each, dict) else {} for key, each in properties.items() if each is not False}
    required = schema.pop("required", None)
    if isinstance(required, list):
        schema["required"] = [key for key in required if isinstance(key, str)]
        usable |= {key: {} for key in schema["required"] if key not in usable}
    return {**schema, "type": "object", "properties": usable}


def _local_target(reference: Any, root: Mapping[str, Any]) -> Mapping[str, Any] | None:
    if not (isinstance(reference, str) and reference.startswith("#/")):
        return None
    target: Any = root
    for part in reference.split("/")[1:]:
        target = target.get(part) if isinstance(target, Mapping) else None
    return target if isinstance(target, Mapping) else None


def _takes_other_names(schema: Schema, given: Mapping[str, Any]) -> bool:
    """A schema that lists its properties and is silent on others seldom means to take them, so a typo is refused."""
    if "additionalProperties" in schema:
        return schema["additionalProperties"] is not False or "patternProperties" in schema
    lists_properties = bool(schema["properties"]) or "properties" in given
    return not lists_properties or any(key in schema for key in _COMBINATIONS)


def has_usable_default(schema: Schema) -> bool:
    """Tell whether the schema has a default to pass on. Some break it, as "false" does for a boolean."""
    return "default" in schema and (schema["default"] is None or problem_with(schema["default"], schema) is None)


def problem_with(value: Any, schema: Schema) -> str | None:
    """Return where and how the value breaks the schema, or None if it fits or the schema cannot be applied."""
    import jsonschema  # It is slow to import.
    from referencing import Registry

    plain = as_json_types(value)
    try:
        # The registry is empty, so that a `$ref` to another document is never fetched.
        validator = jsonschema.validators.validator_for(schema)(schema, registry=Registry())
        return problem_found_by(validator, plain)
    except Exception:  # A schema with an unknown type, a bad pattern or a lost reference raises its own kind of error.
        return None


def problem_found_by(validator: Any, plain: Any) -> str | None:
    """Return where and how a value of JSON's types breaks the validator's schema, or None if it fits."""
    import jsonschema

    problem = jsonschema.exceptions.best_match(validator.iter_errors(plain))
    if problem is None:
        return None
    where = problem.json_path.removeprefix("$").removeprefix(".")
    return f"{where}: {problem.message[:300]}" if where else problem.message[:300]
