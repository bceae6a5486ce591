"""A page as lines of `[bid] role 'name'`, across its frames, and the elements that those ids name."""

from __future__ import annotations

import asyncio
import contextlib
from pathlib import Path
from typing import NamedTuple

from playwright.async_api import ElementHandle, Error, Frame

from codeact_worker.protocol.result import Refusal

_SCRIPT = Path(__file__).with_name("tree.js").read_text(encoding="utf-8")
_FIND = (
    "id => { const e = window[Symbol.for('codeact')]?.elements?.get(id)?.deref(); return e?.isConnected ? e : null }"
)
_PART_CHARS = 10_000
_MAX_FRAME_DEPTH = 5
_FRAME_SECONDS = 1


class Line(NamedTuple):
    """One line of a page's accessibility tree."""

    text: str
    is_in_view: bool


class ElementIds:
    """Gives ids to the elements of pages, and finds an element by its id.

    No id is ever used twice, so one from an earlier page cannot hit another element.
    """

    def __init__(self) -> None:
        self._frames: list[Frame | None] = [None]  # This holds the frame of each id. Ids start at 1.

    async def element(self, bid: object) -> ElementHandle:
        number = str(bid).strip("[] ")
        is_known = number.isdecimal() and int(number) < len(self._frames)
        frame = self._frames[int(number)] if is_known else None
        if frame and not frame.is_detached():
            handle = await frame.evaluate_handle(_FIND, int(number))
            if element := handle.as_element():
                return element
        raise Refusal(f"There is no element {bid!r} now. Take ids from the newest tree")

    async def lines(self, frame: Frame, indent: int = 0, nesting: int = 0) -> list[Line]:
        """Return the accessibility tree of a frame, with those of the frames inside it."""
        next_id, rows = await frame.evaluate(_SCRIPT, len(self._frames))
        self._frames += [frame] * (next_id - len(self._frames))
        lines = []
        for depth, bid, text, is_in_view, is_frame in rows:
            lines.append(Line(f"{' ' * (indent + depth)}[{bid}] {text}", is_in_view))
            if is_frame and nesting < _MAX_FRAME_DEPTH:
                # If one frame cannot be read, the rest of the page is still shown.
                with contextlib.suppress(Error, Refusal, asyncio.TimeoutError):
                    element = await self.element(bid)
                    if inner := await element.content_frame():
                        lines += await asyncio.wait_for(
                            self.lines(inner, indent + depth + 1, nesting + 1), _FRAME_SECONDS
                        )
        return lines


def paginate(lines: list[Line], number: int | None) -> str:
    """Return part `number` of a long tree. Without a number, return the part that has the most lines in view."""
    parts: list[list[Line]] = [[]]
    size = 0
    for line in lines:
        size += len(line.text)
        if size > _PART_CHARS and parts[-1]:
            parts.append([])
            size = len(line.text)
        parts[-1].append(line)
    if number is None:
        lines_in_view = [len([line for line in part if line.is_in_view]) for part in parts]
        index = lines_in_view.index(max(lines_in_view))
    else:
        index = min(max(number, 1), len(parts)) - 1
    text = "\n".join(line.text for line in parts[index]) or "(The page is empty)"
    return text if len(parts) == 1 else f"{text}\n(Part {index + 1} of {len(parts)}. tree(N) shows another.)"
