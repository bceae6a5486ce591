"""Tools that were written for another library."""

import dataclasses
import inspect
from typing import Any

from codeact.errors import DefinitionError
from codeact.tools.callables import has_attribute
from codeact.tools.from_langchain import from_langchain, function_in, is_langchain_tool, is_toolkit
from codeact.tools.from_smolagents import from_smolagents, is_smolagents_tool
from codeact.tools.function import tool_of
from codeact.tools.tool import Tool


def is_foreign_class(thing: object) -> bool:
    return isinstance(thing, type) and (is_langchain_tool(thing) or is_smolagents_tool(thing))


def is_framework_tool(thing: object) -> bool:
    """Tell whether this is a tool of LangChain or smolagents."""
    is_instance = not (isinstance(thing, type) or inspect.ismodule(thing))
    return is_instance and (is_langchain_tool(thing) or is_smolagents_tool(thing))


def is_foreign_tool(thing: object) -> bool:
    """Tell whether this is a framework's tool, or a record of a name, a description and a function."""
    return is_framework_tool(thing) or (not inspect.ismodule(thing) and _recorded_function(thing) is not None)


def from_foreign(thing: Any) -> Tool:
    if is_langchain_tool(thing):
        return from_langchain(thing)
    if is_smolagents_tool(thing):
        return from_smolagents(thing)
    made = tool_of(_recorded_function(thing))
    return dataclasses.replace(made, name=thing.name, description=thing.description or made.description)


def module_name_of(thing: Any) -> str | None:
    """Return the name of the module that has the code of a framework's tool or toolkit."""
    if isinstance(thing, type) or is_toolkit(thing):
        return str(thing.__module__)
    return getattr(function_in(thing) if is_langchain_tool(thing) else thing.forward, "__module__", None)


def refuse_unknown_tool(thing: object) -> None:
    """Raise `DefinitionError` for a tool of a library that we do not know. Its methods are not what the user means."""
    is_tool = any(each.__name__.endswith("Tool") for each in type(thing).__mro__)
    if is_tool and _is_described(thing):
        raise DefinitionError(
            f"{type(thing).__name__} is a kind of tool that codeact does not know. "
            "List the function that it runs, or use tool(handler, schema=...)."
        )


def _recorded_function(thing: object) -> Any:
    functions = [_field(thing, name) for name in ("function", "func", "fn")] if _is_described(thing) else []
    return next(filter(callable, functions), None)


def _is_described(thing: object) -> bool:
    return isinstance(_field(thing, "name"), str) and has_attribute(thing, "description")


def _field(thing: object, name: str) -> Any:
    """Return a value that the object stores, and None for a method or a property."""
    found = inspect.getattr_static(thing, name, None)
    is_tuple_field = isinstance(thing, tuple) and name in getattr(thing, "_fields", ())
    if is_tuple_field or inspect.ismemberdescriptor(found):
        return getattr(thing, name, None)
    is_on_class = found is inspect.getattr_static(type(thing), name, None)
    return None if is_on_class and hasattr(type(found), "__get__") else found
