"""The loop. At each step it asks the model, and then acts on the reply, until there is an answer."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from codeact.agent.answers import AnswerCheck, preview_of
from codeact.agent.checkpoints import Checkpoints
from codeact.agent.checks import Checker, CheckRaised, UnusableCheck, UsersCheck
from codeact.agent.condenser import Condenser
from codeact.agent.conversation import Conversation
from codeact.agent.given import Given
from codeact.agent.kept_variables import KeptVariables
from codeact.agent.repetition import RepetitionGuard
from codeact.agent.scoped_guidance import ScopedGuidance
from codeact.agent.second_chances import SecondChances
from codeact.agent.startup import Startup
from codeact.builtin import search_history
from codeact.builtin.context import AgentState, CheckedAnswer
from codeact.builtin.toolbox import Toolbox
from codeact.errors import CodeactError, ConfigError, ErrorKind, SandboxError, Stopped, StorageError
from codeact.events import Feedback, Notice, Progress, Reply, Result, Status, ToolResult, UserMessage
from codeact.portal import in_thread
from codeact.prompts import render
from codeact.text import is_plain, well_formed
from codeact.tool_names import CELL, FINISH
from codeact.tools.dispatch import NOT_RUN, conclude
from codeact.tools.paths import SharedFolders
from codeact.tracing.spans import span

_UNFINISHED_UNDO = (
    "The last undo or redo was never finished, so only some of its files were taken back, and the model does not know "
    "of that. `codeact undo --list` shows where the files that it replaced are saved."
)
_SILENT_END = "The model ended its turn with an empty reply, so the answer is what it said before its last call."
_CANNOT_SEE = (
    "The model is not known to take images, so it gets the attached ones only as files. "
    "If it does take them, set llm.supports_vision."
)
_GO_ON = "Go on with the last request."
_OUTCOME_UNKNOWN = ToolResult(
    notes=("Outcome unknown: the run stopped during this call. Check before you repeat it",),
    is_error=True,
    state="lost",
)


@dataclass
class ActiveTurn:
    """One run of the loop: what it was asked for, and how far it has come."""

    task: str | None
    """With None, it carries on with the last task."""
    answers: AnswerCheck
    max_steps: int
    given: Given = field(default_factory=Given)
    check: UsersCheck | None = None
    agent: object = None
    """What a check that is a function gets as its first argument."""
    attempts: int | tuple[str, ...] = 1
    run_attempts: Callable[["ActiveTurn"], Awaitable[Any]] | None = None
    """If the work is done in attempts, this runs them and returns the winner's answer."""
    run_call: Callable[[], Awaitable[None]] | None = None
    """If the program's own model has made a call, this runs it in the place of our model's steps."""
    extends_last: bool = False
    """Whether that call belongs to the last turn, and so shares its first checkpoint."""
    steps: int = 0
    guard: RepetitionGuard = field(default_factory=RepetitionGuard)
    chances: SecondChances = field(default_factory=SecondChances)
    files: list[str] | None = field(default_factory=list)
    result: Result | None = None
    """It is set as the turn ends, even if that is by being cancelled."""

    @property
    def conditions(self) -> dict[str, Any]:
        """Return what its request records of the check and the attempts, so that a resume keeps them."""
        if self.check is None:
            return {}
        return {
            "check": self.check.text,
            "check_is_function": self.check.function is not None,
            "attempts": self.attempts,
        }


