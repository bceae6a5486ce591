"""The loop: at each step the model talks, which ends its turn, or acts."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Sequence
from typing import Any

from codeact.agent.answers import AnswerCheck
from codeact.agent.checkpoints import Checkpoints
from codeact.agent.condenser import Condenser
from codeact.agent.conversation import Conversation
from codeact.agent.repetition import RepetitionGuard
from codeact.agent.second_chances import SecondChances
from codeact.agent.startup import brief, start, warm_up
from codeact.builtin.toolbox import Toolbox
from codeact.errors import CodeactError, ConfigError, Stopped, StorageError
from codeact.events import Feedback, Listener, Notice, Reply, Result, Status, ToolResult, UserMessage
from codeact.microagents.collection import Microagents
from codeact.microagents.scoped import ScopedGuidance
from codeact.portal import in_thread
from codeact.prompts import render
from codeact.text import well_formed
from codeact.tools.dispatch import conclude
from codeact.tracing.spans import span
from codeact_worker.protocol.startup import MAIN_SESSION

_UNFINISHED_UNDO = (
    "The last undo or redo was never finished, so only some of its files were taken back, and the model does not know "
    "of that. `codeact undo --list` shows where the files that it replaced are saved."
)
_SILENT_END = "The model ended its turn with an empty reply, so the answer is what it said before its last call."


class Loop:
    def __init__(
        self, conversation: Conversation, toolbox: Toolbox, microagents: Microagents, notices: Sequence[Notice] = ()
    ) -> None:
        self.conversation = conversation
        self.toolbox = toolbox
        self._settings = toolbox.scope.settings
        self.microagents = microagents
        self._scoped = ScopedGuidance(microagents, toolbox.runtime)
        self._models = toolbox.scope.models
        self._record = conversation.record
        self._history = conversation.history
        self.condenser = Condenser(self._history, self._models, self._record)
        is_saved = self._settings.core.checkpoints and toolbox.runtime.session_id == MAIN_SESSION
        self.checkpoints = Checkpoints(conversation, self._settings, is_saved)
        self.inbox: deque[str] = deque()
        """What the user says during a turn. It reaches the model at the next step."""
        self.max_steps = self._settings.core.max_iterations
        self.failure: CodeactError | None = None
        """What last ended a turn early."""
        self._notices = deque(notices)
        self._one_turn = asyncio.Lock()
        self._turn: asyncio.Task[Any] | None = None
        self._has_started = False
        self._steps = 0

    async def run(self, task: str | None, output_type: Any = None, listener: Listener | None = None) -> Result:
        """With no task, carries on with the last one."""
        if not (self._history.items if task is None else task.strip()):
            raise ConfigError("The task is empty. Say what the agent should do.")
        check = AnswerCheck(output_type)
        async with self._one_turn:
            self._steps, self._turn, self.conversation.listener = 0, asyncio.current_task(), listener
            if task is None and self._history.finished:
                return self._end("finished", answer=check.restored(self._history.finished.answer))
            try:
                with span("agent", {"task": task}) as traced:
                    traced.output = await self._take_turn(task, check)
                return self._end("finished", answer=traced.output)
            except asyncio.CancelledError:
                self._end("interrupted", error="Interrupted.")
                raise
            except ConfigError:
                raise
            except CodeactError as error:
                self.failure = error
                return self._end(error.status if isinstance(error, Stopped) else "error", error=str(error))
            finally:
                self._turn = None

    async def compact(self) -> bool:
        self._close_open_calls()
        return self._history.start is not None and await self.condenser.compact()

    async def close(self) -> None:
        if self._turn is not None and self._turn.cancel():
            await asyncio.wait([self._turn])
        self.checkpoints.close()
        await self.toolbox.close()
        self.conversation.close()
        self._has_started = False

    async def _take_turn(self, task: str | None, check: AnswerCheck) -> Any:
        await self._note_request(task, check)
        try:
            await self._start()
            return await self._work(check)
        finally:
            await self.toolbox.runtime.callers.dismiss()  # Code left running may not call tools between turns.
            await self.checkpoints.end_turn()

    async def _work(self, check: AnswerCheck) -> Any:
        guard = RepetitionGuard()
        chances = SecondChances()
        limit = self.max_steps
        while self._steps < limit:
            while self.inbox:
                await self._hear(UserMessage(text=well_formed(self.inbox.popleft()), during_turn=True))
                chances = SecondChances()
            reply = await self.condenser.next_reply(chances.may_be_empty)
            await self.checkpoints.ready()
            self._steps += 1
            self._record(reply)
            if reply.ending == "complete":
                text = await self._act(reply, guard, chances)
            else:
                text = self._send_back(reply, chances)
            if text is None or self.inbox:
                continue
            answer = check.read(text.strip())
            if not isinstance(answer, Feedback):
                return answer
            self._record(answer)
        raise Stopped("limit", f"Stopped at the limit of {limit} steps. Raise it with --max-steps.")

    def _send_back(self, reply: Reply, chances: SecondChances) -> str | None:
        """Tell the model that its reply was not complete. Return the answer if it has nothing more to say."""
        self._close_open_calls()
        outcome = chances.after(reply)
        if isinstance(outcome, Feedback):
            self._record(outcome)
            return None
        self._record(Notice(text=_SILENT_END))
        return outcome

    async def _act(self, reply: Reply, guard: RepetitionGuard, chances: SecondChances) -> str | None:
        """Run the reply's calls. Return the answer if it has none, or if one of them was `finish`."""
        context = self.toolbox.context
        context.answer = None
        results = []
        for call in reply.calls:
            results.append(await self.toolbox.run(call))
            if context.answer is not None:
                self._close_open_calls()
                break
        chances.note(reply, results)
        if context.answer is not None or not reply.calls:
            return context.answer or reply.text
        if warning := guard.check(reply.calls, results):
            self._record(warning)
        if self._settings.agent.use_microagents and self._settings.sandbox.mount_workspace:
            await self._add_scoped_guidance(reply)
        for notice in self.microagents.notices():
            self._record(notice)
        return None

    async def _add_scoped_guidance(self, reply: Reply) -> None:
        """Add the guidance for where the calls worked. It follows all their results, as providers require."""
        if wanted := await self._scoped.after(reply.calls):
            items = self._history.items
            told = {item.text for item in items if isinstance(item, Feedback) and item.reason == "microagent"}
            for event in self._scoped.events(wanted, told, self.conversation.masker.masked, self._models.get().window):
                self._record(event)

    async def _note_request(self, task: str | None, check: AnswerCheck) -> None:
        """The task is stored first, so that a failure to start does not lose it."""
        self._close_open_calls()
        if self.conversation.timeline.unfinished:
            self._record(Notice(text=_UNFINISHED_UNDO))
        ends_in_a_reply = task is None and isinstance(self._history.items[-1], Reply)  # Providers refuse that.
        if ends_in_a_reply or (not self._has_started and self._history.counts_on_sandbox):
            self._record(Feedback(reason="restart", text=render("restart", is_kept=self._settings.sandbox.persist)))
        if task is not None:
            await self._hear(UserMessage(text=well_formed(task), answer_schema=check.schema))
        if (is_read_only := self.toolbox.runtime.is_read_only) != self._history.is_told_read_only:
            self._record(
                Feedback(
                    reason="read-only" if is_read_only else "writable", text=render("mode", is_read_only=is_read_only)
                )
            )

    async def _start(self) -> None:
        self._models.get().begin_turn()
        self._scoped.begin_turn()
        while self._notices:
            self._record(self._notices.popleft())
        self.checkpoints.begin_turn()
        await warm_up(self.toolbox)
        self.checkpoints.record_if_ready()
        if not self._has_started:
            await start(self.conversation, self.toolbox, self.microagents, self.checkpoints)
            self._has_started = True
        self.condenser.offer(self.toolbox.offered_to(self._models.get().name), self.toolbox.can_search)
        if not self._history.is_briefed:
            await brief(self.conversation, self.toolbox)

    async def _hear(self, message: UserMessage) -> None:
        self._record(message)
        events = self.microagents.fired_by(message.text, self._history.microagents)
        for event in await in_thread(lambda: list(events)):  # A command's imports are read from the disk.
            self._record(event)

    def _close_open_calls(self) -> None:
        """Providers refuse a history in which a call has no result."""
        for call in self._history.open_calls:
            began = call.id in self._history.started
            note = (
                "Outcome unknown: the run stopped during this call. Check before you repeat it" if began else "Not run"
            )
            conclude(call, ToolResult(notes=(note,), is_error=True), self.toolbox.scope)

    def _end(self, status: Status, answer: Any = None, error: str | None = None) -> Result:
        with contextlib.suppress(StorageError):  # Then the next turn does it.
            self._close_open_calls()
        ledger, conversation = self.conversation.ledger, self.conversation.id
        result = Result(
            status=status,
            answer=answer,
            error=error,
            conversation=conversation,
            steps=self._steps,
            cost=ledger.cost,
            usage=ledger.usage,
        )
        self._record(result)
        return result
