"""Reads a patch. It touches no file, so the host uses it too.

*** Begin Patch
*** Add File: new.txt
+a line
*** Delete File: old.txt
*** Update File: app.py
*** Move to: main.py
@@ class Server:
@@     def start(self):
 a line that stays
-a line that goes
+a line that comes
*** End of File
*** End Patch
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from codeact_worker.protocol.result import Refusal

ADD = "Add File"
DELETE = "Delete File"
UPDATE = "Update File"
_MOVE = "Move to"
_BEGIN = "*** Begin Patch"
_END = "*** End Patch"
_END_OF_FILE = "*** End of File"
_NO_NEWLINE = "\\ No newline at end of file"
_HEADER = re.compile(rf"\*\*\* ({ADD}|{DELETE}|{UPDATE}|{_MOVE}):(.*)")
_LINE_NUMBERS = re.compile(r"@@ -\d+(,\d+)? \+\d+(,\d+)? @@")
_FENCE = re.compile(r"(```+|~~~+)[\w-]*")
_HEREDOC = re.compile(r"""(?:apply_patch\s*)?<<-?\s*['"]?(\w+)['"]?""")
_MAX_QUOTED_CHARS = 120


class Line(NamedTuple):
    """One line of a hunk. Its sign is `+`, `-`, a space, or nothing for a blank line that lacks its space."""

    sign: str
    text: str


@dataclass
class Hunk:
    """One change, with what says where it goes."""

    anchors: list[str] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    is_at_end: bool = False
    has_line_numbers: bool = False
    ends_in_line_break: bool | None = None
    """This is whether the new file ends in a line break, if the hunk says so as git would, and otherwise None."""


@dataclass
class Section:
    """What a patch does to one file. The lines of a file that is added are one hunk."""

    action: str
    path: str
    destination: str | None = None
    hunks: list[Hunk] = field(default_factory=list)


def parse(patch: str) -> list[Section]:
    """Return the patch's sections in order, or raise a `Refusal` that names the line which is wrong."""
    sections: list[Section] = []
    section = None
    for number, line in _body(patch):
        try:
            if line.rstrip() in (_BEGIN, _END):  # Several patches in a row count as one.
                section = None
            elif header := _HEADER.match(line):
                section = _read_header(header[1], header[2].strip(), section, sections)
            else:
                _read_line(line, section)
        except Refusal as refusal:
            where = f", in the section for {section.path}," if section else ""
            raise Refusal(f"line {number} of the patch{where} is {quoted(line)}. {refusal}") from None
    if not sections:
        raise Refusal(f"the patch names no file. Start a section with `*** {UPDATE}: path`.")
    for section in sections:
        section.hunks = [hunk for hunk in section.hunks if any(line.sign for line in hunk.lines)]
        if section.action == UPDATE and not section.hunks and not section.destination:
            raise Refusal(f"the section for {section.path} has no hunk. Give the lines to change, after `@@`.")
    return sections


def named_paths(patch: str) -> list[str]:
    """Return the paths in the headers, even of a patch that is not valid."""
    headers = (_HEADER.match(line.strip()) for line in patch.split("\n"))
    return [header[2].strip() for header in headers if header]


def new_file_text(section: Section) -> str:
    """Return the content of the file that a section adds."""
    if not section.hunks:
        return ""
    hunk = section.hunks[0]
    text = "".join(f"{line.text}\n" for line in without_trailing_gap(hunk.lines))
    return text[:-1] if hunk.ends_in_line_break is False else text


def without_trailing_gap(lines: list[Line]) -> list[Line]:
    """Return the lines without the unmarked blank ones at the end, which may only set the hunk apart from the next."""
    end = len(lines)
    while end and not lines[end - 1].sign:
        end -= 1
    return lines[:end]


def quoted(line: str) -> str:
    """Return a line as a message shows it."""
    return repr(line if len(line) <= _MAX_QUOTED_CHARS else f"{line[:_MAX_QUOTED_CHARS]}...")


