"""Reduces terminal output to the text that a terminal would finally show."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

ROWS = 50
COLUMNS = 160

_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_CURSOR_UP = re.compile(r"\x1b\[\d*[AF]")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_TOKEN = re.compile(
    r"""(?P<text>[^\x00-\x08\x0a-\x1f\x7f-\x9f]+)
    | \x1b\[ (?P<arguments>[0-?]*) [ -/]* (?P<action>[@-~])
    | \x1b[\]PX^_] [^\x07\x1b\n]* (?:\x07|\x1b\\)?  # titles, links and other strings
    | \x1b [ -/]* [0-~]
    | .""",
    re.VERBOSE | re.DOTALL,
)


def render(text: str) -> str:
    """Apply carriage returns, cursor moves and erasures, and drop every other control code.

    A long line comes back whole and tabs stay tabs, so plain text is unchanged.
    """
    text = _COLOUR.sub("", text).replace("\r\n", "\n")
    if not _CONTROL.search(text):
        return text
    # A program that goes back up counts the rows as a terminal wraps them. uv's progress bars depend on that.
    screen = _Screen(wraps=bool(_CURSOR_UP.search(text)))
    for token in _TOKEN.finditer(text):
        if token["text"]:
            screen.write(token["text"])
        elif token["action"]:
            screen.apply_sequence(token["action"], token["arguments"])
        else:
            screen.control(token[0])
    return screen.text()


class _Screen:
    """The rows of a terminal, with all that has scrolled off its top."""

    def __init__(self, wraps: bool) -> None:
        self.lines: list[list[str]] = [[]]
        self._wraps = wraps
        self._wrapped_rows: set[int] = set()
        self._row = 0
        self._column = 0
        self._saved = (0, 0)

    @property
    def _top(self) -> int:
        """Return the index of the first line that has not scrolled out of the cursor's reach."""
        return max(0, len(self.lines) - ROWS)

    def text(self) -> str:
        """Return what is shown, with the rows of a wrapped line joined again."""
        rows = ["".join(line) for line in self.lines]
        ended = [text if row in self._wrapped_rows else f"{text}\n" for row, text in enumerate(rows[:-1])]
        return "".join([*ended, rows[-1]])

    def write(self, text: str) -> None:
        if not self._wraps:
            self._put(text)
            return
        cells = _cells(text)
        start = 0
        while start < len(cells):
            if self._column >= COLUMNS:
                self._wrapped_rows.add(self._row)
                self._move(self._row + 1, 0)
            end = start + COLUMNS - self._column
            self._put(cells[start:end])
            start = end

    def control(self, code: str) -> None:
        if code == "\n":
            self._move(self._row + 1, 0)
        elif code == "\r":
            self._column = 0
        elif code == "\b":
            self._column = max(0, self._column - 1)
        elif code == "\x1b7":
            self._saved = (self._row, self._column)
        elif code == "\x1b8":
            self._move(*self._saved)

    def apply_sequence(self, action: str, arguments: str) -> None:
        """Apply a CSI escape sequence that moves the cursor or erases text, and ignore any other."""
        first, second, *_ = (int(n[:6]) if n.isdigit() else 0 for n in f"{arguments};".split(";"))
        count = max(first, 1)
        row = self._row
        column = self._column
        down = min(row + count, self._top + ROWS - 1)
        absolute_row = self._top + min(count, ROWS) - 1
        moves = {
            "A": (row - count, column),
            "B": (down, column),
            "C": (row, column + count),
            "D": (row, column - count),
            "E": (down, 0),
            "F": (row - count, 0),
            "G": (row, count - 1),
            "H": (absolute_row, second - 1),
            "d": (absolute_row, column),
        }
        if action in moves:
            self._move(*moves[action])
        elif action == "K":
            self._erase_in_line(first)
        elif action == "J" and first == 0:
            self._erase_in_line(0)
            self._wrapped_rows.difference_update(range(row, len(self.lines)))
            del self.lines[row + 1 :]
        elif action == "J" and first == 2:
            self._wrapped_rows.difference_update(range(self._top, len(self.lines)))
            self.lines[self._top :] = [[] for _ in range(self._top, row + 1)]
        elif action == "P":
            del self.lines[row][column : column + count]

    def _put(self, cells: Sequence[str]) -> None:
        line = self.lines[self._row]
        line.extend(" " * (self._column - len(line)))
        line[self._column : self._column + len(cells)] = cells
        self._column += len(cells)

    def _move(self, row: int, column: int) -> None:
        self._row = max(self._top, row)
        self.lines.extend([] for _ in range(self._row + 1 - len(self.lines)))
        self._column = max(0, min(column, max(COLUMNS, len(self.lines[self._row]))))

    def _erase_in_line(self, mode: int) -> None:
        line = self.lines[self._row]
        if mode == 1:
            line[: self._column + 1] = " " * min(self._column + 1, len(line))
        else:
            start = self._column if mode == 0 else 0
            del line[start:]
            self._wrapped_rows.discard(self._row)


def _cells(text: str) -> Sequence[str]:
    """Return what each column holds. A wide character takes two columns, and an accent shares its letter's."""
    if text.isascii():
        return text
    cells: list[str] = []
    for character in text:
        if cells and unicodedata.combining(character):
            cells[-1] += character
        elif unicodedata.east_asian_width(character) in ("W", "F"):
            cells += [character, ""]
        else:
            cells.append(character)
    return cells
