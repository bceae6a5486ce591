"""Finds the JSON in a reply, which may stand in a fence or among prose."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

T = TypeVar("T")
FindProblem = Callable[[Any], str | None]

_FENCED = re.compile(r"```\w*\r?\n(.*?)```", re.DOTALL)
_OPENING = re.compile(r"[\[{]")
_INTRODUCED = re.compile(r'[^"\[{]*:\s*([\[{].*)', re.DOTALL)
_MAX_TRIES = 100


class Unfit(Exception):
    """A reply is not what was asked for. The message tells the model that wrote it what is wrong."""


def read_json(text: str, adapter: TypeAdapter[T], find_problem: FindProblem | None = None) -> T:
    """Return the first JSON value in the text that the adapter accepts, or raise `Unfit`.

    The whole text is tried first, then each fenced block, and then each object or list from the longest down.
    `find_problem` sees the accepted value as it was written, and may return a reason to refuse it after all.
    """
    text = text.strip()
    parts = [*_FENCED.findall(text), *sorted(_values(text), key=len, reverse=True)]
    return _first_that_fits(text, parts, adapter, find_problem)


def _first_that_fits(
    text: str, parts: list[str], adapter: TypeAdapter[T], find_problem: FindProblem | None = None
) -> T:
    failures = []
    for candidate in dict.fromkeys([text, *parts]):
        try:
            value = adapter.validate_json(candidate)
        except ValidationError as error:
            failures.append(error)
            continue
        if find_problem and (problem := find_problem(from_json(candidate))):
            raise Unfit(problem)
        return value
    with contextlib.suppress(ValidationError):
        return adapter.validate_python(text)  # It may be a date or a choice, written without its quotes.
    # The errors of a candidate that was at least valid JSON say the most.
    most_useful = min(failures, key=lambda each: each.errors()[0]["type"] == "json_invalid")
    raise Unfit(problems_of(most_useful.errors()))


def read_whole_json(text: str, adapter: TypeAdapter[T]) -> T:
    """Like `read_json`, where nobody reads the reply: a bracket in an apology must not pass for the answer.

    The value must be all of the text, its only fenced block, or all that follows an introduction with a colon.
    """
    text = text.strip()
    fenced = _FENCED.findall(text)
    introduced = _INTRODUCED.fullmatch(text)
    if len(fenced) == 1:
        text = fenced[0].strip()
    elif introduced:
        text = introduced[1]
    return _first_that_fits(text, [], adapter)


def problems_of(errors: list[Any]) -> str:
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'the value'}: {each['msg']}" for each in errors[:10])


def _values(text: str) -> Iterator[str]:
    """Yield the outermost objects and lists. What lies inside a broken one is not one of them."""
    decoder = json.JSONDecoder(strict=False)
    position = 0
    for _ in range(_MAX_TRIES):
        if not (opening := _OPENING.search(text, position)):
            return
        try:
            value, position = decoder.raw_decode(text, opening.start())
            yield json.dumps(value)
        except json.JSONDecodeError as error:
            position = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            return
