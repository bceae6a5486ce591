"""Decides where in a file each hunk goes.

A patch has no line numbers. A hunk goes to the first place that fits below the previous hunk and below its own
anchors. Models rely on that to change repeated code, so a second place that fits gets a note and not a refusal.
"""

from __future__ import annotations

from typing import NamedTuple

from codeact_worker.editor.edits import nearest_match
from codeact_worker.patch.matching import Index, Match
from codeact_worker.protocol.patch_format import Hunk, Line, quoted, without_trailing_gap
from codeact_worker.protocol.result import Refusal

_MAX_NAMED_LINES = 5


class Placement(NamedTuple):
    """The lines of a hunk, and the index of the file's line at which they start."""

    start: int
    lines: list[Line]
    ends_in_line_break: bool | None = None


def place(lines: list[str], hunks: list[Hunk]) -> tuple[list[Placement], list[str]]:
    """Return where the hunks go among these lines, and a note for each doubt."""
    placer = _Placer(lines)
    placements = []
    for number, hunk in enumerate(hunks, 1):
        try:
            placements.append(placer.place(number, hunk))
        except Refusal as refusal:
            raise Refusal(f"hunk {number} {refusal}") from None
    taken = {placement.start for placement in placements}
    for number, start, alternatives in placer.alternatives:
        if unused := [other for other in alternatives if other not in taken]:
            placer.notes.append(
                f"hunk {number} was applied at line {start + 1}, but also fits at {_describe_lines(unused)}. "
                "Check that this is the place you meant"
            )
    return placements, placer.notes


class _Placer:
    """Places the hunks of one file, in order from the top down."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._index = Index(lines)
        self._context_end = 0
        self._change_end = 0  # The next hunk may share context with the previous one, but must stay below its change.
        self._anchor: int | None = None
        self.notes: list[str] = []
        # Each entry holds a hunk's number, where it was placed, and all the places that it may have been meant for.
        self.alternatives: list[tuple[int, int, list[int]]] = []

    def place(self, number: int, hunk: Hunk) -> Placement:
        anchor = self._last_anchor(hunk.anchors)
        lines = without_trailing_gap(hunk.lines)
        if not _old_lines(lines):
            return Placement(self._place_addition(number, hunk, anchor), lines, hunk.ends_in_line_break)
        start = self._place_by_context(number, hunk, anchor)
        last_change = max((offset for offset, line in enumerate(lines, 1) if line.sign in ("+", "-")), default=0)
        self._change_end = start + len(_old_lines(lines[:last_change]))
        self._context_end = start + len(_old_lines(lines))
        self._anchor = anchor
        is_at_end = self._context_end == len(self._lines)
        return Placement(start, lines, hunk.ends_in_line_break if is_at_end else None)

    def _last_anchor(self, anchors: list[str]) -> int | None:
        """Return the index of the last anchor's line. Each is sought below the one before it."""
        found = -1
        for anchor in anchors:
            matches = [match for match in self._index.find_anchor(anchor) if match.start > found]
            if not matches:
                where = f"below line {found + 1}" if found >= 0 else "in the file"
                raise Refusal(
                    f"has the anchor {quoted(anchor)}, which is not {where}. "
                    "After @@, put one of the file's lines that is above the change, or nothing."
                )
            top = self._change_end if found < 0 else found
            below = [match for match in matches if match.start >= top]
            # An anchor above the previous hunk is usually the class or function that both hunks are in.
            found = min(below).start if below else matches[-1].start
        return found if anchors else None

    def _place_addition(self, number: int, hunk: Hunk, anchor: int | None) -> int:
        if hunk.is_at_end or not self._lines:
            return len(self._lines)
        if hunk.has_line_numbers:
            raise Refusal("has no context, and line numbers are not read. Add the lines around it.")
        if anchor is None:
            self.notes.append(f"hunk {number} has no context, so it was added at the end of the file")
            return len(self._lines)
        if anchor + 1 < self._change_end:
            raise _out_of_order(anchor)
        self.notes.append(f"hunk {number} has no context, so it was added just below its anchor, line {anchor + 1}")
        self._change_end = anchor + 1
        self._context_end = anchor + 1
        return anchor + 1

    def _place_by_context(self, number: int, hunk: Hunk, anchor: int | None) -> int:
        old = _old_lines(without_trailing_gap(hunk.lines))
        matches = self._candidates(old, hunk, anchor)
        if hunk.is_at_end:
            gap = len(_old_lines(hunk.lines)) - len(old)
            at_end = [match for match in matches if match.start + len(old) + gap >= len(self._lines)]
            if not at_end:
                self.notes.append(f"hunk {number} is marked as the end of the file, but its lines are not there")
            matches = at_end or matches
        best = min(matches)
        equals = [match.start for match in matches if match.looseness == best.looseness]
        # Blank lines after the hunk may be context or a mere gap, so they only choose among equally good places.
        with_gap = {match.start for match in self._index.find(_old_lines(hunk.lines))}
        start = next((each for each in equals if each in with_gap), best.start)
        if start < self._change_end:
            raise _out_of_order(start)
        if best.ignored and len(equals) > 1:
            raise Refusal(
                f"has no exact match, and matches at {_describe_lines(equals)} if {best.ignored} is ignored. "
                "Copy the lines exactly, and add context."
            )
        if best.ignored:
            self.notes.append(
                f"hunk {number} fitted at line {start + 1} only by ignoring {best.ignored}. "
                "Its + lines were written as given"
            )
        # An inexact match that is nearer to the anchor may well be the one that was meant.
        nearer = [match.start for match in matches if anchor is not None and match.start < start]
        self.alternatives.append((number, start, sorted({*equals, *nearer})))
        return start

    def _candidates(self, old: list[str], hunk: Hunk, anchor: int | None) -> list[Match]:
        """Return the places that the hunk may go to, of which there is at least one."""
        everywhere = self._index.find(old)
        if not everywhere:
            nearest = nearest_match("\n".join(self._lines), "\n".join(old) + "\n")
            raise Refusal(f"does not fit: its context and - lines are not in the file. Copy them exactly.{nearest}")
        tops = [self._context_end, self._change_end] if anchor in (None, self._anchor) else []
        if anchor is not None:
            tops.append(anchor)  # Models often repeat the anchor as the first line of context, so that is included.
        if len(hunk.anchors) == 1:  # If the anchor occurs several times, an earlier one may be meant.
            tops += [match.start for match in reversed(self._index.find_anchor(hunk.anchors[0]))]
        for top in tops:
            if matches := [match for match in everywhere if match.start >= top]:
                return matches
        if anchor is None:
            raise _out_of_order(everywhere[-1].start)
        raise Refusal(
            f"starts at line {everywhere[-1].start + 1}, which is above its anchor at line {anchor + 1}. "
            "Choose an anchor above the hunk, or leave it out."
        )


def _old_lines(lines: list[Line]) -> list[str]:
    return [line.text.removesuffix("\r") for line in lines if line.sign != "+"]


def _out_of_order(start: int) -> Refusal:
    return Refusal(
        f"fits at line {start + 1}, which is not below the previous hunk's change. "
        "Put the hunks in the file's order, and join those that overlap."
    )


def _describe_lines(starts: list[int]) -> str:
    numbers = ", ".join(str(start + 1) for start in starts[:_MAX_NAMED_LINES])
    more = " and more" if len(starts) > _MAX_NAMED_LINES else ""
    return f"line {numbers}" if len(starts) == 1 else f"lines {numbers}{more}"
