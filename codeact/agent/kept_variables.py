"""Keeps the kernel's variables in step with the conversation, across a resume, a fork and undo.

The kernel saves and loads them itself. The host only stores the bytes, and never unpickles them.
"""

import asyncio
import contextlib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from codeact.agent.conversation import Conversation
from codeact.config.schema import SandboxSettings
from codeact.deadlines import awake_timeout
from codeact.events import Feedback, Notice, VariablesSaved
from codeact.portal import in_thread
from codeact.prompts import render
from codeact.runtime.connection import Connection
from codeact.runtime.runtime import MainRuntime
from codeact.runtime.transfer import FAILURES, Transfer
from codeact.store.variables import FORMAT_VERSION
from codeact.text import well_formed
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.startup import MAIN_SESSION

_MAX_NAMES = 20_000
_MAX_NAMED_AS_RESTORED = 40
_MAX_NAMED_AS_LOST = 200
_RESTORE_SECONDS = 120
_SPARE_SECONDS = 90  # The kernel may have to start first.
_INDEX_BYTES = 16 * 1024 * 1024
_STORED_SIZES = 4
"""A conversation's saved variables may take this many times the limit for one turn."""

_Text = Annotated[str, StringConstraints(max_length=500)]
_Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class _Saved(BaseModel):
    """The kernel's answer to `save_variables`."""

    parts: list[_Digest] = Field(min_length=1, max_length=_MAX_NAMES)
    kept: list[_Text] = Field(max_length=_MAX_NAMES)
    lost: dict[_Text, _Text] = Field(max_length=_MAX_NAMES)


class _Restored(BaseModel):
    """The kernel's answer to `restore_variables`."""

    failed: dict[_Text, _Text] = Field(max_length=_MAX_NAMES)
    left: list[_Text] = Field(max_length=_MAX_NAMES)
    copies: list[_Text] = Field(max_length=_MAX_NAMES)
    can_retry: bool


