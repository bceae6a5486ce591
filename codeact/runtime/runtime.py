"""The sandbox as one agent's tools see it. That it died or hung is an ordinary result."""

import asyncio
import base64
import contextlib
import itertools
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from codeact.config.profiles import chosen_models
from codeact.config.schema import Settings
from codeact.deadlines import awake_timeout
from codeact.diffs import diff_of_change
from codeact.errors import SandboxError, ToolError
from codeact.events import Image, Listener, ToolResult
from codeact.portal import despite_cancellation
from codeact.runtime.callers import Callers
from codeact.runtime.connection import Connection
from codeact.runtime.supervisor import Origin, Supervisor
from codeact.text import clipped, well_formed
from codeact_worker.protocol.channel import ChannelClosed
from codeact_worker.protocol.clock import Clock
from codeact_worker.protocol.result import MAX_CHANGE_CHARS, Refusal
from codeact_worker.protocol.startup import MAIN_SESSION

# The worker kills what has ignored an interrupt for 4 s.
_INTERRUPT_SECONDS = 7
_INTERRUPTIBLE = ("bash", "cell")
_IN_THE_KERNEL = ("cell", "variables")
_WITH_OWN_LIMIT = ("read_file", "process", "check")
_MAX_CHARS = 64 * 1024 * 1024
_SPARE_CHARS = 1000  # The worker says where it has cut an output.
_MAX_NOTES = 30
_MAX_NOTE_CHARS = 1000
_MAX_IMAGES = 8
_MAX_CHANGED_FILES = 1000
_MAX_CHANGED_LINES = 20_000
_MAX_DIFF_CHARS = 100_000
_FILE_SECONDS = 120
_VALUE_SECONDS = 700
_LOST = "Files in the workspace are kept; the shell, the kernel's variables and anything installed are gone"
_LOST_WHEN_KEPT = "Files and what was installed are kept; the shell and the kernel's variables are gone"
_BUSY = "Not run: the {0} is waiting for a tool, and a tool cannot use the {0} that called it."


