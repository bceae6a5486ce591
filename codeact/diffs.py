"""Unified diffs. difflib's own matching takes seconds on a long file whose lines repeat."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any

from rapidfuzz.distance import Indel, Levenshtein

# The longest common subsequence gives the usual diff, but needs one bit of memory for each pair of lines.
_MAX_PAIRS = 10**9
_CONTEXT_LINES = 3


class _Matcher(difflib.SequenceMatcher[int]):
    """Groups changes into hunks as difflib does, but has rapidfuzz find them."""

    def __init__(self, old: list[int], new: list[int]) -> None:
        self._old = old
        self._new = new

    def get_opcodes(self) -> list[Any]:
        if len(self._old) * len(self._new) <= _MAX_PAIRS:
            return list(Indel.opcodes(self._old, self._new).as_list())
        return list(Levenshtein.opcodes(self._old, self._new, score_hint=64).as_list())


def unified_diff(old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    """Yield the hunks that turn the old lines into the new, without the two lines that name the files."""
    numbers: dict[str, int] = {}
    old_numbers = [numbers.setdefault(line, len(numbers)) for line in old]
    new_numbers = [numbers.setdefault(line, len(numbers)) for line in new]
    for hunk in _Matcher(old_numbers, new_numbers).get_grouped_opcodes(_CONTEXT_LINES):
        yield f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@"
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


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1},{end - start}" if end > start else f"{start},0"
