"""The user's check, which decides whether a turn is finished: a command in the sandbox, or a function on the host."""

import asyncio
import contextlib
import dataclasses
import inspect
import re
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from codeact.agent.conversation import Conversation
from codeact.builtin.toolbox import Toolbox
from codeact.errors import ConfigError, SandboxError, Stopped
from codeact.events import Check, Feedback, Notice, Progress, ToolResult
from codeact.portal import call_users_code
from codeact.prompts import render
from codeact.text import well_formed

CheckFunction = Callable[[Any, Any], bool | str | Awaitable[bool | str]]
"""From the agent and its answer, to True or what is wrong."""

_MAX_COMMAND_BYTES = 50_000
_OUTPUT_CHARS = 4000
_PROBE_SECONDS = 30
_SHELL_NAME = "codeact-check"
_SHELLS_OWN_ERROR = re.compile(rf"^{_SHELL_NAME}: (?:line \d+: )?(.*)", re.MULTILINE)
_NOT_EXECUTABLE = 126
_NOT_FOUND = 127
_FIRST_PROGRAM = re.compile(r"\s*(?:\w+=[\w./:,-]*\s+)*([\w./+-]+)(?:[\s;&|]|$)")
_PROBE = "if [[ {0} == */* ]]; then test -e {0} || exit 127; test -x {0} || exit 126; else type {0} || exit 127; fi"
_OWN_PROGRAMS = (
    "The sandbox has its own programs, and gets your virtual environment's only if their Python versions are the same. "
    "Install it in .codeact/setup.sh."
)


class UnusableCheck(ConfigError):
    """A check that cannot give a verdict, through no fault of the model's."""


