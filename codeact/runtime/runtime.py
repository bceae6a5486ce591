"""The sandbox as one agent's tools see it. That it died or hung is an ordinary result."""

import asyncio
import base64
import contextlib
import itertools
import secrets
from collections import defaultdict
from typing import Any

from codeact.config.profiles import chosen_models
from codeact.config.schema import Settings
from codeact.deadlines import awake_timeout
from codeact.events import Image, ToolResult
from codeact.runtime.callers import Callers, ToolHandler
from codeact.runtime.connection import Connection
from codeact.runtime.supervisor import Supervisor
from codeact.text import clipped, well_formed
from codeact_worker.protocol.channel import ChannelClosed
from codeact_worker.protocol.clock import Clock
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.startup import MAIN_SESSION

_LEAVE_SECONDS = 5
# The worker kills what has ignored an interrupt for 4 s.
_INTERRUPT_SECONDS = 7
_INTERRUPTIBLE = ("bash", "cell")
_MAX_CHARS, _MAX_NOTES, _MAX_NOTE_CHARS, _MAX_IMAGES = 64 * 1024 * 1024, 30, 1000, 8
_LOST = "Files in the workspace are kept; the shell, the kernel's variables and anything installed are gone"
_LOST_WHEN_KEPT = "Files and what was installed are kept; the shell and the kernel's variables are gone"
_BUSY = "Not run: the {0} is waiting for a tool, and a tool cannot use the {0} that called it."


class Runtime:
    """Sends one agent's actions to the worker, and turns whatever happens to them into results."""

    def __init__(self, settings: Settings, supervisor: Supervisor, call_tool: ToolHandler | None = None) -> None:
        """The first on a supervisor owns its sandbox. Later ones have their own shell and kernel in it."""
        self.supervisor = supervisor
        self.session_id = secrets.token_hex(3) if supervisor.callers_by_session else MAIN_SESSION
        self.callers = supervisor.callers_by_session[self.session_id] = Callers(call_tool or _no_tool)
        self._settings = settings
        self._what_is_lost = _LOST_WHEN_KEPT if settings.sandbox.persist else _LOST
        self._usual = supervisor
        self._max_chars = chosen_models(settings)[0].max_message_chars + 1000
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._call_ids = itertools.count()

    @property
    def is_read_only(self) -> bool:
        return self.supervisor is not self._usual

    async def set_read_only(self, is_read_only: bool) -> None:
        """That is a second sandbox, so the usual one keeps its shell and its variables."""
        if is_read_only and not self.is_read_only:
            twin = self._usual.read_only_twin()
            await twin.start()
            self.supervisor = twin
        elif self.is_read_only and not is_read_only:
            twin, self.supervisor = self.supervisor, self._usual
            await twin.close()

    async def close(self) -> None:
        if self.session_id == MAIN_SESSION:
            await self.set_read_only(False)
            await self.supervisor.close()
        elif self.supervisor.callers_by_session.pop(self.session_id, None) and (
            connection := self.supervisor.connection
        ):
            with contextlib.suppress(ChannelClosed, Refusal, TimeoutError):
                await asyncio.wait_for(
                    connection.channel.call("leave", {"session_id": self.session_id}), _LEAVE_SECONDS
                )

    async def run_program(
        self, *argv: str, stdin: str = "", timeout: float | None = None, max_chars: int | None = None
    ) -> ToolResult:
        """In the shell's directory. Any number can run at once."""
        seconds = timeout or self._settings.sandbox.timeout
        return await self.call("process", seconds + 10, argv=argv, stdin=stdin, timeout=seconds, max_chars=max_chars)

    async def call(self, method: str, deadline: float, **params: Any) -> ToolResult:
        """The worker keeps its own time limits. `deadline` is for when the worker itself hangs.

        If a command or a cell is cancelled, the `CancelledError` carries a result with what it had printed.
        """
        if method in _INTERRUPTIBLE:
            params["call_id"] = next(self._call_ids)
        turn, clock, supervisor = self._turns[method], self.callers.clocks[method], self.supervisor
        action = {"session_id": self.session_id, "method": method, "params": params}
        if turn.locked() and clock.open_pauses:  # That tool may be the one that asks, and both would wait for ever.
            return ToolResult(output=_BUSY.format("kernel" if method == "cell" else "shell"), is_error=True)
        async with contextlib.nullcontext() if method == "process" else turn:
            notes: tuple[str, ...] = ()
            if supervisor.connection is not None and (cause := await supervisor.connection.lost_because()):
                await supervisor.close()
                notes = (f"The sandbox {cause}, so this ran in a new one. {self._what_is_lost}",)
            connection = await supervisor.start()
            self.callers.admit(method)
            try:
                async with awake_timeout(deadline, clock):
                    reply = await connection.act(action)
                result = _parsed(reply, notes, _MAX_CHARS if method in ("read_file", "process") else self._max_chars)
                return _with_notes(result, connection.notes_on(result))
            except asyncio.CancelledError as cancellation:
                await self.callers.dismiss(method)
                if method in _INTERRUPTIBLE:
                    cancellation.args = (await self._partial_result(connection, params["call_id"], notes),)
                raise
            except Refusal as refusal:
                return ToolResult(
                    output=well_formed(clipped(str(refusal), self._max_chars)), notes=notes, is_error=True
                )
            except (ChannelClosed, TimeoutError) as error:
                if supervisor.connection is connection:
                    await supervisor.close()
                note = f"The sandbox was lost ({str(error) or 'it stopped answering'}), so the outcome is unknown"
                note += f". The next call runs in a new one. {self._what_is_lost}"
                return ToolResult(notes=(note,), is_error=True)

    async def _partial_result(self, connection: Connection, call_id: int, notes: tuple[str, ...]) -> ToolResult:
        """Wait for the worker to stop a cancelled call, and return what the call had printed."""
        action = {"session_id": self.session_id, "method": "partial_result", "params": {"call_id": call_id}}
        request = asyncio.ensure_future(connection.act(action))
        waiting = asyncio.ensure_future(Clock().wait([request], _INTERRUPT_SECONDS))
        while not waiting.done():
            with contextlib.suppress(asyncio.CancelledError):  # A second Ctrl-C must not cost the output.
                await asyncio.shield(waiting)
        if not request.cancel():
            with contextlib.suppress(ChannelClosed, Refusal, TimeoutError, asyncio.CancelledError):
                return _parsed(request.result(), notes, self._max_chars)
        return ToolResult(notes=(*notes, "The sandbox did not answer, so the output is lost"))


def _with_notes(result: ToolResult, notes: list[str]) -> ToolResult:
    """Put them first, since a command's last note is its exit code."""
    return result.model_copy(update={"notes": (*notes, *result.notes)}) if notes else result


async def _no_tool(name: str, arguments: str) -> str:
    raise Refusal("This sandbox has no tools.")


def _parsed(reply: Any, earlier_notes: tuple[str, ...], max_chars: int) -> ToolResult:
    """The worker is not trusted. Images are built from bytes alone, so that it cannot name a file of the host's."""
    try:
        images = [
            Image(media_type=each["media_type"], unsaved=base64.b64decode(each["base64"]))
            for each in reply.get("images", ())[:_MAX_IMAGES]
        ]
        notes = [well_formed(note[:_MAX_NOTE_CHARS]) for note in reply.get("notes", ())[-_MAX_NOTES:]]
        output = well_formed(clipped(reply.get("output", ""), max_chars))
        return ToolResult.model_validate(
            {**reply, "output": output, "images": images, "notes": (*earlier_notes, *notes)}
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Refusal("The sandbox's answer could not be read, so the outcome is unknown.") from None
