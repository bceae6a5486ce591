"""The contract of `str_replace_editor`."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from codeact_worker.editor import edits, storage
from codeact_worker.editor.changes import change_of
from codeact_worker.editor.history import History
from codeact_worker.editor.names import as_stored, check_new_name, spelling_notes
from codeact_worker.editor.syntax import problem_notes
from codeact_worker.editor.view import view
from codeact_worker.protocol.encoding import encoding_of, printable
from codeact_worker.protocol.result import Refusal, Result
from codeact_worker.session import Session

T = TypeVar("T")


class Editor:
    """Views and edits files, and remembers the edits so that they can be undone."""

    def __init__(self, session: Session, history: History) -> None:
        self._session = session
        self._history = history
        self._seen_at: dict[Path, int] = {}
        """When each file had last been modified, at the time that the editor last showed or wrote it."""

    async def execute(self, command: str, path: str, **arguments: Any) -> Result:
        def work(target: Path) -> Result:
            if command == "create" and not target.exists():
                check_new_name(path, target)
            result = self._execute(command, target, **arguments)
            with contextlib.suppress(OSError):
                self._seen_at[target] = target.stat().st_mtime_ns
            return result

        result = await self._on_file(command, path, work)
        result["output"] = result["output"][: self._session.max_chars + 1]
        return result

    async def read(self, path: str, may_be_missing: bool = False, encoding: str | None = None) -> Result:
        """Return a file's text. If `may_be_missing` is set, a missing file gives exit code 1 and is not refused."""

        def work(target: Path) -> Result:
            if may_be_missing and not target.exists():
                return Result(output="", exit_code=1)
            file = storage.read_text(target, encoding)
            return Result(output=file.text, notes=file.encoding.notes())

        return await self._on_file("read", path, work)

    async def locate(self, path: str) -> Result:
        """Return the absolute path of the file that the editor would take this one for."""
        return await self._on_file("find", path, lambda target: Result(output=str(target)))

    async def _on_file(self, verb: str, path: str, work: Callable[[Path], Result]) -> Result:
        if not path or "\0" in path:
            raise Refusal("path must name a file or folder.")
        target = Path(self._session.location.directory, os.path.expanduser(path))

        def work_on_stored_name() -> Result:
            stored = as_stored(target)
            result = work(stored)
            result["notes"] = [*result.get("notes", ()), *spelling_notes(target, stored)]
            return result

        try:
            result = await asyncio.to_thread(work_on_stored_name)  # A slow disk must not block the event loop.
        except Refusal as refusal:
            raise Refusal(printable(str(refusal))) from None
        except OSError as error:
            raise Refusal(printable(f"Could not {verb} {target}: {error.strerror}. Nothing changed.")) from None
        result["output"] = printable(result["output"])
        return result

    def _execute(
        self,
        command: str,
        path: Path,
        file_text: str | None = None,
        old_str: str | None = None,
        new_str: str | None = None,
        insert_line: int | None = None,
        view_range: list[int] | None = None,
        encoding: str | None = None,
    ) -> Result:
        if command == "view":
            return view(path, view_range, self._session.max_chars, encoding)
        with self._history.lock:
            if command == "create" and path.exists() and (old_str or insert_line or view_range):
                raise Refusal(
                    "Nothing changed: create replaces the whole file, so it takes no old_str, insert_line or "
                    "view_range. Leave them out, or use str_replace or insert."
                )
            if command == "create" or (command == "append" and not path.exists()):
                return self._create(path, _required("file_text", file_text), encoding)
            if command == "append":
                added = _required("file_text", file_text)
                return self._edit(path, encoding, lambda text: edits.append(text, added))
            if command == "str_replace":
                old = _required("old_str", old_str)
                if file_text and not new_str:
                    raise Refusal("Nothing changed: str_replace takes the new text as new_str, and not as file_text.")
                return self._edit(path, encoding, lambda text: edits.replace(text, old, new_str or ""))
            if command == "insert":
                line = _required("insert_line", insert_line)
                new = _required("new_str", new_str)
                return self._edit(path, encoding, lambda text: edits.insert(text, line, new))
            if command == "append_lines":
                return self._edit(
                    path, encoding, lambda text: edits.insert(text, edits.line_count(text), new_str or "")
                )
            if command == "replace_lines":
                first = _required("insert_line", insert_line)
                return self._edit(
                    path, encoding, lambda text: edits.replace_lines(text, first, old_str or "", new_str or "")
                )
            if command == "undo_edit":
                return self._undo(path)
        raise Refusal(f"There is no command {command!r}. Use view, create, str_replace, insert or undo_edit.")

    def _create(self, path: Path, text: str, encoding_name: str | None) -> Result:
        if path.exists():
            before = storage.read_bytes(path)
            after, notes = edits.stored_like(before, text, encoding_name)
            if path in self._seen_at and self._seen_at[path] != path.stat().st_mtime_ns:
                notes.append("It had changed since this editor last saw it. undo_edit brings that version back")
            result = self._save(path, before, after, encoding_name, is_rewrite=True)
            return {**result, "output": f"Replaced the existing file {path}\n", "notes": notes + result["notes"]}
        encoding = encoding_of(b"", encoding_name)
        result = self._save(path, None, encoding.rewrite(b"", "", text), encoding_name)
        return {**result, "output": f"Created {path}\n", "notes": result["notes"] + encoding.notes()}

    def _edit(self, path: Path, encoding_name: str | None, change: Callable[[str], edits.Edit]) -> Result:
        file = storage.read_text(path, encoding_name)
        try:
            edit = change(file.text)
        except Refusal as refusal:  # A wrong guess may be why the text was not found.
            raise Refusal("\n".join([str(refusal), *(f"[{note}]" for note in file.encoding.notes())])) from None
        result = self._save(path, file.data, file.encoding.rewrite(file.data, file.text, edit.text), encoding_name)
        notes = result["notes"] + file.encoding.notes()
        return {**result, "output": f"Edited {path}:\n{edit.snippet()}\n", "notes": notes}

    def _save(
        self, path: Path, before: bytes | None, after: bytes, encoding_name: str | None, is_rewrite: bool = False
    ) -> Result:
        """Write the file, and return the change with notes on any new syntax errors."""
        real_path = storage.resolve_links(path)
        storage.write(real_path, after)
        self._history.record(real_path, before, after)
        name = str(path).removeprefix(f"{self._session.workspace}/")
        change = change_of(name, before, after, encoding_name, is_rewrite)
        notes = problem_notes(path, before, after, self._session.config.lints)
        return Result(notes=notes, changes=[change] if change else [])

    def _undo(self, path: Path) -> Result:
        real_path = storage.resolve_links(path)
        changes = self._history.changes_to(real_path)
        if not changes:
            raise Refusal(f"There is no edit of {path} to undo.")
        change = changes[-1]
        if path.exists() and not change.resulted_in(storage.read_bytes(path)):
            raise Refusal(
                f"Not undone: something else has changed {path} since, and that would be lost. Edit it instead."
            )
        if change.before is None:
            real_path.unlink(missing_ok=True)
        else:
            storage.write(real_path, change.before)
            if change.mode is not None:
                real_path.chmod(change.mode)
        self._history.forget(change)
        return {"output": f"Removed {path}\n" if change.before is None else f"Undid the last edit of {path}\n"}


def _required(name: str, value: T | None) -> T:
    if value is None:
        raise Refusal(f"Nothing changed: this command needs {name}.")
    return value
