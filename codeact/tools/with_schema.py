"""`tool(handler, schema=...)`: a tool that is declared as for a model's API, with a function that does the work."""

import dataclasses
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from codeact.errors import DefinitionError, ToolError
from codeact.portal import in_thread
from codeact.text import as_lists
from codeact.tools.callables import docstring_of, name_of
from codeact.tools.from_schema import from_schema, has_usable_default
from codeact.tools.hints import Hints
from codeact.tools.loose_schema import require_valid, standard
from codeact.tools.modules import files_of
from codeact.tools.names import NAMELESS, with_usable_name
from codeact.tools.parameters import handler_of, open_parameters, unwrapped
from codeact.tools.schema import Schema, output_schema
from codeact.tools.tool import REQUIRED, Tool

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_SIGNS_OF_A_SCHEMA = ("type", "properties", "$ref", "anyOf", "oneOf", "allOf", "additionalProperties")


def is_definition(given: Mapping[str, Any]) -> bool:
    """Tell whether this declares a tool as OpenAI's or Anthropic's API takes it, or as a bare JSON Schema."""
    if given.get("type") == "object" and isinstance(given.get("properties"), Mapping):
        return True
    is_wrapped = given.get("type") == "function" and isinstance(given.get("function"), Mapping)
    return is_wrapped or ("name" in given and any(isinstance(given.get(key), Mapping) for key in _SCHEMA_KEYS))


def with_schema(function: Callable[..., Any], given: Any, scope: Mapping[str, Any] | None = None) -> Tool:
    """Return the tool that `given` declares. The function gets its arguments by name, as JSON's types."""
    name, description, schema = _parts(given, function)
    require_valid(schema, f"The schema of {name}")
    call = handler_of(function)

    async def handle(**arguments: Any) -> Any:
        return await call(**await in_thread(_as_declared, defaults | arguments, properties))

    made = from_schema(name, description, schema, handle, output_schema(Hints(function, scope)["return"]))
    properties = made.parameters["properties"]
    defaults = {key: each["default"] for key, each in properties.items() if has_usable_default(each)}
    defaults = {key: value for key, value in defaults.items() if _takes(function, key)}
    _require_fit(made, function)
    return with_usable_name(dataclasses.replace(made, files=files_of(function)))


def _parts(given: Any, function: Callable[..., Any]) -> tuple[str, str, Schema]:
    """Return the tool's name, its description and the schema of its arguments."""
    if not isinstance(given, Mapping):
        raise DefinitionError(
            f"The schema of {name_of(function)} must be a dict, not {given!r:.80}. "
            "For a Pydantic model, pass its model_json_schema()."
        )
    definition = given["function"] if isinstance(given.get("function"), Mapping) else given
    key = next((key for key in _SCHEMA_KEYS if key in definition), None)
    is_whole_tool = key is not None or (isinstance(definition.get("name"), str) and "properties" not in definition)
    schema = standard((definition.get(key) or {"properties": {}}) if is_whole_tool else definition)
    name = definition.get("name") or name_of(function)
    is_schema = isinstance(schema, dict) and (not schema or any(key in schema for key in _SIGNS_OF_A_SCHEMA))
    if not is_schema or schema.get("type", "object") != "object":
        raise DefinitionError(
            f"The schema of {name} must describe an object that has the arguments, "
            'as in {"type": "object", "properties": {"city": {"type": "string"}}}.'
        )
    if name == NAMELESS:
        name = schema.get("title", name)
    description = definition.get("description") or schema.get("description") or unwrapped(docstring_of(function))
    return str(name), str(description).strip(), schema


def _takes(function: Callable[..., Any], name: str) -> bool:
    parameters = open_parameters(function)
    return name in parameters or any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())


def _require_fit(made: Tool, function: Callable[..., Any]) -> None:
    """Raise `DefinitionError` if every call would fail, because the function and the schema disagree."""
    for key, each in made.inputs.items():
        if each.default is REQUIRED and not _takes(function, key):
            raise DefinitionError(
                f"The handler of {made.name} does not take {key}. It gets the arguments by name, "
                f"so add a parameter {key} or **arguments."
            )
    for key, parameter in open_parameters(function).items():
        is_variadic = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        if parameter.default is REQUIRED and not is_variadic and key not in made.inputs and not made.other_inputs:
            raise DefinitionError(
                f"The handler of {made.name} needs {key}, which the schema lacks. Add it there, or give it a default."
            )


def _as_declared(arguments: dict[str, Any], properties: Mapping[str, Schema]) -> dict[str, Any]:
    """Code may pass a date or a tuple where the schema promises the handler a string or a list."""
    values = dict(arguments)
    for key, value in arguments.items():
        if any(sign in properties.get(key, {}) for sign in _SIGNS_OF_A_SCHEMA):
            try:
                values[key] = to_jsonable_python(value, fallback=as_lists)
            except (PydanticSerializationError, AttributeError, ValueError):
                raise ToolError(f"Nothing ran. {key} must be made of lists, dicts, text and numbers.") from None
    return values
