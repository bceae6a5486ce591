"""One bash process, and how commands reach it.

Bash is interactive, for job control and so that C-c ends a command and not the shell. But it
reads its own input from a pipe, and its own output goes nowhere: only a command is connected
to the terminal. A command is sourced from a file, so no terminal or quoting touches its bytes,
and its status comes back through a named pipe, so nothing it prints can be mistaken for that.
The lines that do this are sent anew each time and rely on no prompt, variable or descriptor.
"""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import select
import shlex
import signal
import termios

from codeact_worker.processes.table import shell_status
from codeact_worker.protocol.result import Refusal
from codeact_worker.session import Session
from codeact_worker.shell.terminal import Terminal

_REPORT_FIELDS = 4
# Bash runs this trap on SIGURG, between two commands. It interrupts itself if it is still in a script and that has no
# trap on SIGINT, which might exit the shell or let a loop go on. Without the trap, SIGURG does nothing.
_DROP_SCRIPT = r"if [[ ${BASH_SOURCE-} && ! $(\builtin trap -p INT) ]]; then \builtin kill -INT $$; fi"


class Bash:
    """One bash process, which runs one command at a time and reports its exit status."""

    _process: asyncio.subprocess.Process
    _exit: asyncio.Future[int]

    def __init__(self, terminal: Terminal, session: Session) -> None:
        self._terminal = terminal
        self._location = session.location
        self._variables = session.variables("bash")
        self._script_path = session.scratch / "command"
        self._reports_path = session.scratch / "status"
        self._unparsed = b""
        self._number = 0
        self._last_status = 0
        self._status: asyncio.Future[int] | None = None

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def has_exited(self) -> bool:
        return self._exit.done()

    @property
    def is_usable(self) -> bool:
        """Tell whether bash can take a command: it has not exited or been replaced by `exec`, and its files exist."""
        if self.has_exited:
            return False
        pipe = select.poll()
        pipe.register(self._input, select.POLLERR)
        return not pipe.poll(0) and os.fstat(self._script).st_nlink > 0

    async def start(self) -> None:
        self._script_path.parent.mkdir(parents=True, exist_ok=True)
        self._reports_path.unlink(missing_ok=True)
        os.mkfifo(self._reports_path, 0o600)
        self._reports = os.open(self._reports_path, os.O_RDWR | os.O_NONBLOCK)
        self._script = os.open(self._script_path, os.O_WRONLY | os.O_CREAT, 0o600)
        stdin, self._input = os.pipe()
        os.set_blocking(self._input, False)
        try:
            self._process = await asyncio.create_subprocess_exec(
                *("bash", "--norc", "--noprofile", "--noediting", "+H", "+o", "history", "-i"),
                stdin=stdin,
                stdout=asyncio.subprocess.DEVNULL,
                stderr=self._terminal.slave,
                cwd=self._location.directory,
                env={**self._variables, "PS1": "", "PWD": self._location.directory},
                start_new_session=True,
                preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
            )
        except FileNotFoundError:
            raise Refusal("bash is not installed in the sandbox. Use an image that has it.") from None
        finally:
            os.close(stdin)
        asyncio.get_running_loop().add_reader(self._reports, self._read_reports)
        self._exit = asyncio.ensure_future(self._process.wait())
        self._exit.add_done_callback(self._on_exit)
        on_exit = shlex.quote(self._report("exit"))
        self._send(f"exec 2>/dev/null; unset PS1 HISTFILE MAILCHECK; PS1='$ '; trap {on_exit} EXIT")
        self._send(f"trap {shlex.quote(_DROP_SCRIPT)} URG")

    def submit(self, script: bytes) -> asyncio.Future[int]:
        """Start a command. The future gets its status, also if it ends the shell."""
        # Overwriting keeps the file's first block, so `rm` can still be run on a full disk.
        if os.pwrite(self._script, script, 0) < len(script):
            raise Refusal("The command did not run: the sandbox's disk is full.")
        if os.fstat(self._script).st_size > len(script):
            os.ftruncate(self._script, len(script))
        self._number += 1
        self._status = asyncio.get_running_loop().create_future()
        last_status = f"(\\builtin exit {self._last_status}) && :; " if self._last_status else ""
        source = f"\\builtin source {shlex.quote(str(self._script_path))}"
        # Send two lines, since C-c makes bash drop the rest of the line that it is running.
        # An empty one goes first, since a late signal from the last command makes bash drop a character.
        self._send(f"\n{last_status}{source} 0<>{self._terminal.path} >&0 2>&0\n{self._status_request()}")
        return self._status

    def ask_for_status(self) -> None:
        self._send(self._status_request())

    def drop_script(self) -> None:
        """Make bash skip the rest of the command, once the program that it waits for has ended."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(self.pid, signal.SIGURG)

    async def wait(self) -> None:
        await asyncio.shield(self._exit)

    def _status_request(self) -> str:
        # `set -euo pipefail` is meant for one script. Left on, any later failure would end the shell,
        # and `seq 99999 | grep -q 1` would fail.
        # A script that closed bash's saved descriptors has left the prompt on the terminal.
        return f"{self._report(str(self._number))}; \\builtin set +eu +o pipefail; \\command exec 2>/dev/null"

    def _report(self, label: str) -> str:
        fields = f'{label} "$?" "${{PWD-}}" "${{VIRTUAL_ENV-}}"'
        return f"\\builtin printf '%s\\0' {fields} >>{shlex.quote(str(self._reports_path))}"

    def _send(self, line: str) -> None:
        if not self.has_exited:
            with contextlib.suppress(BrokenPipeError, BlockingIOError):  # Its exit gives the status.
                os.write(self._input, os.fsencode(line + "\n"))

    def _read_reports(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._unparsed += os.read(self._reports, 65536)
        while self._unparsed.count(b"\0") >= _REPORT_FIELDS:
            label, status, directory, virtualenv, self._unparsed = self._unparsed.split(b"\0", _REPORT_FIELDS)
            if directory.startswith(b"/"):
                self._location.directory = os.fsdecode(directory)
            self._location.virtualenv = os.fsdecode(virtualenv)
            if label == b"%d" % self._number:
                self._finish(int(status))

    def _on_exit(self, returncode: asyncio.Future[int]) -> None:
        self._read_reports()
        self._location.virtualenv = ""
        asyncio.get_running_loop().remove_reader(self._reports)
        for descriptor in (self._reports, self._script, self._input):
            os.close(descriptor)
        self._finish(shell_status(returncode.result()))

    def _finish(self, status: int) -> None:
        if self._status is not None and not self._status.done():
            self._last_status = status
            self._status.set_result(status)
