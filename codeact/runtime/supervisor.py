"""Starts one sandbox on demand, and again after it has been lost."""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Iterable
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from codeact.config.profiles import chosen_models
from codeact.config.schema import Settings, as_names
from codeact.deadlines import awake_timeout
from codeact.errors import ConfigError, SandboxError
from codeact.events import Listener, LiveOutput, Notice, Progress
from codeact.portal import in_thread
from codeact.runtime.callers import Callers
from codeact.runtime.choice import choose_launcher
from codeact.runtime.connection import Connection
from codeact.runtime.installed import Installed, unpack
from codeact.runtime.launcher import Launcher, Provision, Workspace
from codeact.runtime.layout import Layout
from codeact.runtime.machine import describe_host
from codeact.runtime.network.policy import Policy
from codeact.runtime.provisioning import run_commands
from codeact.text import well_formed
from codeact.tools.paths import SharedFolders
from codeact_worker.protocol.channel import ChannelClosed, Handler
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.values.parts import Parcel

_START_SECONDS = 60
_LEAVE_SECONDS = 5
_FILL_SECONDS = 900
_LIVE_CHARS = 4000
_SENTENCES = TypeAdapter(list[str])


class _Started(BaseModel):
    """The worker's answer to `start`."""

    is_offline: bool
    unlinked: list[str]
    time: float


@dataclasses.dataclass
class Origin:
    """What the sandbox of a fork or of an attempt takes over from another."""

    launcher: Launcher
    installed: Installed | None
    layout: Layout | None = None
    """For an attempt, the other's layout on its own copy of the workspace."""


