"""Starts the browser's process on first use, and replaces it if it dies or hangs."""

from __future__ import annotations

import asyncio
import subprocess
import sys
from pathlib import Path

from codeact_worker.processes.table import kill_tree
from codeact_worker.protocol.channel import Channel, ChannelClosed, connect_pipes
from codeact_worker.protocol.result import Result
from codeact_worker.session import Session


class Browser:
    """The worker's handle on the process that drives Chromium."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._log = session.scratch / "browser.log"
        self._process: subprocess.Popen[bytes] | None = None

    async def execute(self, action: str, text: str, timeout: float, patience: float) -> Result:
        """Run an action. `timeout` limits each step, and after `patience` seconds the process counts as hung."""
        if self._process is None:
            await self._start()
        params = {"text": text, "timeout": timeout, "directory": self._session.usable_directory()}
        try:
            result: Result = await asyncio.wait_for(self._channel.call(action, params), patience)
        except (ChannelClosed, asyncio.TimeoutError):
            self.kill()
            note = "The browser crashed or hung. The next call starts a new one, without the open tabs"
            return {"output": self._log.read_text(errors="replace")[-1000:], "notes": [note], "is_error": True}
        result["output"] = self._session.archive.truncate(result["output"], self._session.max_chars)
        return result

    def kill(self) -> None:
        if self._process is not None:
            kill_tree(self._process.pid)
            self._process.wait()
            self._channel.close("it was killed")
            self._process = None

    async def _start(self) -> None:
        session = self._session
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", Path(__file__).parent, session.scratch, *session.config.package_folders],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd="/",
                start_new_session=True,
            )
        self._channel = Channel({})
        await connect_pipes(self._channel, self._process.stdout, self._process.stdin)
