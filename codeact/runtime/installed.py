"""Carries what was installed in one sandbox to another, for a fork or an attempt."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from codeact.deadlines import awake_timeout
from codeact.errors import SandboxError
from codeact.paths import state_folder
from codeact.runtime.connection import Connection
from codeact.runtime.kept import KeptSandbox
from codeact.runtime.transfer import FAILURES, Transfer
from codeact_worker.protocol.startup import INSTALLED_ARCHIVE

_MAX_BYTES = 20 * 1024**3
_SECONDS = 900


@dataclass
class Installed:
    """The archives of what was installed. They come from a sandbox, and only a sandbox unpacks them."""

    archives: list[IO[bytes]] = field(default_factory=list)
    """Open files without a name, so that not even a kill leaves one behind."""
    packed_at: float = 0
    """The time on the clock of the sandbox that they came from."""

    def close(self) -> None:
        for archive in self.archives:
            archive.close()


async def pack(connection: Connection, kept: KeptSandbox | None, since: float | None = None) -> Installed:
    """Return what has been installed after `since`, or else all that a new sandbox would lack."""
    installed = Installed()
    try:
        with _explaining():
            if kept is not None:  # Its own archive has the system's packages, also those of earlier conversations.
                await connection.keeper.save_now()
                installed.archives += [path.open("rb") for path in kept.folder.glob("system-*.tar")]
            state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            installed.archives.append(tempfile.TemporaryFile(dir=state_folder()))  # noqa: SIM115
            async with Transfer(connection.channel) as transfer:
                params = {"transfer": transfer.name, "since": since, "with_system": kept is None}
                installed.packed_at = await _call(connection, "pack_installed", params)
                await transfer.fetch(INSTALLED_ARCHIVE, installed.archives[-1], _MAX_BYTES)
    except BaseException:
        installed.close()
        raise
    return installed


async def unpack(connection: Connection, installed: Installed, older_than: float | None = None) -> float:
    """Install it here, and return when that ended. Nothing is deleted that has changed after `older_than`."""
    ended = 0.0
    with _explaining():
        for archive in installed.archives:
            async with Transfer(connection.channel) as transfer:
                await transfer.send(INSTALLED_ARCHIVE, archive)
                params = {"transfer": transfer.name, "older_than": older_than}
                ended = await _call(connection, "unpack_installed", params)
    connection.keeper.note_action(is_over=True)
    return ended


async def _call(connection: Connection, method: str, params: dict[str, Any]) -> float:
    async with awake_timeout(_SECONDS):
        return float(await connection.channel.call(method, params))


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (*FAILURES, OSError, TypeError, ValueError) as error:
        cause = str(error)[:500] or "the sandbox did not answer"
        raise SandboxError(f"What is installed could not be copied from one sandbox to the other: {cause}.") from None
