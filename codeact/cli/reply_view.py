"""Prints the model's thinking and replies as they stream."""

import re

from rich.console import Console, RenderableType

from codeact import events
from codeact.cli.display import markdown, plain, print_prose
from codeact.cli.folds import Folds

_LIVE_CHARS = 4000
_FENCE = re.compile(r"^\s*(```|~~~)", re.MULTILINE)


class ReplyView:
    """Prints each finished paragraph for good, so that a long reply scrolls, and gives the rest as `draft`."""

    def __init__(self, console: Console, folds: Folds, is_chat: bool) -> None:
        """Outside a chat, the answer is not shown here: it goes to stdout."""
        self._console = console
        self._folds = folds
        self._is_chat = is_chat
        self._shown_reply = ""
        self.drop_draft()

    def drop_draft(self) -> None:
        self._thought = ""
        self._answer = ""
        self._draft = ""
        self._streamed = 0  # How much of the draft has been printed.

    def draft(self) -> RenderableType | None:
        """Return what is still being written."""
        if draft := f"{self._draft[self._streamed :]}\n\n{self._answer}".strip():
            return markdown(draft[-_LIVE_CHARS:])
        return plain(self._thought[-_LIVE_CHARS:].strip(), "dim italic") if self._thought and not self._draft else None

    def show(self, event: events.Delta | events.ThinkingDelta | events.Thinking | events.Reply) -> None:
        match event:
            case events.Delta(is_answer=True):
                self._answer += event.text  # It is printed for good only once the run has ended with it.
            case events.Delta():
                self._stream(event.text)
            case events.ThinkingDelta():
                self._thought += event.text
            case events.Thinking():
                self._show_thinking(event.text)
            case events.Reply():
                self._show_reply(event)

    def show_answer(self, answer: object) -> None:
        if answer is not None and answer != self._shown_reply:
            self.print_text(str(answer))

    def _show_reply(self, reply: events.Reply) -> None:
        if self._is_chat or reply.calls:
            printed = self._draft[: self._streamed]
            is_continued = reply.text.startswith(printed)
            self.print_text(reply.text.removeprefix(printed) if is_continued or not reply.calls else "")
            self._shown_reply = reply.text.strip()
        self.drop_draft()

    def _show_thinking(self, text: str) -> None:
        """Print it once, above its reply: when that begins, or else when the whole of it is known."""
        if not (self._thought and self._draft):
            thinking = plain(text.strip(), "dim italic")
            print_prose(self._console, self._folds.folded(thinking, "The model's thinking"))

    def _stream(self, text: str) -> None:
        if self._thought and not self._draft:
            self._show_thinking(self._thought)
        self._draft += text
        end = self._draft.rfind("\n\n", self._streamed)
        has_new_paragraph = self._is_chat and "\n" in text and end > self._streamed
        if has_new_paragraph and len(_FENCE.findall(self._draft, 0, end)) % 2 == 0:
            self.print_text(self._draft[self._streamed : end])
            self._streamed = end

    def print_text(self, text: str) -> None:
        if text.strip() and self._console.is_terminal:
            self._console.print(markdown(text), soft_wrap=False)
            self._console.print()
        elif text.strip():
            self._console.print(plain(text.strip()))
