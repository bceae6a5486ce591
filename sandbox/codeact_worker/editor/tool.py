"""The contract of `str_replace_editor`."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from codeact_worker.editor import edits, storage
from codeact_worker.editor.encoding import Decoded, printable
from codeact_worker.editor.history import History
from codeact_worker.editor.syntax import introduced_error, introduced_lint
from codeact_worker.editor.view import view
from codeact_worker.result import Refusal, Result
from codeact_worker.session import Session

T = TypeVar("T")


class Editor:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._history = History()
        self._lock = threading.Lock()

    async def execute(self, command: str, path: str, **arguments: Any) -> Result:
        result = await self._on_file(command, path, lambda target: self._execute(command, target, **arguments))
        result["output"] = result["output"][: self._session.max_chars + 1]
        return result

    async def read(self, path: str, may_be_missing: bool = False) -> Result:
        """A file that may be missing, and is, has the exit code 1."""

        def work(target: Path) -> Result:
            if may_be_missing and not target.exists():
                return Result(output="", exit_code=1)
            return Result(output=storage.read_text(target).text)

        return await self._on_file("read", path, work)

    async def _on_file(self, verb: str, path: str, work: Callable[[Path], Result]) -> Result:
        if not path or "\0" in path:
            raise Refusal("path must name a file or folder.")
        target = Path(self._session.location.directory, os.path.expanduser(path))
        try:
            result = await asyncio.to_thread(work, target)  # So that a slow disk holds up nothing else.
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
    ) -> Result:
        if command == "view":
            return view(path, view_range, self._session.max_chars)
        with self._lock:
            if command == "create" or (command == "append" and not path.exists()):
                return self._create(path, _needed("file_text", file_text))
            if command == "append":
                added = _needed("file_text", file_text)
                return self._edit(path, lambda text: edits.Edit(text + added, len(text), len(text + added)))
            if command == "str_replace":
                old = _needed("old_str", old_str)
                return self._edit(path, lambda text: edits.replace(text, old, new_str or ""))
            if command == "insert":
                line, new = _needed("insert_line", insert_line), _needed("new_str", new_str)
                return self._edit(path, lambda text: edits.insert(text, line, new))
            if command == "append_lines":
                return self._edit(path, lambda text: edits.insert(text, edits.line_count(text), new_str or ""))
            if command == "replace_lines":
                first = _needed("insert_line", insert_line)
                return self._edit(path, lambda text: edits.replace_lines(text, first, old_str or "", new_str or ""))
            if command == "undo_edit":
                return self._undo(path)
        raise Refusal(f"There is no command {command!r}. Use view, create, str_replace, insert or undo_edit.")

    def _create(self, path: Path, text: str) -> Result:
        before = storage.read_bytes(path) if path.exists() else None
        notes = self._save(path, before, Decoded("").encode(text))
        return {
            "output": f"Created {path}\n" if before is None else f"Replaced the existing file {path}\n",
            "notes": notes,
        }

    def _edit(self, path: Path, change: Callable[[str], edits.Edit]) -> Result:
        file = storage.read_text(path)
        edit = change(file.text)
        notes = self._save(path, file.encode(file.text), file.encode(edit.text))
        return {"output": f"Edited {path}:\n{edit.snippet()}\n", "notes": notes}

    def _save(self, path: Path, before: bytes | None, after: bytes) -> list[str]:
        real_path = _followed(path)
        storage.write(real_path, after)
        self._history.record(real_path, before, after)
        error = introduced_error(path, before, after)
        if error:
            return [f"Saved, but the file now has a syntax error: {error}"]
        found = introduced_lint(path, before, after) if self._session.surroundings.lints else []
        return [f"New lint error at {each}" for each in found]

    def _undo(self, path: Path) -> Result:
        real_path = _followed(path)
        if not (changes := self._history.of(real_path)):
            raise Refusal(f"There is no edit of {path} to undo.")
        change = changes[-1]
        if path.exists() and not change.led_to(storage.read_bytes(path)):
            raise Refusal(
                f"Not undone: something else has changed {path} since, and that would be lost. Edit it instead."
            )
        if change.before is None:
            real_path.unlink(missing_ok=True)
        else:
            storage.write(real_path, change.before)
        self._history.forget(change)
        return {"output": f"Removed {path}\n" if change.before is None else f"Undid the last edit of {path}\n"}


def _followed(path: Path) -> Path:
    real_path = Path(os.path.realpath(path))
    if real_path.is_symlink():
        raise Refusal(f"{path} is a loop of links.")
    return real_path


def _needed(name: str, value: T | None) -> T:
    if value is None:
        raise Refusal(f"Nothing changed: this command needs {name}.")
    return value
