"""Separates the thinking that a server has left in a reply's text from what the model says."""

import re
from collections.abc import Callable

from codeact.llm.quoting import CODE_SPAN, FENCE, FLAGS, search_outside

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
_ANY_TAG = "|".join(re.escape(tag) for pair in _TAGS.items() for tag in pair if tag != "<|end|>")
# A tag is data where it stands in code, in a string or in a call's argument, and a word where it stands in a sentence.
_DATA = (
    FENCE,
    CODE_SPAN,
    r'(?<!\\)"(?:[^"\\\n]|\\.)*"',
    r"<(?P<element>parameter|arg_value|execute|merged)\b[^>]*>.*?</(?P=element)>",
    rf"(?<=\w )(?:{_ANY_TAG})(?:[.,:;]| [a-z(]|\s*\Z)",
    rf"(?<=['‘“(*_/|])(?:{_ANY_TAG})(?=['’”)*_/|,])|(?<=\| )(?:{_ANY_TAG})|(?:{_ANY_TAG})(?=[),]| \|)",  # noqa: RUF001
)
_TAG = re.compile(rf"{'|'.join(_DATA)}|(?P<wanted>{_ANY_TAG})", FLAGS)
_AROUND_THE_ANSWER = re.compile(r"\A(?:<\|start\|>assistant)?<\|channel\|>final<\|message\|>|<\|return\|>\Z")


def separated(text: str, is_set_apart: bool = False) -> tuple[str, str]:
    """Return the thinking and the rest.

    Thinking that is never closed runs to the end. A closing tag alone ends thinking that began with the reply,
    because many chat templates write the opening tag themselves. Where the server has set thinking apart already,
    only a tag that begins a line counts.
    """
    if not re.search(_ANY_TAG, text):
        return "", _AROUND_THE_ANSWER.sub("", text)
    thoughts: list[str] = []
    said: list[str] = []
    position = 0
    while tag := search_outside(_TAG, text, position):
        said.append(text[position : tag.start()])
        position = tag.end()
        if is_set_apart and tag.start() and text[tag.start() - 1] != "\n":
            said.append(tag[0])
        elif closing := _TAGS.get(tag[0]):
            thought, closing, _ = text[position:].partition(closing)
            thoughts.append(thought)
            position += len(thought) + len(closing)
        else:
            thoughts += said
            said = []
    rest = "".join([*said, text[position:]])
    thinking = "\n\n".join(filter(None, map(str.strip, thoughts)))
    return thinking, _AROUND_THE_ANSWER.sub("", rest.lstrip() if position else rest)


class Sorter:
    """The sorter splits a streamed reply into the thinking that it begins with and the text that follows."""

    def __init__(self, on_text: Callable[[str], None], on_thinking: Callable[[str], None]) -> None:
        self._on_text = on_text
        self._on_thinking = on_thinking
        self._held = ""
        self._closing = ""
        self._is_past_thinking = False

    def feed(self, piece: str) -> None:
        """Take the next piece. What may be the start of a tag is held back until that is clear."""
        if self._is_past_thinking:
            self._on_text(piece)
        elif self._closing:
            self._feed_thinking(self._held + piece)
        else:
            self._feed_start(self._held + piece)

    def _feed_start(self, text: str) -> None:
        start = text.lstrip()
        self._held = ""
        if opening := next(filter(start.startswith, _TAGS), None):
            self._closing = _TAGS[opening]
            self._feed_thinking(start.removeprefix(opening))
        elif any(tag.startswith(start) for tag in _TAGS):
            self._held = text
        else:
            self._is_past_thinking = True
            self._on_text(text)

    def _feed_thinking(self, text: str) -> None:
        thought, closing, rest = text.partition(self._closing)
        held = 0
        if not closing:  # Hold back the longest end of the text that could be the start of the closing tag.
            held = next(n for n in range(len(self._closing), -1, -1) if text.endswith(self._closing[:n]))
        self._held = text[len(text) - held :]
        if thought := thought[: len(thought) - held]:
            self._on_thinking(thought)
        if closing:
            self._closing = ""
            self._feed_start(rest)