class Runtime:
    """Sends one agent's actions to the worker, and turns whatever happens to them into results."""

    def __init__(self, settings: Settings, supervisor: Supervisor, session_id: str) -> None:
        self.supervisor = supervisor
        self.callers = Callers()
        self.max_chars = chosen_models(settings)[0].max_message_chars
        """How long a result may be, for the model that reads it."""
        self.before_kernel_use: Callable[[], Awaitable[None]] | None = None
        """It is called before each action that may read or change the kernel's variables."""
        self._session_id = session_id
        self._settings = settings
        self._what_is_lost = _LOST_WHEN_KEPT if settings.sandbox.persist else _LOST
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._call_ids = itertools.count()
        supervisor.callers_by_session[session_id] = self.callers

    @property
    def is_read_only(self) -> bool:
        """Tell whether the user has switched to read-only mode."""
        return False

    @property
    def supervisors(self) -> set[Supervisor]:
        """Return the sandbox in use, and in read-only mode also the usual one."""
        return {self.supervisor}

    def for_sub_agent(self) -> "Runtime":
        """Return a runtime with its own shell and kernel in the same sandbox."""
        return Runtime(self._settings, self.supervisor, secrets.token_hex(3))

    async def close(self) -> None:
        """End this agent's shell, kernel and browser."""
        self.supervisor.callers_by_session.pop(self._session_id, None)
        await self.supervisor.end_session(self._session_id)

    async def run_program(
        self, *argv: str, stdin: str = "", timeout: float | None = None, max_chars: int | None = None
    ) -> ToolResult:
        """Run a program in the shell's directory. Any number can run at once."""
        seconds = timeout or self._settings.sandbox.timeout
        return await self.call("process", seconds + 10, argv=argv, stdin=stdin, timeout=seconds, max_chars=max_chars)

    async def run_check(self, command: str, name: str, timeout: float) -> ToolResult:
        """Run a command in a fresh shell in the workspace. That shell begins its own errors with `name`."""
        self.callers.admit("process")
        return await self.call("check", timeout + 10, command=command, name=name, timeout=timeout)

    async def read_file(self, path: str) -> str | None:
        """Return a file's text, or None if there is no such file. Raises `ToolError` if it cannot be read."""
        result = await self.call("read_file", _FILE_SECONDS, path=path, may_be_missing=True)
        if result.is_error:
            raise ToolError(result.text)
        return None if result.exit_code else result.output

    async def set_variables(self, values: Mapping[str, Any]) -> str:
        """Put the values in this kernel and in any later one, and return their previews. Raises `SandboxError`."""
        variables = self.callers.variables
        variables.update(values)
        result = ToolResult(is_error=True)
        try:
            versions = {name: variables.versions[name] for name in values}
            result = await self.call("variables", _VALUE_SECONDS, variables=versions)
        finally:
            if result.is_error:
                variables.forget(*values)
        if result.is_error:
            raise SandboxError(result.text)
        return result.output

    async def attach(self, name: str, data: bytes) -> str:
        """Save a file in the sandbox, outside the workspace, and return its path. Raises `SandboxError`."""
        result = await self.call("attach", _VALUE_SECONDS, name=name, data=memoryview(data))
        if result.is_error:
            raise SandboxError(f"{name} could not be attached: {result.text}")
        return result.output

    async def call(self, method: str, deadline: float, **params: Any) -> ToolResult:
        """Have the worker do an action. It keeps its own time limits, so `deadline` is for when it hangs.

        If a command or a cell is cancelled, the `CancelledError` carries a result with what it had printed.
        """
        if method in _INTERRUPTIBLE:
            params["call_id"] = next(self._call_ids)
        turn = self._turns[method]
        clock = self.callers.clocks[method]
        supervisor = self.supervisor
        max_chars = self.max_chars + _SPARE_CHARS
        action = {"session_id": self._session_id, "method": method, "params": params}
        if "data" in params:  # The channel carries binary data only at the top of a request.
            action["data"] = params.pop("data")
        if turn.locked() and clock.open_pauses:  # That tool may be the one that asks, and both would wait for ever.
            return ToolResult(output=_BUSY.format("kernel" if method == "cell" else "shell"), is_error=True)
        async with contextlib.nullcontext() if method == "process" else turn:
            if supervisor.is_retired:
                return ToolResult(output="Not run: the sandbox has been closed.", is_error=True, state="interrupted")
            notes: tuple[str, ...] = ()
            if supervisor.connection is not None and (cause := await supervisor.connection.lost_because()):
                await supervisor.close()
                notes = (f"The sandbox {cause}, so this ran in a new one. {self._what_is_lost}",)
            if method in _IN_THE_KERNEL and self.before_kernel_use is not None:
                await self.before_kernel_use()
            connection = await supervisor.start()
            self.callers.admit(method)
            try:
                async with awake_timeout(deadline, clock):
                    reply = await connection.act(action)
                result = _parsed(reply, notes, _MAX_CHARS if method in _WITH_OWN_LIMIT else max_chars)
                return _with_notes(result, connection.notes_on(result))
            except asyncio.CancelledError as cancellation:
                await self.callers.dismiss(method)
                if method in _INTERRUPTIBLE:
                    cancellation.args = (await self._partial_result(connection, params["call_id"], notes),)
                raise
            except Refusal as refusal:
                output = well_formed(clipped(str(refusal), max_chars))
                return ToolResult(output=output, notes=notes, is_error=True, sandbox_was_replaced=bool(notes))
            except (ChannelClosed, TimeoutError) as error:
                if supervisor.connection is connection:
                    await supervisor.close()
                note = f"The sandbox was lost ({str(error) or 'it stopped answering'}), so the outcome is unknown"
                note += f". The next call runs in a new one. {self._what_is_lost}"
                return ToolResult(notes=(note,), is_error=True, state="lost")

    async def _partial_result(self, connection: Connection, call_id: int, notes: tuple[str, ...]) -> ToolResult:
        """Wait for the worker to stop a cancelled call, and return what the call had printed."""
        action = {"session_id": self._session_id, "method": "partial_result", "params": {"call_id": call_id}}
        request = asyncio.ensure_future(connection.act(action))
        # A second Ctrl-C must not cost the output.
        await despite_cancellation(Clock().wait([request], _INTERRUPT_SECONDS))
        if not request.cancel():
            with contextlib.suppress(ChannelClosed, Refusal, TimeoutError, asyncio.CancelledError):
                return _parsed(request.result(), notes, self.max_chars + _SPARE_CHARS)
        return ToolResult(notes=(*notes, "The sandbox did not answer, so the output is lost"))


