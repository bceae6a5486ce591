"""What values are taken apart into."""

from __future__ import annotations

import importlib
import math
import sys
from typing import Any, NamedTuple

MAX_ITEMS = 1_000_000
"""How many items an iterator may give."""

PLAIN_TYPES = frozenset({str, int, float, bool, type(None)})
"""The types that JSON has as they are, and that hold no other value."""

_PACKAGES = {"PIL": "pillow"}


class CannotTravel(Exception):
    """The error for a value that cannot be sent or read. The message says why, and what to do instead."""


class MissingLibrary(CannotTravel):
    """The error for a value that needs a library which this end lacks."""

    def __init__(self, package: str) -> None:
        super().__init__(f"{package} is not installed")
        self.package = package


class Parcel(NamedTuple):
    """A value on its way. If the text is empty, it was long and lies at the end of the data."""

    text: str
    data: bytearray | memoryview | None = None


class Tagged:
    """A value that JSON lacks, taken apart. It can be sent on as it is, without the library that it belongs to.

    It is no dataclass, since those are taken for the user's records.
    """

    def __init__(self, tag: str, content: Any) -> None:
        self.tag = tag
        self.content = content


class Blob:
    """Binary data in a value's content: bytes or a function that writes to a file, and a `memoryview` once read."""

    def __init__(self, data: Any) -> None:
        self.data = data


def library(name: str) -> Any:
    """Import a module that a value needs."""
    try:
        return importlib.import_module(name)
    except ImportError:
        top = name.partition(".")[0]
        raise MissingLibrary(_PACKAGES.get(top, top)) from None


def is_a(value: Any, module: str, name: str) -> bool:
    """Tell whether the value is of a library's class, without importing the library."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and isinstance(value, kind)


def is_missing(value: Any) -> bool:
    """Tell whether this is pandas' `NA` or `NaT`."""
    pandas = sys.modules.get("pandas")
    return any(value is getattr(pandas, name, NotImplemented) for name in ("NA", "NaT"))


def stands_for_null(value: Any) -> bool:
    """Tell whether this is None or one of pandas' marks for a gap. There NaN marks a missing text, too."""
    return value is None or is_missing(value) or (isinstance(value, float) and math.isnan(value))
