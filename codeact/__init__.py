"""An agent that does its work by running code in a sandbox.

The names in `__all__` and `codeact.testing` are the public API. The other modules are private and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from codeact.agent.agent import Agent
    from codeact.agent.sandbox import Sandbox
    from codeact.errors import CodeactError, ConfigError, SandboxError, StorageError
    from codeact.events import Event, Result, ToolResult

__all__ = [
    "Agent",
    "CodeactError",
    "ConfigError",
    "Event",
    "Result",
    "Sandbox",
    "SandboxError",
    "StorageError",
    "ToolResult",
]

# Searched in order, on first use, so that `import codeact` and `codeact --help` stay quick.
_MODULES = ("errors", "events", "agent.sandbox", "agent.agent")


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'codeact' has no attribute {name!r}")
    modules = (import_module(f"codeact.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return list(__all__)
