"""Runs each step as soon as its inputs exist."""

import asyncio
import contextvars
import json
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from codeact.deadlines import awake_timeout
from codeact.errors import ToolError
from codeact.planning.checking import CheckedStep
from codeact.planning.models import StepResult
from codeact.planning.references import replaced
from codeact.portal import in_thread, together
from codeact.tools.dispatch import Dispatcher
from codeact.tools.scope import Scope
from codeact.tracing.spans import span

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 10


@dataclass(frozen=True)
class Limits:
    """An app's limits on how many steps run at once, how long each may take, and how often it is retried."""

    max_parallel_steps: int
    step_timeout: float | None
    step_retries: int


class _Outcome(NamedTuple):
    """The value that a step returned, or the reason why it has none."""

    value: Any = None
    error: str | None = None


class Executor:
    """Runs the steps of a plan as a data-flow graph.

    A plan may be written several times. A step that comes again with the same inputs does not run again.
    """

    def __init__(self, scope: Scope, limits: Limits, emit: Callable[[StepResult], None]) -> None:
        self._scope = scope
        self._limits = limits
        self._emit = emit
        self._context = contextvars.copy_context()  # Otherwise a step would be traced under the planner.
        self._slots = asyncio.Semaphore(limits.max_parallel_steps)
        self._runs: dict[tuple[str, int], asyncio.Task[_Outcome]] = {}
        self._reported: set[tuple[int, asyncio.Task[_Outcome]]] = set()
        self._draft: list[tuple[CheckedStep, asyncio.Task[_Outcome]]] = []
        self._repeats = Counter[str]()

    def begin_draft(self) -> None:
        self._draft = []
        self._repeats = Counter()

    def add(self, checked: CheckedStep) -> None:
        inputs = {each.step: self._draft[each.step][1] for each in checked.references}
        arguments = replaced(checked.arguments, lambda each: {"run": id(inputs[each.step]), "field": each.field})
        call = json.dumps([checked.tool.name, arguments], sort_keys=True)
        self._repeats[call] += 1  # A plan that rolls a die twice means two rolls.
        key = (call, self._repeats[call])
        if key not in self._runs:
            self._runs[key] = asyncio.create_task(self._run(checked, inputs), context=self._context.copy())
        index = len(self._draft)
        run = self._runs[key]
        self._draft.append((checked, run))
        run.add_done_callback(lambda _: self._report(index, run))

    async def results(self) -> list[StepResult]:
        """Wait for the steps of the last draft and return their results. Cancel those that only earlier drafts had."""
        wanted = {run for _, run in self._draft}
        for run in set(self._runs.values()) - wanted:
            run.cancel()
        await together(*(asyncio.wait_for(run, None) for run in wanted))
        return [self._result(index) for index in range(len(self._draft))]

    async def close(self) -> None:
        for run in self._runs.values():
            run.cancel()
        await asyncio.gather(*self._runs.values(), return_exceptions=True)

    def _result(self, index: int) -> StepResult:
        checked, run = self._draft[index]
        return StepResult(run.result().value, checked.step, index, run.result().error)

    def _report(self, index: int, run: asyncio.Task[_Outcome]) -> None:
        is_current = index < len(self._draft) and self._draft[index][1] is run
        if is_current and not (run.cancelled() or run.exception()) and (index, run) not in self._reported:
            self._reported.add((index, run))
            self._emit(self._result(index))

    async def _run(self, checked: CheckedStep, inputs: dict[int, asyncio.Task[_Outcome]]) -> _Outcome:
        for index, run in inputs.items():
            if (await run).error is not None:
                return _Outcome(error=f"Skipped, since it needs step {index}, which gave no result.")
        try:
            arguments = checked.arguments
            if inputs:  # Picking a field may run a property of the user's.
                values = {index: run.result().value for index, run in inputs.items()}
                arguments = await in_thread(replaced, arguments, lambda each: each.pick(values[each.step]))
        except ToolError as error:
            return _Outcome(error=str(error))
        async with self._slots:
            with span("step", {"step": checked.step}) as traced:
                outcome = await self._attempt(checked, arguments)
                for retry in range(self._limits.step_retries):
                    if outcome.error is not None:
                        await asyncio.sleep(min(_FIRST_RETRY_SECONDS * 2**retry, _LONGEST_RETRY_SECONDS))
                        outcome = await self._attempt(checked, arguments)
                traced.output = outcome._asdict()
        return outcome

    async def _attempt(self, checked: CheckedStep, arguments: dict[str, Any]) -> _Outcome:
        seconds = self._limits.step_timeout
        tool = checked.tool
        try:
            async with awake_timeout(math.inf if seconds is None else seconds):
                outcome = await Dispatcher([tool]).invoke(tool.name, arguments, self._scope)
        except TimeoutError:
            return _Outcome(error=f"It was given up after {seconds:g} s.")
        return _Outcome(error=outcome.result.text) if outcome.result.is_error else _Outcome(outcome.value)
