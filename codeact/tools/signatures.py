"""Tools as Python: the signatures that a model reads, and the source of `codeact_tools`.

Names and descriptions may come from an untrusted MCP server, so all go in as identifiers or string literals.
"""

import builtins
import keyword
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from codeact.events import ToolResult
from codeact.prompts import render
from codeact.tools.schema import IS_DICT, MEMBER_NAMES, Schema
from codeact.tools.tool import Tool
from codeact_worker.protocol.values.previews import PYTHON_TYPE

# With the prompt's text around it, each of these is under 1,500 tokens.
_MAX_DECLARATION_CHARS = 4500
_MAX_INDEX_CHARS = 2200
_MAX_NESTING = 12
_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_FORMATS = {
    "date": "date",
    "date-time": "datetime",
    "time": "time",
    "duration": "timedelta",
    "binary": "bytes",
    "decimal": "Decimal",
    "uuid": "UUID",
    "path": "Path",
    "file-path": "Path",
    "directory-path": "Path",
}
_RESERVED_NAMES = {"Any", "Literal", "ToolError", "find_tools", "_stubs", "_classes", "_agent"}


def python_name(name: str) -> str:
    cleaned = "".join(char if f"_{char}".isidentifier() else "_" for char in unicodedata.normalize("NFKC", name))
    if not cleaned.isidentifier() or cleaned.startswith("__"):
        cleaned = f"x{cleaned}"
    return f"{cleaned}_" if keyword.iskeyword(cleaned) or cleaned in _RESERVED_NAMES else cleaned


def declarations(tools: Iterable[Tool]) -> str:
    writer = _Writer()
    functions = [writer.brief(tool) for tool in tools]
    return "\n".join(writer.brief_classes() + functions)


def type_text(schema: Schema) -> str:
    """Return a schema as a Python type, followed by the classes that it uses."""
    writer = _Writer()
    return "\n".join([writer.annotation(schema), *writer.brief_classes()])


def overview(tools: Sequence[Tool], max_chars: int = _MAX_DECLARATION_CHARS) -> str:
    """Return what a model is told of the tools: all the signatures, or an index if those are over `max_chars`."""
    if not tools:
        return ""
    text = declarations(tools)
    if len(text) <= max_chars:
        return render("tools", declarations=text)
    names = [python_name(tool.name) for tool in tools]
    index = ", ".join(names)
    max_index_chars = min(max_chars, _MAX_INDEX_CHARS)
    if len(index) > max_index_chars:
        words = Counter(word for name in names for word in re.findall(r"[^\W\d_][a-z]+", name))
        common = ", ".join(word.lower() for word, _ in words.most_common())
        return render("tool_index", count=len(tools), names="", words=common[:max_index_chars].rpartition(",")[0])
    return render("tool_index", count=len(tools), names=index, words="")


def module_source(tools: Sequence[Tool]) -> str:
    writer = _Writer()
    functions = [writer.definition(tool, tool.output_type is ToolResult) for tool in tools]
    classes = [
        "\n    ".join([f"@_classes.record\nclass {name}(_classes.Record):", repr(description), *fields])
        for name, (fields, description) in writer.classes.items()
    ]
    classes += [f"{name} = _classes.enumeration({name!r}, {members!r})" for name, members in writer.enums.items()]
    names = ["ToolError", "find_tools", *writer.classes, *writer.enums, *(python_name(tool.name) for tool in tools)]
    return "\n\n\n".join([_HEADER, f"__all__ = {names!r}", *classes, *functions]) + "\n"


_HEADER = '''\
"""The user's tools. Each call runs on the host, and a failure there raises ToolError."""

from __future__ import annotations

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

from codeact_worker.client import agent as _agent
from codeact_worker.client import classes as _classes
from codeact_worker.client import stubs as _stubs
from codeact_worker.client.bridge import ToolError
from codeact_worker.client.stubs import find_tools'''


