"""Reads and writes git's settings with the host's own `git config`, which runs no hook and no filter."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from codeact.paths import is_file_inside
from codeact_worker.protocol.result import Refusal

_TIMEOUT_SECONDS = 10
_MAX_CHANGES = 1000
_MAX_IGNORED_BYTES = 1024 * 1024
# These decide who made a commit and what is in it. Credentials, signing, aliases and helpers stay on the host.
_COPIED_SETTINGS = re.compile(
    r"(user|author|committer)\.(name|email)|init\.defaultbranch|core\.(autocrlf|eol)|pull\.(rebase|ff)|push\.default"
    r"|filter\.lfs\.\w+"
)
_VARIABLES = {
    "GIT_AUTHOR_NAME": "author.name",
    "GIT_AUTHOR_EMAIL": "author.email",
    "GIT_COMMITTER_NAME": "committer.name",
    "GIT_COMMITTER_EMAIL": "committer.email",
}

_NAME = r"[^\s\x00-\x1f\x7f-][^\s\x00-\x1f\x7f]{0,200}"
_SERVER = r"(\w[\w.+%:-]*@)?\w[\w.-]*"
# A repository on disk is no remote that a sandbox may add: a push there would run that repository's hooks.
_URL = rf"(https?|ssh|git)://{_SERVER}(:\d+)?(/[!-~]*)?|(\w[\w.-]*@)?\w[\w.-]*:(?!//)[\w~/][\w~/.+-]*"
_ALLOWED = {
    rf"(remote\.{_NAME}\.(url|pushurl)|submodule\.{_NAME}\.url)": _URL,
    rf"remote\.{_NAME}\.fetch": rf"\+?refs/{_NAME}:refs/remotes/{_NAME}",
    rf"remote\.{_NAME}\.tagopt": r"--(no-)?tags",
    rf"branch\.{_NAME}\.(remote|pushremote)|remote\.pushdefault": _NAME,
    rf"branch\.{_NAME}\.(merge|vscode-merge-base|gh-merge-base)": _NAME,
    rf"branch\.{_NAME}\.rebase|submodule\.{_NAME}\.active": r"true|false|merges",
    rf"submodule\.{_NAME}\.update": r"checkout|rebase|merge|none",
}
_NAMES_A_REMOTE = (".remote", ".pushremote", ".pushdefault")
_REMOVABLE = rf"(remote|branch|submodule)\.{_NAME}\.[\w-]+|remote\.pushdefault"


class HostGit:
    """This runs the host's git. It is never taken from the `untrusted` folders, which a sandbox can write to."""

    def __init__(self, untrusted: list[Path]) -> None:
        folders = [
            each
            for each in os.get_exec_path()
            if os.path.isabs(each) and not any(map(Path(os.path.realpath(each)).is_relative_to, untrusted))
        ]
        self.program = shutil.which("git", path=os.pathsep.join(folders))

    def users_settings(self, workspace: Path) -> tuple[dict[str, str], str]:
        """Return the settings that hold in the sandbox too, and the text of the user's own list of ignored files."""
        settings = {}
        ignore_file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
        fields = []
        with contextlib.suppress(Refusal):  # It runs in the workspace, so that `includeIf` is followed.
            fields = self._run("-C", str(workspace), "config", "--show-scope", "--null", "--list").split("\0")
        for scope, entry in zip(fields[::2], fields[1::2], strict=False):
            key, has_value, value = entry.partition("\n")
            if scope in ("local", "worktree"):  # The sandbox reads those by itself.
                continue
            if _COPIED_SETTINGS.fullmatch(key):
                settings[key] = value if has_value else "true"
            elif key == "core.excludesfile":
                ignore_file = Path(os.path.expanduser(value))
        settings |= {key: os.environ[name] for name, key in _VARIABLES.items() if os.environ.get(name)}
        ignored = b""
        if ignore_file.is_absolute() and is_file_inside(ignore_file, Path("/")):
            is_planted = ignore_file.is_relative_to(workspace) and not is_file_inside(ignore_file, workspace)
            with contextlib.suppress(OSError), ignore_file.open("rb") as file:
                ignored = b"" if is_planted else file.read(_MAX_IGNORED_BYTES)
        return settings, os.fsdecode(ignored)

    def change(self, config: Path, changes: Mapping[str, list[str]]) -> None:
        """Give each key its values in a repository's config, or raise `Refusal` and change nothing.

        The file is overwritten in place, because a new one would no longer be under its read-only mount.
        """
        if len(changes) > _MAX_CHANGES:
            raise Refusal(f"The git config is unchanged: one command may change {_MAX_CHANGES} keys.")
        lock = config.with_name("config.lock")
        try:
            lock.touch(exist_ok=False)
        except OSError as error:
            raise Refusal(f"The git config is unchanged: {lock.name} cannot be made ({error.strerror}).") from None
        try:
            with tempfile.TemporaryDirectory() as folder, config.open("r+b") as file:
                draft = Path(folder, "config")
                draft.write_bytes(file.read())
                self._edit(draft, changes)
                file.seek(0)
                file.write(draft.read_bytes())
                file.truncate()
        except OSError as error:
            raise Refusal(f"The git config could not be written: {error.strerror}.") from None
        finally:
            lock.unlink(missing_ok=True)

    def _edit(self, draft: Path, changes: Mapping[str, list[str]]) -> None:
        edit = ("config", "--file", str(draft))
        entries = [each.partition("\n")[::2] for each in self._run(*edit, "--null", "--list").split("\0")[:-1]]
        present = {key for key, _ in entries}
        keys_after = {key for key in present if changes.get(key) != []}
        keys_after |= {key for key, values in changes.items() if values}
        for key, value in entries:  # What named a remote must not come to name a folder.
            if key not in changes and key.endswith(_NAMES_A_REMOTE) and f"remote.{value}.url" in present - keys_after:
                raise Refusal(f"The git config is unchanged: {key} still names that remote. Use `git remote remove`.")
        for key, values in changes.items():
            _check(key, values, entries, keys_after)
            if key in present:
                self._run(*edit, "--unset-all", "--", key)
            for value in values:
                self._run(*edit, "--add", "--", key, value)

    def _run(self, *arguments: str) -> str:
        if self.program is None:
            raise Refusal("The git config is unchanged: the user's machine has no git to write it with.")
        try:
            done = subprocess.run(
                [self.program, *arguments],
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError):
            raise Refusal("The git config is unchanged: the user's git could not write it.") from None
        return os.fsdecode(done.stdout)


