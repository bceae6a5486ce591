"""The open tabs, what happens in them, and when they have become idle."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from playwright import async_api as playwright

from codeact_worker.browser.launch import launch
from codeact_worker.browser.tree import ElementIds

T = TypeVar("T")
NoteKind = Literal["console", "dialog", "download", "http_error", "new_tab", "uncaught_error"]

_SETTLE_SECONDS = 3
_EXPECT_SECONDS = 1  # An expected tab or download may take this long to begin.
_AWAITED_REQUESTS = ("document", "fetch", "xhr", "script", "stylesheet")
_MAX_NOTES = 12


class Note(NamedTuple):
    """An event in the browser that the result tells the model about."""

    kind: NoteKind
    text: str


class PageTimeout(Exception):
    """The error for a page that did not answer in time. Its tab has been replaced."""


class Window:
    """The browser's tabs, with the requests, downloads and notes that come from them."""

    def __init__(self, context: playwright.BrowserContext, scratch: Path) -> None:
        self.context = context
        self.page = context.pages[0]
        self.ids = ElementIds()
        self.is_closed = False
        self.downloads: list[Path | playwright.Error] = []
        """How each download has ended."""
        self._notes: list[Note] = []
        self._download_folder = scratch / "downloads"
        self._timeout = 30.0
        self._earlier_downloads = 0
        self._pending: set[object] = set()
        self._changed = asyncio.Event()

    @classmethod
    async def open(cls, scratch: Path) -> Window:
        context = await launch(scratch)
        window = cls(context, scratch)
        await context.add_init_script(path=Path(__file__).with_name("watch.js"))
        await window._watch_page(window.page)
        context.on("page", window._watch_page)
        context.on("close", lambda _: setattr(window, "is_closed", True))
        context.on("dialog", window._on_dialog)
        context.on("console", window._on_console)
        context.on("weberror", lambda error: window.note("uncaught_error", f"Uncaught error: {error.error.message}"))
        context.on("request", window._on_request)
        context.on("response", window._on_response)
        context.on("requestfinished", window._mark_done)
        context.on("requestfailed", window._on_failure)
        return window

    def set_timeout(self, seconds: float) -> None:
        self._timeout = seconds
        self.context.set_default_timeout(1000 * min(seconds / 2, 3))  # An element has this long to become usable.
        self.context.set_default_navigation_timeout(0)

    def note(self, kind: NoteKind, text: str) -> None:
        self._notes.append(Note(kind, " ".join(text[:400].split())))

    def take_notes(self) -> list[Note]:
        """Return the notes and forget them. Console notes come last, so they are dropped first if there are many."""
        notes = list(dict.fromkeys(self._notes))
        self._notes = []
        return sorted(notes, key=lambda note: note.kind == "console")[:_MAX_NOTES]

    async def with_timeout(self, work: Awaitable[T]) -> T:
        """Await `work`, and replace the tab if it hangs. Playwright has no deadline for a script that never ends."""
        try:
            return await asyncio.wait_for(work, self._timeout)
        except asyncio.TimeoutError:
            stuck = self.page
            self.page = await self.context.new_page()
            await stuck.close()
            raise PageTimeout(
                f"The page or its server did not answer in {self._timeout:g} s, so its tab was closed"
            ) from None

    async def current(self) -> playwright.Page:
        if self.page.is_closed():
            self.page = self.context.pages[-1] if self.context.pages else await self.context.new_page()
        return self.page

    async def goto(self, url: str) -> playwright.Response | None:
        try:
            return await self.page.goto(_with_scheme(url), wait_until="domcontentloaded")
        except playwright.Error as error:
            if "Download is starting" not in error.message:
                raise
            self._expect("download")
            return None

    def begin_action(self) -> None:
        self._earlier_downloads = len(self.downloads)
        self._pending.clear()  # A request that never ends is waited for only once.

    async def settle(self) -> None:
        """Wait until the requests, tabs, downloads, short timers and animations that an action began are over."""
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._wait_until_idle(), min(_SETTLE_SECONDS, self._timeout / 2))

    async def _wait_until_idle(self) -> None:
        while True:
            while self._pending:
                self._changed.clear()
                await self._changed.wait()
            page = await self.current()
            with contextlib.suppress(playwright.Error):  # If the page has navigated or closed, look again.
                outcome = await page.evaluate("window[Symbol.for('codeact')]?.waitUntilIdle()")
                if outcome == "download" and len(self.downloads) == self._earlier_downloads:
                    self._expect("download")
                if not self._pending and page is self.page:
                    return

    async def download_after(self, count: int) -> Path:
        """Wait for the download that follows the first `count`, and return its path or raise its error."""
        while len(self.downloads) <= count:
            self._changed.clear()
            await self._changed.wait()
        outcome = self.downloads[count]
        if isinstance(outcome, playwright.Error):
            raise outcome
        return outcome

    def _expect(self, kind: str) -> None:
        """Count a tab or a download that is about to begin as pending, for a short time at most."""
        self._pending.add(kind)
        asyncio.get_running_loop().call_later(_EXPECT_SECONDS, self._mark_done, kind)

    def _mark_done(self, work: object) -> None:
        self._pending.discard(work)
        self._changed.set()

    async def _watch_page(self, page: playwright.Page) -> None:
        page.on("download", self._on_download)
        with contextlib.suppress(playwright.Error):  # The page may have closed at once.
            if await page.opener():
                self.page = page
                self.note("new_tab", "A new tab opened, and is now the current one")
            self._mark_done("tab")
            session = await self.context.new_cdp_session(page)
            session.on("Page.windowOpen", lambda _: self._expect("tab"))
            await session.send("Page.enable")

    def _on_request(self, request: playwright.Request) -> None:
        if request.resource_type in _AWAITED_REQUESTS:
            self._pending.add(request)

    def _on_response(self, response: playwright.Response) -> None:
        if response.status >= 400 and response.request.resource_type in _AWAITED_REQUESTS:
            self.note("http_error", f"HTTP {response.status} from {response.url}")

    def _on_failure(self, request: playwright.Request) -> None:
        if request.failure != "net::ERR_ABORTED":
            self.note("console", f"Console: {request.failure} at {request.url}")
        elif request.is_navigation_request():  # That is how a download begins.
            self._expect("download")
        self._mark_done(request)

    def _on_console(self, message: playwright.ConsoleMessage) -> None:
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.note("console", f"Console error: {message.text}")

    async def _on_dialog(self, dialog: playwright.Dialog) -> None:
        self.note("dialog", f"Dialog ({dialog.type}), accepted: {dialog.message}")
        with contextlib.suppress(playwright.Error):
            await dialog.accept(dialog.default_value)

    async def _on_download(self, download: Any) -> None:
        name = Path(Path(download.suggested_filename).name)
        names = itertools.chain([name.name], (f"{name.stem}-{number}{name.suffix}" for number in itertools.count(2)))
        path = next(self._download_folder / each for each in names if not (self._download_folder / each).exists())
        self._pending.add(download)
        in_progress = Note("download", f"A download is under way, to {path}")
        self.note(in_progress.kind, in_progress.text)
        try:
            await download.save_as(path)
            self.downloads.append(path)
            self.note("download", f"Downloaded {path}")
        except playwright.Error as error:
            failure = playwright.Error(f"The download of {name} failed: {error.message}")
            self.downloads.append(failure)
            self.note("download", failure.message)
        self._notes = [note for note in self._notes if note != in_progress]
        self._mark_done("download")
        self._mark_done(download)


def _with_scheme(url: str) -> str:
    if "://" in url or url.startswith(("about:", "data:")):
        return url
    if url.startswith("/"):
        return f"file://{url}"
    if url.startswith(("localhost", "127.")):
        return f"http://{url}"
    return f"https://{url}"
