"""Decides when a sandbox's system packages are saved: soon after each install, and once more at its end."""

import asyncio
import contextlib

from codeact.errors import SandboxError
from codeact.events import Listener, Notice, Progress
from codeact.portal import in_thread
from codeact.runtime.launcher import SystemSaver
from codeact_worker.protocol.channel import Channel, ChannelClosed
from codeact_worker.protocol.result import Refusal

_ASK_SECONDS = 30
_QUIET_SECONDS = 1


class SystemKeeper:
    """The keeper saves a sandbox's system packages at the right moments.

    It does nothing until `begin`, which is called only for a sandbox whose system is kept.
    """

    def __init__(self, channel: Channel, emit: Listener) -> None:
        self._channel = channel
        self._emit = emit
        self._save: SystemSaver | None = None
        self._saved_until = 0.0
        self._has_acted = False
        self._task: asyncio.Task[None] | None = None

    def begin(self, save: SystemSaver | None, now: float) -> None:
        """Start to keep the changes that are made after `now`.

        `now` is the sandbox's time after the worker's own changes to the system, which are not worth saving.
        """
        self._save = save
        self._saved_until = now

    def note_action(self, is_over: bool) -> None:
        """Save in the background if an action has installed something.

        Nothing is saved until the action is over, since a running command may be half way through an install.
        """
        self._has_acted = True
        if self._save and is_over and (self._task is None or self._task.done()):
            self._task = asyncio.ensure_future(self._save_changes(only_after_install=True))

    async def close(self) -> None:
        if not self._has_acted:
            return
        saving = asyncio.ensure_future(self.save_now())
        done, _ = await asyncio.wait([saving], timeout=_QUIET_SECONDS)
        if not done:
            self._emit(Progress(text="Saving the sandbox for the next conversation."))
        await saving

    async def save_now(self) -> None:
        """Save every change, also those that do not look like an install."""
        if self._task is not None:
            await self._task
        await self._save_changes(only_after_install=False)

    async def _save_changes(self, only_after_install: bool) -> None:
        if self._save is None:
            return
        with contextlib.suppress(ChannelClosed, Refusal, TimeoutError, TypeError, ValueError):  # The sandbox is lost.
            last_install, now = await asyncio.wait_for(self._channel.call("last_install", {}), _ASK_SECONDS)
            if only_after_install and last_install <= self._saved_until:
                return
            try:
                warnings = await in_thread(self._save, self._saved_until)
                self._saved_until = float(now)
            except SandboxError as error:
                warnings = [f"{error} They will be missing in the next conversation."]
            for warning in warnings:
                self._emit(Notice(text=warning))
