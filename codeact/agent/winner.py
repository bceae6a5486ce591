"""Makes the winning attempt's work the conversation's own: its files, its steps, its variables and its packages."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codeact.agent.assembly import Assembly
from codeact.agent.loop import ActiveTurn
from codeact.agent.winners_events import events_to_take
from codeact.errors import SandboxError, Stopped, StorageError
from codeact.events import Notice, Result
from codeact.paths import relocated
from codeact.portal import despite_cancellation, in_thread
from codeact.runtime.installed import Installed, pack, unpack
from codeact.store.copies.attempts import AttemptCopies, Places
from codeact.store.copies.changes import Comparison
from codeact.store.undo.report import listed
from codeact.tools.nesting import replaced
from codeact_worker.protocol.startup import MAIN_SESSION


@dataclass
class Winner:
    """The attempt that passed first. Its sandbox is still running."""

    number: int
    parts: Assembly
    result: Result
    places: Places
    agent: object
    """Its sandbox would end if this were collected."""
    has_landed: bool = False
    """Whether its changes are in the user's folder."""


async def take_over(
    parts: Assembly, winner: Winner, copies: AttemptCopies, at_start: Installed, turn: ActiveTurn
) -> Any:
    """Return the answer. Raises `Stopped` or `StorageError`, with the workspace untouched, if the work cannot land.

    `at_start` is what the attempts began with. Once the files are on their way, an interrupt comes too late.
    """
    checkpoints = parts.loop.checkpoints

    async def land_and_install(comparisons: list[Comparison], installed: Installed) -> Any:
        await _land(parts, winner, copies, comparisons)
        await _install(parts, at_start, installed)
        return await in_thread(_with_users_paths, winner.result.answer, winner.places)

    with contextlib.closing(await _installed_by(winner, parts)) as installed:
        await winner.parts.close()  # From here on, no job of its sandbox can change its copy.
        checkpoints.begin_turn()
        try:
            await checkpoints.ready()
            comparisons = await in_thread(copies.compare, winner.number)
            _refuse_conflicts(comparisons, winner, copies.emptied)
            return await despite_cancellation(land_and_install(comparisons, installed))
        finally:
            await despite_cancellation(checkpoints.end_turn())
            turn.files = checkpoints.changed_files if winner.has_landed else []


async def _installed_by(winner: Winner, parts: Assembly) -> Installed:
    supervisor = winner.parts.runtime.writable
    try:
        return (
            await pack(supervisor.connection, None, supervisor.inherited_at) if supervisor.connection else Installed()
        )
    except SandboxError as error:
        parts.loop.conversation.record(Notice(text=str(error)))
        return Installed()


def _refuse_conflicts(comparisons: list[Comparison], winner: Winner, uncopied: list[Path]) -> None:
    workspace, copy = winner.places[0]
    paths = [path for each in comparisons for path in each.conflicts]
    if not paths:
        return

    def named(paths: list[Path]) -> str:
        names = [relocated(path, [(workspace, Path())]) for path in paths]
        return listed(["git's state" if ".git" in name.parts or name.is_absolute() else str(name) for name in names])

    in_the_way = [each for each in uncopied if any(map(each.is_relative_to, paths))]
    cause = f"{named(paths)} changed in the workspace meanwhile"
    if in_the_way:
        cause = f"it moved or removed a folder that holds your own {named(in_the_way)}"
    raise Stopped(
        "failed",
        f"Attempt {winner.number} passed the check, but {cause}, so none of its changes were made. "
        f"`codeact diff {winner.result.conversation}` shows them, and its copy is {copy}",
    )


async def _land(parts: Assembly, winner: Winner, copies: AttemptCopies, comparisons: list[Comparison]) -> None:
    """Change the files before the history, so that after a kill the history never tells of work that is not there."""
    try:
        await in_thread(copies.bring_back, comparisons)
    except StorageError as error:
        raise StorageError(
            f"Attempt {winner.number} passed the check, but its changes could not be made, so the workspace is "
            f"untouched. {str(error).rstrip('.')}. Its copy is {winner.places[0][1]}"
        ) from None
    winner.has_landed = True
    loop = parts.loop
    for event in await in_thread(events_to_take, winner.parts.loop.conversation.log, loop.conversation.log):
        loop.conversation.record(event)
    loop.inbox.extendleft(reversed(winner.parts.loop.inbox))
    parts.runtime.callers.variables.forget(*parts.runtime.callers.variables.versions)
    parts.take_unsaved_values(winner.parts)
    loop.undelivered = winner.parts.loop.undelivered
    # The history now tells of the winner's shell and kernel, so ours begin anew.
    await parts.runtime.writable.end_session(MAIN_SESSION)
    parts.note_new_sandbox()


async def _install(parts: Assembly, at_start: Installed, winners: Installed) -> None:
    """Install the winner's packages. If its changes call for a new sandbox, as `git init` does, that gets all."""
    supervisor = parts.runtime.writable
    try:
        is_replaced = supervisor.connection is None or bool(await supervisor.connection.lost_because())
        if is_replaced:
            await supervisor.close()
            await unpack(await supervisor.start(), at_start)
        await unpack(await supervisor.start(), winners, older_than=None if is_replaced else at_start.packed_at)
    except SandboxError as error:
        parts.loop.conversation.record(Notice(text=str(error)))
    else:
        parts.loop.startup.inherits_installed = bool(winners.archives)


def _with_users_paths(answer: Any, places: Places) -> Any:
    """Return the answer with the user's own folder in each path that names the copy, which is about to go."""
    back = [(copy, original) for original, copy in places]
    if type(answer) is str:
        return answer.replace(str(back[0][0]), str(back[0][1]))
    return replaced(answer, lambda part: relocated(part, back) if isinstance(part, Path) else part)
