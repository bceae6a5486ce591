"""Takes on the host user's identity, so that files made in the workspace are theirs."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
from pathlib import Path

_NAME = "codeact"


def become(uid: int, gid: int, workspace: str, workspace_uid: int, scratch: Path) -> None:
    """Leave root behind. `workspace_uid` is the workspace's owner as the host sees it."""
    seen = os.stat(workspace)
    if seen.st_uid != workspace_uid:
        # The engine translates ids, as rootless ones do: the host user is root in here.
        uid, gid = (seen.st_uid, seen.st_gid) if uid == workspace_uid else (0, 0)
    if uid == os.getuid():
        return
    home = scratch / "home"
    home.mkdir(exist_ok=True)
    for folder in (home, scratch):
        os.chown(folder, uid, gid)
    with contextlib.suppress(OSError):  # Under bubblewrap these are the host's files, read-only.
        _register(uid, gid, home)
    os.environ["HOME"] = str(home)
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)


def _register(uid: int, gid: int, home: Path) -> None:
    """sudo, ssh and many others refuse a user who has no name."""
    if gid not in {group.gr_gid for group in grp.getgrall()}:
        _append("/etc/group", f"{_NAME}:x:{gid}:")
    if uid not in {user.pw_uid for user in pwd.getpwall()}:
        _append("/etc/passwd", f"{_NAME}:x:{uid}:{gid}::{home}:/bin/bash")
        _append("/etc/shadow", f"{_NAME}:*:::::::")


def _append(path: str, line: str) -> None:
    with open(path, "a", encoding="utf-8") as file:
        file.write(line + "\n")
