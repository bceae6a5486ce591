"""One running worker, from its launch until nothing of it is left."""

import asyncio
import os
from pathlib import Path
from typing import Any

from codeact.config.schema import Settings
from codeact.events import Listener
from codeact.portal import in_thread
from codeact.runtime.copying import Copier
from codeact.runtime.launcher import Launcher, Link
from codeact.runtime.mounts import Guarded, guarded_in
from codeact.runtime.network.gateway import Gateway
from codeact_worker.channel import Channel, Handler


class Connection:
    def __init__(self, launcher: Launcher, settings: Settings, emit: Listener, handlers: dict[str, Handler]) -> None:
        self.channel = Channel(handlers)
        self.gateway = Gateway(self.channel, settings.sandbox, emit)
        handlers["connect"] = self.gateway.connect
        guarded, is_copy = (
            Guarded([], []) if launcher.name == "none" else guarded_in(settings),
            launcher.setup["is_copy"],
        )
        self._copier = Copier(self.channel, settings, guarded, emit) if is_copy else None
        self._inodes = {path: _inode(path) for path in ([] if is_copy else guarded.read_only)}
        self._launch = asyncio.ensure_future(self._launch_and_attach(launcher))

    async def launched(self) -> Link:
        return await asyncio.shield(self._launch)

    def lost_because(self) -> str | None:
        """A file that the host has replaced, as git and editors do, is no longer under its read-only mount."""
        replaced = next((path for path, inode in self._inodes.items() if _inode(path) != inode), None)
        if replaced is not None:
            return f"had stopped to guard the new {replaced.name}"
        return "had stopped" if self.channel.closed_because else None

    async def act(self, action: dict[str, Any]) -> Any:
        """A copied workspace is brought up to date on both sides of it, so that a crash loses one action at most."""
        if self._copier is None:
            return await self.channel.call("act", action)
        await self._copier.exchange()
        try:
            return await self.channel.call("act", action)
        finally:
            await self._copier.exchange()

    async def close(self) -> None:
        """Waits for a launch that is under way, so that nothing is left behind."""
        await asyncio.wait([self._launch])
        self.channel.close("it was closed")
        await self.gateway.close()
        if self._launch.exception() is None:
            await in_thread(self._launch.result().close)

    async def _launch_and_attach(self, launcher: Launcher) -> Link:
        link = await in_thread(launcher.launch)
        await link.attach(self.channel)
        return link


def _inode(path: Path) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None
