"""A conversation's append-only log: a header line, then one event a line."""

import contextlib
import fcntl
import functools
import itertools
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from codeact.errors import StorageError
from codeact.events import Approval, Event, Image, Observation, Record, Result, ToolCall, Undo, UndoAttempt, UserMessage
from codeact.paths import state_folder
from codeact.store.variables import VariableFiles, link_or_copy

FORMAT_VERSION = 1
LOG_FILE = "events.jsonl"
_ATTEMPTS = "attempts"


class Header(Record):
    """The first line of a log."""

    format: Literal["codeact-conversation"] = "codeact-conversation"
    version: int = FORMAT_VERSION
    workspace: str = ""


def conversations_folder() -> Path:
    return state_folder() / "conversations"


class Log:
    """The file of one conversation. One process writes it at a time.

    A new log's folder appears with its first event."""

    def __init__(
        self, conversation: str | None = None, workspace: Path | None = None, parent: Path | None = None
    ) -> None:
        self.id = conversation or f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
        self.folder = (parent or conversations_folder()) / self.id
        self.path = self.folder / LOG_FILE
        self.variables = VariableFiles(self.folder)
        self._workspace = workspace
        self._descriptor: int | None = None
        self._size: int | None = None  # This is the size of the complete lines after our last write.

    def of_attempt(self, number: int | str, workspace: Path | None = None) -> "Log":
        """Return the log of one of this conversation's attempts, which are numbered across all its turns."""
        return Log(f"{self.id}.{number}", workspace, self.folder / _ATTEMPTS)

    @property
    def last_attempt(self) -> int:
        numbers = (path.suffix[1:] for path in self.folder.glob(f"{_ATTEMPTS}/*"))
        return max((int(number) for number in numbers if number.isdecimal()), default=0)

    def header(self) -> Header:
        with self._as_storage_error("read"), self.path.open("rb") as file:
            line = file.readline()
        try:
            header = Header.model_validate_json(line) if line.endswith(b"\n") else Header()
        except ValidationError:
            raise StorageError(f"{self.path} is not a conversation's log.") from None
        if header.version > FORMAT_VERSION:
            raise StorageError(f"{self.path} was written by a later version of codeact. Upgrade to open it.")
        return header

    def read(self) -> Iterator[Event]:
        """Yield the events. Skip a last line that has no newline, since a crash cut it short."""
        self.header()
        with self._as_storage_error("read"), self.path.open("rb") as file:
            file.readline()
            for number, line in enumerate(file, 2):
                if line.endswith(b"\n") and line.strip():
                    yield self._parsed(line, number)

    def text(self) -> str:
        """Return the whole lines of the file."""
        with self._as_storage_error("read"), self.path.open("rb") as file:
            return b"".join(line for line in file if line.endswith(b"\n")).decode()

    def claim(self) -> int:
        """Lock the log for writing, and return its descriptor. The lock ends with the process, however that ends."""
        if self._descriptor is None:
            with self._as_storage_error("write"):
                for folder in (self.folder.parents[1], self.folder.parent, self.folder):
                    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
                try:
                    self._lock_and_repair(descriptor)
                except BaseException:
                    os.close(descriptor)
                    raise
            self._descriptor = descriptor
        return self._descriptor

    def append(self, event: Event) -> Event:
        """Write the event, and return it as it is stored, with its images as files."""
        descriptor = self.claim()
        with self._as_storage_error("write"):
            if isinstance(event, Observation | UserMessage) and event.images:
                event = event.model_copy(update={"images": tuple(map(self._save_image, event.images))})
            self._write(descriptor, event)
            # A call is on disk before it runs, so that even a power cut cannot make it run twice.
            lets_a_call_run = isinstance(event, ToolCall | Approval) and event.parent is None
            if lets_a_call_run or isinstance(event, Result | Undo | UndoAttempt):
                os.fsync(descriptor)
        return event

    def copy_from(self, source: "Log", count: int | None) -> None:
        """Begin this log with the first events of another, or with all, and take over the files that they may name."""
        descriptor = self.claim()
        with self._as_storage_error("write"), source.path.open("rb") as file:
            file.readline()
            lines = (line for line in file if line.endswith(b"\n") and line.strip())
            self._write_bytes(descriptor, b"".join(itertools.islice(lines, count)))
            for image in source.folder.glob("image-*"):
                link_or_copy(image, self.folder / image.name)
            self.variables.take_from(source.variables, (path.name for path in source.variables.folder.glob("*")))

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _lock_and_repair(self, descriptor: int) -> None:
        """Lock the file, truncate a torn last line, and write the header if the file is empty."""
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StorageError(
                f"The conversation {self.id} is in use by another process. Let that one end first."
            ) from None
        with self.path.open("rb") as file:
            size = sum(len(line) for line in file if line.endswith(b"\n"))
        if self._size not in (None, size):
            raise StorageError(f"The conversation {self.id} was continued by another process. Resume it to catch up.")
        os.ftruncate(descriptor, size)
        self._size = size
        if not size:
            self._write(descriptor, Header(workspace=str(self._workspace or "")))
            for folder in (self.folder, self.folder.parent):
                _sync_folder(folder)

    def _write(self, descriptor: int, record: Record) -> None:
        self._write_bytes(descriptor, f"{record.model_dump_json(by_alias=True)}\n".encode())

    def _write_bytes(self, descriptor: int, lines: bytes) -> None:
        assert self._size is not None
        unwritten = lines
        try:
            while unwritten:
                unwritten = unwritten[os.write(descriptor, unwritten) :]
        except OSError:
            os.ftruncate(descriptor, self._size)  # Half a line would spoil the next one too.
            raise
        self._size += len(lines)

    def _save_image(self, image: Image) -> Image:
        path = self.folder / f"image-{secrets.token_hex(4)}.{image.media_type.removeprefix('image/')}"
        path.touch(0o600)
        path.write_bytes(image.read_bytes())
        return Image(media_type=image.media_type, path=path)

    def _parsed(self, line: bytes, number: int) -> Event:
        try:
            event = _event_adapter().validate_json(line)
        except ValidationError:
            raise StorageError(
                f"{self.path} is damaged at line {number}. To resume, delete that line and all that follow it."
            ) from None
        if isinstance(event, Observation | UserMessage) and event.images:  # The folder may have been moved.
            images = (
                Image(media_type=each.media_type, path=self.folder / (each.path or Path()).name)
                for each in event.images
            )
            return event.model_copy(update={"images": tuple(images)})
        return event

    @contextlib.contextmanager
    def _as_storage_error(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            advice = "Free some space there or check its permissions; CODEACT_HOME names another folder."
            raise StorageError(f"Cannot {verb} the conversation in {self.folder}: {error.strerror}. {advice}") from None


@functools.cache
def _event_adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some file systems cannot sync a folder.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
