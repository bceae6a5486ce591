"""Works out everything that a patch will do, without writing anything."""

from __future__ import annotations

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from codeact_worker.editor import storage
from codeact_worker.editor.edits import stored_like
from codeact_worker.editor.names import as_stored, spelling_notes
from codeact_worker.patch.content import patched
from codeact_worker.patch.transaction import Move, Remove, Step, Write, is_other_case_of
from codeact_worker.protocol.encoding import CannotEncode, Encoding
from codeact_worker.protocol.patch_format import ADD, DELETE, Section, new_file_text
from codeact_worker.protocol.result import Refusal


@dataclass
class File:
    """What one path holds at some point of the patch."""

    name: str
    exists: bool = False
    data: bytes | None = None
    """This is None if there is no file, or it is a link, unreadable or too large. Such a file can still be deleted."""
    mode: int | None = None
    original: bytes | None = None
    """This is what the file held before the patch, under whichever name."""
    moved_from: str | None = None
    """The name that it had before the patch, if that is another."""


class Plan:
    """The steps of a patch. Each section sees the files as the sections before it leave them."""

    def __init__(self, directory: str, sections: list[Section]) -> None:
        self._directory = directory
        self.steps: list[Step] = []
        self.summary: list[str] = []
        self.notes: list[str] = []
        self.rewrites_a_file = False
        self.before: dict[Path, File] = {}
        self.after: dict[Path, File] = {}
        for section, following in zip(sections, [*sections[1:], None]):
            try:
                self._plan(section, following)
            except CannotEncode as refusal:
                raise Refusal(f"{section.path}: {refusal.reason}") from None
            except Refusal as refusal:
                raise Refusal(f"{section.path}: {refusal}") from None
            except OSError as error:
                raise Refusal(f"could not read {section.path}: {error.strerror}.") from None

    def _plan(self, section: Section, following: Section | None) -> None:
        path = self._locate(section.path)
        if section.action == ADD:
            self._add(section, self._resolve_links(path))
        elif section.action != DELETE:
            self._update(section, path)
        elif not self._is_rewritten(section, path, following):
            self._require_existing(path, section.path)
            self._remove(path, section.path)
            self.summary.append(f"D {section.path}")

    def _is_rewritten(self, section: Section, path: Path, following: Section | None) -> bool:
        """Tell whether the next section adds the file that this one deletes.

        Models rewrite a file that way. Treating it as one replacement keeps the file's mode and encoding.
        """
        if following is None or (following.action, following.path) != (ADD, section.path):
            return False
        return self._file(path, section.path).data is not None

    def _add(self, section: Section, path: Path) -> None:
        text = new_file_text(section)
        if not self._file(path, section.path).exists:
            self._write(path, section.path, Encoding().encode(text))
            self.summary.append(f"A {section.path}")
            return
        self.rewrites_a_file = True
        data, notes = stored_like(self._content(path, section.path), text, None)
        if self._write(path, section.path, data):
            self._note(section.path, ["the file existed, and all of its content was replaced", *notes])
            self.summary.append(f"M {section.path}")

    def _update(self, section: Section, path: Path) -> None:
        real_path = self._resolve_links(path)
        self._require_existing(real_path, section.path)
        name = section.destination or section.path
        is_changed = False
        if section.hunks:
            data, notes = patched(storage.as_text(real_path, self._content(real_path, section.path)), section.hunks)
            self._note(name, notes)
            is_changed = self._write(real_path, section.path, data)
        destination = self._locate(section.destination) if section.destination else path
        if destination != path:
            if real_path != path:
                raise Refusal("it is a symbolic link, which may break if it moves. Use mv, or name the real file.")
            self._move(path, section.path, destination, name)
            self.summary.append(f"M {name} (moved from {section.path})")
        elif is_changed:
            self.summary.append(f"M {section.path}")

    def _write(self, path: Path, name: str, data: bytes) -> bool:
        """Plan a write, and return whether it changes the file."""
        file = self._file(path, name)
        if file.data == data:
            self._note(name, ["the patch leaves its content as it was"])
            return False
        for folder in path.parents:
            is_file = self.after[folder].exists if folder in self.after else folder.is_file()
            if is_file:
                raise Refusal(f"{folder} is a file, not a folder.")
        self.steps.append(Write(path, file.data, data))
        self.after[path] = File(name, True, data, file.mode, file.original, file.moved_from)
        return True

    def _remove(self, path: Path, name: str) -> None:
        self.steps.append(Remove(path))
        self.after[path] = File(name)

    def _move(self, path: Path, name: str, destination: Path, new_name: str) -> None:
        if is_other_case_of(path, destination):
            self.before.setdefault(destination, File(new_name))
        elif self._file(destination, new_name).exists:
            self._remove(destination, new_name)
            self._note(new_name, [f"the file existed, and {name} replaced it"])
        file = self._file(path, name)
        self.steps.append(Move(path, destination))
        self.after[destination] = File(new_name, True, file.data, file.mode, file.original, file.moved_from or name)
        self.after[path] = File(name)

    def _locate(self, name: str) -> Path:
        """Return the path with the links among its folders resolved, so that one file has one path."""
        given = Path(self._directory, os.path.expanduser(name))
        stored = as_stored(given)
        self._note(name, spelling_notes(given, stored))
        folder = Path()
        for part in stored.parent.parts:
            folder = self._resolve_links(folder / part)
        return folder / stored.name

    def _resolve_links(self, path: Path) -> Path:
        """Resolve the links in a path. One that the patch has already changed is no link, whatever is on disk."""
        is_changed = any(each in self.after for each in (path, *path.parents))
        return path if is_changed else storage.resolve_links(path)

    def _file(self, path: Path, name: str) -> File:
        if path not in self.before:
            self.before[path] = _on_disk(path, name)
        return self.after.get(path, self.before[path])

    def _require_existing(self, path: Path, name: str) -> None:
        if not self._file(path, name).exists:
            if path in self.after:
                raise Refusal("an earlier section of the patch deletes or moves this file.")
            raise Refusal(f"{path} does not exist. A relative path starts from {self._directory}.")

    def _content(self, path: Path, name: str) -> bytes:
        data = self._file(path, name).data
        return storage.read_bytes(path) if data is None else data  # Reading it again raises the reason.

    def _note(self, name: str, notes: list[str]) -> None:
        self.notes += [f"{name}: {note}" for note in notes]


def _on_disk(path: Path, name: str) -> File:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return File(name)
    if stat.S_ISLNK(status.st_mode):
        return File(name, exists=True)
    if stat.S_ISREG(status.st_mode) and (status.st_size > storage.MAX_EDIT_BYTES or not os.access(path, os.R_OK)):
        return File(name, exists=True)
    data = storage.read_bytes(path)
    return File(name, True, data, stat.S_IMODE(status.st_mode), data)
