"""`chain` for tools that are classes."""

from codeact.autoplan.tool import Tool, class_of
from codeact.tools import chain as native

__all__ = ["chain"]


def chain(tool1: type[Tool], tool2: type[Tool], name: str | None = None, description: str | None = None) -> type[Tool]:
    """Return the class of a tool that runs `tool1`, and then `tool2` on its result."""
    return class_of(native.chain(tool1, tool2, name or f"{tool1.__name__}_{tool2.__name__}"[:64], description))
