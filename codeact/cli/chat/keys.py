"""What each key does in the input line, and while that asks a question."""

import asyncio
import time

from prompt_toolkit.application import get_app
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from codeact.cli.chat.pastes import Line
from codeact.cli.chat.questions import KeyQuestion, Picker, TextQuestion
from codeact.cli.chat.screen import Screen

_DOUBLE_PRESS_SECONDS = 0.6
_PAUSE_SECONDS = 0.35
_MOVES = {"up": -1, "c-p": -1, "down": 1, "c-n": 1, "pageup": -10, "pagedown": 10}
_REWIND = Line("/rewind", "")


class Keyboard:
    """The key bindings of one screen."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._escaped_at = 0.0
        self._began_at: KeyQuestion | None = None
        """The question that was showing when the input line got its first key."""
        self.bindings = KeyBindings()
        self._bind()

    def _bind(self) -> None:
        screen = self._screen
        add = self.bindings.add
        is_empty = Condition(lambda: not screen.buffer.text)
        asks_key = Condition(lambda: isinstance(screen.question, KeyQuestion)) & ~is_searching
        is_picking = Condition(lambda: isinstance(screen.question, Picker))
        may_answer = Condition(lambda: self._may_become_answer)
        has_handler = Condition(lambda: screen.handler is not None)
        is_after_paste = Condition(lambda: bool(screen.pastes.label_ending(screen.buffer.document.text_before_cursor)))
        # Alt sends Esc and its key together, so an Esc with nothing behind it is the key itself.
        is_lone_key = Condition(lambda: not get_app().key_processor.input_queue)
        has_use = ~is_searching & (is_empty | has_completions | Condition(lambda: self._is_busy))

        add("enter", filter=~is_searching)(self._enter)
        add("escape", "enter")(self._new_line)
        add("escape", filter=is_lone_key & has_use, eager=True)(self._escape)
        add("escape", "escape", filter=has_use, eager=True)(self._escape_twice)
        add("c-c")(self._stop)
        add("c-d", filter=is_empty & has_handler & ~is_searching)(self._leave)
        add("c-o", filter=has_handler)(self._open_fold)
        add(Keys.BracketedPaste, filter=~is_searching)(self._paste)
        add("backspace", filter=is_after_paste & ~is_searching)(self._delete_paste)
        add(Keys.Any, filter=asks_key & (is_empty | may_answer))(self._type_at_question)
        add("tab", filter=asks_key & ~is_empty & ~has_completions)(lambda _: screen.put_draft_aside())
        for key, steps in _MOVES.items():
            add(key, filter=is_picking)(lambda _, steps=steps: self._move(steps))

    @property
    def _is_busy(self) -> bool:
        screen = self._screen
        return screen.question is not None or (screen.handler is not None and screen.handler.is_working)

    @property
    def _may_become_answer(self) -> bool:
        question = self._screen.question
        typed = self._screen.buffer.text
        return isinstance(question, KeyQuestion) and bool(question.key_for(typed) or question.refusal_of(typed))

    def _enter(self, event: KeyPressEvent) -> None:
        screen = self._screen
        buffer = screen.buffer
        question = screen.question
        if isinstance(question, Picker):
            if (chosen := question.chosen(buffer.text)) is not None:
                screen.answer(str(chosen))
        elif buffer.text.endswith("\\"):
            buffer.document = Document(buffer.text[:-1] + "\n")
        elif isinstance(question, TextQuestion):
            screen.answer(screen.pastes.line_of(buffer.text).text)
        elif not buffer.text.strip():
            buffer.reset()
        elif not (question and self._answer(question, buffer.text)):
            line = screen.pastes.line_of(buffer.text)
            buffer.document = Document(line.text)  # The history keeps the paste, since its label would not last.
            buffer.reset(append_to_history=True)
            self._submit(line)

    def _submit(self, line: Line) -> None:
        if self._screen.handler is None:
            self._screen.early_lines.append(line)
        else:
            self._screen.handler.submit(line)

    def _new_line(self, event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    def _escape(self, event: KeyPressEvent) -> None:
        screen = self._screen
        if screen.buffer.complete_state:
            screen.buffer.cancel_completion()
        elif self._is_busy:
            self._stop(event)
        elif screen.handler is not None and not screen.buffer.text:
            if time.monotonic() - self._escaped_at < _DOUBLE_PRESS_SECONDS:
                self._submit(_REWIND)
            else:
                self._escaped_at = time.monotonic()
                screen.hint = "Press Esc again to go back to an earlier turn."

    def _escape_twice(self, event: KeyPressEvent) -> None:
        was_busy = self._is_busy
        self._escape(event)
        if not was_busy:
            self._escape(event)

    def _stop(self, event: KeyPressEvent) -> None:
        screen = self._screen
        question = screen.question
        if isinstance(question, Picker | TextQuestion):
            screen.answer(None)
        elif question is not None and question.on_escape is not None:
            screen.answer(question.on_escape)
            if screen.handler is not None:
                screen.handler.drop_queue()
        elif screen.handler is not None and screen.handler.is_working:
            screen.handler.interrupt()
        else:
            event.current_buffer.reset()
            screen.hint = "Ctrl-D leaves."

    def _leave(self, event: KeyPressEvent) -> None:
        assert self._screen.handler is not None
        self._screen.handler.ask_to_leave()

    def _open_fold(self, event: KeyPressEvent) -> None:
        assert self._screen.handler is not None
        self._screen.handler.open_fold()

    def _paste(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.insert_text(self._screen.pastes.insertion_for(event.data, buffer.document.text_before_cursor))

    def _delete_paste(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.delete_before_cursor(len(self._screen.pastes.label_ending(buffer.document.text_before_cursor) or ""))

    def _type_at_question(self, event: KeyPressEvent) -> None:
        """Take a key as the answer once no other follows it, since `a` also begins `actually, no`."""
        screen = self._screen
        question = screen.question
        assert isinstance(question, KeyQuestion)
        if not event.data.isprintable():
            return
        if not screen.buffer.text:
            self._began_at = question
        screen.buffer.insert_text(event.data, fire_event=False)
        typed = screen.buffer.text
        if typed.lower() in question.follow_ups:
            self._answer(question, typed)
        else:
            asyncio.get_running_loop().call_later(_PAUSE_SECONDS, self._answer, question, typed)

    def _answer(self, question: KeyQuestion, typed: str) -> bool:
        """Answer the question if that is all that has been typed since it was asked, and tell whether it was."""
        screen = self._screen
        if not (screen.question is question is self._began_at and screen.buffer.text == typed):
            return False
        key = question.key_for(typed)
        refusal = question.refusal_of(typed)
        if key is None and refusal is None:
            return False
        screen.buffer.reset()
        if key is not None:
            screen.answer(key)
        screen.hint = refusal or ""
        screen.redraw()
        return True

    def _move(self, steps: int) -> None:
        question = self._screen.question
        assert isinstance(question, Picker)
        question.move(self._screen.buffer.text, steps)
