"""What each method of `Agent` does, on the core's loop."""

import contextlib
import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from codeact.agent import undo_text
from codeact.agent.answers import AnswerCheck
from codeact.agent.assembly import Assembly
from codeact.agent.given import Given
from codeact.agent.loop import ActiveTurn
from codeact.agent.operations import Operations
from codeact.agent.startup import model_fields
from codeact.agent.turn_diff import diff_of_turns
from codeact.agent.undo import Undoer, UndoRequest, advice_on
from codeact.agent.undo_report import UndoReport
from codeact.builtin.listing import tools_as_text
from codeact.errors import ConfigError, Interrupted, StorageError
from codeact.events import Listener, Result, Start
from codeact.portal import despite_cancellation, in_thread
from codeact.store.export.formats import exported
from codeact.tools.dependency import Deps, set_all

T = TypeVar("T")


class Controller:
    """Drives one agent's parts. It does not refer to the `Agent`, so that a dropped one can be collected and closed."""

    def __init__(self, parts: Assembly, deps: Deps) -> None:
        self.parts = parts
        self.deps = deps
        self.operations = Operations(parts.hooks)

    async def run(
        self,
        task: str | None,
        output_type: Any,
        listener: Listener | None,
        max_steps: int | None,
        variables: Any,
        attachments: Any,
    ) -> Result:
        if not isinstance(task, str | None):
            raise ConfigError(f"The task must be text, but it is of type {type(task).__name__}.")
        if max_steps is not None and not (isinstance(max_steps, int) and max_steps > 0):
            raise ConfigError(f"max_steps cannot be {max_steps!r}. It should be a whole number above 0.")
        turn = ActiveTurn(task, AnswerCheck(output_type), max_steps or self.parts.settings.core.max_iterations)
        set_all(self.deps)
        try:
            work = functools.partial(self._take_turn, turn, listener, variables, attachments)
            return await self.operations.run(work, is_exclusive=True, may_block_loop=not self.parts.hooks.are_set)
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

    async def _take_turn(self, turn: ActiveTurn, listener: Listener | None, variables: Any, attachments: Any) -> Result:
        if variables is not None or attachments is not None:
            turn.given = await in_thread(Given.checked, variables, attachments)
        loop = self.parts.loop
        with contextlib.ExitStack() as stack:
            if listener is not None:
                loop.conversation.listeners.append(listener)
                stack.callback(loop.conversation.listeners.remove, listener)
            return await loop.run(turn)

    async def start(self) -> None:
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

    async def reset(self) -> None:
        async def start_over() -> None:
            await self.parts.runtime.reset()
            await despite_cancellation(in_thread(self.parts.begin_new_conversation))  # It reads guidance from disk.

        await self.operations.run(start_over, is_exclusive=True)

    async def describe_tools(self) -> str:
        toolbox = self.parts.loop.toolbox
        await self.operations.run(toolbox.load)
        return tools_as_text(toolbox, toolbox.scope.models.get().name)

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

        return "".join(f"{line}\n" for line in await self.operations.run(lambda: _until_stopped(work)))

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

        return await self.operations.run(lambda: _until_stopped(work), is_exclusive=True)

    async def close(self) -> None:
        await self.operations.close(self.parts.close)


async def _until_stopped(work: Callable[[threading.Event], T]) -> T:
    """Run the work in a thread. Cancelling asks it to stop, and its own outcome then says how far it came."""
    stop = threading.Event()
    return await despite_cancellation(in_thread(work, stop), stop.set)
