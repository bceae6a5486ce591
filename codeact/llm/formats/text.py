"""Calls as tags in the reply: `<function=NAME>`, `<parameter=KEY>VALUE</parameter>`, `</function>`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from codeact.events import Call, Observation
from codeact.llm.formats.written import Found, WrittenFormat
from codeact.llm.prompt import Prompt
from codeact.llm.quoting import CODE_SPAN, FLAGS, QUOTED_LINE, search_outside
from codeact.prompts import render

_FUNCTION = re.compile(rf"""{QUOTED_LINE}|{CODE_SPAN}|<function=["']?(?P<wanted>[\w.-]+)["']?\s*>""", FLAGS)
_PARAMETER = re.compile(r"""\s*<parameter=["']?([\w.-]+)["']?\s*>""")
# A closing tag counts only where the call goes on or ends after it, so that a value may hold one.
_END_OF_VALUE = re.compile(r"</parameter>(?=\s*(?:<parameter=|<function=|</function>|\Z))")
_LOOSE_END = re.compile(r"</parameter>|(?=\n?</function>|\n<parameter=|\n?<function=[^>]*>\s*<parameter=)")
_END_OF_CALL = re.compile(r"\s*</function>")
_PROSE_AFTER_A_FENCE = re.compile(r"\s*```[ \t]*\r?\n\s*(?!\[Result of )\S")


class TextFormat(WrittenFormat):
    """In this format the model writes its calls as `<function=NAME>` tags in the text of its reply."""

    name = "text"
    result_marker = "[Result of "

    def instructions(self, prompt: Prompt) -> str:
        return render("text_calls", instructions=prompt.instructions, tools=prompt.tools)

    def find_calls(self, text: str) -> Iterator[Found]:
        position = 0
        while function := search_outside(_FUNCTION, text, position):
            arguments: dict[str, Any] = {}
            position = function.end()
            while parameter := _PARAMETER.match(text, position):
                end = _end_of_value(text, parameter.end())
                arguments[parameter[1]] = _unpadded(text[parameter.end() : end.start() if end else None])
                position = end.end() if end else len(text)
            closing = _END_OF_CALL.match(text, position)
            if closing:
                position = closing.end()
            yield Found(function["wanted"], arguments, function.start(), position, closing is not None)

    def may_be_an_example(self, rest: str) -> bool:
        return bool(_PROSE_AFTER_A_FENCE.match(rest))

    def write_call(self, call: Call) -> str:
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        values = {key: value if isinstance(value, str) else json.dumps(value) for key, value in arguments.items()}
        parameters = "".join(f"<parameter={key}>{_padded(value)}</parameter>\n" for key, value in values.items())
        return f"<function={call.name}>\n{parameters}</function>"

    def heading(self, result: Observation) -> str:
        return f"{self.result_marker}{result.name}]"


def _end_of_value(text: str, start: int) -> re.Match[str] | None:
    """Find the end of a parameter's value. A forgotten closing tag must not make one value swallow the next."""
    end = _END_OF_VALUE.search(text, start)
    while end and text.count("<parameter ", start, end.start()) > text.count("</parameter>", start, end.start()):
        later = _END_OF_VALUE.search(text, end.end())  # The value is XML with such elements of its own.
        if not later:
            break
        end = later
    if end and "<parameter=" not in text[start : end.start()]:
        return end
    return _LOOSE_END.search(text, start) or end


def _unpadded(value: str) -> str:
    """Remove the line break at each end of a value that starts on a line of its own, since those are layout."""
    return value[1:].removesuffix("\n") if value.startswith("\n") else value


def _padded(value: str) -> str:
    return f"\n{value}\n" if value.startswith("\n") else value
