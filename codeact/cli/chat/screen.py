"""The bottom of the terminal: what is going on, the input line and the status line. All else is printed above it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import DynamicCompleter, ThreadedCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import AnyFormattedText, StyleAndTextTuples, merge_formatted_text
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import DynamicKeyBindings, KeyBindingsBase
from prompt_toolkit.patch_stdout import StdoutProxy
from prompt_toolkit.styles import Style

from codeact.cli.chat.completion import InputCompleter
from codeact.cli.chat.pastes import Line, Pastes
from codeact.cli.chat.questions import KeyQuestion, Picker, Question, TextQuestion, fitted
from codeact.paths import state_folder

_STYLE = Style.from_dict(
    {
        "bottom-toolbar": "noreverse dim",
        "key": "bold",
        "question": "bold",
        "chosen": "bold ansicyan",
        "hint": "dim",
        "completion-menu": "bg:default default",
        "completion-menu.completion.current": "bg:default default reverse",
        "completion-menu.meta.completion": "bg:default default dim",
    }
)
_TICK_SECONDS = 0.2
_ESCAPE_SECONDS = 0.05
_QUIET_SECONDS = 0.4
_MENU_ROWS = 8


class Handler(Protocol):
    """The chat as the screen sees it: it takes the user's lines and keys, and supplies the text to show."""

    @property
    def is_working(self) -> bool: ...

    @property
    def is_moving(self) -> bool:
        """Tell whether the live area changes by itself."""

    @property
    def workspace(self) -> Path: ...

    @property
    def commands(self) -> Mapping[str, str]: ...

    def submit(self, line: Line) -> None: ...

    def interrupt(self) -> None: ...

    def drop_queue(self) -> None: ...

    def ask_to_leave(self) -> None: ...

    def open_fold(self) -> None: ...

    def live(self) -> str: ...

    def queued(self) -> list[str]: ...

    def status(self, width: int) -> str: ...

    def remark_on(self, typed: str) -> str: ...


@dataclass
class _Asked:
    """A question that waits for its answer."""

    question: Question
    answer: asyncio.Future[str | None]
    draft: Document | None = None
    """The half-typed message, once that has been put aside."""
    key: str = ""
    """The key whose follow-up is being asked."""

    @property
    def current(self) -> Question:
        if isinstance(self.question, KeyQuestion):
            return self.question.follow_ups.get(self.key, self.question)
        return self.question


