"""A Docker container as the sandbox. It is removed when its stdin closes, so even `kill -9` leaves none."""

import asyncio
import contextlib
import functools
import os
import socket
import struct
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, DockerException
from docker.types import DeviceRequest, LogConfig

from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.runtime import engine
from codeact.runtime.image import SandboxImage, ensure_image, is_built
from codeact.runtime.kept import KeptSandbox, digest
from codeact.runtime.launcher import (
    SCRATCH_FOLDER,
    Launcher,
    Link,
    Mount,
    Provision,
    Setup,
    SystemSaver,
    Unavailable,
    User,
    Workspace,
    acting_user,
    limits_of,
    memory_bytes,
)
from codeact.runtime.system_packages import SystemPackages
from codeact_worker.protocol.channel import Channel

_FRAME_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_CONFLICT = 409
# The worker needs these to become the user, and to install packages with sudo.
_CAPABILITIES = ["AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID"]


class DockerLauncher(Launcher):
    """Starts the worker in a container, from an image that it builds if need be."""

    name = "docker"
    builds_images = True
    has_writable_system = True
    restart_seconds = 20

    def __init__(self, settings: Settings) -> None:
        self.api = _connect(settings)
        self._settings = settings
        self._image: SandboxImage | None = None
        self._system: SystemPackages | None = None
        sandbox = settings.sandbox
        user = acting_user(settings.core.workspace_base)
        is_copy = engine.is_remote() if sandbox.copy_workspace is None else sandbox.copy_workspace
        self.workspace = Workspace.COPIED if is_copy else Workspace.MOUNTED
        if not sandbox.mount_workspace:
            self.workspace = Workspace.ABSENT
            user = User(uid=0, gid=0, workspace_uid=0)
        self.workspace_path = settings.core.workspace_mount_path_in_sandbox
        if sandbox.persist and self.workspace is Workspace.MOUNTED:
            self.kept = KeptSandbox(settings.core.workspace_base, _kind_of_image(settings))
        self.setup = Setup(
            user=user, scratch_folder=SCRATCH_FOLDER, layer_python=False, limits=limits_of(sandbox), own_limits={}
        )

    def take_image_of(self, other: Launcher) -> None:
        if isinstance(other, DockerLauncher):
            self._image = other._image

    def pending_work(self) -> str | None:
        if is_built(self.api, self._settings):
            return None
        base = self._settings.sandbox.base_container_image
        return f"{self.name} at {engine.endpoint()}; the first run builds its image over {base}"

    def prepare(self, report: Callable[[str], None]) -> Provision:
        # A sandbox that replaces a lost one has the same image, although the agent may have edited its Dockerfile.
        image = self._image or ensure_image(self.api, self._settings, report)
        self._image = image
        self._tag = image.tag
        warnings = list(image.warnings)
        if self.kept:
            secrets = [os.environ.get(name, "").strip() for name in self._settings.sandbox.secrets]
            self._system = SystemPackages(self.api, self.kept, image, secrets)
            if self._system.drop_outdated():
                warnings.append("The base image has changed, so the system packages that the agent installed are gone.")
            self._tag = self._system.image_tag(report)
        elif self._settings.sandbox.persist:
            warnings.append("Nothing that the agent installs is kept: sandbox.persist needs a mounted workspace.")
        return Provision(image.env, image.create_commands, image.start_commands, image.ports, warnings, image.base_id)

    def launch(self, mounts: list[Mount]) -> Link:
        sandbox = self._settings.sandbox
        with engine.explaining("start the sandbox"):
            host_config = self.api.create_host_config(
                auto_remove=True,
                init=True,
                log_config=LogConfig(type="none"),  # The default copies all our traffic to disk.
                mounts=[_docker_mount(each) for each in mounts],
                security_opt=["label=disable"] if _enforces_selinux() else None,
                network_mode=None if sandbox.network == "direct" else "none",
                cap_drop=None if sandbox.default_capabilities else ["ALL"],
                cap_add=None if sandbox.default_capabilities else _CAPABILITIES,
                mem_limit=memory_bytes(sandbox),
                memswap_limit=memory_bytes(sandbox),
                pids_limit=sandbox.pids,
                nano_cpus=round(sandbox.cpus * 1e9) if sandbox.cpus else None,
                device_requests=[DeviceRequest(count=-1, capabilities=[["gpu"]])] if sandbox.enable_gpu else None,
                runtime=sandbox.runtime,
            )
            container = self.api.create_container(
                self._tag,
                stdin_open=True,
                host_config=host_config,
                labels={"codeact.workspace": str(self._settings.core.workspace_base)},
                use_config_proxy=False,  # Proxy addresses often hold a password.
            )["Id"]
            link = _ContainerLink(self.api, container)
        if self._system:
            link.save_system = functools.partial(self._system.save, container, [each.target for each in mounts])
        return link


