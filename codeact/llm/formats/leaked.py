"""Finds the calls that a server has left in a reply's text, and tells them from calls that are only quoted."""

import re
from collections.abc import Collection
from typing import NamedTuple

from codeact.events import Call
from codeact.llm.formats.base import new_call_id
from codeact.llm.formats.dialects import MARKER, WRAPPERS, read_calls
from codeact.llm.quoting import CODE_SPAN, FENCE, FLAGS, QUOTED_LINE, search_outside

_QUOTATION = rf"{FENCE}|{CODE_SPAN}|{QUOTED_LINE}"
_START = re.compile(rf"{_QUOTATION}|(?P<wanted>(?P<marker>{MARKER})|^[ \t]*(?=[\[{{]|[\w.]+[({{]))", FLAGS)
# Other agents' prompts teach these forms, which we do not read: a tool's name as a tag, ReAct's, and a bare patch.
_FOREIGN = re.compile(
    rf"{_QUOTATION}|^(?P<wanted>(?:<|Action: *)(?P<tool>\w+)\b|\*\*\* Begin Patch)",
    FLAGS,
)
_LAST_BLOCK = re.compile(
    r"```(?P<language>json|xml|tool_code|tool_call|)[ \t]*\r?\n(?P<body>(?:(?!\n```).)*)\n```\s*\Z", FLAGS
)
_CALL_START = re.compile(r'[\s\[]*\{\s*"(name|arguments|parameters)"(?=.*"(arguments|parameters|name)"\s*:)', re.DOTALL)
_NAME = re.compile(r'"name"\s*:\s*"([\w-]+)"')
_PYTHON_BLOCK = re.compile(r"^```python[^`]*", re.MULTILINE)
_CALLED_NAME = re.compile(r"^(\w+)\(", re.MULTILINE)
_TOOL_NAME = re.compile(r"[a-z][a-z0-9_]*")
_MAX_UNMARKED_TRIES = 200  # Each line of a long text of data could be one, and each try may read far.


class Leak(NamedTuple):
    """A leak is a part of a reply's text that is a call, or may be meant as one."""

    start: int
    calls: tuple[Call, ...] = ()
    """This is empty if the leak cannot be read, or may be only a quotation."""
    is_doubtful: bool = False
    """Whether it may be only a quotation."""


def find_leak(text: str, tools: Collection[str]) -> Leak | None:
    """Return the first leak. Text with no marker of a call is one only if it names one of `tools`."""
    position = 0
    unmarked_tries = 0
    while start := search_outside(_START, text, position):
        is_marked = start["marker"] is not None
        if not is_marked:
            unmarked_tries += 1
        if unmarked_tries > _MAX_UNMARKED_TRIES and not is_marked:
            position = start.end() + 1
            continue
        calls, end = _calls_at(text, start.start(), None if is_marked else tools)
        is_announced = is_marked or (not calls and _looks_like_a_call(text, start.start(), tools))
        if leak := _classify(text, start.start(), end, calls, is_announced):
            return leak
        position = max(end, start.end() + 1)
    for found in _FOREIGN.finditer(text):
        if found["wanted"] and (found["tool"] is None or found["tool"] in tools):
            return Leak(found.start(), is_doubtful=True)
    for block in _PYTHON_BLOCK.finditer(text):
        if any(name in tools for name in _CALLED_NAME.findall(block[0])):
            return Leak(block.start(), is_doubtful=True)
    if _is_only_a_call(text, tools):
        return Leak(0, is_doubtful=True)
    return _leak_in_last_block(text, tools)


def _is_only_a_call(text: str, tools: Collection[str]) -> bool:
    """Tell whether the whole text is a call, though it is broken or names a tool that the model made up."""
    calls, end = _calls_at(text, 0, None)
    if not calls:
        return bool(re.match(MARKER, text.lstrip())) or _looks_like_a_call(text, 0, tools)
    is_json_call = _CALL_START.match(text) and not text[end:].strip()
    return bool(is_json_call) and all(_TOOL_NAME.fullmatch(call.name) for call in calls)


def _looks_like_a_call(text: str, start: int, tools: Collection[str]) -> bool:
    """Tell whether JSON that does not parse was meant as a call of one of the tools."""
    name = _NAME.search(text, start) if _CALL_START.match(text, start) else None
    return name is not None and name[1] in tools


def _classify(text: str, start: int, end: int, calls: tuple[Call, ...], is_marked: bool) -> Leak | None:
    """Decide from the text around a possible call whether it is a leak, a doubtful leak, or only a mention."""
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
    is_indented = before.endswith(("    ", "\t"))  # That makes it a block of code in Markdown.
    if is_marked and not (after or is_in_a_sentence or is_indented):
        return Leak(start, calls)
    return Leak(start, is_doubtful=True)


def _leak_in_last_block(text: str, tools: Collection[str]) -> Leak | None:
    """Return the leak in a fenced block that ends the reply, if there is one.

    A reply that is one fenced call and nothing else is meant as a call. After prose, such a block may be an example.
    """
    block = _LAST_BLOCK.search(text)
    if not block:
        return None
    calls, end = _calls_at(block["body"], 0, tools)
    is_meant = block["language"].startswith("tool_") or not text[: block.start()].strip()
    if not calls or block["body"][end:].strip():
        return Leak(block.start(), is_doubtful=True) if is_meant and _is_only_a_call(block["body"], tools) else None
    if is_meant:
        return Leak(block.start(), calls)
    return None if re.search(MARKER, block["body"]) else Leak(block.start(), is_doubtful=True)


def _calls_at(text: str, position: int, tools: Collection[str] | None) -> tuple[tuple[Call, ...], int]:
    """Return the calls that follow each other from here, and where they end."""
    calls: list[Call] = []
    while True:
        wrappers = WRAPPERS.match(text, position)
        if wrappers:
            position = wrappers.end()
        found, end = read_calls(text, position)
        if not found or (tools is not None and any(name not in tools for name, _ in found)):
            break
        calls += [Call(id=new_call_id(), name=name, arguments=arguments) for name, arguments in found]
        position = end
    if calls and re.match(rf"{MARKER}|[\[{{]", text[position:]):  # Half of what was asked for must not run.
        return (), position
    return tuple(calls), position