class Screen:
    """Shows the input line, and asks questions there. `keys.py` says what each key does."""

    def __init__(self) -> None:
        self.handler: Handler | None = None
        self.early_lines: list[Line] = []
        """What the user has sent while there was no handler yet."""
        self.has_ended = asyncio.Event()
        self.hint = ""
        self.pastes = Pastes()
        self.keys: KeyBindingsBase | None = None
        self._asked: list[_Asked] = []
        self._one_at_a_time = asyncio.Lock()
        self._last_key_at = 0.0
        self._completer: ThreadedCompleter | None = None
        self._prompt = PromptSession[None](
            self._above_input,
            multiline=True,
            prompt_continuation="  ",
            history=_history(),
            completer=DynamicCompleter(lambda: None if self._is_answering else self._completer),
            reserve_space_for_menu=0,
            bottom_toolbar=self._status,
            key_bindings=DynamicKeyBindings(lambda: self.keys),
            style=_STYLE,
            erase_when_done=True,
        )
        app = self._prompt.app
        app.min_redraw_interval = 0.05
        app.ttimeoutlen = _ESCAPE_SECONDS
        app.key_processor.before_key_press += self._note_key
        app.before_render += self._make_room_for_menu

    @property
    def buffer(self) -> Buffer:
        return self._prompt.default_buffer

    @property
    def question(self) -> Question | None:
        return self._asked[-1].current if self._asked and not self._asked[-1].answer.done() else None

    @contextlib.asynccontextmanager
    async def shown(self) -> AsyncIterator[None]:
        drawn = asyncio.Event()
        self._prompt.app.after_render += lambda _: drawn.set()
        with StdoutProxy(0.02, raw=True) as above, contextlib.redirect_stdout(above), contextlib.redirect_stderr(above):
            prompting = asyncio.ensure_future(self._prompt.prompt_async(handle_sigint=False))
            prompting.add_done_callback(lambda _: drawn.set())
            prompting.add_done_callback(lambda _: self.has_ended.set())
            ticking = asyncio.ensure_future(self._keep_moving())
            try:
                await drawn.wait()
                yield
            finally:
                ticking.cancel()
                if self._prompt.app.is_running and not self._prompt.app.is_done:
                    self._prompt.app.exit()
                await asyncio.gather(prompting, return_exceptions=True)

    def attach(self, handler: Handler) -> None:
        self.handler = handler
        self._completer = ThreadedCompleter(InputCompleter(lambda: handler.commands, lambda: handler.workspace))
        self.redraw()

    def redraw(self) -> None:
        self._prompt.app.invalidate()

    def ring(self) -> None:
        self._prompt.app.output.bell()

    def give_back(self, text: str) -> None:
        """Put text in the input line, before whatever the user has typed since."""
        if text:
            self.buffer.document = Document("\n".join(filter(None, [text, self.buffer.text])))

    # Questions

    async def ask_key(self, question: KeyQuestion, show: Callable[[], None]) -> str:
        """Return the key that the user presses. `show` prints what the question is about."""
        async with self._one_at_a_time:
            # A key that was meant for an earlier question, or that begins a message, must not answer this one.
            while self._asked or (not self.buffer.text and time.monotonic() - self._last_key_at < _QUIET_SECONDS):
                await asyncio.sleep(_QUIET_SECONDS / 4)
            show()
            return await self.ask_now(question) or ""

    async def pick(self, prompt: str, rows: Sequence[str]) -> int | None:
        """Return the index of the row that the user picks, or None."""
        answer = await self.ask_now(Picker(prompt, rows))
        return None if answer is None else int(answer)

    async def ask_now(self, question: Question) -> str | None:
        """Ask what the user has called for, even over another question. Return None if they cancel it."""
        asked = _Asked(question, asyncio.get_running_loop().create_future())
        self._asked.append(asked)
        if not isinstance(question, KeyQuestion):
            self.put_draft_aside()
        self.redraw()
        try:
            return await asked.answer
        finally:
            self._asked.remove(asked)
            if asked.draft is not None:
                self.buffer.reset(asked.draft)
            self.redraw()

    def answer(self, answer: str | None) -> None:
        """Take the answer. A follow-up begins at once, since the keys for it may be waiting already."""
        asked = self._asked[-1]
        if asked.key and answer is None:
            asked.key = ""
            self.buffer.reset()
        elif asked.key:
            asked.answer.set_result(f"{asked.key} {answer}")
        elif isinstance(asked.question, KeyQuestion) and answer and answer in asked.question.follow_ups:
            asked.key = answer
            self.put_draft_aside()
        else:
            asked.answer.set_result(answer)

    def put_draft_aside(self) -> None:
        """Empty the input line until the question has been answered."""
        asked = self._asked[-1]
        texts = [asked.draft.text if asked.draft else "", self.buffer.text]
        asked.draft = Document("\n".join(filter(None, texts)))
        self.buffer.reset()

    # Drawing

    @property
    def _is_answering(self) -> bool:
        return isinstance(self.question, TextQuestion | Picker)

    @property
    def _width(self) -> int:
        return self._prompt.app.output.get_size().columns

    def _note_key(self, _: object) -> None:
        self._last_key_at = time.monotonic()
        self.hint = ""
        if not (self.buffer.text or self._asked):
            self.pastes.forget_words()

    def _make_room_for_menu(self, _: object) -> None:
        """At the foot of the terminal the menu would have no room, and room that is always kept would stay blank."""
        state = self.buffer.complete_state
        self._prompt.reserve_space_for_menu = min(_MENU_ROWS, len(state.completions)) + 1 if state else 0

    async def _keep_moving(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if self.handler and self.handler.is_moving and not self.question:
                self.redraw()

    def _above_input(self) -> AnyFormattedText:
        waiting = self.handler.queued() if self.handler else []
        queued: StyleAndTextTuples = [("class:hint", f"{fitted(row, self._width - 1)}\n") for row in waiting]
        if question := self.question:
            return [*queued, *question.shown(self.buffer.text, self._width)]
        live = ANSI(self.handler.live() if self.handler else "")
        return merge_formatted_text([live, queued, [("class:key", "> ")]])

    def _status(self) -> str:
        if self.handler is None:
            return "Loading"
        has_message = self.buffer.text and not self._is_answering
        remark = self.handler.remark_on(self.pastes.without_pastes(self.buffer.text)) if has_message else ""
        state = "working" if self.handler.is_working else "/help"
        if self.question:
            state = "waiting for you"
        if notice := self.hint or remark:
            return fitted(notice, self._width - 1)
        return f"{self.handler.status(self._width - len(state) - 4)} · {state}"


def _history() -> History:
    try:
        state_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path = state_folder() / "input-history"
        path.touch(0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)
