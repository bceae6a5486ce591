"""All that differs between sandboxes: how the worker is started. Plain methods here may block."""

import enum
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypedDict

from codeact.config.schema import SandboxSettings
from codeact.runtime.kept import KeptSandbox
from codeact_worker.protocol.channel import Channel

if TYPE_CHECKING:
    from codeact.runtime.mounts import Mount

SCRATCH_FOLDER = "/run/codeact"


class Workspace(enum.Enum):
    """How a sandbox gets the user's folder."""

    MOUNTED = enum.auto()
    COPIED = enum.auto()
    ABSENT = enum.auto()
    """It works in a folder of its image."""
    SHARED = enum.auto()
    """There is no isolation, so it sees all that the user does."""


class User(TypedDict):
    uid: int
    gid: int
    workspace_uid: int


class Setup(TypedDict):
    """What the worker is told about its surroundings."""

    user: User | None
    scratch_folder: str | None
    layer_python: bool
    limits: dict[str, str]
    """As the user wrote them, for messages."""
    own_limits: dict[str, int]
    """Those that the worker must set itself."""


@dataclass(frozen=True)
class Provision:
    """What a project's devcontainer.json asks for in each sandbox, and what the user should know of the image."""

    env: dict[str, str] = field(default_factory=dict)
    create_commands: list[list[str]] = field(default_factory=list)
    start_commands: list[list[str]] = field(default_factory=list)
    ports: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    base_id: str = ""


class SystemSaver(Protocol):
    """Keeps what is installed in the system folders of one running sandbox."""

    def __call__(self, since: float) -> list[str]:
        """Save what changed after `since` on the sandbox's clock, and return what the user should know."""


class Link(Protocol):
    """A started worker's standard streams."""

    save_system: SystemSaver | None

    async def attach(self, channel: Channel) -> None:
        """Carry the channel's bytes. Closing the channel closes the streams."""

    def stderr_tail(self) -> str:
        """The end of its error output."""

    def close(self) -> None:
        """End it, and return when nothing of it is left."""


class Launcher(Protocol):
    name: str
    setup: Setup
    workspace: Workspace
    workspace_path: str
    """Where the sandbox should see the workspace."""
    has_own_loopback: bool
    kept: KeptSandbox | None

    def prepare(self, report: Callable[[str], None]) -> Provision:
        """Slow work that is safe to abandon, such as building an image."""

    def launch(self, mounts: "list[Mount]") -> Link: ...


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
