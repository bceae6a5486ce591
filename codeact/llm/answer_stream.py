"""Streams the answer of a model that gives it as the message of a `finish` call."""

import contextlib

from pydantic_core import from_json

from codeact.events import Delta, Listener, Reply
from codeact.llm.formats.base import tool_name
from codeact.llm.prompt import Prompt
from codeact.tool_names import FINISH

# Each parse reads all the arguments so far, so a long answer is parsed only when it has grown by this share.
_LEAST_GROWTH = 0.002


class AnswerStream:
    """Follows the calls of one reply, and emits the message of its first `finish` as `Delta`s."""

    def __init__(self, emit: Listener, prompt: Prompt) -> None:
        self._emit = emit
        self._is_on = prompt.purpose == "step" and any(tool.name == FINISH for tool in prompt.tools)
        self._is_in_finish = False
        self._arguments = ""
        self._parsed_chars = 0
        self._emitted = ""

    def feed(self, name: str, arguments: str) -> None:
        """Take a piece of a call. One without a name goes on from the piece before it."""
        if name:
            self._is_in_finish = tool_name(name) == FINISH
        if not (self._is_on and self._is_in_finish):
            return
        self._arguments += arguments
        if len(self._arguments) > self._parsed_chars * (1 + _LEAST_GROWTH):
            self._parsed_chars = len(self._arguments)
            with contextlib.suppress(ValueError):  # `complete` emits what cannot be read yet.
                self._emit_rest(from_json(self._arguments, allow_partial="trailing-strings"))

    def complete(self, reply: Reply) -> None:
        """Emit what has not been streamed, which is all of it if the call was written in the reply's text."""
        call = next((each for each in reply.calls if each.name == FINISH), None)
        if self._is_on and call is not None and reply.ending == "complete":
            self._emit_rest(call.arguments)

    def _emit_rest(self, arguments: object) -> None:
        message = arguments.get("message") if isinstance(arguments, dict) else None
        if isinstance(message, str) and message.startswith(self._emitted) and message != self._emitted:
            self._emit(Delta(text=message.removeprefix(self._emitted), is_answer=True))
            self._emitted = message
