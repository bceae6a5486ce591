"""One running worker, from its launch until nothing of it is left."""

import asyncio
import contextlib
import dataclasses
import os
from typing import Any

from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.events import Listener, Notice, ToolResult
from codeact.portal import in_thread
from codeact.runtime.copying import Copier
from codeact.runtime.guards import change_git_config, explain_guards
from codeact.runtime.keeper import SystemKeeper
from codeact.runtime.launcher import Launcher, Link, Workspace
from codeact.runtime.layout import Layout
from codeact.runtime.network.gateway import Gateway
from codeact.text import well_formed
from codeact.tools.paths import SharedFolders
from codeact_worker.protocol.channel import Channel, ChannelClosed, Handler
from codeact_worker.protocol.result import Refusal

_LINK_SECONDS = 30


class Connection:
    """The channel to one worker, and everything on the host that lasts as long as that worker."""

    layout: Layout

    def __init__(
        self,
        launcher: Launcher,
        settings: Settings,
        emit: Listener,
        handlers: dict[str, Handler],
        layout: Layout | None,
    ) -> None:
        """Launch a worker. Without a layout, it makes its own from the settings."""
        self.channel = Channel(handlers)
        self.gateway = Gateway(self.channel, settings.sandbox, emit)
        handlers["connect"] = self.gateway.connect
        handlers["git_config"] = self._change_git_config
        self.keeper = SystemKeeper(self.channel, emit)
        self.unlinked: list[str] = []
        """The paths of the host that do not resolve in the sandbox, though they should."""
        self._settings = settings
        self._emit = emit
        self._lacks_a_link = False
        self._copier: Copier | None = None
        self._launch = asyncio.ensure_future(self._launch_and_attach(launcher, layout))

    async def launched(self) -> Link:
        return await asyncio.shield(self._launch)

    async def lost_because(self) -> str | None:
        """Bring the sandbox up to date with what the user did on the host, or say why it must be replaced."""
        watch = self.layout.watch
        if watch.needs_rescan():
            await in_thread(watch.rescan)
        if unguarded := watch.unguarded():
            return f"had stopped to guard the new {unguarded.name}"
        if links := watch.new_links():
            with contextlib.suppress(ChannelClosed, Refusal, TimeoutError):
                failed = await asyncio.wait_for(self.channel.call("link", {"links": links}), _LINK_SECONDS)
                if any(name in failed and name not in self.unlinked for name in links):
                    self._lacks_a_link = True
        if self._lacks_a_link:
            return "had stopped to guard a new worktree"
        return "had stopped" if self.channel.closed_because else None

    async def act(self, action: dict[str, Any]) -> Any:
        """Run an action in the worker, and return its reply.

        A copied workspace is synchronised before and after the action, so that a crash loses one action at most.
        """
        if self._copier:
            await self._copier.exchange()
        try:
            reply = await self.channel.call("act", action)
        finally:
            self.layout.watch.note_action()
            if self._copier:
                await self._copier.exchange()
        if self.layout.watch.needs_rescan():  # What the agent made is marked at once, in case we are killed.
            await in_thread(self.layout.watch.rescan)
        is_still_running = isinstance(reply, dict) and reply.get("state") in ("running", "waiting_for_input")
        self.keeper.note_action(is_over=not is_still_running)
        return reply

    def shared_folders(self) -> SharedFolders:
        return dataclasses.replace(self.layout.shared, synchronise=self._copier.exchange if self._copier else None)

    def notes_on(self, result: ToolResult) -> list[str]:
        """Return what the model should know of an action with this result: what the sandbox refused, and why."""
        output = result.output if result.is_error or result.exit_code is not None else ""
        return [*self.gateway.take_refusals(), *explain_guards(output, self.layout)]

    async def close(self) -> None:
        """Stop the worker and clean up. Wait for a launch that is under way, so that nothing is left behind."""
        await asyncio.wait([self._launch])
        await self.keeper.close()
        self.channel.close("it was closed")
        await self.gateway.close()
        if self._launch.exception() is None:
            await in_thread(self._launch.result().close)
        if hasattr(self, "layout"):
            for warning in await in_thread(self.layout.close):
                self._emit(Notice(text=well_formed(warning)))

    async def _launch_and_attach(self, launcher: Launcher, layout: Layout | None) -> Link:
        try:
            if layout is not None:
                await in_thread(layout.refuse_links)
            self.layout = layout or await in_thread(Layout, self._settings, launcher)
        except OSError as error:
            cause = f"{os.fsdecode(error.filename or '')}: {error.strerror}"
            raise SandboxError(f"The sandbox's folders could not be prepared. {cause}.") from None
        if launcher.workspace is Workspace.COPIED:
            self._copier = Copier(self.channel, self._settings, self.layout, self._emit)
        link = await in_thread(launcher.launch, self.layout.mounts)
        await link.attach(self.channel)
        return link

    async def _change_git_config(self, config: Any, changes: Any) -> None:
        for notice in await in_thread(change_git_config, self.layout, self._settings, config, changes):
            self._emit(Notice(level="info", text=notice))
