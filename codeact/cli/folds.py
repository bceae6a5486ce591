"""Folds long output, and keeps it whole for a user who asks to see it."""

from collections import deque
from typing import NamedTuple

from rich.text import Text

_SHOWN_LINES = 12
_SHOWN_WIDTH = 300
_KEPT = 100


class Fold(NamedTuple):
    """Some output that was not shown whole."""

    title: str
    text: Text


class Folds:
    """The latest folds. Each opening gives an earlier one, until there is a new fold."""

    def __init__(self, key: str | None) -> None:
        """`key` names the key that opens one, if there is such a key."""
        self._hint = f" ({key})" if key else ""
        self._folds: deque[Fold] = deque(maxlen=_KEPT)
        self._opened = 0

    def folded(self, text: Text, title: str, max_lines: int = _SHOWN_LINES, width: int = _SHOWN_WIDTH) -> Text:
        """Return the first and the last lines of a long text, and the start of each wide line."""
        lines = list(text.split())
        half = max_lines // 2
        is_long = len(lines) > max_lines + 1
        if is_long:
            lines[half:-half] = [self.hidden(text, title, f"... {len(lines) - 2 * half:,} more lines")]
        elif any(len(line) > width for line in lines):
            self._keep(text, title)
        cut = Text(f"...{self._hint}", "dim")
        return Text("\n").join(line if len(line) <= width else line[:width] + cut for line in lines)

    def hidden(self, text: Text, title: str, summary: str) -> Text:
        """Return the summary that is shown in the place of the text."""
        self._keep(text, title)
        return Text(f"{summary}{self._hint}", "dim italic")

    def open(self) -> Fold | None:
        """Return the latest fold that has not been opened. After the earliest comes None, and then the latest again."""
        if self._opened == len(self._folds):
            self._opened = 0
            return None
        self._opened += 1
        return self._folds[-self._opened]

    def _keep(self, text: Text, title: str) -> None:
        self._folds.append(Fold(title, text))
        self._opened = 0
