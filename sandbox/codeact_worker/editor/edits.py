"""Edits as functions from text to text. A line break in a request matches either kind in the file."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from codeact_worker.editor.names import composed
from codeact_worker.editor.view import numbered
from codeact_worker.protocol.encoding import Encoding, common_prefix_length, encoding_of, printable
from codeact_worker.protocol.result import Refusal

_LINE_BREAK = re.compile(r"\r?\n")
_CONTEXT_LINES = 3
_MAX_SNIPPET_LINES = 24
_MAX_SNIPPET_WIDTH = 300
_MAX_NAMED_LINES = 20
_MAX_SEARCHED_LINES = 50_000


class Edit(NamedTuple):
    """A file's text after an edit, with the offsets at which the new part starts and ends."""

    text: str
    start: int
    end: int

    def snippet(self) -> str:
        first = _line_at(self.text, self.start)
        last = _line_at(self.text, max(self.start, self.end - 1))
        return _excerpt(_lines(self.text), first - _CONTEXT_LINES, last + _CONTEXT_LINES)


def replace(text: str, old: str, new: str) -> Edit:
    if not old:
        raise Refusal("Nothing changed: old_str is empty. To add text, use `insert`.")
    if old == new:
        raise Refusal("Nothing changed: new_str is the same as old_str.")
    if "\r" in old and old in text:  # The request spells out its line breaks, so it means them.
        start = _unique_position(list(_positions(text, old)), text)
        return _spliced(text, start, start + len(old), new)
    plain = text.replace("\r\n", "\n")
    old = old.replace("\r\n", "\n")
    positions = list(_positions(plain, old))
    if not positions:
        raise Refusal(f"Nothing changed: old_str is not in the file.{nearest_match(text, old)}")
    position = _unique_position(positions, plain)
    # Leave alone what old and new share, so that its line breaks stay even where they are mixed.
    new = new.replace("\r\n", "\n")
    before = common_prefix_length(old, new)
    after = common_prefix_length(old[before:][::-1], new[before:][::-1])
    start = _offset_with_crlf(text, position + before)
    end = _offset_with_crlf(text, position + len(old) - after)
    return _spliced(text, start, end, new[before : len(new) - after].replace("\n", _line_break_near(text, start)))


def insert(text: str, after_line: int, new: str) -> Edit:
    total = line_count(text)
    if not 0 <= after_line <= total:
        raise Refusal(f"Nothing changed: insert_line must be from 0 (the top) to {total} (the end), not {after_line}.")
    start = len(text) - len(text.split("\n", after_line)[-1]) if after_line <= text.count("\n") else len(text)
    line_break = _line_break_near(text, max(0, start - 1))
    new = _LINE_BREAK.sub(line_break, new)
    if start and text[start - 1] != "\n":  # The file does not end in a line break.
        return _spliced(text, start, start, line_break + (new or line_break))
    return _spliced(text, start, start, new.removesuffix(line_break) + line_break)


def replace_lines(text: str, first: int, old: str, new: str) -> Edit:
    """Replace the lines from `first` on, which were read as `old`. Lines that stay the same keep their bytes."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    old_lines = _lines(old)
    new_lines = _lines(new)
    start = sum(map(len, lines[: first - 1]))
    current = lines[first - 1 : first - 1 + len(old_lines)]
    if _lines(printable("".join(current))) != old_lines:
        raise Refusal("Nothing changed: something else changed the file during the merge. Try again.")
    line_break = _line_break_near(text, start)
    end = start + sum(map(len, current))
    result = [line + line_break for line in new_lines]
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines, autojunk=False)
    for old_start, new_start, size in matcher.get_matching_blocks():
        kept = current[old_start : old_start + size]
        result[new_start : new_start + size] = [line if line.endswith("\n") else line + line_break for line in kept]
    replacement = "".join(result)
    if not text[:end].endswith("\n"):
        replacement = replacement.removesuffix(line_break)
    return _spliced(text, start, end, replacement)


def append(text: str, new: str) -> Edit:
    return _spliced(text, len(text), len(text), with_line_breaks_of(text, new))


def with_line_breaks_of(text: str, new: str) -> str:
    """Return `new` with CRLF if most lines of `text` end so, unless it spells out its own line breaks."""
    is_crlf = 2 * text.count("\r\n") > text.count("\n")
    return new.replace("\n", "\r\n") if is_crlf and "\r\n" not in new else new


def stored_like(before: bytes, text: str, encoding_name: str | None) -> tuple[bytes, list[str]]:
    """Return the bytes of a file's new text, with its old encoding, mark and line breaks, and notes that say so."""
    old_encoding = encoding_of(before)
    old_text = before.decode(old_encoding.name, "replace")
    if "\0" in old_text:  # A binary file has no conventions to keep.
        old_encoding = Encoding()
        old_text = ""
    encoding = encoding_of(b"", encoding_name) if encoding_name else old_encoding
    if encoding.name == old_encoding.name and old_encoding.byte_order_mark:
        encoding = old_encoding
    converted = with_line_breaks_of(old_text, text)
    notes = [] if converted == text else ["The file's CRLF line endings were kept"]
    if encoding.byte_order_mark:
        converted = converted.removeprefix("\ufeff")
    try:
        return encoding.rewrite(b"", "", converted), [*notes, *encoding.notes()]
    except Refusal:
        if not encoding.is_guess:
            raise
    return Encoding().encode(converted), [*notes, f"The file is now UTF-8: the new text does not fit {encoding.name}"]


