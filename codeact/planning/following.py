"""Follows a plan while the model writes it, so that its first steps can run before its last are written."""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

from codeact.planning.draft import Draft, Form
from codeact.planning.executor import Executor
from codeact.planning.models import PartialPlanResult
from codeact.planning.reader import PlanReader
from codeact.portal import in_thread


class _Progress(NamedTuple):
    """The steps that one piece of text has completed, and the plan's other fields by then."""

    draft: Draft
    steps: list[Any]
    head: dict[str, Any]


class Follower:
    """Reads the pieces of each attempt at a plan as they come, and checks their steps in order, in a thread."""

    def __init__(self, form: Form, executor: Executor | None, emit: Callable[[PartialPlanResult], None]) -> None:
        """Make a follower. Without an executor, it shows the steps but does not run them."""
        self._form = form
        self._executor = executor
        self._emit = emit
        self._progress: asyncio.Queue[_Progress | None] = asyncio.Queue()

    def begin_try(self) -> Callable[[str], None]:
        """Return the function that takes the pieces of a new attempt."""
        reader = PlanReader()
        draft = Draft(self._form)

        def read(piece: str) -> None:
            head = reader.head
            steps = list(reader.feed(piece))
            if steps or reader.head != head:
                self._progress.put_nowait(_Progress(draft, steps, reader.head))

        return read

    def end(self) -> None:
        self._progress.put_nowait(None)

    async def check_until_end(self) -> None:
        draft = None
        while (progress := await self._progress.get()) is not None:
            if self._executor is not None and progress.draft is not draft:
                self._executor.begin_draft()
            draft = progress.draft
            ready = await in_thread(draft.extend, progress.steps) if progress.steps else []
            if self._executor is not None:
                for step in ready:
                    self._executor.add(step)
            self._emit(PartialPlanResult(draft.so_far(progress.head)))
