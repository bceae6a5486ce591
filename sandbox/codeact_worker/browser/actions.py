"""What `browser` can do, and what it answers."""

from __future__ import annotations

import asyncio
import base64
import re
from collections.abc import Sequence
from typing import Any

from playwright.async_api import ElementHandle, Error

from codeact_worker.browser.calls import parse
from codeact_worker.browser.tree import paginate
from codeact_worker.browser.window import PageTimeout, Window
from codeact_worker.protocol.result import Image, Refusal, Result

_MAX_WAIT_MS = 20_000
_POINTER_MOVES = 2  # Menus ignore the pointer's first move, and would take their first item.
# A styled checkbox is invisible, and its label is what people click.
_ELEMENT_OR_LABEL = (
    "e => (e.labels?.[0] && (e.offsetWidth < 2 || getComputedStyle(e).opacity == 0) && e.labels[0]) || e"
)
_OBSTACLE = re.compile(r"- (.*intercepts pointer events|element is (?:not|outside) .*|did not find some options)")


class Actions:
    """The functions that the model may call in `browser`. Each public method is one of them."""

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
        await asyncio.sleep(min(float(wait_ms), _MAX_WAIT_MS) / 1000)

    async def scroll(self, delta_x: float, delta_y: float) -> None:
        await self._window.page.mouse.wheel(float(delta_x), float(delta_y))

    async def fill(self, bid: str, value: str) -> None:
        element = await self._element(bid)
        await element.fill(str(value))
        await element.dispatch_event("keyup")  # Autocomplete often waits for this event.

    async def select_option(self, bid: str, options: str | list[str]) -> None:
        element = await self._element(bid)
        await element.select_option(_as_list(options))

    async def click(self, bid: str, button: Any = "left", modifiers: Sequence[Any] = ()) -> None:
        await self._click(await self._element(bid), 1, button, modifiers)

    async def dblclick(self, bid: str, button: Any = "left", modifiers: Sequence[Any] = ()) -> None:
        await self._click(await self._element(bid), 2, button, modifiers)

    async def hover(self, bid: str) -> None:
        element = await self._element(bid)
        await element.hover()

    async def press(self, bid: str, key_comb: str) -> None:
        element = await self._element(bid)
        await element.press(re.sub(r"(?i)\bctrl\+", "Control+", str(key_comb)), no_wait_after=True)

    async def focus(self, bid: str) -> None:
        element = await self._element(bid)
        await element.focus()

    async def clear(self, bid: str) -> None:
        await self.fill(bid, "")

    async def drag_and_drop(self, from_bid: str, to_bid: str) -> None:
        source = await self._element(from_bid)
        target = await self._element(to_bid)
        mouse = self._window.page.mouse
        await source.hover()
        await mouse.down()
        try:
            await target.scroll_into_view_if_needed()
            if box := await target.bounding_box():
                # Move in steps, since scripts follow a drag by its mouse moves.
                await mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=10)
        finally:
            await mouse.up()

    async def upload_file(self, bid: str, file: str | list[str]) -> None:
        element = await self._element(bid)
        if await element.get_attribute("type") == "file":
            await element.set_input_files(_as_list(file))
            return
        async with self._window.page.expect_file_chooser() as chooser_event:
            await element.click()
        chooser = await chooser_event.value
        await chooser.set_files(_as_list(file))

    async def new_tab(self) -> None:
        self._window.page = await self._window.context.new_page()

    async def tab_focus(self, index: int) -> None:
        pages = self._window.context.pages
        if not 0 <= int(index) < len(pages):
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
        element = (await element.evaluate_handle(_ELEMENT_OR_LABEL)).as_element() or element
        await element.click(button=button, click_count=count, modifiers=list(modifiers), steps=_POINTER_MOVES)


async def run(window: Window, code: str) -> Result:
    """Run the calls in `code` until one fails, and then describe the page."""
    actions = Actions(window)
    failure = None
    calls = parse(code, actions)
    for number, (source, call) in enumerate(calls, 1):
        await window.current()
        window.begin_action()
        try:
            await window.with_timeout(call())
        except (Error, Refusal, PageTimeout, OSError, TypeError, ValueError) as error:
            failure = f"{source} failed: {cause_of(error)}"
            if number < len(calls):
                failure += ". The later calls did not run"
        await window.settle()
        if failure:
            break
    try:
        output = await window.with_timeout(_describe_page(window, actions.part))
    except (Error, PageTimeout) as error:
        output = ""
        failure = ". ".join(filter(None, [failure, cause_of(error)]))
    notes = [note.text for note in window.take_notes()]
    if failure:
        notes.append(failure)
    return {"output": output, "notes": notes, "is_error": failure is not None, "images": actions.images}


def cause_of(error: Exception) -> str:
    """Return the one line of an error that says why the action failed."""
    if obstacles := _OBSTACLE.findall(str(error)):
        return str(obstacles[-1][-300:])
    return re.sub(r"^\w+\.\w+: (Error: )?", "", str(error).partition("\n")[0]).rstrip(".")


async def _describe_page(window: Window, part: int | None) -> str:
    page = await window.current()
    pages = window.context.pages
    try:
        lines = await window.ids.lines(page.main_frame)
    except Error:  # The page has just navigated.
        await window.settle()
        lines = await window.ids.lines(page.main_frame)
    tabs = []
    for index, tab in enumerate(pages):
        marker = " (current)" if tab is page else ""
        tabs.append(f"Tab {index}{marker}: {tab.url[:200]}")
    title = await page.title()
    header = [f"URL: {page.url[:500]}"]
    if title:
        header.append(f"Title: {title[:200]}")
    if len(tabs) > 1:
        header += tabs
    return "\n".join([*header, paginate(lines, part)])


def _as_list(value: object) -> list[str]:
    if isinstance(value, (list, tuple)):
        return [str(each) for each in value]
    return [str(value)]
