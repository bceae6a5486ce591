"""Turns a conversation's events into the updates that an editor shows."""

import contextlib
import secrets
from collections import Counter
from collections.abc import Sequence
from typing import Any

from acp import schema

from codeact import Agent, CodeactError, events
from codeact.actions import Answer
from codeact.builtin.catalog import action_of
from codeact.cli import sentences
from codeact.cli.acp import markdown
from codeact.cli.acp.calls import CallView, image_blocks, text_content
from codeact.cli.acp.messages import Messages, Send

_INNER_CALLS_SHOWN = 20  # Under one parent. A loop can make thousands.
_MAX_LOCATIONS = 200
_SETUP = "setup"


class Updates:
    """Follows one session's events, as they happen or as they were stored."""

    def __init__(self, agent: Agent[str], send: Send, stored: Sequence[events.Event] | None = None) -> None:
        """`stored` is all the events, if they are replayed."""
        self.messages = Messages(send)
        self._agent = agent
        self._send = send
        self._is_replay = stored is not None
        self._changed_files = {
            name for each in stored or () if isinstance(each, events.Result) for name in each.files or ()
        }
        self._open: dict[str, tuple[str, CallView]] = {}
        """The calls that have no result yet, each with the id that the editor knows it by."""
        self._inner_calls: Counter[str] = Counter()
        self._attempts: dict[str, str] = {}
        """The names of this turn's attempts, by the parent that their requests for approval have."""
        self._askers: dict[str, str] = {}
        """That parent, by the id of each call that an attempt is about to ask for."""
        self._attempts_questions: set[str] = set()
        self._progress_id: str | None = None

    async def show(self, event: events.Event) -> None:
        if not isinstance(event, events.Progress | events.Spend):
            await self._end_progress(has_failed=isinstance(event, events.Result) and event.status != "finished")
        match event:
            case events.Delta(is_answer=True):
                await self.messages.stream_answer(event.text)
            case events.Delta():
                await self.messages.stream_reply(event.text)
            case events.ThinkingDelta():
                await self.messages.stream_thinking(event.text)
            case events.Thinking():
                await self.messages.end_thinking(event.text)
            case events.Reply():
                await self.messages.end_reply(event.text)
            case events.ToolCall():
                await self._begin_call(event)
            case events.LiveOutput():
                await self._show_output(event.text)
            case events.Observation():
                await self._end_call(event)
            case events.Progress():
                await self._show_progress(event.text)
            case events.UserMessage() if self._is_replay:
                await self._show_request(event)
            case events.Notice() if not self._is_replay:
                self.messages.note_possible_retry()
                await self.messages.say(
                    markdown.plain(f"Warning: {event.text}" if event.level == "warning" else event.text)
                )
            case events.Check():
                await self._show_check(event)
            case events.Approval(state="asked", parent=str(parent)) if parent in self._attempts:
                self._askers[event.id] = parent
            case events.Attempt():
                self._attempts[f"attempt-{event.number}"] = f"Attempt {event.number}"
                await self.messages.say(markdown.plain(sentences.on_attempt(event)))
            case events.Condensed():
                await self.messages.say(sentences.on_condensing(event))
            case events.Result():
                await self._end_turn(event)

    async def ask_about(self, call: events.Call) -> schema.ToolCallUpdate:
        """Return the call as a request for permission shows it. It is announced first, if it is new."""
        if self._attempts:
            return await self._ask_for_attempt(call)
        view = await self._view_of(call)
        fields: dict[str, Any] = {**view.fields(), "status": "pending"}
        shown_id = self._open[call.id][0] if call.id in self._open else await self._announce(**fields)
        self._open[call.id] = (shown_id, view)
        return schema.ToolCallUpdate(tool_call_id=shown_id, **fields)

    async def note_answer(self, shown_id: str, is_allowed: bool) -> None:
        if shown_id in self._attempts_questions:
            self._attempts_questions.remove(shown_id)
            await self._update(shown_id, status="completed" if is_allowed else "failed")
        elif is_allowed:
            await self._update(shown_id, status="in_progress")

    async def _ask_for_attempt(self, call: events.Call) -> schema.ToolCallUpdate:
        """An attempt works in a copy, and its calls are shown only if it wins. So this is no more than the question."""
        view = CallView(call, self._agent)
        view.guess_files(())
        fields: dict[str, Any] = {**view.fields(), "status": "pending"}
        asker = self._attempts.get(self._askers.pop(call.id, ""), "An attempt")
        fields["title"] = f"{asker}: {fields['title']}"
        shown_id = await self._announce(**fields)
        self._attempts_questions.add(shown_id)
        return schema.ToolCallUpdate(tool_call_id=shown_id, **fields)

    async def end_open_calls(self) -> None:
        """Leave nothing spinning. A call that a crash cut short has no result, and neither has a denied set-up."""
        while self._open:
            _, (shown_id, _) = self._open.popitem()
            await self._update(shown_id, status="failed")
        while self._attempts_questions:
            await self._update(self._attempts_questions.pop(), status="failed")
        self._attempts.clear()
        self._inner_calls.clear()
        await self._end_progress(has_failed=True)

    async def _show_request(self, message: events.UserMessage) -> None:
        if not message.during_turn:
            await self.end_open_calls()
        self.messages.note_break()
        await self._send(schema.UserMessageChunk(content=schema.TextContentBlock(text=message.text)))
        for block in image_blocks(message.images):
            await self._send(schema.UserMessageChunk(content=block))

    async def _view_of(self, call: events.Call) -> CallView:
        view = CallView(call, self._agent)
        if self._is_replay or self._attempts:  # A winner's calls are told after their changes have landed.
            view.guess_files(self._changed_files)
        else:
            await view.look_at_files()
        return view

    async def _begin_call(self, call: events.ToolCall) -> None:
        if isinstance(action_of(call), Answer):
            return
        if call.parent == _SETUP and _SETUP in self._open:  # This runs what the user was asked about.
            self._open[call.id] = self._open.pop(_SETUP)
            return
        if call.parent not in (None, _SETUP):
            self._inner_calls[call.parent] += 1
            if call.parent not in self._open or self._inner_calls[call.parent] > _INNER_CALLS_SHOWN:
                return
        view = await self._view_of(call)
        self._open[call.id] = (await self._announce(**view.fields(), status="in_progress"), view)

    async def _show_output(self, text: str) -> None:
        if self._open:
            shown_id, view = next(iter(self._open.values()))
            await self._update(shown_id, content=[*view.request(), text_content(markdown.excerpt(text))])

    async def _end_call(self, result: events.Observation) -> None:
        inner_calls = self._inner_calls.pop(result.id, 0)
        if result.id not in self._open:
            return
        shown_id, view = self._open.pop(result.id)
        content = await view.outcome(result)
        if inner_calls > _INNER_CALLS_SHOWN:
            content.append(text_content(f"It made {inner_calls:,} calls, and not all of them are shown."))
        has_failed = result.is_error or (result.exit_code or 0) > 0
        await self._update(shown_id, status="failed" if has_failed else "completed", content=content)

    async def _show_progress(self, text: str) -> None:
        if self._progress_id is None:
            self._progress_id = await self._announce(title=markdown.title(text), kind="other", status="in_progress")
        else:
            await self._update(self._progress_id, title=markdown.title(text))

    async def _end_progress(self, has_failed: bool) -> None:
        shown_id = self._progress_id
        self._progress_id = None
        if shown_id is not None:
            await self._update(shown_id, status="failed" if has_failed else "completed")

    async def _show_check(self, check: events.Check) -> None:
        if not check.passed:
            self.messages.note_refused_answer()
        await self._announce(
            title=markdown.title(sentences.on_check(check)),
            kind="execute",
            status="completed" if check.passed else "failed",
            content=[text_content(markdown.excerpt(check.output))] if check.output else [],
        )

    async def _end_turn(self, result: events.Result) -> None:
        await self.end_open_calls()
        await self.messages.end_turn("" if result.answer is None else str(result.answer))
        if result.files:
            await self._show_changes(result.files)
        is_shown_by_editor = result.status == "interrupted" or (result.status == "error" and not self._is_replay)
        if result.error and not is_shown_by_editor:
            await self.messages.say(markdown.plain(result.error))

    async def _show_changes(self, files: list[str]) -> None:
        """Commands and cells change files too, and only the checkpoints know how."""
        details = markdown.excerpt("\n".join(files))
        if not self._is_replay:
            with contextlib.suppress(CodeactError):
                details = markdown.excerpt(await self._agent.adiff(), "diff")
        paths = [self._agent.workspace / name for name in files[:_MAX_LOCATIONS]]
        await self._announce(
            title=markdown.title(f"Changed {files[0]}" if len(files) == 1 else f"Changed {len(files):,} files"),
            kind="other",
            status="completed",
            content=[text_content(details)],
            locations=[schema.ToolCallLocation(path=str(path)) for path in paths],
        )

    async def _announce(self, **fields: Any) -> str:
        """Show a new call, and return its id. A model's own ids may recur, so they are not used."""
        shown_id = f"call-{secrets.token_hex(6)}"
        self.messages.note_break()
        await self._send(schema.ToolCallStart(tool_call_id=shown_id, **fields))
        return shown_id

    async def _update(self, shown_id: str, **fields: Any) -> None:
        await self._send(schema.ToolCallProgress(tool_call_id=shown_id, **fields))
