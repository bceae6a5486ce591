"""Keeps what was pasted apart from what was typed, and lets a label stand for a long paste in the input line."""

import re
from typing import NamedTuple

from codeact.cli.chat.mentions import dragged_files, escaped, is_private

_MAX_SHOWN_LINES = 10
_MAX_SHOWN_CHARS = 1000


class Line(NamedTuple):
    """What the user has sent."""

    text: str
    typed: str
    """The same without pasted passages. A path in a log or a web page is not a request to send that file."""
    is_from_keys: bool = True
    """Whether it came from the input line, and not from a pipe or an argument."""


class Pastes:
    """The pastes of one terminal."""

    def __init__(self) -> None:
        self._by_label: dict[str, str] = {}
        self._pasted_words: set[str] = set()
        self._typed_by_text: dict[str, str] = {}
        """What was typed of each line that has been sent, for when it comes back from the history."""

    def insertion_for(self, pasted: str, before_cursor: str) -> str:
        """Return what the input line shows for a paste."""
        text = pasted.replace("\r\n", "\n").replace("\r", "\n")
        is_argument = before_cursor.startswith(("!", "/add ", "/export ")) or before_cursor[-1:].strip()
        if not is_argument and (files := dragged_files(text)):
            return "".join(f"{'' if is_private(path) else '@'}{escaped(str(path))} " for path in files)
        lines = len(text.splitlines())
        if lines <= _MAX_SHOWN_LINES and len(text) <= _MAX_SHOWN_CHARS:
            if len(words := text.split()) > 1:  # It can be edited, so each word is remembered on its own.
                paths = [word for word in words if "/" in word or "@" in word]
                self._pasted_words.update(path for path in paths if lines > 1 or not path.startswith("@"))
            return text
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        label = f"[Paste {len(self._by_label) + 1}: {size}]"
        self._by_label[label] = text
        return label

    def label_ending(self, text: str) -> str | None:
        """Return the label with which the text ends, if any."""
        return next((label for label in self._by_label if text.endswith(label)), None)

    def line_of(self, shown: str) -> Line:
        """Return the input line with each paste whole."""
        text = shown
        for label, pasted in self._by_label.items():  # A later paste may quote an earlier label.
            if label in shown:
                text = text.replace(label, pasted)
        self._typed_by_text[text] = self.without_pastes(shown)
        return Line(text, self._typed_by_text[text])

    def forget_words(self) -> None:
        """Say that the input line is empty, so that the same words count as typed from now on."""
        self._pasted_words.clear()

    def without_pastes(self, shown: str) -> str:
        if shown in self._typed_by_text:
            return self._typed_by_text[shown]
        for pasted in self._by_label.values():  # A line from the history has them whole.
            shown = shown.replace(pasted.strip() or " ", " ")
        return re.sub(r"\S+", lambda word: "" if word[0] in self._pasted_words else word[0], shown)
