"""What a call does, in the terms in which it is shown, exported and summed up.

Each built-in tool turns its arguments into one of these, so that no other module has to know its name or arguments.
"""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from codeact_worker.protocol.shell import CONTROL_KEY, KEY_NAMES

Place = Literal["shell", "kernel", "browser"]

_VERBS = {"view": "Read", "create": "Write", "undo_edit": "Undo the last edit of"}


@dataclass(frozen=True)
class Code:
    """A call that runs code."""

    runs_in: Place
    language: str
    prompt: str
    """What stands before the code on a screen."""
    text: str
    options: Mapping[str, Any] = field(default_factory=dict)
    """The call's other arguments."""

    @property
    def in_words(self) -> str:
        """Return what a call of the shell does if it runs no command, such as `Waiting`, and else nothing."""
        if self.runs_in != "shell":
            return ""
        text = self.text.strip()
        if not text:
            return "Restart the shell" if self.options.get("reset") else "Waiting"
        if control := CONTROL_KEY.fullmatch(text):
            return f"Pressed Ctrl-{control[1].upper()}"
        if text in KEY_NAMES:
            return f"Pressed {text.capitalize()}"
        return f"Typed: {text}" if self.options.get("is_input") else ""


def code_reader(runs_in: Place, language: str, prompt: str, argument: str) -> Callable[[Mapping[str, Any]], Code]:
    """Return a function that makes a `Code` from a call's arguments, of which the named one holds the code."""

    def read(arguments: Mapping[str, Any]) -> Code:
        options = {name: value for name, value in arguments.items() if name != argument}
        return Code(runs_in, language, prompt, str(arguments.get(argument, "")), options)

    return read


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
    after_line: int | None = None
    """The line after which `new` is inserted."""

    @property
    def verb_in_words(self) -> str:
        return _VERBS.get(self.verb, "Edit")

    @property
    def in_words(self) -> str:
        """Return a heading such as `Edit app.py`."""
        return f"{self.verb_in_words} {self.path} {self.place}".rstrip()

    @property
    def only_reads(self) -> bool:
        return self.verb == "view"

    def applied_to(self, text: str) -> str | None:
        """Return a file as the edit would leave it, or None if only the editor can tell where that belongs."""
        if self.replaces_file:
            return self.new
        lines = io.StringIO(text).readlines()
        if self.after_line is not None and 0 <= self.after_line <= len(lines):
            above = "".join(lines[: self.after_line])
            return "".join([_ended(above), _ended(self.new), *lines[self.after_line :]])
        return text.replace(self.old, self.new) if self.old and text.count(self.old) == 1 else None


def _ended(lines: str) -> str:
    return lines if lines.endswith("\n") or not lines else f"{lines}\n"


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
