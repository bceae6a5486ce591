"""LangChain's tools and toolkits. They are known by their shape, so LangChain is never imported."""

import dataclasses
import logging
import secrets
from collections.abc import Mapping
from typing import Any

from pydantic import PydanticUserError
from pydantic.fields import FieldInfo

from codeact.errors import DefinitionError, ToolError
from codeact.tools.callables import has_attribute
from codeact.tools.from_schema import from_schema
from codeact.tools.hints import Hints
from codeact.tools.iterators import call_and_collect
from codeact.tools.loose_schema import standard
from codeact.tools.modules import files_of
from codeact.tools.schema import Schema, output_schema
from codeact.tools.tool import Tool


def is_langchain_tool(thing: object) -> bool:
    """Tell whether this is such a tool, or the class of one."""
    fields = getattr(thing, "__pydantic_fields__", {}) if isinstance(thing, type) else {}
    names = {name for name in ("name", "description", "args", "args_schema") if has_attribute(thing, name)} | {*fields}
    is_described = {"name", "description"} <= names and not names.isdisjoint(("args", "args_schema"))
    return is_described and has_attribute(thing, "invoke")


def is_toolkit(thing: object) -> bool:
    return has_attribute(thing, "get_tools") and any(each.__name__.endswith("Toolkit") for each in type(thing).__mro__)


def function_in(original: Any) -> Any:
    """Return the function that does the tool's work."""
    return getattr(original, "func", None) or getattr(original, "coroutine", None) or getattr(original, "_run", None)


def from_langchain(original: Any) -> Tool:
    """Return a tool that calls `invoke`, so that LangChain's validation, callbacks and error handling apply."""
    schema = _schema(original)
    has_artifact = getattr(original, "response_format", None) == "content_and_artifact"
    # LangChain hands over an artifact, and fills in a call's id, only for a whole tool call. Its content is then text.
    needs_whole_call = _takes_call_id(original, schema) or has_artifact
    # LangChain shows a field under its name, but reads it only by its alias.
    aliases = {key: field.alias for key, field in _fields(original).items() if field.alias}

    async def handle(**given: Any) -> Any:
        arguments = {aliases.get(key, key): value for key, value in given.items()}
        if not needs_whole_call:
            return await _invoke(original, arguments)
        call = {"type": "tool_call", "id": f"call_{secrets.token_hex(8)}", "name": original.name, "args": arguments}
        message = await _invoke(original, call)
        if getattr(message, "status", None) == "error":
            raise ToolError(str(message.content))
        return (message.content, message.artifact) if has_artifact else getattr(message, "content", message)

    if getattr(original, "return_direct", False):
        logging.getLogger("codeact").warning("The return_direct of %s is ignored: the turn goes on.", original.name)
    function = function_in(original)
    description = original.description.strip() + (" Returns a pair: (content, artifact)." if has_artifact else "")
    output = output_schema(Hints(function)["return"]) if function and not needs_whole_call else None
    made = from_schema(original.name, description, schema, handle, output)
    return dataclasses.replace(made, has_python_types=True, files=files_of(original) | files_of(function))


async def _invoke(original: Any, given: dict[str, Any]) -> Any:
    """Prefer the sync method, since many tools have an `_arun` that only raises. Others have such a `_run`."""
    if getattr(original, "coroutine", None) and not getattr(original, "func", None):
        return await call_and_collect(original.ainvoke, given)
    try:
        return await call_and_collect(original.invoke, given)
    except NotImplementedError:
        overrides_arun = sum("_arun" in vars(each) for each in type(original).__mro__) > 1
        if hasattr(original, "func") or not overrides_arun:
            raise
    return await call_and_collect(original.ainvoke, given)


def _schema(original: Any) -> Schema:
    """Return the schema of the arguments that a model writes, which leaves out the injected ones."""
    if _is_single_input(original):
        return {"properties": original.args, "required": list(original.args)}
    try:
        declared = getattr(original, "tool_call_schema", None) or getattr(original, "args_schema", None)
        if declared is None:
            required = [key for key, each in original.args.items() if "default" not in each]
            declared = {"properties": original.args, "required": required}
        elif not isinstance(declared, Mapping):
            declared = declared.model_json_schema() if hasattr(declared, "model_json_schema") else declared.schema()
    except (PydanticUserError, NameError, ValueError) as error:
        raise DefinitionError(
            f"{original.name} cannot be a tool: its arguments have no JSON Schema ({str(error).splitlines()[0]}). "
            "Wrap it in a function that takes plain types."
        ) from None
    schema = {key: value for key, value in standard(declared).items() if key not in ("title", "description")}
    for key, field in _fields(original).items():
        if getattr(field.annotation, "__name__", None) == "RunnableConfig":  # LangChain passes this itself.
            schema["properties"].pop(key, None)
            schema["required"] = [each for each in schema.get("required", ()) if each != key]
    return schema


def _takes_call_id(original: Any, schema: Schema) -> bool:
    """Tell whether the id of the call is injected. Raise `DefinitionError` for any other injection that is required."""
    takes_call_id = False
    for key, field in _fields(original).items():
        marks = [getattr(each, "__name__", type(each).__name__) for each in (field.annotation, *field.metadata)]
        is_shown = not schema.get("properties", {}).keys().isdisjoint((key, field.alias))
        if "InjectedToolCallId" in marks:
            takes_call_id = True
        elif field.is_required() and not is_shown and "RunnableConfig" not in marks:
            raise DefinitionError(
                f"{original.name} cannot be a tool: nothing here can inject its argument {key}. "
                "Give that a default, or wrap the tool in a function that passes it to invoke()."
            )
    return takes_call_id


def _fields(original: Any) -> Mapping[str, FieldInfo]:
    """Return all the arguments, the injected ones too, if they are declared in Python."""
    if _is_single_input(original) or isinstance(getattr(original, "args_schema", None), Mapping):
        return {}
    model = original.get_input_schema() if hasattr(original, "get_input_schema") else None
    return getattr(model, "model_fields", {})


def _is_single_input(original: Any) -> bool:
    """Tell whether this is the plain `Tool`, whose function takes one string."""
    has_no_schema = getattr(original, "args_schema", None) is None
    return has_no_schema and hasattr(original, "func") and list(getattr(original, "args", ())) == ["tool_input"]
