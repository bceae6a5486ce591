"""Gives git in the sandbox the user's name and preferences."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from codeact_worker.environment.variables import replace_file

_DEFAULTS = {
    "user.name": "codeact",
    "user.email": "codeact@localhost",
    # The guard against other people's repositories has nothing to protect here, and engines may translate owners.
    "safe.directory": "*",
}


def write_git_settings(settings: dict[str, str], ignored: str) -> None:
    """Write the settings under ~/.config/git, at each start. ~/.gitconfig belongs to the agent, and overrides them."""
    if not shutil.which("git-lfs"):
        settings = {key: value for key, value in settings.items() if not key.startswith("filter.lfs.")}
    lines = []
    for key, value in {**_DEFAULTS, **settings}.items():
        section, _, name = key.rpartition(".")
        section, _, subsection = section.partition(".")
        lines.append(f'[{section} "{subsection}"]' if subsection else f"[{section}]")
        escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'\t{name} = "{escaped}"')
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
    with contextlib.suppress(OSError):  # An image may have a home folder that cannot be written.
        folder.mkdir(parents=True, exist_ok=True)
        replace_file(folder / "config", "\n".join(lines) + "\n")
        replace_file(folder / "ignore", ignored)
        (Path.home() / ".gitconfig").touch()
