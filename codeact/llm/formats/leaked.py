"""Finds the calls that a server has left in a reply's text, and tells them from calls that are only quoted."""

import re
from collections.abc import Collection
from typing import NamedTuple

from codeact.events import Call
from codeact.llm.formats.base import new_call_id
from codeact.llm.formats.dialects import MARKER, WRAPPERS, read_calls
from codeact.llm.quoting import FLAGS, QUOTATION, search_outside

_START = re.compile(rf"{QUOTATION}|(?P<wanted>(?P<marker>{MARKER})|^[ \t]*(?=[\[{{]|[\w.]+\())", FLAGS)
_LAST_BLOCK = re.compile(
    r"```(?P<language>json|xml|tool_code|tool_call|)[ \t]*\r?\n(?P<body>(?:(?!\n```).)*)\n```\s*\Z", FLAGS
)
_CALL_START = re.compile(r'[\s\[]*\{\s*"(name|arguments|parameters)"(?=.*"(arguments|parameters|name)"\s*:)', re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([\w-]+)"')
_MAX_TRIES = 200


class Leak(NamedTuple):
    """Something in a reply's text that is a call, or may be meant as one."""

    start: int
    calls: tuple[Call, ...] = ()
    """Empty if it cannot be read, or may be only a quotation."""
    is_doubtful: bool = False
    """Whether it may be only a quotation."""


def find_leak(text: str, tools: Collection[str]) -> Leak | None:
    """Return the first leak. Text with no marker of a call is one only if it names one of `tools`."""
    position = 0
    for _ in range(_MAX_TRIES):
        if not (start := search_outside(_START, text, position)):
            break
        is_marked = start["marker"] is not None
        calls, end = _calls_at(text, start.start(), None if is_marked else tools)
        is_announced = is_marked or (not calls and _looks_like_a_call(text, start.start(), tools))
        if leak := _judged(text, start.start(), end, calls, is_announced):
            return leak
        position = max(end, start.end() + 1)
    return _in_last_block(text, tools)


def _looks_like_a_call(text: str, start: int, tools: Collection[str]) -> bool:
    """Tell whether JSON that does not parse was meant as a call of one of the tools."""
    name = _NAME.search(text, start) if _CALL_START.match(text, start) else None
    return name is not None and name[1] in tools


def _judged(text: str, start: int, end: int, calls: tuple[Call, ...], is_marked: bool) -> Leak | None:
    before = text[:start]
    after = text[end:].strip()
    is_in_a_sentence = bool(re.search(r"[\w,] +[\"'(]?\Z", before[-20:]))
    if not calls:
        is_mention = is_in_a_sentence and not after.startswith(("{", "[", "<"))
        return Leak(start, is_doubtful=is_in_a_sentence) if is_marked and not is_mention else None
    if not before.strip():
        return Leak(start, calls)  # Whatever follows is the model's guess at the result.
    if is_in_a_sentence and after:
        return None
    if is_marked and not (after or is_in_a_sentence):
        return Leak(start, calls)
    return Leak(start, is_doubtful=True)


def _in_last_block(text: str, tools: Collection[str]) -> Leak | None:
    """A reply that is one fenced call and nothing else means it. After prose, such a block may be an example."""
    block = _LAST_BLOCK.search(text)
    if not block:
        return None
    calls, end = _calls_at(block["body"], 0, tools)
    if not calls or block["body"][end:].strip():
        return None
    if block["language"].startswith("tool_") or not text[: block.start()].strip():
        return Leak(block.start(), calls)
    return None if re.search(MARKER, block["body"]) else Leak(block.start(), is_doubtful=True)


def _calls_at(text: str, position: int, tools: Collection[str] | None) -> tuple[tuple[Call, ...], int]:
    """Return the calls that follow each other from here, and where they end."""
    calls: list[Call] = []
    while True:
        wrappers = WRAPPERS.match(text, position)
        position = wrappers.end() if wrappers else position
        found, end = read_calls(text, position)
        if not found or (tools is not None and any(name not in tools for name, _ in found)):
            break
        calls += [Call(id=new_call_id(), name=name, arguments=arguments) for name, arguments in found]
        position = end
    if calls and re.match(rf"{MARKER}|[\[{{]", text[position:]):  # Half of what was asked for must not run.
        return (), position
    return tuple(calls), position
