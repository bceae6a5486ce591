"""What it takes for git to work in a sandbox, and to do no harm there."""

import contextlib
import os
import shlex
from pathlib import Path

from codeact.config.schema import Settings
from codeact.paths import repository_root
from codeact.runtime.checkout.folders import Folder
from codeact.runtime.checkout.repository import Repository, find_repository


class GitAccess:
    """This gives a sandbox the repositories at the top of the user's folders, the first of which is the workspace."""

    def __init__(self, settings: Settings, folders: list[Folder], can_mount: bool) -> None:
        self.folders = list(folders)
        """The folders that were given, and the git data of each worktree or submodule among them."""
        self.warnings: list[str] = []
        self._settings = settings
        self._repositories: list[Repository] = []
        for folder in folders:
            if repository := find_repository(folder.source):
                self._add_repository(repository, folder, can_mount)
        workspace = folders[0].source
        if (root := repository_root(workspace)) not in (None, workspace) and not self.inside(root):
            self.warnings.append(
                f"The workspace is a subfolder of the repository {root}. The sandbox gets only the subfolder, "
                f"so git does not work there. For the whole repository, pass --workspace {_quoted(root)}"
            )
        if self._repositories and os.path.lexists(workspace / ".GIT") and ".GIT" not in os.listdir(workspace):
            self.warnings.append(
                "This disk ignores case, so the sandbox may reach .git/config and .git/hooks under another spelling. "
                "Look at both before you run git, or keep the checkout on a case-sensitive disk."
            )

    def inside(self, path: Path) -> str | None:
        """Return where the sandbox sees a path of the host, if it does."""
        return next((folder.inside(path) for folder in self.folders if folder.holds(path)), None)

    def guarded(self) -> list[Path]:
        for repository in self._repositories:
            hooks = repository.common_dir / "hooks"
            if not self._settings.sandbox.writable_git_hooks and os.path.realpath(hooks) == str(hooks):
                with contextlib.suppress(OSError):  # If it were missing, the sandbox could make it.
                    hooks.mkdir()
        return [path for each in self._repositories for path in each.guarded(self._settings.sandbox)]

    def changeable_configs(self) -> dict[str, Path]:
        """Return, by its path in the sandbox, each read-only config that may be changed through the host."""
        configs = [each.common_dir / "config" for each in self._repositories]
        return {
            folder.inside(config): config
            for folder in self.folders
            for config in configs
            if folder.holds(config) and os.path.realpath(config) == str(config) and config.is_file()
            if not (folder.is_read_only or self._settings.sandbox.writable_git_config)
        }

    def worktree_lists(self) -> list[Path]:
        """Return the folders that change when the user adds a worktree."""
        return [each.common_dir / "worktrees" for each in self._repositories]

    def links(self) -> dict[str, str]:
        """Return the links by which the paths that git has written down on the host resolve in the sandbox."""
        links = {}
        for repository in self._repositories:
            if repository.pointer:
                links[self._resolve_in_sandbox(repository.top, repository.pointer)] = str(
                    self.inside(repository.git_dir)
                )
            for entry, written in repository.worktrees().items():
                # `git gc` drops the entry of a worktree that it cannot see. It is enough that the path exists.
                dot_git = Path(os.path.realpath(entry / written))
                links[self._resolve_in_sandbox(entry, written)] = self.inside(dot_git) or os.devnull
        return {name: target for name, target in links.items() if name != target}

    def _resolve_in_sandbox(self, folder: Path, written: str) -> str:
        return os.path.normpath(os.path.join(str(self.inside(folder)), written))

    def _add_repository(self, repository: Repository, folder: Folder, can_mount: bool) -> None:
        data = repository.common_dir
        if not self.inside(data) and repository.points_back and can_mount:
            self.folders.append(Folder(data, str(data), folder.is_read_only))
        if self.inside(data):
            self._repositories.append(repository)
            self.warnings += [
                f"The repository borrows objects from {store}, which the sandbox lacks. "
                f"Pass --add-dir {_quoted(store)}:ro"
                for store in repository.borrowed_objects()
                if not self.inside(store)
            ]
        elif can_mount:
            self.warnings.append(
                f"git does not work in the sandbox: {repository.top / '.git'} names {repository.git_dir}, which does "
                "not name this folder back. If the folder was moved, run `git worktree repair`. "
                f"If that repository is this folder's, pass --add-dir {_quoted(data)}"
            )
        else:
            self.warnings.append(f"git does not work in the sandbox: {data} is outside the workspace that is copied.")


def _quoted(path: Path) -> str:
    """Return the path as the user can paste it into a shell."""
    return shlex.quote(str(path))
