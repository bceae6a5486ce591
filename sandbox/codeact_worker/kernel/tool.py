"""The contract of `execute_ipython_cell`: deadlines, interrupts and restarts."""

from __future__ import annotations

import asyncio
import dataclasses
import os
import signal
from typing import Any

from codeact_worker.clock import Clock
from codeact_worker.kernel.process import KernelProcess
from codeact_worker.output import Output
from codeact_worker.result import MAX_IMAGE_BYTES, Image, Refusal, Result
from codeact_worker.session import Session

_START_SECONDS = 60.0
_INTERRUPT_SECONDS = 1.5
_MAX_IMAGES = 8
_LOST = "Its variables and imports are gone; the next cell runs in a new kernel"


class Kernel:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.clock = Clock()
        reading_end, self._writing_end = os.pipe()
        os.set_blocking(reading_end, False)
        self.output = Output(reading_end, session.archive, session.max_chars)
        self._lock = asyncio.Lock()
        self._process = KernelProcess()
        self._starting: asyncio.Task[str | None] | None = None

    def warm_up(self) -> asyncio.Task[str | None]:
        self._starting = self._starting or asyncio.ensure_future(self._start())
        return self._starting

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.disconnect()
        self.output.close()
        os.close(self._writing_end)

    async def execute(self, code: str, timeout: float) -> Result:
        async with self._lock:
            notes = await self._ensure_running()
            images: list[Image] = []
            cell = asyncio.ensure_future(self._process.run(code, dataclasses.asdict(self._session.location), images))
            try:
                is_late = not await self._ends_within(cell, timeout, self.clock)
            finally:  # Also when the host cancels the call.
                obeyed = await self._stop(cell)
                output = self.output.take()
            if not obeyed:
                notes.append(
                    f"The cell timed out after {timeout:g} s and ignored the interrupt. The kernel was killed. {_LOST}"
                )
            elif self._process.exit.done():
                notes.append(f"The kernel {_cause(self._process.exit.result())}. {_LOST}")
            elif is_late:
                notes.append(f"The cell timed out after {timeout:g} s and was interrupted. Variables are kept")
            is_error = is_late or self._process.exit.done() or cell.result()
            fitting = [image for image in images if len(image["base64"]) * 3 // 4 <= MAX_IMAGE_BYTES][:_MAX_IMAGES]
            if len(fitting) < len(images):
                notes.append(f"Images left out: a cell can show {_MAX_IMAGES}, of up to {MAX_IMAGE_BYTES:,} bytes each")
            result = Result(output=output, notes=notes, is_error=is_error, images=fitting)
            if self._process.exit.done():
                self._starting = None
                self.warm_up()
            return result

    async def _ensure_running(self) -> list[str]:
        failure = await asyncio.shield(self.warm_up())
        if failure is None and not self._process.exit.done():
            return []
        self._starting = None
        if failure is not None:
            raise Refusal(
                f"The Python kernel could not start: {failure}\nThe shell and the editor still work. "
                f"Run Python through the shell, or mend {self._session.surroundings.python} and try again."
            )
        cause = _cause(self._process.exit.result())
        await self._ensure_running()
        return [f"The kernel {cause} before this cell, which ran in a new one. Earlier variables are gone"]

    async def _start(self) -> str | None:
        """The reason, if it fails."""
        self._process.disconnect()
        session, self._process = self._session, KernelProcess()
        try:
            session.surroundings.install_tools_module()
            await asyncio.wait_for(self._process.start(session, self._writing_end), _START_SECONDS)
        except asyncio.TimeoutError:
            self.kill()
            return f"it did not answer within {_START_SECONDS:g} s. {self.output.take()}"
        except (ImportError, OSError) as error:
            return str(error)
        printed = self.output.take()
        return printed if self._process.exit.done() else None

    async def _ends_within(self, cell: asyncio.Future[bool], seconds: float, clock: Clock) -> bool:
        either: list[asyncio.Future[Any]] = [cell, self._process.exit]
        late = asyncio.get_running_loop().create_future()
        with clock.alarm(seconds, lambda: late.set_result(None)):
            await asyncio.wait([*either, late], return_when=asyncio.FIRST_COMPLETED)
        return any(each.done() for each in either)

    async def _stop(self, cell: asyncio.Future[bool]) -> bool:
        """End the cell if it still runs. False if that took killing the kernel."""
        for _ in range(2):  # The kernel ignores an interrupt that comes just before the cell begins.
            if not (cell.done() or self._process.exit.done()):
                self._process.interrupt()
                await self._ends_within(cell, _INTERRUPT_SECONDS, Clock())
        obeyed = cell.done() or self._process.exit.done()
        cell.cancel()
        if not obeyed:
            self.kill()
            await asyncio.shield(self._process.exit)
        return obeyed


def _cause(returncode: int) -> str:
    if returncode == -signal.SIGKILL:
        return "was killed, most likely for running out of memory"
    return f"exited with status {returncode}" if returncode >= 0 else f"crashed ({signal.strsignal(-returncode)})"
