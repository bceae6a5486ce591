"""The JSON Schema that restricts a planner to an app's plan class and tools."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, TypeAdapter

from codeact.planning import references
from codeact.planning.checking import TYPE_ARGUMENT
from codeact.planning.models import Plan, Step
from codeact.tools.schema import Schema, compact_schema
from codeact.tools.tool import Tool

_REFERENCE = {"$ref": "#/$defs/PriorResult"}


def plan_schema(plan_class: type[Plan], step_class: type[Step], tools: Sequence[Tool] = ()) -> Schema:
    """Return the schema of a plan. Without tools, a call may be any object."""
    definitions = {"PriorResult": references.SCHEMA} if any(tool.can_use_prior_results for tool in tools) else {}
    calls = [_call(tool, definitions) for tool in tools]
    step = _with_last_field(step_class, "tool_call", {"anyOf": calls} if calls else {"type": "object"}, definitions)
    plan = _with_last_field(plan_class, "steps", {"type": "array", "items": step}, definitions)
    return plan | ({"$defs": definitions} if definitions else {})


def _with_last_field(model: type[BaseModel], last: str, schema: Schema, definitions: dict[str, Any]) -> Schema:
    """Return the class's schema with the field `last` at its end.

    Language models write fields in the schema's order, and should reason before they act.
    """
    whole = _prefixed(compact_schema(TypeAdapter(model)), last)
    fields = {key: each for key, each in whole["properties"].items() if key != last}
    if "$ref" in json.dumps(fields):
        definitions |= whole["$defs"]
    return _closed(fields | {last: schema}, whole["required"])


def _call(tool: Tool, definitions: dict[str, Any]) -> Schema:
    whole = _prefixed(tool.parameters, tool.name)
    arguments = whole["properties"]
    tool_definitions = whole["$defs"]
    if tool.can_use_prior_results:
        arguments = {key: _or_reference(each) for key, each in arguments.items()}
        tool_definitions = {key: _with_references_inside(each) for key, each in tool_definitions.items()}
    definitions |= tool_definitions
    written = {key: TYPE_ARGUMENT if key == "type" else key for key in arguments}
    fields = {"type": {"type": "string", "enum": [tool.name]}} | {written[key]: arguments[key] for key in arguments}
    return _closed(fields, ["type", *(written[key] for key in whole.get("required", ()) if key in written)])


def _closed(fields: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def _prefixed(schema: Schema, prefix: str) -> Schema:
    """Prefix the names of the schema's definitions, since two tools may each have a class of the same name."""
    copy: Schema = json.loads(json.dumps(schema).replace('"#/$defs/', f'"#/$defs/{prefix}_'))
    return copy | {"$defs": {f"{prefix}_{name}": each for name, each in copy.get("$defs", {}).items()}}


def _or_reference(schema: Any) -> Any:
    has_no_json_form = isinstance(schema, dict) and schema.get("not") == {}
    return _REFERENCE if has_no_json_form else {"anyOf": [_with_references_inside(schema), _REFERENCE]}


def _with_references_inside(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    wider = {key: _or_reference(schema[key]) for key in ("items", "additionalProperties") if _is_schema(schema, key)}
    if "properties" in schema:
        wider["properties"] = {key: _or_reference(each) for key, each in schema["properties"].items()}
    if "anyOf" in schema:
        wider["anyOf"] = [_with_references_inside(each) for each in schema["anyOf"]]
    return schema | wider


def _is_schema(schema: Schema, key: str) -> bool:
    return isinstance(schema.get(key), dict)
