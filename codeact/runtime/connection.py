"""One running worker, from its launch until nothing of it is left."""

import asyncio
from typing import Any

from codeact.config.schema import Settings
from codeact.events import Listener
from codeact.portal import in_thread
from codeact.runtime.copying import Copier
from codeact.runtime.launcher import Launcher, Link
from codeact.runtime.mounts import guarded_in
from codeact.runtime.network.gateway import Gateway
from codeact_worker.channel import Channel, Handler


class Connection:
    def __init__(self, launcher: Launcher, settings: Settings, emit: Listener, handlers: dict[str, Handler]) -> None:
        self.channel = Channel(handlers)
        self.gateway = Gateway(self.channel, settings.sandbox, emit)
        handlers["connect"] = self.gateway.connect
        self._copier = Copier(self.channel, settings, guarded_in(settings), emit) if launcher.setup["is_copy"] else None
        self._launch = asyncio.ensure_future(self._launch_and_attach(launcher))

    async def launched(self) -> Link:
        return await asyncio.shield(self._launch)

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
