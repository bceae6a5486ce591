"""Checks a final answer for being of the type that the caller asked for."""

import contextlib
import copy
import dataclasses
import functools
import json
import logging
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from codeact.builtin.context import CheckedAnswer
from codeact.errors import ConfigError, ModelError, ToolError
from codeact.events import Feedback, Result
from codeact.llm.json_reply import Unfit, problems_of, read_json
from codeact.prompts import render
from codeact.text import as_json, as_text, is_shown_whole
from codeact.tools.arrivals import Arrivals
from codeact.tools.fitting import fitted
from codeact.tools.iterators import collected
from codeact.tools.misspellings import misspelling_in
from codeact.tools.nesting import replaced
from codeact.tools.paths import AnswersPathRules, SharedFolders, mentions_paths
from codeact.tools.returns import adapter_for
from codeact.tools.schema import Schema, WithEnumNames, adapter_of, python_schema
from codeact.tools.signatures import type_text
from codeact.tools.values import unpacked
from codeact_worker.protocol.values.parts import CannotTravel
from codeact_worker.protocol.values.previews import PYTHON_TYPE

_MAX_REPAIRS = 3
_PREVIEW_CHARS = 2000
_ANY_JSON = TypeAdapter[Any](Any)


class AnswerCheck:
    """Checks the answers of one turn. With no type, any text passes. Its methods may run the user's validators."""

    def __init__(self, output_type: Any = None) -> None:
        self.schema: Schema | None = None
        """What a written answer must fit. It is None if any text will do, or if only code can give the answer."""
        self.python_type: str | None = None
        """The type as a model would write it, unless any text will do."""
        self._adapter: TypeAdapter[Any] | None = None
        self._python_schema: Schema = {}
        self._repairs = 0
        if output_type not in (None, str):
            self._expect(output_type)

    @property
    def needs_code(self) -> bool:
        return self._adapter is not None and self.schema is None

    @property
    def _schemas(self) -> list[Schema]:
        """Return the schemas of an answer whose fields go by their names, and by their aliases."""
        return [self._python_schema] if self.schema is None else [self._python_schema, self.schema]

    def anew(self) -> "AnswerCheck":
        """Return the same check for another attempt, which has all its repairs left."""
        other = copy.copy(self)
        other._repairs = 0
        return other

    def restored(self, earlier: Result) -> Any:
        """Return an earlier answer, which the log holds as plain JSON."""
        if earlier.answer_preview is not None and earlier.answer is None:
            raise ConfigError("The conversation's answer has no JSON form, so it was not stored. Ask for it again.")
        try:
            return earlier.answer if self._adapter is None else self._adapter.validate_python(earlier.answer)
        except ValidationError:
            raise ConfigError(
                "The conversation's answer does not fit output_type. Give a task that asks for it."
            ) from None

    def read(self, text: str, folders: SharedFolders) -> Any:
        """Return the answer that the model wrote, or the `Feedback` that asks for a better one."""
        if self._adapter is None:
            return text
        try:
            if mentions_paths(self._python_schema):
                return self._fitted_and_validated(read_json(text, _ANY_JSON), folders)
            find_problem = functools.partial(misspelling_in, schemas=self._schemas)
            return _with_lists(read_json(text, self._adapter, find_problem))
        except (Unfit, CannotTravel) as problems:
            self._repairs += 1
            if self._repairs > _MAX_REPAIRS:
                cause = "the model did not call finish(value) in a cell" if self.needs_code else problems
                raise ModelError(
                    f"After {_MAX_REPAIRS} repairs the answer still does not fit output_type ({cause})."
                ) from None
            wanted = {"python_type": self.python_type} if self.needs_code else {"problems": problems}
            return Feedback(reason="answer", text=render("bad_answer", **wanted))

    def accept(self, value: Any, folders: SharedFolders) -> str | CheckedAnswer:
        """Return the answer for a value that code gave to `finish`, or raise `ToolError`. `read` may get text."""
        try:
            if self._adapter is None:
                return _as_text(unpacked(value, AnswersPathRules(folders)))
            if not isinstance(value, str):
                return CheckedAnswer(self._from_code(value, folders))
            with contextlib.suppress(ValidationError):
                if not mentions_paths(self._python_schema):
                    return CheckedAnswer(self._adapter.validate_python(value, strict=True))
            return value
        except CannotTravel as problem:
            raise ToolError(f"The turn goes on, since that cannot be the answer: {problem}.") from None
        except Unfit as problems:
            raise ToolError(f"The turn goes on. The answer must be {self.python_type}, but: {problems}.") from None

    def _expect(self, output_type: Any) -> None:
        if isinstance(output_type, dict | list | BaseModel) or dataclasses.is_dataclass(type(output_type)):
            raise ConfigError(
                "output_type must be a type, such as a Pydantic model's class or list[int], but it is an instance of "
                f"{type(output_type).__name__}."
            )
        try:
            self._adapter = adapter_of(output_type)
            self._python_schema = python_schema(self._adapter)
        except (PydanticUserError, TypeError):
            raise ConfigError(
                f"output_type {output_type!r} has no JSON form, and cannot come from the sandbox. "
                "Use a Pydantic model, a dataclass, a plain type, a frame, an array or an image."
            ) from None
        self.python_type = type_text(self._python_schema)
        with contextlib.suppress(PydanticUserError):
            self.schema = self._adapter.json_schema(schema_generator=WithEnumNames)

    def _from_code(self, value: Any, folders: SharedFolders) -> Any:
        return self._fitted_and_validated(unpacked(value, AnswersPathRules(folders)), folders)

    def _fitted_and_validated(self, value: Any, folders: SharedFolders) -> Any:
        assert self._adapter is not None
        arrivals = Arrivals()
        ready = fitted(value, self._adapter, self._schemas, AnswersPathRules(folders), arrivals)
        answer = self._validated(ready)
        arrivals.check(ready, answer)
        for warning in arrivals.warnings:
            logging.getLogger("codeact").warning("%s", warning)
        return answer

    def _validated(self, value: Any) -> Any:
        assert self._adapter is not None
        try:
            return _with_lists(self._adapter.validate_python(value, by_alias=True, by_name=True))
        except ValidationError as error:
            with contextlib.suppress(ValueError):  # A strict model takes a date as text, but only from JSON.
                return _with_lists(self._adapter.validate_json(to_json(value)))
            raise Unfit(problems_of(error.errors())) from None


