"""Takes on the host user's identity, so that files made in the workspace are theirs."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
from pathlib import Path

_NAME = "codeact"
_NOT_LINKED = {".cache", ".config", ".gitconfig"}


def identity(uid: int, gid: int, workspace_uid: int, workspace: str) -> tuple[int, int]:
    """Return the host user's ids as the sandbox sees them. `workspace_uid` is the workspace's owner on the host."""
    seen = os.stat(workspace)
    if seen.st_uid == workspace_uid:
        return uid, gid
    # The engine translates ids, as rootless ones do: the host user is root in here.
    return (seen.st_uid, seen.st_gid) if uid == workspace_uid else (0, 0)


def become(uid: int, gid: int, scratch: Path, kept_home: Path | None, folders: list[str]) -> None:
    """Give up root, and set HOME. The user is given `folders`, which the engine made as root."""
    home = kept_home or scratch / "home"
    if uid == os.getuid():
        if kept_home:
            _link_dotfiles(Path.home(), kept_home)
            os.environ["HOME"] = str(kept_home)
        return
    home.mkdir(exist_ok=True)
    for folder in (home, scratch):
        os.chown(folder, uid, gid)
    for name in folders:
        with contextlib.suppress(OSError):  # It may be read-only, or lie in a workspace that is closed to root.
            os.chown(name, uid, gid)
    with contextlib.suppress(OSError):  # Under bubblewrap these are the host's files, read-only.
        _register(uid, gid, home)
    os.environ["HOME"] = str(home)
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)


def _link_dotfiles(image_home: Path, kept_home: Path) -> None:
    """Link the image's dotfiles into the kept home, since toolchains such as rustup and nvm look under HOME."""
    for entry in image_home.glob(".*"):
        if entry.name not in _NOT_LINKED:
            with contextlib.suppress(FileExistsError):
                (kept_home / entry.name).symlink_to(entry)


def _register(uid: int, gid: int, home: Path) -> None:
    """Give the user and the group a name, since sudo, ssh and many others refuse a user who has none."""
    if gid not in {group.gr_gid for group in grp.getgrall()}:
        _append("/etc/group", f"{_NAME}:x:{gid}:")
    if uid not in {user.pw_uid for user in pwd.getpwall()}:
        _append("/etc/passwd", f"{_NAME}:x:{uid}:{gid}::{home}:/bin/bash")
        _append("/etc/shadow", f"{_NAME}:*:::::::")


def _append(path: str, line: str) -> None:
    with open(path, "a", encoding="utf-8") as file:
        file.write(line + "\n")
