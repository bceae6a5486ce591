"""All that differs between sandboxes: how the worker is started. Plain methods here may block."""

import enum
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol, TypedDict

from codeact.config.schema import SandboxSettings
from codeact.errors import SandboxError
from codeact.runtime.kept import KeptSandbox
from codeact_worker.protocol.channel import Channel

SCRATCH_FOLDER = "/run/codeact"
CONTAINER_SETTINGS = (
    "base_container_image",
    "runtime_extra_deps",
    "cpus",
    "enable_gpu",
    "runtime",
    "mount_workspace",
    "default_capabilities",
)
"""The keys of `[sandbox]` that need a container engine."""
_UNIT_BYTES = {"k": 1024, "m": 1024**2, "g": 1024**3}
_KEPT_ADVICE = "\nIf something that was installed there broke it, pass --no-persist, or drop it with `codeact clean`."


class Mount(NamedTuple):
    """A folder or file that a sandbox sees. One without a source is an empty folder that ends with the sandbox."""

    source: Path | None
    target: str
    is_read_only: bool


class Workspace(enum.Enum):
    """How a sandbox gets the user's folder."""

    MOUNTED = enum.auto()
    COPIED = enum.auto()
    ABSENT = enum.auto()
    """It works in a folder of its image."""
    SHARED = enum.auto()
    """There is no isolation, so it sees all that the user does."""


class User(TypedDict):
    """The account that the worker acts as, and the owner of the workspace."""

    uid: int
    gid: int
    workspace_uid: int


class Setup(TypedDict):
    """What the worker is told about the sandbox that it is in."""

    user: User | None
    scratch_folder: str | None
    layer_python: bool
    limits: dict[str, str]
    """The limits as the user wrote them, for use in messages."""
    own_limits: dict[str, int]
    """The limits that the worker must set itself."""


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
        """Return the end of its error output."""

    def close(self) -> None:
        """End the worker, and return when nothing of it is left."""


class Unavailable(SandboxError):
    """This machine lacks what a launcher needs, so that `auto` may try the next one."""


class Launcher(ABC):
    """Starts the worker in one kind of sandbox, and says what that kind can do.

    A subclass is made from the settings, and has a line in `codeact.config.backends`.
    """

    name: str
    setup: Setup
    workspace: Workspace
    workspace_path: str
    """Where the sandbox should see the workspace."""
    has_own_loopback = True
    kept: KeptSandbox | None = None
    ignored_settings: tuple[str, ...] = ()
    """The keys of `[sandbox]` that have no effect here."""
    builds_images = False
    has_writable_system = False
    """Whether the model can install system packages, with sudo."""
    restart_seconds = 0
    """How long to keep trying to replace a lost sandbox, since its engine may only be restarting."""

    def prepare(self, report: Callable[[str], None]) -> Provision:
        """Do the slow work that is safe to abandon, such as building an image."""
        return Provision()

    def take_image_of(self, other: "Launcher") -> None:  # noqa: B027
        """Use the image that another launcher has, although the agent may have edited its Dockerfile since."""

    def pending_work(self) -> str | None:
        """Return a sentence on the slow work that `prepare` still has to do, if there is any."""
        return None

    def advice_on(self, stderr_tail: str) -> str:
        """Return a line of advice on a worker that failed to start with this error output."""
        return _KEPT_ADVICE if self.kept else ""

    @abstractmethod
    def launch(self, mounts: list[Mount]) -> Link:
        """Start a worker that has these mounts."""


def limits_of(sandbox: SandboxSettings) -> dict[str, str]:
    return {"memory": sandbox.memory, "pids": str(sandbox.pids)}


def memory_bytes(sandbox: SandboxSettings) -> int:
    size = sandbox.memory.lower().removesuffix("b")
    return round(float(size[:-1]) * _UNIT_BYTES[size[-1]])


def acting_user(workspace: Path) -> User:
    """Return the user who owns the sandbox's files. Under `sudo` that is the workspace's owner, not root."""
    owner = workspace.stat()
    if os.getuid() == 0:
        return User(uid=owner.st_uid, gid=owner.st_gid, workspace_uid=owner.st_uid)
    return User(uid=os.getuid(), gid=os.getgid(), workspace_uid=owner.st_uid)
