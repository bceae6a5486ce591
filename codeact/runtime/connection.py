"""One running worker, from its launch until nothing of it is left."""

import asyncio
from collections.abc import Mapping

from codeact.portal import in_thread
from codeact.runtime.launcher import Launcher, Link
from codeact_worker.channel import Channel, Handler


class Connection:
    def __init__(self, launcher: Launcher, handlers: Mapping[str, Handler]) -> None:
        self.channel = Channel(handlers)
        self._launch = asyncio.ensure_future(self._launch_and_attach(launcher))

    async def launched(self) -> Link:
        return await asyncio.shield(self._launch)

    async def close(self) -> None:
        """Waits for a launch that is under way, so that nothing is left behind."""
        await asyncio.wait([self._launch])
        self.channel.close("it was closed")
        if self._launch.exception() is None:
            await in_thread(self._launch.result().close)

    async def _launch_and_attach(self, launcher: Launcher) -> Link:
        link = await in_thread(launcher.launch)
        await link.attach(self.channel)
        return link
