"""Turns whatever the user lists as tools into `Tool`s."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import ValidationError

from codeact.errors import ConfigError, DefinitionError
from codeact.llm.json_reply import problems_of
from codeact.tools.classes import BaseTool
from codeact.tools.function import is_marked, tool_of
from codeact.tools.modules import files_of, import_source
from codeact.tools.registry import registry
from codeact.tools.tool import Tool
from codeact.tools.tool_file import read_tool_file


def collect(listed: Any) -> list[Tool]:
    """Return the tools of a list, a mapping of aliases, a manager or a module.

    A list may itself hold managers, modules and paths.
    """
    tools: dict[str, Tool] = {}
    for tool in _flatten(listed):
        earlier = tools.setdefault(tool.name, tool)
        if earlier.handler is not tool.handler:
            raise ConfigError(f"Two tools are named {tool.name}. Rename one, or give it an alias in a dict.")
        if earlier is not tool:
            tools[tool.name] = with_files([earlier], tool.files)[0]
    return list(tools.values())


def as_tool(thing: Any) -> Tool:
    """Make a tool of a function, a `BaseTool` or its class, a registered name, or `{"name": ..., **settings}`."""
    if isinstance(thing, Tool):
        return thing
    if isinstance(thing, BaseTool):
        return _renamed(thing._as_tool(), thing.name)
    if isinstance(thing, str):
        return as_tool({"name": thing})
    if isinstance(thing, Mapping):
        settings = dict(thing)
        name = settings.pop("name", None)
        if not isinstance(name, str):
            raise ConfigError(f"A tool with the settings {', '.join(map(str, settings))} has no name. Add `name`.")
        return _renamed(as_tool(_configured(registry.get_tool(name), settings)), name)
    return as_tool(_configured(thing, {})) if _is_tool_class(thing) else tool_of(thing)


def _flatten(listed: Any) -> Iterator[Tool]:
    if isinstance(listed, Mapping) and not isinstance(listed.get("name"), str):
        yield from (_renamed(as_tool(thing), str(alias)) for alias, thing in listed.items())
    elif isinstance(listed, os.PathLike):
        yield from from_source(os.path.abspath(listed))
    elif isinstance(listed, ModuleType):
        yield from with_files(_tools_in_module(listed), files_of(listed))
    elif isinstance(listed, Iterable) and not isinstance(listed, str | Mapping | BaseTool):
        for thing in listed:
            yield from _flatten(thing)
    else:
        yield as_tool(listed)


def from_source(source: str) -> list[Tool]:
    """Load the tools that `--tools` names: a Python file, a module, or a manager's file."""
    if not source.lower().endswith((".yaml", ".yml", ".json")):
        return collect(import_source(source))
    content, files = read_tool_file(Path(source))
    try:
        return with_files(collect(content["tools"]), files)
    except ConfigError as error:
        raise ConfigError(f"{source}: {error}") from None


def with_files(tools: Iterable[Tool], files: frozenset[Path]) -> list[Tool]:
    """Return the tools, each with these among the files that it was loaded from."""
    return [dataclasses.replace(tool, files=tool.files | files) for tool in tools]


def _tools_in_module(module: ModuleType) -> Iterable[Tool]:
    """Return the module's `TOOLS`, if it has them.

    Otherwise return its tools, managers and instances, and the tool classes that have no instance.
    """
    if hasattr(module, "TOOLS"):
        return collect(module.TOOLS)
    public = list({id(thing): thing for name, thing in vars(module).items() if not name.startswith("_")}.values())
    found = collect([thing for thing in public if is_marked(thing) or isinstance(thing, BaseTool)])
    found += [tool for thing in public if isinstance(thing, ToolGroup) for tool in thing]
    classes = [thing for thing in public if _is_tool_class(thing) and thing.__module__ == module.__name__]
    used = {type(thing) for thing in public} | {base for each in classes for base in each.__mro__[1:]}
    names = {tool.name for tool in found}
    found += [as_tool(each) for each in classes if each not in used and each.__name__ not in names]
    if not found:
        where = getattr(module, "__file__", module.__name__)
        raise ConfigError(f"There is no tool in {where}. Put @tool on its functions, or list them as TOOLS.")
    return {tool.name: tool for tool in found}.values()


class ToolGroup(Iterable[Tool]):
    """Several tools as one object."""


def _is_tool_class(thing: Any) -> bool:
    return isinstance(thing, type) and issubclass(thing, BaseTool)


def _configured(thing: Any, settings: dict[str, Any]) -> Any:
    if not _is_tool_class(thing):
        if settings:
            raise ConfigError(f"{thing.__name__} is a function, so it has no setting {', '.join(settings)}.")
        return thing
    try:
        return thing(**{str(key): value for key, value in settings.items()})
    except ValidationError as error:
        raise ConfigError(f"The settings of {thing.__name__} are not valid: {problems_of(error.errors())}.") from None


def _renamed(tool: Tool, name: str) -> Tool:
    if not re.fullmatch(r"[\w-]{1,64}", name):
        raise DefinitionError(f"{name!r} cannot be a tool's name. Use up to 64 letters, digits, _ and -.")
    return tool if tool.name == name else dataclasses.replace(tool, name=name)
