"""The real command on a real pseudo-terminal, and the screen that a user would see."""

import contextlib
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import threading

import pyte

from tests.support.commands import COMMAND, wait_until

READY = "· /help"
CTRL_C = "\x03"
CTRL_D = "\x04"
CTRL_O = "\x0f"
ESC = "\x1b"
DOWN = "\x1b[B"


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


class Terminal:
    def __init__(self, *arguments, columns=100, rows=200):
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.raw, self.screen = b"", pyte.Screen(columns, rows)
        self.screen.write_process_input = self.type
        self._lock = threading.Lock()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *COMMAND, *arguments],
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env={key: value for key, value in os.environ.items() if key not in ("COLUMNS", "LINES")}
            | {"TERM": "xterm"},
        )
        os.close(slave)
        self._has_ended = threading.Event()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        # The reader ends first, or it would read and write whichever file takes the descriptor's number next.
        self._has_ended.set()
        self._reader.join()
        os.close(self._master)
        print(self.text)
        assert b"Traceback (most recent" not in self.raw

    @property
    def text(self):
        with self._lock:
            return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def type(self, keys):
        data = keys.encode()
        while data:
            data = data[os.write(self._master, data) :]

    def see(self, text):
        wait_until(lambda: text in self.text, 40)

    def see_match(self, pattern):
        wait_until(lambda: re.search(pattern, self.text), 40)

    def send(self, line, until):
        self.type(f"{line}\r")
        self.see(until)

    def style_of(self, text):
        row, line = next(each for each in enumerate(self.screen.display) if text in each[1])
        return self.screen.buffer[row][line.index(text)]

    def _read(self):
        stream = pyte.ByteStream(self.screen)
        with contextlib.suppress(OSError):
            while data := self._next_output():
                with self._lock:
                    self.raw += data
                    stream.feed(data)

    def _next_output(self):
        """Return nothing once the command has ended and all is read, even if a child of it holds the terminal."""
        while True:
            had_ended = self._has_ended.is_set()
            readable, _, _ = select.select([self._master], [], [], 0.02)
            if readable:
                return os.read(self._master, 65536)
            if had_ended:
                return b""
