"""The worker's side of the checkout: what the host asks for at the start, and between actions."""

from __future__ import annotations

import asyncio
import functools
import os
from pathlib import Path
from typing import Any

from codeact_worker.checkout.covers import fill
from codeact_worker.checkout.links import make_links
from codeact_worker.checkout.programs import install_programs
from codeact_worker.checkout.survey import survey
from codeact_worker.protocol.channel import Channel, Handler
from codeact_worker.protocol.startup import Checkout


class CheckoutService:
    """Makes the user's checkout work in one sandbox, and answers the host's requests about it."""

    def __init__(self, checkout: Checkout, workspace: str, host: Channel) -> None:
        self._checkout = checkout
        self._workspace = workspace
        self._host = host
        self.cover_paths = [cover["path"] for cover in checkout["covers"]]

    async def link(self, links: dict[str, str]) -> list[str]:
        """Make the symbolic links, and return the names that could not be linked."""
        return make_links(links, self._checkout["mounted"])

    async def serve(self, scratch: Path, python: str) -> dict[str, Handler]:
        """Put our programs on PATH, and return the methods that the host may call from now on."""
        socket = scratch / "git-config"
        install_programs(scratch / "bin", self.cover_paths, self._checkout["guarded_configs"], socket)
        if self._checkout["guarded_configs"]:
            loop = asyncio.get_running_loop()
            self._server = await loop.create_unix_server(lambda: Channel({"git_config": self._change_config}), socket)
        if self.cover_paths:
            os.environ.setdefault("UV_VENV_CLEAR", "1")  # `uv venv` refuses a folder that we have already filled.
        return {"link": self.link, "fill_covers": functools.partial(self._fill_covers, python), "survey": self._survey}

    async def _change_config(self, **params: Any) -> Any:
        return await self._host.call("git_config", params)

    async def _fill_covers(self, python: str) -> list[str]:
        """Fill the covers, and return a notice for each one that failed or whose contents were replaced."""
        notices = []
        for cover in self._checkout["covers"]:
            try:
                if await asyncio.to_thread(fill, cover, python):
                    notices.append(f"Your packages have changed, so the sandbox's own {cover['path']} was made anew.")
            except OSError as error:
                notices.append(f"The sandbox's own {cover['path']} starts empty: {error}.")
        return notices

    async def _survey(self) -> dict[str, Any]:
        return await asyncio.to_thread(survey, self._workspace)
