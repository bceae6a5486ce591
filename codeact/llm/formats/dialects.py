"""The forms in which families of open models write a call."""

# ruff: noqa: RUF001 - DeepSeek's tokens have the wide bar.

import ast
import itertools
import json
import re
from collections.abc import Callable
from typing import Any

from codeact.llm.formats.base import arguments_of, tool_name
from codeact.llm.formats.text import TextFormat

Calls = list[tuple[str, dict[str, Any] | str]]
"""The name and the arguments of each call."""

_DSML = r"[｜‖|]+DSML[｜‖|]+"
_PREFIX = rf"(?:\w+:|{_DSML})?"
_ELEMENT = rf"{_PREFIX}(?:tool_calls?|function_calls?|TOOLCALL)"
_OPENING = (
    rf"<{_ELEMENT}>|<\|(?:tool_call|tool_call_start|tool_calls_section_begin|tool_call_begin|python_tag|python_start"
    r"|START_ACTION)\|>|<\|tool_call>|<start_function_call>|<｜tool▁calls?▁begin｜>|\[TOOL_CALLS\]|\bfunctools(?=\[\s*\{)"
)
_CLOSING = (
    rf"</{_ELEMENT}>|<\|(?:/tool_call|tool_call_end|tool_calls_section_end|python_end|eom_id|END_ACTION|call)\|>"
    r"|<tool_call\|>|<end_function_call>|<｜tool▁calls?▁end｜>|</function>|\n```(?=\s*<｜)"
)
_HARMONY = r"(?:<\|start\|>)?(?:assistant)?(?:<\|channel\|>\w+|commentary|(?<=assistant)) ?to="

MARKER = rf"{_OPENING}|<function=|<{_PREFIX}invoke name=|{_HARMONY}|<\|open\|>call |^call:(?=[\w.-]+\{{)"
"""A pattern for what announces a call."""
WRAPPERS = re.compile(rf"(?:{_CLOSING}|{_OPENING}|[\s;,])+")
"""What stands round and between calls."""

_NAME = r"(?P<name>[\w.:-]+?)"
# The first three are the forms of Llama, gpt-oss and DeepSeek V3. Mistral, DeepSeek V3.1 and Kimi share the last.
_NAME_BEFORE_JSON = [
    re.compile(rf"{pattern}\s*(?=\{{)")
    for pattern in (
        rf"<function={_NAME}>",
        rf"{_HARMONY}{_NAME}(?:\s|<\|\w+\|>|commentary|json)*",
        rf"function<｜tool▁sep｜>{_NAME}\s*```json",
        rf"{_NAME}\s*(?:\[ARGS\]|<｜tool▁sep｜>|<\|tool_call_argument_begin\|>)?",
    )
]
_INVOKE = re.compile(rf'<{_PREFIX}invoke name="(?P<name>[^"]+)"\s*>(?P<body>.*?)</{_PREFIX}invoke>', re.DOTALL)
_INVOKE_ARGUMENT = re.compile(rf'<{_PREFIX}parameter name="([^"]+)"[^>]*>(.*?)</{_PREFIX}parameter>', re.DOTALL)
_GLM = re.compile(r"(?P<name>[\w.-]+)\s*(?P<body>(?:<arg_key>.*?</arg_value>\s*)?)(?=</tool_call>)", re.DOTALL)
_GLM_ARGUMENT = re.compile(r"<arg_key>(.*?)</arg_key>\s*<arg_value>(.*?)</arg_value>", re.DOTALL)
_GEMMA = re.compile(r"call:(?P<name>[\w.-]+)(?P<body>\{.*?\})(?=<tool_call\|>|<end_function_call>|\s*\Z)", re.DOTALL)
_GEMMA_TOKEN = re.compile(r'(<\|"\|>|<escape>)(?P<text>.*?)\1|(?P<key>\w+)(?=:)', re.DOTALL)
_PYTHON_START = re.compile(r"\[?\s*(?:[\w.]+\(|\{)")
_PYTHON_END = re.compile(r"[)}]\s*\]?(?=\s*(?:<[|/]|\Z)|[ \t]*\n)")
_MAX_PYTHON_ENDS = 200


