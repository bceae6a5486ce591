"""The loop: at each step the model talks, which ends its turn, or acts."""

import asyncio
from typing import Any

from codeact.agent.conversation import Conversation
from codeact.agent.instructions import instructions
from codeact.builtin.toolbox import CELL, Toolbox
from codeact.config.loader import Configuration
from codeact.errors import CodeactError, ConfigError
from codeact.events import Listener, Notice, Result, Start, Status, ToolResult, UserMessage
from codeact.llm.model import Model
from codeact.llm.prompt import Prompt
from codeact.text import well_formed


class LimitReached(CodeactError):
    pass


class Loop:
    def __init__(self, configuration: Configuration, conversation: Conversation) -> None:
        self._settings = settings = configuration.settings
        self._conversation = conversation
        self._record = conversation.record
        self._history = conversation.history
        self._model = Model(settings.llm, self._record)
        self._toolbox = Toolbox(settings, self._record)
        self._warnings = [*configuration.warnings, *self._toolbox.warnings]
        self._one_turn = asyncio.Lock()
        self._has_started = False
        self._steps = 0

    async def run(self, task: str, listener: Listener | None = None) -> Result:
        if not task.strip():
            raise ConfigError("The task is empty. Say what the agent should do.")
        async with self._one_turn:
            self._steps, self._conversation.listener = 0, listener
            try:
                await self._start()
                self._record(UserMessage(text=well_formed(task)))
                while (answer := await self._step()) is None:
                    pass
            except asyncio.CancelledError:
                self._end("interrupted", error="Interrupted.")
                raise
            except ConfigError:
                raise
            except CodeactError as error:
                return self._end("limit" if isinstance(error, LimitReached) else "error", error=str(error))
            return self._end("finished", answer=answer)

    async def close(self) -> None:
        await self._toolbox.runtime.close()
        self._conversation.log.close()
        self._has_started = False

    async def _step(self) -> str | None:
        """Gives the answer, if this step ends the turn."""
        self._check_limits()
        reply = await self._model.reply(Prompt(self._history.instructions, self._history.items, self._toolbox.tools))
        self._steps += 1
        self._record(reply)
        if not reply.calls:
            return reply.text.strip()
        context = self._toolbox.context
        context.answer = None
        try:
            for call in reply.calls:
                await self._toolbox.run(call)
                if context.answer is not None:
                    return context.answer or reply.text.strip()
        finally:
            self._close_open_calls()
        return None

    async def _start(self) -> None:
        if self._has_started:
            return
        while self._warnings:
            self._record(Notice(text=self._warnings.pop(0)))
        runtime = self._toolbox.runtime
        launcher = await runtime.launcher()
        if self._model.why_chosen:
            self._record(Notice(level="info", text=self._model.why_chosen))
        await _together(runtime.start(warm_kernel=CELL in self._toolbox.names), self._model.load())
        self._record(
            Start(
                conversation=self._conversation.log.id,
                workspace=str(self._settings.core.workspace_base),
                model=self._model.name,
                sandbox=launcher.name,
                instructions=instructions(self._model, self._toolbox, launcher),
            )
        )
        self._has_started = True

    def _check_limits(self) -> None:
        limits, ledger = self._settings.core, self._conversation.ledger
        if self._steps >= limits.max_iterations:
            raise LimitReached(f"Stopped at the limit of {limits.max_iterations} steps. Raise it with --max-steps.")
        if limits.max_budget_per_task is not None and ledger.known_cost >= limits.max_budget_per_task:
            raise LimitReached(f"Stopped at the limit of ${limits.max_budget_per_task:g}. Raise it with --max-cost.")

    def _close_open_calls(self) -> None:
        """Providers refuse a history in which a call has no result."""
        for call in self._history.open_calls:
            note = (
                "Outcome unknown: the run stopped during this call" if call.id in self._history.started else "Not run"
            )
            self._toolbox.dispatcher.conclude(call, ToolResult(notes=(note,), is_error=True))

    def _end(self, status: Status, answer: Any = None, error: str | None = None) -> Result:
        ledger = self._conversation.ledger
        result = Result(
            status=status,
            answer=answer,
            error=error,
            conversation=self._conversation.log.id,
            steps=self._steps,
            cost=ledger.cost,
            usage=ledger.usage,
        )
        self._record(result)
        return result


async def _together(*coroutines: Any) -> None:
    """The first failure cancels the rest, and is raised as itself."""
    try:
        async with asyncio.TaskGroup() as group:
            for coroutine in coroutines:
                group.create_task(coroutine)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