def _connect(settings: Settings) -> docker.APIClient:
    try:
        return engine.connect()
    except SandboxError as error:
        if settings.sandbox.runtime:  # That asks for more isolation than any other launcher has.
            raise
        if engine.is_over_ssh():  # The user meant the work to be done on another machine.
            raise SandboxError(f"{error} To work on this machine instead, pass --sandbox bubblewrap.") from None
        raise Unavailable(str(error)) from None


def _kind_of_image(settings: Settings) -> str:
    """Name the image by the settings that decide what it holds."""
    sandbox = settings.sandbox
    kind = f"docker, {sandbox.base_container_image}"
    if not settings.agent.codeact_enable_browsing:
        kind += ", no browser"
    return f"{kind}, extra {digest(sandbox.runtime_extra_deps)}" if sandbox.runtime_extra_deps else kind


def _docker_mount(mount: Mount) -> docker.types.Mount:
    if mount.source is None:  # A volume without a name is removed with its container.
        return docker.types.Mount(mount.target, None, "volume", no_copy=True)
    return docker.types.Mount(mount.target, str(mount.source), "bind", mount.is_read_only)


def _enforces_selinux() -> bool:
    """Tell whether SELinux is enforcing, in which case the container must run without a label.

    A confined container cannot read the workspace, and relabelling would change the user's files.
    """
    with contextlib.suppress(OSError):
        return Path("/sys/fs/selinux/enforce").read_text() == "1"
    return False


class _ContainerLink(asyncio.Protocol):
    """A container's standard streams. It takes the worker's output out of the frames that the engine sends."""

    def __init__(self, api: docker.APIClient, container: str) -> None:
        self.save_system: SystemSaver | None = None
        self._api = api
        self._container = container
        self._unparsed = bytearray()
        self._errors = b""
        try:
            self._stream: Any = api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            self._socket = _plain_socket(getattr(self._stream, "_sock", self._stream))
            api.start(container)
        except BaseException:
            self._remove()
            raise

    async def attach(self, channel: Channel) -> None:
        self._channel = channel
        transport, _ = await asyncio.get_running_loop().create_connection(lambda: self, sock=self._socket)
        channel.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._unparsed += data
        while len(self._unparsed) >= _FRAME_HEADER.size:
            stream, size = _FRAME_HEADER.unpack_from(self._unparsed)
            end = _FRAME_HEADER.size + size
            if len(self._unparsed) < end:
                return
            payload = bytes(self._unparsed[_FRAME_HEADER.size : end])
            del self._unparsed[:end]
            if stream == _STDOUT:
                self._channel.data_received(payload)
            else:
                self._errors = (self._errors + payload)[-2000:]

    def pause_writing(self) -> None:
        self._channel.pause_writing()

    def resume_writing(self) -> None:
        self._channel.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._channel.connection_lost(exc)

    def stderr_tail(self) -> str:
        return self._errors.decode(errors="replace")

    def close(self) -> None:
        self._remove()
        self._stream._response.close()
        self._api.close()

    def _remove(self) -> None:
        with contextlib.suppress(DockerException, OSError):  # It is gone already, or the engine is.
            try:
                self._api.remove_container(self._container, v=True, force=True)
            except APIError as error:
                if error.status_code == _CONFLICT:  # The engine is removing it by itself.
                    self._api.wait(self._container, timeout=10, condition="removed")


def _plain_socket(stream: Any) -> socket.socket:
    """Return a socket that asyncio can use. Over TLS or SSH, two threads relay between it and the real stream."""
    if type(stream) is socket.socket:
        return stream.dup()
    stream.settimeout(None)
    ours, relayed = socket.socketpair()
    for source, target in ((stream, relayed), (relayed, stream)):
        threading.Thread(target=_relay, args=(source, target), daemon=True).start()
    return ours


def _relay(source: Any, target: Any) -> None:
    with contextlib.suppress(OSError, ValueError):
        while data := source.recv(256 * 1024):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
