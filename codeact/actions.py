"""What a call does, in the terms in which it is shown, exported and summed up.

Each built-in tool turns its arguments into one of these, so that no other module has to know its name or arguments.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Code:
    """A call that runs code."""

    runs_in: Literal["shell", "kernel", "browser"]
    language: str
    prompt: str
    """What stands before the code on a screen."""
    text: str
    options: Mapping[str, Any] = field(default_factory=dict)
    """The call's other arguments."""


@dataclass(frozen=True)
class FileAccess:
    """A call that reads or changes one file."""

    verb: str
    path: str
    place: str = ""
    """Which lines it concerns."""
    old: str = ""
    new: str = ""
    diff: str | None = None
    """The change as a unified diff, where `old` and `new` do not tell it."""
    replaces_file: bool = False
    result_is_diff: bool = False


@dataclass(frozen=True)
class Patch:
    """A call that changes several files with one patch."""

    text: str


@dataclass(frozen=True)
class Thought:
    """A call that only writes down reasoning."""

    text: str


@dataclass(frozen=True)
class Answer:
    """A call that ends the turn."""

    text: str


Action = Code | FileAccess | Patch | Thought | Answer
