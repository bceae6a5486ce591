"""Calls as plain code: a fenced `bash` or `python` block, or Python inside `<execute>`."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import Any

from codeact.events import Call, Feedback, Observation, Reply
from codeact.llm.formats.base import Reader
from codeact.llm.formats.written import Found, WrittenFormat
from codeact.llm.prompt import Item, Prompt
from codeact.llm.quoting import CODE_SPAN, FLAGS, QUOTED_LINE, search_outside
from codeact.prompts import render
from codeact.tool_names import CELL, EDITOR, SHELL

_BASH = (SHELL, "command")
_PYTHON = (CELL, "code")
_LANGUAGES = dict.fromkeys(("bash", "sh", "shell"), _BASH) | dict.fromkeys(
    ("python", "python3", "py", "ipython"), _PYTHON
)
_OPENING = re.compile(
    rf"{QUOTED_LINE}|{CODE_SPAN}|(?P<wanted><execute>"
    r"|(?:^(?P<indent>[ \t]+))?(?<!`)(?P<fence>`{3,})[ \t]*(?P<language>[\w+-]*)[ \t]*\r?\n)",
    FLAGS,
)
# Whatever its fence says, a block is Python if it starts the interpreter as one would in a terminal, or with a call.
_STARTS_PYTHON = re.compile(
    r"\s*python3?[ \t]*\n(?=\s*\S)|(?=\s*+(?!(?:if|for|while|until|time)\()[A-Za-z_][\w.]*\((?!\s*\)))"
)
_NO_ACTION = re.compile(r"|[\s#].*|(import|from) [^;]*")  # The line is blank, indented, a comment or an import.
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*["'\\]?([A-Za-z_]\w*)""")
_FENCE_LINE = re.compile(r"^[ \t]*(?P<fence>`{3,})(?P<language>[\w+-]*)[ \t]*\r?$", re.MULTILINE)


class CodeFormat(WrittenFormat):
    """The call format for small models, in which a block of code in the reply is a call."""

    name = "code"
    result_marker = "Output:"
    empty_result = "[The code ran without an error, and printed nothing]"  # Told less, a small model runs it again.

    def instructions(self, prompt: Prompt) -> str:
        return prompt.code_instructions

    def encode(self, prompt: Prompt, reader: Reader) -> dict[str, Any]:
        """Leave our general advice out. A small model takes it for the task, and draws a plot when asked for a sum."""
        items = [item for item in prompt.items if not (isinstance(item, Feedback) and item.is_shipped_guidance)]
        can_edit = any(tool.name == EDITOR for tool in prompt.tools)
        return super().encode(dataclasses.replace(prompt, items=_explaining_definitions(items, can_edit)), reader)

    def find_calls(self, text: str) -> Iterator[Found]:
        position = 0
        while opening := search_outside(_OPENING, text, position):
            if opening["fence"]:
                closing = _closing_fence(text, opening)
            else:
                closing = re.compile("</execute>").search(text, opening.end())
            if closing:
                position = closing.end()
                code = text[opening.end() : closing.start()]
            else:
                position = len(text)
                code = text[opening.end() :].rstrip().removesuffix("```")
            if opening["indent"]:  # The block is part of a Markdown list.
                code = re.sub(f"(?m)^{opening['indent']}", "", code)
            target = _LANGUAGES.get(opening["language"].lower()) if opening["fence"] else _PYTHON
            if target:
                code = code.replace("\r\n", "\n").removesuffix("\n") if opening["fence"] else code.strip("\r\n")
                if start := _STARTS_PYTHON.match(code):
                    target = _PYTHON
                    code = code[start.end() :]
                tool, argument = target
                yield Found(tool, {argument: code}, opening.start(), position, closing is not None)

    def write_call(self, call: Call) -> str:
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        for language, (tool, argument) in (("bash", _BASH), ("python", _PYTHON)):
            if call.name == tool:
                return f"```{language}\n{arguments.get(argument, '')}\n```"
        return f"```python\n{call.name}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})\n```"

    def after_results(self, results: Sequence[Observation]) -> str:
        """Say what to do next. Given only an output, a small model writes its last reply again."""
        has_failed = any(result.is_error or result.exit_code for result in results)
        return f"\n\n{render('next_code', has_failed=has_failed)}"

    def heading(self, result: Observation) -> str:
        return self.result_marker


def _explaining_definitions(items: Sequence[Item], can_edit: bool) -> list[Item]:
    """Tell a cell that only defines things that it did nothing. A small model thinks that it has mended the file."""
    explained: list[Item] = []
    calls: dict[str, Call] = {}
    for item in items:
        if isinstance(item, Reply):
            calls = {call.id: call for call in item.calls}
        if isinstance(item, Observation) and not item.text and item.id in calls and _only_defines(calls[item.id]):
            explained.append(item.model_copy(update={"output": render("only_defined", can_edit=can_edit)}))
        else:
            explained.append(item)
    return explained


def _only_defines(call: Call) -> bool:
    if call.name != CELL or not isinstance(call.arguments, dict):
        return False
    lines = str(call.arguments.get("code")).split("\n")
    statements = [line for line in lines if not _NO_ACTION.fullmatch(line)]
    return bool(statements) and all(line.startswith(("def ", "async def ", "class ")) for line in statements)


def _closing_fence(text: str, opening: re.Match[str]) -> re.Match[str] | None:
    """Find the fence that ends a block. Code that writes Markdown has fences of its own, which must not end it."""
    depth = 0
    first_candidate = None
    for line in _FENCE_LINE.finditer(text, opening.end()):
        if len(line["fence"]) >= len(opening["fence"]):
            depth += 1 if line["language"] else -1
            if depth < 0:
                if not _ends_inside_a_string(text[opening.end() : line.start()]):
                    return line
                depth = 0
                first_candidate = first_candidate or line
    return first_candidate


def _ends_inside_a_string(code: str) -> bool:
    if code.count('"""') % 2 or code.count("'''") % 2:
        return True
    lines = {line.strip() for line in code.split("\n")}
    return any(word not in lines for word in _HERE_DOCUMENT.findall(code))
