"""Checks a model's merge of a draft into a file's lines, before anything is written."""

import difflib
import re
from collections import Counter

from codeact.llm.json_reply import Unfit

MAX_LINES = 300
_MARGIN = 20
_COMMENT = r"(?:#|//|/\*|\{/\*|<!--|--|;|%|\.\.\.|…|\[|\()"
_UNCHANGED_PHRASES = (
    r"unchanged|no changes?|as before|as is|(?:the )?same as|(?:stays?|remains?) the same|rest of|omitted"
    r"|(?:existing|previous|remaining|other|original) (?:code|lines|content|functions|methods|imports|implementation)"
)
# A longer lead-in, as in "# Odd values are returned unchanged", makes it an ordinary comment.
_PLACEHOLDER = re.compile(
    rf"\s*{_COMMENT}(?:\W*(?:\w+\W+){{0,3}}(?:{_UNCHANGED_PHRASES})\b|\s*(?:\.\.\.|…)).{{0,60}}", re.IGNORECASE
)
_MERGE = re.compile(r"<merged>\r?\n?(.*)</merged>|\A\s*```\w*\r?\n(.*)```\s*\Z", re.DOTALL)


def merge_in(reply: str) -> str:
    if not (found := _MERGE.search(reply)):
        raise Unfit("It is not between <merged> and </merged>.")
    return found[1] or found[2] or ""


def check(old: list[str], draft: list[str], merged: list[str]) -> None:
    """Raise `Unfit` if the merge has a placeholder, lacks a line of the draft, or drops code that should stay."""
    placeholders = {line for line in draft if is_placeholder(line, old)}
    if left := [line for line in merged if is_placeholder(line, old)]:
        raise Unfit(f"It still has the placeholder `{left[0].strip()}`.")
    written = {line.strip() for line in merged}
    if missing := [line for line in draft if line.strip() and line not in placeholders and line.strip() not in written]:
        raise Unfit(f"It lacks the draft's line `{missing[0].strip()}`.")
    kept = {start + n for start, _, size in _matcher(old, merged).get_matching_blocks() for n in range(size)}
    for start, end, replacements in _gaps(old, draft):
        if indents := [_indent(line) for line in replacements if line in placeholders]:
            rewritten = [line for line in replacements if line not in placeholders]
            _check_gap(old, _blocks(old, start, end, min(indents)), kept, rewritten)


def likely_ranges(lines: list[str], draft: list[str]) -> list[tuple[int, int]]:
    """Return up to three line ranges that the draft may be about, judging by the rare lines that both have."""
    wanted = {line.strip() for line in draft if len(line.strip()) > 3}
    counts = Counter(map(str.strip, lines))
    hits = {
        n: 1 / counts[text] for n, line in enumerate(lines, 1) if (text := line.strip()) in wanted and counts[text] < 9
    }
    ranges: list[tuple[int, int]] = []
    while hits and len(ranges) < 3:
        best = max(hits, key=hits.__getitem__)
        near = [n for n in hits if abs(n - best) < MAX_LINES // 2 - _MARGIN]
        ranges.append((max(1, near[0] - _MARGIN), min(len(lines), near[-1] + _MARGIN)))
        hits = {n: weight for n, weight in hits.items() if n not in near}
    return ranges


def is_placeholder(line: str, old: list[str]) -> bool:
    """Tell whether a line is a new comment such as `# the rest is unchanged`."""
    return bool(_PLACEHOLDER.fullmatch(line)) and line not in old


def _gaps(old: list[str], draft: list[str]) -> list[tuple[int, int, list[str]]]:
    """Return each range of `old` that the draft replaces, with the lines that replace it. Ignore blank lines."""
    numbers = [n for n, line in enumerate(old) if line.strip()]
    draft_lines = [line for line in draft if line.strip()]
    changes = _matcher([old[n] for n in numbers], draft_lines).get_opcodes()
    return [(numbers[a], numbers[b - 1] + 1, draft_lines[c:d]) for kind, a, b, c, d in changes if kind == "replace"]


def _blocks(old: list[str], start: int, end: int, indent: int) -> list[list[int]]:
    """Split a gap into statements, and return the line numbers of each, with those of its body.

    A statement counts if it is at the placeholder's level, or outside the statement that the gap begins in.
    """
    blocks: list[list[int]] = []
    level = _indent(old[start]) - 1
    for n in range(start, end):
        if old[n].strip() and _indent(old[n]) <= max(indent, level) and old[n].strip()[0] not in ")]}":
            blocks.append([n])
            level = min(level, _indent(old[n]))
        elif blocks and old[n].strip():
            blocks[-1].append(n)
    return blocks


def _check_gap(old: list[str], blocks: list[list[int]], kept: set[int], rewritten: list[str]) -> None:
    """Raise `Unfit` if a block has changed although the draft has no line in its place.

    For a block of several lines, the draft's line must resemble the block's first.
    """
    unmatched = list(rewritten)
    for block in blocks:
        if lost := [n for n in block if n not in kept]:
            peers = [line for line in unmatched if _indent(line) == _indent(old[block[0]])]
            cutoff = 0.5 if len(block) > 1 else 0.0
            successors = difflib.get_close_matches(old[block[0]], peers, n=1, cutoff=cutoff)
            if not successors:
                raise Unfit(f"It drops `{old[lost[0]].strip()}`, which the draft says is unchanged.")
            unmatched.remove(successors[0])


def _matcher(one: list[str], other: list[str]) -> "difflib.SequenceMatcher[str]":
    return difflib.SequenceMatcher(
        None, [line.strip() for line in one], [line.strip() for line in other], autojunk=False
    )


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
