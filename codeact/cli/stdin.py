"""What comes through a pipe on stdin. It is read only where the user asks for that with `-`."""

import contextlib
import fcntl
import os
import stat
import struct
import sys
import tempfile
import termios
from collections.abc import Iterator
from pathlib import Path

from codeact.errors import ConfigError

UNREAD = 'There is input on stdin, which is not read. To attach it, add - after the task: codeact run "task" -'
_MAX_BYTES = 256 * 1024 * 1024


def check_dash(argument: str | None) -> None:
    """Refuse a second argument that is not the dash, which most often comes of a task without quotes."""
    if argument not in (None, "-"):
        raise ConfigError(f"Only - may follow the task, but there is {argument!r}. Put the whole task in quotes.")


@contextlib.contextmanager
def saved_stdin() -> Iterator[Path]:
    """Read stdin to its end, and give it as a file to attach."""
    data = sys.stdin.buffer.read(_MAX_BYTES + 1)
    if not data.strip():
        raise ConfigError("Nothing came on stdin, so there is nothing to attach. Check the command before the pipe.")
    if len(data) > _MAX_BYTES:
        raise ConfigError(f"Stdin is over the limit of {_MAX_BYTES >> 20} MiB. Save it in the workspace, and name it.")
    with tempfile.TemporaryDirectory(prefix="codeact-") as folder:
        path = Path(folder, "stdin")
        path.write_bytes(data)
        yield path


def has_unread_input() -> bool:
    """Tell whether a pipe or a file on stdin has bytes waiting, without taking any."""
    with contextlib.suppress(OSError):
        mode = os.fstat(0).st_mode
        if stat.S_ISFIFO(mode) or stat.S_ISREG(mode) or stat.S_ISSOCK(mode):
            return bool(struct.unpack("i", fcntl.ioctl(0, termios.FIONREAD, bytes(4)))[0])
    return False


def read_keys_from_terminal() -> None:
    """Make the terminal that shows our output the new stdin, once the pipe has been read."""
    if sys.stdout.isatty():
        terminal = os.open(os.ttyname(sys.stdout.fileno()), os.O_RDWR | os.O_NOCTTY)
        os.dup2(terminal, 0)
        os.close(terminal)