class _Writer:
    """A writer of Python signatures from JSON Schemas. It collects the classes that they use in `classes`."""

    def __init__(self) -> None:
        self.classes: dict[str, tuple[list[str], str]] = {}
        self.enums: dict[str, dict[str, Any]] = {}
        self._definitions: dict[str, Schema] = {}

    def brief_classes(self) -> list[str]:
        classes = [
            f"class {name}({', '.join(fields)}){_comment(description)}"
            for name, (fields, description) in self.classes.items()
        ]
        enums = [
            f"class {name}(Enum): {'; '.join(f'{key} = {value!r}' for key, value in members.items())}"
            for name, members in self.enums.items()
        ]
        return classes + enums

    def annotation(self, schema: Schema) -> str:
        return self._type(schema, schema, 0)

    def brief(self, tool: Tool) -> str:
        remarks = [tool.description, *_described(tool.parameters)]
        if hasattr(builtins, tool.name):  # The kernel leaves such a name to Python.
            remarks.insert(0, f"Call it as codeact_tools.{tool.name}.")
        return f"def {self._signature(tool)}{_comment(' '.join(remarks))}"

    def definition(self, tool: Tool, prints: bool) -> str:
        if tool.has_own_client:
            return f"{tool.name} = _stubs.findable(_agent.{tool.name})"
        renamed = {python_name(name): name for name in tool.inputs if python_name(name) != name}
        docstring = "\n".join([tool.description, *_described(tool.parameters)])
        signature = self._signature(tool, "None" if prints else None)
        return f"@_stubs.on_host({tool.name!r}, {prints}, {renamed!r})\ndef {signature}:\n    {docstring!r}"

    def _signature(self, tool: Tool, returns: str | None = None) -> str:
        inputs, output = tool.python_schemas
        arguments = self._parameters(tool, inputs) if tool.variadic_input else self._fields(inputs, inputs, 0)
        if tool.other_inputs is not None:
            name = "kwargs"
            while name in tool.inputs:
                name += "_"
            arguments.append(f"**{name}: {self._type(inputs.get('additionalProperties'), inputs, 1)}")
        returns = returns or self._type(output, output, 0)
        return f"{python_name(tool.name)}({', '.join(arguments)}) -> {returns}"

    def _parameters(self, tool: Tool, schema: Schema) -> list[str]:
        """Return the parameters of a tool that takes `*args`. They keep their order, which says how each is passed."""
        parameters = []
        for key, field in schema["properties"].items():
            if key == tool.variadic_input:
                parameters.append(f"*{python_name(key)}: {self._type(field.get('items'), schema, 1)}")
            else:
                parameters += self._fields({**schema, "properties": {key: field}}, schema, 0)
        return parameters

    def _fields(self, schema: Schema, root: Schema, depth: int) -> list[str]:
        """Return the declaration of each field, with the required ones first, as Python demands."""
        required = {}
        optional = {}
        for key, field in schema.get("properties", {}).items():
            name = python_name(key)
            kind = self._type(field, root, depth + 1)
            if key in schema.get("required", ()):
                required[name] = f"{name}: {kind}"
            else:
                default = field.get("default", ...) if isinstance(field, dict) else ...
                optional[name] = f"{name}: {kind} = {_literal(default)}"
        return [*required.values(), *(text for name, text in optional.items() if name not in required)]

    def _type(self, schema: Any, root: Schema, depth: int) -> str:
        if not isinstance(schema, dict) or depth > _MAX_NESTING:
            return "Any"

        def inner(schema: Any) -> str:
            return self._type(schema, root, depth + 1)

        kind: Any = schema.get("type")
        if "$ref" in schema:
            key = str(schema["$ref"]).rpartition("/")[2]
            target = (root.get("$defs") or root.get("definitions") or {}).get(key, {})
            if IS_DICT in target:  # It is written out in place, so one that contains itself must end soon.
                return self._type(target, root, depth + _MAX_NESTING // 4)
            return self._class(key, target, root, depth) if "properties" in target else inner(target)
        if PYTHON_TYPE in schema:
            return ".".join(map(python_name, str(schema[PYTHON_TYPE]).split(".")))
        if members := _members(schema):
            return self._enum(str(schema.get("title", "Choice")), members)
        if choices := schema.get("enum", [schema["const"]] if "const" in schema else None):
            return f"Literal[{', '.join(map(_literal, choices))}]"
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return " | ".join(dict.fromkeys(map(inner, options)))
        if isinstance(kind, list):
            return " | ".join(inner({**schema, "type": each}) for each in kind) or "Any"
        if kind == "array" and schema.get("prefixItems") and isinstance(schema.get(MEMBER_NAMES), list):
            fields = zip(schema[MEMBER_NAMES], schema["prefixItems"], strict=False)
            return f"NamedTuple({', '.join(f'{python_name(str(key))}={inner(each)}' for key, each in fields)})"
        if kind == "array" and schema.get("prefixItems"):
            return f"tuple[{', '.join(map(inner, schema['prefixItems']))}]"
        if kind == "array":
            return f"{'set' if schema.get('uniqueItems') else 'list'}[{inner(schema.get('items'))}]"
        if kind == "object" and schema.get("properties"):
            return f"{{{', '.join(f'{key!r}: {inner(each)}' for key, each in schema['properties'].items())}}}"
        if kind == "object":
            keys = inner({"type": "string", **schema.get("propertyNames", {})})
            return f"dict[{keys}, {inner(schema.get('additionalProperties'))}]"
        return _FORMATS.get(schema.get("format", "")) or _SCALARS.get(kind or "", "Any")

    def _enum(self, title: str, members: dict[str, Any]) -> str:
        name = python_name(title)
        while name in self._definitions or self.enums.setdefault(name, members) != members:
            name += "_"
        return name

    def _class(self, key: str, schema: Schema, root: Schema, depth: int) -> str:
        name = python_name(schema.get("title") or key)
        # Two classes may share a name. One class has the same fields wherever it appears, or more when it is output.
        while name in self.enums or (name in self._definitions and not _is_alike(self._definitions[name], schema)):
            name += "_"
        if name not in self._definitions:
            self._definitions[name] = schema
            description = " ".join([" ".join(str(schema.get("description", "")).split()), *_described(schema)])
            self.classes[name] = (self._fields(schema, root, depth), description.strip())
        return name


def _members(schema: Schema) -> dict[str, Any]:
    """Return an enum's numbers by name. Where the values are text, a `Literal` says all that the names would."""
    names = schema.get(MEMBER_NAMES)
    values = schema.get("enum")
    if not (isinstance(names, list) and isinstance(values, list)):
        return {}
    are_names = all(isinstance(name, str) and python_name(name) == name and name[0] != "_" for name in names)
    are_numbers = all(type(value) in (int, float) and _literal(value) != "..." for value in values)
    return dict(zip(names, values, strict=False)) if are_names and are_numbers else {}


def _is_alike(one: Schema, other: Schema) -> bool:
    return set(one["properties"]) <= set(other["properties"]) or set(other["properties"]) <= set(one["properties"])


def _described(schema: Schema) -> list[str]:
    fields = schema.get("properties", {}).items()
    return [f"{python_name(key)}: {each['description']}" for key, each in fields if _has_description(each)]


def _has_description(schema: Any) -> bool:
    return isinstance(schema, dict) and bool(schema.get("description"))


def _literal(value: Any) -> str:
    """Return the value as Python source, or `...` for a default that only the host knows."""
    is_writable = value is None or (isinstance(value, str | int | float) and repr(value) not in ("inf", "-inf", "nan"))
    return repr(value) if is_writable else "..."


def _comment(text: str) -> str:
    return f"  # {' '.join(text.split())}" if text.strip() else ""
