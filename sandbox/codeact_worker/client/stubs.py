"""What the generated module `codeact_tools` is built on. It runs in any Python of the sandbox."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from codeact_worker.client import classes
from codeact_worker.client.calls import call_tool
from codeact_worker.protocol.values.parts import Tagged

_MAX_SHOWN = 10
_functions: dict[str, Callable[..., Any]] = {}


def on_host(name: str, prints: bool, renamed: dict[str, str]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that makes an empty function call the host's tool `name`.

    `renamed` maps a parameter to the tool's own name for it, where that is not a valid Python name.
    """

    def decorate(declared: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(declared)
        others_name = next((key for key, each in signature.parameters.items() if each.kind is each.VAR_KEYWORD), "")

        @functools.wraps(declared)
        def function(*args: Any, **kwargs: Any) -> Any:
            try:
                given = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise TypeError(f"{declared.__name__}({', '.join(signature.parameters)}): {error}") from None
            others = given.pop(others_name, {})
            arguments = {renamed.get(key, key): value for key, value in given.items() if value is not ...}
            result = call_tool(name, {**arguments, **others})
            if prints:
                _show(result)
                return None
            return result

        return findable(function)

    return decorate


def findable(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let `find_tools` find the function."""
    _functions[function.__name__] = function
    return function


def _show(result: Any) -> None:
    text, images = result.content if isinstance(result, Tagged) else (result, [])
    print(text)
    if images and "ipykernel" not in sys.modules:
        print("[The result's images can be shown only from a cell]")
        return
    for media_type, data in images:
        display = sys.modules["IPython.display"]
        display.display(display.Image(data, format=media_type.partition("/")[2]), exclude=["text/plain"])


def forget_tools() -> None:
    """Empty the list that `find_tools` searches, before `codeact_tools` is imported again."""
    _functions.clear()


def find_tools(words: str = "") -> None:
    """Print the tools whose names and descriptions best match these words."""
    wanted = re.findall(r"[^\W_]+", words.lower())

    def score(name: str) -> int:
        text = (_functions[name].__doc__ or "").lower()
        points = 9 if name == words else 0
        for word in wanted:
            if word in name.lower():
                points += 3
            if word in text:
                points += 1
        return points

    found = sorted((name for name in _functions if score(name) or not wanted), key=score, reverse=True)
    shown = [_functions[name] for name in found[:_MAX_SHOWN]]
    lines = [_declaration(function) for function in shown]
    print("\n".join([*_classes_used_by(lines), *lines]) or f"No tool matches {words!r}. dir(codeact_tools) lists all.")
    if len(found) > len(shown):
        print(f"[{len(found) - len(shown)} more match. Add words to narrow it down.]")


def _declaration(function: Callable[..., Any]) -> str:
    if hasattr(function, "__wrapped__"):
        return "\n".join(inspect.getsource(function).rstrip().split("\n")[1:])  # Leave out the decorator.
    return f"def {function.__name__}{inspect.signature(function)}:\n    {inspect.getdoc(function)!r}"


def _classes_used_by(texts: list[str]) -> list[str]:
    found: dict[str, str] = {}
    unread = list(texts)
    while unread:
        for name in sorted(set(re.findall(r"\w+", unread.pop())).intersection(classes.declared).difference(found)):
            found[name] = _class_declaration(classes.declared[name])
            unread.append(found[name])
    return list(found.values())


def _class_declaration(kind: Any) -> str:
    if dataclasses.is_dataclass(kind):
        fields = ", ".join(f"{field.name}: {field.type}" for field in dataclasses.fields(kind))
        return f"class {getattr(kind, '__name__', '')}({fields})"
    return f"class {kind.__name__}(Enum): {'; '.join(f'{member.name} = {member.value!r}' for member in kind)}"
