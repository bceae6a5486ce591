"""Completes `/commands` and `@paths` in the input line."""

import contextlib
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from codeact.cli.chat.mentions import escaped, unquoted

_MENTION = re.compile(r"(?:(?<!\S)@|^/add +)((?:\\.|[^\s\\])*)$")
_SKIPPED_FOLDERS = ("node_modules", "__pycache__", "venv", "target")
_MAX_SEARCHED = 50_000
_MAX_FOUND = 30
_FRESH_SECONDS = 10


class InputCompleter(Completer):
    """Offers the commands, the names in a folder, and the workspace's files whose names hold what was typed."""

    def __init__(self, commands: Callable[[], Mapping[str, str]], workspace: Callable[[], Path]) -> None:
        self._commands = commands
        self._workspace = workspace
        self._files: list[str] = []
        self._searched: tuple[Path, float] | None = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        if re.fullmatch(r"/\S*", text):
            for name, description in self._commands().items():
                if name.startswith(text):
                    yield Completion(name, -len(text), display_meta=description)
        elif mention := _MENTION.search(document.current_line_before_cursor):
            typed = unquoted(mention[1])
            paths = self._in_folder(Path() if mention[0].startswith("/add") else self._workspace(), typed)
            if mention[0].startswith("@") and len(typed) > 1 and "/" not in typed:
                paths += self._anywhere(typed)
            for path in dict.fromkeys(filter(str.isprintable, paths)):
                yield Completion(
                    escaped(path), -len(mention[1]), display=path.removeprefix(typed[: typed.rfind("/") + 1])
                )

    def _in_folder(self, base: Path, typed: str) -> list[str]:
        folder, slash, start = typed.rpartition("/")
        with contextlib.suppress(OSError, ValueError), os.scandir(base / os.path.expanduser(folder + slash)) as entries:
            matching = [each for each in entries if each.name.startswith(start) and (start or each.name[0] != ".")]
            return sorted(f"{folder}{slash}{each.name}{'/' if each.is_dir() else ''}" for each in matching)
        return []

    def _anywhere(self, part: str) -> list[str]:
        workspace = self._workspace()
        if not self._searched or self._searched[0] != workspace or time.monotonic() > self._searched[1]:
            self._files = _files_in(workspace)
            self._searched = (workspace, time.monotonic() + _FRESH_SECONDS)
        return [path for path in self._files if part.lower() in path.rpartition("/")[2].lower()][:_MAX_FOUND]


def _files_in(workspace: Path) -> list[str]:
    """Return the paths of the files that are not hidden, with those nearest the top first."""
    files: list[str] = []
    folders = deque([""])
    while folders and len(files) + len(folders) < _MAX_SEARCHED:
        folder = folders.popleft()
        with contextlib.suppress(OSError), os.scandir(workspace / folder) as entries:
            for entry in sorted(entries, key=lambda each: each.name):
                if entry.name.startswith(".") or entry.name in _SKIPPED_FOLDERS:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{folder}{entry.name}/")
                else:
                    files.append(f"{folder}{entry.name}")
    return files
