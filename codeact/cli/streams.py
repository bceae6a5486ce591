"""Makes stdout and stderr safe to write to, whether their reader has left, has stalled, or never existed."""

import io
import os
import select
import sys
import time
from typing import Any

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 2


class SafeOutput(io.FileIO):
    """A descriptor to which a write never raises. From the first failure on, what is written is dropped."""

    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self.error: OSError | None = None
        """Why output was lost, unless that is only because the reader has had enough."""
        self._is_dropping = False
        self._deadline: float | None = None

    def stop_waiting_soon(self) -> None:
        """Give a reader that has stalled only a moment more, since the command has been told to end."""
        self._deadline = self._deadline or time.monotonic() + _GRACE_SECONDS

    def write(self, data: Any) -> int:
        try:
            while not self._is_dropping:
                if select.select([], [self], [], _POLL_SECONDS)[1]:
                    return super().write(data[: select.PIPE_BUF]) or 0  # More than that could block.
                self._is_dropping = self._deadline is not None and time.monotonic() > self._deadline
        except OSError as error:
            self._is_dropping = True
            self.error = None if isinstance(error, BrokenPipeError) else error
        return len(data)


def make_streams_safe() -> tuple[SafeOutput, SafeOutput]:
    """Put them in the place of stdout and stderr, and return them in that order."""
    for descriptor in (0, 1, 2):
        try:
            os.fstat(descriptor)
        except OSError:  # It is closed, and the next file to be opened, such as the log, would get its number.
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    stdout = SafeOutput(1)
    stderr = SafeOutput(2)
    sys.stdin = sys.stdin or open(0, closefd=False)  # noqa: SIM115
    sys.stdout = _text_stream(stdout, sys.stdout)
    sys.stderr = _text_stream(stderr, sys.stderr)
    return stdout, stderr


def _text_stream(output: SafeOutput, original: Any) -> Any:
    if original is not None and output.isatty():
        return original
    encoding = getattr(original, "encoding", None)
    errors = getattr(original, "errors", "backslashreplace")
    return io.TextIOWrapper(io.BufferedWriter(output), encoding, errors, line_buffering=True)
