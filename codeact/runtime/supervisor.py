"""Starts one sandbox on demand, and again after it has been lost."""

import asyncio

from codeact.config.profiles import chosen_models
from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.events import Listener, LiveOutput, Notice, Progress
from codeact.portal import in_thread
from codeact.runtime.callers import Callers
from codeact.runtime.choice import choose_launcher, unheeded_settings
from codeact.runtime.connection import Connection
from codeact.runtime.launcher import Launcher
from codeact_worker.channel import ChannelClosed
from codeact_worker.result import Refusal

_START_SECONDS = 60
_LIVE_CHARS = 4000
_NAMESPACE_ADVICE = (
    "\nIf this system forbids user namespaces, as Ubuntu 24.04 and most containers do, "
    "allow them for bwrap, or use Docker."
)


class Supervisor:
    def __init__(self, settings: Settings, emit: Listener) -> None:
        self.tools_module = "__all__ = []"
        """The source of `codeact_tools`."""
        self.seats: dict[str, Callers] = {}
        self.is_offline = False
        self.connection: Connection | None = None
        self._settings = settings
        self._emit = emit
        self._launcher: Launcher | None = None
        self._starting = asyncio.Lock()
        self._warm_kernel = False

    def read_only_twin(self) -> "Supervisor":
        sandbox = self._settings.sandbox.model_copy(update={"read_only": True})
        twin = Supervisor(self._settings.model_copy(update={"sandbox": sandbox}), self._emit)
        twin.tools_module, twin.seats = self.tools_module, self.seats
        return twin

    async def launcher(self) -> Launcher:
        if self._launcher is None:
            self._launcher = await in_thread(choose_launcher, self._settings)
            if unheeded := unheeded_settings(self._launcher, self._settings):
                self._emit(Notice(text=f"The sandbox is {self._launcher.name}, which ignores {', '.join(unheeded)}."))
        return self._launcher

    async def start(self, *, warm_kernel: bool = False) -> Connection:
        self._warm_kernel |= warm_kernel
        async with self._starting:
            self.connection = self.connection or await self._connect()
            return self.connection

    async def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            await asyncio.shield(connection.close())

    async def _connect(self) -> Connection:
        launcher, loop = await self.launcher(), asyncio.get_running_loop()
        await in_thread(launcher.prepare, lambda text: loop.call_soon_threadsafe(self._emit, Progress(text=text)))
        connection = Connection(launcher, {"tool": self._serve_tool, "output": self._show_output})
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
            "lints": self._settings.sandbox.enable_auto_lint,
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

    async def _show_output(self, text: str) -> None:
        self._emit(LiveOutput(text=text[-_LIVE_CHARS:]))

    async def _serve_tool(self, seat: str, caller: str, name: str, arguments: str) -> str:
        return await self.seats[seat].serve(caller, name, arguments)
