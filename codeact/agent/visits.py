"""Works out from an agent's calls which of the workspace's paths it is working on."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from codeact.actions import Code, Patch
from codeact.builtin.catalog import action_of
from codeact.events import Call
from codeact_worker.protocol.patch_format import named_paths

MAX_WORDS = 1000
_MAX_STARTS = 10
_MAX_PATH_CHARS = 1024
_QUOTED = re.compile(r"\"([^\"\n]+)\"|'([^'\n]+)'")
_BARE = re.compile(r"(?:\\.|[^\s\"'`;|&<>(){},=:\\])+")
_MAY_MOVE_THE_SHELL = re.compile(r"\b(cd|pushd|popd|source|eval)\b|(^|\s)\.\s|^\s*$")


def may_move_the_shell(call: Call) -> bool:
    """Tell whether the shell's directory is worth asking for again. An empty command waits for an earlier one."""
    action = action_of(call)
    if not (isinstance(action, Code) and action.runs_in == "shell"):
        return False
    return any(map(action.options.get, ("reset", "is_input"))) or bool(_MAY_MOVE_THE_SHELL.search(action.text))


def visited_paths(calls: Sequence[Call], directories: Sequence[str], workspace: Path, mount_path: str) -> list[Path]:
    """Return the host's paths for what the calls name, and for the `directories` that the shell was in meanwhile.

    A command is not parsed. Any word counts if it names something in the workspace, and a folder that is named
    is also a start for the later words, as in `(cd api && cat app.py)` or `Path("api") / "app.py"`.
    """

    # This runs at every step, and most words name nothing. So paths stay strings until one is found.
    tops = sorted({os.path.join(workspace, ""), os.path.join(mount_path, "")}, key=len, reverse=True)

    def on_host(path: str) -> str | None:
        normal = os.path.join(os.path.normpath(path), "")
        top = next(filter(normal.startswith, tops), None)
        return os.path.normpath(os.path.join(workspace, normal.removeprefix(top))) if top else None

    starts = list(dict.fromkeys(directories))
    visited = dict.fromkeys(filter(None, map(on_host, starts)))
    words = list(dict.fromkeys(word for call in calls for word in _words(call) if _can_be_a_path(word)))
    for word in words[:MAX_WORDS]:
        for path in filter(None, [on_host(os.path.join(start, word)) for start in starts]):
            parent, name = os.path.split(path)
            if os.path.exists(path) or ("*" in name and os.path.isdir(parent)):
                visited[path] = None
            elif "/" in word and os.path.isdir(parent):  # A file that was just deleted, or is yet to be made.
                visited[parent] = None
            if path in visited and len(starts) < _MAX_STARTS and path not in starts and os.path.isdir(path):
                starts.append(path)
    real_paths = dict.fromkeys(Path(os.path.realpath(path)) for path in visited)
    return [path for path in real_paths if path.is_relative_to(workspace)]


def _words(call: Call) -> Iterator[str]:
    if not isinstance(call.arguments, dict):
        return
    action = action_of(call)
    text = action.text if isinstance(action, Code) else call.arguments.get("command") or call.arguments.get("code")
    if isinstance(path := call.arguments.get("path"), str):
        yield path
    elif isinstance(action, Patch):
        yield from named_paths(action.text)
    elif isinstance(text, str):
        yield from named_paths(text)  # A patch in a heredoc has many words, and its paths are not quoted.
        yield from (double or single for double, single in _QUOTED.findall(text))
        yield from (re.sub(r"\\(.)", r"\1", word) for word in _BARE.findall(text))


def _can_be_a_path(word: str) -> bool:
    return len(word) <= _MAX_PATH_CHARS and word.isprintable()
