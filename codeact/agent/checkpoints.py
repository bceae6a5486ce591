"""Takes a checkpoint as each turn begins and ends. One that fails never stops the work."""

import asyncio
import contextlib
import threading
from pathlib import Path
from typing import Literal

from codeact.agent.conversation import Conversation
from codeact.agent.timeline import Turn
from codeact.agent.turn_diff import changed_files
from codeact.config.schema import Settings
from codeact.errors import SandboxError, StorageError
from codeact.events import Checkpoint, Event, Notice
from codeact.portal import in_thread, to_the_end
from codeact.runtime.checkout.folders import added_folders
from codeact.store.checkpoints.process import ProcessFailed, RecorderProcess, is_large
from codeact.store.checkpoints.recorder import MAX_NEW_BYTES, Outcome, Recorder, Request, explaining, extent_of
from codeact.store.checkpoints.scanner import TooManyFiles
from codeact.store.checkpoints.snapshot import Extent, Snapshot
from codeact.store.checkpoints.store import Store
from codeact.store.undo.changes import Span

_MAX_NAMED = 3


class Checkpoints:
    """Takes one conversation's checkpoints. A turn's first is taken while the model thinks; only an action waits."""

    def __init__(self, conversation: Conversation, settings: Settings, is_on: bool) -> None:
        self.recorder = Recorder(Store(settings.core.workspace_base))
        self._process = RecorderProcess()
        self._conversation = conversation
        self._settings = settings
        self._is_on = is_on
        self._first: asyncio.Future[list[Event]] | None = None
        self._stop = threading.Event()
        self._extent: Extent | None = None
        """That of the turn's first checkpoint, once it is recorded."""
        self._taken_extent: Extent | None = None
        self.changed_files: list[str] | None = None
        """What the last turn changed, or None if no checkpoint tells."""

    def begin_turn(self) -> None:
        self._extent = None
        self._taken_extent = None
        self.changed_files = None
        self._stop = threading.Event()
        if self._is_on:
            self._first = asyncio.ensure_future(in_thread(self._take, "before"))

    def record_if_ready(self) -> None:
        """Record the turn's first checkpoint, if it has been taken by now."""
        if self._first is not None and self._first.done():
            events = self._first.result()
            self._first = None
            for event in events:
                self._conversation.record(event)
            self._extent = self._taken_extent

    async def ready(self) -> None:
        """Wait until the workspace may be changed."""
        if self._first is not None:
            await asyncio.wait([self._first])
            self.record_if_ready()

    async def end_turn(self) -> None:
        """Take the last checkpoint, even if the turn was interrupted. If nothing ran, give up the first one instead."""
        await to_the_end(self._end_turn())

    def close(self) -> None:
        self._process.close()

    async def _end_turn(self) -> None:
        if self._first is not None:
            first = self._first
            self._first = None
            self._stop.set()
            await asyncio.wait([first])
            self.changed_files = []
        elif self._extent is not None:
            for event in await in_thread(self._take, "after"):
                self._conversation.record(event)
            self.changed_files = await in_thread(self._changes_in, self._conversation.timeline.turns[-1])

    def _changes_in(self, turn: Turn) -> list[str] | None:
        store = self.recorder.store
        if turn.before and turn.after:
            with contextlib.suppress(StorageError), explaining(store), store.locked(self._stop):
                return changed_files(Span(Snapshot(store, turn.before), Snapshot(store, turn.after)))
        return None

    def _take(self, moment: Literal["before", "after"]) -> list[Event]:
        """Take a checkpoint, and return the events that tell of it."""
        max_bytes = int(self._settings.core.max_checkpoint_gib * 1024**3) if moment == "before" else None
        try:
            with explaining(self.recorder.store):
                extent = self._extent or extent_of(self.recorder.store.workspace, self._writable_added_folders())
            outcome = self._save(Request(extent, tuple(self._settings.sandbox.secrets), max_store_bytes=max_bytes))
        except TooManyFiles as error:
            self._is_on = False
            return [Notice(text=f"There is no undo from here on: the workspace cannot be saved. {error}")]
        except StorageError as error:
            effect = "This turn cannot be undone" if moment == "before" else "Undoing this turn needs --force"
            return [Notice(text=f"{effect}: the workspace could not be saved. {error}")]
        self._taken_extent = extent
        events: list[Event] = [Checkpoint(moment=moment, snapshot=outcome.snapshot)]
        if outcome.has_dropped_oldest:
            text = "The oldest checkpoints of this workspace were dropped, to keep to core.max_checkpoint_gib."
            events.append(Notice(level="info", text=text))
        if outcome.over_budget:
            events.append(Notice(text=_over_budget_warning([extent.shown(each) for each in outcome.over_budget])))
        return events

    def _save(self, request: Request) -> Outcome:
        if self._process.is_running or is_large(request.extent):
            with contextlib.suppress(ProcessFailed):  # This thread can do the same work, only more slowly.
                return self._process.checkpoint(request, self._stop)
        return self.recorder.checkpoint(request, self._stop)

    def _writable_added_folders(self) -> list[Path]:
        with contextlib.suppress(SandboxError):  # The sandbox's start reports that.
            return [each.source for each in added_folders(self._settings).values() if not each.is_read_only]
        return []


def _over_budget_warning(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" if len(names) > _MAX_NAMED else ""
    return (
        f"The workspace has over {MAX_NEW_BYTES >> 30} GiB of new files, so the checkpoint has no copy of the largest: "
        f"{', '.join(names[:_MAX_NAMED])}{more}. Undo can remove those, but cannot take back a later change to one."
    )
