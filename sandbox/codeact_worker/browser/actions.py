"""What `browser` can do, and what it answers."""

from __future__ import annotations

import asyncio
import base64
import re
from collections.abc import Sequence
from typing import Any

from playwright.async_api import ElementHandle, Error

from codeact_worker.browser.calls import parse
from codeact_worker.browser.tree import paged
from codeact_worker.browser.window import Stuck, Window
from codeact_worker.protocol.result import Image, Refusal, Result

_LONGEST_WAIT_MS = 20_000
_MOVES = 2  # Menus ignore the pointer's first move, and would take their first item.
# A styled checkbox is invisible, and its label is what people click.
_OR_ITS_LABEL = "e => (e.labels?.[0] && (e.offsetWidth < 2 || getComputedStyle(e).opacity == 0) && e.labels[0]) || e"
_OBSTACLE = re.compile(r"- (.*intercepts pointer events|element is (?:not|outside) .*|did not find some options)")


class Actions:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._element = window.ids.element
        self.images: list[Image] = []
        self.part: int | None = None

    async def goto(self, url: str) -> None:
        await self._window.goto(str(url))

    async def go_back(self) -> None:
        await self._window.page.go_back(wait_until="commit")

    async def go_forward(self) -> None:
        await self._window.page.go_forward(wait_until="commit")

    async def reload(self) -> None:
        await self._window.page.reload(wait_until="commit")

    async def noop(self, wait_ms: float = 1000) -> None:
        await asyncio.sleep(min(float(wait_ms), _LONGEST_WAIT_MS) / 1000)

    async def scroll(self, delta_x: float, delta_y: float) -> None:
        await self._window.page.mouse.wheel(float(delta_x), float(delta_y))

    async def fill(self, bid: str, value: str) -> None:
        element = await self._element(bid)
        await element.fill(str(value))
        await element.dispatch_event("keyup")  # Suggestions often wait for one.

    async def select_option(self, bid: str, options: str | list[str]) -> None:
        await (await self._element(bid)).select_option(_listed(options))

    async def click(self, bid: str, button: Any = "left", modifiers: Sequence[Any] = ()) -> None:
        await self._click(await self._element(bid), 1, button, modifiers)

    async def dblclick(self, bid: str, button: Any = "left", modifiers: Sequence[Any] = ()) -> None:
        await self._click(await self._element(bid), 2, button, modifiers)

    async def hover(self, bid: str) -> None:
        await (await self._element(bid)).hover()

    async def press(self, bid: str, key_comb: str) -> None:
        await (await self._element(bid)).press(re.sub(r"(?i)\bctrl\+", "Control+", str(key_comb)), no_wait_after=True)

    async def focus(self, bid: str) -> None:
        await (await self._element(bid)).focus()

    async def clear(self, bid: str) -> None:
        await self.fill(bid, "")

    async def drag_and_drop(self, from_bid: str, to_bid: str) -> None:
        source, target, mouse = await self._element(from_bid), await self._element(to_bid), self._window.page.mouse
        await source.hover()
        await mouse.down()
        try:
            await target.scroll_into_view_if_needed()
            if box := await target.bounding_box():  # In steps, since scripts follow a drag by its moves.
                await mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=10)
        finally:
            await mouse.up()

    async def upload_file(self, bid: str, file: str | list[str]) -> None:
        element = await self._element(bid)
        if await element.get_attribute("type") == "file":
            await element.set_input_files(_listed(file))
            return
        async with self._window.page.expect_file_chooser() as chooser:
            await element.click()
        await (await chooser.value).set_files(_listed(file))

    async def new_tab(self) -> None:
        self._window.page = await self._window.context.new_page()

    async def tab_focus(self, index: int) -> None:
        if not 0 <= int(index) < len(pages := self._window.context.pages):
            raise Refusal(f"The tabs are 0 to {len(pages) - 1}")
        self._window.page = pages[int(index)]
        await self._window.page.bring_to_front()

    async def tab_close(self) -> None:
        closing = self._window.page
        if len(self._window.context.pages) == 1:  # Chromium would exit with its last tab.
            await self.new_tab()
        await closing.close()

    async def screenshot(self) -> None:
        image = await self._window.page.screenshot(timeout=0)
        self.images = [*self.images[-3:], Image(media_type="image/png", base64=base64.b64encode(image).decode())]

    async def tree(self, part: int = 1) -> None:
        self.part = int(part)

    async def _click(self, element: ElementHandle, count: int, button: Any, modifiers: Sequence[Any]) -> None:
        element = (await element.evaluate_handle(_OR_ITS_LABEL)).as_element() or element
        await element.click(button=button, click_count=count, modifiers=list(modifiers), steps=_MOVES)


async def run(window: Window, code: str) -> Result:
    actions, failure = Actions(window), None
    calls = parse(code, actions)
    for number, (written, call) in enumerate(calls, 1):
        await window.current()
        window.begin_action()
        try:
            await window.bounded(call())
        except (Error, Refusal, Stuck, OSError, TypeError, ValueError) as error:
            failure = f"{written} failed: {cause_of(error)}" + (". The later calls did not run" * (number < len(calls)))
        await window.settle()
        if failure:
            break
    try:
        output = await window.bounded(_described(window, actions.part))
    except (Error, Stuck) as error:
        output, failure = "", ". ".join(filter(None, [failure, cause_of(error)]))
    notes = [note.text for note in window.take_notes()]
    if failure:
        notes.append(failure)
    return {"output": output, "notes": notes, "is_error": failure is not None, "images": actions.images}


def cause_of(error: Exception) -> str:
    if obstacles := _OBSTACLE.findall(str(error)):
        return str(obstacles[-1][-300:])
    return re.sub(r"^\w+\.\w+: (Error: )?", "", str(error).partition("\n")[0]).rstrip(".")


async def _described(window: Window, part: int | None) -> str:
    page, pages = await window.current(), window.context.pages
    try:
        lines = await window.ids.lines(page.main_frame)
    except Error:  # It navigated just now.
        await window.settle()
        lines = await window.ids.lines(page.main_frame)
    tabs = [f"Tab {n}{' (current)' * (each is page)}: {each.url[:200]}" for n, each in enumerate(pages)]
    title = [f"Title: {text[:200]}"] if (text := await page.title()) else []
    return "\n".join([f"URL: {page.url[:500]}", *title, *(tabs if len(tabs) > 1 else ()), paged(lines, part)])


def _listed(value: object) -> list[str]:
    return [str(each) for each in (value if isinstance(value, (list, tuple)) else [value])]
