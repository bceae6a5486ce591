"""The three ways in which the input line can ask the user something."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.utils import get_cwidth

YES_OR_NO = {"y": "yes", "n": "no"}

_TYPING_SECONDS = 0.7
_SHOWN_ROWS = 10


@dataclass
class TextQuestion:
    """A question whose answer is a line of text."""

    prompt: str

    def shown(self, typed: str, width: int) -> StyleAndTextTuples:
        return [("class:key", f"{self.prompt} ")]


@dataclass
class KeyQuestion:
    """A question that one key answers. While a message is half typed, the keys go to that instead."""

    prompt: str
    choices: Mapping[str, str]
    """What each key means."""
    on_escape: str | None = None
    """The key that Esc stands for. Without one, Esc stops the work that asks."""
    follow_ups: Mapping[str, TextQuestion] = field(default_factory=dict)
    """What is asked next after some keys. The answer is then the key, a space and the text."""
    _wrong_key_at: float | None = None

    def accepts(self, key: str) -> bool:
        """Tell whether the key answers. One that closely follows a wrong key is part of a sentence, and does not."""
        is_typing = self._wrong_key_at is not None and time.monotonic() - self._wrong_key_at < _TYPING_SECONDS
        if key in self.choices and not is_typing:
            return True
        self._wrong_key_at = time.monotonic()
        return False

    def note_end_of_line(self) -> None:
        if self._wrong_key_at is not None:
            self._wrong_key_at -= _TYPING_SECONDS

    def shown(self, typed: str, width: int) -> StyleAndTextTuples:
        parts: StyleAndTextTuples = [("class:question", self.prompt)]
        column = get_cwidth(self.prompt)
        for key, meaning in self.choices.items():
            size = len(f"  [{key}] {meaning}")
            if column + size >= width - 1:
                parts.append(("", "\n"))
                column = 0
            parts += [("class:key", f"  [{key}]"), ("", f" {meaning}")]
            column += size
        if typed:
            return [*parts, ("class:hint", "\nFirst send your message, or press Tab.\n"), ("class:key", "> ")]
        if self._wrong_key_at is not None:
            *others, last = self.choices
            parts.append(("class:hint", f"\nPress {', '.join(others)} or {last}."))
        return [*parts, ("", " ")]


@dataclass
class Picker:
    """A list to pick from with the arrow keys. What the user types narrows it."""

    prompt: str
    rows: Sequence[str]
    position: int = 0
    """The place of the cursor among the rows that match."""

    def move(self, typed: str, steps: int) -> None:
        self.position = max(0, min(self.position + steps, len(self._matching(typed)) - 1))

    def chosen(self, typed: str) -> int | None:
        """Return the index of the row under the cursor, or None if no row matches."""
        matching = self._matching(typed)
        return matching[min(self.position, len(matching) - 1)] if matching else None

    def shown(self, typed: str, width: int) -> StyleAndTextTuples:
        matching = self._matching(typed)
        chosen = self.chosen(typed)
        first = max(0, min(self.position - _SHOWN_ROWS // 2, len(matching) - _SHOWN_ROWS))
        parts: StyleAndTextTuples = [("class:question", f"{self.prompt}\n")]
        for index in matching[first : first + _SHOWN_ROWS]:
            row = fitted(self.rows[index], width - 3)
            parts.append(("class:chosen", f"→ {row}\n") if index == chosen else ("", f"  {row}\n"))
        count = f"{matching.index(chosen) + 1} of {len(matching)}" if chosen is not None else "Nothing matches"
        parts.append(("class:hint", f"{count} · arrows move, Enter picks, Esc cancels\n"))
        return [*parts, ("class:key", "Search: ")]

    def _matching(self, typed: str) -> list[int]:
        words = typed.lower().split()
        return [index for index, row in enumerate(self.rows) if all(word in row.lower() for word in words)]


Question = TextQuestion | KeyQuestion | Picker


def fitted(text: str, width: int) -> str:
    """Return the text as one line of at most this many columns, with no character that a terminal would act on."""
    line = "".join(each if each.isprintable() else " " for each in text[: 2 * max(width, 1)])
    if get_cwidth(line) <= width:
        return line
    while line and get_cwidth(line) >= width:
        line = line[:-1]
    return f"{line}…"
