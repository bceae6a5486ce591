"""One agent's tools. A sub-agent has a session of its own in the same sandbox, so it sees what was installed."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from typing import Any

from codeact_worker.attachments import save_attachment
from codeact_worker.browser.tool import Browser
from codeact_worker.editor.history import History
from codeact_worker.editor.tool import Editor
from codeact_worker.kernel.tool import Kernel
from codeact_worker.patch.tool import Patcher
from codeact_worker.processes.check import run_check
from codeact_worker.processes.program import run_program
from codeact_worker.protocol.channel import Channel, Handler
from codeact_worker.protocol.result import Result
from codeact_worker.session import Session, WorkerConfig
from codeact_worker.shell.tool import Shell


class SessionTools:
    """Routes the host's actions to one agent's shell, kernel, editor and browser."""

    def __init__(self, name: str, config: WorkerConfig, host: Channel) -> None:
        session = Session(config, name)
        self._name = name
        self._host = host
        self._shell = Shell(session)
        self.kernel = Kernel(session)
        self._browser = Browser(session)
        self._latest_calls: dict[Shell | Kernel, tuple[int, asyncio.Future[Result]]] = {}
        history = History()
        editor = Editor(session, history)
        patcher = Patcher(session, history)
        self.handlers: dict[str, Handler] = {
            "bash": functools.partial(self._execute_streaming, self._shell),
            "cell": functools.partial(self._execute_streaming, self.kernel),
            "partial_result": self._partial_result,
            "browser": self._browser.execute,
            "editor": editor.execute,
            "patch": patcher.execute,
            "read_file": editor.read,
            "locate": editor.locate,
            "variables": self.kernel.set_variables,
            "save_variables": self.kernel.save_variables,
            "restore_variables": self.kernel.restore_variables,
            "attach": functools.partial(save_attachment, session),
            "process": functools.partial(run_program, session),
            "check": functools.partial(run_check, session, self._show_output),
        }
        bridge_handlers: dict[str, Handler] = {
            "editor": editor.execute,
            "patch": patcher.execute,
            "tool": self._call_host_tool,
            "variable": lambda name: host.call("variable", {"session_id": self._name, "name": name}),
        }
        listening = asyncio.get_running_loop().create_unix_server(
            lambda: Channel(bridge_handlers), session.bridge, backlog=1024
        )
        self.bridge = asyncio.ensure_future(listening)

    def close(self) -> None:
        self._shell.close()
        self.kernel.close()
        self._browser.kill()
        self.bridge.add_done_callback(lambda bridge: bridge.result().close())

    async def _execute_streaming(self, tool: Shell | Kernel, call_id: int, **params: Any) -> Result:
        call = asyncio.ensure_future(tool.execute(**params))
        self._latest_calls[tool] = (call_id, call)
        with tool.output.shown_to(self._show_output):
            return await call

    def _show_output(self, text: str) -> None:
        self._host.tell("output", {"text": text})

    async def _partial_result(self, call_id: int) -> Result:
        """Return what a command or cell that the host has cancelled had printed, once it has stopped."""
        call = dict(self._latest_calls.values()).get(call_id)
        if call is None:
            return {"output": ""}
        await asyncio.wait([call])
        if call.cancelled() or call.exception():
            return {"output": ""}
        return call.result()

    async def _call_host_tool(self, caller: str, **request: Any) -> Any:
        # While the host runs the tool, a cell's deadline stands still and a command does not count as idle.
        contexts = {"cell": self.kernel.clock.paused, "bash": self._shell.busy}
        while_waiting = contexts.get(caller, contextlib.nullcontext)
        with while_waiting():
            return await self._host.call("tool", {**request, "session_id": self._name, "caller": caller})
