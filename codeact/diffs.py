"""Unified diffs. difflib's own matching takes seconds on a long file whose lines repeat."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

from codeact_worker.protocol.result import CONTEXT_LINES, FileChange

# The longest common subsequence gives the usual diff, but needs one bit of memory for each pair of lines.
_MAX_PAIRS = 10**9
_NO_FILE = "/dev/null"
_HUNK_HEADER = re.compile(r"@@ -(\d{1,12})(?:,(\d{1,12}))? \+(\d{1,12})(?:,(\d{1,12}))? @@")


class DiffLine(NamedTuple):
    """One line of a diff, as it is shown to a person."""

    kind: Literal["file", "gap", "context", "removed", "added", "note"]
    """A `file` line says what happened to a file, and a `gap` stands between two hunks."""
    text: str = ""
    number: int | None = None
    """Its number in the old file if it was removed, and else in the new one."""


class _Matcher(difflib.SequenceMatcher[int]):
    """Groups changes into hunks as difflib does, but has rapidfuzz find them."""

    def __init__(self, old: list[int], new: list[int]) -> None:
        self._old = old
        self._new = new

    def get_opcodes(self) -> list[Any]:
        if len(self._old) * len(self._new) <= _MAX_PAIRS:
            return list(Indel.opcodes(self._old, self._new).as_list())
        return list(Levenshtein.opcodes(self._old, self._new, score_hint=64).as_list())


def unified_diff(old: Sequence[str], new: Sequence[str], first_line: int = 1) -> Iterator[str]:
    """Yield the hunks that turn the old lines into the new, without the two lines that name the files."""
    numbers: dict[str, int] = {}
    old_numbers = [numbers.setdefault(line, len(numbers)) for line in old]
    new_numbers = [numbers.setdefault(line, len(numbers)) for line in new]
    for hunk in _Matcher(old_numbers, new_numbers).get_grouped_opcodes(CONTEXT_LINES):
        old_range = _range(hunk[0][1] + first_line - 1, hunk[-1][2] + first_line - 1)
        new_range = _range(hunk[0][3] + first_line - 1, hunk[-1][4] + first_line - 1)
        yield f"@@ -{old_range} +{new_range} @@"
        added: list[str] = []  # Added lines are held back, so that they follow the adjacent removed ones.
        for tag, old_start, old_end, new_start, new_end in hunk:
            if tag == "equal":
                yield from added
                added = []
                yield from (f" {line}" for line in old[old_start:old_end])
            else:
                yield from (f"-{line}" for line in old[old_start:old_end])
                added += (f"+{line}" for line in new[new_start:new_end])
        yield from added


def diff_of_change(change: FileChange) -> str:
    """Return the unified diff of one file's change."""
    old_name = _NO_FILE if change["old_name"] is None else f"a/{change['old_name']}"
    new_name = _NO_FILE if change["name"] is None else f"b/{change['name']}"
    header = [f"--- {old_name}".replace("\n", "\\n"), f"+++ {new_name}".replace("\n", "\\n")]
    hunks = unified_diff(lines_of(change["old"]), lines_of(change["new"]), change["line"])
    return "".join(f"{line}\n" for line in (*header, *hunks))


def lines_of(text: str) -> list[str]:
    """Split at line feeds alone, as editors count lines."""
    return text.removesuffix("\n").split("\n") if text else []


def numbered(diff: Iterable[str]) -> Iterator[DiffLine]:
    """Read a unified diff. Each hunk is as long as its header says, since its lines may look like headers."""
    lines = iter(diff)
    old_name = ""
    follows_hunk = False
    for line in lines:
        if header := _HUNK_HEADER.match(line):
            if follows_hunk:
                yield DiffLine("gap")
            yield from _hunk(header, lines)
        elif line.startswith("--- "):
            old_name = line[4:].removeprefix("a/")
        elif line.startswith("+++ "):
            yield DiffLine("file", _what_happened(old_name, line[4:].removeprefix("b/")))
        else:
            yield DiffLine("note", line)
        follows_hunk = header is not None


def _hunk(header: re.Match[str], lines: Iterator[str]) -> Iterator[DiffLine]:
    old_number = int(header[1])
    new_number = int(header[3])
    old_end = old_number + int(header[2] or 1)
    new_end = new_number + int(header[4] or 1)
    while (old_number < old_end or new_number < new_end) and (line := next(lines, None)) is not None:
        text = line[1:].removesuffix("\r")
        if line.startswith("-"):
            yield DiffLine("removed", text, old_number)
            old_number += 1
        elif line.startswith("+"):
            yield DiffLine("added", text, new_number)
            new_number += 1
        else:
            yield DiffLine("context", text, new_number)
            old_number += 1
            new_number += 1


def _what_happened(old_name: str, new_name: str) -> str:
    if old_name == _NO_FILE:
        return f"Created {new_name}"
    if new_name == _NO_FILE:
        return f"Deleted {old_name}"
    return f"Edited {new_name}" if old_name == new_name else f"Moved {old_name} to {new_name}"


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1},{end - start}" if end > start else f"{start},0"