def _body(patch: str) -> list[tuple[int, str]]:
    """Return the numbered lines between the first and the last marker. A fence or a heredoc may surround them."""
    lines = patch.removeprefix("\ufeff").split("\n")
    stripped = [line.strip() for line in lines]
    if _BEGIN not in stripped:
        raise Refusal(f"the patch must start with the line `{_BEGIN}`. For a unified diff, use `git apply`.")
    if _END not in stripped:
        raise Refusal(f"the patch may have been cut short. It must end with the line `{_END}`, with no + before it.")
    first = stripped.index(_BEGIN)
    last = len(stripped) - 1 - stripped[::-1].index(_END)
    heredocs = [match for match in map(_HEREDOC.fullmatch, stripped[:first]) if match]
    wrapping = {"", *(match[0] for match in heredocs), *(match[1] for match in heredocs)}
    for index in (*range(first), *range(last + 1, len(lines))):
        if stripped[index] not in wrapping and not _FENCE.fullmatch(stripped[index]):
            raise Refusal(
                f"line {index + 1}, {quoted(lines[index])}, is not between `{_BEGIN}` and `{_END}`. "
                "Send the patch alone."
            )
    body = lines[first + 1 : last]
    if lines[first].endswith("\r"):  # These carriage returns belong to the patch, and say nothing about the files.
        body = [line.removesuffix("\r") for line in body]
    margin = lines[first].partition("*")[0]
    if all(line.startswith(margin) for line in body if line.strip()):
        body = [line.removeprefix(margin) for line in body]
    return list(enumerate(body, first + 2))


def _read_header(action: str, path: str, section: Section | None, sections: list[Section]) -> Section:
    """Return the section that the following lines belong to."""
    if not path or path.endswith("/") or "\0" in path:
        raise Refusal("Give the path of a file after the colon.")
    if action != _MOVE:
        sections.append(Section(action, path))
        return sections[-1]
    if section is None or section.action != UPDATE or section.destination:
        raise Refusal(f"It must come once, after `*** {UPDATE}: path`.")
    section.destination = path
    return section


def _read_line(line: str, section: Section | None) -> None:
    if section is None or section.action == DELETE:
        if line.strip():
            raise Refusal(f"Expected `*** {ADD}: path`, `*** {UPDATE}: path` or `*** {DELETE}: path`.")
        return
    if not section.hunks:
        if not line.strip():
            return
        section.hunks.append(Hunk())
    hunk = section.hunks[-1]
    if line.rstrip() == _END_OF_FILE:
        hunk.is_at_end = True
    elif line.rstrip() == _NO_NEWLINE and hunk.lines:
        hunk.is_at_end = True
        hunk.ends_in_line_break = hunk.lines[-1].sign == "-" and hunk.ends_in_line_break is not False
    elif line in ("", "\r"):
        hunk.lines.append(Line("", line))
    elif section.action == ADD and not line.startswith("+"):
        raise Refusal("Start every line of a new file with +.")
    elif line.startswith("@@"):
        _read_anchor(line, section.hunks)
    elif line[0] in " -+":
        hunk.lines.append(Line(line[0], line[1:]))
    else:
        raise Refusal("Start every line of a hunk with a space (unchanged), - (removed) or + (added).")


def _read_anchor(line: str, hunks: list[Hunk]) -> None:
    """Start a hunk, unless the last one has only anchors so far."""
    if any(each.sign for each in hunks[-1].lines):
        hunks.append(Hunk())
    hunk = hunks[-1]
    hunk.lines.clear()
    if _LINE_NUMBERS.match(line):  # What git puts after the numbers is only its guess at a heading.
        hunk.has_line_numbers = True
    elif anchor := line[2:].rstrip().removesuffix(" @@").removeprefix(" "):
        hunk.anchors.append(anchor)
