"""Digs the cause of a failed request out of the exceptions and the JSON that wrap it."""

import ast
import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

_WRAPPERS = re.compile(
    r"^(?:(?:litellm\.)?\w+(?:Error|Exception\w*)(?:: | - | -?\s*)|Error code: \d+ - )+", re.IGNORECASE
)
_BYTES = re.compile(r"""\bb(['"])(?:(?!\1)[^\\]|\\.)*\1""")
_MARKUP = re.compile(r"<(style|script)\b.*?</\1>|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_MAX_CHARS = 400


def chain_of(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error and each one behind it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = getattr(error, "original_exception", None) or error.__cause__ or error.__context__


def cause_in(text: str) -> str:
    """Return what an error's text says, on one line and without a full stop at the end."""
    if literal := _BYTES.search(text):
        with contextlib.suppress(ValueError, SyntaxError):
            text = ast.literal_eval(literal[0]).decode(errors="replace")
    text = _WRAPPERS.sub("", text)
    if re.search("<html", text, re.IGNORECASE):
        text = _MARKUP.sub(" ", text)
    return " ".join((_message_in(text) or text).split())[:_MAX_CHARS].rstrip(".")


def _message_in(body: Any) -> str:
    """Return the message of a provider's error."""
    match body:
        case str() if body.lstrip().startswith(("{", "[")):
            with contextlib.suppress(ValueError, RecursionError):
                return _message_in(json.JSONDecoder().raw_decode(body.lstrip())[0])
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return _message_in(ast.literal_eval(body))
        case [first, *_]:
            return _message_in(first)
        case {"message": str(message)} | {"error": str(message)} | {"detail": str(message)}:
            return message
        case {"error": inner}:
            return _message_in(inner)
    return ""
