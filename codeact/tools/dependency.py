"""`Dependency`: a value that a tool needs and the model never sees."""

import copy
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from codeact.errors import ToolError

T = TypeVar("T", default=Any)

_NO_VALUE: Any = object()


class Dependency(Generic[T]):
    """A holder of a value, to use as a parameter's default. The function receives it, with the value's attributes.

    The value comes from the agent's `deps`, else from `set`, else from `default`. What `set` gives belongs to that
    thread or task, and to the runs started from there, so concurrent runs do not see each other's.
    """

    def __init__(self, default: T = _NO_VALUE) -> None:
        self._value = ContextVar[T]("dependency")
        self._default = default

    def set(self, value: T) -> None:
        self._value.set(value)

    @property
    def item(self) -> T:
        value = self._value.get(self._default)
        if value is _NO_VALUE:
            raise ToolError(
                "A Dependency has no value. Give it one in Agent(deps=...), "
                "or call its set() in the thread or task that runs this."
            )
        return value

    def _pinned(self) -> Self:
        """Return a holder that keeps the present value even in a thread pool, which passes no context on."""
        value = self._value.get(self._default)
        if value is self._default:
            return self
        pinned = copy.copy(self)
        pinned._default = value
        return pinned

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `copy`, `inspect` and Pydantic probe for these.
            raise AttributeError(name)
        return getattr(self.item, name)


Deps = Mapping[Dependency[Any], Any]


def set_all(deps: Deps) -> None:
    """Give each holder its value, for the present task and all that it starts."""
    for holder, value in deps.items():
        holder.set(value)
