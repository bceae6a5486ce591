"""smolagents' tools. They are known by their shape, so smolagents is never imported."""

import dataclasses
import threading
from collections.abc import Mapping
from typing import Any

from codeact.tools.callables import has_attribute, signature_of
from codeact.tools.from_schema import from_schema
from codeact.tools.iterators import call_and_collect
from codeact.tools.loose_schema import standard
from codeact.tools.modules import files_of
from codeact.tools.schema import Schema
from codeact.tools.tool import REQUIRED, Tool

_MEDIA_TYPES = ("image", "audio")


def is_smolagents_tool(thing: object) -> bool:
    """Tell whether this is such a tool, or the class of one."""
    return all(has_attribute(thing, name) for name in ("name", "description", "inputs", "forward"))


def from_smolagents(original: Any) -> Tool:
    """Return a tool that calls the original, after its `setup` has run once."""
    defaults = {key: each.default for key, each in signature_of(original.forward).parameters.items()}
    properties = {key: _schema(each) for key, each in original.inputs.items()}
    optional = [key for key, each in original.inputs.items() if each.get("nullable")]
    for key in optional:
        if isinstance(defaults.get(key), str | int | float):
            properties[key]["default"] = defaults[key]
    nulls = {key: None for key in optional if defaults.get(key) is REQUIRED}
    setting_up = threading.Lock()

    def call(arguments: dict[str, Any]) -> Any:
        with setting_up:  # Code may make several first calls at once.
            if hasattr(original, "setup") and not getattr(original, "is_initialized", False):
                original.setup()
                original.is_initialized = True
        return (original if callable(original) else original.forward)(**arguments)

    async def handle(**arguments: Any) -> Any:
        return await call_and_collect(call, nulls | arguments)

    schema = {"properties": properties, "required": [key for key in properties if key not in optional]}
    output = getattr(original, "output_schema", None) or {"type": getattr(original, "output_type", "any")}
    made = from_schema(original.name, original.description.strip(), schema, handle, _schema(output))
    return dataclasses.replace(made, files=files_of(original) | files_of(original.forward))


def _schema(declared: Mapping[str, Any]) -> Schema:
    """Let any value through for an image, a sound or a bare `object`, which is smolagents' word for any class."""
    schema: Schema = standard(declared)
    kinds = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    is_any_class = "object" in kinds and schema.keys().isdisjoint(("properties", "additionalProperties"))
    if is_any_class or any(kind in _MEDIA_TYPES for kind in kinds):
        del schema["type"]
    if isinstance(schema.get("items"), dict):
        schema["items"] = _schema(schema["items"])
    return schema
