"""The sandbox as tools see it: started on demand, and started again if it dies or hangs."""

import asyncio
import base64
import contextlib
from collections import defaultdict
from typing import Any

from codeact.config.profiles import chosen_models
from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.events import Image, Listener, Notice, Progress, ToolResult
from codeact.portal import in_thread
from codeact.runtime.callers import Callers, ToolHandler
from codeact.runtime.choice import choose_launcher, unheeded_settings
from codeact.runtime.connection import Connection
from codeact.runtime.launcher import Launcher
from codeact_worker.channel import ChannelClosed
from codeact_worker.result import Refusal

_START_SECONDS = 60
_LOST = "Files in the workspace are kept; the shell, the kernel's variables and anything installed are gone"
_BUSY = "Not run: the {0} is waiting for a tool, and a tool cannot use the {0} that called it."
_NAMESPACE_ADVICE = (
    "\nIf this system forbids user namespaces, as Ubuntu 24.04 and most containers do, "
    "allow them for bwrap, or use Docker."
)


class Runtime:
    def __init__(self, settings: Settings, emit: Listener, call_tool: ToolHandler | None = None) -> None:
        self.tools_module = "__all__ = []"
        """The source of `codeact_tools`, whose calls go to `call_tool`."""
        self.callers = Callers(call_tool or _no_tool)
        self.is_offline = False
        self._settings = settings
        self._emit = emit
        self._launcher: Launcher | None = None
        self._connection: Connection | None = None
        self._starting = asyncio.Lock()
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._warm_kernel = False

    async def launcher(self) -> Launcher:
        if self._launcher is None:
            self._launcher = await in_thread(choose_launcher, self._settings)
            if unheeded := unheeded_settings(self._launcher, self._settings):
                self._emit(Notice(text=f"The sandbox is {self._launcher.name}, which ignores {', '.join(unheeded)}."))
        return self._launcher

    async def start(self, *, warm_kernel: bool = False) -> Connection:
        self._warm_kernel |= warm_kernel
        async with self._starting:
            self._connection = self._connection or await self._connect()
            return self._connection

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            await asyncio.shield(connection.close())

    async def run_program(
        self, *argv: str, stdin: str = "", timeout: float | None = None, max_chars: int | None = None
    ) -> ToolResult:
        """In the shell's directory. Any number can run at once."""
        seconds = timeout or self._settings.sandbox.timeout
        return await self.call("process", seconds + 10, argv=argv, stdin=stdin, timeout=seconds, max_chars=max_chars)

    async def call(self, method: str, deadline: float, **params: Any) -> ToolResult:
        """The worker keeps its own time limits. `deadline` is for when the worker itself hangs."""
        turn, clock = self._turns[method], self.callers.clocks[method]
        if turn.locked() and clock.open_pauses:  # That tool may be the one that asks, and both would wait for ever.
            return ToolResult(output=_BUSY.format("kernel" if method == "cell" else "shell"), is_error=True)
        async with contextlib.nullcontext() if method == "process" else turn:
            notes: tuple[str, ...] = ()
            if self._connection is not None and self._connection.channel.closed_because:
                await self.close()
                notes = (f"The sandbox had stopped, so this ran in a new one. {_LOST}",)
            connection = await self.start()
            self.callers.admit(method)
            try:
                async with asyncio.timeout(None) as limit:
                    with clock.alarm(deadline, lambda: limit.reschedule(0)):
                        return _parsed(await connection.channel.call(method, params), notes)
            except asyncio.CancelledError:
                await self.callers.dismiss(method)
                raise
            except Refusal as refusal:
                return ToolResult(output=str(refusal), notes=notes, is_error=True)
            except (ChannelClosed, TimeoutError) as error:
                if self._connection is connection:
                    await self.close()
                note = f"The sandbox was lost ({str(error) or 'it stopped answering'}), so the outcome is unknown"
                return ToolResult(notes=(f"{note}. The next call runs in a new one. {_LOST}",), is_error=True)

    async def _connect(self) -> Connection:
        launcher, loop = await self.launcher(), asyncio.get_running_loop()
        await in_thread(launcher.prepare, lambda text: loop.call_soon_threadsafe(self._emit, Progress(text=text)))
        connection = Connection(launcher, {"tool": self.callers.serve})
        try:
            await self._greet(connection, launcher)
        except BaseException:
            await asyncio.shield(connection.close())
            raise
        return connection

    async def _greet(self, connection: Connection, launcher: Launcher) -> None:
        link = await connection.launched()
        params = {
            **launcher.setup,
            "env": self._settings.sandbox.env,
            "max_chars": chosen_models(self._settings)[0].max_message_chars,
            "tools_module": self.tools_module,
            "warm_kernel": self._warm_kernel,
        }
        try:
            async with asyncio.timeout(_START_SECONDS):
                self.is_offline = (await connection.channel.call("start", params))["is_offline"] is True
        except (ChannelClosed, Refusal, TimeoutError) as error:
            cause = link.last_words().strip() or str(error) or "it did not answer"
            advice = _NAMESPACE_ADVICE if cause.startswith("bwrap:") else ""
            raise SandboxError(f"The sandbox ({launcher.name}) did not start: {cause}{advice}") from None


async def _no_tool(name: str, arguments: str) -> str:
    raise Refusal("This sandbox has no tools.")


def _parsed(reply: dict[str, Any], earlier_notes: tuple[str, ...]) -> ToolResult:
    """Images are built here from bytes alone, so that a worker cannot name a file of the host's."""
    images = [
        Image(media_type=each["media_type"], unsaved=base64.b64decode(each["base64"]))
        for each in reply.get("images", ())
    ]
    return ToolResult.model_validate({**reply, "images": images, "notes": (*earlier_notes, *reply.get("notes", ()))})
