"""The three ways in which the input line can ask the user something."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.utils import get_cwidth

YES_OR_NO = {"y": "yes", "n": "no"}

_SHOWN_ROWS = 10


@dataclass
class TextQuestion:
    """A question whose answer is a line of text."""

    prompt: str

    def shown(self, typed: str, width: int) -> StyleAndTextTuples:
        return [("class:key", f"{self.prompt} ")]


@dataclass
class KeyQuestion:
    """A question that one key answers. A key that begins or continues a message does not."""

    prompt: str
    choices: Mapping[str, str]
    """What each key means."""
    on_escape: str | None = None
    """The key that Esc stands for. Without one, Esc stops the work that asks."""
    follow_ups: Mapping[str, TextQuestion] = field(default_factory=dict)
    """What is asked next after some keys. The answer is then the key, a space and the text."""
    refusals: Mapping[str, str] = field(default_factory=dict)
    """Words that the user may try although they are no choice here, each with the reason."""

    def key_for(self, typed: str) -> str | None:
        """Return the key of which the text is that key itself, or the start of its word, as `ye` is of `yes`."""
        text = typed.lower()
        return next(
            (key for key, word in self.choices.items() if text[:1] == key and (text == key or word.startswith(text))),
            None,
        )

    def refusal_of(self, typed: str) -> str | None:
        return next((why for word, why in self.refusals.items() if typed and word.startswith(typed.lower())), None)

    def shown(self, typed: str, width: int) -> StyleAndTextTuples:
        parts: StyleAndTextTuples = [("class:question", fitted(self.prompt, width - 1))]
        column = get_cwidth(self.prompt)
        for key, meaning in self.choices.items():
            size = len(f"  [{key}] {meaning}")
            if column + size >= width - 1:
                parts.append(("", "\n"))
                column = 0
            parts += [("class:key", f"  [{key}]"), ("", f" {meaning}")]
            column += size
        if typed and not (self.key_for(typed) or self.refusal_of(typed)):
            return [*parts, ("class:hint", "\nFirst send your message, or press Tab.\n"), ("class:key", "> ")]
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
