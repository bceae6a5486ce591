"""What a workspace's sandbox keeps between conversations, under `sandbox.persist`.

Format 1 is a folder `sandboxes/HASH.v1` in the state folder:

    about.json           the workspace, and the kind of sandbox
    home/                the sandbox's home folder
    covers/HASH/files/   an environment that covers one of the user's, which covers/HASH/about.json names
    system-BASE.tar      under Docker, the system files that changed over the base image BASE
    created-HASH         present once a devcontainer.json's create commands have succeeded

A sandbox sees only `home` and each `files`. The host follows nothing in them.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from codeact.errors import SandboxError
from codeact.paths import state_folder
from codeact_worker.protocol.startup import Kind

FORMAT_VERSION = 1


class KeptSandbox:
    """This is the folder in which one workspace's sandbox is kept between conversations.

    `kind` tells apart the sandboxes whose packages would not work in each other.
    """

    def __init__(self, workspace: Path, kind: str) -> None:
        self.name = digest(f"{workspace}\0{kind}")
        self.folder = kept_sandboxes_folder() / f"{self.name}.v{FORMAT_VERSION}"
        self.home = self.folder / "home"
        self._workspace = workspace
        self._kind = kind

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Make the folder if need be, and keep `codeact clean` from removing it meanwhile."""
        try:
            for folder in (state_folder(), self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.folder, os.O_RDONLY)
        except OSError as error:
            raise SandboxError(
                f"The sandbox cannot be kept in {self.folder}: {error.strerror}. Fix that, or pass --no-persist."
            ) from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            self.home.mkdir(parents=True, exist_ok=True)
            about = {"workspace": str(self._workspace), "kind": self._kind}
            (self.folder / "about.json").write_text(json.dumps(about))
            yield
        finally:
            os.close(descriptor)

    def cover(self, path: Path, kind: Kind) -> Path:
        """Return the folder that covers the user's `path`."""
        folder = self.folder / "covers" / digest(str(path))
        (folder / "files").mkdir(parents=True, exist_ok=True)
        if os.getuid() == 0:  # The sandbox then acts as the workspace's owner.
            shutil.chown(folder / "files", self._workspace.stat().st_uid)
        if not (folder / "about.json").exists():
            (folder / "about.json").write_text(json.dumps({"path": str(path), "kind": kind}))
        return folder / "files"

    def covers_in(self, top: Path) -> dict[Path, Kind]:
        """Return the paths under `top` for which an environment is kept."""
        found = {}
        for about in self.folder.glob("covers/*/about.json"):
            with contextlib.suppress(OSError, ValueError):  # Another conversation is just writing it.
                fields = json.loads(about.read_bytes())
                names = os.listdir(about.with_name("files"))
                is_environment = "pyvenv.cfg" in names if fields["kind"] == "venv" else bool(names)
                if is_environment and top in Path(fields["path"]).parents:
                    found[Path(fields["path"])] = fields["kind"]
        return found


def kept_sandboxes_folder() -> Path:
    return state_folder() / "sandboxes"


def digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