class Supervisor:
    """Owns one sandbox, which an agent and its sub-agents share."""

    def __init__(self, settings: Settings, emit: Listener, origin: Origin | None = None) -> None:
        self.origin = origin
        self.inherited_at: float | None = None
        """When it had got what was installed in its origin, on its own clock."""
        self.tools_module: str | None = None
        """The source of `codeact_tools`."""
        self.callers_by_session: dict[str, Callers] = {}
        self.is_offline = False
        self.is_retired = False
        """Whether its owner has been closed, so that a tool's leftover thread must not start it again."""
        self.connection: Connection | None = None
        self.workspace_path = settings.core.workspace_mount_path_in_sandbox
        """Where the sandbox sees the workspace. It may differ from the setting once the sandbox has started."""
        self.folders = SharedFolders()
        """The folders that the latest sandbox has in common with the host."""
        self.failed_command: str | None = None
        """How a command of the project's devcontainer.json failed in the running sandbox."""
        self.changed_settings: dict[str, Any] = {}
        """The keys of `[sandbox]` that have been changed since it was made."""
        self._warned: set[str] = set(origin.layout.warnings if origin and origin.layout else ())
        self._is_twin = False
        self._settings = settings
        self._emit = emit
        self._launcher: Launcher | None = None
        self._starting = asyncio.Lock()
        self._warm_kernel = False
        self._has_run = False

    def read_only_twin(self) -> "Supervisor":
        sandbox = self._settings.sandbox.model_copy(update={"read_only": True, "publish": ()})
        twin = Supervisor(self._settings.model_copy(update={"sandbox": sandbox}), self._emit)
        twin.tools_module = self.tools_module
        twin.callers_by_session = self.callers_by_session
        twin._warned = self._warned
        twin._is_twin = True
        if self._launcher and self._launcher.workspace is not Workspace.SHARED:  # It has the image that was agreed.
            twin._launcher = self._launcher
        return twin

    @property
    def backend(self) -> str | None:
        """Return the name of the launcher, once one has been chosen."""
        return self._launcher.name if self._launcher else None

    async def launcher(self) -> Launcher:
        if self._launcher is None:
            self._launcher = await in_thread(choose_launcher, self._settings)
            if self.origin is not None:
                self._launcher.take_image_of(self.origin.launcher)
            given = self._settings.sandbox.model_fields_set
            if ignored := [f"sandbox.{key}" for key in self._launcher.ignored_settings if key in given]:
                self._emit(Notice(text=f"The sandbox is {self._launcher.name}, which ignores {', '.join(ignored)}."))
        return self._launcher

    async def start(self, *, warm_kernel: bool = False) -> Connection:
        self._warm_kernel |= warm_kernel
        async with self._starting:
            self.connection = self.connection or await self._connect_or_wait()
            return self.connection

    async def close(self) -> None:
        connection = self.connection
        self.connection = None
        if connection is not None:
            await asyncio.shield(connection.close())

    async def end_session(self, session_id: str) -> None:
        """End that session's shell, kernel and browser. Its next action starts new ones."""
        if self.connection is not None:
            with contextlib.suppress(ChannelClosed, Refusal, TimeoutError):
                await asyncio.wait_for(
                    self.connection.channel.call("leave", {"session_id": session_id}), _LEAVE_SECONDS
                )

    async def set_network(self, network: str, allow_hosts: Iterable[str]) -> None:
        """Change what the filter allows, in the running sandbox and in any that replaces it."""
        sandbox = self._settings.sandbox
        if not sandbox.is_isolated or sandbox.network == "direct":
            raise ConfigError("This sandbox has no network filter to change. Start it with the network web or none.")
        if network not in ("web", "none"):
            raise ConfigError(f"The network of a running sandbox can be web or none, but not {network!r}.")
        hosts = tuple(as_names(allow_hosts))
        try:
            policy = Policy(network == "web", hosts)
        except ValueError as error:
            raise ConfigError(f"{error}. Give hosts such as example.org, *.example.org or example.org:443.") from None
        async with self._starting:
            self._change_settings(network=network, allow_hosts=hosts)
            self.is_offline = network == "none"
            if self.connection is not None:
                self.connection.gateway.policy = policy

    async def publish(self, port: int, host_port: int | None) -> int:
        """Show a port on the host's loopback, now and in any sandbox that replaces this one. Return the host's port."""
        if not (await self.launcher()).has_own_loopback:
            if host_port not in (None, port):
                raise ConfigError(
                    f"This sandbox has the host's own network, so its port {port} is open there as it is."
                )
            return port
        gateway = (await self.start()).gateway
        if port not in gateway.published or host_port not in (None, gateway.published[port]):
            try:
                gateway.publish(host_port or port, port)
            except SandboxError:
                if host_port is not None:
                    raise
                gateway.publish(0, port)
            self._change_settings(publish=(*self._settings.sandbox.publish, f"{gateway.published[port]}:{port}"))
        return gateway.published[port]

    def _change_settings(self, **changes: Any) -> None:
        self.changed_settings |= changes
        sandbox = self._settings.sandbox.model_copy(update=changes)
        self._settings = self._settings.model_copy(update={"sandbox": sandbox})

    async def replace_tools_module(self, source: str) -> None:
        """Give the sandbox a new `codeact_tools`. A running kernel imports it before its next cell."""
        if source != self.tools_module:
            async with self._starting:
                self.tools_module = source
                if self.connection is not None:
                    # A sandbox that does not answer is replaced at its next action, and the new one gets the module.
                    with contextlib.suppress(ChannelClosed, Refusal, TimeoutError):
                        await asyncio.wait_for(
                            self.connection.channel.call("replace_tools", {"source": source}), _LEAVE_SECONDS
                        )

    async def _connect_or_wait(self) -> Connection:
        """An engine that has been there before may only be restarting, and gives no sign when it is back."""
        seconds = (await self.launcher()).restart_seconds if self._has_run else 0
        for _ in range(seconds):
            with contextlib.suppress(SandboxError):
                return await self._connect()
            await asyncio.sleep(1)
        connection = await self._connect()
        self._has_run = True
        return connection

    async def _connect(self) -> Connection:
        launcher = await self.launcher()
        loop = asyncio.get_running_loop()
        provision = await in_thread(
            launcher.prepare, lambda text: loop.call_soon_threadsafe(self._emit, Progress(text=text))
        )
        handlers: dict[str, Handler] = {
            "tool": self._serve_tool,
            "variable": self._serve_variable,
            "output": self._show_output,
        }
        connection = Connection(
            launcher, self._settings, self._emit, handlers, self.origin.layout if self.origin else None
        )
        try:
            link = await connection.launched()
            self.workspace_path = connection.layout.workspace
            self.folders = connection.shared_folders()
            self._warn_once([*provision.warnings, *connection.layout.warnings])
            try:
                await self._greet(connection, launcher, provision)
                await self._furnish(connection, launcher, provision)
            except (ChannelClosed, Refusal, TimeoutError, ValidationError) as error:
                cause = link.stderr_tail().strip() or str(error) or "it did not answer"
                advice = launcher.advice_on(cause)
                raise SandboxError(f"The sandbox ({launcher.name}) did not start: {cause}{advice}") from None
        except BaseException:
            await asyncio.shield(connection.close())
            raise
        return connection

    async def _greet(self, connection: Connection, launcher: Launcher, provision: Provision) -> None:
        sandbox = self._settings.sandbox
        layout = connection.layout
        workspace = self._settings.core.workspace_base
        is_filtered = sandbox.is_isolated and sandbox.network != "direct"
        if launcher.has_own_loopback:
            self._publish(connection, provision)
        if unset := [name for name in sandbox.secrets if name not in os.environ]:
            self._warn_once([f"sandbox.secrets names {', '.join(unset)}, which is not set here."])
        secrets = {name: os.environ[name] for name in sandbox.secrets if name in os.environ}
        params = {
            **launcher.setup,
            "workspace": layout.workspace,
            "is_copy": launcher.workspace is Workspace.COPIED,
            "uncopied": layout.uncopied_names,
            "checkout": layout.for_worker(),
            "kept_home": layout.kept_home,
            "host": await in_thread(describe_host, layout.git, workspace) if launcher.setup["user"] else None,
            "host_ports": connection.gateway.policy.loopback_ports if is_filtered else None,
            "env": provision.env | sandbox.env | secrets,
            "max_chars": chosen_models(self._settings)[0].max_message_chars,
            "lints": sandbox.enable_auto_lint,
            "tools_module": self.tools_module or "__all__ = []",
            "warm_kernel": self._warm_kernel,
        }
        async with awake_timeout(_START_SECONDS):
            started = _Started.model_validate(await connection.channel.call("start", params))
        self.is_offline = sandbox.network == "none" if is_filtered else started.is_offline
        if not sandbox.read_only:
            connection.keeper.begin((await connection.launched()).save_system, started.time)
        connection.unlinked = [name for name in layout.links if name in started.unlinked]
        self._warn_once(
            f"{name} cannot be made to resolve in the sandbox, which has something else at that path. "
            "If it is a worktree's, git there may fail, or take that worktree for deleted."
            for name in connection.unlinked
            if name != str(workspace)
        )

    def _publish(self, connection: Connection, provision: Provision) -> None:
        chosen = [
            (int(each.partition(":")[0]), int(each.rpartition(":")[2])) for each in self._settings.sandbox.publish
        ]
        if self._is_twin or (self.origin and self.origin.layout):  # The ports are those of the usual sandbox.
            return
        for host_port, port in [*chosen, *((port, port) for port in set(provision.ports).difference(*chosen))]:
            try:
                connection.gateway.publish(host_port, port)
            except SandboxError as error:
                # It is no reason to stop if the user did not name this port, or if a fork's source may still have it.
                if (host_port, port) in chosen and self.origin is None:
                    raise
                self._warn_once([str(error)])

    async def _furnish(self, connection: Connection, launcher: Launcher, provision: Provision) -> None:
        """Fill the covers, install what the origin had, and run the project's commands for a new sandbox."""
        if connection.layout.covers:
            async with awake_timeout(_FILL_SECONDS):
                notices = _SENTENCES.validate_python(await connection.channel.call("fill_covers", {}))
            self._warn_once(well_formed(each[:500]) for each in notices[:10])
        if self.origin and self.origin.installed:
            self.inherited_at = await unpack(connection, self.origin.installed)
            if self.origin.layout is None:  # All attempts of a turn share theirs, but a fork's is used up.
                self.origin.installed.close()
                self.origin.installed = None
            provision = dataclasses.replace(provision, create_commands=[])
        if not self._is_twin:  # Such commands write to the workspace.
            kept = None if self._settings.sandbox.read_only else launcher.kept
            self.failed_command = await run_commands(connection, provision, kept, self._emit)

    def _warn_once(self, warnings: Iterable[str]) -> None:
        """A sandbox that replaces a lost one has nothing new to say."""
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self._emit(Notice(text=well_formed(warning)))

    async def _show_output(self, text: str) -> None:
        self._emit(LiveOutput(text=well_formed(text[-_LIVE_CHARS:])))

    async def _serve_tool(
        self, session_id: str, caller: str, name: str, arguments: str, directory: str = "", data: Any = None
    ) -> dict[str, Any]:
        callers = self.callers_by_session[session_id]
        return (await callers.serve(caller, name, Parcel(arguments, data), directory))._asdict()

    async def _serve_variable(self, session_id: str, name: str) -> dict[str, Any]:
        return (await self.callers_by_session[session_id].variables.parcel(name, self.folders))._asdict()