class SubAgentsCheck(AnswerCheck):
    """Checks a sub-agent's answer against a schema from its parent's code. Values stay packed, to go back there."""

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self._adapter = adapter_for(schema)
        self.python_type = type_text(schema)
        self.schema = None if PYTHON_TYPE in as_json(schema) else schema

    def _from_code(self, value: Any, folders: SharedFolders) -> Any:
        return self._validated(value)


def preview_of(answer: Any) -> str | None:
    """Return what the log keeps in the place of an answer that has no JSON form, or None if it has one."""
    try:
        to_json(answer)
    except ValueError:
        return as_text(answer, _PREVIEW_CHARS)
    return None


def _with_lists(answer: Any) -> Any:
    """Pydantic makes an iterator of an `Iterable`, which is checked only as it is read and can be read once."""
    try:
        return collected(answer)
    except ValidationError as error:
        raise Unfit(problems_of(error.errors())) from None


def _as_text(value: Any) -> str:
    def check(part: Any) -> Any:
        if not is_shown_whole(part):
            raise CannotTravel("the user reads text, and this is too large or is no text. Save it, and name the file")
        return part

    replaced(value, check)
    with contextlib.suppress(TypeError, ValueError):
        return str.__str__(value) if isinstance(value, str) else json.dumps(value)
    return as_text(value)
