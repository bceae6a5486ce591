"""One attempt at one task: its sandboxes, and the agent's work in one of them."""

import asyncio
import base64
import contextlib
import shlex
import tempfile
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from codeact import Agent, CodeactError, Observation, Reply, Result, Sandbox, SandboxError, ToolResult
from codeact.config.keys import ALIASES, KEYS
from codeact.config.schema import SECTIONS, Settings
from codeact.errors import ConfigError
from codeact.prompts import render
from codeact.tool_names import FINISH

from .images import Images

Mode = Literal["agent", "oracle", "noop"]
SOLUTION_FAILED = "solution failed"
"""This is a result's `stop` if the reference solution ended badly, whatever the tests then said."""

_TIME_LIMIT_SECONDS = 1800
_MAX_FILE_BYTES = 25_000_000
_MAX_OUTPUT_CHARS = 40_000_000
_MAX_NUDGES = 3
# Nothing of the user's machine may shape a score, or be changed by a task.
_FIXED_SETTINGS = {
    "core.checkpoints": False,
    "agent.use_microagents": False,
    "agent.attempts": 1,  # Each attempt is a trial of its own, so that all of them are graded.
    "sandbox.keep_variables": False,
    "security.confirmation_mode": False,
    "sandbox.publish": (),
    "sandbox.persist": False,
    "sandbox.add_dirs": (),
}
_DEFAULT_SETTINGS = {"agent.codeact_enable_browsing": False, "sandbox.network": "none"}


@dataclass
class Verdict:
    """How a task was graded, with the answer that was graded and the log of doing so."""

    is_resolved: bool
    reason: str
    answer: str = ""
    log: str = ""
    reward: float | None = None
    """A number, from a benchmark that gives partial credit."""


class Box:
    """A fresh sandbox, as a benchmark uses it."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox

    async def run(self, script: str, seconds: float = 600, stdin: str = "") -> ToolResult:
        """Run a script. Running out of time gives `is_error`, but a lost sandbox raises, as that is no verdict."""
        result = await self.sandbox.aexec(script, stdin=stdin, timeout=seconds, max_chars=_MAX_OUTPUT_CHARS)
        if result.state == "lost" or result.sandbox_was_replaced:
            raise SandboxError(result.text)
        return result

    async def must(self, script: str, stdin: str = "") -> str:
        """Run a script and return its output. Raise `SandboxError` if it fails."""
        result = await self.run(script, stdin=stdin)
        if result.exit_code != 0:
            raise SandboxError(f"`{script[:200]}` failed: {result.text[-1000:]}")
        return result.output

    async def read(self, path: str) -> bytes:
        """Return the file's bytes, or none if it is missing. Raise `SandboxError` if it is too large to read whole."""
        data = await self._read_with(f"head -c {_MAX_FILE_BYTES + 1}", path)
        if len(data) > _MAX_FILE_BYTES:
            raise SandboxError(f"{path} is over the limit of {_MAX_FILE_BYTES:,} bytes, so it cannot be graded.")
        return data

    async def read_log(self, path: str) -> str:
        """Return the text of a file, or only its end if it is very large."""
        return (await self._read_with(f"tail -c {_MAX_FILE_BYTES}", path)).decode(errors="replace")

    async def write(self, path: str, data: bytes) -> None:
        """Create or replace a file."""
        await self.must(f"base64 -d > {shlex.quote(path)}", base64.b64encode(data).decode())

    async def _read_with(self, command: str, path: str) -> bytes:
        quoted = shlex.quote(path)
        return base64.b64decode(await self.must(f"set -o pipefail; [ ! -f {quoted} ] || {command} < {quoted} | base64"))


