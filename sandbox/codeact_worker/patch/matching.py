"""Finds a patch's lines in a file, exactly if it can, and otherwise despite the slips that models make."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from codeact_worker.editor.names import composed
from codeact_worker.protocol.encoding import printable

_PLAIN_PUNCTUATION = {
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " "),
    0xFEFF: "",
}


def _normalize(line: str) -> str:
    if line.isascii():
        return line.strip()
    return composed(printable(line)).translate(_PLAIN_PUNCTUATION).strip()


# The strictest comes first. Lines that are equal under one of these are equal under all the later ones.
_COMPARISONS: list[tuple[str, Callable[[str], str]]] = [
    ("", str),
    ("white space at the ends of lines", str.rstrip),
    ("indentation", str.strip),
    ("the form of quotes, dashes, spaces and accents, and indentation", _normalize),
]


class Match(NamedTuple):
    """A place where some lines are. Of two matches, the lesser is the more exact, or else the earlier."""

    looseness: int
    start: int

    @property
    def ignored(self) -> str:
        """Return what had to be ignored for the lines to match, which is nothing if they match exactly."""
        return _COMPARISONS[self.looseness][0]


class Index:
    """The lines of one file, without their line breaks, ready for many searches."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._keys = [_normalize(line) for line in lines]
        self._positions: dict[str, list[int]] = defaultdict(list)
        for place, key in enumerate(self._keys):
            self._positions[key].append(place)

    def find(self, wanted: list[str]) -> list[Match]:
        """Return every place where these lines follow each other, from the top down."""
        keys = [_normalize(line) for line in wanted]
        rarest = min(range(len(keys)), key=lambda offset: len(self._positions[keys[offset]]))
        starts = (place - rarest for place in self._positions[keys[rarest]] if place >= rarest)
        return [self._match(wanted, start) for start in starts if self._keys[start : start + len(keys)] == keys]

    def find_anchor(self, anchor: str) -> list[Match]:
        """Return the lines that are the anchor, or else those that have it as whole words, as `def run` may be."""
        if matches := self.find([anchor]):
            return matches
        words = re.compile(rf"(?<!\w){re.escape(_normalize(anchor))}(?:(?!\w)|(?<!\w))")
        return [Match(len(_COMPARISONS) - 1, place) for place, key in enumerate(self._keys) if words.search(key)]

    def _match(self, wanted: list[str], start: int) -> Match:
        found = self._lines[start : start + len(wanted)]
        fits = (list(map(key, found)) == list(map(key, wanted)) for _, key in _COMPARISONS)
        return Match(next(looseness for looseness, fit in enumerate(fits) if fit), start)