def read_calls(text: str, start: int) -> tuple[Calls, int]:
    """Return the call, or the list of calls, that begins exactly here, and where it ends."""
    readers: tuple[Callable[[str, int], tuple[Calls, int]], ...] = (
        _read_gemma,
        _read_json,
        _read_named_json,
        _read_tags,
        _read_python,
    )
    for read in readers:
        try:
            calls, end = read(text, start)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if calls:
            return [(tool_name(name), arguments) for name, arguments in calls], end
    return [], start


def _read_json(text: str, start: int) -> tuple[Calls, int]:
    value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"]
    calls = value if isinstance(value, list) else [value]
    return [_call_from_json(each) for each in calls], end


def _call_from_json(call: Any) -> tuple[str, dict[str, Any] | str]:
    match call:
        case {"function": dict(inner)}:
            return _call_from_json(inner)
        case {"name": str(name)} | {"tool_name": str(name)} | {"tool": str(name)} | {"function": str(name)}:
            given = [call[key] for key in ("arguments", "parameters", "args", "input") if key in call]
            if given or len(call) == 1:
                arguments = given[0] if given else {}
                return name, arguments_of(arguments if isinstance(arguments, str) else json.dumps(arguments))
    raise ValueError("The value is no call.")


def _read_named_json(text: str, start: int) -> tuple[Calls, int]:
    for pattern in _NAME_BEFORE_JSON:
        if heading := pattern.match(text, start):
            _, end = json.JSONDecoder(strict=False).raw_decode(text, heading.end())
            return [(heading["name"], arguments_of(text[heading.end() : end]))], end
    return [], start


def _read_tags(text: str, start: int) -> tuple[Calls, int]:
    if text.startswith("<function=", start):
        found = next(TextFormat().find_calls(text[start:]), None)
        if found and found.start == 0 and (found.arguments or found.is_closed):
            return [(found.name, found.arguments)], start + found.end
    for pattern, argument in ((_INVOKE, _INVOKE_ARGUMENT), (_GLM, _GLM_ARGUMENT)):
        if (call := pattern.match(text, start)) and not argument.sub("", call["body"]).strip():
            return [(call["name"], dict(argument.findall(call["body"])))], call.end()
    return [], start


def _read_gemma(text: str, start: int) -> tuple[Calls, int]:
    if not (call := _GEMMA.match(text, start)):
        return [], start
    body = _GEMMA_TOKEN.sub(lambda token: json.dumps(token["key"] or token["text"]), call["body"])
    return [(call["name"], arguments_of(body))], call.end()


def _read_python(text: str, start: int) -> tuple[Calls, int]:
    """Read calls in Python's syntax. Only parsing tells which closing bracket ends them, so each is tried in turn."""
    if not _PYTHON_START.match(text, start):
        return [], start
    for end in itertools.islice(_PYTHON_END.finditer(text, start), _MAX_PYTHON_ENDS):
        try:
            tree = ast.parse(text[start : end.end()].strip(), mode="eval").body
        except SyntaxError:
            continue
        nodes = tree.elts if isinstance(tree, ast.List) else [tree]
        return [_call_from_ast(each) for each in nodes], end.end()
    return [], start


def _call_from_ast(node: ast.expr) -> tuple[str, dict[str, Any] | str]:
    match node:
        case ast.Dict():  # This is JSON with Python's quotes or its `True`.
            return _call_from_json(ast.literal_eval(node))
        case ast.Call(func=ast.Name(id="print"), args=[inner]):
            return _call_from_ast(inner)
        case ast.Call(args=[]):
            arguments = {each.arg: ast.literal_eval(each.value) for each in node.keywords}
            return ast.unparse(node.func), arguments_of(json.dumps(arguments))
    raise ValueError("The expression is no call with named arguments.")
