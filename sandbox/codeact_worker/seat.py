"""One agent's tools. A sub-agent has a seat of its own in the same sandbox, so it sees what was installed."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from typing import Any

from codeact_worker.browser.tool import Browser
from codeact_worker.channel import Channel, Handler
from codeact_worker.editor.tool import Editor
from codeact_worker.kernel.tool import Kernel
from codeact_worker.program import run_program
from codeact_worker.session import Session, Surroundings
from codeact_worker.shell.tool import Shell


class Seat:
    def __init__(self, name: str, surroundings: Surroundings, host: Channel) -> None:
        session = Session(surroundings, name)
        self._name = name
        self._host = host
        self._shell, self.kernel, self._browser = Shell(session), Kernel(session), Browser(session)
        editor = Editor(session)
        self.handlers: dict[str, Handler] = {
            "bash": functools.partial(self._watched, self._shell),
            "cell": functools.partial(self._watched, self.kernel),
            "browser": self._browser.execute,
            "editor": editor.execute,
            "read_file": editor.read,
            "process": functools.partial(run_program, session),
        }
        for_code: dict[str, Handler] = {"editor": editor.execute, "tool": self._call_host_tool}
        listening = asyncio.get_running_loop().create_unix_server(
            lambda: Channel(for_code), session.bridge, backlog=1024
        )
        self.bridge = asyncio.ensure_future(listening)

    def close(self) -> None:
        self._shell.close()
        self.kernel.close()
        self._browser.kill()
        self.bridge.add_done_callback(lambda bridge: bridge.result().close())

    async def _watched(self, tool: Shell | Kernel, **params: Any) -> Any:
        with tool.output.shown_to(lambda text: self._host.tell("output", {"text": text})):
            return await tool.execute(**params)

    async def _call_host_tool(self, caller: str, name: str, arguments: str) -> Any:
        with self.kernel.clock.paused() if caller == "cell" else contextlib.nullcontext():
            return await self._host.call(
                "tool", {"seat": self._name, "caller": caller, "name": name, "arguments": arguments}
            )
