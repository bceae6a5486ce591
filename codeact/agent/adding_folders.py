"""Gives an agent one more folder. Mounts are fixed at a sandbox's launch, so its parts are put together anew."""

import contextlib
import os
from pathlib import Path

from codeact.agent.assembly import Assembly, Parent
from codeact.agent.fork_parts import origin_of
from codeact.agent.opening import Opened
from codeact.config.schema import Settings
from codeact.errors import ConfigError
from codeact.events import Feedback
from codeact.portal import despite_cancellation, in_thread
from codeact.prompts import render
from codeact.runtime.checkout.folders import added_folders
from codeact.runtime.launcher import Workspace
from codeact.runtime.supervisor import Origin


async def parts_with_folder(parts: Assembly, folder: Path, is_read_only: bool) -> Assembly:
    """Return parts that go on with the same conversation, and end the present ones, which stay usable."""
    settings = _with_folder(parts, folder, is_read_only)
    target = added_folders(settings)[folder].target
    if (await parts.runtime.writable.launcher()).workspace is Workspace.COPIED:
        raise ConfigError("A folder cannot be added where the workspace is copied. Copy its files into the workspace.")
    await parts.variables.save()
    origin, notices = await origin_of(parts, shares_workspace=True)
    loop = parts.loop
    opened = Opened(loop.conversation, settings, [*loop.startup.notices, *notices])
    # Once the old sandbox has ended, stopping half way would lose what was installed in it.
    new_parts = await despite_cancellation(_replaced(parts, opened, origin))
    new_parts.loop.inbox = loop.inbox
    new_parts.loop.undelivered = loop.undelivered
    news = Feedback(reason="folder", text=render("added_folder", path=target, is_read_only=is_read_only))
    new_parts.loop.startup.news = [*loop.startup.news, news]
    return new_parts


async def _replaced(parts: Assembly, opened: Opened, origin: Origin | None) -> Assembly:
    await parts.close()
    parent = Parent(parts, parts.loop.toolbox.scope.models.main, origin)
    async with contextlib.AsyncExitStack() as on_failure:
        on_failure.callback(parts.note_new_sandbox)
        on_failure.callback(setattr, parts.runtime.writable, "origin", origin)
        new_parts = await in_thread(Assembly, opened, parts.supplied, parent)
        on_failure.push_async_callback(new_parts.close)
        await new_parts.loop.toolbox.start()
        await new_parts.runtime.set_read_only(parts.runtime.is_read_only)
        on_failure.pop_all()
    return new_parts


def _with_folder(parts: Assembly, folder: Path, is_read_only: bool) -> Settings:
    """Return the agent's settings with the folder, and with what has been changed in the running sandbox."""
    settings = parts.settings
    if not settings.sandbox.is_isolated:
        raise ConfigError("There is no sandbox, so the agent reaches every folder already. Name it in a message.")
    if not os.path.isdir(folder):
        raise ConfigError(f"{folder} is not a folder. Name one that exists.")
    if folder.resolve() == settings.core.workspace_base:
        raise ConfigError(f"{folder} is the workspace, which the agent has already.")
    others = [entry for entry in settings.sandbox.add_dirs if entry.removesuffix(":ro") != str(folder)]
    changes = {
        **parts.runtime.writable.changed_settings,
        "add_dirs": (*others, f"{folder}:ro" if is_read_only else str(folder)),
    }
    return settings.model_copy(update={"sandbox": settings.sandbox.model_copy(update=changes)})
