"""A step's use of an earlier step's result: `{"step_index_zero_indexed": 0, "field": "a.b"}`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from codeact.errors import ToolError

INDEX = "step_index_zero_indexed"
SCHEMA = {
    "type": "object",
    "properties": {INDEX: {"type": "integer"}, "field": {"type": "string"}},
    "required": [INDEX],
    "additionalProperties": False,
}
_MAX_DEPTH = 64

Keys = tuple[str | int, ...]


class Reference(NamedTuple):
    """An argument that stands for the result of an earlier step, or for a field of that result."""

    step: int
    field: tuple[str, ...]
    place: Keys
    """The keys that lead to the reference in the step's arguments."""

    def pick(self, result: Any) -> Any:
        for key in self.field:
            try:
                result = _part(result, key)
            except (LookupError, AttributeError, ValueError):
                raise ToolError(f"The result of step {self.step} has no field {'.'.join(self.field)}.") from None
        return result


def replaced(value: Any, replacement: Callable[[Reference], Any], place: Keys = ()) -> Any:
    """Return a copy of the value in which each reference is replaced by what `replacement` returns for it."""
    if len(place) > _MAX_DEPTH:
        raise ToolError(f"{place[0]} nests deeper than {_MAX_DEPTH}.")
    if isinstance(value, list):
        return [replaced(each, replacement, (*place, index)) for index, each in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if INDEX not in value or not place:
        return {key: replaced(each, replacement, (*place, key)) for key, each in value.items()}
    step = value[INDEX]
    field = str(value.get("field") or "")
    if not str(step).removeprefix("-").isdecimal():
        raise ToolError(f"{INDEX} must be a whole number, not {step!r}.")
    return replacement(Reference(int(step), tuple(filter(None, field.split("."))), place))


def references_in(arguments: dict[str, Any]) -> list[Reference]:
    found: list[Reference] = []
    replaced(arguments, found.append)
    return found


def _part(value: Any, key: str) -> Any:
    if isinstance(value, Mapping):
        return value[key] if key in value else value[int(key)]
    if isinstance(value, Sequence) and key.lstrip("-").isdecimal():
        return value[int(key)]
    # The model chose the key, so it must reach neither private attributes nor methods of the host's objects.
    if key.startswith("_"):
        raise AttributeError(key)
    part = getattr(value, key)
    if callable(part):
        raise AttributeError(key)
    return part
