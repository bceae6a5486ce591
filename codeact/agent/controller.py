"""What each method of `Agent` does, on the core's loop."""

import contextlib
import dataclasses
import functools
import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from codeact.agent import undo_text
from codeact.agent.adding_folders import parts_with_folder
from codeact.agent.answers import AnswerCheck
from codeact.agent.assembly import Assembly
from codeact.agent.attempts import Attempts
from codeact.agent.checks import CheckRaised, UsersCheck
from codeact.agent.external_calls import ExternalCalls
from codeact.agent.fork_parts import forked_parts
from codeact.agent.forking import ForkRequest
from codeact.agent.given import Given
from codeact.agent.loop import ActiveTurn
from codeact.agent.operations import Operations
from codeact.agent.startup import model_fields
from codeact.agent.turn_diff import diff_of_turns
from codeact.agent.undo import Undoer, UndoRequest, advice_on
from codeact.agent.undo_report import UndoReport
from codeact.builtin.listing import tools_as_schemas, tools_as_text
from codeact.config.options import StrPath
from codeact.config.schema import ATTEMPTS_FORM, as_attempts
from codeact.errors import ConfigError, Interrupted, StorageError
from codeact.events import Listener, Notice, Result, Start, ToolResult
from codeact.llm.search import models_named_like
from codeact.masking import has_mask
from codeact.portal import despite_cancellation, in_thread
from codeact.store.export.formats import exported
from codeact.tools.dependency import Deps, set_all

T = TypeVar("T")
_CHECK_DROPPED = "The last task had a check, and this one has none. To keep it, give it again as --check or check=."


@dataclasses.dataclass(frozen=True)
class RunRequest:
    """The arguments of one run, as the program gave them."""

    agent: object
    make_agent: Callable[["Controller"], object]
    """It gives the `Agent` that a check sees in an attempt."""
    task: str | None
    output_type: Any
    max_steps: int | None = None
    variables: Any = None
    attachments: Any = None
    check: Any = None
    attempts: Any = None


