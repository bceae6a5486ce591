"""Decides when each of the user's lines runs: at once, beside a turn, as steering, or after what is under way."""

import asyncio
from collections import deque
from collections.abc import Coroutine, Mapping
from pathlib import Path
from typing import Any

from codeact.cli.chat.pastes import Line
from codeact.cli.chat.questions import fitted
from codeact.cli.chat.screen import Screen
from codeact.cli.chat.session import Session
from codeact.cli.chat.state import Chat
from codeact.text import dollars, inert

_SHOWN_QUEUED = 5


class Runner:
    """Runs one line at a time, and tells the screen what to show round the input."""

    def __init__(self, chat: Chat, screen: Screen) -> None:
        self._chat = chat
        self._screen = screen
        self._session = Session(chat)
        self._queue: deque[Line] = deque()
        self._work: asyncio.Task[None] | None = None
        self._side_work: set[asyncio.Task[None]] = set()
        self._leaving: asyncio.Task[None] | None = None
        self._has_news = asyncio.Event()

    async def serve(self, first: str | None) -> None:
        """Return once the user has left, or the terminal has gone."""
        self._queue.extend([Line(first, first, is_from_keys=False)] if first else [])
        self._queue.extend(self._screen.early_lines)
        self._screen.attach(self)
        ended = asyncio.ensure_future(self._screen.has_ended.wait())
        ended.add_done_callback(lambda _: self._end())
        try:
            while not self._chat.has_ended:
                self._has_news.clear()
                for task in [task for task in self._side_work if task.done()]:
                    self._side_work.remove(task)
                    _raise_failure(task)
                if self._queue:
                    await self._run(self._queue.popleft())
                else:
                    await self._has_news.wait()
                self._screen.redraw()
        finally:
            ended.cancel()
            self.interrupt()
            await asyncio.gather(*self._side_work, return_exceptions=True)

    # What the user does

    def submit(self, line: Line) -> None:
        is_going_on = self._work is not None and not (self._work.done() or self._work.cancelling())
        if is_going_on and self._chat.is_in_turn and line.text.strip() == "/exit":
            self.ask_to_leave()
        elif is_going_on and self._session.can_run_beside(line):
            self._chat.echo(line.text)
            self._run_beside(self._session.handle(line, is_beside=True))
        else:
            may_steer = is_going_on and not self._has_queued_message
            if not (may_steer and self._session.steer(line)):
                self._queue.append(line)
                self._has_news.set()

    def interrupt(self) -> None:
        """Stop what runs, and drop what is queued. What the user sends from now on runs as usual."""
        self.drop_queue()
        for task in [self._work, *self._side_work]:
            if task is not None and not task.cancelling():
                task.cancel()

    def drop_queue(self) -> None:
        """Put the messages back in the input line, and name the commands."""
        messages = [line.text for line in self._queue if not self._session.is_command(line)]
        for line in self._queue:
            if self._session.is_command(line):
                self._chat.say(fitted(f"Not run: {line.text}", self._chat.console.width - 1), "yellow")
        self._queue.clear()
        self._screen.give_back("\n".join(messages))

    def ask_to_leave(self) -> None:
        """Leave, unless the user would rather keep what is running. Asking a second time is a yes."""

        async def leave() -> None:
            if await self._chat.may_stop_jobs("Leave"):
                self._end()

        if self._leaving is not None and not self._leaving.done():
            self._end()
        else:
            self._leaving = self._run_beside(leave())

    def open_fold(self) -> None:
        fold = self._chat.view.folds.open()
        if fold is None:
            self._screen.hint = "There is no earlier folded output."
            return
        self._chat.say(fitted(f"In full: {fold.title}", self._chat.console.width - 1), "bold")
        self._chat.console.print(fold.text, end="\n\n")

    # What the screen shows

    @property
    def is_working(self) -> bool:
        return self._is_running_a_line or any(not task.done() for task in self._side_work)

    @property
    def is_moving(self) -> bool:
        return self._chat.view.activity.is_active

    @property
    def workspace(self) -> Path:
        return self._chat.agent.workspace

    @property
    def commands(self) -> Mapping[str, str]:
        return {name: fitted(text, 60) for name, text in self._session.descriptions.items()}

    def live(self) -> str:
        console = self._chat.console
        with console.capture() as captured:
            console.print(self._chat.view.live(), end="")
        return captured.get()

    def queued(self) -> list[str]:
        rows = [f"Queued: {line.text}" for line in self._queue] if self._is_running_a_line else []
        if len(rows) > _SHOWN_QUEUED:
            rows[_SHOWN_QUEUED:] = [f"and {len(rows) - _SHOWN_QUEUED} more"]
        return rows

    def status(self, width: int) -> str:
        agent = self._chat.agent
        sandbox = (self._chat.sandbox.backend or "") if agent.settings.sandbox.is_isolated else "no sandbox"
        if agent.is_read_only:
            sandbox += " read-only"
        parts = [sandbox, f"context {agent.context_used:.0%}", dollars(agent.cost)]
        model = inert(agent.model)
        room = max(8, width - len(" · ".join(filter(None, parts))) - 3)
        name = model if len(model) <= room else fitted(model.rpartition("/")[2], room)
        return fitted(" · ".join(filter(None, [name, *parts])), width)

    def remark_on(self, typed: str) -> str:
        """Say before a message is sent which files would go with it."""
        mentions = self._session.mentions(Line(typed, typed))
        return f"Attaches {', '.join(path.name for path in mentions.files)}" if mentions.files else ""

    # Running

    @property
    def _is_running_a_line(self) -> bool:
        return self._work is not None and not self._work.done()

    @property
    def _has_queued_message(self) -> bool:
        """Tell whether a message waits for the turn's end, which a later one must not overtake."""
        return not all(map(self._session.is_command, self._queue))

    async def _run(self, line: Line) -> None:
        self._chat.echo(line.text)
        self._chat.has_shown_outcome = False
        self._work = asyncio.ensure_future(self._session.handle(line))
        await asyncio.wait([self._work])
        unread = self._session.withdraw()
        if self._work.cancelled():
            if not (self._chat.has_shown_outcome or self._chat.has_ended):
                self._chat.say("Stopped.\n", "yellow")
                unread = unread if self._session.is_command(line) else [line.text, *unread]
            self._screen.give_back("\n".join(unread))
        else:
            self._work.result()
            self._queue.extendleft([Line("\n".join(unread), "")] if unread else [])

    def _run_beside(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.ensure_future(work)
        self._side_work.add(task)
        task.add_done_callback(lambda _: self._has_news.set())
        task.add_done_callback(lambda _: self._screen.redraw())
        return task

    def _end(self) -> None:
        self._chat.has_ended = True
        self.interrupt()
        self._has_news.set()


def _raise_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled():
        task.result()
