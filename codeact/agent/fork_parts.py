"""Puts together the fork of an agent that is at hand, which can also take over what its sandbox has installed."""

import dataclasses

from codeact.agent.assembly import Assembly, Parent
from codeact.agent.forking import Forked, ForkRequest, fork
from codeact.agent.opening import Opened, in_workspace
from codeact.errors import SandboxError
from codeact.events import Notice
from codeact.hooks import Hooks
from codeact.portal import in_thread, together, until_stopped
from codeact.runtime.installed import pack
from codeact.runtime.supervisor import Origin


async def forked_parts(parts: Assembly, request: ForkRequest) -> Assembly:
    await parts.variables.save()
    made: list[Forked] = []
    origins: list[tuple[Origin | None, list[Notice]]] = []

    async def copy_history_and_files() -> None:
        arguments = (
            parts.loop.conversation.log,
            parts.settings.core.workspace_base,
            request,
            parts.supplied.log_folder,
        )
        made.append(await until_stopped(lambda stop: fork(*arguments, stop), lambda each: each.conversation.close()))

    async def pack_installed() -> None:
        origins.append(await origin_of(parts, shares_workspace=request.folder is None))

    await together(copy_history_and_files(), pack_installed())
    [forked] = made
    [(origin, notices)] = origins
    opened = Opened(forked.conversation, in_workspace(parts.settings, forked.workspace), [*forked.notices, *notices])
    hooks = Hooks(parts.hooks.before_call, parts.hooks.after_call, parts.hooks.on_event)
    parent = Parent(parts, parts.loop.toolbox.scope.models.main, origin)
    return await in_thread(Assembly, opened, dataclasses.replace(parts.supplied, hooks=hooks), parent)


async def origin_of(parts: Assembly, shares_workspace: bool) -> tuple[Origin | None, list[Notice]]:
    """Return what another sandbox takes over from this agent's, and a warning if what is installed is not among it."""
    supervisor = parts.runtime.writable
    origin = Origin(await supervisor.launcher(), None) if supervisor.backend else None
    if origin is None or supervisor.connection is None:
        return origin, []
    if origin.launcher.kept and shares_workspace:  # Both then use the one kept sandbox.
        await supervisor.connection.keeper.save_now()
        return origin, []
    try:
        origin.installed = await pack(supervisor.connection, origin.launcher.kept)
    except SandboxError as error:
        return origin, [Notice(text=str(error))]
    return origin, []
