"""Serves the host on stdin and stdout, and exits when the host closes them or dies."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path
from typing import Any

from codeact_worker import account, environment
from codeact_worker.bridge import SOCKET_VARIABLE
from codeact_worker.channel import Channel, Handler, connect_pipes
from codeact_worker.editor.tool import Editor
from codeact_worker.kernel.tool import Kernel
from codeact_worker.program import run_program
from codeact_worker.session import Session
from codeact_worker.shell.tool import Shell


class Worker:
    def __init__(self, libraries: list[str]) -> None:
        self._libraries = libraries
        self._handlers: dict[str, Handler] = {"start": self._start}
        self.host = Channel(self._handlers)
        self.cleanup = contextlib.ExitStack()

    async def _start(
        self,
        workspace: str,
        user: dict[str, int] | None,
        scratch_folder: str | None,
        layer_python: bool,
        env: dict[str, str],
        max_chars: int,
        tools_module: str,
        warm_kernel: bool,
    ) -> dict[str, bool]:
        """`user` is None without isolation, where the account and its home are the user's own."""
        scratch = Path(scratch_folder or tempfile.mkdtemp(prefix=".codeact-", dir="/tmp"))
        scratch.mkdir(parents=True, exist_ok=True)
        self.cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        if user is not None:
            account.become(**user, workspace=workspace, scratch=scratch)
            environment.furnish_home()
        environment.set_variables({**env, SOCKET_VARIABLE: str(scratch / "bridge")})
        python = environment.layer_python(scratch / "python", self._libraries) if layer_python else sys.executable

        session = Session(workspace, scratch, max_chars, tools_module)
        session.install_tools_module()
        environment.put_on_python_path(session.modules, python, has_own_home=user is not None)
        shell, kernel, editor = Shell(session), Kernel(session, python, self._libraries), Editor(session)
        self._cell_clock = kernel.clock
        self.cleanup.callback(shell.kill)
        self.cleanup.callback(kernel.kill)
        self._handlers.update(bash=shell.execute, cell=kernel.execute, editor=editor.execute, read_file=editor.read)
        self._handlers["process"] = functools.partial(run_program, session)

        for_code: dict[str, Handler] = {"editor": editor.execute, "tool": self._call_host_tool}
        loop = asyncio.get_running_loop()
        self._bridge = await loop.create_unix_server(lambda: Channel(for_code), scratch / "bridge", backlog=1024)
        if warm_kernel:
            kernel.warm_up()
        return {"is_offline": environment.is_offline()}

    async def _call_host_tool(self, **params: Any) -> Any:
        with self._cell_clock.paused() if params.get("caller") == "cell" else contextlib.nullcontext():
            return await self.host.call("tool", params)


async def _serve_host(libraries: list[str]) -> None:
    # The channel moves off descriptors 0 and 1, where a stray print would corrupt it.
    incoming, outgoing = open(os.dup(0), "rb", 0), open(os.dup(1), "wb", 0)  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    worker = Worker(libraries)
    with worker.cleanup:
        await connect_pipes(worker.host, incoming, outgoing)
        await worker.host.closed.wait()
    os._exit(0)  # An orderly exit would wait for threads, and one may be stuck.


def main(libraries: list[str]) -> None:
    # A handler, unlike "ignore", is not passed on: commands get the default, whatever we inherited,
    # and we survive the `pkill python` that was meant for a server.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, lambda *_: None)
    asyncio.run(_serve_host(libraries))
