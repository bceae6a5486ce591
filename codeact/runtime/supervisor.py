"""Starts one sandbox on demand, and again after it has been lost."""

import asyncio
import contextlib
import os

from codeact.config.profiles import chosen_models
from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.events import Listener, LiveOutput, Notice, Progress
from codeact.portal import in_thread
from codeact.runtime.callers import Callers
from codeact.runtime.choice import choose_launcher, unheeded_settings
from codeact.runtime.connection import Connection
from codeact.runtime.launcher import Launcher
from codeact.runtime.mounts import wide_folders
from codeact.text import well_formed
from codeact_worker.channel import ChannelClosed
from codeact_worker.result import Refusal

_START_SECONDS = 60
_ENGINE_RESTART_SECONDS = 20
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
        self._warm_kernel = self._has_run = False

    def read_only_twin(self) -> "Supervisor":
        sandbox = self._settings.sandbox.model_copy(update={"read_only": True, "publish": ()})
        twin = Supervisor(self._settings.model_copy(update={"sandbox": sandbox}), self._emit)
        twin.tools_module, twin.seats = self.tools_module, self.seats
        return twin

    async def launcher(self) -> Launcher:
        if self._launcher is None:
            self._launcher = await in_thread(choose_launcher, self._settings)
            if unheeded := unheeded_settings(self._launcher, self._settings):
                self._emit(Notice(text=f"The sandbox is {self._launcher.name}, which ignores {', '.join(unheeded)}."))
            for folder in wide_folders(self._settings) if self._launcher.name != "none" else ():
                self._emit(
                    Notice(text=f"The sandbox gets {folder}, which holds your home folder. Name a project's folder.")
                )
        return self._launcher

    async def start(self, *, warm_kernel: bool = False) -> Connection:
        self._warm_kernel |= warm_kernel
        async with self._starting:
            self.connection = self.connection or await self._connect_or_wait()
            return self.connection

    async def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            await asyncio.shield(connection.close())

    async def _connect_or_wait(self) -> Connection:
        """An engine that has been there before may only be restarting, and gives no sign when it is back."""
        for _ in range(_ENGINE_RESTART_SECONDS if self._has_run and (await self.launcher()).name == "docker" else 0):
            with contextlib.suppress(SandboxError):
                return await self._connect()
            await asyncio.sleep(1)
        connection, self._has_run = await self._connect(), True
        return connection

    async def _connect(self) -> Connection:
        launcher, loop = await self.launcher(), asyncio.get_running_loop()
        await in_thread(launcher.prepare, lambda text: loop.call_soon_threadsafe(self._emit, Progress(text=text)))
        connection = Connection(
            launcher, self._settings, self._emit, {"tool": self._serve_tool, "output": self._show_output}
        )
        try:
            await self._greet(connection, launcher)
        except BaseException:
            await asyncio.shield(connection.close())
            raise
        return connection

    async def _greet(self, connection: Connection, launcher: Launcher) -> None:
        link, sandbox = await connection.launched(), self._settings.sandbox
        is_filtered = launcher.name != "none" and sandbox.network != "direct"
        for ports in sandbox.publish if is_filtered or launcher.name == "docker" else ():
            connection.gateway.publish(int(ports.partition(":")[0]), int(ports.rpartition(":")[2]))
        if unset := [name for name in sandbox.secrets if name not in os.environ]:
            self._emit(Notice(text=f"sandbox.secrets names {', '.join(unset)}, which is not set here."))
        params = {
            **launcher.setup,
            "host_ports": connection.gateway.policy.loopback_ports if is_filtered else None,
            "env": sandbox.env | {name: os.environ[name] for name in sandbox.secrets if name in os.environ},
            "max_chars": chosen_models(self._settings)[0].max_message_chars,
            "lints": sandbox.enable_auto_lint,
            "tools_module": self.tools_module,
            "warm_kernel": self._warm_kernel,
        }
        try:
            async with asyncio.timeout(_START_SECONDS):
                has_no_route = await connection.channel.call("start", params) == {"is_offline": True}
            self.is_offline = sandbox.network == "none" if is_filtered else has_no_route
        except (ChannelClosed, Refusal, TimeoutError) as error:
            cause = link.last_words().strip() or str(error) or "it did not answer"
            advice = _NAMESPACE_ADVICE if cause.startswith("bwrap:") else ""
            raise SandboxError(f"The sandbox ({launcher.name}) did not start: {cause}{advice}") from None

    async def _show_output(self, text: str) -> None:
        self._emit(LiveOutput(text=well_formed(text[-_LIVE_CHARS:])))

    async def _serve_tool(self, seat: str, caller: str, name: str, arguments: str) -> str:
        return await self.seats[seat].serve(caller, name, arguments)
