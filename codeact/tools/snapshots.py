"""Copies a value that its owner may go on to change, as a generator may with what it has yielded."""

import collections
import copy
import dataclasses
from typing import Any

from pydantic import BaseModel

from codeact_worker.protocol.values.parts import PLAIN_TYPES
from codeact_worker.protocol.values.previews import library_type

# Other subclasses are left alone, since copying one, such as a list of an ORM, may have effects.
_MAPPINGS = (dict, collections.defaultdict, collections.OrderedDict, collections.Counter)
_SEQUENCES = (list, collections.deque)
_COPIED_WHOLE = ("np.ndarray", "pd.DataFrame", "pd.Series", "pl.DataFrame", "pl.Series")


def snapshot(value: Any) -> Any:
    """Return a deep copy of the data in a value. Unlike `deepcopy`, it shares the rest, such as a lock or a cursor."""
    return _copied(value, {})


def _copied(value: Any, copies: dict[int, Any]) -> Any:
    if type(value) in PLAIN_TYPES:
        return value
    if id(value) in copies:
        return copies[id(value)]
    if type(value) is tuple or (isinstance(value, tuple) and hasattr(value, "_make")):
        return getattr(value, "_make", tuple)(_copied(part, copies) for part in value)
    if not _can_change(value):
        return value
    made = copy.copy(value)
    copies[id(value)] = made
    if type(value) in _MAPPINGS or type(value) in _SEQUENCES:
        for key, part in value.items() if type(value) in _MAPPINGS else enumerate(value):
            made[key] = _copied(part, copies)
    elif isinstance(value, BaseModel):  # Assigning would run its validators, and mark the fields as set.
        for parts in (vars(made), made.model_extra or {}):
            parts.update({name: _copied(part, copies) for name, part in parts.items() if not name.startswith("_")})
    elif _is_record(value):
        for field in dataclasses.fields(value):
            part = getattr(value, field.name, None)
            if (copied := _copied(part, copies)) is not part:
                object.__setattr__(made, field.name, copied)  # It may be frozen.
    return made


def _can_change(value: Any) -> bool:
    if type(value) in (*_MAPPINGS, *_SEQUENCES, set, bytearray) or _is_record(value):
        return True
    is_drawn_in_memory = type(value).__module__ == "PIL.Image"  # A copy of an image file would lose its other frames.
    return is_drawn_in_memory or library_type(value) in _COPIED_WHOLE


def _is_record(value: Any) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))
