"""The open tabs, what happens in them, and when they have come to rest."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Awaitable
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from playwright import async_api as playwright

from codeact_worker.browser.launch import launch
from codeact_worker.browser.tree import Ids

T = TypeVar("T")
NoteKind = Literal["console", "dialog", "download", "failed_download", "http_error", "new_tab", "uncaught_error"]

_SETTLE_SECONDS = 3
_ANNOUNCED_SECONDS = 1  # How long a tab or a download may take to begin.
_AWAITED_REQUESTS = ("document", "fetch", "xhr", "script", "stylesheet")
_MAX_NOTES = 12


class Note(NamedTuple):
    """An event in the browser that the result tells the model about."""

    kind: NoteKind
    text: str


class Stuck(Exception):
    """A page that does not answer. Its tab has been replaced."""


class Window:
    def __init__(self, context: playwright.BrowserContext, scratch: Path) -> None:
        self.context = context
        self.page = context.pages[0]
        self.ids = Ids()
        self.is_closed = False
        self.downloads: list[Path] = []
        self._notes: list[Note] = []
        self._folder = scratch / "downloads"
        self._seconds = 30.0
        self._earlier_downloads = 0
        self._pending: set[object] = set()
        self._changed = asyncio.Event()

    @classmethod
    async def open(cls, scratch: Path) -> Window:
        window = cls(context := await launch(scratch), scratch)
        await context.add_init_script(path=Path(__file__).with_name("watch.js"))
        await window._adopt(window.page)
        context.on("page", window._adopt)
        context.on("close", lambda _: setattr(window, "is_closed", True))
        context.on("dialog", window._on_dialog)
        context.on("console", window._on_console)
        context.on("weberror", lambda error: window.note("uncaught_error", f"Uncaught error: {error.error.message}"))
        context.on("request", window._on_request)
        context.on("response", window._on_response)
        context.on("requestfinished", window._end)
        context.on("requestfailed", window._on_failure)
        return window

    def limit(self, seconds: float) -> None:
        self._seconds = seconds
        self.context.set_default_timeout(1000 * min(seconds / 2, 3))  # For an element to become usable.
        self.context.set_default_navigation_timeout(0)

    def note(self, kind: NoteKind, text: str) -> None:
        self._notes.append(Note(kind, " ".join(text[:400].split())))

    def take_notes(self) -> list[Note]:
        """Return the notes and forget them. Console notes come last, so they are dropped first if there are many."""
        notes = list(dict.fromkeys(self._notes))
        self._notes = []
        return sorted(notes, key=lambda note: note.kind == "console")[:_MAX_NOTES]

    async def bounded(self, work: Awaitable[T]) -> T:
        """Playwright has no deadline for a page whose script never ends."""
        try:
            return await asyncio.wait_for(work, self._seconds)
        except asyncio.TimeoutError:
            stuck, self.page = self.page, await self.context.new_page()
            await stuck.close()
            raise Stuck(
                f"The page or its server did not answer in {self._seconds:g} s, so its tab was closed"
            ) from None

    async def current(self) -> playwright.Page:
        if self.page.is_closed():
            self.page = self.context.pages[-1] if self.context.pages else await self.context.new_page()
        return self.page

    async def goto(self, url: str) -> playwright.Response | None:
        has_scheme = "://" in url or url.startswith(("about:", "data:"))
        scheme = (
            "file://" if url.startswith("/") else "http://" if url.startswith(("localhost", "127.")) else "https://"
        )
        try:
            return await self.page.goto(url if has_scheme else scheme + url, wait_until="domcontentloaded")
        except playwright.Error as error:
            if "Download is starting" not in error.message:
                raise
            self._expect("download")
            return None

    def begin_action(self) -> None:
        self._earlier_downloads = len(self.downloads)
        self._pending.clear()  # A request that never ends is waited for only once.

    async def settle(self) -> None:
        """Until the requests, tabs, downloads, short timers and animations that an action began are over."""
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._rest(), min(_SETTLE_SECONDS, self._seconds / 2))

    async def _rest(self) -> None:
        while True:
            while self._pending:
                self._changed.clear()
                await self._changed.wait()
            page = await self.current()
            with contextlib.suppress(playwright.Error):  # It has navigated or closed, so look again.
                if (
                    await page.evaluate("window[Symbol.for('codeact')]?.rest()") == "download"
                    and len(self.downloads) == self._earlier_downloads
                ):
                    self._expect("download")
                if not self._pending and page is self.page:
                    return

    async def download_after(self, count: int) -> Path:
        while len(self.downloads) <= count:
            self._changed.clear()
            await self._changed.wait()
        return self.downloads[count]

    def _expect(self, kind: str) -> None:
        self._pending.add(kind)
        asyncio.get_running_loop().call_later(_ANNOUNCED_SECONDS, self._end, kind)

    def _end(self, work: object) -> None:
        self._pending.discard(work)
        self._changed.set()

    async def _adopt(self, page: playwright.Page) -> None:
        page.on("download", self._on_download)
        with contextlib.suppress(playwright.Error):  # It closed at once.
            if await page.opener():
                self.page = page
                self.note("new_tab", "A new tab opened, and is now the current one")
            self._end("tab")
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
        self._end(request)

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
        path = next(self._folder / each for each in names if not (self._folder / each).exists())
        self._pending.add(download)
        in_progress = Note("download", f"A download is under way, to {path}")
        self.note(in_progress.kind, in_progress.text)
        try:
            await download.save_as(path)
            self.downloads.append(path)
            self.note("download", f"Downloaded {path}")
        except playwright.Error as error:
            self.note("failed_download", f"The download of {name} failed: {error.message}")
        self._notes = [note for note in self._notes if note != in_progress]
        self._end("download")
        self._end(download)
