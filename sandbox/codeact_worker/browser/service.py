"""The contracts of `browser` and `web_read`."""

from __future__ import annotations

import asyncio
import functools
import importlib
import os
from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING

from codeact_worker.protocol.channel import Channel, connect_stdio
from codeact_worker.protocol.result import Refusal, Result

if TYPE_CHECKING:
    from codeact_worker.browser.window import Window

_NO_PLAYWRIGHT = (
    "The browser needs the package {}. Under Docker, use a base image for which it exists; otherwise the user must "
    "install codeact's `browser` extra. The other tools still work, and curl fetches pages."
)


class _Service:
    """Handles the worker's requests in the browser's process, and opens the window on first use."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._window: Window | None = None

    async def handle(self, module: str, text: str, timeout: float, directory: str) -> Result:
        """Pass `text` to the `run` function of `module`, which is imported late since its packages may be missing."""
        os.chdir(directory)
        try:
            from codeact_worker.browser.window import Window

            run = importlib.import_module(f"{__package__}.{module}").run
        except ImportError as error:
            raise Refusal(_NO_PLAYWRIGHT.format(error.name)) from None
        if self._window is None or self._window.is_closed:
            self._window = await asyncio.shield(Window.open(self._scratch))
        self._window.set_timeout(timeout)
        work: Awaitable[Result] = run(self._window, text)
        return await work


async def serve(scratch: Path) -> None:
    handle = _Service(scratch).handle
    channel = Channel({"act": functools.partial(handle, "actions"), "read": functools.partial(handle, "reading")})
    await connect_stdio(channel)
    await channel.closed.wait()
    os._exit(0)  # Playwright's driver closes Chromium when its pipe closes.
