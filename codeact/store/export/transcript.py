"""The log regrouped for reading: each reply with its calls, and each call with its result."""

import base64
import contextlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from codeact.actions import Answer, Code, Patch
from codeact.builtin.catalog import action_of
from codeact.events import (
    Attempt,
    Call,
    Check,
    Condensed,
    Feedback,
    Fork,
    MicroagentFired,
    Observation,
    Reply,
    Result,
    ResultState,
    Spend,
    Start,
    SubAgentMessage,
    ToolCall,
    Undo,
    UserMessage,
)
from codeact.store.catalog import Listing, listing
from codeact.store.log import Log
from codeact.text import dollars, inert

RemarkKind = Literal[
    "user", "note", "guidance", "summary", "undo", "answer", "stopped", "sub-agent", "check", "attempt", "fork"
]

_SPEAKERS: dict[RemarkKind, str] = {
    "user": "User",
    "note": "Note to the model",
    "guidance": "Guidance",
    "summary": "Summary of the steps so far",
    "undo": "Undo",
    "answer": "Answer",
    "stopped": "Stopped",
    "sub-agent": "Sub-agent",
    "check": "Check",
    "attempt": "Attempt",
    "fork": "Fork",
}
_TROUBLES: dict[ResultState, str] = {"denied": "Denied", "interrupted": "Interrupted", "lost": "Outcome unknown"}


@dataclass
class Action:
    """One tool call, with its result if it has one."""

    call: Call
    has_run: bool = False
    result: Observation | None = None
    inner: list["Action | Remark"] = field(default_factory=list)
    """The calls that its code made, or the steps of its sub-agent."""
    is_final_answer: bool = False
    """Whether it gave the answer that ended the turn, which follows as a remark."""

    @property
    def trouble(self) -> str:
        """Return in a word or two what went wrong with the call, or nothing if it went well or still runs."""
        result = self.result
        if result is None:
            return "No result"
        if result.state in _TROUBLES:
            return _TROUBLES[result.state]
        has_failed = result.is_error or (result.exit_code and not result.is_unfinished)
        return "Failed" if has_failed else ""

    @property
    def source(self) -> tuple[str, str]:
        """Return a language, and the call as text in it."""
        match action_of(self.call):
            case Patch(text):
                return "diff", text
            case Code(runs_in="shell" | "kernel") as code if code.text.strip():
                return code.language, code.text
        return "json", json.dumps(self.call.arguments, indent=2, ensure_ascii=False)

    @property
    def outcome(self) -> str:
        return self.result.text if self.result else "[No result was recorded]"

    def images(self) -> Iterator[tuple[str, str]]:
        """Yield the media type and the base64 data of each image whose file still exists."""
        if not self.result:
            return
        for image in self.result.images:
            with contextlib.suppress(OSError):
                yield image.media_type, base64.b64encode(image.read_bytes()).decode()


@dataclass
class Step:
    """One reply of the model, with what it cost and the calls that it made."""

    reply: Reply
    spend: Spend | None
    actions: list[Action]


@dataclass
class Remark:
    """A message that is not a step, such as the user's request or the final answer."""

    kind: RemarkKind
    text: str
    time: float
    form: Literal["text", "markdown", "value"] = "text"
    """Only what a model wrote is Markdown. A value is a typed answer."""

    @property
    def speaker(self) -> str:
        """Return the heading that the message is shown under."""
        return _SPEAKERS[self.kind]


