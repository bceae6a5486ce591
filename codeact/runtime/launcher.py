"""All that differs between sandboxes: how the worker is started. Plain methods here may block."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Protocol, TypedDict

from codeact.config.schema import SandboxSettings
from codeact_worker.channel import Channel

SCRATCH_FOLDER = "/run/codeact"


class User(TypedDict):
    uid: int
    gid: int
    workspace_uid: int


class Setup(TypedDict):
    """What the worker is told about its surroundings."""

    workspace: str
    user: User | None
    scratch_folder: str | None
    layer_python: bool
    is_copy: bool
    """Whether the workspace is copied, not mounted."""
    limits: dict[str, str]
    """As the user wrote them, for messages."""
    own_limits: dict[str, int]
    """Those that the worker must set itself."""


class Link(Protocol):
    """A started worker's standard streams."""

    async def attach(self, channel: Channel) -> None:
        """Carry the channel's bytes. Closing the channel closes the streams."""

    def last_words(self) -> str:
        """The end of its error output."""

    def close(self) -> None:
        """End it, and return when nothing of it is left."""


class Launcher(Protocol):
    name: str
    setup: Setup

    def prepare(self, report: Callable[[str], None]) -> None:
        """Slow work that is safe to abandon, such as building an image."""

    def launch(self) -> Link: ...


def limits_of(sandbox: SandboxSettings) -> dict[str, str]:
    return {"memory": sandbox.memory, "pids": str(sandbox.pids)}


def memory_bytes(sandbox: SandboxSettings) -> int:
    size = sandbox.memory.lower().removesuffix("b")
    return round(float(size[:-1]) * (1 << 10 * " kmg".index(size[-1])))


def acting_user(workspace: Path) -> User:
    """Whose files the sandbox makes. Under `sudo` that is the workspace's owner, not root."""
    owner = workspace.stat()
    uid, gid = (os.getuid(), os.getgid()) if os.getuid() else (owner.st_uid, owner.st_gid)
    return User(uid=uid, gid=gid, workspace_uid=owner.st_uid)
