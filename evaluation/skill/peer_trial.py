"""A trial in which a peer does the work, inside the same sandbox that we get.

So both have the same files, programs and checks, and nothing that the model writes runs on the host.
The sandbox reaches only a relay to the model, which counts every agent's tokens as the server reports them.
"""

import contextlib
import json
import os
import shlex
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import httpx

from codeact import SandboxError
from codeact.events import Usage

from ..everyday import tools as tools_module
from ..records import Task
from ..speed.environments import python_of
from ..speed.server import Json, ModelServer, Raw
from ..trial import Box, Trial

PEERS = {
    "smolagents": "smolagents",
    "smolagents-unrestricted": "smolagents",
    "mini-swe-agent": "mini-swe-agent",
    "mini-swe-agent-text": "mini-swe-agent",
}
"""The environment of each peer. `program.py` says how each is set up."""

_JOB_FOLDER = "/tmp/peer"


@dataclass(kw_only=True)
class PeerTrial(Trial):
    """One attempt of a peer at one task."""

    peer: str
    task: Task
    max_steps: int
    usage: Usage = field(default_factory=Usage)
    _box: Box = field(init=False)
    _relay: ModelServer = field(init=False)

    @contextlib.asynccontextmanager
    async def sandbox(
        self, fixed: Mapping[str, Any] = {}, defaults: Mapping[str, Any] = {}, tools: Any = (), for_agent: bool = False
    ) -> AsyncIterator[Box]:
        """Start a sandbox that has the peer, and a way to the model."""
        python = Path(python_of(PEERS[self.peer]))
        with ModelServer() as self._relay:
            self._relay.always(self._forward)
            access = {
                "sandbox.add_dirs": [f"{each.parent.parent}:ro" for each in (python, python.resolve())],
                "sandbox.allow_hosts": [f"localhost:{self._relay.server_port}"],
            }
            async with super().sandbox(access) as self._box:
                yield self._box

    async def work(self, task: str, usual_time_limit: float | None = None, *, nudge: bool = True) -> None:
        """Have the peer do the task. If it crashes, that is no verdict on its skill, so this raises."""
        await self._box.must(f"mkdir {_JOB_FOLDER}")
        for path in (Path(tools_module.__file__), Path(__file__).with_name("program.py")):
            await self._box.write(f"{_JOB_FOLDER}/{path.name}", path.read_bytes())
        job = {
            "peer": self.peer,
            "request": task,
            "is_question": "answer" in self.task,
            "tools": self.task.get("tools", []),
            "max_steps": self.max_steps,
            "model": os.environ["LLM_MODEL"].removeprefix("openai/"),
            "url": self._relay.url,
        }
        command = shlex.join([python_of(PEERS[self.peer]), f"{_JOB_FOLDER}/program.py", json.dumps(job)])
        result = await self._box.run(command, self.seconds_allowed(usual_time_limit))
        if result.exit_code != 0:
            raise SandboxError(f"{self.peer} did not run to its end: {result.text[-3000:]}")
        outcome = json.loads(await self._box.read(f"{_JOB_FOLDER}/outcome.json"))
        self.said = [outcome["answer"]]
        self.stop = outcome["stop"]
        self.logs[".log"] = result.output

    def _forward(self, request: Json) -> Raw:
        url = f"{os.environ['LLM_BASE_URL'].rstrip('/')}/chat/completions"
        headers = {"Authorization": f"Bearer {os.environ.get('LLM_API_KEY', 'none')}"}
        response = httpx.post(url, json=request, headers=headers, timeout=None)
        if response.is_success:
            reply = response.json()
            counts = reply["usage"]
            self.usage += Usage(input_tokens=counts["prompt_tokens"], output_tokens=counts["completion_tokens"])
            self.steps += 1
            self.logs[".json"] = json.dumps([*request["messages"], reply["choices"][0]["message"]], indent=1)
        return Raw(response.text, response.status_code, {"Content-Type": "application/json"})
