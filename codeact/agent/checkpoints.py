"""Takes a conversation's checkpoints, and takes its turns back."""

import asyncio
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from codeact.agent.conversation import Conversation
from codeact.agent.timeline import Turn
from codeact.errors import StorageError
from codeact.events import Checkpoint, Notice, Undo
from codeact.portal import in_thread
from codeact.store.revert import Report, diff, refusal, revert
from codeact.store.snapshots import Snapshots


class Checkpoints:
    def __init__(self, conversation: Conversation, workspace: Path, is_on: bool = True) -> None:
        self._conversation = conversation
        self._timeline = conversation.timeline
        self._workspace = workspace
        self._is_on = is_on

    @functools.cached_property
    def _snapshots(self) -> Snapshots:
        return Snapshots(self._workspace)

    async def take(self, moment: Literal["before", "after"]) -> None:
        """It ends even if the turn is interrupted, and one that fails does not stop the work."""
        taking = asyncio.ensure_future(self._take(moment))
        try:
            await asyncio.shield(taking)
        finally:
            await asyncio.wait([taking])

    async def _take(self, moment: Literal["before", "after"]) -> None:
        if not self._is_on or (moment == "after" and not (self._timeline.turns and self._timeline.turns[-1].before)):
            return
        try:
            snapshot = await in_thread(self._snapshots.take)
        except StorageError as error:
            self._is_on = False
            self._conversation.record(
                Notice(text=f"There is no undo from here on: the workspace cannot be saved, as {error}.")
            )
        else:
            self._conversation.record(Checkpoint(moment=moment, snapshot=snapshot))

    def diff(self) -> Iterator[str]:
        """Of the last turn."""
        turn = _last(self._timeline.turns, "There is no turn to show.")
        return diff(self._snapshots, turn.before or "", turn.after or self._snapshots.take())

    def undo(self, *, redo: bool = False, force: bool = False) -> Report:
        turn = _last(
            self._timeline.undos if redo else self._timeline.turns, f"There is nothing to {'redo' if redo else 'undo'}."
        )
        now = self._snapshots.take()
        if turn.after is None and now != turn.before and not force:
            raise refusal(
                "the turn's end was not saved, so its changes cannot be told from yours. `codeact diff` shows all"
            )
        report = revert(self._snapshots, turn.before or "", turn.after or now, now, force)
        self._conversation.record(Undo(is_redo=redo, before=now, after=self._snapshots.take()))
        return report


def _last(turns: list[Turn], refusal: str) -> Turn:
    if not turns:
        raise StorageError(refusal)
    if turns[-1].before is None:
        raise StorageError("The last turn has no checkpoint: it stopped before it began, or core.checkpoints is off.")
    return turns[-1]
