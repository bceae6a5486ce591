"""The log regrouped for reading: each reply with its calls, and each call with its result."""

import base64
import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from codeact.actions import Code, Patch
from codeact.builtin.catalog import action_of
from codeact.events import (
    Attempt,
    Call,
    Check,
    Condensed,
    Feedback,
    Fork,
    Observation,
    Reply,
    Result,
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

RemarkKind = Literal["user", "note", "summary", "undo", "answer", "stopped", "sub-agent", "check", "attempt", "fork"]

_SPEAKERS: dict[RemarkKind, str] = {
    "user": "User",
    "note": "Note to the model",
    "summary": "Summary of the steps so far",
    "undo": "Undo",
    "answer": "Answer",
    "stopped": "Stopped",
    "sub-agent": "Sub-agent",
    "check": "Check",
    "attempt": "Attempt",
    "fork": "Fork",
}


@dataclass
class Action:
    """One tool call, with its result if it has one."""

    call: Call
    has_run: bool = False
    result: Observation | None = None
    inner: list["Action | Remark"] = field(default_factory=list)
    """The calls that its code made, or the steps of its sub-agent."""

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
        return " · ".join([self.listing.conversation, *model, self.listing.status, f"{self.listing.steps} steps", cost])

    @classmethod
    def of(cls, log: Log) -> "Transcript":
        transcript = cls(listing(log))
        actions: dict[str, Action] = {}
        entries = transcript.entries
        spends = transcript.spends
        for event in log.read():
            match event:
                case Start():
                    transcript.start = event
                case Spend():
                    spends.append(event)
                case Reply():
                    actions = {call.id: Action(call) for call in event.calls}
                    entries.append(
                        Step(
                            event,
                            spends[-1] if spends and spends[-1].purpose != "attempt" else None,
                            list(actions.values()),
                        )
                    )
                case ToolCall():
                    action = actions.setdefault(event.id, Action(event))
                    action.has_run = True
                    if event.parent in actions:
                        actions[event.parent].inner.append(action)
                case Observation() if event.id in actions:
                    actions[event.id].result = event
                case SubAgentMessage(kind="reply" | "note") if event.parent in actions:
                    kind: RemarkKind = "note" if event.kind == "note" else "sub-agent"
                    actions[event.parent].inner.append(Remark(kind, event.text, event.time))
                case UserMessage():
                    entries.append(Remark("user", event.text, event.time))
                case Feedback():
                    entries.append(Remark("note", event.text, event.time))
                case Condensed(summary=str() as summary):
                    entries.append(Remark("summary", summary, event.time))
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
                case Result(status="finished") if actions:  # Otherwise the last reply is the answer already.
                    answer = event.answer if isinstance(event.answer, str) else json.dumps(event.answer, indent=2)
                    entries.append(Remark("answer", event.answer_preview or answer, event.time))
                case Result(error=str() as error):
                    entries.append(Remark("stopped", error, event.time))
        return transcript


def _describe_undo(undo: Undo) -> str:
    if undo.is_redo:
        return "The last undo was taken back."
    if undo.turns == 0:
        return "What the last undo left of git was taken back."
    return "The last turn was taken back." if undo.turns == 1 else f"The last {undo.turns} turns were taken back."
