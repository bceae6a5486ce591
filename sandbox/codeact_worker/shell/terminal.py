"""The pseudo-terminal. It outlives each bash, so background jobs keep their output."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import re
import struct
import termios

from codeact_worker.output.screen import COLUMNS, ROWS

# These are indexes into the list that `termios.tcgetattr` returns.
_INPUT_FLAGS = 0
_OUTPUT_FLAGS = 1
_LOCAL_FLAGS = 3
_LONG_LINE = re.compile(rb"[^\r\n]{1000}(?=[^\r\n])")


class Terminal:
    """The pseudo-terminal on which commands run, and through which input is typed to them."""

    def __init__(self) -> None:
        self.master, self.slave = os.openpty()
        self.path = os.ttyname(self.slave)
        os.set_blocking(self.master, False)
        self._probe = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        self._pending_input = bytearray()
        self._modes = termios.tcgetattr(self.slave)
        self._modes[_INPUT_FLAGS] &= ~termios.IXON  # C-s would freeze all output.
        self._modes[_OUTPUT_FLAGS] &= ~termios.OPOST  # Adding carriage returns is slow.
        self._modes[_LOCAL_FLAGS] &= ~termios.ECHO
        self._modes[_LOCAL_FLAGS] |= termios.NOFLSH  # C-c would discard unread output.
        self.restore()

    @property
    def foreground_group(self) -> int:
        return os.tcgetpgrp(self.master)

    def close(self) -> None:
        """Close the terminal, except for `master`, which is closed by whoever reads it."""
        os.close(self.slave)
        os.close(self._probe)

    def restore(self) -> None:
        """Undo what the last command did to the terminal, and drop input that it left unread."""
        self.discard_input()
        termios.tcsetattr(self.slave, termios.TCSANOW, self._modes)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 0, 0))

    def discard_input(self) -> None:
        self._pending_input.clear()
        termios.tcflush(self.slave, termios.TCIFLUSH)

    def type_line(self, text: bytes) -> None:
        if termios.tcgetattr(self.slave)[_LOCAL_FLAGS] & termios.ICANON:
            # The line editor drops the end of a long line. C-d hands on what it has so far.
            self.press(_LONG_LINE.sub(b"\\g<0>\x04", text) + b"\n")
        else:
            self.press(text.replace(b"\n", b"\r") + b"\r")

    def press(self, keys: bytes) -> None:
        self._pending_input += keys
        asyncio.get_running_loop().add_writer(self.master, self._write)

    def has_blocked_reader(self) -> bool:
        """Tell whether a process is blocked in reading the terminal.

        Linux allows one reader at a time, and while there is one, it refuses even a read of no bytes.
        """
        try:
            os.read(self._probe, 0)
        except BlockingIOError:
            return True
        return False

    def _write(self) -> None:
        with contextlib.suppress(BlockingIOError):
            del self._pending_input[: os.write(self.master, self._pending_input)]
        if not self._pending_input:
            asyncio.get_running_loop().remove_writer(self.master)
