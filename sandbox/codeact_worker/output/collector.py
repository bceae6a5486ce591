"""Collects any amount of output in bounded memory and disk."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import itertools
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

from codeact_worker.output.screen import render

_WINDOW_BYTES = 512 * 1024
_FILE_BYTES = 32 * 1024 * 1024
_ARCHIVE_BYTES = 256 * 1024 * 1024
_READ_BYTES = 64 * 1024
_SHOWN_BYTES = 4000
_SHOW_SECONDS = 0.1
# This finds text that a carriage return overwrites, unless it is a bar of progress, and separators that are not shown.
_HIDDEN_DATA = re.compile(rb"^[^\r\n\x1b%]+\r+[^\r\n\x1b]|[\x00\x1c-\x1f]", re.MULTILINE)
_HIDDEN_DATA_NOTE = (
    "Carriage returns or other control characters hide some of this output, as in a terminal. "
    "To see it all, use cat -v or repr()"
)
_OPEN_ESCAPE = re.compile(rb"\x1b(\[[0-?]{0,20})?\Z")


class Archive:
    """The files that hold over-long results. The oldest make room for new ones."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._numbers = itertools.count(1)
        self._files: deque[OutputFile] = deque()

    def new_file(self) -> OutputFile:
        while sum(file.size for file in self._files) > _ARCHIVE_BYTES - _FILE_BYTES:
            self._files.popleft().path.unlink(missing_ok=True)
        self._files.append(OutputFile(self._folder / f"output-{next(self._numbers)}.txt"))
        return self._files[-1]

    def truncate(self, text: str, max_chars: int) -> str:
        """Return the text, or if it is too long, its head and tail with the name of a file that holds it."""
        if len(text) <= max_chars:
            return text
        file = self.new_file()
        data = text.encode(errors="replace")
        file.append(data)
        return _join_head_and_tail(text, text, len(data), file, max_chars)


class OutputFile:
    """A file that holds one long output, up to a size limit or until the disk is full."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self._is_full = False

    def append(self, data: bytes | bytearray) -> None:
        if self._is_full:
            return
        kept = data[: _FILE_BYTES - self.size]
        self._is_full = True  # This stands if the write fails.
        with contextlib.suppress(OSError):  # On a full disk, the head and tail must still be returned.
            with self.path.open("ab") as file:
                file.write(kept)
            self.size += len(kept)
            self._is_full = len(kept) < len(data)

    def describe(self) -> str:
        if not self._is_full:
            return f"the whole output is in {self.path}"
        return f"the first {self.size:,} bytes are in {self.path}" if self.size else "no room to save it"


class Output:
    """Collects what is written to a non-blocking descriptor. It reads all the time, so no writer is ever held up."""

    def __init__(
        self, descriptor: int, archive: Archive, max_chars: int, watch: Callable[[bytes], object] | None = None
    ) -> None:
        """Start reading. `watch` is given all the bytes as they arrive."""
        self._watch = watch
        self._descriptor = descriptor
        self._archive = archive
        self._max_chars = max_chars
        self._window = max(_WINDOW_BYTES, 4 * max_chars)
        self._recent = bytearray()
        self._head = b""
        self._size = 0
        self._file: OutputFile | None = None
        self._archived = 0  # The file already holds this many bytes of `_recent`.
        self.last_arrival = 0.0
        self.notes: list[str] = []
        """What the reader should know about the text that was last taken."""
        self._show: Callable[[str], object] | None = None
        self._show_timer: asyncio.TimerHandle | None = None
        asyncio.get_running_loop().add_reader(descriptor, self.drain)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)

    @contextlib.contextmanager
    def shown_to(self, show: Callable[[str], object]) -> Iterator[None]:
        """Pass the last lines to `show` a moment after each change, for as long as the block runs."""
        self._show = show
        try:
            yield
        finally:
            self._show = None

    def drain(self) -> None:
        """Read what is waiting, but no more than a pipe holds: the writer may never pause."""
        unread = 4 * _READ_BYTES
        with contextlib.suppress(BlockingIOError):
            while unread > 0 and (data := os.read(self._descriptor, _READ_BYTES)):
                self.append(data)
                if self._watch:
                    self._watch(data)
                unread -= len(data)

    def append(self, data: bytes) -> None:
        self.last_arrival = time.monotonic()
        self._size += len(data)
        self._recent += data
        if len(self._recent) > 2 * self._window:
            self._flush()
        if self._show and not self._show_timer:
            self._show_timer = asyncio.get_running_loop().call_later(_SHOW_SECONDS, self._show_tail)

    def take(self, *, more_follows: bool = False) -> str:
        """Return the text since the last call, cut to its head and tail if it is too long."""
        self.drain()
        held = _incomplete_suffix(self._recent) if more_follows else b""
        del self._recent[len(self._recent) - len(held) :]
        self.notes = [_HIDDEN_DATA_NOTE] if _HIDDEN_DATA.search(self._recent) else []
        if self._file is None:
            text = self._archive.truncate(_as_shown(self._recent), self._max_chars)
        else:
            text = self._head_and_tail(self._flush())
        self._recent = bytearray(held)
        self._size = len(held)
        self._head = b""
        self._file = None
        self._archived = 0
        return text

    def _show_tail(self) -> None:
        self._show_timer = None
        if self._show and self._recent:
            self._show(_as_shown(self._recent[-_SHOWN_BYTES:]))

    def _flush(self) -> OutputFile:
        if self._file is None:
            self._file = self._archive.new_file()
            self._head = bytes(self._recent[: self._window])
        self._file.append(self._recent[self._archived :])
        del self._recent[: -self._window]
        self._archived = len(self._recent)
        return self._file

    def _head_and_tail(self, file: OutputFile) -> str:
        whole_lines, _, open_line = self._head.rpartition(b"\n")
        # An unfinished line with a carriage return in it is overwritten later, so leave it out.
        head = whole_lines if b"\r" in open_line else self._head
        return _join_head_and_tail(_as_shown(head), _as_shown(self._recent), self._size, file, self._max_chars)


def _join_head_and_tail(head: str, tail: str, size: int, file: OutputFile, max_chars: int) -> str:
    gap = f"\n[... cut from {size:,} bytes; {file.describe()} ...]\n"
    share = max(1, (max_chars - len(gap)) // 2)
    head = head[:share]
    tail = tail[-share:]
    # Half a line reads like a whole one, so cut at a line end where one is near.
    end = head.rfind("\n")
    if end > share // 2:
        head = head[:end]
    start = tail.find("\n")
    if len(tail) == share and 0 <= start < share // 2:
        tail = tail[start + 1 :]
    return head + gap + tail


def _as_shown(data: bytes | bytearray) -> str:
    return render(data.decode(errors="replace"))


def _incomplete_suffix(data: bytearray) -> bytes:
    """Return the start of a character or escape code whose other bytes are yet to come."""
    end = bytes(data[-32:])
    if escape := _OPEN_ESCAPE.search(end):
        return escape[0]
    _, decoded_bytes = codecs.utf_8_decode(end, "replace", False)
    return end[decoded_bytes:]