class MainRuntime(Runtime):
    """The runtime that owns its sandbox, and so can make it read-only or end it."""

    def __init__(self, settings: Settings, emit: Listener, origin: Origin | None = None) -> None:
        super().__init__(settings, Supervisor(settings, emit, origin), MAIN_SESSION)
        self.writable = self.supervisor
        """The usual sandbox, also while read-only mode is on."""

    @property
    def is_read_only(self) -> bool:
        return self.supervisor is not self.writable

    @property
    def supervisors(self) -> set[Supervisor]:
        return {self.supervisor, self.writable}

    async def set_read_only(self, is_read_only: bool) -> None:
        """Switch to a second, read-only sandbox or back, so that the usual one keeps its shell and variables."""
        if is_read_only and not self.is_read_only:
            twin = self.writable.read_only_twin()
            await twin.start()
            self.supervisor = twin
        elif self.is_read_only and not is_read_only:
            twin = self.supervisor
            self.supervisor = self.writable
            await twin.close()

    async def reset(self) -> None:
        """End the shell, the kernel and the browser, and leave the sandbox running."""
        self.callers.variables.forget(*self.callers.variables.versions)
        for supervisor in self.supervisors:
            await supervisor.end_session(MAIN_SESSION)

    async def close(self) -> None:
        """End the sandbox. Read-only mode lasts, in case a later action starts it again."""
        for supervisor in self.supervisors:
            supervisor.is_retired = True
            await supervisor.close()


def _with_notes(result: ToolResult, notes: list[str]) -> ToolResult:
    """Put them first, since a command's last note is its exit code."""
    return result.model_copy(update={"notes": (*notes, *result.notes)}) if notes else result


def _parsed(reply: Any, restart_notes: tuple[str, ...], max_chars: int) -> ToolResult:
    """The worker is not trusted. Images are built from bytes alone, so that it cannot name a file of the host's."""
    try:
        images = [
            Image(media_type=each["media_type"], unsaved=base64.b64decode(each["base64"]))
            for each in reply.get("images", ())[:_MAX_IMAGES]
        ]
        notes = [well_formed(note[:_MAX_NOTE_CHARS]) for note in reply.get("notes", ())[-_MAX_NOTES:]]
        output = well_formed(clipped(reply.get("output", ""), max_chars))
        diff = _diff_of(reply.get("changes", ()))
        checked = {"output": output, "images": images, "notes": (*restart_notes, *notes), "diff": diff}
        return ToolResult.model_validate({**reply, **checked, "sandbox_was_replaced": bool(restart_notes)})
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Refusal("The sandbox's answer could not be read, so the outcome is unknown.") from None


def _diff_of(changes: Any) -> str:
    """Return the diff of an edit's changes, or nothing if they are too large to be worth keeping."""
    texts = "".join(each["old"] + each["new"] for each in changes)
    if len(changes) > _MAX_CHANGED_FILES or len(texts) > MAX_CHANGE_CHARS or texts.count("\n") > _MAX_CHANGED_LINES:
        return ""
    diff = "".join(map(diff_of_change, changes))
    return well_formed(diff) if len(diff) <= _MAX_DIFF_CHARS else ""
