"""The contract of `execute_bash`: run, wait, fetch more, type, interrupt, restart."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Iterator

from codeact_worker.output.collector import Output
from codeact_worker.processes.table import all_pids, all_processes, kill_session, signal_group
from codeact_worker.protocol.clock import Clock, Stopwatch
from codeact_worker.protocol.result import Refusal, Result, State
from codeact_worker.protocol.shell import CHOICES
from codeact_worker.session import Session
from codeact_worker.shell.activity import ActivityProbe
from codeact_worker.shell.bash import Bash
from codeact_worker.shell.keys import INTERRUPT, Keyboard
from codeact_worker.shell.terminal import Terminal
from codeact_worker.shell.waiting import InputProbe

_SAMPLE_SECONDS = 0.2
# The host waits 7 s for a cancelled command, in which two of the first wait and one of the second must fit.
_INTERRUPT_SECONDS = 2.0
_LATE_INTERRUPT_SECONDS = 1.0
_SHELL_NAMES = {"bash", "sh", "dash", "zsh"}
_RESTARTED = "The shell exited. Its successor starts in the same directory, without its variables."


class Shell:
    """Runs one command at a time, and decides when to hand control back."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._location = session.location
        self._terminal = Terminal()
        self._keyboard = Keyboard()
        self.output = Output(self._terminal.master, session.archive, session.max_chars, self._keyboard.watch)
        self._lock = asyncio.Lock()
        self._bash: Bash | None = None
        self._shell_pids: list[int] = []
        # This is the exit status of the command that has not yet been reported as finished.
        self._status: asyncio.Future[int] | None = None
        self._older_pids: set[int] = set()  # These processes ran before that command.
        self._open_tool_calls = 0
        self._was_interrupted = False
        self._announced_directory = session.workspace
        self._notes: list[str] = []

    async def execute(
        self, command: str, timeout: float, quiet_timeout: float | None, is_input: bool, reset: bool
    ) -> Result:
        """Run a command, or send input to the one that is running.

        `quiet_timeout` is None when the caller has chosen how long to wait. If this is cancelled, it stops the
        command and returns what the command had printed.
        """
        async with self._lock:
            try:
                if reset:
                    await self._reset()
                    if not command.strip():
                        return self._finished(0)
                key = self._keyboard.key_named(command)
                if key == INTERRUPT and self._is_running:
                    return await self._interrupt()
                if key or is_input or not command.strip():
                    return await self._continue(command, key, is_input, timeout, quiet_timeout)
                await self._start(command)
                return await self._watch(timeout, quiet_timeout)
            except asyncio.CancelledError:
                return await self._abandon()

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Count the command as working, while the host runs a tool for it."""
        self._open_tool_calls += 1
        try:
            yield
        finally:
            self._open_tool_calls -= 1

    def kill(self) -> None:
        while self._shell_pids:
            kill_session(self._shell_pids.pop())

    def close(self) -> None:
        self.kill()
        self.output.close()
        self._terminal.close()

    @property
    def _is_running(self) -> bool:
        return self._status is not None and not self._status.done()

    async def _start(self, command: str) -> None:
        if self._is_running:
            raise Refusal(f"Not run: the previous command is still running. {CHOICES}")
        if "\0" in command:
            raise Refusal("Not run: bash cannot read a NUL byte. Write it as an escape: printf '\\0'.")
        if self._status is not None:
            self.output.drain()
            self.output.append(f"\n[The previous command ended with status {self._status.result()}]\n".encode())
        if self._bash is not None and not self._bash.is_usable:
            await self._kill_shell()
            self._bash = None
            self._notes.append("The shell had exited. This ran in a new one, without the old variables.")
        self._terminal.restore()
        self._keyboard.reset()
        bash = self._bash or await self._start_shell()
        self._was_interrupted = False
        self._older_pids = all_pids()
        self._status = bash.submit(command.encode(errors="replace"))

    async def _start_shell(self) -> Bash:
        self._location.directory = self._session.usable_directory()
        bash = Bash(self._terminal, self._session)
        await bash.start()
        self._shell_pids.append(bash.pid)
        self._bash = bash
        return bash

    async def _continue(
        self, text: str, key: bytes | None, is_input: bool, timeout: float, quiet_timeout: float | None
    ) -> Result:
        if self._status is None:
            if text.strip():
                raise Refusal("No command is running, so nothing was typed. To run one, leave out is_input.")
            return {"output": self.output.take(more_follows=True), "notes": ["No command is running"]}
        if not self._is_running:
            if text.strip():
                self._notes.append("Nothing was typed: the command had already ended")
        elif key:
            self._terminal.press(key)
        elif text:
            self._terminal.type_line(text.removesuffix("\n").encode(errors="replace"))
        if text:
            self._was_interrupted = False
        # If the caller chose to wait, an old prompt does not end the wait: the command may only seem to need input.
        is_explicit_wait = not text and quiet_timeout is None
        prompts_after = time.monotonic() if is_explicit_wait else None
        return await self._watch(timeout, quiet_timeout, prompts_after)

    async def _watch(self, timeout: float, quiet_timeout: float | None, prompts_after: float | None = None) -> Result:
        """Wait until the command ends, needs input, idles or times out.

        If `prompts_after` is given, the command counts as needing input only if it has printed since that time.
        """
        assert self._bash is not None
        assert self._status is not None
        probe = InputProbe(self._terminal, self._bash.pid)
        activity = ActivityProbe(self._terminal, self._bash.pid, self._older_pids, quiet_timeout or timeout)
        stopwatch = Stopwatch()
        last_arrival = self.output.last_arrival
        idle_since = 0.0
        while not await self._ends_within(min(_SAMPLE_SECONDS, timeout - stopwatch.elapsed())):
            now = stopwatch.elapsed()
            may_be_new_prompt = prompts_after is None or self.output.last_arrival > prompts_after
            if may_be_new_prompt and probe.is_waiting():
                if not self._is_replaced_by_another_shell():
                    return self._unfinished("waiting_for_input", "is waiting for input")
                await self._kill_shell()
                return self._finished(0)
            if now >= timeout:
                return self._unfinished("running", f"is still running after {timeout:g} s")
            if not quiet_timeout:
                continue
            if activity.has_worked() or self._open_tool_calls or self.output.last_arrival != last_arrival:
                last_arrival = self.output.last_arrival
                idle_since = now
            elif now - idle_since >= quiet_timeout:
                return self._unfinished("running", f"is still running, idle and silent for {quiet_timeout:g} s")
        return self._finished(self._status.result())

    async def _ends_within(self, seconds: float) -> bool:
        assert self._status is not None
        return await Clock().wait([self._status], seconds)

    def _is_replaced_by_another_shell(self) -> bool:
        """Tell whether `exec bash` or the like has left a shell at its prompt, which would never take our commands."""
        assert self._bash is not None
        pid = self._bash.pid
        return not self._bash.is_usable and any(p.pid == pid and p.name in _SHELL_NAMES for p in all_processes())

    async def _interrupt(self) -> Result:
        await self._send_interrupt()
        result = await self._watch(_INTERRUPT_SECONDS, None)
        if self._is_running:
            result["notes"].insert(-1, "A second C-c kills it")
        return result

    async def _abandon(self) -> Result:
        """Stop the command for a caller that has given up, and return all that it printed, even while stopping."""
        if self._status is not None and self._status.done():
            return self._finished(self._status.result())
        if self._is_running and not self._was_interrupted:
            await self._interrupt_script()
        while self._is_running:
            await self._send_interrupt()
            await self._ends_within(_INTERRUPT_SECONDS)
        self._note_end()
        return {"output": self.output.take().rstrip("\n"), "notes": self._take_notes()}

    async def _interrupt_script(self) -> None:
        """Interrupt the running program, give it time to clean up, and keep bash from running the script's rest."""
        assert self._bash is not None
        interrupted = self._foreground_leader()
        if self._terminal.foreground_group != self._bash.pid:
            # C-c reaches only the program. If that handles it and exits, as pytest does, bash would go on.
            self._bash.drop_script()
        await self._send_interrupt()
        if await self._ends_within(_INTERRUPT_SECONDS):
            return
        if self._foreground_leader() not in (interrupted, None):
            # A C-c that falls between two programs is lost. This one has had none, so it is too early to kill it.
            self._terminal.press(INTERRUPT)
            await self._ends_within(_LATE_INTERRUPT_SECONDS)

    def _foreground_leader(self) -> tuple[int, str] | None:
        """Return the id and name of the foreground job's first process. The name tells whether it has called exec."""
        group = self._terminal.foreground_group
        return next(((process.pid, process.name) for process in all_processes() if process.pid == group), None)

    async def _send_interrupt(self) -> None:
        """Send C-c the first time. The second time, kill the job, and the shell too if that is not enough."""
        assert self._bash is not None
        if not self._was_interrupted:
            self._was_interrupted = True
            self._terminal.discard_input()
            self._terminal.press(INTERRUPT)
            if not await self._ends_within(_SAMPLE_SECONDS):
                self._bash.ask_for_status()  # The signal may have cut into the first request.
        else:
            signal_group(self._bash.pid, signal.SIGINT)  # Otherwise bash would go on to the script's next line.
            signal_group(self._terminal.foreground_group, signal.SIGKILL)
            if not await self._ends_within(_INTERRUPT_SECONDS):
                await self._kill_shell()

    async def _kill_shell(self) -> None:
        if self._bash is not None and not self._bash.has_exited:
            signal_group(self._terminal.foreground_group, signal.SIGKILL)
            signal_group(self._bash.pid, signal.SIGKILL)
            await self._bash.wait()

    async def _reset(self) -> None:
        self.kill()
        await self._kill_shell()
        self._bash = None
        self._status = None
        self.output.take()

    def _finished(self, status: int) -> Result:
        self._note_end()
        return self._result(self.output.take(), status, f"Command finished with exit code {status}")

    def _note_end(self) -> None:
        """Forget the command, and note what it has done to the shell."""
        self._status = None
        if self._bash is not None and self._bash.has_exited:
            self._bash = None
            self._notes.append(_RESTARTED)
        if self._location.directory != self._announced_directory:
            self._announced_directory = self._location.directory
            self._notes.append(f"Directory: {os.fsencode(self._location.directory).decode(errors='replace')}")

    def _unfinished(self, state: State, description: str) -> Result:
        note = f"The command {description} (exit code -1). {CHOICES}"
        result = self._result(self.output.take(more_follows=True), -1, note)
        result["state"] = state
        return result

    def _result(self, output: str, exit_code: int, last_note: str) -> Result:
        notes = [*self.output.notes, *self._take_notes(), last_note]
        return {"output": output, "notes": notes, "exit_code": exit_code}

    def _take_notes(self) -> list[str]:
        notes = self._notes
        self._notes = []
        return notes
