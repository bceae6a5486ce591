"""Keeps a remote sandbox's copy of the workspace and the user's own alike."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

from codeact.config.schema import Settings
from codeact.deadlines import awake_timeout
from codeact.events import Listener, Notice
from codeact.portal import in_thread
from codeact.runtime.layout import Layout
from codeact.text import well_formed
from codeact_worker.protocol.channel import Channel
from codeact_worker.protocol.mirror import Mirror, is_under

_BATCH_SECONDS = 600


class Copier:
    """The copier exchanges changed files between the user's workspace and a remote sandbox's copy of it."""

    def __init__(self, channel: Channel, settings: Settings, layout: Layout, emit: Listener) -> None:
        root = settings.core.workspace_base
        self._channel = channel
        self._emit = emit
        self._mirror = Mirror(layout.source, _is_under([*layout.guarded.hidden, *layout.uncopied], root))
        is_guarded = _is_under(layout.guarded.read_only, root)
        self._is_read_only = (lambda _: True) if settings.sandbox.read_only else is_guarded
        self._lock = asyncio.Lock()

    async def exchange(self) -> None:
        """Copy the changes in both directions. This cannot be cancelled, since that would lose a batch of files."""
        await asyncio.shield(self._exchange())

    async def _exchange(self) -> None:
        async with self._lock:
            reply = await self._call("changes")
            while reply["batch"]:
                await in_thread(self._mirror.apply, reply["batch"], self._is_read_only)
                reply = await self._call("changes")
            while batch := await in_thread(self._mirror.next_batch):
                await self._call("apply", batch=batch)
            problems = [*self._mirror.problems, *reply["problems"]]
            self._mirror.problems = []
            for problem in problems[:10]:
                self._emit(Notice(text=f"{well_formed(str(problem))[:500]}."))

    async def _call(self, method: str, **params: object) -> dict[str, list[object]]:
        async with awake_timeout(_BATCH_SECONDS):
            return dict(await self._channel.call(method, params))


def _is_under(paths: list[Path], root: Path) -> Callable[[bytes], bool]:
    return is_under([os.fsencode(path.relative_to(root)) for path in paths])