class Controller:
    """Drives one agent's parts. It does not refer to the `Agent`, so that a dropped one can be collected and closed."""

    def __init__(self, parts: Assembly, deps: Deps) -> None:
        self.parts = parts
        self.deps = deps
        self.operations = Operations(parts.hooks)
        self._last_check: UsersCheck | None = None
        self._external_calls = ExternalCalls()

    async def run(self, request: RunRequest, listener: Listener | None) -> Result:
        if self.parts.supplied.has_external_model:
            raise ConfigError("This agent has external_model=True, so it takes no task. Use its method call.")
        if not isinstance(request.task, str | None):
            raise ConfigError(f"The task must be text, but it is of type {type(request.task).__name__}.")
        max_steps = request.max_steps
        if max_steps is not None and not (isinstance(max_steps, int) and max_steps > 0):
            raise ConfigError(f"max_steps cannot be {max_steps!r}. It should be a whole number above 0.")
        answers = AnswerCheck(request.output_type)
        turn = ActiveTurn(
            request.task, answers, max_steps or self.parts.settings.core.max_iterations, agent=request.agent
        )
        set_all(self.deps)
        try:
            work = functools.partial(self._take_turn, turn, request, listener)
            return await self.operations.run(work, is_exclusive=True, may_block_loop=not self.parts.hooks.are_set)
        except CheckRaised as raised:
            raise raised.error from raised.error.__cause__
        except Interrupted:
            if turn.result is not None:
                return turn.result
        conversation = self.parts.loop.conversation
        result = Result(
            status="interrupted",
            error="The agent was stopped before this run began.",
            files=[],
            conversation=conversation.id,
            cost=conversation.ledger.cost,
            usage=conversation.ledger.usage,
        )
        if listener is not None:
            listener(result)
        return result

    async def _take_turn(self, turn: ActiveTurn, request: RunRequest, listener: Listener | None) -> Result:
        if request.variables is not None or request.attachments is not None:
            turn.given = await in_thread(Given.checked, request.variables, request.attachments)
        turn.check = self._check_for(request)
        turn.attempts = self._attempts_for(request, turn.check)
        if turn.attempts != 1:
            if turn.check is None:
                raise ConfigError("Attempts need a check, which tells which one to keep. Add --check, or check=.")
            models = [None] * turn.attempts if isinstance(turn.attempts, int) else turn.attempts
            run_attempt = functools.partial(self._run_attempt, request.make_agent)
            turn.run_attempts = Attempts(self.parts, models, run_attempt).run
        loop = self.parts.loop
        was_checked_before_resuming = loop.conversation.history.check is not None and self._last_check is None
        if was_checked_before_resuming and turn.check is None and request.check is None and request.task is not None:
            loop.conversation.record(Notice(text=_CHECK_DROPPED))
        self._last_check = turn.check
        with contextlib.ExitStack() as stack:
            if listener is not None:
                loop.conversation.listeners.append(listener)
                stack.callback(loop.conversation.listeners.remove, listener)
            return await loop.run(turn)

    def _check_for(self, request: RunRequest) -> UsersCheck | None:
        """Return the run's check. A run that only carries on with the last request keeps that one's."""
        history = self.parts.loop.conversation.history
        if request.check is not None:
            return UsersCheck.of(request.check)
        configured = UsersCheck.of(self.parts.settings.agent.check)
        if request.task is not None or history.check is None:
            return configured
        if self._last_check is not None and self.parts.loop.is_last_check(self._last_check):
            return self._last_check
        text, is_function = history.check
        if configured or history.finished:
            return configured
        if is_function or has_mask(text):
            raise ConfigError(
                f"The last request had {'a function as' if is_function else 'a secret in'} its check, so that is not "
                'stored. Give it again as check= or --check, or go on without one by check="" or a new task.'
            )
        return UsersCheck(text)

    def _attempts_for(self, request: RunRequest, check: UsersCheck | None) -> int | tuple[str, ...]:
        """Return the run's attempts. A run that only carries on keeps those of the last request."""
        if request.attempts is not None:
            try:
                return as_attempts(request.attempts)
            except ValueError:
                raise ConfigError(f"attempts cannot be {request.attempts!r}. It should be {ATTEMPTS_FORM}.") from None
        settings = self.parts.settings.agent
        carries_on = request.task is None and check is not None and "attempts" not in settings.model_fields_set
        return self.parts.loop.conversation.history.attempts if carries_on else settings.attempts

    async def _run_attempt(
        self, make_agent: Callable[["Controller"], object], parts: Assembly, turn: ActiveTurn
    ) -> None:
        controller = Controller(parts, self.deps)
        turn.agent = make_agent(controller)
        with contextlib.suppress(Interrupted):  # The check has stopped its own attempt.
            await controller.operations.run(lambda: parts.loop.run(turn), is_exclusive=True)

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> ToolResult:
        self._require_external_model("call")
        set_all(self.deps)
        return await self.operations.run(
            lambda: self._external_calls.run(self.parts.loop, tool, arguments), is_exclusive=True
        )

    async def tool_schemas(self) -> list[dict[str, Any]]:
        self._require_external_model("tool_schemas")
        toolbox = self.parts.loop.toolbox
        await self.operations.run(toolbox.load)
        return tools_as_schemas(toolbox)

    def _require_external_model(self, method: str) -> None:
        if not self.parts.supplied.has_external_model:
            raise ConfigError(
                f"{method} is for a model that you drive yourself. Make the agent with external_model=True."
            )

    async def fork(self, request: ForkRequest) -> "Controller":
        parts = await self.operations.run(lambda: forked_parts(self.parts, request), is_exclusive=True)
        controller = Controller(parts, dict(self.deps))
        controller._last_check = self._last_check
        if self.parts.runtime.is_read_only:
            await controller.set_read_only(True)
        return controller

    async def start(self) -> None:
        if self.parts.supplied.has_external_model:
            self._external_calls.listen_to(self.parts.loop.conversation)
        await self.operations.run(lambda: self.parts.loop.startup.warm_up())

    async def interrupt(self) -> None:
        self.operations.interrupt()

    async def compact(self) -> bool:
        return await self.operations.run(lambda: self.parts.loop.compact(), is_exclusive=True)

    async def set_model(self, name: str) -> None:
        async def switch() -> None:
            loop = self.parts.loop
            models = loop.toolbox.scope.models
            await models.get(name).load()
            models.main = name
            self.parts.runtime.max_chars = models.max_message_chars
            if start := loop.conversation.history.start:
                loop.conversation.record(Start(**start.model_dump(exclude={"time"}) | model_fields(loop.toolbox.scope)))

        if not (isinstance(name, str) and name.strip()):
            raise ConfigError(f"{name!r} is not the name of a model. Give provider/name, or a profile's name.")
        await self.operations.run(switch)

    async def set_read_only(self, is_read_only: bool) -> None:
        async def switch() -> None:
            await self.parts.loop.toolbox.prepare()
            await self.parts.runtime.set_read_only(is_read_only)

        if self.parts.settings.sandbox.read_only and not is_read_only:
            raise ConfigError(
                "The setting sandbox.read_only is on, so the workspace stays read-only. Start without it."
            )
        await self.operations.run(switch, is_exclusive=True)

    async def add_dir(self, folder: StrPath, is_read_only: bool) -> None:
        async def add() -> None:
            path = Path(os.path.abspath(os.path.expanduser(folder)))
            self.parts = await parts_with_folder(self.parts, path, is_read_only)

        await self.operations.run(add, is_exclusive=True)

    async def find_models(self, text: str) -> list[str]:
        profiles = [name for name in self.parts.settings.profiles if text.lower() in name.lower()]
        current = self.parts.loop.toolbox.scope.models.get().name
        return [*profiles, *await in_thread(models_named_like, text, current)]

    async def reset(self) -> None:
        async def start_over() -> None:
            await self.parts.runtime.reset()
            await despite_cancellation(in_thread(self.parts.begin_new_conversation))  # It reads guidance from disk.

        await self.operations.run(start_over, is_exclusive=True)

    async def describe_tools(self) -> str:
        toolbox = self.parts.loop.toolbox
        await self.operations.run(toolbox.load)
        return tools_as_text(toolbox, "" if toolbox.has_external_model else toolbox.scope.models.get().name)

    async def export(self, format: str) -> str:
        conversation = self.parts.loop.conversation
        if not conversation.log.path.exists():
            raise ConfigError("Nothing has been said yet, so there is nothing to export.")
        return await in_thread(exported, conversation.log, format)

    async def diff(self, all_turns: bool) -> str:
        loop = self.parts.loop

        def work(stop: threading.Event) -> list[str]:
            timeline = loop.conversation.timeline
            return diff_of_turns(
                timeline, loop.checkpoints.recorder, self.parts.settings, all_turns=all_turns, stop=stop
            )

        return "".join(f"{line}\n" for line in await self.operations.run(lambda: _with_own_outcome(work)))

    async def undo(self, request: UndoRequest, is_dry_run: bool, expected: UndoReport | None) -> UndoReport:
        def work(stop: threading.Event) -> UndoReport:
            loop = self.parts.loop
            timeline = loop.conversation.timeline
            undoer = Undoer(loop.conversation, loop.checkpoints.recorder, stop)
            try:
                if is_dry_run:
                    return UndoReport(undoer.preview(request), request, is_dry_run=True)
                report = undoer.run(request, expected._report if expected else None)
            except StorageError as error:
                raise StorageError(undo_text.with_advice(str(error), timeline.unfinished)) from None
            if timeline.unfinished:
                raise StorageError(f"{undo_text.outcome(report, request)}\n{advice_on(timeline.unfinished)}")
            return UndoReport(report, request, is_dry_run=False)

        async def save_and_work() -> UndoReport:
            if not is_dry_run:
                await self.parts.variables.before_undo()
            return await _with_own_outcome(work)

        return await self.operations.run(save_and_work, is_exclusive=True)

    async def close(self) -> None:
        await self.operations.close(lambda: self.parts.close())  # An operation that it waits for may replace them.


async def _with_own_outcome(work: Callable[[threading.Event], T]) -> T:
    """Run the work in a thread. Cancelling asks it to stop, and its own outcome then says how far it came."""
    stop = threading.Event()
    return await despite_cancellation(in_thread(work, stop), stop.set)
