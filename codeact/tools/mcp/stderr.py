"""Keeps the end of what a server writes to stderr, which is all that says why it did not start."""

import os
import re
import threading
from typing import TextIO

_KEPT_BYTES = 16 * 1024
_READ_BYTES = 256 * 1024
_LAST_OUTPUT_SECONDS = 0.5
_ERROR = re.compile(r"error|exception|fatal", re.I)


class StderrTail:
    """Drains a pipe on its own thread, so that a server that floods it neither blocks nor fills the disk."""

    def __init__(self) -> None:
        self._tail = b""
        self._reader: threading.Thread | None = None

    def open(self) -> TextIO:
        """Return the end of the pipe that the server writes to. The caller closes it."""
        reading_end, writing_end = os.pipe()
        self._reader = threading.Thread(target=self._drain, args=(reading_end,), daemon=True)
        self._reader.start()
        return open(writing_end, "w")

    def last_error(self) -> str:
        """Wait for the last output, and return its last line about an error. Node ends a crash with its version."""
        if self._reader is not None:
            self._reader.join(_LAST_OUTPUT_SECONDS)
        lines = self._tail.decode(errors="replace").strip().splitlines() or [""]
        errors = [line for line in lines[-20:] if _ERROR.search(line) and not line[0].isspace()]
        return (errors or lines)[-1].strip()

    def _drain(self, descriptor: int) -> None:
        with open(descriptor, "rb", buffering=0) as pipe:
            while chunk := pipe.read(_READ_BYTES):
                self._tail = (self._tail + chunk)[-_KEPT_BYTES:]
