"""`Dependency`: a value that a tool needs and the model never sees."""

from contextvars import ContextVar
from typing import Any

from codeact.errors import ToolError


class Dependency:
    """Use it as a parameter's default. The function receives this holder, which has the value's attributes.

    The value belongs to the thread or task that set it, and to the runs started from there, so
    concurrent runs do not see each other's.
    """

    def __init__(self) -> None:
        self._value = ContextVar[Any]("dependency")

    def set(self, value: Any) -> None:
        self._value.set(value)

    @property
    def item(self) -> Any:
        try:
            return self._value.get()
        except LookupError:
            raise ToolError("A Dependency has no value. Call its set() in the thread or task that runs this.") from None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # `copy`, `inspect` and Pydantic probe for these.
            raise AttributeError(name)
        return getattr(self.item, name)
