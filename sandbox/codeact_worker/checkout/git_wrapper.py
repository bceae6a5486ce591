"""Runs a git command that may write the repository's config, which is mounted read-only.

Usage: python git_wrapper.py GIT SOCKET GUARDED_CONFIG... -- ARGUMENTS...

git is given a stand-in for the repository's common folder, in which `config` is a copy and all else
is a link to the real thing. What git changed in the copy then goes to the host, which accepts
remotes, tracking and submodules, and nothing that could make the user's own git run a command.
"""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

_OPTIONS_WITH_A_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}
_CONFIG_ELSEWHERE = ("--global", "--system", "--worktree", "--file", "-f", "--get", "--list", "-l")
# A hook would inherit the stand-in, and with it any other repository that the hook works on.
_HOOKS = {"checkout": "post-checkout", "switch": "post-checkout", "push": "pre-push"}
# Housekeeping goes on in the background, after the stand-in is gone.
_NO_HOUSEKEEPING = ["-c", "gc.auto=0", "-c", "maintenance.auto=false"]


def main(git: str, socket: str, guarded_configs: list[str], arguments: list[str]) -> int:
    position = _command_position(arguments)
    prefix = [git, *arguments[:position]]
    command = arguments[position] if position < len(arguments) else ""
    common = None
    if _may_write(command, arguments[position + 1 :]):
        common = _guarded_folder(prefix, command, guarded_configs)
    if common is None:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and git would inherit that.
            signal.signal(number, signal.SIG_DFL)
        os.execv(git, [git, *arguments])

    signal.signal(signal.SIGINT, lambda *_: None)  # git gets it too, and decides how this ends.
    with tempfile.TemporaryDirectory(prefix="git-") as name:
        stand_in = Path(name)
        _fill(stand_in, common)
        head = (stand_in / "HEAD").read_bytes()
        before = _settings(git, stand_in / "config")
        variables = {**os.environ, "GIT_COMMON_DIR": name}
        status = subprocess.call([*prefix, *_NO_HOUSEKEEPING, *arguments[position:]], env=variables, close_fds=False)
        if (stand_in / "HEAD").read_bytes() != head:  # The main worktree's branch was renamed.
            shutil.copyfile(stand_in / "HEAD", common / "HEAD.lock")
            os.replace(common / "HEAD.lock", common / "HEAD")
        after = _settings(git, stand_in / "config")
    changes = {key: after.get(key, []) for key in {**before, **after} if before.get(key) != after.get(key)}
    if changes and not _send(socket, str(common / "config"), changes):
        return 1
    return status if status >= 0 else 128 - status


def _command_position(arguments: list[str]) -> int:
    position = 0
    while position < len(arguments) and arguments[position].startswith("-"):
        position += 2 if arguments[position] in _OPTIONS_WITH_A_VALUE else 1
    return position


def _may_write(command: str, arguments: list[str]) -> bool:
    words = [each for each in arguments if not each.startswith("-")]
    names_upstream = any("upstream" in each or each in ("-u", "-fu", "-uf") for each in arguments)
    if command == "config":
        return words[:1] not in (["get"], ["list"]) and not any(
            each.startswith(_CONFIG_ELSEWHERE) for each in arguments
        )
    if command == "remote":
        return any(each in ("add", "remove", "rm", "rename", "set-url", "set-branches") for each in words[:1])
    if command == "submodule":
        return "--init" in arguments or any(each in ("add", "init", "deinit", "sync", "set-url") for each in words[:1])
    if command == "branch":
        return bool(words) or names_upstream
    if command == "push":
        return names_upstream
    return command in ("checkout", "switch")


def _guarded_folder(prefix: list[str], command: str, guarded_configs: list[str]) -> Path | None:
    """Return the common folder of the repository that the command is for, if a stand-in is needed and would work."""
    hook = f"hooks/{_HOOKS.get(command, 'none')}"
    query = [*prefix, "rev-parse", "--path-format=absolute", "--git-common-dir", "--git-path", hook]
    lines = os.fsdecode(subprocess.run(query, capture_output=True, check=False).stdout).splitlines()
    if len(lines) != 2 or os.access(lines[1], os.X_OK):
        return None
    common = Path(os.path.realpath(lines[0]))
    if str(common / "config") not in guarded_configs:
        return None
    has_includes = b"[include" in (common / "config").read_bytes().lower()  # A copy would not find relative ones.
    return None if has_includes else common


def _fill(stand_in: Path, common: Path) -> None:
    for entry in common.iterdir():
        if entry.name in ("config", "HEAD"):
            shutil.copyfile(entry, stand_in / entry.name)
        elif not entry.name.endswith(".lock"):
            (stand_in / entry.name).symlink_to(entry)


def _settings(git: str, config: Path) -> dict[str, list[str]]:
    listing = subprocess.check_output([git, "config", "--file", str(config), "--null", "--list"], cwd="/")
    settings: dict[str, list[str]] = {}
    for entry in os.fsdecode(listing).split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        settings.setdefault(key, []).append(value)
    return settings


def _send(socket: str, config: str, changes: dict[str, list[str]]) -> bool:
    sys.path.append(str(Path(__file__).parents[2]))
    from codeact_worker.client import bridge

    os.environ[bridge.SOCKET_VARIABLE] = socket
    try:
        bridge.call("git_config", config=config, changes=changes)
    except bridge.ToolError as error:
        print(f"error: {error}", file=sys.stderr)
        return False
    return True


if __name__ == "__main__":
    end = sys.argv.index("--")
    sys.exit(main(sys.argv[1], sys.argv[2], sys.argv[3:end], sys.argv[end + 1 :]))