def _check(key: str, values: list[str], entries: list[tuple[str, str]], keys_after: set[str]) -> None:
    """Raise `Refusal` unless the key may have these values. `entries` is the config as it is now."""
    kind = (key.partition(".")[0], key.rpartition(".")[2])
    # Renaming a remote or a branch moves the user's own values, whatever they are, to another name.
    users_own = {value for each, value in entries if (each.partition(".")[0], each.rpartition(".")[2]) == kind}
    pattern = next((pattern for keys, pattern in _ALLOWED.items() if re.fullmatch(keys, key)), "(?!)")
    is_key_allowed = bool(re.fullmatch(_REMOVABLE, key))
    are_values_allowed = all(re.fullmatch(pattern, value) for value in set(values) - users_own)
    # git takes the name of a remote that does not exist for a path.
    names_unknown_remote = key.endswith(_NAMES_A_REMOTE) and any(
        value != "." and f"remote.{value}.url" not in keys_after for value in values
    )
    if not is_key_allowed or not are_values_allowed or names_unknown_remote:
        raise Refusal(
            f"The git config is unchanged: the sandbox guards it, and {key[:200]} cannot be set to that. It takes "
            "only remotes on the network, tracking and submodules. For one command use `git -c KEY=VALUE`, and for "
            "the sandbox `git config --global`. The user can lift the guard with sandbox.writable_git_config=true."
        )
