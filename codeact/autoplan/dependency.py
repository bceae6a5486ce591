"""A `Dependency` with one value for the whole process, as AutoPlan's has."""

from typing import Any

from codeact.tools import dependency

__all__ = ["Dependency"]


class Dependency(dependency.Dependency[Any]):
    """A holder whose `item` is None until it is set, and is then the same in every thread and task."""

    def __init__(self) -> None:
        super().__init__(None)

    def set(self, item: Any) -> None:
        self._default = item

    item = property(lambda self: self._default, set)