class CheckRaised(Exception):
    """Carries the error of a check function past the handlers that are meant for our own errors."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(error)
        self.error = error


@dataclass(frozen=True)
class UsersCheck:
    """What must pass before a turn is finished."""

    text: str
    """The command, or what the model is told of the function."""
    function: CheckFunction | None = None

    @classmethod
    def of(cls, check: object) -> "UsersCheck | None":
        """Read the argument `check`, of which an empty text means none. Raises `ConfigError`."""
        if callable(check):
            _check_parameters(check)
            return cls(_described(check), check)
        if not isinstance(check, str):
            raise ConfigError(f"check must be a command or a function, but it is of type {type(check).__name__}.")
        if "\0" in check or well_formed(check) != check or len(check.encode()) > _MAX_COMMAND_BYTES:
            raise ConfigError(f"The check must be text of up to {_MAX_COMMAND_BYTES:,} bytes. Put it in a script.")
        return cls(check.replace("\r\n", "\n").strip()) if check.strip() else None


def _check_parameters(function: Callable[..., object]) -> None:
    try:
        with contextlib.suppress(ValueError):  # Some built-in functions have no signature.
            inspect.signature(function).bind(None, None)
    except TypeError:
        raise ConfigError("A check that is a function must take two arguments: the agent and its answer.") from None


def _described(function: object) -> str:
    if not inspect.isroutine(function) or function.__name__ == "<lambda>":
        return "a function"
    purpose = (inspect.getdoc(function) or "").partition("\n")[0]
    return f"{function.__name__}: {purpose}" if purpose else function.__name__


class Checker:
    """Runs the check on each answer of one turn, and counts its failures."""

    def __init__(self, check: UsersCheck, agent: object, toolbox: Toolbox, conversation: Conversation) -> None:
        """`agent` is what a function gets as its first argument."""
        self._check = check
        self._agent = agent
        self._toolbox = toolbox
        self._conversation = conversation
        self._settings = toolbox.scope.settings.agent
        self._runs = 0
        self._failures = 0
        first = None if check.function else _FIRST_PROGRAM.match(check.text)
        self._program = first[1] if first else None
        self._program_at_start: int | None = None

    async def prepare(self) -> None:
        """Refuse a command that is not valid before any request is paid for, and warn of one that is missing."""
        if self._check.function is not None:
            return
        syntax = await self._shell(f'"$BASH" -O extglob -n -c -- {shlex.quote(self._check.text)}', _PROBE_SECONDS)
        if syntax.exit_code:
            raise UnusableCheck(f"The check is not a valid shell command. Correct it.\n{syntax.output.strip()}")
        self._program_at_start = await self._probe()
        if self._program_at_start:
            problem = f"The check's program {self._program} cannot be run in the sandbox yet."
            self._conversation.record(
                Notice(text=f"{problem} Unless the model changes that, the run ends in an error. {_OWN_PROGRAMS}")
            )
            self._conversation.record(Feedback(reason="check", text=problem))

    async def passes(self, answer: Any) -> bool:
        """Run the check, and tell the model of a failure. Raises `Stopped` once there is no retry left."""
        self._runs += 1
        self._conversation.record(Progress(text=f"Running the check: {self._check.text}"))
        if self._check.function is None:
            event = await self._run_command()
        else:
            event = await self._call_function(self._check.function, answer)
        self._conversation.record(event)
        if event.passed:
            return True
        await self._refuse_if_unusable(event)
        self._failures += 1
        retries_left = self._settings.check_retries + 1 - self._failures
        text = render("check_failed", event=event, seconds=self._settings.check_timeout, retries_left=retries_left)
        self._conversation.record(Feedback(reason="check", text=text))
        if not retries_left:
            times = "once" if self._failures == 1 else f"{self._failures} times"
            ending = f"It was stopped after {self._settings.check_timeout:g} s." if event.timed_out else ""
            last_line = event.output.rpartition("\n")[2][-300:]
            ending = ending or (f"It last said: {last_line}" if last_line else "")
            raise Stopped("failed", f"The check failed {times}. {ending}".strip())
        return False

    async def _run_command(self) -> Check:
        result = await self._shell(self._check.text, self._settings.check_timeout)
        has_timed_out = result.state == "interrupted"
        if result.exit_code is None and not has_timed_out:
            raise SandboxError(f"The check gave no verdict. {result.text}")
        notes = [] if has_timed_out else [f"[{note}]" for note in result.notes]
        output = "\n".join([result.output.rstrip(), *notes])
        return self._event(result.exit_code == 0, output, exit_code=result.exit_code, timed_out=has_timed_out)

    async def _call_function(self, function: CheckFunction, answer: Any) -> Check:
        deadline = asyncio.timeout(self._settings.check_timeout)
        try:
            async with deadline:
                verdict = await call_users_code(function, self._agent, answer)
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # A test's failure, for one, is not an `Exception`.
            if deadline.expired():
                return self._event(False, "", timed_out=True)
            raise CheckRaised(error) from None
        if type(verdict).__module__ == "numpy" and getattr(verdict, "shape", None) == ():
            verdict = verdict.item()  # This is what `(frame.price > 0).all()` gives.
        if not isinstance(verdict, bool | str):
            raise UnusableCheck(
                f"The check must return True, False or what is wrong, but it returned a {type(verdict).__name__}."
            )
        return self._event(verdict is True, verdict if isinstance(verdict, str) else "")

    async def _refuse_if_unusable(self, event: Check) -> None:
        """Raise if the check's own shell could not start a program, and the model's work is not the reason."""
        errors = _SHELLS_OWN_ERROR.findall(event.output)
        if event.exit_code not in (_NOT_EXECUTABLE, _NOT_FOUND) or not errors:
            return
        program = errors[-1].partition(": ")[0]
        if program == self._program:
            is_models_matter = await self._probe() != self._program_at_start
        else:  # In `make && ./app`, it is for the work to provide.
            is_models_matter = self._program is not None and "/" in program and not program.startswith("/")
        if not is_models_matter:
            raise UnusableCheck(
                f"The check cannot be run in the sandbox: {errors[-1][:300]}. The model's work is not checked. "
                "Correct the command, or install its program in .codeact/setup.sh."
            )

    async def _probe(self) -> int | None:
        """Return the status with which the shell would refuse the command's first program, or else 0."""
        if self._program is None:
            return None
        return (await self._shell(_PROBE.format(shlex.quote(self._program)), _PROBE_SECONDS)).exit_code

    async def _shell(self, command: str, seconds: float) -> ToolResult:
        with dataclasses.replace(self._toolbox.scope, parent="user").entered():  # The command may call tools.
            return await self._toolbox.runtime.run_check(command, _SHELL_NAME, seconds)

    def _event(self, has_passed: bool, output: str, **fields: Any) -> Check:
        text = self._conversation.masker.masked(well_formed(output)).strip()  # A cut could leave half of a secret.
        return Check(
            check=self._check.text,
            is_function=self._check.function is not None,
            number=self._runs,
            passed=has_passed,
            output=text if len(text) <= _OUTPUT_CHARS else f"[...]{text[-_OUTPUT_CHARS:]}",
            **fields,
        )
