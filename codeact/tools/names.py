"""The names that tools go by."""

import dataclasses
import re

from pydantic.alias_generators import to_snake

from codeact.errors import DefinitionError
from codeact.tools.tool import Tool

NAMELESS = "<lambda>"


def name_after_class(thing: object) -> str:
    """Return `order_book` for an instance of `OrderBook`."""
    return to_snake(re.sub(r"\W", "", type(thing).__name__)).strip("_")


def renamed(tool: Tool, name: str) -> Tool:
    """Return the tool under this name, or raise `DefinitionError` if no provider would take the name."""
    if name == NAMELESS:
        raise DefinitionError(
            'A lambda has no name. Use a def, or name it in a dict, as in {"double": lambda x: 2 * x}.'
        )
    if not re.fullmatch(r"[\w-]{1,64}", name):
        raise DefinitionError(f"{name!r} cannot be a tool's name. Use up to 64 letters, digits, _ and -.")
    return tool if tool.name == name else dataclasses.replace(tool, name=name, aliases=())


def with_usable_name(tool: Tool) -> Tool:
    """Return the tool with `_` for each dot or space in its name. The name as it was written stays as an alias."""
    name = re.sub(r"[^\w-]", "_", tool.name)
    if name == tool.name or tool.name == NAMELESS:
        return tool
    return dataclasses.replace(tool, name=name, aliases=(tool.name,))
