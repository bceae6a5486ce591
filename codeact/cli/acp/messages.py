"""Sends an editor the text of a thread. What is sent cannot be taken back, so nothing may be sent twice."""

from collections.abc import Awaitable, Callable
from typing import Any

from acp import schema

Send = Callable[[Any], Awaitable[None]]


class Messages:
    """Streams the model's thinking, replies and answer, and puts our own paragraphs between them."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._reply = ""
        """What the editor has got of the model's last reply."""
        self._answer = ""
        """What it has got of the model's message to `finish`."""
        self._is_reply_over = False
        self._may_be_retried = False
        self._has_streamed_thinking = False
        self._is_after_text = False

    def note_break(self) -> None:
        """Note that the editor has shown something else, so that the next text needs no gap before it."""
        self._is_after_text = False

    def note_possible_retry(self) -> None:
        """Take any more text for that of a new request, which begins its reply again."""
        self._may_be_retried = True

    def note_refused_answer(self) -> None:
        self._answer = ""

    async def say(self, text: str) -> None:
        """Show Markdown as a paragraph of its own."""
        await self._write(text, is_new_paragraph=True)

    async def stream_thinking(self, text: str) -> None:
        self._has_streamed_thinking = True
        await self._send(schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)))

    async def end_thinking(self, text: str) -> None:
        if not self._has_streamed_thinking:
            await self.stream_thinking(text)

    async def stream_reply(self, text: str) -> None:
        if self._is_reply_over or self._may_be_retried:
            self._forget_reply()
        await self._write(text, is_new_paragraph=not self._reply)
        self._reply += text

    async def end_reply(self, text: str) -> None:
        await self._write_rest(text, "" if self._is_reply_over else self._reply)
        self._reply = text
        self._is_reply_over = True
        self._has_streamed_thinking = False

    async def stream_answer(self, text: str) -> None:
        await self._write(text, is_new_paragraph=not self._answer)
        self._answer += text

    async def end_turn(self, answer: str) -> None:
        if answer.strip() != self._reply.strip():
            await self._write_rest(answer, self._answer)
        self._forget_reply()
        self._has_streamed_thinking = False

    def _forget_reply(self) -> None:
        self._reply = ""
        self._answer = ""
        self._is_reply_over = False
        self._may_be_retried = False

    async def _write(self, text: str, is_new_paragraph: bool) -> None:
        gap = "\n\n" if is_new_paragraph and self._is_after_text else ""
        self._is_after_text = True
        await self._send(schema.AgentMessageChunk(content=schema.TextContentBlock(text=gap + text)))

    async def _write_rest(self, text: str, streamed: str) -> None:
        """Send what has not been streamed of this text."""
        if text.strip() in streamed:
            return
        is_continued = bool(streamed.strip()) and text.lstrip().startswith(streamed.lstrip())
        rest = text.lstrip().removeprefix(streamed.lstrip())
        await self._write(rest, is_new_paragraph=not is_continued)
