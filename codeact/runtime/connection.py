"""One running worker: a channel, and two threads that carry its bytes."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Mapping

from codeact.portal import in_thread
from codeact.runtime.launcher import Launcher, Link
from codeact_worker.channel import Channel, Handler

_MAX_UNHANDLED_READS = 16


class Connection:
    def __init__(self, launcher: Launcher, handlers: Mapping[str, Handler]) -> None:
        self._loop = asyncio.get_running_loop()
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_MAX_UNHANDLED_READS)
        self._link: asyncio.Future[Link] = self._loop.create_future()
        self.channel = Channel(self._outbox.put, handlers)
        threading.Thread(target=self._launch_and_read, args=(launcher,), daemon=True).start()

    async def launched(self) -> Link:
        return await asyncio.shield(self._link)

    async def close(self) -> None:
        """Waits for a launch that is under way, so that nothing is left behind."""
        self.channel.close("it was closed")
        self._outbox.put(None)
        await asyncio.wait([self._link])
        if self._link.exception() is None:
            await in_thread(self._link.result().close)

    def _launch_and_read(self, launcher: Launcher) -> None:
        # Launched from here because bubblewrap ends with the thread that started it.
        try:
            link = launcher.launch()
        except Exception as error:
            self._loop.call_soon_threadsafe(self._link.set_exception, error)
            return
        self._loop.call_soon_threadsafe(self._link.set_result, link)
        threading.Thread(target=self._write, args=(link,), daemon=True).start()
        with contextlib.suppress(OSError, ValueError):  # Closed under us.
            while data := link.read():
                self._room.acquire()
                self._loop.call_soon_threadsafe(self._feed, data)
        self._loop.call_soon_threadsafe(self.channel.close, "it exited")

    def _feed(self, data: bytes) -> None:
        self._room.release()
        self.channel.feed(data)

    def _write(self, link: Link) -> None:
        with contextlib.suppress(OSError, ValueError):  # The reader reports that it has gone.
            for data in iter(self._outbox.get, None):
                link.write(data)
