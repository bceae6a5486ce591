"""Works out a file's new bytes from its hunks. A line that stays keeps its own bytes, whatever the patch shows."""

from __future__ import annotations

import re

from codeact_worker.editor.storage import TextFile
from codeact_worker.patch.placing import Placement, place
from codeact_worker.protocol.patch_format import Hunk
from codeact_worker.protocol.result import Refusal


def patched(file: TextFile, hunks: list[Hunk]) -> tuple[bytes, list[str]]:
    """Return the file's new bytes, and the notes for the result."""
    lines = re.findall(r"[^\n]*\n|[^\n]+", file.text)
    placements, notes = place([line.removesuffix("\n").removesuffix("\r") for line in lines], hunks)
    encoding = file.encoding
    name = f"{encoding.name}, which is a guess" if encoding.is_guess else encoding.name
    data = file.data
    text = file.text
    # Where a character has two codes, the bytes between two hunks stay only if the hunks are stored one at a time.
    first_count = len(placements) if encoding.encode(text) == data else 1
    for count in range(first_count, len(placements) + 1):
        new_text = _new_text(lines, placements[:count])
        if encoding.byte_order_mark and not file.text.startswith("\ufeff"):
            new_text = new_text.removeprefix("\ufeff")
        try:
            data = encoding.rewrite(data, text, new_text)
        except Refusal:
            raise Refusal(
                f"a character in the + lines does not exist in the file's encoding, {name}. "
                "Use an escape, or first convert the file with iconv."
            ) from None
        text = new_text
    if encoding.name != "utf-8":
        notes.append(f"the encoding is {name}")
    return data, notes


def _new_text(lines: list[str], placements: list[Placement]) -> str:
    added: dict[int, list[str]] = {}
    removed = set()
    for placement in placements:
        # A change that spells out a carriage return means its line breaks, as in the editor.
        is_literal = any(line.text.endswith("\r") for line in placement.lines if line.sign in ("+", "-"))
        position = placement.start
        for sign, text in placement.lines:
            if sign == "+":
                line_break = "\n" if is_literal else _line_break_above(lines, position)
                added.setdefault(position, []).append(text + line_break)
                continue
            if sign == "-":
                removed.add(position)
            position += 1

    result: list[str] = []
    for position, line in enumerate(lines):
        result += added.get(position, ())
        if position not in removed:
            result.append(line)
    ending = added.get(len(lines), [])
    if ending and result and not result[-1].endswith("\n"):
        result[-1] += _line_break_above(lines, len(lines))
    text = "".join(result + ending)
    return _with_final_line_break(text, "".join(lines), placements) if ending else text


def _with_final_line_break(text: str, old_text: str, placements: list[Placement]) -> str:
    """Return a text whose last line is new, with a final line break if the patch asks or the old text had one."""
    without_break = text.removesuffix("\n").removesuffix("\r")
    for placement in placements:
        if placement.ends_in_line_break is not None:
            return text if placement.ends_in_line_break else without_break
    # Replacing the last line with itself is how a model asks for the line break that it lacks.
    if not old_text or old_text.endswith("\n") or without_break == old_text:
        return text
    return text if text.endswith(("\n\n", "\n\r\n")) or not without_break else without_break


def _line_break_above(lines: list[str], position: int) -> str:
    """Return the line break of the line above this position, or of the first line."""
    nearby = lines[max(0, position - 2) : max(1, position)]
    ended = [line for line in nearby if line.endswith("\n")]
    return "\r\n" if ended and ended[-1].endswith("\r\n") else "\n"
