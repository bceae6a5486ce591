"""The contract of `execute_ipython_cell`: deadlines, interrupts and restarts."""

from __future__ import annotations

import asyncio
import json
import os
import signal
from pathlib import Path
from typing import Any

from codeact_worker.kernel.process import KernelProcess
from codeact_worker.output.collector import Output
from codeact_worker.protocol.clock import Clock
from codeact_worker.protocol.result import MAX_IMAGE_BYTES, Image, Refusal, Result
from codeact_worker.session import Session

_START_SECONDS = 60.0
_INTERRUPT_SECONDS = 1.5
_FETCH_SECONDS = 600.0
_FETCH = "__import__('sys').modules['codeact_worker.kernel.variables'].fetch({names!r}, globals())"
_KEEP = "__import__('sys').modules['codeact_worker.kernel.keeping'].serve({action!r}, {folder!r})"
_KEEP_SPARE_SECONDS = 10.0
_MAX_IMAGES = 8
_LOST = "Its variables and imports are gone; the next cell runs in a new kernel"


class Kernel:
    """Runs one cell at a time, and replaces a kernel that has died or hangs."""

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

    async def execute(self, code: str, timeout: float, variables: dict[str, int]) -> Result:
        """Run a cell. If this is cancelled, it stops the cell and returns what the cell had printed.

        `variables` has the versions of the host's variables, which a new kernel fetches first.
        """
        async with self._lock:
            notes = await self._ensure_running()
            if lacking := self._lacking(variables):
                fetched = await self._fetch(lacking)
                if fetched.get("state") == "interrupted":
                    return fetched
                if fetched["is_error"]:
                    notes.append(fetched["output"].strip())
                    await self._ensure_running()
                else:
                    notes.append(f"These variables were set again from the user's own objects: {', '.join(lacking)}")
            return await self._run(code, timeout, notes, is_ours=False)

    async def set_variables(self, variables: dict[str, int]) -> Result:
        """Have the kernel fetch these variables of the host's. The output says what each one is."""
        async with self._lock:
            await self._ensure_running()
            return await self._fetch(variables)

    async def save_variables(self, transfer: str, **request: Any) -> Any:
        """Have the kernel save its variables for the host to fetch."""
        async with self._lock:
            if await self._ensure_running():
                raise Refusal("the kernel had stopped")
            return await self._keep("save", transfer, request)

    async def restore_variables(self, transfer: str, given: dict[str, int], **request: Any) -> Any:
        """Have the kernel load what the host has sent. That is newer than the host's own variables in `given`."""
        async with self._lock:
            await self._ensure_running()
            answer = await self._keep("restore", transfer, request)
            self._process.variables.update({name: each for name, each in given.items() if name not in answer["failed"]})
            return answer

    async def _keep(self, action: str, transfer: str, request: dict[str, Any]) -> Any:
        folder = self._session.config.transfers.folder(transfer)
        (folder / "request.json").write_text(json.dumps({**request, "workspace": self._session.workspace}))
        earlier_output = self.output.take()  # A thread may have printed it, for the next cell to show.
        code = _KEEP.format(action=action, folder=str(folder))
        result = await self._run(code, request["seconds"] + _KEEP_SPARE_SECONDS, [], is_ours=True)
        self.output.append(earlier_output.encode(errors="replace"))
        if not (folder / "answer.json").exists():
            raise Refusal(" ".join(result["notes"]) or result["output"].strip().rpartition("\n")[2])
        answer = json.loads((folder / "answer.json").read_bytes())
        if "error" in answer:
            raise Refusal(answer["error"])
        return answer

    def _lacking(self, variables: dict[str, int]) -> dict[str, int]:
        return {name: version for name, version in variables.items() if self._process.variables.get(name) != version}

    async def _fetch(self, variables: dict[str, int]) -> Result:
        process = self._process
        result = await self._run(_FETCH.format(names=list(variables)), _FETCH_SECONDS, [], is_ours=True)
        if not result["is_error"]:
            process.variables.update(variables)
        return result

    async def _run(self, code: str, timeout: float, notes: list[str], is_ours: bool) -> Result:
        images: list[Image] = []
        metadata = {"directory": self._session.location.directory, "virtualenv": self._virtualenv()}
        cell = asyncio.ensure_future(self._process.run(code, metadata, images, is_ours))
        has_timed_out = False
        was_cancelled = False
        try:
            has_timed_out = not await self.clock.wait([cell, self._process.exit], timeout)
        except asyncio.CancelledError:
            was_cancelled = True
        has_stopped = await self._stop(cell)
        output = self.output.take()
        notes += self.output.notes
        if not has_stopped:
            timed_out = f"timed out after {timeout:g} s and " if has_timed_out else ""
            notes.append(f"The cell {timed_out}ignored the interrupt. The kernel was killed. {_LOST}")
        elif self._process.exit.done():
            notes.append(f"The kernel {_describe_exit(self._process.exit.result())}. {_LOST}")
        elif has_timed_out:
            notes.append(f"The cell timed out after {timeout:g} s and was interrupted. Variables are kept")
        is_error = has_timed_out or self._process.exit.done() or cell.result()
        small_images = [image for image in images if len(image["base64"]) * 3 // 4 <= MAX_IMAGE_BYTES]
        kept_images = small_images[:_MAX_IMAGES]
        if len(kept_images) < len(images):
            notes.append(
                f"Some images were left out. A cell can show at most {_MAX_IMAGES} images, "
                f"of up to {MAX_IMAGE_BYTES:,} bytes each"
            )
        result = Result(output=output, notes=notes, is_error=is_error, images=kept_images)
        if has_timed_out or was_cancelled:
            result["state"] = "interrupted"
        elif self._process.exit.done():
            result["state"] = "lost"
        if self._process.exit.done():
            self._starting = None
            self.warm_up()
        return result

    def _virtualenv(self) -> str:
        """Return the environment that the shell has activated, or else the nearest `.venv` in the workspace."""
        location = self._session.location
        if location.virtualenv:
            return location.virtualenv
        directory = Path(location.directory)
        workspace = Path(self._session.workspace)
        folders = [folder for folder in (directory, *directory.parents) if folder.is_relative_to(workspace)]
        candidates = (os.path.join(folder, ".venv") for folder in folders or [workspace])
        return next((each for each in candidates if os.path.exists(os.path.join(each, "pyvenv.cfg"))), "")

    async def _ensure_running(self) -> list[str]:
        failure = await asyncio.shield(self.warm_up())
        if failure is None and not self._process.exit.done():
            return []
        self._starting = None
        if failure is not None:
            raise Refusal(
                f"The Python kernel could not start: {failure}\nThe shell and the editor still work. "
                f"Run Python through the shell, or repair {self._session.config.python} and try again."
            )
        cause = _describe_exit(self._process.exit.result())
        await self._ensure_running()
        return [f"The kernel {cause} before this cell, which ran in a new one. Earlier variables are gone"]

    async def _start(self) -> str | None:
        """Start a new kernel. Return None if that works, and otherwise the reason."""
        self._process.disconnect()
        self._process = KernelProcess()
        try:
            self._session.config.install_tools_module()
            starting = asyncio.ensure_future(self._process.start(self._session, self._writing_end))
            if not await Clock().wait([starting], _START_SECONDS):
                starting.cancel()
                self.kill()
                return f"it did not answer within {_START_SECONDS:g} s. {self.output.take()}"
            starting.result()
        except (ImportError, OSError) as error:
            return str(error)
        printed = self.output.take()
        return printed if self._process.exit.done() else None

    async def _stop(self, cell: asyncio.Future[bool]) -> bool:
        """End the cell if it still runs. Return False if the kernel had to be killed for that."""
        for _ in range(2):  # The kernel ignores an interrupt that comes just before the cell begins.
            if not (cell.done() or self._process.exit.done()):
                self._process.interrupt()
                await Clock().wait([cell, self._process.exit], _INTERRUPT_SECONDS)
        has_stopped = cell.done() or self._process.exit.done()
        cell.cancel()
        if not has_stopped:
            self.kill()
            await asyncio.shield(self._process.exit)
        return has_stopped


def _describe_exit(returncode: int) -> str:
    if returncode == -signal.SIGKILL:
        return "was killed, most likely for running out of memory"
    return f"exited with status {returncode}" if returncode >= 0 else f"crashed ({signal.strsignal(-returncode)})"
