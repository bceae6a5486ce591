"""Finds the JSON in a reply, which may stand in a fence or among prose."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")

_FENCED = re.compile(r"```\w*\r?\n(.*?)```", re.DOTALL)
_OPENING = re.compile(r"[\[{]")
_MAX_TRIES = 100


class Unfit(Exception):
    """The message says what is wrong with the reply, for the model that wrote it."""


def read_json(text: str, adapter: TypeAdapter[T]) -> T:
    text = text.strip()
    failures = []
    for candidate in dict.fromkeys([text, *_FENCED.findall(text), *sorted(_values(text), key=len, reverse=True)]):
        try:
            return adapter.validate_json(candidate)
        except ValidationError as error:
            failures.append(error)
    with contextlib.suppress(ValidationError):
        return adapter.validate_python(text)  # A date or a choice, written without its quotes.
    raise Unfit(problems_of(min(failures, key=lambda each: each.errors()[0]["type"] == "json_invalid").errors()))


def problems_of(errors: list[Any]) -> str:
    return "; ".join(f"{'.'.join(map(str, each['loc'])) or 'the value'}: {each['msg']}" for each in errors[:10])


def _values(text: str) -> Iterator[str]:
    """The outermost objects and lists. What lies inside a broken one is not one of them."""
    decoder, position = json.JSONDecoder(strict=False), 0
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
