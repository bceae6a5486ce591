"""An object's public methods as tools."""

import builtins
import dataclasses
import functools
import inspect
import logging
import sys
from typing import Any

from pydantic import BaseModel

from codeact.errors import DefinitionError
from codeact.tools.callables import has_attribute
from codeact.tools.function import is_marked, tool_of
from codeact.tools.modules import files_of
from codeact.tools.names import name_after_class, renamed
from codeact.tools.tool import Tool

_METHOD_WRAPPERS = (staticmethod, classmethod, functools.partialmethod, functools.singledispatchmethod)
_CLOSING = ("close", "aclose")
_LISTED_NAMES = 10

_logger = logging.getLogger("codeact")


def from_client(client: object, prefix: str | None = None) -> list[Tool]:
    """Return a tool for each method that has `@tool`, or for each public method if none has. No property is read."""
    kind = type(client)
    if is_data(client):
        raise DefinitionError(
            f"A value of the type {kind.__name__} cannot be a tool. "
            "List functions, or objects that have methods. Data goes in run(variables=...)."
        )
    tools = []
    problems = []
    for name in _marked_methods(client) or _public_methods(client):
        try:
            tools.append(_tool_of_method(client, name, prefix))
        except DefinitionError as error:
            problems.append(str(error))
    if not tools:
        why = problems[0] if problems else "It has no public method of its own. List the functions that you mean."
        raise DefinitionError(f"This {kind.__name__} gives no tool. {why}")
    for problem in problems:
        _logger.warning("A method of %s is left out. %s", kind.__name__, problem)
    return tools


def is_data(thing: object) -> bool:
    """Tell whether this is a plain value, an array or a data frame, which nobody means as a set of tools."""
    return type(thing).__module__ == "builtins" or has_attribute(type(thing), "__array__")


def is_callable_client(thing: object) -> bool:
    """Tell whether an object that can be called is meant for its methods, as `sqlite3.Connection` is."""
    is_function = has_attribute(thing, "__name__") or isinstance(thing, functools.partial) or inspect.isroutine(thing)
    declares_call = inspect.isfunction(inspect.unwrap(type(thing).__call__))
    return bool(_marked_methods(thing)) or (not is_function and not declares_call and bool(own_methods(thing)))


def _marked_methods(client: object) -> list[str]:
    """Return the methods that have `@tool`, in the client's class or in one of its bases."""
    classes = type(client).__mro__
    return [name for name in _methods(client) if any(is_marked(vars(each).get(name)) for each in classes)]


def own_methods(client: object) -> list[str]:
    """Return the public methods, without those that the class inherits from somebody else's library."""
    return [
        name
        for name, owner in _methods(client).items()
        if not (name.startswith("_") or name in _CLOSING or _is_of_another_library(owner, type(client)))
    ]


def _public_methods(client: object) -> list[str]:
    own = own_methods(client)
    inherited = [
        name
        for name, owner in _methods(client).items()
        if not (name.startswith("_") or name in (*own, *_CLOSING) or _package(owner) == "pydantic")
    ]
    if inherited:
        _logger.warning(
            "The methods that %s inherits from a library are left out: %s%s. To offer one, list it by itself.",
            type(client).__name__,
            ", ".join(inherited[:_LISTED_NAMES]),
            " and others" if len(inherited) > _LISTED_NAMES else "",
        )
    return [name for name in own if not (isinstance(client, BaseModel) and has_attribute(BaseModel, name))]


def _methods(client: object) -> dict[str, type]:
    """Return the name of each method, with the class that defines it."""
    owners: dict[str, type] = {}
    for owner in type(client).__mro__:
        for name in vars(owner):
            owners.setdefault(name, owner)
    return {name: owner for name, owner in owners.items() if _is_method(inspect.getattr_static(client, name, None))}


def _is_method(attribute: Any) -> bool:
    return isinstance(attribute, _METHOD_WRAPPERS) or (callable(attribute) and inspect.isroutine(attribute))


def _is_of_another_library(base: type, kind: type) -> bool:
    file = getattr(sys.modules.get(base.__module__), "__file__", None) or ""
    is_library = _package(base) in sys.stdlib_module_names or "-packages/" in file
    return is_library and _package(base) != _package(kind)


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _tool_of_method(client: object, name: str, prefix: str | None) -> Tool:
    made = tool_of(getattr(client, name))
    if made.given_schemas:  # Its schema may name it.
        name = made.name
    if prefix is None and hasattr(builtins, name):  # In a cell, `list` and `open` mean Python's own.
        prefix = name_after_class(client)
    made = dataclasses.replace(made, files=made.files | files_of(client))
    return renamed(made, name if prefix is None else f"{prefix}_{name}")
