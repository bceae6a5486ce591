"""Looks at the workspace and the toolchains, for what the model is told as it starts."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
from typing import Any

_GIT_TIMEOUT_SECONDS = 3
_MAX_NAMES = 100
_PROGRAMS = ("uv", "node", "npm", "pnpm", "yarn", "cc", "make", "go", "cargo", "java", "ruby", "dotnet")


def survey(workspace: str) -> dict[str, Any]:
    with os.scandir(workspace) as entries:
        names = [_listed_name(each) for each in entries if each.name != ".git"]
    names.sort(key=lambda name: (name.startswith("."), name.casefold()))
    python = f"python {sys.version_info[0]}.{sys.version_info[1]}"
    return {
        "names": names[:_MAX_NAMES],
        "count": len(names),
        "toolchains": [python, *filter(shutil.which, _PROGRAMS)],
        **_git_state(workspace),
    }


def _listed_name(entry: os.DirEntry[str]) -> str:
    return f"{entry.name}/" if os.path.isdir(entry.path) else entry.name


def _git_state(workspace: str) -> dict[str, Any]:
    """Return the branch, and whether there are uncommitted changes.

    Nobody has approved this call, so git must start none of the commands that a repository's config can name.
    """
    branch = _git(workspace, "branch", "--show-current")
    if branch is None:
        return {}
    filters = _git(workspace, "config", "--name-only", "--get-regexp", r"^filter\.") or ""
    options = [word for key in ("core.fsmonitor", *filters.splitlines()) for word in ("-c", f"{key}=")]
    changes = _git(workspace, *options, "status", "--porcelain", "--no-renames", "--ignore-submodules=dirty")
    return {"branch": branch.strip() or "(detached)", "is_dirty": None if changes is None else bool(changes)}


def _git(workspace: str, *arguments: str) -> str | None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        output = subprocess.check_output(
            ["git", "--no-optional-locks", *arguments],
            cwd=workspace,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_GIT_TIMEOUT_SECONDS,
        )
        return output.decode(errors="replace")
    return None
