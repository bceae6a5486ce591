"""The host's folders that a sandbox is given, and where it sees them."""

import os
from pathlib import Path
from typing import NamedTuple

from codeact.config.schema import Settings
from codeact.errors import SandboxError

_SYSTEM_FOLDERS = {"/", "/bin", "/dev", "/etc", "/lib", "/opt", "/proc", "/run", "/sbin", "/sys", "/usr", "/var"}
_TOP_NAMES = {"boot", "home", "lib32", "lib64", "libx32", "root", "tmp", *(each[1:] for each in _SYSTEM_FOLDERS)}


class Folder(NamedTuple):
    """This pairs a folder of the host with its path in the sandbox."""

    source: Path
    target: str
    is_read_only: bool

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.source)

    def inside(self, path: Path) -> str:
        """Return where the sandbox sees a path that this folder holds."""
        return os.path.normpath(os.path.join(self.target, path.relative_to(self.source)))


def added_folders(settings: Settings) -> dict[Path, Folder]:
    """Return the folders of `--add-dir`, each under the path by which the user named it, which may be a link."""
    folders = {}
    for entry in settings.sandbox.add_dirs:
        named = Path(entry.removesuffix(":ro"))
        refuse_link_out(named, settings.core.workspace_base, "--add-dir")
        real = named.resolve()
        if str(real) in _SYSTEM_FOLDERS:
            raise SandboxError(f"--add-dir names {real}, which would hide the sandbox's own. Name a folder inside it.")
        folders[named] = Folder(real, str(real), entry.endswith(":ro") or settings.sandbox.read_only)
    return folders


def relative_links(workspace: Folder, added: dict[Path, Folder]) -> dict[str, str] | None:
    """Return the links by which a path such as `../shared` leads from the workspace to an added folder.

    None means that links cannot do it, as when `../lib` would be the sandbox's own /lib.
    """
    links: dict[str, str] = {}
    for named, folder in added.items():
        for path in (named, folder.source):
            name = os.path.normpath(os.path.join(workspace.target, os.path.relpath(path, workspace.source)))
            if workspace.holds(path) or name == str(path):
                continue
            is_taken = name.split("/")[1] in _TOP_NAMES or links.setdefault(name, folder.target) != folder.target
            if is_taken or Path(name).is_relative_to(workspace.target) or workspace.source.is_relative_to(name):
                return None
    return links


def refuse_link_out(path: Path, workspace: Path, setting: str) -> None:
    """Raise `SandboxError` if a path in the workspace leads out of it.

    The agent can put a link to anywhere under a name that the user will later type.
    """
    if path.is_relative_to(workspace) and not path.resolve().is_relative_to(workspace):
        raise SandboxError(f"{setting} names {path}, a link out of the workspace. Name its target, if you mean it.")
