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
    text: str
    is_in_view: bool


class Ids:
    """No id is ever used twice, so one from an earlier page cannot hit another element."""

    def __init__(self) -> None:
        self._frames: list[Frame | None] = [None]

    async def element(self, bid: object) -> ElementHandle:
        number = str(bid).strip("[] ")
        frame = self._frames[int(number)] if number.isdecimal() and int(number) < len(self._frames) else None
        found = frame and not frame.is_detached() and (await frame.evaluate_handle(_FIND, int(number))).as_element()
        if not found:
            raise Refusal(f"There is no element {bid!r} now. Take ids from the newest tree")
        return found

    async def lines(self, frame: Frame, indent: int = 0, nesting: int = 0) -> list[Line]:
        next_id, rows = await frame.evaluate(_SCRIPT, len(self._frames))
        self._frames += [frame] * (next_id - len(self._frames))
        lines = []
        for depth, bid, text, is_in_view, is_frame in rows:
            lines.append(Line(f"{' ' * (indent + depth)}[{bid}] {text}", is_in_view))
            if is_frame and nesting < _MAX_FRAME_DEPTH:
                with contextlib.suppress(Error, Refusal, asyncio.TimeoutError):  # One frame must not cost the page.
                    if inner := await (await self.element(bid)).content_frame():
                        lines += await asyncio.wait_for(
                            self.lines(inner, indent + depth + 1, nesting + 1), _FRAME_SECONDS
                        )
        return lines


def paged(lines: list[Line], number: int | None) -> str:
    """That part of a long tree, or else the one of which most is in view."""
    parts: list[list[Line]] = [[]]
    size = 0
    for line in lines:
        if (size := size + len(line.text)) > _PART_CHARS and parts[-1]:
            parts.append([])
            size = len(line.text)
        parts[-1].append(line)
    in_view = [sum(line.is_in_view for line in part) for part in parts]
    index = in_view.index(max(in_view)) if number is None else min(max(number, 1), len(parts)) - 1
    text = "\n".join(line.text for line in parts[index]) or "(The page is empty)"
    return text if len(parts) == 1 else f"{text}\n(Part {index + 1} of {len(parts)}. tree(N) shows another.)"
