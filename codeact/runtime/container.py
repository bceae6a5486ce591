"""A Docker container as the sandbox. It is removed when its stdin closes, so even `kill -9` leaves none."""

import contextlib
import socket
import struct
from collections.abc import Callable
from typing import Any

import docker
from docker.errors import APIError, DockerException
from docker.types import LogConfig, Mount

from codeact.config.schema import Settings
from codeact.runtime import engine
from codeact.runtime.image import ensure_image
from codeact.runtime.launcher import SCRATCH_FOLDER, Link, Setup, acting_user

_FRAME_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_CONFLICT = 409


class DockerLauncher:
    name = "docker"

    def __init__(self, settings: Settings) -> None:
        self.api = engine.connect()
        self._settings = settings
        mount_path, user = settings.core.workspace_mount_path_in_sandbox, acting_user(settings.core.workspace_base)
        self.setup = Setup(workspace=mount_path, user=user, scratch_folder=SCRATCH_FOLDER, layer_python=False)

    def prepare(self, report: Callable[[str], None]) -> None:
        self._image = ensure_image(self.api, self._settings.sandbox, report)

    def launch(self) -> Link:
        sandbox, workspace = self._settings.sandbox, str(self._settings.core.workspace_base)
        with engine.explaining("start the sandbox"):
            host_config = self.api.create_host_config(
                auto_remove=True,
                init=True,
                log_config=LogConfig(type="none"),  # The default copies all our traffic to disk.
                mounts=[Mount(self.setup["workspace"], workspace, type="bind")],
                network_mode="none" if sandbox.network == "none" else None,
                mem_limit=sandbox.memory,
                memswap_limit=sandbox.memory,
            )
            container = self.api.create_container(
                self._image,
                stdin_open=True,
                host_config=host_config,
                labels={"codeact.workspace": workspace},
                use_config_proxy=False,  # Proxy addresses often hold a password.
            )
            return _ContainerLink(self.api, container["Id"])


class _ContainerLink:
    def __init__(self, api: docker.APIClient, container: str) -> None:
        self._api = api
        self._container = container
        self._errors = b""
        try:
            self._stream: Any = api.attach_socket(container, {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1})
            self._socket = getattr(self._stream, "_sock", self._stream)  # Its type depends on the transport.
            self._socket.settimeout(None)
            api.start(container)
        except BaseException:
            self._remove()
            raise

    def read(self) -> bytes:
        while header := self._read_exactly(_FRAME_HEADER.size):
            stream, size = _FRAME_HEADER.unpack(header)
            data = self._read_exactly(size)
            if stream == _STDOUT and data:
                return data
            self._errors = (self._errors + data)[-2000:]
        return b""

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def last_words(self) -> str:
        return self._errors.decode(errors="replace")

    def close(self) -> None:
        self._remove()
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._stream._response.close()
        self._socket.close()
        self._api.close()

    def _read_exactly(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (part := self._socket.recv(size - len(data))):
                return b""
            data += part
        return data

    def _remove(self) -> None:
        with contextlib.suppress(DockerException, OSError):  # It is gone already, or the engine is.
            try:
                self._api.remove_container(self._container, v=True, force=True)
            except APIError as error:
                if error.status_code == _CONFLICT:  # The engine is removing it by itself.
                    self._api.wait(self._container, timeout=10, condition="removed")
