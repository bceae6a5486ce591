"""The built-in tools that take types or any values, and so cannot be generated from a schema."""

from __future__ import annotations

import json
import os
from typing import Any

from codeact_worker.client.bridge import ToolError
from codeact_worker.client.calls import call_tool
from codeact_worker.client.returns import Shape, shape_of
from codeact_worker.protocol.values.previews import PYTHON_TYPE


class PartlyAnswered(ToolError):
    """The error for a list of prompts of which some failed.

    `answers` has None in their places, and `errors` gives the reason for each by its position.
    """

    answers: list[Any]
    errors: dict[int, str]


def finish(value: Any = "", *, message: Any = "") -> None:
    """End your turn when this cell ends. The value is your answer: text for the user, or the type asked for."""
    print(call_tool("finish", {"message": message if isinstance(value, str) and not value else value}, os.path.abspath))


def ask_model(prompt: Any, returns: Any = str, model: str | None = None) -> Any:
    """Ask a model one question, with no tools and no history. A list of prompts runs concurrently and gives a list.

    returns: The answer's type, such as int, bool, Literal["a", "b"], list[str], a dataclass or a Pydantic model.
    model: One of the user's profiles.
    If some of a list fail, the ToolError has the rest as `.answers`, and the reasons by position as `.errors`.
    """
    shape = _shape(returns)
    if shape is not None and PYTHON_TYPE in json.dumps(shape.schema):
        raise TypeError("ask_model can return only what a model can write. Ask for lists and dicts, or use delegate.")
    if isinstance(prompt, str):
        return _built(shape, call_tool("ask_model", _arguments(shape, model, prompt=prompt)))
    prompts = [prompt] if isinstance(prompt, (bytes, dict)) or hasattr(prompt, "columns") else list(prompt)
    for index, each in enumerate(prompts):
        if not isinstance(each, str):
            raise TypeError(f"Nothing was asked: each prompt must be a str, but number {index} is {each!r:.100}.")
    return _answers(shape, **call_tool("ask_model", _arguments(shape, model, prompt=prompts)))


def delegate(task: str, returns: Any = str, model: str | None = None, variables: dict[str, Any] | None = None) -> Any:
    """Hand a task to a sub-agent with its own shell and kernel, and get its answer. Use threads to run several at once.

    returns: The answer's type: any that ask_model takes, or a DataFrame, an array or an image.
    model: One of the user's profiles.
    variables: Values for its kernel, by name.
    """
    shape = _shape(returns)
    arguments = _arguments(shape, model, task=task, variables=variables)
    return _built(shape, call_tool("delegate", arguments, os.path.abspath))


def _shape(returns: Any) -> Shape | None:
    return None if returns is str else shape_of(returns)


def _arguments(shape: Shape | None, model: str | None, **others: Any) -> dict[str, Any]:
    arguments = {**others, "returns": None if shape is None else shape.schema, "model": model}
    return {name: value for name, value in arguments.items() if value is not None}


def _built(shape: Shape | None, answer: Any) -> Any:
    try:
        return answer if shape is None else shape.build(answer)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ToolError(f"The answer {answer!r:.300} does not fit `returns`: {error}") from None


def _answers(shape: Shape | None, answers: list[Any], errors: dict[int, str]) -> list[Any]:
    for index, answer in enumerate(answers):
        try:
            answers[index] = None if index in errors else _built(shape, answer)
        except ToolError as error:
            answers[index] = None
            errors[index] = str(error)
    if not errors:
        return answers
    failure = PartlyAnswered(
        f"{len(errors):,} of {len(answers):,} prompts failed. Number {min(errors)}: {errors[min(errors)]}\n"
        "This error has the other answers as .answers, and all reasons as .errors. "
        "If you did not catch it, it is sys.last_value."
    )
    failure.answers = answers
    failure.errors = errors
    raise failure