@dataclass
class Transcript:
    """A whole conversation in reading order, from which every export format is written."""

    listing: Listing
    start: Start | None = None
    entries: list[Step | Remark] = field(default_factory=list)
    spends: list[Spend] = field(default_factory=list)

    @property
    def title(self) -> str:
        return inert(" ".join(self.listing.task.split())[:80]) or self.listing.conversation

    @property
    def facts(self) -> str:
        cost = dollars(self.listing.cost)
        model = [self.start.model] if self.start else []
        steps = "1 step" if self.listing.steps == 1 else f"{self.listing.steps} steps"
        return " · ".join([self.listing.conversation, *model, self.listing.status, steps, cost])

    @classmethod
    def of(cls, log: Log) -> "Transcript":
        transcript = cls(listing(log))
        calls = _Calls(())
        entries = transcript.entries
        spends = transcript.spends
        for event in log.read():
            match event:
                case Start():
                    transcript.start = event
                case Spend():
                    spends.append(event)
                case Reply():
                    calls = _Calls(event.calls)
                    spend = spends[-1] if spends and spends[-1].purpose != "attempt" else None
                    entries.append(Step(event, spend, calls.of_reply))
                case ToolCall():
                    calls.begin(event)
                case Observation():
                    calls.end(event)
                case SubAgentMessage(kind="reply"):
                    calls.add_under(event.parent, Remark("sub-agent", event.text, event.time, "markdown"))
                case SubAgentMessage(kind="note"):
                    calls.add_under(event.parent, Remark("note", event.text, event.time))
                case MicroagentFired():
                    entries.append(Remark("guidance", event.in_words, event.time))
                case UserMessage():
                    entries.append(Remark("user", event.text, event.time))
                case Feedback():
                    entries.append(Remark("note", event.text, event.time))
                case Condensed(summary=str() as summary):
                    entries.append(Remark("summary", summary, event.time, "markdown"))
                case Check():
                    verdict = "passed" if event.passed else "failed"
                    entries.append(Remark("check", f"It {verdict}: {event.check}", event.time))
                case Attempt() if event.state != "started":
                    text = f"{event.conversation}, with {event.model}: {event.state}. {event.error or ''}"
                    entries.append(Remark("attempt", text.strip(), event.time))
                case Fork():
                    spends.clear()
                    entries.append(Remark("fork", f"All before this came from {event.source}.", event.time))
                case Undo():
                    entries.append(Remark("undo", _describe_undo(event), event.time))
                case Result(status="finished") if calls.of_reply:  # Otherwise the last reply is the answer already.
                    calls.mark_final_answer()
                    entries.append(_answer(event))
                case Result(error=str() as error):
                    entries.append(Remark("stopped", error, event.time))
        return transcript


class _Calls:
    """The calls of one reply, and all that they led to. A sub-agent's model may use an id that is taken."""

    def __init__(self, calls: Iterable[Call]) -> None:
        self.of_reply = [Action(call) for call in calls]
        self._by_id = {action.call.id: action for action in self.of_reply}
        self._by_parent_and_id: dict[tuple[str | None, str], Action] = {
            (None, action.call.id): action for action in self.of_reply
        }

    def begin(self, call: ToolCall) -> None:
        if call.parent is None:
            action = self._by_parent_and_id.get((None, call.id), Action(call))
            action.call = call  # A hook may have put another call in the place of the model's.
        else:
            action = Action(call)
            self.add_under(call.parent, action)
        action.has_run = True
        self._by_parent_and_id[call.parent, call.id] = action
        holder = self._by_id.get(call.id)
        if holder is None or holder.result or not holder.has_run:
            self._by_id[call.id] = action

    def end(self, result: Observation) -> None:
        if action := self._by_parent_and_id.get((result.parent, result.id)):
            action.result = result

    def add_under(self, parent: str, row: Action | Remark) -> None:
        if parent in self._by_id:
            self._by_id[parent].inner.append(row)

    def mark_final_answer(self) -> None:
        for action in self.of_reply:
            action.is_final_answer = isinstance(action_of(action.call), Answer) and not action.trouble


def _answer(result: Result) -> Remark:
    if isinstance(result.answer, str) and not result.answer_preview:
        return Remark("answer", result.answer, result.time, "markdown")
    value = result.answer_preview or json.dumps(result.answer, indent=2, ensure_ascii=False)
    return Remark("answer", value, result.time, "value")


def _describe_undo(undo: Undo) -> str:
    if undo.is_redo:
        return "The last undo was taken back."
    if undo.turns == 0:
        return "What the last undo left of git was taken back."
    return "The last turn was taken back." if undo.turns == 1 else f"The last {undo.turns} turns were taken back."
