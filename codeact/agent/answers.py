"""Checks a final answer for being of the type that the caller asked for."""

from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from codeact.errors import ConfigError, ModelError
from codeact.events import Feedback
from codeact.llm.json_reply import Unfit, read_json
from codeact.prompts import render

_MAX_REPAIRS = 3


class AnswerCheck:
    """Checks the answers of one turn. With no type, any text passes."""

    def __init__(self, output_type: Any) -> None:
        self._repairs = 0
        try:
            self._adapter = None if output_type in (None, str) else TypeAdapter[Any](output_type)
            self.schema = self._adapter.json_schema() if self._adapter else None
        except (PydanticUserError, TypeError):
            raise ConfigError(
                f"output_type {output_type!r} has no JSON form. Use a Pydantic model, a dataclass or a plain type."
            ) from None

    def restored(self, stored: Any) -> Any:
        """Return an earlier answer, which the log holds as plain JSON."""
        try:
            return stored if self._adapter is None else self._adapter.validate_python(stored)
        except ValidationError:
            raise ConfigError(
                "The conversation's answer does not fit output_type. Give a task that asks for it."
            ) from None

    def read(self, text: str) -> Any:
        """Return the answer, or the `Feedback` that asks for a better one. The user's validators may run."""
        if self._adapter is None:
            return text
        try:
            return read_json(text, self._adapter)
        except Unfit as problems:
            self._repairs += 1
            if self._repairs > _MAX_REPAIRS:
                raise ModelError(
                    f"After {_MAX_REPAIRS} repairs the answer still does not fit output_type ({problems})."
                ) from None
            return Feedback(reason="answer", text=render("bad_answer", problems=problems))