def line_count(text: str) -> int:
    return len(_lines(text))


def _spliced(text: str, start: int, end: int, new: str) -> Edit:
    return Edit(text[:start] + new + text[end:], start, start + len(new))


def _positions(text: str, part: str) -> Iterator[int]:
    """Yield the offsets of `part`, overlapping ones included, up to one more than a message would list."""
    position = -1
    for _ in range(_MAX_NAMED_LINES + 1):
        position = text.find(part, position + 1)
        if position < 0:
            return
        yield position


def _unique_position(positions: list[int], text: str) -> int:
    if len(positions) == 1:
        return positions[0]
    lines = ", ".join(str(_line_at(text, position)) for position in positions[:_MAX_NAMED_LINES])
    more = " and more" if len(positions) > _MAX_NAMED_LINES else ""
    raise Refusal(
        f"Nothing changed: old_str occurs more than once, at lines {lines}{more}. "
        "Add nearby text to it so that it occurs once."
    )


def _offset_with_crlf(text: str, offset: int) -> int:
    """Turn an offset that counts CRLF as one character into one that counts it as two."""
    for line_break in re.finditer("\r\n", text):
        if line_break.start() >= offset:
            break
        offset += 1
    return offset


def _line_break_near(text: str, offset: int) -> str:
    position = text.find("\n", offset)
    if position < 0:
        position = text.rfind("\n")
    return "\r\n" if position > 0 and text[position - 1] == "\r" else "\n"


def nearest_match(text: str, old: str) -> str:
    """Return a sentence with the lines that are most like `old`, found from its longest line, which says the most."""
    lines = _lines(text)
    wanted = _lines(old)
    stripped = [line.strip()[:_MAX_SNIPPET_WIDTH] for line in itertools.islice(lines, _MAX_SEARCHED_LINES)]
    stripped_wanted = [line.strip()[:_MAX_SNIPPET_WIDTH] for line in wanted]
    anchor = max(stripped_wanted, key=len)
    similar = set(difflib.get_close_matches(anchor, set(stripped), n=5, cutoff=0.5))
    similar |= set(itertools.islice((line for line in stripped if anchor and anchor in line), 5))
    starts = [max(0, index - stripped_wanted.index(anchor)) for index, line in enumerate(stripped) if line in similar]
    if not starts:
        return " Nothing in it comes close; view it again."

    def similarity(start: int) -> float:
        window = " ".join(stripped[start : start + len(wanted)])
        return difflib.SequenceMatcher(None, window[:500], " ".join(stripped_wanted)[:500], autojunk=False).ratio()

    start = max(starts[:50], key=similarity)
    difference = _invisible_difference("".join(lines[start : start + len(wanted)]), "".join(wanted))
    return f" The nearest match{difference}:\n{_excerpt(lines, start + 1, start + len(wanted))}"


def _invisible_difference(found: str, wanted: str) -> str:
    if found.split() == wanted.split():
        return ", which differs only in white space"
    if wanted not in found and composed(wanted) in composed(found):
        return f", which is in another Unicode form, {found[:_MAX_SNIPPET_WIDTH]!a}"
    return ""


def _excerpt(lines: list[str], first: int, last: int) -> str:
    first = max(1, first)
    shown = numbered((line[:_MAX_SNIPPET_WIDTH] for line in lines[first - 1 : last]), first).split("\n")
    if len(shown) > _MAX_SNIPPET_LINES:
        shown[_MAX_SNIPPET_LINES // 2 : -_MAX_SNIPPET_LINES // 2] = ["   ..."]
    return "\n".join(shown)


def _lines(text: str) -> list[str]:
    lines = _LINE_BREAK.split(text)
    return lines if lines[-1] else lines[:-1]


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
