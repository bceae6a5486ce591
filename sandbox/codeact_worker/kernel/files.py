"""Preloaded helpers that show, search and edit files. They print, and return nothing."""

from __future__ import annotations

import contextlib
import fnmatch
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from codeact_worker.client import bridge
from codeact_worker.editor.names import as_stored, composed
from codeact_worker.editor.storage import read_text
from codeact_worker.editor.view import count_lines, file_encoding, numbered, read_lines
from codeact_worker.protocol.encoding import printable
from codeact_worker.protocol.result import Refusal

_MAX_MATCHES = 100
_MAX_MATCH_CHARS = 300
_SKIPPED_FOLDERS = {".git", ".hg", ".venv", ".tox", ".mypy_cache", "__pycache__", "node_modules"}


class Viewer:
    """Remembers the open file and the window on it."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self._encoding_name: str | None = None
        self._first = 1
        self._size = 100

    def open_file(self, path: str, line_number: int = 1, context_lines: int = 100, encoding: str | None = None) -> None:
        """Show `context_lines` lines of a file, around `line_number`."""
        file = as_stored(path).absolute()
        size = max(1, context_lines)
        total = count_lines(file, file_encoding(file, encoding))
        if not 1 <= line_number <= max(total, 1):
            raise Refusal(f"There is no line {line_number}: {file} has {total} lines.")
        self._path = file
        self._size = size
        self._encoding_name = encoding
        self._show(min(line_number - size // 2, total - size + 1))

    def goto_line(self, n: int) -> None:
        """Show the open file around line `n`."""
        self.open_file(str(self._open_path()), n, self._size, self._encoding_name)

    def scroll_down(self) -> None:
        """Show the next window of the open file."""
        self._show(self._first + self._size)

    def scroll_up(self) -> None:
        """Show the previous window of the open file."""
        self._show(self._first - self._size)

    def search_file(self, term: str, file_path: str | None = None) -> None:
        """List the lines that contain `term` in a file, by default the open one."""
        path = self._open_path() if file_path is None else as_stored(file_path)
        encoding_name = self._encoding_name if path.absolute() == self._path else None
        _print_matches(_lines_with(term, path, encoding_name), f"{term!r} in {path}")

    def _open_path(self) -> Path:
        if self._path is None:
            raise Refusal("No file is open. Call open_file(path) first.")
        return self._path

    def _show(self, first: int) -> None:
        path = self._open_path()
        encoding = file_encoding(path, self._encoding_name)
        total = count_lines(path, encoding)
        self._first = max(1, first if first <= total else total - self._size + 1)
        last = min(total, self._first + self._size - 1)
        print(f"[{path}: lines {self._first}-{last} of {total}]" if total else f"[{path} is empty]")
        print(numbered(read_lines(path, encoding, self._first, last), self._first))
        for note in encoding.notes():
            print(f"[{note}]")


def search_dir(term: str, dir_path: str = "./") -> None:
    """List the lines that contain `term` in the text files under a folder."""

    def matches() -> Iterator[str]:
        for path in _files_under(dir_path):
            with contextlib.suppress(Refusal, OSError):  # Skip a file that is binary, huge or unreadable.
                yield from _lines_with(term, path)

    _print_matches(matches(), f"{term!r} in {dir_path}")


def find_file(name: str, dir_path: str = "./") -> None:
    """List the files under a folder whose name contains `name`, or matches it as a pattern."""
    wanted = composed(name)
    names = ((path, composed(path.name)) for path in _files_under(dir_path))
    paths = (path for path, found in names if wanted in found or fnmatch.fnmatch(found, wanted))
    _print_matches(map(str, paths), f"{name!r} in {dir_path}")


def file_editor(command: str, path: str, **arguments: Any) -> None:
    """Call the `str_replace_editor` tool, with the same arguments and the same undo history."""
    result = bridge.call("editor", command=command, path=os.path.abspath(os.path.expanduser(path)), **arguments)
    print("\n".join([result["output"], *(f"[{note}]" for note in result.get("notes", []))]))


def _files_under(folder: str) -> Iterator[Path]:
    root = as_stored(folder)
    if not os.path.isdir(root):
        raise Refusal(f"{folder} is not a folder.")
    for parent, folders, names in os.walk(root):
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS)
        yield from (Path(parent, name) for name in sorted(names))


def _lines_with(term: str, path: Path, encoding_name: str | None = None) -> Iterator[str]:
    file = read_text(path, encoding_name)
    label = "" if file.encoding.name == "utf-8" else f" [read as {file.encoding.name}]"
    wanted = composed(term)
    for number, line in enumerate(file.text.split("\n"), 1):
        if wanted in composed(line):
            yield f"{path}:{number}: {printable(line.strip()[:_MAX_MATCH_CHARS])}{label}"


def _print_matches(matches: Iterable[str], what: str) -> None:
    found = list(itertools.islice(matches, _MAX_MATCHES + 1))
    print("\n".join(found[:_MAX_MATCHES]) or f"[No match for {what}]")
    if len(found) > _MAX_MATCHES:
        print(f"[Only the first {_MAX_MATCHES} matches are shown. Search for something narrower.]")
