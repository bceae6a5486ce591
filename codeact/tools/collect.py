"""Turns whatever the user lists as tools into `Tool`s."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ValidationError

from codeact.errors import ConfigError, DefinitionError
from codeact.llm.json_reply import problems_of
from codeact.tools.callables import name_of
from codeact.tools.classes import BaseTool
from codeact.tools.clients import from_client, is_callable_client, is_data, own_methods
from codeact.tools.foreign import (
    from_foreign,
    is_foreign_class,
    is_foreign_tool,
    is_framework_tool,
    module_name_of,
    refuse_unknown_tool,
)
from codeact.tools.from_langchain import is_toolkit
from codeact.tools.function import is_marked, tool_of
from codeact.tools.modules import files_of, import_source
from codeact.tools.names import renamed, with_usable_name
from codeact.tools.registry import registry
from codeact.tools.tool import Tool
from codeact.tools.tool_file import read_tool_file
from codeact.tools.with_schema import is_definition


class ToolGroup(Iterable[Tool]):
    """Several tools as one object."""


_COLLECTIONS = (ToolGroup, Sequence, Set, Iterator, ValuesView)


def collect(listed: Any) -> list[Tool]:
    """Return the tools of a list, a mapping of aliases, a manager or a module.

    A list may itself hold managers, modules, paths, toolkits and clients.
    """
    tools: dict[str, Tool] = {}
    for tool in _flatten(listed):
        earlier = tools.setdefault(tool.name, tool)
        if earlier.handler is not tool.handler:
            raise ConfigError(f"Two tools are named {tool.name}. Rename one, or give it an alias in a dict.")
        if earlier is not tool:
            tools[tool.name] = with_files([earlier], tool.files)[0]
    return list(tools.values())


def as_tool(thing: Any, alias: str | None = None) -> Tool:
    """Make a tool of a function, a tool object or its class, a registered name, or `{"name": ..., **settings}`."""
    made = _under_own_name(thing)
    if alias is not None:
        return renamed(made, alias)
    is_named_already = isinstance(thing, Tool) or (is_marked(thing) and made.given_schemas is None)
    return made if is_named_already else renamed(made, made.name)


def _under_own_name(thing: Any) -> Tool:
    if isinstance(thing, Tool):
        return thing
    if isinstance(thing, BaseTool):
        return with_usable_name(thing._as_tool())
    if isinstance(thing, str):
        return _registered({"name": thing})
    if isinstance(thing, Mapping):
        return _registered(thing)
    if _is_tool_class(thing):
        return _under_own_name(_configured(thing, {}))
    if is_foreign_tool(thing):
        return with_usable_name(from_foreign(thing))
    return tool_of(thing)


def _registered(given: Mapping[str, Any]) -> Tool:
    settings = dict(given)
    name = settings.pop("name", None)
    if is_definition(given) and name not in registry.names():
        name = name or given.get("function", {}).get("name", "a tool")
        raise DefinitionError(f"The schema of {name} has nothing to run. List it as tool(handler, schema=...).")
    if not isinstance(name, str):
        raise ConfigError(f"A tool with the settings {', '.join(map(str, settings))} has no name. Add `name`.")
    return as_tool(_configured(registry.get_tool(name), settings), name)


def _flatten(listed: Any, alias: str | None = None) -> Iterator[Tool]:
    """Yield the tools in whatever was listed. An alias is the name of one tool, and the prefix of several."""
    if _is_one_tool(listed) or (isinstance(listed, Mapping) and alias is not None):
        yield as_tool(listed, alias)
    elif (group := _tools_in_group(listed)) is not None:
        yield from (tool if alias is None else renamed(tool, f"{alias}_{tool.name}") for tool in group)
    else:
        refuse_unknown_tool(listed)
        yield from from_client(listed, alias)


def _is_one_tool(thing: Any) -> bool:
    if isinstance(thing, Mapping):
        return isinstance(thing.get("name"), str) or is_definition(thing)
    if isinstance(thing, Tool | BaseTool | str | type) or is_foreign_tool(thing):
        return True
    return callable(thing) and not (isinstance(thing, ToolGroup) or is_callable_client(thing) or _yields_tools(thing))


def _tools_in_group(thing: Any) -> Iterable[Tool] | None:
    """Return the tools of a mapping, a file, a module, a toolkit or a collection, and None for any other object."""
    if isinstance(thing, Mapping):
        return [tool for alias, each in thing.items() for tool in _flatten(each, str(alias))]
    if isinstance(thing, os.PathLike):
        return from_source(os.path.abspath(thing))
    if isinstance(thing, ModuleType):
        return with_files(_tools_in_module(thing), files_of(thing))
    if is_toolkit(thing):
        return collect(thing.get_tools())
    if (isinstance(thing, _COLLECTIONS) and not isinstance(thing, bytes)) or _yields_tools(thing):
        return [tool for each in thing for tool in _flatten(each)]
    return None


def _yields_tools(thing: Any) -> bool:
    """Tell the user's own collection of tools from a client that can be iterated, which yields records or nothing."""
    if not isinstance(thing, Iterable) or isinstance(thing, BaseModel) or is_data(thing):
        return False
    if not (own_methods(thing) or callable(thing)):
        return True
    first = next(iter(thing), None)
    if isinstance(first, str | Mapping):
        return (first if isinstance(first, str) else first.get("name")) in registry.names()
    return callable(first) or isinstance(first, Tool | BaseTool | ToolGroup | ModuleType) or is_foreign_tool(first)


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

    Otherwise return its tools, managers, instances and toolkits, and the tool classes that have no instance.
    """
    if hasattr(module, "TOOLS"):
        return collect(module.TOOLS)
    public = list({id(thing): thing for name, thing in vars(module).items() if not name.startswith("_")}.values())
    found = collect([thing for thing in public if is_marked(thing) or isinstance(thing, BaseTool)])
    found += [tool for thing in public if isinstance(thing, ToolGroup) for tool in thing]
    classes = [thing for thing in public if _is_tool_class(thing) and thing.__module__ == module.__name__]
    used = {type(thing) for thing in public} | {base for each in classes for base in each.__mro__[1:]}
    names = {tool.name for tool in found}
    unused = [each for each in classes if each not in used and each.__name__ not in names]
    found += [as_tool(each) for each in unused if not is_foreign_class(each)]
    foreign = [thing for thing in public if is_framework_tool(thing)]
    foreign += [*filter(is_toolkit, public), *filter(is_foreign_class, unused)]
    found += _beside_ours(foreign, found, module) if found else collect(foreign)
    if not found:
        where = getattr(module, "__file__", module.__name__)
        raise ConfigError(f"There is no tool in {where}. Put @tool on its functions, or list them as TOOLS.")
    return {tool.name: tool for tool in found}.values()


def _beside_ours(foreign: list[Any], ours: list[Tool], module: ModuleType) -> list[Tool]:
    """Return the foreign tools whose code is in the module. It may hold others only to wrap them in safer ones."""
    taken = {name for tool in ours for name in (tool.name, *tool.aliases)}
    tools: list[Tool] = []
    for thing in foreign:
        name = getattr(thing, "name", None) or getattr(thing, "__name__", type(thing).__name__)
        if name in taken:
            continue
        try:
            if module_name_of(thing) != module.__name__:
                raise ConfigError("Its code is elsewhere. To offer it, list all the tools as TOOLS.")
            tools += _flatten(thing)
        except ConfigError as error:
            logging.getLogger("codeact").warning("%s in %s is left out. %s", name, module.__name__, error)
    return [tool for tool in collect(tools) if tool.name not in taken]


def _is_tool_class(thing: Any) -> bool:
    return isinstance(thing, type) and (issubclass(thing, BaseTool) or is_foreign_class(thing))


def _configured(thing: Any, settings: dict[str, Any]) -> Any:
    if not _is_tool_class(thing):
        if settings:
            raise ConfigError(f"{name_of(thing)} is a function, so it has no setting {', '.join(settings)}.")
        return thing
    try:
        return thing(**{str(key): value for key, value in settings.items()})
    except ValidationError as error:
        raise ConfigError(f"The settings of {thing.__name__} are not valid: {problems_of(error.errors())}.") from None
    except TypeError as error:
        if not is_foreign_class(thing):
            raise
        raise ConfigError(f"{thing.__name__} could not be made: {error}. List an instance of it.") from None
