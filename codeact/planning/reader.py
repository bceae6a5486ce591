"""Reads a plan while it is being written. It looks at each character once."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

_STEPS_BEGIN = re.compile(r'"steps"\s*:\s*\[$')
_MAX_HEAD_CHARS = 20_000  # Past this the fields before the steps are no longer parsed for each piece.


class PlanReader:
    """An incremental parser that finds the steps in a plan's JSON.

    It only lets steps start early. The whole reply is parsed again at its end, and that result is the one that counts.
    """

    def __init__(self) -> None:
        self.head: dict[str, Any] = {}
        """The fields before the steps, as far as they have come."""
        self._chars: list[str] = []
        self._depth = 0
        self._in_string = False
        self._is_escaped = False
        self._in_steps = False
        self._is_reasoning = False
        self._has_ended = False

    def feed(self, piece: str) -> Iterator[Any]:
        """Yield each step that this piece completes."""
        for char in piece:
            if self._has_ended:
                return
            self._chars.append(char)
            if self._depth == 0:
                self._seek_plan(char)
            elif self._in_string:
                self._in_string = self._is_escaped or char != '"'
                self._is_escaped = char == "\\" and not self._is_escaped
            elif self._in_steps and self._depth == 2 and char not in "{], \t\r\n":
                self._has_ended = True  # This item is not a step, so those after it would be misnumbered.
            elif char == '"':
                self._in_string = True
            elif char in "{[":
                self._open(char)
            elif char in "}]":
                yield from self._close()
        if self._depth and not self._in_steps and len(self._chars) < _MAX_HEAD_CHARS:
            self._read_head()

    def _seek_plan(self, char: str) -> None:
        """Look for the plan's opening brace. Skip the model's reasoning, since a draft in there must not run."""
        if char == ">":
            tail = "".join(self._chars[-8:])
            if tail.endswith(("<think>", "</think>")):
                self._is_reasoning = tail.endswith("<think>")
        elif char == "{" and not self._is_reasoning:
            self._chars = [char]
            self._depth = 1

    def _open(self, char: str) -> None:
        self._depth += 1
        if self._depth == 2 and _STEPS_BEGIN.search("".join(self._chars[-100:])):
            self._read_head()
            self._in_steps = True
        elif self._depth == 3 and self._in_steps:
            self._chars = [char]

    def _close(self) -> Iterator[Any]:
        self._depth -= 1
        if self._in_steps and self._depth == 2:
            try:
                yield json.loads("".join(self._chars), strict=False)
            except (ValueError, RecursionError):
                self._has_ended = True
        if self._in_steps and self._depth == 1:
            self._has_ended = True

    def _read_head(self) -> None:
        with contextlib.suppress(ValueError):
            self.head = from_json("".join(self._chars), allow_partial="trailing-strings")
