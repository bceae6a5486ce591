"""Runs one program to its end, beside the shell and the kernel, so that it never has to wait for them."""

from __future__ import annotations

import asyncio
import os
import tempfile
from collections.abc import Callable

from codeact_worker.output.collector import Output
from codeact_worker.processes.table import kill_session, shell_status
from codeact_worker.protocol.clock import Clock
from codeact_worker.protocol.result import Refusal, Result
from codeact_worker.session import Session


async def run_program(
    session: Session,
    argv: list[str],
    stdin: str,
    timeout: float,
    max_chars: int | None,
    show: Callable[[str], object] = lambda _: None,
    may_leave_jobs: bool = True,
) -> Result:
    """Run the program. `show` gets its last lines while it runs."""
    reading_end, writing_end = os.pipe()
    os.set_blocking(reading_end, False)
    output = Output(reading_end, session.archive, max_chars or session.max_chars)
    try:
        process = await _start(argv, stdin, writing_end, session)
        exited = asyncio.ensure_future(process.wait())
        try:
            with output.shown_to(show):
                await Clock().wait([exited], timeout)
        finally:
            if not (exited.done() and may_leave_jobs):
                kill_session(process.pid)
        if not exited.done():
            return Result(
                output=output.take(), notes=[f"Killed after {timeout:g} s"], is_error=True, state="interrupted"
            )
        return {"output": output.take(), "exit_code": shell_status(exited.result())}
    finally:
        output.close()
        os.close(writing_end)


async def _start(argv: list[str], stdin: str, output: int, session: Session) -> asyncio.subprocess.Process:
    try:
        with tempfile.TemporaryFile() as file:
            file.write(stdin.encode(errors="replace"))
            file.seek(0)
            return await asyncio.create_subprocess_exec(
                *argv,
                stdin=file,
                stdout=output,
                stderr=output,
                cwd=session.usable_directory(),
                env=session.variables("process"),
                start_new_session=True,
            )
    except OSError as error:
        raise Refusal(f"Could not run {argv[0]}: {error.strerror}.") from None
