"""What the generated module `codeact_tools` is built on. It runs in any Python of the sandbox."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import keyword
import re
from collections.abc import Callable, Iterator
from typing import Any

from codeact_worker.client import bridge
from codeact_worker.protocol import values

_MAX_SHOWN = 10
_classes: dict[str, type] = {}
_functions: dict[str, Callable[..., Any]] = {}


class Record:
    """A tool's result or argument. Read a field as `record.name` or `record["name"]`; `dict(record)` has them all."""

    def __init_subclass__(cls) -> None:
        _classes[cls.__name__] = cls

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        return iter(vars(self).items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self)})"


record = dataclasses.dataclass(eq=False, repr=False)


def on_host(name: str, prints: bool, renamed: dict[str, str]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return a decorator that makes an empty function call the host's tool `name`.

    `renamed` maps a parameter to the tool's own name for it, where that is not a valid Python name.
    """

    def decorate(declared: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(declared)

        @functools.wraps(declared)
        def function(*args: Any, **kwargs: Any) -> Any:
            try:
                given = signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise TypeError(f"{declared.__name__}({', '.join(signature.parameters)}): {error}") from None
            arguments = {renamed.get(key, key): value for key, value in given.items() if value is not ...}
            text = bridge.call("tool", name=name, arguments=values.dumps(arguments, _simplify))
            result = values.loads(text, _make_record)
            if prints:
                print(result)
                return None
            return result

        _functions[declared.__name__] = function
        return function

    return decorate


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
    return "\n".join(inspect.getsource(function).rstrip().split("\n")[1:])  # Leave out the decorator.


def _classes_used_by(texts: list[str]) -> list[str]:
    found: dict[str, str] = {}
    unread = list(texts)
    while unread:
        for name in sorted(set(re.findall(r"\w+", unread.pop())).intersection(_classes).difference(found)):
            fields = ", ".join(f"{field.name}: {field.type}" for field in dataclasses.fields(_classes[name]))
            found[name] = f"class {name}({fields})"
            unread.append(fields)
    return list(found.values())


def _make_record(name: str, fields: dict[str, Any]) -> Any:
    name = re.sub(r"\W", "_", name)
    if name not in _classes:  # The tool did not declare it.
        dataclasses.make_dataclass(
            name, [key for key in fields if _is_name(key)], bases=(Record,), eq=False, repr=False
        )
    instance: Any = object.__new__(_classes[name])
    vars(instance).update(fields)
    return instance


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _simplify(value: Any) -> Any:
    if isinstance(value, (Iterator, range, type({}.keys()), type({}.values()))):
        return list(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent to a tool. Convert it to lists, dicts, text or numbers.")