class KeptVariables:
    """Saves the variables after a turn that used the kernel, and loads those that the history calls for."""

    def __init__(self, conversation: Conversation, runtime: MainRuntime, settings: SandboxSettings) -> None:
        self._conversation = conversation
        self._runtime = runtime
        self._settings = settings
        self._loaded: VariablesSaved | None = None
        """What the kernel had before it was last used. A resume or an undo makes the history call for others."""
        self._is_used = False
        self._connection: Connection | None = None
        """The sandbox of that kernel."""
        self._news: list[Feedback] = []
        self._restoring = asyncio.Lock()
        runtime.before_kernel_use = self._before_use

    @property
    def will_restore(self) -> bool:
        """Tell whether a new kernel gets the variables of an earlier one."""
        saved = self._conversation.history.variables
        return self._settings.keep_variables and bool(saved and saved.kept and not self._why_not_loadable(saved))

    def note_new_kernel(self) -> None:
        self._loaded = None
        self._is_used = False
        self._connection = None

    async def before_turn(self) -> None:
        """Bring the kernel up to date, and tell the model what it has."""
        await self._restore_if_needed()
        self.tell_the_model()

    def tell_the_model(self) -> None:
        while self._news:
            self._conversation.record(self._news.pop(0))

    async def before_undo(self) -> None:
        """Save what a redo would bring back."""
        await self.save()
        self._news = []

    async def save(self) -> None:
        """Save the variables, if the kernel has been used since the last time. A failure never stops the work."""
        connection = self._same_sandbox()
        if connection is None or connection.channel.closed_because or not self._is_used:
            return
        self._is_used = False
        try:
            saved = await self._saved_or_error(connection)
        except BaseException:
            self._is_used = True
            raise
        if not _is_empty(saved) or self._loaded is not None:
            self._conversation.record(saved)
            self._loaded = self._conversation.history.variables

    async def _before_use(self) -> None:
        if self._settings.keep_variables and not self._runtime.is_read_only:
            await self._restore_if_needed()
            self._is_used = True

    def _same_sandbox(self) -> Connection | None:
        """Return the kernel's sandbox. If that has been lost, the next one needs what was last saved."""
        if self._connection is not self._runtime.writable.connection:
            self.note_new_kernel()
        return self._connection

    async def _saved_or_error(self, connection: Connection) -> VariablesSaved:
        try:
            answer = await self._fetch(connection)
        except (*FAILURES, ValidationError, OSError) as error:
            reason = _reason_for(error)
            self._conversation.record(Notice(text=f"The kernel's variables could not be saved: {reason}."))
            return VariablesSaved(error=reason)
        return VariablesSaved(
            version=FORMAT_VERSION,
            parts=tuple(answer.parts),
            kept=tuple(answer.kept),
            lost=answer.lost,
            is_isolated=self._settings.is_isolated,
        )

    async def _fetch(self, connection: Connection) -> _Saved:
        settings = self._settings
        files = self._conversation.log.variables
        max_bytes = int(settings.max_variables_mib * 1024**2)
        async with Transfer(connection.channel) as transfer:
            request = {"max_bytes": max_bytes, "seconds": settings.variables_timeout, "secrets": settings.secrets}
            answer = _Saved.model_validate(await _act(connection, "save_variables", transfer, request))
            if not (answer.kept or answer.lost):
                return answer.model_copy(update={"parts": []})
            self._conversation.log.claim()
            room = 2 * max_bytes + _INDEX_BYTES  # Small groups lie in the index, where they take more room.
            for part in answer.parts:
                if not files.reuse(part):
                    with files.adding(part) as file:
                        room -= await transfer.fetch(part, file, room)
        await in_thread(files.drop_oldest, _STORED_SIZES * max_bytes, answer.parts)
        return answer

    async def _restore_if_needed(self) -> None:
        async with self._restoring:
            if not self._settings.keep_variables or self._runtime.is_read_only:
                return
            connection = self._same_sandbox() or await self._runtime.writable.start()
            self._connection = connection
            saved = self._conversation.history.variables
            if saved is self._loaded:
                return
            is_new_kernel = self._loaded is None
            if not (is_new_kernel and saved is not None and _is_empty(saved)):
                await self._restore(connection, saved or VariablesSaved(), is_new_kernel)
            if self._loaded is not None:  # What the program gave in a turn that is undone must not come back.
                given = self._runtime.callers.variables
                given.forget(*given.versions.keys() & set(self._loaded.kept).difference(saved.kept if saved else ()))
            self._loaded = saved

    async def _restore(self, connection: Connection, saved: VariablesSaved, is_new_kernel: bool) -> None:
        answer = _Restored(failed={}, left=[], copies=[], can_retry=False)
        problem = self._why_not_loadable(saved)
        try:
            if not problem:
                answer = await self._send(connection, saved)
        except (*FAILURES, ValidationError, OSError) as error:
            problem = _reason_for(error)
        lost = {} if problem else {name: why for name, why in saved.lost.items() if name not in answer.left}
        lost |= answer.failed
        restored = [name for name in saved.kept if name not in lost] if is_new_kernel and not problem else []
        text = render(
            "variables",
            problem=problem,
            restored=_listed(restored, _MAX_NAMED_AS_RESTORED),
            is_stale=bool(restored) and self._conversation.history.has_unsaved_cells,
            lost=_by_reason(lost),
            can_retry=answer.can_retry,
            copies=_listed(answer.copies, _MAX_NAMED_AS_LOST),
            left=_listed(answer.left, _MAX_NAMED_AS_LOST),
        )
        self._news = [Feedback(reason="variables", text=well_formed(text))] if text else []
        if problem:
            self._conversation.record(Notice(text=f"The kernel's variables could not be brought back: {problem}."))
        elif names := _listed([*lost, *answer.left], _MAX_NAMED_AS_RESTORED):
            self._conversation.record(Notice(text=f"These variables could not be brought back: {names}."))

    async def _send(self, connection: Connection, saved: VariablesSaved) -> _Restored:
        files = self._conversation.log.variables
        versions = self._runtime.callers.variables.versions
        async with Transfer(connection.channel) as transfer:
            for part in dict.fromkeys(saved.parts):
                with contextlib.suppress(FileNotFoundError), files.path(part).open("rb") as file:
                    await transfer.send(part, file)  # The kernel names the variables of a part that is missing.
            request = {
                "index": saved.parts[0] if saved.parts else None,
                "spared": list(saved.lost),
                "given": {name: versions[name] for name in saved.kept if name in versions},
                "seconds": _RESTORE_SECONDS,
            }
            return _Restored.model_validate(await _act(connection, "restore_variables", transfer, request))

    def _why_not_loadable(self, saved: VariablesSaved) -> str:
        if saved.version > FORMAT_VERSION:
            return "a later version of codeact saved them"
        if saved.parts and saved.is_isolated and not self._settings.is_isolated:
            return "a sandbox saved them, and loading them without one could run its code on the user's machine"
        return saved.error or ""


def _is_empty(saved: VariablesSaved) -> bool:
    return not (saved.kept or saved.lost or saved.error)


async def _act(connection: Connection, method: str, transfer: Transfer, request: dict[str, Any]) -> Any:
    action = {"session_id": MAIN_SESSION, "method": method, "params": {"transfer": transfer.name, **request}}
    async with awake_timeout(request["seconds"] + _SPARE_SECONDS):
        return await connection.act(action)


def _reason_for(error: Exception) -> str:
    if isinstance(error, Refusal):
        return well_formed(str(error)[:300]).rstrip(".") or "the kernel refused"
    if isinstance(error, ValidationError):
        return f"there are over {_MAX_NAMES:,} of them, or the kernel's answer could not be read"
    return getattr(error, "strerror", None) or "the sandbox did not answer"


def _listed(names: Iterable[str], limit: int) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - limit:,} more" if len(ordered) > limit else ""
    return f"{', '.join(ordered[:limit])}{more}"


def _by_reason(lost: Mapping[str, str]) -> list[tuple[str, str]]:
    names: dict[str, list[str]] = {}
    for name, reason in lost.items():
        names.setdefault(reason, []).append(name)
    return [(_listed(each, _MAX_NAMED_AS_LOST), reason) for reason, each in names.items()][:_MAX_NAMED_AS_LOST]
