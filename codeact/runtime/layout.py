"""All that one sandbox is given of the host's files, from its launch to its end."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.paths import config_folder, relocated, state_folder
from codeact.runtime.checkout.covers import Covered, Covers
from codeact.runtime.checkout.folders import Folder, added_folders, relative_links
from codeact.runtime.checkout.git_access import GitAccess
from codeact.runtime.checkout.host_git import HostGit
from codeact.runtime.checkout.repository import find_repository
from codeact.runtime.checkout.watch import Watch
from codeact.runtime.kept import digest, kept_sandboxes_folder
from codeact.runtime.launcher import Launcher, Mount, Workspace, acting_user
from codeact.runtime.mounts import Guarded, folder_mounts, guarded_in, volumes
from codeact.tools.paths import SharedFolders
from codeact_worker.protocol.startup import Checkout, Cover

_KEPT_HOME = "/home/codeact"
_ORIGINALS = "/run/codeact-originals"


class Layout:
    """The mounts and links of one sandbox. Making one blocks, and it must be closed once the sandbox has ended."""

    def __init__(self, settings: Settings, launcher: Launcher) -> None:
        self.workspace = launcher.workspace_path
        """Where the sandbox sees the workspace."""
        self.source = settings.core.workspace_base
        """The host's folder that it sees there."""
        self.git_folder: Path | None = None
        """The repository of a worktree or a submodule, if that lies outside the workspace and is mounted."""
        self.environments: list[Path] = []
        """The user's environments that the sandbox does not see, since it has its own."""
        self.mounts: list[Mount] = []
        """Each mount comes after the one that contains it."""
        self.links: dict[str, str] = {}
        self.covers: list[Cover] = []
        self.uncopied: list[Path] = []
        """In a workspace that is copied, the environments of which each side has its own."""
        self.guarded = Guarded([], [])
        """The guarded paths of the workspace."""
        self.added: list[Folder] = []
        self.shared = SharedFolders()
        self._guarded_paths: list[Path] = []
        self.git_configs: dict[str, Path] = {}
        self.guards_git = False
        self.kept_home: str | None = None
        self.warnings: list[str] = []
        self.watch = Watch()
        self._searches: list[Covers] = []
        self._settings = settings
        self._launcher = launcher
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(self.watch.close)
        try:
            self._arrange()
            self.shared = self._shared_folders()
            self._real_sources = {each.source: each.source.resolve() for each in self.mounts if each.source}
        except BaseException:
            self.close()
            raise
        self.git = HostGit([settings.core.workspace_base, *(folder.source for folder in self.added)])

    @property
    def uncopied_names(self) -> list[str]:
        return [str(path.relative_to(self._settings.core.workspace_base)) for path in self.uncopied]

    def on_copy(self, copies: Sequence[tuple[Path, Path]]) -> "Layout":
        """Return a layout with the same paths inside, in which each of these folders is replaced by its copy.

        Nothing else of the host's can be written there, and nothing is kept.
        """
        layout = copy.copy(self)
        layout.source = relocated(self.source, copies)
        layout.mounts = [self._on_copy(mount, copies) for mount in self.mounts]
        layout.added = [
            folder._replace(is_read_only=not folder.source.is_relative_to(self.source)) for folder in self.added
        ]
        layout.git_configs = {
            name: relocated(path, copies) for name, path in self.git_configs.items() if relocated(path, copies) != path
        }
        folders = [(relocated(source, copies), target) for source, target in self.shared.folders]
        if self._launcher.workspace is Workspace.SHARED:
            layout.workspace = str(layout.source)
            layout.kept_home = None
            folders[0] = (layout.source, layout.workspace)
        guarded = [*self.shared.guarded, *(relocated(path, copies) for path in self.shared.guarded)]
        layout.shared = dataclasses.replace(self.shared, folders=folders, guarded=guarded, stand_ins=copies)
        layout.watch = Watch()
        layout._searches = []
        layout._cleanup = contextlib.ExitStack()
        return layout

    def _on_copy(self, mount: Mount, copies: Sequence[tuple[Path, Path]]) -> Mount:
        if mount.source is None or mount.source.is_relative_to(kept_sandboxes_folder()):
            return Mount(None, mount.target, False)
        if self._launcher.workspace is Workspace.COPIED:  # It names a folder of the engine's machine.
            return mount._replace(is_read_only=True)
        real = self._real_sources[mount.source]
        is_original = mount.target.startswith(f"{_ORIGINALS}/") or mount.source == state_folder() / "empty"
        if is_original or relocated(real, copies) == real:
            return Mount(real, mount.target, True)
        return mount._replace(source=relocated(real, copies))

    def refuse_links(self) -> None:
        """Raise `SandboxError` if a sandbox has put a link in the way of a copy's mount since this was arranged."""
        for mount in self.mounts if self._launcher.workspace is Workspace.MOUNTED else ():
            if mount.source is not None and mount.source.resolve() != mount.source:
                raise SandboxError(
                    f"The folder for {mount.target} has become a link, so it is not mounted. Restore it."
                )

    def for_worker(self) -> Checkout:
        mounted = [self.workspace, *(mount.target for mount in self.mounts)]
        return Checkout(mounted=mounted, links=self.links, covers=self.covers, guarded_configs=list(self.git_configs))

    def close(self) -> list[str]:
        """Tidy the user's folders, and return the warnings that this gave rise to."""
        self._cleanup.close()
        return [warning for each in self._searches for warning in each.warnings if warning not in self.warnings]

    def _shared_folders(self) -> SharedFolders:
        access = self._launcher.workspace
        folders = [] if access is Workspace.ABSENT else [(self._settings.core.workspace_base, self.workspace)]
        folders += [(each.source, each.target) for each in added_folders(self._settings).values()]
        if access in (Workspace.MOUNTED, Workspace.ABSENT):
            folders += [(each.source, each.target) for each in volumes(self._settings) if each.source]
        real = [(source.resolve(), target) for source, target in folders]
        return SharedFolders(real, self._guarded_paths, sees_everything=access is Workspace.SHARED)

    def _arrange(self) -> None:
        access = self._launcher.workspace
        if kept := self._launcher.kept:
            self._cleanup.enter_context(kept.in_use())
            if not self._settings.sandbox.read_only:  # Files left there would run in the next, writable sandbox.
                self.kept_home = str(kept.home) if access is Workspace.SHARED else _KEPT_HOME
        if access is Workspace.SHARED:
            return
        user_volumes = list(volumes(self._settings, must_exist=access is not Workspace.COPIED))
        mounts = [Mount(kept.home, _KEPT_HOME, False)] if kept and self.kept_home else []
        if access is not Workspace.ABSENT:
            mounts += self._workspace_mounts(user_volumes)
        elif self._settings.sandbox.add_dirs:
            self.added = list(added_folders(self._settings).values())
            for folder in self.added:
                mounts += folder_mounts(folder, self._guard(folder, []))
        by_target = {mount.target: mount for mount in mounts}
        self.mounts = sorted(
            [*by_target.values(), *user_volumes], key=lambda mount: mount.target.rstrip("/").count("/")
        )
        sources = [self._settings.core.workspace_base, *(each.source for each in self.added)]
        sources += [each.source for each in user_volumes if each.source]
        self.warnings += [
            f"The sandbox gets {source}, which holds your home folder. Name a project's folder."
            for source in dict.fromkeys(sources)
            if Path.home().resolve().is_relative_to(source.resolve())
        ]

    def _workspace_mounts(self, user_volumes: list[Mount]) -> list[Mount]:
        """Return the mounts of the workspace and of every folder that goes with it. A later one replaces an earlier."""
        is_mounted = self._launcher.workspace is Workspace.MOUNTED
        named = added_folders(self._settings)
        if named and not is_mounted:
            raise SandboxError(
                "--add-dir cannot work where the workspace is copied. Leave it out, or use a local engine."
            )
        self.added = list(named.values())
        usual = Folder(self._settings.core.workspace_base, self.workspace, False)
        relative = relative_links(usual, named)
        if relative is None:
            self.workspace = str(usual.source)  # At its own path, it has the same neighbours as on the host.
        git = self._place_workspace(is_mounted)
        workspace = git.folders[0]
        self.links = {str(workspace.source): workspace.target}
        self.links |= {str(name): folder.target for name, folder in named.items()} | git.links()
        if relative and self.workspace == usual.target:
            self.links |= relative
        elif relative is None and not any(each.source.is_relative_to(usual.target) for each in git.folders):
            self.links[usual.target] = self.workspace
        self.links = {name: target for name, target in self.links.items() if name != target}
        self.warnings += git.warnings

        git_paths = git.guarded()
        self.guards_git = is_mounted and bool(git_paths)
        read_only = [*git_paths, *(folder.source for folder in self.added if folder.is_read_only)]
        guarded = {folder: self._guard(folder, read_only) for folder in git.folders}
        self.guarded = guarded[workspace]
        added = {folder.source for folder in self.added}
        users_folders = [each for each in git.folders if each == workspace or each.source in added]
        covered = self._find_covers(users_folders, user_volumes, is_mounted)
        self.environments = [each.path for each in covered]
        repository = find_repository(workspace.source)
        if repository and any(
            each.source == repository.common_dir for each in git.folders if each not in users_folders
        ):
            self.git_folder = repository.common_dir
        if not is_mounted:
            self.uncopied = [each.path for each in covered]
            return []

        self.git_configs = git.changeable_configs()
        self.watch.follow(git, [path for each in guarded.values() for path in each.read_only], users_folders)
        mounts = [mount for folder, paths in guarded.items() for mount in folder_mounts(folder, paths)]
        for each in covered:
            for folder in users_folders:
                if folder.holds(each.path):
                    mounts = self._with_cover(mounts, each, folder)
        return mounts

    def _guard(self, folder: Folder, also_read_only: list[Path]) -> Guarded:
        guarded = guarded_in(folder.source, self._settings, also_read_only)
        self._guarded_paths += [*guarded.read_only, *guarded.hidden]
        return guarded

    def _place_workspace(self, is_mounted: bool) -> GitAccess:
        """Choose the workspace's path: its own, if the usual one would hide a path of the host that must resolve."""
        source = self._settings.core.workspace_base
        if Folder(source, str(source), True) in self.added and not self._settings.sandbox.read_only:
            raise SandboxError(
                f"--add-dir names the workspace itself, {source}. Use sandbox.read_only, or leave it out."
            )

        def git_access() -> GitAccess:
            workspace = Folder(source, self.workspace, self._settings.sandbox.read_only)
            others = [
                folder._replace(target=workspace.inside(folder.source)) if workspace.holds(folder.source) else folder
                for folder in self.added
                if folder.source != source
            ]
            return GitAccess(self._settings, [workspace, *others], is_mounted)

        git = git_access()
        needed = [folder.source for folder in git.folders if not folder.source.is_relative_to(source)]
        needed += map(Path, git.links())
        if self.workspace != str(source) and any(path.is_relative_to(self.workspace) for path in needed):
            self.workspace = str(source)
            return git_access()
        return git

    def _find_covers(self, folders: list[Folder], user_volumes: list[Mount], is_mounted: bool) -> list[Covered]:
        if not self._settings.sandbox.cover_environments:
            return []
        covered = []
        for folder in folders:
            # The user's own volume on such a path stays, and a folder inside this one has its own search.
            skipped = [config_folder().resolve(), state_folder().resolve()]
            skipped += [each.source for each in folders if folder.source in each.source.parents]
            skipped += [
                folder.source / os.path.relpath(each.target, folder.target)
                for each in user_volumes
                if Path(folder.target) in Path(each.target).parents
            ]
            skipped = [path for path in skipped if folder.source in path.parents]
            covers = Covers(
                folder, skipped, self._launcher.kept, acting_user(self._settings.core.workspace_base), is_mounted
            )
            self._cleanup.callback(covers.close)
            self._searches.append(covers)
            if is_mounted:
                self.watch.covers.append(covers)
            self.warnings += covers.warnings
            covered += covers.covered
        return covered

    def _with_cover(self, mounts: list[Mount], covered: Covered, folder: Folder) -> list[Mount]:
        target = folder.inside(covered.path)
        if covered.path.is_symlink():
            # The link stays, and finds an environment of the sandbox's. What it names on the host is not mounted.
            target = os.path.normpath(os.path.join(os.path.dirname(target), os.readlink(covered.path)))
            if any(
                Path(target).is_relative_to(each.target) or Path(each.target).is_relative_to(target) for each in mounts
            ):
                return mounts
            if folder.holds(covered.path.resolve()):
                return mounts
        if any(each["path"] == target for each in self.covers):
            return mounts
        kept = self._launcher.kept
        source = kept.cover(covered.path, covered.kind) if kept else None
        is_read_only = self._settings.sandbox.read_only
        if source and is_read_only and not any(source.iterdir()):
            source = None
        mounts = [mount for mount in mounts if not Path(mount.target).is_relative_to(target)]
        mounts.append(Mount(source, target, is_read_only and source is not None))
        original = f"{_ORIGINALS}/{digest(str(covered.path))}" if covered.has_packages else None
        if original:
            mounts.append(Mount(covered.path, original, True))
        self.covers.append(Cover(path=target, kind=covered.kind, original=original))
        return mounts