@dataclass
class Loop:
    """Takes the turns of one conversation, one at a time. `assembly.py` puts it together."""

    conversation: Conversation
    toolbox: Toolbox
    state: AgentState
    condenser: Condenser
    checkpoints: Checkpoints
    startup: Startup
    guidance: ScopedGuidance | None
    inbox: deque[str]
    """What the user says during a turn. It reaches the model at the next step."""
    undelivered: Given = field(default_factory=Given)
    """What came with a task and is not in the sandbox yet. If that turn is interrupted, the next one delivers it."""
    variables: KeptVariables | None = None
    """A sub-agent's are not kept."""

    async def run(self, turn: ActiveTurn) -> Result:
        """Take the turn. A failure of the model, the sandbox or the disk is a result, and not an exception."""
        history = self.conversation.history
        if turn.task is None and self.inbox and (history.finished or not history.items):
            turn.task = self.inbox.popleft()
        if not (history.items if turn.task is None else turn.task.strip()):
            raise ConfigError("The task is empty. Say what the agent should do.")
        if turn.task is None and turn.given:
            raise ConfigError("variables and attachments come with a task. Say what the agent should do with them.")
        if turn.task is None and history.finished and not self._has_new_check(turn):
            self.startup.give_notices()
            return await self._finish(turn, await in_thread(turn.answers.restored, history.finished))
        try:
            with span("agent", {"task": turn.task}) as traced:
                traced.output = await self._take_turn(turn)
            return await self._finish(turn, traced.output)
        except asyncio.CancelledError:
            if failure := self.toolbox.scope.hooks.failure:
                self._end(turn, "error", error=f"A hook raised {failure!r}.", error_kind="hook")
            else:
                self._end(turn, "interrupted", error="Interrupted.")
            raise
        except UnusableCheck as error:
            self._end(turn, "error", error=str(error), error_kind=error.kind)
            raise
        except CheckRaised as raised:
            self._end(turn, "error", error=f"The check raised {raised.error!r}.", error_kind="hook")
            raise
        except ConfigError:
            raise
        except Stopped as stop:
            return self._end(turn, stop.status, error=str(stop))
        except CodeactError as error:
            return self._end(turn, "error", error=str(error), error_kind=error.kind)
        except Exception as error:  # The answer's validator, for one, may raise anything.
            self._end(turn, "error", error=f"The run raised {error!r}.")
            raise

    async def compact(self) -> bool:
        """Summarise every step so far. Return False if that would gain nothing."""
        self._close_open_calls()
        return self.conversation.history.start is not None and await self.condenser.compact()

    def is_last_check(self, check: UsersCheck) -> bool:
        stored = (self.conversation.masker.masked(check.text), check.function is not None)
        return stored == self.conversation.history.check

    @property
    def _folders(self) -> SharedFolders:
        return self.toolbox.runtime.supervisor.folders

    @property
    def _can_finish_in_code(self) -> bool:
        return CELL in self.toolbox.names and FINISH in self.toolbox.names

    async def _take_turn(self, turn: ActiveTurn) -> Any:
        self._check_request(turn)
        if turn.given.variables:
            turn.given = await in_thread(turn.given.collected)
        await self._save_variables()  # The user or an interrupted turn may have run cells, which undo must not lose.
        self.undelivered += turn.given
        await self._record_request(turn)
        if turn.run_attempts is not None:
            return await turn.run_attempts(turn)
        answers = turn.answers  # The state must not hold the turn, which holds the agent.
        self.state.accept_answer = lambda value: answers.accept(value, self._folders)
        try:
            await self._begin_turn(turn)
            if turn.run_call is not None:
                return await turn.run_call()
            await self._deliver()
            return await self._step_until_checked(turn)
        finally:
            await self.toolbox.runtime.callers.dismiss()  # Code left running may not call tools between turns.
            try:
                await self._save_variables()
            finally:
                await self._end_checkpoints(turn)

    async def _save_variables(self) -> None:
        """An interrupt must not wait for this, so it leaves that to the next turn."""
        task = asyncio.current_task()
        if self.variables is not None and task is not None and not task.cancelling():
            await self.variables.save()

    async def _end_checkpoints(self, turn: ActiveTurn) -> None:
        try:
            await self.checkpoints.end_turn()
        finally:
            turn.files = self.checkpoints.changed_files

    def _has_new_check(self, turn: ActiveTurn) -> bool:
        """Tell whether the turn has a check that did not come with the last request."""
        return turn.check is not None and not self.is_last_check(turn.check)

    async def _step_until_checked(self, turn: ActiveTurn) -> Any:
        if turn.check is None:
            return await self._step_until_answered(turn)
        checker = Checker(turn.check, turn.agent, self.toolbox, self.conversation)
        await checker.prepare()
        while True:
            answer = await self._step_until_answered(turn)
            if await checker.passes(answer) and not self.inbox:
                return answer
            turn.chances = SecondChances()

    async def _step_until_answered(self, turn: ActiveTurn) -> Any:
        while turn.steps < turn.max_steps:
            reply = await self._ask_model(turn)
            offered = await self._act(reply, turn)
            await self.toolbox.scope.hooks.delivered()  # A listener may yet steer.
            if offered is None or self.inbox:
                continue
            if isinstance(offered, CheckedAnswer):
                return offered.value
            answer = await in_thread(turn.answers.read, offered.strip(), self._folders)
            if not isinstance(answer, Feedback):
                return answer
            self.conversation.record(answer)
        raise Stopped("limit", f"Stopped at the limit of {turn.max_steps} steps. Raise it with --max-steps.")

    async def _ask_model(self, turn: ActiveTurn) -> Reply:
        """Return the model's next reply, after passing on what the user has said meanwhile."""
        scope = self.toolbox.scope
        await scope.hooks.delivered()
        while self.inbox:
            await self._add_user_message(UserMessage(text=well_formed(self.inbox.popleft()), during_turn=True))
            turn.chances = SecondChances()
        if self.variables is not None:
            self.variables.tell_the_model()
        if news := await self.toolbox.news():
            self.conversation.record(Feedback(reason="tools", text=news))
        self.condenser.offer(self.toolbox.offered_to(scope.models.get().name), self.toolbox.has(search_history.TOOL))
        reply = await self.condenser.next_reply(turn.chances.may_be_empty)
        await self.checkpoints.ready()
        turn.steps += 1
        self.conversation.record(reply)
        return reply

    async def _act(self, reply: Reply, turn: ActiveTurn) -> str | CheckedAnswer | None:
        """Do what the reply asks for. Return the answer if it has no calls, or if one of them was `finish`."""
        if reply.ending != "complete":
            return self._send_back(reply, turn)
        results = await self._run_calls(reply)
        turn.chances.note(reply, results)
        if self.state.answer is not None:
            self._review_finish(reply, results)
        if self.state.answer is not None or not reply.calls:
            return self.state.answer or reply.text
        if warning := turn.guard.check(reply.calls, results):
            self.conversation.record(warning)
        await self._add_guidance(reply)
        return None

    async def _run_calls(self, reply: Reply) -> list[ToolResult]:
        self.state.answer = None
        results = []
        for call in reply.calls:
            results.append(await self.toolbox.run(call))
            if self.state.answer is not None:
                self._close_open_calls()
                break
        return results

    def _review_finish(self, reply: Reply, results: list[ToolResult]) -> None:
        """Withdraw an answer that was written beside a call that then failed, since it may claim what is not so."""
        if any(result.is_error or result.exit_code for result in results):
            self.state.answer = None
            self.conversation.record(Feedback(reason="answer", text=render("early_finish")))
        elif skipped := reply.calls[len(results) :]:
            names = ", ".join(call.name for call in skipped)
            self.conversation.record(Notice(text=f"The model finished first, so its later calls did not run: {names}."))

    def _send_back(self, reply: Reply, turn: ActiveTurn) -> str | None:
        """Tell the model that its reply was not complete. Return the answer if it has nothing more to say."""
        self._close_open_calls()
        outcome = turn.chances.after(reply)
        if isinstance(outcome, Feedback):
            self.conversation.record(outcome)
            return None
        self.conversation.record(Notice(text=_SILENT_END))
        return outcome

    async def _add_guidance(self, reply: Reply) -> None:
        """Add the guidance for where the calls worked. It follows all their results, as providers require."""
        if self.guidance is not None and (wanted := await self.guidance.after(reply.calls)):
            items = self.conversation.history.items
            told = {item.text for item in items if isinstance(item, Feedback) and item.reason == "microagent"}
            window = self.toolbox.scope.models.get().window
            for event in self.guidance.events(wanted, told, self.conversation.masker.masked, window):
                self.conversation.record(event)
        for notice in self.state.microagents.notices():
            self.conversation.record(notice)

    def _check_request(self, turn: ActiveTurn) -> None:
        turn.given.check_against(self.toolbox)
        if turn.answers.needs_code and not self._can_finish_in_code:
            raise ConfigError(
                f"Only a cell can give {turn.answers.python_type}, but {CELL} or {FINISH} is switched off."
            )

    async def _record_request(self, turn: ActiveTurn) -> None:
        """Store the task before anything starts, so that a failure to start does not lose it."""
        history = self.conversation.history
        record = self.conversation.record
        self._close_open_calls()
        if self.conversation.timeline.unfinished:
            record(Notice(text=_UNFINISHED_UNDO))
        if turn.task is None and turn.check and (self._has_new_check(turn) or turn.attempts != history.attempts):
            record(UserMessage(text=_GO_ON, during_turn=True, **turn.conditions))
        ends_in_a_reply = turn.task is None and isinstance(history.items[-1], Reply)  # Providers refuse that.
        is_in_new_sandbox = not self.startup.is_done and history.counts_on_sandbox
        if (ends_in_a_reply or is_in_new_sandbox) and turn.run_attempts is None:  # Each attempt is told of its own.
            is_kept = self.toolbox.scope.settings.sandbox.persist or self.startup.inherits_installed
            has_variables = self.variables is not None and self.variables.will_restore
            record(Feedback(reason="restart", text=render("restart", is_kept=is_kept, has_variables=has_variables)))
        if turn.task is not None and turn.run_call is not None:
            record(UserMessage(text=well_formed(turn.task), is_call=True, during_turn=turn.extends_last))
        elif turn.task is not None:
            message = UserMessage(
                text=well_formed(turn.task),
                answer_schema=turn.answers.schema,
                answer_type=turn.answers.python_type if self._can_finish_in_code else None,
                images=turn.given.images,
                **turn.conditions,
            )
            await self._add_user_message(message)
        is_read_only = self.toolbox.runtime.is_read_only
        if is_read_only != history.is_told_read_only:
            text = render("mode", is_read_only=is_read_only)
            record(Feedback(reason="read-only" if is_read_only else "writable", text=text))

    async def _begin_turn(self, turn: ActiveTurn) -> None:
        if not self.state.has_external_model:
            self.toolbox.scope.models.get().begin_turn()
        if self.guidance is not None:
            self.guidance.begin_turn()
        if not turn.extends_last:
            self.checkpoints.begin_turn()
        await self.startup.before_turn()
        if self.variables is not None:  # This follows the workspace's set-up, which may install what they need.
            await self.variables.before_turn()

    async def _deliver(self) -> None:
        """This follows the workspace's set-up, which may install the libraries that the variables need."""
        given = self.undelivered
        if not given:
            return
        if given.images and not self.toolbox.scope.models.get().can_see:
            self.conversation.record(Notice(text=_CANNOT_SEE))
        if large := given.large_files:
            self.conversation.record(Progress(text=f"Giving the sandbox {', '.join(large)}"))
        try:
            text = await given.deliver(self.toolbox.runtime)
        except SandboxError:  # The caller is told, and a later task must not fail for it.
            self.undelivered = Given()
            raise
        self.undelivered = Given()
        self.conversation.record(Feedback(reason="given", text=text))

    async def _add_user_message(self, message: UserMessage) -> None:
        self.conversation.record(message)
        events = self.state.microagents.fired_by(message.text, self.conversation.history.microagents)
        for event in await in_thread(lambda: list(events)):  # A command's imports are read from the disk.
            self.conversation.record(event)

    def _close_open_calls(self) -> None:
        """Give each call that has no result one, since providers refuse a history without."""
        history = self.conversation.history
        for call in history.open_calls:
            conclude(call, _OUTCOME_UNKNOWN if call.id in history.started else NOT_RUN, self.toolbox.scope)

    async def _finish(self, turn: ActiveTurn, answer: Any) -> Result:
        preview = None if is_plain(answer) else await in_thread(preview_of, answer)
        return self._end(turn, "finished", answer, preview)

    def _end(
        self,
        turn: ActiveTurn,
        status: Status,
        answer: Any = None,
        answer_preview: str | None = None,
        error: str | None = None,
        error_kind: ErrorKind | None = None,
    ) -> Result:
        with contextlib.suppress(StorageError):  # Then the next turn does it.
            self._close_open_calls()
        turn.result = Result(
            status=status,
            answer=answer,
            answer_preview=answer_preview,
            error=error,
            error_kind=error_kind,
            files=turn.files,
            conversation=self.conversation.id,
            steps=turn.steps,
            cost=self.conversation.ledger.cost,
            usage=self.conversation.ledger.usage,
        )
        self.conversation.record(turn.result)
        return turn.result
