"""The bottom of the terminal: what is going on, the input line and the status line. All else is printed above it."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Protocol

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.formatted_text import AnyFormattedText, merge_formatted_text
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import StdoutProxy
from prompt_toolkit.styles import Style

from codeact.paths import state_folder

_STYLE = Style.from_dict({"bottom-toolbar": "noreverse ansibrightblack", "prompt": "bold"})


class LineHandler(Protocol):
    """The chat session as the screen sees it: it handles the user's lines, and supplies the text to show."""

    @property
    def has_ended(self) -> bool: ...

    @property
    def workspace(self) -> Path: ...

    @property
    def command_names(self) -> list[str]: ...

    async def handle(self, line: str) -> None: ...

    def interject(self, text: str) -> bool: ...

    def withdraw(self) -> list[str]: ...

    def echo(self, text: str) -> None: ...

    def live(self) -> str: ...

    def status(self, width: int) -> str: ...


class Screen(Completer):
    """The input line with its keys and completion, the live area above it, and the status line below."""

    def __init__(self) -> None:
        self._session: LineHandler | None = None
        self._lines: asyncio.Queue[str | None] = asyncio.Queue()
        self._work: asyncio.Task[None] | None = None
        self._question: tuple[str, asyncio.Future[str]] | None = None
        self._asking = asyncio.Lock()
        self._hint = ""
        self._prompt = PromptSession[None](
            self._above_input,
            multiline=True,
            prompt_continuation="  ",
            history=_history(),
            completer=self,
            reserve_space_for_menu=0,
            bottom_toolbar=self._status,
            key_bindings=self._keys(),
            style=_STYLE,
            erase_when_done=True,
        )
        self._prompt.app.min_redraw_interval = 0.05

    @contextlib.asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        drawn = asyncio.Event()
        self._prompt.app.after_render += lambda _: drawn.set()
        with StdoutProxy(0.02, raw=True) as above, contextlib.redirect_stdout(above), contextlib.redirect_stderr(above):
            prompting = asyncio.ensure_future(self._prompt.prompt_async(handle_sigint=False))
            prompting.add_done_callback(lambda _: drawn.set())
            prompting.add_done_callback(lambda _: self._leave())
            try:
                await drawn.wait()
                yield
            finally:
                if self._prompt.app.is_running and not self._prompt.app.is_done:
                    self._prompt.app.exit()
                await asyncio.gather(prompting, return_exceptions=True)

    async def serve(self, session: LineHandler, first: str | None) -> None:
        self._session = session
        self.redraw()
        line = first or await self._lines.get()
        while line is not None:
            session.echo(line)
            self._work = asyncio.ensure_future(session.handle(line))
            await asyncio.wait([self._work])
            unsent = "\n".join(session.withdraw())
            if self._work.cancelled():
                self._prompt.default_buffer.insert_text(unsent)
            else:
                self._work.result()
                self._submit(unsent)
            self.redraw()
            line = None if session.has_ended else await self._lines.get()

    def redraw(self) -> None:
        self._prompt.app.invalidate()

    async def ask(self, show: Callable[[], None], question: str) -> str:
        """Return the user's answer. A message that was half typed is put aside, so that it cannot become the answer."""
        async with self._asking:
            buffer = self._prompt.default_buffer
            answer = asyncio.get_running_loop().create_future()
            typed = buffer.document
            self._question = (question, answer)
            buffer.reset()
            show()
            self.redraw()
            try:
                return str(await answer)
            finally:
                self._question = None
                buffer.reset(typed)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        if self._session and re.fullmatch(r"/\S*", text):
            yield from (Completion(name, -len(text)) for name in self._session.command_names if name.startswith(text))
        elif self._session and (mention := re.search(r"(?<!\S)@(\S*/)?([^\s/]*)$", text)):
            with contextlib.suppress(OSError), os.scandir(self._session.workspace / (mention[1] or "")) as entries:
                matching = [each for each in entries if each.name.startswith(mention[2])]
                names = sorted(f"{each.name}/" if each.is_dir() else each.name for each in matching)
                visible = (name for name in names if name.isprintable() and (mention[2] or name[0] != "."))
                yield from (Completion(name, -len(mention[2])) for name in visible)

    @property
    def _is_working(self) -> bool:
        return self._work is not None and not self._work.done()

    def _above_input(self) -> AnyFormattedText:
        if self._question:
            return [("class:prompt", self._question[0])]
        live = ANSI(self._session.live() if self._session and self._is_working else "")
        return merge_formatted_text([live, [("class:prompt", "> ")]])

    def _status(self) -> str:
        state = "working (Ctrl-C stops)" if self._is_working else (self._hint or "/help")
        width = self._prompt.app.output.get_size().columns - len(state) - 4
        status = self._session.status(width) if self._session else "Loading"
        return f"{status} · {state}"

    def _leave(self) -> None:
        self._interrupt()
        self._lines.put_nowait(None)

    def _interrupt(self) -> None:
        if self._work and not self._work.cancelling():
            self._work.cancel()

    def _submit(self, text: str) -> None:
        if self._question and not self._question[1].done():
            self._question[1].set_result(text)
        elif text.strip() and not (self._is_working and self._session and self._session.interject(text)):
            self._lines.put_nowait(text)

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter", filter=~is_searching)
        def _enter(event: KeyPressEvent) -> None:
            buffer = event.current_buffer
            self._hint = ""
            if buffer.text.endswith("\\"):
                buffer.document = Document(buffer.text[:-1] + "\n")
                return
            text = buffer.text
            buffer.reset(append_to_history=not self._question)
            self._submit(text)

        @keys.add("escape", "enter")
        def _new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-c")
        def _stop(event: KeyPressEvent) -> None:
            if self._is_working:
                self._interrupt()
            else:
                event.current_buffer.reset()
                self._hint = "Ctrl-D leaves"

        return keys


def _history() -> History:
    try:
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path = state_folder() / "input-history"
        path.touch(0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)
