"""Decides which of the user's environments a sandbox sees covered by its own."""

import contextlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

from codeact.runtime.checkout import claims
from codeact.runtime.checkout.claims import Claim
from codeact.runtime.checkout.environments import MAX_FOLDERS, Scanner, is_only_a_venv, platforms_of, suits_linux
from codeact.runtime.checkout.folders import Folder
from codeact.runtime.checkout.repository import find_repository
from codeact.runtime.kept import KeptSandbox
from codeact.runtime.launcher import User
from codeact.text import well_formed
from codeact_worker.protocol.startup import Kind

MAX_COVERS = 200


class Covered(NamedTuple):
    """This is one of the user's environments that the sandbox sees covered by its own.

    `path` is the host's, and `has_packages` tells whether its contents may be of use in a sandbox.
    """

    path: Path
    kind: Kind
    has_packages: bool


class Covers:
    """These are the covers in one of the user's folders, for the life of one sandbox."""

    def __init__(
        self, folder: Folder, skipped: list[Path], kept: KeptSandbox | None, user: User, is_mounted: bool
    ) -> None:
        """Cover the folder's environments, except those at or under a `skipped` path.

        A folder that is copied, and not mounted, needs no claims.
        """
        self.covered: list[Covered] = []
        self.warnings: list[str] = []
        self._folder = folder
        self._kept = kept
        self._claims: list[Claim] = []
        self._strays: list[Claim] = []
        self._checkout_claim = Claim(folder.source, folder.source)
        self._may_tidy = is_mounted and not folder.is_read_only
        self._scanner = Scanner(folder.source, skipped)
        self._classified = set(self._scanner.found)
        wanted = {path: kind for path, kind in self._wanted().items() if not any(map(path.is_relative_to, skipped))}
        if len(wanted) > MAX_COVERS or self._scanner.is_incomplete:
            self.warnings.append(
                f"Some environments in {folder.source} may not be covered, so the agent could change them: "
                f"the limits are {MAX_FOLDERS:,} folders and {MAX_COVERS} environments. Name a smaller folder."
            )
        for path, kind in list(wanted.items())[:MAX_COVERS]:
            if well_formed(str(path)) != str(path):
                self.warnings.append(f"{path} is not covered, so the agent could change it: its path is not UTF-8.")
            elif is_mounted:
                self._cover(path, kind, user)
            else:
                self.covered.append(Covered(path, kind, False))

    def replaced(self) -> Path | None:
        """Return an environment that the user has made anew, and so taken out from under its cover."""
        return next((claim.path for claim in self._claims if claim.is_replaced), None)

    def needs_rescan(self) -> bool:
        return self._scanner.has_changed() or not self._classified.issuperset(self._scanner.found)

    def rescan(self) -> Path | None:
        """Mark what the agent has made, and return a virtual environment that the user has made, if there is one."""
        self._scanner.rescan()
        for claim in [each for each in self._strays if each.is_replaced or not each.is_stray]:  # It was made anew.
            self._strays.remove(claim)
            self._classified.discard(claim.path)
            claim.close()
        users_venv = None
        for path in self._scanner.found.keys() - self._classified:
            kind = self._scanner.found[path]
            is_stray = self._is_broken_on_host(path) if kind != "other" else False
            if is_stray and path in self._scanner.ordinary:
                self._warn_of_mixed(path)
            elif is_stray:
                self._claim_stray(path)
            elif is_stray is False and kind == "venv":
                users_venv = path
            if is_stray or kind == "other" or (kind == "node_modules" and sys.platform == "linux"):
                self._classified.add(path)
            elif not path.exists():
                del self._scanner.found[path]
        return users_venv

    def close(self) -> None:
        """Take our folders out of the checkout. The sandbox must have ended."""
        if self._may_tidy:
            self.rescan()
        for claim in self._strays:
            self._remove_stray(claim)
        for claim in self._claims:
            claim.remove_mount_point()
        for claim in (*self._strays, *self._claims, self._checkout_claim):
            claim.close()
        if self._kept and self._may_tidy:
            self._warn_of_files_in_covers(self._kept)

    def _warn_of_files_in_covers(self, kept: KeptSandbox) -> None:
        for path, kind, _ in self.covered:
            if kind != "venv":
                continue
            files = kept.cover(path, kind)
            if not _holds_only_a_venv(files):
                self.warnings.append(f"The agent put other files into its cover over {path}. They are in {files}.")

    def _wanted(self) -> dict[Path, Kind]:
        """Return the environments to cover: first those that exist, and then those that are expected.

        What git tracks is the user's work, and is never covered.
        """
        top = self._folder.source
        expected = self._scanner.expected | (self._kept.covers_in(top) if self._kept else {})
        wanted = dict(self._scanner.found)
        for path, kind in expected.items():
            is_free = not os.path.lexists(path) or (not path.is_symlink() and _is_empty_folder(path))
            if is_free and os.path.realpath(path) == str(path) and not any(each in wanted for each in path.parents):
                wanted.setdefault(path, kind)
        tops = {parent for path in wanted for parent in path.parents if self._folder.holds(parent)} | {*top.parents}
        for repository in filter(None, map(find_repository, tops)):
            for path in repository.tracked(list(wanted)):
                del wanted[path]
        return wanted

    def _cover(self, path: Path, kind: Kind, user: User) -> None:
        if path.is_symlink():
            self.covered.append(Covered(path, kind, False))
            return
        if self._may_tidy and claims.is_marked_as_stray(path):
            with contextlib.suppress(OSError), contextlib.closing(Claim(self._folder.source, path)) as claim:
                self._remove_stray(claim)
            if claims.is_marked_as_stray(path):  # Another conversation is using it, so this one does too.
                self._claim_stray(path)
                return
        if not self._folder.is_read_only:
            claims.make_mount_point(path, user)
        with contextlib.suppress(OSError):  # A read-only workspace has no mount point.
            self._claims.append(Claim(self._folder.source, path))
            self.covered.append(Covered(path, kind, not _is_empty_folder(path) and suits_linux(path, kind)))

    def _is_broken_on_host(self, path: Path) -> bool | None:
        """Tell whether an environment works only in the sandbox. None means that it is too early to tell."""
        if path.name == "node_modules":
            return sys.platform != "linux" and platforms_of(path) == {"linux"}
        return claims.was_made_in_sandbox(path, self._folder.inside(path))

    def _claim_stray(self, path: Path) -> None:
        if self._may_tidy:
            with contextlib.suppress(OSError):
                self._strays.append(Claim(self._folder.source, path))
                self._strays[-1].mark_as_stray()

    def _remove_stray(self, claim: Claim) -> None:
        """Remove a marked folder, if it is still a stray and no other sandbox is running here.

        The mark may be an old one, so the folder is checked again: the user may have made it their own since.
        """
        path = claim.path
        kind: Kind = "node_modules" if path.name == "node_modules" else "venv"
        if claim.is_replaced or not self._checkout_claim.is_last_user():
            return
        if not self._is_broken_on_host(path):
            claim.unmark()
        elif kind == "venv" and not _holds_only_a_venv(path):
            claim.unmark()
            self._warn_of_mixed(path)
        else:
            try:
                claim.remove_stray(self._kept.cover(path, kind) if self._kept else None)
            except OSError as error:
                self.warnings.append(f"{path} works only in the sandbox, and could not be removed: {error.strerror}.")

    def _warn_of_mixed(self, path: Path) -> None:
        self.warnings.append(
            f"The agent made a virtual environment in {path} that will not work on your machine. "
            "It stays, because the folder holds other files too."
        )


def _holds_only_a_venv(path: Path) -> bool:
    try:
        return is_only_a_venv(set(os.listdir(path)))
    except OSError:
        return False


def _is_empty_folder(path: Path) -> bool:
    try:
        return not os.listdir(path)
    except OSError:
        return False