@dataclass
class Trial:
    """One attempt at one task. It makes the sandboxes, and keeps what the agent did in one of them."""

    settings: Settings
    mode: Mode
    time_limit: float | None
    folder: Path
    images: Images
    agent: Agent[str] | None = None
    stop: str = ""
    """Why the agent stopped."""
    steps: int = 0
    said: list[str] = field(default_factory=list)
    """The agent's answer at the end of each of its turns."""
    logs: dict[str, str] = field(default_factory=dict)
    """Files to keep by their suffix, even if the attempt ends in an error."""
    has_worked: bool = False

    @contextlib.asynccontextmanager
    async def sandbox(
        self, fixed: Mapping[str, Any] = {}, defaults: Mapping[str, Any] = {}, tools: Any = (), for_agent: bool = False
    ) -> AsyncIterator[Box]:
        """Start a fresh sandbox. `fixed` settings override the user's, and `defaults` do not."""
        workspace = Path(tempfile.mkdtemp(dir=self.folder))
        settings = trial_settings(self.settings, {**fixed, "core.workspace_base": workspace}, defaults)
        async with contextlib.AsyncExitStack() as stack:
            if for_agent and self.mode == "agent":
                if self.agent is not None:  # The first one's cost and conversation would go unreported.
                    raise ConfigError("The benchmark started a second sandbox with for_agent=True. Use one per task.")
                self.agent = await stack.enter_async_context(
                    Agent(settings=settings, tools=tools, log_folder=self.folder)
                )
                await self.agent.astart()  # Building an image must not count against the time limit.
                yield Box(self.agent.sandbox)
            else:
                yield Box(await stack.enter_async_context(Sandbox(settings=settings, tools=tools)))

    async def work(self, task: str, usual_time_limit: float | None = None, *, nudge: bool = True) -> None:
        """Have the agent do the task. At a limit, what has been done so far is graded.

        Without `nudge`, its first reply with no action is its answer, as it is in `codeact run`.
        """
        if self.mode != "agent":
            return
        if self.agent is None:
            raise ConfigError(
                "The benchmark called trial.work() outside trial.sandbox(for_agent=True). Move it inside."
            )
        self.has_worked = True
        try:
            async with asyncio.timeout(self.seconds_allowed(usual_time_limit)):
                await self._work(self.agent, task, _MAX_NUDGES if nudge else 0)
        except TimeoutError:
            self.stop = "time limit"

    def seconds_allowed(self, usual_time_limit: float | None) -> float:
        """Return how long the work may take: the user's limit, or else the task's, or else ours."""
        return self.time_limit or usual_time_limit or _TIME_LIMIT_SECONDS

    async def _work(self, agent: Agent[str], message: str, max_nudges: int) -> None:
        """Run the agent, and nudge it after a reply with no action. If the next has none either, it has finished."""
        budget = agent.settings.core.max_iterations
        for nudges in range(max_nudges + 1):
            result, has_called_finish = await self._take_turn(agent, message, budget - self.steps)
            if result.status == "error" and result.error_kind != "context_overflow":
                raise CodeactError(result.error)
            self.stop = "context overflow" if result.status == "error" else result.status
            if result.answer:
                self.said.append(result.answer)
            has_finished = has_called_finish or (nudges > 0 and result.steps == 1)
            if result.status != "finished" or has_finished or self.steps >= budget:
                return
            message = render("nudge")

    async def _take_turn(self, agent: Agent[str], message: str, max_steps: int) -> tuple[Result[str], bool]:
        """Return the result, and whether the model called `finish`. Steps are counted even if time runs out."""
        has_called_finish = False
        async with contextlib.aclosing(agent.stream(message, max_steps=max_steps)) as events:
            while True:
                event = await anext(events)
                if isinstance(event, Result):
                    break
                if isinstance(event, Reply):
                    self.steps += 1
                    has_called_finish = False
                elif isinstance(event, Observation) and event.name == FINISH and not event.is_error:
                    has_called_finish = True
        return event, has_called_finish


def trial_settings(settings: Settings, fixed: Mapping[str, Any] = {}, defaults: Mapping[str, Any] = {}) -> Settings:
    """Return the settings of a trial's sandbox. `fixed` ones override the user's, and `defaults` do not."""
    changes = {
        key: value
        for key, value in (_DEFAULT_SETTINGS | _checked(defaults)).items()
        if key.partition(".")[2] not in getattr(settings, key.partition(".")[0]).model_fields_set
    }
    for key, value in (changes | _FIXED_SETTINGS | _checked(fixed)).items():
        name, _, field_name = key.partition(".")
        settings = settings.model_copy(update={name: getattr(settings, name).model_copy(update={field_name: value})})
    return settings


def _checked(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return a benchmark's settings by their full names, with their values parsed."""
    checked = {}
    for given, value in values.items():
        key = ALIASES.get(given, given)
        if key not in KEYS:
            raise ConfigError(f"The benchmark sets {given}, which is no setting. docs/settings.md lists them.")
        name, _, field_name = key.partition(".")
        try:
            # An image may work in a folder that no workspace can be mounted on, such as the root.
            is_workdir = key == "core.workspace_mount_path_in_sandbox"
            checked[key] = value if is_workdir else getattr(SECTIONS[name](**{field_name: value}), field_name)
        except ValidationError as error:
            raise ConfigError(f"The benchmark gives {given} a bad value: {error.errors()[0]['msg']}.") from None
    return checked
