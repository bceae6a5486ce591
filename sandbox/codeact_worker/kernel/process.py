"""One kernel process, and the Jupyter client that talks to it."""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import os
import signal
from pathlib import Path
from typing import Any

from codeact_worker.processes.table import kill_session, signal_group
from codeact_worker.protocol.result import Image
from codeact_worker.session import Session

_SUBSCRIBE_SECONDS = 0.05
# Without the second, the debugger that ipykernel imports prints a warning that passes for the first cell's output.
_DEFAULT_VARIABLES = {"PYTHONIOENCODING": "utf-8:replace", "PYDEVD_DISABLE_FILE_VALIDATION": "1"}


class KernelProcess:
    """One run of the Jupyter kernel, from its start to its exit."""

    _process: asyncio.subprocess.Process
    _client: Any
    exit: asyncio.Future[int]

    def __init__(self) -> None:
        self.variables: dict[str, int] = {}
        """The version of each of the host's variables that it has been given."""

    async def start(self, session: Session, output: int) -> None:
        """Start the kernel, and return when it answers or has exited. `output` takes its stdout and stderr."""
        python = session.config.python
        package_folders = session.config.package_folders
        scratch = session.scratch
        # Import in a thread, since it is slow and the shell must not wait for it.
        jupyter = await asyncio.to_thread(importlib.import_module, "jupyter_client")
        connection_file, connection = jupyter.write_connection_file(
            str(scratch / "kernel.json"), ip=str(scratch / "kernel"), transport="ipc", key=os.urandom(16).hex().encode()
        )
        ready_reader, ready_writer = os.pipe()
        try:
            self._process = await asyncio.create_subprocess_exec(
                *(python, "-u", str(Path(__file__).parent), connection_file, str(ready_writer), *package_folders),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=session.usable_directory(),
                env=_DEFAULT_VARIABLES | session.variables("cell"),
                pass_fds=[ready_writer],
                start_new_session=True,
            )
        finally:
            os.close(ready_writer)
        self._client = jupyter.AsyncKernelClient()
        self._client.load_connection_info(connection)
        self.exit = asyncio.ensure_future(self._process.wait())
        with contextlib.suppress(OSError):  # When memory runs out, the kernel should be killed, not the worker.
            Path(f"/proc/{self._process.pid}/oom_score_adj").write_text("1000")
        await _wait_until_closed(ready_reader)
        await self._subscribe()

    async def run(self, code: str, metadata: dict[str, str], images: list[Image], is_ours: bool) -> bool:
        """Run a cell, add its images to `images`, and tell whether it raised. A cell of ours takes no number."""
        content = {
            "code": code,
            "silent": False,
            "store_history": not is_ours,
            "allow_stdin": False,
            "stop_on_error": False,
        }
        request = self._client.session.msg("execute_request", content, metadata=metadata)
        self._client.shell_channel.send(request)
        has_raised = False
        while True:
            message = await self._client.get_iopub_msg()
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if message["content"].get("execution_state") == "idle":
                await self._discard_replies()
                return has_raised
            if message["msg_type"] == "error":
                has_raised = True
            if message["msg_type"] == "display_data":
                images += [Image(media_type=kind, base64=data) for kind, data in message["content"]["data"].items()]

    def interrupt(self) -> None:
        signal_group(self._process.pid, signal.SIGINT)

    def disconnect(self) -> None:
        if hasattr(self, "_client"):
            self._client.context.destroy(linger=0)

    def kill(self) -> None:
        if hasattr(self, "_process"):
            kill_session(self._process.pid)

    async def _subscribe(self) -> None:
        """Send requests until a broadcast arrives, since broadcasts are lost until our subscription takes effect."""
        while not self.exit.done():
            self._client.kernel_info()
            if await self._client.iopub_channel.socket.poll(_SUBSCRIBE_SECONDS * 1000):
                return

    async def _discard_replies(self) -> None:
        socket = self._client.shell_channel.socket
        while await socket.poll(0):
            await socket.recv_multipart()


async def _wait_until_closed(descriptor: int) -> None:
    loop = asyncio.get_running_loop()
    event = asyncio.Event()
    loop.add_reader(descriptor, event.set)
    try:
        await event.wait()
    finally:
        loop.remove_reader(descriptor)
        os.close(descriptor)
